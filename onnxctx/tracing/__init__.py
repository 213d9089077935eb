"""Runs users' numpy and pandas code on symbolic rows, and records what it does."""

from onnxctx.export import registry
from onnxctx.tracing import pandas_functions  # noqa: F401  (it fills the table of replacements)
from onnxctx.tracing.running import trace_function, trace_method

registry.fallback = trace_method

__all__ = ["trace_function", "trace_method"]
