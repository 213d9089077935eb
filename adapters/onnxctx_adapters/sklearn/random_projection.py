"""Exporters for ``sklearn.random_projection``."""

from typing import Any

import numpy as np
from sklearn.random_projection import GaussianRandomProjection, SparseRandomProjection

from onnxctx import Frame, Value, exports
from onnxctx.extend import by_row_chunks, filled, scatter, size_of, take

# Past this many cells a sparse projection stays sparse in the model, provided that most of them are 0.
_LARGEST_DENSE, _LARGEST_SHARE = 1 << 20, 0.05


@exports(GaussianRandomProjection, "transform")
def _gaussian(projection: GaussianRandomProjection, x: Frame) -> Frame:
    return x.floats().project(projection.components_.T)


@exports(SparseRandomProjection, "transform")
def _sparse(projection: SparseRandomProjection, x: Frame) -> Frame:
    weights, sparse = projection.components_.T, x.sparse and not projection.dense_output
    if np.prod(weights.shape) > _LARGEST_DENSE and projection.density_ <= _LARGEST_SHARE:
        return Frame.of(_scattered(x.floats(), weights.tocsr()), sparse=sparse)
    result = x.floats().project(weights)
    return result.as_array(sparse=True) if sparse else result


@exports((GaussianRandomProjection, SparseRandomProjection), "inverse_transform")
def _by_pseudo_inverse(projection: Any, x: Frame) -> Frame:
    is_stored = projection.compute_inverse_components
    inverse = projection.inverse_components_ if is_stored else projection._compute_inverse_components()
    return x.floats().project(inverse.T)


def _scattered(x: Frame, weights: Any) -> Value:
    """``x @ weights``: each entry of ``x`` adds to the few results that its column feeds."""
    counts, width = np.diff(weights.indptr), weights.shape[1]
    used, dtype = np.arange(max(counts.max(), 1)) < counts[:, None], np.result_type(x.dtype, weights.dtype)
    targets, factors = np.zeros(used.shape, np.int32), np.zeros(used.shape, dtype)
    targets[used], factors[used] = weights.indices, weights.data
    x.note_weights(weights.data)

    def product(part: Frame) -> Value:
        rows, columns, values = part.entries()
        cells = (rows * width)[:, None] + take(targets, columns, axis=0)
        terms = values[:, None] * take(factors, columns, axis=0)
        blank = filled(part.like, [size_of(part.like), width], np.zeros((), dtype)).ravel()
        return scatter(blank, cells.ravel(), terms.ravel()).reshape(-1, width)

    if x.sparse:
        return product(x)
    return by_row_chunks(lambda rows: product(Frame.of(rows)), x.dense(), rows=max(_LARGEST_DENSE // used.size, 1))
