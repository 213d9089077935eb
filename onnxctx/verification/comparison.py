"""How far two answers may differ: a fixed tolerance, plus the estimator's own rounding noise."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from onnxctx import tables
from onnxctx.export.oracle import Oracle
from onnxctx.graph.context import OnnxContext
from onnxctx.graph.types import STRING, Array

# Relative to the largest answer in each column.
TOLERANCE_FLOAT64, TOLERANCE_FLOAT32 = 1e-9, 1e-5
# Noise is measured by moving numbers a few units in their last place. An error may be this many times the result.
_NOISE_FACTOR = 16
_SMALL_STEP, _LARGE_STEP, _TRIALS = 2, 256, 6
_LARGEST_COMMON_NOISE = 1e-3
# Rounding can tip a row over a threshold that follows a sum. More than this share of rows is no accident.
_LARGEST_TIPPED_SHARE = 0.01
# Operators whose rounding differs between libraries. The others give the same bits everywhere.
_INEXACT = (
    *("Cos", "Einsum", "Exp", "Gemm", "Log", "Loop", "MatMul", "Pow", "Reduce", "Scatter", "Sigmoid", "Sin"),
    *("Softmax", "Sum", "Tanh", "TreeEnsemble"),
)


def rounds_in_float32(ctx: OnnxContext) -> bool:
    """Whether some step computes in float32, so that later float64 steps inherit its rounding."""
    inexact = (node for node in ctx.nodes() if node.op_type.startswith(_INEXACT) and node.op_type != "Expand")
    inexact = (node for node in inexact if ctx.retrieve_type(node.outputs[0]).shape != ())
    return any(ctx.retrieve_type(node.outputs[0]).dtype == np.float32 for node in inexact)


def as_matrix(answer: Any) -> Array:
    """One row for each input row, whatever the answer's form."""
    if isinstance(answer, list):
        return np.concatenate([as_matrix(item) for item in answer], axis=1)
    rows = len(answer) if answer.ndim else 1
    return np.reshape(answer, (rows, answer.size // max(rows, 1)))


def shape_of(answer: Any) -> Any:
    return [item.shape for item in answer] if isinstance(answer, list) else answer.shape


def distance(got: Array, want: Array) -> Array:
    """How far apart each pair is: 0 for equal values and for two NaN, and infinite for different labels."""
    if STRING in (got.dtype, want.dtype) or "f" not in (got.dtype.kind, want.dtype.kind):
        return np.where(got == want, 0.0, np.inf)
    with np.errstate(all="ignore"):
        gap = np.abs(got.astype(float) - want.astype(float))
    if np.isfinite(gap).all():
        return np.asarray(gap)
    same = (got == want) | (np.isnan(got) & np.isnan(want))
    return np.asarray(np.where(same, 0.0, np.nan_to_num(gap, nan=np.inf, posinf=np.inf)))


def magnitude(want: Array) -> Array:
    return (
        np.where(np.isfinite(want), np.abs(want), 0).astype(float) if want.dtype.kind == "f" else np.zeros(want.shape)
    )


def column_scale(want: Array) -> Array:
    """The size of each column's answers. A column of almost nothing is measured against the others."""
    largest = magnitude(want).max(axis=0, initial=0)
    return np.asarray(np.maximum(largest, 1e-3 * min(largest.max(initial=0), 1.0)) + 1e-300)


@dataclass(frozen=True)
class Noise:
    """Measures how much the estimator's answers move when its sums round differently."""

    estimator: Any
    weights: Sequence[Array]
    single: bool
    jumpy: bool = False

    def explains(self, method: str, X: Any, got: Array, want: Array, allowed: Array, *, move_rows: bool) -> Array:
        """For each row, whether the difference is within that noise."""
        rng = np.random.default_rng(0)
        small, large = (
            [self._trial(method, X, want, step, rng, move_rows) for _ in range(_TRIALS)]
            for step in (_SMALL_STEP, _LARGE_STEP)
        )
        error = distance(got, want)
        # A smooth response shrinks with the step, and a jump does not; so dividing by a large step all but hides jumps.
        smooth = np.nan_to_num(np.max([distance(t, want) for t in large], axis=0), posinf=0) / _LARGE_STEP
        moved = np.max([distance(t, want) for t in small], axis=0)
        common = np.median(np.nan_to_num(moved, posinf=1e300), axis=0)  # cancellation shakes most rows alike
        allowed = allowed + _NOISE_FACTOR * (
            smooth + np.where(common <= _LARGEST_COMMON_NOISE * column_scale(want), common, 0)
        )
        if self.jumpy:  # these jump about from row to row, but stay tiny
            jumps = np.max([distance(t, want) for t in small + large], axis=0)
            allowed = allowed + np.minimum(_NOISE_FACTOR * jumps, _LARGEST_COMMON_NOISE * max(magnitude(want).max(), 1))
        if self.single:  # a long float32 sum errs in steps, which nudging misses and float64 shows
            drift = distance(self._in_float64(method, X, want), want)
            allowed = allowed + np.where(drift <= _LARGEST_COMMON_NOISE * column_scale(want), drift, 0)
        explained = (error <= allowed).all(axis=1)
        reached = np.any([distance(got, t) <= allowed for t in small + large[:1] * (not self.single)], axis=0)
        tipped = ~explained & (
            reached | (np.isfinite(error) & (error <= allowed + 2 * moved) & np.isfinite(moved))
        ).all(axis=1)
        few = tipped.sum() <= max(1, _LARGEST_TIPPED_SHARE * len(got))
        result: Array = explained | (tipped & bool(few and self.weights))
        return result

    def _in_float64(self, method: str, X: Any, want: Array) -> Array:
        def widened(array: Array) -> Array:
            return array.astype(np.float64) if array.dtype == np.float32 else array

        try:
            return as_matrix(Oracle(self.estimator, [method], widened).answer(_with_floats(X, widened))[method])
        except Exception:  # compiled code may insist on its fitted precision
            return want

    def _trial(self, method: str, X: Any, want: Array, step: int, rng: np.random.Generator, move_rows: bool) -> Array:
        def nudge(array: Array) -> Array:
            if array.dtype.kind != "f":
                return array
            unit = np.finfo(np.float32 if self.single else array.dtype).eps
            return (array * (1 + step * unit * rng.uniform(-1, 1, array.shape))).astype(array.dtype)

        def weights_nudged(array: Array) -> Array:
            return nudge(array) if any(np.may_share_memory(array, known) for known in self.weights) else array

        oracle = Oracle(self.estimator, [method], weights_nudged)
        for rows in [_with_floats(X, nudge), X] if move_rows else [X]:
            try:
                return as_matrix(oracle.answer(rows)[method])
            except Exception:  # a moved value may be an unknown category
                continue
        return want


def _with_floats(X: Any, change: Callable[[Array], Array]) -> Any:
    container = tables.container_of(X)
    if container == "sparse":
        X = X.copy()
        X.data = change(X.data)
    elif container == "array":
        X = change(X)
    elif container == "pandas" and tables.is_frame(X):
        X = X.apply(lambda column: change(column) if isinstance(column.dtype, np.dtype) else column)
    elif container == "polars" and tables.is_frame(X):
        floats = (column for column in X if column.dtype.is_float())
        X = X.with_columns(sys.modules["polars"].Series(column.name, change(column.to_numpy())) for column in floats)
    return X


def tied(estimator: Any, X: Any, got: Array, want: Array, tolerance: float) -> Array:
    """For each row, whether the estimator's own scores put the two labels level."""
    method = next((name for name in ("decision_function", "predict_proba") if hasattr(estimator, name)), None)
    level = np.zeros(len(got), dtype=bool)
    try:
        scores = Oracle(estimator, [method]).answer(X)[method] if method and got.shape[1] == 1 else None
        position = {label: i for i, label in enumerate(np.asarray(getattr(estimator, "classes_", [-1, 1])).tolist())}
        ours, theirs = ([position[label] for label in labels[:, 0].tolist()] for labels in (got, want))
    except Exception:  # without scores and classes there is no tie to see
        return level
    if not isinstance(scores, np.ndarray):
        return level
    scores = np.stack([0 * scores, scores], axis=1) if scores.ndim == 1 else scores
    if scores.shape[1] != len(position):
        return level
    rows = np.arange(len(scores))
    gap = np.abs(scores[rows, ours] - scores[rows, theirs])
    return np.asarray(gap <= tolerance * magnitude(scores).max(initial=0))
