"""``Value``, a variable on which numpy code writes nodes, and ``op``, which has a function for each operator."""

from onnxctx.array import functions, indexing, ranks, reductions, special, ufuncs  # noqa: F401  (they register)
from onnxctx.array.checks import require_all, require_below, require_finite
from onnxctx.array.control import amend_rows, branch, by_row_chunks, loop
from onnxctx.array.linear import affine
from onnxctx.array.lookup import labels_at, lookup, take_label
from onnxctx.array.ops import constant, op
from onnxctx.array.shapes import filled, size_of, take
from onnxctx.array.value import Operand, Value

__all__ = [
    "Operand",
    "Value",
    "affine",
    "amend_rows",
    "branch",
    "by_row_chunks",
    "constant",
    "filled",
    "labels_at",
    "lookup",
    "loop",
    "op",
    "require_all",
    "require_below",
    "require_finite",
    "size_of",
    "take",
    "take_label",
]
