"""Exporters for the estimators of ``sklearn.svm`` that libsvm runs. It works in float64, whatever the input."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM

from onnxctx import Frame, UnsupportedError, Value, call, exports, op
from onnxctx.extend import Array, Chunked, affine, filled, loop, pick_columns, size_of, take, take_label
from onnxctx.extend.links import expit, inlier_labels, one_against_one, pair_totals
from onnxctx_adapters.sklearn.derived import decisions_plus_offset, log_probabilities
from onnxctx_adapters.sklearn.metrics.kernels import matrix_kernel
from onnxctx_adapters.sklearn.metrics.pairwise import fitted_rows

_CLASSIFIERS = (SVC, NuSVC)
# With more classes, a matrix of support vectors by pairs would be nearly all zeros.
_FEW_CLASSES = 12
_MANY_CLASSES = 24
_LEAST_PROBABILITY = 1e-7

exports(_CLASSIFIERS, "predict_log_proba")(log_probabilities)
exports(OneClassSVM, "score_samples")(decisions_plus_offset)


@exports((*_CLASSIFIERS, SVR, NuSVR, OneClassSVM), "_decision_function")
def _margins(svm: Any, x: Frame) -> Value:
    """The margins, with a column for each pair of classes. With two classes, a positive one favours the second."""
    if not len(svm.support_):
        return filled(x.like, [size_of(x.like), len(svm.intercept_)], svm.intercept_)
    if svm.kernel == "linear":
        x.note_weights(svm._dual_coef_)
        return x.astype(np.float64).dot(svm.coef_.T, svm.intercept_)
    return _from_kernel(svm, x, lambda margins: margins)


def _from_kernel(svm: Any, x: Frame, finish: Callable[[Value], Value]) -> Value:
    dual = svm.dual_coef_.toarray() if scipy.sparse.issparse(svm.dual_coef_) else svm.dual_coef_
    x.note_weights(svm._dual_coef_)
    rows = fitted_rows(svm._BaseLibSVM__Xfit)[svm.support_] if callable(svm.kernel) else svm.support_vectors_
    kernel = matrix_kernel(rows, svm.kernel, gamma=svm._gamma, degree=svm.degree, coef0=svm.coef0)
    if len(dual) == 1:
        margins = kernel.dot(dual.T, svm.intercept_)
    else:
        margins = _by_pairs(kernel, dual, svm.n_support_, svm.intercept_)
    return margins.then(finish)(x.select(svm.support_) if svm.kernel == "precomputed" else x)


def _from_margins(svm: Any, x: Frame, finish: Callable[[Value], Value]) -> Value:
    """Apply ``finish`` to the margins. With many classes they are too large to share, so it runs on each chunk."""
    if len(svm.classes_) <= _MANY_CLASSES:
        return finish(call(svm, "_decision_function", x))
    return _from_kernel(svm, x, finish)


def _by_pairs(kernel: Chunked, dual: Array, counts: Array, intercepts: Array) -> Chunked:
    """The margin of each pair of classes. A support vector has one coefficient against each other class."""
    first, second = np.triu_indices(len(counts), 1)
    if len(counts) <= _FEW_CLASSES:
        owners = np.repeat(np.arange(len(counts)), counts)[:, None]
        return kernel.dot((owners == first) * dual[second - 1].T + (owners == second) * dual[first].T, intercepts)

    def margins(matrix: Value) -> Value:
        parts = op.Split(matrix, counts.astype(np.int64), axis=1, outputs=len(counts))
        sums = np.hstack([affine(*pair) for pair in zip(parts, np.split(dual.T, counts.cumsum()[:-1]), strict=True)])
        sides = np.stack([first * len(dual) + second - 1, second * len(dual) + first])
        return pick_columns(sums, sides).sum(axis=1) + intercepts

    return Chunked(kernel.then(margins).formula, kernel.cells + 2 * len(first))


@exports((SVR, NuSVR), "predict")
@exports(OneClassSVM, "decision_function")
def _only_margin(svm: Any, x: Frame) -> Value:
    return call(svm, "_decision_function", x)[:, 0]


@exports(OneClassSVM, "predict")
def _inlier(svm: OneClassSVM, x: Frame) -> Value:
    return inlier_labels(_only_margin(svm, x) > 0)


@exports(_CLASSIFIERS, "decision_function")
def _scores(svm: Any, x: Frame) -> Value:
    count = len(svm.classes_)
    if count == 2:
        return _only_margin(svm, x)
    if svm.decision_function_shape == "ovo":
        return call(svm, "_decision_function", x)
    return _from_margins(svm, x, lambda margins: one_against_one(margins >= 0, margins, count))


@exports(_CLASSIFIERS, "predict")
def _label(svm: Any, x: Frame) -> Value:
    if svm.break_ties and svm.decision_function_shape == "ovo":
        raise UnsupportedError("break_ties=True has no predict with decision_function_shape='ovo'. Use 'ovr'.")
    count = len(svm.classes_)
    if count == 2:
        return take_label(svm.classes_, _only_margin(svm, x), from_zero=True)
    if svm.break_ties:
        return take_label(svm.classes_, call(svm, "decision_function", x))
    votes = _from_margins(svm, x, lambda margins: pair_totals((margins > 0).astype(np.float64), count, 1.0))
    return take_label(svm.classes_, votes)


@exports(_CLASSIFIERS, "predict_proba")
def _probabilities(svm: Any, x: Frame) -> Value:
    if not svm._probA.size:
        raise UnsupportedError("it was fitted without probability=True. Fit it again, or export decision_function.")
    count = len(svm.classes_)
    slopes = svm._probA if count == 2 else -svm._probA

    def formula(margins: Value) -> Value:
        wins = np.clip(expit(margins * slopes - svm._probB), _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        return _coupled(wins.T, count).T

    return _from_margins(svm, x, partial(Chunked(formula, count * count), shortcut=False))


def _coupled(wins: Value, count: int) -> Value:
    """Couple pairwise probabilities ``[pairs, N]`` into ``[classes, N]``, by Wu, Lin and Weng's second method.

    libsvm stops well before convergence, so each row must take exactly as many sweeps as it does there.
    """
    first, second = np.triu_indices(count, 1)
    cells = np.full((count, count), 2 * len(first))
    cells[first, second], cells[second, first] = np.arange(2 * len(first)).reshape(2, -1)
    beats = take(op.Pad(np.concatenate([wins, 1 - wins]), [0, 0, 1, 0]), cells, axis=0)
    unit = np.eye(count)[:, :, None]
    diagonal = (beats * beats).sum(axis=0)
    form = unit * diagonal - beats * beats.transpose(1, 0, 2)

    def adjust(t: Value, shares: Value, pulls: Value, level: Value) -> tuple[bool, list[Value]]:
        pull, curvature = take(pulls, t, axis=0), take(diagonal, t, axis=0)
        change = (level - pull) / curvature
        total = 1 + change
        level = (level + change * (change * curvature + 2 * pull)) / total / total
        shares, pulls = shares + change * take(unit, t, axis=0), pulls + change * take(form, t, axis=0)
        return True, [shares / total, pulls / total, level]

    def state(shares: Value) -> tuple[Value, Value, Value]:
        pulls = (form * shares).sum(axis=1)
        return shares, pulls, (shares * pulls).sum(axis=0)

    def sweep(_: Value, shares: Value) -> tuple[Value, list[Value]]:
        _, pulls, level = before = state(shares)
        unsettled = op.ReduceMax(abs(pulls - level), axes=[0]) >= 0.005 / count
        return unsettled.any(), [np.where(unsettled, loop(count, before, adjust)[0], shares)]

    return loop(max(100, count), [filled(wins, [count, size_of(wins, 1)], 1 / count)], sweep)[0]
