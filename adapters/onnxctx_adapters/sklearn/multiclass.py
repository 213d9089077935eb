"""Exporters for one-vs-rest, one-vs-one and output codes."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier, OutputCodeClassifier, _ConstantPredictor

from onnxctx import Frame, Value, call, exports
from onnxctx.extend import filled, labels_at, size_of, take_label
from onnxctx.extend.links import both_classes
from onnxctx_adapters.sklearn.base import as_numbers, check_columns


def _confidence(member: Any, x: Frame) -> Value:
    """How strongly a member favours the second of its two classes."""
    if is_regressor(member):
        return call(member, "predict", x)
    if hasattr(member, "decision_function"):
        return call(member, "decision_function", x).ravel()
    return call(member, "predict_proba", x)[:, 1]


def _undecided(member: Any) -> float:
    return 0.0 if hasattr(member, "decision_function") and is_classifier(member) else 0.5


def _confidences(model: Any, x: Frame) -> Value:
    return np.column_stack([_confidence(member, x) for member in model.estimators_])


@exports(_ConstantPredictor, "predict", "decision_function")
def _only_label(member: Any, x: Frame) -> Value:
    return filled(x.like, [size_of(x.like)], member.y_[0])


@exports(_ConstantPredictor, "predict_proba")
def _certainty(member: Any, x: Frame) -> Value:
    return both_classes(call(member, "predict", x).astype(float))


@exports(OneVsRestClassifier, "predict")
def _against_rest(model: OneVsRestClassifier, x: Frame) -> Value:
    scores = _confidences(model, x)
    if model.label_binarizer_.y_type_ == "multiclass":
        return take_label(model.classes_, scores if scores.dtype.kind == "f" else scores.astype(float))
    chosen = (scores > _undecided(model.estimators_[0])).astype(np.int64)
    return chosen if model.multilabel_ else labels_at(model.classes_[[0, -1]], chosen[:, -1])


@exports(OneVsRestClassifier, "predict_proba")
def _shares(model: OneVsRestClassifier, x: Frame) -> Value:
    shares: Value = np.column_stack([call(member, "predict_proba", x)[:, 1] for member in model.estimators_])
    shares = both_classes(shares[:, 0]) if shares.width == 1 else shares
    if model.multilabel_:
        return shares
    total = shares.sum(axis=1, keepdims=True)
    return shares / np.where(total == 0, 1, total)


@exports(OneVsRestClassifier, "decision_function")
def _margins(model: OneVsRestClassifier, x: Frame) -> Value:
    margins = [call(member, "decision_function", x) for member in model.estimators_]
    return margins[0] if len(margins) == 1 else np.column_stack(margins)


@exports(OneVsOneClassifier, "predict")
def _champion(model: OneVsOneClassifier, x: Frame) -> Value:
    scores = call(model, "decision_function", x)
    if scores.ndim == 2:
        return take_label(model.classes_, scores)
    return labels_at(model.classes_, (scores > _undecided(model.estimators_[0])).astype(np.int64))


@exports(OneVsOneClassifier, "decision_function")
def _tournament(model: OneVsOneClassifier, x: Frame) -> Value:
    check_columns(model, x)
    x, columns = as_numbers(x), model.pairwise_indices_
    games = [(member, x if columns is None else x.select(columns[k])) for k, member in enumerate(model.estimators_)]
    winners: Value = np.column_stack([call(member, "predict", given) for member, given in games])
    confidences: Value = np.column_stack([_confidence(member, given) for member, given in games])
    # Each class gets a column that lists the pairs it belongs to, in order, and whether it is first or second in each.
    entries = np.argsort(np.column_stack(np.triu_indices(model.n_classes_, 1)).ravel(), kind="stable")
    played, side = np.divmod(entries.reshape(model.n_classes_, -1).T, 2)
    votes = (winners[:, played] == side).astype(float).sum(axis=1)
    # A cumulative sum rounds as scikit-learn's loop does, and the rounding decides ties.
    margin = (confidences.astype(float)[:, played] * (2.0 * side - 1)).cumsum(axis=1)[:, -1]
    scores = votes + margin / (3 * (abs(margin) + 1))
    return scores[:, 1] if model.n_classes_ == 2 else scores


@exports(OutputCodeClassifier, "predict")
def _nearest_code(model: OutputCodeClassifier, x: Frame) -> Value:
    word, book = _confidences(model, x).astype(float), model.code_book_.astype(float)
    distances = (word * word).sum(axis=1, keepdims=True) + word @ (-2 * book.T) + (book * book).sum(axis=1)
    return take_label(model.classes_, -distances)
