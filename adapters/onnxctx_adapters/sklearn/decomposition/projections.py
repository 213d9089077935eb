"""Exporters for the decompositions, besides PCA, whose transform or inverse is one matrix product."""

from typing import Any

import numpy as np
from sklearn.decomposition import (
    NMF,
    FactorAnalysis,
    FastICA,
    MiniBatchNMF,
    MiniBatchSparsePCA,
    SparsePCA,
    TruncatedSVD,
)
from sklearn.neighbors import NeighborhoodComponentsAnalysis

from onnxctx import Frame, exports
from onnxctx_adapters.sklearn.base import as_numbers


def _centred(model: Any, x: Frame) -> Frame:
    return x.astype(np.result_type(as_numbers(x).dtype, model.mean_.dtype)).shift(-model.mean_)


@exports((TruncatedSVD, NeighborhoodComponentsAnalysis), "transform")
def _onto_components(model: Any, x: Frame) -> Frame:
    return x.project(model.components_.T)


@exports(FastICA, "transform")
def _sources(ica: FastICA, x: Frame) -> Frame:
    return (x.shift(-ica.mean_) if ica.whiten else x.floats()).project(ica.components_.T)


@exports(FactorAnalysis, "transform")
def _factors(analysis: FactorAnalysis, x: Frame) -> Frame:
    weighted = analysis.components_ / analysis.noise_variance_
    precision = np.eye(len(weighted)) + weighted @ analysis.components_.T
    x.note_weights(analysis.components_)
    return _centred(analysis, x).project(weighted.T @ np.linalg.inv(precision))


@exports((SparsePCA, MiniBatchSparsePCA), "transform")
def _ridge_loadings(pca: Any, x: Frame) -> Frame:
    left, sizes, right = np.linalg.svd(pca.components_.T.astype(float), full_matrices=False)
    shrunk = np.divide(sizes, sizes**2 + pca.ridge_alpha, out=np.zeros_like(sizes), where=sizes > 1e-15)
    x.note_weights(pca.components_)
    return _centred(pca, x).project(((left * shrunk) @ right).astype(pca.components_.dtype))


@exports((TruncatedSVD, NMF, MiniBatchNMF), "inverse_transform")
def _reconstruction(model: Any, x: Frame) -> Frame:
    return x.project(model.components_)


@exports((SparsePCA, MiniBatchSparsePCA), "inverse_transform")
def _reconstruction_about_the_mean(pca: Any, x: Frame) -> Frame:
    return x.project(pca.components_, pca.mean_)


@exports(FastICA, "inverse_transform")
def _mixture(ica: FastICA, x: Frame) -> Frame:
    return x.floats().project(ica.mixing_.T, ica.mean_ if ica.whiten else 0.0)
