"""The functions and constructors that make times: pandas' own, and those of ``datetime``."""

from __future__ import annotations

import datetime
from typing import Any

import numpy as np

from onnxctx.dates import calendar, parsing
from onnxctx.text.strings import matches
from onnxctx.tracing.dates import conversions
from onnxctx.tracing.dates.scalars import Duration, Moment, Time, dtype_for, integer, moment_from, time_scalar
from onnxctx.tracing.dates.times import Times, time_column
from onnxctx.tracing.engine.calling import callee
from onnxctx.tracing.engine.exceptions import genuine
from onnxctx.tracing.engine.paths import decide, raise_where, reject
from onnxctx.tracing.engine.replacements import replaces, replaces_method
from onnxctx.tracing.engine.symbolic import pandas, refuse, traced_in
from onnxctx.tracing.frames.tables import DataFrame, Series
from onnxctx.tracing.text.methods import require_fixed
from onnxctx.tracing.text.scalars import Text
from onnxctx.tracing.values.numbers import Number
from onnxctx.tracing.values.scalars import Scalar

_MICROSECONDS = np.dtype("M8[us]")
_UNITS = {"days": "D", "seconds": "s", "microseconds": "us", "milliseconds": "ms", "minutes": "m", "hours": "h"}
_UNITS |= {"weeks": "W"}


def _converted(arg: Any, title: str, convert: Any) -> Any:
    """``convert(column)`` for a Series, or for one row's value."""
    if isinstance(arg, Scalar):
        column = convert((arg.settled() if isinstance(arg, Number) else arg).column)
        return pandas().NaT if not isinstance(arg, Time) and decide(column.gaps()) else time_scalar(column)
    if not isinstance(arg, Series):
        refuse(f"{title} on anything but a Series or one row's value", "Wrap it in pd.Series.")
    return arg._each(convert)


@replaces("pandas.to_datetime")
def _to_datetime(
    arg: Any,
    errors: str = "raise",
    dayfirst: bool = False,
    yearfirst: bool = False,
    utc: bool = False,
    format: str | None = None,
    exact: bool = True,
    unit: str | None = None,
    origin: Any = "unix",
    cache: bool = True,
    infer_datetime_format: bool = False,
) -> Any:
    require_fixed("pd.to_datetime", errors, format, unit, origin)
    if yearfirst or not exact:
        refuse("pd.to_datetime with yearfirst=True or exact=False", "Pass the whole format.")
    if isinstance(arg, DataFrame | dict):
        table = arg if isinstance(arg, DataFrame) else callee(pandas().DataFrame)(arg)
        with table._rows():
            return table._series(conversions.from_parts(table._columns, errors, bool(utc)))
    alone = isinstance(arg, Scalar)
    options = errors, dayfirst, bool(utc), format, unit, origin
    return _converted(arg, "pd.to_datetime", lambda column: conversions.to_datetime(column, *options, alone))


@replaces("pandas.to_timedelta")
def _to_timedelta(arg: Any, unit: str | None = None, errors: str = "raise") -> Any:
    return _converted(arg, "pd.to_timedelta", lambda column: conversions.to_timedelta(column, unit))


@replaces("pandas.Timestamp")
def _timestamp(ts_input: Any = None, *rest: Any, unit: str | None = None, **parts: Any) -> Any:
    if rest or ts_input is None:
        moment = _datetime(*([] if ts_input is None else [ts_input]), *rest, **parts)
        return time_scalar(moment.column, pandas().Timestamp)
    if parts or not isinstance(ts_input, Scalar):
        refuse("pd.Timestamp with these arguments", "Use pd.to_datetime, and then tz_localize.")
    return _to_datetime(ts_input, unit=unit, format="mixed" if isinstance(ts_input, Text) else None)


@replaces("pandas.Timedelta")
def _pandas_timedelta(value: Any = None, unit: str | None = None, **amounts: Any) -> Any:
    if value is not None:
        return _to_timedelta(value, unit) if isinstance(value, Scalar) else refuse("pd.Timedelta of a whole column")
    return _duration(amounts, pandas().Timedelta)


@replaces("datetime.timedelta")
def _timedelta(*args: Any, **amounts: Any) -> Any:
    return _duration(dict(zip(_UNITS, args, strict=False)) | amounts, datetime.timedelta)


def _duration(amounts: dict[str, Any], cls: type) -> Time:
    if not set(amounts) <= set(_UNITS) or not all(isinstance(item, Number) for item in traced_in(amounts)):
        refuse(f"{cls.__name__} with these arguments")
    dtype = dtype_for(cls(**dict.fromkeys(amounts, 1)))
    total: Any = 0
    size: Any = 0.0
    for name, amount in amounts.items():
        amount = amount.matrix if isinstance(amount, Number) else np.float64(amount)
        step = calendar.ticks_per(_UNITS[name], dtype)
        if amount.dtype.kind == "f":
            raise_where(np.isnan(amount), ValueError("cannot convert float NaN to integer"))
            reject(amount != np.rint(amount), f"the {name} of a {cls.__name__} are not whole. Use pd.to_timedelta")
        total, size = total + amount.astype(np.int64) * step, size + abs(amount.astype(np.float64)) * step
    reject(size >= 2.0**62, "a duration is too long for its unit")
    return Duration(time_column(total, dtype), cls)


def _built(cls: type, parts: dict[str, Any]) -> Time:
    like = next(traced_in(parts))
    if not isinstance(like, Scalar):
        refuse(f"{cls.__name__}() of whole columns", "Use pd.to_datetime on a frame of year, month and day.")
    return moment_from(
        {name: integer(value) for name, value in parts.items()}, like.matrix, dtype_for(cls(2000, 1, 1)), cls
    )


@replaces("datetime.date")
def _date(year: Any, month: Any, day: Any) -> Time:
    return _built(datetime.date, {"year": year, "month": month, "day": day})


@replaces("datetime.datetime")
def _datetime(year: Any, month: Any, day: Any, hour: Any = 0, minute: Any = 0, second: Any = 0) -> Time:
    parts = {"year": year, "month": month, "day": day, "hour": hour, "minute": minute, "second": second}
    return _built(datetime.datetime, parts)


def _texts(text: Any) -> Any:
    if not isinstance(text, Text):
        raise genuine(TypeError("the argument must be str"))
    return text.matrix


def _moment(parsed: parsing.Parsed, cls: type) -> Moment:
    if cls not in (datetime.date, datetime.datetime):
        refuse(f"parsing with {cls.__name__}", "Use pd.to_datetime.")
    times = Times(time_column(parsed.seconds * 10**6 + parsed.nanoseconds // 1000, _MICROSECONDS))
    return Moment(times.astype(dtype_for(cls(2000, 1, 1))), cls)


@replaces_method("datetime.datetime", "strptime")
def _strptime(cls: type, date_string: Any, format: str) -> Moment:
    require_fixed("strptime", format)
    if "%z" in format:
        refuse("strptime with %z", "Use pd.to_datetime with utc=True.")
    parsed = parsing.strptime(_texts(date_string), format, strict=True)
    raise_where(~parsed.valid, ValueError(f"time data does not match format {format!r}"))
    return _moment(parsed, cls)


@replaces_method("datetime.date", "fromisoformat")
@replaces_method("datetime.datetime", "fromisoformat")
def _from_iso(cls: type, date_string: Any) -> Moment:
    texts = _texts(date_string)
    parsed = parsing.from_iso(texts)
    plain = matches(texts, r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
    valid = parsed.valid & (plain if cls is datetime.date else ~parsed.has_offset)
    other_form = matches(texts, r"(?s)[0-9]{4}-?[0-9W].*") & ~plain & ~(parsed.valid & (cls is datetime.date))
    reject(~valid & other_form, "a date is in a form of ISO 8601 that the model does not read. Use pd.to_datetime")
    raise_where(~valid, ValueError("Invalid isoformat string"))
    return _moment(parsed, cls)
