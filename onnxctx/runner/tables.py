"""Reads the containers that users hold their rows in. Their libraries are used only if they are already loaded."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Hashable, Mapping
from typing import Any, Literal, TypeAlias

import numpy as np

from onnxctx.errors import InputError
from onnxctx.graph.types import STRING, Array

Container: TypeAlias = Literal["array", "sparse", "pandas", "polars", "records"]


def container_of(X: Any) -> Container:
    """What holds the rows. A series counts with its library's frames."""
    for library in ("pandas", "polars"):
        module = sys.modules.get(library)
        if module and isinstance(X, module.DataFrame | module.Series):
            return "pandas" if library == "pandas" else "polars"
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(X):
        return "sparse"
    listed = isinstance(X, list | tuple) or (isinstance(X, np.ndarray) and X.ndim == 1)
    return "records" if listed and len(X) and isinstance(X[0], Mapping) else "array"


def is_frame(X: Any) -> bool:
    return container_of(X) in ("pandas", "polars") and len(X.shape) == 2


def column_labels(frame: Any) -> dict[str, Hashable]:
    """Each column's label, by the name that its input has."""
    labels = {str(label): label for label in frame.columns}
    if len(labels) < len(frame.columns):
        repeated = [name for name, count in Counter(map(str, frame.columns)).items() if count > 1]
        raise InputError(f"the columns {repeated} appear more than once. Give each column its own name.")
    return labels


def row_count(X: Any) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def as_rows(X: Any) -> Any:
    """``X`` in a form whose rows can be picked: a frame, a series, a CSR matrix, a list of dicts or an array."""
    container = container_of(X)
    if container != "array":
        return X.tocsr() if container == "sparse" else X
    if isinstance(X, np.ma.MaskedArray):
        raise InputError("the rows are a masked array, whose mask ONNX cannot see. Use X.filled(np.nan).")
    array = np.asarray(X) if hasattr(X, "__array__") else np.array(X, dtype=object)
    if not hasattr(X, "__array__") and all(isinstance(item, int | float | np.number | np.bool_) for item in array.flat):
        array = np.asarray(X)
    if array.ndim == 0:
        raise InputError(f"expected rows in an array, a data frame, a sparse matrix or a list, not {type(X).__name__}.")
    return array


def take_rows(X: Any, rows: Any) -> Any:
    """The rows at a slice or, as a copy, at an array of positions."""
    if container_of(X) == "pandas":
        return X.iloc[rows]
    return [X[row] for row in rows] if isinstance(X, list | tuple) and not isinstance(rows, slice) else X[rows]


def is_missing(value: Any) -> bool:
    """Whether a Python value is None, NaN, NaT or ``pd.NA``."""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def values_of(data: Any) -> Array:
    """A series or an array as numbers, datetimes, or objects in which None marks a gap.

    Categories give their values, and integers and booleans that may have gaps give float64.
    """
    container = container_of(data)
    if container == "pandas" and data.ndim == 1 and not isinstance(data.dtype, np.dtype):
        return _from_extension(data)
    if (
        container == "polars"
        and len(data.shape) == 1
        and data.dtype == sys.modules["polars"].Boolean
        and data.has_nulls()
    ):
        data = data.cast(float)
    if getattr(getattr(data, "dtype", None), "time_zone", None):
        return np.array(data.to_list(), dtype=object)
    array = data.toarray() if container == "sparse" else np.asarray(data if container == "array" else data.to_numpy())
    if array.dtype.kind in "UT":
        array = array.astype(object)
    return _from_objects(array) if array.dtype == STRING else array.astype(array.dtype.newbyteorder("="), copy=False)


def _from_extension(series: Any) -> Array:
    dtype = series.dtype
    if dtype.name == "category":
        levels, codes = values_of(dtype.categories.to_series()), series.cat.codes.to_numpy()
        if levels.dtype.kind in "iu" and len(levels) and np.abs(levels).max() > 2**53 and (codes >= 0).all():
            return np.asarray(levels.take(codes))  # float64 would merge neighbours
        levels = levels.astype(float) if levels.dtype.kind in "iub" else levels
        return np.asarray(np.append(levels, np.array([None]).astype(levels.dtype))[codes])  # a gap has the code -1
    if dtype.kind in "iubf":
        single = getattr(dtype, "numpy_dtype", None) == np.float32
        return np.asarray(series.to_numpy(dtype=np.float32 if single else np.float64, na_value=np.nan))
    objects = np.asarray(series.to_numpy(dtype=object, na_value=None))
    return objects if dtype.type is str else _from_objects(objects)


def _from_objects(array: Array) -> Array:
    kinds = set(map(type, array.flat))
    if kinds <= {str, type(None)}:
        return array
    if "pandas" in sys.modules:
        gaps = sys.modules["pandas"].isna(array)
    else:
        gaps = np.array([item is None or (isinstance(item, float) and item != item) for item in array.flat])
    array = array.copy()
    array[gaps.reshape(array.shape)] = None
    kinds = set(map(type, array.flat)) - {type(None)}
    if not kinds or not all(issubclass(kind, int | float | np.number | np.bool_) for kind in kinds):
        return array
    huge = not gaps.any() and kinds == {int} and 2**53 < np.abs(array).max() < 2**63
    return array.astype(np.int64 if huge else np.float64)


def foreign_types(objects: Array) -> list[str]:
    """The types, other than text and gaps, among these objects."""
    return sorted(kind.__name__ for kind in set(map(type, objects.flat)) if not issubclass(kind, str | type(None)))
