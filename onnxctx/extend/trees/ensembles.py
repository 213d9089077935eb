"""The strategies in which the runtime's tree operator walks each row through each tree."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from onnxctx.array import Value, affine, op
from onnxctx.array.kernels import add_at_once, sum_in_order
from onnxctx.errors import UnsupportedError
from onnxctx.extend.chunks import within_memory
from onnxctx.extend.trees import costs, thresholds
from onnxctx.extend.trees.operators import Splits, answers_in_float64, ensemble
from onnxctx.extend.trees.sums import LeafSum, Offer
from onnxctx.graph.types import Array

# An operator takes all rows through its trees, so these should fit in the cache. Loading one is quadratic in trees.
_SPLITS_TOGETHER, _TREES_TOGETHER, _MOST_TREES_TOGETHER = 1 << 16, 512, 1 << 12
_WHOLE_IN_FLOAT32 = 1 << 24


def one_ensemble(task: LeafSum) -> Offer | None:
    """One operator adds up all trees. Each leaf must hold a single number, or a vote for a single class."""
    values = task.values
    if not (_is_pure(values).all() if values.shape[1] > 1 else _adds_exactly(task, len(task.target))):
        return None

    def write(splits: Splits, matrix: Value) -> Value:
        if values.shape[1] > 1:
            return _summed(splits, matrix, np.ones(len(values), values.dtype), values.argmax(axis=1), task.outputs)
        return _summed(splits, matrix, values[:, 0], np.repeat(task.target, splits.sizes + 1), task.outputs)

    return _offer(task, write, operators=1, per_tree=costs.SEVERAL_TARGETS * (task.outputs > 1))


def ensemble_per_output(task: LeafSum) -> Offer | None:
    """The kernel is quickest with one output, so each output's trees get an operator of their own."""
    sizes = list(map(len, task.trees_by_output))
    if len(sizes) == 1 or not min(sizes) or not _adds_exactly(task, max(sizes)):
        return None

    def write(splits: Splits, matrix: Value) -> Value:
        parts = map(splits.chosen, task.trees_by_output)
        return np.concatenate([_summed(own, matrix, task.values[leaves, 0]) for own, leaves in parts], axis=1)

    return _offer(task, write, operators=len(sizes) + 1)


def packed_votes(task: LeafSum) -> Offer | None:
    """If every leaf votes for one class, the operator adds up a single number whose digits count each class's votes."""
    trees, classes, dtype = len(task.target), task.values.shape[1], task.routing.dtype
    room = np.finfo(dtype if answers_in_float64(task.export.ctx) else np.float32).nmant + 1
    if not 0 < trees.bit_length() * (classes - 1) <= room or not _is_pure(task.values).all():
        return None

    def write(splits: Splits, matrix: Value) -> Value:
        base = 2 ** trees.bit_length()
        places = np.append(0, base ** np.arange(classes - 1)).astype(dtype)
        number = _summed(splits, matrix, places[task.values.argmax(axis=1)])
        leading = np.floor(affine(number, 1 / places[None, 1:])) if classes > 2 else number
        digits = np.eye(classes - 1, dtype=dtype) - base * np.eye(classes - 1, k=-1, dtype=dtype)
        counts = affine(leading, np.column_stack([-digits.sum(axis=1), digits]), np.eye(classes)[0] * trees)
        return counts.astype(task.values.dtype)

    return _offer(task, write, operators=2 if classes == 2 else 4)


def likelier_child(task: LeafSum) -> Offer | None:
    """Arrange each split so that most training rows take its false branch, which the kernel reaches sooner.

    To exchange its branches, a split reads the negated column. If NaN must then take the true branch, the split reads a
    copy of the column with minus infinity in place of NaN.
    """
    splits, cover, width = task.routing.splits, task.routing.cover, task.routing.width
    if cover is None or task.values.shape[1] > 1:
        return None
    negated = (cover[0] > cover[1]) & (splits.threshold < np.inf)
    filled = negated != splits.nan_true
    if not filled.any():
        return None
    copies = np.flatnonzero(np.bincount(copy := negated + 2 * filled))
    arranged = replace(
        splits.swapped(negated),
        position=splits.position + width * np.searchsorted(copies, copy),
        threshold=np.where(negated, thresholds.mirrored(splits.threshold), splits.threshold),
        nan_true=np.zeros_like(filled),
    )
    inner = replace(task, routing=replace(task.routing, splits=arranged))
    if (offer := ensemble_per_output(inner) or one_ensemble(inner)) is None:
        return None

    def write(matrix: Value) -> Value:
        signed = [(-matrix if own % 2 else matrix, own > 1) for own in copies]
        parts = [np.where(np.isnan(part), -np.inf, part) if fill else part for part, fill in signed]
        return offer.write(op.Concat(*parts, axis=1))

    # Without this strategy, NaN takes the false branch. So it changes just the splits that read a filled copy.
    changed = float(cover[:, filled].sum() / max(cover.sum(), 1e-30) * np.log2(splits.sizes + 1).sum())
    fills = np.count_nonzero(copies > 1)
    per_row = offer.per_row + costs.FILLED_COLUMN * width * fills - costs.LIKELIER_LEVEL * changed
    return Offer(write, offer.per_call + costs.OPERATOR * (2 + 2 * fills), per_row)


def gathered_leaves(task: LeafSum) -> Offer:
    """The operator only finds the leaves. Their values come from a table, and are added in the trees' order."""
    groups: list[Any] = task.trees_by_output if len(task.trees_by_output) > 1 else [slice(None)]

    def write(splits: Splits, matrix: Value) -> Value:
        table, rows = _shared_rows(task.values)

        def on_rows(matrix: Value) -> Value:
            by_tree = numbers_by_tree(splits, matrix, rows).astype(np.int32).T
            return np.concatenate([sum_in_order(op.Gather(table, by_tree[group]), 0) for group in groups], axis=1)

        return within_memory(on_rows, matrix, cells=len(task.target) * table.shape[1])

    return _offer(task, write, operators=3 + 3 * len(groups), per_tree=costs.SEVERAL_TARGETS + costs.GATHERED_LEAF)


def _offer(task: LeafSum, write: Callable[[Splits, Value], Value], *, operators: int, per_tree: float = 0) -> Offer:
    levels = float(np.log2(task.routing.splits.sizes + 1).sum())
    per_row = per_tree * len(task.target) + costs.WALKED_LEVEL * levels
    return Offer(lambda matrix: write(*task.routing.for_operator(matrix)), costs.OPERATOR * operators, per_row)


def _adds_exactly(task: LeafSum, trees: int) -> bool:
    """Whether the operator may add up this many leaves by itself. It adds in the dtype of its input."""
    if task.values.dtype == np.float32:
        fits = trees <= _MOST_TREES_TOGETHER and task.routing.dtype == np.float32
    else:
        fits = answers_in_float64(task.export.ctx)
    return (fits and not task.in_order) or _are_counts(task.values, len(task.target))


def _are_counts(values: Array, trees: int) -> bool:
    """Whether the values are small whole numbers, whose sum is exact in any order and in float32."""
    return bool(np.abs(values).max() * trees < _WHOLE_IN_FLOAT32 and (values == np.rint(values)).all())


def numbers_by_tree(splits: Splits, matrix: Value, numbers: Array) -> Value:
    """The whole number at the leaf that each row reaches in each tree, as floats ``[N, trees]``."""
    if numbers.max() < _WHOLE_IN_FLOAT32:
        return values_by_tree(splits, matrix, numbers)
    if not answers_in_float64(matrix.ctx):
        raise UnsupportedError(f"ai.onnx.ml 4 tells at most {_WHOLE_IN_FLOAT32:,} leaves apart. Use ai.onnx.ml 5.")
    return values_by_tree(splits, matrix.astype(np.float64), numbers)


def values_by_tree(splits: Splits, matrix: Value, values: Array) -> Value:
    """The value at the leaf that each row reaches in each tree, ``[N, trees]``, in the matrix's dtype."""
    columns = [
        ensemble(part, matrix, values[own], np.repeat(np.arange(len(part.sizes)), part.sizes + 1), len(part.sizes))
        for part, own in _parts(splits)
    ]
    return np.concatenate(columns, axis=1)


def _summed(splits: Splits, matrix: Value, weights: Array, targets: Any = 0, outputs: int = 1) -> Value:
    counts, targets = _are_counts(weights, len(splits.sizes)), np.broadcast_to(targets, weights.shape)
    matrix = matrix if counts else matrix.astype(weights.dtype)
    # Adding float32 in another order moves the result by more than the tolerance, so it stays in one operator.
    parts = _parts(splits) if counts or weights.dtype == np.float64 else [(splits, slice(None))]
    sums = [ensemble(part, matrix, weights[own], targets[own], outputs) for part, own in parts]
    return add_at_once(sums).astype(weights.dtype)


def _parts(splits: Splits) -> Iterator[tuple[Splits, slice]]:
    """Divide the trees into groups that each get one operator. Each comes with the positions of its leaves."""
    load = splits.starts[:-1] // _SPLITS_TOGETHER + np.arange(len(splits.sizes)) // _TREES_TOGETHER
    cuts = np.flatnonzero(np.diff(load, prepend=-1, append=-1)).tolist()
    return itertools.starmap(splits.part, itertools.pairwise(cuts))


def _is_pure(values: Array) -> Array:
    """Which rows are a single 1 among zeros, as a classifier's pure leaves are."""
    across = np.ones(values.shape[1], np.float32)
    return np.asarray(((values == 1) @ across == 1) & ((values != 0) @ across == 1))


def _shared_rows(values: Array) -> tuple[Array, Array]:
    """A smaller table of leaves, in which all that vote for the same single class share a row, and each leaf's row."""
    pure, width = _is_pure(values), values.shape[1]
    if pure.sum() <= width:
        return values, np.arange(len(values))
    table = np.concatenate([np.eye(width, dtype=values.dtype), values[~pure]])
    return table, np.where(pure, values.argmax(axis=1), np.cumsum(~pure) + (width - 1))
