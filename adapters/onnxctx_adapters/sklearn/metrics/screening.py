"""Finds the k nearest rows by a matrix product, and checks for each row that rounding cannot have changed them."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from onnxctx import Value, op
from onnxctx.extend import Array, Chunked, affine, amend_rows, take
from onnxctx_adapters.sklearn.metrics.distances import centre_of
from onnxctx_adapters.sklearn.metrics.pairwise import squared_norms

# The product is taken in float32 unless that leaves more than this share of rows in doubt, or the rows are few.
_MOST_DOUBT, _TRIAL_ROWS, _FEW_ROWS = 0.02, 16, 256
# With this many fitted rows for each neighbour, it is quicker to rank groups of them first.
_GROUPING_PAYS = 150
# A small batch's time goes by the number of nodes, so there grouping helps only above this many fitted rows.
_GROUPING_PAYS_ALONE = 4096


def smallest(values: Value, k: int) -> tuple[Value, Value]:
    """The ``k`` smallest of each row in rising order, and their positions."""
    return op.TopK(values, [k], largest=0)


def screened(x: Value, rows: Array, k: int, otherwise: Callable[[Value], Value], *, costly: bool) -> Value:
    """The positions of the k nearest rows. ``otherwise`` finds them for the input rows that fail the check.

    If that function is ``costly``, rows that fail in float32 are first tried again in float64.
    """
    centre = centre_of(rows).astype(x.dtype)
    rows = rows - centre
    norms = np.einsum("ij,ij->i", rows, rows)  # The input's own norm does not affect the ranking.
    dtypes: list[Any] = [np.float64]
    if len(rows) > _FEW_ROWS and _suits_float32(rows, norms, k):
        dtypes = [np.float32, np.float64] if costly else [np.float32]

    def stage(x: Value, dtypes: list[Any], first: bool = False) -> Value:
        if not dtypes:
            return otherwise(x)
        centred = x.astype(np.result_type(x.dtype, dtypes[0]))
        centred = (centred - centre if centre.any() else centred).astype(dtypes[0])
        positions, sure = _screen(centred, rows, norms, k, first)
        return amend_rows(positions, sure, partial(stage, dtypes=dtypes[1:]), x)

    return stage(x, dtypes, first=True)


def _screen(x: Value, rows: Array, norms: Array, k: int, first: bool) -> Any:
    """Return the positions of the k nearest, and whether the kth beats the next by more than the rounding error."""
    pays = first and len(rows) >= _GROUPING_PAYS * (k + 1)
    group = max(round(math.sqrt(len(rows) / (k + 1) / 2)), 1) if pays else 1
    weights = np.zeros((x.width, len(rows) + -len(rows) % group), x.dtype)
    bias = np.full(weights.shape[1], np.finfo(x.dtype).max)
    weights[:, : len(rows)], bias[: len(rows)] = -2 * rows.T, norms
    margin = _margin(k, x.width, x.dtype)

    def formula(x: Value, group: int) -> tuple[Value, Value]:
        scores, positions = _smallest_in_groups(affine(x, weights, bias), k + 1, group)
        lead = op.Gemm(scores, margin[:-1], squared_norms(x), beta=margin[-1].item())
        return positions[:, :k], lead > np.finfo(x.dtype).tiny ** 0.5

    chunks = Chunked(partial(formula, group=group), len(bias) * x.dtype.itemsize // 8 + 1, needs_rows=True)
    if first and len(rows) <= _GROUPING_PAYS_ALONE:
        return chunks.over(x, shortcut=partial(formula, group=1))
    return chunks.over(x, shortcut=first)


def _margin(k: int, width: int, dtype: Any) -> Array:
    """Weights that give the gap between the last two of the k + 1 best scores, less a bound on its rounding error.

    The last weight is for the input's squared norm. A score, distance**2 - |x|**2, is off by at most (width + 5)
    roundings of 2|x||y| + |y|**2. As |y| is at most |x| + distance, that is below 8|x|**2 + 3 * score.
    """
    error = (width + 5) * np.finfo(dtype).eps
    return np.array([*[0] * (k - 1), -1, 1 - 3 * error, -8 * error], dtype)[:, None]


def _suits_float32(rows: Array, norms: Array, k: int) -> bool:
    """Whether, on a few of the fitted rows, float32's rounding is small beside the usual gap between neighbours."""
    some = rows[:: len(rows) // _TRIAL_ROWS + 1]
    last = min(k + 4, len(rows) - 1)
    best = np.partition(norms - 2 * some @ rows.T, last, axis=1)[:, last]
    squares = np.square(some).sum(axis=1)
    gaps = 2 * (best + squares) / (last * min(rows.shape[1], 10))
    errors = (rows.shape[1] + 5) * np.finfo(np.float32).eps * (8 * squares + 3 * best)
    return bool(1e-10 < norms.max() < 1e30 and np.median(errors - _MOST_DOUBT * gaps) < 0)


def _smallest_in_groups(scores: Value, k: int, group: int) -> Any:
    """The k smallest lie in the k groups with the smallest minima, and ReduceMin is far quicker than TopK."""
    if group == 1:
        return smallest(scores, k)
    count = scores.width // group
    _, groups = op.TopK(op.ReduceMin(scores.reshape(-1, group, count), axes=[1], keepdims=0), [k], largest=0, sorted=0)
    members = take(np.arange(scores.width).reshape(group, count).T.copy(), groups, axis=0).reshape(-1, k * group)
    best, places = smallest(np.take_along_axis(scores, members, axis=1), k)
    return best, np.take_along_axis(members, places, axis=1)
