"""Quadratic forms about a few centres, as Gaussian densities and centroid models need."""

from typing import Any

import numpy as np

from onnxctx import Frame, Value, op
from onnxctx.extend import Array, Chunked, affine, take_label
from onnxctx_adapters.sklearn.metrics.distances import centre_of
from onnxctx_adapters.sklearn.metrics.pairwise import by_column, products

# Expanding a square gives terms that cancel. We do it only if they are at most this large: in each column for float64,
# and on average for float32. The error is then close to that of adding up the columns.
_LARGEST_TERM, _LARGEST_SINGLE_TERM = 1000.0, 0.5
# Scores for up to this many centres are taken for the whole batch at once.
_FEW_CENTRES = 256


def diagonal_forms(
    x: Frame, centres: Array, weights: Array, bias: Array, dtype: Any, *, relative: bool = False
) -> Value:
    """``((x - centre)**2 * weight).sum() + bias`` for each centre, in ``dtype``. All weights are negative.

    ``relative`` leaves out a part that all centres share, which keeps more digits of their differences.
    """
    x.note_weights(centres)
    single = dtype == np.float32
    centres, matrix, origin = centres.astype(float), x.floats().dense(), np.zeros(x.width)
    weights = np.broadcast_to(weights, centres.shape).astype(float)
    if not _harmless(centres**2 * -weights, single):
        origin = np.average(centres, axis=0, weights=weights).astype(dtype).astype(float)
    terms = (centres - origin) ** 2 * -weights
    easy = terms.max(axis=0) <= _LARGEST_TERM
    total: Any = bias
    if easy.any():
        rows = matrix[:, easy].astype(np.float32 if single and _harmless(terms, single) else np.float64)
        rows = rows - origin[easy].astype(rows.dtype) if origin.any() else rows
        total = _multiplied_out(rows, (centres - origin)[:, easy], weights[:, easy], bias, relative)
    if not easy.all():  # Some class has a tiny variance, and lies far from the others.
        hard = by_column(centres[:, ~easy], lambda a, b, w: ((a - b) ** 2 * w).sum(axis=1), weights[:, ~easy])
        total = hard(matrix[:, ~easy]) + total
    result: Value = total.astype(dtype)
    return result


def _multiplied_out(x: Value, centres: Array, weights: Array, bias: Array, relative: bool) -> Value:
    slopes, bias = -2 * centres * weights, bias + (centres**2 * weights).sum(axis=1)
    if relative:
        weights, slopes, bias = weights - weights.max(axis=0), slopes - np.median(slopes, axis=0), bias - bias.max()
    return affine(x * x, weights.T.astype(x.dtype), affine(x, slopes.T.astype(x.dtype), bias))


def _harmless(terms: Array, single: bool) -> bool:
    return bool(terms.mean(axis=1).max() <= _LARGEST_SINGLE_TERM if single else terms.max() <= _LARGEST_TERM)


def whitened_norms(x: Frame, centres: Array, factors: Any) -> Value:
    """The squared norm of ``(x - centre) @ factor`` for each centre, in float64."""
    x.note_weights(centres, *factors)
    origin, rank = centre_of(centres.astype(float)), max(factor.shape[1] for factor in factors)
    padded = [np.pad(factor.astype(float), [(0, 0), (0, rank - factor.shape[1])]) for factor in factors]
    bias = np.concatenate([(origin - centre) @ factor for centre, factor in zip(centres, padded, strict=True)])

    def formula(x: Value) -> Value:
        whitened = affine(x - origin if origin.any() else x, np.hstack(padded), bias)
        return op.ReduceSumSquare(whitened.reshape(-1, len(centres), rank), axes=[2], keepdims=0)

    return Chunked(formula, len(bias))(x)


def centre_scores(centres: Array) -> tuple[Array, Array]:
    """Weights and biases of scores that rank the centres as their distances do.

    The part that all centres share is left out, since far from the origin it would swamp their differences.
    """
    centres = centres.astype(float)
    origin = centre_of(centres)
    offsets = centres - origin
    return -2 * offsets.T, np.einsum("ij,ij->i", offsets, offsets + 2 * origin)


def nearest_centre(x: Frame, centres: Array, dtype: Any = np.float64) -> Value:
    """The position of each row's nearest centre, and the first among equals."""
    x.note_weights(centres)
    weights, bias = centre_scores(centres)
    if len(centres) > _FEW_CENTRES:
        return products(weights.T, bias=bias).then(first_smallest)(x)
    dtype = np.float64 if centre_of(centres).any() else dtype
    return take_label(np.arange(len(centres)), x.floats().dot(-weights.astype(dtype), -bias))


def first_smallest(values: Value) -> Value:
    """``values.argmin(axis=1)``, without the nodes that look for NaN."""
    return op.ArgMin(values, axis=1, keepdims=0)
