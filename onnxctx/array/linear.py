"""Linear scores: a matrix product with its bias as one node, and the class that scores highest."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from functools import reduce
from typing import Any

import numpy as np

from onnxctx.array import rewrites
from onnxctx.array.kernels import cast, gemm
from onnxctx.array.ops import op
from onnxctx.array.value import Value
from onnxctx.graph.types import Array

# The name of the ArgMax nodes that may be fused with the product that they read.
FIRST_HIGHEST = "first_highest"


def affine(x: Value, weights: Array, bias: Any = 0.0) -> Value:
    """``x @ weights + bias`` for a matrix ``x``, in the dtype of ``x @ weights``. The bias may be a Value."""
    if weights.ndim == 1:
        return affine(x, weights[:, None], bias[:, None] if isinstance(bias, Value) else bias)[:, 0]
    dtype = np.result_type(x.dtype, weights.dtype)
    dtype = dtype if dtype.kind == "f" else np.dtype(np.float64)
    return gemm(cast(x, dtype), weights.astype(dtype, copy=False), cast(bias, dtype))


def add_up(terms: Iterable[Value]) -> Value:
    """The sum of the terms, from first to last. Python's ``sum`` would write a node that adds them to 0."""
    return reduce(operator.add, terms)


def both_signs(scores: Value) -> Value:
    """The columns ``-scores`` and ``scores``, from which a binary classifier gets its labels and probabilities."""
    column, signs = scores[:, None], np.array([[-1, 1]], scores.dtype)
    if linear := rewrites.linear_scores(column):
        x, weights, bias = linear
        return affine(x, weights * signs, bias * signs[0])
    return affine(column, signs)


def first_highest(scores: Value) -> Value:
    """``scores.argmax(axis=1)``, without the nodes that look for NaN."""
    return op.ArgMax(scores, axis=1, keepdims=0, name=FIRST_HIGHEST)
