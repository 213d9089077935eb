"""The cells in which ``codes @ components`` is compared with ``x``: all, or those that a sparse matrix stores."""

from __future__ import annotations

import numpy as np

from onnxctx import Frame, Value
from onnxctx.extend import Array, filled, scatter, size_of, take


class AllCells:
    """Every cell of a dense input. ``values`` is the input matrix."""

    def __init__(self, x: Frame, components: Array) -> None:
        self.values, self.components = x.dense(), components

    def fitted(self, codes: Value) -> Value:
        """The values of ``codes @ components`` in these cells."""
        return codes @ self.components

    def pooled(self, weights: Value) -> Value:
        """``weights @ components.T``, given a weight for each cell."""
        return weights @ self.components.T


class StoredCells:
    """The stored cells of a sparse input, so that the work grows with their number and not with the width."""

    def __init__(self, x: Frame, components: Array) -> None:
        self.rows, columns, values = x.entries()
        self.values, self.loadings = values[:, None], take(components.T, columns, axis=0)
        self.blank = filled(x.like, [size_of(x.like), len(components)], np.zeros((), x.dtype))

    def fitted(self, codes: Value) -> Value:
        return (codes[self.rows] * self.loadings).sum(axis=1, keepdims=True)

    def pooled(self, weights: Value) -> Value:
        return scatter(self.blank, self.rows, weights * self.loadings)


def cells_of(x: Frame, components: Array) -> AllCells | StoredCells:
    return StoredCells(x, components) if x.sparse else AllCells(x, components)
