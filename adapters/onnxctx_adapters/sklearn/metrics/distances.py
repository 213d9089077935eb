"""Distances in float64, by scikit-learn's names for them. The Minkowski metrics are computed here."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

from onnxctx import UnsupportedError, Value, op
from onnxctx.extend import Array, Chunked, add_at_once, affine, amend_rows, sum_in_order
from onnxctx_adapters.sklearn.metrics.formulas import FORMULAS
from onnxctx_adapters.sklearn.metrics.pairwise import by_column, fitted_rows, squared_norms, sum_over_entries

# The metrics that are a root of a sum of powers, and the power of each. None leaves it to the parameter p.
_POWERS = {
    **dict.fromkeys(("euclidean", "l2", "seuclidean", "sqeuclidean"), 2),
    **dict.fromkeys(("manhattan", "cityblock", "l1"), 1),
    **dict.fromkeys(("chebyshev", "infinity"), np.inf),
    **dict.fromkeys(("minkowski", "p"), None),
}
# If terms that cancel are at most this many times their sum, its relative error is about 1e-13.
_LARGEST_CANCELLED = 1000.0
# Rows are centred only if their squared distance from the origin is more than this many times their spread.
_NEAR_ORIGIN = 2.0
_FAR_FROM_ORIGIN = 1e4
_FEW_COLUMNS, _ROUNDING = 4, 1e-14


def distances(rows: Any, metric: Any = "euclidean", *, exactly: bool = False, **params: Any) -> Chunked:
    """The distance to each of ``rows``, under scikit-learn's names for the metric and its parameters.

    It keeps its precision far from the origin, and equal rows have distance 0. If the result is compared with a
    threshold, pass ``exactly=True`` to add it up column by column.
    """
    if is_euclidean(metric, params) and not exactly:
        return squared_distances(rows).then(lambda squares: squares if metric == "sqeuclidean" else np.sqrt(squares))
    return reduced_distances(rows, metric, **params).then(lambda total: root(total, power_of(metric, params)))


def reduced_distances(rows: Any, metric: Any, **params: Any) -> Chunked:
    """The distance before its root is taken, which scikit-learn ranks by, added up in the same order of columns.

    With ``dtype=np.float32``, the differences are rounded to float32.
    """
    if not isinstance(metric, str) or metric not in {*_POWERS, *FORMULAS}:
        name = repr(metric) if isinstance(metric, str) else "given as a function or an object"
        known = ", ".join(sorted(FORMULAS | _POWERS))
        raise UnsupportedError(f"the metric {name} has no ONNX form. Use one of {known}.")
    rows = fitted_rows(rows)
    if metric in FORMULAS:
        return FORMULAS[metric](rows, **params)
    variances = params["V"] if metric == "seuclidean" else None
    return _powers(rows, _POWERS[metric] or params.get("p", 2), params.get("w"), variances, params.get("dtype", float))


def power_of(metric: str, params: Mapping[str, Any]) -> float:
    """The power of the distance that :func:`reduced_distances` gives."""
    p = _POWERS.get(metric, 1) or params.get("p", 2)
    return 1 if p == np.inf or metric == "sqeuclidean" else p


def root(reduced: Value, power: float) -> Value:
    return reduced if power == 1 else reduced ** (1 / power)


def is_euclidean(metric: Any, params: Mapping[str, Any]) -> bool:
    """Whether the reduced distance is a plain sum of squares."""
    if not isinstance(metric, str) or metric == "seuclidean" or params.get("w") is not None:
        return False
    return metric == "sqeuclidean" or power_of(metric, params) == 2


def squared_distances(rows: Any) -> Chunked:
    """Squared Euclidean distances by a matrix product. Rows in which it loses digits are redone column by column."""
    rows = fitted_rows(rows)
    exact = _powers(rows, 2)
    if scipy.sparse.issparse(rows) or rows.shape[1] <= _FEW_COLUMNS:
        return exact
    centre = centre_of(rows)
    rough = _multiplied_out(rows - centre, 1.0)

    def formula(x: Value) -> Value:
        centred = x - centre if centre.any() else x.astype(np.float64)
        squares = rough(centred)
        sure = op.ReduceMin(squares, axes=[1]) > squared_norms(centred) / _LARGEST_CANCELLED
        return amend_rows(squares, sure, partial(exact, shortcut=False), x)

    return Chunked(formula, len(rows))


def _multiplied_out(rows: Array, scale: float) -> Callable[[Value], Value]:
    """Compute ``scale`` times the squared distances by expanding the square. The error grows with the squared norms."""
    weights, bias = scale * np.vstack([-2 * rows.T, np.ones(len(rows))]), scale * np.einsum("ij,ij->i", rows, rows)
    return lambda x: affine(np.concatenate([x, squared_norms(x)], axis=1), weights, bias)


def brute_force_squares(rows: Any) -> Chunked | None:
    """Squared distances, rounded as in scikit-learn's brute-force search, where the rounding decides ties.

    Returns None for sparse rows, and for rows so far from the origin that this way would lose digits.
    """
    if scipy.sparse.issparse(rows):
        return None
    centre = centre_of(rows)
    if centre @ centre > _FAR_FROM_ORIGIN * np.median(np.square(rows[:: len(rows) // 64 + 1] - centre).sum(axis=1)):
        return None
    norms, weights = np.vecdot(rows, rows), -2 * rows.T

    def formula(x: Value) -> Value:
        x = x.astype(np.float64)
        return np.maximum(add_at_once([add_at_once([squared_norms(x), x @ weights]), norms]), 0)

    return Chunked(formula, len(rows))


def gaussian(rows: Any, gamma: float) -> Chunked:
    """``exp(-gamma * distance**2)``.

    It takes one matrix product, unless ``gamma`` is so large that this loses digits.
    """
    rows = fitted_rows(rows)
    if not scipy.sparse.issparse(rows):
        centre = centre_of(rows)
        centred = rows - centre
        if gamma * np.einsum("ij,ij->i", centred, centred).max(initial=0) <= _LARGEST_CANCELLED:
            exponents = _multiplied_out(centred, -gamma)
            return Chunked(lambda x: np.exp(exponents(x - centre if centre.any() else x.astype(float))), len(rows))
    return squared_distances(rows).then(lambda squares: np.exp(squares * -gamma))


def centre_of(rows: Array) -> Array:
    """The column-wise median of some rows, or the origin if that is about as central, which saves a subtraction."""
    some = np.sort(rows[:: len(rows) // 64 + 1], axis=0)
    middle: Array = some[len(some) // 2]
    spreads = np.sort(np.square(some - middle).sum(axis=1))
    return middle if middle @ middle > _NEAR_ORIGIN * spreads[len(some) // 2] else np.zeros_like(middle)


def sum_of_powers(gaps: Value, p: float, weights: Any = None, variances: Any = None) -> Value:
    """Add up the powers of differences along the middle axis, in scikit-learn's order, on which ties depend."""
    if p == np.inf:
        return op.ReduceMax(abs(gaps) if weights is None else abs(gaps) * (weights > 0)[:, None], axes=[1], keepdims=0)
    terms = gaps * gaps if p == 2 else abs(gaps) ** p
    terms = terms if weights is None else terms * weights[:, None]
    terms = terms if variances is None else terms / variances[:, None]
    return sum_in_order(terms, 1)


def _powers(rows: Any, p: float, weights: Any = None, variances: Any = None, dtype: Any = float) -> Chunked:
    weights, variances = (None if each is None else np.asarray(each, float) for each in (weights, variances))
    if scipy.sparse.issparse(rows) and p != np.inf and weights is None and variances is None:
        return _sparse_powers(rows, p)
    return by_column(rows, lambda a, b: sum_of_powers((a - b).astype(float), p, weights, variances), dtype=dtype)


def _sparse_powers(rows: Any, p: float) -> Chunked:
    """Start from the input's distance to the origin, and correct it in the columns that each fitted row stores.

    That loses digits in columns which are far from 0. Most rows store such a column, so those are treated as dense.
    """

    def raised(values: Value) -> Value:
        return values * values if p == 2 else abs(values) ** p

    full = np.bincount(rows.indices, minlength=rows.shape[1]) > rows.shape[0] / 2
    if full.any():
        dense, rest = _powers(rows[:, full].toarray(), p), _sparse_powers(rows[:, ~full], p)
        return Chunked(lambda x: dense.formula(x[:, full]) + rest.formula(x[:, ~full]), dense.cells + rest.cells)
    corrections = sum_over_entries(rows, lambda a, b: raised(a - b) - raised(a))

    def formula(x: Value) -> Value:
        from_origin = raised(x.astype(float)).sum(axis=1, keepdims=True)
        total = from_origin + corrections.formula(x)
        return total * (total > from_origin * _ROUNDING)  # Equal rows must have distance 0.

    return Chunked(formula, corrections.cells)
