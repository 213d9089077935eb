"""Exporters for XGBoost's scikit-learn estimators."""

from __future__ import annotations

from typing import Any

import numpy as np
from xgboost import XGBClassifier, XGBModel, XGBRanker

from onnxctx import Frame, Value, exports
from onnxctx.extend import once, take_label
from onnxctx.extend.links import both_classes, softmax
from onnxctx_adapters.xgboost.booster import Margins, margins


def _margins(model: Any, x: Frame) -> Margins:
    rounds = model.best_iteration + 1 if hasattr(model, "best_iteration") else None
    missing = np.nan if model.missing is None else model.missing
    options = {"rounds": rounds, "missing": missing, "in_place": model.booster != "gblinear"}
    return once(x, (Margins, id(model), x), lambda: margins(model.get_booster(), x, **options))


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
    return take_label(np.arange(model.n_classes_), both_classes(shares) if shares.ndim == 1 else shares)
