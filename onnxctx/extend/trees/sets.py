"""Turns splits on sets of categories into tables of flags, which an ordinary threshold can then test."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from onnxctx.array import Value, lookup
from onnxctx.export.frame import Frame
from onnxctx.extend.trees.columns import Codes
from onnxctx.extend.trees.description import Trees
from onnxctx.graph.types import Array

# A table of flags is cut in two if it has more cells than both of these limits allow.
_SMALL_TABLE, _CELLS_FOR_A_MEMBER = 1 << 16, 64


@dataclass(frozen=True, eq=False)
class Flags:
    """For some splits on one column: an input goes right at ``splits[i]`` where ``table[row, column[i]]`` is 1."""

    splits: Array
    column: Array
    table: Array
    row: Value  # [N, 1]


def flags_of(trees: Trees, x: Frame) -> Iterator[Flags]:
    splits = np.flatnonzero(np.isnan(trees.threshold))
    if not len(splits):
        return
    features = np.unique(trees.feature[splits])
    by_column = _grouped(splits, trees.feature[splits], features)
    members = _grouped(trees.members, trees.feature[trees.members[0]], features)
    for feature, own, pairs in zip(features, by_column, members, strict=True):
        yield from _of_one_column(trees, x.select([feature]), own, pairs)


def _grouped(items: Array, keys: Array, distinct: Array) -> list[Array]:
    order = np.argsort(keys, kind="stable")
    return np.split(items[..., order], np.searchsorted(keys[order], distinct[1:]), axis=-1)


def _of_one_column(trees: Trees, x: Frame, splits: Array, members: Array) -> Iterator[Flags]:
    codes, place = np.unique(members[1], return_inverse=True)
    if len(codes) * len(splits) > max(_SMALL_TABLE, _CELLS_FOR_A_MEMBER * len(place)):
        for half in np.array_split(splits, 2):
            yield from _of_one_column(trees, x, half, members[:, (members[0] >= half[0]) & (members[0] <= half[-1])])
        return
    goes_right = np.ones((len(splits), len(codes) + 2), np.uint8)  # the last two are NaN, and any other value
    goes_right[np.searchsorted(splits, members[0]), place], goes_right[:, -2] = 0, ~trees.nan_left[splits]
    packed = np.packbits(goes_right, axis=1)
    _, first, column = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_index=True, return_inverse=True)
    yield Flags(splits, column, *_rows(trees, x, codes, np.ascontiguousarray(goes_right[first].T)))


def _rows(trees: Trees, x: Frame, codes: Array, table: Array) -> tuple[Array, Value]:
    """Look up each input's row in the table. If the input is already a small code, reorder the table to suit it."""
    known = x.dense().ctx.reusable.get((Codes, x.dense().name)) if x.is_table else None
    keys, rows = np.append(codes, np.nan), np.arange(len(codes) + 1)
    if known is None:
        values = trees.to_code(x.dense(trees.absent).astype(trees.reads))
        return table, lookup(values, keys, rows, len(rows))
    code, count = known
    if count > 2 * len(rows) + 64:
        return table, lookup(code, np.append(count, codes), np.roll(rows, 1), len(rows))
    row_of_code = np.full(max(count, codes.max(initial=0)) + 1, len(rows))
    row_of_code[np.append(codes, count)] = rows
    return table[row_of_code[: count + 1]], code
