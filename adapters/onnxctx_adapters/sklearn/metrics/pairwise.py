"""``Pairwise``: a formula over every pair of an input row and a fitted row, run on a few input rows at a time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse

from onnxctx import Frame
from onnxctx.array import Value, affine, by_row_chunks, filled, op, size_of
from onnxctx.array.kernels import pick_columns
from onnxctx.export.state import Export
from onnxctx.graph.types import Array, DType

# A chunk should stay in the processor's cache, but also have enough rows to repay one pass over the fitted rows.
_CACHED_CELLS, _FEWEST_ROWS, _MOST_CELLS = 2**16, 192, 2**21
# Up to this many cells for each row, a whole batch takes little more memory than its input.
_FEW_CELLS = 128
# A sparse input with more columns than this is never made dense as a whole.
_WIDE = 512
_FEW_ROWS, _RUN = 32, 8
# Sparse fitted rows stay sparse in the model if they are both this large and this empty.
_LARGE, _EMPTY = 2**20, 0.05


@dataclass(frozen=True)
class Pairwise:
    """``formula`` maps a matrix of input rows to the answer, and works in ``cells`` numbers for each of them."""

    formula: Callable[..., Any]
    cells: int
    fewest_rows: int = _FEWEST_ROWS
    needs_rows: bool = False  # on no rows, a batched Einsum ends the process, and so does TopK in onnxruntime 1.21

    def then(self, function: Callable[[Value], Any]) -> Pairwise:
        """Go on from the ``[rows, fitted rows]`` matrix within each chunk. Return a Value or a tuple of them."""
        return replace(self, formula=lambda x: function(self.formula(x)))

    def dot(self, weights: Array, bias: Any = 0.0) -> Pairwise:
        """The matrix times ``weights``, plus ``bias``."""
        return self.then(lambda matrix: affine(matrix, weights, bias))

    @property
    def chunk_rows(self) -> int:
        return max(_CACHED_CELLS // self.cells, min(self.fewest_rows, _MOST_CELLS // self.cells), 1)

    def __call__(self, x: Frame | Value, *, absent: float = 0, shortcut: bool = True) -> Any:
        """The answer for a batch of any size. Without ``shortcut`` the graph is smaller, and one row is slower."""
        if isinstance(x, Frame) and x.sparse and x.width > _WIDE:
            rows = Pairwise(self.formula, self.cells + x.width).chunk_rows
            return x.floats().by_row_chunks(lambda part: self.formula(part.dense(absent)), rows=rows)
        return self.over(x.floats().dense(absent) if isinstance(x, Frame) else x, shortcut=shortcut)

    def over(self, *arrays: Value, shortcut: bool | Callable[..., Any] = True) -> Any:
        """The answer for a formula of several arrays, each with a row for each input row."""
        if self.cells <= _FEW_CELLS and not self.needs_rows:
            return self.formula(*arrays)
        export = Export.of(arrays[0].ctx)
        export.batch_rows = max(export.batch_rows, self.chunk_rows + 1)  # so that verification runs the Loop too
        return by_row_chunks(self.formula, *arrays, rows=self.chunk_rows, shortcut=shortcut, needs_rows=self.needs_rows)


def result_dtype(x: Frame, *fitted: Any) -> DType:
    """scikit-learn's pairwise functions answer in float32 only if both sides are float32."""
    single = all(each.dtype == np.float32 for each in (x, *fitted))
    return np.dtype(np.float32 if single else np.float64)


def fitted_rows(rows: Any) -> Any:
    """Rows in float64: an array, or a CSR matrix where an array would be mostly zeros and large."""
    if not scipy.sparse.issparse(rows):
        return np.asarray(rows, dtype=np.float64)
    cells = rows.shape[0] * rows.shape[1]
    rows = scipy.sparse.csr_array(rows, dtype=np.float64, copy=True)
    rows.sum_duplicates()
    return rows if cells > _LARGE and rows.nnz < _EMPTY * cells else rows.toarray()


def by_column(rows: Any, formula: Callable[..., Value], *alike: Array, dtype: Any = np.float64) -> Pairwise:
    """``formula(a, b, *alike)`` of input rows and fitted ones, which broadcast to three axes. It reduces axis 1, the
    columns. Each of ``alike`` has the shape of ``rows``, and is laid out as they are.
    """
    rows = rows.toarray() if scipy.sparse.issparse(rows) else rows
    # The runtime's element-wise kernels are many times quicker with a long axis last.
    if len(rows) < _FEW_ROWS:
        fitted = [each.astype(dtype)[:, :, None] for each in (rows, *alike)]
        return Pairwise(lambda x: formula(x.astype(dtype).T[None], *fitted).T, rows.size)
    fitted = [np.ascontiguousarray(each.T[None], dtype=dtype) for each in (rows, *alike)]
    return Pairwise(lambda x: formula(x.astype(dtype)[:, :, None], *fitted), rows.size, fewest_rows=1)


def sum_over_entries(rows: Any, term: Callable[[Value, Array], Value]) -> Pairwise:
    """For each pair, the sum of ``term(input value, fitted value)`` over what a sparse fitted row stores.

    Entries are first added in runs, since scattering is slow. Runs are filled with zeros, whose term must be 0.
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

    return Pairwise(formula, columns.size + rows.shape[1])


def products(rows: Any, scale: float = 1.0, bias: Any = 0.0) -> Pairwise:
    """``scale * x @ rows.T + bias``."""
    rows = fitted_rows(rows) * scale
    if scipy.sparse.issparse(rows):
        return sum_over_entries(rows, lambda a, b: a * b).then(lambda sums: sums + bias if np.any(bias) else sums)
    return Pairwise(lambda x: affine(x, rows.T, bias), max(len(rows), 1))


def squared_norms(x: Value) -> Value:
    """The sum of each row's squares, as a column."""
    return op.ReduceSumSquare(x, axes=[1])


def cosines(rows: Any) -> Pairwise:
    """The cosine of each pair's angle, and 0 where either row is all zeros."""
    rows = fitted_rows(rows)
    lengths = np.sqrt((rows * rows).sum(axis=1))[:, None]
    between = products(rows / _unless_tiny(lengths))

    def formula(x: Value) -> Value:
        x = x.astype(np.float64)
        return between.formula(x / _unless_tiny(np.sqrt(squared_norms(x))))

    return Pairwise(formula, between.cells)


def _unless_tiny(lengths: Value) -> Value:
    return np.where(lengths < 10 * np.finfo(float).eps, 1.0, lengths)
