"""Exporters for LightGBM's scikit-learn estimators."""

from __future__ import annotations

from typing import Any

import numpy as np
from lightgbm import LGBMClassifier, LGBMModel

from onnxctx import Frame, UnsupportedError, Value, call, exports
from onnxctx.extend import take_label
from onnxctx.extend.links import both_classes


def _booster(model: Any) -> Any:
    if str(model.get_params().get("pred_early_stop")).lower() in ("true", "+"):
        raise UnsupportedError("pred_early_stop leaves out trees row by row. Turn it off with set_params.")
    return model.booster_


def _gives_probabilities(model: Any, options: dict[str, Any]) -> bool:
    """LightGBM knows no link for a custom objective, so a classifier's methods then give the scores."""
    return not (callable(model.objective_) or any(map(options.get, ("raw_score", "pred_leaf", "pred_contrib"))))


@exports(LGBMModel, "predict")
def _predict(model: Any, x: Frame, **options: Any) -> Value:
    return call(_booster(model), "predict", x, **options)


@exports(LGBMClassifier, "decision_function")
def _scores(model: Any, x: Frame, **options: Any) -> Value:
    return _predict(model, x, raw_score=True, **options)


@exports(LGBMClassifier, "predict_proba")
def _probabilities(model: Any, x: Frame, **options: Any) -> Value:
    answer = _predict(model, x, **options)
    return both_classes(answer) if _gives_probabilities(model, options) and answer.ndim == 1 else answer


@exports(LGBMClassifier, "predict")
def _label(model: Any, x: Frame, **options: Any) -> Value:
    answer = call(model, "predict_proba", x, **options)
    return take_label(np.asarray(model.classes_), answer) if _gives_probabilities(model, options) else answer
