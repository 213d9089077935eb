"""The stand-ins for a pandas Series and DataFrame. As under copy-on-write, no two of them share changes."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import replace
from functools import wraps
from typing import Any

import numpy as np

from onnxctx.array import Symbolic, Value
from onnxctx.export.frame import Frame
from onnxctx.tracing import accessors, picks
from onnxctx.tracing.arrays import Array, as_array, computed, frame_shape, with_batch
from onnxctx.tracing.columns import Column, constant_column, dtype_of, elementwise, replace_values
from onnxctx.tracing.symbolic import BINARY, Traced, refuse, varies

_UNSET: Any = object()
# pandas skips gaps, and its spread is the sample's.
_REDUCTIONS: dict[str, Any] = {"sum": np.nansum, "mean": np.nanmean, "min": np.nanmin, "max": np.nanmax}
_REDUCTIONS |= {"median": np.nanmedian, "std": np.nanstd, "var": np.nanvar, "any": np.any, "all": np.all}


class RowIndex(Traced):
    """``X.index``. It can be handed back to pandas, and nothing else."""

    title = "pandas index"

    def __init__(self, like: Value) -> None:
        self.like = like

    def imitates(self) -> type:
        return sys.modules["pandas"].Index  # type: ignore[no-any-return]

    def frame(self) -> Frame:
        refuse("reading the index")


class PerColumn(Traced):
    """``X.mean()`` and the like: one number for each column."""

    title = "pandas summary"

    def __init__(self, numbers: dict[Hashable, Array]) -> None:
        self.numbers = numbers

    def imitates(self) -> type:
        return sys.modules["pandas"].Series  # type: ignore[no-any-return]

    def __getitem__(self, label: Any) -> Array:
        return self.numbers[label]


def _in_place_option(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def run(self: Table, *args: Any, inplace: bool = False, **options: Any) -> Any:
        result = method(self, *args, **options)
        if not inplace:
            return result
        self._columns = result._columns
        return None

    return run


class Table(Traced):
    """What Series and DataFrame share. A Series is a table of one column."""

    def __init__(self, columns: Mapping[Hashable, Column], like: Value) -> None:
        self._columns, self._like = dict(columns), like

    def _with(self, columns: Mapping[Hashable, Column]) -> Any:
        return type(self)(columns, self._like)

    def frame(self) -> Frame:
        blocks = tuple(block for column in self._columns.values() for block in column.x.blocks)
        return Frame(blocks, self._like, "pandas", tuple(self._columns), isinstance(self, Series))

    @property
    def value(self) -> Symbolic:
        return with_batch(self.frame().as_array().value())

    def _aligned(self, other: Any, axis: Any = None) -> dict[Hashable, Any]:
        """``other`` as an operand for each column: a Column, a scalar or a scalar Value."""
        labels, pandas = list(self._columns), sys.modules["pandas"]
        by_row = isinstance(self, Series) or axis in (0, "index")
        other = other(self) if callable(other) and not isinstance(other, Traced) else other
        if isinstance(other, DataFrame) or (not by_row and isinstance(other, PerColumn | dict | pandas.Series)):
            named = other._columns if isinstance(other, DataFrame) else other
            named = {k: v.value for k, v in other.numbers.items()} if isinstance(other, PerColumn) else named
            if set(named.keys()) != set(labels):
                refuse("pairing tables whose column labels differ")
            return {label: named[label] for label in labels}
        if isinstance(other, Traced) and other.ndim == 2:
            width = other.shape[1]
            return {label: as_column(other[:, i % width], self._like) for i, label in enumerate(labels)}
        if isinstance(other, Traced) and other.ndim == 1 and not isinstance(other.shape[0], int):
            return (
                dict.fromkeys(labels, as_column(other, self._like)) if by_row else refuse("pairing rows with columns")
            )
        if isinstance(other, Traced):
            return {label: other[i].value if other.ndim else other.value for i, label in enumerate(labels)}
        if np.ndim(other) == 0:
            return dict.fromkeys(labels, other)
        if by_row or np.size(other) != len(labels):
            refuse("pairing the rows with a fixed number of values")
        return dict(zip(labels, np.ravel(other), strict=True))

    def _each(self, function: Callable[..., Column], *others: Any, axis: Any = None) -> Any:
        aligned = [self._aligned(other, axis) for other in others]
        return self._with({label: function(c, *(a[label] for a in aligned)) for label, c in self._columns.items()})

    def _some(self, function: Callable[[Column, Any], Column], arguments: Any) -> Any:
        """Apply to the columns that a mapping names, or with one argument to all."""
        arguments = arguments.numbers if isinstance(arguments, PerColumn) else arguments
        if isinstance(self, Series) or isinstance(arguments, Traced) or not hasattr(arguments, "keys"):
            return self._each(function, arguments)
        own = {
            k: v.value if isinstance(v, Array) else v._only if isinstance(v, Series) else v
            for k, v in arguments.items()
        }
        return self._with({label: function(c, own[label]) if label in own else c for label, c in self._columns.items()})

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, axis: Any = None, **options: Any) -> Any:
        if ufunc is np.matmul:
            return self._product(*inputs)
        if method != "__call__" or options.keys() - {"dtype"}:
            return getattr(ufunc, method)(*map(as_array, inputs), **options)
        if isinstance(self, Series) and any(isinstance(item, DataFrame) for item in inputs):
            refuse("pairing a Series with a DataFrame's columns")
        with_numbers = all(item is self or type(item) in (int, float) for item in inputs)
        if with_numbers and self._is_one_matrix and ufunc not in (np.floor_divide, np.remainder):  # one node serves all
            whole = Frame.of(ufunc(*(self.value if item is self else item for item in inputs), **options)).columns()
            return self._with({label: Column(x, x.dtype) for label, x in zip(self._columns, whole, strict=True)})
        result = self._each(lambda _, *operands: elementwise(ufunc, list(operands), **options), *inputs, axis=axis)
        names = {item.name for item in inputs if isinstance(item, Series)}
        return result.rename(None) if isinstance(result, Series) and len(names) > 1 else result

    @property
    def _is_one_matrix(self) -> bool:
        """Whether several columns hold plain numbers of one dtype."""
        dtypes, held = {column.dtype for column in self._columns.values()}, self.frame().dtype
        plain = all(isinstance(dtype, np.dtype) and dtype == held for dtype in dtypes)
        return len(self._columns) > 1 and held.kind in "fiu" and plain

    def _product(self, left: Any, right: Any) -> Any:
        if left is self and hasattr(right, "reindex") and not isinstance(right, Traced):
            right = right.loc[list(self._columns)]
        result = as_array(left) @ (as_array(right) if isinstance(right, Traced) else np.asarray(right))
        return new_table(result, getattr(right, "columns", None)) if left is self and result.ndim else result

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        name, (first, *rest) = function.__name__, args or (None,)
        if first is self and name in ("round", "around", "clip"):  # numpy defers to the pandas method
            bounds = {{"a_min": "lower", "a_max": "upper"}.get(key, key): value for key, value in options.items()}
            return getattr(self, name.replace("around", "round"))(*rest, **bounds)
        if first is self and name in _REDUCTIONS and name != "median":
            axis = options.pop("axis", rest[0] if rest else None)
            spread = {"ddof": 0, **options} if name in ("std", "var") else options
            if axis is None and self.ndim == 2:
                refuse(f"np.{name} on a whole DataFrame")
            return getattr(self, name)(axis, **spread)
        return Array.__array_function__(self, function, types, args, options)  # type: ignore[arg-type]

    def _in_place(self, ufunc: np.ufunc, other: Any) -> Any:
        self._columns = dict(zip(self._columns, ufunc(self, other)._columns.values(), strict=True))
        return self

    @property
    def shape(self) -> tuple[Any, ...]:
        return frame_shape(self.frame())

    @property
    def ndim(self) -> int:
        return 1 if isinstance(self, Series) else 2

    @property
    def index(self) -> RowIndex:
        return RowIndex(self._like)

    @property
    def values(self) -> Any:
        return as_array(self)

    @property
    def loc(self) -> picks.Indexer:
        return picks.Indexer(self, by_label=True)

    @property
    def iloc(self) -> picks.Indexer:
        return picks.Indexer(self, by_label=False)

    def to_numpy(self, dtype: Any = None, copy: bool = False, na_value: Any = _UNSET) -> Any:
        array = as_array(self if na_value is _UNSET else self.fillna(na_value))
        return array if dtype is None else array.astype(dtype)

    def copy(self, deep: bool = True) -> Any:
        return self._with(self._columns)

    @_in_place_option
    def reset_index(self, *, drop: bool = False) -> Any:
        return self.copy() if drop else refuse("reading the index")

    def pipe(self, function: Callable[..., Any], *args: Any, **options: Any) -> Any:
        return function(self, *args, **options)

    def astype(self, dtype: Any, copy: Any = None) -> Any:
        by_label = dtype if hasattr(dtype, "keys") else dict.fromkeys(self._columns, dtype)
        return self._with(
            {label: c.astype(by_label[label]) if label in by_label else c for label, c in self._columns.items()}
        )

    def isna(self) -> Any:
        return self._each(lambda column: Column.of(column.gaps()))

    def notna(self) -> Any:
        return ~self.isna()

    isnull, notnull = isna, notna

    @_in_place_option
    def fillna(self, value: Any) -> Any:
        return self._some(Column.fill, value)

    @_in_place_option
    def where(self, cond: Any, other: Any = np.nan, *, axis: Any = None) -> Any:
        kept = self._aligned(cond, 0 if isinstance(cond, Series) else None)
        others = self._aligned(other, axis)
        return self._with({label: c.keep(_truth(kept[label]), others[label]) for label, c in self._columns.items()})

    @_in_place_option
    def mask(self, cond: Any, other: Any = np.nan, *, axis: Any = None) -> Any:
        cond = cond(self) if callable(cond) and not isinstance(cond, Traced) else cond
        return self.where(~(cond.fillna(True).astype(bool) if isinstance(cond, Table) else cond), other, axis=axis)

    @_in_place_option
    def clip(self, lower: Any = None, upper: Any = None, *, axis: Any = None) -> Any:
        def bounded(column: Column, low: Any, high: Any) -> Column:
            for bound, beyond in ((low, np.less), (high, np.greater)):
                if bound is not None:
                    column = column.keep(~_truth(elementwise(beyond, [column, bound])), bound)
            return column

        return self._each(bounded, lower, upper, axis=axis)

    def isin(self, values: Any) -> Any:
        if isinstance(values, Traced | dict):
            refuse("isin with anything but fixed values")
        return self._each(lambda column: Column.of(column.isin(list(values))))

    @_in_place_option
    def replace(self, to_replace: Any, value: Any = _UNSET) -> Any:
        if value is _UNSET and any(isinstance(inner, Mapping) for inner in to_replace.values()):
            return self._with({k: c.substitute(to_replace.get(k, {})) for k, c in self._columns.items()})
        if value is not _UNSET:
            if isinstance(to_replace, Mapping) or isinstance(value, Mapping | Traced):
                refuse("replace with both a mapping and a value")
            old = list(to_replace) if np.ndim(to_replace) else [to_replace]
            to_replace = dict(zip(old, value if np.ndim(value) else [value] * len(old), strict=True))
        return self._each(lambda column: column.substitute(to_replace))

    def count(self, axis: Any = 0) -> Any:
        return self.notna().astype(np.int64)._reduced("sum", axis)

    def abs(self) -> Any:
        return np.abs(self)

    def round(self, decimals: Any = 0) -> Any:
        def rounded(column: Column, places: int) -> Column:
            if column.text or column.x.time_dtype:
                return column
            return replace_values(column, np.round(column.matrix, places))

        return self._some(rounded, decimals)

    def _reduced(self, name: str, axis: Any = 0, *, skipna: bool = True, **options: Any) -> Any:
        function = _REDUCTIONS[name] if skipna else getattr(np, name)
        options = {"ddof": 1, **options} if name in ("std", "var") else options
        table = self.fillna(name == "all") if name in ("any", "all") and skipna else self
        if axis in (1, "columns"):
            return new_table(computed(name, function, table, axis=1, **options))
        numbers = {
            label: computed(name, function, Series({0: c}, self._like), **options)
            for label, c in table._columns.items()
        }
        return next(iter(numbers.values())) if isinstance(self, Series) else PerColumn(numbers)


def _add_named_methods() -> None:
    def operator(ufunc: np.ufunc, reflected: bool) -> Callable[..., Any]:
        def method(self: Table, other: Any, axis: Any = None) -> Any:
            return self.__array_ufunc__(ufunc, "__call__", *((other, self) if reflected else (self, other)), axis=axis)

        return method

    names = {name: ufunc for name, ufunc in BINARY.items() if name not in ("and", "or", "xor")}
    names |= {"div": np.divide, "divide": np.divide, "multiply": np.multiply, "dot": np.matmul}
    for name, ufunc in names.items():
        setattr(Table, name, operator(ufunc, False))
    for name in ("add", "sub", "mul", "div", "truediv"):
        setattr(Table, f"r{name}", operator(names[name], True))
    for name in _REDUCTIONS:
        setattr(Table, name, lambda self, *args, _name=name, **options: self._reduced(_name, *args, **options))


_add_named_methods()


class Series(Table):
    title = "pandas Series"

    def imitates(self) -> type:
        return sys.modules["pandas"].Series  # type: ignore[no-any-return]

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
        return self._only.dtype

    @property
    def dt(self) -> accessors.Calendar:
        return accessors.Calendar(self)

    @property
    def cat(self) -> accessors.Categories:
        return accessors.Categories(self)

    def combine_first(self, other: Series) -> Any:
        return self.fillna(other)

    def rename(self, name: Hashable) -> Series:
        return Series({name: self._only}, self._like)

    def to_frame(self, name: Hashable = None) -> DataFrame:
        return DataFrame({next(n for n in (name, self.name, 0) if n is not None): self._only}, self._like)

    def between(self, left: Any, right: Any, inclusive: str = "both") -> Any:
        above = np.greater_equal if inclusive in ("both", "left") else np.greater
        return above(self, left) & (np.less_equal if inclusive in ("both", "right") else np.less)(self, right)

    def map(self, arg: Any) -> Any:
        if callable(arg):
            return self.apply(arg)
        default = getattr(arg, "default_factory", None)
        if hasattr(arg, "__missing__") and default is None:
            refuse("a mapping with __missing__")
        return self._each(lambda column: column.map(dict(arg.items()), default() if default else np.nan))

    def apply(self, func: Callable[..., Any]) -> Any:
        return Series({self.name: as_column(func(picks.Element(self)), self._like)}, self._like)

    def __getitem__(self, key: Any) -> Any:
        return self.loc[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self.loc[key] = value

    @property
    def str(self) -> accessors.Strings:  # last, since it hides the built-in name
        return accessors.Strings(self)


class DataFrame(Table):
    title = "pandas DataFrame"

    def imitates(self) -> type:
        return sys.modules["pandas"].DataFrame  # type: ignore[no-any-return]

    def _outline(self) -> Any:
        """A real frame without rows, which answers every question about labels and dtypes."""
        pandas = sys.modules["pandas"]
        return pandas.DataFrame({label: pandas.Series([], dtype=c.dtype) for label, c in self._columns.items()})

    @property
    def columns(self) -> Any:
        return sys.modules["pandas"].Index(list(self._columns))

    @columns.setter
    def columns(self, labels: Any) -> None:
        self._columns = distinct(zip(labels, self._columns.values(), strict=True))

    @property
    def dtypes(self) -> Any:
        return self._outline().dtypes

    def __getattr__(self, name: str) -> Any:
        real = name.startswith("_") or hasattr(self.imitates(), name)
        return self[name] if not real and name in self._columns else super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__dict__.get("_columns", ()) and not hasattr(self.imitates(), name):
            self[name] = value
        elif name != "index":
            super().__setattr__(name, value)

    def __iter__(self) -> Iterator[Any]:
        return iter(list(self._columns))

    def __contains__(self, label: Hashable) -> bool:
        return label in self._columns

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, Traced | slice):
            refuse("choosing rows")
        if isinstance(key, Hashable):
            return Series({key: self._columns[key]}, self._like)
        return self._with(distinct((label, self._columns[label]) for label in key))

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(key, Traced):
            self._columns = self.mask(key, value)._columns
        elif isinstance(key, Hashable):
            self._columns[key] = as_column(value, self._like)
        elif isinstance(value, Traced):
            self._columns |= dict(zip(key, new_table(value)._columns.values(), strict=True))
        else:
            for label, item in zip(key, value if np.ndim(value) else [value] * len(key), strict=True):
                self[label] = item

    def __delitem__(self, label: Hashable) -> None:
        del self._columns[label]

    def get(self, label: Hashable, default: Any = None) -> Any:
        return self[label] if label in self._columns else default

    def items(self) -> list[tuple[Hashable, Series]]:
        return [(label, self[label]) for label in self._columns]

    def pop(self, label: Hashable) -> Series:
        return Series({label: self._columns.pop(label)}, self._like)

    def insert(self, loc: int, column: Hashable, value: Any) -> None:
        pairs = list(self._columns.items())
        self._columns = distinct([*pairs[:loc], (column, as_column(value, self._like)), *pairs[loc:]])

    def assign(self, **columns: Any) -> Any:
        result = self.copy()
        for label, value in columns.items():
            result[label] = value(result) if callable(value) else value
        return result

    @_in_place_option
    def drop(self, *args: Any, **options: Any) -> Any:
        if "columns" not in options and options.get("axis") not in (1, "columns"):
            refuse("dropping rows")
        return self[self._outline().drop(*args, **options).columns]

    def select_dtypes(self, *args: Any, **options: Any) -> Any:
        return self[self._outline().select_dtypes(*args, **options).columns]

    def filter(self, items: Any = None, like: Any = None, regex: Any = None) -> Any:
        return self[self._outline().filter(items, like, regex).columns]

    def reindex(self, *, columns: Any, fill_value: Any = np.nan) -> Any:
        return self._with(distinct((k, self._columns.get(k) or as_column(fill_value, self._like)) for k in columns))

    @_in_place_option
    def rename(self, *args: Any, **options: Any) -> Any:
        return self._with(distinct(zip(self._outline().rename(*args, **options), self._columns.values(), strict=True)))

    def add_prefix(self, prefix: str) -> Any:
        return self.rename(columns=lambda label: f"{prefix}{label}")

    def add_suffix(self, suffix: str) -> Any:
        return self.rename(columns=lambda label: f"{label}{suffix}")

    def set_axis(self, labels: Any, *, axis: Any = 0) -> Any:
        if axis not in (1, "columns"):
            refuse("setting the index")
        return self._with(distinct(zip(labels, self._columns.values(), strict=True)))

    def squeeze(self, axis: Any = None) -> Any:
        if axis not in (1, "columns"):
            refuse("squeeze without axis=1, which treats a single row differently,")
        return Series(self._columns, self._like) if len(self._columns) == 1 else self.copy()

    def map(self, func: Callable[..., Any]) -> Any:
        return self.apply(lambda series: series.apply(func))

    def transform(self, func: Callable[..., Any]) -> Any:
        return self.apply(func)

    def join(self, other: Any) -> Any:
        return joined([self, other])

    def apply(self, func: Callable[..., Any], axis: Any = 0) -> Any:
        if axis in (1, "columns"):
            return Series({None: as_column(func(picks.Row(self)), self._like)}, self._like)
        results = {label: func(series) for label, series in self.items()}
        if not all(isinstance(result, Traced) and result.ndim == 1 for result in results.values()):
            refuse("apply with a function that does not give a column")
        return self._with({label: as_column(result, self._like) for label, result in results.items()})


def _truth(condition: Any) -> Symbolic:
    """A condition's flags. A nullable one is false at its gaps."""
    if not isinstance(condition, Column):
        return condition
    return condition.matrix == 1 if condition.x.dtype.kind == "f" else condition.matrix


def distinct(pairs: Any) -> dict[Hashable, Column]:
    pairs = list(pairs)
    columns = dict(pairs)
    return columns if len(columns) == len(pairs) else refuse("a DataFrame with two columns of one name")


def as_column(item: Any, like: Value) -> Column:
    """What pandas makes of anything that is assigned to a column."""
    item = item.table if type(item) is picks.Element else item
    if isinstance(item, Table) and len(item._columns) == 1:
        return next(iter(item._columns.values()))
    if isinstance(item, Traced | Value):
        value = item.value if isinstance(item, Traced) else item
        if value.ndim == 0:
            return constant_column(like, value)
        if varies(value) and value.shape[1:] in ((), (1,)):
            x = replace(item.frame() if isinstance(item, Traced) else Frame.of(value), flat=True)
            return Column(x, dtype_of(x))
    elif np.ndim(item) == 0:
        return constant_column(like, item)
    refuse("a column without one value for each row")


def new_table(data: Any, columns: Any = None) -> Any:
    """A Series or a DataFrame from a stand-in of one or two axes."""
    if isinstance(data, Table):
        return data.copy() if columns is None else data.reindex(columns=columns)
    x = data.frame()
    parts = [as_column(Array(column), x.like) for column in x.columns()]
    if x.flat and columns is None:
        return Series({None: parts[0]}, x.like)
    return DataFrame(distinct(zip(range(x.width) if columns is None else columns, parts, strict=True)), x.like)


def joined(parts: Any) -> DataFrame:
    if not all(isinstance(part, Table) for part in parts):
        refuse("joining the rows with a fixed table")
    unnamed = iter(range(len(parts)))
    pairs = [(next(unnamed) if k is None else k, c) for part in parts for k, c in part._columns.items()]
    return DataFrame(distinct(pairs), parts[0]._like)
