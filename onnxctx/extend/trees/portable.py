"""The strategies for the portable target: plain tensor operations, without a subgraph.

Each finds the leaves in a fixed number of steps, and each step makes one test for each tree and row. So no tensor is
larger than ``[trees, rows]``. A row's position in a tree is held as a "slot": the slot 2s is the false child of the
split s, and the slot 2s + 1 is its true child.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from onnxctx.array import Value, op
from onnxctx.extend.trees import costs, thresholds
from onnxctx.extend.trees.description import levels_of, over_all_trees, starts_of
from onnxctx.extend.trees.operators import OTHER_THAN, Splits
from onnxctx.extend.trees.routing import Routing
from onnxctx.extend.trees.sums import LeafSum, Offer
from onnxctx.extend.trees.truth_tables import TruthTables
from onnxctx.graph.types import Array

_MOST_SCANNED_SPLITS = 64
_STILL_GOING = 0.8  # Finished trees are set aside once the others are at most this share, since that takes a copy.
_SUBNORMAL_SCALE = 2.0**24


def level_walk(task: LeafSum) -> Offer:
    """Each step takes every row one level down, and looks up the test of the node that it has reached."""
    layout = _Layout.of(task.routing)
    write = partial(_summed, task, partial(_walk, layout), layout.leaf_in_slot)
    return Offer(write, 0, costs.PORTABLE_LEVEL * float(layout.heights.sum()))


def split_scan(task: LeafSum) -> Offer | None:
    """Each step tests one split of each tree on all rows, and moves down the rows that have reached that split."""
    if task.routing.splits.sizes.max() > _MOST_SCANNED_SPLITS:
        return None
    layout = _Layout.of(task.routing)
    write = partial(_summed, task, partial(_scan, layout), layout.leaf_in_slot)
    return Offer(write, 0, costs.PORTABLE_SPLIT * len(layout.column))


def symmetric_levels(task: LeafSum) -> Offer | None:
    """For symmetric trees and others with few tests. Each step adds one bit to a position in their truth tables."""
    layout = _Layout.of(task.routing)
    if (tables := TruthTables.of(layout.splits)) is None:
        return None
    trees, bits = tables.by_tree.shape

    def positions(matrix: Value) -> Value:
        some_split = np.zeros((trees, bits), np.int64)
        some_split[np.repeat(np.arange(trees), layout.splits.sizes), tables.bit] = np.arange(len(tables.bit))
        terms = []
        for bit, splits in enumerate(some_split.T):
            inverted = tables.tests.inverted[splits, None]
            first = np.arange(trees)[:, None] << bits if bit == 0 else 0
            sides = ((first + (side << bit)).astype(np.int32) for side in (~inverted * 1, inverted * 1))
            terms.append(op.Where(layout.test_on_all_rows(matrix, splits), *sides))
        return reduce(op.Add, terms)

    def write(matrix: Value) -> Value:
        return _summed(task, positions, layout.copied[tables.leaves().ravel()], matrix)

    return Offer(write, 0, costs.PORTABLE_BIT * trees * bits)


def at_leaves(routing: Routing, matrix: Value, items: Array) -> Value:
    """The item of the leaf that each row reaches in each tree, ``[N, trees]``."""
    layout = _Layout.of(routing)
    return op.Gather(items[layout.leaf_in_slot], _walk(layout, matrix)).T


def _summed(task: LeafSum, find: Callable[[Value], Value], leaves: Array, matrix: Value) -> Value:
    """Add up the leaves that the rows reach. ``find(matrix)`` gives positions in ``leaves``, as ``[trees, rows]``."""
    table, found, groups = task.values[leaves], find(matrix), task.trees_by_output
    if table.shape[1] > 1:
        return op.ReduceSum(op.Gather(table, found), axes=[0], keepdims=0)
    terms = op.Gather(table[:, 0], found)
    parts = [terms] if len(groups) == 1 else [op.Gather(terms, group) for group in groups]
    return np.concatenate([op.ReduceSum(part, axes=[0]) for part in parts]).T


@dataclass(frozen=True, eq=False)
class _Layout:
    """The splits in one form: a row takes the true branch where its value, times a scale, is at most the threshold.

    A scale of -1 makes NaN take the false branch. A large scale keeps a threshold next to zero from being a subnormal
    number, which OpenVINO would replace by zero.
    """

    splits: Splits
    sources: Array  # The matrix's column for each scaled column.
    scales: Array
    column: Array  # Each split's scaled column.
    threshold: Array
    other_than: Array  # A code that takes the false branch, or NaN.
    first_flag: Array  # For a split by a set, where its flags begin. For any other, 0.
    flags: Array
    children: Array  # The node in each slot, counted over all trees: s for a split, and ~i for the leaf i.
    copied: Array  # The leaf of the original trees that each leaf stands for.
    depth: Array  # How far each split is below its root.

    @staticmethod
    def of(routing: Routing) -> _Layout:
        splits, copied = routing.splits.without_bare_leaves()
        numbers, by_code = routing.sources[0].width, splits.mode == OTHER_THAN
        threshold = np.where(splits.nan_true, thresholds.mirrored(splits.threshold), splits.threshold)
        scale = np.where((abs(threshold) < np.finfo(np.float32).tiny) & (threshold != 0), _SUBNORMAL_SCALE, 1)
        threshold, scale = threshold * scale, np.where(splits.nan_true, -scale, scale)
        # The position of a split by a set is that of its column of flags. It reads the row of that column's table.
        widths, heights = (np.array([table.shape[axis] for table in routing.tables], np.int64) for axis in (1, 0))
        source = np.append(np.arange(numbers), numbers + np.repeat(np.arange(len(widths)), widths))[splits.position]
        first_flag = np.append(np.zeros(numbers, np.int64), 1 + starts_of(np.repeat(heights, widths)))[splits.position]
        flags = np.concatenate([[0], *(table.T.ravel() for table in routing.tables)], dtype=np.float32)
        scales, kind = np.unique(scale, return_inverse=True)
        pairs, column = np.unique(source * len(scales) + kind, return_inverse=True)
        splits = splits.swapped(splits.nan_true)
        children, depth = over_all_trees(splits.sizes, splits.false, splits.true), np.zeros(len(column), np.int64)
        for number, level in enumerate(levels_of(splits.sizes, children)):
            depth[level] = number
        return _Layout(
            replace(splits, position=splits.position * len(scales) + kind, threshold=threshold),
            pairs // len(scales),
            scales[pairs % len(scales)].astype(np.float32),
            column,
            np.where(by_code, np.inf, threshold).astype(np.float32),
            np.where(by_code, threshold, np.nan).astype(np.float32),
            first_flag.astype(np.int32),
            flags,
            children.T.ravel(),
            copied,
            depth,
        )

    @property
    def heights(self) -> Array:
        return np.asarray(np.maximum.reduceat(self.depth, self.splits.starts[:-1]) + 1)

    @property
    def leaf_in_slot(self) -> Array:
        return np.asarray(self.copied[np.maximum(~self.children, 0)])

    def columns(self, matrix: Value) -> Value:
        """The scaled columns, ``[columns, rows]``."""
        picked = op.Gather(matrix.T, self.sources)
        return picked if (self.scales == 1).all() else op.Mul(picked, self.scales[:, None])

    def test(self, values: Value, pick: Callable[[Array], Any]) -> Value:
        """Where rows take the true branch. ``pick`` takes an array over the splits, and gives the items that apply."""
        if self.first_flag.any():
            by_set = pick(self.first_flag > 0)
            rows = op.Cast(op.Where(by_set, values, 0, ctx=values.ctx), to=np.int32)
            values = op.Where(by_set, op.Gather(self.flags, op.Add(rows, pick(self.first_flag))), values)
        passes = op.LessOrEqual(values, pick(self.threshold))
        if np.isnan(self.other_than).all():
            return passes
        return op.And(passes, op.Not(op.Equal(values, pick(self.other_than))))

    def test_on_all_rows(self, matrix: Value, splits: Array) -> Value:
        """Where rows would take the true branch of these splits, ``[splits, rows]``."""
        return self.test(op.Gather(self.columns(matrix), self.column[splits]), lambda array: array[splits, None])

    def slots_below(self, matrix: Value, splits: Array) -> Value:
        """The slot to which each of these splits would send each row."""
        slots = (2 * splits[:, None]).astype(np.int32)
        return op.Where(self.test_on_all_rows(matrix, splits), slots + 1, slots)


def _walk(layout: _Layout, matrix: Value) -> Value:
    is_leaf, split = layout.children < 0, np.maximum(layout.children, 0)
    cells, width = op.Reshape(layout.columns(matrix).T, [-1]), len(layout.sources)
    first_cells = op.Mul(op.Range(np.int64(0), op.Gather(op.Shape(matrix), np.int64(0)), np.int64(1)), width)
    # A row that is at a leaf stays in its slot, since no value is at most NaN.
    following = np.where(is_leaf, np.arange(len(split)), 2 * split).astype(np.int32)

    def step(slots: Value, _trees: Array, _number: int) -> Value:
        def pick(array: Array) -> Value:
            items = np.where(is_leaf, np.nan, array[split]) if array.dtype.kind == "f" else array[split]
            return op.Gather(items, slots)

        values = op.Gather(cells, op.Add(pick(layout.column), first_cells))
        return op.Add(op.Gather(following, slots), op.Cast(layout.test(values, pick), to=np.int32))

    return _in_steps(layout, matrix, layout.heights, step)


def _scan(layout: _Layout, matrix: Value) -> Value:
    sizes, starts = layout.splits.sizes, layout.splits.starts
    parents_first = np.lexsort((layout.depth, np.repeat(np.arange(len(sizes)), sizes)))
    slot = np.full(len(layout.column), -1, np.int32)
    slot[layout.children[layout.children >= 0]] = np.flatnonzero(layout.children >= 0)

    def step(slots: Value, trees: Array, number: int) -> Value:
        # A tree that has no more splits repeats its root, which is in no slot.
        splits = parents_first[starts[trees] + np.where(number < sizes[trees], number, 0)]
        # With the nodes in this order, the runtimes finish each step before they make the next one's tests.
        below = layout.slots_below(matrix, splits)
        return op.Where(op.Equal(slots, slot[splits, None]), below, slots)

    return _in_steps(layout, matrix, sizes, step)


def _in_steps(layout: _Layout, matrix: Value, counts: Array, step: Callable[[Value, Array, int], Value]) -> Value:
    """The slots that the rows reach after ``counts`` steps in each tree.

    The first step tests the roots. Each later one is ``step(slots, trees, number)``, for the trees that still go on.
    """
    order = trees = np.argsort(-counts, kind="stable")
    slots, finished = layout.slots_below(matrix, layout.splits.starts[order]), []
    for number in range(1, counts.max()):
        if (going := np.count_nonzero(counts > number)) <= _STILL_GOING * len(trees):
            finished.append(slots[going:])
            slots, trees = slots[:going], trees[:going]
        slots = step(slots, trees, number)
    return op.Gather(np.concatenate([slots, *reversed(finished)]), np.argsort(order))
