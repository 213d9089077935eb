"""The pairwise kernels and distances between the rows and fitted ones, as traced code calls them."""

from __future__ import annotations

from typing import Any

import numpy as np

from onnxctx import Frame, UnsupportedError
from onnxctx.extend import Chunked, require_all, traces
from onnxctx_adapters.sklearn.metrics.distances import distances, squared_distances
from onnxctx_adapters.sklearn.metrics.kernels import kernel
from onnxctx_adapters.sklearn.metrics.pairwise import result_dtype

_MODULE = "sklearn.metrics.pairwise"


def _fitted(rows: Any) -> Any:
    if rows is None:
        raise UnsupportedError(
            "a kernel or a distance between the rows of a batch has no fixed width. Pass fitted rows."
        )
    return rows if hasattr(rows, "toarray") else np.asarray(rows)


def _matrix(x: Frame, rows: Any, pairs: Chunked, *, allow_nan: bool = False) -> Any:
    x = x.floats()
    x.require_finite(allow_nan=allow_nan)
    x.note_weights(rows)
    return pairs(x).astype(result_dtype(x, rows))


@traces(f"{_MODULE}.pairwise_kernels")
def _kernels(
    x: Frame, Y: Any = None, metric: Any = "linear", *, gamma: Any = None, degree: Any = None, coef0: Any = None
) -> Any:
    if metric in ("chi2", "additive_chi2"):
        require_all(~(x.floats().dense() < 0), "a value is negative")
    return _matrix(x, _fitted(Y), kernel(_fitted(Y), metric, gamma=gamma, degree=degree, coef0=coef0))


@traces("sklearn.metrics.pairwise_distances")
def _distances(x: Frame, Y: Any = None, metric: Any = "euclidean", *, n_jobs: Any = None, **params: Any) -> Any:
    return _matrix(x, _fitted(Y), _by_metric(Y, metric, params), allow_nan=metric == "nan_euclidean")


def _by_metric(rows: Any, metric: Any, params: dict[str, Any]) -> Chunked:
    if metric in ("seuclidean", "mahalanobis") and not params:
        raise UnsupportedError(f"the {metric} distance would be scaled by the batch. Pass V or VI from fit.")
    return distances(_fitted(rows), metric, **params)


@traces(f"{_MODULE}.euclidean_distances")
def _euclidean(x: Frame, Y: Any = None, *, squared: bool = False) -> Any:
    return _matrix(x, _fitted(Y), squared_distances(_fitted(Y))) if squared else _distances(x, Y)


@traces("sklearn.metrics.pairwise_distances_argmin")
def _nearest(x: Frame, Y: Any, *, metric: Any = "euclidean") -> Any:
    return _distances(x, Y, metric).argmin(axis=1)


traces(f"{_MODULE}.linear_kernel")(lambda x, Y=None: _kernels(x, Y))
traces(f"{_MODULE}.cosine_similarity")(lambda x, Y=None: _kernels(x, Y, "cosine"))
traces(f"{_MODULE}.rbf_kernel")(lambda x, Y=None, gamma=None: _kernels(x, Y, "rbf", gamma=gamma))
traces(f"{_MODULE}.laplacian_kernel")(lambda x, Y=None, gamma=None: _kernels(x, Y, "laplacian", gamma=gamma))
traces(f"{_MODULE}.chi2_kernel")(lambda x, Y=None, gamma=1.0: _kernels(x, Y, "chi2", gamma=gamma))
traces(f"{_MODULE}.additive_chi2_kernel")(lambda x, Y=None: _kernels(x, Y, "additive_chi2"))
traces(f"{_MODULE}.sigmoid_kernel")(
    lambda x, Y=None, gamma=None, coef0=1: _kernels(x, Y, "sigmoid", gamma=gamma, coef0=coef0)
)
traces(f"{_MODULE}.polynomial_kernel")(
    lambda x, Y=None, degree=3, gamma=None, coef0=1: _kernels(x, Y, "poly", gamma=gamma, degree=degree, coef0=coef0)
)
traces(f"{_MODULE}.manhattan_distances")(lambda x, Y=None: _distances(x, Y, "manhattan"))
traces(f"{_MODULE}.cosine_distances")(lambda x, Y=None: _distances(x, Y, "cosine"))
traces(f"{_MODULE}.haversine_distances")(lambda x, Y=None: _distances(x, Y, "haversine"))
traces(f"{_MODULE}.nan_euclidean_distances")(lambda x, Y=None: _distances(x, Y, "nan_euclidean"))
