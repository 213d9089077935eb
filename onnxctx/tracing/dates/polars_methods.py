"""polars' ``.dt``, and its parsing of dates. Each method gives a Value, or a Column if it gives times."""

from __future__ import annotations

import re
from functools import partialmethod
from typing import Any

import numpy as np

from onnxctx.array import Value
from onnxctx.dates import calendar, parsing
from onnxctx.dates.formatting import SHORTHANDS, directives, names
from onnxctx.text.strings import matches
from onnxctx.tracing.dates.times import DATES, Times, time_column, unit_of
from onnxctx.tracing.engine.paths import reject
from onnxctx.tracing.engine.symbolic import refuse
from onnxctx.tracing.values.columns import Column, dtype_of

_FIELDS = {name: name for name in ("year", "quarter", "month", "day", "hour", "minute", "second", "microsecond")}
_FIELDS |= {"ordinal_day": "day_of_year", "is_leap_year": "is_leap_year", "days_in_month": "days_in_month"}
_TOTALS = {"days": "D", "hours": "h", "minutes": "m", "seconds": "s", "milliseconds": "ms", "microseconds": "us"}
_TOTALS |= {"nanoseconds": "ns"}
_STEPS = {"s": "s", "m": "m", "h": "h", "d": "D"}
_MONTHS = {"mo": 1, "q": 3, "y": 12}
_DIGITS = {"%Y": "[1-9][0-9]{3}", "%y": "(?:[0-57-9][0-9]|6[0-8])", "%S": "[0-5][0-9]"}
_DIGITS |= dict.fromkeys(("%m", "%d", "%H", "%M"), "[0-9]{2}")


class TimeMethods:
    """Every public method is the operation for the node of that name in an expression's JSON."""

    def __init__(self, column: Column) -> None:
        """The column is given the pandas dtype that carries its zone."""
        dtype = DATES if column.x.time_dtype == unit_of(DATES) else dtype_of(column.x)
        self.times = times = Times(time_column(column.matrix, dtype))
        if times.tz is not None and times.tz.utcoffset(None) is None:  # polars knows no summer time from 2100 on
            reject((times.field("year") >= 2100) & ~times.column.gaps(), "a time with a zone is later than 2099")

    def _field(self, name: str) -> Value:
        return self.times.field(name)

    def _total(self, unit: str) -> Value:
        ticks = self.times.column.matrix
        return np.sign(ticks) * calendar.whole(abs(ticks), self.times.unit, unit)

    def weekday(self) -> Value:
        return self.times.field("weekday") + 1

    def week(self) -> Value:
        return calendar.iso_calendar(self.times.days)[1]

    def iso_year(self) -> Value:
        return calendar.iso_calendar(self.times.days)[0]

    def millisecond(self) -> Value:
        return self.times.field("microsecond") // 1000

    def nanosecond(self) -> Value:
        return calendar.nanoseconds(self.times.clock, self.times.unit)

    def date(self) -> Column:
        return self.times.date()

    def timestamp(self, time_unit: str) -> Value:
        return calendar.whole(self.times.column.matrix, self.times.unit, time_unit)

    def _on_day(self, days: Value) -> Column:
        """The same time of another day."""
        per_day = calendar.ticks_per("D", self.times.unit)
        return self.times.with_clock(days * per_day + self.times.clock % per_day)

    def month_start(self) -> Column:
        return self._on_day(self.times.days - self.times.field("day") + 1)

    def month_end(self) -> Column:
        return self._on_day(self.times.days - self.times.field("day") + self.times.field("days_in_month"))

    def truncate(self, every: str) -> Column:
        times, found = self.times, re.fullmatch(r"([1-9][0-9]*)([smhdwqy]|mo)", every)
        if not found or times.tz is not None or times.unit.kind != "M":
            refuse(f"truncate({every!r}) on these times", "Give one count and one unit, on times without a zone.")
        count, unit, days = int(found[1]), found[2], times.days
        if unit in _STEPS:
            step = max(count * calendar.ticks_per(_STEPS[unit], times.unit), 1)
            return times.with_clock(calendar.rounded(times.clock, step, "floor"))
        if unit == "w":
            days = days - (days - 4) % (7 * count)  # the first Monday of 1970 was its fifth day
        else:
            months = calendar.months_since_1970(days)
            days = calendar.days_since_1970(1970, months - months % (count * _MONTHS[unit]) + 1, 1)
        return times.with_clock(days * calendar.ticks_per("D", times.unit))

    def convert_time_zone(self, time_zone: str) -> Column:
        return Times(self.times.column if self.times.tz else self.times.tz_localize("UTC")).tz_convert(time_zone)

    def to_string(self, format: str) -> Value:
        if "%f" in directives(format) or format.startswith("iso") or self.times.unit.kind != "M":
            refuse(f"polars' strftime with {format!r} on these times")
        return self.times.strftime(format)


for _name, _own in _FIELDS.items():
    setattr(TimeMethods, _name, partialmethod(TimeMethods._field, _own))
for _name, _own in _TOTALS.items():
    setattr(TimeMethods, f"total_{_name}", partialmethod(TimeMethods._total, _own))


def parsed_times(texts: Value, given: Value, form: str | None, dtype: Any, is_date: bool) -> Column:
    """The dates of the ``given`` texts. polars forgives much, so a text with digits must have the usual shape."""
    if form is None:
        parsed = parsing.from_iso(texts)
        clock = "" if is_date else "(?:[T ][0-9:]{8})?"
        valid = usual = parsed.valid & matches(texts, f"[1-9][0-9-]{{9}}{clock}")
    else:
        form = "".join(SHORTHANDS.get(part, part) for part in directives(form))
        parsed, shaped = parsing.strptime(texts, form), matches(texts, "".join(map(_shape, directives(form))))
        valid, usual = parsed.valid & shaped, shaped | ~matches(texts, "(?s).*[0-9].*")
    reject(given & ~usual, "a date is not written with all the digits of its format")
    times = Times(time_column(parsed.seconds, np.dtype("M8[s]"), ~valid))
    return times.date() if is_date else times.astype(dtype)


def _shape(part: str) -> str:
    if not part.startswith("%"):
        return "".join(f"\\x{{{ord(character):x}}}" for character in part)
    if part not in (*_DIGITS, "%b", "%B"):
        refuse(f"polars' parsing of {part}")
    return _DIGITS.get(part) or f"(?:{'|'.join(names(part))})"
