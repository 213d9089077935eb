"""Element-wise operations on columns of numbers and of categories. pandas itself is asked for each result's dtype."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from onnxctx.array import Value, filled, size_of
from onnxctx.array.kernels import cast
from onnxctx.errors import ColumnTypeError
from onnxctx.tables import is_missing
from onnxctx.tracing.engine import paths
from onnxctx.tracing.engine.exceptions import asking_the_library
from onnxctx.tracing.engine.symbolic import BINARY, COMPARISONS, pandas, refuse
from onnxctx.tracing.values.casting import without_categories
from onnxctx.tracing.values.columns import (
    BOOL,
    FLOAT64,
    OBJECT,
    OPERATIONS,
    Column,
    any_of,
    elementwise,
    example_of,
    held_dtype,
    is_nullable,
    operates,
    python_scalar,
)
from onnxctx.tracing.values.lookups import tabulated
from onnxctx.tracing.values.objects import ARITHMETIC, in_python

BITWISE = (np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert, np.left_shift, np.right_shift)
DIVISIONS = (np.floor_divide, np.remainder)
LARGEST_EXACT = 2.0**53
_LOGICAL = np.bitwise_and, np.bitwise_or, np.bitwise_xor
_ON_OBJECTS = {*ARITHMETIC, *COMPARISONS.values()} - {np.square, np.invert}


def integer_power(base: Any, exponent: Any) -> Any:
    """``base ** exponent`` for int64, where the exponent is not negative."""
    if not isinstance(exponent, Value):
        return np.power(base, exponent)
    result = np.rint(np.power(cast(base, FLOAT64), cast(exponent, FLOAT64)))
    paths.reject(abs(result) >= LARGEST_EXACT, "a power of integers is above 2**53")
    return result.astype(np.int64)


def _result_dtype(ufunc: np.ufunc, operands: list[Any], options: dict[str, Any], wide: bool = False) -> Any:
    """The dtype that pandas gives. If it raises an error for operands of these types, so does this."""
    described = [
        ("column", item.wide_dtype if wide else item.dtype)
        if isinstance(item, Column)
        else (None, item.dtype.type(1).item() if isinstance(item, Value) else item)
        for item in operands
    ]
    with asking_the_library():
        return _asked(ufunc, options.get("dtype"), *(part for pair in described for part in pair))


@lru_cache(maxsize=1024, typed=True)
def _asked(ufunc: np.ufunc, dtype: Any, *parts: Any) -> Any:
    examples = [
        example_of(item, "number") if role else item for role, item in zip(parts[::2], parts[1::2], strict=True)
    ]
    return ufunc(*examples, **({} if dtype is None else {"dtype": dtype})).dtype


@operates("number")
def _on_numbers(ufunc: np.ufunc, operands: list[Any], **options: Any) -> Column:
    may_widen = any(item.widens is not None for item in operands if isinstance(item, Column))
    if ufunc in _LOGICAL and may_widen and all(map(_is_flag, operands)):
        return _on_flags_with_gaps(ufunc, operands)
    nullable = any(item.nullable for item in operands if isinstance(item, Column))
    operands = [_prepared(ufunc, item, nullable) for item in operands]
    if ufunc in COMPARISONS.values() and all(isinstance(item, Column) for item in operands):
        operands[1] = _compared_with(*operands)
    columns = [item for item in operands if isinstance(item, Column)]
    for column in columns:
        column.fail_on_none_as(partial(_in_place_of, column, ufunc, operands))
        if ufunc not in _ON_OBJECTS and column.may_have_gaps:
            column.reject_among_objects(column.gaps())
    if ufunc in (np.divide, *DIVISIONS):
        _reject_objects_over_zero(*operands)
    first = operands[0]
    if ufunc in (np.maximum, np.minimum) and isinstance(first, Column) and first.passes_objects_on():
        # Among objects, numpy takes the second operand if the first is NaN.
        return operands[1] if isinstance(operands[1], Column) else Column.constant(first.x.like, operands[1])
    if ufunc in (np.floor, np.ceil, np.trunc) and first.passes_objects_on():  # Objects are rounded to Python's int.
        paths.raise_where(True, ValueError("cannot convert float NaN to integer"))
    if ufunc is np.negative and first.dtype.kind == "b":  # pandas inverts booleans
        return _on_numbers(np.invert, operands)
    like, others = columns[0].matrix, [item for item in operands if not isinstance(item, Column | Value | int | float)]
    if others and type(others[0]).__name__ != "NAType":
        if isinstance(others[0], str):
            columns[0].x.export.hints.met_text.add(columns[0].x.source)
        if ufunc not in (np.equal, np.not_equal) and not isinstance(others[0], str | None):
            return OPERATIONS["time"](ufunc, operands)
        dtype = _result_dtype(ufunc, operands, options)
        if ufunc not in (np.equal, np.not_equal):
            refuse(f"{ufunc.__name__} of numbers and {others[0]!r}")
        unequal = filled(like, [size_of(like), 1], ufunc is np.not_equal)
        return Column.with_gaps(unequal, columns[0].gaps(), dtype) if is_nullable(dtype) else Column.of(unequal)
    _reject_gaps_among_objects(ufunc, operands)
    dtype = _result_dtype(ufunc, operands, options)
    if any(column.dtype == OBJECT for column in columns) and any(column.nullable for column in columns):
        refuse("pairing numbers that are objects with nullable ones", "Convert them with astype first.")
    if is_nullable(dtype):
        return _on_nullable(ufunc, operands, dtype)
    if others or (any(column.dtype == OBJECT for column in columns) and ufunc not in _ON_OBJECTS):
        refuse(f"{ufunc.__name__} on a column of objects", "Convert it with astype first.")
    values = [item.matrix if isinstance(item, Column) else item for item in operands]
    if dtype == OBJECT:
        result = in_python(ufunc, True, *(cast(value, FLOAT64) for value in values))
        return replace(Column.of(result, OBJECT), gap=np.nan)
    widens = any_of(*(column.widens for column in columns))
    if widens is not None and _result_dtype(ufunc, operands, options, wide=True) not in (dtype, FLOAT64):
        return _on_numbers(
            ufunc, [item.settled() if isinstance(item, Column) else item for item in operands], **options
        )
    if all(isinstance(item, int) or (not isinstance(item, float) and item.dtype.kind in "iub") for item in operands):
        if ufunc is np.remainder and isinstance(operands[1], Column) and operands[1].dtype.kind == "b":
            # pandas leaves numpy's 0 for a remainder of integers by False.
            return Column.of(ufunc(*(item.settled().matrix if isinstance(item, Column) else item for item in operands)))
        if ufunc in DIVISIONS and (isinstance(values[1], Value) or values[1] == 0):
            return _divided_integers(
                ufunc, values, _result_dtype(ufunc, [operands[0], _nonzero(operands[1])], {}), widens
            )
        if ufunc is np.power and isinstance(values[1], Value):
            if widens is not None:
                return _on_numbers(ufunc, [item.settled() if isinstance(item, Column) else item for item in operands])
            paths.raise_where(values[1] < 0, ValueError("Integers to negative integer powers are not allowed."))
            return Column.of(integer_power(*(cast(value, np.int64) for value in values)).astype(dtype))
    result = ufunc(*values, **options)
    if widens is None or dtype.kind not in "iu":
        return Column.of(cast(result, dtype) if widens is None else result)
    if ufunc in (np.multiply, np.power, np.square):
        paths.reject((abs(result) >= np.iinfo(dtype).max + 1.0) & ~widens, f"a product overflows {dtype}")
    if ufunc in (np.negative, np.multiply, *DIVISIONS) and not (type(values[-1]) is int and values[-1] > 0):
        result = _with_integer_zeros(result, widens)
    return replace(Column.of(cast(result, FLOAT64), dtype), widens=widens)


def _with_integer_zeros(values: Value, widens: Value) -> Value:
    """Integers have no -0.0, which would turn ``1 / 0`` into -inf. Adding 0.0 removes it, and adding -0.0 keeps it."""
    return cast(values, FLOAT64) + 0.0 * np.where(np.any(widens), -1.0, 1.0)


def _is_flag(operand: Any) -> bool:
    """Whether it is a boolean, or a column of them in which only NaN or None can be missing."""
    if not isinstance(operand, Column):
        return isinstance(operand, bool)
    return bool(operand.dtype == BOOL and "<NA>" not in map(str, operand.gap_values()))


def _on_flags_with_gaps(ufunc: np.ufunc, operands: list[Any]) -> Column:
    """``&``, ``|`` and ``^``. A gap in the first column gives False, and one in the second counts as False."""
    columns = [item for item in operands if isinstance(item, Column)]
    for column in columns:
        if column.widens is not None:
            paths.reject(column.widens & ~column.gaps(), f"{ufunc.__name__} meets a number among booleans")
    result = ufunc(*(item.matrix == 1 if isinstance(item, Column) else item for item in operands))
    return Column.of(result & ~columns[0].gaps())


def _reject_gaps_among_objects(ufunc: np.ufunc, operands: list[Any]) -> None:
    """NaN among objects acts as it does among floats. What None and ``pd.NA`` do depends on the other rows."""
    for column in operands:
        if not isinstance(column, Column) or column.dtype != OBJECT or not column.may_have_gaps:
            continue
        if ufunc not in (np.equal, np.not_equal):
            if str(column.gap_value()) != "nan":
                paths.reject(column.gaps(), "arithmetic meets None or pd.NA in a column of objects")
        elif column.gap is pandas().NA and operands[0] is not column and isinstance(operands[0], Column):
            paths.reject(column.gaps(), "a column is compared with pd.NA among objects")


def _reject_objects_over_zero(dividend: Any, divisor: Any) -> None:
    """In a batch where the dividend is all missing objects, Python divides, and a divisor of 0 may be an error."""
    if not isinstance(dividend, Column) or (dividend.gaps_from is None and dividend.earlier_nones is None):
        return
    zero = np.equal(divisor.matrix if isinstance(divisor, Column) else divisor, 0)
    if isinstance(zero, Value) or zero:
        dividend.reject_among_objects(zero)
        if dividend.passes_objects_on():
            paths.reject(zero, "a missing object is divided by 0")


def _compared_with(left: Column, right: Column) -> Column:
    """The right side of a comparison. Its None raises no error in a batch where the left side holds objects."""
    if right.nones is not None and left.nones is not None:
        return replace(right, nones=right.nones & np.any(~left.nones))
    if right.nones is not None and left.widens is not None and left.wide_dtype == OBJECT:
        return replace(right, nones=right.nones & ~np.any(left.widens))
    return right


def _in_place_of(column: Column, ufunc: np.ufunc, operands: list[Any], series: Any) -> Any:
    """The real operation on examples, with this Series for one of the columns."""
    return ufunc(*(series if item is column else _example(item) for item in operands))


def _example(operand: Any) -> Any:
    return operand.example() if isinstance(operand, Column) else 1 if isinstance(operand, Value) else operand


def _prepared(ufunc: np.ufunc, operand: Any, beside_nullable: bool) -> Any:
    """Booleans and bits mean something else once pandas has widened them, so their dtype must be known."""
    if not isinstance(operand, Column):
        return python_scalar(operand)
    if ufunc in BITWISE and operand.blank and operand.nullable and operand.dtype.kind != "b":
        paths.reject(np.True_, "a condition is missing in every row")
    matters = ufunc in BITWISE or ((beside_nullable or operand.dtype.kind == "b") and ufunc not in COMPARISONS.values())
    return operand.settled() if matters else operand if ufunc in COMPARISONS.values() else operand.narrowed()


def _nonzero(divisor: Any) -> Any:
    return divisor if isinstance(divisor, Column | Value) else 1


def _divided_integers(ufunc: np.ufunc, values: list[Any], dtype: Any, widens: Value | None) -> Column:
    """pandas divides integers by 0 as it does floats, and then gives floats for the whole batch."""
    a, b = (cast(value, FLOAT64) for value in values)
    zero = b == 0
    if not isinstance(zero, Value):
        return Column.of(ufunc(a, b))
    floats: Any = any_of(widens, paths.among_chosen_rows(zero))
    if widens is None:
        exact = ufunc(*(cast(value, np.int64) for value in values)).astype(FLOAT64)
        result = np.where(zero, a / b if ufunc is np.floor_divide else np.nan, exact)
    else:
        result = _with_integer_zeros(ufunc(a, b), floats)
    return replace(Column.of(result, dtype), widens=floats)


def _on_nullable(ufunc: np.ufunc, operands: list[Any], dtype: Any) -> Column:
    """pandas computes on the values under the mask with numpy's rules, and joins the masks."""
    values, masks = zip(*(_under_the_mask(ufunc, operands, item) for item in operands), strict=True)
    gaps = any_of(*masks)
    assert gaps is not None
    if ufunc in (np.bitwise_and, np.bitwise_or) and dtype.kind == "b":  # a known side may decide alone
        for value, mask in zip(values, masks, strict=True):
            decides = np.logical_not(value) if ufunc is np.bitwise_and else value
            gaps = gaps & ~(decides if mask is None else decides & ~mask)
    if ufunc in DIVISIONS and dtype.kind in "iu" and not getattr(operands[0], "nullable", False):
        paths.reject((values[1] == 0) & ~gaps, "a plain integer is divided by a nullable 0")
    if ufunc is np.power:
        for value, mask, neutral in zip(values, masks, (1, 0), strict=True):
            gaps = gaps & ~((value == neutral) & (np.True_ if mask is None else ~mask))
    if ufunc is np.power and dtype.kind in "iu" and isinstance(values[1], Value):
        paths.raise_where(values[1] < 0, ValueError("Integers to negative integer powers are not allowed."))
        result = integer_power(*(cast(value, np.int64) for value in values))
    else:
        result = ufunc(*values)
    if dtype.kind in "iu" and ufunc in (np.multiply, np.power):
        paths.reject(abs(result.astype(FLOAT64)) > LARGEST_EXACT, "a nullable integer is above 2**53")
    column = Column.of(np.where(gaps, np.nan, result.astype(held_dtype(dtype))), dtype)
    return replace(column, absent=gaps) if dtype.kind == "f" and _keeps_nan(ufunc in BINARY.values()) else column


def _under_the_mask(ufunc: np.ufunc, operands: list[Any], operand: Any) -> tuple[Any, Any]:
    if not isinstance(operand, Column):
        masked = not isinstance(operand, Value | float) and is_missing(operand)
        return (True, np.True_) if masked else (operand, None)
    if not operand.nullable:
        nan = pandas().Series([np.nan])
        examples = (nan if v is operand else v.example() if isinstance(v, Column) else 2 for v in operands)
        return operand.matrix, operand.gaps() if operand.may_have_gaps and ufunc(*examples).isna().all() else None
    values = operand.matrix if operand.dtype.kind == "f" else np.where(operand.gaps(), 1.0, operand.matrix)
    return values.astype(operand.dtype.numpy_dtype), operand.gaps()


def _keeps_nan(operator: bool) -> bool:
    """Whether a NaN that an operation gives on nullable numbers is a value, as before pandas 3, and not missing."""
    zero = pandas().Series([0.0], dtype="Float64")
    return not (zero / zero if operator else np.sqrt(zero - 1)).isna().all()


@operates("category")
def _on_categories(ufunc: np.ufunc, operands: list[Any]) -> Column:
    columns = [item for item in operands if isinstance(item, Column)]
    first = columns[0]
    if (
        len(columns) == 1
        and not any(isinstance(item, Value) for item in operands)
        and (first.listed or first.dtype.ordered)
    ):
        keys = first.dtype.categories
        return tabulated(first, keys, lambda series: ufunc(*(series if item is first else item for item in operands)))
    if ufunc not in (np.equal, np.not_equal):
        if first.kind == "text" and ufunc is not np.add and ufunc not in COMPARISONS.values():
            raise ColumnTypeError.of(
                first.x.source, "numbers", f"{first.x.describe()} holds text where numbers are needed"
            )
        refuse(f"{ufunc.__name__} on categories", "Convert them with astype first.")
    levels = [frozenset(column.dtype.categories) for column in columns if column.categorical]
    if len(levels) == 2 and (levels[0] != levels[1] or not levels[0]):
        refuse("comparing two categorical columns whose categories may differ", "Convert one with astype(object).")
    return elementwise(ufunc, [without_categories(item) if isinstance(item, Column) else item for item in operands])
