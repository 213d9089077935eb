"""The types that the strategies share: the sum that is wanted, and a strategy's offer to write it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from onnxctx.array import Value, by_row_chunks, op
from onnxctx.export.state import Export
from onnxctx.extend.trees.operators import answers_in_float64
from onnxctx.extend.trees.routing import Routing
from onnxctx.graph.types import Array


@dataclass(frozen=True, eq=False)
class LeafSum:
    """A sum to write. ``values`` and ``target`` are as in ``Trees``, and ``in_order`` is as in ``sum_leaves``."""

    routing: Routing
    values: Array
    target: Array
    in_order: bool
    export: Export

    @property
    def outputs(self) -> int:
        return max(self.values.shape[1], int(self.target.max()) + 1)

    @property
    def has_recent_operators(self) -> bool:
        """Whether the opsets are new enough for bit masks and truth tables. Older ones are meant for older runtimes."""
        return self.export.ctx.get_opset_version() >= 18 and answers_in_float64(self.export.ctx)

    @cached_property
    def trees_by_output(self) -> list[Array]:
        return np.split(np.argsort(self.target, kind="stable"), np.bincount(self.target).cumsum()[:-1])

    @cached_property
    def takes_turns(self) -> bool:
        """Whether tree i adds to output ``i % outputs``, and every output has equally many trees, as in boosting."""
        count = len(self.trees_by_output)
        return len(self.target) % count == 0 and np.array_equal(self.target, np.arange(len(self.target)) % count)


@dataclass(frozen=True)
class Offer:
    """One way to compute a sum. ``write(matrix)`` writes it, and the costs are nanoseconds on one thread."""

    write: Callable[[Value], Value]
    per_call: float
    per_row: float
    for_batches: bool = False  # It needs two rows or more, and gains little from the runtime's threads.

    def cost(self, rows: int) -> float:
        return self.per_call + rows * self.per_row


def offer_in_chunks(function: Callable[[Value], Value], rows: int, per_call: float, per_row: float) -> Offer:
    """The offer that runs a function on this many rows at a time. Each chunk pays the cost of a call."""
    return Offer(partial(by_row_chunks, function, rows=rows), per_call, per_row + per_call / rows, for_batches=True)


def sum_by_labels(task: LeafSum, labels: Value, leaf_of_label: Array) -> Value:
    """``[rows, outputs]``, from each leaf's label ``[trees, rows]`` and a table of leaves ``[trees, labels]``."""
    groups, sums = len(task.trees_by_output), []
    for table in np.moveaxis(task.values[leaf_of_label], 2, 0):
        terms = op.Reshape(op.GatherElements(table, labels, axis=1), [len(table) // groups, -1])
        sums.append(op.Reshape(op.ReduceSum(terms, axes=[0]), [groups, -1]))
    return np.concatenate(sums).T
