"""The kernels of ``sklearn.gaussian_process``, and their sums, products and powers."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.gaussian_process import kernels

from onnxctx import UnsupportedError, Value
from onnxctx.extend import Array, Chunked, filled, size_of
from onnxctx_adapters.sklearn.metrics.distances import distances, gaussian
from onnxctx_adapters.sklearn.metrics.named import named_kernel
from onnxctx_adapters.sklearn.metrics.pairwise import products, squared_norms


def composed_kernel(kernel: Any, rows: Array) -> Chunked:
    """``kernel(x, rows)``."""
    if not kernel.requires_vector_input and np.asarray(rows).dtype.kind not in "fiub":
        raise UnsupportedError("a kernel on objects has no ONNX form. Fit it on a matrix of numbers.")
    between = _between(kernel, np.asarray(rows, dtype=np.float64))

    def formula(x: Value) -> Value:
        matrix = between.formula(x.astype(np.float64))
        return filled(x, [size_of(x), len(rows)], matrix) if isinstance(matrix, float) else matrix

    return Chunked(formula, max(between.cells, len(rows)))


def _defining_class(kernel: Any) -> type:
    """The class whose ``__call__`` the kernel uses, so that a subclass with its own is not taken for its base."""
    return next(cls for cls in type(kernel).__mro__ if "__call__" in vars(cls))


def _between(kernel: Any, rows: Array) -> Chunked[Any]:
    """The kernel between input rows and ``rows``. For a constant kernel, the formula gives a number."""
    match _defining_class(kernel):
        case kernels.Sum:
            return _joined(lambda a, b: a + b, _between(kernel.k1, rows), _between(kernel.k2, rows))
        case kernels.Product:
            return _joined(lambda a, b: a * b, _between(kernel.k1, rows), _between(kernel.k2, rows))
        case kernels.Exponentiation:
            return _between(kernel.kernel, rows).then(lambda base: base ** float(kernel.exponent))
        case kernels.ConstantKernel:
            return Chunked(lambda _: float(kernel.constant_value), 1)
        case kernels.WhiteKernel:
            return Chunked(lambda _: 0.0, 1)
        case kernels.DotProduct:
            return products(rows, bias=kernel.sigma_0**2)
        case kernels.RBF | kernels.Matern:
            scale = np.squeeze(kernel.length_scale).astype(float)
            scaled = _matern(rows / scale, kernel.nu if _defining_class(kernel) is kernels.Matern else np.inf)
            return Chunked(lambda x: scaled.formula(x / scale), scaled.cells)
        case kernels.RationalQuadratic:
            width = 2 * kernel.alpha * kernel.length_scale**2
            return distances(rows, "sqeuclidean").then(lambda squares: (1 + squares / width) ** -kernel.alpha)
        case kernels.ExpSineSquared:
            sines = distances(rows).then(lambda distance: np.sin(np.pi * distance / kernel.periodicity))
            return sines.then(lambda sine: np.exp(-2 * (sine / kernel.length_scale) ** 2))
        case kernels.PairwiseKernel:
            if isinstance(kernel.metric, kernels.Kernel):
                return _between(kernel.metric, rows)
            return named_kernel(rows, kernel.metric, gamma=kernel.gamma, **kernel.pairwise_kernels_kwargs or {})
    raise UnsupportedError(f"the kernel {type(kernel).__name__} has no ONNX form. Compose scikit-learn's own kernels.")


def _joined(function: Callable[[Any, Any], Any], first: Chunked, second: Chunked) -> Chunked:
    return Chunked(lambda x: function(first.formula(x), second.formula(x)), max(first.cells, second.cells))


def _matern(rows: Array, nu: float) -> Chunked:
    if nu == np.inf:
        return gaussian(rows, 0.5)
    if nu % 1 != 0.5:
        raise UnsupportedError(f"Matern(nu={nu}) needs a Bessel function. Use nu=0.5, 1.5, 2.5, ... or inf.")
    n = int(nu)
    series = [math.comb(n, k) * 2**k / math.perm(2 * n, k) for k in range(n + 1)]
    reach = distances(rows).then(lambda distance: distance * math.sqrt(2 * nu))
    return reach.then(lambda z: np.polyval(series[::-1], z) * np.exp(-z))


def kernel_diagonal(kernel: Any, x: Value) -> Value | float:
    """``kernel.diag(x)`` as a column, or as a number where it is the same for all rows."""
    match _defining_class(kernel):
        case kernels.Sum:
            return kernel_diagonal(kernel.k1, x) + kernel_diagonal(kernel.k2, x)
        case kernels.Product:
            return kernel_diagonal(kernel.k1, x) * kernel_diagonal(kernel.k2, x)
        case kernels.Exponentiation:
            return kernel_diagonal(kernel.kernel, x) ** float(kernel.exponent)
        case kernels.DotProduct:
            return squared_norms(x) + float(kernel.sigma_0**2)
        case kernels.PairwiseKernel if kernel.metric == "cosine":
            return (squared_norms(x) > 0).astype(float)
        case kernels.PairwiseKernel if kernel.metric in ("linear", "poly", "polynomial", "sigmoid"):
            # These depend only on the dot product, so the row's squared norm against the number 1 gives the same value.
            on_one: Chunked = _between(kernel, np.ones((1, 1)))
            return on_one.formula(squared_norms(x))
    return float(kernel.diag(np.zeros((1, x.width)))[0])
