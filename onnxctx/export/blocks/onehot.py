"""Columns that follow from one code for each row: one-hot categories and bins, scaled or not."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from onnxctx.array import Value, take
from onnxctx.array.control import rows_between
from onnxctx.export.blocks.base import Block, Product, narrowed
from onnxctx.graph.types import Array, DType

# Up to this many cells, copying a row from a table is quicker than comparing the code with each level.
_LARGEST_TABLE = 4096


@dataclass(frozen=True, eq=False)
class OneHot(Block):
    """Column ``j`` is ``on[j]`` where the code equals ``levels[j]``, and ``off[j]`` elsewhere."""

    code: Value  # int64 [N, 1], from 0 up to `count`, exclusive
    count: int
    levels: Array
    on: Array
    off: Array

    @property
    def width(self) -> int:
        return len(self.levels)

    @property
    def dtype(self) -> DType:
        return self.on.dtype

    def values(self, absent: float) -> tuple[Array, Array]:
        """``on`` and ``off``, with ``absent`` in place of zeros."""
        on, off = (part if absent == 0 else np.where(part == 0, absent, part) for part in (self.on, self.off))
        return on, off

    def dense(self, absent: float = 0) -> Value:
        on, off = self.values(absent)
        if self.count * self.width <= _LARGEST_TABLE:
            return take(np.where(np.arange(self.count)[:, None] == self.levels, on, off), self.code[:, 0], axis=0)
        hits, is_plain = self.code == self.levels, (on == 1).all() and not off.any()
        return hits.astype(self.dtype) if is_plain else np.where(hits, narrowed(on), narrowed(off))

    def select(self, columns: Array) -> OneHot:
        return replace(self, levels=self.levels[columns], on=self.on[columns], off=self.off[columns])

    def row_range(self, start: Value, stop: Value) -> OneHot:
        return replace(self, code=rows_between(self.code, start, stop))

    def map(self, function: Callable[..., Any], constants: list[Array]) -> OneHot:
        with np.errstate(all="ignore"):
            return replace(self, on=function(self.on, *constants), off=function(self.off, *constants))

    def require_finite(self, cause: str, allow_nan: bool) -> None:
        if self.dtype.kind == "f" and not (np.isfinite(self.on).all() and np.isfinite(self.off).all()):
            super().require_finite(cause, allow_nan)

    def multiply(self, weights: Array, product: Product) -> None:
        if not np.isfinite(self.off).all():
            product.matrices.append((self.dense(), weights))
            return
        table = np.zeros((self.count, weights.shape[1]))
        np.add.at(table, self.levels, (self.on.astype(float) - self.off)[:, None] * weights)
        product.bias = product.bias + self.off @ weights
        product.tables.append((self.code, table))
