"""Exporters for ``sklearn.tree``, and the reader that the ensembles share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.tree import (
    BaseDecisionTree,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)

from onnxctx import Frame, call, exports
from onnxctx.array import Symbolic, Value, take_label
from onnxctx.graph.types import Array
from onnxctx_adapters.trees import Trees, total

_PLAIN = (DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier, ExtraTreeRegressor)


def are_plain_trees(estimators: Sequence[Any]) -> bool:
    """Whether an ensemble's members can be read as one. A subclass may answer in its own way."""
    return all(type(estimator) in _PLAIN for estimator in estimators)


def read(
    estimators: Sequence[Any], values: Sequence[Array] | None = None, features: Sequence[Array] | None = None
) -> Trees:
    """Fitted trees, with their own values at each node unless given others. ``features`` are the columns each saw."""
    trees = [estimator.tree_ for estimator in estimators]
    feature = [tree.feature for tree in trees]
    if features is not None:
        feature = [np.take(seen, own, mode="clip") for seen, own in zip(features, feature, strict=True)]
    names = ("threshold", "missing_go_to_left", "children_left", "children_right")
    return Trees.from_nodes(
        [tree.node_count for tree in trees],
        np.concatenate(feature),
        *(np.concatenate([getattr(tree, name) for tree in trees]) for name in names),
        values=np.concatenate([tree.value for tree in trees] if values is None else values, dtype=np.float64),
        reads=np.float32,
    )


def per_output(model: Any, shares: Value) -> Symbolic:
    """A classifier's probabilities, from columns that give every output as many classes as the one with most."""
    if model.n_outputs_ == 1:
        return shares
    most = max(model.n_classes_)
    return [shares[:, output * most : output * most + count] for output, count in enumerate(model.n_classes_)]


@exports(BaseDecisionTree, "predict")
def _predict(tree: Any, x: Frame) -> Symbolic:
    if isinstance(tree, DecisionTreeClassifier):
        return likeliest(tree, x)
    values = total(read([tree]), x)
    return values[:, 0] if tree.n_outputs_ == 1 else values


@exports(DecisionTreeClassifier, "predict_proba")
def _shares(tree: Any, x: Frame) -> Symbolic:
    return per_output(tree, total(read([tree]), x))


def likeliest(model: Any, x: Frame) -> Symbolic:
    """The class with the highest probability, for each output."""
    shares = call(model, "predict_proba", x)
    if not isinstance(shares, list):
        return take_label(model.classes_, shares)
    dtype = model.classes_[0].dtype
    return np.stack([take_label(c.astype(dtype), own) for c, own in zip(model.classes_, shares, strict=True)], axis=1)


@exports(DecisionTreeClassifier, "predict_log_proba")
def log_shares(model: Any, x: Frame) -> Symbolic:
    shares = call(model, "predict_proba", x)
    return [np.log(own) for own in shares] if isinstance(shares, list) else np.log(shares)
