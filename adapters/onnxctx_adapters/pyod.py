"""Exporters for the detectors of pyod whose scores come from compiled code. The others are traced."""

from __future__ import annotations

import math
from typing import Any, Literal

import numpy as np
from pyod.models.copod import COPOD
from pyod.models.ecod import ECOD
from pyod.models.hbos import HBOS

from onnxctx import Frame, Value, exports, op
from onnxctx.extend import add_up, size_of, take


def _checked(x: Frame, width: int) -> Frame:
    x.check_width(width)
    x = x.floats()
    x.require_finite()
    return x


@exports(HBOS, "decision_function")
def _histogram_score(detector: Any, x: Frame) -> Value:
    """A value that lies beyond the outer bins by more than the tolerance counts as the rarest bin."""
    by_column = [own if isinstance(detector.hist_, list) else own.T for own in (detector.bin_edges_, detector.hist_)]
    x = _checked(x, len(by_column[0])).astype(np.float64)
    # With a fixed number of bins, numba takes the logarithms, and its last bits are the C library's.
    scores, log2 = [], np.log2 if isinstance(detector.hist_, list) else np.vectorize(math.log2)
    for column, edges, heights in zip(x.columns(), *by_column, strict=True):
        column.note_thresholds(0, edges)
        values, logs, margins = column.value(), log2(heights + detector.alpha), np.diff(edges) * detector.tol
        far = (edges[0] - values > margins[0]) | (values - edges[-1] > margins[-1])
        scores.append(np.where(far, logs.min(), take(logs, np.searchsorted(edges[1:-1], values))))
    return -_sum_as_numpy(scores)


def _sum_as_numpy(terms: list[Value]) -> Value:
    """The sum in numpy's own order. Many rows score exactly the threshold, so the last bit decides their label."""
    whole = len(terms) - len(terms) % 8
    if not whole:
        return add_up(terms)
    if len(terms) > 128:
        half = len(terms) // 2 - len(terms) // 2 % 8
        return _sum_as_numpy(terms[:half]) + _sum_as_numpy(terms[half:])
    a, b, c, d, e, f, g, h = (add_up(terms[lane:whole:8]) for lane in range(8))
    return add_up([((a + b) + (c + d)) + ((e + f) + (g + h)), *terms[whole:]])


def _places(values: Value) -> Value:
    """Each value's place in its sorted column. Equal values keep their order."""
    count = size_of(values).reshape(1)
    order = op.TopK(values, count, axis=0, largest=0)[1]
    return op.TopK(order, count, axis=0, largest=0)[1].declared(values.shape)


def _tail_scores(detector: Any, x: Frame) -> tuple[Value, Value, Value]:
    """The negative log of each value's left tail, of its right tail, and of the one that the skew chooses.

    pyod takes them over the training rows and the batch together, so a row's score depends on its batch.
    """
    x.note_whole_batch()
    train, batch = detector.X_train, _checked(x, detector.X_train.shape[1]).dense().astype(np.float64)
    # Sorted with a second copy of the batch, the first copy moves up by the count of smaller values, and the
    # second by the count of those that are not larger.
    single, double = _places(batch), _places(np.concatenate([batch, batch])).reshape(2, -1, x.width)
    ordered, count = np.sort(train, axis=0).T, (size_of(batch) + len(train)).astype(np.float64)

    def among_training_rows(side: Literal["left", "right"]) -> Value:
        return np.stack([np.searchsorted(own, batch[:, j], side) for j, own in enumerate(ordered)], axis=1)

    below, up_to = among_training_rows("left") + double[0] - single, among_training_rows("right") + double[1] - single
    left, right = -np.log(up_to / count), -np.log((count - below) / count)
    rows = np.concatenate([train, x.floats().dense()])
    centred = rows - rows.mean(axis=0)
    skew = (centred**3).mean(axis=0) / (centred**2).mean(axis=0) ** 1.5  # where this is NaN, both tails count
    return left, right, np.where(skew > 0, 0, left) + np.where(skew < 0, 0, right)


@exports(ECOD, "decision_function")
def _empirical_score(detector: Any, x: Frame) -> Value:
    left, right, skewed = _tail_scores(detector, x)
    return np.maximum(np.maximum(left, right), skewed).sum(axis=1)


@exports(COPOD, "decision_function")
def _copula_score(detector: Any, x: Frame) -> Value:
    left, right, skewed = _tail_scores(detector, x)
    return np.maximum((left + right) / 2, skewed).sum(axis=1)
