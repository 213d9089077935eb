"""The ways to add up the leaves of trees, and the one function that chooses among them by their costs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace

import numpy as np

from onnxctx.array import Value, branch, op
from onnxctx.extend.trees.bit_masks import bit_masks
from onnxctx.extend.trees.ensembles import (
    ensemble_per_output,
    gathered_leaves,
    likelier_child,
    one_ensemble,
    packed_votes,
)
from onnxctx.extend.trees.portable import level_walk, split_scan, symmetric_levels
from onnxctx.extend.trees.sums import LeafSum, Offer
from onnxctx.extend.trees.threads import share_of_one_thread
from onnxctx.extend.trees.truth_tables import truth_tables

# Each strategy returns an offer with its cost, or None if it cannot give this sum exactly.
STRATEGIES = (one_ensemble, ensemble_per_output, packed_votes, likelier_child, gathered_leaves, bit_masks, truth_tables)
PORTABLE_STRATEGIES = (level_walk, split_scan, symmetric_levels)
# A second strategy doubles the file and slows every call, so it must be this many times quicker on large batches,
# and save this many nanoseconds on each row.
_LEAST_SPEED_UP, _LEAST_SAVING = 1.5, 700
_SMALL_BATCH = 16  # The rows for which the strategy for small batches is chosen.
_forced: ContextVar[str] = ContextVar("forced", default="")


@contextmanager
def forced(name: str) -> Iterator[None]:
    """For tests and benchmarks: inside the block, this strategy is chosen wherever it gives the right answers."""
    token = _forced.set(name)
    try:
        yield
    finally:
        _forced.reset(token)


def choose(task: LeafSum) -> tuple[Offer, Offer]:
    """The offer for small batches and the offer for large ones, which may be the same."""
    allowed = PORTABLE_STRATEGIES if task.export.ctx.target == "portable" else STRATEGIES
    offers = {strategy.__name__: offer for strategy in allowed if (offer := strategy(task))}
    rows = task.export.batch_size
    walks = [offer for offer in offers.values() if not offer.for_batches]
    small = min(walks, key=lambda offer: offer.cost(_SMALL_BATCH))
    if (offer := offers.get(_forced.get())) and (rows != 1 or not offer.for_batches):
        free = replace(offer, per_call=0, per_row=0)
        return small if offer.for_batches and not rows else free, free
    if rows:
        best = min(offers.values() if rows > 1 else walks, key=lambda offer: offer.cost(rows))
        return best, best
    large = min(
        (offer for offer in offers.values() if offer.for_batches), key=lambda offer: offer.per_row, default=small
    )
    pays = small.per_row >= max(_LEAST_SPEED_UP * large.per_row, large.per_row + _LEAST_SAVING)
    return small, large if pays else small


def write(task: LeafSum, matrix: Value) -> Value:
    """The sum, ``[N, outputs]``, by the chosen offers."""
    small, large = choose(task)
    if small is large:
        return small.write(matrix)
    fewest_rows = int(large.per_call / (small.per_row - large.per_row)) + 2
    task.export.hints.note_batch_path(fewest_rows)

    def beats_the_threads(matrix: Value) -> Value:
        """The tree operator shares its work among all threads, so with enough of them it is the quicker one."""
        saving = share_of_one_thread(matrix) * small.per_row - large.per_row
        return op.Squeeze(saving * op.Shape(matrix, end=1).astype(np.float32) > large.per_call)

    def on_large_batch(matrix: Value) -> Value:
        matrix.ctx.holds_tables = True  # Each constant of the outer graph would cost every call 0.1 µs.
        return large.write(matrix)

    is_large = op.Size(matrix) >= fewest_rows * matrix.width
    use_large = branch(is_large, beats_the_threads, lambda matrix: op.Identity(np.False_, ctx=matrix.ctx), matrix)
    return branch(use_large, on_large_batch, small.write, matrix)
