"""Many fixed columns of a matrix at once."""

from __future__ import annotations

from onnxctx.array.ops import op
from onnxctx.array.shapes import filled, size_of
from onnxctx.array.value import Symbolic
from onnxctx.graph.types import Array


def pick_columns(x: Symbolic, columns: Array) -> Symbolic:
    """``x[:, columns]`` for columns of any shape. Gather is several times slower on single numbers."""
    picked = op.GatherElements(x, filled(x, [size_of(x), columns.size], columns.ravel()), axis=1)
    return picked.reshape(-1, *columns.shape)
