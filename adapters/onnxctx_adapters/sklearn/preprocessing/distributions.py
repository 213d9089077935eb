"""Exporters for the transforms that reshape a column's distribution: by a power, or by its quantiles."""

from functools import partial
from typing import Any

import numpy as np
from scipy import special
from sklearn.preprocessing import PowerTransformer, QuantileTransformer

from onnxctx import Frame, Value, call, exports
from onnxctx.extend import Array, require_all, take

# A value this close to either end is mapped to the limit of the normal output.
_MARGIN = 1e-7
_NORMAL_LIMITS = special.ndtri([_MARGIN - np.spacing(1), 1 - (_MARGIN - np.spacing(1))])


@exports(PowerTransformer, "transform")
def _power(transformer: PowerTransformer, x: Frame) -> Any:
    x = x.floats()
    if transformer.method == "box-cox":
        require_all(~(x.dense() <= 0), "Box-Cox needs positive values")
        formula = special.boxcox
    else:  # scikit-learn 1.8 has a formula of its own, which loses digits near 0.
        formula = partial(_yeo_johnson, by_power=hasattr(transformer, "_yeo_johnson_transform"))
    x = x.map(lambda values, power: formula(values, power).astype(values.dtype), transformer.lambdas_)
    return call(transformer._scaler, "transform", x) if transformer.standardize else x


@exports(PowerTransformer, "inverse_transform")
def _undo_power(transformer: PowerTransformer, x: Frame) -> Frame:
    x = Frame.of(call(transformer._scaler, "inverse_transform", x)) if transformer.standardize else x.floats()
    formula = special.inv_boxcox if transformer.method == "box-cox" else _undo_yeo_johnson
    return x.map(lambda values, power: formula(values, power).astype(values.dtype), transformer.lambdas_)


def _by_side(values: Value, power: Any) -> tuple[Value, Value, Value]:
    """Return each value's sign, the exponent for that sign, and whether it is 0, which calls for a logarithm."""
    negative, one = values < 0, values.dtype.type(1)
    powers = np.where(negative, 2 - power, power)
    return np.where(negative, -one, one), powers, abs(powers) < np.spacing(1.0)


def _yeo_johnson(values: Value, power: Any, *, by_power: bool) -> Value:
    sign, powers, flat = _by_side(values, power)
    logarithm = np.log1p(abs(values).astype(float)).astype(values.dtype)
    grown = _raised(abs(values) + 1, powers) - 1 if by_power else np.expm1(powers * logarithm)
    return sign * np.where(flat, logarithm, grown / powers)


def _undo_yeo_johnson(values: Value, power: Any) -> Value:
    sign, powers, flat = _by_side(values, power)
    return sign * (np.where(flat, np.exp(abs(values)), _raised(abs(values) * powers + 1, 1 / powers)) - 1)


def _raised(base: Value, exponent: Value) -> Value:
    """A power that is rounded only once, as numpy's is. Subtracting 1 from it would magnify any further error."""
    return (base.astype(float) ** exponent).astype(np.result_type(base.dtype, exponent.dtype))


@exports(QuantileTransformer, "transform")
def _quantile(transformer: QuantileTransformer, x: Frame) -> Frame:
    values, quantiles, levels = x.floats().dense(), transformer.quantiles_.T, transformer.references_
    x.note_thresholds(np.arange(x.width), transformer.quantiles_[[0, -1, len(levels) // 2]], jumps=False)
    ranks = _ranks(values.astype(float), quantiles.astype(float), levels)
    first, last = _at_ends(transformer, values, quantiles[:, 0], quantiles[:, -1])
    result = np.where(first, 0, np.where(last, 1, ranks.astype(values.dtype)))
    if transformer.output_distribution == "normal":
        result = np.clip(special.ndtri(result), *_NORMAL_LIMITS.astype(values.dtype))
    return _stored_only(x, values, result)


def _ranks(values: Value, quantiles: Array, levels: Array) -> Value:
    """The mean of interpolating upwards and downwards.

    A value that equals several quantiles gets their middle level.
    """
    if len(levels) == 1:
        return values * 0
    knots, levels = np.pad(quantiles, [(0, 0), (1, 1)], "edge"), np.pad(levels, 1, "edge")
    first_equal = np.maximum.accumulate(np.arange(len(levels)) * (np.diff(knots, prepend=0) > 0), axis=1)
    segment = np.searchsorted(quantiles, values, "right")
    place = segment + np.arange(0, knots.size, len(levels))
    low, high = take(knots, place), take(knots, place + 1)
    floor, ceiling = take(levels, segment), take(levels[1:], segment)
    slope = (ceiling - floor) / np.where(high == low, 1, high - low)
    downwards = np.where(values == low, take(levels[first_equal], place), slope * (values - high) + ceiling)
    return 0.5 * ((slope * (values - low) + floor) + downwards)


@exports(QuantileTransformer, "inverse_transform")
def _undo_quantile(transformer: QuantileTransformer, x: Frame) -> Frame:
    values, quantiles = x.floats().dense(), transformer.quantiles_.T
    ranks = special.ndtr(values.astype(float)) if transformer.output_distribution == "normal" else values
    first, last = _at_ends(transformer, ranks, 0, 1)
    result = np.where(last, quantiles[:, -1], np.interp(ranks, transformer.references_, quantiles))
    return _stored_only(x, values, np.where(first, quantiles[:, 0], result).astype(values.dtype))


def _at_ends(transformer: QuantileTransformer, values: Value, low: Any, high: Any) -> tuple[Value, Value]:
    if transformer.output_distribution == "normal":
        return values - _MARGIN < low, values + _MARGIN > high
    return values == low, values == high


def _stored_only(x: Frame, values: Value, result: Value) -> Frame:
    """Keep the zeros of a sparse input, since scikit-learn transforms only its stored entries."""
    return Frame.of(np.where(values == 0, 0, result), sparse=True) if x.sparse else Frame.of(result)
