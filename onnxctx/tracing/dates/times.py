"""A column of datetimes, dates or durations, with the operations of pandas' ``.dt``. One row's time uses them too."""

from __future__ import annotations

import datetime
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from onnxctx.array import Value, op
from onnxctx.dates import calendar, formatting
from onnxctx.dates.zones import Zone
from onnxctx.graph.types import Array, DType
from onnxctx.tables.objects import NOT_A_TIME
from onnxctx.text.strings import text_constant
from onnxctx.tracing.engine.exceptions import asking_the_library
from onnxctx.tracing.engine.paths import raise_where, reject
from onnxctx.tracing.engine.symbolic import pandas, refuse
from onnxctx.tracing.values.columns import Column, time_details

LATEST = np.iinfo(np.int64).max
DATES = np.dtype(object)  # pandas keeps `datetime.date` values as objects. Their ticks are days.
PANDAS_UNITS = ("s", "ms", "us", "ns")
_zones: dict[str, Zone] = {}


def unit_of(dtype: Any) -> DType:
    """The numpy dtype that says what a tick of this pandas dtype is."""
    return np.dtype("M8[D]") if dtype == DATES else dtype if isinstance(dtype, np.dtype) else dtype.base


def time_column(ticks: Value, dtype: Any, gaps: Value | None = None) -> Column:
    ticks = ticks if gaps is None else np.where(gaps, NOT_A_TIME, ticks)
    return Column.of(ticks, dtype, **time_details(dtype) | {"time_dtype": unit_of(dtype)})


def zone_of(tz: Any) -> Zone:
    """The zone's changes, as this version of pandas has them."""

    def offsets_at(seconds: Array) -> Array:
        clock = pandas().DatetimeIndex(seconds.astype("M8[s]"), tz="UTC").tz_convert(tz).tz_localize(None)
        return np.asarray(clock.asi8 - seconds)

    if (fixed := tz.utcoffset(None)) is not None:
        return Zone(np.zeros(0, np.int64), np.array([fixed // datetime.timedelta(seconds=1)]))
    if repr(tz) not in _zones:
        _zones[repr(tz)] = Zone.of(offsets_at)
    return _zones[repr(tz)]


def error_like(action: Callable[[], Any], message: str) -> Exception:
    """An error of the class that this real action raises, which differs between versions of pandas."""
    try:
        action()
    except Exception as error:
        return type(error)(message)
    return ValueError(message)


@dataclass(frozen=True, eq=False)
class Times:
    column: Column

    @property
    def unit(self) -> Any:
        return self.column.x.time_dtype

    @property
    def tz(self) -> Any:
        return getattr(self.column.dtype, "tz", None)

    @property
    def per_second(self) -> int:
        return calendar.ticks_per("s", self.unit)

    @property
    def offsets(self) -> Value | None:
        """The seconds by which the local clock is ahead of UTC, if there is a zone."""
        return None if self.tz is None else zone_of(self.tz).offset(calendar.whole(self.column.matrix, self.unit, "s"))

    @property
    def clock(self) -> Value:
        """The ticks that the local clock shows."""
        if self.tz is None or self.tz.utcoffset(None) == datetime.timedelta():
            return self.column.matrix
        return self.column.matrix + self.offsets * self.per_second  # type: ignore[operator]

    @property
    def days(self) -> Value:
        return calendar.whole(self.clock, self.unit, "D")

    def in_unit(self, unit: DType, error: Exception | None = None) -> Value:
        """The ticks in another unit. One that does not fit raises the error, or else is a limit of the model."""
        ticks, gaps = self.column.matrix, self.column.gaps()
        if np.datetime_data(unit) == np.datetime_data(self.unit):
            return ticks
        if (factor := calendar.finer_by(self.unit, unit)) > 1:
            beyond = ~gaps & (abs(ticks) > LATEST // factor)
            raise_where(beyond, error) if error else reject(beyond, f"a time is out of the range of {unit}")
        return np.where(gaps, NOT_A_TIME, calendar.converted(ticks, self.unit, unit))

    def astype(self, dtype: Any, error: Exception | None = None) -> Column:
        return time_column(self.in_unit(unit_of(dtype), error), dtype)

    def field(self, name: str) -> Value:
        values: Value = calendar.FIELDS[self.unit.kind][name](self.clock, self.unit)
        return values

    def total_seconds(self) -> Value:
        return self.column.matrix / float(self.per_second)

    def day_name(self) -> Value:
        week = pandas().date_range("2024-01-01", periods=7)  # from a Monday
        return op.Gather(text_constant(*week.day_name()), self.field("weekday"))

    def month_name(self) -> Value:
        months = pandas().date_range("2024-01-01", periods=12, freq="MS")
        return op.Gather(text_constant(*months.month_name()), self.field("month") - 1)

    def _require_four_digit_years(self) -> None:
        year = self.field("year")
        reject(((year < 1000) | (year > 9999)) & ~self.column.gaps(), "a year that is written out lacks four digits")

    def strftime(self, date_format: str) -> Value:
        self._require_four_digit_years()
        return formatting.strftime(self.clock, self.unit, date_format, self.offsets)

    def isoformat(self, sep: str = "T") -> Value:
        if self.column.dtype == DATES:
            return self.strftime("%Y-%m-%d")
        self._require_four_digit_years()
        return formatting.isoformat(self.clock, self.unit, sep, self.offsets)

    def date(self) -> Column:
        return time_column(self.days, DATES, self.column.gaps())

    def normalize(self) -> Column:
        return self.with_clock(self.days * calendar.ticks_per("D", self.unit))

    def rounded(self, method: str, freq: Any, ambiguous: Any = "raise", nonexistent: Any = "raise") -> Column:
        step = pandas().tseries.frequencies.to_offset(freq).nanos // int(calendar.tick_of(self.unit).astype("m8[ns]"))
        return self.with_clock(calendar.rounded(self.clock, max(step, 1), method), ambiguous, nonexistent)

    def as_unit(self, unit: str) -> Column:
        return self.astype(self.column.example().dt.as_unit(unit).dtype, out_of_bounds(self.unit))

    def tz_convert(self, tz: Any) -> Column:
        with asking_the_library():
            return time_column(self.column.matrix, self.column.example().dt.tz_convert(tz).dtype)

    def tz_localize(self, tz: Any, ambiguous: Any = "raise", nonexistent: Any = "raise") -> Column:
        with asking_the_library():
            dtype = self.column.example().dt.tz_localize(tz).dtype
        return localized(self.clock, dtype, self.column.gaps(), ambiguous, nonexistent)

    def with_clock(self, clock: Value, ambiguous: Any = "raise", nonexistent: Any = "raise") -> Column:
        """The times of this dtype at which the local clock shows these ticks."""
        return localized(clock, self.column.dtype, self.column.gaps(), ambiguous, nonexistent)


def out_of_bounds(unit: DType) -> Exception:
    errors = pandas().errors
    cls = errors.OutOfBoundsDatetime if unit.kind == "M" else errors.OutOfBoundsTimedelta
    return cls("a time is out of the range of its unit")  # type: ignore[no-any-return]


def localized(clock: Value, dtype: Any, gaps: Value, ambiguous: Any = "raise", nonexistent: Any = "raise") -> Column:
    """``tz_localize`` to the dtype's zone, if it has one."""
    if getattr(dtype, "tz", None) is None:
        return time_column(clock, dtype, gaps)
    if not isinstance(ambiguous, bool | str) or ambiguous == "infer" or nonexistent not in ("raise", "NaT"):
        refuse(
            f"placing times in a zone with ambiguous={ambiguous!r} and nonexistent={nonexistent!r}",
            'Use "raise" or "NaT", or True or False for ambiguous.',
        )
    unit, zone = unit_of(dtype), zone_of(dtype.tz)
    first, last, exists = zone.offsets_of_clock(calendar.whole(clock, unit, "s"))
    problems = (
        (exists & (first != last), ambiguous, "2021-10-31 02:30", "a local time occurs twice, as the clocks go back"),
        (~exists, nonexistent, "2021-03-28 02:30", "a local time does not exist, as the clocks go forward"),
    )
    for flags, remedy, example, message in problems if len(zone.changes) else ():
        if remedy == "raise":
            error = error_like(lambda example=example: pandas().Timestamp(example, tz="Europe/Paris"), message)  # type: ignore[misc]
            raise_where(flags & ~gaps, error)
        gaps = gaps | flags if remedy == "NaT" else gaps
    return time_column(clock - (first if ambiguous is True else last) * calendar.ticks_per("s", unit), dtype, gaps)
