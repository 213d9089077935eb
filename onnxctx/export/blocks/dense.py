"""Columns held as one matrix."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from onnxctx.array import Value, require_finite
from onnxctx.array.columnwise import side_by_side
from onnxctx.array.control import rows_between
from onnxctx.array.kernels import pick_columns
from onnxctx.export.authors import as_an_authors_code
from onnxctx.export.blocks.base import Block, Product, narrowed
from onnxctx.export.spellings import UNKNOWN_SOURCE
from onnxctx.graph.types import Array, DType


@dataclass(frozen=True, eq=False)
class Sources:
    """For each column, the input column that it comes from, and roughly how: ``input * scale + offset``."""

    columns: Array
    scale: Array
    offset: Array

    @staticmethod
    def of(columns: Any) -> Sources:
        return Sources(np.asarray(columns), np.ones(len(columns)), np.zeros(len(columns)))

    @staticmethod
    def joined(parts: Sequence[Sources]) -> Sources:
        return Sources(*(np.concatenate([getattr(p, name) for p in parts]) for name in ("columns", "scale", "offset")))

    def __getitem__(self, columns: Array) -> Sources:
        return Sources(self.columns[columns], self.scale[columns], self.offset[columns])


@dataclass(frozen=True, eq=False)
class Linear:
    """A block as a linear function of earlier ones, which a later product may fold into its own weights."""

    blocks: tuple[Block, ...]
    weights: Array  # This is a matrix, or the diagonal of one.
    bias: Array

    def then(self, scale: Any, offset: Any) -> Linear:
        return Linear(self.blocks, self.weights * scale, self.bias * scale + offset)

    def elementwise(self, x: Value) -> Value:
        """Apply the function to its input. The weights must be a diagonal."""
        return x * self.weights.astype(x.dtype) + self.bias.astype(x.dtype)


@dataclass(frozen=True, eq=False)
class Dense(Block):
    value: Value
    known_sources: Sources | None = None
    linear: Linear | None = None
    categories: Array | None = None  # Set for a data frame's category column.
    time_dtype: DType | None = None  # Set for a datetime column, whose value is int64.
    shortcut: Callable[[Array, Array], Value] | None = None  # It gives `value @ weights + bias` directly.
    time_zone: str | None = None  # Set for a datetime column with a zone. Its value counts in UTC.
    table_dtype: Any = None  # The pandas or polars dtype of a sample column that no step has changed.
    imputed: bool = False  # Whether a step has filled this text column's missing values.

    @property
    def width(self) -> int:
        return self.value.width

    @property
    def dtype(self) -> DType:
        return self.value.dtype

    @property
    def sources(self) -> Sources:
        return self.known_sources or Sources.of(np.full(self.width, UNKNOWN_SOURCE))

    @staticmethod
    def joined(blocks: Sequence[Dense]) -> Dense:
        if len(blocks) == 1:
            return blocks[0]
        matrix = side_by_side([block.value for block in blocks])
        return Dense(matrix, Sources.joined([block.sources for block in blocks]))

    def dense(self, absent: float = 0) -> Value:
        return self.value if absent == 0 else np.where(self.value == 0, absent, self.value)

    def select(self, columns: Array) -> Dense:
        if len(columns) == self.width and np.array_equal(columns, np.arange(self.width)):
            return self
        scattered = (np.diff(columns) != 1).any() and self.value.ctx.get_opset_version() >= 11
        value = pick_columns(self.value, columns) if scattered else self.value[:, columns]
        return replace(self, value=value, known_sources=self.sources[columns], linear=None, shortcut=None)

    def row_range(self, start: Value, stop: Value) -> Dense:
        return replace(self, value=rows_between(self.value, start, stop), linear=None, shortcut=None)

    def map(self, function: Callable[..., Any], constants: list[Array]) -> Dense:
        return Dense(function(self.value, *map(narrowed, constants)), self.known_sources)

    def mapped_linearly(self, result: Dense, scale: Array, offset: Array, foldable: bool) -> Dense:
        """Return ``result`` with a record that it is this block times ``scale`` plus ``offset``."""
        old = self.sources
        linear = self.linear or Linear((self,), np.ones(self.width), np.zeros(self.width))
        sources = Sources(old.columns, old.scale * scale, old.offset * scale + offset)
        return Dense(result.value, sources, linear.then(scale, offset) if foldable else None)

    def require_finite(self, cause: str, allow_nan: bool) -> None:
        """If a product may skip this block, check its inputs instead, so that the check does not compute it."""
        linear = self.linear
        if linear and linear.weights.ndim == 1 and isinstance(base := linear.blocks[0], Dense) and not base.shortcut:
            require_finite(base.value, cause, allow_nan=allow_nan, then=linear.elementwise)
        elif linear:
            for block in linear.blocks:
                block.require_finite(cause, allow_nan)
        elif not self.shortcut:  # The step that made the shortcut has checked its own input.
            super().require_finite(cause, allow_nan)

    def multiply(self, weights: Array, product: Product) -> None:
        if self.shortcut and product.fold and self.dtype == product.dtype:
            with as_an_authors_code(self.shortcut):
                product.others.append(self.shortcut(weights.astype(self.dtype), product.bias.astype(self.dtype)))
            product.bias = np.zeros_like(product.bias)
            return
        linear = self.linear if product.fold and self.dtype == product.dtype else None
        if linear is not None and linear.weights.ndim == 2:
            inputs, outputs = len(linear.weights), weights.shape[1]
            linear = linear if inputs * outputs <= self.width * (inputs + outputs) else None
        if linear is None:
            product.matrices.append((self.value, weights))
            return
        product.bias = product.bias + linear.bias @ weights
        folded = linear.weights @ weights if linear.weights.ndim == 2 else linear.weights[:, None] * weights
        multiply_all(linear.blocks, folded, product)


def multiply_all(blocks: Sequence[Block], weights: Array, product: Product) -> None:
    start = 0
    for block in blocks:
        block.multiply(weights[start : start + block.width], product)
        start += block.width
