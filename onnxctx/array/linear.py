"""A matrix product with its bias, as one node."""

from __future__ import annotations

from typing import Any

import numpy as np

from onnxctx.array.kernels import cast
from onnxctx.array.ops import op
from onnxctx.array.value import Symbolic, Value
from onnxctx.graph.types import Array


def affine(x: Symbolic, weights: Array, bias: Any = 0.0) -> Symbolic:
    """``x @ weights + bias`` for a matrix ``x``, in the dtype of ``x @ weights``. The bias may be a Value."""
    if weights.ndim == 1:
        return affine(x, weights[:, None], bias[:, None] if isinstance(bias, Value) else bias)[:, 0]
    dtype = np.result_type(x.dtype, weights.dtype)
    dtype = dtype if dtype.kind == "f" else np.dtype(np.float64)
    x, weights, bias = cast(x, dtype), weights.astype(dtype, copy=False), cast(bias, dtype)
    if isinstance(bias, Value):
        return op.Gemm(x, weights, bias)
    result = op.Gemm(x, weights, np.broadcast_to(bias, weights.shape[1:])) if bias.any() else op.MatMul(x, weights)
    result.origin = "affine", x, (weights, bias)
    return result


def both_signs(scores: Symbolic) -> Symbolic:
    """The columns ``scores`` and ``-scores``. Two classes' labels and probabilities both start from this one node."""
    column, signs = scores[:, None], np.array([[1, -1]], scores.dtype)
    if column.origin and column.origin[0] == "affine" and column.origin[1].ctx is column.ctx:
        _, x, (weights, bias) = column.origin
        return affine(x, weights * signs, bias * signs[0])
    return affine(column, signs)
