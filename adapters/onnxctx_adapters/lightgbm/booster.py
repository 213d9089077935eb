"""What a LightGBM booster computes: columns, raw scores, and the objective's link."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import lightgbm
import numpy as np
from lightgbm import Booster

from onnxctx import Frame, InputError, UnsupportedError, Value, call, exports, op
from onnxctx.extend import Array, ColumnTypeError, once, take
from onnxctx.extend.links import expit, softmax, vector_if_single
from onnxctx.extend.trees import (
    Trees,
    category_codes,
    leaf_numbers,
    shap_values,
    sum_leaves,
    sum_logits,
    with_columns,
    within_memory,
)
from onnxctx.extend.trees.columns import check_order, note_fitted_names, note_reads_codes, own_categories
from onnxctx.extend.trees.description import within_runs
from onnxctx_adapters.lightgbm.text import ZERO, ModelText
from onnxctx_adapters.versions import at_least

# Before 4.7, a polars frame becomes a numpy array first.
_READS_POLARS = at_least(lightgbm, 4, 7)
_IDENTITY = ("regression", "regression_l1", "huber", "fair", "quantile", "mape", "lambdarank", "rank_xendcg")
_INVERSE_LINKS: dict[str, Callable[[Value], Value]] = {
    **dict.fromkeys((*_IDENTITY, "custom"), lambda raw: raw),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), np.exp),
    **dict.fromkeys(("binary", "multiclassova", "cross_entropy"), expit),
    "multiclass": lambda raw: softmax(raw, axis=1),
    "cross_entropy_lambda": lambda raw: np.log1p(np.exp(raw)),
}


def _text(booster: Any, x: Frame, start: int, count: int | None) -> ModelText:
    text = once(x, (ModelText, id(booster), start, count), lambda: ModelText(booster, start, count))
    if (objective := text.objective) not in _INVERSE_LINKS:
        raise UnsupportedError(f"the link of its objective, {objective}, is unknown. Fit with another objective.")
    return text


def _numbers(booster: Any, text: ModelText, x: Frame) -> Frame:
    """The columns as LightGBM reads them, with a data frame's categories as their codes from fitting."""
    note_reads_codes(x, fitted_on_categories=bool(booster.pandas_categorical))
    if not x.is_table:
        made_up = booster.feature_name() == [f"Column_{position}" for position in range(x.width)]
        note_fitted_names(x, None if made_up else booster.feature_name())
        return x.astype(np.float32) if x.dtype.kind in "iub" else x
    columns = {position: column for position, column in enumerate(x.columns()) if column.categories is not None}
    learned = booster.pandas_categorical
    if learned is None:
        learned = [own_categories(column, text.highest_code(position)) for position, column in columns.items()]
    if x.container == "pandas" and len(learned) != len(columns):
        plain = [pair for pair in zip(x.columns(), text.categorical, strict=True) if pair[0].categories is None]
        # Ordered categories are split as numbers, so text is the only sign of them, and the weaker one.
        suspects = [own for own, by_set in plain if by_set] or [own for own, _ in plain if own.dtype.kind == "O"]
        if len(columns) < len(learned) and suspects:
            column = suspects[0]
            raise ColumnTypeError.of(column.source, "categories", f"{column.describe()} was a category at fitting")
        raise InputError(
            f"it was fitted with {len(learned)} columns of dtype category, and is given {len(columns)}. "
            "Give each column its dtype from fitting."
        )
    pairs = zip(columns.items(), learned, strict=False)
    return with_columns(x, {position: category_codes(column, categories) for (position, column), categories in pairs})


def _zero_as_missing(trees: Trees, x: Frame, splits: Array) -> tuple[Trees, Frame]:
    """Have the splits under a mask read NaN for zero. That takes new columns, as other splits may read the old."""
    if not splits.any():
        return trees, x
    columns, place = np.unique(trees.feature[splits], return_inverse=True)
    changed = x.select(columns).astype(np.float64).map(lambda values: np.where(abs(values) <= ZERO, np.nan, values))
    feature = trees.feature.copy()
    feature[splits] = x.width + place
    return replace(trees, feature=feature), Frame.concat([x, changed], x.container)


def _read(booster: Any, text: ModelText, x: Frame) -> tuple[Trees, Frame]:
    """The trees, and the columns that they read."""
    x.check_width(booster.num_feature())
    if x.is_table and x.names:  # LightGBM stores a name with underscores for its spaces
        check_order([str(name).replace(" ", "_") for name in x.names], booster.feature_name())
    x = x.as_array() if x.container == "polars" and not _READS_POLARS else x
    trees = text.trees(flushes=not x.sparse and x.container != "polars")
    if not len(trees):
        raise InputError("it has no trees in these iterations. Train it before exporting.")
    return _zero_as_missing(trees, _numbers(booster, text, x), text.zero_is_missing)


@exports(Booster, "raw_score")
def _raw_scores(booster: Any, x: Frame, *, start: int = 0, count: int | None = None) -> Value:
    """``[N, outputs]``."""
    text = _text(booster, x, start, count)
    trees, x = _read(booster, text, x)
    if text.is_linear:
        return _linear_scores(text, trees, x)
    return sum_logits(trees, x) if _INVERSE_LINKS[text.objective] is expit else sum_leaves(trees, x)


def _linear_scores(text: ModelText, trees: Trees, x: Frame) -> Value:
    """Each leaf is a linear model, and falls back on its plain value if one of its columns is NaN."""
    linear, plain = trees.per_leaf(text.linear), trees.values[:, 0]
    counts, constant = np.zeros(len(plain), np.int64), plain.copy()
    counts[linear], constant[linear] = text.field("num_features"), text.field("leaf_const", float)
    used, column = np.unique(text.field("leaf_features"), return_inverse=True)
    if not len(used):
        return sum_leaves(trees.with_values(constant), x)
    # Leaves with fewer terms read a column of zeros for the rest.
    columns, weights = np.full((len(plain), counts.max()), len(used)), np.zeros((len(plain), counts.max()))
    cells = np.repeat(np.arange(len(plain)), counts), within_runs(counts)
    columns[cells], weights[cells] = column, text.field("leaf_coeff", float)
    width = len(trees) * columns.shape[1]

    def scores(leaf: Value, matrix: Value) -> Value:
        padded = np.concatenate([matrix, np.zeros_like(matrix[:, :1])], axis=1)
        terms = op.GatherElements(padded, take(columns, leaf, axis=0).reshape(-1, width), axis=1)
        terms = terms.reshape(-1, len(trees), columns.shape[1])
        fitted = take(constant, leaf) + (terms * take(weights, leaf, axis=0)).sum(axis=2)
        values = np.where(np.isnan(terms).any(axis=2), take(plain, leaf), fitted)
        return values.reshape(-1, len(trees) // text.outputs, text.outputs).sum(axis=1)

    return within_memory(scores, leaf_numbers(trees, x), x.select(used).astype(np.float64).dense(), cells=4 * width)


def _linked(booster: Any, text: ModelText, raw: Value) -> Value:
    name, *options = text.settings.get("objective", "custom").split()
    if "average_output" in text.settings:
        raw = raw / (len(text.sizes) // text.outputs)
    slope = float(dict(option.partition(":")[::2] for option in options).get("sigmoid", 1))
    if slope != 1 and hasattr(booster, "train_set"):  # until it is reloaded, it uses more digits than it writes
        slope = float(booster.params.get("sigmoid", slope))
    if "sqrt" in options and name in _IDENTITY:
        return raw * abs(raw)
    return _INVERSE_LINKS[name](raw if slope == 1 else raw * slope)


def _contributions(booster: Any, text: ModelText, x: Frame) -> Value | list[Value]:
    """Each output's SHAP values and expected score, side by side. For sparse rows they are a list of matrices."""
    if text.is_linear:
        raise UnsupportedError("LightGBM has no SHAP values for linear trees. Fit with linear_tree=False.")
    values = shap_values(*_read(booster, text, x), features=text.field("split_feature"), count=x.width)
    values = values.astype(np.float32) if x.sparse and x.dtype == np.float32 else values
    if x.sparse and text.outputs > 1:
        return [values[:, output] for output in range(text.outputs)]
    return values.reshape(-1, text.outputs * (x.width + 1))


@exports(Booster, "predict")
def _predict(
    booster: Any,
    x: Frame,
    *,
    start_iteration: int = 0,
    num_iteration: int | None = None,
    raw_score: bool = False,
    pred_leaf: bool = False,
    pred_contrib: bool = False,
    num_threads: int = 0,
) -> Value | list[Value]:
    text = _text(booster, x, start_iteration, num_iteration)
    if pred_contrib:
        return _contributions(booster, text, x)
    if pred_leaf:
        return leaf_numbers(*_read(booster, text, x), within_runs(text.sizes + 1)).astype(np.int32)
    raw = call(booster, "raw_score", x, start=start_iteration, count=num_iteration)
    return vector_if_single(raw if raw_score else _linked(booster, text, raw))
