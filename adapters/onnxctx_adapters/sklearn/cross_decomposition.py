"""Exporters for ``sklearn.cross_decomposition``."""

from typing import Any

import numpy as np
from sklearn.cross_decomposition import CCA, PLSSVD, PLSCanonical, PLSRegression

from onnxctx import Frame, Value, exports

_REGRESSORS = (CCA, PLSCanonical, PLSRegression)


def _centred(model: Any, x: Frame) -> Frame:
    return x.shift(-model._x_mean, spread=model._x_std if model.scale else None)


@exports(_REGRESSORS, "predict")
def _prediction(model: Any, x: Frame) -> Value:
    targets = _centred(model, x).dot(model.coef_.T, model.intercept_)
    return targets[:, 0] if model._predict_1d else targets


@exports(_REGRESSORS, "transform")
def _scores(model: Any, x: Frame) -> Frame:
    return _centred(model, x).divide(model._x_std).project(model.x_rotations_)


@exports(PLSSVD, "transform")
def _singular_scores(model: PLSSVD, x: Frame) -> Frame:
    return _centred(model, x.astype(np.float64)).divide(model._x_std).project(model.x_weights_)


@exports(_REGRESSORS, "inverse_transform")
def _reconstruction(model: Any, x: Frame) -> Frame:
    return x.floats().project(model.x_loadings_.T).scale(model._x_std).shift(model._x_mean)
