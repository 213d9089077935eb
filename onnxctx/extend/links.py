"""From raw scores to means and probabilities, for every library."""

import numpy as np

from onnxctx.array import Value, affine, op
from onnxctx.array.kernels import expit as expit
from onnxctx.array.kernels import pick_columns
from onnxctx.array.kernels import rounded_exp as rounded_exp
from onnxctx.array.linear import both_signs
from onnxctx.array.special import logsumexp as logsumexp
from onnxctx.array.special import softmax as softmax
from onnxctx.array.special import softplus as softplus
from onnxctx.graph.types import Array

# Up to here a matrix of pairs by classes is small, and a product with it is the quickest way to add up.
_FEW_CLASSES = 32


def vector_if_single(outputs: Value) -> Value:
    """Turn a single column ``[N, 1]`` into a vector ``[N]``, as most libraries do with their predictions."""
    return outputs[:, 0] if outputs.width == 1 else outputs


def both_classes(positive: Value) -> Value:
    """The probabilities of both classes, from the vector of those of the second."""
    return affine(positive[:, None], np.array([[-1, 1]], positive.dtype), [1, 0])


def among_all_columns(scores: Value, known: Array, count: int, absent: float) -> Value:
    """Put the scores at the positions ``known`` among ``count`` columns, and ``absent`` in the others."""
    if len(known) == count:
        return scores
    source = np.full(count, len(known))
    source[known] = np.arange(len(known))
    return np.concatenate([scores[:, : len(known)], np.full_like(scores[:, :1], absent)], axis=1)[:, source]


def sum_to_one(weights: Value) -> Value:
    """Divide each row by its sum. A row of zeros becomes uniform."""
    total = weights.sum(axis=1, keepdims=True)
    return np.where(total == 0, 1 / weights.width, weights / total)


def one_against_rest(scores: Value) -> Value:
    """Probabilities from one logit for each class, or from a single logit ``[N]`` for two classes."""
    if scores.ndim == 2:
        return sum_to_one(expit(scores))
    shares = 1 / (1 + np.exp(both_signs(scores)))
    return affine(shares, np.array([[-1, 1], [0, 0]], scores.dtype), [1, 0])  # The first class gets 1 minus the second.


def log_shares(scores: Value) -> Value:
    """The logarithm of each row's softmax, for scores of which at least one is finite."""
    return op.LogSoftmax(scores, axis=1)


def softmax_for_log(scores: Value) -> Value:
    """A softmax whose logarithm will be taken. It keeps the subnormal numbers that the float32 operator drops."""
    return softmax(scores.astype(np.float64), axis=1).astype(scores.dtype)


def inlier_labels(inside: Value) -> Value:
    """1 where an outlier detector's condition holds, else -1."""
    return np.where(inside, 1, -1)


def pair_totals(firsts: Value, count: int, whole: float) -> Value:
    """Add up each class's score over the pairs (0, 1), (0, 2), and so on, which have a column each.

    The first class of a pair scores the column's value, and the second scores ``whole`` minus that.
    """
    first, second = np.triu_indices(count, 1)
    classes = np.arange(count)
    if count <= _FEW_CLASSES:
        sides = (first[:, None] == classes).astype(firsts.dtype) - (second[:, None] == classes)
        return affine(firsts, sides, whole * classes)
    pairs = np.zeros((count, count), np.int64)
    pairs[first, second] = pairs[second, first] = np.arange(len(first))
    signs: Array = np.sign(classes - classes[:, None]).astype(firsts.dtype)
    return (pick_columns(firsts, pairs) * signs).sum(axis=2) + (whole * classes).astype(firsts.dtype)


def one_against_one(first_wins: Value, margins: Value, count: int) -> Value:
    """Each class's votes, plus a fraction that breaks ties. Both arrays have a column for each pair of classes.

    A true flag or a positive margin favours the first class of the pair.
    """
    leads = pair_totals(margins.astype(np.float64), count, 0.0)
    return pair_totals(first_wins.astype(np.float64), count, 1.0) + leads / (3 * (abs(leads) + 1))
