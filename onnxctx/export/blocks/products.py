"""A matrix product over blocks of any form."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from onnxctx.array import Value, affine, op
from onnxctx.array.kernels import add_at_once
from onnxctx.array.lookup import by_code
from onnxctx.array.rewrites import concatenated_parts
from onnxctx.export.blocks.base import Block, Product
from onnxctx.export.blocks.dense import multiply_all
from onnxctx.graph.types import Array, DType


def dot(blocks: Sequence[Block], weights: Array, bias: Array, dtype: DType, *, fold: bool) -> Value:
    """Compute ``blocks @ weights + bias``, with one Gemm for the dense columns and a table look-up for each code."""
    product = Product(dtype, bias.astype(float), fold)
    multiply_all(blocks, weights.astype(float), product)
    terms, bias, matrices, tables = list(product.others), product.bias, product.matrices, product.tables
    if weights.shape[1] == 1:  # The code's term then becomes one more column of the Gemm.
        matrices = matrices + [(by_code(table[:, 0].astype(dtype), code), np.ones((1, 1))) for code, table in tables]
        tables = []
    if matrices:
        values = [value.astype(dtype) for value, _ in matrices]
        parts = [part for value in values for part in (len(values) > 1 and concatenated_parts(value, 1)) or [value]]
        terms.append(affine(np.concatenate(parts, 1), np.concatenate([w for _, w in matrices]).astype(dtype), bias))
        bias = np.zeros_like(bias)
    rows = []
    for code, table in tables:
        rows.append(op.Gather((table + bias).astype(dtype), code))
        bias = np.zeros_like(bias)
    if rows:
        terms.append(add_at_once(rows).reshape(-1, weights.shape[1]))
    total = add_at_once(terms)
    if not bias.any():
        return total
    # If the bias is added by a product, it can merge with the one that gives two classes their signs.
    return affine(total, np.ones((1, 1), dtype), bias) if len(bias) == 1 else total + bias.astype(dtype)
