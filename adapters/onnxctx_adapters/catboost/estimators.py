"""Exporters for CatBoost's classes, each with its own default kind of prediction."""

from __future__ import annotations

import json
from typing import Any

import numpy as np
from catboost import CatBoost, CatBoostClassifier, CatBoostRanker, CatBoostRegressor

from onnxctx import Frame, Value, call, exports
from onnxctx.extend import labels_at, take_label
from onnxctx.extend.links import both_classes, expit, log_shares, softmax, softplus, vector_if_single
from onnxctx_adapters.catboost.scores import loss_of

_MULTI_LABEL = ("MultiLogloss", "MultiCrossEntropy")


@exports((CatBoost, CatBoostRanker), "predict")
def _scores(model: Any, x: Frame) -> Value:
    return vector_if_single(_for_all_classes(model, call(model, "raw_score", x)))


def _for_all_classes(model: Any, raw: Value) -> Value:
    """With ``classes_count``, a class that training never met has no output of its own, and scores minus infinity."""
    settings = json.loads(model.get_metadata().get("class_params", "{}"))
    count = settings.get("classes_count", 0)
    if raw.width == 1 or count <= raw.width:
        return raw
    source = np.full(count, raw.width)
    source[np.array(settings["class_to_label"], int)] = np.arange(raw.width)
    return np.concatenate([raw, np.full_like(raw[:, :1], -np.inf)], axis=1)[:, source]


@exports(CatBoostRegressor, "predict")
def _expected_value(model: Any, x: Frame) -> Value:
    raw, kind = _scores(model, x), model._get_default_prediction_type()
    if kind == "RMSEWithUncertainty":
        return np.concatenate([raw[:, :1], np.exp(2 * raw[:, 1:])], axis=1)
    return np.exp(raw) if kind == "Exponent" else raw


def _is_one_of_many(model: Any) -> bool:
    return loss_of(model) not in (*_MULTI_LABEL, "MultiClassOneVsAll")


@exports(CatBoostClassifier, "predict_proba")
def _probabilities(model: Any, x: Frame) -> Value:
    raw = _scores(model, x)
    if raw.ndim == 1:
        return both_classes(expit(raw[:, None])[:, 0])
    return softmax(raw, axis=1) if _is_one_of_many(model) else expit(raw)


@exports(CatBoostClassifier, "predict_log_proba")
def _log_probabilities(model: Any, x: Frame) -> Value:
    raw = _scores(model, x)
    if raw.ndim == 1 or not _is_one_of_many(model):
        return -softplus(raw[:, None] * [1.0, -1.0] if raw.ndim == 1 else -raw)
    return log_shares(raw)


@exports(CatBoostClassifier, "predict")
def _label(model: Any, x: Frame) -> Value:
    raw = _scores(model, x)
    if raw.ndim == 2 and loss_of(model) not in _MULTI_LABEL:
        return take_label(model.classes_, raw)[:, None]
    with np.errstate(divide="ignore"):
        level = -np.log(1 / np.float64(model.get_probability_threshold()) - 1)
    chosen = (raw > level).astype(np.int64)
    return chosen if raw.ndim == 2 else labels_at(model.classes_ if len(model.classes_) else [0, 1], chosen)
