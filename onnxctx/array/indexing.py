"""``a[key]`` on a Value: slices, new axes, and one array of positions or one mask."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from onnxctx.array.ops import op
from onnxctx.array.shapes import expand_dims, merge_axes, sliced, take
from onnxctx.array.value import Value, implements
from onnxctx.errors import UnsupportedError


def full_key(key: Any, ndim: int) -> list[Any]:
    """The index with its ellipsis written out, so that its items cover each axis. Lists become arrays."""
    items = [_checked(item) for item in (key if isinstance(key, tuple) else [key])]
    missing = ndim - sum(map(_axes_covered, items))
    if missing < 0:
        raise IndexError(f"too many indices for an array of {ndim} dimensions")
    at, *more = [i for i, item in enumerate(items) if item is Ellipsis] or [len(items)]
    if more:
        raise IndexError("an index can have only one ellipsis")
    items[at : at + 1] = [slice(None)] * missing
    return items


def _checked(item: Any) -> Any:
    """One item of an index. As in numpy, a fraction is an error and is never rounded."""
    if item is None or item is Ellipsis:
        return item
    if isinstance(item, slice):
        return slice(*(end if end is None else operator.index(end) for end in (item.start, item.stop, item.step)))
    array = item if isinstance(item, Value) else np.asarray(item)
    if array.dtype.kind not in "iub" and (isinstance(array, Value) or array.size):
        raise IndexError(f"an index must hold integers or booleans, not {array.dtype}")
    if array.dtype.kind == "b" and not array.ndim:
        raise UnsupportedError("a single boolean as an index has no ONNX form here. Use np.where.")
    return array


def _picks(item: Any) -> bool:
    """Whether the item is a position, an array of them or a mask."""
    return item is not None and item is not Ellipsis and not isinstance(item, slice)


def _axes_covered(item: Any) -> int:
    if _picks(item) and item.dtype.kind == "b":
        return int(item.ndim)
    return int(item is not None and item is not Ellipsis)


@implements("__getitem__")
def getitem(a: Value, key: Any) -> Value:
    items = full_key(key, a.ndim)
    arrays = sum(_picks(item) and item.ndim > 0 for item in items)
    # numpy moves an array's axes to the front if anything, even an empty ellipsis, parts it from a position.
    picks = [i for i, item in enumerate(key) if _picks(item)] if isinstance(key, tuple) else [0]
    if arrays > 1 or (arrays and picks[-1] - picks[0] >= len(picks)):
        raise UnsupportedError("indexing with arrays on several axes at once has no ONNX form here. Index in turn.")
    axis = a.ndim
    for item in reversed(items):  # from the last axis, so that the earlier ones keep their numbers
        axis -= _axes_covered(item)
        if item is None:
            a = expand_dims(a, axis)
        elif isinstance(item, slice):
            a = sliced(a, axis, item)
        else:
            a = _masked(a, item, axis) if item.dtype.kind == "b" else take(a, item, axis)
    return a


def _masked(a: Value, mask: Any, axis: int) -> Value:
    """The items where the mask is true. It covers as many axes as it has, from ``axis`` on, and they become one."""
    covered = a.shape[axis : axis + mask.ndim]
    for size, own in zip(covered, mask.shape, strict=True):
        if isinstance(own, int) and size != own:
            raise UnsupportedError(f"a mask of shape {mask.shape} does not fit axes of the sizes {covered}.")
    a = merge_axes(a, range(axis, axis + mask.ndim))
    return op.Compress(a, mask.ravel(), axis=axis) if isinstance(mask, Value) else take(a, np.flatnonzero(mask), axis)
