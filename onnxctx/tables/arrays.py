"""numpy arrays and scipy's sparse matrices."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from onnxctx.graph.types import Array
from onnxctx.tables.base import Changes, Container, Rows


class ArrayRows(Rows):
    container: ClassVar[Container] = "array"

    def with_cells(self, X: Any, changes: Changes) -> Any:
        array = np.array(X, object if X.dtype.kind in "UT" else X.dtype)
        for row, (columns, value) in enumerate(changes):
            array[(row, columns) if array.ndim == 2 else [row] * len(columns)] = value
        return array

    def with_numbers(self, X: Any, change: Callable[[Array], Array], kinds: str) -> Any:
        return change(X) if X.dtype.kind in kinds else X


class SparseRows(ArrayRows):
    """A matrix in CSR format."""

    container = "sparse"

    def column_reader(self, X: Any) -> Callable[[int], Any]:
        by_column = X.tocsc()
        return lambda position: by_column[:, [position]].toarray()[:, 0]

    def as_numpy(self, data: Any) -> Array:
        return np.asarray(data.toarray())

    def with_cells(self, X: Any, changes: Changes) -> Any:
        return type(X)(super().with_cells(X.toarray(), changes))

    def with_numbers(self, X: Any, change: Callable[[Array], Array], kinds: str) -> Any:
        return type(X)((super().with_numbers(X.data, change, kinds), X.indices, X.indptr), X.shape)
