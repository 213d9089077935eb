"""Arrays of Python objects, which may hold text, numbers and several kinds of missing value."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from onnxctx.graph.types import Array

NOT_A_TIME = np.iinfo(np.int64).min  # the int64 that stands for a missing datetime
LARGEST_EXACT_INTEGER = 2**53  # float64 holds every integer up to this one
_NEVER_MISSING = {str, int, bool, list, tuple, set, frozenset, dict, np.ndarray}


def is_missing(value: Any) -> bool:
    """Whether a Python value is None, NaN, NaT or ``pd.NA``."""
    if type(value) in _NEVER_MISSING:
        return False
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def spelling_of_gaps(array: Array) -> set[str]:
    """The kinds of missing value in the array, as Python prints them."""
    return {str(item) for item in array.ravel().tolist() if type(item) is not str and is_missing(item)}


def all_numbers(kinds: set[type]) -> bool:
    return all(issubclass(kind, int | float | np.number | np.bool_) for kind in kinds)


def object_vector(items: Iterable[Any]) -> Array:
    """A vector of the items, even where they are lists themselves."""
    return np.fromiter(items, object)


def from_objects(array: Array) -> Array:
    """Numbers if the objects are all numbers. Otherwise the objects, with None for each missing value."""
    kinds = set(map(type, array.flat))
    if kinds <= {str, type(None)}:
        return array
    if kinds - {type(None)} == {str, float}:  # text with NaN, as pandas holds it
        return np.where(array != array, np.array(None), array)
    if kinds != {float}:
        array = object_vector([_plain(item) for item in array.flat]).reshape(array.shape)
        kinds = set(map(type, array.flat))
    if kinds == {type(None)} or not all_numbers(kinds - {type(None)}):
        return array
    huge = kinds == {int} and LARGEST_EXACT_INTEGER < np.abs(array).max() < 2**63
    return array.astype(np.int64 if huge else np.float64)


def _plain(item: Any) -> Any:
    if isinstance(item, str):  # a member of a (str, Enum) class equals its value, although it prints as its name
        return str.__str__(item)
    return None if is_missing(item) else item


def foreign_types(objects: Array) -> list[str]:
    """The types, other than text and missing values, among these objects."""
    return sorted(kind.__name__ for kind in set(map(type, objects.flat)) if not issubclass(kind, str | type(None)))


def holds_lists_of_text(objects: Array) -> bool:
    """Whether each item is a collection of texts, as in a column of tags."""
    collections = list, tuple, set, frozenset, np.ndarray
    return objects.ndim == 1 and all(
        isinstance(cell, collections) and all(isinstance(item, str) for item in cell) for cell in objects
    )


def padded(rows: Any, filler: Any, dtype: Any) -> Array:
    """Collections of any lengths as the rows of a matrix, which has at least one column."""
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    matrix = np.full((len(rows), lengths.max(initial=1)), np.array(filler, dtype), dtype)
    matrix[np.arange(matrix.shape[1]) < lengths[:, None]] = np.array([item for row in rows for item in row], dtype)
    return matrix
