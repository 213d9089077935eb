"""From raw text to a sparse matrix of terms, for any library. An ``Analyzer`` describes how text becomes terms."""

from onnxctx.text.folding import Folding
from onnxctx_adapters.text.analysis import Analyzer
from onnxctx_adapters.text.counting import Terms, counted, hashed

__all__ = ["Analyzer", "Folding", "Terms", "counted", "hashed"]
