"""Finds out whether a step with a user's exporter rejects NaN and infinity, so that its author need not check."""

from typing import Any

import numpy as np

from onnxctx import tables
from onnxctx.export.frame import Frame
from onnxctx.export.inputs import sample_at
from onnxctx.export.oracle import ask, private_copy, raises
from onnxctx.graph.types import Array

_MOST_CALLS = 256  # After this many calls for one kind of value, the remaining groups of columns are not split further.


def reject_non_finite_as_it_does(estimator: Any, method: str, x: Frame) -> None:
    """Add a check for each column in which the step raises on NaN, or on infinity."""
    floats = np.flatnonzero(x.kinds == "f")
    rows = sample_at(estimator, method, x, most=2) if len(floats) and hasattr(estimator, method) else None
    if rows is None or tables.container_of(rows) == "records" or tables.column_count(rows) != x.width:
        return
    twin = private_copy(estimator)

    def rejects(columns: Array, value: float) -> bool:
        return raises(lambda: ask(twin, method, tables.with_cells(rows, [(columns, value)])))

    def rejecting(value: float) -> list[int]:
        found, groups = [], [floats]
        for group in groups:
            if rejects(group, value):
                is_settled = len(group) == 1 or len(groups) > _MOST_CALLS
                found += group.tolist() if is_settled else []
                groups += [] if is_settled else np.array_split(group, 2)
        return sorted(found)

    if not rejects(floats[:0], 0.0):
        nan, infinite = rejecting(np.nan), rejecting(np.inf)
        x.select(np.intersect1d(nan, infinite)).require_finite()
        x.select(np.setdiff1d(infinite, nan)).require_finite(allow_nan=True)
        x.select(np.setdiff1d(nan, infinite)).require_present()
