"""Exporters for ``IsolationForest``."""

from typing import Any

import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.ensemble._iforest import _average_path_length

from onnxctx import Frame, Value, call, exports
from onnxctx.extend.links import inlier_labels
from onnxctx.extend.trees import sum_leaves
from onnxctx_adapters.sklearn.derived import scores_less_offset
from onnxctx_adapters.sklearn.tree import read

exports(IsolationForest, "decision_function")(scores_less_offset)


@exports(IsolationForest, "path_length")
def _path_length(forest: Any, x: Frame) -> Value:
    lengths = zip(forest._decision_path_lengths, forest._average_path_length_per_tree, strict=True)
    features = forest.estimators_features_ if forest._max_features != forest.n_features_in_ else None
    trees = read(forest.estimators_, [depth + rest - 1.0 for depth, rest in lengths], features)
    return sum_leaves(trees, x, in_order=True)[:, 0]


def _score(forest: Any, length: Any) -> Value:
    usual = len(forest.estimators_) * _average_path_length([forest._max_samples])[0]
    result: Value = -(2.0 ** (-length / usual if usual else 0 * length - 1))
    return result


@exports(IsolationForest, "score_samples")
def _normality(forest: Any, x: Frame) -> Value:
    return _score(forest, call(forest, "path_length", x))


@exports(IsolationForest, "predict")
def _inlier(forest: Any, x: Frame) -> Value:
    # The offset is often exactly one training row's score, which a runtime's Pow may miss in the last bit. Path lengths
    # are exact, so we search for the shortest one that counts as an inlier, and compare with that.
    low, high = -1, int(np.array(np.finfo(float).max).view(np.int64))
    while high - low > 1:
        middle = (low + high) // 2
        outlier = _score(forest, np.array([middle]).view(np.float64))[0] < forest.offset_
        low, high = (middle, high) if outlier else (low, middle)
    shortest = np.array(high).view(np.float64)
    return inlier_labels(call(forest, "path_length", x) >= shortest)
