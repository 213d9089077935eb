"""Exporters for XGBoost's scikit-learn estimators."""

from __future__ import annotations

from typing import Any

import numpy as np
from xgboost import XGBClassifier, XGBModel, XGBRanker

from onnxctx import Frame, Value, exports
from onnxctx.extend import take_label
from onnxctx.extend.links import both_classes, softmax
from onnxctx_adapters.xgboost.booster import Scorer


def _scorer(model: Any, x: Frame, iteration_range: Any, *, in_place: bool) -> Scorer:
    if isinstance(model, XGBRanker) and x.container == "pandas" and x.names and "qid" in x.names:
        x = x.select([name != "qid" for name in x.names])
    if iteration_range is None or iteration_range[1] == 0:
        iteration_range = 0, model.best_iteration + 1 if hasattr(model, "best_iteration") else 0
    missing = np.nan if model.missing is None else model.missing
    return Scorer.of(model.get_booster(), x, iteration_range, missing=missing, in_place=in_place)


@exports((XGBModel, XGBRanker), "predict")
def _predict(
    model: Any,
    x: Frame,
    *,
    output_margin: bool = False,
    validate_features: bool = True,
    base_margin: Any = None,
    iteration_range: tuple[int, int] | None = None,
) -> Value:
    scorer = _scorer(model, x, iteration_range, in_place=model.booster != "gblinear")
    return scorer.predict(output_margin=output_margin, base_margin=base_margin)


@exports((XGBModel, XGBRanker), "apply")
def _leaves(model: Any, x: Frame, *, iteration_range: tuple[int, int] | None = None) -> Value:
    return _scorer(model, x, iteration_range, in_place=False).leaves()


@exports(XGBClassifier, "predict_proba")
def _probabilities(model: Any, x: Frame, **options: Any) -> Value:
    if model.objective == "multi:softmax":
        return softmax(_predict(model, x, output_margin=True, **options), axis=1)
    shares = _predict(model, x, **options)
    return both_classes(shares) if shares.ndim == 1 else shares


@exports(XGBClassifier, "predict")
def _label(model: Any, x: Frame, **options: Any) -> Value:
    shares = _predict(model, x, **options)
    if options.get("output_margin"):
        return shares
    if shares.ndim == 1 and model.objective == "multi:softmax":
        return shares.astype(np.int32)
    if shares.ndim == 2 and model.n_classes_ == 2:
        return (shares > 0.5).astype(np.float64)
    # The second of [1 - p, p] is the larger just where p > 0.5.
    return take_label(np.arange(model.n_classes_), both_classes(shares) if shares.ndim == 1 else shares)
