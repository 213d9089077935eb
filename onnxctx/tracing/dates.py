"""The calendar on int64 counts of a time unit, as pandas' ``.dt`` gives it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from onnxctx.array import Symbolic
from onnxctx.graph.types import DType

NOT_A_TIME = np.iinfo(np.int64).min
_DAYS_IN_400_YEARS = 146097
_DAYS_FROM_MARCH_0000 = 719468  # to 1970-01-01


def tick_of(dtype: Any) -> Any:
    """The duration that a count of this dtype stands for."""
    return np.ones((), f"m8[{np.datetime_data(dtype)[0]}]")


def _whole(ticks: Symbolic, dtype: DType, unit: str) -> Symbolic:
    """How many whole units have passed."""
    one, tick = tick_of(np.dtype(f"m8[{unit}]")), tick_of(dtype)
    return ticks // int(one // tick) if one >= tick else ticks * int(tick // one)


def _since_march(ticks: Symbolic, dtype: DType) -> tuple[Symbolic, Symbolic, Symbolic]:
    """Year, day and month in years that start on 1 March, so that a leap day comes last."""
    days = _whole(ticks, dtype, "D") + _DAYS_FROM_MARCH_0000
    century = (4 * days + 3) // _DAYS_IN_400_YEARS
    day = days - century * _DAYS_IN_400_YEARS // 4
    year = (4 * day + 3) // 1461
    day = day - year * 1461 // 4
    return century * 100 + year, day, (5 * day + 2) // 153


def _year(ticks: Symbolic, dtype: DType) -> Symbolic:
    year, _, month = _since_march(ticks, dtype)
    return year + (month >= 10)


def _month(ticks: Symbolic, dtype: DType) -> Symbolic:
    return (_since_march(ticks, dtype)[2] + 2) % 12 + 1


def _day(ticks: Symbolic, dtype: DType) -> Symbolic:
    _, day, month = _since_march(ticks, dtype)
    return day - (153 * month + 2) // 5 + 1


def _day_of_year(ticks: Symbolic, dtype: DType) -> Symbolic:
    year, day, month = _since_march(ticks, dtype)
    leap = (year % 4 == 0) & ((year % 100 != 0) | (year % 400 == 0))
    return np.where(month >= 10, day - 305, day + 60 + leap)


def _weekday(ticks: Symbolic, dtype: DType) -> Symbolic:
    return (_whole(ticks, dtype, "D") + 3) % 7  # 1970 began on a Thursday


# By the kind of dtype that has them: datetimes and durations.
FIELDS: dict[str, dict[str, Callable[[Any, DType], Any]]] = {
    "M": {
        "year": _year,
        "quarter": lambda ticks, dtype: (_month(ticks, dtype) + 2) // 3,
        "month": _month,
        "day": _day,
        **dict.fromkeys(("dayofyear", "day_of_year"), _day_of_year),
        **dict.fromkeys(("weekday", "dayofweek", "day_of_week"), _weekday),
        "hour": lambda ticks, dtype: _whole(ticks, dtype, "h") % 24,
        "minute": lambda ticks, dtype: _whole(ticks, dtype, "m") % 60,
        "second": lambda ticks, dtype: _whole(ticks, dtype, "s") % 60,
    },
    "m": {
        "days": lambda ticks, dtype: _whole(ticks, dtype, "D"),
        "seconds": lambda ticks, dtype: _whole(ticks, dtype, "s") % 86400,
    },
}
