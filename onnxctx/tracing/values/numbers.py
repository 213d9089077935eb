"""One row's number. Python's own numbers raise errors where numpy's give infinity, and its booleans add as integers."""

from __future__ import annotations

import operator
import sys
from dataclasses import replace
from typing import Any

import numpy as np

from onnxctx.array import Value
from onnxctx.array.kernels import cast, exact_product
from onnxctx.array.value import apply
from onnxctx.tracing.engine import paths
from onnxctx.tracing.engine.exceptions import asking_the_library, genuine
from onnxctx.tracing.engine.symbolic import BINARY, COMPARISONS, Traced, refuse, traced_in
from onnxctx.tracing.values.arithmetic import BITWISE, DIVISIONS, integer_power
from onnxctx.tracing.values.columns import BOOL, FLOAT64, INT64, OBJECT, Column, any_of
from onnxctx.tracing.values.lookups import MIXED_BOOLEANS
from onnxctx.tracing.values.scalars import Scalar, matrix_of, scalar_for

_PYTHON_TYPES = {"b": bool, "i": int, "u": int, "f": float, "O": float}
_REAL_NUMBERS = (int, float, np.integer, np.floating, np.bool_)
_TOO_LARGE = "an integer does not fit in 64 bits"
# numpy's functions that treat each element alone.
ELEMENTWISE = ("where", "clip", "round", "nan_to_num", "isclose", "interp", "digitize", "isin")
_ON_ONE_NUMBER = (*ELEMENTWISE, "around", "searchsorted", "select", "polyval", "isposinf", "isneginf")


class Number(Scalar):
    """A bool, an int or a float of Python's, or one of numpy's scalars. A float may be NaN.

    An integer from a column that ``widens`` is held as a float, and is one if the batch needs it.
    """

    noun = "number"

    def __init__(self, column: Column, of_numpy: bool = False) -> None:
        super().__init__(column)
        self.of_numpy = of_numpy

    @property
    def cls(self) -> type:
        dtype = self.column.dtype
        found: type = dtype.type if self.of_numpy else _PYTHON_TYPES[dtype.kind]
        return found

    def settled(self) -> Number:
        """The number with the type that it has in this batch."""
        if self.column.dtype == OBJECT:
            refuse("asking for the type of a number among objects", "Convert the column with astype first.")
        return Number(self.column.settled(), self.of_numpy)

    def imitates(self) -> type:
        return self.settled().cls

    def _has(self, name: str) -> bool:
        return hasattr(self.cls, name)

    def _is_instance(self, classes: Any) -> bool:
        uncertain = self.column.widens is not None or self.column.dtype == OBJECT
        answers = {issubclass(cls, classes) for cls in (self.cls, *((int, float) if uncertain else ()))}
        return answers.pop() if len(answers) == 1 else issubclass(self.imitates(), classes)

    def _identity(self) -> Any:
        return self.cls(paths.decide(self.matrix)) if self.column.dtype == BOOL else self

    def __bool__(self) -> bool:
        return paths.decide(self.matrix.astype(bool), sys._getframe(1))

    def _length(self) -> Any:
        with asking_the_library():
            return len(self.cls(1))

    def _contains(self, item: Any) -> Any:
        with asking_the_library():
            return 1 in self.cls(1)

    def __getitem__(self, key: Any) -> Any:
        with asking_the_library():
            self.cls(1)[0]

    # Arithmetic

    def _operate(self, name: str, other: Any, reflected: bool) -> Any:
        other = other._as_scalar(self) if hasattr(type(other), "_as_scalar") else other
        if isinstance(other, Scalar) and not isinstance(other, Number):
            return super()._operate(name, other, reflected) if reflected or name in COMPARISONS else NotImplemented
        if isinstance(other, Traced | np.ndarray) and not isinstance(other, Number):
            if reflected or isinstance(other, np.ndarray):
                refuse("pairing a number with an array")
            return NotImplemented
        pair = [other, self] if reflected else [self, other]
        examples = [
            item.cls(1) if isinstance(item, Number) else type(item)(1) if type(item) in (int, float) else item
            for item in pair
        ]
        if isinstance(other, np.timedelta64) or type(other).__name__.lower() in ("timedelta", "timestamp", "datetime"):
            return super()._operate(name, other, reflected)
        with asking_the_library():
            example = getattr(operator, f"__{name}__")(*examples)
        if not isinstance(other, (Number, *_REAL_NUMBERS)):
            always = type(other).__name__ == "NAType" and name not in ("pow", "and", "or")
            if always or (name in ("eq", "ne") and (other is None or isinstance(other, str | tuple | list))):
                return example
            refuse(f"this operation between a number and a {type(other).__name__}")
        if isinstance(example, np.generic):
            return numpy_ufunc(BINARY[name], pair)
        return _python_operator(BINARY[name], pair)

    def _unary(self, ufunc: np.ufunc) -> Any:
        if self.of_numpy:
            return numpy_ufunc(ufunc, [self])
        own = self.settled() if ufunc is np.invert else self
        if ufunc is np.invert and own.cls is float:
            raise genuine(TypeError("bad operand type for unary ~: 'float'"))
        return _like(ufunc(_as_int(own.matrix)), [own], int if own.cls is bool else own.cls)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        inputs = tuple(item[()] if isinstance(item, np.ndarray) and item.ndim == 0 else item for item in inputs)
        inputs = tuple(item._as_scalar(self) if hasattr(type(item), "_as_scalar") else item for item in inputs)
        if any(isinstance(item, Traced) and not isinstance(item, Number) for item in inputs):
            return NotImplemented
        if method != "__call__" or options or not all(isinstance(item, (Number, *_REAL_NUMBERS)) for item in inputs):
            refuse(f"this use of {ufunc.__name__} on one row's number")
        return numpy_ufunc(ufunc, list(inputs))

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        def plain(item: Any) -> Any:
            return [*map(plain, item)] if type(item) is list else matrix_of(item)

        name, given = function.__name__, list(traced_in([args, options]))
        if name not in _ON_ONE_NUMBER or not all(isinstance(item, Scalar) for item in given):
            refuse(f"numpy's {name} on one row's number")
        result = apply(name, *map(plain, args), **{key: plain(value) for key, value in options.items()})
        if result.shape[1:] != (1,) or result.dtype == OBJECT:
            refuse(f"this use of numpy's {name} on one row's number")
        uncertain = any(item.column.widens is not None for item in given if isinstance(item, Scalar))
        return Number(
            Column.of(result, OBJECT if uncertain and result.dtype.kind == "f" else None), of_numpy=not uncertain
        )

    # Conversions

    def _as_number(self, cls: type) -> Any:
        if cls is bool or cls is float or self.matrix.dtype.kind != "f":
            return number(self.matrix.astype(cls))
        return self._whole(np.trunc(self.matrix))

    def _whole(self, rounded: Value) -> Number:
        """A float without a fraction as a Python int."""
        paths.raise_where(np.isnan(self.matrix), ValueError("cannot convert float NaN to integer"))
        paths.raise_where(np.isinf(self.matrix), OverflowError("cannot convert float infinity to integer"))
        paths.reject(abs(rounded) >= 2.0**63, _TOO_LARGE)
        return number(rounded.astype(np.int64))

    def __round__(self, ndigits: Any = None) -> Any:
        with asking_the_library():
            round(self.cls(1))  # numpy's booleans have no such method
        if ndigits is None:
            return self._whole(np.rint(self.matrix)) if self.matrix.dtype.kind == "f" else self._as_number(int)
        if self.of_numpy:
            return Number(self.column.with_values(np.round(self.matrix, operator.index(ndigits))), of_numpy=True)
        if self.matrix.dtype.kind != "f" and ndigits >= 0:
            return self._as_number(int)
        rounded = _rounded_as_decimal(self.matrix.astype(float), operator.index(ndigits))
        return _like(cast(rounded, _as_int(self.matrix).dtype), [self], int if self.cls is bool else self.cls)

    def is_integer(self) -> Number:
        return number((self.matrix == np.floor(self.matrix)) & np.isfinite(self.matrix))

    def item(self) -> Any:
        return _python_number(self.column)

    def astype(self, dtype: Any) -> Number:
        return Number(Column.of(self.matrix.astype(dtype)), of_numpy=True)

    def round(self, decimals: int = 0) -> Any:
        return self.__round__(decimals)

    @property
    def real(self) -> Number:
        return self


def number(values: Value) -> Number:
    """``[N, 1]`` values as a Python bool, int or float."""
    return _python_number(Column.of(values))


@scalar_for("number")
def _python_number(column: Column) -> Number:
    kind, held = column.dtype.kind, column.x.dtype
    kind = held.kind if kind == "O" and held.kind != "f" else kind
    if kind == "b" and held != BOOL:
        paths.reject((column.matrix != 0) & (column.matrix != 1), MIXED_BOOLEANS)
    widens = column.widens if kind in "iu" else None
    dtype = {"b": BOOL, "f": FLOAT64, "O": OBJECT}.get(kind, INT64)
    values = column.matrix.astype(FLOAT64 if widens is not None or kind == "O" else dtype)
    return Number(replace(Column.of(values, dtype, known_sources=column.sources), widens=widens))


def as_numpy(item: Any, dtype: Any) -> Any:
    """A value of a numeric array or Series, which hands out numpy's scalars."""
    plain = getattr(dtype, "numpy_dtype", dtype)
    if not isinstance(item, Number) or not isinstance(plain, np.dtype) or plain.kind not in "biuf":
        return item
    if item.column.widens is not None:
        return Number(replace(item.column, dtype=plain), of_numpy=True)
    return Number(Column.of(item.matrix.astype(plain), known_sources=item.column.sources), of_numpy=True)


def _as_int(value: Any) -> Any:
    """Python's booleans are integers in arithmetic."""
    if isinstance(value, Value) and value.dtype == BOOL:
        return cast(value, INT64)
    return int(value) if isinstance(value, bool) else value


def _like(values: Value, operands: list[Any], cls: type) -> Number:
    """A result of this Python type, whose type stays as uncertain as those of its operands."""
    columns = [item.column for item in operands if isinstance(item, Number)]
    floats = any(
        type(item) is float or (isinstance(item, Number) and item.column.dtype == FLOAT64) for item in operands
    )
    if not floats and values.dtype != BOOL and any(column.dtype == OBJECT for column in columns):
        return Number(Column.of(values, OBJECT))
    if cls is int and values.dtype.kind == "f":
        return Number(replace(Column.of(values, INT64), widens=any_of(*(column.widens for column in columns))))
    return number(values)


def _python_operator(ufunc: np.ufunc, pair: list[Any]) -> Any:
    if ufunc in BITWISE or ufunc is np.power:
        pair = [item.settled() if isinstance(item, Number) and item.column.dtype != OBJECT else item for item in pair]
    classes = [item.cls if isinstance(item, Number) else type(item) for item in pair]
    a, b = map(matrix_of, pair)
    if ufunc in BITWISE:
        with asking_the_library():
            operator.and_(*(cls(1) for cls in classes))
        if ufunc in (np.left_shift, np.right_shift):
            refuse("shifting one row's number")
        return number(ufunc(a, b) if classes == [bool, bool] else ufunc(_as_int(a), _as_int(b)))
    a, b = (float(v) if type(v) is int and abs(v) >= 2**63 else _as_int(v) for v in (a, b))
    if ufunc in COMPARISONS.values():
        return number(ufunc(a, b))
    whole = not any(issubclass(cls, float) for cls in classes)
    if ufunc is np.divide or ufunc in DIVISIONS:
        paths.raise_where(np.equal(b, 0), ZeroDivisionError("division by zero"))
    if ufunc is np.power:
        return _power(a, b, whole)
    result = ufunc(a, b)
    if result.dtype == INT64 and ufunc in (np.add, np.subtract, np.multiply) and not _are_small(pair):
        paths.reject(abs(ufunc(cast(a, FLOAT64), cast(b, FLOAT64))) >= 2.0**63, _TOO_LARGE)
    return number(result) if ufunc is np.divide else _like(result, pair, int if whole else float)


def _are_small(pair: list[Any]) -> bool:
    return all(item.cls is bool if isinstance(item, Number) else abs(item) < 2**31 for item in pair)


def _power(base: Any, exponent: Any, whole: bool) -> Number:
    if whole and not paths.decide(np.less(exponent, 0)):
        paths.reject(abs(np.power(cast(base, FLOAT64), cast(exponent, FLOAT64))) >= 2.0**63, _TOO_LARGE)
        return number(integer_power(cast(base, INT64), cast(exponent, INT64)))
    base, exponent = cast(base, FLOAT64), cast(exponent, FLOAT64)
    finite = np.isfinite(base) & np.isfinite(exponent)
    paths.raise_where(
        both(exponent < 0, base == 0, finite), ZeroDivisionError("0.0 cannot be raised to a negative power")
    )
    paths.reject(both(exponent != np.floor(exponent), base < 0, finite), "a power is a complex number")
    result = np.power(base, exponent)
    if not isinstance(exponent, Value) and exponent == 0.5:  # numpy takes the square root
        result = np.where(np.isinf(base), np.inf, result)
    paths.raise_where(np.isinf(result) & finite, OverflowError("a power is too large"))
    return number(result)


def both(*flags: Any) -> Any:
    """The flags' intersection, which is a constant if a constant among them is false."""
    if not all(isinstance(item, Value) or item for item in flags):
        return np.False_
    values = [item for item in flags if isinstance(item, Value)]
    return values[0] & both(*values[1:]) if len(values) > 1 else values[0] if values else np.True_


def numpy_ufunc(ufunc: np.ufunc, operands: list[Any]) -> Number:
    """As numpy computes on scalars, where Python's own take the other operand's dtype."""
    if ufunc in (*BITWISE, *DIVISIONS, np.power):
        operands = [
            item.settled() if isinstance(item, Number) and item.column.widens is not None else item for item in operands
        ]
    numbers = [item for item in operands if isinstance(item, Number)]
    examples = [item.cls(1) if isinstance(item, Number) else item for item in operands]
    with asking_the_library():
        dtype = ufunc(*examples).dtype
    widens, common = any_of(*(item.column.widens for item in numbers)), np.result_type(*examples)
    weak = [isinstance(item, Number) and not item.of_numpy and widens is None for item in operands]
    values = [
        cast(own, common) if is_weak else own for own, is_weak in zip(map(matrix_of, operands), weak, strict=True)
    ]
    if ufunc is np.power and dtype.kind in "iu" and isinstance(values[1], Value):
        paths.raise_where(values[1] < 0, ValueError("Integers to negative integer powers are not allowed."))
        return Number(Column.of(integer_power(*(cast(value, INT64) for value in values)).astype(dtype)), of_numpy=True)
    result = ufunc(*values)
    if widens is not None and dtype.kind in "iu":
        return Number(replace(Column.of(result, dtype), widens=widens), of_numpy=True)
    return Number(Column.of(result), of_numpy=True)


def _rounded_as_decimal(x: Value, digits: int) -> Value:
    """Python rounds the exact value of a float, so what scaling it rounds away decides a seeming tie."""
    if abs(digits) > 22:
        refuse("round() to more than 22 digits")
    scale = 10.0 ** abs(digits)
    scaled = x * scale if digits >= 0 else x / scale
    product, error = exact_product(x if digits >= 0 else scaled, np.float64(scale))
    error = error if digits >= 0 else (x - product) - error
    tie = (abs(scaled - np.trunc(scaled)) == 0.5) & (error != 0)
    whole = np.where(tie, scaled + 0.5 * np.sign(error), np.rint(scaled))
    return np.where(abs(scaled) < 2.0**52, whole / scale if digits >= 0 else whole * scale, x)
