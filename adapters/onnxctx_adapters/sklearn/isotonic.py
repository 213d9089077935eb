"""Exporters for ``IsotonicRegression``."""

from collections.abc import Sequence

import numpy as np
from sklearn.isotonic import IsotonicRegression

from onnxctx import Frame, Value, exports
from onnxctx.extend import Array, require_all, take


@exports(IsotonicRegression, "predict", "transform")
def _isotonic(model: IsotonicRegression, x: Frame) -> Value:
    x.check_width(1)
    x.note_thresholds(0, [model.X_min_, model.X_max_], jumps=model.out_of_bounds != "clip")
    values = x.astype(model.X_thresholds_.dtype).dense()
    result = along_curves([model], values)
    if model.out_of_bounds == "clip" or len(model.X_thresholds_) == 1:
        return result[:, 0]
    outside = (values < model.X_min_) | (values > model.X_max_)
    if model.out_of_bounds == "raise":
        require_all(~outside, "a value outside the range seen at fitting")
        return result[:, 0]
    return np.where(outside, np.nan, result)[:, 0]


def along_curves(models: Sequence[IsotonicRegression], values: Value) -> Value:
    """Map each column through its own model's curve, which is flat beyond its ends."""
    knots, heights = _rows([m.X_thresholds_ for m in models]), _rows([m.y_thresholds_ for m in models])
    widths = np.diff(knots, append=knots[:, -1:])
    slopes = np.diff(heights, append=heights[:, -1:]) / np.where(widths == 0, 1, widths)
    inside: Value = np.clip(values.astype(knots.dtype), knots[:, 0], knots[:, -1])
    # For a value exactly on a knot, scipy uses the next segment in float64 and the previous one in float32.
    segment = np.searchsorted(knots[:, 1:], inside, "right" if knots.dtype == np.float64 else "left")
    segment = segment + np.arange(0, knots.size, knots.shape[1])
    curve = take(slopes, segment) * (inside - take(knots, segment)) + take(heights, segment)
    return curve.astype(knots.dtype)


def _rows(vectors: Sequence[Array]) -> Array:
    """Stack vectors as the rows of a matrix. The shorter ones are padded with their last item."""
    positions = np.arange(max(map(len, vectors)))
    return np.array([vector.take(positions, mode="clip") for vector in vectors])
