"""Decision trees for exporters. Describe a library's trees as ``Trees``, and ask for their sum or their leaves.

The functions here choose the operators, so every library gets exact thresholds, missing values, categories, sparse
input and the quickest form of the graph.
"""

from onnxctx.extend.chunks import within_memory
from onnxctx.extend.trees.columns import category_codes, with_columns
from onnxctx.extend.trees.description import Trees
from onnxctx.extend.trees.lowering import leaf_numbers, leaf_values, sum_leaves, sum_logits

__all__ = [
    "Trees",
    "category_codes",
    "leaf_numbers",
    "leaf_values",
    "sum_leaves",
    "sum_logits",
    "with_columns",
    "within_memory",
]
