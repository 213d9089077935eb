"""The lasso by coordinate descent. Where it stops decides the last digits, so it stops where scikit-learn does."""

from typing import Any

import numpy as np

from onnxctx import Value, op
from onnxctx.extend import Array, loop

_TOLERANCE = 1e-8


def lasso_by_descent(
    gram: Array, overlaps: Value, squares: Value, sweeps: int, *, penalty: float, positive: bool
) -> Value:
    """The codes of rows with these squared lengths. Inside, there is a row for each atom, which one step replaces."""
    targets, lengths = overlaps.T, np.where(gram.diagonal() == 0, np.inf, gram.diagonal())
    others = gram - np.diag(gram.diagonal())

    def review(codes: Value) -> tuple[Value, Value]:
        """Which rows are still short of the optimum, and which atoms can still be part of it."""
        gap, pulls = _duality_gap(codes, gram @ codes, targets, squares, penalty, positive)
        if not penalty:
            return gap > _TOLERANCE * squares, abs(pulls) >= 0
        reach = np.sqrt(2 * abs(gap)) / penalty
        return gap > _TOLERANCE * squares, (1 - abs(pulls)) / np.sqrt(lengths)[:, None] <= reach

    def sweep(done: Value, before: Value, free: Value, running: Value) -> Any:
        movable = free & running

        def update(turn: Value, codes: Value) -> Any:
            k = turn[None]
            pull = targets[k] - np.take(others, k, axis=0) @ codes
            shrunk = np.maximum(pull - penalty, 0) if positive else pull - pull.clip(-penalty, penalty)
            return True, [op.ScatterND(codes, k[None], np.where(movable[k], shrunk / np.take(lengths, k), codes[k]))]

        (codes,) = loop(len(gram), [before], update)
        calm = _largest(abs(codes - before)) <= _TOLERANCE * _largest(abs(codes))
        reviewed = running & (calm | (_largest(abs(codes)) == 0) | (done == sweeps - 1))
        short, possible = review(codes)
        free, running = free & (possible | ~(reviewed & short)), running & (short | ~reviewed)
        return running.any(), [np.where(free, codes, 0), free, running]

    start: Value = np.zeros_like(targets)
    running, free = review(start)
    return loop(sweeps, [start, free, running], sweep)[0].T


def _largest(matrix: Value) -> Value:
    return op.ReduceMax(matrix, axes=[0], keepdims=0)


def _duality_gap(
    codes: Value, explained: Value, targets: Value, squares: Value, penalty: float, positive: bool
) -> tuple[Value, Value]:
    """The gap, and each atom's overlap with the dual point."""
    pulls, match = targets - explained, (codes * targets).sum(axis=0)
    if not penalty:
        return (pulls * pulls).sum(axis=0), pulls
    residual = squares + (codes * explained).sum(axis=0) - 2 * match
    bound = np.maximum(_largest(pulls if positive else abs(pulls)), penalty)
    scale = penalty / bound
    gap = 0.5 * residual * (1 + scale * scale) + penalty * abs(codes).sum(axis=0) - scale * (squares - match)
    return gap, pulls / bound
