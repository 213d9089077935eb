"""Exporters for optbinning. Each binning is asked for its own table, so every metric and special code follows it."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import optbinning

from onnxctx import Frame, Value, call, exports, refuses
from onnxctx.extend import add_up, ask_bins, ask_categories, take
from onnxctx_adapters.fitting import check_fitted
from onnxctx_adapters.sklearn.delegation import delegates

_STEPWISE = (
    optbinning.OptimalBinning,
    optbinning.ContinuousOptimalBinning,
    optbinning.MulticlassOptimalBinning,
    optbinning.SBOptimalBinning,
)


def _special_codes(binning: Any) -> list[Any]:
    """They come as a list, or as a dict of named groups."""
    codes = [] if binning.special_codes is None else binning.special_codes
    groups = codes.values() if isinstance(codes, dict) else [codes]
    return [code for group in groups for code in (group if isinstance(group, list | np.ndarray) else [group])]


@exports(_STEPWISE, "transform")
def _binned(binning: Any, x: Frame, **options: Any) -> Frame:
    check_fitted(binning._is_fitted)
    answer = partial(binning.transform, **options)
    if getattr(binning, "dtype", "numerical") == "numerical":
        edges = [*binning.splits, *(code for code in _special_codes(binning) if not isinstance(code, str))]
        return ask_bins(answer, x, edges).column(0)
    categories = [category for group in binning.splits for category in group]
    return ask_categories(answer, x, [*categories, *_special_codes(binning)]).column(0)


refuses(
    (optbinning.OptimalBinning2D, optbinning.ContinuousOptimalBinning2D),
    "transform",
    because="its transform takes two separate vectors, and an exported method takes one table of rows.",
)


@exports(optbinning.BinningProcess, "transform")
def _all_binned(process: Any, x: Frame, **options: Any) -> Frame:
    check_fitted(process._is_fitted)
    if not x.is_table:
        x.check_width(len(process.variable_names))
    parts, metrics, names = [], set(), process.get_support(names=True).tolist()
    for position, name in zip(process.get_support(indices=True), names, strict=True):
        own = options | (process.binning_transform_params or {}).get(name, {})
        own = {key: value for key, value in own.items() if value is not None}
        column = x.column(x.positions([name])[0] if x.is_table else position)
        parts.append(call(process.get_binned_variable(name), "transform", column, step=str(name), **own))
        metrics |= {own.get("metric"), options.get("metric") or own.get("metric")}
    if not parts:
        return x.select([]).as_array()
    result = Frame.concat(parts)
    result = result if metrics in ({"indices"}, {"bins"}) else result.astype(np.float64)
    return result.as_table(x.container, names) if x.is_table else result


def _through_bins(card: Any, x: Frame, **options: Any) -> Frame:
    check_fitted(card._is_fitted)
    process = card.binning_process_
    return call(process, "transform", x.select(x.positions(process.variable_names)), step="binning_process", **options)


def _for_its_estimator(card: Any, x: Frame) -> Frame:
    return _through_bins(card, x, metric_special=card._metric_special, metric_missing=card._metric_missing)


_METHODS = "predict", "predict_proba", "decision_function"
delegates(optbinning.Scorecard, "estimator_", _METHODS, prepare=_for_its_estimator, step="estimator")


@exports(optbinning.Scorecard, "transform")
def _points(card: Any, x: Frame) -> Frame:
    """An unseen category has the index -1, so the library gives it the last row's points, those of a missing value."""
    bins = _through_bins(card, x, metric="indices", metric_special="empirical", metric_missing="empirical")
    table, names = card._df_scorecard, bins.names or ()
    columns = zip(names, bins.columns(), strict=True)
    points = [take(table.Points[table.Variable == name].to_numpy(), own.dense()) for name, own in columns]
    return Frame.concat(points).as_table("pandas", names)


@exports(optbinning.Scorecard, "score")
def _total_points(card: Any, x: Frame) -> Value:
    points = call(card, "transform", x).astype(np.float64)
    return add_up([*(column.value() for column in points.columns()), card.intercept_])
