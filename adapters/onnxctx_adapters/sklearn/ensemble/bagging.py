"""Exporters for bagging, around any estimator."""

import operator
from functools import reduce
from typing import Any

import numpy as np
from sklearn.ensemble import BaggingClassifier, BaggingRegressor

from onnxctx import Frame, Value, call, exports
from onnxctx.extend.trees import sum_leaves
from onnxctx_adapters.sklearn.derived import likeliest, log_probabilities
from onnxctx_adapters.sklearn.tree import are_plain_trees, read

exports(BaggingClassifier, "predict")(likeliest)


def _answers(bag: Any, method: str, x: Frame) -> list[Value]:
    x, members = x.as_array(), zip(bag.estimators_, bag.estimators_features_, strict=True)
    return [call(member, method, x.select(seen), step=f"estimators_[{i}]") for i, (member, seen) in enumerate(members)]


def _all_classes(bag: Any, member: Any, columns: Value, absent: float) -> Value:
    """Widen a member's scores to all classes, with ``absent`` for those that its bootstrap sample lacked."""
    if len(member.classes_) == bag.n_classes_:
        return columns
    source = np.full(bag.n_classes_, len(member.classes_))
    source[member.classes_] = np.arange(len(member.classes_))
    known = columns[:, : len(member.classes_)]
    return np.concatenate([known, np.full_like(known[:, :1], absent)], axis=1)[:, source]


@exports(BaggingClassifier, "predict_proba")
def _mean_shares(bag: Any, x: Frame) -> Value:
    if are_plain_trees(bag.estimators_):
        shares: list[Any] = [_all_classes(bag, tree, tree.tree_.value[:, 0], 0) for tree in bag.estimators_]
        result: Value = (
            sum_leaves(read(bag.estimators_, shares, bag.estimators_features_), x, in_order=True) / bag.n_estimators
        )
        return result
    if hasattr(bag.estimators_[0], "predict_proba"):
        answers = zip(bag.estimators_, _answers(bag, "predict_proba", x), strict=True)
        votes = [_all_classes(bag, member, own, 0).astype(np.float64) for member, own in answers]
    else:
        votes = [np.take(np.eye(bag.n_classes_), label, axis=0) for label in _answers(bag, "predict", x)]
    answer: Value = reduce(operator.add, votes) / bag.n_estimators
    return answer


@exports(BaggingClassifier, "predict_log_proba")
def _log_mean_shares(bag: Any, x: Frame) -> Value | list[Value]:
    if are_plain_trees(bag.estimators_) or not hasattr(bag.estimator_, "predict_log_proba"):
        result: Value | list[Value] = log_probabilities(bag, x)
        return result
    answers = zip(bag.estimators_, _answers(bag, "predict_log_proba", x), strict=True)
    logs = [_all_classes(bag, member, own, -np.inf).astype(np.float64) for member, own in answers]
    answer: Value | list[Value] = reduce(lambda a, b: np.logaddexp(a, b), logs) - np.log(bag.n_estimators)
    return answer


@exports(BaggingClassifier, "decision_function")
def _mean_decision(bag: Any, x: Frame) -> Value:
    result: Value = reduce(operator.add, _answers(bag, "decision_function", x)) / bag.n_estimators
    return result


@exports(BaggingRegressor, "predict")
def _mean(bag: Any, x: Frame) -> Value:
    if not are_plain_trees(bag.estimators_):
        result: Value = reduce(operator.add, _answers(bag, "predict", x)) / bag.n_estimators
        return result
    mean = sum_leaves(read(bag.estimators_, features=bag.estimators_features_), x) / bag.n_estimators
    answer: Value = mean[:, 0] if mean.width == 1 else mean
    return answer
