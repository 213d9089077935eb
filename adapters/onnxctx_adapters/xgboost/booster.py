"""What an XGBoost booster computes: margins, in float32, and the objective's link."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from xgboost import Booster, DMatrix

from onnxctx import Frame, InputError, UnsupportedError, Value, convention, exports, op
from onnxctx.extend import Array, require_all
from onnxctx.extend.links import vector_if_single
from onnxctx.extend.trees import Trees, sum_leaves, sum_logits
from onnxctx.extend.trees.description import starts_of
from onnxctx_adapters.xgboost import ubjson
from onnxctx_adapters.xgboost.columns import numbers


def _exp(x: Value) -> Value:
    """Rounded as C rounds it. The runtime's float32 Exp is often a bit off, and a float64 meta-estimator shows it."""
    return np.exp(x.astype(np.float64)).astype(np.float32)


def _softmax(margin: Value) -> Value:
    powers = _exp(margin - op.ReduceMax(margin, axes=[1]))
    return powers / powers.astype(np.float64).sum(axis=1, keepdims=True).astype(np.float32)


_LOGIT = ("binary:logistic", "reg:logistic")
_LOG = ("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft")
_IDENTITY = (
    *("reg:squarederror", "reg:squaredlogerror", "reg:pseudohubererror", "reg:absoluteerror", "reg:quantileerror"),
    *("binary:logitraw", "rank:pairwise", "rank:ndcg", "rank:map"),
)
_INVERSE_LINKS: dict[str, Any] = {
    **dict.fromkeys(_IDENTITY, lambda margin: margin),
    **dict.fromkeys(_LOGIT, lambda margin: 1 / (_exp(-margin) + 1)),
    **dict.fromkeys(_LOG, _exp),
    "binary:hinge": lambda margin: (margin > 0).astype(np.float32),
    "multi:softprob": _softmax,
    "multi:softmax": lambda margin: np.argmax(margin, axis=1, keepdims=True).astype(np.float32),
}


@dataclass(frozen=True)
class Margins:
    """A booster's scores ``[N, outputs]``, and the objective that they are for."""

    values: Value
    objective: str

    @cached_property
    def linked(self) -> Value:
        return vector_if_single(_INVERSE_LINKS[self.objective](self.values))


def margins(
    booster: Any, x: Frame, *, rounds: int | None = None, missing: float = np.nan, in_place: bool = False
) -> Margins:
    """From the first ``rounds`` of boosting, with ``missing`` read as NaN.

    Unless XGBoost predicts ``in_place``, it makes a DMatrix of the rows, which rejects infinities.
    """
    learner = ubjson.loads(bytes(booster.save_raw("ubj")))["learner"]
    objective, boosting = learner["objective"]["name"], learner["gradient_booster"]
    if objective not in _INVERSE_LINKS:
        raise UnsupportedError(f"the link of its objective, {objective}, is unknown. Fit with another objective.")
    model, start = boosting.get("gbtree", boosting)["model"], _start(learner, objective)
    x = numbers(learner, model.get("cats", {}).get("enc", []), x, cache(partial(_highest_codes, model)))
    if not in_place and not np.isinf(missing):
        infinities = x.astype(np.float32).map(lambda values: np.isinf(values).astype(np.float32)).row_sums()
        require_all(infinities == 0, "XGBoost takes no infinity, nor a number too large for float32")
    x = _with_gaps(x, missing)
    if boosting["name"] == "gblinear":
        return Margins(_linear(np.asarray(model["weights"], np.float32), start, x), objective)
    count = model["iteration_indptr"][: None if rounds is None else rounds + 1][-1]
    if not count:
        raise InputError("it has no trees. Train it before exporting.")
    trees = _read(model["trees"], model["tree_info"][:count])
    if len(dropped := boosting.get("weight_drop", model.get("weight_drop", ()))):  # its place varies by version
        weights = np.asarray(dropped[:count], np.float32)
        trees = trees.with_values(trees.values * trees.per_leaf(weights)[:, None])
    return Margins((sum_logits if objective in _LOGIT else sum_leaves)(trees.after(start), x), objective)


def _highest_codes(model: dict[str, Any]) -> dict[int, int]:
    """For each column that is split by category, the highest code that a split names."""
    if not len(model.get("tree_info", ())):
        return {}
    trees = _read(model["trees"], model["tree_info"])
    splits, codes = trees.members[:, np.argsort(trees.members[1])]
    return dict(zip(trees.feature[splits].tolist(), codes.tolist(), strict=True))


def _with_gaps(x: Frame, missing: float) -> Frame:
    """NaN in place of the value that stands for it, which XGBoost looks for after rounding to float32."""
    if np.isnan(missing):
        return x
    if x.sparse and missing == 0:
        return x.astype(np.float32)
    x = x if x.sparse and x.dtype == np.float64 else x.astype(np.float32)
    return x.map(lambda values: np.where(values.astype(np.float32) == np.float32(missing), np.nan, values))


def _start(learner: dict[str, Any], objective: str) -> Array:
    """Each output's margin before any tree. The model holds it on the scale of the predictions."""
    settings = learner["learner_model_param"]
    outputs = max(int(settings["num_class"]), int(settings["num_target"]))
    score = np.broadcast_to(np.array(json.loads(settings["base_score"]), np.float32), outputs)
    if objective not in (*_LOGIT, *_LOG):
        return score
    return np.array([_margin_of(own, _LOGIT[0] if objective in _LOGIT else _LOG[0]) for own in score.tolist()])


def _margin_of(score: float, objective: str) -> Any:
    """From a booster without trees, since XGBoost's logarithm is not numpy's to the last bit."""
    row = DMatrix(np.zeros((1, 1)), nthread=1)
    empty = Booster({"objective": objective, "base_score": score, "nthread": 1}, [row])
    return empty.predict(row, output_margin=True)[0]


def _linear(weights: Array, start: Array, x: Frame) -> Value:
    weights = weights.reshape(-1, len(start))
    present = x.astype(np.float32).map(lambda values: np.where(np.isnan(values), 0, values))
    return present.dot(weights[:-1], weights[-1] + start)


def _read(trees: dict[str, Any], targets: Any) -> Trees:
    """The first trees, as many as there are ``targets``."""

    def joined(name: str, dtype: Any = np.int64) -> Array:
        return np.asarray(trees[name].joined(len(targets)), dtype)

    def lengths(name: str) -> Array:
        return np.asarray(trees[name].counts[: len(targets)])

    counts = lengths("left_children")
    roots, left, right = starts_of(counts)[:-1], joined("left_children"), joined("right_children")
    condition, by_set = joined("split_conditions", np.float32), joined("split_type", bool)
    owners = joined("categories_nodes") + np.repeat(roots, lengths("categories_nodes"))
    members = np.stack([np.repeat(owners, joined("categories_sizes")), joined("categories")])
    width = int(trees["tree_param"]["size_leaf_vector"].joined(1).tobytes())
    values = condition
    if width > 1 and "leaf_weights" not in trees:  # before XGBoost 3.2
        values = joined("base_weights", np.float32)
    elif width > 1:  # a leaf's right child is its row among the tree's leaf vectors
        first = np.repeat(starts_of(lengths("leaf_weights") // width)[:-1], counts)
        values = joined("leaf_weights", np.float32).reshape(-1, width)[np.where(left < 0, first + right, 0)]
    # XGBoost goes left below a threshold, and right for a member of a set.
    swap = by_set & (left > 0)
    read = Trees.from_nodes(
        counts,
        joined("split_indices"),
        np.where(by_set, np.nan, np.nextafter(condition, np.float32(-np.inf))),
        joined("default_left", bool) ^ swap,
        np.where(swap, right, left),
        np.where(swap, left, right),
        values=values,
        reads=np.float32,
        members=members[:, swap[members[0]]],
        to_code=np.floor,
        absent=np.nan,
        cover=joined("sum_hessian", np.float32),
    )
    return read if width > 1 else replace(read, target=np.asarray(targets, np.int64))


convention(Booster, container=partial(DMatrix, enable_categorical=True))


@exports(Booster, "predict")
def _predict(booster: Any, x: Frame) -> Value:
    return margins(booster, x).linked
