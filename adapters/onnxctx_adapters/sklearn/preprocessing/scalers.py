"""Exporters for the scalers, ``Normalizer``, ``Binarizer`` and ``KernelCenterer``."""

import numpy as np
from sklearn.preprocessing import (
    Binarizer,
    KernelCenterer,
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    RobustScaler,
    StandardScaler,
)

from onnxctx import Frame, Value, exports
from onnxctx.extend import Array
from onnxctx_adapters.sklearn.base import as_numbers


def _over(x: Frame, scale: Array) -> Frame:
    """Divide by the scale. On sparse input the scalers multiply by its reciprocal, which rounds differently."""
    return x.scale(1 / scale) if x.sparse else x.divide(scale)


@exports(StandardScaler, "transform")
def standardize(scaler: StandardScaler, x: Frame) -> Frame:
    x = x.floats()
    if scaler.with_mean:
        x = x.shift(-scaler.mean_.astype(x.dtype), spread=scaler.scale_)
    return _over(x, scaler.scale_ if x.sparse else scaler.scale_.astype(x.dtype)) if scaler.with_std else x


@exports(RobustScaler, "transform")
def _robust(scaler: RobustScaler, x: Frame) -> Frame:
    x = x.floats()
    if scaler.with_centering and not x.sparse:
        spread = np.where(scaler.scale_ == 1, 0, scaler.scale_) if scaler.with_scaling else None
        x = x.shift(-scaler.center_, spread=spread)
    return _over(x, scaler.scale_) if scaler.with_scaling else x


@exports(MinMaxScaler, "transform")
def _min_max(scaler: MinMaxScaler, x: Frame) -> Frame:
    low, high = map(float, scaler.feature_range)
    x = x.scale(scaler.scale_).shift(scaler.min_, spread=(high - low) / 4)
    return x.map(lambda values: np.clip(values, low, high)) if scaler.clip else x


@exports(MaxAbsScaler, "transform")
def _max_abs(scaler: MaxAbsScaler, x: Frame) -> Frame:
    x = _over(x, scaler.scale_)
    return x.map(lambda values: np.clip(values, -1, 1)) if scaler.clip else x


@exports(StandardScaler, "inverse_transform")
def _unstandardize(scaler: StandardScaler, x: Frame) -> Frame:
    x = x.floats()
    x = x.scale(scaler.scale_.astype(x.dtype)) if scaler.with_std else x
    return x.shift(scaler.mean_.astype(x.dtype)) if scaler.with_mean else x


@exports(RobustScaler, "inverse_transform")
def _undo_robust(scaler: RobustScaler, x: Frame) -> Frame:
    x = x.scale(scaler.scale_) if scaler.with_scaling else x.floats()
    return x.shift(scaler.center_) if scaler.with_centering and not x.sparse else x


@exports(MinMaxScaler, "inverse_transform")
def _undo_min_max(scaler: MinMaxScaler, x: Frame) -> Frame:
    return x.shift(-scaler.min_).divide(scaler.scale_)


@exports(MaxAbsScaler, "inverse_transform")
def _undo_max_abs(scaler: MaxAbsScaler, x: Frame) -> Frame:
    return x.scale(scaler.scale_)


@exports(Normalizer, "transform")
def _normalizer(normalizer: Normalizer, x: Frame) -> Frame:
    return normalize(x, normalizer.norm)


def normalize(x: Frame, norm: str) -> Frame:
    """Divide each row by its norm. scikit-learn leaves a dense row unchanged if its norm is close to 0."""
    if x.sparse and x.dtype == np.float32 and norm != "max":  # scikit-learn does this in float64.
        sums = x.map(np.abs if norm == "l1" else np.square).astype(np.float64).row_sums()
        lengths: Value = sums if norm == "l1" else np.sqrt(sums)
        return x.astype(np.float64).divide_rows(lengths + (lengths == 0)).astype(np.float32)
    norms = x.row_norms(norm)
    divisors: Value = norms + (norms == 0) if x.sparse else np.where(norms < 10 * np.finfo(norms.dtype).eps, 1, norms)
    return x.divide_rows(divisors)


@exports(Binarizer, "transform")
def _binarizer(binarizer: Binarizer, x: Frame) -> Frame:
    return binarize(x, binarizer.threshold)


def binarize(x: Frame, threshold: float) -> Frame:
    x = as_numbers(x)
    x.note_thresholds(np.arange(x.width), threshold)
    return x.map(lambda values: (values > threshold).astype(x.dtype))


@exports(KernelCenterer, "transform")
def _center_kernel(centerer: KernelCenterer, x: Frame) -> Frame:
    kernel = x.floats().dense()
    x.note_weights(centerer.K_fit_rows_)
    centred = (kernel - centerer.K_fit_rows_).astype(kernel.dtype) - kernel.mean(axis=1, keepdims=True)
    return Frame.of((centred + centerer.K_fit_all_).astype(kernel.dtype))
