"""What an XGBoost booster computes: margins, in float32, and the objective's link."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from xgboost import Booster, DMatrix

from onnxctx import Frame, InputError, UnsupportedError, Value, convention, exports, op
from onnxctx.extend import Array, once, require_all
from onnxctx.extend.links import rounded_exp, vector_if_single
from onnxctx.extend.trees import Trees, leaf_numbers, shap_values, sum_leaves, sum_logits
from onnxctx.extend.trees.description import starts_of
from onnxctx_adapters.xgboost import ubjson
from onnxctx_adapters.xgboost.columns import numbers


def _softmax(margin: Value) -> Value:
    powers = rounded_exp(margin - op.ReduceMax(margin, axes=[1]))
    return powers / powers.astype(np.float64).sum(axis=1, keepdims=True).astype(np.float32)


_LOGIT = ("binary:logistic", "reg:logistic")
_LOG = ("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft")
_IDENTITY = (
    *("reg:squarederror", "reg:squaredlogerror", "reg:pseudohubererror", "reg:absoluteerror", "reg:quantileerror"),
    *("binary:logitraw", "rank:pairwise", "rank:ndcg", "rank:map"),
)
_INVERSE_LINKS: dict[str, Callable[[Value], Value]] = {
    **dict.fromkeys(_IDENTITY, lambda margin: margin),
    **dict.fromkeys(_LOGIT, lambda margin: 1 / (rounded_exp(-margin) + 1)),
    **dict.fromkeys(_LOG, rounded_exp),
    "binary:hinge": lambda margin: (margin > 0).astype(np.float32),
    "multi:softprob": _softmax,
    "multi:softmax": lambda margin: np.argmax(margin, axis=1, keepdims=True).astype(np.float32),
}


class Scorer:
    """A booster's answers for one input, from a range of its iterations. A range that ends at 0 goes on to the last.

    The value ``missing`` is read as NaN. Unless XGBoost predicts ``in_place``, it makes a DMatrix of the rows, which
    rejects infinities.
    """

    def __init__(self, booster: Any, x: Frame, iterations: tuple[int, int], missing: float, in_place: bool) -> None:
        learner = ubjson.loads(bytes(booster.save_raw("ubj")))["learner"]
        self._objective, self._boosting = learner["objective"]["name"], learner["gradient_booster"]
        if self._objective not in _INVERSE_LINKS:
            raise UnsupportedError(
                f"the link of its objective, {self._objective}, is unknown. Fit with another objective."
            )
        self._model = model = self._boosting.get("gbtree", self._boosting)["model"]
        x = numbers(learner, model.get("cats", {}).get("enc", []), x, cache(partial(_highest_codes, model)))
        if not in_place and not np.isinf(missing):
            infinities = x.astype(np.float32).map(lambda values: np.isinf(values).astype(np.float32)).row_sums()
            require_all(infinities == 0, "XGBoost takes no infinity, nor a number too large for float32")
        self._x, self._start, self._iterations = _with_gaps(x, missing), _start(learner, self._objective), iterations
        self._booster, self._is_linear = booster, self._boosting["name"] == "gblinear"

    @staticmethod
    def of(booster: Any, x: Frame, iterations: Any, *, missing: float = np.nan, in_place: bool = False) -> Scorer:
        """The same Scorer for the same arguments, so that several outputs share their trees."""
        first, last = map(int, iterations)
        key = Scorer, id(booster), x, first, last, repr(missing), in_place
        return once(x, key, lambda: Scorer(booster, x, (first, last), missing, in_place))

    def predict(self, *, output_margin: bool = False, base_margin: Any = None) -> Value:
        """The predictions, or the margins before the link. A ``base_margin`` takes the place of the base score."""
        if not isinstance(base_margin, Value | Frame | None):
            raise UnsupportedError("base_margin must be computed from the rows, for instance from one of the columns.")
        if base_margin is None:
            margins = self._margins(from_start=True)
        else:
            given = Frame.of(base_margin).astype(np.float32)
            if given.width != len(self._start):
                raise InputError(f"base_margin needs {len(self._start)} numbers for each row, and has {given.width}.")
            margins = given.dense() + self._margins(from_start=False)
        return vector_if_single(margins if output_margin else _INVERSE_LINKS[self._objective](margins))

    def leaves(self) -> Value:
        """The number of the node at which each row ends, in each tree."""
        if self._is_linear or self._iterations[0]:
            raise UnsupportedError("XGBoost gives leaves only for trees, and only from the first iteration on.")
        return vector_if_single(leaf_numbers(self._trees, self._x, self._trees.leaf_nodes).astype(np.float32))

    def contributions(self) -> Value:
        """Each column's SHAP value, and then the expected margin. Several outputs make a middle axis."""
        if self._is_linear:
            terms = self._present.dense()[:, None] * self._weights[:-1].T
            bias = np.zeros_like(terms[:, :, :1]) + (self._weights[-1] + self._start)[:, None]
            values: Value = np.concatenate([terms, bias], axis=2)
        elif self._iterations[0] or self._trees.values.shape[1] > 1:
            raise UnsupportedError("XGBoost has no SHAP values for vector leaves, nor from a later iteration than 0.")
        else:
            values = shap_values(self._trees, self._x).astype(np.float32)
            values = np.where(np.arange(self._x.width + 1) < self._x.width, values, self._expected_margins())
        return values[:, 0] if len(self._start) == 1 else values

    def _expected_margins(self) -> Array:
        """``[outputs, 1]``, from XGBoost itself. Its terms cancel, so its rounding in float32 would show."""
        row = DMatrix(np.full((1, self._x.width), np.nan), nthread=1)
        values = self._booster.predict(
            row, pred_contribs=True, validate_features=False, iteration_range=self._iterations
        )
        return np.asarray(values[..., -1].reshape(-1, 1))

    def _margins(self, *, from_start: bool) -> Value:
        start = self._start if from_start else np.zeros_like(self._start)
        return once(self._x, (self, from_start), lambda: self._sum(start))

    def _sum(self, start: Array) -> Value:
        if self._is_linear:
            return self._present.dot(self._weights[:-1], self._weights[-1] + start)
        return (sum_logits if self._objective in _LOGIT else sum_leaves)(self._trees.after(start), self._x)

    @cached_property
    def _trees(self) -> Trees:
        (first, last), bounds = self._iterations, self._model["iteration_indptr"]
        if len(bounds) < 2:
            raise InputError("it has no trees. Train it before exporting.")
        if not 0 <= first < (last or len(bounds) - 1) < len(bounds):
            raise InputError(f"it has {len(bounds) - 1} iterations, and the range {first, last} does not fit in them.")
        count = int(bounds[last or -1])
        trees = _read(self._model["trees"], self._model["tree_info"][:count])
        if len(dropped := self._boosting.get("weight_drop", self._model.get("weight_drop", ()))):  # Versions differ.
            trees = trees.with_values(trees.values * trees.per_leaf(np.asarray(dropped[:count], np.float32))[:, None])
        return trees.between(int(bounds[first]), count) if first else trees

    @property
    def _weights(self) -> Array:
        return np.asarray(self._model["weights"], np.float32).reshape(-1, len(self._start))

    @property
    def _present(self) -> Frame:
        return self._x.astype(np.float32).map(lambda values: np.where(np.isnan(values), 0, values))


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
        cover=joined("sum_hessian", np.float32) if "sum_hessian" in trees else None,  # 3.1 has none for leaf vectors
    )
    return read if width > 1 else replace(read, target=np.asarray(targets, np.int64))


convention(Booster, container=partial(DMatrix, enable_categorical=True))


@exports(Booster, "predict")
def _predict(
    booster: Any,
    x: Frame,
    *,
    output_margin: bool = False,
    pred_leaf: bool = False,
    pred_contribs: bool = False,
    validate_features: bool = True,
    iteration_range: tuple[int, int] = (0, 0),
) -> Value:
    scorer = Scorer.of(booster, x, iteration_range)
    if pred_contribs:
        return scorer.contributions()
    return scorer.leaves() if pred_leaf else scorer.predict(output_margin=output_margin)


@exports(Booster, "inplace_predict")
def _predict_in_place(
    booster: Any,
    x: Frame,
    *,
    iteration_range: tuple[int, int] = (0, 0),
    predict_type: str = "value",
    missing: float = np.nan,
    validate_features: bool = True,
    base_margin: Any = None,
) -> Value:
    scorer = Scorer.of(booster, x, iteration_range, missing=missing, in_place=True)
    return scorer.predict(output_margin=predict_type == "margin", base_margin=base_margin)
