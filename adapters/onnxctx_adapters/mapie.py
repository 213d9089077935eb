"""MAPIE's code is traced, but for its quantile of each row's bounds, which reads a count out of the data."""

from __future__ import annotations

import numpy as np

from onnxctx import Value
from onnxctx.extend import Array, require_all, substitutes


@substitutes("mapie.utils._compute_regression_quantile")
def _quantiles(
    conformity_scores: Value, alpha_np: Array, axis: int = 0, reverse: bool = False, unbounded: bool = False
) -> Value:
    """A score is NaN in every row if its training row was in every bootstrap sample. Such scores sort last."""
    sign, levels = 1 - 2 * reverse, (1 - 2 * alpha_np) * reverse + alpha_np
    scores = sign * (conformity_scores if axis else conformity_scores.T)
    count = (~np.isnan(scores)).sum(axis=1, keepdims=True)
    corrected = np.ceil(levels * (count + 1)) / count
    require_all(count > 0 if unbounded else corrected <= 1, "there are too few scores for this confidence level")
    place = np.where(corrected <= 1, np.floor((count - 1) * corrected), 0).astype(np.int64)
    return sign * np.where(corrected <= 1, np.take_along_axis(np.sort(scores, axis=1), place, axis=1), np.inf)
