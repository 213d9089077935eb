"""numpy's element-wise and array-making functions on Values."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from onnxctx.array import kernels, shapes
from onnxctx.array.kernels import cast
from onnxctx.array.lookup import lookup
from onnxctx.array.ops import op
from onnxctx.array.special import horner
from onnxctx.array.ufuncs import as_operand, is_text
from onnxctx.array.unscaling import unscaled
from onnxctx.array.value import FUNCTIONS, Value, implements
from onnxctx.errors import UnsupportedError
from onnxctx.graph.types import Array

_MANY_MEMBERS = 10  # from here on np.isin may sort both sides together, which turns numbers into text
# Up to this many edges, comparing with each is quicker than a binary search.
_FEW_EDGES = 4


def _fixed(value: Any, role: str) -> Array:
    if isinstance(value, Value):
        raise UnsupportedError(f"{role} must be fixed numbers, not computed from the rows.")
    return np.asarray(value)


@implements("astype")
def _astype(x: Value, dtype: Any, *, copy: bool = True) -> Value:
    return x if dtype in (object, "object", "O") else cast(x, dtype)


@implements("where")
def where(condition: Any, x: Any, y: Any) -> Value:
    x, y = as_operand(x), as_operand(y)
    dtype = shapes.common_dtype([x, y])
    x, y, condition = cast(x, dtype), cast(y, dtype), cast(condition, bool)
    if not isinstance(condition, Value) and (condition.all() or not condition.any()):
        chosen, other = (x, y) if condition.all() else (y, x)
        if isinstance(chosen, Value) and all(
            v.ndim == 0 or v.shape == chosen.shape[-v.ndim :] for v in (condition, other)
        ):
            return chosen
    return kernels.where(condition, x, y)


@implements("select")
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Value:
    *choices, otherwise = operands = [as_operand(choice) for choice in (*choicelist, default)]
    result: Value = cast(otherwise, shapes.common_dtype(operands))
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        result = np.where(condition, cast(choice, result.dtype), result)
    return result


@implements("clip")
def _clip(a: Value, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Value:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    a = a if low is None else np.maximum(a, low)
    return a if high is None else np.minimum(a, high)


@implements("round", "around")
def _round(a: Value, decimals: int = 0) -> Value:
    if decimals >= 0 and a.dtype.kind != "f":
        return a
    scale = 10.0 ** abs(decimals)
    if decimals < 0:
        return cast(np.rint(a / scale) * scale, a.dtype)
    return np.rint(a * scale) / scale if decimals else np.rint(a)


@implements("nan_to_num")
def _nan_to_num(x: Value, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Value:
    if not copy:
        raise UnsupportedError("a Value cannot be changed in place. Leave out copy=False, and use the result.")
    if x.dtype.kind != "f":
        return x
    limits = np.finfo(x.dtype)
    result = where(x == np.inf, cast(limits.max if posinf is None else posinf, x.dtype), x)
    result = where(x == -np.inf, cast(limits.min if neginf is None else neginf, x.dtype), result)
    return where(np.isnan(x), cast(nan, x.dtype), result)


@implements("isin")
def _isin(element: Value, test_elements: Any, assume_unique: bool = False, invert: bool = False) -> Value:
    members = np.asarray(test_elements)  # as numpy reads them: numbers in a list with text become text
    if is_text(element) and any(key is None for key in members.flat):
        raise UnsupportedError("np.isin with None among text has no ONNX form. Use Series.isin, or test with pd.isna.")
    if members.dtype != object and members.size >= _MANY_MEMBERS and is_text(members) != is_text(element):
        raise UnsupportedError(
            "np.isin compares numbers with text, which numpy matches or not by the size of the batch. "
            "Give both sides one type."
        )
    keys = [
        key
        for key in members.astype(object).flat
        if key is not None and key == key and isinstance(key, str) == is_text(element)
    ]
    return lookup(element, keys, [not invert] * len(keys), invert)


@implements("isclose")
def _isclose(a: Value, b: Value, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Value:
    close = ((abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b)) | (a == b)
    return close | (np.isnan(a) & np.isnan(b)) if equal_nan else close


@implements("searchsorted")
def searchsorted(a: Any, v: Value, side: str = "left") -> Value:
    """``np.searchsorted`` in fixed edges. If they are a matrix, each column of ``v`` has its own row of edges."""
    edges = _fixed(a, "the edges")
    dtype, count = np.result_type(edges.dtype, v.dtype, np.int8), edges.shape[-1]
    v, edges = cast(v, dtype), edges.astype(dtype)
    before = np.less_equal if side == "left" else np.less  # counting from the top sends NaN to the end
    if count <= _FEW_EDGES:
        above = (cast(before(v, edges[..., k]), np.int64) for k in range(count))
        return count - sum(above, start=0) if count else np.zeros_like(v, np.int64)
    if v.ctx.target == "portable" and dtype.kind == "f":
        earlier = unscaled(v)
        cells = earlier.cells[0] if v.ndim > 1 and not isinstance(v.shape[0], int) else earlier.cells
        restated = earlier.thresholds(cells[..., None], edges, strict=side != "left")
        first_row = restated.reshape(-1, count)[0]
        v, edges, before = earlier.values, first_row if (restated == first_row).all() else restated, np.less_equal
    steps = math.ceil(math.log2(count + 1))
    table = np.pad(edges[..., ::-1], [(0, 0)] * (edges.ndim - 1) + [(0, 2**steps - count)], mode="edge").ravel()
    first = np.arange(edges.size // count).reshape(edges.shape[:-1])
    position: Any = first
    for step in (2**k for k in reversed(range(steps))):  # a binary search, with one small table for each level
        position = position * 2 + cast(before(v, shapes.take(table[step - 1 :: 2 * step], position)), np.int64)
    result: Value = np.maximum((count + (first << steps)) - position, 0)
    return result


@implements("digitize")
def _digitize(x: Value, bins: Any, right: bool = False) -> Value:
    bins, side = _fixed(bins, "the bins"), "left" if right else "right"
    if len(bins) > 1 and bins[0] > bins[-1]:
        return len(bins) - searchsorted(bins[::-1], x, side)
    return searchsorted(bins, x, side)


@implements("interp")
def interp(x: Value, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Value:
    """``np.interp`` between fixed points. If they are a matrix, each column of ``x`` has its own row of points."""
    x = cast(x, np.float64)
    xp, fp = np.broadcast_arrays(*(_fixed(points, "the points").astype(float) for points in (xp, fp)))
    with np.errstate(all="ignore"):
        slopes = np.diff(fp) / np.diff(xp)
    # With a flat segment added at each end, one search finds a segment for every x.
    level = np.zeros((*xp.shape[:-1], 1))
    first = fp[..., :1] if left is None else level + left
    tables = [np.concatenate(parts, -1).ravel() for parts in ((xp[..., :1], xp), (first, fp), (level, slopes, level))]
    segment = searchsorted(xp, x, "right") + np.arange(0, len(tables[0]), xp.shape[-1] + 1).reshape(xp.shape[:-1])
    start, height, slope = (shapes.take(table, segment) for table in tables)
    result = slope * (np.clip(x, xp[..., 0], xp[..., -1]) - start) + height
    return result if right is None else where(x > xp[..., -1], right, result)


@implements("full_like")
def _full_like(a: Value, fill_value: Any, dtype: Any = None) -> Value:
    return shapes.filled(a, shapes.sizes_of(a), cast(fill_value, a.dtype if dtype is None else dtype))


@implements("diff")
def _diff(a: Value, n: int = 1, axis: int = -1) -> Value:
    before = (slice(None),) * (axis % a.ndim)
    for _ in range(n):
        later, earlier = a[(*before, slice(1, None))], a[(*before, slice(None, -1))]
        a = later ^ earlier if a.dtype.kind == "b" else later - earlier
    return a


def _rearranged(name: str, a: Value, argument: Any, axis: int | None) -> Value:
    """Apply numpy's function to the positions along a fixed axis, and take the Value's items in that order."""
    if axis is None:
        a, axis = a.ravel(), 0
    return shapes.take(a, getattr(np, name)(shapes.positions_along(name, a, axis), argument), axis)


@implements("roll")
def _roll(a: Value, shift: Any, axis: Any = None) -> Value:
    if axis is None:
        return _rearranged("roll", a, shift, None).reshape(a.shape)
    for own_shift, own_axis in np.broadcast(_fixed(shift, "the shifts"), axis):
        a = _rearranged("roll", a, own_shift, own_axis)
    return a


@implements("flip")
def _flip(m: Value, axis: Any = None) -> Value:
    for own in range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim):
        m = shapes.sliced(m, own, slice(None, None, -1))
    return m


def _split(name: str, ary: Value, indices_or_sections: Any, axis: int = 0) -> list[Value]:
    runs = getattr(np, name)(shapes.positions_along(name, ary, axis), _fixed(indices_or_sections, "the cuts"))
    return [shapes.take(ary, run, axis) for run in runs]


@implements("tile")
def _tile(A: Any, reps: Any) -> Value:
    reps = [1] * (np.ndim(A) - len(shapes.as_shape(reps))) + shapes.as_shape(reps)
    A = np.expand_dims(A, tuple(range(len(reps) - np.ndim(A))))
    return op.Tile(A, np.array(reps, dtype=np.int64))


@implements("dot")
def _dot(a: Value, b: Value) -> Value:
    if np.ndim(b) > 2:
        raise UnsupportedError("dot with an array of more than two axes has no ONNX form here. Use @.")
    return a * b if np.ndim(a) == 0 or np.ndim(b) == 0 else np.matmul(a, b)


@implements("einsum")
def _einsum(subscripts: str, *operands: Any, optimize: Any = False) -> Value:
    parts = [as_operand(operand) for operand in operands]
    dtype, equation = shapes.common_dtype(parts), subscripts.replace(" ", "")
    work = np.int64 if dtype.kind in "iub" and dtype != np.int32 else kernels.working_dtype(dtype)
    result = kernels.with_a_spare_row(partial(op.Einsum, equation=equation), *(cast(part, work) for part in parts))
    return cast(result, dtype)


FUNCTIONS |= {
    "copy": lambda a, order="K": a,
    "ndim": lambda a: a.ndim,
    "shape": lambda a: tuple(shapes.sizes_of(a)),
    "zeros_like": lambda a, dtype=None: _full_like(a, 0, dtype),
    "ones_like": lambda a, dtype=None: _full_like(a, 1, dtype),
    "empty_like": lambda prototype, dtype=None: _full_like(prototype, 0, dtype),
    "atleast_1d": lambda a: a if a.ndim else a[None],
    "atleast_2d": lambda a: a[(None,) * max(2 - a.ndim, 0)],
    "append": lambda arr, values, axis=None: shapes.concatenate([arr, values], axis),
    "delete": lambda arr, obj, axis=None: _rearranged("delete", arr, obj, axis),
    "repeat": lambda a, repeats, axis=None: _rearranged("repeat", a, repeats, axis),
    "split": partial(_split, "split"),
    "array_split": partial(_split, "array_split"),
    "hsplit": lambda ary, indices_or_sections: _split("split", ary, indices_or_sections, min(ary.ndim - 1, 1)),
    "outer": lambda a, b: np.ravel(a)[:, None] * np.ravel(b),
    "polyval": lambda p, x: horner(x, [*_fixed(p, "the coefficients")[::-1], 0]),
    "isposinf": lambda x: x == np.inf,
    "isneginf": lambda x: x == -np.inf,
}
