"""Exporters for random forests, extra trees and ``RandomTreesEmbedding``."""

from typing import Any

import numpy as np
from sklearn.ensemble import RandomTreesEmbedding
from sklearn.ensemble._forest import BaseForest, ForestClassifier, ForestRegressor

from onnxctx import Frame, Value, exports, op
from onnxctx.extend.links import vector_if_single
from onnxctx.extend.trees import leaf_numbers, sum_leaves
from onnxctx.extend.trees.description import starts_of, within_runs
from onnxctx_adapters.sklearn.derived import likeliest, log_probabilities
from onnxctx_adapters.sklearn.tree import leaf_nodes, per_output, read, visited_nodes, with_codes

exports(ForestClassifier, "predict")(likeliest)
exports(ForestClassifier, "predict_log_proba")(log_probabilities)


@exports(ForestClassifier, "predict_proba")
def _mean_shares(forest: Any, x: Frame) -> Value | list[Value]:
    shares = sum_leaves(read(forest.estimators_), with_codes(forest, x), in_order=True)
    return per_output(forest, shares / len(forest.estimators_))


@exports(ForestRegressor, "predict")
def _mean(forest: Any, x: Frame) -> Value:
    return vector_if_single(sum_leaves(read(forest.estimators_), with_codes(forest, x)) / len(forest.estimators_))


@exports(BaseForest, "apply")
def _leaves(forest: Any, x: Frame) -> Value:
    return leaf_nodes(forest, forest.estimators_, x)


@exports(BaseForest, "decision_path")
def _paths(forest: Any, x: Frame) -> tuple[Frame, Value]:
    starts = starts_of([tree.tree_.node_count for tree in forest.estimators_])
    return visited_nodes(forest.estimators_, _leaves(forest, x)), op.Identity(starts, ctx=x.ctx)


@exports(RandomTreesEmbedding, "transform")
def _one_hot_leaves(forest: Any, x: Frame) -> Frame:
    trees = read(forest.estimators_)
    counts = (trees.sizes + 1).tolist()
    codes, columns = leaf_numbers(trees, x, within_runs(counts)), []
    for position, (tree, known) in enumerate(zip(forest.estimators_, forest.one_hot_encoder_.categories_, strict=True)):
        levels = np.searchsorted(np.flatnonzero(tree.tree_.children_left < 0), known)
        columns.append(Frame.one_hot(codes[:, [position]], counts[position], levels))
    return Frame.concat(columns, "sparse" if forest.sparse_output else "array")
