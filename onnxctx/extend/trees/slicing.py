"""A sum of many small trees without branches: each bit of a word stands for one row.

The TreeEnsemble kernel spends three quarters of its time on mispredicted branches. Here each distinct test becomes
a mask over a chunk of rows, a node's mask is the AND of the tests above it, and sums of those masks give the bits of
each row's leaf label. That takes some eighty operators, so it pays only for large batches.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from onnxctx.array import Symbolic, Value, op
from onnxctx.extend.trees.control import by_whole_chunks, repeated
from onnxctx.extend.trees.description import starts_of, within_runs
from onnxctx.extend.trees.labelling import Shape
from onnxctx.extend.trees.operators import OTHER_THAN, Nodes, answers_in_float64
from onnxctx.graph.context import OnnxContext
from onnxctx.graph.types import Array

_BITS = 64
CHUNK_ROWS = 16 * _BITS
_WORDS = CHUNK_ROWS // _BITS
# Choosing a form costs each call about this many nanoseconds, so a row's walk should cost more.
_COST_OF_CHOOSING = 4_000
_MOST_SPLITS, _MOST_TREES = 150_000, 4_096  # with more, a chunk's masks are far beyond the cache
_MOST_LEAVES = 256  # a leaf's label is a byte


def pays(nodes: Nodes, ctx: OnnxContext) -> bool:
    """Whether this form is clearly quicker than walking the trees, by rough costs in nanoseconds for one row."""
    if ctx.get_opset_version() < 18 or not answers_in_float64(ctx):  # older runtimes lack its operators
        return False
    trees, splits, widest = len(nodes.sizes), len(nodes.position), int(nodes.sizes.max()) + 1
    if splits > _MOST_SPLITS or trees > _MOST_TREES or widest > _MOST_LEAVES:
        return False
    sliced = 20 * np.count_nonzero(np.bincount(nodes.position)) + 4 * trees + 0.16 * splits
    return bool(max(1.5 * sliced, _COST_OF_CHOOSING) < (5 + 4.4 * np.log2(nodes.sizes + 1)).sum())


def sliced_total(nodes: Nodes, matrix: Value, weights: Array, outputs: int) -> Symbolic:
    """``[N, outputs]``, added in the trees' order. Tree ``i`` belongs to output ``i % outputs``."""
    nodes, copied = nodes.without_bare_leaves()
    bins, shape = _Bins.of(nodes), Shape.of(nodes)
    table = np.zeros((len(nodes.sizes), 1 << shape.bits), weights.dtype)
    table[np.repeat(np.arange(len(table)), nodes.sizes + 1), shape.leaf_labels] = weights[copied]

    def on_chunk(rows: Value) -> Symbolic:
        planes = _label_planes(shape, *_marked_masks(shape, *_test_masks(nodes, bins, rows)))
        values = op.GatherElements(table, _labels(planes, len(table)), axis=1)
        return values.reshape(-1, outputs, CHUNK_ROWS).sum(axis=0).T

    return by_whole_chunks(
        on_chunk, op.Gather(matrix, bins.columns, axis=1) if bins.picks(matrix) else matrix, CHUNK_ROWS
    )


@dataclass(frozen=True)
class _Bins:
    """Each column's sorted thresholds. Its bins are NaN's, and then one that ends at each threshold."""

    columns: Array
    edges: Array  # [columns, a power of two], filled up with infinity
    first: Array  # each column's first bin, counted from 1 over all columns; then the end
    upper: Array  # a split's test is about the bins after `lower`, up to and with `upper`
    lower: Array

    @staticmethod
    def of(nodes: Nodes) -> _Bins:
        used = np.bincount(nodes.position) > 0
        columns, column = np.flatnonzero(used), (np.cumsum(used) - 1)[nodes.position]
        by_code, splits = nodes.mode == OTHER_THAN, len(column)
        owners = np.concatenate([column, column[by_code], np.arange(len(columns))])
        ends = np.concatenate([nodes.threshold, nodes.threshold[by_code] - 1, np.full(len(columns), np.inf)])
        distinct, rank = np.unique(ends, return_inverse=True)
        pairs, pair = np.unique(owners * len(distinct) + rank, return_inverse=True)
        owner = pairs // len(distinct)
        counts = np.bincount(owner)
        edges = np.full((len(columns), 2 ** int(counts.max()).bit_length()), np.inf, nodes.threshold.dtype)
        edges[owner, within_runs(counts)] = distinct[pairs % len(distinct)]
        first, upper = starts_of(counts + 1) + 1, pair[:splits] + column + 2
        return _Bins(columns, edges, first, upper, np.where(by_code, upper - 1, first[column] - nodes.nan_true))

    def picks(self, matrix: Value) -> bool:
        return len(self.columns) < matrix.width

    def find(self, rows: Value) -> Symbolic:
        """Each value's bin times the words of a mask, ``[columns, rows]``, by a binary search without branches."""
        values, size = rows.T, self.edges.shape[1]
        # The search walks a heap from item 1. Item i leads to 2i, or to 2i + 1 if the value is at most its edge.
        strides = size >> np.arange(size.bit_length() - 1)
        heap = self.edges[:, np.concatenate([[0], *(np.arange(n // 2 - 1, size, n)[::-1] for n in strides)])]

        def descended(item: Value) -> Symbolic:
            below = values <= op.GatherElements(heap, item, axis=1)
            return op.Add(op.Add(item, item), below.astype(np.int32))

        item = repeated(descended, op.Expand(np.int32(1), values.shape, ctx=rows.ctx), len(strides))
        bins = self.first[:-1, None] + -np.arange(size) % size  # only NaN is not at most infinity
        return op.GatherElements((bins * _WORDS).astype(np.int32), op.Sub(item, size), axis=1)


def _test_masks(nodes: Nodes, bins: _Bins, rows: Value) -> tuple[Symbolic, Array]:
    """Masks of the rows that pass or fail each distinct test, and where the two of each split are."""
    row, count = np.arange(CHUNK_ROWS), int(bins.first[-1])
    cells = op.Add(bins.find(rows), (row // _BITS).astype(np.int32))
    # In this order, `_labels` meets the rows one after another.
    bits = op.Expand(np.int64(1) << (row // 8 % 8 + row % 8 * 8), cells.shape, ctx=rows.ctx)
    blank = op.Expand(np.int64(0), [count * _WORDS], ctx=rows.ctx)
    # No row is in two bins of a column, so sums are unions, and what earlier columns add cancels in a difference.
    below = op.ScatterElements(blank, cells.ravel(), bits.ravel(), reduction="add").reshape(count, _WORDS).cumsum(0)
    tests, test = np.unique(bins.upper * count + bins.lower, return_inverse=True)
    upper, lower = (_rows(below, part) for part in np.divmod(tests, count))
    inside = op.Sub(upper, lower)
    sides = np.stack([test, test + len(tests)])
    return op.Concat(inside, op.BitwiseNot(inside), axis=0), np.where(nodes.mode == OTHER_THAN, sides[::-1], sides)


def _marked_masks(shape: Shape, tests: Value, sides: Array) -> tuple[Symbolic, Array]:
    """Masks of the rows that reach some nodes, and where that of each split's marked child is among them."""
    levels: list[Symbolic] = []
    marked, in_level, done = *np.empty((2, len(shape.tree)), np.int64), 0
    needed = (shape.children >= 0) | (shape.marked == [[0], [1]])
    for splits in shape.levels:
        side, at = np.divmod(np.flatnonzero(needed.take(splits, axis=1)), len(splits))
        split = splits[at]
        reach = _rows(tests, sides[side, split])
        levels.append(op.BitwiseAnd(_rows(levels[-1], in_level[split]), reach) if levels else reach)
        child, is_marked = shape.children[side, split], side == shape.marked[split]
        in_level[child[child >= 0]] = np.flatnonzero(child >= 0)
        marked[split[is_marked]] = done + np.flatnonzero(is_marked)
        done += len(split)
    return op.Concat(*levels, axis=0), marked


def _label_planes(shape: Shape, masks: Value, marked: Array) -> Symbolic:
    """``[bits, trees * words]``. A plane has the rows that gain its bit on their way down, less those that lose it."""
    before, after = shape.labels
    changes = np.stack([after & ~before, before & ~after])
    changed = (changes[:, None] & (1 << np.arange(shape.bits, dtype=np.uint8)[:, None])) > 0
    change, split = np.divmod(np.flatnonzero(changed), len(shape.tree))  # the gains of each bit, then the losses
    planes, sums = shape.bits * len(shape.levels[0]), change * len(shape.levels[0]) + shape.tree[split]
    running = _rows(masks, np.append(0, marked[split])).cumsum(0)
    bounds = starts_of(np.bincount(sums, minlength=2 * planes))
    gains, losses = (
        op.Sub(_rows(running, own[1:]), _rows(running, own[:-1])) for own in (bounds[: planes + 1], bounds[planes:])
    )
    return op.Reshape(op.Cast(op.Sub(gains, losses), to=np.uint64), [shape.bits, -1])


def _labels(planes: Value, trees: int) -> Symbolic:
    """The label of each row's leaf in each tree, ``[trees, rows]``."""
    places, eight = np.arange(int(planes.shape[0] or 0)), np.arange(8, dtype=np.uint64)
    # Every eighth bit of the planes is put together at once, as the eight bytes of a word.
    spread = op.BitwiseAnd(op.BitShift(planes, eight[:, None, None], direction="RIGHT"), np.uint64(0x0101010101010101))
    words = op.MatMul((1 << places[None]).astype(np.uint64), spread)
    numbers = op.BitShift(words, 8 * eight[:, None], direction="RIGHT").astype(np.uint8)
    return op.Cast(numbers.transpose(2, 0, 1).reshape(trees, CHUNK_ROWS), to=np.int32)


def _rows(masks: Value, numbers: Array) -> Symbolic:
    return op.Gather(masks, numbers.astype(np.int32), types=[(masks.dtype, [len(numbers), _WORDS])], check=False)
