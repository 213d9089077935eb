"""The metrics of scikit-learn and SciPy that are not sums of powers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from onnxctx import Value
from onnxctx.extend import Array, Chunked, require_all
from onnxctx_adapters.sklearn.metrics.pairwise import by_column, cosines, products


def _cosine(rows: Any, **_: Any) -> Chunked:
    return cosines(rows).then(lambda cosine: np.clip(1 - cosine, 0, 2))


def _correlation(rows: Array, **_: Any) -> Chunked:
    def standardized(x: Value | Array) -> Any:
        x = x - x.mean(axis=1, keepdims=True)
        return x / np.sqrt((x * x).sum(axis=1, keepdims=True))

    with np.errstate(invalid="ignore"):
        between = products(standardized(rows), -1.0, 1.0)
    return Chunked(lambda x: np.clip(between.formula(standardized(x.astype(float))), 0, 2), between.cells)


def _mahalanobis(rows: Array, VI: Any = None, V: Any = None, **_: Any) -> Chunked:
    precision = np.linalg.inv(V) if VI is None else np.asarray(VI, float)
    return by_column(rows, lambda a, b: np.sqrt(((precision @ (a - b)) * (a - b)).sum(axis=1)))


def _haversine(a: Value, b: Array) -> Value:
    sines = np.sin(0.5 * (a - b))
    across, along = sines[:, 0], sines[:, 1]
    return 2 * np.arcsin(np.sqrt(across * across + np.cos(a[:, 0]) * np.cos(b[:, 0]) * along * along))


def _nan_euclidean(rows: Array, squared: bool = False, **_: Any) -> Chunked:
    known = (~np.isnan(rows)).astype(float)

    def shared_squares(a: Value, b: Array, known: Array) -> Value:
        gaps = (np.where(np.isnan(a), 0, a) - b) * (~np.isnan(a)).astype(float) * known
        return (gaps * gaps).sum(axis=1)

    totals = by_column(np.nan_to_num(rows), shared_squares, known)

    def formula(x: Value) -> Value:
        scaled = totals.formula(x) / ((~np.isnan(x)).astype(float) @ known.T) * x.width
        return scaled if squared else np.sqrt(scaled)

    return Chunked(formula, totals.cells)


def ratio(above: Value, below: Value) -> Value:
    """The quotient, with 0 for 0 / 0."""
    return above / (below + (below == 0))


def _on_flags(formula: Callable[..., Value], rows: Array, **_: Any) -> Chunked:
    """A metric on boolean rows.

    ``formula`` gets the number of columns that are set in both rows, only in the input row, only in the fitted row, and
    in neither.
    """
    flags = (rows != 0).astype(float)

    def counted(x: Value) -> Value:
        x = (x != 0).astype(float)
        both = x @ flags.T
        ours, theirs = x.sum(axis=1, keepdims=True) - both, flags.sum(axis=1) - both
        return formula(both, ours, theirs, x.width - both - ours - theirs)

    return Chunked(counted, len(rows))


def _precomputed(rows: Any, **_: Any) -> Chunked:
    def checked(x: Value) -> Value:
        require_all(x >= 0, "a precomputed distance is negative")
        return x.astype(float)

    return Chunked(checked, 1)


def _columnwise(formula: Callable[[Value, Array], Value]) -> Callable[..., Chunked]:
    return lambda rows, **_: by_column(rows, formula)


def _bray_curtis(rows: Array, scipy: bool = False, **_: Any) -> Chunked:
    """The Bray-Curtis distance. SciPy and scikit-learn use different denominators if the signs of two values differ."""
    if scipy:
        return by_column(rows, lambda a, b: abs(a - b).sum(axis=1) / abs(a + b).sum(axis=1))
    return by_column(rows, lambda a, b: ratio(abs(a - b).sum(axis=1), (abs(a) + abs(b)).sum(axis=1)))


def _tanimoto(both: Value, ours: Value, theirs: Value, neither: Value) -> Value:
    return 2 * (ours + theirs) / (both + neither + 2 * (ours + theirs))


FORMULAS: dict[str, Callable[..., Chunked]] = {
    "cosine": _cosine,
    "correlation": _correlation,
    "mahalanobis": _mahalanobis,
    "nan_euclidean": _nan_euclidean,
    "precomputed": _precomputed,
    "haversine": _columnwise(_haversine),
    "canberra": _columnwise(lambda a, b: ratio(abs(a - b), abs(a) + abs(b)).sum(axis=1)),
    "braycurtis": _bray_curtis,
    "hamming": _columnwise(lambda a, b: (a != b).astype(float).mean(axis=1)),
    "jaccard": partial(_on_flags, lambda both, a, b, _: ratio(a + b, both + a + b)),
    "dice": partial(_on_flags, lambda both, a, b, _: (a + b) / (2 * both + a + b)),
    "sokalsneath": partial(_on_flags, lambda both, a, b, _: (a + b) / (0.5 * both + a + b)),
    "russellrao": partial(_on_flags, lambda both, a, b, neither: (a + b + neither) / (both + a + b + neither)),
    "yule": partial(_on_flags, lambda both, a, b, neither: ratio(2 * a * b, both * neither + a * b)),
    "rogerstanimoto": partial(_on_flags, _tanimoto),
    "sokalmichener": partial(_on_flags, _tanimoto),
}
