"""Frames as the stand-ins that users' code expects, and back."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

from onnxctx import tables
from onnxctx.export.frame import Frame
from onnxctx.export.inputs import Sample
from onnxctx.tracing.arrays import Array, as_array, frame_shape
from onnxctx.tracing.columns import Column, dtype_of
from onnxctx.tracing.symbolic import Traced, refuse
from onnxctx.tracing.tables import DataFrame, Series, distinct


class Handed(Traced):
    """A polars frame or a list of dicts. It can become an array, or go to a fitted step as it is."""

    title = "polars frame or list of dicts"

    def __init__(self, x: Frame) -> None:
        self._x = x

    def frame(self) -> Frame:
        return self._x

    def imitates(self) -> type:
        if self._x.container == "records":
            return list
        found: type = getattr(importlib.import_module("polars"), "Series" if self._x.flat else "DataFrame")
        return found

    @property
    def shape(self) -> tuple[Any, ...]:
        return frame_shape(self._x)

    def to_numpy(self) -> Any:
        return as_array(self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if len(inputs) > 1 or self._x.flat:  # polars' own operators have other rules
            refuse(f"{ufunc.__name__} on a {self.title}")
        return getattr(ufunc, method)(as_array(self), **options)


class SparseMatrix(Traced):
    title = "sparse matrix"
    ndim = 2

    def __init__(self, x: Frame) -> None:
        self._x = x

    def frame(self) -> Frame:
        return self._x

    def imitates(self) -> type:
        return importlib.import_module("scipy.sparse").csr_matrix  # type: ignore[no-any-return]

    @property
    def shape(self) -> tuple[Any, ...]:
        return frame_shape(self._x)

    @property
    def dtype(self) -> Any:
        return self._x.dtype

    def toarray(self) -> Any:
        return as_array(self)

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
            return Array(self._x.project(weights) if weights.ndim == 2 else self._x.project(weights[:, None]).column(0))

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

    title = "numpy matrix (pass it through np.asarray)"

    @property
    def A(self) -> Any:
        return as_array(self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return Traced.__array_ufunc__(self, ufunc, method, *inputs, **options)


def stand_in_for(x: Frame) -> Traced:
    if x.container != "pandas":
        return Array(x) if x.container == "array" else SparseMatrix(x) if x.sparse else Handed(x)
    parts = [Column(column, _sample_dtype(column) or dtype_of(column)) for column in x.columns()]
    return (Series if x.flat else DataFrame)(distinct(zip(x.names or [None], parts, strict=True)), x.like)


def _sample_dtype(column: Frame) -> Any:
    """The pandas dtype of a column that comes untouched from the sample. Its Frame does not say if it is nullable."""
    sample, blocks = column.ctx.attachments.get(Sample), column.blocks
    name = getattr(getattr(blocks[0], "value", None), "name", None)
    if sample is None or tables.container_of(sample.rows) != "pandas" or name not in column.export.column_names:
        return None
    return sample.rows.dtypes.iloc[column.source]


def result_of(answer: Any) -> Any:
    """What the user's code returned, as a Frame, a Value or a list of them."""
    if isinstance(answer, list | tuple) and answer and all(isinstance(item, Traced) for item in answer):
        return [result_of(item) for item in answer]
    if not isinstance(answer, Traced):
        refuse(f"a result of type {type(answer).__name__} that does not come from the rows")
    return answer.value if isinstance(answer, Array) and answer.ndim > 2 else answer.frame()
