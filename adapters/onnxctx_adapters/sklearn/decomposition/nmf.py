"""Exporters for ``NMF`` and ``MiniBatchNMF``.

scikit-learn starts and stops these solvers by sums over the whole batch, so a row's answer depends a little on the rows
beside it. The model does the same, and gives the estimator's answer for the same batch.
"""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.decomposition import NMF, MiniBatchNMF

from onnxctx import Frame, UnsupportedError, Value, exports, op
from onnxctx.extend import Array, filled, loop, size_of, take
from onnxctx_adapters.sklearn.decomposition.cells import cells_of

_FLOOR = float(np.finfo(np.float32).eps)
_CHECK_EVERY = 10
_NAMED_LOSSES = {"frobenius": 2, "kullback-leibler": 1, "itakura-saito": 0}


@exports(NMF, "transform")
def _factorize(nmf: NMF, x: Frame) -> Value:
    problem = _Problem(nmf, x)
    return _coordinate_descent(nmf, problem) if nmf.solver == "cd" else _until_loss_settles(nmf, problem)


@exports(MiniBatchNMF, "transform")
def _until_codes_settle(nmf: MiniBatchNMF, x: Frame) -> Value:
    problem = _Problem(nmf, x)

    def step(_: Value, codes: Value) -> Any:
        better = problem.multiplied(codes)
        change = np.linalg.norm(better - codes) / np.linalg.norm(better)
        return ~(change <= nmf.tol) if nmf.tol > 0 else True, [better]

    return loop(nmf._transform_max_iter, [problem.flat_start()], step)[0]


class _Problem:
    """The problem of finding non-negative codes for which ``codes @ components`` is close to ``x``."""

    def __init__(self, nmf: Any, x: Frame) -> None:
        x.note_whole_batch()
        x.note_weights(nmf.components_)
        self.x = x = x.floats()
        self.components = nmf.components_.astype(x.dtype)
        self.beta = float(_NAMED_LOSSES.get(nmf.beta_loss, nmf.beta_loss))
        self.l1, self.l2 = (float(x.width * nmf.alpha_W * share) for share in (nmf.l1_ratio, 1 - nmf.l1_ratio))
        self.gram, self.overlaps = self.components @ self.components.T, x.project(self.components.T).dense()
        self.cells = cells_of(x, self.components)
        self.rows = size_of(x.like)

    def flat_start(self) -> Value:
        mean: Value = self.cells.values.sum() / (self.rows * self.x.width).astype(self.x.dtype)
        return np.broadcast_to(np.sqrt(mean / len(self.gram)), [self.rows, len(self.gram)])

    def multiplied(self, codes: Value, penalties: Value | int = 1) -> Value:
        """Apply one multiplicative update, in which the L1 penalty counts ``penalties`` times."""
        pull, push = self._gradient_parts(codes)
        push = push + self.l1 * penalties if self.l1 else push
        push = push + self.l2 * codes if self.l2 else push
        damping = 1 / (2 - self.beta) if self.beta < 1 else 1 / (self.beta - 1) if self.beta > 2 else 1
        return codes * (pull / np.where(push == 0, _FLOOR, push)) ** damping

    def _gradient_parts(self, codes: Value) -> tuple[Value, Value]:
        if self.beta == 2:
            return self.overlaps, codes @ self.gram
        fitted = self.cells.fitted(codes)
        fitted = np.maximum(fitted, _FLOOR) if self.beta < 2 else fitted
        if self.beta == 1:
            return self.cells.pooled(self.cells.values / fitted), self.components.sum(axis=1)
        whole = np.maximum(codes @ self.components, _FLOOR) if self.beta < 1 else codes @ self.components
        pull = self.cells.pooled(self.cells.values * fitted ** (self.beta - 2))
        return pull, whole ** (self.beta - 1) @ self.components.T

    def error(self, codes: Value) -> Value:
        """The root of twice the beta divergence."""
        values, beta = self.cells.values, self.beta
        if beta == 2 and self.x.sparse:
            result: Value = np.sqrt((values * values).sum() + (codes * (codes @ self.gram - 2 * self.overlaps)).sum())
            return result
        if beta == 2:
            return np.linalg.norm(values - self.cells.fitted(codes))
        fitted = np.maximum(self.cells.fitted(codes), _FLOOR)
        if beta == 1:
            terms, rest = values * np.log(values / fitted) - values, (codes @ self.components.sum(axis=1)).sum()
        elif beta == 0:
            terms, rest = values / fitted - np.log(values / fitted), -(self.rows * self.x.width).astype(values.dtype)
        else:
            terms = (values**beta - beta * values * fitted ** (beta - 1)) / (beta * (beta - 1))
            rest = ((codes @ self.components) ** beta).sum() / beta
        answer: Value = np.sqrt(2 * np.maximum(np.where(values > _FLOOR, terms, 0).sum() + rest, 0))
        return answer


def _until_loss_settles(nmf: NMF, problem: _Problem) -> Value:
    start = problem.flat_start()
    first_error = problem.error(start)

    def step(done: Value, codes: Value) -> Any:
        # For Kullback-Leibler, scikit-learn adds the L1 penalty to a cached sum, so that it grows with every step.
        codes = problem.multiplied(codes, (done + 1).astype(codes.dtype) if problem.beta == 1 else 1)
        return True, [np.where(codes < np.finfo(float).eps, 0, codes) if problem.beta < 1 else codes]

    def steps_then_check(checks: Value, codes: Value, last_error: Value) -> Any:
        done = checks * _CHECK_EVERY
        (codes,) = loop(np.minimum(nmf.max_iter - done, _CHECK_EVERY), [codes], lambda i, now: step(done + i, now))
        error = problem.error(codes)
        return ~((last_error - error) / first_error < nmf.tol), [codes, error]

    if nmf.tol == 0:
        return loop(nmf.max_iter, [start], step)[0]
    return loop(-(-nmf.max_iter // _CHECK_EVERY), [start, first_error], steps_then_check)[0]


def _coordinate_descent(nmf: NMF, problem: _Problem) -> Value:
    """The codes are held transposed, so that updating one component replaces one row."""
    count, zero = len(problem.gram), np.zeros((), problem.x.dtype)
    gram, targets = problem.gram + problem.l2 * np.eye(count, dtype=zero.dtype), (problem.overlaps - problem.l1).T
    curvatures, orders = np.where(gram.diagonal() == 0, np.inf, gram.diagonal()), _shuffles(nmf, count)

    def sweep(done: Value, codes: Value, first_violation: Value) -> Any:
        def update(turn: Value, codes: Value, violation: Value) -> Any:
            k = turn[None] if orders is None else take(orders, done * count + turn[None])
            gradient, own = take(gram, k, axis=0) @ codes - targets[k], codes[k]
            violation = violation + abs(np.where(own == 0, np.minimum(gradient, 0), gradient)).sum()
            codes = op.ScatterND(codes, k[None], np.maximum(own - gradient / take(curvatures, k), 0))
            return True, [codes, violation]

        codes, violation = loop(count, [codes, zero], update)
        first_violation = np.where(done == 0, violation, first_violation)
        return violation / first_violation > nmf.tol, [codes, first_violation]

    start = filled(problem.x.like, [count, problem.rows], zero)
    return loop(nmf.max_iter, [start, zero], sweep)[0].T


def _shuffles(nmf: NMF, count: int) -> Array | None:
    """The order in which each sweep visits the components, for all sweeps in one vector."""
    if not nmf.shuffle:
        return None
    if not isinstance(nmf.random_state, Integral):
        raise UnsupportedError("with shuffle=True it draws a new order at each call. Set random_state to an integer.")
    rng = np.random.RandomState(int(nmf.random_state))
    return np.concatenate([rng.permutation(count) for _ in range(nmf.max_iter)])
