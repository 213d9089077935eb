"""``astype`` to and from times, and what ``pd.to_datetime`` and ``pd.to_timedelta`` make of a column."""

from __future__ import annotations

from typing import Any

import numpy as np

from onnxctx.array import Value
from onnxctx.dates import calendar
from onnxctx.dates.formatting import offset_text
from onnxctx.text.formatting import with_zeros
from onnxctx.text.strings import text_constant
from onnxctx.tracing.dates.reading import parsed_column
from onnxctx.tracing.dates.times import DATES, LATEST, PANDAS_UNITS, Times, out_of_bounds, time_column, unit_of
from onnxctx.tracing.engine.exceptions import asking_the_library
from onnxctx.tracing.engine.paths import any_chosen_row, raise_where, reject
from onnxctx.tracing.engine.symbolic import pandas, refuse
from onnxctx.tracing.text.numbers import with_text
from onnxctx.tracing.text.operators import gaps_in
from onnxctx.tracing.values.casting import without_categories
from onnxctx.tracing.values.columns import FLOAT64, OBJECT, Column, converts


@converts("time", "time")
def _in_another_unit(column: Column, dtype: Any) -> Column:
    times = Times(column)
    if times.unit.kind != dtype.kind or (times.tz is None) != (getattr(dtype, "tz", None) is None):
        refuse(f"converting {column.dtype} to {dtype}", "Use tz_localize to give a zone or to take it away.")
    if dtype.kind == "m" and np.datetime_data(dtype)[0] in "YM":
        refuse("durations in months or years")
    return times.astype(dtype, out_of_bounds(times.unit))


@converts("time", "number")
def _as_ticks(column: Column, dtype: Any) -> Column:
    if column.dtype == DATES or dtype not in (np.dtype(np.int64), FLOAT64):
        refuse(f"converting {column.dtype} to {dtype}", 'Convert it to "int64" first.')
    return Column.of(column.matrix.astype(dtype))


@converts("number", "time")
def _from_ticks(column: Column, dtype: Any) -> Column:
    column = column.settled()
    if column.x.dtype.kind not in "iu" or not isinstance(dtype, np.dtype):
        refuse(f"converting {column.dtype} to {dtype}", "Use pd.to_datetime or pd.to_timedelta with a unit.")
    return time_column(column.matrix.astype(np.int64), dtype)


@converts("text", "time")
def _from_text(column: Column, dtype: Any) -> Column:
    if dtype.kind != "M" or not isinstance(dtype, np.dtype):
        refuse(f"converting text to {dtype}")
    return _in_another_unit(parsed_column(column, None, coerce=False, utc=False, dayfirst=False, alone=True), dtype)


@converts("time", "text")
def _spelled(column: Column, dtype: Any) -> Column:
    times = Times(column)
    if times.unit.kind == "m" or (column.dtype != DATES and np.datetime_data(times.unit)[0] not in PANDAS_UNITS):
        refuse(f"converting {column.dtype} to text", "Use .dt.strftime, or convert its fields.")
    by_itself = column.dtype == DATES or (times.tz is not None and _spells_zoned_times_one_by_one())
    return with_text(column, times.isoformat(" ") if by_itself else _spelled_alike(times), dtype)


def _spells_zoned_times_one_by_one() -> bool:
    """As pandas did before version 3.1."""
    times = pandas().Series(pandas().to_datetime([0, 500], unit="ms", utc=True))
    return "." not in times.astype(str)[0]


def _spelled_alike(times: Times) -> Value:
    """pandas writes as much of the time as any row of the batch needs."""
    given, nanoseconds = ~times.column.gaps(), calendar.nanoseconds(times.clock, times.unit)
    if times.tz is None and not any_chosen_row((times.clock % calendar.ticks_per("D", times.unit) != 0) & given):
        return times.strftime("%Y-%m-%d")
    texts = times.strftime("%Y-%m-%d %H:%M:%S")
    for digits in (9, 6, 3):
        if times.per_second >= 10**digits and any_chosen_row((nanoseconds % 10 ** (12 - digits) != 0) & given):
            texts = texts + text_constant(".") + with_zeros(nanoseconds // 10 ** (9 - digits), digits)
            break
    return texts if (offsets := times.offsets) is None else texts + offset_text(offsets, ":")


def to_datetime(
    column: Column,
    errors: str,
    dayfirst: bool,
    utc: bool,
    form: str | None,
    unit: Any,
    origin: Any,
    alone: bool = False,
) -> Column:
    pd, column = pandas(), without_categories(column)
    if errors not in ("raise", "coerce"):
        refuse(f"pd.to_datetime with errors={errors!r}")
    if column.kind == "time":
        with asking_the_library():
            dtype = pd.to_datetime(column.example(), utc=utc, unit=unit, origin=origin).dtype
        return Times(column).astype(dtype)
    if column.kind == "number" and form is not None:
        column = _digits(column)
    if column.kind == "number":
        return _counted(column, lambda numbers: pd.to_datetime(numbers, utc=utc, unit=unit, origin=origin))
    if column.kind != "text" or unit is not None or origin != "unix":
        refuse("pd.to_datetime on these values", "With a unit or an origin, convert them to numbers first.")
    return parsed_column(column, form, coerce=errors == "coerce", utc=utc, dayfirst=dayfirst, alone=alone)


def _digits(column: Column) -> Column:
    """Numbers such as 20240131 as the text that pandas then reads."""
    values = column.matrix
    if values.dtype.kind == "f":
        reject(~column.gaps() & ((values != np.rint(values)) | (abs(values) > 2**53)), "a date is not a whole number")
        values = np.where(abs(values) <= 2**53, values, 0).astype(np.int64)
        return Column.of(np.where(column.gaps(), "", values.astype(str)), OBJECT)
    return Column.of(values.astype(str), OBJECT)


def to_timedelta(column: Column, unit: Any) -> Column:
    if column.kind == "time" and Times(column).unit.kind == "m":
        return column
    if column.kind != "number":
        refuse(f"pd.to_timedelta on a column of {column.dtype}", "Give it numbers and a unit.")
    return _counted(column, lambda numbers: pandas().to_timedelta(numbers, unit=unit))


def _counted(column: Column, convert: Any) -> Column:
    """Numbers as so many units after an origin. ``convert`` is the real function, which shows both."""
    values = column.matrix
    if column.dtype.kind not in "iuf":
        refuse(f"reading a column of {column.dtype} as times")

    def asked(*numbers: Any) -> Any:
        with asking_the_library():
            return convert(pandas().Series(numbers))

    gaps, example = None, asked(0, 1)
    if values.dtype.kind == "f":
        values, gaps = values.astype(np.float64), column.gaps()
        example, finer = asked(0.0, 1.0), asked(0.0, 1.0, 0.5)
        example = (
            finer if finer.dtype != example.dtype and any_chosen_row((values != np.rint(values)) & ~gaps) else example
        )
    origin, after_one = map(int, example.array.asi8[:2])
    step = after_one - origin
    beyond = abs(values.astype(np.float64)) >= (LATEST - abs(origin)) / step * (1 - 1e-15)
    reject(beyond, f"a number is out of the range of {example.dtype}")
    if gaps is None:
        return time_column(values.astype(np.int64) * step + origin, example.dtype)
    # pandas rounds the fraction to as many decimals as a tick needs, and then cuts its product short.
    values = np.where(gaps | beyond, 0, values)
    whole, decimals = np.trunc(values), int(np.log10(step))
    fraction = np.round(values - whole, decimals) if decimals else values - whole
    return time_column(whole.astype(np.int64) * step + (fraction * step).astype(np.int64) + origin, example.dtype, gaps)


def assembled(parts: dict[str, Value]) -> tuple[Value, Value]:
    """The days since 1970 of an integer year, month and day, and whether they make a date of the years 1 to 9999."""
    year, month, day = parts["year"], parts["month"], parts["day"]
    valid = (year >= 1) & (year <= 9999) & (month >= 1) & (month <= 12) & (day >= 1)
    return calendar.days_since_1970(year, month, day), valid & (day <= calendar.month_length(year, month))


def from_parts(columns: dict[Any, Column], errors: str, utc: bool) -> Column:
    """``pd.to_datetime`` on a frame with the columns year, month and day, and perhaps hour, minute and second."""
    pd, seconds = pandas(), {"hour": 3600, "minute": 60, "second": 1}
    with asking_the_library():
        dtype = pd.to_datetime(
            pd.DataFrame({name: [2000 if "year" in name.lower() else 1] for name in columns}), utc=utc
        ).dtype
    named = {name.lower().removesuffix("s"): column for name, column in columns.items()}
    if not set(named) <= {"year", "month", "day", *seconds} or any(c.kind != "number" for c in named.values()):
        refuse("pd.to_datetime on a frame of anything but numbers from year to second")
    floats = {name: column.matrix.astype(np.float64) for name, column in named.items()}
    gaps = gaps_in(named.values())
    for name, values in floats.items():
        low, high = {"year": (1700, 2250), "month": (0, 99), "day": (0, 99)}.get(name, (-(10**5), 10**5))
        reject(
            ~gaps & ((values != np.rint(values)) | (values < low) | (values > high)),
            f"the {name} of a date is out of range",
        )
    parts = {name: np.where(gaps, 1, values).astype(np.int64) for name, values in floats.items()}
    days, valid = assembled(parts)
    if errors != "coerce":
        raise_where(~valid, ValueError("cannot assemble the datetimes"))
    total = sum((parts[name] * size for name, size in seconds.items() if name in parts), days * 86400)
    return time_column(total * calendar.ticks_per("s", unit_of(dtype)), dtype, gaps | ~valid)
