"""Which of several equally distant rows scikit-learn keeps.

Its searches push rows onto a heap, and which of the tied rows drops out depends on everything that was pushed before.
So the graph replays the pushes, in the order in which the search visits the rows.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.neighbors import KDTree

from onnxctx import Value, op
from onnxctx.extend import Array, filled, loop, size_of, take
from onnxctx_adapters.sklearn.metrics.distances import power_of, reduced_distances, root, sum_of_powers
from onnxctx_adapters.sklearn.metrics.pairwise import by_column
from onnxctx_adapters.sklearn.metrics.screening import smallest


def kept_by_heap(met: Value, k: int) -> Value:
    """The positions of the ``k`` values that are in a heap, in its own order, after it has met each row of ``met``."""
    places = _may_enter(met, k)
    values = np.take_along_axis(met, places, axis=1).T
    nodes = np.arange(k)
    left, right, sibling = (np.minimum(each, k) for each in (2 * nodes + 1, 2 * nodes + 2, nodes - 1 + 2 * (nodes % 2)))
    lineage, is_left = _lineage(nodes), (nodes % 2 == 1)[:, None]

    def push(step: Value, heap: Value, steps: Value) -> tuple[bool, list[Value]]:
        """Sift the new value down from the root, past the larger child each time, or the left one if they are equal."""
        new, padded = take(values, step[None], axis=0), op.Pad(heap, [0, 0, 1, 0], -np.inf)
        other = take(padded, sibling, axis=0)
        passed = (heap > new) & ((heap > other) | (is_left & (heap == other)))
        reached = op.ReduceMin(take(passed.astype(np.int32), lineage, axis=0), axes=[1], keepdims=0)
        reached = op.Pad(reached, [0, 0, 1, 0]).astype(bool)
        source = np.where(reached[:k], k, nodes[:, None])
        for child in (left, right):
            source = np.where(take(reached, child, axis=0), child[:, None], source)
        pairs = (heap, new), (steps, filled(new, [1, size_of(new, 1)], step))
        return True, [np.take_along_axis(np.concatenate(pair), source, axis=0) for pair in pairs]

    start = [filled(met, [k, size_of(met)], value) for value in (np.inf, 0)]
    _, steps = loop(size_of(places, 1), start, push, shapes=[[k, None]] * 2)
    return np.take_along_axis(places, steps.T, axis=1)


def _may_enter(met: Value, k: int) -> Value:
    """The positions that might enter the heap, in order, so that the replay can skip the rest.

    A value might enter if it beats the kth best of an earlier stretch. Rows are padded with positions that never do.
    """

    def double(_: Value, flags: Value) -> tuple[bool, list[Value]]:
        seen = np.reshape(size_of(flags, 1), 1)
        spans = ([0], seen), (seen, 2 * seen)
        before, after = (op.Slice(met, start, end, [1]).declared([None, None]) for start, end in spans)
        return True, [np.concatenate([flags, (after < smallest(before, k)[0][:, -1:]).astype(np.float32)], axis=1)]

    first = filled(met, [size_of(met), k], np.float32(1))
    (flags,) = loop(math.ceil(math.log2(met.width / k)), [first], double, shapes=[[None, None]])
    most = op.ReduceMax(flags.sum(axis=1)).astype(np.int64)
    return op.TopK(flags, most)[1].declared([None, None])


def _lineage(nodes: Array) -> Array:
    """Each node of a binary heap with its ancestors, padded with the root."""
    levels = np.arange(int(nodes.max() + 1).bit_length())
    return np.asarray(np.maximum(((nodes[:, None] + 1) >> levels) - 1, 0))


def tree_order(tree: Any, x: Value, metric: str, params: Mapping[str, Any]) -> Value:
    """The order in which a tree's search visits the fitted rows: the nearer child first, or the left one in a tie.

    The real search skips some nodes, but none of their rows could have entered the heap.
    """
    _, members, nodes, _ = tree.get_arrays()
    sizes, others = nodes["idx_end"] - nodes["idx_start"], np.arange(1, len(nodes))
    if not len(others):
        return filled(x, [size_of(x), len(members)], members.astype(np.int64))
    bounds = _lower_bounds(tree, x, metric, params)
    left_first = (bounds[:, 1::2] <= bounds[:, 2::2])[:, (others - 1) // 2]
    waits = (left_first ^ (others % 2 == 1)).astype(np.float64) * sizes[others - 1 + 2 * (others % 2)]
    leaves = np.arange(len(nodes) // 2, len(nodes))
    starts = take(op.Pad(waits, [0, 1, 0, 0]), _lineage(leaves), axis=1).sum(axis=2).astype(np.int64)
    homes = np.repeat(np.arange(len(leaves)), sizes[leaves])
    turns = take(starts, homes, axis=1) + (np.arange(len(members)) - nodes["idx_start"][leaves][homes])
    return op.ScatterElements(turns, turns, filled(x, [size_of(x), len(members)], members.astype(np.int64)), axis=1)


def _lower_bounds(tree: Any, x: Value, metric: str, params: Mapping[str, Any]) -> Value:
    """The least reduced distance that a row of each node can have."""
    _, _, nodes, bounds = tree.get_arrays()
    power = power_of(metric, params)
    if not isinstance(tree, KDTree):
        to_centres = root(reduced_distances(bounds[0], metric, **params).formula(x), power)
        return np.maximum(to_centres - np.asarray(nodes["radius"]), 0) ** power
    p = np.inf if metric in ("chebyshev", "infinity") or params.get("p") == np.inf else power

    def to_box(a: Value, low: Array, high: Array) -> Value:
        return sum_of_powers(np.maximum(np.maximum(low - a, a - high), 0), p)

    return by_column(bounds[0], to_box, bounds[1]).formula(x)
