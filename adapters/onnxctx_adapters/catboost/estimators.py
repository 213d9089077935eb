"""Exporters for CatBoost's classes, each with its own default kind of prediction."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from catboost import CatBoost, CatBoostClassifier, CatBoostRanker, CatBoostRegressor

from onnxctx import Frame, UnsupportedError, Value, call, exports
from onnxctx.extend import labels_at, take_label
from onnxctx.extend.links import among_all_columns, both_classes, expit, log_shares, softmax, softplus, vector_if_single
from onnxctx_adapters.catboost.scores import loss_of

_MULTI_LABEL = ("MultiLogloss", "MultiCrossEntropy")


def _predicted(
    model: Any,
    x: Frame,
    *,
    prediction_type: str | None,
    ntree_start: int = 0,
    ntree_end: int = 0,
    thread_count: int = -1,
    verbose: Any = None,
) -> Value:
    raw = vector_if_single(_for_all_classes(model, call(model, "raw_score", x, start=ntree_start, end=ntree_end)))
    kind = prediction_type or model._get_default_prediction_type()
    if kind not in _PREDICTION_TYPES:
        raise UnsupportedError(f"prediction_type={kind!r} cannot be exported. Choose from {list(_PREDICTION_TYPES)}.")
    if kind == "Exponent" and raw.ndim == 2:
        raise UnsupportedError('CatBoost gives "Exponent" for one output only. Take np.exp of "RawFormulaVal".')
    return _PREDICTION_TYPES[kind](model, raw)


def _for_all_classes(model: Any, raw: Value) -> Value:
    """With ``classes_count``, a class that training never met has no output of its own, and scores minus infinity."""
    settings = json.loads(model.get_metadata().get("class_params", "{}"))
    count = settings.get("classes_count", 0)
    if raw.width == 1 or count <= raw.width:
        return raw
    return among_all_columns(raw, np.array(settings["class_to_label"], int), count, -np.inf)


def _is_one_of_many(model: Any) -> bool:
    return loss_of(model) not in (*_MULTI_LABEL, "MultiClassOneVsAll")


def _probabilities(model: Any, raw: Value) -> Value:
    if raw.ndim == 1:
        return both_classes(expit(raw[:, None])[:, 0])
    return softmax(raw, axis=1) if _is_one_of_many(model) else expit(raw)


def _log_probabilities(model: Any, raw: Value) -> Value:
    if raw.ndim == 1 or not _is_one_of_many(model):
        return -softplus(raw[:, None] * [1.0, -1.0] if raw.ndim == 1 else -raw)
    return log_shares(raw)


def _label(model: Any, raw: Value) -> Value:
    if raw.ndim == 2 and loss_of(model) not in _MULTI_LABEL:
        return take_label(model.classes_, raw)[:, None]
    with np.errstate(divide="ignore"):
        level = -np.log(1 / np.float64(model.get_probability_threshold()) - 1)
    chosen = (raw > level).astype(np.int64)
    return chosen if raw.ndim == 2 else labels_at(model.classes_ if len(model.classes_) else [0, 1], chosen)


_PREDICTION_TYPES: dict[str, Callable[[Any, Value], Value]] = {
    "RawFormulaVal": lambda _, raw: raw,
    "Exponent": lambda _, raw: np.exp(raw),
    "RMSEWithUncertainty": lambda _, raw: np.concatenate([raw[:, :1], np.exp(2 * raw[:, 1:])], axis=1),
    "Probability": _probabilities,
    "LogProbability": _log_probabilities,
    "Class": _label,
}
exports((CatBoost, CatBoostRanker), "predict")(partial(_predicted, prediction_type="RawFormulaVal"))
exports(CatBoostRegressor, "predict")(partial(_predicted, prediction_type=None))
exports(CatBoostClassifier, "predict")(partial(_predicted, prediction_type="Class"))
exports(CatBoostClassifier, "predict_proba")(partial(_predicted, prediction_type="Probability"))
exports(CatBoostClassifier, "predict_log_proba")(partial(_predicted, prediction_type="LogProbability"))
