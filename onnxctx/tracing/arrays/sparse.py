"""The stand-in for one of scipy's sparse matrices."""

from __future__ import annotations

from typing import Any

import numpy as np

from onnxctx.export.frame import Frame
from onnxctx.tracing.arrays.array import TracedArray, to_array
from onnxctx.tracing.arrays.indexing import frame_shape
from onnxctx.tracing.engine.replacements import replaces
from onnxctx.tracing.engine.symbolic import Traced, refuse


class SparseMatrix(Traced):
    noun = "sparse matrix"
    real_class = "scipy.sparse:csr_matrix"
    ndim = 2

    def __init__(self, x: Frame) -> None:
        self._x = x

    def frame(self) -> Frame:
        return self._x

    @property
    def shape(self) -> tuple[Any, ...]:
        return frame_shape(self._x)

    @property
    def dtype(self) -> Any:
        return self._x.dtype

    def toarray(self) -> Any:
        return to_array(self)

    def todense(self) -> Any:
        return _DenseMatrix(self._x.as_array(sparse=False))

    def copy(self) -> SparseMatrix:
        return self

    tocsr = tocsc = copy

    def astype(self, dtype: Any) -> SparseMatrix:
        return SparseMatrix(self._x.astype(dtype))

    def __getitem__(self, key: Any) -> Any:
        rows, columns = key if isinstance(key, tuple) else (key, 0)
        if not isinstance(rows, slice) or rows != slice(None) or isinstance(columns, int | Traced):
            refuse("indexing a sparse matrix by anything but a list or slice of columns")
        return SparseMatrix(self._x.select(columns))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc is np.matmul and inputs[0] is self and isinstance(inputs[1], np.ndarray):
            weights = np.asarray(inputs[1])
            return TracedArray(
                self._x.project(weights) if weights.ndim == 2 else self._x.project(weights[:, None]).column(0)
            )

        def function(values: Any) -> Any:
            return ufunc(*(values if item is self else item for item in inputs))

        with_scalars = all(item is self or np.isscalar(item) for item in inputs)
        if method != "__call__" or options or not with_scalars or function(np.zeros(1)).any():
            refuse(f"{ufunc.__name__} on a sparse matrix")
        if ufunc is np.power or sum(item is self for item in inputs) > 1:
            refuse("a product or power whose meaning differs between sparse arrays and matrices")
        return SparseMatrix(self._x.astype(self._x.dtype).map(function))


class _DenseMatrix(SparseMatrix):
    """``todense`` may give an ``np.matrix``, whose operators differ from an array's."""

    noun = "numpy matrix (pass it through np.asarray)"

    @property
    def A(self) -> Any:
        return to_array(self)

    __array_ufunc__ = Traced.__array_ufunc__


@replaces("scipy.sparse.issparse")
def _is_sparse(x: Any) -> bool:
    return type(x) is SparseMatrix


@replaces("scipy.sparse.hstack")
def _side_by_side(blocks: Any, format: Any = None) -> SparseMatrix:
    return SparseMatrix(Frame.concat([block.frame() for block in blocks], "sparse"))


@replaces("scipy.sparse.csr_matrix", "scipy.sparse.csr_array", "scipy.sparse.csc_matrix", "scipy.sparse.coo_matrix")
def _as_sparse(arg1: Any) -> SparseMatrix:
    return SparseMatrix(arg1.frame().as_array(sparse=True))
