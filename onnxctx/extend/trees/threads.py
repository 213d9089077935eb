"""Lets a graph find out how many threads the runtime gives to a tree operator."""

from __future__ import annotations

import numpy as np

from onnxctx.array import Value, op
from onnxctx.extend.trees.operators import AT_MOST, Splits, ensemble

_TREES = 256
_LARGE = 2.0**24  # In float32, adding 1 to this number leaves it as it is.


def share_of_one_thread(matrix: Value) -> Value:
    """About ``1 / threads``, as a float32 of shape ``[1]``. The matrix must have a row, whose values do not matter.

    For one row and several targets, onnxruntime gives each thread a run of trees, and then adds up the threads' sums.
    Here the first tree gives a large number and all others give 1. Rounding loses the ones that are in the first
    thread's run, and keeps the rest. A runtime that adds in one run loses all of them, and so reports one thread.
    Only the choice between equivalent strategies may depend on this.
    """
    zeros = np.zeros(_TREES, np.int64)
    stumps = Splits(zeros + 1, zeros, (zeros + AT_MOST).astype(np.uint8), zeros, zeros > 0, ~zeros, ~(zeros + 1))
    weights = np.repeat(np.append(_LARGE, np.ones(_TREES - 1)), 2)
    cell = op.Cast(op.Slice(matrix, [0, 0], [1, 1]), to=np.float32)  # A constant would be folded, without threads.
    kept = op.Sub(op.Gather(ensemble(stumps, cell, weights, np.repeat(zeros, 2), 2), np.int64(0), axis=1), _LARGE)
    return op.Sub(1, op.Div(kept, _TREES))
