"""``apply``, ``map`` and loops: the methods that hand the code one value or one row at a time."""

from __future__ import annotations

import collections
import functools
import operator
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from onnxctx.array import Value
from onnxctx.tracing.arrays.vectors import RowVector
from onnxctx.tracing.engine import paths
from onnxctx.tracing.engine.calling import callee, package
from onnxctx.tracing.engine.exceptions import genuine, is_genuine
from onnxctx.tracing.engine.loops import gathered
from onnxctx.tracing.engine.symbolic import Opaque, Traced, holds_traced, pandas, provides, refuse
from onnxctx.tracing.frames.labels import is_columns
from onnxctx.tracing.frames.tables import DataFrame, PerColumn, Series, Table, column_of, distinct
from onnxctx.tracing.values.casting import astype, without_categories
from onnxctx.tracing.values.columns import FLOAT64, OBJECT, Column, any_of, is_nullable
from onnxctx.tracing.values.counts import BatchNumber
from onnxctx.tracing.values.lists import EachRow, RowList, fields_of, loop_over
from onnxctx.tracing.values.lookups import by_edges, tabulated, with_mapped_categories
from onnxctx.tracing.values.numbers import as_numpy
from onnxctx.tracing.values.scalars import Scalar, element, for_each_row, joined

_REDUCTIONS = ("sum", "prod", "mean", "median", "min", "max", "std", "var")
_LABEL = "a row's label"


def _as_mapped(column: Column) -> Column:
    """Before version 3, pandas hands ``apply`` floats and NaN for a nullable column that has a missing value."""
    if not column.nullable or column.dtype.kind == "b" or _hands_out_na():
        return column
    plain = column.dtype.numpy_dtype
    if plain.kind == "f" or not column.may_have_gaps:
        return Column(column.x, plain)
    return Column(column.x, plain, widens=paths.among_chosen_rows(column.gaps()))


def _hands_out_na() -> bool:
    return bool(pandas().Series([None], dtype="Int64").map(lambda value: value is pandas().NA).iloc[0])


def _results(table: Table, code: Callable[[], Any], name: Hashable = None, expand: bool = False) -> Any:
    """A Series of what the code gives for each row, or a DataFrame if it gives a Series."""
    with table._rows():
        tree = for_each_row(table._like, lambda: gathered(code()))
        given = [node.result for node in tree.results]
        if all(
            isinstance(result, Row | pandas().Series) or (expand and fields_of(result) is not None) for result in given
        ):
            rows = RowList.of(tree, lambda node: node.result)
            return table._frame({k: column_of(RowList(c), table._like) for k, c in rows.columns.items()})
        column = column_of(RowList(joined(tree)), table._like)
        if column.dtype != OBJECT and not column.blank and table._index.mask is None and any(v is None for v in given):
            column = replace(column, nones=tree.select(lambda node: np.bool_(node.result is None)))
        return table._series(column, name)


def _on_values(series: Series, function: Callable[[Any], Any], skip_missing: bool = False) -> Any:
    column = series._only.inferred()
    if column.listed:
        answers = [function(level) for level in column.dtype.categories]
        answers += [] if skip_missing else [_for_missing_category(series, function)]
        if not holds_traced(answers):
            table = dict(zip(column.dtype.categories, answers, strict=False))
            real = functools.partial(pandas().Series.map, na_action="ignore" if skip_missing else None)
            return series._each(
                lambda _: tabulated(column, (), lambda own: real(own, lambda v: table.get(v, answers[-1])))
            )

    def code() -> Any:
        if skip_missing and column.may_have_gaps and paths.decide(seen.gaps()):
            result = seen.gap_values()[0]
        else:
            result = function(element(seen))
        return np.nan if stays_nullable and result is pandas().NA else result

    stays_nullable = column.nullable and _maps_to_nullable()

    with series._rows():
        seen = _as_mapped(column)
    result = _results(series, code, series.name)
    if stays_nullable and result.ndim == 1:
        return result._each(functools.partial(_as_nullable, source=column))
    if (column.maybe_categorical or (column.categorical and not len(column.dtype.categories))) and result.ndim == 1:
        return result._each(lambda own: replace(own, maybe_categorical=True))
    if column.categorical and not column.listed and len(column.dtype.categories) and result.ndim == 1:
        answers = [function(level) for level in column.dtype.categories]  # as pandas does, whatever the rows
        if not holds_traced(answers) and all(isinstance(answer, Hashable) for answer in answers):
            by_level = dict(zip(column.dtype.categories, answers, strict=True))
            for_gaps = np.nan if skip_missing else _for_missing_category(series, function)
            return result._each(lambda own: _typed_as(own, column, lambda level: by_level.get(level, for_gaps)))
    return result


def _typed_as(column: Column, source: Column, answer: Callable[[Any], Any]) -> Column:
    """pandas infers the dtype from the answers for all categories, and not from those for the batch's rows."""
    operation = operator.methodcaller("map", answer, na_action=None)
    mapped = operation(source.example())
    if mapped.dtype == OBJECT and (column.blank or (column.kind == "text" and column.dtype != OBJECT)):
        return Column(column.x, OBJECT)  # which holds None for a category, and maybe NaN for a missing value
    column = replace(column, nones=None, narrower=())
    if mapped.dtype == FLOAT64 and column.dtype.kind == "i":
        return astype(column, FLOAT64)
    return with_mapped_categories(column, source, operation)


def _maps_to_nullable() -> bool:
    """Whether pandas gives the numbers that a function makes of a nullable column a nullable dtype too."""
    return is_nullable(pandas().Series([1], dtype="Int64").map(lambda value: 1).dtype)


def _as_nullable(column: Column, source: Column) -> Column:
    if column.kind != "number" or column.dtype == OBJECT:
        return column
    if column.dtype.kind == "b" and column.may_have_gaps and not paths.any_chosen_row(~column.gaps()):
        return replace(Column.of(column.matrix, source.dtype), blank=True)  # no value shows that they are booleans
    dtype = {"b": "boolean", "f": "Float64"}.get(column.dtype.kind, "Int64")
    if dtype == "Int64" and column.widens is not None and paths.any_chosen_row(column.widens & ~column.gaps()):
        dtype = "Float64"
    return Column.of(column.matrix.astype(float), pandas().api.types.pandas_dtype(dtype))


def _for_missing_category(series: Series, function: Callable[[Any], Any]) -> Any:
    """pandas calls the function on NaN only if a value is missing."""
    try:
        return function(np.nan)
    except Exception as error:
        if not is_genuine(error):
            raise
        with series._rows():
            paths.raise_where(series._only.gaps(), error)
        return np.nan


def _applies_to_missing_categories() -> bool:
    """Before version 3, ``apply`` skips a missing category, although ``map`` does not."""
    return bool(pandas().Series(["a", None], dtype="category").apply(lambda value: "b").notna().all())


@provides(Series, "apply")
def _apply_to_values(self: Series, func: Any, *, args: tuple[Any, ...] = (), **kwargs: Any) -> Any:
    if isinstance(func, np.ufunc):
        return func(self, *args, **kwargs)
    if not callable(func):
        refuse("apply with anything but a function")
    if self._only.maybe_categorical and not _applies_to_missing_categories():
        with self._rows():
            paths.reject(self._only.gaps(), "apply meets a missing value among what may be categories")
    skip_missing = self._only.categorical and not _applies_to_missing_categories()
    return _on_values(self, lambda value: callee(func)(value, *args, **kwargs), skip_missing)


@provides(Series, "map")
def _map_values(self: Series, arg: Any = None, na_action: Any = None, *, func: Any = None) -> Any:
    arg = func if arg is None else arg
    if holds_traced(arg):
        refuse("map with a table that comes from the batch", "Learn the table in fit.")
    if isinstance(arg, Mapping) and hasattr(arg, "__missing__"):
        if not isinstance(arg, collections.defaultdict | collections.Counter):
            refuse("a mapping with __missing__")
        return self._each(lambda c: tabulated(c, list(arg), lambda series: series.map(arg.copy(), na_action)))
    if callable(arg):
        return _on_values(self, callee(arg), na_action == "ignore")
    labels = arg.index if isinstance(arg, pandas().Series) else pandas().Index(list(arg), tupleize_cols=False)
    intervals = getattr(labels.dtype, "categories", labels).dtype.name == "interval"
    if intervals and not self._only.listed:
        bins = pandas().IntervalIndex(labels.dropna())
        return self._each(lambda c: by_edges(c, [*bins.left, *bins.right], lambda series: series.map(arg, na_action)))
    return self._each(lambda column: tabulated(column, list(labels), lambda series: series.map(arg, na_action)))


@provides(DataFrame, "map", "applymap")
def _map_cells(self: DataFrame, func: Any, na_action: Any = None, **kwargs: Any) -> Any:
    function = functools.partial(callee(func), **kwargs)
    return self._with(
        {k: _on_values(self._series(c), function, na_action == "ignore")._only for k, c in self._columns.items()}
    )


@provides(DataFrame, "apply")
def _apply(
    self: DataFrame,
    func: Any,
    axis: Any = 0,
    raw: bool = False,
    result_type: Any = None,
    args: tuple[Any, ...] = (),
    **kwargs: Any,
) -> Any:
    if isinstance(func, np.ufunc):
        return func(self, *args, **kwargs)
    if not callable(func) or result_type not in (None, "expand"):
        refuse("apply with anything but a function, or with this result_type,")
    if is_columns(axis):
        row = self._array()._loop()[1] if raw else _row_maker(self)
        return _results(self, lambda: callee(func)(row(), *args, **kwargs), expand=result_type == "expand" or raw)
    results = {k: gathered(callee(func)(v.values if raw else v.copy(), *args, **kwargs)) for k, v in self.items()}
    if results and all(isinstance(result, BatchNumber) for result in results.values()):
        return PerColumn(results)
    if not holds_traced(results) and all(map(np.isscalar, results.values())):  # as from a test of each dtype
        return pandas().Series(list(results.values()), self.columns)
    if not all(isinstance(result, Traced) and getattr(result, "ndim", 1) == 1 for result in results.values()):
        refuse("apply with a function that does not give a column")
    return self._with({label: self._column(result) for label, result in results.items()})


@provides(DataFrame, "agg", "aggregate")
def _aggregate(self: DataFrame, func: Any, axis: Any = 0) -> Any:
    if isinstance(func, str):
        return self._attribute(func)(axis=axis)
    if not is_columns(axis) or not (callable(func) or isinstance(func, list | tuple)):
        refuse("agg over the batch with anything but one name, or with a dict,")
    if callable(func):
        by_name = package(func) in ("numpy", "builtins") and func.__name__ in _REDUCTIONS and _aggregates_by_name()
        return _aggregate(self, func.__name__, axis) if by_name else _apply(self, func, axis)
    results = [_aggregate(self, own, axis)._only for own in func]
    dtype = np.result_type(*(column.x.dtype for column in results))  # pandas holds them all in one array
    names = [getattr(own, "__name__", own) for own in func]
    return self._frame(distinct(zip(names, (astype(column, dtype) for column in results), strict=True)))


def _aggregates_by_name() -> bool:
    """Before version 3, pandas runs its own method of that name in place of a function such as ``np.std``."""
    return bool(pandas().DataFrame([[0.0, 2.0]]).agg(np.std, axis=1)[0] != 1)


@provides(Table, "transform")
def _transform(self: Table, func: Any) -> Any:
    return self.apply(func)


@provides(Series, "combine")
def _combine(self: Series, other: Series, func: Any) -> Any:
    if not isinstance(other, Series):
        refuse("combine with anything but a Series")
    columns = self._only, self._column(other)
    return _results(self, lambda: callee(func)(*(as_numpy(element(c), c.dtype) for c in columns)))


# Rows


class Row(Traced):
    """One row of a DataFrame, as a Series. A value forks on being missing only when the code reads it."""

    noun = "single row"
    real_class = "pandas:Series"
    mutable = True
    ndim = 1

    def __init__(self, cells: Mapping[Hashable, Callable[[], Any]], table: DataFrame | None = None) -> None:
        self._cells: dict[Hashable, Callable[[], Any]] = dict(cells)
        self._table = table

    @staticmethod
    def of(values: Mapping[Hashable, Any]) -> Row:
        """``pd.Series(values)``, which gives numbers a common dtype."""
        numbers = [
            np.dtype(v.cls if isinstance(v, Scalar) else type(v))
            for v in values.values()
            if isinstance(v, int | float | np.number) or hasattr(type(v), "cls")
        ]
        if len(numbers) == len(values) and len({dtype.kind == "b" for dtype in numbers}) == 1:
            dtype = np.result_type(*numbers)
            values = {
                k: as_numpy(v._as_number(float) if dtype.kind == "f" else v, dtype)
                if isinstance(v, Scalar)
                else dtype.type(v)
                for k, v in values.items()
            }
        return Row({label: functools.partial(lambda v: v, value) for label, value in values.items()})

    def _fields(self) -> dict[Hashable, Any]:
        return {label: read() for label, read in self._cells.items()}

    def _absent(self, name: str) -> Any:
        return self[name] if name in self._cells else super()._absent(name)

    def __len__(self) -> int:
        return len(self._cells)

    def _contains(self, item: Any) -> bool:
        return item in self._cells

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, Scalar):
            return self[next((label for label in self._cells if key == label), None)]
        if isinstance(key, Traced | slice):
            refuse("this way of indexing a row")
        if not isinstance(key, Hashable):
            cells = {label: functools.partial(self.__getitem__, label) for label in key}
            return Row(cells, None if self._table is None else self._table[key])
        if key in self._cells:
            return self._cells[key]()
        if isinstance(key, int) and not any(isinstance(label, int) for label in self._cells):
            refuse("indexing a row by position", "Use .iloc.")
        raise genuine(KeyError(key))

    def __setitem__(self, label: Hashable, value: Any) -> None:
        if self._table is not None and _common_dtype(self._table) != OBJECT and label in self._cells:
            value = Row.of({0: self[label], 1: value})[1]
        self._cells[label], self._table = (lambda: value), None

    def __iter__(self) -> Iterator[Any]:
        return iter([value.item() if getattr(value, "of_numpy", False) else value for value in self._fields().values()])

    @property
    def shape(self) -> tuple[int]:
        return (len(self._cells),)

    @property
    def index(self) -> Any:
        return pandas().Index(list(self._cells))

    @property
    def name(self) -> Any:
        return Opaque(_LABEL)

    @property
    def loc(self) -> Row:
        return self

    at = loc

    @property
    def iloc(self) -> Any:
        return Row(dict(enumerate(self._cells.values())) | dict(enumerate(self._cells.values(), -len(self._cells))))

    @property
    def values(self) -> Any:
        if self._table is None or _common_dtype(self._table) == OBJECT:
            return tuple(self._fields().values())
        return RowVector(self._table._all_rows().as_array().value())

    def keys(self) -> Any:
        return self.index

    def items(self) -> Iterator[tuple[Hashable, Any]]:
        return iter(list(zip(self._cells, self, strict=True)))

    def to_dict(self) -> dict[Hashable, Any]:
        return dict(self.items())

    def tolist(self) -> list[Any]:
        return list(self)

    def get(self, key: Hashable, default: Any = None) -> Any:
        return self[key] if key in self._cells else default

    def dropna(self) -> Row:
        kept = [label for label, value in self._fields().items() if not callee(pandas().isna)(value)]
        return Row({label: self._cells[label] for label in kept})

    def copy(self) -> Row:
        return Row(self._cells, self._table)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        """numpy hands a Series to its own methods, which skip missing values. Only the median reads it as an array."""
        name = function.__name__
        if name not in _REDUCTIONS or len(args) > 1:
            refuse(f"numpy's {name} on a {self.noun}")
        own = {"ddof": 0} if name in ("std", "var") else {"skipna": False} if name == "median" else {}
        return getattr(self, name)(**own | options)

    def _whole(self) -> DataFrame:
        """The DataFrame of all such rows."""
        if self._table is None:
            refuse("this operation on a row that the code has made or changed")
        return self._table

    def _operate(self, name: str, other: Any, reflected: bool) -> Any:
        may_raise = name in ("truediv", "floordiv", "mod", "pow") and _common_dtype(self._whole()) == OBJECT
        if isinstance(other, Traced) or may_raise:
            refuse("this operation on a whole row", "Work on its values one by one.")
        return _row_maker(self._whole()._operate(name, other, reflected))()


def _on_the_whole_table(name: str, reduces: bool) -> Callable[..., Any]:
    def method(self: Row, *args: Any, **options: Any) -> Any:
        if holds_traced([args, options]):
            refuse(f"{name} on a row, with values from the row,")
        result = getattr(self._whole(), name)(*args, **({"axis": 1} if reduces else {}), **options)
        return as_numpy(element(result._only), result._only.dtype) if reduces else _row_maker(result)()

    method.__name__ = name
    return method


for _name in (*_REDUCTIONS, "any", "all", "count", "idxmax", "idxmin", "nunique"):
    setattr(Row, _name, _on_the_whole_table(_name, reduces=True))
for _name in ("isna", "isnull", "notna", "notnull", "fillna", "abs", "astype", "isin", "clip"):
    setattr(Row, _name, _on_the_whole_table(_name, reduces=False))


def _common_dtype(table: DataFrame) -> Any:
    """The dtype of a row as a Series."""
    examples = {column.dtype: column for column in table._columns.values()}
    return pandas().concat([column.example() for column in examples.values()], axis=1).iloc[0].dtype


def _row_maker(table: DataFrame) -> Callable[[], Row]:
    if any(column.dtype.kind == "b" and column.widens is not None for column in table._columns.values()):
        table = table._each(lambda column: column.settled() if column.dtype.kind == "b" else column)
    dtype = _common_dtype(table)
    if dtype.kind in "iuf":
        widens = any_of(*(column.widens for column in table._columns.values()))
        if dtype.kind != "f" and widens is not None and not is_nullable(dtype):
            table = table._each(lambda c: replace(Column.of(c.matrix.astype(float), dtype), widens=widens))
        else:
            table = table._each(lambda column: astype(column, dtype))
    cells = {k: functools.partial(lambda c: as_numpy(element(c), dtype), c) for k, c in table._columns.items()}
    return lambda: paths.created(Row(cells, table))


def _iterated(column: Column) -> Any:
    """A value as a loop over a Series gives it."""
    return as_numpy(element(column), column.dtype) if column.nullable else element(column)


@provides(Series, "_loop")
def _values_in_turn(self: Series) -> tuple[Value, Callable[[], Any]]:
    self._index.require_all_rows("a loop over")
    return self._like, functools.partial(_iterated, self._only.inferred())


provides(Series, "__iter__")(loop_over)


@provides(Series, "tolist", "to_list")
def _to_list(self: Series) -> RowList:
    self._index.require_all_rows("a list of")
    return RowList(without_categories(self._only) if not self._only.listed or self._only.kind == "text" else self._only)


@provides(Series, "items")
def _labels_and_values(self: Series) -> EachRow:
    like, value = self._loop()
    return EachRow(like, lambda: (Opaque(_LABEL), value()))


@provides(DataFrame, "iterrows")
def _rows_in_turn(self: DataFrame) -> EachRow:
    self._index.require_all_rows("a loop over")
    row = _row_maker(self)
    return EachRow(self._like, lambda: (Opaque(_LABEL), row()))


@provides(DataFrame, "itertuples")
def _tuples_in_turn(self: DataFrame, index: bool = True, name: str | None = "Pandas") -> EachRow:
    self._index.require_all_rows("a loop over")
    fields, columns = [*["Index"] * index, *map(str, self._columns)], list(self._columns.values())
    named: Any = collections.namedtuple
    make = named(name, fields, rename=True)._make if name else tuple
    return EachRow(self._like, lambda: make([*[Opaque(_LABEL)] * index, *map(_iterated, columns)]))


@provides(DataFrame, "to_dict")
def _to_dict(self: DataFrame, orient: str = "dict") -> Any:
    self._index.require_all_rows("a list of")
    if orient == "list":
        return {label: series.tolist() for label, series in self.items()}
    if orient != "records":
        refuse(f"to_dict with orient={orient!r}, which reads the index,", 'Use "records" or "list".')
    return RowList({k: replace(c, dtype=OBJECT, gap=None) if c.nullable else c for k, c in self._columns.items()}, dict)
