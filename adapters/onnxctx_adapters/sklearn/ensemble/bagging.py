"""Exporters for bagging, around any estimator."""

from functools import reduce
from typing import Any

import numpy as np
from sklearn.ensemble import BaggingClassifier, BaggingRegressor

from onnxctx import Frame, Value, call, exports
from onnxctx.extend import add_up, take
from onnxctx.extend.links import among_all_columns, vector_if_single
from onnxctx.extend.trees import sum_leaves
from onnxctx_adapters.sklearn.derived import likeliest, log_probabilities
from onnxctx_adapters.sklearn.tree import are_plain_trees, read

exports(BaggingClassifier, "predict")(likeliest)


def _answers(bag: Any, method: str, x: Frame) -> list[Value]:
    x, members = x.as_array(), zip(bag.estimators_, bag.estimators_features_, strict=True)
    return [call(member, method, x.select(seen), step=f"estimators_[{i}]") for i, (member, seen) in enumerate(members)]


def _all_classes(bag: Any, member: Any, columns: Value, absent: float) -> Value:
    """Widen a member's scores to all classes, with ``absent`` for those that its bootstrap sample lacked."""
    return among_all_columns(columns, member.classes_, bag.n_classes_, absent)


@exports(BaggingClassifier, "predict_proba")
def _mean_shares(bag: Any, x: Frame) -> Value:
    if are_plain_trees(bag.estimators_):
        shares: list[Any] = [_all_classes(bag, tree, tree.tree_.value[:, 0], 0) for tree in bag.estimators_]
        votes = [sum_leaves(read(bag.estimators_, shares, bag.estimators_features_), x, in_order=True)]
    elif hasattr(bag.estimators_[0], "predict_proba"):
        answers = zip(bag.estimators_, _answers(bag, "predict_proba", x), strict=True)
        votes = [_all_classes(bag, member, own, 0).astype(np.float64) for member, own in answers]
    else:
        votes = [take(np.eye(bag.n_classes_), label, axis=0) for label in _answers(bag, "predict", x)]
    return add_up(votes) / int(bag.n_estimators)


@exports(BaggingClassifier, "predict_log_proba")
def _log_mean_shares(bag: Any, x: Frame) -> Value | list[Value]:
    if are_plain_trees(bag.estimators_) or not hasattr(bag.estimator_, "predict_log_proba"):
        return log_probabilities(bag, x)
    answers = zip(bag.estimators_, _answers(bag, "predict_log_proba", x), strict=True)
    logs = [_all_classes(bag, member, own, -np.inf).astype(np.float64) for member, own in answers]
    return reduce(lambda a, b: np.logaddexp(a, b), logs) - float(np.log(bag.n_estimators))


@exports(BaggingClassifier, "decision_function")
def _mean_decision(bag: Any, x: Frame) -> Value:
    return add_up(_answers(bag, "decision_function", x)) / int(bag.n_estimators)


@exports(BaggingRegressor, "predict")
def _mean(bag: Any, x: Frame) -> Value:
    if not are_plain_trees(bag.estimators_):
        return add_up(_answers(bag, "predict", x)) / int(bag.n_estimators)
    total = sum_leaves(read(bag.estimators_, features=bag.estimators_features_), x)
    return vector_if_single(total / bag.n_estimators)
