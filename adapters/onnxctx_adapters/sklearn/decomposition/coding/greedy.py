"""Solvers that choose atoms one at a time. All rows take each step together, and finished rows no longer change."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from onnxctx import Value, op
from onnxctx.extend import Array, filled, loop, size_of, take

# The constants of scikit-learn's least angle regression.
_TINY, _SAME_PENALTY, _SMALLEST_PIVOT = float(np.finfo(np.float32).tiny), float(np.finfo(np.float32).eps), 1e-7


class _Chosen(NamedTuple):
    """The atoms that each row has chosen. A flag or a number for each row is held as a column ``[N, 1]``."""

    mask: Value  # [N, atoms]
    queue: Value  # [N, atoms]: each atom's place in scikit-learn's order, which settles ties.
    basis: Value  # [N, steps, atoms]: basis.T @ basis is the inverse of the chosen atoms' Gram matrix

    @staticmethod
    def none(overlaps: Value) -> _Chosen:
        rows, count = size_of(overlaps), overlaps.width
        queue = filled(overlaps, [rows, count], np.arange(count, dtype=float))
        return _Chosen(queue < 0, queue, filled(overlaps, [rows, 1, count], 0.0))

    def shapes(self) -> list[Any]:
        return [self.mask.shape, self.queue.shape, (self.mask.shape[0], None, self.mask.width)]

    def best(self, scores: Value) -> Value:
        """The position of each row's highest score."""
        return op.ArgMin(np.where(scores == _largest(scores), self.queue, np.inf), axis=1)

    def solve(self, vectors: Value) -> Value:
        """Solve the chosen atoms' Gram system for these right-hand sides."""
        return self._combined(self._coordinates(vectors))

    def _coordinates(self, vectors: Value) -> Value:
        return (self.basis * vectors[:, None]).sum(axis=2)

    def _combined(self, coordinates: Value) -> Value:
        return (coordinates[:, None] @ self.basis)[:, 0]

    def remainder(self, gram: Array, atom: Value) -> tuple[Value, Value]:
        """The part of an atom that is orthogonal to the chosen ones, as weights of atoms, and its squared norm."""
        shared = self._coordinates(take(gram, atom[:, 0], axis=0))
        return _marks(atom, len(gram)) - self._combined(shared), take(gram.diagonal(), atom) - _dot(shared, shared)

    def joined(self, atom: Value, direction: Value, rows: Value) -> _Chosen:
        """Add an atom, whose normalized remainder is ``direction``. It swaps places with the first in the queue."""
        marks = _marks(atom, self.mask.width) & rows
        head = (self.queue == _smallest(np.where(self.mask, np.inf, self.queue))) & rows
        basis = np.concatenate([self.basis, np.where(rows, direction, 0)[:, None]], axis=1)
        return _Chosen(self.mask | marks, np.where(head, _at(self.queue, atom), self.queue), basis)

    def without(self, atom: Value, rows: Value) -> _Chosen:
        """Remove an atom, and put it first in the queue."""
        marks = _marks(atom, self.mask.width) & rows
        own, mask = self._coordinates(marks.astype(float)), self.mask & ~marks
        lost = np.where(rows, self._combined(own) / _dot(own, own), 0)
        basis = (self.basis - own[..., None] * lost[:, None]) * mask.astype(float)[:, None]
        return _Chosen(mask, np.where(marks, _smallest(self.queue) - 1, self.queue), basis)


def _marks(atom: Value, count: int) -> Value:
    return atom == np.arange(count)


def _at(matrix: Value, atom: Value) -> Value:
    return np.take_along_axis(matrix, atom, axis=1)


def _dot(a: Value, b: Value) -> Value:
    return (a * b).sum(axis=1, keepdims=True)


def _largest(matrix: Value) -> Value:
    return op.ReduceMax(matrix, axes=[1])


def _smallest(matrix: Value) -> Value:
    return op.ReduceMin(matrix, axes=[1])


def _positive(matrix: Value, among: Value) -> Value:
    return np.where(among & (matrix > 0), matrix, np.inf)


def matching_pursuit(gram: Array, overlaps: Value, most: int, negligible: float) -> Value:
    """Orthogonal matching pursuit: add the atom that best matches the residual, and fit all chosen ones again."""

    def step(done: Value, codes: Value, running: Value, *state: Value) -> Any:
        chosen, left = _Chosen(*state), overlaps - codes @ gram
        atom = chosen.best(abs(left))
        (remainder, square), match = chosen.remainder(gram, atom), _at(left, atom)
        independent = ~_at(chosen.mask, atom) & ((square > negligible) | (done == 0))
        running = running & independent & (match * match >= negligible)
        chosen = chosen.joined(atom, remainder / np.sqrt(square), running)
        return running.any(), [codes + chosen.solve(np.where(running, left, 0)), running, *chosen]

    chosen, running = _Chosen.none(overlaps), filled(overlaps, [size_of(overlaps), 1], True)
    start: list[Value] = [np.zeros_like(overlaps), running, *chosen]
    return loop(most, start, step, shapes=[overlaps.shape, running.shape, *chosen.shapes()])[0]


class _Path(NamedTuple):
    """Each row's state on the regularization path, now and one step earlier."""

    codes: Value
    last_codes: Value
    left: Value  # The residual's product with each atom that is not chosen.
    signs: Value
    last_level: Value
    steps: Value
    crossed: Value  # A weight has just changed sign, so no atom is added in this step.
    running: Value


def least_angle(
    gram: Array,
    overlaps: Value,
    width: int,
    digits: int,
    most: int,
    penalty: float | None = None,
    positive: bool = False,
) -> Value:
    """Run least angle regression for at most ``most`` steps, or follow the lasso's path down to a given penalty."""
    count, target, lasso = len(gram), (penalty or 0.0) / width, penalty is not None

    def step(_: Value, *state: Value) -> Any:
        path, chosen = _Path(*state[:-3]), _Chosen(*state[-3:])
        scores = np.where(chosen.mask, -np.inf, path.left if positive else abs(path.left))
        top = np.where(chosen.mask.all(axis=1, keepdims=True), 0, _largest(scores))
        path = _stopped(path, top / width, target, most)
        path, chosen, moving = _widened(path, chosen, gram, chosen.best(scores), positive)
        if lasso:  # The correlation can only rise by rounding error, and scikit-learn then stops.
            lost = moving & (path.steps > 0) & (path.last_level < top / width)
            path, moving = path._replace(running=path.running & ~lost), moving & ~lost
        direction, pace = _equiangular(path, chosen)
        drift = np.around(direction @ gram, digits)
        length = np.minimum(_until_level(path.left, drift, top, pace, ~chosen.mask, positive), top / pace)
        zeros = _positive(-path.codes / (direction + _TINY), chosen.mask)
        crossed, atom = moving & (_smallest(zeros) < length), op.ArgMin(zeros, axis=1)
        length = np.minimum(length, _smallest(zeros)) if lasso else length
        codes, left = np.where(chosen.mask, path.codes + length * direction, 0), path.left - length * drift
        turned = _marks(atom, count) & crossed
        if lasso:
            chosen, left = chosen.without(atom, crossed), np.where(turned, overlaps - codes @ gram, left)
        signs = np.where(turned, -path.signs, path.signs)
        moved = _Path(codes, path.codes, left, signs, top / width, path.steps + 1, crossed, path.running)
        pairs = zip(moved, path, strict=True)
        path = _Path._make(new if new is old else np.where(moving, new, old) for new, old in pairs)
        return path.running.any(), [*path, *chosen]

    zeros, column = np.zeros_like(overlaps), filled(overlaps, [size_of(overlaps), 1], 0.0)
    path, chosen = _Path(zeros, zeros, overlaps, zeros, column, column, column > 0, column == 0), _Chosen.none(overlaps)
    shapes = [*(part.shape for part in path), *chosen.shapes()]
    return loop(most + count + 1, [*path, *chosen], step, shapes=shapes)[0]


def _stopped(path: _Path, level: Value, target: float, most: int) -> _Path:
    """Stop the rows that have no steps left or have reached the target. Interpolate those that went past it."""
    past = path.running & (path.steps > 0) & (level < target - _SAME_PENALTY)
    share = (path.last_level - target) / (path.last_level - level)
    codes = np.where(past, path.last_codes + share * (path.codes - path.last_codes), path.codes)
    return path._replace(codes=codes, running=path.running & (level > target + _SAME_PENALTY) & (path.steps < most))


def _widened(path: _Path, chosen: _Chosen, gram: Array, atom: Value, positive: bool) -> tuple[_Path, _Chosen, Value]:
    """Add the atom, and return which rows take a step. An atom that depends on the chosen ones is dropped."""
    remainder, square = chosen.remainder(gram, atom)
    pivot, adding = np.sqrt(abs(square)), path.running & ~path.crossed
    spanned, marks = adding & (pivot < _SMALLEST_PIVOT), _marks(atom, len(gram))
    signs = np.where(marks & adding, 1.0 if positive else np.sign(path.left), path.signs)
    path = path._replace(signs=signs, left=np.where(marks & spanned, 0, path.left))
    return path, chosen.joined(atom, remainder / pivot, adding & ~spanned), path.running & ~spanned


def _equiangular(path: _Path, chosen: _Chosen) -> tuple[Value, Value]:
    """Return the direction that lowers all chosen atoms' correlations equally, and the rate at which it does."""
    weights = chosen.solve(path.signs)
    pace = 1 / np.sqrt(_dot(weights, path.signs))
    return weights * pace, pace


def _until_level(left: Value, drift: Value, top: Value, pace: Value, waiting: Value, positive: bool) -> Value:
    """The length of step after which another atom is as correlated with the residual as the chosen ones are."""
    lengths = _positive((top - left) / (pace - drift + _TINY), waiting)
    if not positive:
        lengths = np.minimum(lengths, _positive((top + left) / (pace + drift + _TINY), waiting))
    return _smallest(lengths)
