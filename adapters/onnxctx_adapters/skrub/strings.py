"""The encoders that read a text as its n-grams of characters."""

import copy
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import skrub
from skrub._fast_hash import gen_atom

from onnxctx import Frame, Value, call, exports
from onnxctx.extend import filled, loop, require_all, scatter, size_of, take, trace_function
from onnxctx.extend.text import CodePoints, Distinct, enumerated, length, murmur_hash, shared_counts, utf8_bytes
from onnxctx_adapters.fitting import fitted

_GAP_STEPS, _GAP_TOLERANCE, _TINY = 100, 1e-3, 1e-10  # GapEncoder.transform has no options for these


def _as_table(encoder: Any, x: Frame, matrix: Value) -> Frame:
    return Frame.of(matrix).as_table(x.container, encoder.get_feature_names_out())


def _each_text(function: Callable[[Any], Any], texts: Frame) -> Any:
    return trace_function(lambda own: np.array([function(text) for text in own]), texts)


def _counted(vectorizer: Any, texts: Frame) -> Any:
    """skrub hands its vectorizer only the distinct texts, so verification must not compare that step row by row."""
    return call(copy.copy(vectorizer), "transform", texts)


@exports(skrub.MinHashEncoder, "transform")
def _min_hashes(encoder: skrub.MinHashEncoder, x: Frame) -> Frame:
    fitted(encoder, "hash_dict_")
    low, high = encoder.ngram_range
    hashes = _murmur_hashes if encoder.hashing == "murmur" else _linear_hashes
    texts = x.column(0).fill_missing([""]).value()
    distinct = Distinct.of(texts)
    matrix = hashes(encoder, distinct.texts, range(low, high + 1)).astype(np.float32)
    return _as_table(encoder, x, take(matrix, distinct.positions, axis=0))


def _murmur_hashes(encoder: Any, texts: Value, sizes: range) -> Value:
    spaced = _each_text(lambda text: f" {' '.join(text.lower().split())} ", Frame.of(texts))
    points, least = CodePoints.of(spaced.value()), filled(texts, [size_of(texts), encoder.n_components], np.inf)
    for size in sizes:
        owners, ranks = enumerated(np.maximum(points.lengths - size + 1, 0))
        starts = take(points.starts, owners) + ranks
        grams = points.between(starts, starts + size, longest=size)[:, None]
        hashes = [murmur_hash(grams, seed) for seed in range(encoder.n_components)]
        least = scatter(least, owners, np.concatenate(hashes, axis=1).astype(float), "min")
    return np.where((texts == "")[:, None] | np.isinf(least), 0.0, least / (2**32 - 1))


def _linear_hashes(encoder: Any, texts: Value, sizes: range) -> Value:
    """Each hash is a weighted sum of an n-gram's bytes, in int32. It reads as many bytes as the text has characters."""
    (octets, starts), lengths = utf8_bytes(texts), length(texts)
    count = encoder.n_components // 2 if encoder.minmax_hash else encoder.n_components
    least, most = (filled(texts, [size_of(texts), count], bound) for bound in (np.inf, -np.inf))
    for size in sizes:
        # A text that is shorter than the n-gram slides along the weights instead.
        owners, ranks = enumerated(abs(lengths - size) + 1)
        own = take(lengths, owners)[:, None]
        places = ranks[:, None] + np.minimum(own - size, 0) + np.arange(size)
        inside = (places >= 0) & (places < own)
        grams = take(_signed(octets, 8), np.where(inside, places + take(starts, owners)[:, None], 0))
        weights = np.column_stack([gen_atom(size, seed) for seed in range(count)]).astype(float)
        hashes = _signed((np.where(inside, grams, 0.0) @ weights).astype(np.int64), 32)
        least, most = scatter(least, owners, hashes, "min"), scatter(most, owners, hashes, "max")
    both = np.stack([least, most], axis=2).reshape(-1, 2 * count) if encoder.minmax_hash else least
    return np.where((lengths == 0)[:, None], 0.0, both)


def _signed(numbers: Value, bits: int) -> Value:
    """Integers as a signed type of so many bits wraps them, in floats."""
    half = 1 << (bits - 1)
    return (((numbers + half) & (2 * half - 1)) - half).astype(float)


@exports(skrub.GapEncoder, "transform")
def _activations(encoder: skrub.GapEncoder, x: Frame) -> Frame:
    """Multiplicative updates until each text's activations settle. A text from fitting starts where it ended then."""
    known, topics, count = fitted(encoder, "H_dict_"), encoder.W_, encoder.n_components
    texts = x.column(0).fill_missing([""])
    vectorizers = [encoder.ngrams_count_, *([encoder.word_count_] if encoder.add_words else [])]
    rows, grams, counts = Frame.concat([_counted(own, texts) for own in vectorizers]).entries()
    totals = (np.ones(count) if encoder.rescale_W else topics.sum(axis=1)) + 1 / encoder.gamma_scale_prior
    weights, prior = take(topics.T, grams, axis=0), (encoder.gamma_shape_prior - 1) / totals
    place = texts.encode(list(known), np.arange(len(known)), len(known))[:, 0]
    first = take(np.vstack([*known.values(), np.full(count, 1 / count)]), place, axis=0)

    def update(_: Value, before: Value, moving: Value) -> tuple[Value, list[Value]]:
        expected = (take(before, rows, axis=0) * weights).sum(axis=1) + _TINY
        gains = scatter(np.zeros_like(before), rows, weights * (counts / expected)[:, None], "add") / totals
        after = np.where(moving[:, None], before * gains + prior, before)
        moving = ((after - before) ** 2).sum(axis=1) / (before**2).sum(axis=1) > _GAP_TOLERANCE**2
        return moving.any(), [after, moving]

    last, _ = loop(_GAP_STEPS, [first, np.ones_like(place, bool)], update)
    return _as_table(encoder, x, last / encoder.scaling_factor_)


@exports(skrub.SimilarityEncoder, "transform")
def _similarities(encoder: skrub.SimilarityEncoder, x: Frame) -> Frame:
    """For each category, the n-grams that a text shares with it, as a fraction of those in either."""
    parts, sizes = [], range(encoder.ngram_range[0], encoder.ngram_range[1] + 1)
    for feature, (column, categories) in enumerate(zip(x.columns(), fitted(encoder, "categories_"), strict=True)):
        if encoder.handle_missing == "error":
            column.require_present()
        column = column.fill_missing([encoder.handle_missing]).column(0)
        if encoder.handle_unknown == "error":
            require_all(column.encode(categories, np.ones(len(categories), bool), False), "unknown category")
        text = _each_text(lambda text: re.sub(r"\s\s+", " ", f" {text} "), column)
        counts = _counted(encoder.vectorizers_[feature], text)
        shared = shared_counts(counts, encoder.vocabulary_count_matrices_[feature].T.toarray())
        own = len(sizes) * (length(text.dense()) + 1) - sum(sizes)
        either = own + np.array(encoder.vocabulary_ngram_counts_[feature]) - shared
        parts.append(np.where(either == 0, 0.0, shared / either).astype(encoder.dtype))
    return Frame.concat(parts)
