"""What an exporter can ask of its trees: the sum of the leaves that a row reaches, their values, or their numbers."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from onnxctx.array import Value, take
from onnxctx.export.frame import Frame
from onnxctx.extend.chunks import within_memory
from onnxctx.extend.trees import ensembles, portable, strategies
from onnxctx.extend.trees.description import Trees
from onnxctx.extend.trees.operators import answers_in_float64
from onnxctx.extend.trees.routing import Routing, route
from onnxctx.extend.trees.sums import LeafSum
from onnxctx.graph.types import Array

_MOST_TOKENS, _TOKEN_CELLS = 1 << 9, 1 << 19


def sum_leaves(trees: Trees, x: Frame, *, in_order: bool = False) -> Value:
    """The sum of the leaves that each row reaches, ``[N, outputs]``, in the dtype of ``trees.values``.

    With several threads, the runtime may add the trees in another order. Pass ``in_order=True`` where the last bit of
    the sum can break a tie between classes.
    """
    target = np.zeros(len(trees), np.int64) if trees.target is None else trees.target

    def summed(routing: Routing, matrix: Value) -> Value:
        return strategies.write(LeafSum(routing, trees.values, target, in_order, x.export), matrix)

    return on_matrix(trees, x, summed)


def sum_logits(trees: Trees, x: Frame) -> Value:
    """``sum_leaves``, for a sum that goes into the logistic function.

    That function begins by negating its input. Here the leaves are stored negated, which saves it a node.
    """
    return -sum_leaves(trees.with_values(-trees.values), x)


def leaf_values(trees: Trees, x: Frame) -> Value:
    """The value of the leaf that each row reaches in each tree, ``[N, trees]``, for leaves that hold one number."""
    values = trees.values[:, 0]
    if x.ctx.target == "portable" or not answers_in_float64(x.ctx):
        return take(values, leaf_numbers(trees, x))

    def found(routing: Routing, matrix: Value) -> Value:
        splits, matrix = routing.for_operator(matrix)
        return ensembles.values_by_tree(splits, matrix.astype(np.float64), values)

    return on_matrix(trees, x, found).astype(values.dtype)


def leaf_numbers(trees: Trees, x: Frame, numbers: Array | None = None) -> Value:
    """The leaf that each row reaches in each tree, as int64 ``[N, trees]``.

    By default a leaf's number is its row in ``trees.values``. ``numbers`` gives the library's own number for each leaf.
    """
    own = np.arange(len(trees.values)) if numbers is None else numbers

    def found(routing: Routing, matrix: Value) -> Value:
        if x.ctx.target == "portable":
            return portable.at_leaves(routing, matrix, own.astype(np.int64))
        return ensembles.numbers_by_tree(*routing.for_operator(matrix), own).astype(np.int64)

    return on_matrix(trees, x, found)


def on_matrix(trees: Trees, x: Frame, answer: Callable[[Routing, Value], Value]) -> Value:
    """Build the dense matrix that the splits read, and return ``answer(routing, matrix)``.

    Where sparse columns or categorical splits make that matrix wide, it is built for a few rows at a time.
    """

    def on_rows(x: Frame) -> Value:
        routing = route(trees, x)
        return within_memory(lambda *own: answer(routing, routing.matrix(*own)), *routing.sources, cells=routing.flags)

    tokens = int(np.isin(np.flatnonzero(x.listed), trees.feature).sum())
    if tokens <= _MOST_TOKENS or x.ctx.parent is not None:
        return on_rows(x)
    return x.by_row_chunks(on_rows, rows=_TOKEN_CELLS // tokens + 1)
