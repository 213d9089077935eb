"""The stand-ins for a polars DataFrame and Series. Each method of a Series is run as an expression."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from onnxctx.array import Value
from onnxctx.export.blocks.dense import Dense
from onnxctx.export.frame import Frame
from onnxctx.graph.types import STRING
from onnxctx.tracing.arrays.array import TracedArray, to_array
from onnxctx.tracing.arrays.indexing import frame_shape
from onnxctx.tracing.arrays.protocols import apply_function
from onnxctx.tracing.engine import paths
from onnxctx.tracing.engine.calling import callee
from onnxctx.tracing.engine.loops import gathered
from onnxctx.tracing.engine.replacements import replaces
from onnxctx.tracing.engine.symbolic import Traced, holds_traced, refuse
from onnxctx.tracing.polars.cells import Cells, polars
from onnxctx.tracing.polars.expressions import Evaluation, asking_polars
from onnxctx.tracing.polars.operations import code_among, from_series, nulls_of
from onnxctx.tracing.values.columns import Column
from onnxctx.tracing.values.counts import BatchNumber, Tally
from onnxctx.tracing.values.lookups import lookup_once
from onnxctx.tracing.values.scalars import for_each_row, joined, scalar

_SUMMARIES = ("sum", "mean", "median", "min", "max", "std", "var")


class _Described(dict[int, tuple[Any, Cells]]):
    """By the id of a block that traced code has returned: the block, and its column as polars holds it."""


class _Held:
    """A column, whose nodes are written only once an expression reads it."""

    def __init__(self, dtype: Any, x: Frame | None = None, cells: Cells | None = None) -> None:
        self.dtype, self.x, self._cells = dtype, x, cells

    @staticmethod
    def of(x: Frame) -> _Held:
        if known := x.ctx.attachments.get(_Described, {}).get(id(x.blocks[0])):
            return _Held(known[1].dtype, x, known[1])
        if type(x.table_dtype).__module__.startswith("polars"):
            return _Held(x.table_dtype, x)
        if x.dtype == STRING:
            return _Held(polars().String(), x)
        return _Held(polars().Series(np.zeros(0, x.time_dtype or x.dtype)).dtype, x)

    def cells(self) -> Cells:
        if self._cells is None:
            assert self.x is not None
            self._cells = Cells.of_column(Column(self.x, self.x.time_dtype or self.x.dtype), self.dtype)
        return self._cells

    def frame(self, like: Value) -> Frame:
        if self.x is None:
            x = self.cells().column(like).x
            block = replace(x.blocks[0]) if isinstance(x.blocks[0], Dense) else x.blocks[0]
            like.ctx.attachments.setdefault(_Described, _Described())[id(block)] = block, self.cells()
            self.x = replace(x, blocks=(block,))
        return self.x


class _Table(Traced):
    ndim: int

    def __init__(self, columns: Mapping[str, _Held], like: Value) -> None:
        self._columns, self._like = dict(columns), like

    def frame(self) -> Frame:
        blocks = tuple(block for held in self._columns.values() for block in held.frame(self._like).blocks)
        return Frame(blocks, self._like, "polars", tuple(self._columns), self.ndim == 1)

    def _outline(self) -> Any:
        return polars().DataFrame(schema={name: held.dtype for name, held in self._columns.items()})

    def _evaluated(self, items: tuple[Any, ...], named: Mapping[str, Any]) -> dict[str, _Held]:
        """The columns for the arguments of ``select``."""
        flat = [own for item in items for own in (item if isinstance(item, list | tuple | Iterator) else [item])]
        run = Evaluation({name: held.cells for name, held in self._columns.items()}, self._outline(), self._like)
        columns: dict[str, _Held] = {}
        for name, item in [*((None, item) for item in flat), *named.items()]:
            if isinstance(item, Traced):
                series = item if isinstance(item, PolarsSeries) else _series(item)
                columns[name or series.name] = series._only
            elif isinstance(item, str) and item in self._columns:
                columns[name or item] = self._columns[item]
            else:
                own = polars().col(item) if isinstance(item, str) else item
                own = own if isinstance(own, polars().Expr) else polars().lit(own)
                for label, cells in run.results(own if name is None else own.alias(name)).items():
                    columns[label] = _Held(cells.dtype, cells=cells)
        return columns

    @property
    def shape(self) -> tuple[Any, ...]:
        return frame_shape(Frame((), self._like, flat=True)) + (len(self._columns),) * (self.ndim - 1)

    def _with(self, columns: Mapping[str, _Held]) -> Self:
        return type(self)(columns, self._like)

    def clone(self) -> Any:
        return self._with(self._columns)

    copy = clone

    def is_empty(self) -> bool:
        return False

    def to_numpy(self) -> Any:
        return to_array(self)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return apply_function(function, args, options)


class PolarsFrame(_Table):
    noun = "polars DataFrame"
    real_class = "polars:DataFrame"
    ndim = 2

    def _chosen(self, operation: Callable[[Any], Any]) -> PolarsFrame:
        with asking_polars():
            return self._with({name: self._columns[name] for name in operation(self._outline()).columns})

    @property
    def columns(self) -> list[str]:
        return list(self._columns)

    @property
    def schema(self) -> Any:
        return self._outline().schema

    @property
    def dtypes(self) -> Any:
        return self._outline().dtypes

    @property
    def width(self) -> int:
        return len(self._columns)

    @property
    def height(self) -> Any:
        return self.shape[0]

    def collect_schema(self) -> Any:
        return self.schema

    def lazy(self) -> PolarsFrame:
        return _LazyFrame(self._columns, self._like)

    def _contains(self, item: Any) -> bool:
        return item in self._columns

    def __iter__(self) -> Iterator[Any]:
        return iter([self.get_column(name) for name in self._columns])

    def __getitem__(self, key: Any) -> Any:
        rows, columns = key if isinstance(key, tuple) and isinstance(key[0], slice) else (slice(None), key)
        if holds_traced(key) or rows != slice(None) or (columns is key and not isinstance(np.ravel(key)[0], str)):
            refuse("choosing rows")
        with asking_polars():
            chosen = self._outline()[:, columns]
        return self.get_column(chosen.name) if hasattr(chosen, "name") else self._chosen(lambda _: chosen)

    def get_column(self, name: str) -> PolarsSeries:
        return PolarsSeries(self._chosen(lambda outline: outline.select(name))._columns, self._like)

    def to_series(self, index: int = 0) -> PolarsSeries:
        return self.get_column(self.columns[index])

    def select(self, *exprs: Any, **named_exprs: Any) -> PolarsFrame:
        if not holds_traced([exprs, named_exprs]):
            with asking_polars():
                exprs = tuple(list(item) if isinstance(item, Iterator) else item for item in exprs)
                if len(self._outline().select(*exprs, **named_exprs)):
                    refuse("a select that gives one row for the whole batch", "Use with_columns.")
        return self._with(self._evaluated(exprs, named_exprs))

    def with_columns(self, *exprs: Any, **named_exprs: Any) -> PolarsFrame:
        return self._with(self._columns | self._evaluated(exprs, named_exprs))

    def drop(self, *columns: Any, strict: bool = True) -> PolarsFrame:
        return self._chosen(lambda outline: outline.drop(*columns, strict=strict))

    def rename(self, mapping: Any, *, strict: bool = True) -> PolarsFrame:
        with asking_polars():
            names = self._outline().rename(mapping, strict=strict).columns
        return self._with(dict(zip(names, self._columns.values(), strict=True)))

    def cast(self, dtypes: Any, *, strict: bool = True) -> PolarsFrame:
        with asking_polars():
            schema = self._outline().cast(dtypes).schema
        return self.with_columns(
            *(polars().col(k).cast(v, strict=strict) for k, v in schema.items() if v != self._columns[k].dtype)
        )

    def fill_null(self, value: Any) -> PolarsFrame:
        """polars fills only the columns whose dtype suits the value."""
        with asking_polars():
            filled = self._outline().clear(1).fill_null(value)
        return self.with_columns(*(polars().col(own.name).fill_null(value) for own in filled if not own.null_count()))

    def fill_nan(self, value: Any) -> PolarsFrame:
        return self.with_columns(polars().selectors.float().fill_nan(value))

    def sum_horizontal(self, *, ignore_nulls: bool = True) -> PolarsSeries:
        return self.select(sum=polars().sum_horizontal(polars().all(), ignore_nulls=ignore_nulls)).to_series()

    def mean_horizontal(self, *, ignore_nulls: bool = True) -> PolarsSeries:
        return self.select(mean=polars().mean_horizontal(polars().all(), ignore_nulls=ignore_nulls)).to_series()

    def max_horizontal(self) -> PolarsSeries:
        return self.select(max=polars().max_horizontal(polars().all())).to_series()

    def min_horizontal(self) -> PolarsSeries:
        return self.select(min=polars().min_horizontal(polars().all())).to_series()

    def hstack(self, columns: Any) -> PolarsFrame:
        return self.with_columns(*columns)

    def pipe(self, function: Any, *args: Any, **kwargs: Any) -> Any:
        return callee(function)(self, *args, **kwargs)

    def join(
        self,
        other: Any,
        on: Any = None,
        how: str = "inner",
        *,
        left_on: Any = None,
        right_on: Any = None,
        suffix: str = "_right",
        validate: str = "m:m",
        maintain_order: Any = None,
    ) -> PolarsFrame:
        """With a fixed table, in which each key comes once."""
        other = other.collect() if isinstance(other, polars().LazyFrame) else other
        if (
            isinstance(other, Traced)
            or how != "left"
            or validate.startswith("1")
            or maintain_order not in (None, "left", "left_right")
        ):
            refuse("a join with the batch, or one that drops or reorders rows,", 'Join a fixed table with how="left".')
        lefts, rights = ([own] if isinstance(own, str) else list(own) for own in (on or left_on, on or right_on))
        with asking_polars():
            names = self._outline().join(other.clear(), left_on=lefts, right_on=rights, how=how, suffix=suffix).columns
        other = other.drop_nulls(rights)
        if other.select(rights).is_duplicated().any():
            refuse("a join with a table that has a key twice, which would repeat rows,", "Drop the duplicates in fit.")
        code: Any = 0
        run, own = Evaluation({}, None, self._like), np.zeros(len(other), np.int64)
        for left, right in zip(lefts, rights, strict=True):
            keys = other[right].to_list()
            examples, place = code_among(run, self._columns[left].cells(), keys)
            places = {key: position for position, key in reversed(list(enumerate(examples)))}
            code, own = (
                code * len(examples) + place,
                own * len(examples) + [places[key if key == key else np.nan] for key in keys],
            )
        rows = lookup_once(code, own, np.arange(len(other)), len(other))
        added = [from_series(series.clone().extend_constant(None, 1), rows) for series in other.drop(rights)]
        return self._with(
            dict(zip(names, [*self._columns.values(), *(_Held(c.dtype, cells=c) for c in added)], strict=True))
        )

    def _operate(self, name: str, other: Any, reflected: bool) -> Any:
        if reflected or not isinstance(other, int | float):
            refuse("this operation on a whole polars DataFrame", "Use with_columns.")
        return self.select(getattr(operator, f"__{name}__")(polars().all(), other))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return getattr(ufunc, method)(*map(to_array, inputs), **options)


class _LazyFrame(PolarsFrame):
    noun = "polars LazyFrame"
    real_class = "polars:LazyFrame"

    def collect(self) -> PolarsFrame:
        return PolarsFrame(self._columns, self._like)


class PolarsSeries(_Table):
    noun = "polars Series"
    real_class = "polars:Series"
    ndim = 1

    @staticmethod
    def of(name: str, cells: Cells, like: Value) -> PolarsSeries:
        return PolarsSeries({name: _Held(cells.dtype, cells=cells)}, like)

    @property
    def _only(self) -> _Held:
        return next(iter(self._columns.values()))

    @property
    def name(self) -> str:
        return next(iter(self._columns))

    @property
    def dtype(self) -> Any:
        return self._only.dtype

    def _as_expression(self, make: Callable[..., Any], /, *args: Any, **options: Any) -> PolarsSeries:
        """``make(column, *args, **options)``, with a column of the same frame for each Series among the arguments."""
        columns = {"0": self._only}

        def expression(item: Any) -> Any:
            if isinstance(item, BatchNumber):
                item = _series(TracedArray(np.zeros_like(self._only.cells().values[:, 0], item.dtype) + item.value))
            if not isinstance(item, Traced):
                return item
            columns[str(len(columns))] = (item if isinstance(item, PolarsSeries) else _series(item))._only
            return polars().col(str(len(columns) - 1))

        with asking_polars():
            made = make(polars().col("0"), *map(expression, args), **{k: expression(v) for k, v in options.items()})
        return PolarsFrame(columns, self._like).select(made.alias(self.name)).to_series()

    def _attribute(self, name: str) -> Any:
        if name in ("str", "dt", "list"):
            return _Namespace(self, name)
        if name in _SUMMARIES:
            return functools.partial(self._summary, name)
        if self._has(name) and not hasattr(type(self), name) and hasattr(polars().Expr, name):
            return functools.partial(self._as_expression, getattr(polars().Expr, name))
        return super()._attribute(name)

    def _summary(self, name: str, *args: Any) -> Any:
        cells = self._only.cells()
        if name == "sum" and self.dtype == polars().Boolean:
            return Tally(cells.values & ~cells.null_flags, "count")
        found = self.to_frame("0").with_columns(getattr(polars().col("0"), name)(*args))._columns["0"].cells()
        paths.reject(found.null_flags, f"the {name} of a batch without values")
        return BatchNumber(found.values.max(), of_numpy=False)

    def any(self) -> Any:
        return self._summary("sum").any()

    def all(self) -> Any:
        return ~self._unary(np.invert).any()

    def null_count(self) -> Any:
        return self._as_expression(polars().Expr.is_null)._summary("sum")

    def _operate(self, name: str, other: Any, reflected: bool) -> Any:
        function = getattr(operator, f"__{name}__")
        return self._as_expression(lambda own, item: function(item, own) if reflected else function(own, item), other)

    def _unary(self, ufunc: np.ufunc) -> Any:
        functions: dict[str, Any] = {
            "negative": operator.neg,
            "absolute": abs,
            "invert": operator.invert,
            "positive": operator.pos,
        }
        return self._as_expression(functions[ufunc.__name__])

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        given = [item._only.cells() if isinstance(item, PolarsSeries) else item for item in inputs]
        if method != "__call__" or options or holds_traced(given):
            refuse(f"this use of {ufunc.__name__} on a {self.noun}")
        series = [item for item in given if isinstance(item, Cells)]
        for cells in series:
            cells.settle_doubts(self._like)
        values = ufunc(*(item.values if isinstance(item, Cells) else item for item in given))
        dtype = polars().Series(np.zeros(0, values.dtype)).dtype
        return PolarsSeries.of(self.name, Cells(values, dtype, nulls_of(*series)), self._like)

    def alias(self, name: str) -> PolarsSeries:
        return PolarsSeries({name: self._only}, self._like)

    rename = alias

    def to_frame(self, name: str | None = None) -> PolarsFrame:
        return PolarsFrame({name or self.name: self._only}, self._like)

    def map_elements(self, function: Any, return_dtype: Any = None, *, skip_nulls: bool = True) -> PolarsSeries:
        cells = self._only.cells()
        cells.settle_doubts(self._like)

        def code() -> Any:
            if cells.nulls is not None and paths.decide(cells.nulls):
                return None if skip_nulls else gathered(callee(function)(None))
            return gathered(callee(function)(scalar(cells.with_nulls(None).column(self._like))))

        tree = for_each_row(self._like, code)
        column, nulls = joined(tree), tree.select(lambda node: np.bool_(node.result is None))
        series = PolarsSeries.of(self.name, _Held.of(column.x).cells().with_nulls(nulls), self._like)
        if return_dtype is None and column.widens is not None:
            refuse("map_elements whose dtype depends on the batch", "Pass return_dtype.")
        return series if return_dtype is None else series._as_expression(polars().Expr.cast, return_dtype)


class _Namespace(Traced):
    def __init__(self, series: PolarsSeries, name: str) -> None:
        self._series, self._name = series, name
        vars(self)["noun"] = f"polars Series' .{name}"

    def imitates(self) -> type:
        return type(getattr(polars().Series(), self._name))

    def _attribute(self, name: str) -> Any:
        def call(expression: Any, /, *args: Any, **options: Any) -> Any:
            return getattr(getattr(expression, self._name), name)(*args, **options)

        return functools.partial(self._series._as_expression, call) if self._has(name) else self._absent(name)


@replaces("polars.Series")
def _series(name: Any = None, values: Any = None, dtype: Any = None) -> PolarsSeries:
    name, values = ("", name) if values is None else (name or "", values)
    if isinstance(values, PolarsSeries):
        series = values.alias(name or values.name)
    else:
        x = to_array(values).frame()
        cells = _Held.of(x if x.flat else refuse("a polars Series of a matrix")).cells()
        series = PolarsSeries.of(name, cells.with_nulls(None) if cells.dtype.is_float() else cells, x.like)
    return series if dtype is None else series._as_expression(polars().Expr.cast, dtype)


@replaces("polars.DataFrame", "polars.from_numpy")
def _data_frame(data: Any, schema: Any = None, *, orient: Any = None) -> PolarsFrame:
    if isinstance(data, dict):
        parts = [_series(name, values) for name, values in data.items()]
    elif isinstance(data, PolarsFrame | list):
        parts = list(data)
    elif (array := to_array(data)).ndim == 2:
        parts = [_series(f"column_{i}", array[:, i]) for i in range(array.shape[1])]
    else:
        parts = [_series("column_0", array)]
    if orient == "col" or not all(isinstance(part, PolarsSeries) for part in parts):
        refuse("a polars DataFrame without a row for each input row")
    names = [part.name for part in parts] if schema is None else list(schema)
    table = PolarsFrame(dict(zip(names, (part._only for part in parts), strict=True)), parts[0]._like)
    return table.cast(dict(schema)) if isinstance(schema, Mapping) else table


@replaces("polars.concat")
def _concat(items: Any, *, how: str = "vertical") -> PolarsFrame:
    if how != "horizontal":
        refuse("concat along the rows")
    return _data_frame([series for item in items for series in item])


def stand_in_for(x: Frame) -> Traced:
    columns = dict(zip(map(str, x.names or [""]), map(_Held.of, x.columns()), strict=True))
    return (PolarsSeries if x.flat else PolarsFrame)(columns, x.like)
