"""The interface that every block has."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import numpy as np

from onnxctx.array import Value, op, require_finite
from onnxctx.array.control import rows_between
from onnxctx.errors import InputError, OnnxCtxError, UnsupportedError
from onnxctx.export.spellings import UNKNOWN_SOURCE
from onnxctx.graph.types import STRING, Array, DType


@dataclass
class Product:
    """The terms of ``blocks @ weights + bias``. They are collected first, so that each kind takes few nodes."""

    dtype: DType
    bias: Array
    fold: bool
    matrices: list[tuple[Value, Array]] = field(default_factory=list)
    # Pairs of a code and a table with a row for each value.
    tables: list[tuple[Value, Array]] = field(default_factory=list)
    others: list[Value] = field(default_factory=list)


class Block(ABC):
    """Adjacent columns of one dtype."""

    @property
    @abstractmethod
    def width(self) -> int: ...

    @property
    @abstractmethod
    def dtype(self) -> DType: ...

    @abstractmethod
    def dense(self, absent: float = 0) -> Value:
        """The matrix, with ``absent`` where a sparse matrix would store nothing."""

    @abstractmethod
    def select(self, columns: Array) -> Block: ...

    @abstractmethod
    def map(self, function: Callable[..., Any], constants: list[Array]) -> Block:
        """Apply an element-wise function. Each of its constants has one item for each column."""

    @abstractmethod
    def multiply(self, weights: Array, product: Product) -> None:
        """Add this block's part of a matrix product."""

    def astype(self, dtype: DType) -> Block:
        return self if self.dtype == dtype else self.map(lambda values: values.astype(dtype), [])

    def entries(self) -> tuple[Value, Value, Value]:
        """The rows, columns and values of the cells that are not 0, as vectors."""
        matrix = self.dense()
        cells = op.NonZero(matrix != 0).declared([2, None])
        return cells[0], cells[1], op.GatherND(matrix, cells.T).declared([None])

    @abstractmethod
    def row_range(self, start: Value, stop: Value) -> Block:
        """The rows between these bounds, each of shape ``[1]``."""

    def require_finite(self, cause: str, allow_nan: bool) -> None:
        """Reject each row that holds an infinity or, unless it is allowed, NaN."""
        if self.dtype.kind == "f":
            require_finite(self.dense(), cause, allow_nan=allow_nan)

    def row_maxima(self) -> Value:
        return np.max(self.dense(), axis=1)


class Opaque(Block):
    """A single column that does not hold one value for each row. Reading it as a matrix raises ``error(reason)``."""

    reason: str
    error: type[OnnxCtxError]
    width = 1
    dtype = STRING

    def select(self, columns: Array) -> Block:
        return self

    def _refuse(self, *args: Any, **options: Any) -> NoReturn:
        raise self.error(self.reason)

    dense = map = multiply = astype = _refuse


@dataclass(frozen=True)
class Unreadable(Opaque):
    """A sample column that ONNX cannot hold. It is an error only if the estimator reads it."""

    reason: str
    error: type[OnnxCtxError] = InputError

    def row_range(self, start: Value, stop: Value) -> Block:
        return self


@dataclass(frozen=True, eq=False)
class Lists(Opaque):
    """A column whose cells are lists of text, such as tags."""

    value: Value  # [N, any], padded with the text for a missing value
    source: int = UNKNOWN_SOURCE
    reason = "a column holds lists where single values are needed. Encode it, or drop it."
    error = UnsupportedError

    def row_range(self, start: Value, stop: Value) -> Block:
        return replace(self, value=rows_between(self.value, start, stop))


def narrowed(constant: Array) -> Array:
    """Replace a row of equal numbers by one number, which makes the file smaller and the run quicker."""
    return constant[0, ...] if len(constant) and (constant == constant[0]).all() else constant
