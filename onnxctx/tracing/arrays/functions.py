"""numpy's functions that make arrays, give views, or are not handed to a stand-in by numpy's protocols."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from onnxctx.array import Value, filled, op, take
from onnxctx.array.shapes import as_dim, as_shape
from onnxctx.export.spellings import GAP
from onnxctx.graph.types import STRING
from onnxctx.tables import is_missing
from onnxctx.tracing.arrays.array import Positions, RowNumbers, TracedArray, ViewOrCopy, is_mask, to_array
from onnxctx.tracing.arrays.indexing import within
from onnxctx.tracing.arrays.protocols import ARRAY_FUNCTIONS, computed, on_values
from onnxctx.tracing.arrays.sparse import SparseMatrix
from onnxctx.tracing.arrays.vectors import REDUCTIONS, RowVector, holds_scalars
from onnxctx.tracing.engine.calling import writing
from onnxctx.tracing.engine.replacements import REPLACEMENTS, replaces, replaces_method
from onnxctx.tracing.engine.symbolic import Traced, holds_traced, refuse, unwrapped
from onnxctx.tracing.values.counts import RowCount, Tally, sizes
from onnxctx.tracing.values.fitted import item_of_sequence
from onnxctx.tracing.values.scalars import Scalar

# Making arrays


@replaces("numpy.asarray", "numpy.asanyarray")
def asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> Any:
    if type(a) is SparseMatrix:
        refuse("np.asarray on a sparse matrix", "Call .toarray().")
    array = RowVector.of(a) if holds_scalars(a) else to_array(a)
    array = array if dtype is None else array.astype(dtype, copy=False)
    return array.copy("K") if copy else ViewOrCopy(array, array._get()) if order in ("C", "F") else array


@replaces("numpy.array")
def _array(object: Any, dtype: Any = None, *, copy: Any = True, order: Any = None) -> Any:
    return asarray(object, dtype, order, copy=copy)


@replaces("numpy.ascontiguousarray", "numpy.asfortranarray")
def _laid_out(a: Any, dtype: Any = None) -> Any:
    return asarray(a, dtype, "C")


@replaces("numpy.full")
def _full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Any:
    shape, fill = as_shape(sizes(shape)), unwrapped(fill_value)
    like = next(item for item in (*shape, fill) if isinstance(item, Value))
    fill = fill if isinstance(fill, Value) else np.array(fill, dtype=object if isinstance(fill, str) else None)
    if dtype is not None and np.dtype(dtype) == STRING and fill.dtype != STRING:
        refuse("an array of objects that starts out without text")
    array = TracedArray(filled(like, shape, fill if dtype is None or fill.dtype == STRING else fill.astype(dtype)))
    array.contiguous = order == "C"
    return array.holding(np.full(1, fill_value, dtype).dtype) if isinstance(fill_value, str) else array


def _full_of_digit(digit: int, shape: Any, dtype: Any = float, order: Any = "C") -> Any:
    """``np.zeros`` and its kind. The zero of text is the empty text."""
    return _full(shape, str(digit or "") if np.dtype(dtype).kind == "U" else digit, dtype, order)


for _name, _fill in {"zeros": 0, "ones": 1, "empty": 0}.items():
    REPLACEMENTS[f"numpy.{_name}"] = partial(_full_of_digit, _fill)


@replaces("numpy.arange")
def _arange(stop: Any) -> Any:
    if not isinstance(stop, RowCount):
        refuse("np.arange up to anything but the number of rows")
    return RowNumbers(op.Range(0, stop.size_value, 1).declared([as_dim(stop.size_value)]))


def _with_rows(name: str, a: Any, repeats: Any, axis: Any = None) -> Any:
    """``np.tile(row, (len(X), 1))`` and ``np.repeat(value, len(X))``."""
    counts = as_shape(repeats)
    if holds_traced(a) or not isinstance(counts[0], RowCount):
        return on_values(name, a, repeats, *([] if name == "tile" else [axis]))
    row = np.tile(a, counts[1:]) if name == "tile" and len(counts) == 2 else np.asarray(a)
    if not (row.size == 1 if len(counts) == 1 and axis is None else row.ndim == 1 or len(row) == 1) or (
        axis and name == "repeat"
    ):
        refuse(f"this use of np.{name} with the number of rows")
    return _full((counts[0], row.size) if len(counts) == 2 or row.ndim == 2 else counts[0], row.ravel())


REPLACEMENTS["numpy.tile"] = lambda A, reps: _with_rows("tile", A, reps)
REPLACEMENTS["numpy.repeat"] = lambda a, repeats, axis=None: _with_rows("repeat", a, repeats, axis)


@replaces("numpy.broadcast_to")
def _broadcast_to(array: Any, shape: Any) -> Any:
    return _full(shape, array)


@replaces_method("numpy.lib._index_tricks_impl.AxisConcatenator", "__getitem__")
def _stacked(stacker: Any, parts: Any) -> Any:
    if stacker is not np.c_:
        refuse("np.r_ on the rows")
    return np.column_stack([to_array(part) for part in (parts if isinstance(parts, tuple) else (parts,))])


def _over_a_list(name: str, a: Any, *args: Any, **options: Any) -> Any:
    """numpy does not look inside a list, as in ``np.mean([p, q], axis=0)``."""
    return getattr(np, name)(
        a if isinstance(a, Traced) and (a.is_scalar or hasattr(type(a), "ndim")) else asarray(a), *args, **options
    )


for _name in (*REDUCTIONS, "transpose", "sort", "argsort", "reshape", "ravel"):
    REPLACEMENTS[f"numpy.{_name}"] = partial(_over_a_list, _name)
REPLACEMENTS["numpy.iscomplex"] = lambda x: np.zeros_like(asarray(x), dtype=bool)
REPLACEMENTS["numpy.isscalar"] = lambda element: (
    isinstance(element, Traced) and (element.is_scalar or getattr(element, "ndim", 1) == 0)
)


# Fixed arrays that are indexed by the rows


@replaces("numpy.take")
@replaces_method("numpy.ndarray", "take")
def _take(a: Any, indices: Any, axis: Any = None) -> Any:
    if holds_traced(a) and not holds_traced(indices):
        return computed("take", take, to_array(a), indices, axis)
    if isinstance(indices, Scalar):
        return item_of_sequence(np.ravel(a), indices)
    table = to_array(a) if holds_traced(a) else np.asarray(a)
    size = table.size if axis is None else table.shape[axis]
    if not isinstance(table, Traced) and table.dtype.kind in "OU":
        items = [GAP if is_missing(item) else item for item in table.ravel().tolist()]
        table = np.array(items, dtype=object if any(isinstance(item, str) for item in items) else None).reshape(
            table.shape
        )
    index = to_array(indices)
    return computed(
        "take", take, table, TracedArray(within(index.value, size)) if isinstance(size, int) else index, axis
    )


@replaces_method("numpy.ndarray", "__getitem__")
def _item_of_fixed_array(array: Any, key: Any) -> Any:
    items = key if isinstance(key, tuple) else (key,)
    while isinstance(items[0], int | np.integer) and not isinstance(items[0], bool):
        array, items = array[items[0]], items[1:]
    if all(isinstance(item, Scalar) or not holds_traced(item) for item in items):
        for item in items:
            if not isinstance(item, Scalar | int):
                refuse("this index")
            array = item_of_sequence(array, item) if isinstance(item, Scalar) else array[item]
        return array
    traced = [axis for axis, item in enumerate(items) if isinstance(item, Traced)]
    plain = all(axis in traced or isinstance(item, slice) for axis, item in enumerate(items))
    if not traced or not plain or any(map(is_mask, items)) or traced != list(range(traced[0], traced[-1] + 1)):
        refuse("indexing a fixed array by anything but arrays of positions")
    array = array[tuple(slice(None) if axis in traced else item for axis, item in enumerate(items))]
    if len(traced) == 1:
        return _take(array, items[traced[0]], traced[0])
    flat: Any = 0
    for axis in traced:
        flat = flat * array.shape[axis] + within(to_array(items[axis]).value, array.shape[axis])
    table = array.reshape(*array.shape[: traced[0]], -1, *array.shape[traced[-1] + 1 :])
    return _take(table, TracedArray(flat), traced[0])


replaces_method("numpy.ndarray", "dot")(lambda a, b: np.dot(a, b))
replaces_method("numpy.ndarray", "searchsorted")(lambda a, v, side="left": np.searchsorted(a, v, side))


@replaces_method("numpy.ndarray", "__setitem__")
def _into_fixed_array(array: Any, key: Any, value: Any) -> None:
    refuse("writing the rows into an array of a fixed size", "Size the array with len(X), and fill it by column.")


# Views


def _split(ary: Any, indices_or_sections: Any, axis: int = 0, *, how: Any = np.split) -> list[Any]:
    array = to_array(ary)
    if not isinstance(array.shape[axis], int):
        refuse("splitting the rows")
    runs = how(np.arange(array.shape[axis]), indices_or_sections)
    before = (slice(None),) * (axis % array.ndim)
    return [array[(*before, slice(int(run[0]), int(run[-1]) + 1) if len(run) else slice(0))] for run in runs]


def _reshaped_as(name: str, a: Any, *args: Any, **options: Any) -> Any:
    """A function that only adds or removes axes of size 1."""
    array = to_array(a)
    shape = on_values(name, array, *args, **options).shape
    return array if len(shape) == array.ndim else array.reshape(shape)


def _flip(m: Any, axis: int) -> Any:
    array = to_array(m)
    return array[(*(slice(None),) * (axis % array.ndim), slice(None, None, -1))]


def _swap_axes(a: Any, axis1: int, axis2: int) -> Any:
    order = list(range(a.ndim))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return to_array(a).transpose(order)


# Changing an argument


def _nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    result = on_values("nan_to_num", x, True, nan, posinf, neginf)
    if copy:
        return result
    array = writing(to_array(x))
    array[...] = result
    return array


def _copy_to(dst: Any, src: Any, *, where: Any = True) -> None:
    if not isinstance(dst, TracedArray):
        refuse("np.copyto into anything but an array of the rows")
    writing(dst)[...] = src if where is True else np.where(where, src, dst)


# Missing values, and conditions on the whole batch


def _with_gaps_as_text(choices: list[Any]) -> list[Any]:
    """Beside text in an array of objects, None and NaN stay missing values."""
    objects = any(isinstance(item, Traced) and to_array(item).value.dtype == STRING for item in choices)
    text = objects or any(isinstance(item, str) for item in choices)
    gaps = [not isinstance(item, Traced) and np.ndim(item) == 0 and is_missing(item) for item in choices]
    if text and any(gaps) and not objects and not any(item is None for item in choices):
        refuse("choosing between text and NaN, which numpy cannot hold in one array,", "Use None.")
    return [(GAP if text else np.nan) if gap else item for item, gap in zip(choices, gaps, strict=True)]


def _condition(flags: Any, only_booleans: bool = False) -> Any:
    return flags._as_condition(only_booleans) if hasattr(type(flags), "_as_condition") else flags


def _where(condition: Any, *choices: Any) -> Any:
    if not choices and to_array(condition).ndim == 1:
        return (Positions(to_array(condition).astype(bool)),)
    if len(choices) != 2:
        refuse("np.where of a matrix alone, which gives positions of cells,", "Index with the mask itself.")
    return _as_wide_as(choices, on_values("where", _condition(condition), *_with_gaps_as_text(list(choices))))


def _as_wide_as(choices: Sequence[Any], chosen: Any) -> Any:
    """An array that is chosen from texts of a fixed width is as wide as the longest."""
    dtypes = [
        np.array(item).dtype if isinstance(item, str) else getattr(to_array(item), "real_dtype", None)
        for item in choices
    ]
    fixed = all(dtype is not None and dtype.kind == "U" for dtype in dtypes)
    return chosen.holding(np.result_type(*dtypes)) if fixed else chosen


def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    given = [*choicelist, default]
    *choices, default = _with_gaps_as_text(given)
    chosen = on_values("select", [_condition(flags, only_booleans=True) for flags in condlist], choices, default)
    return _as_wide_as(given, chosen)


def _tallied(name: str, a: Any, axis: Any = None, *args: Any, **options: Any) -> Any:
    array = to_array(a)
    flags = isinstance(array, TracedArray) and array.value.dtype == bool
    if flags and not args and not options and (axis is None or array.ndim == 1):
        return Tally(~array.value if name == "all" else array.value, {"any": "any", "all": "none"}.get(name, "count"))
    return on_values(name, a, axis, *args, **options)


def _joined_columns(name: str, tup: Any, *args: Any, **options: Any) -> Any:
    """Side by side, objects may be text in one column and numbers in another."""
    parts = [to_array(part) for part in tup]
    axis = 1 if name != "concatenate" else options.get("axis", args[0] if args else 0)
    if all(isinstance(part, TracedArray) for part in parts) and axis in (1, -1) and "dtype" not in options:
        matrices = all(part.ndim == 2 or (name == "column_stack" and part.ndim == 1) for part in parts)
        if matrices and any(part._peek().dtype == STRING for part in parts):
            return TracedArray(type(parts[0].frame()).concat([part.frame() for part in parts]))
    return on_values(name, parts, *args, **options)


ARRAY_FUNCTIONS.update(
    shape=lambda a: a.shape,
    ndim=lambda a: a.ndim,
    size=lambda a, axis=None: a.size if axis is None else a.shape[axis],
    copy=lambda a, order="K": to_array(a).copy(order),
    reshape=lambda a, shape: to_array(a).reshape(shape),
    ravel=lambda a: to_array(a).ravel(),
    astype=lambda x, dtype, copy=True: to_array(x).astype(dtype, copy),
    transpose=lambda a, axes=None: to_array(a).transpose(axes),
    swapaxes=_swap_axes,
    flip=_flip,
    fliplr=partial(_flip, axis=1),
    split=_split,
    array_split=partial(_split, how=np.array_split),
    hsplit=partial(_split, axis=1),
    nan_to_num=_nan_to_num,
    copyto=_copy_to,
    where=_where,
    nonzero=_where,
    flatnonzero=lambda a: _where(a)[0],
    select=_select,
    **{name: partial(_reshaped_as, name) for name in ("squeeze", "expand_dims", "atleast_1d", "atleast_2d")},
    **{name: partial(_tallied, name) for name in ("any", "all", "sum", "count_nonzero")},
    **{name: partial(_joined_columns, name) for name in ("concatenate", "hstack", "column_stack")},
)
