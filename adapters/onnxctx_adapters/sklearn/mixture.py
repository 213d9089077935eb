"""Exporters for ``sklearn.mixture``."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from sklearn.mixture import BayesianGaussianMixture, GaussianMixture

from onnxctx import Frame, call, exports
from onnxctx.array import Symbolic, op
from onnxctx.array.special import logsumexp, softmax
from onnxctx_adapters.sklearn.metrics.pairwise import result_dtype
from onnxctx_adapters.sklearn.metrics.quadratic import diagonal_forms, whitened_norms
from onnxctx_adapters.sklearn.overrides import require_inherited

_MIXTURES = (GaussianMixture, BayesianGaussianMixture)


@exports(_MIXTURES, "_estimate_weighted_log_prob")
def _log_densities(mixture: Any, x: Frame) -> Symbolic:
    require_inherited(mixture, "_estimate_log_prob")
    means, factors, dtype = mixture.means_, mixture.precisions_cholesky_, result_dtype(x, mixture.means_)
    centred = copy.copy(mixture)
    centred.means_ = np.zeros(means.shape)
    peaks = centred._estimate_weighted_log_prob(np.zeros((1, x.width)))[0]
    if mixture.covariance_type in ("diag", "spherical"):
        return diagonal_forms(x, means, -0.5 * factors.reshape(len(means), -1).astype(float) ** 2, peaks, dtype)
    norms = whitened_norms(x, means, np.broadcast_to(factors, (len(means), x.width, x.width)))
    return (norms * -0.5 + peaks).astype(dtype)


@exports(_MIXTURES, "predict")
def _component(mixture: Any, x: Frame) -> Symbolic:
    return op.ArgMax(call(mixture, "_estimate_weighted_log_prob", x), axis=1, keepdims=0)


@exports(_MIXTURES, "predict_proba")
def _responsibilities(mixture: Any, x: Frame) -> Symbolic:
    return softmax(call(mixture, "_estimate_weighted_log_prob", x), axis=1)


@exports(_MIXTURES, "score_samples")
def _log_likelihood(mixture: Any, x: Frame) -> Symbolic:
    return logsumexp(call(mixture, "_estimate_weighted_log_prob", x), axis=1)
