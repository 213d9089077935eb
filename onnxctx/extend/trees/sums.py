"""What every strategy is given, and what it offers."""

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
        """A model with older opsets is meant for a runtime that lacks the operators of the strategies for batches."""
        return self.export.ctx.get_opset_version() >= 18 and answers_in_float64(self.export.ctx)

    @cached_property
    def trees_by_output(self) -> list[Array]:
        return np.split(np.argsort(self.target, kind="stable"), np.bincount(self.target).cumsum()[:-1])

    @cached_property
    def takes_turns(self) -> bool:
        """Whether the trees serve the outputs in turn, in whole rounds."""
        count = len(self.trees_by_output)
        return len(self.target) % count == 0 and np.array_equal(self.target, np.arange(len(self.target)) % count)


@dataclass(frozen=True)
class Plan:
    """A strategy's offer: ``write(matrix)`` gives the sum, at an estimated cost in nanoseconds on one thread."""

    write: Callable[[Value], Value]
    per_call: float
    per_row: float
    for_batches: bool = False  # It needs two rows or more, and gains little from the runtime's threads.

    def cost(self, rows: int) -> float:
        return self.per_call + rows * self.per_row


def plan_in_chunks(function: Callable[[Value], Value], rows: int, per_call: float, per_row: float) -> Plan:
    """The plan that runs a function on this many rows at a time. Each chunk pays the cost of a call."""
    return Plan(partial(_in_chunks, function, rows=rows), per_call, per_row + per_call / rows, for_batches=True)


def _in_chunks(function: Callable[[Value], Value], matrix: Value, *, rows: int) -> Value:
    """``function(matrix)`` on at most this many rows at a time. A small batch of a fixed size needs no Loop."""
    size = matrix.shape[0]
    if isinstance(size, int) and 0 < size <= rows:
        result = function(matrix)
        return result.declared([size, result.width])
    return by_row_chunks(function, matrix, rows=rows)


def sum_by_labels(task: LeafSum, labels: Value, leaf_of_label: Array) -> Value:
    """``[rows, outputs]``, from each leaf's label ``[trees, rows]`` and a table of leaves ``[trees, labels]``."""
    groups, sums = len(task.trees_by_output), []
    for table in np.moveaxis(task.values[leaf_of_label], 2, 0):
        terms = op.Reshape(op.GatherElements(table, labels, axis=1), [len(table) // groups, -1])
        sums.append(op.Reshape(op.ReduceSum(terms, axes=[0]), [groups, -1]))
    return np.concatenate(sums).T
