"""The kernels of ``sklearn.metrics.pairwise`` and of libsvm, in float64."""

from typing import Any

import numpy as np

from onnxctx import UnsupportedError, Value
from onnxctx.extend import Array, Chunked, require_all
from onnxctx_adapters.sklearn.metrics.distances import distances, gaussian
from onnxctx_adapters.sklearn.metrics.formulas import ratio
from onnxctx_adapters.sklearn.metrics.pairwise import by_column, cosines, fitted_rows, products


def named_kernel(
    rows: Any, name: Any, *, gamma: Any = None, degree: Any = None, coef0: Any = None, **_: Any
) -> Chunked:
    """The kernel with each of ``rows``. A parameter left as None has scikit-learn's default."""
    if name == "precomputed":
        return Chunked(lambda x: x.astype(np.float64), 1)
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


def _raised(base: Value, degree: float) -> Value:
    """Raise to a whole power by repeated squaring, as libsvm does. That is also far quicker than Pow."""
    if degree != int(degree) or degree < 2:
        return base**degree
    power = _raised(base * base, degree // 2)
    return power * base if degree % 2 else power


def _chi_squared(a: Value, b: Array) -> Value:
    require_all(a >= 0, "a chi-squared kernel got a negative value")
    return ratio((a - b) ** 2, a + b).sum(axis=1)
