"""From raw text or records to a sparse matrix, for any library. An ``Analyzer`` describes how text becomes terms."""

from onnxctx.extend.text.analysis import LONGEST_NGRAM, Analyzer, folded_one_by_one
from onnxctx.extend.text.counting import Terms, counted, hashed
from onnxctx.extend.text.measures import character_counts, listed_items, shared_counts
from onnxctx.extend.text.records import counted_records, hashed_records
from onnxctx.text.digests import md5, utf8_bytes
from onnxctx.text.distinct import Distinct
from onnxctx.text.editing import length
from onnxctx.text.folding import Folding
from onnxctx.text.parsing import is_plain_number, to_float
from onnxctx.text.points import CodePoints, enumerated
from onnxctx.text.strings import murmur_hash
from onnxctx.tracing import trace_documents, trace_tokens

__all__ = [
    "LONGEST_NGRAM",
    "Analyzer",
    "CodePoints",
    "Distinct",
    "Folding",
    "Terms",
    "character_counts",
    "counted",
    "counted_records",
    "enumerated",
    "folded_one_by_one",
    "hashed",
    "hashed_records",
    "is_plain_number",
    "length",
    "listed_items",
    "md5",
    "murmur_hash",
    "shared_counts",
    "to_float",
    "trace_documents",
    "trace_tokens",
    "utf8_bytes",
]
