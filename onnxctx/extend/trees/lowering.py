"""What a model can ask of its trees: their sum, each one's value, or each one's leaf."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import numpy as np

from onnxctx.array import Symbolic, Value, affine, op, take
from onnxctx.errors import UnsupportedError
from onnxctx.export.frame import Frame
from onnxctx.extend.trees import slicing
from onnxctx.extend.trees.control import by_batch_size, within_memory
from onnxctx.extend.trees.description import Trees
from onnxctx.extend.trees.operators import Nodes, answers_in_float64, ensemble
from onnxctx.extend.trees.routing import Routing, route
from onnxctx.graph.types import Array

F = TypeVar("F", bound=Callable[..., Any])

# An operator takes all rows through its trees, so these should fit in the cache. Loading one is quadratic in trees.
_SPLITS_TOGETHER, _TREES_TOGETHER, _MOST_TREES_TOGETHER = 1 << 16, 512, 1 << 12
# With one target the kernel saves about 20 ns a tree, and another operator costs as much as this many trees do.
_TREES_WORTH_AN_OPERATOR = 48
_MOST_TOKENS, _TOKEN_CELLS = 1 << 9, 1 << 19
_WHOLE_IN_FLOAT32 = 1 << 24
_MOST_SLICED_FLAGS = 256  # that form needs them for all rows at once
_LARGE_BATCH = slicing.CHUNK_ROWS // 2


def _in_chunks_of_tokens(lower: F) -> F:
    """Trees read a dense matrix. Where that is of many tokens, it is made for a few rows at a time."""

    @functools.wraps(lower)
    def chunked(trees: Trees, x: Frame, *args: Any, **options: Any) -> Any:
        used = np.zeros(x.width, dtype=bool)
        used[trees.feature[trees.feature < x.width]] = True
        tokens = int(np.count_nonzero(used & x.listed))
        if tokens <= _MOST_TOKENS or x.ctx.parent is not None:
            return lower(trees, x, *args, **options)
        return x.by_row_chunks(lambda part: lower(trees, part, *args, **options), rows=_TOKEN_CELLS // tokens + 1)

    return cast(F, chunked)


@_in_chunks_of_tokens
def total(trees: Trees, x: Frame, *, in_order: bool = False) -> Symbolic:
    """The sum of the leaves that each row reaches, ``[N, outputs]``.

    ``in_order`` adds tree by tree whatever the runtime's threads, for answers in which the last bit can break a tie.
    """
    values = trees.values
    whole = np.abs(values).max() * len(trees) < _WHOLE_IN_FLOAT32 and bool((values == np.rint(values)).all())
    if values.shape[1] > 1:
        return _votes(trees, x) if whole and _ones(values).all() else _gathered_total(trees, x)
    target = np.zeros(len(trees), np.int64) if trees.target is None else trees.target
    groups, single = _trees_of_each_output(target), values.dtype == np.float32
    outputs, apart = len(groups), len(groups) > 1 and min(map(len, groups)) >= _TREES_WORTH_AN_OPERATOR
    together = max(map(len, groups)) if apart else len(trees)
    in_order |= together > _MOST_TREES_TOGETHER if single else not answers_in_float64(x.ctx)
    if in_order and not whole:
        return _gathered_total(trees, x)
    routing = route(trees, x, narrow=single)
    weights = values[:, 0].astype(routing.sources[0].dtype) if whole else values[:, 0]

    def walked(nodes: Nodes, matrix: Value) -> Symbolic:
        # Adding float32 in another order moves the result by more than the tolerance, so it stays in one operator.
        summed = functools.partial(_summed, matrix=matrix.astype(weights.dtype), in_parts=not single)
        if apart:
            return np.concatenate([summed(own, weights[at]) for own, at in map(nodes.chosen, groups)], axis=1)
        return summed(nodes, weights, trees.per_leaf(target), outputs)

    in_turn = len(trees) % outputs == 0 and np.array_equal(target, np.arange(len(trees)) % outputs)
    if not (in_turn and routing.flags <= _MOST_SLICED_FLAGS and slicing.pays(routing.nodes, x.ctx)):
        return _run(routing, walked).astype(values.dtype)
    x.export.batch_rows = max(x.export.batch_rows, _LARGE_BATCH)
    return by_batch_size(
        routing.matrix(*routing.sources),
        _LARGE_BATCH,
        lambda matrix: walked(*routing.quickest(matrix)),
        lambda matrix: slicing.sliced_total(routing.nodes, matrix, weights, outputs),
    ).astype(values.dtype)


def logits(trees: Trees, x: Frame) -> Symbolic:
    """``total``, for the logistic function. That begins by negating its input, which the leaves can do for it."""
    return -total(trees.with_values(-trees.values), x)


def vector_if_single(outputs: Symbolic) -> Symbolic:
    """``[N]`` in place of ``[N, 1]``, as the libraries answer."""
    return outputs[:, 0] if outputs.width == 1 else outputs


@_in_chunks_of_tokens
def each(trees: Trees, x: Frame) -> Symbolic:
    """The number at the leaf that each row reaches in each tree, ``[N, trees]``."""
    values = trees.values[:, 0]
    if not answers_in_float64(x.ctx):
        return take(values, leaves(trees, x))
    return _run(route(trees, x), lambda nodes, matrix: _side_by_side(nodes, matrix.astype(np.float64), values))


@_in_chunks_of_tokens
def leaves(trees: Trees, x: Frame, numbers: Array | None = None) -> Symbolic:
    """The leaf that each row reaches in each tree, ``[N, trees]``: its row in ``values``, or item of ``numbers``."""
    numbers = np.arange(len(trees.values)) if numbers is None else numbers
    return _from_leaves(trees, x, numbers, lambda found: found.astype(np.int64), 0)


def _votes(trees: Trees, x: Frame) -> Symbolic:
    """How many trees choose each class, where every leaf is pure. Counts are exact in any order."""
    chosen, classes = trees.values.argmax(axis=1), trees.values.shape[1]
    routing, bits = route(trees, x), len(trees).bit_length()
    dtype = routing.sources[0].dtype
    room = np.finfo(dtype if answers_in_float64(x.ctx) else np.float32).nmant + 1
    if bits * (classes - 1) > room or len(trees) < _TREES_WORTH_AN_OPERATOR * (classes - 1):
        votes = _run(
            routing, lambda nodes, matrix: _summed(nodes, np.ones(len(chosen)), chosen, classes, matrix=matrix)
        )
        return votes.astype(trees.values.dtype)
    # The counts are the digits of one number, but for the first class, which has the rest.
    places = 2.0 ** (bits * np.arange(classes - 1))
    number = _run(routing, lambda nodes, matrix: _summed(nodes, np.append(0, places)[chosen], matrix=matrix))
    leading = np.floor(affine(number, 1 / places[None].astype(dtype))) if classes > 2 else number
    digits = np.eye(classes - 1, dtype=dtype) - 2**bits * np.eye(classes - 1, k=-1, dtype=dtype)
    counts = affine(leading, np.column_stack([-digits.sum(axis=1), digits]), np.eye(classes)[0] * len(trees))
    return counts.astype(trees.values.dtype)


def _summed(
    nodes: Nodes, weights: Array, targets: Any = 0, count: int = 1, *, matrix: Value, in_parts: bool = True
) -> Symbolic:
    targets, parts = np.broadcast_to(targets, weights.shape), _parts(nodes) if in_parts else [(nodes, slice(None))]
    sums = [ensemble(part, matrix, weights[own], targets[own], count) for part, own in parts]
    return op.Sum(*sums) if len(sums) > 1 else sums[0]


def _gathered_total(trees: Trees, x: Frame) -> Symbolic:
    table, rows = _shared_rows(trees.values)
    groups = [slice(None)] if trees.target is None else _trees_of_each_output(trees.target)

    def summed(found: Value) -> Symbolic:
        by_tree = found.astype(np.int32).T
        return np.concatenate([sum_in_order(op.Gather(table, by_tree[group])) for group in groups], axis=1)

    return _from_leaves(trees, x, rows, summed, len(trees) * table.shape[1])


def _trees_of_each_output(target: Array) -> list[Any]:
    return np.split(np.argsort(target, kind="stable"), np.bincount(target).cumsum()[:-1])


def sum_in_order(terms: Value) -> Symbolic:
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

    def finished(nodes: Nodes, matrix: Value) -> Symbolic:
        return finish(_side_by_side(nodes, matrix if few else matrix.astype(np.float64), numbers))

    return _run(route(trees, x), finished, cells)


def _side_by_side(nodes: Nodes, matrix: Value, weights: Array) -> Symbolic:
    columns = [
        ensemble(part, matrix, weights[own], np.repeat(np.arange(len(part.sizes)), part.sizes + 1), len(part.sizes))
        for part, own in _parts(nodes)
    ]
    return np.concatenate(columns, axis=1)


def _parts(nodes: Nodes) -> Iterator[tuple[Nodes, slice]]:
    """Runs of trees that share an operator."""
    load = nodes.starts[:-1] // _SPLITS_TOGETHER + np.arange(len(nodes.sizes)) // _TREES_TOGETHER
    cuts = np.flatnonzero(np.diff(load, prepend=-1, append=-1)).tolist()
    return itertools.starmap(nodes.part, itertools.pairwise(cuts))


def _run(routing: Routing, answer: Callable[[Nodes, Value], Any], cells: int = 0) -> Symbolic:
    def on_rows(*sources: Value) -> Any:
        return answer(*routing.quickest(routing.matrix(*sources)))

    return within_memory(on_rows, *routing.sources, cells=cells + routing.flags)
