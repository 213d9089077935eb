"""Sparse columns, such as token counts, held as a list of entries. Memory grows with the entries, not the width."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from onnxctx.array import Value, filled, lookup, loop, op, require_all, require_finite, size_of, take
from onnxctx.array.control import rows_between
from onnxctx.array.kernels import scatter
from onnxctx.export.blocks.base import Block, Product, narrowed
from onnxctx.export.blocks.dense import Dense
from onnxctx.graph.types import Array, DType

# A product with more outputs than this handles its entries in batches, to bound its working memory.
_FEW_OUTPUTS = 8
_TERMS_AT_A_TIME = 1 << 16
# From this many columns on, a table whose rows are mostly equal (as after hashing) stores only the other rows.
_MANY_COLUMNS = 1 << 15


@dataclass(frozen=True, eq=False)
class Entries(Block):
    """``matrix[rows[k], columns[k]] = values[k]``, and 0 elsewhere. No cell is listed twice."""

    rows: Value
    columns: Value
    values: Value
    column_count: int
    like: Value  # Any Value with one item for each row.
    repeats: Value | None = None  # How many entries we have added to others, although the estimator stores them apart.

    @property
    def width(self) -> int:
        return self.column_count

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    def _blank(self, shape: list[int], fill: Any, dtype: DType) -> Value:
        return filled(self.like, [size_of(self.like), *shape], np.array(fill, dtype))

    def dense(self, absent: float = 0) -> Value:
        cells = np.stack([self.rows, self.columns], axis=1)
        return op.ScatterND(self._blank([self.width], absent, self.dtype), cells, self.values)

    def _require_no_repeats(self) -> None:
        """Reject repeated entries. Sums treat two entries of a cell as one, but other steps vary between libraries."""
        if self.repeats is not None:
            cause = "a row gives one feature twice, which only linear steps add up. Remove the repeat"
            require_all(self.repeats == 0, cause, limit=True)

    def select(self, columns: Array) -> Block:
        self._require_no_repeats()
        if np.array_equal(columns, np.arange(self.width)):
            return self
        distinct, positions = np.unique(columns, return_inverse=True)
        if len(distinct) < len(columns):
            return Dense(self.select(distinct).dense()).select(positions)
        renumbered = lookup(self.columns, columns, np.arange(len(columns)), -1)
        kept = renumbered >= 0
        return Entries(self.rows[kept], renumbered[kept], self.values[kept], len(columns), self.like)

    def map(self, function: Callable[..., Any], constants: list[Array]) -> Block:
        rows = [narrowed(constant) for constant in constants]
        zeros = np.zeros(self.width if any(row.ndim for row in rows) else 1, self.dtype)
        with np.errstate(all="ignore"):
            keeps_zeros = not function(zeros, *rows).any()
            if self.repeats is not None:
                one, many = (function(zeros + np.array(count).astype(self.dtype), *rows) for count in (1, 64))
                if not np.array_equal(64 * one.astype(float), many):
                    self._require_no_repeats()
        if not keeps_zeros:
            return Dense(self.dense()).map(function, constants)
        return replace(self, values=function(self.values, *(self._own(row) if row.ndim else row for row in rows)))

    def entries(self) -> tuple[Value, Value, Value]:
        self._require_no_repeats()
        return self.rows, self.columns, self.values

    def row_range(self, start: Value, stop: Value) -> Entries:
        """Keep only these rows. In a loop over ranges, the entries are sorted once, before the loop."""
        self._require_no_repeats()
        rows, order = (part.declared([None]) for part in op.TopK(self.rows, op.Shape(self.rows), largest=0))
        counts = self._by_row(op.Expand(np.int64(1), op.Shape(self.rows)), "add")
        offsets = op.Concat([0], counts.cumsum(), axis=0)
        first, last = op.Gather(offsets, start), op.Gather(offsets, stop)
        vectors = rows, take(self.columns, order), take(self.values, order)
        rows, columns, values = (rows_between(vector, first, last) for vector in vectors)
        return Entries(rows - start, columns, values, self.width, op.Expand(False, stop - start).declared([None]))

    def require_finite(self, cause: str, allow_nan: bool) -> None:
        require_finite(self.values, cause, allow_nan=allow_nan, then=self._infinities if allow_nan else self._residues)

    def _infinities(self, values: Value) -> Value:
        """Infinity for each row that holds one, and else 0."""
        return self._by_row(np.where(np.isinf(values), np.abs(values), 0), "add")

    def _residues(self, values: Value) -> Value:
        """NaN for each row that holds NaN or an infinity, and else 0."""
        return self._by_row(op.Sub(values, values), "add")

    def row_maxima(self) -> Value:
        self._require_no_repeats()
        return self._by_row(self.values, "max")

    def multiply(self, weights: Array, product: Product) -> None:
        values, weights = self.values.astype(product.dtype), weights.astype(product.dtype, copy=False)
        if weights.shape[1] > 1:
            product.others.append(self._times_matrix(values, weights))
            return
        row = narrowed(weights[:, 0])
        terms = values * self._own(row) if row.ndim else values if row == 1 else values * row
        product.others.append(self._by_row(terms, "add")[:, None])

    def _by_row(self, terms: Value, reduction: str) -> Value:
        return scatter(self._blank([], 0, terms.dtype), self.rows, terms, reduction)

    def _own(self, row: Array) -> Value:
        """Pick, for each entry, the constant of its column."""
        return take(*self._table(row))

    def _table(self, table: Array) -> tuple[Array, Value]:
        """Return the rows of a per-column table that must be stored, and each entry's position among them."""
        if len(table) >= _MANY_COLUMNS:
            usual = np.sort(table[:: len(table) // 64], axis=0)[32]
            others = np.flatnonzero((table != usual).reshape(len(table), -1).any(axis=1))
            if len(others) < len(table) // 4:
                places = lookup(self.columns, others, np.arange(len(others)), len(others))
                return np.concatenate([table[others], usual[None]]), places
        return table, self.columns

    def _times_matrix(self, values: Value, weights: Array) -> Value:
        (table, places), outputs = self._table(weights), weights.shape[1]

        def added(totals: Value, rows: Value, places: Value, values: Value) -> Value:
            cells = (rows * outputs)[:, None] + np.arange(outputs)
            terms = take(table, places, axis=0) * values[:, None]
            return scatter(totals, cells.ravel(), terms.ravel())

        def added_share(index: Value, totals: Value) -> tuple[bool, list[Value]]:
            start = index[None] * share
            parts = (rows_between(whole, start, start + share) for whole in (self.rows, places, values))
            return True, [added(totals, *parts)]

        totals = self._blank([outputs], 0, weights.dtype).ravel()
        if outputs <= _FEW_OUTPUTS:
            return added(totals, self.rows, places, values).reshape(size_of(self.like), outputs)
        share = np.maximum(size_of(self.like), _TERMS_AT_A_TIME // outputs + 1)  # Each step copies the totals.
        (totals,) = loop(op.Div(size_of(values), share) + 1, [totals], added_share)
        return totals.reshape(size_of(self.like), outputs)
