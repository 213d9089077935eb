"""The methods of a Series and a DataFrame that treat each value alone."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from onnxctx.array import Value
from onnxctx.export.frame import Frame
from onnxctx.tables import is_missing
from onnxctx.tracing.arrays.array import TracedArray, ViewOrCopy, to_array
from onnxctx.tracing.arrays.protocols import apply_function, apply_ufunc
from onnxctx.tracing.engine import paths
from onnxctx.tracing.engine.exceptions import asking_the_library, genuine
from onnxctx.tracing.engine.symbolic import BINARY, COMPARISONS, Traced, holds_traced, pandas, provides, refuse
from onnxctx.tracing.frames.tables import DataFrame, PerColumn, Series, Table, in_place_option, new_table
from onnxctx.tracing.values import casting
from onnxctx.tracing.values.columns import BOOL, OBJECT, Column, elementwise, require_certain_dtype
from onnxctx.tracing.values.counts import as_filling
from onnxctx.tracing.values.lookups import is_in
from onnxctx.tracing.values.replacing import fill, put, substitute, truth

UNSET: Any = object()

# Operators


def _operated(table: Table, ufunc: np.ufunc, inputs: tuple[Any, ...], axis: Any = None, **options: Any) -> Any:
    tables = [item for item in inputs if isinstance(item, Table)]
    table = max(tables, key=lambda item: (item.ndim, item._index.mask is None))
    same_rows = all(item._index.has_rows_of(table._index) for item in tables)
    if not same_rows and (table._index.mask is not None or ufunc in COMPARISONS.values()):
        refuse("pairing tables of different rows", "Choose both with the same mask.")
    labels = [list(item._columns) for item in tables if item.ndim == 2]
    if len(labels) == 2 and labels[0] != labels[1] and set(labels[0]) == set(labels[1]):  # pandas sorts them
        with asking_the_library():
            table = table[ufunc(tables[0]._outline(), tables[1]._outline()).columns]
    fixed = next((item for item in inputs if isinstance(item, pandas().Series)), None)
    if fixed is not None and table.ndim == 2 and set(fixed.index) == set(table._columns):
        table = table[(table._outline() + fixed.astype(float)).columns]
    with_numbers = all(item is table or type(item) in (int, float) for item in inputs)
    if with_numbers and _is_one_matrix(table):  # one node serves all columns
        whole = Frame.of(ufunc(*(table._all_rows().value() if item is table else item for item in inputs), **options))
        return table._with({k: Column(x, x.dtype) for k, x in zip(table._columns, whole.columns(), strict=True)})
    result = table._each(lambda _, *operands: elementwise(ufunc, list(operands), **options), *inputs, axis=axis)
    if result.ndim == 1 and len({item.name for item in tables}) > 1:
        result.name = None
    return result


def _is_one_matrix(table: Table) -> bool:
    """Whether several columns hold plain floats of one dtype."""
    dtypes = {column.dtype for column in table._columns.values()}
    dtype = dtypes.pop() if len(dtypes) == 1 else None
    return (
        len(table._columns) > 1
        and isinstance(dtype, np.dtype)
        and dtype.kind == "f"
        and table._all_rows().dtype == dtype
    )


@provides(Table, "__array_ufunc__")
def _ufunc(self: Table, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    if ufunc is np.matmul:
        return _product(self, *inputs)
    if method != "__call__" or options.keys() - {"dtype"}:
        return apply_ufunc(ufunc, method, *inputs, **options)
    return _operated(self, ufunc, inputs, **options)


@provides(Table, "_operate")
def _operator(self: Table, name: str, other: Any, reflected: bool) -> Any:
    pair = (other, self) if reflected else (self, other)
    return _product(self, *pair) if name == "matmul" else _operated(self, BINARY[name], pair)


def _product(table: Table, left: Any, right: Any) -> Any:
    if left is table and hasattr(type(right), "reindex") and not isinstance(right, Traced):
        right = right.loc[list(table._columns)]
    result = to_array(left) @ (to_array(right) if isinstance(right, Traced) else np.asarray(right))
    labels = list(right.columns) if isinstance(right, pandas().DataFrame) else None
    return new_table(result, table._index, labels) if left is table and result.ndim else result


def _add_named_operators() -> None:
    def method_for(ufunc: np.ufunc, reflected: bool) -> Callable[..., Any]:
        def operator(self: Table, other: Any, axis: Any = None, *, fill_value: Any = None) -> Any:
            def operation(column: Column, operand: Any) -> Column:
                """The value fills in where just one side is missing."""
                pair = [column, operand]
                gaps = [item.gaps() if isinstance(item, Column) else np.bool_(item != item) for item in pair]
                for item in pair if isinstance(operand, Column) else ():
                    if item.nullable:  # it must be able to hold the value as soon as it has any gap
                        put(item, item.gaps(), fill_value)
                    if item.nones is not None and paths.any_chosen_row(gaps[0] & gaps[1]):  # those rows keep a None
                        item.fail_on_none_as(lambda nones: ufunc(nones.to_numpy(), 1.0))
                pair = [
                    put(v, gaps[i] & ~gaps[1 - i], fill_value) if isinstance(v, Column) else v
                    for i, v in enumerate(pair)
                ]
                return elementwise(ufunc, pair[::-1] if reflected else pair)

            if fill_value is None:
                return _operated(self, ufunc, (other, self) if reflected else (self, other), axis)
            if isinstance(other, Table) and not other._index.has_rows_of(self._index):
                refuse("pairing tables of different rows")
            return self._each(operation, other, axis=axis)

        return operator

    names = {name: ufunc for name, ufunc in BINARY.items() if name not in ("and", "or", "xor", "lshift", "rshift")}
    names |= {"div": np.divide, "divide": np.divide, "multiply": np.multiply, "subtract": np.subtract}
    for name, ufunc in names.items():
        setattr(Table, name, method_for(ufunc, False))
    for name in ("add", "sub", "mul", "div", "truediv", "floordiv", "mod", "pow"):
        setattr(Table, f"r{name}", method_for(names[name], True))


_add_named_operators()
provides(Table, "dot")(lambda self, other: _product(self, self, other))
provides(Table, "abs")(lambda self: np.abs(self))

# numpy's functions that call pandas' method of the same name, with the names of the arguments that differ.
_DEFERRED = {"a_min": "lower", "a_max": "upper", "min": "lower", "max": "upper"}


@provides(Table, "__array_function__")
def _function(self: Table, function: Any, types: Any, args: Any, options: Any) -> Any:
    name, (first, *rest) = function.__name__, args or (None,)
    if first is self and name in ("round", "around", "clip"):
        return getattr(self, name.replace("around", "round"))(
            *rest, **{_DEFERRED.get(k, k): v for k, v in options.items()}
        )
    name = {"amin": "min", "amax": "max"}.get(name, name)
    if first is self and name in ("sum", "prod", "mean", "min", "max", "std", "var", "any", "all", "cumsum"):
        axis = options.pop("axis", rest[0] if rest else None)
        if axis is None and self.ndim == 2:
            if name not in ("any", "all"):
                refuse(f"np.{name} on a whole DataFrame", "Pass an axis.")
            return getattr(self, name)(axis=None)
        return getattr(self, name)(axis or 0, **({"ddof": 0, **options} if name in ("std", "var") else options))
    deferred = ("squeeze", "transpose", "repeat", "take", *(("argsort", "argmax", "argmin") if self.ndim == 1 else ()))
    if first is self and name in deferred:
        refuse(f"np.{name} on a {self.noun}", "Call it on .to_numpy().")
    return apply_function(function, args, options)


@provides(Table, "_as_condition")
def _as_condition(self: Table, only_booleans: bool = False) -> Any:
    """The table where numpy reads it as flags, which ``pd.NA`` cannot be. ``np.select`` takes ``only_booleans``."""

    def flags(column: Column) -> Column:
        if only_booleans and (own := casting.without_categories(column.narrowed())).x.dtype != BOOL:
            error = TypeError("invalid entry in condlist: should be boolean ndarray")
            not_booleans = own.gaps() if own.nullable else own.widens
            paths.raise_where(np.True_ if own.dtype.kind != "b" or not_booleans is None else not_booleans, error)
        if column.blank and column.nullable:  # numpy is given NaN for missing nullable numbers
            column = casting.astype(column, float)
        return casting.astype(column, BOOL) if column.kind == "number" and column.x.dtype != BOOL else column

    return self._each(flags)


# Arrays


@provides(Table, "values", attribute=True)
def _values(self: Table) -> Any:
    if self.ndim == 1 and not isinstance(self._only.dtype, np.dtype) and self._only.kind == "number":
        return ExtensionArray(self)
    if self.ndim == 1 and isinstance(self._only.dtype, pandas().StringDtype):
        return self._array().holding(self._only.dtype)
    return self._array()


@provides(Table, "to_numpy")
def _to_numpy(self: Table, dtype: Any = None, copy: bool = False, na_value: Any = UNSET) -> Any:
    table = self
    if dtype is not None and np.dtype(dtype).kind in "fiub":
        floats = na_value is not UNSET or np.dtype(dtype).kind == "f"

        def converted(column: Column) -> Column:
            holds_na = column.nullable or (column.gap is pandas().NA and na_value is UNSET)
            return casting.astype(column, float if floats else dtype) if holds_na else column

        table = table._each(converted)
    array = (table if na_value is UNSET else table.fillna(na_value))._array()
    return array.copy("K") if dtype is None and copy else array if dtype is None else array.astype(dtype, copy)


class ExtensionArray(Traced):
    """A nullable or categorical column without its index. It follows pandas' rules, and not numpy's."""

    noun = "pandas extension array"
    ndim = 1

    def __init__(self, series: Any) -> None:
        self._series = series.copy()

    def imitates(self) -> type:
        return type(self._series._only.example().array)

    def _as_column(self) -> Column:
        self._series._index.require_all_rows("taking the values of")
        return self._series._only  # type: ignore[no-any-return]

    def _array(self) -> TracedArray:
        return ViewOrCopy(array := self._series._array(), array._get())

    def frame(self) -> Frame:
        return self._array().frame()

    @property
    def shape(self) -> Any:
        return self._series.shape

    @property
    def dtype(self) -> Any:
        return self._series.dtype

    @property
    def codes(self) -> Any:
        return self._series.cat.codes._array()

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        return self._series.astype(dtype).values

    def reshape(self, *shape: Any) -> Any:
        return self._array().reshape(*shape)

    def _as_condition(self, only_booleans: bool = False) -> Any:
        return self._series._as_condition(only_booleans)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        tables = [item for item in inputs if isinstance(item, Table)]
        own = [
            new_table(item, self._series._index if not tables else tables[0]._index)
            if isinstance(item, ExtensionArray)
            else item
            for item in inputs
        ]
        result = getattr(ufunc, method)(*own, **options)
        return result if tables else result.values

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return apply_function(function, args, options)


# Dtypes and missing values


def _some(table: Table, function: Callable[[Column, Any], Column], arguments: Any, read: Any = lambda own: own) -> Any:
    """Apply to the columns that a mapping names, or with one argument to all. ``read`` prepares each argument."""
    arguments = arguments.numbers if isinstance(arguments, PerColumn) else arguments
    if isinstance(arguments, DataFrame):
        arguments = dict(arguments.items())
    if isinstance(arguments, Traced) or not hasattr(arguments, "keys"):
        return table._each(function, read(arguments))
    if table.ndim == 1:
        refuse("a fixed Series or dict whose keys are labels of rows")
    named = {k: table._series(c) for k, c in table._columns.items() if k in arguments}
    own = {k: series._each(function, read(arguments[k]))._only for k, series in named.items()}
    return table._with(table._columns | own)


@provides(Table, "astype")
def _astype(self: Table, dtype: Any, copy: Any = None) -> Any:
    by_label = dtype if hasattr(dtype, "keys") else dict.fromkeys(self._columns, dtype)
    if unknown := [label for label in by_label.keys() if label not in self._columns]:  # noqa: SIM118
        raise genuine(KeyError(unknown[0]))
    with self._rows():
        return self._with({k: casting.astype(c, by_label[k]) if k in by_label else c for k, c in self._columns.items()})


@provides(Table, "infer_objects")
def _infer_objects(self: Table, copy: Any = None) -> Any:
    def inferred(column: Column) -> Column:
        column = column.narrowed()
        if column.kind != "number" or column.wide_dtype != OBJECT:
            return column
        if column.x.dtype.kind != "f":
            return replace(column, dtype=column.x.dtype)
        if column.dtype == BOOL:
            return replace(column, widens=column.gaps() | ((column.matrix != 0) & (column.matrix != 1)))
        return replace(column, dtype=np.dtype(np.int64), widens=column.matrix != np.rint(column.matrix), gap=np.nan)

    return self._each(inferred)


@provides(Table, "isna", "isnull")
def _isna(self: Table) -> Any:
    return self._each(lambda column: Column.of(column.gaps()))


@provides(Table, "notna", "notnull")
def _notna(self: Table) -> Any:
    return self._each(lambda column: Column.of(~column.gaps()))


@provides(Table, "fillna")
@in_place_option
def _fillna(self: Table, value: Any) -> Any:
    return _some(self, fill, value, as_filling)


@provides(Series, "combine_first")
def _combine_first(self: Series, other: Series) -> Any:
    self._index.require_all_rows("combine_first on")
    return self.fillna(other)


# Replacing values


def _chosen(table: Table, cond: Any, other: Any, axis: Any, keep: bool) -> Any:
    cond = table._evaluated(cond)
    if isinstance(cond, Table) and not cond._index.has_rows_of(table._index) and cond._index.mask is not None:
        refuse("a condition on other rows")
    flags = table._aligned(cond, 0 if getattr(cond, "ndim", 2) == 1 else None)
    others = table._aligned(other, axis)

    def replaced(label: Hashable) -> Any:
        own = flags[label]
        if isinstance(own, Column) and own.nullable:  # either method replaces the value where the condition is missing
            return own.matrix != float(keep) if _missing_condition_replaces(keep) else own.matrix == float(not keep)
        return ~truth(own, allows_gaps=True) if keep else truth(own)

    with table._rows():
        return table._with({label: put(c, replaced(label), others[label]) for label, c in table._columns.items()})


def _missing_condition_replaces(keep: bool) -> bool:
    series, condition = pandas().Series([0.0]), pandas().Series([None], dtype="boolean")
    with asking_the_library():
        return bool((series.where if keep else series.mask)(condition, 1.0).iloc[0])


@provides(Table, "where")
@in_place_option
def _where(self: Table, cond: Any, other: Any = np.nan, *, axis: Any = None) -> Any:
    return _chosen(self, cond, other, axis, keep=True)


@provides(Table, "mask")
@in_place_option
def _mask(self: Table, cond: Any, other: Any = np.nan, *, axis: Any = None) -> Any:
    return _chosen(self, cond, other, axis, keep=False)


@provides(Series, "case_when")
def _case_when(self: Series, caselist: Any) -> Any:
    cases = [(self._evaluated(condition), self._evaluated(value)) for condition, value in caselist]
    own, values = self._only.settled().example(), [self._column(value).settled().example() for _, value in cases]
    with asking_the_library():  # pandas gives them all one dtype, whichever cases hold
        result = self.astype(own.case_when([(own.notna(), value) for value in values]).dtype)
    for condition, value in reversed(cases):
        result = result.mask(condition, value)
    return result


@provides(Table, "clip")
@in_place_option
def _clip(self: Table, lower: Any = None, upper: Any = None, *, axis: Any = None) -> Any:
    if all(isinstance(bound, int | float | np.number) for bound in (lower, upper)) and lower > upper:
        lower, upper = upper, lower

    def bounded(column: Column, low: Any, high: Any) -> Column:
        # A NaN that is not a missing value is within no bound.
        unbounded = (
            np.isnan(column.matrix) & ~column.absent if column.absent is not None and column.kind == "number" else None
        )
        for bound, beyond in ((low, np.less), (high, np.greater)):
            if isinstance(bound, Column):  # None is no bound
                column.fail_on_none_as(lambda nones: nones.clip(pandas().Series([1])))
                bound = np.nan if bound.blank else replace(bound, nones=None)
            if isinstance(bound, Column | Value) or not is_missing(bound):
                if isinstance(bound, Column) and bound.nullable and bound.dtype.kind != "f":
                    paths.reject(bound.gaps(), "a bound of nullable integers is missing")
                outside = truth(elementwise(beyond, [column, bound]))
                if isinstance(bound, Column) and bound.absent is not None:  # nor is any number within such a NaN
                    outside = outside | (np.isnan(bound.matrix) & ~bound.absent & ~column.gaps())
                column = put(column, outside if unbounded is None else outside | unbounded, bound)
        return column

    return self._each(bounded, lower, upper, axis=axis)


@provides(Table, "isin")
def _isin(self: Table, values: Any) -> Any:
    if holds_traced(values) or (self.ndim == 2 and isinstance(values, pandas().Series | pandas().DataFrame)):
        refuse("isin with anything but fixed values")
    if isinstance(values, str):
        raise genuine(TypeError("only list-like objects are allowed to be passed to isin()"))
    if self.ndim == 2 and isinstance(values, dict):
        return self._with({label: is_in(column, values.get(label, ())) for label, column in self._columns.items()})
    return self._each(partial(is_in, members=values if hasattr(values, "dtype") else list(values)))


@provides(Series, "between")
def _between(self: Series, left: Any, right: Any, inclusive: str = "both") -> Any:
    above = np.greater_equal if inclusive in ("both", "left") else np.greater
    return above(self, left) & (np.less_equal if inclusive in ("both", "right") else np.less)(self, right)


@provides(Table, "replace")
@in_place_option
def _replace(self: Table, to_replace: Any, value: Any = UNSET, *, regex: bool = False) -> Any:
    if regex is True and not holds_traced([to_replace, value]):
        return self._replace_patterns(to_replace, *([] if value is UNSET else [value]))
    if holds_traced([to_replace, value]) or regex is not False:
        refuse("replace with a pattern, or with values from the rows,", "Use .str.replace or .mask.")
    to_replace = dict(to_replace.items()) if isinstance(to_replace, pandas().Series) else to_replace
    if value is UNSET and not isinstance(to_replace, Mapping):
        refuse("replace without a value")
    nested = isinstance(to_replace, Mapping) and (
        value is not UNSET or any(hasattr(v, "keys") for v in to_replace.values())
    )

    def replaced(label: Hashable, column: Column) -> Column:
        by_label = [nested, isinstance(value, Mapping)] if self.ndim == 2 else [False, False]
        if any(named and label not in argument for named, argument in zip(by_label, (to_replace, value), strict=True)):
            return column
        old, new = (
            argument[label] if named else argument
            for named, argument in zip(by_label, (to_replace, value), strict=True)
        )
        keys = list(old.keys()) if hasattr(old, "keys") else list(old) if np.ndim(old) else [old]
        return substitute(column, keys, lambda series: series.replace(old, *([] if new is UNSET else [new])))

    with self._rows():
        return self._with({label: replaced(label, column) for label, column in self._columns.items()})


@provides(Table, "round", "__round__")
def _round(self: Table, decimals: Any = 0) -> Any:
    def rounded(column: Column, places: int) -> Column:
        column.fail_on_none_as(lambda nones: nones.round())
        require_certain_dtype("round", column)
        column.reject_among_objects(column.gaps())
        if column.kind == "number" and column.wide_dtype == OBJECT:
            refuse("round on numbers that may be objects", "Convert them with astype(float) first.")
        if column.kind != "number" or column.dtype.kind not in "iuf":
            return column
        return column.with_values(np.round(column.matrix, int(places)))

    return _some(self, rounded, decimals)
