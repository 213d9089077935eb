"""The kernels of ``sklearn.metrics.pairwise`` and of libsvm, in float64."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from sklearn.gaussian_process.kernels import Kernel
from sklearn.metrics.pairwise import kernel_metrics

from onnxctx import Frame, UnsupportedError
from onnxctx.array import Value, require_all
from onnxctx.graph.types import Array
from onnxctx_adapters.sklearn.metrics.composed import composed_kernel
from onnxctx_adapters.sklearn.metrics.distances import distances, gaussian
from onnxctx_adapters.sklearn.metrics.formulas import ratio
from onnxctx_adapters.sklearn.metrics.pairwise import Pairwise, by_column, cosines, fitted_rows, products

_LARGEST_CANCELLED = 1e4


def kernel(rows: Any, name: Any, *, gamma: Any = None, degree: Any = None, coef0: Any = None, **_: Any) -> Pairwise:
    """The kernel with each of ``rows``. A parameter left as None has scikit-learn's default."""
    if isinstance(name, Kernel):
        return composed_kernel(name, fitted_rows(rows))
    if name == "precomputed":
        return Pairwise(lambda x: x.astype(np.float64), 1)
    rows = fitted_rows(rows)
    gamma = float(gamma) if gamma is not None else 1.0 if name == "chi2" else 1 / rows.shape[1]
    degree, coef0 = 3 if degree is None else degree, 1.0 if coef0 is None else float(coef0)
    match name:
        case "linear":
            return products(rows)
        case "poly" | "polynomial":
            return products(rows, gamma, coef0).then(lambda base: _raised(base, degree))
        case "sigmoid":
            return products(rows, gamma, coef0).then(np.tanh)
        case "cosine":
            return cosines(rows)
        case "rbf":
            return gaussian(rows, gamma)
        case "laplacian":
            return distances(rows, "manhattan").then(lambda distance: np.exp(distance * -gamma))
        case "additive_chi2":
            return by_column(rows, _chi_squared).then(np.negative)
        case "chi2":
            return by_column(rows, _chi_squared).then(lambda total: np.exp(total * -gamma))
    raise UnsupportedError("a kernel given as a function has no ONNX form. Use a kernel that scikit-learn names.")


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
    """A linear kernel's weights for the input itself, unless they cancel so far that the order of the sums shows."""
    folded: Array = rows.T @ weights
    harmless = (abs(rows).T @ abs(weights)).max(axis=0) <= _LARGEST_CANCELLED * abs(folded).max(axis=0)
    return folded if harmless.all() else None


def matrix_kernel(rows: Any, function: Any, **params: Any) -> Pairwise:
    """As :func:`kernel`, for estimators that take a function of two matrices, such as ``chi2_kernel``."""
    if not callable(function) or isinstance(function, Kernel):
        return kernel(rows, function, **params)
    bound = isinstance(function, partial) and not function.args
    plain, params = (function.func, function.keywords) if bound else (function, {})
    name = next((name for name, known in kernel_metrics().items() if known is plain), function)
    return kernel(rows, name, **params)


def _raised(base: Value, degree: float) -> Value:
    """Whole powers by repeated squaring, as libsvm takes them, which is also far quicker than Pow."""
    if degree != int(degree) or degree < 2:
        return base**degree
    power = _raised(base * base, degree // 2)
    return power * base if degree % 2 else power


def _chi_squared(a: Value, b: Array) -> Value:
    require_all(a >= 0, "a chi-squared kernel got a negative value")
    return ratio((a - b) ** 2, a + b).sum(axis=1)
