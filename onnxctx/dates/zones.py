"""Time zones as tables of their changes, so that the model needs no zone database on its host."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from onnxctx.array import Operand, Value, take
from onnxctx.dates import calendar
from onnxctx.graph.types import Array

_DAY = 86400
# No zone changes before the first year. The last 28 years lie beyond every listed change and have all 14 calendars.
_FIRST_YEAR, _REPEATING_YEARS = 1800, np.arange(2104, 2132)


def _new_year(year: Operand) -> Any:
    return calendar.days_since_1970(year, 1, 1)


def _calendar_of(year: Operand) -> Value:
    """Years with the same number here have their dates on the same weekdays."""
    result: Value = calendar.weekday_of(_new_year(year)) * 2 + calendar.is_leap(year)
    return result


@dataclass(frozen=True, eq=False)
class Zone:
    """Clocks are ahead of UTC by ``offsets[i]`` seconds until the second ``changes[i]``, and by the last for ever."""

    changes: Array
    offsets: Array

    @staticmethod
    def of(offsets_at: Callable[[Array], Array]) -> Zone:
        """Found by asking a library for the offset on each day, and then halving the days on which it changes."""
        days = np.arange(_new_year(_FIRST_YEAR), _new_year(_REPEATING_YEARS[-1] + 1) + 1) * _DAY
        offsets = offsets_at(days)
        changing = np.flatnonzero(np.diff(offsets))
        early, late = days[changing], days[changing + 1]
        while (late - early > 1).any():
            middle = (early + late) // 2
            same = offsets_at(middle) == offsets[changing]
            early, late = np.where(same, middle, early), np.where(same, late, middle)
        return Zone(late, np.append(offsets[changing], offsets[-1]))

    def offset(self, seconds: Value) -> Value:
        """At these seconds since 1970 in UTC."""
        if not len(self.changes):
            return np.full_like(seconds, self.offsets[0])
        if self.changes[-1] > _new_year(_REPEATING_YEARS[0]) * _DAY:
            year = calendar.year_of(seconds // _DAY)
            alike = np.zeros(14, np.int64)
            alike[_calendar_of(_REPEATING_YEARS)] = _new_year(_REPEATING_YEARS)
            shift = take(alike, _calendar_of(year)) - _new_year(year)
            seconds = np.where(year > _REPEATING_YEARS[-1], seconds + shift * _DAY, seconds)
        return take(self.offsets, np.searchsorted(self.changes, seconds, "right"))

    def offsets_of_clock(self, seconds: Value) -> tuple[Value, Value, Value]:
        """For a reading of the local clock: its offset the first time and the last time, and whether it ever occurs."""
        before, after = self.offset(seconds - _DAY), self.offset(seconds + _DAY)
        early, late = self.offset(seconds - before) == before, self.offset(seconds - after) == after
        return np.where(early, before, after), np.where(late, after, before), early | late
