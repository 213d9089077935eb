"""Reading and assigning by index, on the Frame or the Value that an array holds."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from onnxctx.array import Value, constant, take
from onnxctx.array.indexing import full_key
from onnxctx.array.kernels import cast
from onnxctx.array.shapes import broadcast_to, sizes_of
from onnxctx.export.frame import Frame
from onnxctx.export.inputs import BATCH
from onnxctx.tracing.engine import paths
from onnxctx.tracing.engine.symbolic import (
    refuse,
    with_batch,
)
from onnxctx.tracing.values.counts import row_count


def frame_shape(x: Frame) -> tuple[Any, ...]:
    return (row_count(x.like),) if x.flat else (row_count(x.like), x.width)


def as_value(state: Frame | Value) -> Value:
    return with_batch(state.value()) if isinstance(state, Frame) else state


def within(index: Value, size: int) -> Value:
    """Positions from 0 up. One that is out of range raises IndexError, and does not fail the node that uses it."""
    if index.dtype.kind not in "iu":
        refuse(f"indexing by an array of {index.dtype}")
    index = cast(index, np.int64)
    outside = (index < -size) | (index >= size)
    paths.raise_where(outside, IndexError(f"an index is out of bounds for an axis of size {size}"))
    return index % size


def size_before_rows(shape: tuple[Any, ...]) -> int:
    return int(math.prod(shape[: shape.index(BATCH)]))


def _is_all(item: Any) -> bool:
    return isinstance(item, slice) and item.start in (None, 0) and item.stop is None and item.step in (None, 1)


def reverses_rows(key: Any, value: Value) -> bool:
    items = [item for item in full_key(key, value.ndim) if item is not None]
    return any(dim == BATCH and not _is_all(item) for dim, item in zip(value.shape, items, strict=False))


def chosen_columns(key: Any, width: int) -> Any:
    """The positions, if the key takes whole columns of a matrix."""
    items = full_key(key, 2)
    if len(items) != 2 or not _is_all(items[0]) or items[1] is None or isinstance(items[1], Value):
        return None
    positions = np.arange(width)[items[1] if isinstance(items[1], slice) or items[1].size else slice(0)]
    return np.asarray(positions) if positions.ndim < 2 else None


def indexed(state: Frame | Value, key: Any) -> Frame | Value:
    if isinstance(state, Frame):
        items = full_key(key, 1 if state.flat else 2)
        if state.flat and len(items) == 2 and _is_all(items[0]) and items[1] is None:
            return replace(state, flat=False)
        if all(map(_is_all, items)):
            return state
        if not state.flat and (positions := chosen_columns(key, state.width)) is not None:
            return state.select(positions) if positions.ndim else state.column(int(positions))
    return as_value(state)[key]


def spread(new: Any, like: Value) -> Value:
    if not isinstance(new, Value):
        if new.ndim == like.ndim and not isinstance(like.shape[0], int) and len(new) != 1:
            refuse("assigning a fixed number of rows")
        return broadcast_to(constant(like.ctx, new), sizes_of(like))
    return new if new.shape == like.shape else broadcast_to(new, sizes_of(like))


def assigned(old: Value, key: Any, new: Any) -> Value:
    """``old`` after ``old[key] = new``."""
    partial = [(axis, item) for axis, item in enumerate(full_key(key, old.ndim)) if not _is_all(item)]
    if not partial:
        return spread(new, old)
    axis, item = partial[0]
    size = old.shape[axis]
    if len(partial) > 1 or item is None or isinstance(item, Value) or not isinstance(size, int):
        refuse("assigning to chosen rows, other than by a mask,")
    positions = np.arange(size)[item]
    new = spread(new, take(old, positions, axis))
    order = np.arange(size)
    order[positions.ravel()] = size + np.arange(positions.size)
    return take(np.concatenate([old, np.expand_dims(new, axis) if positions.ndim == 0 else new], axis), order, axis)
