"""Reads the containers that users hold their rows in. Their libraries are used only if they are already loaded."""

from __future__ import annotations

import itertools
import sys
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from functools import lru_cache
from typing import Any, Literal, TypeAlias

import numpy as np

from onnxctx.errors import InputError
from onnxctx.graph.types import STRING, Array

Container: TypeAlias = Literal["array", "sparse", "pandas", "polars", "records"]

_FEW_CATEGORIES = 256


def container_of(X: Any) -> Container:
    """What holds the rows. A series counts with its library's frames."""
    container = _library_of(X)
    return "records" if container == "array" and _holds_records(X) else container


def _library_of(X: Any) -> Container:
    kind: Any = type(X)
    return _container_by_type(kind)


@lru_cache(maxsize=64)
def _container_by_type(kind: type) -> Container:
    for library in ("pandas", "polars"):
        module = sys.modules.get(library)
        if module and issubclass(kind, module.DataFrame | module.Series):
            return "pandas" if library == "pandas" else "polars"
    sparse = sys.modules.get("scipy.sparse")
    return "sparse" if sparse and issubclass(kind, sparse.spmatrix | sparse.sparray) else "array"


def _holds_records(X: Any) -> bool:
    """Whether the rows are dicts, or lists of names or of (name, value) pairs that do not make a matrix."""
    vector = isinstance(X, np.ndarray) and X.ndim == 1 and X.dtype == STRING
    if not (vector or isinstance(X, list | tuple)) or not len(X) or isinstance(X[0], str):
        return False
    if isinstance(X[0], Mapping):
        return True
    lists = list, tuple, set, frozenset
    item = next((item for row in itertools.takewhile(lambda row: isinstance(row, lists), X) for item in row), None)
    if isinstance(item, tuple):
        return len(item) == 2 and isinstance(item[0], str)
    if not isinstance(item, str):
        return False
    return vector or not all(isinstance(row, list | tuple) and len(row) == len(X[0]) for row in X)


def is_frame(X: Any) -> bool:
    return container_of(X) in ("pandas", "polars") and len(X.shape) == 2


def column_labels(frame: Any) -> dict[str, Hashable]:
    """Each column's label, by the name that its input has."""
    columns = frame.columns
    columns = columns if isinstance(columns, list) else np.asarray(columns, dtype=object).tolist()
    labels = dict(zip(map(str, columns), columns, strict=True))
    if len(labels) < len(columns):
        repeated = [name for name, count in Counter(map(str, columns)).items() if count > 1]
        raise InputError(f"the columns {repeated} appear more than once. Give each column its own name.")
    return labels


def column_reader(frame: Any) -> Callable[[int], Any]:
    """Gives the column at a position, to read only, as an array where one is at hand and else as a series."""
    reader: Callable[[int], Any]
    if container_of(frame) == "polars":
        reader = frame.to_series
    else:  # each public way builds a Series, which takes 20 times as long
        reader = getattr(frame, "_get_column_array", lambda position: frame.iloc[:, position])
    return reader


def row_count(X: Any) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def as_rows(X: Any) -> Any:
    """``X`` in a form whose rows can be picked: a frame, a series, a CSR matrix, a list of dicts or an array."""
    if type(X) is np.ndarray and X.ndim:
        return X
    container = container_of(X)
    if container != "array":
        return X.tocsr() if container == "sparse" else X
    if isinstance(X, np.ma.MaskedArray):
        raise InputError("the rows are a masked array, whose mask ONNX cannot see. Use X.filled(np.nan).")
    array = np.asarray(X) if hasattr(X, "__array__") else np.array(X, dtype=object)
    if not hasattr(X, "__array__") and _all_numbers(set(map(type, array.flat))):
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
    container = _library_of(data)
    if container == "pandas" and data.ndim == 1 and not isinstance(data.dtype, np.dtype):
        return _from_extension(data.array)
    if container == "array" and _is_extension(data):
        return _from_extension(data)
    array = _from_polars(data) if container == "polars" else data.toarray() if container == "sparse" else data
    array = np.asarray(array.to_numpy() if container == "pandas" else array)
    if array.dtype.kind in "UT":
        array = array.astype(object)
    if array.dtype == STRING:
        return _from_objects(array)
    return np.asarray(array, None if array.dtype.isnative else array.dtype.newbyteorder("="))


def _is_extension(data: Any) -> bool:
    """Whether this is one of pandas' own arrays, of a dtype that numpy lacks."""
    if type(data) is np.ndarray or "pandas" not in sys.modules:
        return False
    extension = sys.modules["pandas"].api.extensions.ExtensionArray
    return isinstance(data, extension) and not isinstance(data.dtype, np.dtype)


def text_of(data: Any, missing: str) -> Array | None:
    """A column whose own dtype says that it is text, with ``missing`` in its gaps. None for any other."""
    if _library_of(data) == "polars":
        if type(getattr(data, "dtype", None)).__name__ not in ("String", "Categorical", "Enum"):
            return None
        return np.asarray((data.cast(str).fill_null(missing) if data.has_nulls() else data).to_numpy())
    if not _is_extension(data):
        return None
    if data.dtype.type is str:
        return np.asarray(data.to_numpy(dtype=object, na_value=missing))
    if data.dtype.name != "category" or data.categories.inferred_type != "string":
        return None
    codes, categories = data.codes, data.categories
    if len(categories) > len(codes) + _FEW_CATEGORIES:  # so that a few rows cost little
        return np.where(codes < 0, np.array(missing, object), np.asarray(categories.array.take(codes), object))
    levels = np.concatenate([np.asarray(categories.array, object), np.array([missing], object)])
    return np.asarray(levels.take(codes))  # a gap has the code -1


def _from_polars(data: Any) -> Any:
    array = data.to_numpy()
    dtype = getattr(data, "dtype", None) if array.dtype.kind in "OM" else None
    if isinstance(dtype, sys.modules["polars"].Boolean):
        return data.cast(float).to_numpy()
    return np.array(data.to_list(), dtype=object) if getattr(dtype, "time_zone", None) else array


def _from_extension(array: Any) -> Array:
    dtype = array.dtype
    if dtype.name == "category":
        codes, categories = array.codes, dtype.categories
        levels = values_of(categories.to_numpy() if isinstance(categories.dtype, np.dtype) else categories.array)
        if levels.dtype.kind in "iu" and len(levels) and np.abs(levels).max() > 2**53 and (codes >= 0).all():
            return np.asarray(levels.take(codes))  # float64 would merge neighbours
        levels = levels.astype(float) if levels.dtype.kind in "iub" else levels
        return np.asarray(np.append(levels, np.array([None]).astype(levels.dtype))[codes])  # a gap has the code -1
    if dtype.kind in "iubf":
        single = getattr(dtype, "numpy_dtype", None) == np.float32
        return np.asarray(array.to_numpy(dtype=np.float32 if single else np.float64, na_value=np.nan))
    objects = np.asarray(array.to_numpy(dtype=object, na_value=None))
    return objects if dtype.type is str else _from_objects(objects)


def _all_numbers(kinds: set[type]) -> bool:
    return all(issubclass(kind, int | float | np.number | np.bool_) for kind in kinds)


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
    if not kinds or not _all_numbers(kinds):
        return array
    huge = not gaps.any() and kinds == {int} and 2**53 < np.abs(array).max() < 2**63
    return array.astype(np.int64 if huge else np.float64)


def foreign_types(objects: Array) -> list[str]:
    """The types, other than text and gaps, among these objects."""
    return sorted(kind.__name__ for kind in set(map(type, objects.flat)) if not issubclass(kind, str | type(None)))
