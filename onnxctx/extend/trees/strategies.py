"""The ways to add up the leaves of trees, and the one function that chooses among them by their costs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from onnxctx.array import Symbolic, Value, branch, op
from onnxctx.extend.trees.bit_masks import bit_masks
from onnxctx.extend.trees.ensembles import ensemble_per_output, gathered_leaves, one_ensemble, packed_votes
from onnxctx.extend.trees.sums import LeafSum, Plan

# Each gives its plan for a sum, or None if it would not be exact.
STRATEGIES = (one_ensemble, ensemble_per_output, packed_votes, gathered_leaves, bit_masks)
# A second strategy doubles the file and slows every call, so it must be this many times quicker on large batches,
# and save this many nanoseconds on each row.
_LEAST_SPEED_UP, _LEAST_SAVING = 1.5, 2_500
_forced: ContextVar[str] = ContextVar("forced", default="")


@contextmanager
def forced(name: str) -> Iterator[None]:
    """For tests and benchmarks: inside the block, this strategy is chosen wherever it gives the right answers."""
    token = _forced.set(name)
    try:
        yield
    finally:
        _forced.reset(token)


def choose(task: LeafSum) -> tuple[Plan, Plan, int]:
    """The plan for small batches, the plan for large ones, and the number of rows from which a batch is large."""
    plans = {strategy.__name__: plan for strategy in STRATEGIES if (plan := strategy(task))}
    small = min((plan for plan in plans.values() if not plan.for_batches), key=lambda p: p.per_call + p.per_row)
    if plan := plans.get(_forced.get()):
        return small if plan.for_batches else plan, plan, 2
    large = min((plan for plan in plans.values() if plan.for_batches), key=lambda p: p.per_row, default=small)
    saving = small.per_row - large.per_row
    if saving < _LEAST_SAVING or small.per_row < _LEAST_SPEED_UP * large.per_row:
        return small, small, 0
    return small, large, int(large.per_call / saving) + 2


def write(task: LeafSum, matrix: Value) -> Symbolic:
    """The sum, ``[N, outputs]``, by the chosen plans."""
    small, large, rows = choose(task)
    if small is large:
        return small.write(matrix)

    def on_large_batch(matrix: Value) -> Symbolic:
        matrix.ctx.holds_tables = True  # Each constant of the outer graph would cost every call 0.1 µs.
        return large.write(matrix)

    task.export.batch_rows = max(task.export.batch_rows, rows)
    return branch(op.Size(matrix) >= rows * matrix.width, on_large_batch, small.write, matrix)
