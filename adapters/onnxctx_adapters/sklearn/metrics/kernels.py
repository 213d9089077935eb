"""Kernels as estimators take them: by name, as a Gaussian-process kernel, or as one of scikit-learn's functions."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.gaussian_process.kernels import Kernel
from sklearn.metrics.pairwise import kernel_metrics

from onnxctx import Frame, Value
from onnxctx.extend import Array, Chunked
from onnxctx_adapters.sklearn.metrics.composed import composed_kernel
from onnxctx_adapters.sklearn.metrics.named import named_kernel
from onnxctx_adapters.sklearn.metrics.pairwise import fitted_rows

_LARGEST_CANCELLED = 1e4


def kernel(rows: Any, name: Any, **params: Any) -> Chunked:
    return composed_kernel(name, fitted_rows(rows)) if isinstance(name, Kernel) else named_kernel(rows, name, **params)


def kernel_product(x: Frame, rows: Any, name: Any, params: Any, weights: Array, bias: Any = 0.0) -> Value:
    """``kernel(x, rows) @ weights + bias`` in float64."""
    x.note_weights(rows, weights)
    weights = weights.astype(float)
    direct = weights if name == "precomputed" else _folded(fitted_rows(rows), weights) if name == "linear" else None
    if direct is None:
        return kernel(rows, name, **params).dot(weights, bias)(x)
    product = x.astype(np.float64).project(direct.reshape(x.width, -1), bias).dense()
    return product[:, 0] if weights.ndim == 1 else product


def _folded(rows: Any, weights: Array) -> Array | None:
    """Fold a linear kernel into weights on the input. Returns None if they cancel so far that digits would be lost."""
    folded: Array = rows.T @ weights
    harmless = (abs(rows).T @ abs(weights)).max(axis=0) <= _LARGEST_CANCELLED * abs(folded).max(axis=0)
    return folded if harmless.all() else None


def matrix_kernel(rows: Any, function: Any, **params: Any) -> Chunked:
    """The kernel of an estimator that also takes a function of two matrices, such as ``chi2_kernel``."""
    if not callable(function) or isinstance(function, Kernel):
        return kernel(rows, function, **params)
    bound = isinstance(function, partial) and not function.args
    plain, params = (function.func, function.keywords) if bound else (function, {})
    name = next((name for name, known in kernel_metrics().items() if known is plain), function)
    return kernel(rows, name, **params)
