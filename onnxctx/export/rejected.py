"""Finds out whether a step with a user's exporter rejects NaN and infinity, so that its author need not check."""

from typing import Any

import numpy as np

from onnxctx import tables
from onnxctx.export.frame import Frame
from onnxctx.export.inputs import sample_at
from onnxctx.export.oracle import ask, private_copy, raises
from onnxctx.graph.types import Array

# For one kind of value, this many calls find the columns that reject it, and as many try those columns in other rows.
_MOST_CALLS = 256


def reject_non_finite_as_it_does(estimator: Any, method: str, x: Frame) -> None:
    """Add a check for each column in which the step raises on NaN, or on infinity, whatever the row holds besides.

    A rejection that depends on other columns is left to the exporter's own checks.
    """
    floats = np.flatnonzero(x.kinds == "f")
    rows = sample_at(estimator, method, x, most=_MOST_CALLS) if len(floats) and hasattr(estimator, method) else None
    if rows is None or tables.container_of(rows) == "records" or tables.column_count(rows) != x.width:
        return
    twin, count = private_copy(estimator), tables.row_count(rows)

    def rejects(columns: Array, value: float, row: int = 0) -> bool:
        pair = tables.take_rows(rows, [row, (row + 1) % count])  # Some steps do not take a single row.
        return raises(lambda: ask(twin, method, tables.with_cells(pair, [(columns, value)])))

    def rejecting(value: float) -> list[int]:
        found, groups = list[Array](), [floats]
        for group in groups:
            if rejects(group, value):
                is_settled = len(group) == 1 or len(groups) > _MOST_CALLS
                found += [group] if is_settled else []
                groups += [] if is_settled else np.array_split(group, 2)
        others = range(1, min(count, _MOST_CALLS // max(len(found), 1)))
        return sorted(
            column for group in found if all(rejects(group, value, row) for row in others) for column in group
        )

    if not rejects(floats[:0], 0.0):
        nan, infinite = rejecting(np.nan), rejecting(np.inf)
        x.select(np.intersect1d(nan, infinite)).require_finite()
        x.select(np.setdiff1d(infinite, nan)).require_finite(allow_nan=True)
        x.select(np.setdiff1d(nan, infinite)).require_present()
