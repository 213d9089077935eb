"""The kit for writing exporters: what an adapter needs besides the names in ``onnxctx`` itself.

The submodule ``links`` turns scores into probabilities, ``text`` counts terms, and ``trees`` exports decision trees.
"""

from onnxctx.array.checks import require_all, require_below, require_finite
from onnxctx.array.control import amend_cells, amend_rows, branch, by_row_chunks, loop
from onnxctx.array.kernels import add_at_once, clearly_above, pick_columns, scatter, sum_in_order
from onnxctx.array.linear import add_up, affine
from onnxctx.array.lookup import labels_at, lookup, take_label
from onnxctx.array.shapes import filled, size_of, take
from onnxctx.array.value import Operand
from onnxctx.errors import ColumnTypeError
from onnxctx.export.inputs import sample_at
from onnxctx.export.oracle import quietly, raises
from onnxctx.export.registry import METHODS, compiled, validation
from onnxctx.extend.asking import ask_bins, ask_categories
from onnxctx.extend.chunks import Chunked
from onnxctx.extend.samples import sample_values
from onnxctx.extend.sharing import once
from onnxctx.graph.types import Array
from onnxctx.tables import is_missing
from onnxctx.tracing import substitutes, trace_function

__all__ = [
    "METHODS",
    "Array",
    "Chunked",
    "ColumnTypeError",
    "Operand",
    "add_at_once",
    "add_up",
    "affine",
    "amend_cells",
    "amend_rows",
    "ask_bins",
    "ask_categories",
    "branch",
    "by_row_chunks",
    "clearly_above",
    "compiled",
    "filled",
    "is_missing",
    "labels_at",
    "lookup",
    "loop",
    "once",
    "pick_columns",
    "quietly",
    "raises",
    "require_all",
    "require_below",
    "require_finite",
    "sample_at",
    "sample_values",
    "scatter",
    "size_of",
    "substitutes",
    "sum_in_order",
    "take",
    "take_label",
    "trace_function",
    "validation",
]
