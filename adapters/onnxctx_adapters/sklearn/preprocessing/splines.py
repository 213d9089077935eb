"""The exporter for ``SplineTransformer``: between two knots, and beyond the last, each spline is a polynomial."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
import sklearn
from sklearn.preprocessing import SplineTransformer

from onnxctx import Frame, UnsupportedError, Value, exports, op
from onnxctx.extend import Array, Chunked, affine, filled, raises, require_all, size_of, take
from onnxctx_adapters.versions import at_least

# About this many arrays of the input's size are alive at once, so a chunk must be small to stay in the cache.
_LIVE_ARRAYS, _FEWEST_ROWS = 8, 16


@dataclass(frozen=True)
class _Pieces:
    """One column's splines as polynomials. There is a piece below the knots, one from each knot on, and one above."""

    starts: Array  # Where each piece but the first begins.
    origins: Array
    splines: Array  # [piece, slot]: the few splines that are not 0 in the piece.
    coefficients: Array  # [piece, slot, power], for powers of the distance from the piece's origin.
    knots: Array  # [piece, 2 * degree]: the knots around the piece.
    shares: Array  # [piece, basis function, slot]: 1 if the function is part of that spline. It is 0 outside the knots.


@exports(SplineTransformer, "transform")
def _splines(transformer: SplineTransformer, x: Frame) -> Frame:
    _check_gaps(transformer, x)
    x = x.floats()
    basis = _Basis(transformer, np.dtype(float) if transformer.sparse_output else x.dtype)
    x.note_thresholds(np.arange(x.width), basis.origins.T, jumps=False)
    values = _in_range(transformer, x.dense()).astype(float)

    def by_chunks(formula: Callable[[Value], Value]) -> Value:
        return Chunked(formula, x.width * _LIVE_ARRAYS, _FEWEST_ROWS)(values)

    def scores(weights: Array, bias: Array) -> Value:
        return by_chunks(partial(basis.scores, weights, bias))

    return x.as_array(sparse=transformer.sparse_output).expanded(by_chunks(basis.matrix), scores)


class _Basis:
    """The pieces of all columns in one list."""

    def __init__(self, transformer: SplineTransformer, dtype: np.dtype[Any]) -> None:
        self.dtype, self.has_gaps = dtype, transformer.handle_missing == "zeros"
        self.count = transformer.n_features_out_ // transformer.n_features_in_
        columns = [_pieces(transformer, feature, self.count) for feature in range(transformer.n_features_in_)]
        self.starts, self.origins = np.array([c.starts for c in columns]), np.array([c.origins for c in columns])
        self.coefficients, self.knots, self.shares = (
            np.concatenate([getattr(column, name) for column in columns])
            for name in ("coefficients", "knots", "shares")
        )
        # For each piece and slot, the column of the result.
        self.places = np.concatenate([own.splines + self.count * feature for feature, own in enumerate(columns)])

    def _pieces_of(self, values: Value) -> Value:
        return np.searchsorted(self.starts, values, "right") + np.arange(0, self.origins.size, self.origins.shape[1])

    def _polynomial(self, coefficients: Array, values: Value, piece: Value) -> Value:
        """At each value, the polynomial of its piece. The coefficients are ``[piece, power]``."""
        degree = np.flatnonzero(coefficients.any(axis=0)).max(initial=0)
        powers = [take(own, piece) for own in coefficients.T[: degree + 1]]
        return reduce(lambda total, lower: total * (values - take(self.origins, piece)) + lower, reversed(powers))

    def _without_gaps(self, heights: Value, values: Value) -> Value:
        return np.where(np.isnan(values), 0, heights) if self.has_gaps else heights

    def _by_recurrence(self, values: Value, piece: Value) -> list[Any]:
        """De Boor's recurrence, in scipy's order of operations, since a later tree may split on the last bit."""
        degree, knots = self.knots.shape[1] // 2, [take(own, piece) for own in self.knots.T]
        within = np.clip(values, self.origins[:, 1], self.origins[:, -1])
        heights: list[Any] = [1.0]
        for order in range(1, degree + 1):
            lower, heights = heights, [None]
            for n, height in enumerate(lower):
                left, right = degree + n - order, degree + n
                span = self.knots[:, right] - self.knots[:, left]
                weight = height / take(np.where(span == 0, np.inf, span), piece)
                falling = weight * (knots[right] - within)
                heights[n] = falling if heights[n] is None else heights[n] + falling
                heights.append(weight * (within - knots[left]))
        return heights

    def matrix(self, values: Value) -> Value:
        """Each slot is a matrix of its own, since the runtime is slow on a short last axis."""
        piece, slots = self._pieces_of(values), []
        functions = self._by_recurrence(values, piece)
        outside = self.coefficients * ~self.shares.any(axis=(1, 2), keepdims=True)
        for slot in range(self.places.shape[1]):
            heights = self._polynomial(outside[:, slot], values, piece)
            for function, shares in zip(functions, self.shares[:, :, slot].T, strict=True):
                heights = heights + function * take(shares, piece) if shares.any() else heights
            slots.append(self._without_gaps(heights, values).astype(self.dtype))
        blank = filled(values, [size_of(values), values.width * self.count], np.zeros((), self.dtype))
        places = np.hstack([take(own, piece) for own in self.places.T])
        return op.ScatterElements(blank, places, np.hstack(slots), axis=1)

    def scores(self, weights: Array, bias: Array, values: Value) -> Value:
        """``matrix @ weights + bias``. On each piece, a weighted sum of splines is one polynomial."""
        if weights.shape[1] > self.count:
            return affine(self.matrix(values), weights, bias)
        piece, summed = self._pieces_of(values), np.einsum("psk,pso->opk", self.coefficients, weights[self.places])
        terms = (self._without_gaps(self._polynomial(own, values, piece), values) for own in summed)
        return (np.hstack([own.sum(axis=1, keepdims=True) for own in terms]) + bias).astype(self.dtype)


def _check_gaps(transformer: SplineTransformer, x: Frame) -> None:
    borrows = transformer.sparse_output and transformer.extrapolation in ("continue", "error", "periodic")
    if borrows and transformer.handle_missing == "zeros" and x.width > 1 and not at_least(sklearn, 1, 10):
        raise UnsupportedError(
            f'with sparse_output=True, handle_missing="zeros" and extrapolation="{transformer.extrapolation}", '
            "scikit-learn fills a gap from the other rows of the batch. Set sparse_output=False."
        )


def _in_range(transformer: SplineTransformer, values: Value) -> Value:
    low, high = np.array([spline.t[[spline.k, -spline.k - 1]] for spline in transformer.bsplines_]).T
    if transformer.extrapolation == "error":
        outside = ((values < low) | (values > high)) & ~_skipped(transformer)
        require_all(~outside, "a value outside the splines' knots")
    # Some releases of scikit-learn cannot extend a spline of degree 0 upwards.
    if transformer.extrapolation == "constant" and not transformer.degree and raises(transformer.transform, [high + 1]):
        require_all(~(values > high), "a value above the knots of splines of degree 0")
    if transformer.extrapolation == "periodic":
        values = low + (values - low) % np.where(high > low, high - low, 1)
        if transformer.degree == 0 and at_least(sklearn, 1, 10):  # A value that rounds to the end must not wrap.
            values = np.minimum(values, np.nextafter(high, low))
    return values


def _skipped(transformer: SplineTransformer) -> Array:
    """The columns whose knots are all equal. From scikit-learn 1.10 on, they give zeros."""
    return np.asarray(getattr(transformer, "_unique_knot_mask", np.zeros(transformer.n_features_in_, bool)))


def _pieces(transformer: SplineTransformer, feature: int, count: int) -> _Pieces:
    spline, degree, rule = transformer.bsplines_[feature], transformer.degree, transformer.extrapolation
    # For linear extrapolation, scikit-learn adds 1 to a degree below 2, and keeps the change for the next column.
    skipped = _skipped(transformer)
    earlier = feature - int(skipped[:feature].sum())
    margin = min(degree + earlier, 2) if rule == "linear" and degree < 2 else degree
    low, high = spline.t[[margin, -margin - 1]].astype(float)
    if low > high:
        raise UnsupportedError("linear extrapolation of this degree needs more knots. Raise n_knots or degree.")
    knots = np.clip(spline.t[degree : len(spline.t) - degree].astype(float), low, high)
    below = np.nextafter(low, -np.inf) if rule == "continue" else low
    origins = np.array([below, *knots, high])
    taylor = np.stack([_derivative(spline, origins, power) for power in range(max(degree, 1) + 1)], axis=2)
    if rule in ("constant", "linear"):  # Only the outermost splines continue, as constants or as lines.
        reach, powers = (degree, 1) if rule == "constant" else (margin + (margin < 2), 2)
        taylor[[0, -1], :, powers:] = taylor[0, reach:] = taylor[-1, :-reach] = 0
    if rule == "periodic" and low == high:
        taylor[:] = 0
        taylor[:, :, 0] = spline(0.0)
    taylor = np.zeros_like(taylor[:, :count]) if skipped[feature] else taylor[:, :count]
    splines = np.argsort(~taylor.any(axis=2), axis=1, kind="stable")[:, : max(degree, 1) + 1]
    coefficients = np.take_along_axis(taylor, splines[..., None], axis=1)
    # The knot at or before each piece. The last value belongs to the interval that ends there.
    first = np.clip(np.searchsorted(spline.t, origins, "right") - 1, degree, len(spline.t) - degree - 2)[:, None]
    shares = spline.c[(first + np.arange(-degree, 1))[..., None], splines[:, None]]
    shares[[0, -1]] = 0
    if skipped[feature] or low == high or (rule == "periodic" and degree == 0):
        shares[:] = 0
    around = spline.t[first + np.arange(1 - degree, degree + 1)].astype(float)
    return _Pieces(np.append(knots, np.nextafter(high, np.inf)), origins, splines, coefficients, around, shares)


def _derivative(spline: Any, points: Array, order: int) -> Array:
    """The Taylor coefficient of that order."""
    if order > spline.k:
        return np.zeros((len(points), spline.c.shape[1]))
    return np.asarray(spline(points, nu=order) / math.factorial(order))
