"""From raw text or records to a sparse matrix, for any library. An ``Analyzer`` describes how text becomes terms."""

from onnxctx.extend.text.analysis import LONGEST_NGRAM, Analyzer, folded_one_by_one
from onnxctx.extend.text.counting import Terms, counted, hashed
from onnxctx.extend.text.records import counted_records, hashed_records
from onnxctx.text.folding import Folding
from onnxctx.tracing import trace_documents, trace_tokens

__all__ = [
    "LONGEST_NGRAM",
    "Analyzer",
    "Folding",
    "Terms",
    "counted",
    "counted_records",
    "folded_one_by_one",
    "hashed",
    "hashed_records",
    "trace_documents",
    "trace_tokens",
]
