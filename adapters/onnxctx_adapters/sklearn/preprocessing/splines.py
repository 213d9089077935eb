"""The exporter for ``SplineTransformer``: between two knots, and beyond the last, each spline is a polynomial."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import sklearn
from sklearn.preprocessing import SplineTransformer

from onnxctx import Frame, UnsupportedError, Value, exports, op
from onnxctx.extend import Array, affine, filled, require_all, size_of
from onnxctx_adapters.versions import at_least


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
    basis = _Basis(transformer, x)
    return x.as_array(sparse=transformer.sparse_output).expanded(basis.matrix(), basis.scores)


class _Basis:
    """The pieces of all columns in one list, and the piece that each input value falls in."""

    def __init__(self, transformer: SplineTransformer, x: Frame) -> None:
        self.x, self.count = x, transformer.n_features_out_ // x.width
        self.dtype = np.dtype(float) if transformer.sparse_output else x.dtype
        columns = [_pieces(transformer, feature, self.count) for feature in range(x.width)]
        starts, origins = np.array([c.starts for c in columns]), np.array([c.origins for c in columns])
        self.splines, self.coefficients, self.knots, self.shares = (
            np.concatenate([getattr(column, name) for column in columns])
            for name in ("splines", "coefficients", "knots", "shares")
        )
        x.note_thresholds(np.arange(x.width), origins.T, jumps=False)
        values = _in_range(transformer, x.dense()).astype(float)
        self.piece = np.searchsorted(starts, values, "right") + np.arange(0, origins.size, origins.shape[1])
        self.distance = (values - np.take(origins, self.piece))[..., None]
        self.within = np.clip(values, origins[:, 1], origins[:, -1])
        self.has_gaps = transformer.handle_missing == "zeros"

    def _polynomials(self, coefficients: Array) -> Value:
        """Evaluate coefficients ``[piece, polynomial, power]`` at each value, giving ``[N, column, polynomial]``."""
        powers = [np.take(own, self.piece, axis=0) for own in coefficients.transpose(2, 0, 1)]
        return reduce(lambda total, lower: total * self.distance + lower, reversed(powers))

    def _without_gaps(self, heights: Value) -> Value:
        return np.where(np.isnan(self.distance), 0, heights) if self.has_gaps else heights

    def _by_recurrence(self) -> list[Value]:
        """De Boor's recurrence, in scipy's order of operations, since a later tree may split on the last bit."""
        degree, knots = self.knots.shape[1] // 2, [np.take(own, self.piece) for own in self.knots.T]
        heights: list[Any] = [np.ones_like(self.within)]
        for order in range(1, degree + 1):
            lower, heights = heights, [None]
            for n, height in enumerate(lower):
                left, right = degree + n - order, degree + n
                span = self.knots[:, right] - self.knots[:, left]
                weight = height / np.take(np.where(span == 0, np.inf, span), self.piece)
                falling = weight * (knots[right] - self.within)
                heights[n] = falling if heights[n] is None else heights[n] + falling
                heights.append(weight * (self.within - knots[left]))
        return heights

    def matrix(self) -> Value:
        outside = self.coefficients * ~self.shares.any(axis=(1, 2), keepdims=True)
        heights = self._polynomials(outside[..., : np.flatnonzero(outside.any(axis=(0, 1))).max(initial=0) + 1])
        for height, shares in zip(self._by_recurrence(), self.shares.transpose(1, 0, 2), strict=True):
            heights = heights + height[..., None] * np.take(shares, self.piece, axis=0)
        blank = filled(self.x.like, [size_of(self.x.like), self.x.width, self.count], np.zeros((), self.dtype))
        places, heights = np.take(self.splines, self.piece, axis=0), self._without_gaps(heights).astype(self.dtype)
        return op.ScatterElements(blank, places, heights, axis=2).reshape(-1, self.x.width * self.count)

    def scores(self, weights: Array, bias: Array) -> Value:
        """``matrix @ weights + bias``. On each piece, a weighted sum of splines is one polynomial."""
        if weights.shape[1] > self.count:
            return affine(self.matrix(), weights, bias)
        firsts = np.arange(0, len(weights), self.count).repeat(len(self.splines) // self.x.width)
        summed = np.einsum("psk,pso->pok", self.coefficients, weights[firsts[:, None] + self.splines])
        return (self._without_gaps(self._polynomials(summed)).sum(axis=1) + bias).astype(self.dtype)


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
    if transformer.extrapolation == "periodic":
        values = low + (values - low) % np.where(high > low, high - low, 1)
        if transformer.degree == 0 and at_least(sklearn, 1, 10):  # A value that rounds to the end must not wrap.
            return np.minimum(values, np.nextafter(high, low))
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
