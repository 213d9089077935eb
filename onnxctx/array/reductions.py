"""numpy's reductions on Values. A NaN in the input gives NaN, as in numpy, although ONNX's operators may skip it."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from onnxctx.array import kernels
from onnxctx.array.kernels import cast, with_a_spare_row, working_dtype
from onnxctx.array.ops import emit, op
from onnxctx.array.shapes import merge_axes, size_of
from onnxctx.array.ufuncs import as_operand
from onnxctx.array.value import FUNCTIONS, Value, implements
from onnxctx.errors import UnsupportedError


def _axes(a: Value, axis: Any) -> list[int]:
    return list(range(a.ndim)) if axis is None else sorted(normalize_axis_tuple(axis, a.ndim))


def along_one_axis(reduce: Callable[[Value, int], Value], a: Value, axis: Any, keepdims: bool) -> Value:
    """Reduce any axes with a function that takes one axis, and leaves it with the size 1."""
    a = a if a.ndim else a[None]
    axes = _axes(a, axis)
    result = reduce(merge_axes(a, axes), axes[0])
    return np.expand_dims(result, tuple(axes[1:])) if keepdims else result.squeeze(axes[0])


def _reduce(op_type: str, a: Value, axis: Any, keepdims: bool) -> Value:
    axes = _axes(a, axis)
    if all(a.shape[i] == 1 for i in axes):
        return a if keepdims else a.squeeze(tuple(axes))
    if a.dtype.kind == "b":  # there are no kernels for bool, and int32 counts them exactly
        return _reduce(op_type, a.astype(np.int32), axis, keepdims)
    work = a if a.dtype == np.int32 and op_type != "ReduceProd" else cast(a, working_dtype(a.dtype))
    if work.dtype != np.int64:
        return emit(op_type, work, axes=axes, keepdims=int(keepdims))
    if op_type in ("ReduceMax", "ReduceMin"):
        return kernels.integer_extreme(op_type, work, axes, keepdims)
    return (kernels.integer_sum if op_type == "ReduceSum" else kernels.integer_product)(work, axes, keepdims)


def _accumulated(name: str, a: Value, dtype: Any) -> Any:
    """The dtype that numpy's function of this name returns for ``a``."""
    return getattr(np, name)(np.ones(1, a.dtype), dtype=dtype).dtype


def _count(a: Value, axis: Any) -> Value | int:
    return math.prod(size_of(a, i) for i in _axes(a, axis))


@implements("sum")
def _sum(a: Value, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Value:
    result = _accumulated("sum", a, dtype)
    terms = a if a.dtype.kind == "b" else cast(a, np.int64 if result.kind in "iu" else result)
    return cast(_reduce("ReduceSum", terms, axis, keepdims), result)


@implements("prod")
def _prod(a: Value, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Value:
    result = _accumulated("prod", a, dtype)
    return cast(_reduce("ReduceProd", cast(a, np.int64 if result.kind in "iu" else result), axis, keepdims), result)


@implements("mean")
def _mean(a: Value, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Value:
    total, count = _sum(a, axis, _accumulated("mean", a, dtype), keepdims=keepdims), _count(a, axis)
    return total / cast(count, total.dtype)


@implements("average")
def _average(a: Value, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Value:
    if weights is None:
        return _mean(a, axis, keepdims=keepdims)
    shares: Value = as_operand(weights)
    if shares.ndim == 1 and a.ndim > 1:
        shares = np.expand_dims(shares, tuple(i for i in range(a.ndim) if i not in _axes(a, axis)))
    return (a * shares).sum(axis, keepdims=keepdims) / shares.sum(axis, keepdims=keepdims)


@implements("var")
def _var(a: Value, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Value:
    squares = ((a - _mean(a, axis, keepdims=True)) ** 2).sum(axis, keepdims=keepdims)
    return squares / cast(np.maximum(_count(a, axis) - ddof, 0), squares.dtype)


@implements("any")
def _any(a: Value, axis: Any = None, *, keepdims: bool = False) -> Value:
    return cast(_reduce("ReduceSum", cast(a, bool), axis, keepdims), bool)


@implements("all")
def _all(a: Value, axis: Any = None, *, keepdims: bool = False) -> Value:
    return ~_any(~cast(a, bool), axis, keepdims=keepdims)


@implements("count_nonzero")
def _count_nonzero(a: Value, axis: Any = None, *, keepdims: bool = False) -> Value:
    return _sum(cast(a, bool), axis, keepdims=keepdims)


def _extreme(op_type: str, a: Value, axis: Any = None, *, keepdims: bool = False) -> Value:
    result = cast(_reduce(op_type, a, axis, keepdims), a.dtype)
    return np.where(_any(np.isnan(a), axis, keepdims=keepdims), np.nan, result) if a.dtype.kind == "f" else result


def _extreme_of_numbers(op_type: str, a: Value, axis: Any = None, *, keepdims: bool = False) -> Value:
    if a.dtype.kind != "f":
        return _extreme(op_type, a, axis, keepdims=keepdims)
    result = _reduce(op_type, np.where(np.isnan(a), np.inf if "Min" in op_type else -np.inf, a), axis, keepdims)
    return np.where(_all(np.isnan(a), axis, keepdims=keepdims), np.nan, result)


def _position(op_type: str, a: Value, axis: int | None = None, *, keepdims: bool = False) -> Value:
    if axis is None:
        position = _position(op_type, a.ravel(), 0)
        return position.reshape([1] * a.ndim) if keepdims else position
    options: dict[str, Any] = {"axis": axis % a.ndim, "keepdims": int(keepdims)}
    result = emit(op_type, cast(a, np.int32 if a.dtype.kind == "b" else working_dtype(a.dtype)), **options)
    if a.dtype.kind != "f":
        return result
    first_nan = op.ArgMax(np.isnan(a).astype(np.int32), **options)
    return np.where(_any(np.isnan(a), axis, keepdims=keepdims), first_nan, result)


@implements("nansum")
def _nansum(a: Value, axis: Any = None, *, keepdims: bool = False) -> Value:
    return _sum(np.where(np.isnan(a), a.dtype.type(0), a), axis, keepdims=keepdims)


@implements("nanmean")
def _nanmean(a: Value, axis: Any = None, *, keepdims: bool = False) -> Value:
    a = cast(a, _accumulated("mean", a, None))
    return _nansum(a, axis, keepdims=keepdims) / _sum(~np.isnan(a), axis, a.dtype, keepdims=keepdims)


@implements("nanvar")
def _nanvar(a: Value, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Value:
    squares = _sum(np.where(np.isnan(a), 0, (a - _nanmean(a, axis, keepdims=True)) ** 2), axis, keepdims=keepdims)
    freedom = _sum(~np.isnan(a), axis, squares.dtype, keepdims=keepdims) - ddof
    return np.where(freedom > 0, squares / freedom, np.nan)


@implements("cumsum")
def _cumsum(a: Value, axis: int | None = None, dtype: Any = None) -> Value:
    result = _accumulated("cumsum", a, dtype)
    terms = cast(a.ravel() if axis is None else a, np.int64 if result.kind in "iu" else working_dtype(result))
    return cast(op.CumSum(terms, np.int64(axis or 0)), result)


def ascending(keys: Value, axis: int, *, positions: bool = False) -> Value:
    """The keys, which hold no NaN, or else their positions, from the lowest key on. Equal keys keep their order."""
    count = np.reshape(size_of(keys, axis), 1)

    def ordered(x: Value) -> Value:
        if positions and x.ctx.target == "portable":
            return kernels.portable_order(x, axis)
        return op.TopK(x, count, axis=axis, largest=0)[positions].declared(x.shape)

    return with_a_spare_row(ordered, keys) if isinstance(keys.shape[axis], int) else ordered(keys)


@implements("sort")
def _sort(a: Value, axis: int | None = -1) -> Value:
    if axis is None:
        a, axis = a.ravel(), 0
    if a.dtype.kind != "f":
        return cast(ascending(cast(a, np.int64), axis), a.dtype)
    gaps = np.isnan(a)
    ordered = ascending(np.where(gaps, np.inf, a), axis)
    return np.where(np.ones_like(a, np.int64).cumsum(axis) > (~gaps).sum(axis, keepdims=True), np.nan, ordered)


@implements("nanmedian")
def _nanmedian(a: Value, axis: Any = None, *, keepdims: bool = False) -> Value:
    def middle(a: Value, axis: int) -> Value:
        ordered, count = _sort(cast(a, _accumulated("mean", a, None)), axis), (~np.isnan(a)).sum(axis, keepdims=True)
        low, high = (np.take_along_axis(ordered, position, axis) for position in ((count - 1) // 2, count // 2))
        return (low + high) / 2

    return along_one_axis(middle, a, axis, keepdims)


@implements("median")
def _median(a: Value, axis: Any = None, *, keepdims: bool = False) -> Value:
    return np.where(_any(np.isnan(a), axis, keepdims=keepdims), np.nan, _nanmedian(a, axis, keepdims=keepdims))


@implements("linalg.norm")
def _norm(x: Value, ord: float | None = None, axis: Any = None, keepdims: bool = False) -> Value:
    if ord is not None and len(_axes(x, axis)) != 1:
        raise UnsupportedError("matrix norms have no ONNX form here. Pass one axis.")
    x = cast(x, _accumulated("mean", x, None))
    if ord in (None, 2):
        return np.sqrt((x * x).sum(axis, keepdims=keepdims))
    if ord in (np.inf, -np.inf):
        return _extreme("ReduceMax" if ord > 0 else "ReduceMin", abs(x), axis, keepdims=keepdims)
    if ord == 0:
        return (x != 0).sum(axis, x.dtype, keepdims=keepdims)
    return (abs(x) ** ord).sum(axis, keepdims=keepdims) ** (1 / ord)


for _word in ("max", "min"):
    FUNCTIONS[_word] = FUNCTIONS[f"a{_word}"] = partial(_extreme, f"Reduce{_word.title()}")
    FUNCTIONS[f"nan{_word}"] = partial(_extreme_of_numbers, f"Reduce{_word.title()}")
    FUNCTIONS[f"arg{_word}"] = partial(_position, f"Arg{_word.title()}")
FUNCTIONS["std"] = lambda a, axis=None, *, ddof=0, keepdims=False: np.sqrt(_var(a, axis, ddof=ddof, keepdims=keepdims))
FUNCTIONS["nanstd"] = lambda a, axis=None, *, ddof=0, keepdims=False: np.sqrt(
    _nanvar(a, axis, ddof=ddof, keepdims=keepdims)
)
FUNCTIONS["ptp"] = lambda a, axis=None, *, keepdims=False: (
    a.max(axis, keepdims=keepdims) - a.min(axis, keepdims=keepdims)
)
