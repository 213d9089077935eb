"""Gives trees a narrow matrix, in which each one-hot block is a single column of codes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from onnxctx.array import Value, filled, size_of
from onnxctx.array.lookup import by_code
from onnxctx.export.blocks.base import Block
from onnxctx.export.blocks.onehot import OneHot
from onnxctx.graph.types import Array, DType


@dataclass(frozen=True, eq=False)
class Compact:
    """Columns in which one-hot blocks are not expanded. Each array has one item for each column.

    If ``level`` is -1, the column is ``matrix[:, position]``. Otherwise that holds a code, and the column is ``on``
    where the code equals ``level``, and ``off`` elsewhere.
    """

    matrix: Value
    position: Array
    level: Array
    on: Array
    off: Array

    def astype(self, dtype: Any) -> Compact:
        return replace(self, matrix=self.matrix.astype(dtype), on=self.on.astype(dtype), off=self.off.astype(dtype))


def compact(blocks: Sequence[Block], like: Value, dtype: DType, absent: float) -> Compact:
    parts: list[Value] = []
    layout, start = [np.zeros((4, 0))], 0
    for block in blocks:
        zeros = np.zeros(block.width)
        if isinstance(block, OneHot) and block.count <= 2**24:  # Beyond that, float32 cannot tell codes apart.
            parts.append(by_code(np.arange(block.count, dtype=dtype), block.code, lambda code: code.astype(dtype)))
            layout.append(np.stack([zeros + start, block.levels, *block.values(absent)]))
        else:
            parts.append(block.dense(absent))
            layout.append(np.stack([np.arange(block.width) + start, zeros - 1, zeros, zeros]))
        start += parts[-1].width
    position, level, on, off = np.concatenate(layout, axis=1)
    matrix: Value = np.concatenate(parts, axis=1) if parts else filled(like, [size_of(like), 1], np.zeros((), dtype))
    return Compact(matrix, position.astype(np.int64), level.astype(np.int64), on.astype(dtype), off.astype(dtype))
