"""pandas data frames and series, and the extension arrays behind their columns."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from onnxctx.graph.types import Array, DType
from onnxctx.tables.base import Changes, Rows, name_of
from onnxctx.tables.objects import LARGEST_EXACT_INTEGER, from_objects, is_missing

_FEW_CATEGORIES = 256


def _extension_array(data: Any) -> Any:
    """The array behind a column whose dtype numpy lacks. None for any other data."""
    dtype = getattr(data, "dtype", None)
    return None if dtype is None or isinstance(dtype, np.dtype) else getattr(data, "array", data)


class PandasRows(Rows):
    container = "pandas"
    has_named_columns = True

    def take(self, X: Any, rows: Array | slice) -> Any:
        """Rows that count from 0 still do, since some code relies on that."""
        return X.iloc[rows].reset_index(drop=True) if self.has_default_index(X) else X.iloc[rows]

    def has_default_index(self, X: Any) -> bool:
        return bool(X.index.equals(sys.modules["pandas"].RangeIndex(len(X))))

    def labels(self, X: Any) -> list[Hashable]:
        return list(np.asarray(X.columns, dtype=object).tolist())

    def column_reader(self, X: Any) -> Callable[[int], Any]:
        if X.ndim == 1:
            return lambda _: X
        # Each public way builds a Series, which takes 20 times as long.
        return getattr(X, "_get_column_array", lambda position: X.iloc[:, position])

    def values(self, data: Any) -> Array:
        array = _extension_array(data)
        if array is None:
            return super().values(data)
        dtype = array.dtype
        if dtype.name == "category":
            return self._category_values(array)
        if dtype.kind in "iubf":
            single = getattr(dtype, "numpy_dtype", None) == np.float32
            return np.asarray(array.to_numpy(dtype=np.float32 if single else np.float64, na_value=np.nan))
        if unit := getattr(getattr(dtype, "pyarrow_dtype", dtype), "unit", None):
            times = array.__arrow_array__().to_numpy() if hasattr(dtype, "pyarrow_dtype") else array
            return np.asarray(times, f"{dtype.kind}8[{unit}]")
        objects = np.asarray(array.to_numpy(dtype=object, na_value=None))
        return objects if dtype.type is str else from_objects(objects)

    def _category_values(self, array: Any) -> Array:
        codes, levels = array.codes, self.values(array.categories)
        huge = levels.dtype.kind in "iu" and np.abs(levels).max(initial=0) > LARGEST_EXACT_INTEGER
        if huge and (codes >= 0).all():
            return np.asarray(levels.take(codes))
        levels = levels.astype(float) if levels.dtype.kind in "iub" else levels
        return np.asarray(np.append(levels, np.array([None]).astype(levels.dtype))[codes])  # missing has the code -1

    def number_dtype(self, data: Any) -> DType:
        stated = getattr(data.dtype, "numpy_dtype", None) or getattr(data.dtype, "subtype", None)
        return np.dtype(stated or super().number_dtype(data))

    def dtype_names(self, data: Any) -> tuple[str, ...]:
        dtype = data.dtype
        if dtype.name in ("object", "category", "str"):
            return (dtype.name,)
        if dtype.type is str:
            return ("string",)
        if dtype.kind not in "iubf":
            return (name_of(self.values(data[:0]).dtype),)
        return name_of(self.number_dtype(data)), "not nullable" if isinstance(dtype, np.dtype) else "nullable"

    def has_dtype(self, name: str) -> bool:
        return name != "str" or sys.modules["pandas"].api.types.pandas_dtype("str").name == "str"

    def cast(self, data: Any, dtype: str) -> Any:
        if dtype in ("s", "ms", "us", "ns"):
            return data.dt.as_unit(dtype)
        if dtype == "nullable":
            is_float = data.dtype.kind == "f"
            return data.convert_dtypes(convert_integer=not is_float, convert_boolean=not is_float)
        if dtype == "not nullable":
            plain = data.dtype.categories.dtype if data.dtype == "category" else self.number_dtype(data)
            return data.astype(float if data.hasnans else plain)
        if dtype == "object" and data.dtype.kind == "O":
            return data.astype(object).where(data.notna(), np.nan)
        return data.astype(dtype)

    def holding(self, data: Any, values: Array) -> Any:
        if isinstance(data.dtype, np.dtype):
            return type(data)(values, data.index, data.dtype, data.name)
        if values.dtype.kind == "f":
            values = values.astype(
                self.number_dtype(data) if self.categories(data) is None else data.cat.categories.dtype
            )
        return self._changed(data, dict(enumerate(values)))

    def with_columns(self, X: Any, changes: Mapping[int, Callable[[Any], Any]]) -> Any:
        if X.ndim == 1:
            return changes[0](X) if changes else X
        columns = [changes[i](c) if i in changes else c for i, (_, c) in enumerate(X.items())]
        frame = sys.modules["pandas"].concat(columns, axis=1).set_axis(X.columns, axis=1)
        return frame.copy()  # which joins the columns of one dtype into one block

    def with_columns_of(self, X: Any, other: Any, positions: Sequence[int]) -> Any:
        chosen = np.arange(X.shape[1])
        chosen[positions] += X.shape[1]
        return sys.modules["pandas"].concat([X, other], axis=1).iloc[:, chosen]

    def items(self, data: Any) -> list[Any]:
        array = _extension_array(data)
        if array is not None and array.dtype.name == "category":
            levels = [*array.categories.tolist(), None]
            return [levels[code] for code in array.codes]
        return list(np.asarray(data.astype(object)).ravel().tolist())

    def text(self, data: Any, missing: str) -> Array | None:
        array = _extension_array(data)
        if array is not None and array.dtype.type is str:
            return np.asarray(array.to_numpy(dtype=object, na_value=missing))
        if array is None or array.dtype.name != "category" or array.categories.dtype.type is not str:
            return None
        codes, categories = array.codes, array.categories.array
        if len(categories) > len(codes) + _FEW_CATEGORIES:  # so that a few rows cost little
            return np.where(codes < 0, np.array(missing, object), np.asarray(categories.take(codes), object))
        levels = np.concatenate([np.asarray(categories, object), np.array([missing], object)])
        return np.asarray(levels.take(codes))

    def gap_kinds(self, data: Any) -> set[str]:
        fixed = self.fixed_gap_kind(data)
        return super().gap_kinds(data) if fixed is None else {fixed} if data.isna().any() else set()

    def fixed_gap_kind(self, data: Any) -> str | None:
        array = _extension_array(data)
        return None if array is None else str(array.dtype.na_value)

    def categories(self, data: Any) -> Array | None:
        dtype = getattr(data, "dtype", None)
        return np.asarray(dtype.categories.to_numpy()) if dtype is not None and dtype.name == "category" else None

    def time_zone(self, data: Any) -> str | None:
        dtype = getattr(data, "dtype", None)
        zone = getattr(getattr(dtype, "pyarrow_dtype", dtype), "tz", None)
        return None if zone is None else str(zone)

    def with_cells(self, X: Any, changes: Changes) -> Any:
        return super().with_cells(X.reset_index(drop=True), changes)

    def _changed(self, series: Any, values: Mapping[int, Any]) -> Any:
        pandas, dtype = sys.modules["pandas"], series.dtype
        items = series.to_numpy(dtype=dtype if isinstance(dtype, np.dtype) else object, copy=True)
        for row, value in values.items():
            if isinstance(value, np.datetime64) and items.dtype == object:
                value = pandas.Timestamp(value, tz="UTC" if self.time_zone(series) else None)
            items[row] = pandas.NA if value is np.nan and getattr(dtype, "na_value", None) is pandas.NA else value
        if hasattr(dtype, "fill_value") and dtype.kind != "f" and any(map(is_missing, values.values())):
            dtype = pandas.SparseDtype(float)  # sparse integers have no missing value
        if dtype.name == "category":
            new = [v for v in dict.fromkeys(values.values()) if not is_missing(v) and v not in dtype.categories]
            if new:
                added = dtype.categories.append(pandas.Index(new, dtype=dtype.categories.dtype))
                dtype = pandas.CategoricalDtype(added, dtype.ordered)
        return pandas.Series(items, series.index, dtype, series.name)

    def with_numbers(self, X: Any, change: Callable[[Array], Array], kinds: str) -> Any:
        def changed(series: Any) -> Any:
            values = change(self.values(series))
            keeps_dtype = series.dtype.kind != "f" or values.dtype == self.number_dtype(series)
            return type(series)(values, series.index, series.dtype if keeps_dtype else None, series.name)

        dtypes = [X.dtype] if X.ndim == 1 else X.dtypes
        return self.with_columns(X, {position: changed for position, own in enumerate(dtypes) if own.kind in kinds})
