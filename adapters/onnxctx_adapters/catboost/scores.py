"""A CatBoost model's raw scores: its columns, and its trees in the shared description."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from catboost import CatBoost, Pool

from onnxctx import Frame, InputError, UnsupportedError, Value, convention, exports
from onnxctx.extend import Array, once
from onnxctx.extend.trees import Trees, leaf_numbers, shap_values, sum_leaves
from onnxctx.extend.trees.columns import note_fitted_names
from onnxctx.extend.trees.description import starts_of, within_runs
from onnxctx_adapters.catboost.categories import from_sample
from onnxctx_adapters.catboost.dump import as_json
from onnxctx_adapters.catboost.statistics import statistics
from onnxctx_adapters.fitting import check_fitted

_CATEGORY = "cat_feature_value"


@dataclass(frozen=True)
class _Model:
    """A model's dump, its trees, and the columns that they read."""

    document: dict[str, Any]
    trees: Trees
    columns: Frame

    @staticmethod
    def of(model: Any, x: Frame) -> _Model:
        def read() -> _Model:
            _check_supported(model)
            document = as_json(model)
            columns, borders, nan_left = _columns(document, _in_fitted_order(model, document, x))
            nodes = _nested(document["trees"]) if "trees" in document else _symmetric(document["oblivious_trees"])
            return _Model(document, _trees(*nodes, borders, nan_left), columns)

        return once(x, (_Model, id(model), x), read)

    def between(self, start: int, end: int) -> Trees:
        """The trees from ``ntree_start`` to ``ntree_end``, where an end of 0 stands for the last."""
        count = len(self.trees)
        if not 0 <= start < (end or count) <= count:
            raise InputError(f"it has {count} trees, and the range from {start} to {end} does not fit in them.")
        return self.trees.between(start, end or count)


@exports(CatBoost, "raw_score")
def _raw_scores(model: Any, x: Frame, *, start: int = 0, end: int = 0) -> Value:
    """``[N, outputs]``. The bias belongs to the first tree."""
    read = _Model.of(model, x)
    summed, (scale, bias) = sum_leaves(read.between(start, end), read.columns), read.document["scale_and_bias"]
    summed = summed if scale == 1 else summed * scale
    return summed + np.array(bias, float) if np.any(bias) and not start else summed


@exports(CatBoost, "calc_leaf_indexes")
def _leaves(
    model: Any, x: Frame, *, ntree_start: int = 0, ntree_end: int = 0, thread_count: int = -1, verbose: Any = False
) -> Value:
    read = _Model.of(model, x)
    trees = read.between(ntree_start, ntree_end)
    numbers = within_runs(trees.sizes + 1)
    if "trees" in read.document:
        numbers = np.concatenate(list(map(_leaf_indexes, read.document["trees"][ntree_start : ntree_end or None])))
    return leaf_numbers(trees, read.columns, numbers).astype(np.uint32)


# CatBoost's methods take plain rows too, but this one needs a Pool. So traced code may make one.
convention(Pool, container=Pool)


@exports(CatBoost, "get_feature_importance")
def _shap_values(
    model: Any,
    x: Frame,
    *,
    type: Any = None,
    shap_mode: str = "Auto",
    thread_count: int = -1,
    verbose: Any = False,
) -> Value:
    """CatBoost counts each combination of features as one, and then shares its value equally among the features."""
    if getattr(type, "name", type) != "ShapValues":
        raise UnsupportedError('of its feature importances, only type="ShapValues" can be exported.')
    read, width = _Model.of(model, x), len(model.feature_names_)
    (scale, bias), combinations = read.document["scale_and_bias"], _combinations(read.document["features_info"])
    if scale != 1:
        raise UnsupportedError("CatBoost has no SHAP values for a model with a scale. Set it to 1.")
    distinct = {own: number for number, own in enumerate(dict.fromkeys(combinations))}
    features = np.array([distinct[own] for own in combinations], np.int64)[read.trees.feature]
    values = shap_values(_with_cover(read), read.columns, features=features, count=len(distinct))
    shares = np.zeros((len(distinct) + 1, width + 1))
    shares[-1, -1] = 1
    for own, number in distinct.items():
        shares[number, list(own)] = 1 / len(own)
    shared: Value = values @ shares + np.eye(1, width + 1, width) * np.reshape(bias or 0, (-1, 1))
    return shared[:, 0] if shared.shape[1] == 1 else shared


def _combinations(info: dict[str, Any]) -> list[frozenset[int]]:
    """For each of the columns from ``_columns``, the features that get its SHAP value.

    A statistic of categories and splits together counts for the categories alone.
    """
    floats, listed = info.get("float_features", []), info.get("categorical_features", [])
    position = {own["feature_index"]: own["flat_feature_index"] for own in listed}
    singles = [own for own in floats if own["borders"]] + [own for own in listed for _ in own.get("values") or ()]
    combined = [
        frozenset(position[e["cat_feature_index"]] for e in own["elements"] if e["combination_element"] == _CATEGORY)
        for own in info.get("ctrs", [])
    ]
    return [frozenset([own["flat_feature_index"]]) for own in singles] + combined


def _with_cover(read: _Model) -> Trees:
    """The trees with the weight at each split, which is the sum over the leaves below it."""
    if "trees" in read.document:
        raise UnsupportedError(
            "CatBoost's SHAP values for trees that are not symmetric do not add up to its predictions. "
            'Fit with grow_policy="SymmetricTree".'
        )
    trees = read.trees
    weights = np.concatenate([own.get("leaf_weights") or [] for own in read.document["oblivious_trees"]])
    if len(weights) != len(trees.values) or trees.values[weights == 0].any():
        raise UnsupportedError(
            "some of its leaves have a value and no training weight, so CatBoost weighs them by the rows that it is "
            "asked about. Its SHAP values then depend on the batch."
        )
    children, cover = trees.children, np.zeros((2, len(trees.feature)))
    while not np.array_equal(cover, higher := np.append(cover.sum(axis=0), weights[::-1])[children]):
        cover = higher
    return replace(trees, cover=cover)


def _check_supported(model: Any) -> None:
    check_fitted(model.is_fitted())
    unsupported = {"text": model.get_text_feature_indices(), "embedding": model.get_embedding_feature_indices()}
    for kind, positions in unsupported.items():
        if positions:
            raise UnsupportedError(
                f"it has the {kind} features {[model.feature_names_[position] for position in positions]}, which only "
                "CatBoost can compute. Turn them into numbers in an earlier step of a pipeline."
            )


def loss_of(model: Any) -> str:
    """The objective's name. A sum of models keeps it apart from its empty parameters, and may have none."""
    metadata = model.get_metadata()
    summed = json.loads(metadata.get("loss_function", "") or "{}")
    return str((summed or json.loads(metadata.get("params", "") or "{}").get("loss_function", {})).get("type", ""))


def _in_fitted_order(model: Any, document: dict[str, Any], x: Frame) -> Frame:
    """CatBoost finds a data frame's columns by name, if it was fitted with names."""
    fitted = list(model.feature_names_)  # it makes up "0", "1", ... for a model without names
    info = document["features_info"]
    features = [*info.get("float_features", []), *info.get("categorical_features", [])]
    has_names = any(item.get("feature_id") for item in features)
    note_fitted_names(x, fitted if has_names else None)
    if x.is_table and x.names and has_names:
        return x.as_table(x.container, [str(name) for name in x.names]).select(fitted)
    if x.width < len(fitted):  # It ignores further columns.
        x.check_width(len(fitted))
    return x


def _columns(document: dict[str, Any], x: Frame) -> tuple[Frame, list[list[float]], Array]:
    """Numbers, one-hot categories and target statistics; the borders of each; and whether its NaN goes left."""
    info = document["features_info"]
    floats = [item for item in info.get("float_features", []) if item["borders"]]
    listed, place = info.get("categorical_features", []), {item["feature_index"]: i for i, item in enumerate(floats)}
    categories = from_sample({item["feature_index"]: x.column(item["flat_feature_index"]) for item in listed})
    numbers = x.select([item["flat_feature_index"] for item in floats]).astype(np.float32)
    learned = {item["feature_index"]: item["values"] for item in listed if item.get("values")}
    one_hots = {feature: categories[feature].one_hot(values) for feature, values in learned.items()}
    nan_left = np.array([item["nan_value_treatment"] != "AsTrue" for item in floats], dtype=bool)

    def answer(split: dict[str, Any]) -> Value:
        if "float_feature_index" not in split:
            feature = split["cat_feature_index"]
            return one_hots[feature].select([learned[feature].index(split["value"])]).dense().astype(np.int64)
        feature, border = place[split["float_feature_index"]], np.float32(split["border"])
        values = numbers.select([feature]).dense()
        numbers.note_thresholds(feature, float(border), in_float32=True)
        return (values > border if nan_left[feature] else ~(values <= border)).astype(np.int64)

    parts, borders = [numbers, *one_hots.values()], [item["borders"] for item in floats]
    borders += [[0.5] for values in learned.values() for _ in values]
    if info.get("ctrs"):
        matrices, order = statistics(document, categories, answer)
        parts.append(Frame.of(np.concatenate(matrices, axis=1)).select(order))
        borders += [statistic["borders"] for statistic in info["ctrs"]]
    return Frame.concat(parts, "array"), borders, np.append(nan_left, np.ones(len(borders) - len(floats), dtype=bool))


def _trees(counts: Array, split: Array, leaves: Array, borders: list[list[float]], nan_left: Array) -> Trees:
    """From each tree's nodes, level by level. A node's split is one of all the columns' borders, or -1 at a leaf."""
    inner, sizes = split >= 0, counts // 2
    feature = np.repeat(np.arange(len(borders)), [len(own) for own in borders])[split[inner]]
    threshold = np.array([border for own in borders for border in own], np.float32)[split[inner]]
    number = np.empty(len(split), np.int64)
    number[inner], number[~inner] = within_runs(sizes), ~within_runs(sizes + 1)
    # The children of a tree's kth split are its nodes 2k + 1 and 2k + 2.
    left = np.repeat(starts_of(counts)[:-1], sizes) + 2 * number[inner] + 1
    values = leaves.reshape(int((sizes + 1).sum()), -1)
    return Trees(sizes, feature, threshold, nan_left[feature], number[left], number[left + 1], values, np.float32)


def _symmetric(trees: list[dict[str, Any]]) -> tuple[Array, Array, Array]:
    """Full trees with one split for each level. The first split decides the lowest bit of a leaf's number."""
    levels = [[*(split["split_index"] for split in reversed(tree["splits"] or [])), -1] for tree in trees]
    depths = np.array([len(own) for own in levels])
    split = np.repeat(np.concatenate(levels), 2 ** within_runs(depths))
    return 2**depths - 1, split, np.concatenate([tree["leaf_values"] for tree in trees], dtype=float)


def _nested(trees: list[dict[str, Any]]) -> tuple[Array, Array, Array]:
    nodes = [_level_by_level(tree) for tree in trees]
    split = np.array([node["split"]["split_index"] if "split" in node else -1 for own in nodes for node in own])
    leaves = np.array([node["value"] for own in nodes for node in own if "split" not in node], float)
    return np.array([len(own) for own in nodes]), split, leaves


def _level_by_level(root: dict[str, Any]) -> list[dict[str, Any]]:
    nodes = [root]
    for node in nodes:
        if "split" in node:
            nodes += node["left"], node["right"]
    return nodes


def _leaf_indexes(root: dict[str, Any]) -> list[int]:
    """CatBoost's number for each leaf, level by level. It counts depth first, but a leaf before its split sibling."""
    numbers: dict[int, int] = {}
    pending = [root]
    while pending:
        node = pending.pop()
        if "split" in node:
            pending += sorted((node["right"], node["left"]), key=lambda child: "split" not in child)
        else:
            numbers[id(node)] = len(numbers)
    return [numbers[id(node)] for node in _level_by_level(root) if "split" not in node]
