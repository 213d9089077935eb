"""Operators on times. pandas says which are allowed and what dtype each gives, on examples."""

from __future__ import annotations

import datetime
import math
from fractions import Fraction
from typing import Any

import numpy as np

from onnxctx.array import Value
from onnxctx.dates import calendar
from onnxctx.graph.types import DType
from onnxctx.tables.objects import NOT_A_TIME
from onnxctx.tracing.dates.offsets import follows_the_calendar, shifted
from onnxctx.tracing.dates.times import DATES, LATEST, PANDAS_UNITS, Times, out_of_bounds, time_column, unit_of
from onnxctx.tracing.engine.clock import require_fixed_times
from onnxctx.tracing.engine.exceptions import asking_the_library
from onnxctx.tracing.engine.paths import raise_where, reject
from onnxctx.tracing.engine.symbolic import COMPARISONS, pandas, refuse
from onnxctx.tracing.values.columns import Column, constants, operates

_MIRRORED: dict[np.ufunc, np.ufunc] = {np.less: np.greater, np.less_equal: np.greater_equal}
_MIRRORED |= {mirrored: own for own, mirrored in _MIRRORED.items()}


def is_time(operand: Any) -> bool:
    if isinstance(operand, Column):
        return operand.kind == "time"
    kinds = datetime.date | datetime.timedelta | np.datetime64 | np.timedelta64 | pandas().offsets.Tick
    return isinstance(operand, kinds)


def _as_numpy(constant: Any, like: Column) -> Any:
    """A real time as numpy's scalar, in UTC if it has a zone. Text is read as a time like the column's."""
    times = Times(like)
    if isinstance(constant, str):
        require_fixed_times(constant)
        constant = pandas().Timedelta(constant) if times.unit.kind == "m" else pandas().Timestamp(constant)
        constant = constant.tz_localize(times.tz) if times.tz and constant.tz is None else constant
    if pandas().isna(constant):
        return np.array("NaT", times.unit)[()]
    if isinstance(constant, np.datetime64 | np.timedelta64):
        return constant
    if type(constant) is datetime.date:
        return np.datetime64(constant)
    return (pandas().Timestamp if isinstance(constant, datetime.date) else pandas().Timedelta)(constant).to_numpy()


def _exact_ticks(constant: Any, unit: DType) -> Fraction:
    """A numpy time as a count of the unit's ticks."""
    if np.datetime_data(constant.dtype)[0] in "YM":
        constant = constant.astype("M8[D]")
    own, other = (int(calendar.tick_of(dtype).astype("m8[ns]")) for dtype in (constant.dtype, unit))
    return Fraction(int(constant.astype(np.int64)) * own, other)


def _ticks(operand: Any, like: Column, unit: DType) -> Any:
    if isinstance(operand, Column):
        return Times(operand).in_unit(unit, out_of_bounds(operand.x.time_dtype))  # type: ignore[arg-type]
    constant = _as_numpy(operand, like)
    if np.isnat(constant):
        return np.int64(NOT_A_TIME)
    ticks = _exact_ticks(constant, unit)
    if ticks.denominator != 1 or abs(ticks) > LATEST:
        refuse(f"{operand!r} beside times of {unit}, which cannot hold it,")
    return np.int64(ticks.numerator)


def _sort(operand: Any) -> tuple[str, bool, bool]:
    """Whether it is a datetime or a duration, whether it is a plain date, and whether it has a zone."""
    if isinstance(operand, Column):
        return Times(operand).unit.kind, operand.dtype == DATES, Times(operand).tz is not None
    kind = "M" if isinstance(operand, datetime.date | np.datetime64) else "m"
    return kind, type(operand) is datetime.date, getattr(operand, "tzinfo", None) is not None


@constants("time")
def _in_the_unit_of(value: Any, like: Column) -> Any:
    fixed = not isinstance(value, Column)
    if not (fixed and (isinstance(value, str) or pandas().isna(value))):
        if not is_time(value) or _sort(value) != _sort(like):
            refuse(
                f"mixing a column of {like.dtype} with {value!r}"
                if fixed
                else f"mixing {like.dtype} with {value.dtype}"
            )
        if not fixed and calendar.finer_by(Times(like).unit, Times(value).unit) > 1:
            refuse(f"putting times of {value.dtype} among those of {like.dtype}", "Give both one unit with astype.")
    return _ticks(value, like, Times(like).unit)


def _example(operand: Any, as_array: bool) -> Any:
    if isinstance(operand, Value) or (as_array and isinstance(operand, Column)):
        return np.ones(1, operand.dtype)
    return operand.example() if isinstance(operand, Column) else operand


@operates("time")
def _operate(ufunc: np.ufunc, operands: list[Any]) -> Column:
    columns = [item for item in operands if isinstance(item, Column) and item.kind == "time"]
    # Only numpy has units such as days, and it keeps them.
    as_arrays = any(c.dtype != DATES and np.datetime_data(Times(c).unit)[0] not in PANDAS_UNITS for c in columns)
    require_fixed_times(operands)
    with asking_the_library():
        example = ufunc(*(_example(item, as_arrays) for item in operands))
    dtype = example.dtype
    if dtype == DATES and type(example[0]) is not datetime.date:
        refuse(f"{ufunc.__name__} on dates that are held as objects", "Convert them with pd.to_datetime.")
    return computed(ufunc, operands, dtype)


def computed(ufunc: np.ufunc, operands: list[Any], dtype: Any) -> Column:
    """An operation that is known to be allowed, and to give this dtype."""
    like = next(item for item in operands if isinstance(item, Column))
    if ufunc in COMPARISONS.values():
        a, b = operands
        return Column.of(_compared(ufunc, a, b) if a is like else _compared(_MIRRORED.get(ufunc, ufunc), b, a))
    if ufunc in (np.add, np.subtract) and (offset := next(filter(follows_the_calendar, operands), None)) is not None:
        return shifted(Times(like), offset if ufunc is np.add else -offset)
    if ufunc in (np.negative, np.positive, np.absolute):
        return time_column(ufunc(like.matrix), dtype, like.gaps())
    if ufunc is np.isnat:
        return Column.of(like.gaps())
    if all(map(is_time, operands)):
        return _of_two_times(ufunc, operands, like, dtype)
    if ufunc in (np.multiply, np.divide, np.floor_divide) and dtype.kind == "m":
        return _scaled(ufunc, operands, dtype)
    refuse(f"{ufunc.__name__} on these times")


def _finest(operands: list[Any], like: Column) -> DType:
    dtypes = [Times(item).unit if isinstance(item, Column) else _as_numpy(item, like).dtype for item in operands]
    return min(dtypes, key=lambda dtype: calendar.tick_of(dtype).astype("m8[ns]"))  # type: ignore[no-any-return]


def _compared(ufunc: np.ufunc, column: Column, other: Any) -> Value:
    unequal = ufunc is np.not_equal
    if column.kind != "time" or (isinstance(other, Column) and other.kind != "time"):
        refuse("comparing times with a column of another kind", "Convert it with pd.to_datetime.")
    as_text = isinstance(other, str) and column.dtype != DATES
    if not as_text and (not is_time(other) or other is pandas().NaT or _sort(other) != _sort(column)):
        return np.full_like(column.matrix, unequal, bool)  # an order between them has raised already
    if isinstance(other, Column):
        a, b = (Times(item).in_unit(_finest([column, other], column)) for item in (column, other))
        return np.where(column.gaps() | other.gaps(), unequal, ufunc(a, b))
    constant = _as_numpy(other, column)
    if np.isnat(constant):
        return np.full_like(column.matrix, unequal, bool)
    ticks = _exact_ticks(constant, Times(column).unit)
    below, above = (max(-LATEST, min(bound, LATEST)) for bound in (math.floor(ticks), math.ceil(ticks)))
    if ufunc in (np.equal, np.not_equal):
        return ufunc(column.matrix, below) if ticks == below else np.full_like(column.matrix, unequal, bool)
    return ufunc(column.matrix, above if ufunc in (np.less, np.greater_equal) else below) & ~column.gaps()


def _of_two_times(ufunc: np.ufunc, operands: list[Any], like: Column, dtype: Any) -> Column:
    gives_times = dtype.kind in "MmO"
    unit = unit_of(dtype) if gives_times else _finest(operands, like)
    if dtype == DATES:  # a date takes only the whole days of a duration
        operands = [_whole_days(item) if _sort(item)[0] == "m" else item for item in operands]
    a, b = (_ticks(item, like, unit) for item in operands)
    gaps = (a == NOT_A_TIME) | (b == NOT_A_TIME)
    if ufunc in (np.add, np.subtract):
        step = b if ufunc is np.add else np.where(b == NOT_A_TIME, 0, -b)
        total = a + step
        raise_where(((total < a) != (step < 0)) & ~gaps, OverflowError("Overflow in int64 addition"))
        return time_column(total, dtype, gaps)
    if ufunc in (np.minimum, np.maximum):
        return time_column(ufunc(a, b), dtype, gaps)
    if ufunc is np.divide:
        ratio: Value = a.astype(np.float64) / b.astype(np.float64)
        return Column.of(np.where(gaps, np.nan, ratio))
    if ufunc not in (np.floor_divide, np.remainder):
        refuse(f"{ufunc.__name__} on times")
    reject((b == 0) & ~gaps, "a duration is divided by a duration of 0")
    result: Any = ufunc(np.where(gaps, 0, a), np.where(b == 0, 1, b))
    return time_column(result, dtype, gaps) if gives_times else Column.with_gaps(result, gaps, np.dtype(np.int64))


def _whole_days(duration: Any) -> Any:
    if isinstance(duration, Column):
        return time_column(Times(duration).days, np.dtype("m8[D]"), duration.gaps())
    return np.timedelta64(pandas().Timedelta(duration).days, "D")


def _scaled(ufunc: np.ufunc, operands: list[Any], dtype: Any) -> Column:
    """A duration times a number, or over one. What is less than a tick is cut off."""
    duration, number = operands if is_time(operands[0]) else operands[::-1]
    like = next(item for item in operands if isinstance(item, Column))
    ticks = _ticks(duration, like, dtype)
    number = number.matrix if isinstance(number, Column) else number if isinstance(number, Value) else np.array(number)
    scale = np.multiply if ufunc is np.multiply else np.divide
    estimate: Any = scale(ticks.astype(np.float64), number.astype(np.float64))
    gaps = (ticks == NOT_A_TIME) | np.isnan(estimate) | ((number == 0) & (scale is np.divide))
    within: Value = abs(estimate) < 2.0**63
    reject(~within & ~gaps, "a duration is too long for its unit")
    if number.dtype.kind == "f":
        return time_column(np.where(within, estimate, 0).astype(np.int64), dtype, gaps)
    if ufunc is np.multiply:
        return time_column(ticks * number.astype(np.int64), dtype, gaps)
    size = abs(np.where(gaps, 0, ticks)) // np.maximum(abs(number.astype(np.int64)), 1)
    return time_column(np.where(estimate < 0, -size, size), dtype, gaps)
