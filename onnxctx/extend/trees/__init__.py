"""Decision trees for exporters: describe them as ``Trees``, and ask for their sum, leaves or SHAP values.

The functions here choose the operators, so every library gets exact thresholds, missing values, categories, sparse
input and the quickest form of the graph.
"""

from onnxctx.extend.chunks import within_memory
from onnxctx.extend.trees.columns import category_codes, with_columns
from onnxctx.extend.trees.description import Trees
from onnxctx.extend.trees.lowering import leaf_numbers, leaf_values, sum_leaves, sum_logits
from onnxctx.extend.trees.shap import shap_values

__all__ = [
    "Trees",
    "category_codes",
    "leaf_numbers",
    "leaf_values",
    "shap_values",
    "sum_leaves",
    "sum_logits",
    "with_columns",
    "within_memory",
]
