"""Evaluates each distinct test of the splits once, on all rows. Truth tables and SHAP values start from these tests."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from onnxctx.array import Value, op
from onnxctx.extend.trees.description import starts_of, within_runs
from onnxctx.extend.trees.operators import OTHER_THAN, Splits
from onnxctx.graph.types import Array

# Every comparison is false for NaN, so a split that sends NaN to its true branch is tested by the opposite comparison.
# That makes the second and the third of these true for the rows that take the false branch.
_COMPARISONS = (np.less_equal, np.greater, np.equal)
_RUN_LENGTHS = 2 ** np.arange(6)
_COPYING_A_COLUMN = 1.5  # Its cost, as a number of tests.


@dataclass(frozen=True, eq=False)
class Tests:
    """The distinct tests, sorted by comparison and column."""

    comparison: Array
    column: Array
    threshold: Array
    of_split: Array  # Each split's test.
    inverted: Array  # Whether a split takes its false branch where its test passes.

    @staticmethod
    def of(splits: Splits) -> Tests:
        kind, width = np.where(splits.mode == OTHER_THAN, 2, splits.nan_true), int(splits.position.max()) + 1
        thresholds, rank = np.unique(splits.threshold, return_inverse=True)
        keys, test = np.unique((kind * width + splits.position) * len(thresholds) + rank, return_inverse=True)
        comparison, column = np.divmod(keys // len(thresholds), width)
        return Tests(comparison, column, thresholds[keys % len(thresholds)], test, kind > 0)

    def run(self, rows: Value, dtype: Any) -> tuple[Value, Array]:
        """A matrix that has 1 where a row passes a test, ``[tests, rows]``, and each test's position in it.

        Tests on the same column are grouped in runs of equal length, which share one copy of the column.
        """
        parts, positions, done = [], [], 0
        for kind in np.unique(self.comparison):
            columns, counts = np.unique(self.column[self.comparison == kind], return_counts=True)
            runs = -(-counts // _RUN_LENGTHS[:, None])
            best = np.argmin((_RUN_LENGTHS + _COPYING_A_COLUMN) * runs.sum(axis=1))
            runs, length = runs[best], _RUN_LENGTHS[best]
            place = np.repeat(starts_of(runs * length)[:-1], counts) + within_runs(counts)
            limits = np.zeros(runs.sum() * length, rows.dtype)
            limits[place] = self.threshold[self.comparison == kind]
            values = op.Gather(rows.T, np.repeat(columns, runs)[:, None])
            passed = _COMPARISONS[kind](values, limits.reshape(-1, length, 1))
            parts.append(op.Reshape(passed.astype(dtype), [len(limits), -1]))
            positions.append(done + place)
            done += len(limits)
        return np.concatenate(parts), np.concatenate(positions).astype(np.int32)
