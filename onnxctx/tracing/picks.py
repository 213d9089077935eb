"""Parts of a pandas stand-in: what ``.loc`` and ``.iloc`` choose, and the single values that ``apply`` hands out."""

from __future__ import annotations

import sys
from collections.abc import Hashable
from typing import Any

import numpy as np

from onnxctx.export.frame import Frame
from onnxctx.tracing import tables
from onnxctx.tracing.columns import Column
from onnxctx.tracing.symbolic import Traced, refuse

_ALL = slice(None)


class Indexer:
    """``.loc`` and ``.iloc``: any columns, of all rows or of those under a mask."""

    def __init__(self, table: tables.Table, by_label: bool) -> None:
        self.table, self.by_label = table, by_label

    def _split(self, key: Any) -> tuple[Any, Any]:
        rows, columns = key if isinstance(key, tuple) else (key, _ALL)
        masked = isinstance(rows, Traced) and rows.ndim == 1 and rows.value.dtype == bool
        if not masked and (isinstance(rows, Traced) or rows != _ALL):
            refuse("choosing rows, other than by a mask,")
        labels = sys.modules["pandas"].Series(list(self.table._columns), list(self.table._columns), dtype=object)
        new = self.by_label and isinstance(columns, str) and columns not in self.table._columns
        chosen = columns if new else (labels.loc if self.by_label else labels.iloc)[columns]
        several = isinstance(chosen, sys.modules["pandas"].Series)
        return rows if masked else None, list(chosen) if several else chosen

    def __getitem__(self, key: Any) -> Any:
        mask, labels = self._split(key)
        chosen = self.table.copy() if isinstance(self.table, tables.Series) else self.table[labels]
        return chosen if mask is None else _Chosen(chosen, mask)

    def __setitem__(self, key: Any, value: Any) -> None:
        (mask, labels), table = self._split(key), self.table
        if isinstance(value, _Chosen):
            if mask is None or value.mask.value.name != mask.value.name:
                refuse("assigning rows chosen by another mask")
            value = value.table
        several = labels if isinstance(labels, list) else [labels]
        gap = table.frame().export.spellings.gap() if isinstance(value, str) else np.nan
        old = tables.DataFrame(
            {k: table._columns.get(k) or tables.as_column(gap, table._like) for k in several}, table._like
        )
        axis = None if isinstance(labels, list) and isinstance(table, tables.DataFrame) else 0
        for label, new in old._aligned(value, axis).items():
            column = old._columns[label]
            if mask is not None:
                column = column.keep(~mask.value[:, None], new)
            else:  # pandas writes into the column, so a float column keeps its width
                fresh = new if isinstance(new, Column) else tables.as_column(new, table._like)
                column = fresh.astype(column.dtype) if column.x.dtype.kind == "f" == fresh.x.dtype.kind else fresh
            table._columns[label] = column


class Element(Traced):
    """One value of a column, in ``apply``. Only element-wise arithmetic means the same on the whole column."""

    title = "single value"

    def __init__(self, table: tables.Table) -> None:
        self.table = table

    def imitates(self) -> type:
        return str if self.table.frame().dtype.kind == "O" else np.float64

    def frame(self) -> Frame:
        refuse(f"this use of a {self.title}")

    def _like_this(self, table: tables.Table) -> Element:
        return Element(table)

    def _pairs_with(self, other: Any) -> bool:
        return type(other) is Element

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or not all(
            self._pairs_with(v) if isinstance(v, Traced) else np.ndim(v) == 0 for v in inputs
        ):
            refuse(f"{ufunc.__name__} between a {self.title} and an array")
        return self._like_this(
            ufunc(*(item.table if isinstance(item, Element) else item for item in inputs), **options)
        )


class _Chosen(Element):
    """``X.loc[mask, column]``, on its way back into the same rows."""

    title = "choice of rows"

    def __init__(self, table: tables.Table, mask: Traced) -> None:
        self.table, self.mask = table, mask

    def imitates(self) -> type:
        return self.table.imitates()

    def _like_this(self, table: tables.Table) -> Element:
        return _Chosen(table, self.mask)

    def _pairs_with(self, other: Any) -> bool:
        return isinstance(other, _Chosen) and other.mask.value.name == self.mask.value.name


class Row(Traced):
    title = "single row"

    def __init__(self, table: tables.DataFrame) -> None:
        mixed = table.frame().dtype.kind == "O" or any(column.x.dtype.kind == "b" for column in table._columns.values())
        self._table = table if mixed else table.astype(table.frame().dtype)

    def imitates(self) -> type:
        return sys.modules["pandas"].Series  # type: ignore[no-any-return]

    def __getitem__(self, label: Any) -> Element:
        return Element(self._table[label]) if isinstance(label, Hashable) else refuse("several values of a row")

    def __getattr__(self, name: str) -> Any:
        real = name.startswith("_") or hasattr(self.imitates(), name)
        return self[name] if not real and name in self._table else super().__getattr__(name)
