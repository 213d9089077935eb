"""The strategy that adds up many small trees with bitwise operators, in which each bit of an int64 stands for one row.

The TreeEnsemble kernel spends three quarters of its time on mispredicted branches, and this strategy has no branches.
Each distinct test becomes a mask of the rows that pass it. The mask of the rows that reach a node is the AND of the
tests above it. Sums of those masks give the bits of each row's label, and a table turns the label into a leaf.
That takes some eighty operators, so it is quicker only on large batches.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from onnxctx.array import Value, loop, op
from onnxctx.extend.trees import costs
from onnxctx.extend.trees.description import starts_of, within_runs
from onnxctx.extend.trees.labelling import Labelling
from onnxctx.extend.trees.operators import OTHER_THAN, Splits
from onnxctx.extend.trees.sums import LeafSum, Offer, offer_in_chunks, sum_by_labels
from onnxctx.graph.types import Array

_BITS, _CHUNK_ROWS = 64, 2048
_MOST_SPLITS, _MOST_TREES = 150_000, 4_096  # With more, the masks of one chunk are far larger than the cache.
_MOST_LEAVES = 256  # A leaf's label is one byte.


def bit_masks(task: LeafSum) -> Offer | None:
    """Offer this strategy, unless the trees are too large or too many for it."""
    splits, copied = task.routing.splits.without_bare_leaves()
    trees, count = len(splits.sizes), len(splits.position)
    small = count <= _MOST_SPLITS and trees <= _MOST_TREES and splits.sizes.max() < _MOST_LEAVES
    if not (small and task.takes_turns and task.has_recent_operators):
        return None

    def on_chunk(rows: Value) -> Value:
        labelling, size = Labelling.of(splits), op.Shape(rows, end=1)
        leaves = np.zeros((trees, 1 << labelling.bits), np.int64)
        leaves[np.repeat(np.arange(trees), splits.sizes + 1), labelling.leaf_labels] = copied
        planes = _label_planes(labelling, *_marked_masks(labelling, *_test_masks(splits, rows, size)))
        return op.Slice(sum_by_labels(task, _labels(planes, trees), leaves), [0], size).declared([None, task.outputs])

    columns = np.count_nonzero(np.bincount(splits.position))
    per_tree = costs.MASKED_TREE + costs.LOOK_UP * task.values.shape[1]
    per_row = costs.MASKED_COLUMN * columns + per_tree * trees + costs.MASKED_SPLIT * count
    per_row += costs.TRANSPOSED_COLUMN * task.routing.width
    per_call = costs.MASKED_CALL + costs.MASKED_SPLIT_PER_CALL * count
    return offer_in_chunks(on_chunk, _CHUNK_ROWS, per_call, per_row)


@dataclass(frozen=True)
class _Bins:
    """Divides each column's values into bins: one for NaN, and then one that ends at each threshold."""

    columns: Array
    edges: Array  # [columns, a power of two], filled up with infinity
    first: Array  # each column's first bin, counted from 1 over all columns; then the end
    upper: Array  # A split tests whether a value is in a bin after `lower`, up to and including `upper`.
    lower: Array

    @staticmethod
    def of(splits: Splits) -> _Bins:
        used = np.bincount(splits.position) > 0
        columns, column = np.flatnonzero(used), (np.cumsum(used) - 1)[splits.position]
        by_code, count = splits.mode == OTHER_THAN, len(column)
        owners = np.concatenate([column, column[by_code], np.arange(len(columns))])
        ends = np.concatenate([splits.threshold, splits.threshold[by_code] - 1, np.full(len(columns), np.inf)])
        distinct, rank = np.unique(ends, return_inverse=True)
        pairs, pair = np.unique(owners * len(distinct) + rank, return_inverse=True)
        owner = pairs // len(distinct)
        counts = np.bincount(owner)
        edges = np.full((len(columns), 2 ** int(counts.max()).bit_length()), np.inf, splits.threshold.dtype)
        edges[owner, within_runs(counts)] = distinct[pairs % len(distinct)]
        first, upper = starts_of(counts + 1) + 1, pair[:count] + column + 2
        return _Bins(columns, edges, first, upper, np.where(by_code, upper - 1, first[column] - splits.nan_true))

    def find(self, rows: Value) -> Value:
        """Each value's bin, ``[columns, rows]``, by a binary search without branches."""
        values = rows.T if len(self.columns) == rows.width else op.Gather(rows.T, self.columns)
        size = self.edges.shape[1]
        # The search walks a heap from item 1. Item i leads to 2i, or to 2i + 1 if the value is at most its edge.
        strides = size >> np.arange(size.bit_length() - 1)
        heap = self.edges[:, np.concatenate([[0], *(np.arange(n // 2 - 1, size, n)[::-1] for n in strides)])]

        def descend(_: Value, item: Value) -> tuple[Any, list[Value]]:
            below = op.Cast(values <= op.GatherElements(heap, item, axis=1), to=np.uint8)  # Two casts beat one.
            return np.True_, [op.Add(op.Add(item, item), op.Cast(below, to=np.int32))]

        (item,) = loop(len(strides), [op.Expand(np.int32(1), op.Shape(values))], descend)
        bins = self.first[:-1, None] + -np.arange(size) % size  # Only NaN is not at most infinity.
        return op.GatherElements(bins.astype(np.int32), op.Sub(item, size), axis=1)


def _test_masks(splits: Splits, rows: Value, size: Value) -> tuple[Value, Array]:
    """Masks of the rows that pass or fail each distinct test, and the positions of each split's two masks."""
    bins, row, words = _Bins.of(splits), np.arange(_CHUNK_ROWS), op.Div(op.Add(size, _BITS - 1), _BITS)
    count, word = int(bins.first[-1]), op.Slice((row // _BITS).astype(np.int32), [0], size)
    cells = op.Add(op.Mul(bins.find(rows), words.astype(np.int32)), word)
    # With the bits in this order, `_labels` finds the rows one after another.
    bits = op.Expand(op.Slice(np.int64(1) << (row // 8 % 8 + row % 8 * 8), [0], size), op.Shape(cells))
    blank = op.ConstantOfShape(op.Mul(words, count), value=np.zeros(1, np.int64))
    # No row is in two bins of a column, so sums are unions, and what earlier columns add cancels in a difference.
    by_bin = op.ScatterElements(blank, op.Reshape(cells, [-1]), op.Reshape(bits, [-1]), reduction="add")
    below = op.CumSum(op.Reshape(by_bin, [count, -1]), np.int64(0))
    tests, test = np.unique(bins.upper * count + bins.lower, return_inverse=True)
    inside = op.Sub(*(_rows(below, part) for part in np.divmod(tests, count)))
    sides = np.stack([test, test + len(tests)])
    return op.Concat(inside, op.BitwiseNot(inside), axis=0), np.where(splits.mode == OTHER_THAN, sides[::-1], sides)


def _marked_masks(labelling: Labelling, tests: Value, sides: Array) -> tuple[Value, Array]:
    """Masks of the rows that reach each node, level by level, and the position of each split's marked child's mask."""
    levels: list[Value] = []
    marked, in_level, done = *np.empty((2, len(labelling.tree)), np.int64), 0
    needed = (labelling.children >= 0) | (labelling.marked == [[0], [1]])
    for level in labelling.levels:
        side, at = np.divmod(np.flatnonzero(needed.take(level, axis=1)), len(level))
        split = level[at]
        reach = _rows(tests, sides[side, split])
        levels.append(op.BitwiseAnd(_rows(levels[-1], in_level[split]), reach) if levels else reach)
        child, is_marked = labelling.children[side, split], side == labelling.marked[split]
        in_level[child[child >= 0]] = np.flatnonzero(child >= 0)
        marked[split[is_marked]] = done + np.flatnonzero(is_marked)
        done += len(split)
    return op.Concat(*levels, axis=0), marked


def _label_planes(labelling: Labelling, masks: Value, marked: Array) -> Value:
    """For each bit of a label, the mask of the rows whose leaf has that bit set, as ``[bits, trees * words]``.

    Those are the rows that gain the bit on their way down the tree, less the rows that lose it again.
    """
    before, after = labelling.labels
    changes = np.stack([after & ~before, before & ~after])
    changed = (changes[:, None] & (1 << np.arange(labelling.bits, dtype=np.uint8)[:, None])) > 0
    change, split = np.divmod(np.flatnonzero(changed), len(labelling.tree))  # the gains of each bit, then the losses
    planes, sums = labelling.bits * len(labelling.levels[0]), change * len(labelling.levels[0]) + labelling.tree[split]
    running = _rows(masks, np.append(0, marked[split])).cumsum(0)
    bounds = starts_of(np.bincount(sums, minlength=2 * planes))
    gains, losses = (
        op.Sub(_rows(running, own[1:]), _rows(running, own[:-1])) for own in (bounds[: planes + 1], bounds[planes:])
    )
    return op.Reshape(op.Cast(op.Sub(gains, losses), to=np.uint64), [labelling.bits, -1])


def _labels(planes: Value, trees: int) -> Value:
    """The label of each row's leaf in each tree, ``[trees, rows]``."""
    places, eight = np.arange(int(planes.shape[0] or 0)), np.arange(8, dtype=np.uint64)
    # Every eighth bit of the planes is put together at once, as the eight bytes of a word.
    spread = op.BitwiseAnd(op.BitShift(planes, eight[:, None, None], direction="RIGHT"), np.uint64(0x0101010101010101))
    words = op.MatMul((1 << places[None]).astype(np.uint64), spread)
    numbers = op.BitShift(words, 8 * eight[:, None], direction="RIGHT").astype(np.uint8)
    return op.Cast(op.Reshape(numbers.transpose(2, 0, 1), [trees, -1]), to=np.int32)


def _rows(masks: Value, numbers: Array) -> Value:
    return op.Gather(masks, numbers.astype(np.int32), types=[(masks.dtype, [len(numbers), None])], check=False)
