"""The methods that choose, rename and add columns. pandas itself works out the labels, on a frame without rows."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

from onnxctx.tracing.engine import paths
from onnxctx.tracing.engine.exceptions import asking_the_library, genuine
from onnxctx.tracing.engine.symbolic import Traced, holds_traced, pandas, provides, refuse
from onnxctx.tracing.frames.index import RowIndex
from onnxctx.tracing.frames.tables import DataFrame, Series, Table, distinct, in_place_option
from onnxctx.tracing.values.columns import Column
from onnxctx.tracing.values.lookups import tabulated


def is_columns(axis: Any) -> bool:
    return axis in (1, "columns")


def _labels_after(table: DataFrame, operation: Callable[[Any], Any]) -> Any:
    with asking_the_library():
        return operation(table._outline()).columns


def _relabelled(table: DataFrame, operation: Callable[[Any], Any]) -> Any:
    return table._with(distinct(zip(_labels_after(table, operation), table._columns.values(), strict=True)))


@provides(DataFrame, "dtypes", attribute=True)
def _dtypes(self: DataFrame) -> Any:
    return pandas().Series([column.settled().dtype for column in self._columns.values()], self.columns, object)


@provides(DataFrame, "select_dtypes")
def _select_dtypes(self: DataFrame, include: Any = None, exclude: Any = None) -> Any:
    known: dict[Any, bool] = {}

    def is_chosen(dtype: Any) -> bool:
        if dtype not in known:
            with asking_the_library():
                known[dtype] = pandas().Series([], dtype=dtype).to_frame().select_dtypes(include, exclude).shape[1] > 0
        return known[dtype]

    return self[[label for label, column in self._columns.items() if column.about_dtype(is_chosen)]]


@provides(DataFrame, "keys")
def _keys(self: DataFrame) -> Any:
    return self.columns


@provides(DataFrame, "items")
def _items(self: DataFrame) -> Iterator[tuple[Hashable, Series]]:
    return iter([(label, self[label]) for label in self._columns])


@provides(DataFrame, "get")
def _get(self: DataFrame, key: Any, default: Any = None) -> Any:
    return self[key] if all(label in self._columns for label in (key if isinstance(key, list) else [key])) else default


@provides(DataFrame, "pop")
def _pop(self: DataFrame, item: Hashable) -> Series:
    series = self._series(self._get_column(item), item)
    del self[item]
    return series


@provides(DataFrame, "insert")
def _insert(self: DataFrame, loc: int, column: Hashable, value: Any) -> None:
    pairs = list(self._columns.items())
    if column in self._columns or not 0 <= loc <= len(pairs):
        raise genuine(ValueError(f"cannot insert {column}"))
    self._columns = dict([*pairs[:loc], (column, self._column(value)), *pairs[loc:]])


@provides(DataFrame, "assign")
def _assign(self: DataFrame, **kwargs: Any) -> Any:
    result = self.copy()
    for label, value in kwargs.items():
        result[label] = result._evaluated(value)
    return result


@provides(DataFrame, "drop")
@in_place_option
def _drop(self: DataFrame, labels: Any = None, axis: Any = 0, *, columns: Any = None, errors: str = "raise") -> Any:
    if columns is None and not is_columns(axis):
        refuse("dropping rows", "A model answers for every row. Drop them before the pipeline.")
    chosen = labels if columns is None else columns
    return self[_labels_after(self, lambda outline: outline.drop(columns=chosen, errors=errors))]


@provides(DataFrame, "filter")
def _filter(self: DataFrame, items: Any = None, like: Any = None, regex: Any = None, axis: Any = 1) -> Any:
    if not is_columns(axis):
        refuse("filtering rows by their labels")
    return self[_labels_after(self, lambda outline: outline.filter(items, like, regex))]


@provides(Table, "reindex")
def _reindex(
    self: Any, labels: Any = None, *, index: Any = None, columns: Any = None, axis: Any = 0, fill_value: Any = np.nan
) -> Any:
    index, columns = (index, labels) if is_columns(axis) else (index if labels is None else labels, columns)
    if index is not None:
        if not isinstance(index, RowIndex) or (self._index.mask is not None and fill_value == fill_value):
            refuse("reindexing by anything but the rows' own index")
        self = type(self)(DataFrame({}, index)._own(self), index)
    if columns is None:
        return self.copy()
    return self._with(distinct((k, self._columns.get(k) or Column.constant(self._like, fill_value)) for k in columns))


@provides(DataFrame, "rename")
@in_place_option
def _rename(self: DataFrame, mapper: Any = None, *, columns: Any = None, axis: Any = 0, errors: str = "ignore") -> Any:
    if columns is None and not is_columns(axis):
        refuse("renaming rows")
    return _relabelled(
        self, lambda outline: outline.rename(columns=mapper if columns is None else columns, errors=errors)
    )


@provides(Series, "rename")
@in_place_option
def _rename_series(self: Series, index: Any = None) -> Series:
    if callable(index) or hasattr(index, "keys"):
        refuse("renaming rows")
    return self._series(self._only, index)


provides(DataFrame, "add_prefix")(lambda self, prefix: _relabelled(self, lambda outline: outline.add_prefix(prefix)))
provides(DataFrame, "add_suffix")(lambda self, suffix: _relabelled(self, lambda outline: outline.add_suffix(suffix)))


@provides(Table, "set_axis")
def _set_axis(self: Table, labels: Any, *, axis: Any = 0) -> Any:
    result = self.copy()
    setattr(result, "columns" if is_columns(axis) else "index", labels)
    return result


@provides(DataFrame, "set_index")
@in_place_option
def _set_index(self: DataFrame, keys: Any) -> Any:
    return self.set_axis(keys)


@provides(DataFrame, "sort_index")
@in_place_option
def _sort_index(self: DataFrame, *, axis: Any = 0, ascending: bool = True) -> Any:
    if not is_columns(axis):
        refuse("sorting the rows")
    return self[_labels_after(self, lambda outline: outline.sort_index(axis=1, ascending=ascending))]


@provides(Table, "reset_index")
@in_place_option
def _reset_index(self: Table, *, drop: bool = False) -> Any:
    if not drop:
        refuse("reset_index without drop=True, which reads the index,")
    self._index.require_all_rows("renumbering")
    return type(self)(self._columns, RowIndex(self._like, renumbered=True))


@provides(DataFrame, "squeeze")
def _squeeze(self: DataFrame, axis: Any = None) -> Any:
    if not is_columns(axis):
        refuse("squeeze without axis=1, which treats a single row differently,")
    return self[next(iter(self._columns))] if len(self._columns) == 1 else self.copy()


@provides(Series, "to_frame")
def _to_frame(self: Series, name: Hashable = None) -> Any:
    return self._frame({next(n for n in (name, self.name, 0) if n is not None): self._only})._shares_with(self)


@provides(Series, "cat", attribute=True)
class Categories(Traced):
    """``.cat``, where the code itself lists the categories. Otherwise each batch has its own."""

    noun = "categorical column"

    def __init__(self, series: Series) -> None:
        if not series._only.categorical:
            raise genuine(AttributeError("Can only use .cat accessor with a 'category' dtype"))
        self._series = series

    def imitates(self) -> type:
        return type(self._series._only.example().cat)

    def _listed(self, use: str) -> Column:
        if not self._series._only.listed:
            refuse(f"{use} of categories that depend on the batch", "List them, as in pd.Categorical(x, categories).")
        return self._series._only

    def _changed(self, name: str, *args: Any, **options: Any) -> Any:
        column = self._listed(f".cat.{name}")
        if holds_traced([args, options]):
            refuse("categories that come from the rows")
        return self._series._each(
            lambda _: tabulated(column, (), lambda series: getattr(series.cat, name)(*args, **options))
        )

    @property
    def categories(self) -> Any:
        return self._listed(".cat.categories").dtype.categories

    @property
    def codes(self) -> Any:
        return self._series._series(tabulated(self._listed(".cat.codes"), (), lambda series: series.cat.codes))

    def set_categories(self, new_categories: Any, ordered: Any = None) -> Any:
        ordered = self._series._only.dtype.ordered if ordered is None else ordered
        return self._series.astype(pandas().CategoricalDtype(new_categories, ordered))

    def add_categories(self, new_categories: Any) -> Any:
        column = self._series._only
        if column.listed or not len(column.dtype.categories):
            return self._changed("add_categories", new_categories)
        with asking_the_library():
            dtype = column.example().cat.add_categories(new_categories).dtype
        added = dtype.categories.difference(column.dtype.categories, sort=False)
        with self._series._rows():  # a row that holds one of them shows that its batch has that category already
            error = ValueError("new categories must not include old categories")
            paths.raise_where(self._series.isin(list(added))._only.matrix, error)
        return self._series._each(lambda _: Column(column.x, dtype))

    def remove_categories(self, removals: Any) -> Any:
        return self._changed("remove_categories", removals)

    def rename_categories(self, new_categories: Any) -> Any:
        return self._changed("rename_categories", new_categories)

    def reorder_categories(self, new_categories: Any, ordered: Any = None) -> Any:
        return self._changed("reorder_categories", new_categories, ordered=ordered)

    def as_ordered(self) -> Any:
        return self._changed("as_ordered")
