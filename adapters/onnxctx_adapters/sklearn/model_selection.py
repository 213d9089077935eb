"""Exporters for the searches and the threshold classifiers."""

from typing import Any

import numpy as np
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.model_selection._classification_threshold import BaseThresholdClassifier
from sklearn.model_selection._search import BaseSearchCV

from onnxctx import Frame, Value, exports
from onnxctx.extend import METHODS, labels_at
from onnxctx_adapters.sklearn.delegation import SCORES, delegates, first_offered, response


def _classifier(model: Any) -> Any:
    return getattr(model, "estimator_", model.estimator)


delegates(BaseSearchCV, "best_estimator_", (*METHODS, "inverse_transform"))
delegates(BaseThresholdClassifier, _classifier, SCORES)


@exports(FixedThresholdClassifier, "predict")
def _at_fixed_threshold(model: FixedThresholdClassifier, x: Frame) -> Value:
    usual = 0.5 if _scoring_method(model) == "predict_proba" else 0.0
    return _decide(model, x, usual if model.threshold == "auto" else model.threshold, model.pos_label)


@exports(TunedThresholdClassifierCV, "predict")
def _at_tuned_threshold(model: TunedThresholdClassifierCV, x: Frame) -> Value:
    return _decide(model, x, model.best_threshold_, model._curve_scorer._get_pos_label())


def _scoring_method(model: Any) -> str:
    if model.response_method == "auto":
        return first_offered(_classifier(model), "predict_proba", "decision_function")
    return str(model.response_method)


def _decide(model: Any, x: Frame, threshold: Any, positive: Any) -> Value:
    score, classes = response(_classifier(model), _scoring_method(model), x, positive), np.asarray(model.classes_)
    return labels_at(classes[::-1] if positive == classes[0] else classes, (score >= threshold).astype(np.int64))
