"""The cells of ``x`` that a factorisation ``codes @ components`` is held against: all, or a sparse matrix's entries."""

from __future__ import annotations

import numpy as np

from onnxctx import Frame, Value, op
from onnxctx.extend import Array, filled, size_of


class AllCells:
    """``values`` is the matrix itself."""

    def __init__(self, x: Frame, components: Array) -> None:
        self.values, self.components = x.dense(), components

    def fitted(self, codes: Value) -> Value:
        """``codes @ components`` at the cells."""
        return codes @ self.components

    def pooled(self, weights: Value) -> Value:
        """``weights @ components.T``, given a weight for each cell."""
        return weights @ self.components.T


class StoredCells:
    """``values`` is a column of the entries, so that the work follows the tokens and not the vocabulary."""

    def __init__(self, x: Frame, components: Array) -> None:
        self.rows, columns, values = x.entries()
        self.values, self.loadings = values[:, None], np.take(components.T, columns, axis=0)
        self.owners = np.broadcast_to(self.rows[:, None], [size_of(self.rows), len(components)])
        self.blank = filled(x.like, [size_of(x.like), len(components)], np.zeros((), x.dtype))

    def fitted(self, codes: Value) -> Value:
        return (codes[self.rows] * self.loadings).sum(axis=1, keepdims=True)

    def pooled(self, weights: Value) -> Value:
        # ScatterND's threads race where a row repeats.
        return op.ScatterElements(self.blank, self.owners, weights * self.loadings, reduction="add")


def cells_of(x: Frame, components: Array) -> AllCells | StoredCells:
    return StoredCells(x, components) if x.sparse else AllCells(x, components)
