"""Exporters for ``GradientBoosting`` and ``HistGradientBoosting``."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)

from onnxctx import Frame, UnsupportedError, Value, call, exports
from onnxctx.extend import take_label
from onnxctx.extend.links import both_classes, expit, one_against_rest, softmax, vector_if_single
from onnxctx.extend.trees import Trees, category_codes, sum_leaves
from onnxctx.extend.trees.description import bits_set
from onnxctx_adapters.sklearn.derived import log_probabilities
from onnxctx_adapters.sklearn.tree import leaf_nodes, read

_CLASSIFIERS = (GradientBoostingClassifier, HistGradientBoostingClassifier)
_INVERSE_LINKS: dict[str, Callable[[Value], Value]] = {
    "IdentityLink": lambda raw: raw,
    "LogLink": np.exp,
    "LogitLink": expit,
    "HalfLogitLink": lambda raw: expit(2 * raw),
    "MultinomialLogit": lambda raw: softmax(raw, axis=1),
}

exports(GradientBoostingClassifier, "predict_log_proba")(log_probabilities)


def _inverse_link(model: Any, raw: Value) -> Value:
    name = type(model._loss.link).__name__
    if name not in _INVERSE_LINKS:
        raise UnsupportedError(f"its loss has the custom link {name}. Use one of scikit-learn's losses.")
    return _INVERSE_LINKS[name](raw)


@exports(GradientBoostingRegressor, "predict")
@exports(GradientBoostingClassifier, "decision_function")
def _stages(model: Any, x: Frame) -> Value:
    trees, (rounds, outputs) = read(model.estimators_.ravel()), model.estimators_.shape
    trees = replace(
        trees,
        values=model.learning_rate * trees.values,
        nan_left=np.zeros_like(trees.nan_left),  # The estimator rejects NaN, so its direction does not matter.
        target=np.tile(np.arange(outputs), rounds),
    )
    init = model.init_
    random = getattr(init, "strategy", None) == "stratified"
    if isinstance(init, str) or (type(init) in (DummyClassifier, DummyRegressor) and not random):
        start = model._raw_predict_init(np.zeros((1, model.n_features_in_), np.float32))
        return vector_if_single(sum_leaves(trees.after(start), x))
    return vector_if_single(_initial_scores(model, x.astype(np.float32)) + sum_leaves(trees, x))


@exports((GradientBoostingClassifier, GradientBoostingRegressor), "apply")
def _leaves(model: Any, x: Frame) -> Value:
    leaves = leaf_nodes(model, model.estimators_.ravel(), x).astype(np.float64)
    return leaves if isinstance(model, GradientBoostingRegressor) else leaves.reshape(-1, *model.estimators_.shape)


def _initial_scores(model: Any, x: Frame) -> Value:
    if isinstance(model, GradientBoostingRegressor):
        return call(model.init_, "predict", x, step="init_").astype(np.float64).reshape(-1, 1)
    tiny = np.finfo(np.float64).eps
    shares = np.clip(call(model.init_, "predict_proba", x, step="init_").astype(np.float64), tiny, 1 - tiny)
    if model.n_classes_ > 2:
        return np.log(shares) - np.log(shares).mean(axis=1, keepdims=True)
    logit = np.log(shares[:, 1:] / (1 - shares[:, 1:]))
    return logit / 2 if model.loss == "exponential" else logit


@exports(GradientBoostingClassifier, "predict")
def _label_from_zero_up(model: Any, x: Frame) -> Value:
    return take_label(model.classes_, call(model, "decision_function", x), from_zero=True)


@exports(_CLASSIFIERS, "predict_proba")
def _probabilities(model: Any, x: Frame) -> Value:
    by_histogram = isinstance(model, HistGradientBoostingClassifier)
    scores = _histogram_scores(model, x) if by_histogram else call(model, "decision_function", x)
    if scores.ndim == 2:
        return _inverse_link(model, scores)
    if type(model._loss.link).__name__ == "LogitLink":
        return one_against_rest(scores)
    return both_classes(_inverse_link(model, scores))


def _read_histogram_trees(model: Any) -> Trees:
    predictors = [predictor for stage in model._predictors for predictor in stage]
    counts = [len(predictor.nodes) for predictor in predictors]
    # Joining structured arrays as bytes is many times quicker.
    nodes = np.frombuffer(b"".join(predictor.nodes.tobytes() for predictor in predictors), predictors[0].nodes.dtype)
    by_set = (nodes["is_categorical"] != 0) & (nodes["is_leaf"] == 0)
    sets = [p.raw_left_cat_bitsets for p in predictors]
    first_set = np.repeat(np.cumsum([0, *map(len, sets)])[:-1], counts)
    words = np.concatenate(sets)[first_set[by_set] + nodes["bitset_idx"][by_set]]
    return Trees.from_nodes(
        counts,
        nodes["feature_idx"],
        np.where(by_set, np.nan, nodes["num_threshold"]),
        nodes["missing_go_to_left"],
        nodes["left"],
        nodes["right"],
        values=nodes["value"],
        reads=np.float64,
        cover=nodes["count"],
        target=np.arange(len(predictors)) % model.n_trees_per_iteration_,
        members=bits_set(words, np.full(len(words), words.shape[1]), np.flatnonzero(by_set)),
    )


def _codes_then_numbers(model: Any, x: Frame) -> Frame:
    """Put the codes of the categorical columns ahead of the numeric ones, as the model's own preprocessor does."""
    if x.names is not None and hasattr(model, "feature_names_in_"):
        x = x.select(x.positions(list(model.feature_names_in_)))
    learned = model._preprocessor.named_transformers_["encoder"].categories_
    columns = zip(x.select(model.is_categorical_).columns(), learned, strict=True)
    codes = [category_codes(column, categories) for column, categories in columns]
    return Frame.concat([*codes, x.select(~model.is_categorical_)], "pandas")


@exports((HistGradientBoostingClassifier, HistGradientBoostingRegressor), "_raw_predict")
def _histogram_stages(model: Any, x: Frame) -> Value:
    x = x if model.is_categorical_ is None else _codes_then_numbers(model, x)
    return sum_leaves(_read_histogram_trees(model).after(model._baseline_prediction), x)


@exports(HistGradientBoostingClassifier, "decision_function")
def _histogram_scores(model: Any, x: Frame) -> Value:
    return vector_if_single(call(model, "_raw_predict", x))


@exports(HistGradientBoostingClassifier, "predict")
def _label(model: Any, x: Frame) -> Value:
    return take_label(model.classes_, _histogram_scores(model, x))


@exports(HistGradientBoostingRegressor, "predict")
def _expected_value(model: Any, x: Frame) -> Value:
    return _inverse_link(model, _histogram_scores(model, x))
