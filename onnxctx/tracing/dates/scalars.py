"""One row's time, which behaves as a Timestamp, datetime or date, or as a Timedelta or timedelta."""

from __future__ import annotations

import datetime
import operator
from typing import Any, NamedTuple

import numpy as np

from onnxctx.array import Value
from onnxctx.dates import calendar
from onnxctx.tracing.dates import arithmetic
from onnxctx.tracing.dates.conversions import assembled
from onnxctx.tracing.dates.offsets import follows_the_calendar
from onnxctx.tracing.dates.times import DATES, Times, time_column
from onnxctx.tracing.engine.exceptions import asking_the_library, genuine
from onnxctx.tracing.engine.paths import decide, raise_where
from onnxctx.tracing.engine.symbolic import BINARY, Traced, pandas, refuse
from onnxctx.tracing.text.items import wrapped
from onnxctx.tracing.text.methods import require_fixed
from onnxctx.tracing.values.columns import Column
from onnxctx.tracing.values.numbers import Number
from onnxctx.tracing.values.scalars import Scalar, scalar_for

_DAYS_BEFORE_1970 = datetime.date(1970, 1, 1).toordinal()
_CLOCK_PARTS = {"hour": ("h", 24), "minute": ("m", 60), "second": ("s", 60), "microsecond": ("us", 10**6)}


class IsoCalendarDate(NamedTuple):
    year: Any
    week: Any
    weekday: Any


def dtype_for(example: Any) -> Any:
    """The dtype that pandas gives a column of such values."""
    return pandas().Series([example]).dtype


@scalar_for("time")
def time_scalar(column: Column, cls: type | None = None) -> Time:
    if Times(column).unit.kind == "m":
        return Duration(column, cls or pandas().Timedelta)
    return Moment(column, cls or (datetime.date if column.dtype == DATES else pandas().Timestamp))


def integer(value: Any) -> Any:
    """An argument that must be a whole number, as a Value or a Python int."""
    if not (value._is_instance(int | np.integer) if isinstance(value, Traced) else isinstance(value, int | np.integer)):
        raise genuine(TypeError("an integer is required"))
    return value.settled().matrix.astype(np.int64) if isinstance(value, Number) else int(value)


def moment_from(parts: dict[str, Any], like: Value, dtype: Any, cls: type) -> Time:
    """``cls(year, month, day, ...)``, from integers or their Values."""
    parts = {name: value + np.zeros_like(like, np.int64) for name, value in parts.items()}
    days, valid = assembled(parts)
    unit, ticks = np.dtype("M8[D]" if dtype == DATES else "M8[us]"), days
    if dtype != DATES:
        ticks = days * calendar.ticks_per("D", unit)
        for name, (part_unit, count) in _CLOCK_PARTS.items():
            if name in parts:
                valid = valid & (parts[name] >= 0) & (parts[name] < count)
                ticks = ticks + parts[name] * calendar.ticks_per(part_unit, unit)
    raise_where(~valid, ValueError("a part of a date is out of range"))
    return time_scalar(Times(time_column(ticks, unit)).astype(dtype), cls)


class Time(Scalar):
    def __init__(self, column: Column, cls: type) -> None:
        super().__init__(column)
        self._cls, self._times = cls, Times(column)

    def imitates(self) -> type:
        return self._cls

    def _example(self) -> Any:
        example = self.column.example().iloc[0]
        if self._cls is datetime.timedelta:
            return datetime.timedelta(1)
        return example.to_pydatetime(warn=False) if self._cls is datetime.datetime else example

    def _like(self, column: Column) -> Time:
        return time_scalar(column, self._cls)

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and name in calendar.FIELDS[self._times.unit.kind]:
            return wrapped(self._times.field(name))
        return super().__getattr__(name)

    def _operate(self, name: str, other: Any, reflected: bool) -> Any:
        if isinstance(other, Traced) and not isinstance(other, Scalar):
            return NotImplemented
        pair = (other, self) if reflected else (self, other)
        with asking_the_library():
            example = getattr(operator, f"__{name}__")(*map(_example_of, pair))
        if example is pandas().NaT or (isinstance(example, float) and example != example):
            return example
        if name in ("eq", "ne") and not arithmetic.is_time(_example_of(other)):
            return example
        ufunc, operands = BINARY[name], [item.column if isinstance(item, Scalar) else item for item in pair]
        if follows_the_calendar(other) and self._times.tz is not None:
            refuse("adding an offset to a single time with a zone", "Add it to the whole column.")
        if name in ("mul", "truediv", "floordiv") and arithmetic.is_time(example):
            _require_whole_factor(name, operands)
        if name in ("truediv", "floordiv", "mod") and isinstance(operands[1], Column):
            raise_where(operands[1].matrix == 0, ZeroDivisionError("division by zero"))
        result = arithmetic.computed(ufunc, operands, dtype_for(example))
        if result.kind != "time":
            return wrapped(result.matrix.astype(type(example)))
        if type(example) in (datetime.date, datetime.datetime):
            year = Times(result).field("year")
            raise_where((year < 1) | (year > 9999), OverflowError("date value out of range"))
        return time_scalar(result, type(example))

    def _unary(self, ufunc: np.ufunc) -> Any:
        if self._times.unit.kind != "m" or ufunc is np.invert:
            raise genuine(TypeError("bad operand type"))
        return self._like(arithmetic.computed(ufunc, [self.column], self.column.dtype))

    def _as_number(self, cls: type) -> Any:
        raise genuine(TypeError(f"{cls.__name__}() argument must be a string or a real number"))

    def _rounded(self, method: str, freq: Any, *args: Any, **options: Any) -> Time:
        require_fixed(method, freq, args, options)
        if "NaT" in (*args, *options.values()):
            refuse(f'`{method}` with "NaT" on a single time', "Use .dt on the whole column.")
        with asking_the_library():
            getattr(self._example(), method)(freq, *args, **options)
        return self._like(self._times.rounded(method, freq, *args, **options))

    def floor(self, freq: Any, *args: Any, **options: Any) -> Time:
        return self._rounded("floor", freq, *args, **options)

    def ceil(self, freq: Any, *args: Any, **options: Any) -> Time:
        return self._rounded("ceil", freq, *args, **options)

    def round(self, freq: Any, *args: Any, **options: Any) -> Time:
        return self._rounded("round", freq, *args, **options)

    def _attribute(self, name: str) -> Any:
        if name == "value" and self._has(name):  # in nanoseconds; `Traced.value` is something else
            return wrapped(self._times.in_unit(np.dtype(f"{self._times.unit.kind}8[ns]")))
        return super()._attribute(name)


def _require_whole_factor(name: str, operands: list[Any]) -> None:
    """pandas and Python round a scaled duration in ways of their own, so it must come out whole."""
    factor = next(item for item in operands if not arithmetic.is_time(item))
    kind = factor.x.dtype.kind if isinstance(factor, Column) else np.asarray(factor).dtype.kind
    if name != "mul" or kind not in "iub":
        refuse("scaling a single duration by anything but a whole number", "Scale its total_seconds().")


def _example_of(operand: Any) -> Any:
    if isinstance(operand, Time):
        return operand._example()
    return operand.imitates()(1) if isinstance(operand, Scalar) else operand


class Duration(Time):
    noun = "duration"

    def __bool__(self) -> bool:
        return decide(self.matrix != 0)

    def total_seconds(self) -> Any:
        return wrapped(self._times.total_seconds())

    def _as_text(self, spec: str | None = None) -> Any:
        refuse("a duration as text", "Format its days or its total_seconds().")


class Moment(Time):
    noun = "date"

    def __bool__(self) -> bool:
        return True

    @property
    def tzinfo(self) -> Any:
        return self._times.tz

    tz = tzinfo

    @property
    def week(self) -> Any:
        return self.isocalendar().week

    weekofyear = week

    def weekday(self) -> Any:
        return wrapped(self._times.field("weekday"))

    def isoweekday(self) -> Any:
        return self.weekday() + 1

    def isocalendar(self) -> IsoCalendarDate:
        return IsoCalendarDate(*wrapped(calendar.iso_calendar(self._times.days)))

    def toordinal(self) -> Any:
        return wrapped(self._times.days + _DAYS_BEFORE_1970)

    def timestamp(self) -> Any:
        if self._cls.__module__ == "datetime":
            refuse("timestamp() of a datetime, which depends on the host's time zone,", "Use pd.Timestamp.")
        return wrapped(self._times.total_seconds())

    def day_name(self) -> Any:
        return wrapped(self._times.day_name())

    def month_name(self) -> Any:
        return wrapped(self._times.month_name())

    def strftime(self, format: str) -> Any:
        require_fixed("strftime", format)
        return wrapped(self._times.strftime(format))

    def isoformat(self, sep: str = "T") -> Any:
        return wrapped(self._times.isoformat(sep))

    def _as_text(self, spec: str | None = None) -> Any:
        return self.strftime(spec) if spec else self.isoformat(" ")

    def date(self) -> Time:
        return time_scalar(self._times.date())

    def normalize(self) -> Time:
        return self._like(self._times.normalize())

    def tz_convert(self, tz: Any) -> Time:
        return self._like(self._times.tz_convert(tz))

    def tz_localize(self, tz: Any) -> Time:
        return self._like(self._times.tz_localize(tz))

    def to_pydatetime(self) -> Time:
        if self._times.tz is not None:
            refuse("to_pydatetime on a time with a zone", "Keep it as a Timestamp.")
        microseconds = Times(self._times.astype(np.dtype("M8[us]")))
        return time_scalar(microseconds.astype(dtype_for(datetime.datetime(2000, 1, 1))), datetime.datetime)

    def replace(self, **parts: Any) -> Time:
        if parts.get("tzinfo", False) is None:
            del parts["tzinfo"]
            return Moment(self._times.tz_localize(None), self._cls).replace(**parts)
        names = ("year", "month", "day", *([] if self.column.dtype == DATES else _CLOCK_PARTS))
        if not parts:
            return self
        if self._times.tz is not None or not set(parts) <= set(names):
            refuse(f"replace with {', '.join(parts)} on this date")
        with asking_the_library():
            dtype = dtype_for(self._example().replace(**{name: 2000 if name == "year" else 1 for name in parts}))
        given = {name: integer(parts[name]) if name in parts else self._times.field(name) for name in names}
        moment = moment_from(given, self.matrix, dtype, self._cls)
        if self._times.per_second <= 10**6:
            return moment
        return self._like(moment.column.with_values(moment.matrix + self._times.field("nanosecond")))
