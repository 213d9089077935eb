"""Exporters for XGBoost's scikit-learn estimators."""

from __future__ import annotations

from typing import Any

import numpy as np
from xgboost import XGBClassifier, XGBModel, XGBRanker

from onnxctx import Frame, exports
from onnxctx.array import Value
from onnxctx.array.linear import first_highest
from onnxctx.array.special import softmax
from onnxctx.extend.links import both_classes
from onnxctx_adapters.xgboost.booster import Margins, margins


def _margins(model: Any, x: Frame) -> Margins:
    key = Margins, id(model), x
    if key not in x.export.answers:
        rounds = model.best_iteration + 1 if hasattr(model, "best_iteration") else None
        missing = np.nan if model.missing is None else model.missing
        in_place = model.booster != "gblinear"
        x.export.answers[key] = margins(model.get_booster(), x, rounds=rounds, missing=missing, in_place=in_place)
    found: Margins = x.export.answers[key]
    return found


@exports(XGBModel, "predict")
def _predict(model: Any, x: Frame) -> Value:
    return _margins(model, x).linked


@exports(XGBRanker, "predict")
def _relevance(model: Any, x: Frame) -> Value:
    if x.container == "pandas" and x.names and "qid" in x.names:
        x = x.select([name != "qid" for name in x.names])
    return _predict(model, x)


@exports(XGBClassifier, "predict_proba")
def _probabilities(model: Any, x: Frame) -> Value:
    if model.objective == "multi:softmax":
        return softmax(_margins(model, x).values, axis=1)
    shares = _predict(model, x)
    return both_classes(shares) if shares.ndim == 1 else shares


@exports(XGBClassifier, "predict")
def _label(model: Any, x: Frame) -> Value:
    shares = _predict(model, x)
    if shares.ndim == 1 and model.objective == "multi:softmax":
        return shares.astype(np.int32)
    if shares.ndim == 2 and model.n_classes_ == 2:
        return (shares > 0.5).astype(np.float64)
    # The second of [1 - p, p] is the larger just where p > 0.5.
    return first_highest(both_classes(shares) if shares.ndim == 1 else shares)
