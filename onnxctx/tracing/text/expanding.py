"""The result of ``.str.split(expand=True)``, which has as many columns as the longest list of the batch."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from typing import Any

from onnxctx.array import Value
from onnxctx.tracing.engine import paths
from onnxctx.tracing.engine.exceptions import genuine
from onnxctx.tracing.frames.index import RowIndex
from onnxctx.tracing.frames.tables import DataFrame
from onnxctx.tracing.values.columns import Column

_MOST_COLUMNS = 8  # each width is a path through the rest of the code


class Expanded(DataFrame):
    """Picking one column does not need the width, so that is found only when something else asks for it."""

    def __init__(self, index: RowIndex, counts: Value, limit: int | None, piece: Callable[[int], Column]) -> None:
        super().__init__({}, index)
        del self._columns
        self._counts, self._limit, self._piece = counts, limit, piece

    def _has_column(self, position: int) -> bool:
        with self._rows():
            beyond = position < 0 or (self._limit is not None and position > self._limit)
            return not beyond and paths.any_chosen_row(self._counts > position)

    @cached_property
    def _columns(self) -> dict[Hashable, Column]:  # type: ignore[override]
        if self._limit is None or self._limit >= _MOST_COLUMNS:
            with self._rows():
                paths.reject(self._counts > _MOST_COLUMNS, f"a text splits into more than {_MOST_COLUMNS} columns")
        width = next(
            (position for position in range(1, _MOST_COLUMNS) if not self._has_column(position)), _MOST_COLUMNS
        )
        return {position: self._piece(position) for position in range(width)}

    def _with(self, columns: Mapping[Hashable, Column]) -> Any:
        return self._frame(columns)

    def __getitem__(self, key: Any) -> Any:
        if type(key) is not int or "_columns" in vars(self):
            return super().__getitem__(key)
        if key and not self._has_column(key):
            raise genuine(KeyError(key))
        return self._series(self._piece(key), key)
