"""Arrow tables and record batches, and their columns."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from onnxctx.graph.types import Array
from onnxctx.tables.base import Rows


def _is_dictionary(data: Any) -> bool:
    return hasattr(getattr(data, "type", None), "index_type")


class ArrowRows(Rows):
    container = "arrow"
    has_named_columns = True

    def take(self, X: Any, rows: Array | slice) -> Any:
        return X[rows] if isinstance(rows, slice) else X.take(rows)

    def labels(self, X: Any) -> list[Hashable]:
        return list(X.column_names)

    def column_reader(self, X: Any) -> Callable[[int], Any]:
        return lambda position: X.column(position)

    def as_numpy(self, data: Any) -> Array:
        decoded = data.cast(data.type.value_type) if _is_dictionary(data) else data
        return np.asarray(decoded.to_numpy(zero_copy_only=False))

    def items(self, data: Any) -> list[Any]:
        return list(data.to_pylist())

    def categories(self, data: Any) -> Array | None:
        if not _is_dictionary(data):
            return None
        whole = data.combine_chunks() if hasattr(data, "chunks") else data
        return self.as_numpy(whole.dictionary)

    def time_zone(self, data: Any) -> str | None:
        return getattr(getattr(data, "type", None), "tz", None)
