"""From raw text to a sparse matrix of terms, for any library. An ``Analyzer`` describes how text becomes terms."""

from onnxctx_adapters.text.analysis import Analyzer
from onnxctx_adapters.text.counting import Terms, counted, hashed
from onnxctx_adapters.text.folding import Folding

__all__ = ["Analyzer", "Folding", "Terms", "counted", "hashed"]
