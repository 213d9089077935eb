"""polars data frames and series."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from onnxctx.graph.types import Array, DType
from onnxctx.tables.base import Rows
from onnxctx.tables.objects import is_missing


def _dtype_name(data: Any) -> str:
    return type(getattr(data, "dtype", None)).__name__


class PolarsRows(Rows):
    container = "polars"
    has_named_columns = True

    def labels(self, X: Any) -> list[Hashable]:
        return list(X.columns)

    def column_reader(self, X: Any) -> Callable[[int], Any]:
        return lambda position: X.to_series(position) if len(X.shape) == 2 else X

    def as_numpy(self, data: Any) -> Array:
        is_nullable_flag = _dtype_name(data) == "Boolean" and data.has_nulls()
        return np.asarray((data.cast(float) if is_nullable_flag else data).to_numpy())

    def number_dtype(self, data: Any) -> DType:
        return self.values(data.drop_nulls()).dtype

    def dtype_names(self, data: Any) -> tuple[str, ...]:
        return ("category",) if _dtype_name(data) in ("Categorical", "Enum") else super().dtype_names(data)

    def has_dtype(self, name: str) -> bool:
        return name in ("ms", "us", "ns") or super().has_dtype(name)

    def cast(self, data: Any, dtype: str) -> Any:
        if data.dtype.is_temporal():
            return data.dt.cast_time_unit(dtype) if hasattr(data.dtype, "time_unit") else data
        return data.cast(type(data)(np.zeros(0, dtype)).dtype)

    def holding(self, data: Any, values: Array) -> Any:
        return type(data)(data.name, values).cast(data.dtype)

    def with_columns(self, X: Any, changes: Mapping[int, Callable[[Any], Any]]) -> Any:
        if len(X.shape) == 1:
            return changes[0](X) if changes else X
        return X.with_columns(change(X.to_series(position)) for position, change in changes.items())

    def with_columns_of(self, X: Any, other: Any, positions: Sequence[int]) -> Any:
        return X.with_columns(map(other.to_series, positions))

    def items(self, data: Any) -> list[Any]:
        return list(data.to_list()) if len(data.shape) == 1 else [item for row in data.rows() for item in row]

    def text(self, data: Any, missing: str) -> Array | None:
        if _dtype_name(data) not in ("String", "Categorical", "Enum"):
            return None
        return np.asarray((data.cast(str).fill_null(missing) if data.has_nulls() else data).to_numpy())

    def numeric_gap_kinds(self, data: Any) -> set[str]:
        found = {"None": data.null_count(), "nan": data.dtype.is_float() and data.is_nan().any()}
        return {kind for kind, present in found.items() if present}

    def fixed_gap_kind(self, data: Any) -> str | None:
        return "None"

    def categories(self, data: Any) -> Array | None:
        if _dtype_name(data) == "Enum":
            return np.array(data.dtype.categories.to_list(), dtype=object)
        if _dtype_name(data) == "Categorical":
            return np.array(sorted(data.drop_nulls().unique().to_list()), dtype=object)
        return None

    def time_zone(self, data: Any) -> str | None:
        return getattr(getattr(data, "dtype", None), "time_zone", None)

    def _changed(self, series: Any, values: Mapping[int, Any]) -> Any:
        polars, dtype = sys.modules["polars"], series.dtype
        if dtype.is_temporal():
            times = series.to_numpy().copy()
            times[list(values)] = list(values.values())
            return polars.Series(series.name, times).cast(dtype)
        items = series.to_list()
        for row, value in values.items():
            items[row] = None if is_missing(value) else value.item() if isinstance(value, np.generic) else value
        return polars.Series(series.name, items, dtype, strict=False)

    def with_numbers(self, X: Any, change: Callable[[Array], Array], kinds: str) -> Any:
        def changed(series: Any) -> Any:
            if not (series.dtype.is_float() or (series.dtype.is_integer() and "i" in kinds)):
                return series
            return type(series)(series.name, change(series.fill_null(0).to_numpy())).set(series.is_null(), None)

        return changed(X) if len(X.shape) == 1 else X.with_columns(map(changed, X.get_columns()))
