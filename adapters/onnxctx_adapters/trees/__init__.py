"""One description of decision trees, which each library's adapter fills, and one lowering of it."""

from onnxctx_adapters.trees.description import Trees, bits_set
from onnxctx_adapters.trees.lowering import each, leaves, total

__all__ = ["Trees", "bits_set", "each", "leaves", "total"]
