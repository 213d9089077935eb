"""The column map: a pipeline's names for whichever variables hold them now."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol, TypeAlias

from onnxctx.errors import GraphError
from onnxctx.graph.names import checked_name, checked_text


class _Value(Protocol):
    """What this package needs of a ``Value``, which is defined in a layer above it."""

    @property
    def name(self) -> str: ...

    @property
    def ctx(self) -> Any: ...


# A variable, by its name or as a Value.
Variable: TypeAlias = str | _Value


class ColumnMap(ABC):
    """The half of :class:`OnnxContext` that maps columns to variables."""

    _columns: dict[str, str]
    attachments: dict[type, Any]

    @abstractmethod
    def retrieve_shape_or_none(self, variable: Variable) -> list[Any] | None: ...

    @abstractmethod
    def remove_variable(self, variable: Variable) -> None: ...

    @abstractmethod
    def _defined_name(self, variable: Variable) -> str: ...

    @property
    def columns(self) -> dict[str, str]:
        """A copy of the map from each column to its variable."""
        return dict(self._columns)

    def contains_column(self, column: str) -> bool:
        """Whether the column is bound."""
        return checked_text(column) in self._columns

    def try_get_variable_name(self, column: str) -> str | None:
        """The variable that holds the column now, or None."""
        return self._columns.get(checked_text(column))

    def get_variable_name(self, column: str) -> str:
        """The variable that holds the column now."""
        if not self.contains_column(column):
            known = ", ".join(map(repr, list(self._columns)[:20])) or "none"
            raise GraphError(f"there is no column {column!r}. The columns are: {known}.")
        return self._columns[column]

    def bind_column(self, column: str, variable: Variable) -> None:
        """Make ``column`` mean ``variable`` from here on."""
        self._columns[checked_name(column)] = self._defined_name(variable)

    def remove_column(self, column: str, remove_variable: bool = False) -> None:
        """Forget a column and, if asked, its variable."""
        variable = self.get_variable_name(column)
        if remove_variable:
            self.remove_variable(variable)
        self._columns.pop(column, None)

    def set_slot_names(self, column: str, names: Iterable[str]) -> None:
        """Name the items along a column's last axis, until the column is rebound.

        ``export_components`` stores the names of its outputs where ML.NET reads them.
        """
        variable = self.get_variable_name(column)
        slots = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else []
        if not slots or not all(isinstance(name, str) for name in slots):
            raise GraphError(f"the slot names of column {column!r} must be a list of str, not {names!r}.")
        shape = self.retrieve_shape_or_none(variable)
        if shape and isinstance(shape[-1], int) and shape[-1] != len(slots):
            raise GraphError(f"column {column!r} has {shape[-1]} slots, and {len(slots)} names were given.")
        self.attachments.setdefault(ColumnMap, {})[variable] = slots

    def get_slot_names(self, column: str) -> list[str] | None:
        """The names of the items along a column's last axis, or None if it has none."""
        return list(self.attachments.get(ColumnMap, {}).get(self.get_variable_name(column), ())) or None

    @contextmanager
    def column_scope(self, columns: Mapping[str, Variable]) -> Iterator[None]:
        """Inside the block there are only these columns; after it, the earlier ones are back."""
        if not isinstance(columns, Mapping):
            raise GraphError(f"column_scope takes a dict from columns to variables, not {columns!r}.")
        inner = {checked_name(column): self._defined_name(variable) for column, variable in columns.items()}
        outer, self._columns = self._columns, inner
        try:
            yield
        finally:
            self._columns = outer

    def _rebind_columns(self, old: str, new: str | None) -> None:
        """Bind the columns that hold ``old`` to ``new``, or to nothing."""
        for column in [column for column, held in self._columns.items() if held == old]:
            if new is None:
                del self._columns[column]
            else:
                self._columns[column] = new
