"""Exporters for ``CalibratedClassifierCV``."""

from typing import Any

import numpy as np
import sklearn
from sklearn.calibration import CalibratedClassifierCV

from onnxctx import Frame, Value, exports
from onnxctx.extend import add_up
from onnxctx.extend.links import both_classes, expit, softmax, sum_to_one
from onnxctx_adapters.sklearn.delegation import first_offered, response
from onnxctx_adapters.sklearn.derived import likeliest
from onnxctx_adapters.sklearn.isotonic import along_curves
from onnxctx_adapters.versions import at_least

_ON_LOGITS = at_least(sklearn, 1, 10)
_RESPONSES = ("predict_proba", "decision_function") if _ON_LOGITS else ("decision_function", "predict_proba")

exports(CalibratedClassifierCV, "predict")(likeliest)


@exports(CalibratedClassifierCV, "predict_proba")
def _mean_of_folds(model: CalibratedClassifierCV, x: Frame) -> Value:
    folds = [_calibrated(fold, x).astype(float) for fold in model.calibrated_classifiers_]
    return add_up(folds) / len(folds) if len(folds) > 1 else folds[0]


def _calibrated(fold: Any, x: Frame) -> Value:
    method = first_offered(fold.estimator, *_RESPONSES)
    scores = response(fold.estimator, method, x)
    if method == "predict_proba" and fold.method != "isotonic" and _ON_LOGITS:
        scores, method = _linked(scores, fold.method), "decision_function"
    if fold.method == "temperature":
        return softmax(fold.calibrators[0].beta_ * _logits(scores, method), axis=1)
    shares = _class_by_class(fold, np.column_stack([scores])[:, : len(fold.calibrators)]).astype(float)
    if len(fold.classes) == 2:
        both = both_classes(shares[:, 0])
        return np.minimum(both, 1) if fold.method == "isotonic" else both
    if shares.width < len(fold.classes):  # A rare class was absent from this fold.
        seen = np.searchsorted(fold.classes, fold.estimator.classes_)[: shares.width]
        shares = shares @ np.eye(len(fold.classes))[seen]
    return sum_to_one(shares)


def _linked(shares: Value, calibration: str) -> Value:
    """Turn probabilities into logits, which is what scikit-learn calibrates from version 1.10 on."""
    tiny = np.finfo(shares.dtype).eps
    shares = np.clip(shares, tiny, 1 - tiny)
    if calibration == "sigmoid":
        return np.log(shares / (1 - shares))
    logs = np.log(both_classes(shares) if shares.ndim == 1 else shares)
    return logs - logs.mean(axis=1, keepdims=True)


def _class_by_class(fold: Any, scores: Value) -> Value:
    if fold.method == "isotonic":
        return along_curves(fold.calibrators, scores)
    slopes, intercepts = np.array([(curve.a_, curve.b_) for curve in fold.calibrators]).T
    return expit(scores * -slopes - intercepts)


def _logits(scores: Value, method: str) -> Value:
    scores = scores if scores.dtype.kind == "f" else scores.astype(float)
    if scores.ndim == 1 and method == "decision_function":
        return scores[:, None] * np.array([-1, 1], scores.dtype)
    if scores.ndim == 1:
        return np.log(both_classes(scores) + 1e-12)
    # scikit-learn tells probabilities from logits by their values, whichever method gave them.
    are_probabilities = np.all((scores >= 0) & (scores <= 1)) & np.all(np.isclose(scores.sum(axis=1), 1.0))
    return np.where(are_probabilities, np.log(scores + 1e-12), scores)
