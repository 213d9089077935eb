"""The stand-ins for a pandas Series and DataFrame: their columns, how they line up, and what memory they share."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial, wraps
from inspect import Parameter, signature
from typing import Any

import numpy as np

from onnxctx.array import Value
from onnxctx.export.blocks.base import Unreadable
from onnxctx.export.frame import Frame
from onnxctx.tracing.arrays.array import Selection, TracedArray, to_array
from onnxctx.tracing.engine import paths
from onnxctx.tracing.engine.calling import callee
from onnxctx.tracing.engine.exceptions import genuine
from onnxctx.tracing.engine.symbolic import Traced, is_pandas_3, pandas, refuse, with_batch
from onnxctx.tracing.frames.index import RowIndex
from onnxctx.tracing.values.casting import astype
from onnxctx.tracing.values.columns import OBJECT, Column, any_of, dtype_of
from onnxctx.tracing.values.counts import BatchNumber
from onnxctx.tracing.values.lists import RowList
from onnxctx.tracing.values.replacing import put

_MAY_HAVE_CHANGED = (
    "the code changes a pandas object that may share its memory with a column that is read later, so the result "
    "depends on how pandas has laid the data out. Call .copy() before changing it."
)


def copies_on_write() -> bool:
    """Whether a change to one pandas object never shows in another, as is always so from version 3 on."""
    return is_pandas_3() or pandas().get_option("mode.copy_on_write") is True


class PerColumn(Traced):
    """``X.mean()`` and the like: one number for each column."""

    noun = "summary of the batch"
    real_class = "pandas:Series"
    ndim = 1

    def __init__(self, numbers: dict[Hashable, Any]) -> None:
        self.numbers = numbers

    def __getitem__(self, label: Any) -> Any:
        if isinstance(label, Traced) or not isinstance(label, Hashable):
            refuse("choosing columns by a summary of the batch", "Choose them in fit.")
        return self.numbers[label]


class Table(Traced):
    """What Series and DataFrame share. A Series is a table of one column."""

    mutable = True
    ndim: int

    def __init__(self, columns: Mapping[Hashable, Column], index: RowIndex) -> None:
        self._columns, self._index = dict(columns), index
        # What may share its memory: the object that it was taken from, and those that were taken from it.
        self._source: Any = None
        self._taken: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._is_cached_column = False

    @property
    def _like(self) -> Value:
        return self._index.like

    def _with(self, columns: Mapping[Hashable, Column]) -> Any:
        return type(self)(columns, self._index)

    def _frame(self, columns: Mapping[Hashable, Column]) -> DataFrame:
        return DataFrame(columns, self._index)

    def _series(self, column: Column, name: Hashable = None) -> Series:
        return Series({name: column}, self._index)

    def _rows(self) -> AbstractContextManager[None]:
        """Inside the block, only this table's rows raise errors."""
        return paths.only(self._index.mask)

    def frame(self) -> Frame:
        self._index.require_all_rows("handing on")
        return self._all_rows()

    def _all_rows(self) -> Frame:
        blocks = tuple(block for column in self._columns.values() for block in column.x.blocks)
        return Frame(blocks, self._like, "pandas", tuple(self._columns), self.ndim == 1)

    @property
    def value(self) -> Value:
        return self._array().value

    def _array(self) -> TracedArray:
        """``np.asarray(self)``."""
        x, columns = self._all_rows().as_array(), list(self._columns.values())
        if self._index.mask is not None:
            return Selection(with_batch(x.value()), self._index.mask[:, 0])
        array = TracedArray(x)
        if x.dtype.kind in "biuf" and _makes_objects(columns):
            array.real_dtype = OBJECT
        if all(column.dtype.kind in "iu" for column in columns):
            nullable = (column.gaps() for column in columns if column.nullable and column.may_have_gaps)
            array.widens = any_of(*(column.widens for column in columns), *nullable)
        if len({column.dtype for column in columns}) == 1 and isinstance(columns[0].dtype, np.dtype):
            self._taken[id(array)] = array
            if not copies_on_write():
                array.on_write = partial(self._follow_array, weakref.ref(array), columns)
        return array

    # Lining up

    def _own(self, other: Any) -> Any:
        """Another table, seen under this one's index. It is missing in the rows that it lacks."""
        self._index.require_labels_of(other._index)
        if other._index.mask is None or self._index.has_rows_of(other._index):
            return other._columns
        with self._rows():
            return {label: put(column, ~other._index.mask, np.nan) for label, column in other._columns.items()}

    def _column(self, item: Any) -> Column:
        """What pandas makes of anything that is assigned to a column."""
        if isinstance(item, Table):
            if len(item._columns) != 1:
                raise genuine(ValueError("Cannot set a DataFrame with multiple columns to a single column"))
            return next(iter(self._own(item).values()))  # type: ignore[no-any-return]
        mask = self._index.mask
        if isinstance(item, Selection) and item.lazy and mask is not None and item.mask.name == mask[:, 0].name:
            return column_of(TracedArray(item.whole), self._like)
        if isinstance(item, Traced) and not isinstance(item, BatchNumber):
            self._index.require_all_rows("pairing an array or a list with")
        return column_of(item, self._like)

    def _evaluated(self, item: Any) -> Any:
        """Many of pandas' arguments may be a function, which is called on the table."""
        return callee(item)(self) if callable(item) and not isinstance(item, Traced) else item

    def _aligned(self, other: Any, axis: Any = None) -> dict[Hashable, Any]:
        """``other`` as an operand for each column: a Column, a scalar or a Value of one number."""
        labels, by_row = list(self._columns), self.ndim == 1 or axis in (0, "index")
        other = self._evaluated(other)
        if isinstance(other, DataFrame) or (not by_row and isinstance(other, PerColumn | dict | pandas().Series)):
            named = self._own(other) if isinstance(other, DataFrame) else other
            named = {k: v.value for k, v in other.numbers.items()} if isinstance(other, PerColumn) else named
            if set(named.keys()) != set(labels):
                refuse("pairing tables whose column labels differ", "Select the same columns on both sides.")
            return {label: named[label] for label in labels}
        if isinstance(other, BatchNumber):
            return dict.fromkeys(labels, other.value)
        if isinstance(other, Traced):
            other = to_array(other) if isinstance(other, RowList) and other.holds else other
            if getattr(other, "ndim", 1) == 2:
                whole = other.whole if isinstance(other, Selection) and other.lazy else None
                parts = [
                    other[:, i] if whole is None else Selection(whole[:, i], other.mask) for i in range(other.shape[1])
                ]
                return {label: self._column(parts[i % len(parts)]) for i, label in enumerate(labels)}
            if isinstance(other, TracedArray) and not isinstance(other, Selection) and isinstance(other.shape[0], int):
                return {label: other[i].value for i, label in enumerate(labels)}
            if not by_row:
                refuse("pairing a column's rows with a DataFrame's columns", "Pass axis=0.")
            return dict.fromkeys(labels, self._column(other))
        if np.ndim(other) == 0:
            return dict.fromkeys(labels, other)
        if by_row or np.size(other) != len(labels):
            refuse("pairing the rows with a fixed number of values")
        return dict(zip(labels, np.ravel(other), strict=True))

    def _each(self, function: Callable[..., Column], *others: Any, axis: Any = None) -> Any:
        """A table of ``function(column, *operands)`` for each column."""
        aligned = [self._aligned(other, axis) for other in others]
        with self._rows():
            return self._with({label: function(c, *(a[label] for a in aligned)) for label, c in self._columns.items()})

    # Shared memory

    def _shares_with(self, source: Any, cached: bool = False) -> Any:
        """Note that pandas before version 3 gives this table as a view of ``source``."""
        if not copies_on_write():
            self._source, self._is_cached_column = source, cached
            if isinstance(source, Table):
                source._taken[id(self)] = self
            else:
                source.on_write = partial(_tell, source.on_write, weakref.ref(self))
        return self

    def _write(self, columns: Mapping[Hashable, Column], told_by: Any = None) -> None:
        """Change columns in place, which shows in whatever shares their memory."""
        changes = {id(self._columns[k]): (self._columns[k], new) for k, new in columns.items() if k in self._columns}
        changes = {key: pair for key, pair in changes.items() if pair[0] is not pair[1]}
        self._columns.update(columns)
        for other in [self._source, *self._taken.values()] if changes else ():
            if isinstance(other, Table) and other is not told_by:
                other._follow(self, changes)
            elif other is not None and other is not told_by:
                own = {id(block) for old, _ in changes.values() for block in old.x.blocks}
                other.stale |= (
                    other is self._source or other.version > 0 or not own.isdisjoint(map(id, other._peek().blocks))
                )

    def _follow(self, writer: Table, changes: dict[int, tuple[Column, Column]]) -> None:
        def after(old: Column, new: Column) -> Column:
            in_place = self._is_cached_column and old.dtype == new.dtype and old.widens is new.widens
            return new if in_place or (writer._is_cached_column and writer._source is self) else _unknown(old)

        own = [label for label, column in self._columns.items() if id(column) in changes]
        if writer._is_cached_column and writer._source is self:
            own = [label for label in own if label in writer._columns]
        self._write({label: after(*changes[id(self._columns[label])]) for label in own}, writer)

    def _follow_array(self, reference: Callable[[], Any], columns: list[Column]) -> None:
        array = reference()
        own = [label for label, column in self._columns.items() if any(column is old for old in columns)]
        exact = self.ndim == 1 and not array.stale
        new = {
            label: self._columns[label].with_values(array.value) if exact else _unknown(self._columns[label])
            for label in own
        }
        columns[:] = new.values()
        self._write(new, array)

    def _in_place(self, name: str, other: Any) -> Any:
        other = self._with(self._own(other)) if isinstance(other, type(self)) and self.ndim == 2 else other
        result = self._operate(name, self._series(self._column(other)) if isinstance(other, Series) else other, False)
        self._write(dict(zip(self._columns, result._columns.values(), strict=True)))
        return self

    # Attributes

    @property
    def shape(self) -> tuple[Any, ...]:
        return (*self._index.shape, *([len(self._columns)] if self.ndim == 2 else []))

    @property
    def size(self) -> Any:
        return self.shape[0] if self.ndim == 1 else self.shape[0] * len(self._columns)

    @property
    def empty(self) -> Any:
        return not self._columns or self.shape[0] == 0

    @property
    def index(self) -> RowIndex:
        return self._index

    @index.setter
    def index(self, index: Any) -> None:
        if not isinstance(index, RowIndex) or not index.has_rows_of(self._index):
            refuse("setting an index other than the rows' own")
        self._index = index

    def copy(self, deep: bool = True) -> Any:
        return self._with(self._columns) if deep else self._with(self._columns)._shares_with(self)

    def pipe(self, func: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return callee(func)(self, *args, **kwargs)

    def __bool__(self) -> bool:
        raise genuine(ValueError(f"The truth value of a {self.imitates().__name__} is ambiguous."))


def _tell(earlier: Callable[[], None] | None, reference: Callable[[], Table | None]) -> None:
    """An array has changed, which a table that was made of it may or may not show."""
    if earlier:
        earlier()
    if (table := reference()) is not None:
        table._write({label: _unknown(column) for label, column in table._columns.items()}, table._source)


def _unknown(column: Column) -> Column:
    return Column(replace(column.x, blocks=(Unreadable(_MAY_HAVE_CHANGED),)), column.dtype)


def in_place_option(method: Callable[..., Any]) -> Callable[..., Any]:
    """Give a method that returns a new table pandas' ``inplace`` argument."""

    @wraps(method)
    def run(self: Table, *args: Any, inplace: bool = False, **options: Any) -> Any:
        result = method(self, *args, **options)
        if not inplace:
            return result
        if list(result._columns) == list(self._columns):
            self._write(result._columns)
        self._columns, self._index = result._columns, result._index
        return self if _in_place_returns_the_table(method.__name__) else None

    own = signature(method)
    extra = Parameter("inplace", Parameter.KEYWORD_ONLY, default=False)
    parameters = sorted([*own.parameters.values(), extra], key=lambda parameter: parameter.kind)
    vars(run)["__signature__"] = own.replace(parameters=parameters)
    return run


def _in_place_returns_the_table(name: str) -> bool:
    fills = name.lstrip("_") in ("fillna", "where", "mask", "clip", "replace")
    return fills and pandas().Series([0.0]).fillna(0.0, inplace=True) is not None


class Series(Table):
    noun = "pandas Series"
    real_class = "pandas:Series"
    ndim = 1

    @property
    def _only(self) -> Column:
        return next(iter(self._columns.values()))

    @property
    def name(self) -> Hashable:
        return next(iter(self._columns))

    @name.setter
    def name(self, name: Hashable) -> None:
        self._columns = {name: self._only}

    @property
    def dtype(self) -> Any:
        return self._only.settled().dtype

    dtypes = dtype

    def __getitem__(self, key: Any) -> Any:
        return self.loc[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self.loc._assign(key, value, always_checks=False)  # under a mask that chooses no row, it takes any value


class DataFrame(Table):
    noun = "pandas DataFrame"
    real_class = "pandas:DataFrame"
    ndim = 2

    def _outline(self) -> Any:
        """A real frame without rows, on which pandas answers questions about labels."""
        return pandas().DataFrame(columns=self.columns, dtype=float)

    @property
    def columns(self) -> Any:
        return pandas().Index(list(self._columns), tupleize_cols=False)

    @columns.setter
    def columns(self, labels: Any) -> None:
        if len(labels) != len(self._columns):
            raise genuine(ValueError("Length mismatch between the columns and their labels"))
        self._columns = distinct(zip(labels, self._columns.values(), strict=True))

    def _absent(self, name: str) -> Any:
        return self[name] if name in self._columns else super()._absent(name)

    def _store(self, name: str, value: Any) -> None:
        if name in self._columns and not self._has(name):
            self[name] = value
        else:
            super()._store(name, value)

    def _contains(self, item: Any) -> Any:
        return item in self._columns

    def __iter__(self) -> Iterator[Any]:
        return iter(list(self._columns))

    def _get_column(self, label: Hashable) -> Column:
        if label not in self._columns:
            raise genuine(KeyError(label))
        return self._columns[label]

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, DataFrame):
            return self.where(key)
        if isinstance(key, Traced | slice):
            return self.loc[key]
        if callable(key):
            return self[callee(key)(self)]
        if isinstance(key, Hashable):
            return self._series(self._get_column(key), key)._shares_with(self, cached=True)
        if len(key) and all(isinstance(item, bool | np.bool_) for item in key):
            refuse("choosing rows by a fixed mask")
        return self._with(distinct((label, self._get_column(label)) for label in key))

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(key, Traced) and getattr(key, "ndim", 1) == 2:
            self._write(self.mask(key, value)._columns)
        elif isinstance(key, Traced | slice):
            self.loc[key] = value
        elif isinstance(key, Hashable):
            self._columns[key] = replace(self._column(value))
        elif isinstance(value, Traced) and not isinstance(value, BatchNumber):
            new = self._own(value) if isinstance(value, Table) else self._own(new_table(value, self._index))
            if len(new) != len(key):
                raise genuine(ValueError("Columns must be same length as key"))
            self._columns |= dict(zip(key, new.values(), strict=True))
        else:
            for label, item in zip(key, value if np.ndim(value) else [value] * len(key), strict=True):
                self[label] = item

    def __delitem__(self, label: Hashable) -> None:
        self._get_column(label)
        del self._columns[label]


def distinct(pairs: Iterable[tuple[Hashable, Column]]) -> dict[Hashable, Column]:
    listed = list(pairs)
    columns = dict(listed)
    return columns if len(columns) == len(listed) else refuse("a DataFrame with two columns of one name")


def _makes_objects(columns: list[Column]) -> bool:
    """Whether pandas puts these columns of numbers into an array of objects, as it does booleans beside floats."""
    if all(column.dtype.kind in "iuf" and not column.nullable for column in columns):
        return False
    examples = [column.example() for column in {column.dtype: column for column in columns}.values()]
    table = examples[0] if len(columns) == 1 else pandas().concat(examples * 2, axis=1)
    return bool(table.to_numpy().dtype == OBJECT)


def column_of(item: Any, like: Value) -> Column:
    """What pandas makes of a scalar, or of an array or a list with one value for each row."""
    if hasattr(type(item), "_as_column"):
        return item._as_column()  # type: ignore[no-any-return]
    if isinstance(item, BatchNumber):
        return Column.constant(like, item.value)
    if isinstance(item, RowList):
        column = item.column
        return replace(column, gap=np.nan) if column.kind == "number" and column.dtype != OBJECT else column
    if isinstance(item, TracedArray) and item.shape[1:] in ((), (1,)) and not isinstance(item.shape[0], int):
        if isinstance(item, Selection):
            refuse("a column of some of the rows", "Assign it with .loc[mask].")
        column = item.as_column()
        if item.real_dtype is OBJECT and column.kind == "number":
            return astype(column, OBJECT)
        return column if column.widens is not None else replace(column, dtype=dtype_of(column.x))
    if isinstance(item, Traced) or np.ndim(item):
        refuse("a column without one value for each row")
    return Column.constant(like, item)


def new_table(data: Any, index: RowIndex | None = None, columns: Any = None) -> Any:
    """A Series or a DataFrame from an array or a list with an item for each row."""
    if isinstance(data, RowList):
        parts = {label: column_of(RowList(column), column.x.like) for label, column in data.columns.items()}
        flat, like = data.holds is None, data._like
        if data.holds is dict and columns is not None:
            parts = {label: parts.get(label) or Column.constant(like, np.nan) for label in columns}
    elif hasattr(type(data), "_as_column"):
        parts, flat, like = {0: data._as_column()}, True, data._as_column().x.like
    else:
        array = to_array(data)
        if isinstance(array, Selection) and array.lazy and index is not None and index.mask is not None:
            return Series({None: Series({}, index)._column(array)}, index)
        x = array.frame()
        flat, like = x.flat, x.like
        parts = {i: column_of(array._sibling(part), like) for i, part in enumerate(x.columns())}
    index = RowIndex(like, renumbered=True) if index is None else index
    index.require_all_rows("pairing an array or a list with")
    if flat and columns is None:
        return Series({None: next(iter(parts.values()))}, index)
    if columns is not None and len(columns) != len(parts):
        raise genuine(ValueError("Shape of passed values differs from that of the labels"))
    return DataFrame(distinct(zip(parts if columns is None else columns, parts.values(), strict=True)), index)


def series_of(item: Any) -> Series:
    """A Series as it is, or one of an array or a list with a value for each row."""
    series = item if isinstance(item, Table) else new_table(item)
    return series if isinstance(series, Series) else refuse("a table where one column is needed")
