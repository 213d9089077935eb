"""``merge`` and ``join``: with a fixed table, in which each key comes once, or side by side with the same rows."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from onnxctx.array import Value
from onnxctx.tracing.engine import paths
from onnxctx.tracing.engine.exceptions import asking_the_library
from onnxctx.tracing.engine.replacements import METHOD_REPLACEMENTS, replaces, replaces_method
from onnxctx.tracing.engine.symbolic import Traced, holds_traced, pandas, provides, refuse
from onnxctx.tracing.frames.index import RowIndex
from onnxctx.tracing.frames.tables import DataFrame, Series, Table, distinct, series_of
from onnxctx.tracing.values.casting import without_categories
from onnxctx.tracing.values.columns import Column
from onnxctx.tracing.values.lookups import from_table, is_time_label, lookup_once, refuse_text_among_times, tabulated

_NEEDS_LEFT = 'Put the rows on the left, and pass how="left".'


def _listed(labels: Any) -> list[Hashable]:
    return list(labels) if isinstance(labels, list | tuple | pandas().Index) else [labels]


def matching_rows(keys: Sequence[Column], table: Any) -> Value:
    """For each row, the row of ``table`` that holds its keys, or the table's length. pandas does the matching."""
    if table.duplicated().any():
        refuse("a join with a table that has a key twice, which would repeat rows,", "Drop the duplicates in fit.")
    code: Any = None
    own = np.zeros(len(table), dtype=np.int64)
    for column, (_, values) in zip(keys, table.items(), strict=True):
        places, levels = pandas().factorize(values, use_na_sentinel=False)
        numbered = pandas().DataFrame({"key": levels, "place": np.arange(len(levels))})

        def place_of(series: Any, numbered: Any = numbered) -> Any:
            found = series.to_frame("key").merge(numbered, how="left", on="key")["place"]
            return found.fillna(len(numbered)).astype(np.int64)

        place = tabulated(column, levels, place_of).matrix
        code = place if code is None else code * (len(levels) + 1) + place
        own = own * (len(levels) + 1) + places
    return code if len(keys) == 1 else lookup_once(code, own, np.arange(len(table)), len(table))


def fetched(values: Any, rows: Value) -> Column:
    """A fixed column at these rows. One past its end is a missing value."""
    return from_table([*values.astype(object), np.nan], rows, values.dtype)


@provides(DataFrame, "merge")
@replaces("pandas.merge")
def _merge(
    left: Any,
    right: Any,
    how: str = "inner",
    on: Any = None,
    left_on: Any = None,
    right_on: Any = None,
    left_index: bool = False,
    right_index: bool = False,
    sort: bool = False,
    suffixes: Any = ("_x", "_y"),
    *,
    copy: Any = None,
    validate: Any = None,
) -> Any:
    if isinstance(left, DataFrame) and isinstance(right, Table) and left_index and right_index:
        return _side_by_side(left, [right], *suffixes)
    if holds_traced([right, on, left_on]) or not isinstance(left, DataFrame):
        refuse("a merge with a table that comes from the batch", f"Learn the table in fit. {_NEEDS_LEFT}")
    if how not in ("left", "inner") or left_index or sort or validate in ("1:1", "1:m", "one_to_one", "one_to_many"):
        refuse("a merge that adds or reorders rows, or that reads their index,", _NEEDS_LEFT)
    left._index.require_all_rows("a merge of")
    right = right.to_frame() if right.ndim == 1 else right
    shared = [label for label in left._columns if label in right.columns] if on is None else _listed(on)
    left_keys = shared if left_on is None else _listed(left_on)
    right_keys = shared if right_on is None else _listed(right_on)
    with asking_the_library():
        outline = pandas().DataFrame(
            {k: (c if c.listed else without_categories(c)).example()[:0] for k, c in left._columns.items()}
        )
        labels = outline.merge(
            right[:0], how, on, left_on, right_on, right_index=right_index, suffixes=suffixes
        ).columns
        keys = (
            right.index.to_frame(index=False)
            if right_index
            else right.reset_index(drop=set(right_keys) <= set(right))[right_keys]
        )
    rows = matching_rows([left._get_column(label) for label in left_keys], keys)
    if how == "inner":
        paths.reject(rows == len(right), "an inner merge drops a row whose key is not in the table")
    merged = [] if right_index else [own for key, own in zip(left_keys, right_keys, strict=True) if key == own]
    columns = [
        *left._columns.values(),
        *(fetched(values, rows) for label, values in right.items() if label not in merged),
    ]
    if len(labels) != len(columns):
        refuse("this form of merge")
    return DataFrame(
        distinct(zip(labels, columns, strict=True)), left._index if right_index else RowIndex(left._like, True)
    )


@replaces_method("pandas.DataFrame", "merge", "join")
def _with_the_rows_on_the_right(table: Any, *args: Any, **options: Any) -> Any:
    refuse("a merge with the rows on the right", _NEEDS_LEFT)


@provides(DataFrame, "join")
def _join(
    self: DataFrame,
    other: Any,
    on: Any = None,
    how: str = "left",
    lsuffix: str = "",
    rsuffix: str = "",
    *,
    validate: Any = None,
) -> Any:
    if on is not None:
        return _merge(self, other, how, left_on=on, right_index=True, suffixes=(lsuffix, rsuffix), validate=validate)
    return _side_by_side(self, other if isinstance(other, list) else [other], lsuffix, rsuffix)


def _side_by_side(left: DataFrame, others: list[Any], *suffixes: str) -> DataFrame:
    if not all(isinstance(other, Table) for other in others):
        refuse("joining a fixed table by the rows' index", "Join it on a column, with on=.")
    right = concatenated(others)
    with asking_the_library():
        labels = left._outline().join(right._outline(), lsuffix=suffixes[0], rsuffix=suffixes[1]).columns
    return left._frame(distinct(zip(labels, [*left._columns.values(), *left._own(right).values()], strict=True)))


def concatenated(parts: Sequence[Any]) -> DataFrame:
    """``pd.concat(parts, axis=1)``."""
    parts = [part for part in parts if isinstance(part, Traced) or (part is not None and part.shape != (0, 0))]
    if not all(isinstance(part, Table) for part in parts):
        refuse("joining the rows with a fixed table by their index", "Join it on a column, with merge.")
    first = next((part for part in parts if part._index.mask is None), parts[0])
    if not all(part._index.has_rows_of(first._index) for part in parts) and first is not parts[0]:
        refuse("joining tables of different rows")
    unnamed = iter(range(len(parts)))
    pairs = [(next(unnamed) if k is None else k, c) for part in parts for k, c in first._own(part).items()]
    return first._frame(distinct(pairs))  # type: ignore[no-any-return]


@replaces("pandas.concat")
def _concat(
    objs: Any,
    *,
    axis: Any = 0,
    join: str = "outer",
    ignore_index: bool = False,
    keys: Any = None,
    sort: Any = False,
    copy: Any = None,
) -> Any:
    if axis not in (1, "columns"):
        refuse("concat along the rows", "A model answers for each row in its place. Assign with .loc[mask].")
    keys, parts = (list(objs), list(objs.values())) if isinstance(objs, dict) else (keys, list(objs))
    if keys is not None and not all(isinstance(part, Series) for part in parts):
        refuse("concat of DataFrames with keys, which makes columns of several levels,")
    has_some_rows = any(isinstance(part, Table) and part._index.mask is not None for part in parts)
    if sort is True or (join != "outer" and has_some_rows):
        refuse("concat that sorts or drops rows")
    if ignore_index:
        parts = [part._frame({(i, k): c for k, c in part._columns.items()}) for i, part in enumerate(parts)]
    result = concatenated(parts if keys is None else [part.rename(key) for key, part in zip(keys, parts, strict=True)])
    return result.set_axis(range(len(result._columns)), axis=1) if ignore_index else result


def _rows_of_fixed_table(table: Any, key: Any, strict: bool) -> Any:
    """``table.loc[column]`` and ``table.reindex(column)``. Its index holds the keys, so only its values serve."""
    series = series_of(key)
    if series._only.kind == "text" and any(map(is_time_label, table.index)):
        refuse_text_among_times()
    rows = matching_rows([series._only], table.index.to_frame(index=False))
    if strict:
        paths.raise_where(rows == len(table), KeyError("a value is not in an index"))
    frame = table.to_frame(table.name) if table.ndim == 1 else table
    columns = {label: fetched(values, rows) for label, values in frame.items()}
    return _Looked(series._with(columns) if table.ndim == 1 else series._frame(columns))


@replaces_method("pandas.Series", "reindex")
@replaces_method("pandas.DataFrame", "reindex")
def _reindexed(table: Any, index: Any) -> Any:
    return _rows_of_fixed_table(table, index, strict=False)


def _by_many_keys(by_one_key: Any) -> Any:
    def locate(owner: Any, key: Any) -> Any:
        table, (rows, *columns) = getattr(owner, "obj", owner), key if isinstance(key, tuple) else (key,)
        if not isinstance(rows, Traced) or rows.is_scalar:
            return by_one_key(owner, key)
        return _rows_of_fixed_table(table.loc[:, columns[0]] if columns else table, rows, strict=True)

    return locate


for _cls in ("pandas.Series", "pandas.core.indexing._LocIndexer"):
    METHOD_REPLACEMENTS[_cls, "__getitem__"] = _by_many_keys(METHOD_REPLACEMENTS[_cls, "__getitem__"])


class _Looked(Traced):
    noun = "fixed table that is indexed by the rows (take its .to_numpy())"

    def __init__(self, table: Table) -> None:
        self._table = table

    def imitates(self) -> type:
        return self._table.imitates()

    def _array(self) -> Any:
        return self._table._array()

    def to_numpy(self, dtype: Any = None) -> Any:
        return self._table.to_numpy(dtype)

    @property
    def values(self) -> Any:
        return self._table.values

    def fillna(self, value: Any) -> _Looked:
        return _Looked(self._table.fillna(value))

    def reset_index(self, *, drop: bool = False) -> Any:
        return self._table.reset_index(drop=drop)

    def set_axis(self, labels: Any) -> Any:
        return self._table.set_axis(labels)

    def __getitem__(self, key: Any) -> _Looked:
        return _Looked(self._table[key]) if self._table.ndim == 2 and not holds_traced(key) else refuse("this index")
