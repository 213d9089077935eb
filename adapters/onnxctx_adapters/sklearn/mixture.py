"""Exporters for ``sklearn.mixture``."""

import copy
from typing import Any

import numpy as np
import sklearn
from sklearn.mixture import BayesianGaussianMixture, GaussianMixture

from onnxctx import Frame, UnsupportedError, Value, call, exports
from onnxctx.extend import Array, take_label
from onnxctx.extend.links import logsumexp, softmax
from onnxctx_adapters.sklearn.metrics.pairwise import result_dtype
from onnxctx_adapters.sklearn.metrics.quadratic import diagonal_forms, whitened_norms
from onnxctx_adapters.versions import at_least

_MIXTURES = (GaussianMixture, BayesianGaussianMixture)


@exports(_MIXTURES, "_estimate_weighted_log_prob")
def _log_densities(mixture: Any, x: Frame) -> Value:
    if x.dtype.kind in "iub" and x.dtype != np.int64:
        raise UnsupportedError(f"scikit-learn's own sums overflow in {x.dtype}. Give it floats.")
    factors, dtype = mixture.precisions_cholesky_, result_dtype(x, mixture.means_)
    if np.float32 in (dtype, x.dtype):  # scikit-learn rounds each log-density before it compares them.
        x.note_cancellation()
    diagonal = mixture.covariance_type in ("diag", "spherical")
    means, peaks = _peaks(mixture, diagonal, rounded=dtype != mixture.means_.dtype)
    if diagonal:
        return diagonal_forms(x, means, -0.5 * factors.reshape(len(means), -1) ** 2, peaks, dtype)
    norms = whitened_norms(x, means, np.broadcast_to(factors, (len(means), x.width, x.width)))
    if x.dtype == np.int64 and not _projects_at_once(mixture):  # scikit-learn truncates them to the input's dtype.
        norms = np.floor(norms)
    return (norms * -0.5 + peaks).astype(dtype)


def _projects_at_once(mixture: Any) -> bool:
    return mixture.covariance_type == "tied" and at_least(sklearn, 1, 10)


def _peaks(mixture: Any, diagonal: bool, rounded: bool) -> tuple[Array, Array]:
    """Return the point at which each component is highest, and its weighted log-density there.

    A float32 fit rounds the products of its means. With float64 input, that has the effect of moving them slightly.
    """
    means, factors = mixture.means_, mixture.precisions_cholesky_
    if not rounded:
        centred = copy.copy(mixture)
        centred.means_ = np.zeros(means.shape)
        return means, centred._estimate_weighted_log_prob(centred.means_[:1])[0]
    if mixture.covariance_type == "diag":
        means = (means * factors**2).astype(float) / factors**2
    elif _projects_at_once(mixture):
        means = np.linalg.solve(factors.T.astype(float), (means @ factors).T).T
    elif not diagonal:
        pairs = zip(means, np.broadcast_to(factors, (*means.shape, means.shape[1])), strict=True)
        means = np.array([np.linalg.solve(factor.T.astype(float), mean @ factor) for mean, factor in pairs])
    return means, mixture._estimate_weighted_log_prob(means.astype(float)).diagonal()


@exports(_MIXTURES, "predict")
def _component(mixture: Any, x: Frame) -> Value:
    return take_label(np.arange(mixture.n_components), call(mixture, "_estimate_weighted_log_prob", x))


@exports(_MIXTURES, "predict_proba")
def _responsibilities(mixture: Any, x: Frame) -> Value:
    return softmax(call(mixture, "_estimate_weighted_log_prob", x), axis=1)


@exports(_MIXTURES, "score_samples")
def _log_likelihood(mixture: Any, x: Frame) -> Value:
    return logsumexp(call(mixture, "_estimate_weighted_log_prob", x), axis=1)
