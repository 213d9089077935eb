"""What a model can ask of its trees: their sum, each one's value, or each one's leaf."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from onnxctx import Frame, UnsupportedError
from onnxctx.array import Symbolic, Value, by_row_chunks, op, take
from onnxctx.graph.types import Array
from onnxctx_adapters.trees.description import Trees
from onnxctx_adapters.trees.operators import Nodes, answers_in_float64, ensemble
from onnxctx_adapters.trees.routing import Routing, route

# An operator takes all rows through its trees, so these should fit in the cache. Loading one is quadratic in trees.
_SPLITS_TOGETHER, _TREES_TOGETHER = 1 << 14, 512
# Where a row needs more working numbers than the first, rows are taken in chunks that need the second.
_WIDEST_ROW, _CHUNK_CELLS = 1 << 11, 1 << 21
_WHOLE_IN_FLOAT32 = 1 << 24


def total(trees: Trees, x: Frame, *, in_order: bool = False) -> Symbolic:
    """The sum of the leaves that each row reaches, ``[N, outputs]``.

    ``in_order`` adds tree by tree whatever the runtime's threads, for answers in which the last bit can break a tie.
    """
    values = trees.values
    whole = np.abs(values).max() * len(trees) < _WHOLE_IN_FLOAT32 and bool((values == np.rint(values)).all())
    one_number = values.shape[1] == 1 or (whole and _ones(values).all())
    precise = values.dtype == np.float32 or answers_in_float64(x.ctx)
    if not one_number or not (whole or (precise and not in_order)):
        return _gathered_total(trees, x)
    if values.shape[1] > 1:
        weights, targets, count = np.ones(len(values)), values.argmax(axis=1), values.shape[1]
    else:
        targets = trees.per_leaf(np.zeros(len(trees), np.int64) if trees.target is None else trees.target)
        weights, count = values[:, 0], int(targets.max()) + 1
    narrow = values.dtype == np.float32 or (whole and x.dtype == np.float32)
    routing = _routed(trees, x, np.float32 if narrow else np.float64)

    def summed(matrix: Value) -> Symbolic:
        parts = [ensemble(nodes, matrix, weights[own], targets[own], count) for nodes, own in _parts(routing.nodes)]
        return op.Sum(*parts) if len(parts) > 1 else parts[0]

    return _run(routing, summed, 0).astype(values.dtype)


def vector_if_single(outputs: Symbolic) -> Symbolic:
    """``[N]`` in place of ``[N, 1]``, as the libraries answer."""
    return outputs[:, 0] if outputs.width == 1 else outputs


def each(trees: Trees, x: Frame) -> Symbolic:
    """The number at the leaf that each row reaches in each tree, ``[N, trees]``."""
    if not answers_in_float64(x.ctx):
        return take(trees.values[:, 0], leaves(trees, x))
    routing = _routed(trees, x, trees.values.dtype)
    return _run(routing, lambda matrix: _side_by_side(routing.nodes, matrix, trees.values[:, 0]), 0)


def leaves(trees: Trees, x: Frame, numbers: Array | None = None) -> Symbolic:
    """The leaf that each row reaches in each tree, ``[N, trees]``: its row in ``values``, or item of ``numbers``."""
    return _from_leaves(trees, x, np.arange(len(trees.values)) if numbers is None else numbers, lambda found: found, 0)


def _gathered_total(trees: Trees, x: Frame) -> Symbolic:
    table, rows = _shared_rows(trees.values)
    groups = [slice(None)] if trees.target is None else _trees_of_each_output(trees.target)

    def summed(found: Value) -> Symbolic:
        return np.concatenate([_sum_in_order(take(table, found.T[group], axis=0)) for group in groups], axis=1)

    return _from_leaves(trees, x, rows, summed, len(trees) * table.shape[1])


def _trees_of_each_output(target: Array) -> list[Any]:
    return [np.flatnonzero(target == output) for output in range(target.max() + 1)]


def _sum_in_order(terms: Value) -> Symbolic:
    """Over the first of three axes. ReduceSum keeps their order unless the result is one number."""
    return terms.sum(axis=0) if terms.width > 1 or terms.shape[0] == 1 else terms.cumsum(axis=0)[-1]


def _ones(values: Array) -> Array:
    """Which rows are a single 1 among zeros, as a classifier's pure leaves are."""
    across = np.ones(values.shape[1], np.float32)
    return np.asarray(((values == 1) @ across == 1) & ((values != 0) @ across == 1))


def _shared_rows(values: Array) -> tuple[Array, Array]:
    """A table that holds pure leaves once for each class, and each leaf's row in it."""
    pure, width = _ones(values), values.shape[1]
    if pure.sum() <= width:
        return values, np.arange(len(values))
    table = np.concatenate([np.eye(width, dtype=values.dtype), values[~pure]])
    return table, np.where(pure, values.argmax(axis=1), np.cumsum(~pure) + (width - 1))


def _from_leaves(trees: Trees, x: Frame, numbers: Array, finish: Callable[[Value], Any], cells: int) -> Symbolic:
    few = numbers.max() < _WHOLE_IN_FLOAT32
    if not few and not answers_in_float64(x.ctx):
        raise UnsupportedError(f"ai.onnx.ml 4 tells at most {_WHOLE_IN_FLOAT32:,} leaves apart. Use ai.onnx.ml 5.")
    routing = _routed(trees, x, np.float32 if few and x.dtype == np.float32 else np.float64)
    return _run(routing, lambda matrix: finish(_side_by_side(routing.nodes, matrix, numbers).astype(np.int64)), cells)


def _side_by_side(nodes: Nodes, matrix: Value, weights: Array) -> Symbolic:
    columns = [
        ensemble(part, matrix, weights[own], np.repeat(np.arange(len(part.sizes)), part.sizes + 1), len(part.sizes))
        for part, own in _parts(nodes)
    ]
    return np.concatenate(columns, axis=1)


def _routed(trees: Trees, x: Frame, dtype: Any) -> Routing:
    trees.check_depth()
    return route(trees, x, dtype)


def _parts(nodes: Nodes) -> Iterator[tuple[Nodes, slice]]:
    """Runs of trees that share an operator."""
    load = nodes.starts[:-1] // _SPLITS_TOGETHER + np.arange(len(nodes.sizes)) // _TREES_TOGETHER
    cuts = np.flatnonzero(np.diff(load, prepend=-1, append=-1)).tolist()
    return itertools.starmap(nodes.part, itertools.pairwise(cuts))


def _run(routing: Routing, answer: Callable[[Value], Any], cells: int) -> Symbolic:
    cells += routing.width - routing.sources[0].width

    def on_rows(*sources: Value) -> Any:
        return answer(routing.matrix(*sources))

    return within_memory(on_rows, *routing.sources, cells=cells)


def within_memory(function: Callable[..., Any], *arrays: Value, cells: int) -> Symbolic:
    """``function(*arrays)``, in chunks of rows if it needs many working ``cells`` for each."""
    if cells <= _WIDEST_ROW:
        return function(*arrays)
    return by_row_chunks(function, *arrays, rows=max(16, _CHUNK_CELLS // cells))
