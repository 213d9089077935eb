"""The k nearest rows by a matrix product, with a proof for each row that rounding has not changed them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from onnxctx.array import Symbolic, affine, op, take
from onnxctx.array.shapes import take_along_axis
from onnxctx.graph.types import Array
from onnxctx_adapters.sklearn.metrics.distances import centre_of
from onnxctx_adapters.sklearn.metrics.pairwise import Pairwise, squared_norms

# The product is taken in float32 unless that leaves more than this share of rows in doubt, or the rows are few.
_MOST_DOUBT, _TRIAL_ROWS, _FEW_ROWS = 0.02, 16, 256
# With this many fitted rows for each one that is wanted, it pays to rank groups of them first.
_GROUPING_PAYS = 150


def smallest(values: Symbolic, k: int) -> Any:
    """The ``k`` smallest of each row in rising order, and their positions."""
    return op.TopK(values, [k], largest=0)


def screen(rows: Array, k: int, given: Any) -> Pairwise:
    """The positions of the k nearest, and whether the last of them beats the next by more than its rounding."""
    centre = centre_of(rows).astype(given)
    rows = rows - centre
    # One more column, of ones, takes in the norms. The input's own norm changes no ranking.
    weights = np.vstack([-2 * rows.T, np.einsum("ij,ij->i", rows, rows)])
    dtype = np.float32 if len(rows) > _FEW_ROWS and _suits_float32(rows, weights, k) else np.float64
    group = max(round(math.sqrt(len(rows) / (k + 1) / 2)), 1) if len(rows) >= _GROUPING_PAYS * (k + 1) else 1
    padding = np.zeros((len(weights), -len(rows) % group))
    padding[-1] = np.finfo(dtype).max
    weights, margin = np.hstack([weights, padding]).astype(dtype), _margin(k, rows.shape[1], dtype)

    def formula(x: Symbolic) -> tuple[Symbolic, Symbolic]:
        x = x.astype(np.result_type(given, dtype))
        x = (x - centre if centre.any() else x).astype(dtype)
        scores, positions = _smallest_in_groups(affine(op.Pad(x, [0, 0, 0, 1], 1), weights), k + 1, group)
        sure = affine(np.concatenate([scores, squared_norms(x)], axis=1), margin) > np.finfo(dtype).tiny ** 0.5
        return positions[:, :k], sure

    return Pairwise(formula, weights.shape[1] * np.dtype(dtype).itemsize // 8 + 1)


def _margin(k: int, width: int, dtype: Any) -> Array:
    """Weights for the k + 1 best scores and the input's squared norm: the last gap, less what rounding can close.

    A score is off by at most (width + 5) roundings of 2|x||y| + |y|**2. As |y| is at most |x| + distance, that is
    below 8|x|**2 + 3 * score, where the score is distance**2 - |x|**2.
    """
    error = (width + 5) * np.finfo(dtype).eps
    return np.array([*[0] * (k - 1), -1, 1 - 3 * error, -8 * error], dtype)[:, None]


def _suits_float32(rows: Array, weights: Array, k: int) -> bool:
    """Whether, on a few of the fitted rows, float32's rounding is small beside the usual gap between neighbours."""
    some = rows[:: len(rows) // _TRIAL_ROWS + 1]
    last = min(k + 4, len(rows) - 1)
    best = np.partition(some @ weights[:-1] + weights[-1], last, axis=1)[:, last]
    squares = np.square(some).sum(axis=1)
    gaps = 2 * (best + squares) / (last * min(rows.shape[1], 10))
    errors = (rows.shape[1] + 5) * np.finfo(np.float32).eps * (8 * squares + 3 * best)
    return bool(1e-10 < weights[-1].max() < 1e30 and np.median(errors - _MOST_DOUBT * gaps) < 0)


def _smallest_in_groups(scores: Symbolic, k: int, group: int) -> Any:
    """The k smallest lie in the k groups with the smallest minima, and ReduceMin is far quicker than TopK."""
    if group == 1:
        return smallest(scores, k)
    count = scores.width // group
    _, groups = smallest(op.ReduceMin(scores.reshape(-1, group, count), axes=[1], keepdims=0), k)
    members = take(np.arange(scores.width).reshape(group, count).T.copy(), groups, axis=0).reshape(-1, k * group)
    best, places = smallest(take_along_axis(scores, members, axis=1), k)
    return best, take_along_axis(members, places, axis=1)
