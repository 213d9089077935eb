"""From raw scores to means and probabilities, for every library."""

from __future__ import annotations

import numpy as np

from onnxctx.array import Symbolic
from onnxctx.array.special import expit


def both_classes(positive: Symbolic) -> Symbolic:
    """Two columns of probabilities from the second one, ``[N]``."""
    column = positive[:, None]
    return np.concatenate([1 - column, column], axis=1)


def sum_to_one(weights: Symbolic) -> Symbolic:
    """Each row over its sum. A row of zeros becomes uniform."""
    total = weights.sum(axis=1, keepdims=True)
    return np.where(total == 0, 1 / weights.width, weights / total)


def one_against_rest(scores: Symbolic) -> Symbolic:
    """Probabilities from one logit for each class, or from a single logit ``[N]`` for two classes."""
    return both_classes(expit(scores[:, None])[:, 0]) if scores.ndim == 1 else sum_to_one(expit(scores))
