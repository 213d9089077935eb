"""What onnxctx needs from any container of rows."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np

from onnxctx.graph.types import STRING, Array, DType
from onnxctx.tables.objects import from_objects, spelling_of_gaps

Container: TypeAlias = Literal["array", "sparse", "pandas", "polars", "arrow", "columns", "records"]
# For each of the first rows, the positions of some columns and a new value for them.
Changes: TypeAlias = Sequence[tuple[Array, Any]]


def name_of(dtype: DType) -> str:
    """A numpy dtype's name. Floats of any width share one, and times go by their unit."""
    return "float" if dtype.kind == "f" else np.datetime_data(dtype)[0] if dtype.kind in "Mm" else dtype.name


class Rows:
    """How to read one kind of container. ``X`` is a whole container, and ``data`` is one column or a matrix."""

    container: ClassVar[Container]
    has_named_columns: ClassVar[bool] = False

    def take(self, X: Any, rows: Array | slice) -> Any:
        """The rows at a slice or, as a copy, at an array of positions."""
        return X[rows]

    def labels(self, X: Any) -> list[Hashable]:
        """The labels of a table's columns."""
        raise NotImplementedError

    def column_reader(self, X: Any) -> Callable[[int], Any]:
        """A function that gives the column at a position, to read only."""
        return lambda position: X[:, position] if len(X.shape) == 2 else X

    def as_numpy(self, data: Any) -> Array:
        return np.asarray(data)

    def values(self, data: Any) -> Array:
        """The data as numbers, datetimes in UTC, or objects in which None marks a missing value.

        Categories give their values. Integers and booleans that may be missing give float64.
        """
        array = self.as_numpy(data)
        if array.dtype.kind in "OUT":
            return from_objects(array.astype(object, copy=False))
        return np.asarray(array, None if array.dtype.isnative else array.dtype.newbyteorder("="))

    def number_dtype(self, data: Any) -> DType:
        """The dtype of a numeric column's values, leaving aside those that are missing."""
        array = self.as_numpy(data)
        whole = array.dtype == STRING and all(isinstance(item, int | np.integer) for item in array.flat)
        return np.dtype(np.int64) if whole else self.values(data).dtype

    def dtype_names(self, data: Any) -> tuple[str, ...]:
        """What a column's dtype is, in the terms of the metadata's ``refused_dtypes``."""
        dtype = self.as_numpy(data[:0]).dtype
        if dtype.kind in "biuf":
            return name_of(dtype), "not nullable"
        return () if dtype == STRING and self.has_named_columns else (name_of(dtype),)  # such text is no real object

    def has_dtype(self, name: str) -> bool:
        """Whether ``cast`` can give a column of this container a dtype of that name."""
        return name == "float" or name.startswith(("int", "uint", "bool"))

    def cast(self, data: Any, dtype: str) -> Any:
        """The column in a dtype that ``dtype_names`` names."""
        return data.astype(dtype)

    def holding(self, data: Any, values: Array) -> Any:
        """A column of the same dtype with other values, which are given as ``values`` gives them."""
        return values.astype(data.dtype)

    def with_columns(self, X: Any, changes: Mapping[int, Callable[[Any], Any]]) -> Any:
        """A copy of ``X`` with each change applied to the column at its position. An array is one column."""
        return changes[0](X)

    def with_columns_of(self, X: Any, other: Any, positions: Sequence[int]) -> Any:
        """The table with the columns at these positions taken from another."""
        raise NotImplementedError

    def items(self, data: Any) -> list[Any]:
        """The data's own values as a flat list, in which integers keep all their digits."""
        return list(self.as_numpy(data).ravel().tolist())

    def text(self, data: Any, missing: str) -> Array | None:
        """A column whose dtype says that it is text, with ``missing`` for missing values. None for any other."""
        return None

    def numeric_gap_kinds(self, data: Any) -> set[str]:
        """The kinds of missing value in a column of numbers, if it can hold more than one kind."""
        return self.gap_kinds(data) if getattr(data, "dtype", None) == np.dtype(object) else set()

    def gap_kinds(self, data: Any) -> set[str]:
        """How an estimator would see the missing values of a text column: as "nan", "None" or "<NA>"."""
        array = self.as_numpy(data)
        return spelling_of_gaps(array) if array.dtype == STRING or array.dtype.kind == "f" else set()

    def fixed_gap_kind(self, data: Any) -> str | None:
        """The one kind of missing value that a text column's dtype can hold, or None if it can hold any."""
        return None

    def categories(self, data: Any) -> Array | None:
        """The categories, if the column has a category dtype."""
        return None

    def time_zone(self, data: Any) -> str | None:
        return None

    def with_cells(self, X: Any, changes: Changes) -> Any:
        """A copy of ``X`` with other values in these cells."""
        cells: dict[int, dict[int, Any]] = {}
        for row, (columns, value) in enumerate(changes):
            for column in columns.tolist():
                cells.setdefault(column, {})[row] = value
        return self.with_columns(X, {position: partial(self._changed, values=own) for position, own in cells.items()})

    def _changed(self, series: Any, values: Mapping[int, Any]) -> Any:
        """A copy of a column with other values in these rows."""
        raise NotImplementedError

    def with_numbers(self, X: Any, change: Callable[[Array], Array], kinds: str) -> Any:
        """``X`` with ``change`` applied, as arrays, to its columns whose dtype is of one of these ``kinds``."""
        return X
