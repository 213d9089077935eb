"""``Series.dt``. pandas itself is asked, on an example, for each result's dtype."""

from __future__ import annotations

from typing import Any

import numpy as np

from onnxctx.array import Value
from onnxctx.dates import calendar
from onnxctx.export.spellings import GAP
from onnxctx.graph.types import STRING
from onnxctx.tables.objects import NOT_A_TIME
from onnxctx.tracing.dates.times import DATES, Times
from onnxctx.tracing.engine.calling import callee
from onnxctx.tracing.engine.exceptions import asking_the_library, genuine
from onnxctx.tracing.engine.symbolic import Traced, pandas, provides, refuse
from onnxctx.tracing.frames.tables import Series
from onnxctx.tracing.text.methods import add_methods, require_fixed, require_signature
from onnxctx.tracing.text.numbers import with_text
from onnxctx.tracing.values.columns import Column

_PERIODS = {"D": "%Y-%m-%d", "M": "%Y-%m", "Q-DEC": "%YQ", "Y-DEC": "%Y"}
_MONTHS_IN = {"M": 1, "Q": 3, "Y": 12}
_ROUNDINGS = ("floor", "ceil", "round")
_METHODS = ("normalize", "total_seconds", "day_name", "month_name", "strftime", "as_unit", "tz_localize", "tz_convert")


@provides(Series, "dt", attribute=True)
class Calendar(Traced):
    noun = "Series.dt"

    def __init__(self, series: Series) -> None:
        self._series, self._column = series, series._only
        self._column.require_datetimes(".dt")
        if self._column.dtype == DATES:
            raise genuine(AttributeError("Can only use .dt accessor with datetimelike values"))
        self._times = Times(self._column)

    def imitates(self) -> type:
        return type(self._column.example().dt)

    def _with_gaps(self, values: Value, dtype: Any) -> Column:
        gaps = self._column.gaps()
        if values.dtype == STRING:
            return Column.of(np.where(gaps, GAP, values), dtype)
        return Column.of(values & ~gaps) if dtype.kind == "b" else Column.with_gaps(values, gaps, dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in calendar.FIELDS[self._times.unit.kind]:
            return super().__getattr__(name)
        return self._series._each(
            lambda c: self._with_gaps(self._times.field(name), getattr(c.example().dt, name).dtype)
        )

    def _call(self, name: str, /, *args: Any, **options: Any) -> Any:
        require_fixed(f".dt.{name}", args, options)
        with asking_the_library():
            dtype = getattr(self._column.example().dt, name)(*args, **options).dtype
        method, args = (
            (self._times.rounded, (name, *args)) if name in _ROUNDINGS else (getattr(self._times, name), args)
        )
        require_signature(f".dt.{name}", method, *args, **options)
        with self._series._rows():
            result = method(*args, **options)
        return self._series._each(lambda _: result if isinstance(result, Column) else self._with_gaps(result, dtype))

    @property
    def tz(self) -> Any:
        return self._times.tz

    @property
    def unit(self) -> str:
        return np.datetime_data(self._times.unit)[0]

    @property
    def date(self) -> Any:
        return self._series._each(lambda _: self._times.date())

    def isocalendar(self) -> Any:
        example, parts = self._column.example().dt.isocalendar(), calendar.iso_calendar(self._times.days)
        pairs = zip(example.dtypes.items(), parts, strict=True)
        return self._series._frame({label: self._with_gaps(part, dtype) for (label, dtype), part in pairs})

    def to_period(self, freq: str) -> _Periods:
        with asking_the_library():
            name = self._column.example().dt.tz_localize(None).dt.to_period(freq).dt.freq.freqstr
        form = _PERIODS.get({"ME": "M", "QE-DEC": "Q-DEC", "YE-DEC": "Y-DEC"}.get(name, name))
        if form is None:
            refuse(f"to_period({freq!r})", 'The periods "D", "M", "Q" and "Y" are traced.')
        texts = self._times.strftime(form)
        texts = texts + self._times.field("quarter").astype(str) if "Q" in form else texts
        months = calendar.months_since_1970(self._times.days)
        ordinals = self._times.days if name == "D" else months // _MONTHS_IN[name[0]]
        return _Periods(self._series, form, texts, ordinals)


add_methods(Calendar, _ROUNDINGS + _METHODS)


class _Periods(Traced):
    noun = "Series of periods (convert it with astype(str) or astype(int))"
    real_class = "pandas:Series"

    def __init__(self, series: Series, form: str, texts: Value, ordinals: Value) -> None:
        self._series, self._form, self._texts, self._ordinals = series.copy(), form, texts, ordinals

    def astype(self, dtype: Any) -> Any:
        if dtype in (int, "int", "int64", np.int64):
            return self._series._each(lambda c: Column.of(np.where(c.gaps(), NOT_A_TIME, self._ordinals)))
        if dtype not in (str, "str", "string"):
            refuse(f"converting periods to {dtype}")
        return self._series._each(lambda column: with_text(column, self._texts, dtype))

    def _operate(self, name: str, other: Any, reflected: bool) -> Any:
        if name != "sub" or reflected or not isinstance(other, _Periods) or other._form != self._form:
            refuse(f"this operation on a {self.noun}")
        counts = (self.astype(int) - other.astype(int)).where(self._series.notna() & other._series.notna(), 0)
        return _Offsets(counts, self._series.isna() | other._series.isna())


class _Offsets(Traced):
    """The differences of periods, which people count with ``.apply(lambda offset: offset.n)``."""

    noun = "difference of periods (count it with apply(lambda offset: offset.n))"
    real_class = "pandas:Series"

    def __init__(self, counts: Series, gaps: Series) -> None:
        self._counts, self._gaps = counts, gaps

    def apply(self, func: Any) -> Any:
        return self._counts.combine(
            self._gaps, lambda count, gap: callee(func)(pandas().NaT if gap else _Offset(count.item()))
        )

    map = apply


class _Offset(Traced):
    noun = "difference of two periods"
    real_class = "pandas.tseries.offsets:BaseOffset"

    def __init__(self, n: Any) -> None:
        self.n = n
