"""Traces the functions that a vectorizer calls on each document."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from onnxctx.array import Value, require_all
from onnxctx.errors import UnsupportedError
from onnxctx.export.frame import Frame
from onnxctx.tracing.running import trace_values
from onnxctx.tracing.text.items import lists_of


def trace_documents(function: Callable[[Any], Any], x: Frame) -> Frame:
    """What the function makes of each document: a text, or a list of texts."""
    column = trace_values(function, x)
    if column.kind not in ("text", "list"):
        raise UnsupportedError(f"{function!r} must return a text for each document.")
    require_all(~column.gaps(), "the preprocessor returns no document")
    return column.x


def trace_tokens(function: Callable[[Any], Any], x: Frame) -> tuple[Value, Value]:
    """The tokens that the function finds in all the documents, in order, and the row of each."""
    column = trace_values(function, x)
    if column.kind != "list":
        raise UnsupportedError(f"{function!r} must return a list of texts for each document.")
    require_all(~column.gaps(), "the tokenizer returns no list")
    return lists_of(column).flattened()
