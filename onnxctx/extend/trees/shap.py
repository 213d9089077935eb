"""Exact SHAP values of trees: the path-dependent TreeSHAP that LightGBM, XGBoost and CatBoost compute.

Each leaf contributes on its own. For each feature j on the path to a leaf of value v, let z[j] be the share of the
training weight that follows the path at the splits on j. Let o[j] be 1 if the row follows it at all those splits, and
else 0. Shapley's weights are integrals of powers of t, so the leaf gives the feature j

    v * (o[j] - z[j]) * (the integral from 0 to 1 of the product over k != j of f[k](t)),

where f[k](t) = z[k] * (1 - t) + o[k] * t. For d features the product has degree d - 1, so Gauss-Legendre quadrature
with d / 2 points is exact. Since o is 0 or 1, the logarithm of the product is linear in o, and so is the rest. The
graph therefore needs two matrix products for each leaf, and no loop over a row's path.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from onnxctx.array import Value, by_row_chunks, constant, filled, op, size_of
from onnxctx.errors import UnsupportedError
from onnxctx.export.frame import Frame
from onnxctx.extend.trees.comparisons import Tests
from onnxctx.extend.trees.description import Trees, starts_of, within_runs
from onnxctx.extend.trees.lowering import on_matrix
from onnxctx.extend.trees.operators import Splits
from onnxctx.extend.trees.routing import Routing
from onnxctx.graph.types import Array

MAX_SHAP_DEPTH = 64
_CHUNK_CELLS, _MOST_CHUNK_ROWS = 1 << 21, 256
_TINY = 1e-100  # It replaces a share of 0, which has no logarithm.


def shap_values(trees: Trees, x: Frame, *, features: Array | None = None, count: int | None = None) -> Value:
    """Each feature's SHAP value and then the expected sum, as float64 ``[N, outputs, features + 1]``.

    They add up to ``sum_leaves(trees, x)``. The trees need their ``cover``, and may be at most 64 levels deep. By
    default the features are the columns of ``x``. If several columns come from one feature, give the ``count`` of
    features, and in ``features`` the one that each split belongs to.
    """
    if x.ctx.target == "portable":
        raise UnsupportedError('SHAP values need float64 and a Loop. Export them with target="onnxruntime".')
    if trees.cover is None:
        raise UnsupportedError("SHAP values need the training weight at each split, which this model does not keep.")
    features, count = trees.feature if features is None else features, x.width if count is None else count
    paths, width = _LeafPaths.of(trees, trees.cover, features), trees.values.shape[1]
    target = trees.per_leaf(np.zeros(len(trees), np.int64) if trees.target is None else trees.target)
    groups = int(target.max()) + 1
    expected = np.array([np.bincount(target, paths.reach * own) for own in trees.values.T]).reshape(-1, 1)
    if not len(features):
        return filled(x.like, [size_of(x.like), len(expected), count + 1], 0.0) + np.eye(1, count + 1, count) * expected

    def explained(routing: Routing, matrix: Value) -> Value:
        batches = list(paths.batches())
        leaf = np.concatenate([np.repeat(leaves, edges.shape[1]) for leaves, edges in batches])
        edge = np.concatenate([edges.ravel() for _, edges in batches])
        real = np.flatnonzero(edge >= 0)
        slot = target[leaf[real]] * (count + 1) + features[edge[real] // 2]
        order = np.append(0, real[np.argsort(slot, kind="stable")])
        weights = trees.values[leaf[order]].astype(np.float64)
        weights[0] = 0  # The running sum below starts from this zero.
        bounds = starts_of(np.bincount(slot, minlength=groups * (count + 1)))
        integrals = [_Integral.of(constant(x.ctx, paths.share[edges])) for _, edges in batches]

        def on_chunk(rows: Value) -> Value:
            follows = _follows(paths, trees, routing.splits, rows)
            pairs = zip(integrals, batches, strict=True)
            parts = [integral(op.Gather(follows, edges.astype(np.int32))) for integral, (_, edges) in pairs]
            terms, sums = op.Gather(np.concatenate(parts), order.astype(np.int32)), []
            for output in range(width):
                running = op.Gather(op.CumSum(terms * weights[:, [output]], np.int64(0)), bounds)
                sums.append(running[1:] - running[:-1])
            return op.Concat(*sums, axis=0).T.declared([None, width * groups * (count + 1)])

        return by_row_chunks(on_chunk, matrix, rows=int(np.clip(_CHUNK_CELLS // len(edge), 1, _MOST_CHUNK_ROWS)))

    flat = on_matrix(trees, x, explained) + (np.eye(1, count + 1, count) * expected).ravel()
    if trees.values.dtype == np.float32:  # In deep trees, XGBoost's error in a small value is 2e-6 of the largest ones.
        x.export.hints.parts_of_a_sum.add(flat.name)
    return flat.reshape(-1, len(expected), count + 1)


@dataclass(frozen=True, eq=False)
class _LeafPaths:
    """The paths to all leaves. The split s has the edges 2s to its left and 2s + 1 to its right.

    The edge -1 stands for none. The arrays over edges end with an item for it.
    """

    earlier: Array  # For each edge, the nearest edge above it that splits on the same feature.
    share: Array  # For each edge, z over the edge itself and all those earlier ones.
    reach: Array  # For each leaf, the share of the training weight that reaches it.
    last: Array  # For each leaf in turn, the lowest edge of each feature on its path.
    lengths: Array  # For each leaf, how many those are.

    @staticmethod
    def of(trees: Trees, cover: Array, features: Array) -> _LeafPaths:
        splits, leaves = len(features), len(trees.values)
        into = np.full(splits + leaves, -1)  # The edge that leads to each split, and then to each leaf in reverse.
        into[trees.children.T.ravel()] = np.arange(2 * splits)
        with np.errstate(invalid="ignore"):
            step = np.nan_to_num(cover / cover.sum(axis=0, dtype=np.float64)).T.ravel()
        earlier, share, reach = np.full(2 * splits + 1, -1), np.append(step, 1), np.ones(leaves)
        for edge, above in _climb(np.repeat(into[:splits], 2), into):
            same = features[edge // 2] == features[above // 2]
            edge, above = edge[same], above[same]
            share[edge] *= step[above]
            earlier[edge] = np.where(earlier[edge] < 0, above, earlier[edge])
        on_path = [np.zeros((2, 0), np.int64), *map(np.stack, _climb(into[splits:][::-1], into))]
        leaf, edge = np.concatenate(on_path, axis=1)
        np.multiply.at(reach, leaf, step[edge])
        _, lowest = np.unique(leaf * (features.max(initial=0) + 1) + features[edge // 2], return_index=True)
        return _LeafPaths(earlier, share, reach, edge[lowest], np.bincount(leaf[lowest], minlength=leaves))

    def batches(self) -> Iterator[tuple[Array, Array]]:
        """Group the leaves that need equally many quadrature points, with their last edges ``[leaves, features]``."""
        points, starts = (self.lengths + 1) // 2, starts_of(self.lengths)
        for own in np.unique(points[points > 0]):
            leaves = np.flatnonzero(points == own)
            lengths = self.lengths[leaves]
            row, column = np.repeat(np.arange(len(leaves)), lengths), within_runs(lengths)
            edges = np.full((len(leaves), lengths.max()), -1)
            edges[row, column] = self.last[starts[leaves][row] + column]
            yield leaves, edges


def _climb(start: Array, into: Array) -> Iterator[tuple[Array, Array]]:
    """Go up from these edges to the roots. Each step gives the positions in ``start`` that go on, and their edges."""
    position, edge = np.arange(len(start)), start
    for _ in range(MAX_SHAP_DEPTH + 1):
        position, edge = position[edge >= 0], edge[edge >= 0]
        if not len(edge):
            return
        yield position, edge
        edge = into[edge // 2]
    raise UnsupportedError(
        f"SHAP values are exported for trees of at most {MAX_SHAP_DEPTH} levels. Fit with a lower max_depth."
    )


def _follows(paths: _LeafPaths, trees: Trees, splits: Splits, rows: Value) -> Value:
    """The o of each edge: 1 where a row takes it and all earlier edges on its feature, ``[edges + 1, rows]``."""
    tests = Tests.of(splits)
    passed, position = tests.run(rows, bool)
    size, on_left = size_of(passed), (splits.true == trees.left) != tests.inverted
    either = op.Concat(passed, op.Not(passed), op.Or(passed[:1], op.Not(passed[:1])), axis=0)
    sides = position[tests.of_split][:, None] + size * np.column_stack([~on_left, on_left])
    follows, earlier = op.Gather(either, np.append(sides, 2 * size).astype(np.int32)), paths.earlier
    while (earlier >= 0).any():  # Each round doubles the number of earlier edges that are taken into account.
        follows, earlier = op.And(follows, op.Gather(follows, earlier.astype(np.int32))), earlier[earlier]
    return follows.astype(np.float64)


@dataclass(frozen=True, eq=False)
class _Integral:
    """The formula for a batch of leaves, without their values. The graph derives these tables once, from z."""

    log_at_zero: Value  # The logarithm of the product at each point, if every o is 0. [leaves, points, 1]
    log_gain: Value  # What each o of 1 adds to it. [leaves, points, features]
    at_zero: Array  # The point's weight times (o - z) / f, if o is 0. [1, points]
    gain: Value  # What an o of 1 adds to that. [leaves, features, points]

    @staticmethod
    def of(shares: Value) -> _Integral:
        roots, weights = np.polynomial.legendre.leggauss((shares.width + 1) // 2)
        t, weights, z = (roots + 1) / 2, weights / 2, np.maximum(shares, _TINY)
        without = z[:, None] * (1 - t[:, None])
        log_at_zero = op.Log(without).sum(axis=2, keepdims=True)
        log_gain = op.Log(without + t[:, None]) - op.Log(without)
        at_zero, at_one = -weights / (1 - t), weights * (1 - z[:, :, None]) / (z[:, :, None] * (1 - t) + t)
        return _Integral(log_at_zero, log_gain, at_zero[None], at_one - at_zero)

    def __call__(self, o: Value) -> Value:
        """``[leaves * features, rows]``, from o as ``[leaves, features, rows]``."""
        product = op.Exp(op.Add(op.MatMul(self.log_gain, o), self.log_at_zero))
        terms = op.Add(op.Mul(op.MatMul(self.gain, product), o), op.MatMul(self.at_zero, product))
        return op.Reshape(terms, [size_of(o) * size_of(o, 1), -1])
