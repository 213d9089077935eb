"""Functions of scipy's that are not ufuncs."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from onnxctx.array import by_row_chunks
from onnxctx.tracing.arrays.array import TracedArray, to_array
from onnxctx.tracing.arrays.protocols import on_values
from onnxctx.tracing.engine.replacements import REPLACEMENTS, replaces
from onnxctx.tracing.engine.symbolic import holds_traced, refuse, with_batch

# Each distance, from the differences along the last axis.
_DISTANCES = {
    "euclidean": lambda differences: np.sqrt(np.square(differences).sum(axis=2)),
    "sqeuclidean": lambda differences: np.square(differences).sum(axis=2),
    "cityblock": lambda differences: np.abs(differences).sum(axis=2),
}
_DIFFERENCES_AT_ONCE = 2**20

for _name in ("scipy.special.softmax", "scipy.special.log_softmax", "scipy.special.logsumexp"):
    REPLACEMENTS[_name] = partial(on_values, _name)


@replaces("scipy.spatial.distance.cdist")
def _distances(XA: Any, XB: Any, metric: Any = "euclidean") -> TracedArray:
    if holds_traced(XB) or metric not in _DISTANCES:
        refuse(f"cdist other than from the rows to fixed points, by one of {list(_DISTANCES)},")
    rows, points = to_array(XA).astype(np.float64).value, np.asarray(XB, np.float64)
    count = max(_DIFFERENCES_AT_ONCE // points.size, 1)
    distances = by_row_chunks(lambda chunk: _DISTANCES[metric](chunk[:, None] - points), rows, rows=count)
    return TracedArray(with_batch(distances))


@replaces("scipy.stats.zscore")
def _z_scores(a: Any, axis: Any = 0, ddof: int = 0) -> Any:
    x = to_array(a)
    scores = (x - x.mean(axis, keepdims=True)) / x.std(axis, ddof=ddof, keepdims=True)
    return np.where(x.max(axis, keepdims=True) == x.min(axis, keepdims=True), np.nan, scores)
