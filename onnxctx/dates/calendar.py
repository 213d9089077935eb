"""The Gregorian calendar. A time is an int64 count of ticks since 1970, and its numpy dtype says how long a tick is."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from onnxctx.array import Operand, Value, op, take
from onnxctx.graph.types import DType

_DAYS_IN_400_YEARS = 146097
_DAYS_FROM_MARCH_0000 = 719468  # to 1970-01-01
_MONTH_LENGTHS = np.array([31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])


def tick_of(dtype: Any) -> Any:
    """The duration that a count of this dtype stands for."""
    return np.ones((), f"m8[{np.datetime_data(dtype)[0]}]")


def ticks_per(unit: str, dtype: DType) -> int:
    """How many ticks make one of numpy's units. It is 0 for a unit that is shorter than a tick."""
    return int(np.timedelta64(1, unit) // tick_of(dtype))  # type: ignore[call-overload]


def whole(ticks: Value, dtype: DType, unit: str) -> Value:
    """How many whole units have passed."""
    count = ticks_per(unit, dtype)
    if count > 1:
        return ticks // count
    return ticks if count else ticks * int(tick_of(dtype) // tick_of(np.dtype(f"m8[{unit}]")))


def finer_by(source: DType, target: DType) -> int:
    """How many of the target's ticks make one of the source's, or 0. For months and years it is an average."""
    return int(tick_of(source).astype("m8[ns]") // tick_of(target).astype("m8[ns]"))


def converted(ticks: Value, source: DType, target: DType) -> Value:
    """In another unit, rounded down. The months and years of datetimes are those of the calendar."""
    old, new = np.datetime_data(source)[0], np.datetime_data(target)[0]
    if old in "YM":
        return converted(days_since_1970(1970, ticks * (12 if old == "Y" else 1) + 1, 1), np.dtype("M8[D]"), target)
    if new not in "YM":
        return whole(ticks, source, new)
    days = whole(ticks, source, "D")
    return year_of(days) - 1970 if new == "Y" else months_since_1970(days)


def nanoseconds(ticks: Value, dtype: DType) -> Value:
    """Those that have passed within the second."""
    return whole(ticks % max(ticks_per("s", dtype), 1), dtype, "ns")


def _since_march(days: Value) -> tuple[Value, Value, Value]:
    """Year, day and month in years that start on 1 March, so that a leap day comes last."""
    quarters = 4 * days + (4 * _DAYS_FROM_MARCH_0000 + 3)
    century, in_century = quarters // _DAYS_IN_400_YEARS, op.BitwiseOr(quarters % _DAYS_IN_400_YEARS, 3)
    day = op.Div(in_century % 1461, 4)
    return century * 100 + op.Div(in_century, 1461), day, op.Div(5 * day + 2, 153)


def year_of(days: Value) -> Value:
    year, _, month = _since_march(days)
    return year + (month >= 10)


def month_of(days: Value) -> Value:
    return take(np.roll(np.arange(1, 13), -2), _since_march(days)[2])


def day_of(days: Value) -> Value:
    _, day, month = _since_march(days)
    return day - op.Div(153 * month + 2, 5) + 1


def days_since_1970(year: Operand, month: Operand, day: Operand) -> Any:
    """A month or a day beyond its range counts on into the next ones."""
    months = year * 12 + month - 3
    year = months // 12
    leap_days = year // 4 - year // 100 + year // 400
    return year * 365 + leap_days + (153 * (months % 12) + 2) // 5 + day - (_DAYS_FROM_MARCH_0000 + 1)


def months_since_1970(days: Value) -> Value:
    return (year_of(days) - 1970) * 12 + month_of(days) - 1


def is_leap(year: Operand) -> Any:
    return (year % 4 == 0) & ((year % 100 != 0) | (year % 400 == 0))


def month_length(year: Value, month: Value) -> Value:
    result: Value = take(_MONTH_LENGTHS, (month - 1) % 12) + ((month == 2) & is_leap(year))
    return result


def weekday_of(days: Value) -> Value:
    """Monday is 0."""
    return (days + 3) % 7  # 1970 began on a Thursday


def day_of_year(days: Value) -> Value:
    year, day, month = _since_march(days)
    return np.where(month >= 10, day - 305, day + 60 + is_leap(year))


def iso_calendar(days: Value) -> tuple[Value, Value, Value]:
    """The ISO year, week and weekday. A week belongs to the year that holds its Thursday."""
    thursday = days - weekday_of(days) + 3
    return year_of(thursday), op.Div(day_of_year(thursday) + 6, 7), weekday_of(days) + 1


def add_months(days: Value, count: Value) -> Value:
    """The same day of a later month, or that month's last day."""
    year, month = year_of(days), month_of(days) + count
    result: Value = np.minimum(days_since_1970(year, month, day_of(days)), days_since_1970(year, month + 1, 0))
    return result


def roll_to_anchor(days: Value, count: int, months: int, anchor: int, *, last_day: bool) -> Value:
    """Move by ``count`` anchors, as pandas' MonthEnd and its kind do. A count of 0 rolls forward to the next one.

    The anchors are the first or last days of the month ``anchor`` and of every ``months``-th from it.
    """
    days, anchor = days + last_day, anchor + last_day  # the day after a month's end is a first day
    since = year_of(days) * 12 + month_of(days) - anchor
    between = (since % months != 0) | (day_of(days) != 1)
    periods = since // months + count + (between if count <= 0 else 0)
    result: Value = days_since_1970(0, periods * months + anchor, 1) - last_day
    return result


def rounded(ticks: Value, step: int, method: str) -> Value:
    """To a multiple of the step, by "floor", "ceil" or "round". A tie goes to the even multiple."""
    rest = ticks % step
    if method == "floor":
        return ticks - rest
    up = rest > 0 if method == "ceil" else 2 * rest + (ticks // step) % 2 > step
    return ticks - rest + up.astype(np.int64) * step


def _begins(days: Value, months: int) -> Value:
    return (day_of(days) == 1) & ((month_of(days) - 1) % months == 0)


_OF_DAYS: dict[str, Callable[[Any], Any]] = {
    "year": year_of,
    "quarter": lambda days: op.Div(month_of(days) + 2, 3),
    "month": month_of,
    "day": day_of,
    **dict.fromkeys(("dayofyear", "day_of_year"), day_of_year),
    **dict.fromkeys(("weekday", "dayofweek", "day_of_week"), weekday_of),
    **dict.fromkeys(("days_in_month", "daysinmonth"), lambda days: month_length(year_of(days), month_of(days))),
    "is_leap_year": lambda days: is_leap(year_of(days)),
    "is_month_start": lambda days: _begins(days, 1),
    "is_month_end": lambda days: _begins(days + 1, 1),
    "is_quarter_start": lambda days: _begins(days, 3),
    "is_quarter_end": lambda days: _begins(days + 1, 3),
    "is_year_start": lambda days: _begins(days, 12),
    "is_year_end": lambda days: _begins(days + 1, 12),
}


def _of_days(function: Callable[[Any], Any]) -> Callable[[Any, DType], Any]:
    return lambda ticks, dtype: function(whole(ticks, dtype, "D"))


# By pandas' names, for the kind of dtype that has them: datetimes and durations.
FIELDS: dict[str, dict[str, Callable[[Any, DType], Any]]] = {
    "M": {
        **{name: _of_days(function) for name, function in _OF_DAYS.items()},
        "hour": lambda ticks, dtype: whole(ticks, dtype, "h") % 24,
        "minute": lambda ticks, dtype: whole(ticks, dtype, "m") % 60,
        "second": lambda ticks, dtype: whole(ticks, dtype, "s") % 60,
        "microsecond": lambda ticks, dtype: op.Div(nanoseconds(ticks, dtype), 1000),
        "nanosecond": lambda ticks, dtype: nanoseconds(ticks, dtype) % 1000,
    },
    "m": {
        "days": lambda ticks, dtype: whole(ticks, dtype, "D"),
        "seconds": lambda ticks, dtype: whole(ticks, dtype, "s") % 86400,
        "microseconds": lambda ticks, dtype: op.Div(nanoseconds(ticks, dtype), 1000),
        "nanoseconds": lambda ticks, dtype: nanoseconds(ticks, dtype) % 1000,
    },
}
