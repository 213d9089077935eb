"""Exporters for ``Isomap`` and ``LocallyLinearEmbedding``."""

import numpy as np
from sklearn.manifold import Isomap, LocallyLinearEmbedding

from onnxctx import Frame, Value, exports, op
from onnxctx.extend import Chunked, affine, loop, require_all, take
from onnxctx_adapters.sklearn.decomposition.kernel import projection
from onnxctx_adapters.sklearn.metrics.formulas import FORMULAS
from onnxctx_adapters.sklearn.metrics.pairwise import result_dtype
from onnxctx_adapters.sklearn.neighbors.graph import longest_list
from onnxctx_adapters.sklearn.neighbors.search import Search


@exports(Isomap, "transform")
def _geodesic_components(isomap: Isomap, x: Frame) -> Value:
    search, paths = Search(isomap.nbrs_, x), isomap.dist_matrix_.astype(float)
    weights, bias = projection(isomap.kernel_pca_)
    x.note_weights(isomap.dist_matrix_, isomap.kernel_pca_.eigenvectors_)

    def embedded(lengths: Value, positions: Value) -> Value:
        geodesics = op.ReduceMin(take(paths, positions, axis=0) + lengths[:, :, None], axes=[1], keepdims=0)
        return affine(geodesics * geodesics, weights / -2, bias)

    def by_radius(inside: Value, lengths: Value) -> Value:
        counts = inside.sum(axis=1)
        require_all(counts > 0, "a row has no neighbour within the radius")
        nearest = op.TopK(np.where(inside, lengths, np.inf), longest_list(counts), largest=0)
        return embedded(*(part.declared([None, None]) for part in nearest))

    if isomap.n_neighbors is None:
        result = search.within(by_radius, paths.size)
    else:
        lengths, positions = search.nearest(isomap.n_neighbors)
        if search.metric in FORMULAS:
            require_all(~np.isnan(lengths).any(axis=1), "a row's distance to a neighbour is not defined")
        result = Chunked(embedded, isomap.n_neighbors * len(paths)).over(lengths, positions)
    return result.astype(result_dtype(x, isomap.kernel_pca_.eigenvectors_))


@exports(LocallyLinearEmbedding, "transform")
def _barycentre(model: LocallyLinearEmbedding, x: Frame) -> Value:
    search, k = Search(model.nbrs_, x), model.n_neighbors

    def embedded(rows: Value, positions: Value) -> Value:
        offsets = take(search.rows, positions, axis=0) - rows[:, None]
        trace = op.ReduceSumSquare(offsets, axes=[1, 2])
        gram = np.einsum("nij,nkj->nik", offsets, offsets)
        weights = _solve_for_ones(gram + np.where(trace > 0, trace, 1) * (model.reg * np.eye(k)))
        return (weights * take(model.embedding_, positions, axis=0)).sum(axis=1) / weights.sum(axis=1)

    return Chunked(embedded, k * (k + x.width), needs_rows=True).over(x.floats().dense(), search.nearest(k)[1])


def _solve_for_ones(matrices: Value) -> Value:
    """Solve each system for a vector of ones by Gauss-Jordan elimination, giving ``[N, k, 1]``.

    The matrices are positive definite, so they need no pivoting.
    """
    k = matrices.width

    def eliminate(step: Value, system: Value) -> tuple[bool, list[Value]]:
        row = take(system, step[None], axis=1)
        factors = take(system, step[None], axis=2) / take(row, step[None], axis=2)
        return True, [system - factors * (np.arange(k)[:, None] != step) * row]

    (system,) = loop(k, [op.Pad(matrices, [0, 0, 0, 0, 0, 1], 1)], eliminate)
    return system[:, :, k:] / (system[:, :, :k] * np.eye(k)).sum(axis=2, keepdims=True)
