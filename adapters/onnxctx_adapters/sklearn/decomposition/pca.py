"""Exporters for ``PCA`` and ``IncrementalPCA``, and the likelihood that ``FactorAnalysis`` shares with them."""

import numpy as np
from sklearn.decomposition import PCA, FactorAnalysis, IncrementalPCA
from sklearn.utils.extmath import fast_logdet

from onnxctx import Frame, Value, exports


@exports((PCA, IncrementalPCA), "transform")
def _principal_components(pca: PCA, x: Frame) -> Frame:
    x = x.floats().project(pca.components_.T, -(pca.mean_ @ pca.components_.T))
    spread = np.sqrt(pca.explained_variance_)
    return x.divide(np.maximum(spread, np.finfo(spread.dtype).eps)) if pca.whiten else x


@exports((PCA, IncrementalPCA), "inverse_transform")
def _reconstruction(pca: PCA, x: Frame) -> Frame:
    axes = np.sqrt(pca.explained_variance_[:, None]) * pca.components_ if pca.whiten else pca.components_
    return x.project(axes, pca.mean_)


@exports((PCA, FactorAnalysis), "score_samples")
def _log_likelihood(pca: PCA, x: Frame) -> Value:
    centred, precision = x.floats().dense() - pca.mean_, pca.get_precision()
    x.note_weights(pca.components_)
    squares = (centred * (centred @ precision)).sum(axis=1)
    surprise: Value = squares + x.width * np.log(2 * np.pi) - fast_logdet(precision)
    return -0.5 * surprise
