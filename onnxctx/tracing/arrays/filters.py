"""Fixed linear filters along each row, such as ``savgol_filter``."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from onnxctx.array import Value
from onnxctx.export.state import Export
from onnxctx.tracing.arrays.array import TracedArray, to_array
from onnxctx.tracing.arrays.vectors import RowVector
from onnxctx.tracing.engine import paths
from onnxctx.tracing.engine.exceptions import asking_the_library
from onnxctx.tracing.engine.replacements import REPLACEMENTS
from onnxctx.tracing.engine.symbolic import Traced, holds_traced, refuse

_WIDEST_FILTERED = 8192  # columns; the filter becomes a square matrix
_FILTERS = {
    "scipy.signal": ("savgol_filter", "lfilter", "filtfilt", "sosfilt", "sosfiltfilt", "detrend", "decimate"),
    "scipy.ndimage": ("gaussian_filter1d", "uniform_filter1d", "convolve1d", "correlate1d"),
    "scipy.fft": ("dct", "idct", "dst"),
    "numpy": ("gradient", "trapezoid", "convolve", "correlate"),
}


def _filtered(module: str, name: str, *args: Any, **options: Any) -> Any:
    """The function is linear in the rows, so its answers for the unit vectors are its matrix."""
    function = getattr(sys.modules[module], name)
    with asking_the_library():
        bound = inspect.signature(function).bind(*args, **options)
    key, *others = [key for key, value in bound.arguments.items() if holds_traced(value)]
    rows, default = bound.arguments[key], getattr(bound.signature.parameters.get("axis"), "default", None)
    one_row = isinstance(rows, RowVector)
    if others or not isinstance(rows, Traced) or key in ("a", "b", "sos", "weights")[module == "numpy" :]:
        refuse(f"{name} with anything from the rows but the signal")
    values = rows.matrix if one_row else to_array(rows).value
    if values.ndim != 2 or not (one_row or bound.arguments.get("axis", default) in (1, -1)) or "zi" in bound.arguments:
        refuse(f"{name} across the rows of the batch, or with an initial state,", "Filter a matrix with axis=1.")
    if values.dtype.kind != "f" or values.width > _WIDEST_FILTERED:
        refuse(f"{name} of anything but up to {_WIDEST_FILTERED} columns of floats")

    def answer(matrix: Any) -> Any:
        def call(given: Any) -> Any:
            bound.arguments[key] = given
            return function(*bound.args, **bound.kwargs)

        return np.array([call(row) for row in matrix]) if one_row else call(matrix)

    result = _as_product(values, answer)
    return RowVector(result) if one_row else TracedArray(result)


def _as_product(values: Value, answer: Callable[[Any], Any]) -> Value:
    identity = np.eye(values.width)
    with asking_the_library():
        offset, dtype = answer(identity[:1] * 0)[0], answer(identity[:1].astype(values.dtype)).dtype
        weights = answer(identity) - offset
    # A product would spread a NaN over the whole row, and the filter only as far as it reaches.
    reach, rejected = np.zeros(weights.shape), np.zeros(values.width, bool)
    for column, row in enumerate(identity):
        try:
            reach[column] = np.isnan(answer(np.where(row, np.nan, 0.0)[None])[0])
        except (ValueError, np.linalg.LinAlgError):
            rejected[column] = True
    gaps = np.isnan(values)
    if rejected.any():
        paths.raise_where(gaps & rejected, ValueError("a filter is given NaN"))
    paths.reject(np.isinf(values), "a filter is given an infinity")
    Export.of(values.ctx).hints.weights.append(weights)
    result = np.where(gaps, 0.0, values.astype(float)) @ weights + offset
    return np.where(gaps.astype(np.float32) @ reach.astype(np.float32) > 0, np.nan, result).astype(dtype)


for _module, _names in _FILTERS.items():
    REPLACEMENTS.update({f"{_module}.{name}": partial(_filtered, _module, name) for name in _names})
