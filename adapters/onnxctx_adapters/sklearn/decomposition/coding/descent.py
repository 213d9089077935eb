"""The lasso by coordinate descent. It stops when scikit-learn does, since that decides the last digits."""

from typing import Any

import numpy as np

from onnxctx import Value, op
from onnxctx.extend import Array, loop, take

_TOLERANCE = 1e-8


def lasso_by_descent(
    gram: Array, overlaps: Value, squares: Value, sweeps: int, *, penalty: float, positive: bool
) -> Value:
    """Find each row's code. ``squares`` are the rows' squared norms, and ``overlaps`` their products with the atoms.

    The codes are held transposed, so that updating one atom replaces one row.
    """
    targets, lengths = overlaps.T, np.where(gram.diagonal() == 0, np.inf, gram.diagonal())
    others = gram - np.diag(gram.diagonal())

    def review(codes: Value) -> tuple[Value, Value]:
        """Find the rows that have not converged, and the atoms that the screening rule has not ruled out."""
        gap, pulls = _duality_gap(codes, gram @ codes, targets, squares, penalty, positive)
        if not penalty:
            return gap > _TOLERANCE * squares, abs(pulls) >= 0
        reach = np.sqrt(2 * abs(gap)) / penalty
        return gap > _TOLERANCE * squares, (1 - abs(pulls)) / np.sqrt(lengths)[:, None] <= reach

    def sweep(done: Value, before: Value, free: Value, running: Value) -> Any:
        movable = free & running

        def update(turn: Value, codes: Value) -> Any:
            k = turn[None]
            pull = targets[k] - take(others, k, axis=0) @ codes
            shrunk = np.maximum(pull - penalty, 0) if positive else pull - pull.clip(-penalty, penalty)
            return True, [op.ScatterND(codes, k[None], np.where(movable[k], shrunk / take(lengths, k), codes[k]))]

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
    """Return each row's duality gap, and each atom's product with the dual point."""
    pulls, match = targets - explained, (codes * targets).sum(axis=0)
    if not penalty:
        return (pulls * pulls).sum(axis=0), pulls
    residual = squares + (codes * explained).sum(axis=0) - 2 * match
    bound = np.maximum(_largest(pulls if positive else abs(pulls)), penalty)
    scale = penalty / bound
    gap = 0.5 * residual * (1 + scale * scale) + penalty * abs(codes).sum(axis=0) - scale * (squares - match)
    return gap, pulls / bound
