"""A matrix product with its bias, as one node."""

from __future__ import annotations

from typing import Any

import numpy as np

from onnxctx.array.kernels import cast, matmul
from onnxctx.array.ops import op
from onnxctx.array.value import Symbolic, Value
from onnxctx.graph.types import Array

_LONG_ROW = 16
_MOST_FUSED_WEIGHTS = 4096


def affine(x: Symbolic, weights: Array, bias: Any = 0.0) -> Symbolic:
    """``x @ weights + bias`` for a matrix ``x``, in the dtype of ``x @ weights``. The bias may be a Value."""
    if weights.ndim == 1:
        return affine(x, weights[:, None], bias[:, None] if isinstance(bias, Value) else bias)[:, 0]
    dtype = np.result_type(x.dtype, weights.dtype)
    dtype = dtype if dtype.kind == "f" else np.dtype(np.float64)
    x, weights, bias = cast(x, dtype), weights.astype(dtype, copy=False), cast(bias, dtype)
    if isinstance(bias, Value):
        return op.Gemm(x, weights, bias)
    as_row = dtype == np.float32 and weights.shape[1] == 1 and len(weights) >= _LONG_ROW and x.ndim == 2
    if as_row:  # the kernel is up to four times quicker with the batch as its last axis
        result = op.Gemm(weights.T, x, bias.reshape(1), transB=1)
    elif bias.any():
        result = op.Gemm(x, weights, np.broadcast_to(bias, weights.shape[1:]))
    else:
        result = matmul(x, weights)
    result.origin = "affine", x, (weights, bias)
    return result.reshape(-1, 1) if as_row else result


def both_signs(scores: Symbolic) -> Symbolic:
    """The columns ``-scores`` and ``scores``. Two classes' labels and probabilities both start from this one node."""
    column, signs = scores[:, None], np.array([[-1, 1]], scores.dtype)
    origin = column.origin[1].origin if column.origin and column.origin[0] == "reshaped" else column.origin
    if origin and origin[0] == "affine" and origin[1].ctx is column.ctx and origin[2][0].shape[1] == 1:
        _, x, (weights, bias) = origin
        return affine(x, weights * signs, bias * signs[0])
    return affine(column, signs)


def first_highest(scores: Value) -> Symbolic:
    """``scores.argmax(axis=1)``, without the nodes that look for NaN.

    A small float32 product that nothing has read yet gives way to LinearClassifier, one node with both results.
    """
    if scores.origin and scores.origin[0] == "affine" and scores.dtype == np.float32:
        _, x, (weights, bias) = scores.origin
        count = weights.shape[1]
        if (
            count > 1
            and x.ndim == 2
            and weights.size <= _MOST_FUSED_WEIGHTS
            and not scores.ctx.is_variable_read(scores.name)
        ):
            positions, same = op.LinearClassifier(
                x,
                ctx=scores.ctx,
                coefficients=weights.T.ravel(),
                intercepts=np.broadcast_to(bias, count),
                classlabels_ints=np.arange(count),
                types=[(np.int64, scores.shape[:1]), (np.float32, scores.shape)],
                check=False,
            )
            scores.name = same.name
            return positions
    return op.ArgMax(scores, axis=1, keepdims=0)
