"""Restates each split as one comparison on one matrix, in the form that the runtime walks fastest."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from onnxctx.array import Value, take
from onnxctx.array.unscaling import unscaled
from onnxctx.errors import InputError
from onnxctx.export.blocks.compact import Compact
from onnxctx.export.frame import Frame
from onnxctx.extend.trees import thresholds
from onnxctx.extend.trees.description import Trees, starts_of
from onnxctx.extend.trees.operators import AT_MOST, GREATER, OTHER_THAN, Splits
from onnxctx.extend.trees.sets import flags_of
from onnxctx.graph.types import Array, DType

_HINTS = 64
# Copying this many columns costs about what the quick path saves on one tree.
_COLUMNS_WORTH_A_TREE = 4


@dataclass(frozen=True, eq=False)
class Routing:
    """The splits, and how to make the matrix that they read from ``sources``, which have a row for each input row."""

    splits: Splits
    sources: tuple[Value, ...]  # The numbers, and then each input's row in each of the tables of flags.
    tables: tuple[Array, ...]
    cover: Array | None  # As in ``Trees``, where left is true. It is None if a split tests a code.

    @property
    def flags(self) -> int:
        """How many columns the sets add."""
        return sum(table.shape[1] for table in self.tables)

    @property
    def width(self) -> int:
        return self.sources[0].width + self.flags

    @property
    def dtype(self) -> DType:
        return self.sources[0].dtype

    def matrix(self, numbers: Value, *rows: Value) -> Value:
        if not rows:
            return numbers
        if numbers.ctx.target == "portable":  # Its strategies look up only the flags that a row meets.
            return np.concatenate([numbers, *(row.astype(numbers.dtype) for row in rows)], axis=1)
        flags = [take(table, row, axis=0) for table, row in zip(self.tables, rows, strict=True)]
        return np.concatenate([numbers, np.concatenate(flags, axis=2)[:, 0].astype(numbers.dtype)], axis=1)

    def for_operator(self, matrix: Value) -> tuple[Splits, Value]:
        """The splits and matrix for a tree operator, which is quickest if all compare alike and NaN is false."""
        splits, numbers = self.splits, self.sources[0].width
        if not splits.nan_true.any() or (splits.mode != AT_MOST).any():
            return splits, matrix
        if (splits.nan_true | (splits.position >= numbers)).all():
            return replace(
                splits.swapped(np.ones_like(splits.nan_true)), mode=np.full_like(splits.mode, GREATER)
            ), matrix
        if numbers > _COLUMNS_WORTH_A_TREE * len(splits.sizes):
            return splits, matrix
        # A split on the negated column has its branches exchanged, while NaN still takes the false one.
        position = splits.position + splits.nan_true * matrix.width
        threshold = np.where(splits.nan_true, thresholds.mirrored(splits.threshold), splits.threshold)
        mirrored = replace(splits.swapped(splits.nan_true), position=position, threshold=threshold)
        return mirrored, np.concatenate([matrix, -matrix[:, :numbers]], axis=1)


def route(trees: Trees, x: Frame) -> Routing:
    """The trees' splits as comparisons on a matrix that is made from the columns of ``x``."""
    trees.check_depth()
    if (widest := trees.feature.max(initial=-1)) >= x.width:
        raise InputError(f"it reads column {widest}, and is given {x.width}. Use a sample like the training data.")
    _note_thresholds(trees, x)
    narrow = x.dtype == np.float32 or trees.reads == trees.values.dtype == np.float32
    by_set, dtype = np.isnan(trees.threshold), np.float32 if narrow else np.float64
    compact, column = _numbers(trees, x, ~by_set, dtype)
    threshold = thresholds.restated(trees.threshold, trees.reads, dtype)
    position, by_code = np.append(compact.position, 0)[column], np.append(compact.level >= 0, False)[column] & ~by_set
    mode, swap = np.full(len(position), AT_MOST, np.uint8), np.zeros(len(position), dtype=bool)
    if by_code.any():
        mode[by_code] = OTHER_THAN
        threshold[by_code], swap[by_code] = _code_tests(compact, column[by_code], threshold[by_code], trees, by_code)
    matrix, plain = compact.matrix, ~by_set & ~by_code
    nan_true = trees.nan_left & plain
    if x.ctx.target == "portable":
        matrix, threshold[plain], nan_true[plain] = _before_scaling(
            matrix, position[plain], threshold[plain], nan_true[plain]
        )
        threshold = threshold.astype(np.float32)
    sources, tables, width = [matrix], [], matrix.width
    for flags in flags_of(trees, x):
        position[flags.splits], threshold[flags.splits] = width + flags.column, 0.5
        sources.append(flags.row)
        tables.append(flags.table)
        width += flags.table.shape[1]
    splits = Splits(trees.sizes, position, mode, threshold, nan_true, trees.left, trees.right)
    return Routing(splits.swapped(swap), tuple(sources), tuple(tables), None if by_code.any() else trees.cover)


def _before_scaling(matrix: Value, position: Array, threshold: Array, nan_true: Array) -> tuple[Value, Array, Array]:
    """The same splits on the float32 numbers from before any scaler and imputer, where every runtime has equal bits."""
    before = unscaled(matrix, through_imputers=True)
    filling = before.scaling_at(position)(np.full(len(position), np.nan, np.float32))
    return (
        before.values,
        before.thresholds(position, threshold),
        np.where(np.isnan(filling), nan_true, filling <= threshold),
    )


def _note_thresholds(trees: Trees, x: Frame) -> None:
    roots = starts_of(trees.sizes)[:-1][trees.sizes > 0][: _HINTS // 2]
    chosen = np.append(roots, np.arange(0, len(trees.feature), len(trees.feature) // _HINTS + 1))
    x.note_thresholds(
        trees.feature[chosen], trees.threshold[chosen].astype(float), in_float32=trees.reads == np.float32
    )


def _numbers(trees: Trees, x: Frame, numeric: Array, dtype: Any) -> tuple[Compact, Array]:
    """The columns that are compared as numbers, and each split's place among them."""
    used = np.zeros(x.width, dtype=bool)
    used[trees.feature[numeric]] = True
    # Picking dense columns would cost more than carrying them.
    if len(x.blocks) == 1 and x.width <= 4 * used.sum() and not x.listed.any():
        used[:] = True
    else:
        x = x.select(used)
    if trees.reads == np.float32 and x.dtype != np.float64:  # a large integer must be rounded once, not twice
        x = x.astype(np.float32)
    # A stored number that rounds to 0 is not absent.
    wide = x.sparse and trees.absent != 0 and x.dtype == np.float64
    compact = x.compact(np.float64 if wide else dtype, trees.absent)
    return compact.astype(dtype), (np.cumsum(used) - 1)[trees.feature]


def _code_tests(compact: Compact, column: Array, threshold: Array, trees: Trees, splits: Array) -> tuple[Array, Array]:
    """For splits on one-hot columns, the level to tell from the others, and whether the others go right.

    The test is "other than": onnxruntime 1.21 merges chains of "equal to" splits whatever their leaves' targets.
    """
    on, off = (
        np.where(np.isnan(value), trees.nan_left[splits], value <= threshold)
        for value in (compact.on[column], compact.off[column])
    )
    return np.where(on == off, -1, compact.level[column]), ~off
