"""pandas' offsets that follow the calendar, such as ``DateOffset(months=1)`` and ``MonthEnd()``."""

from __future__ import annotations

from typing import Any

import numpy as np

from onnxctx.array import Value
from onnxctx.dates import calendar
from onnxctx.tracing.dates.times import Times
from onnxctx.tracing.engine.symbolic import pandas, refuse
from onnxctx.tracing.values.columns import Column

_MONTHS = {"Month": 1, "Quarter": 3, "Year": 12}
_SECONDS = {"weeks": 7 * 86400, "days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}


def follows_the_calendar(operand: Any) -> bool:
    """Whether it is an offset, and not one of those that are a fixed duration."""
    offsets = pandas().offsets
    return isinstance(operand, offsets.BaseOffset) and not isinstance(operand, offsets.Tick)


def shifted(times: Times, offset: Any) -> Column:
    """``times + offset``, which moves the local clock."""
    per_day = calendar.ticks_per("D", times.unit)
    if times.unit.kind != "M" or not times.per_second:
        refuse(f"adding {offset!r} to anything but datetimes")
    days, seconds = _moved(times.days, offset)
    clock = times.clock % per_day + days * per_day + seconds * times.per_second
    return times.with_clock(clock - clock % per_day if offset.normalize else clock)


def _moved(days: Value, offset: Any) -> tuple[Value, int]:
    """The new days, and seconds to add after that."""
    name, count, amounts = type(offset).__name__, offset.n, offset.kwds
    period = name.removesuffix("End").removesuffix("Begin")
    whole = all(isinstance(amount, int | np.integer) for amount in amounts.values())
    if type(offset).__module__.partition(".")[0] != "pandas":
        refuse(f"the offset {offset!r}")
    if period in _MONTHS:
        anchor = amounts.get("startingMonth", amounts.get("month", 1))
        return calendar.roll_to_anchor(days, count, _MONTHS[period], anchor, last_day=name.endswith("End")), 0
    if name == "DateOffset" and whole and set(amounts) <= {"years", "months", *_SECONDS}:
        amounts = amounts or {"days": 1}
        months = count * (12 * amounts.get("years", 0) + amounts.get("months", 0))
        seconds = count * sum(amounts.get(unit, 0) * size for unit, size in _SECONDS.items())
        return calendar.add_months(days, months) if months else days, seconds
    if name == "Day" or (name == "Week" and offset.weekday is None):
        return days + count * (7 if name == "Week" else 1), 0
    if name == "Week":
        ahead = (offset.weekday - calendar.weekday_of(days)) % 7
        return days + ahead + 7 * (count - (ahead > 0).astype(np.int64) if count > 0 else count), 0
    if name == "BusinessDay" and not offset.offset:
        # A weekend counts as its Friday on the way forward, and otherwise as its Monday.
        weekday = calendar.weekday_of(days)
        position = np.minimum(weekday, 4 if count > 0 else 5) + count
        return days - weekday + position // 5 * 7 + position % 5, 0
    refuse(
        f"the offset {offset!r}", "Use DateOffset with whole years to seconds, Week, BDay, or MonthEnd and its kind."
    )
