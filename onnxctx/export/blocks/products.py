"""A matrix product over blocks of any form."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from onnxctx.array import Symbolic, affine, op
from onnxctx.export.blocks.base import Block, Product
from onnxctx.export.blocks.dense import multiply_all
from onnxctx.graph.types import Array, DType


def dot(blocks: Sequence[Block], weights: Array, bias: Array, dtype: DType, *, fold: bool) -> Symbolic:
    """``blocks @ weights + bias`` as a matrix: one Gemm for what is dense, and a table row for each code."""
    product = Product(dtype, bias.astype(float), fold)
    multiply_all(blocks, weights.astype(float), product)
    terms, bias = list(product.others), product.bias
    if product.matrices:
        matrix: Symbolic = np.concatenate([value.astype(dtype) for value, _ in product.matrices], axis=1)
        terms.append(affine(matrix, np.concatenate([part for _, part in product.matrices]).astype(dtype), bias))
        bias = np.zeros_like(bias)
    rows = []
    for code, table in product.tables:
        table = (table + bias).astype(dtype)
        rows.append(op.Gather(table[:, 0] if table.shape[1] == 1 else table, code))
        bias = np.zeros_like(bias)
    if rows:
        terms.append(_sum(rows).reshape(-1, weights.shape[1]))
    return _sum(terms) + bias.astype(dtype) if bias.any() else _sum(terms)


def _sum(terms: list[Symbolic]) -> Symbolic:
    return terms[0] if len(terms) == 1 else op.Sum(*terms)
