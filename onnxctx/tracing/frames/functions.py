"""pandas' own functions and constructors, as they act on stand-ins."""

from __future__ import annotations

import itertools
from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np

from onnxctx.tracing.arrays.array import TracedArray, to_array
from onnxctx.tracing.arrays.vectors import holds_scalars
from onnxctx.tracing.engine import paths
from onnxctx.tracing.engine.calling import callee
from onnxctx.tracing.engine.loops import become, gathered
from onnxctx.tracing.engine.replacements import REPLACEMENTS, replaces, replaces_method
from onnxctx.tracing.engine.symbolic import Traced, holds_traced, pandas, refuse, traced_in
from onnxctx.tracing.frames.applying import Row
from onnxctx.tracing.frames.elementwise import ExtensionArray
from onnxctx.tracing.frames.index import RowIndex
from onnxctx.tracing.frames.tables import DataFrame, Series, Table, new_table, series_of
from onnxctx.tracing.values.counts import BatchNumber
from onnxctx.tracing.values.lists import EachRow, fields_of
from onnxctx.tracing.values.lookups import by_edges
from onnxctx.tracing.values.numbers import Number, number
from onnxctx.tracing.values.scalars import Scalar

# Constructors


def _index_for(index: Any, items: list[Any]) -> RowIndex:
    """The index that was given, or that of the tables among the items, or a new one."""
    if isinstance(index, RowIndex):
        return index
    if index is not None:
        refuse("an index other than the rows' own", "Pass index=X.index.")
    indexes = [item._index for item in items if isinstance(item, Table)]
    if indexes and indexes[0].mask is not None and not all(own.has_rows_of(indexes[0]) for own in indexes):
        refuse("joining tables of different rows")
    return indexes[0] if indexes else RowIndex(paths.current().like, renumbered=True)


@replaces("pandas.DataFrame")
def _data_frame(data: Any = None, index: Any = None, columns: Any = None, dtype: Any = None, copy: Any = None) -> Any:
    data = callee(list)(data) if isinstance(data, EachRow) else data
    if isinstance(data, Table):
        table = data.to_frame() if data.ndim == 1 else data.copy(deep=bool(copy))
        if data.ndim == 1 and data.name is None and columns is not None:
            table = table.set_axis(columns, axis=1)
        table = table if index is None and columns is None else table.reindex(index=index, columns=columns)
    elif isinstance(data, dict) or (not holds_traced(data) and np.ndim(data) == 0):
        labels, fill = () if columns is None else columns, np.nan if data is None else data
        cells = data if isinstance(data, dict) else dict.fromkeys(labels, fill)
        table = DataFrame({}, _index_for(index, list(cells.values())))
        for label, item in cells.items():
            table[label] = gathered(item)
        table = table if columns is None else table.reindex(columns=columns)
    else:
        if not isinstance(data, Traced):
            refuse("a DataFrame of a list that does not have an item for each row")
        table = new_table(data, _index_for(index, []), columns)
        table = table.to_frame() if isinstance(table, Series) else table
        table = table._shares_with(data) if isinstance(data, TracedArray) and not copy else table
    return table if dtype is None else table.astype(dtype)


@replaces("pandas.Series")
def _series(data: Any = np.nan, index: Any = None, dtype: Any = None, name: Any = None, copy: Any = None) -> Any:
    if holds_scalars(data):
        values = fields_of(data) or dict(enumerate(data))
        return Row.of(
            values if index is None or isinstance(data, dict) else dict(zip(index, values.values(), strict=True))
        )
    data = callee(list)(data) if isinstance(data, EachRow) else data
    table = Series({}, _index_for(index, [data]))
    series = table._series(table._column(data), data.name if name is None and isinstance(data, Series) else name)
    if dtype is not None:
        return series.astype(dtype)
    return series._shares_with(data) if isinstance(data, TracedArray | Series) and not copy else series


def _as_stand_in(frame: Any, *given: Any) -> DataFrame:
    """The stand-in that takes the place of an empty real frame, once the code puts the rows into it."""
    if len(frame):
        refuse("writing the rows into a fixed table")
    table = DataFrame({}, _index_for(None, list(traced_in(given))))
    for label in frame.columns:
        table[label] = np.nan
    return table


@replaces_method("pandas.DataFrame", "__setitem__")
def _fill_empty_frame(frame: Any, key: Hashable, value: Any) -> None:
    table = _as_stand_in(frame, value)
    table[key] = value
    become(frame, table)


@replaces_method("pandas.DataFrame", "assign")
def _assign_to_empty_frame(frame: Any, **kwargs: Any) -> Any:
    return _as_stand_in(frame, kwargs).assign(**kwargs)


@replaces("pandas.Categorical")
def _categorical(values: Any, categories: Any = None, ordered: Any = None, dtype: Any = None) -> Any:
    dtype = pandas().CategoricalDtype(categories, bool(ordered)) if dtype is None else dtype
    return ExtensionArray(series_of(values).astype(dtype))


# Dummies and bins


@replaces("pandas.get_dummies")
def _get_dummies(
    data: Any,
    prefix: Any = None,
    prefix_sep: str = "_",
    dummy_na: bool = False,
    columns: Any = None,
    *,
    drop_first: bool = False,
    dtype: Any = None,
) -> Any:
    table = data if isinstance(data, DataFrame) else series_of(data).to_frame("")
    if columns is None or table is not data:
        columns = [
            k for k, c in table._columns.items() if table is not data or c.about_dtype(lambda own: own.kind == "O")
        ]
    prefixes = (
        [prefix[k] for k in columns] if isinstance(prefix, dict) else prefix if isinstance(prefix, list) else None
    )
    prefixes = prefixes or [prefix if prefix is not None or table is not data else k for k in columns]
    result, pending = table.drop(columns=columns), {}
    for label, own in zip(columns, prefixes, strict=True):
        series = table[label]
        if not series._only.listed:
            pending[label] = "" if own is None else f"{own}{prefix_sep}"
            continue
        levels = [*series._only.dtype.categories, *[np.nan] * dummy_na][drop_first:]
        names = pandas().get_dummies(series._only.example(), own, prefix_sep, dummy_na, drop_first=drop_first).columns
        for name, level in zip(names, levels, strict=True):
            result[name] = (series.isna() if level != level else series == level).astype(dtype or bool)
    if not pending:
        return result
    if drop_first or not all(table[label]._only.kind == "text" for label in pending):
        refuse("get_dummies on numbers or with drop_first, whose columns depend on the batch,", _LIST_THE_CATEGORIES)
    return _Dummies(result, {own: table[label] for label, own in pending.items()}, dummy_na, dtype or bool)


_LIST_THE_CATEGORIES = "List the categories first, as in pd.Categorical(x, categories)."


class _Dummies(Traced):
    """Its columns depend on the batch, until ``reindex`` names them."""

    noun = "result of get_dummies (fix its columns with reindex)"
    real_class = "pandas:DataFrame"

    def __init__(self, fixed: DataFrame, by_prefix: dict[str, Series], dummy_na: bool, dtype: Any) -> None:
        self._fixed, self._by_prefix, self._dummy_na, self._dtype = fixed, by_prefix, dummy_na, dtype

    def reindex(self, labels: Any = None, *, columns: Any = None, axis: Any = None, fill_value: Any = np.nan) -> Any:
        columns = labels if axis in (1, "columns") and columns is None else columns
        if fill_value != 0 or columns is None:
            refuse("get_dummies with a fill_value other than 0, which depends on the batch,")
        result = self._fixed.copy()
        for (prefix, series), name in itertools.product(self._by_prefix.items(), columns):
            if isinstance(name, str) and name.startswith(prefix) and name not in self._fixed._columns:
                hits = series.isin([name.removeprefix(prefix)])
                hits = hits | series.isna() if self._dummy_na and name == f"{prefix}nan" else hits
                result[name] = (hits | result[name].astype(bool) if name in result._columns else hits).astype(
                    self._dtype
                )
        return result.reindex(columns=columns, fill_value=0)


@replaces("pandas.cut")
def _cut(
    x: Any,
    bins: Any,
    right: bool = True,
    labels: Any = None,
    *,
    precision: int = 3,
    include_lowest: bool = False,
    duplicates: str = "raise",
    ordered: bool = True,
) -> Any:
    if holds_traced(bins) or np.ndim(bins) != 1:
        refuse("cut with edges that depend on the rows", "Learn the edges in fit.")
    options = {"precision": precision, "include_lowest": include_lowest, "duplicates": duplicates, "ordered": ordered}
    edges = np.concatenate([bins.left, bins.right]) if isinstance(bins, pandas().IntervalIndex) else bins
    result = series_of(x)._each(
        lambda c: by_edges(c, edges, lambda series: pandas().cut(series, bins, right, labels, **options))
    )
    return result if isinstance(x, Table) else result.values if labels is False else ExtensionArray(result)


def _is_missing(obj: Any) -> Any:
    if isinstance(obj, Scalar):
        return number(obj.column.gaps()) if isinstance(obj, Number) and obj.matrix.dtype.kind == "f" else False
    if isinstance(obj, BatchNumber):
        return np.isnan(obj)
    return obj.isna() if isinstance(obj, Table | Row) else to_array(new_table(obj).isna()).copy()


def _is_present(obj: Any) -> Any:
    missing = _is_missing(obj)
    return not missing if isinstance(missing, bool) else missing ^ True


REPLACEMENTS["pandas.isna"] = REPLACEMENTS["pandas.isnull"] = _is_missing
REPLACEMENTS["pandas.notna"] = REPLACEMENTS["pandas.notnull"] = _is_present


def _about_dtype(test: str, arr_or_dtype: Any) -> Any:
    column = series_of(arr_or_dtype)._only
    ask = getattr(pandas().api.types, test)
    if test == "is_string_dtype" and column.dtype.kind == "O":  # this one looks at the values
        return column.kind == "text" and (column.dtype != object or not paths.decide_any(column.gaps()))
    return column.about_dtype(ask)


_NUMBER_TESTS = ("numeric", "float", "integer", "bool")
_TIME_TESTS = ("datetime64_any", "datetime64", "timedelta64")
for _name in (*_NUMBER_TESTS, *_TIME_TESTS, "object", "string", "categorical", "extension_array"):
    REPLACEMENTS[f"pandas.api.types.is_{_name}_dtype"] = partial(_about_dtype, f"is_{_name}_dtype")
REPLACEMENTS["pandas.api.types.is_list_like"] = lambda obj: (
    not (obj.is_scalar and obj.column.kind != "list") if isinstance(obj, Traced) else True
)
REPLACEMENTS["pandas.api.types.is_number"] = lambda obj: isinstance(obj, Number | BatchNumber)
