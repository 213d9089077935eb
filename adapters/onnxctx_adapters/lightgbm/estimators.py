"""Exporters for LightGBM's scikit-learn estimators."""

from __future__ import annotations

from typing import Any

import numpy as np
from lightgbm import LGBMClassifier, LGBMModel

from onnxctx import Frame, UnsupportedError, Value, call, exports
from onnxctx.extend import take_label
from onnxctx.extend.links import both_classes, vector_if_single


def _booster(model: Any) -> Any:
    if str(model.get_params().get("pred_early_stop")).lower() in ("true", "+"):
        raise UnsupportedError("pred_early_stop leaves out trees row by row. Turn it off with set_params.")
    return model.booster_


@exports(LGBMModel, "predict")
def _predict(model: Any, x: Frame) -> Value:
    return call(_booster(model), "predict", x)


@exports(LGBMClassifier, "decision_function")
def _scores(model: Any, x: Frame) -> Value:
    return vector_if_single(call(_booster(model), "raw_score", x))


@exports(LGBMClassifier, "predict_proba")
def _probabilities(model: Any, x: Frame) -> Value:
    shares = _predict(model, x)
    return both_classes(shares) if shares.ndim == 1 and not callable(model.objective_) else shares


@exports(LGBMClassifier, "predict")
def _label(model: Any, x: Frame) -> Value:
    if callable(model.objective_):  # LightGBM knows no link for a custom objective, and both methods give the scores
        return call(model, "predict_proba", x)
    return take_label(np.asarray(model.classes_), call(model, "predict_proba", x))
