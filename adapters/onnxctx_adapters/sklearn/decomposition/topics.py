"""The exporter for ``LatentDirichletAllocation``."""

from typing import Any

import numpy as np
from sklearn.decomposition import LatentDirichletAllocation

from onnxctx import Frame, Value, exports
from onnxctx.extend import Array, filled, loop, size_of
from onnxctx.extend.links import rounded_exp
from onnxctx_adapters.sklearn.decomposition.cells import cells_of


@exports(LatentDirichletAllocation, "transform")
def _topic_shares(lda: LatentDirichletAllocation, x: Frame, *, normalize: bool = True) -> Value:
    x, words = x.astype(lda.components_.dtype), lda.exp_dirichlet_component_
    x.note_weights(words)
    cells = cells_of(x, words)

    def refine(_: Value, topics: Value, moving: Value) -> Any:
        expected = _geometric_means(topics)
        shares = cells.values / (cells.fitted(expected) + np.finfo(x.dtype).eps)
        better = np.where(moving, expected * cells.pooled(shares) + float(lda.doc_topic_prior_), topics)
        moving = moving & ~(abs(better - topics).mean(axis=1, keepdims=True) < float(lda.mean_change_tol))
        return moving.any(), [better, moving]

    rows = size_of(x.like)
    start = [filled(x.like, [rows, len(words)], np.ones((), x.dtype)), filled(x.like, [rows, 1], True)]
    topics, _ = loop(lda.max_doc_update_iter, start, refine)
    return topics / topics.sum(axis=1, keepdims=True) if normalize else topics


def _geometric_means(topics: Value) -> Value:
    """The geometric mean of each topic's share, under each row's Dirichlet distribution."""
    logarithms = _rough_digamma(np.concatenate([topics, topics.sum(axis=1, keepdims=True)], axis=1))
    return rounded_exp(logarithms[:, :-1] - logarithms[:, -1:])


def _rough_digamma(x: Value) -> Value:
    """The digamma function by Bernardo's algorithm AS 103, which scikit-learn uses. It is right to eight digits.

    In float32 we also round where scikit-learn does, since a different last digit can make the solver take one more
    step.
    """
    total: Value | Array = np.zeros((), x.dtype)
    for _ in range(6):
        small = (x < 6).astype(x.dtype)
        total, x = (total - small / x.astype(float)).astype(x.dtype), x + small
    inverse = 1 / x
    total = (total + (np.log(x.astype(float)) - 0.5 * inverse)).astype(x.dtype)
    square = (inverse * inverse).astype(float)
    return (total - square * (1 / 12 - square * (1 / 120 - square / 252))).astype(x.dtype)
