"""The kit for writing exporters: what an adapter needs besides the names in ``onnxctx`` itself.

``onnxctx.extend.links`` turns scores into probabilities, and ``onnxctx.extend.trees`` exports any library's trees.
"""

from onnxctx.array import (
    amend_rows,
    branch,
    by_row_chunks,
    filled,
    labels_at,
    lookup,
    loop,
    require_all,
    size_of,
    take_label,
)
from onnxctx.export.inputs import sample_at
from onnxctx.export.registry import validation
from onnxctx.extend.asking import ask_bins, ask_categories
from onnxctx.extend.sharing import once
from onnxctx.graph.types import Array
from onnxctx.tracing import trace_function

__all__ = [
    "Array",
    "amend_rows",
    "ask_bins",
    "ask_categories",
    "branch",
    "by_row_chunks",
    "filled",
    "labels_at",
    "lookup",
    "loop",
    "once",
    "require_all",
    "sample_at",
    "size_of",
    "take_label",
    "trace_function",
    "validation",
]
