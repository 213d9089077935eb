"""numpy's functions of the order of the values along an axis."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from onnxctx.array.kernels import cast
from onnxctx.array.reductions import along_one_axis, ascending
from onnxctx.array.shapes import positions_along
from onnxctx.array.value import FUNCTIONS, Value, implements
from onnxctx.errors import UnsupportedError


@implements("argsort")
def _argsort(a: Value, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Value:
    """Always stable. Otherwise numpy's order of equal values depends on the processor."""
    if axis is None:
        a, axis = a.ravel(), 0
    if a.dtype.kind != "f":
        return ascending(cast(a, np.int64), axis, positions=True)
    gaps = np.isnan(a)
    order = ascending(np.where(gaps, np.inf, a), axis, positions=True)
    nan_last = ascending(np.take_along_axis(gaps.astype(np.int64), order, axis), axis, positions=True)
    return np.take_along_axis(order, nan_last, axis)


def _quantile(
    scale: int, skips_nan: bool, a: Value, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Value:
    if isinstance(q, Value) or np.ndim(q) > 1 or method not in ("linear", "lower", "higher", "nearest"):
        raise UnsupportedError('quantiles need fixed levels, and the method "linear", "lower", "higher" or "nearest".')
    numpys: Any = np.nanquantile if skips_nan else np.quantile
    dtype = numpys(np.ones(1, a.dtype), np.true_divide(q, scale) if np.ndim(q) else q / scale, method=method).dtype

    def at(level: float, a: Value, axis: int) -> Value:
        ordered, gaps = np.sort(a if a.dtype.kind == "f" else cast(a, dtype), axis), np.isnan(a)
        last = np.maximum((~gaps).sum(axis, keepdims=True) - 1, 0)
        place = last * (level / scale)
        if method != "linear":
            place = {"lower": np.floor, "higher": np.ceil, "nearest": np.rint}[method](place)
        below = np.floor(place).astype(np.int64)
        result = np.take_along_axis(ordered, below, axis)
        if method == "linear":
            high, share = np.take_along_axis(ordered, np.minimum(below + 1, last), axis), (place - below).astype(dtype)
            result = np.where(share >= 0.5, high - (high - result) * (1 - share), result + (high - result) * share)
        return result if skips_nan or a.dtype.kind != "f" else np.where(gaps.any(axis, keepdims=True), np.nan, result)

    results = [along_one_axis(partial(at, level), a, axis, keepdims) for level in np.ravel(q).tolist()]
    return cast(np.stack(results) if np.ndim(q) else results[0], dtype)


@implements("cumprod")
def _cumprod(a: Value, axis: int | None = None) -> Value:
    if axis is None:
        a, axis = a.ravel(), 0
    products = [np.take(a, [0], axis) * 1]
    for position in positions_along("cumprod", a, axis)[1:]:
        products.append(products[-1] * np.take(a, [position], axis))
    return np.concatenate(products, axis)


for _name, _scale in {"quantile": 1, "percentile": 100}.items():
    FUNCTIONS[_name], FUNCTIONS[f"nan{_name}"] = partial(_quantile, _scale, False), partial(_quantile, _scale, True)
