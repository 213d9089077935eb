"""Measures the estimator's own rounding noise, which no model could reproduce."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from onnxctx import tables
from onnxctx.export.oracle import Oracle
from onnxctx.graph.types import Array
from onnxctx.verification.comparison import as_matrix, column_scale, distance, magnitude
from onnxctx.verification.plan import Case
from onnxctx.verification.probes import FAR, INFINITIES, THRESHOLDS

# Noise is measured by moving numbers a few units in their last place. An error may be this many times the result.
_NOISE_FACTOR = 16
_SMALL_STEP, _LARGE_STEP, _TRIALS = 2, 256, 6
_LARGEST_COMMON_NOISE = 1e-3


@dataclass(frozen=True)
class Noise:
    """``ask(change, rows)`` gives one answer of the estimator, after ``change`` was applied to its fitted arrays."""

    ask: Callable[[Callable[[Array], Array], Any], Any]
    weights: Sequence[Array]  # the fitted arrays that are summed in an order which differs between libraries
    single: bool  # whether the answer comes from float32 arithmetic
    irregular: bool = False  # whether rounding error varies by row, as in the square root of a near-zero difference

    def explains(self, case: Case, got: Array, want: Array, allowed: Array) -> Array:
        """For each row, whether the estimator's answer moves as far when its sums round differently."""
        rng, base = np.random.default_rng(0), allowed
        small, large = ([self._trial(case, want, n, rng) for _ in range(_TRIALS)] for n in (_SMALL_STEP, _LARGE_STEP))
        little, much = (np.max([distance(trial, want) for trial in own], axis=0) for own in (small, large))
        # A smooth response grows with the step. A jump, as at a tree's threshold, does not, and is not noise.
        smooth = np.where(np.isfinite(much) & (much >= 4 * little), much, 0) / _LARGE_STEP
        common = np.median(np.nan_to_num(little, posinf=1e300), axis=0)  # cancellation shakes most rows alike
        cap = _LARGEST_COMMON_NOISE * column_scale(want)
        allowed = allowed + _NOISE_FACTOR * (smooth + np.where(common <= cap, common, 0))
        if self.irregular:
            most = _LARGEST_COMMON_NOISE * max(magnitude(want).max(), 1)
            allowed = allowed + np.minimum(_NOISE_FACTOR * np.maximum(little, much), most)
        if self.single:  # a long float32 sum errs in steps, which small changes miss and float64 shows
            drift = distance(self._in_float64(case, want), want)
            allowed = allowed + np.where(drift <= cap, drift, 0)
        explained = np.asarray((distance(got, want) <= allowed).all(axis=1))
        if case.probes:  # a made-up row may land on a tie, but a row of the sample must get the same answer
            explained |= np.any([(distance(got, trial) <= allowed).all(axis=1) for trial in small], axis=0)
        # Far out, rounding can swamp a sum. Among neighbours, a probe can tie in more ways than the trials reach.
        if (case.kind in (FAR, INFINITIES) and self.weights) or (case.probes and self.irregular):
            explained |= (little > base).any(axis=1)
        return explained

    def _in_float64(self, case: Case, want: Array) -> Array:
        def widened(array: Array) -> Array:
            return array.astype(np.float64) if array.dtype == np.float32 else array

        try:
            return as_matrix(self.ask(widened, tables.with_numbers(case.rows, widened))).reshape(want.shape)
        except Exception:  # compiled code may insist on the precision that it was fitted in
            return want

    def _trial(self, case: Case, want: Array, step: int, rng: np.random.Generator) -> Array:
        def nudge(array: Array) -> Array:
            if array.dtype.kind != "f":
                return array
            unit = np.finfo(np.float32 if self.single else array.dtype).eps
            return (array * (1 + step * unit * rng.uniform(-1, 1, array.shape))).astype(array.dtype)

        def nudge_weights(array: Array) -> Array:
            return nudge(array) if any(np.may_share_memory(array, known) for known in self.weights) else array

        for rows in [case.rows] if case.kind == THRESHOLDS else [tables.with_numbers(case.rows, nudge), case.rows]:
            try:
                return as_matrix(self.ask(nudge_weights, rows)).reshape(want.shape)
            except Exception:  # a moved value may be an unknown category
                continue
        return want


def tied(estimator: Any, X: Any, got: Array, want: Array, tolerance: float) -> Array:
    """For each row, whether the estimator's own scores put the two labels level."""
    method = next((name for name in ("decision_function", "predict_proba") if hasattr(estimator, name)), None)
    level = np.zeros(len(got), dtype=bool)
    try:
        scores = Oracle(estimator, {method: method}).answer(X)[method] if method and got.shape[1] == 1 else None
        position = {label: i for i, label in enumerate(np.asarray(getattr(estimator, "classes_", [-1, 1])).tolist())}
        ours, theirs = ([position[label] for label in labels[:, 0].tolist()] for labels in (got, want))
    except Exception:  # without scores and classes there is no tie to see
        return level
    scores = np.stack([0 * scores, scores], axis=1) if isinstance(scores, np.ndarray) and scores.ndim == 1 else scores
    if not isinstance(scores, np.ndarray) or scores.shape[1] != len(position):
        return level
    rows, sizes = np.arange(len(scores)), magnitude(scores).max(axis=1)
    gap = np.abs(scores[rows, ours] - scores[rows, theirs])
    return np.asarray(gap <= tolerance * np.maximum(sizes, max(np.median(sizes), 1.0)))
