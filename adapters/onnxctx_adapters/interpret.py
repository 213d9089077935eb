"""Exporters for interpret's explainable boosting machines, which add up one table entry for each term."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor
from interpret.glassbox._ebm._ebm import EBMModel
from interpret.privacy import DPExplainableBoostingClassifier, DPExplainableBoostingRegressor

from onnxctx import Frame, UnsupportedError, Value, call, exports
from onnxctx.extend import Array, add_up, once, require_all, take, take_label, validation
from onnxctx.extend.links import both_classes, expit, softmax
from onnxctx_adapters.sklearn.base import require_fitted

_CLASSIFIERS = (ExplainableBoostingClassifier, DPExplainableBoostingClassifier)
_REGRESSORS = (ExplainableBoostingRegressor, DPExplainableBoostingRegressor)
_INVERSE_LINKS: dict[str, Callable[[Value], Value]] = {
    "identity": lambda scores: scores,
    "log": np.exp,
    "logit": lambda scores: both_classes(expit(scores)),
    "mlogit": lambda scores: softmax(scores, axis=1),
    "vlogit": expit,
}


@validation("interpret")
def _require_fitted(ebm: Any, method: str, x: Frame) -> None:
    require_fitted(ebm)


def _positions(ebm: Any, x: Frame) -> list[int]:
    """Where each feature is: by name if all the names are there, else in order."""
    fitted, names = ebm.feature_names_in_, {str(name): place for place, name in enumerate(x.names or ())}
    if all(name in names for name in fitted):
        return [names[name] for name in fitted]
    x.check_width(len(fitted))
    return list(range(x.width))


def _numeric_categories(bins: dict[str, int], kind: str) -> dict[Any, int]:
    """The library keeps categories as text, and spells a whole number without a point."""
    numbers = {}
    for text, code in bins.items():
        with contextlib.suppress(ValueError):
            number = float(text) + 0.0 if kind == "f" else int(text)
            if str(number).removesuffix(".0") == text and text != "nan":
                numbers[number] = code
    return numbers


def _bin_numbers(column: Frame, bins: Array | dict[str, int]) -> Value:
    """Bin 0 holds the missing values, and the last one the unseen categories."""
    if isinstance(bins, dict):
        known = bins if column.dtype.kind == "O" else _numeric_categories(bins, column.dtype.kind)
        return column.encode([*known, np.nan], [*known.values(), 0], max(bins.values(), default=0) + 1)[:, 0]
    column = column.astype(np.float64)
    column.note_thresholds(0, bins)
    values = column.value()
    return np.where(np.isnan(values), 0, np.searchsorted(bins, values, "right") + 1)


def _term_bins(ebm: Any, x: Frame) -> list[Value]:
    """For each term, the row's cell in its flattened table. Pairs may have coarser bins than single features."""
    positions = _positions(ebm, x)

    @cache
    def binned(feature: int, level: int) -> Value:
        return _bin_numbers(x.column(positions[feature]), ebm.bins_[feature][level - 1])

    cells = []
    for features, table in zip(ebm.term_features_, ebm.term_scores_, strict=True):
        cell, *others = (binned(feature, min(len(ebm.bins_[feature]), len(features))) for feature in features)
        for size, other in zip(table.shape[1:], others, strict=False):
            cell = cell * size + other
        cells.append(cell)
    return cells


def _terms(ebm: Any, x: Frame, tables: list[Array]) -> list[Value]:
    terms = zip(once(x, (id(ebm), x), lambda: _term_bins(ebm, x)), ebm.term_features_, tables, strict=True)
    return [take(table.reshape(-1, *table.shape[len(own) :]), cell, axis=0) for cell, own, table in terms]


@exports(EBMModel, "eval_terms")
def _contributions(ebm: Any, x: Frame) -> Value:
    return np.stack(_terms(ebm, x, ebm.term_scores_), axis=1)


@exports(_CLASSIFIERS, "decision_function")
def _scores(ebm: Any, x: Frame, *, init_score: Any = None) -> Value:
    if not isinstance(init_score, Value | None):
        raise UnsupportedError("init_score can be exported only as scores that are computed from the rows.")
    if init_score is not None:
        require_all(np.isfinite(init_score), "init_score is missing or infinite")
    start = ebm.intercept_ if init_score is None else init_score + ebm.intercept_
    return add_up([start, *_terms(ebm, x, ebm.term_scores_)])


@exports(EBMModel, "predict_with_uncertainty")
def _across_bags(ebm: Any, x: Frame) -> Value:
    terms = _terms(ebm, x, [np.moveaxis(table, 0, -1) for table in ebm.bagged_scores_])
    scores = add_up([ebm.bagged_intercept_, *terms])
    return np.column_stack([scores.mean(axis=1), scores.std(axis=1)])


def _linked(ebm: Any, scores: Value) -> Value:
    if ebm.link_ not in _INVERSE_LINKS:
        raise UnsupportedError(f"its link is {ebm.link_!r}, and those that are exported are {list(_INVERSE_LINKS)}.")
    return _INVERSE_LINKS[ebm.link_](scores)


@exports(_CLASSIFIERS, "predict_proba")
def _probabilities(ebm: Any, x: Frame, **options: Any) -> Value:
    return _linked(ebm, call(ebm, "decision_function", x, **options))


@exports(_CLASSIFIERS, "predict")
def _label(ebm: Any, x: Frame, **options: Any) -> Value:
    return take_label(ebm.classes_, call(ebm, "decision_function", x, **options))


@exports(_REGRESSORS, "predict")
def _mean(ebm: Any, x: Frame, *, init_score: Any = None) -> Value:
    return _linked(ebm, _scores(ebm, x, init_score=init_score))
