"""Exporters for ``sklearn.linear_model``, and for the linear SVMs, which share its methods."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import sklearn
from sklearn import linear_model
from sklearn.linear_model._base import LinearClassifierMixin, LinearModel
from sklearn.linear_model._glm.glm import _GeneralizedLinearRegressor
from sklearn.linear_model._ridge import _RidgeClassifierMixin
from sklearn.linear_model._stochastic_gradient import BaseSGDRegressor

from onnxctx import Frame, Value, call, exports
from onnxctx.extend import Array, labels_at, take_label
from onnxctx.extend.links import both_classes, expit, one_against_rest, softmax, softmax_for_log, sum_to_one
from onnxctx_adapters.sklearn.base import as_numbers
from onnxctx_adapters.sklearn.delegation import delegates
from onnxctx_adapters.sklearn.derived import decisions_plus_offset, log_probabilities
from onnxctx_adapters.versions import at_least

# Several subclasses define predict again only to document it, and which ones varies by version.
_SUBCLASSES = [cls for cls in vars(linear_model).values() if isinstance(cls, type) and issubclass(cls, LinearModel)]
_REGRESSORS = LinearModel, BaseSGDRegressor, *(cls for cls in _SUBCLASSES if not issubclass(cls, LinearClassifierMixin))

delegates(linear_model.RANSACRegressor, "estimator_", ["predict"], prepare=lambda _, x: x.as_array())
exports(linear_model.SGDOneClassSVM, "score_samples")(decisions_plus_offset)
exports(linear_model.SGDClassifier, "predict_log_proba")(log_probabilities)


@exports(_REGRESSORS, "predict")
def _linear(model: Any, x: Frame) -> Value:
    return _scores(model, x) if isinstance(model, BaseSGDRegressor) else _affine(x, model.coef_, model.intercept_)


@exports((linear_model.BayesianRidge, linear_model.ARDRegression), "predict")
def _posterior(model: Any, x: Frame, *, return_std: bool = False) -> Any:
    mean = _linear(model, x)
    if not return_std:
        return mean
    x.note_weights(model.sigma_)
    rows = as_numbers(x).dense() - model.X_offset_ if at_least(sklearn, 1, 9) else as_numbers(x).dense()
    rows = rows[:, model.lambda_ < model.threshold_lambda] if isinstance(model, linear_model.ARDRegression) else rows
    spread = ((rows @ model.sigma_) * rows).sum(axis=1) if rows.width else np.zeros_like(mean)
    return mean, np.sqrt(spread + 1 / model.alpha_)


def _affine(x: Frame, coefficients: Array, intercept: Array | float) -> Value:
    """The linear scores. Some float32 fits have a float64 intercept, which makes the scores float64."""
    product = np.result_type(x.dtype, coefficients.dtype)
    if product == np.float32 and np.result_type(product, intercept) != product:
        return x.dot(coefficients.T) + intercept
    return x.dot(coefficients.T, intercept)


@exports(_GeneralizedLinearRegressor, "predict")
def _expected_value(model: Any, x: Frame) -> Value:
    raw = _affine(x.floats(), model.coef_, model.intercept_)
    return np.exp(raw) if type(model._base_loss.link).__name__ == "LogLink" else raw


@exports(LinearClassifierMixin, "decision_function")
def _scores(model: Any, x: Frame) -> Value:
    scores = _affine(x, model.coef_, model.intercept_)
    return scores[:, 0] if scores.shape[1:] == (1,) else scores


@exports(LinearClassifierMixin, "predict")
def _label(model: Any, x: Frame) -> Value:
    return take_label(model.classes_, call(model, "decision_function", x))


@exports(_RidgeClassifierMixin, "predict")
def _ridge_label(model: Any, x: Frame) -> Value:
    if model._label_binarizer.y_type_.startswith("multilabel"):
        return (call(model, "decision_function", x) > 0).astype(np.int64)
    return _label(model, x)


@exports(linear_model.LogisticRegression, "predict_proba")
def logistic_probabilities(model: Any, x: Frame) -> Value:
    scores = call(model, "decision_function", x)
    return one_against_rest(scores) if scores.ndim == 1 else softmax(scores, axis=1)


@exports(linear_model.SGDClassifier, "predict_proba")
def _sgd_probabilities(model: Any, x: Frame) -> Value:
    scores = call(model, "decision_function", x)
    if model.loss == "log_loss" and scores.ndim == 2 and _underflow_gives_nan():
        return expit(scores) / expit(scores).sum(axis=1, keepdims=True)
    if model.loss == "log_loss":
        return one_against_rest(scores)
    if scores.ndim == 1:
        return both_classes((np.clip(scores, -1, 1).astype(float) + 1) / 2)
    return sum_to_one((np.clip(scores, -1, 1) + 1) / 2)


def _underflow_gives_nan() -> bool:
    """Whether the probabilities are NaN if all underflow, as in scikit-learn 1.8. Later versions make them equal."""
    model, scores = SimpleNamespace(decision_function=np.copy), np.full((1, 3), -1e4)
    with np.errstate(all="ignore"):
        return bool(np.isnan(LinearClassifierMixin._predict_proba_lr(model, scores)).any())


@exports(linear_model.LogisticRegression, "predict_log_proba")
def _logistic_log_probabilities(model: Any, x: Frame) -> Value | list[Value]:
    if len(model.classes_) > 2 and type(model).predict_proba is linear_model.LogisticRegression.predict_proba:
        return np.log(softmax_for_log(call(model, "decision_function", x)))
    return log_probabilities(model, x)


@exports(linear_model.SGDOneClassSVM, "decision_function")
def _margin(detector: Any, x: Frame) -> Value:
    return _affine(x, detector.coef_, -detector.offset_).ravel()


@exports(linear_model.SGDOneClassSVM, "predict")
def _inlier(detector: Any, x: Frame) -> Value:
    return labels_at(np.array([-1, 1], np.int32), (call(detector, "decision_function", x) >= 0).astype(np.int64))
