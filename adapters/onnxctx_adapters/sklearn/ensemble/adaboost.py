"""Exporters for AdaBoost, around any estimator."""

from typing import Any

import numpy as np
from sklearn.ensemble import AdaBoostClassifier, AdaBoostRegressor

from onnxctx import Frame, Value, call, exports, op
from onnxctx.extend import Chunked, add_up, filled, labels_at, lookup, size_of, take, take_label
from onnxctx.extend.links import softmax
from onnxctx.extend.trees import leaf_values, sum_leaves
from onnxctx_adapters.sklearn.derived import log_probabilities
from onnxctx_adapters.sklearn.tree import are_plain_trees, read

exports(AdaBoostClassifier, "predict_log_proba")(log_probabilities)


def _predictions(boost: Any, x: Frame) -> list[Value]:
    x = x.as_array()
    return [call(member, "predict", x, step=f"estimators_[{i}]") for i, member in enumerate(boost.estimators_)]


@exports(AdaBoostClassifier, "decision_function")
def _weighted_votes(boost: Any, x: Frame) -> Value:
    count, members = boost.n_classes_, boost.estimators_
    if count == 1:
        return filled(x.like, [size_of(x.like), 1], np.zeros((), x.dtype))
    # With two classes, the votes for the first are the negative of those for the second, so one column is enough.
    chosen = np.eye(count, dtype=bool)[:, 1:] if count == 2 else np.eye(count, dtype=bool)
    ballots = [np.where(chosen, w, -1 / (count - 1) * w) for w in boost.estimator_weights_[: len(members)]]
    if are_plain_trees(members):
        votes = [own[tree.tree_.value[:, 0].argmax(axis=1)] for own, tree in zip(ballots, members, strict=True)]
        summed = sum_leaves(read(members, votes), x, in_order=len(np.unique(ballots)) < 2 * len(members) or count > 2)
    else:
        codes = (lookup(label, boost.classes_, np.arange(count), 0) for label in _predictions(boost, x))
        summed = add_up((take(own, code, axis=0) for own, code in zip(ballots, codes, strict=True)))
    weight: float = boost.estimator_weights_.sum()
    return summed[:, 0] / (weight / 2) if count == 2 else summed / weight


@exports(AdaBoostClassifier, "predict")
def _label(boost: Any, x: Frame) -> Value:
    if boost.n_classes_ == 1:
        return labels_at(boost.classes_, filled(x.like, [size_of(x.like)], 0))
    return take_label(boost.classes_, call(boost, "decision_function", x))


@exports(AdaBoostClassifier, "predict_proba")
def _probabilities(boost: Any, x: Frame) -> Value:
    if boost.n_classes_ == 1:
        return filled(x.like, [size_of(x.like), 1], 1.0)
    scores = call(boost, "decision_function", x)
    return softmax(scores[:, None] * [-0.5, 0.5] if scores.ndim == 1 else scores / (boost.n_classes_ - 1), axis=1)


@exports(AdaBoostRegressor, "predict")
def _weighted_median(boost: Any, x: Frame) -> Value:
    members = boost.estimators_
    answers = leaf_values(read(members), x) if are_plain_trees(members) else np.stack(_predictions(boost, x), axis=1)
    order = Chunked(lambda rows: op.TopK(rows, [len(members)], largest=0)[1], len(members), needs_rows=True)(answers)
    reached = take(boost.estimator_weights_, order).cumsum(axis=1)
    median = np.argmax(reached >= 0.5 * reached[:, -1:], axis=1, keepdims=True)
    return np.take_along_axis(answers, np.take_along_axis(order, median, axis=1), axis=1)[:, 0]
