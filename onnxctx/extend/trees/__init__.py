"""One description of decision trees, which each library's adapter fills, and one lowering of it."""

from onnxctx.extend.trees.columns import check_order, check_width, coded, numbered, own_categories, with_columns
from onnxctx.extend.trees.control import within_memory
from onnxctx.extend.trees.description import Trees, bits_set, starts_of, within_runs
from onnxctx.extend.trees.lowering import each, leaves, logits, total, vector_if_single

__all__ = [
    "Trees",
    "bits_set",
    "check_order",
    "check_width",
    "coded",
    "each",
    "leaves",
    "logits",
    "numbered",
    "own_categories",
    "starts_of",
    "total",
    "vector_if_single",
    "with_columns",
    "within_memory",
    "within_runs",
]
