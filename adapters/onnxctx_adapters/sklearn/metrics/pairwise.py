"""Formulas over every pair of an input row and a fitted row."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from onnxctx import Frame, Value, op
from onnxctx.extend import Array, Chunked, affine, filled, pick_columns, size_of

_FEW_ROWS, _RUN = 32, 8
# Sparse fitted rows stay sparse in the model if they have more cells than this, and store less than this share.
_LARGE, _EMPTY = 2**20, 0.05


def result_dtype(x: Frame, *fitted: Any) -> np.dtype[Any]:
    """scikit-learn's pairwise functions answer in float32 only if both sides are float32."""
    single = all(each.dtype == np.float32 for each in (x, *fitted))
    return np.dtype(np.float32 if single else np.float64)


def fitted_rows(rows: Any) -> Any:
    """The fitted rows in float64.

    A large and mostly empty sparse matrix stays CSR, and anything else becomes an array.
    """
    if not scipy.sparse.issparse(rows):
        return np.asarray(rows, dtype=np.float64)
    cells = rows.shape[0] * rows.shape[1]
    rows = scipy.sparse.csr_array(rows, dtype=np.float64, copy=True)
    rows.sum_duplicates()
    return rows if cells > _LARGE and rows.nnz < _EMPTY * cells else rows.toarray()


def by_column(rows: Any, formula: Callable[..., Value], *alike: Array, dtype: Any = np.float64) -> Chunked:
    """Apply ``formula(a, b, *alike)`` to every pair of an input row ``a`` and a fitted row ``b``.

    The arguments broadcast to three axes, and the formula must reduce axis 1, the columns. Each of ``alike`` has the
    shape of ``rows``, and is arranged in the same way.
    """
    rows = rows.toarray() if scipy.sparse.issparse(rows) else rows
    # The runtime's element-wise kernels are many times quicker with a long axis last.
    if len(rows) < _FEW_ROWS:
        fitted = [each.astype(dtype)[:, :, None] for each in (rows, *alike)]
        return Chunked(lambda x: formula(x.astype(dtype).T[None], *fitted).T, rows.size)
    fitted = [np.ascontiguousarray(each.T[None], dtype=dtype) for each in (rows, *alike)]
    return Chunked(lambda x: formula(x.astype(dtype)[:, :, None], *fitted), rows.size, fewest_rows=1)


def sum_over_entries(rows: Any, term: Callable[[Value, Array], Value]) -> Chunked:
    """For each pair, add up ``term(input value, fitted value)`` over the entries that the sparse fitted row stores.

    Scattering is slow, so entries are first added in short runs. These are padded with zeros, whose term must be 0.
    """
    lengths = np.diff(rows.indptr)
    runs = lengths // _RUN + 1
    owners = np.repeat(np.arange(len(runs)), runs)
    places = np.arange(rows.nnz) + np.repeat(_RUN * (runs.cumsum() - runs) - rows.indptr[:-1], lengths)
    columns, values = np.zeros((_RUN, len(owners)), np.int32), np.zeros((_RUN, len(owners)))
    columns.T.flat[places], values.T.flat[places] = rows.indices, rows.data

    def formula(x: Value) -> Value:
        sums = term(pick_columns(x.astype(np.float64), columns), values).sum(axis=1)
        blank, targets = filled(x, [size_of(x), len(runs)], 0.0), filled(x, [size_of(x), len(owners)], owners)
        return op.ScatterElements(blank, targets, sums, axis=1, reduction="add")

    return Chunked(formula, columns.size + rows.shape[1])


def products(rows: Any, scale: float = 1.0, bias: Any = 0.0) -> Chunked:
    """``scale * x @ rows.T + bias``."""
    rows = fitted_rows(rows) * scale
    if scipy.sparse.issparse(rows):
        return sum_over_entries(rows, lambda a, b: a * b).then(lambda sums: sums + bias if np.any(bias) else sums)
    return Chunked(lambda x: affine(x, rows.T, bias), max(len(rows), 1))


def squared_norms(x: Value) -> Value:
    """The sum of each row's squares, as a column."""
    return op.ReduceSumSquare(x, axes=[1])


def cosines(rows: Any) -> Chunked:
    """The cosine of each pair's angle, and 0 where either row is all zeros."""
    rows = fitted_rows(rows)
    lengths = np.sqrt((rows * rows).sum(axis=1))[:, None]
    between = products(rows / _unless_tiny(lengths))

    def formula(x: Value) -> Value:
        x = x.astype(np.float64)
        return between.formula(x / _unless_tiny(np.sqrt(squared_norms(x))))

    return Chunked(formula, between.cells)


def _unless_tiny(lengths: Value) -> Value:
    return np.where(lengths < 10 * np.finfo(float).eps, 1.0, lengths)
