"""Runs users' numpy, pandas and polars code on symbolic rows, and records what it does."""

from onnxctx.export import registry
from onnxctx.tracing import arrays, dates, frames, narwhals, polars, text, values  # noqa: F401  (they fill tables)
from onnxctx.tracing.documents import trace_documents, trace_tokens
from onnxctx.tracing.running import trace_function, trace_method
from onnxctx.tracing.substitutes import substitutes

registry.fallback = trace_method

__all__ = ["substitutes", "trace_documents", "trace_function", "trace_method", "trace_tokens"]
