"""The exporter for ``PolynomialFeatures``."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from sklearn.preprocessing import PolynomialFeatures

from onnxctx import Frame, Value, exports, op
from onnxctx.extend import Array, affine, filled, size_of


@exports(PolynomialFeatures, "transform")
def _polynomial(features: PolynomialFeatures, x: Frame) -> Frame:
    x = x.floats()
    low, high = (0, features.degree) if np.ndim(features.degree) == 0 else features.degree
    terms = _Monomials(x, _degrees(x, high, features.interaction_only), max(low, 1), features.include_bias)
    return x.expanded(terms.matrix(), terms.scores)


@dataclass(frozen=True)
class _Degree:
    """The terms of one degree. Each is an input column (its factor) times a term of the degree below (its parent)."""

    factors: Array
    parents: Array
    values: Value  # Transposed, since gathering rows is much quicker than gathering columns.


def _degrees(x: Frame, highest: int, distinct: bool) -> list[_Degree]:
    columns = np.arange(x.width)
    degrees = [_Degree(columns, np.zeros_like(columns), x.dense().T)]
    for _ in range((min(highest, x.width) if distinct else highest) - 1):
        below = degrees[-1]
        counts = len(below.factors) - np.searchsorted(below.factors, columns, "right" if distinct else "left")
        factors = np.repeat(columns, counts)
        parents = np.arange(len(factors)) + (len(below.factors) - np.cumsum(counts))[factors]
        degrees.append(_Degree(factors, parents, below.values[parents] * degrees[0].values[factors]))
    return degrees[:highest]


@dataclass(frozen=True)
class _Monomials:
    x: Frame
    degrees: list[_Degree]  # They start at degree 1.
    lowest: int
    constant: bool

    def matrix(self) -> Value:
        ones = filled(self.x.like, [int(self.constant), size_of(self.x.like)], np.ones((), self.x.dtype))
        rows = [degree.values for degree in self.degrees[self.lowest - 1 :]]
        rows = [ones, *rows] if self.constant or not rows else rows
        return np.concatenate(rows).T

    def scores(self, weights: Array, bias: Array) -> Value:
        """``matrix @ weights + bias``. Factoring one column out of each term avoids building the highest degree."""
        width, outputs = self.x.width, weights.shape[1]
        if len(self.degrees) < 2 or width * outputs > 2 * len(weights):
            return affine(self.matrix(), weights, bias)
        linear, quadratic, *higher = self._by_parent(weights[int(self.constant) :])
        cofactors = self.x.dot(quadratic, linear[0])
        for parents, table in zip(self.degrees[1:], higher, strict=False):
            cofactors = op.Gemm(parents.values, table, cofactors, transA=1)
        bias = bias + weights[0] if self.constant else bias
        if outputs == 1:
            return affine(cofactors * self.x.dense(), np.ones((width, 1), weights.dtype), bias)
        return (cofactors.reshape(-1, outputs, width) * self.x.dense()[:, None]).sum(axis=2) + bias

    def _by_parent(self, weights: Array) -> list[Array]:
        """For each degree, its weights with a row for each parent, and a column for each output and factor."""
        tables, parent_count = [], 1
        for power, degree in enumerate(self.degrees, 1):
            table = np.zeros((parent_count, weights.shape[1], self.x.width), weights.dtype)
            if power >= self.lowest:
                table[degree.parents, :, degree.factors], weights = np.split(weights, [len(degree.factors)])
            tables.append(table.reshape(parent_count, -1))
            parent_count = len(degree.factors)
        return tables
