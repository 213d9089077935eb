"""The pairwise kernels and distances between the rows and fitted ones, as traced code calls them."""

from typing import Any

import numpy as np

from onnxctx import Frame, UnsupportedError, Value
from onnxctx.extend import Chunked, require_all, substitutes
from onnxctx_adapters.sklearn.metrics.distances import distances, squared_distances
from onnxctx_adapters.sklearn.metrics.kernels import kernel
from onnxctx_adapters.sklearn.metrics.pairwise import result_dtype

_MODULE = "sklearn.metrics.pairwise"


def _fitted(rows: Any) -> Any:
    if rows is None or isinstance(rows, Value):
        raise UnsupportedError(
            "a kernel or a distance between the rows of a batch has no fixed width. Pass fitted rows."
        )
    return rows if hasattr(rows, "toarray") else np.asarray(rows)


def _matrix(x: Value, rows: Any, pairs: Chunked, *, allow_nan: bool = False) -> Any:
    frame = Frame.of(x).floats()
    frame.require_finite(allow_nan=allow_nan)
    frame.note_weights(rows)
    return pairs(frame).astype(result_dtype(frame, rows))


@substitutes(f"{_MODULE}.pairwise_kernels")
def _kernels(
    x: Value, Y: Any = None, metric: Any = "linear", *, gamma: Any = None, degree: Any = None, coef0: Any = None
) -> Any:
    if metric in ("chi2", "additive_chi2"):
        require_all(~(x < 0), "a value is negative")
    return _matrix(x, _fitted(Y), kernel(_fitted(Y), metric, gamma=gamma, degree=degree, coef0=coef0))


@substitutes("sklearn.metrics.pairwise_distances")
def _distances(x: Value, Y: Any = None, metric: Any = "euclidean", *, n_jobs: Any = None, **params: Any) -> Any:
    if metric in ("seuclidean", "mahalanobis") and not params:
        raise UnsupportedError(f"the {metric} distance would be scaled by the batch. Pass V or VI from fit.")
    return _matrix(x, _fitted(Y), distances(_fitted(Y), metric, **params), allow_nan=metric == "nan_euclidean")


@substitutes(f"{_MODULE}.euclidean_distances")
def _euclidean(x: Value, Y: Any = None, *, squared: bool = False) -> Any:
    return _matrix(x, _fitted(Y), squared_distances(_fitted(Y))) if squared else _distances(x, Y)


@substitutes("sklearn.metrics.pairwise_distances_argmin")
def _nearest(x: Value, Y: Any, *, metric: Any = "euclidean") -> Any:
    return _distances(x, Y, metric).argmin(axis=1)


substitutes(f"{_MODULE}.linear_kernel")(lambda x, Y=None: _kernels(x, Y))
substitutes(f"{_MODULE}.cosine_similarity")(lambda x, Y=None: _kernels(x, Y, "cosine"))
substitutes(f"{_MODULE}.rbf_kernel")(lambda x, Y=None, gamma=None: _kernels(x, Y, "rbf", gamma=gamma))
substitutes(f"{_MODULE}.laplacian_kernel")(lambda x, Y=None, gamma=None: _kernels(x, Y, "laplacian", gamma=gamma))
substitutes(f"{_MODULE}.chi2_kernel")(lambda x, Y=None, gamma=1.0: _kernels(x, Y, "chi2", gamma=gamma))
substitutes(f"{_MODULE}.additive_chi2_kernel")(lambda x, Y=None: _kernels(x, Y, "additive_chi2"))
substitutes(f"{_MODULE}.sigmoid_kernel")(
    lambda x, Y=None, gamma=None, coef0=1: _kernels(x, Y, "sigmoid", gamma=gamma, coef0=coef0)
)
substitutes(f"{_MODULE}.polynomial_kernel")(
    lambda x, Y=None, degree=3, gamma=None, coef0=1: _kernels(x, Y, "poly", gamma=gamma, degree=degree, coef0=coef0)
)
substitutes(f"{_MODULE}.manhattan_distances")(lambda x, Y=None: _distances(x, Y, "manhattan"))
substitutes(f"{_MODULE}.cosine_distances")(lambda x, Y=None: _distances(x, Y, "cosine"))
substitutes(f"{_MODULE}.haversine_distances")(lambda x, Y=None: _distances(x, Y, "haversine"))
substitutes(f"{_MODULE}.nan_euclidean_distances")(lambda x, Y=None: _distances(x, Y, "nan_euclidean"))
