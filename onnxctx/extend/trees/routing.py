"""Rewrites every split, also on one-hot columns and on sets of categories, as one comparison on one dense matrix."""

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
    """The rewritten splits, and the parts of the matrix that they read.

    The matrix has the numeric columns, and then a column of flags for each set of categories that a split tests.
    """

    splits: Splits
    sources: tuple[Value, ...]  # The numbers, and then each input's row in each of the tables of flags.
    tables: tuple[Array, ...]
    cover: Array | None  # As in ``Trees``, where left is true. It is None if a split tests a code.

    @property
    def flags(self) -> int:
        """The number of columns of flags."""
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
        """Rearrange for the tree operator. It is quickest if all splits have one mode and send NaN to "false"."""
        splits, numbers = self.splits, self.sources[0].width
        if not splits.nan_true.any() or (splits.mode != AT_MOST).any():
            return splits, matrix
        if (splits.nan_true | (splits.position >= numbers)).all():
            opposite = splits.swapped(np.ones_like(splits.nan_true))
            return replace(opposite, mode=np.full_like(splits.mode, GREATER)), matrix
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
        # Split on the float32 numbers from before any scaler or imputer, in which every runtime has the same bits.
        before, places, limits = unscaled(matrix, through_imputers=True), position[plain], threshold[plain]
        filling = before.scaling_at(places)(np.full(len(places), np.nan, np.float32))
        nan_true[plain] = np.where(np.isnan(filling), nan_true[plain], filling <= limits)
        threshold[plain] = before.thresholds(places, limits)
        matrix, threshold = before.values, threshold.astype(np.float32)
    sources, tables, width = [matrix], [], matrix.width
    for flags in flags_of(trees, x):
        position[flags.splits], threshold[flags.splits] = width + flags.column, 0.5
        sources.append(flags.row)
        tables.append(flags.table)
        width += flags.table.shape[1]
    splits = Splits(trees.sizes, position, mode, threshold, nan_true, trees.left, trees.right)
    return Routing(splits.swapped(swap), tuple(sources), tuple(tables), None if by_code.any() else trees.cover)


def _note_thresholds(trees: Trees, x: Frame) -> None:
    roots = starts_of(trees.sizes)[:-1][trees.sizes > 0][: _HINTS // 2]
    chosen = np.append(roots, np.arange(0, len(trees.feature), len(trees.feature) // _HINTS + 1))
    in_float32 = trees.reads == np.float32
    x.note_thresholds(trees.feature[chosen], trees.threshold[chosen].astype(float), in_float32=in_float32)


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
    """Turn splits on one-hot columns into the test "the code is other than this level". See ``kernels.tree_ensemble``.

    Returns each split's level, and whether the other codes go right.
    """
    on, off = (
        np.where(np.isnan(value), trees.nan_left[splits], value <= threshold)
        for value in (compact.on[column], compact.off[column])
    )
    return np.where(on == off, -1, compact.level[column]), ~off
