"""Exporters for ``SimpleImputer`` and ``MissingIndicator``."""

from typing import Any

import numpy as np
from sklearn.impute import MissingIndicator, SimpleImputer

from onnxctx import Frame, UnsupportedError, Value, exports
from onnxctx.extend import is_missing, require_all


@exports(SimpleImputer, "transform")
def _impute(imputer: SimpleImputer, x: Frame) -> Frame:
    if imputer.strategy not in ("most_frequent", "constant"):
        x = x.floats()
    else:  # In an object array, numbers become Python floats.
        x = x.astype(float) if imputer._fit_dtype.kind == "O" and x.dtype.kind != "O" else x.as_array()
    fills = imputer.statistics_
    kept = np.array([imputer.keep_empty_features or fill is None or fill == fill for fill in fills], dtype=bool)
    filled = x.select(kept).fill_missing(fills[kept].astype(imputer._fill_dtype), imputer.missing_values)
    return with_indicator(imputer, x, filled)


def with_indicator(imputer: Any, x: Frame, filled: Frame) -> Frame:
    """Append the indicators of the missing values in ``x`` to the imputed columns, if the imputer adds them."""
    if not imputer.add_indicator:
        return filled
    return Frame.concat([filled, x.select(imputer.indicator_.features_).is_missing(imputer.missing_values)])


@exports(MissingIndicator, "transform")
def _indicate(indicator: MissingIndicator, x: Frame) -> Frame:
    others = np.setdiff1d(np.arange(x.width), indicator.features_)
    if indicator.error_on_new and len(others):
        gaps = x.select(others).is_missing(indicator.missing_values).dense()
        require_all(~gaps, "a gap in a column that had none at fitting")
    flags = x.select(indicator.features_).is_missing(indicator.missing_values)
    return flags.as_array(sparse=x.sparse if indicator.sparse == "auto" else indicator.sparse)


@exports(SimpleImputer, "inverse_transform")
def _restore_gaps(imputer: SimpleImputer, x: Frame) -> Value:
    """scikit-learn takes a column that is missing in the whole batch for one that it dropped at fitting."""
    if not imputer.add_indicator:
        raise UnsupportedError("without add_indicator it has no inverse. Fit it with add_indicator=True.")
    flagged, width = imputer.indicator_.features_, len(imputer.statistics_)
    matrix, count = x.astype(np.float64).dense(), x.width - len(flagged)
    if not len(flagged):
        return matrix
    x.note_whole_batch()
    gaps = (matrix[:, count:] != 0).astype(np.float64) @ np.eye(width)[flagged] > 0
    present = ~gaps.all(axis=0, keepdims=True)
    sources = np.zeros_like(gaps, np.int64) + present.cumsum(axis=1) - 1
    require_all(sources[:, -1] >= count - 1, "a column is missing in every row of the batch")
    values = np.where(sources < count, np.take_along_axis(matrix, sources.clip(0, count - 1), axis=1), 0)
    return np.where(gaps, np.nan if is_missing(imputer.missing_values) else float(imputer.missing_values), values)
