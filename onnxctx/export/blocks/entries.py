"""Columns held as a list of their entries, as tokens are. Memory follows the entries, not rows times width."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from onnxctx.array import Symbolic, Value, filled, lookup, op, size_of, take
from onnxctx.export.blocks.base import Block, Product, narrowed
from onnxctx.export.blocks.dense import Dense
from onnxctx.graph.types import Array, DType


@dataclass(frozen=True, eq=False)
class Entries(Block):
    """``matrix[rows[k], columns[k]] = values[k]``, and 0 elsewhere. No cell is listed twice."""

    rows: Value
    columns: Value
    values: Value
    column_count: int
    like: Value  # anything with one item for each row

    @property
    def width(self) -> int:
        return self.column_count

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    def _blank(self, shape: list[int], fill: Any, dtype: DType) -> Symbolic:
        return filled(self.like, [size_of(self.like), *shape], np.array(fill, dtype))

    def dense(self, absent: float = 0) -> Symbolic:
        cells = np.stack([self.rows, self.columns], axis=1)
        return op.ScatterND(self._blank([self.width], absent, self.dtype), cells, self.values)

    def select(self, columns: Array) -> Block:
        distinct, positions = np.unique(columns, return_inverse=True)
        if len(distinct) < len(columns):
            return Dense(self.select(distinct).dense()).select(positions)
        renumbered = lookup(self.columns, columns, np.arange(len(columns)), -1)
        kept = renumbered >= 0
        return Entries(self.rows[kept], renumbered[kept], self.values[kept], len(columns), self.like)

    def map(self, function: Callable[..., Any], constants: list[Array]) -> Block:
        with np.errstate(all="ignore"):
            keeps_zeros = not function(np.zeros(self.width, self.dtype), *constants).any()
        if not keeps_zeros:
            return Dense(self.dense()).map(function, constants)
        own = (take(row, self.columns) if row.ndim else row for row in map(narrowed, constants))
        return replace(self, values=function(self.values, *own))

    def scale_rows(self, function: Callable[[Any, Any], Any], factors: Value) -> Entries:
        return replace(self, values=function(self.values, take(factors, self.rows)))

    def entries(self) -> tuple[Symbolic, Symbolic, Symbolic]:
        return self.rows, self.columns, self.values

    def _by_row(self, terms: Value, reduction: str) -> Symbolic:
        blank = self._blank([], 0, terms.dtype)
        return op.ScatterElements(blank, self.rows, terms, reduction=reduction)

    def row_maxima(self) -> Symbolic:
        return self._by_row(self.values, "max")

    def multiply(self, weights: Array, product: Product) -> None:
        values, weights = self.values.astype(product.dtype), weights.astype(product.dtype)
        if weights.shape[1] == 1:
            row = narrowed(weights[:, 0])
            terms = values * take(row, self.columns) if row.ndim else values if row == 1 else values * row
            product.others.append(self._by_row(terms, "add")[:, None])
            return
        terms = take(weights, self.columns, axis=0) * values[:, None]
        blank = self._blank([weights.shape[1]], 0, product.dtype)
        product.others.append(op.ScatterND(blank, self.rows[:, None], terms, reduction="add"))
