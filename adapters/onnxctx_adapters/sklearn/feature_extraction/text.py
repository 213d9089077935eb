"""Exporters for ``sklearn.feature_extraction.text``."""

import copy
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.feature_extraction import text
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfTransformer, TfidfVectorizer

from onnxctx import Frame, InputError, UnsupportedError, Value, call, convention, exports, refuses
from onnxctx.extend import ColumnTypeError, lookup, require_all
from onnxctx.extend.text import (
    LONGEST_NGRAM,
    Analyzer,
    Folding,
    Terms,
    counted,
    folded_one_by_one,
    hashed,
    trace_documents,
    trace_tokens,
)
from onnxctx_adapters.fitting import check_fitted, fitted
from onnxctx_adapters.sklearn.preprocessing.scalers import normalize

# A subclass overrides these methods to stem or to tokenise in its own way.
_HOOKS = (
    *("build_analyzer", "build_preprocessor", "build_tokenizer", "decode", "_count_vocab", "_get_hasher"),
    *("_char_ngrams", "_char_wb_ngrams", "_white_spaces", "_word_ngrams"),
)
_ACCENTS: dict[Any, Any] = {"unicode": "unicode", text.strip_accents_unicode: "unicode"}
_ACCENTS |= {"ascii": "ascii", text.strip_accents_ascii: "ascii"}
_COMMON_COUNTS = np.arange(1, 1025, dtype=np.float32)

refuses(
    CountVectorizer,
    "inverse_transform",
    because="it gives each row a list of its own length, which a tensor cannot hold. Export the counts.",
)


@convention(CountVectorizer)
def _without_a_check_of_the_fit(vectorizer: Any, method: str, x: Frame, proceed: Callable[[Frame], Any]) -> Any:
    """Skip the usual check that it is fitted, which a vectorizer with a fixed vocabulary fails although it works."""
    return proceed(x)


@exports(CountVectorizer, "transform")
def _counts(vectorizer: CountVectorizer, x: Frame) -> Frame:
    analyzer, vocabulary = _analyzer(vectorizer), _vocabulary(vectorizer)
    if analyzer.longest > LONGEST_NGRAM:  # The vocabulary's own terms may be far shorter.
        sizes = (term.count(" ") + 1 if analyzer.unit == "word" else len(term) for term in vocabulary)
        analyzer = replace(analyzer, longest=min(analyzer.longest, max(analyzer.shortest, *sizes)))
    counts = counted(_terms(vectorizer, analyzer, x), vocabulary, x.like).astype(vectorizer.dtype)
    return _map_stored(counts, np.ones_like) if vectorizer.binary else counts


@exports(TfidfVectorizer, "transform")
def _weighted_counts(vectorizer: TfidfVectorizer, x: Frame) -> Any:
    return call(fitted(vectorizer, "_tfidf"), "transform", _counts(vectorizer, x))


@exports(HashingVectorizer, "transform")
def _hashed_counts(vectorizer: HashingVectorizer, x: Frame) -> Frame:
    terms = _terms(vectorizer, _analyzer(vectorizer), x)
    counts = hashed(terms, vectorizer.n_features, x.like, signed=vectorizer.alternate_sign, dtype=vectorizer.dtype)
    counts = _map_stored(counts, np.ones_like) if vectorizer.binary else counts
    return normalize(counts, vectorizer.norm) if vectorizer.norm else counts


@exports(TfidfTransformer, "transform")
def _tfidf(transformer: TfidfTransformer, x: Frame) -> Frame:
    x = x.floats().as_array(sparse=True)
    if transformer.sublinear_tf:
        x = _map_stored(x, lambda counts: _log(counts) + 1)
        if transformer.norm is not None:  # Normalizing rejects the NaN that a negative count gives.
            x.require_finite()
    if hasattr(transformer, "idf_"):
        x = x.scale(transformer.idf_)
    return normalize(x, transformer.norm) if transformer.norm else x


def _log(counts: Value) -> Value:
    if counts.dtype != np.float32:
        return np.log(counts)
    # numpy's float32 logarithm differs from the runtime's in the last bit, which can decide a later XGBoost split.
    known = lookup(counts, _COMMON_COUNTS, np.log(_COMMON_COUNTS), -1.0)
    return np.where(known < 0, np.log(counts), known)


def _map_stored(x: Frame, function: Callable[[Any], Any]) -> Frame:
    """Apply a function to the stored entries, as ``X.data = function(X.data)`` does. Stored zeros are included."""
    rows, columns, values = x.entries()
    return Frame.from_entries(rows, columns, function(values), x.width, x.like)


def _terms(vectorizer: Any, analyzer: Analyzer, x: Frame) -> Terms:
    """The vectorizer's callables are traced, and the analyzer does the rest."""
    if not x.flat:
        raise InputError(
            "it takes one text for each row, and is given a table. Pass a list or a series of texts; "
            'in a ColumnTransformer, name the column as "text", not as ["text"].'
        )
    if x.dtype.kind != "O":
        raise ColumnTypeError.of(x.source, "text", f"{x.describe()} holds numbers where text is needed")
    if x.lists is None:
        require_all(~x.is_missing().dense(), f"a document is missing in {x.describe()}")
    if callable(vectorizer.analyzer):
        return Terms(*trace_tokens(vectorizer.analyzer, x))
    tokenizes = vectorizer.analyzer == "word" and vectorizer.tokenizer is not None
    if vectorizer.preprocessor is not None:
        x = trace_documents(vectorizer.preprocessor, x)
    elif x.lists is None and (tokenizes or _has_own_accents(vectorizer)):
        x = Frame.of(folded_one_by_one(x.value(), _folding(vectorizer)))
        x = trace_documents(vectorizer.strip_accents, x) if _has_own_accents(vectorizer) else x
    elif x.lists is not None and _folding(vectorizer) != Folding():
        raise InputError("it is given lists, which it cannot fold. Pass lowercase=False, or a callable analyzer.")
    if tokenizes:
        return analyzer.of_tokens(*trace_tokens(vectorizer.tokenizer, x))
    return analyzer.terms(x.value())


def _vocabulary(vectorizer: CountVectorizer) -> Any:
    if hasattr(vectorizer, "vocabulary_"):
        return vectorizer.vocabulary_
    check_fitted(vectorizer.vocabulary is not None)
    # With a fixed vocabulary it needs no fit, and numbers the terms at its first use.
    return {term: column for column, term in enumerate(copy.copy(vectorizer).get_feature_names_out())}


def _has_own_accents(vectorizer: Any) -> bool:
    return callable(vectorizer.strip_accents) and vectorizer.strip_accents not in _ACCENTS


def _folding(vectorizer: Any) -> Folding:
    return Folding(bool(vectorizer.lowercase), _ACCENTS.get(vectorizer.strip_accents))


def _analyzer(vectorizer: Any) -> Analyzer:
    _refuse_overrides(vectorizer)
    if callable(vectorizer.analyzer):
        return Analyzer("word", Folding())
    folds = vectorizer.preprocessor is None and not _has_own_accents(vectorizer)
    folding, (shortest, longest) = _folding(vectorizer) if folds else Folding(), map(int, vectorizer.ngram_range)
    if vectorizer.analyzer != "word":
        return Analyzer(vectorizer.analyzer, folding, shortest, longest)
    stop_words = frozenset(vectorizer.get_stop_words() or ())
    words = Analyzer("word", folding, 1 if longest == 1 else shortest, longest, stop_words=stop_words)
    return words if vectorizer.tokenizer is not None else replace(words, pattern=re.compile(vectorizer.token_pattern))


def _refuse_overrides(vectorizer: Any) -> None:
    if vectorizer.input != "content":
        raise UnsupportedError(f'a model cannot read files, as input={vectorizer.input!r} asks. Use input="content".')
    stock = HashingVectorizer if isinstance(vectorizer, HashingVectorizer) else CountVectorizer
    for hook in _HOOKS:
        if hook in vars(vectorizer) or getattr(type(vectorizer), hook, None) is not getattr(stock, hook, None):
            raise UnsupportedError(f"its own {hook} cannot be exported. Register an exporter with onnxctx.exports.")
