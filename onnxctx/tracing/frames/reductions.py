"""Sums, extremes and the like: along each row, or over the whole batch."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from onnxctx.array import Value, take
from onnxctx.tracing.arrays.array import TracedArray
from onnxctx.tracing.arrays.protocols import computed
from onnxctx.tracing.engine import paths
from onnxctx.tracing.engine.exceptions import asking_the_library
from onnxctx.tracing.engine.symbolic import Traced, is_pandas_3, pandas, provides, refuse
from onnxctx.tracing.frames.labels import is_columns
from onnxctx.tracing.frames.tables import DataFrame, PerColumn, Series, Table
from onnxctx.tracing.values.columns import (
    BOOL,
    FLOAT64,
    INT64,
    Column,
    any_of,
    held_dtype,
    is_nullable,
    require_certain_dtype,
)
from onnxctx.tracing.values.counts import BatchNumber, NullableSummary, Tally
from onnxctx.tracing.values.lookups import from_table
from onnxctx.tracing.values.replacing import put


def _nanprod(values: Any, axis: Any = None) -> Any:
    return np.prod(np.where(np.isnan(values), values.dtype.type(1), values), axis)


# pandas skips missing values.
_SKIPPING: dict[str, Any] = {"sum": np.nansum, "prod": _nanprod, "mean": np.nanmean, "min": np.nanmin, "max": np.nanmax}
_SKIPPING |= {"median": np.nanmedian, "std": np.nanstd, "var": np.nanvar}
_KEEPING_INTEGERS = ("sum", "prod", "min", "max")


def _example(table: Table, wide: bool = False) -> Any:
    return pandas().concat([column.example(wide) for column in table._columns.values()], axis=1, ignore_index=True)


def _numbers(table: Table, numeric_only: bool, use: str) -> Table:
    table = table.select_dtypes(["number", "bool"], "timedelta") if numeric_only and table.ndim == 2 else table
    if not table._columns or any(c.kind != "number" or c.categorical for c in table._columns.values()):
        refuse(f"{use} of columns that are not all numbers")
    require_certain_dtype(use, *table._columns.values())
    with table._rows():
        for column in [column for column in table._columns.values() if column.absent is not None]:
            paths.reject(np.isnan(column.matrix) & ~column.gaps(), f"{use} meets a NaN that is not a missing value")
    return table


def _kinds(table: Table) -> set[str]:
    return {column.kind for column in table._columns.values()}


def _matrix(table: Table) -> Value:
    return np.concatenate([column.matrix for column in table._columns.values()], axis=1)


def _along_rows(table: Table, values: Any, ask: Callable[[Any], Any]) -> Series:
    """A Series of these values, with the dtype that ``ask(frame)`` has in pandas."""
    with asking_the_library():
        dtype = ask(_example(table)).dtype
    widens = any_of(*(column.widens for column in table._columns.values()))
    if widens is not None and is_nullable(dtype):
        return _along_rows(table._each(Column.settled), values, ask)
    if widens is not None and dtype.kind in "iub" and not is_nullable(dtype):
        return table._series(replace(Column.of(values.astype(FLOAT64), dtype), widens=widens))
    return table._series(Column.of(values.astype(held_dtype(dtype)), dtype))


def _over_the_batch(table: Table, function: Callable[[Column], Any]) -> Any:
    numbers = {label: function(column) for label, column in table._columns.items()}
    return next(iter(numbers.values())) if table.ndim == 1 else PerColumn(numbers)


def _summary(name: str, function: Callable[..., Any], table: Table, column: Column, **options: Any) -> Any:
    """A numpy function of a column's values, with NaN in the rows that the table lacks."""
    mask = table._index.mask
    values = column.matrix if mask is None else np.where(mask, column.matrix, np.nan)
    result = computed(name, function, TracedArray(values[:, 0]), **options)
    return NullableSummary(result.value) if column.nullable else result


def _require_median(table: Table) -> None:
    """Before version 3, pandas finds no median in a batch that has booleans beside floats."""
    try:
        pandas().DataFrame({"flag": [True], "number": [0.5]}).median(axis=1)
    except TypeError:
        columns = table._columns.values()
        floats = any(column.dtype.kind != "b" and column.wide_dtype.kind not in "iu" for column in columns)
        if floats and any(column.dtype.kind == "b" or column.narrower for column in columns):
            refuse("a median of booleans beside floats", "Convert them with astype(float) first.")


def _holds_integers(table: Table, column: Column) -> bool:
    """Whether a Series that is held as floats has an integer dtype in this batch, and a value that is not missing."""
    if table.ndim == 2 or column.dtype.kind != "i" or column.x.dtype.kind != "f":
        return False
    return column.settled().dtype.kind == "i" and paths.decide_any(_among_rows(table, ~column.gaps()))


def _reduction(name: str) -> Callable[..., Any]:
    def method(self: Table, axis: Any = 0, skipna: bool = True, numeric_only: bool = False, **options: Any) -> Any:
        if unknown := options.keys() - {"std": {"ddof"}, "var": {"ddof"}, "sum": {"min_count"}}.get(name, set()):
            refuse(f"`{name}` with {', '.join(sorted(unknown))}=")
        if name in ("min", "max") and is_columns(axis) and skipna and _kinds(self) <= {"time"}:
            return _extreme_time(self, np.less if name == "min" else np.greater)
        table, least = _numbers(self, numeric_only, name), options.pop("min_count", 0)
        if name == "median":
            _require_median(table)
        function = _SKIPPING[name] if skipna else getattr(np, name)
        options = {"ddof": 1, **options} if name in ("std", "var") else options
        if is_columns(axis):
            matrix = _matrix(table)
            values = function(matrix.astype(INT64) if matrix.dtype == BOOL else matrix, axis=1, **options)
            values = np.where((matrix == matrix).sum(axis=1) < least, np.nan, values) if least else values
            given = {"min_count": least} if least else {}
            return _along_rows(table, values, operator.methodcaller(name, axis=1, skipna=skipna, **given))
        if least or (axis is None and table.ndim == 2) or (not skipna and table._index.mask is not None):
            refuse(f"this use of {name} over the batch")

        def of_column(column: Column) -> Any:
            if name == "sum" and column.x.dtype == BOOL:
                return Tally(_among_rows(table, column.matrix), "count")
            result = _summary(name, function, table, column, **options)
            return result.astype(INT64) if name in _KEEPING_INTEGERS and _holds_integers(table, column) else result

        return _over_the_batch(table, of_column)

    method.__name__ = name
    return method


for _name in _SKIPPING:
    setattr(Table, _name, _reduction(_name))


def _extreme_time(table: Table, better: np.ufunc) -> Series:
    def of_two(best: Series, other: Series) -> Series:
        return best._each(lambda a, b, wins: put(a, wins.matrix | a.gaps(), b), other, better(other, best))  # type: ignore[no-any-return]

    if len({column.dtype for column in table._columns.values()}) > 1:
        refuse("the extreme of times of different dtypes")
    return reduce(of_two, [table._series(column) for column in table._columns.values()])


def _among_rows(table: Table, flags: Value) -> Value:
    return flags if table._index.mask is None else flags & table._index.mask


def _truth_test(name: str) -> Callable[..., Any]:
    def method(self: Table, axis: Any = 0) -> Any:
        table = _numbers(self, False, name)

        def deciding(column: Column) -> Value:
            """The values that make ``any`` true, or ``all`` false."""
            flags = column.matrix.astype(bool)
            return ~flags if name == "all" else flags & ~column.gaps() if column.may_have_gaps else flags

        if is_columns(axis):
            found = reduce(operator.or_, map(deciding, table._columns.values()))
            with asking_the_library():
                dtype = getattr(_example(table), name)(axis=1).dtype
            return table._series(Column.of((~found if name == "all" else found).astype(held_dtype(dtype)), dtype))
        tallies = _over_the_batch(
            table, lambda c: Tally(_among_rows(table, deciding(c)), "none" if name == "all" else "any")
        )
        return getattr(tallies, name)() if axis is None else tallies

    method.__name__ = name
    return method


for _name in ("any", "all"):
    setattr(Table, _name, _truth_test(_name))


@provides(Table, "count")
def _count(self: Table, axis: Any = 0) -> Any:
    return self.notna().sum(axis)


@provides(Series, "hasnans", attribute=True)
def _has_missing_values(self: Series) -> Any:
    return self.isna().any()


@provides(DataFrame, "nunique")
def _count_distinct(self: DataFrame, axis: Any = 0) -> Any:
    if not is_columns(axis) or len(_kinds(self)) != 1:
        refuse("nunique over the batch, or over columns of different kinds,")
    values = _matrix(self)
    repeats = ((values[:, :, None] == values[:, None, :]) & np.tri(values.width, k=-1, dtype=bool)).any(axis=2)
    return self._series(Column.of((~repeats & ~_matrix(self.isna())).sum(axis=1)))


@provides(Table, "quantile")
def _quantile(self: Table, q: Any = 0.5, axis: Any = 0, numeric_only: bool = False) -> Any:
    table = _numbers(self, numeric_only, "quantile")
    if np.ndim(q):
        refuse("quantile with several levels", "Call it once for each.")
    if is_columns(axis):
        result = _along_rows(
            table, np.nanquantile(_matrix(table), q, axis=1), lambda frame: frame.quantile(0.3, axis=1)
        )
        return result.rename(q)
    return _over_the_batch(table, lambda column: _summary("nanquantile", np.nanquantile, table, column, q=q))


def _label_of_extreme(name: str) -> Callable[..., Any]:
    def method(self: DataFrame, axis: Any = 0, skipna: bool = True, numeric_only: bool = False) -> Any:
        if not is_columns(axis) or not skipna:
            refuse(f"{name} over the batch, or with skipna=False,")
        table = _numbers(self, numeric_only, name)
        values, labels = _matrix(table), list(table._columns)
        gaps, floats = np.isnan(values), values.dtype.kind == "f"
        ranked = np.where(gaps, -np.inf if name == "idxmax" else np.inf, values) if floats else values
        code = (np.argmax if name == "idxmax" else np.argmin)(ranked, axis=1, keepdims=True)
        with table._rows():
            if floats and is_pandas_3():
                paths.raise_where(gaps.all(axis=1, keepdims=True), ValueError("Encountered all NA values"))
            elif floats:
                code, labels = np.where(gaps.all(axis=1, keepdims=True), len(labels), code), [*labels, np.nan]
            return table._series(from_table(labels, code, table.columns.dtype))

    method.__name__ = name
    return method


for _name in ("idxmax", "idxmin"):
    setattr(DataFrame, _name, _label_of_extreme(_name))


def _running(name: str, step: np.ufunc) -> Callable[..., Any]:
    def method(self: Table, axis: Any = 0) -> Any:
        table = _numbers(self, False, name)
        if any(not isinstance(c.dtype, np.dtype) or c.dtype.kind not in "if" for c in table._columns.values()):
            refuse(f"{name} of columns that are not plain numbers")
        if not is_columns(axis):
            table._index.require_all_rows(f"{name} over")
            if name != "cumsum":
                refuse(f"{name} over the batch")
            return table._each(
                lambda c: c.with_values(
                    _skipping(c.matrix, lambda v: computed(name, np.cumsum, TracedArray(v), 0).value)
                )
            )
        values, totals = _matrix(table), list[Any]()
        neutral = {"cumsum": 0, "cumprod": 1, "cummax": -np.inf, "cummin": np.inf}[name]
        for position in range(values.width):
            own = take(values, [position], 1)
            own = np.where(np.isnan(own), neutral, own) if own.dtype.kind == "f" else own
            totals.append(step(totals[-1], own) if totals else own)
        dtype = np.result_type(*(column.dtype for column in table._columns.values()))
        widens = any_of(*(column.widens for column in table._columns.values())) if dtype.kind == "i" else None
        results = (
            np.where(c.gaps(), np.nan, t) if c.may_have_gaps else t
            for c, t in zip(table._columns.values(), totals, strict=True)
        )
        return table._with(
            {k: replace(Column.of(v, dtype), widens=widens) for k, v in zip(table._columns, results, strict=True)}
        )

    method.__name__ = name
    return method


def _skipping(values: Value, function: Callable[[Value], Value]) -> Value:
    if values.dtype.kind != "f":
        return function(values)
    return np.where(np.isnan(values), np.nan, function(np.where(np.isnan(values), 0, values)))


for _name, _step in {"cumsum": np.add, "cumprod": np.multiply, "cummax": np.maximum, "cummin": np.minimum}.items():
    setattr(Table, _name, _running(_name, _step))


def _filling_along_rows(backwards: bool) -> Callable[..., Any]:
    def fill(self: DataFrame, *, axis: Any = 0) -> Any:
        if not is_columns(axis) or len({column.dtype for column in self._columns.values()}) != 1:
            refuse("filling from other rows, or across columns of different dtypes,")
        result, last = self.copy(), None
        for label in reversed(self._columns) if backwards else self._columns:
            result[label] = last = result[label] if last is None else result[label].fillna(last)
        return result

    return fill


provides(DataFrame, "ffill")(_filling_along_rows(False))
provides(DataFrame, "bfill")(_filling_along_rows(True))


@provides(DataFrame, "diff")
def _diff(self: DataFrame, periods: int = 1, axis: Any = 0) -> Any:
    if not is_columns(axis):
        refuse("diff between rows")
    table, labels = _numbers(self, False, "diff"), list(self._columns)
    earlier = {label: labels[i - periods] for i, label in enumerate(labels) if 0 <= i - periods < len(labels)}
    gap = Column.constant(self._like, np.nan)
    return self._with({k: (table[k] - table[earlier[k]])._only if k in earlier else gap for k in labels})


# Summaries of the batch


def _joined_tallies(summary: PerColumn, name: str) -> Any:
    numbers = list(summary.numbers.values())
    meanings = {getattr(number, "meaning", None) for number in numbers}
    if meanings == {"count"} and name == "sum":
        return Tally(np.concatenate([number.flags for number in numbers], axis=1), "count")
    if (name == "any" and meanings <= {"any", "count"}) or (name == "all" and meanings == {"none"}):
        return Tally(reduce(np.logical_or, [number.flags for number in numbers]), "any" if name == "any" else "none")
    return computed(name, _SKIPPING.get(name) or getattr(np, name), summary._array())


for _name in ("any", "all", "sum", "min", "max", "mean"):
    setattr(PerColumn, _name, lambda self, _name=_name: _joined_tallies(self, _name))


@provides(PerColumn, "_array", "to_numpy")
def _summary_as_array(self: PerColumn) -> TracedArray:
    return TracedArray(np.stack([number.value for number in self.numbers.values()]))


provides(PerColumn, "values", attribute=True)(_summary_as_array)


@provides(PerColumn, "_operate")
def _operate_on_summary(self: PerColumn, name: str, other: Any, reflected: bool) -> Any:
    if isinstance(other, Table):
        return (
            other._operate(name, self, not reflected) if not name.startswith(("l", "g")) else refuse("this comparison")
        )
    if isinstance(other, PerColumn) and list(other.numbers) == list(self.numbers):
        return PerColumn({k: v._operate(name, other.numbers[k], reflected) for k, v in self.numbers.items()})
    if (isinstance(other, Traced) and not isinstance(other, BatchNumber)) or np.ndim(other):
        refuse(f"this operation on a {self.noun}")
    return PerColumn({label: number._operate(name, other, reflected) for label, number in self.numbers.items()})
