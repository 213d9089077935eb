"""Rows as plain Python: a list of dicts or of collections, and a dict of columns."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from onnxctx.graph.types import STRING, Array
from onnxctx.tables.base import Changes, Rows
from onnxctx.tables.objects import object_vector


class RecordRows(Rows):
    """The input of ``DictVectorizer`` and ``FeatureHasher``."""

    container = "records"

    def take(self, X: Any, rows: Array | slice) -> Any:
        return X[rows] if isinstance(rows, slice) or isinstance(X, np.ndarray) else [X[row] for row in rows]

    def labels(self, X: Any) -> list[Hashable]:
        return list(dict.fromkeys(key for row in X if isinstance(row, Mapping) for key in row))

    def column_reader(self, X: Any) -> Callable[[int], Any]:
        keys = self.labels(X)
        return lambda position: object_vector([row[keys[position]] for row in X if keys[position] in row])

    def with_numbers(self, X: Any, change: Callable[[Array], Array], kinds: str) -> Any:
        def changed(value: Any) -> Any:
            if type(value) is int and "i" in kinds:
                return change(np.array([value])).tolist()[0]
            return change(np.array([value]))[0] if isinstance(value, float) else value

        return [{key: changed(value) for key, value in row.items()} if isinstance(row, Mapping) else row for row in X]

    def with_cells(self, X: Any, changes: Changes) -> Any:
        """The columns to change are given by their keys, since the rows need not have the same ones."""
        return [{**row, **dict.fromkeys(keys.tolist(), value)} for row, (keys, value) in zip(X, changes, strict=True)]


def holds_records(X: Any) -> bool:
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


@dataclass(frozen=True)
class Columns:
    """Named columns of one length, each in any container. Records and dicts of columns are read into this."""

    by_name: dict[str, Any]
    count: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.count, len(self.by_name)


class ColumnRows(Rows):
    container = "columns"
    has_named_columns = True

    def take(self, X: Any, rows: Array | slice) -> Any:
        taken = {name: getattr(column, "iloc", column)[rows] for name, column in X.by_name.items()}
        return Columns(taken, len(range(X.count)[rows]) if isinstance(rows, slice) else len(rows))

    def labels(self, X: Any) -> list[Hashable]:
        return list(X.by_name)

    def column_reader(self, X: Any) -> Callable[[int], Any]:
        return list(X.by_name.values()).__getitem__
