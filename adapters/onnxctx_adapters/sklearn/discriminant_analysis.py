"""Exporters for ``sklearn.discriminant_analysis``."""

from typing import Any

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.neighbors import NearestCentroid

from onnxctx import Frame, UnsupportedError, Value, call, exports
from onnxctx.extend import Array, take_label
from onnxctx.extend.links import log_shares, softmax, softmax_for_log
from onnxctx_adapters.sklearn.linear_model import logistic_probabilities
from onnxctx_adapters.sklearn.metrics.quadratic import whitened_norms

_BY_SCORES = (QuadraticDiscriminantAnalysis, NearestCentroid)

exports(LinearDiscriminantAnalysis, "predict_proba")(logistic_probabilities)


@exports(LinearDiscriminantAnalysis, "decision_function")
def _linear_scores(model: LinearDiscriminantAnalysis, x: Frame) -> Value:
    return x.dot(model.coef_[0] if len(model.coef_) == 1 else model.coef_.T, model.intercept_)


@exports(LinearDiscriminantAnalysis, "predict_log_proba")
def _finite_log_probabilities(model: LinearDiscriminantAnalysis, x: Frame) -> Value:
    scores = call(model, "decision_function", x)
    shares: Value = call(model, "predict_proba", x) if scores.ndim == 1 else softmax_for_log(scores)
    return np.log(np.where(shares == 0, np.finfo(shares.dtype).smallest_normal, shares))


@exports(LinearDiscriminantAnalysis, "transform")
def _discriminants(model: LinearDiscriminantAnalysis, x: Frame) -> Frame:
    if model.solver == "lsqr":
        raise UnsupportedError("solver='lsqr' has no transform. Use 'svd' or 'eigen', or leave it out of methods=.")
    x = x.astype(np.result_type(x.floats().dtype, model.scalings_))
    return (x.shift(-model.xbar_) if model.solver == "svd" else x).project(model.scalings_[:, : model._max_components])


@exports(QuadraticDiscriminantAnalysis, "_decision_function")
def _quadratic_scores(model: QuadraticDiscriminantAnalysis, x: Frame) -> Value:
    factors = [rotation * scaling**-0.5 for rotation, scaling in zip(model.rotations_, model.scalings_, strict=True)]
    x.note_weights(*model.rotations_)
    volumes = np.array([np.log(scaling).sum() for scaling in model.scalings_], float)
    with np.errstate(divide="ignore"):
        bias: Array = np.log(model.priors_) - volumes / 2
    return whitened_norms(x, model.means_, factors) * -0.5 + bias


@exports(_BY_SCORES, "decision_function")
def _scores(model: Any, x: Frame) -> Value:
    scores = call(model, "_decision_function", x)
    return scores[:, 1] - scores[:, 0] if scores.width == 2 else scores


@exports(QuadraticDiscriminantAnalysis, "predict")
def best_class(model: Any, x: Frame) -> Value:
    return take_label(model.classes_, call(model, "_decision_function", x))


@exports(_BY_SCORES, "predict_proba")
def _probabilities(model: Any, x: Frame) -> Value:
    return softmax(call(model, "_decision_function", x), axis=1)


@exports(_BY_SCORES, "predict_log_proba")
def _log_probabilities(model: Any, x: Frame) -> Value:
    return log_shares(call(model, "_decision_function", x))
