"""Reads the containers that users hold their rows in. Their libraries are used only if they are already loaded."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from onnxctx.errors import InputError
from onnxctx.graph.types import Array
from onnxctx.tables.arrays import ArrayRows, SparseRows
from onnxctx.tables.arrow_rows import ArrowRows
from onnxctx.tables.base import Changes, Container, Rows
from onnxctx.tables.objects import all_numbers, foreign_types, is_missing
from onnxctx.tables.pandas_rows import PandasRows
from onnxctx.tables.polars_rows import PolarsRows
from onnxctx.tables.records import ColumnRows, Columns, RecordRows, holds_records

# The names from the submodules that other packages use, besides the functions below.
__all__ = ["Columns", "Container", "foreign_types", "is_missing"]

_ARRAYS, _RECORDS = ArrayRows(), RecordRows()
# For each module, the reader of its containers and the names of their classes.
_LIBRARIES: list[tuple[str, Rows, tuple[str, ...]]] = [
    ("pandas", PandasRows(), ("DataFrame", "Series", "Index")),
    ("pandas.api.extensions", PandasRows(), ("ExtensionArray",)),
    ("polars", PolarsRows(), ("DataFrame", "Series")),
    ("pyarrow", ArrowRows(), ("Table", "RecordBatch", "ChunkedArray", "Array")),
    ("scipy.sparse", SparseRows(), ("spmatrix", "sparray")),
    (__name__, ColumnRows(), ("Columns",)),
]


@lru_cache(maxsize=256)
def _reader_by_type(kind: type) -> Rows:
    for name, reader, classes in _LIBRARIES:
        module = sys.modules.get(name)
        if module and issubclass(kind, tuple(getattr(module, own) for own in classes)):
            return reader
    return _ARRAYS


def reader_of(data: Any) -> Rows:
    """How to read a table, a matrix or a single column."""
    kind: Any = type(data)
    return _reader_by_type(kind)


def _rows_reader(X: Any) -> Rows:
    reader = reader_of(X)
    return _RECORDS if reader is _ARRAYS and holds_records(X) else reader


def container_of(X: Any) -> Container:
    """What holds the rows. A series counts with its library's frames."""
    return _rows_reader(X).container


def is_frame(X: Any) -> bool:
    return reader_of(X).has_named_columns and len(getattr(X, "shape", ())) == 2


def column_labels(frame: Any) -> dict[str, Hashable]:
    """Each column's label, by the name that its input has."""
    columns = reader_of(frame).labels(frame)
    labels = dict(zip(map(str, columns), columns, strict=True))
    if len(labels) < len(columns):
        repeated = [name for name, count in Counter(map(str, columns)).items() if count > 1]
        raise InputError(f"the columns {repeated} appear more than once. Give each column its own name.")
    return labels


def column_reader(X: Any) -> Callable[[int], Any]:
    """A function that gives the column at a position, to read only. A vector is its own only column."""
    return _rows_reader(X).column_reader(X)


def column_count(X: Any) -> int:
    """How many columns there are. A vector is one column, and the keys of dicts count as columns."""
    if container_of(X) == "records":
        return len(_RECORDS.labels(X))
    return int(X.shape[1]) if len(X.shape) > 1 else 1


def row_count(X: Any) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def as_rows(X: Any) -> Any:
    """``X`` in a form whose rows can be picked: a frame, a series, a CSR matrix, a list of dicts or an array."""
    if type(X) is np.ndarray and X.ndim:
        return X
    container = container_of(X)
    if container == "sparse":
        return X.tocsr()
    if container == "arrow" and not is_frame(X):
        return reader_of(X).as_numpy(X)
    if container != "array" and (container != "pandas" or hasattr(X, "iloc")):
        return X
    if isinstance(X, np.ma.MaskedArray):
        raise InputError("the rows are a masked array, whose mask ONNX cannot see. Use X.filled(np.nan).")
    array = np.asarray(X) if hasattr(X, "__array__") else np.array(X, dtype=object)
    if not hasattr(X, "__array__") and all_numbers(set(map(type, array.flat))):
        array = np.asarray(X)
    if array.ndim == 0:
        raise InputError(f"expected rows in an array, a data frame, a sparse matrix or a list, not {type(X).__name__}.")
    return array


def has_default_index(X: Any) -> bool:
    """False only for pandas rows whose labels are not 0 to n - 1."""
    reader = reader_of(X)
    return not isinstance(reader, PandasRows) or reader.has_default_index(X)


def take_rows(X: Any, rows: Any) -> Any:
    """The rows at a slice or, as a copy, at an array of positions."""
    return _rows_reader(X).take(X, rows)


def with_cells(X: Any, changes: Changes) -> Any:
    """A copy in which row ``i`` has the value of ``changes[i]`` in the columns that it lists."""
    return _rows_reader(X).with_cells(X, changes)


def with_columns_of(X: Any, other: Any, positions: Sequence[int]) -> Any:
    """``X`` with the columns at these positions taken from ``other``, which has the same rows."""
    if not positions or not is_frame(X):
        return other if positions else X
    return reader_of(X).with_columns_of(X, other, positions)


def rows_with_gaps(values: Array) -> Array:
    """For each row of what ``values_of`` gives, whether it holds a missing value."""
    gaps = values == np.array(None) if values.dtype == object else values != values
    return np.asarray(gaps.any(axis=tuple(range(1, gaps.ndim))))


def with_numbers(X: Any, change: Callable[[Array], Array], kinds: str = "f") -> Any:
    """The rows with ``change`` applied, as arrays, to the columns whose dtype is of one of numpy's ``kinds``."""
    if isinstance(X, dict):
        return {name: with_numbers(values, change, kinds) for name, values in X.items()}
    return _rows_reader(X).with_numbers(X, change, kinds)


def values_of(data: Any) -> Array:
    """A column or a matrix as numbers, datetimes in UTC, or objects in which None marks a missing value.

    Categories give their values. Integers and booleans that may be missing give float64.
    """
    return reader_of(data).values(data)
