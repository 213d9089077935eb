"""Exporters for ``sklearn.tree``, and the reader that the ensembles share."""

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

from onnxctx import Frame, Value, exports, op
from onnxctx.extend import Array, filled, size_of, take
from onnxctx.extend.links import vector_if_single
from onnxctx.extend.trees import Trees, category_codes, leaf_numbers, sum_leaves, with_columns
from onnxctx.extend.trees.description import bits_set, starts_of, within_runs
from onnxctx_adapters.sklearn.derived import likeliest, log_probabilities

_PLAIN = (DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier, ExtraTreeRegressor)
_BY_BITS, _BY_HASH = 1, 2


exports(DecisionTreeClassifier, "predict_log_proba")(log_probabilities)


def are_plain_trees(estimators: Sequence[Any]) -> bool:
    """Whether all members are stock trees, which can be exported together. A subclass may predict differently."""
    return all(type(tree) in _PLAIN and getattr(tree, "is_categorical_", None) is None for tree in estimators)


def read(
    estimators: Sequence[Any], values: Sequence[Array] | None = None, features: Sequence[Array] | None = None
) -> Trees:
    """Describe fitted trees. ``values`` replace their nodes' own, and ``features`` are the columns that each saw."""
    trees = [estimator.tree_ for estimator in estimators]

    def joined(name: str) -> Array:
        return np.asarray(np.concatenate([getattr(tree, name) for tree in trees]))

    feature, threshold, sets = joined("feature"), joined("threshold"), {}
    if getattr(estimators[0], "is_categorical_", None) is not None:
        kinds = joined("split_kind")
        threshold[kinds > 0] = np.nan
        counts = trees[0]._n_categories[np.maximum(feature, 0)]
        sets["members"] = _left_categories(kinds, joined("_left_cat_bitset"), counts)
    if features is not None:
        pairs = zip(features, trees, strict=True)
        feature = np.concatenate([np.take(seen, tree.feature, mode="clip") for seen, tree in pairs])
    return Trees.from_nodes(
        [tree.node_count for tree in trees],
        feature,
        threshold,
        *map(joined, ("missing_go_to_left", "children_left", "children_right")),
        values=np.concatenate([tree.value for tree in trees] if values is None else values, dtype=np.float64),
        reads=np.float32,
        cover=joined("weighted_n_node_samples"),
        **sets,
    )


def _left_categories(kinds: Array, words: Array, counts: Array) -> Array:
    """The nodes and the codes that they send left: by a bit set, or by the last bit of a seeded hash (lowbias32)."""
    listed, hashed = np.flatnonzero(kinds == _BY_BITS), np.flatnonzero(kinds == _BY_HASH)
    pairs = np.stack([np.repeat(hashed, counts[hashed]), within_runs(counts[hashed])])
    mixed = words[pairs[0], 0] ^ pairs[1].astype(np.uint32)
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B), (16, 1)):
        mixed = (mixed ^ mixed >> shift) * np.uint32(factor)
    return np.hstack([bits_set(words[listed], np.full(len(listed), words.shape[1]), listed), pairs[:, mixed & 1 == 1]])


def with_codes(model: Any, x: Frame) -> Frame:
    """Replace categorical columns by their codes. Trees and forests take such columns from scikit-learn 1.10 on."""
    if getattr(model, "_preprocessor", None) is None:
        return x
    learned = zip(np.flatnonzero(model.is_categorical_).tolist(), model._categorical_encoder.categories_, strict=True)
    return with_columns(x, {position: category_codes(x.column(position), own) for position, own in learned})


def per_output(model: Any, shares: Value) -> Value | list[Value]:
    """Split the probabilities by output. In ``shares``, each output is padded to the largest number of classes."""
    if model.n_outputs_ == 1:
        return shares
    most = max(model.n_classes_)
    return [shares[:, output * most : output * most + count] for output, count in enumerate(model.n_classes_)]


@exports(BaseDecisionTree, "predict")
def _predict(tree: Any, x: Frame) -> Value:
    if isinstance(tree, DecisionTreeClassifier):
        return likeliest(tree, x)
    return vector_if_single(sum_leaves(read([tree]), with_codes(tree, x)))


@exports(DecisionTreeClassifier, "predict_proba")
def _shares(tree: Any, x: Frame) -> Value | list[Value]:
    return per_output(tree, sum_leaves(read([tree]), with_codes(tree, x)))


def leaf_nodes(model: Any, members: Sequence[Any], x: Frame) -> Value:
    """The number of the node at which each row ends in each of a model's trees, ``[N, trees]``."""
    trees = read(members)
    return leaf_numbers(trees, with_codes(model, x), trees.leaf_nodes)


def visited_nodes(members: Sequence[Any], leaves: Value) -> Frame:
    """A sparse matrix with a column for each node of each tree, which is 1 on the path to each of the ``leaves``."""
    starts = starts_of([member.tree_.node_count for member in members])
    parent = np.arange(starts[-1])  # A root stands for its own parent.
    for start, tree in zip(starts, (member.tree_ for member in members), strict=False):
        splits = np.flatnonzero(tree.children_left > 0)
        parent[start + tree.children_left[splits]] = parent[start + tree.children_right[splits]] = start + splits
    steps = [np.arange(starts[-1])]
    for _ in range(max(member.tree_.max_depth for member in members)):
        steps.append(parent[steps[-1]])
    nodes = take(np.stack(steps, axis=1).astype(np.int32), leaves + starts[:-1], axis=0)
    nodes = nodes.reshape(-1, len(members) * len(steps))
    blank = filled(leaves, [size_of(leaves), int(starts[-1])], 0)
    return Frame.of(op.ScatterElements(blank, nodes, np.ones_like(nodes, np.int64), axis=1), sparse=True)


@exports(BaseDecisionTree, "apply")
def _leaf(tree: Any, x: Frame) -> Value:
    return leaf_nodes(tree, [tree], x)[:, 0]


@exports(BaseDecisionTree, "decision_path")
def _path(tree: Any, x: Frame) -> Frame:
    return visited_nodes([tree], leaf_nodes(tree, [tree], x))
