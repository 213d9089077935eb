"""A CatBoost model's raw scores: its columns, and its trees in the shared description."""

from __future__ import annotations

import json
from typing import Any

import numpy as np
from catboost import CatBoost

from onnxctx import Frame, InputError, UnsupportedError, Value, exports
from onnxctx.extend import Array
from onnxctx.extend.trees import Trees, sum_leaves
from onnxctx.extend.trees.columns import note_fitted_names
from onnxctx.extend.trees.description import starts_of, within_runs
from onnxctx_adapters.catboost.categories import from_sample
from onnxctx_adapters.catboost.dump import as_json
from onnxctx_adapters.catboost.statistics import statistics


@exports(CatBoost, "raw_score")
def _raw_scores(model: Any, x: Frame) -> Value:
    """``[N, outputs]``."""
    _check_supported(model)
    document = as_json(model)
    columns, borders, nan_left = _columns(document, _in_fitted_order(model, document, x))
    counts, split, leaves = (
        _symmetric(document["oblivious_trees"]) if "oblivious_trees" in document else _nested(document["trees"])
    )
    trees = _trees(counts, split, leaves, borders, nan_left)
    scale, bias = document["scale_and_bias"]
    summed = sum_leaves(trees, columns) if scale == 1 else sum_leaves(trees, columns) * scale
    return summed + np.array(bias, float) if np.any(bias) else summed


def _check_supported(model: Any) -> None:
    if not model.is_fitted():
        raise InputError("it is not fitted. Call fit before exporting.")
    for kind, positions in (
        ("text", model.get_text_feature_indices()),
        ("embedding", model.get_embedding_feature_indices()),
    ):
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
        named = x.as_table(x.container, [str(name) for name in x.names])
        return named.select(named.positions(fitted))
    if x.width < len(fitted):
        raise InputError(f"it was fitted on {len(fitted)} columns, and is given {x.width}.")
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
