"""The stand-in for a numpy array. Value does the arithmetic; this adds assignment, views and the row count."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from onnxctx.array import Symbolic, Value, constant, op, size_of, take
from onnxctx.array.kernels import cast
from onnxctx.array.shapes import broadcast_to, full_key, sizes_of
from onnxctx.array.ufuncs import as_operand
from onnxctx.array.value import UFUNCS, apply
from onnxctx.export.frame import Frame
from onnxctx.export.inputs import BATCH
from onnxctx.export.state import Export
from onnxctx.graph.types import STRING, DType
from onnxctx.tracing.symbolic import Traced, holds_traced, refuse, traced_in, unwrapped, varies

# These keep their operand's shape, so only the axis shows that rows meet. Each has the axis that it defaults to.
_ALONG_AN_AXIS = {"cumsum": None, "sort": -1, "scipy.special.softmax": None, "scipy.special.log_softmax": None}
_METHODS = (
    *("all", "any", "argmax", "argmin", "clip", "cumsum", "dot", "max", "mean", "min", "prod"),
    *("repeat", "round", "squeeze", "std", "sum", "take", "var"),
)


def computed(name: str, function: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """``function`` on the arguments' Values, noting whether a row's answer now depends on other rows."""
    operands = [item.value for item in traced_in([args, options]) if not isinstance(item, Count)]
    result = function(*unwrapped(args), **unwrapped(options))
    if isinstance(result, list):
        return [Array(part) for part in result]
    if not isinstance(result, Value):
        return result
    export = Export.of(result.ctx)
    elementwise = name in ("where", "clip", "select") or (
        name in UFUNCS.keys() - {"matmul"} and function.__name__ == "__call__"
    )
    if elementwise and any(map(varies, operands)) and not varies(result):
        refuse("pairing the rows with a fixed number of values, which would fix the batch size,")
    if name in _ALONG_AN_AXIS:
        axis = options.get("axis", args[1] if len(args) > 1 else _ALONG_AN_AXIS[name])
        export.whole_batch |= axis is None or not isinstance(operands[0].shape[axis], int)
    export.whole_batch |= any(map(varies, operands)) and result.shape.count(BATCH) != 1
    if name in ("matmul", "dot", "einsum"):
        export.weights += [operand for operand in args if isinstance(operand, np.ndarray)]
    return Array(result)


def as_array(item: Any) -> Any:
    """What ``np.asarray`` makes of a stand-in, or of nested lists that hold some."""
    if isinstance(item, Traced):
        return item if isinstance(item, Array) else Array(item.frame().as_array(sparse=False))
    return np.stack([as_array(part) for part in item]) if holds_traced(item) else item


class Array(Traced):
    """A mutable array. A view reads and writes through its base, as numpy's do."""

    title = "numpy array"

    def __init__(self, state: Frame | Symbolic) -> None:
        self._own = state

    def _get(self) -> Frame | Symbolic:
        """A Frame for as long as possible, since that can hold text beside numbers and keeps blocks sparse."""
        return self._own

    def _set(self, value: Symbolic) -> None:
        self._own = value

    def imitates(self) -> type:
        return np.ndarray

    def frame(self) -> Frame:
        state = self._get()
        if isinstance(state, Value) and not (state.ndim in (1, 2) and varies(state)):
            refuse(f"a result of shape {state.shape}, without one row for each input row,")
        return Frame.of(state)

    @property
    def value(self) -> Symbolic:
        state = self._get()
        return with_batch(state.value()) if isinstance(state, Frame) else state

    @property
    def dtype(self) -> DType:
        return self._get().dtype

    @property
    def shape(self) -> tuple[Any, ...]:
        state = self._get()
        if isinstance(state, Frame):
            return frame_shape(state)
        return tuple(Count(size) if isinstance(size, Value) else size for size in sizes_of(state))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def T(self) -> Array:
        return _View(self, lambda base: as_value(base).T, lambda part: self._set(part.T))

    def transpose(self, *axes: Any) -> Any:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes) if axes else self.T

    def reshape(self, *shape: Any) -> Array:
        sizes = shape[0] if len(shape) == 1 else shape
        computed("reshape", Value.reshape, self, sizes)
        return _View(
            self,
            lambda base: as_value(base).reshape(unwrapped(sizes)),
            lambda part: self._set(part.reshape(sizes_of(self.value))),
        )

    def ravel(self) -> Array:
        return self.reshape(-1)

    def flatten(self) -> Array:
        return self.ravel().copy()

    def copy(self, order: str = "C") -> Array:
        return Array(self._get())

    def astype(self, dtype: Any, copy: bool = True) -> Array:
        state = self._get()
        if not copy and self.dtype == dtype:
            return self
        if isinstance(state, Frame) and np.dtype(dtype).kind in "fiub" and state.dtype.kind in "fiub":
            return Array(state.astype(dtype))
        return self.copy() if self.dtype == STRING == np.dtype(dtype) else Array(self.value.astype(dtype))

    def __iter__(self) -> Iterator[Any]:
        count = self.shape[0]
        return (self[i] for i in range(count)) if isinstance(count, int) else super().__iter__()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(item, Traced) and not isinstance(item, Array) for item in inputs):
            return NotImplemented
        out, mask = options.pop("out", None), options.pop("where", True)
        operation = getattr(ufunc, method)
        selections = [item for item in inputs if isinstance(item, _Selection) and item.lazy]
        if selections and method == "__call__" and all(selections[0].pairs_with(item) for item in inputs):
            whole = operation(*(item.whole if isinstance(item, _Selection) else item for item in inputs), **options)
            result: Any = _Selection(whole, selections[0].mask)
        else:
            result = computed(ufunc.__name__, operation, *_weakened(inputs), **options)
            result = Count(result.value) if all(isinstance(v, Count | int | float) for v in inputs) else result
        if mask is not True:
            result = np.where(mask, result, out[0]) if out else refuse("where= without out=")
        return _store(out[0], result) if out else result

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        name, out = f"{function.__module__}.{function.__name__}".removeprefix("numpy."), options.pop("out", None)
        first = args[0] if args else None
        if name in ("shape", "ndim") and isinstance(first, Traced):
            return getattr(first, name)
        if isinstance(first, Array) and name in ("reshape", "ravel", "copy") and not options:
            return getattr(first, name)(*args[1:])
        if name == "nan_to_num" and not options.get("copy", args[1] if len(args) > 1 else True):
            out = first
        result = computed(name, lambda *a, **k: apply(name, *a, **k), *args, **options)
        return result if out is None else _store(out, result)

    def _in_place(self, ufunc: np.ufunc, other: Any) -> Any:
        return _store(self, ufunc(self, other)) if self.ndim else ufunc(self, other)

    def __getitem__(self, key: Any) -> Any:
        items = key if isinstance(key, tuple) else (key,)
        if isinstance(items[0], RowNumbers) and len(items) == 2 and isinstance(items[1], Traced):
            whole: Any = self
            return np.take_along_axis(whole, as_array(items[1])[:, None], 1)[:, 0]
        if _is_mask(items[0]):
            return _Selection((self[(slice(None), *items[1:])] if items[1:] else self).value, items[0].value)
        key = unwrapped(key)
        picked = _indexed(self._get(), key)
        if isinstance(picked, Value):
            computed("index", lambda _: picked, self)
        basic = all(item is None or item is Ellipsis or isinstance(item, slice | int | np.integer) for item in items)
        if not basic or (isinstance(picked, Value) and not picked.ndim):
            return Array(picked)
        return _View(self, lambda base: _indexed(base, key), lambda part: self.__setitem__(key, Array(part)))

    def __setitem__(self, key: Any, new: Any) -> None:
        old, items = self.value, key if isinstance(key, tuple) else (key,)
        if _is_mask(items[0]):
            rest = (slice(None), *items[1:])
            self[rest] = Array(_masked(self[rest].value, items[0].value, new))
            return
        new = cast(as_operand(unwrapped(as_array(new))), old.dtype)
        partial = [(axis, item) for axis, item in enumerate(full_key(unwrapped(key), old.ndim)) if not _is_all(item)]
        if not partial:
            self._set(_spread(new, old))
            return
        axis, item = partial[0]
        size = old.shape[axis]
        if len(partial) > 1 or item is None or isinstance(item, Value) or not isinstance(size, int):
            refuse("assigning to chosen rows, other than by a mask,")
        positions = np.arange(size)[item]
        new = _spread(new, take(old, positions, axis))
        new = np.expand_dims(new, axis) if positions.ndim == 0 else new
        order = np.arange(size)
        order[positions.ravel()] = size + np.arange(positions.size)
        runs = np.split(order, np.flatnonzero((np.diff(order) != 1) | (order[1:] == len(order))) + 1)
        parts = [take(old, run, axis) if run[0] < len(order) else take(new, run - len(order), axis) for run in runs]
        self._set(np.concatenate(parts, axis))


def _method(name: str) -> Callable[..., Any]:
    return lambda self, *args, **options: getattr(np, name)(self, *args, **options)


for _name in _METHODS:
    setattr(Array, _name, _method(_name))


class _View(Array):
    def __init__(self, base: Array, read: Callable[[Any], Any], write: Callable[[Value], None]) -> None:
        self._base, self._read, self._write = base, read, write

    def _get(self) -> Frame | Symbolic:
        return self._read(self._base._get())

    def _set(self, value: Symbolic) -> None:
        self._write(value)


class _Selection(Array):
    """``X[mask]``. It stays the whole array and its mask while it can, so that ``X[m] = f(X[m])`` is one Where."""

    def __init__(self, whole: Symbolic, mask: Value) -> None:
        self.whole, self.mask, self.lazy = whole, mask, True

    def _get(self) -> Symbolic:
        if not self.lazy:
            return self._own
        Export.of(self.mask.ctx).whole_batch = True
        return self.whole[self.mask] if self.mask.ndim == 1 else self.whole.ravel()[self.mask.ravel()]

    def _set(self, value: Symbolic) -> None:
        self._own, self.lazy = value, False

    def _in_place(self, ufunc: np.ufunc, other: Any) -> Any:
        return ufunc(self, other)

    def pairs_with(self, other: Any) -> bool:
        if isinstance(other, _Selection):
            return other.lazy and other.mask.name == self.mask.name and other.whole.ndim == self.whole.ndim
        return not isinstance(other, Traced) and np.ndim(other) <= self.whole.ndim - self.mask.ndim


class Count(Array):
    """The number of rows, or a number worked out from it. Like Python's, it takes the other operand's dtype."""

    title = "row count"

    def imitates(self) -> type:
        return int if self.dtype.kind == "i" else float


class RowNumbers(Array):
    """``np.arange(len(X))``, which people use to pick one item from each row."""

    @property
    def value(self) -> Symbolic:
        Export.of(self._own.ctx).whole_batch = True
        return self._own


class Fitted(np.ndarray[Any, Any]):
    """A real array that accepts traced indices, as in ``self.classes_[scores.argmax(axis=1)]``."""

    def __getitem__(self, key: Any) -> Any:
        if not holds_traced(key):
            return super().__getitem__(key)
        if not isinstance(key, Traced) or _is_mask(key):
            refuse("indexing a fixed array by anything but one array of positions")
        return self.take(key, axis=0)

    def take(self, indices: Any, axis: Any = None, **options: Any) -> Any:  # type: ignore[override]
        if holds_traced(indices):
            return computed("take", take, np.asarray(self), indices, axis, **options)
        return super().take(indices, axis, **options)

    def dot(self, other: Any) -> Any:  # type: ignore[override]
        return np.dot(self, other)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if array.ndim == 0 else array.view(Fitted)


def with_batch(value: Value) -> Value:
    """The Value, with its first axis known to be the rows."""
    if value.shape[0] == BATCH or Export.of(value.ctx).whole_batch:
        return value
    return value.declared([BATCH, *value.shape[1:]])


def frame_shape(x: Frame) -> tuple[Any, ...]:
    rows = Count(size_of(with_batch(x.like)))
    return (rows,) if x.flat else (rows, x.width)


def as_value(state: Frame | Symbolic) -> Symbolic:
    return with_batch(state.value()) if isinstance(state, Frame) else state


def _is_all(item: Any) -> bool:
    return isinstance(item, slice) and item.start is None and item.stop is None and item.step is None


def _is_mask(item: Any) -> bool:
    return isinstance(item, Traced) and item.value.dtype == bool


def _indexed(state: Frame | Symbolic, key: Any) -> Frame | Symbolic:
    if isinstance(state, Frame) and not state.flat:
        items = full_key(key, 2)
        if len(items) == 2 and _is_all(items[0]) and items[1] is not None and not isinstance(items[1], Value):
            positions = np.arange(state.width)[items[1]]
            if positions.ndim < 2:
                return state.select(positions) if positions.ndim else state.column(int(positions))
    return as_value(state)[key]


def _weakened(inputs: tuple[Any, ...]) -> list[Any]:
    """The operands, with each count in the dtype that a Python number would take beside the others."""
    dtypes = [item.dtype for item in inputs if hasattr(item, "dtype") and not isinstance(item, Count)]
    counts = [item for item in inputs if isinstance(item, Count)]
    if not dtypes or not counts:
        return list(inputs)
    Export.of(counts[0].value.ctx).whole_batch = True
    return [v.astype(np.result_type(*dtypes, v.imitates()(0))) if isinstance(v, Count) else v for v in inputs]


def _spread(new: Any, like: Value) -> Symbolic:
    if not isinstance(new, Value):
        new = np.asarray(new)
        if new.ndim == like.ndim and not isinstance(like.shape[0], int) and len(new) != 1:
            refuse("assigning a fixed number of rows")
        return broadcast_to(constant(like.ctx, new), sizes_of(like))
    return new if new.shape == like.shape else broadcast_to(new, sizes_of(like))


def _masked(old: Value, mask: Value, new: Any) -> Symbolic:
    """``old`` after ``old[mask] = new``."""
    if isinstance(new, _Selection) and new.lazy and new.mask.name == mask.name:
        new = new.whole
    else:
        new = as_operand(unwrapped(new))
        if isinstance(new, Value) and mask.ndim == 1 and new.ndim == old.ndim and new.shape[0] != BATCH:
            rows = op.NonZero(mask).declared([1, None]).T  # `new` was worked out from the rows under the mask
            return op.ScatterND(old, rows, cast(new, old.dtype))
        if np.ndim(new) > old.ndim - mask.ndim:
            refuse("assigning an array under a mask that it was not selected with")
    return np.where(mask[(..., *[None] * (old.ndim - mask.ndim))], cast(new, old.dtype), old)


def _store(target: Any, result: Any) -> Array:
    if not isinstance(target, Array):
        refuse("writing the rows into a fixed array")
    target[...] = result
    return target
