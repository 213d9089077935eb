"""``.loc`` and ``.iloc``: any columns, of all rows or of those under a mask."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from onnxctx.array import Value
from onnxctx.tracing.arrays.array import TracedArray
from onnxctx.tracing.engine.calling import writing
from onnxctx.tracing.engine.exceptions import asking_the_library
from onnxctx.tracing.engine.symbolic import Traced, holds_traced, pandas, provides, refuse
from onnxctx.tracing.frames.index import RowIndex
from onnxctx.tracing.frames.tables import DataFrame, Series, Table
from onnxctx.tracing.values.columns import Column
from onnxctx.tracing.values.replacing import put, ready_for_constant, truth

_ALL = slice(None)


class Indexer(Traced):
    noun = "pandas indexer"

    def __init__(self, table: Table, by_label: bool) -> None:
        self._table, self._by_label = table, by_label

    def imitates(self) -> type:
        return type(pandas().Series().loc)

    def _mask(self, rows: Any) -> Value | None:
        table, rows = self._table, self._table._evaluated(rows)
        if isinstance(rows, RowIndex):
            table._index.require_labels_of(rows)
            return rows.mask
        if isinstance(rows, Series) and (rows._index.mask is None or rows._index.has_rows_of(table._index)):
            with table._rows():
                result: Value | None = truth(table._column(rows))
                return result
        if isinstance(rows, TracedArray) and rows.ndim == 1 and rows.dtype == bool:
            return table._column(rows).matrix
        if not isinstance(rows, slice) or holds_traced([rows.start, rows.stop]) or rows != _ALL:
            refuse("choosing rows, other than by a mask,")
        return None

    def _labels(self, key: Any, new: bool) -> Any:
        """One label, or a list of them."""
        own = self._table._columns
        if holds_traced(key):
            refuse("choosing columns by the values in the batch", "Choose them in fit.")
        if self._table.ndim == 1:
            return next(iter(own))
        if self._by_label and isinstance(key, Hashable) and not isinstance(key, slice) and not callable(key):
            return key if new or self._table._get_column(key) else None
        if self._by_label and new and isinstance(key, list) and not any(isinstance(item, bool) for item in key):
            return key
        labels = pandas().Series(list(own), self._table.columns, dtype=object)
        with asking_the_library():
            chosen = (labels.loc if self._by_label else labels.iloc)[key]
        return list(chosen) if isinstance(chosen, pandas().Series) else chosen

    def __getitem__(self, key: Any) -> Any:
        table, (rows, columns) = self._table, key if isinstance(key, tuple) else (key, _ALL)
        mask, labels = self._mask(rows), self._labels(columns, new=False)
        chosen = table.copy(deep=False) if table.ndim == 1 else table[labels]
        if mask is not None:
            return type(chosen)(chosen._columns, table._index.chosen(mask))
        return chosen._shares_with(table) if isinstance(columns, slice) and table.ndim == 2 else chosen

    def __setitem__(self, key: Any, value: Any) -> None:
        self._assign(key, value, always_checks=True)

    def _assign(self, key: Any, value: Any, always_checks: bool) -> None:
        table, (rows, columns) = writing(self._table), key if isinstance(key, tuple) else (key, _ALL)
        mask, labels = self._mask(rows), self._labels(columns, new=True)
        several = labels if isinstance(labels, list) else [labels]
        blank = Column.constant(table._like, np.nan)
        target = DataFrame(
            {k: table._columns.get(k, blank) for k in several},
            table._index.chosen(mask) if mask is not None else table._index,
        )
        if isinstance(value, Table) and not self._by_label:
            value = value._array()
        changed = {}
        for label, new in target._aligned(value, None if isinstance(labels, list) else 0).items():
            new = Column.constant(table._like, new) if isinstance(new, Value) else new
            if mask is None and label not in table._columns:
                changed[label] = new if isinstance(new, Column) else Column.constant(table._like, new)
                continue
            with table._rows():
                column, everywhere = target._columns[label], blank.matrix != blank.matrix
                is_new = label not in table._columns
                column = ready_for_constant(column, new) if always_checks else column
                changed[label] = _written(column, everywhere if mask is None else mask, new, is_new)
        table._write(changed)


def _written(column: Column, rows: Value, new: Any, is_new: bool) -> Column:
    if is_new:
        new = new if isinstance(new, Column) else Column.constant(column.x.like, new)
        return put(replace(new.blank_like(), blank=False), rows, new)
    return put(column, rows, new, assigning=True)


provides(Table, "loc", attribute=True)(lambda self: Indexer(self, by_label=True))
provides(Table, "iloc", attribute=True)(lambda self: Indexer(self, by_label=False))
