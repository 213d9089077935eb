"""Numbers that describe the whole batch: how many rows it has, and whether or how often a condition holds in it.

Code often only checks them, or sizes an array with them. Any other use makes a row's answer depend on the batch.
"""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from onnxctx.array import Value, size_of
from onnxctx.export.state import Export
from onnxctx.tracing.engine import paths
from onnxctx.tracing.engine.symbolic import BINARY, COMPARISONS, Traced, refuse, with_batch
from onnxctx.tracing.values.columns import Column, in_every_row
from onnxctx.tracing.values.numbers import Number
from onnxctx.tracing.values.scalars import Scalar


class BatchNumber(Traced):
    """One number for the whole batch. A Python number takes the other operand's dtype, and one of numpy's does not."""

    noun = "number that depends on the whole batch"
    ndim, shape = 0, ()

    def __init__(self, value: Value, of_numpy: bool = True) -> None:
        self._value, self.of_numpy = value, of_numpy

    @property
    def value(self) -> Value:
        Export.of(self._value.ctx).whole_batch = True
        return self._value

    @property
    def dtype(self) -> Any:
        return self._value.dtype

    def imitates(self) -> type:
        cls: type = self.dtype.type if self.of_numpy else type(self.dtype.type(0).item())
        return cls

    def _as_scalar(self, like: Scalar) -> Number:
        """The same number in code that handles one row."""
        values = in_every_row(like.matrix, self.dtype.type(0)) + self.value
        return Number(Column.of(values), self.of_numpy)

    def _as_number(self, cls: type) -> Any:
        if cls is int and self.dtype.kind == "f":
            paths.raise_where(~np.isfinite(self.value), ValueError("cannot convert NaN or infinity to integer"))
        return self if cls is self.imitates() else BatchNumber(self.value.astype(cls), of_numpy=False)

    def __bool__(self) -> bool:
        return paths.decide_any(self.value.astype(bool), sys._getframe(1))

    def _operate(self, name: str, other: Any, reflected: bool) -> Any:
        if isinstance(other, Traced) and not isinstance(other, BatchNumber):
            is_theirs = name not in COMPARISONS and not reflected
            return other._operate(name, self, True) if is_theirs else super()._operate(name, other, reflected)
        plain = not self.of_numpy and (type(other) in (int, float) or not getattr(other, "of_numpy", True))
        if plain and name in ("truediv", "floordiv", "mod"):
            divisor = self if reflected else other
            zero = divisor == 0
            paths.raise_where(zero.value if isinstance(zero, Traced) else zero, ZeroDivisionError("division by zero"))
        result = super()._operate(name, other, reflected)
        return BatchNumber(result.value, of_numpy=False) if plain else result

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(item, Traced) and not isinstance(item, BatchNumber) for item in inputs):
            return NotImplemented
        return self._computed(ufunc, method, *inputs, **options)

    def __round__(self, ndigits: Any = None) -> Any:
        rounded = BatchNumber(np.round(self.value, ndigits or 0), self.of_numpy)
        return rounded._as_number(int) if ndigits is None else rounded

    def item(self) -> BatchNumber:
        return BatchNumber(self.value, of_numpy=False)

    def astype(self, dtype: Any) -> BatchNumber:
        return BatchNumber(self.value.astype(dtype))

    def copy(self) -> BatchNumber:
        return self


class NullableSummary(BatchNumber):
    """A mean or the like of nullable numbers. Where it is undefined pandas gives ``pd.NA``, which is not followed."""

    @property
    def value(self) -> Value:
        paths.reject(np.isnan(self._value), "a summary of a nullable column is pd.NA for this batch")
        return super().value


def as_filling(value: Any) -> Any:
    """A value for ``fillna``, to which ``pd.NA`` and NaN are the same."""
    return BatchNumber(value._value) if isinstance(value, NullableSummary) else value


class RowCount(BatchNumber):
    """``len(X)``. A batch without rows has no answers, so the code is followed as if there were at least one."""

    noun = "row count"

    def __init__(self, size: Value) -> None:
        super().__init__(size, of_numpy=False)
        self.size_value = size  # reading it, to size an array, does not tie the rows together

    def __bool__(self) -> bool:
        return True

    def _operate(self, name: str, other: Any, reflected: bool) -> Any:
        if name in COMPARISONS and isinstance(other, RowCount):
            return bool(BINARY[name](1, 1))
        is_fixed = name in COMPARISONS and isinstance(other, int | float)
        if is_fixed and (other < 1 or (other == 1 and name in ("lt", "ge"))):
            return bool(BINARY[name](1, other))
        return super()._operate(name, other, reflected)


def row_count(like: Value) -> Any:
    size = size_of(with_batch(like))
    return RowCount(size) if isinstance(size, Value) else size


class Tally(BatchNumber):
    """``flags.any()``, ``not flags.any()`` or ``flags.sum()``. In a guard, it rejects just the flagged rows."""

    def __init__(self, flags: Value, meaning: str) -> None:
        self.flags, self.meaning, self.of_numpy = flags, meaning, True  # meaning: "any", "none" or "count"

    @property
    def _value(self) -> Value:  # type: ignore[override]
        return np.sum(self.flags) if self.meaning == "count" else np.any(self.flags) ^ (self.meaning == "none")

    @property
    def dtype(self) -> Any:
        return np.dtype(np.int64 if self.meaning == "count" else bool)

    def __bool__(self) -> bool:
        return paths.decide_any(self.flags, sys._getframe(1), negated=self.meaning == "none")

    def _as_number(self, cls: type) -> Any:
        return self if cls is (int if self.meaning == "count" else bool) else super()._as_number(cls)

    def _opposite(self) -> Tally:
        return Tally(self.flags, "any" if self.meaning == "none" else "none")

    def _unary(self, ufunc: np.ufunc) -> Any:
        return self._opposite() if ufunc is np.invert and self.meaning != "count" else super()._unary(ufunc)

    def _operate(self, name: str, other: Any, reflected: bool) -> Any:
        if type(other) in (int, bool) and (name, other) in (("gt", 0), ("ne", 0), ("ge", 1), ("eq", 0), ("lt", 1)):
            truth = Tally(self.flags, "none" if self.meaning == "none" else "any")
            return truth if name in ("gt", "ne", "ge") else truth._opposite()
        return super()._operate(name, other, reflected)

    def any(self) -> Any:
        return self._operate("ne", 0, False)

    all = any

    def sum(self) -> Any:
        return self if self.meaning == "count" else self.astype(np.int64)


def sizes(shape: Any) -> Any:
    """A shape with a Value for each size that is not fixed."""
    if type(shape) in (list, tuple):
        return type(shape)(map(sizes, shape))
    if isinstance(shape, Traced) and not isinstance(shape, BatchNumber):
        refuse(f"a {shape.noun} as a size")
    return shape.size_value if isinstance(shape, RowCount) else shape.value if isinstance(shape, Traced) else shape
