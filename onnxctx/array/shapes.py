"""Reshaping, joining and slicing. A size that varies between runs is read from the data when the model runs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from onnxctx.array import rewrites
from onnxctx.array.kernels import cast, gather
from onnxctx.array.ops import constant, context_of, op
from onnxctx.array.ufuncs import as_operand, as_values, is_text
from onnxctx.array.value import Operand, Value, implements
from onnxctx.errors import UnsupportedError
from onnxctx.graph.types import STRING, Array, Dim, DType, as_dtype

_END = 2**63 - 1


def size_of(x: Value, axis: int = 0) -> Any:
    """The size of an axis: an int if it is fixed, else a Value."""
    size = x.shape[axis]
    return size if isinstance(size, int) else op.Gather(op.Shape(x), np.int64(axis % x.ndim))


def sizes_of(x: Value) -> list[Value]:
    return [size_of(x, axis) for axis in range(x.ndim)]


def positions_along(name: str, x: Value, axis: int) -> Array:
    """``0, 1, ...`` up to the size of an axis, which must be fixed for numpy's function of this name."""
    if not isinstance(size := x.shape[axis], int):
        raise UnsupportedError(f"{name} along the rows has no ONNX form here.")
    return np.arange(size)


def as_dim(size: Any) -> Dim:
    """How a shape spells this size: as a number, as the name of the axis that it measures, or as None."""
    if not isinstance(size, Value):
        return int(size) if size >= 0 else None
    measured = rewrites.measured_axis(size)
    return measured[0].shape[measured[1]] if measured else None


def _shape_operand(shape: Sequence[Any]) -> Operand:
    if not any(isinstance(size, Value) for size in shape):
        return np.array(shape, dtype=np.int64)
    parts = [_as_vector(size) if isinstance(size, Value) else np.array([size]) for size in shape]
    return parts[0] if len(parts) == 1 else op.Concat(*parts, axis=0)


def _as_vector(size: Value) -> Value:
    if not (measured := rewrites.measured_axis(size)):
        return size.reshape(1)
    x, axis = measured
    return op.Shape(x) if x.ndim == 1 else op.Gather(op.Shape(x), np.array([axis]))


def as_shape(shape: Any) -> list[Any]:
    """numpy's ``shape`` argument as a list of ints and Values."""
    sizes = list(shape) if isinstance(shape, list | tuple) else [shape]
    if any(size is None or isinstance(size, str) for size in sizes):
        raise UnsupportedError(
            f"{tuple(sizes)} holds a size that is known only when the model runs. "
            "In reshape, write -1 for it. Elsewhere, use np.zeros_like or broadcasting."
        )
    return sizes


def filled(like: Value, shape: Sequence[Any], value: Any) -> Value:
    """An array filled with ``value``, in the context of ``like``. Each size is an int or comes from :func:`size_of`."""
    return broadcast_to(constant(context_of([like, *shape]), value), shape)


@implements("broadcast_to")
def broadcast_to(array: Any, shape: Any) -> Value:
    shape = as_shape(shape)
    return op.Expand(array, _shape_operand(shape)).declared([as_dim(size) for size in shape])


def common_dtype(operands: Sequence[Any]) -> DType:
    """The dtype that numpy gives a result of these operands. A Python number takes the dtype of the arrays."""
    text = [is_text(operand) for operand in operands]
    if any(text) and not all(text):
        raise UnsupportedError("one ONNX tensor cannot hold both text and numbers.")
    return STRING if any(text) else as_dtype(np.result_type(*(getattr(v, "dtype", v) for v in operands)))


@implements("reshape")
def reshape(a: Value, shape: Any, order: str = "C") -> Value:
    if order != "C":
        raise UnsupportedError(f'reshaping in order {order!r} has no ONNX form here. Transpose, and use order "C".')
    # `x.shape[0]` is a name where the size varies. In `x.reshape(x.shape[0], -1)` it stands for that size.
    given, have = shape if isinstance(shape, list | tuple) else [shape], a.shape
    shape = as_shape([size_of(a, have.index(n)) if isinstance(n, str) and n in have else n for n in given])
    varying = [size for size in have if not isinstance(size, int)]
    fixed = math.prod(size for size in have if isinstance(size, int))
    known = math.prod(int(size) for size in shape if not isinstance(size, Value) and size >= 0)
    dims = [as_dim(size) for size in shape]
    open_ = [i for i, size in enumerate(shape) if isinstance(size, Value) or size < 0]
    if varying and not open_:
        raise UnsupportedError(f"reshaping to {shape} would fix the number of rows. Use -1 for it.")
    if len(open_) == 1 and known:
        shape[open_[0]] = -1
        dims[open_[0]] = fixed // known if not varying else varying[0] if len(varying) == 1 and fixed == known else None
    elif len(open_) == 2 and known and _keeps_only(varying, dims):
        # Reshaping an empty batch to (rows, -1) fails, so compute the other size and write -1 for the rows.
        rest = next((i for i in open_ if not isinstance(shape[i], Value)), None)
        if rest is not None:
            shape = [fixed // known if i == rest else -1 if i in open_ else size for i, size in enumerate(shape)]
            dims[rest] = fixed // known
    if (original := rewrites.before_reshaping(a)) is not None:
        a = original
    static = not any(isinstance(size, Value) for size in shape)
    pairs = enumerate(zip(dims, a.shape, strict=False))
    if static and len(dims) == a.ndim and all(m == n or (i in open_ and not isinstance(n, int)) for i, (m, n) in pairs):
        return a
    zeros = {"allowzero": 1} if not static or 0 in shape else {}
    return op.Reshape(a, _shape_operand(shape), **zeros).declared(dims)


def _keeps_only(varying: Sequence[Dim], dims: Sequence[Dim]) -> bool:
    """Whether the new shape holds the array's only varying size, and exactly one other size that is still unknown."""
    return len(varying) == 1 and varying[0] in dims and dims.count(None) == 1 + (varying[0] is None)


def _varying_axes(a: Value) -> int:
    return sum(not isinstance(size, int) for size in a.shape)


@implements("expand_dims")
def expand_dims(a: Value, axis: Any) -> Value:
    axes = sorted(normalize_axis_tuple(axis, a.ndim + len(as_shape(axis))))
    if _varying_axes(a) > 1 or 0 in a.shape:
        return op.Unsqueeze(a, axes=axes)
    shape = [size if isinstance(size, int) else -1 for size in a.shape]
    for position in axes:
        shape.insert(position, 1)
    return reshape(a, shape)


@implements("squeeze")
def squeeze(a: Value, axis: Any = None) -> Value:
    axes = [i for i, size in enumerate(a.shape) if size == 1] if axis is None else normalize_axis_tuple(axis, a.ndim)
    if _varying_axes(a) > 1 or 0 in a.shape or any(a.shape[i] != 1 for i in axes):
        return op.Squeeze(a, axes=list(axes)) if axes else a
    return reshape(a, [size if isinstance(size, int) else -1 for i, size in enumerate(a.shape) if i not in axes])


@implements("ravel")
def ravel(a: Value) -> Value:
    return reshape(a, -1)


@implements("transpose")
def transpose(a: Value, axes: Any = None) -> Value:
    order = list(range(a.ndim))[::-1] if axes is None else list(normalize_axis_tuple(axes, a.ndim))
    return a if order == sorted(order) else op.Transpose(a, perm=order)


@implements("swapaxes")
def _swapaxes(a: Value, axis1: int, axis2: int) -> Value:
    order = list(range(a.ndim))
    first, second = normalize_axis_tuple((axis1, axis2), a.ndim, allow_duplicate=True)
    order[first], order[second] = second, first
    return transpose(a, order)


def merge_axes(a: Value, axes: Sequence[int]) -> Value:
    """``a`` with these axes joined into one, which takes the place of the first of them."""
    first, others = min(axes), [axis for axis in range(a.ndim) if axis not in axes]
    a = transpose(a, [*others[:first], *axes, *others[first:]])
    if len(axes) == 1 or not others:
        return a if others else ravel(a)
    sizes, end = sizes_of(a), first + len(axes)
    shape = [*sizes[:first], math.prod(sizes[first:end]), *sizes[end:]]
    return op.Reshape(a, _shape_operand(shape), allowzero=1).declared([as_dim(size) for size in shape])


@implements("concatenate")
def concatenate(arrays: Any, axis: int | None = 0, *, dtype: Any = None) -> Value:
    parts = [as_operand(part) for part in arrays]
    if axis is None:
        parts, axis = list(map(np.ravel, parts)), 0
    dtype = common_dtype(parts) if dtype is None else dtype
    parts = [cast(part, dtype) for part in parts]
    axis = normalize_axis_index(axis, parts[0].ndim)
    for position, sizes in enumerate(zip(*(part.shape for part in parts), strict=False)):
        if position != axis and len({isinstance(size, int) for size in sizes}) > 1:
            raise UnsupportedError("joining an array of a fixed number of rows would fix the batch size.")
    if runs := rewrites.adjacent_slices(parts, axis):
        parts = [sliced(r.source, axis, slice(r.start, r.stop)) if isinstance(r, rewrites.Run) else r for r in runs]
    return parts[0] if len(parts) == 1 else op.Concat(*parts, axis=axis)


@implements("stack")
def stack(arrays: Any, axis: int = 0) -> Value:
    return concatenate([np.expand_dims(as_operand(part), axis) for part in arrays], axis)


@implements("column_stack")
def column_stack(tup: Any) -> Value:
    return concatenate([part[:, None] if part.ndim == 1 else part for part in map(as_operand, tup)], 1)


@implements("hstack")
def hstack(tup: Any) -> Value:
    parts = [as_operand(part) for part in tup]
    return concatenate(parts, 0 if parts[0].ndim == 1 else 1)


@implements("vstack")
def vstack(tup: Any) -> Value:
    return concatenate([np.atleast_2d(part) for part in tup], 0)


@implements("take")
def take(a: Any, indices: Any, axis: int | None = None) -> Value:
    """``np.take``, where the array, the indices or both are Values. It indexes a fitted table by row."""
    if not isinstance(a, Value) and not isinstance(indices, Value):
        result: Value = np.take(a, indices, axis)
        return result
    a = a if isinstance(a, Value) else np.asarray(a)
    if axis is None:
        a, axis = np.ravel(a), 0
    indices, axis = cast(indices, np.int64), normalize_axis_index(axis, a.ndim)
    size = a.shape[axis]
    if not isinstance(indices, Value) and isinstance(size, int):
        indices = np.arange(size)[indices]
        if indices.ndim == 0:
            return squeeze(take(a, indices[None], axis), axis)
        if indices.ndim == 1 and len(indices) and (np.diff(indices) == 1).all():
            return sliced(a, axis, slice(int(indices[0]), int(indices[-1]) + 1))
    return gather(a, indices, axis)


@implements("take_along_axis")
def take_along_axis(arr: Any, indices: Any, axis: int = -1) -> Value:
    arr, indices = as_values(arr, cast(indices, np.int64))
    others = [own for own in range(arr.ndim) if own != axis % arr.ndim]
    if spread := [own for own in others if indices.shape[own] == 1 != arr.shape[own]]:  # the operator never broadcasts
        indices = broadcast_to(indices, [size_of(arr if own in spread else indices, own) for own in range(arr.ndim)])
    return op.GatherElements(arr, indices, axis=axis)


def sliced(a: Value, axis: int, part: slice) -> Value:
    """``a[part]`` along an axis."""
    size, step = a.shape[axis], int(part.step or 1)
    whole = isinstance(size, int) and range(size)[part] == range(size)
    if whole or (part.start is None and part.stop is None and step == 1):
        return a
    if step < 0 and part.start is not None and part.start < -1:
        # Going backwards from before the first item, numpy takes nothing and Slice takes that item. So cut first.
        end, stop = int(part.start) + 1, part.stop
        stop = min(stop - end, -1) if stop is not None and stop < 0 else stop
        return sliced(sliced(a, axis, slice(end)), axis, slice(None, stop, step))
    first, last = (0, _END) if step > 0 else (_END, -_END)
    start, stop = first if part.start is None else int(part.start), last if part.stop is None else int(part.stop)
    steps = {} if step == 1 else {"steps": [step]}  # opset 9 has none
    return op.Slice(a, starts=[start], ends=[stop], axes=[axis], **steps)
