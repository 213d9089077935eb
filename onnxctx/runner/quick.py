"""Feeds records of plain Python values, as JSON gives them, a dtype at a time instead of a column at a time."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np

from onnxctx.graph.types import STRING, Array, DType
from onnxctx.runner.columns import ESCAPED, InputColumn
from onnxctx.runner.interface import ESCAPE, MISSING_SPELLINGS, Interface

_NUMBERS: frozenset[type] = frozenset({float, int, bool, type(None), np.float64})
_TEXTS: frozenset[type] = frozenset({str, type(None)})
# For each dtype of an input, the types whose values it takes as they are.
_PLAIN_TYPES: dict[DType, frozenset[type]] = {
    np.dtype(np.float64): _NUMBERS,
    np.dtype(np.float32): _NUMBERS,
    np.dtype(np.int64): frozenset({int, np.int64}),
    np.dtype(bool): frozenset({bool}),
    STRING: _TEXTS,
}
_SPECIAL_TEXTS = frozenset({None, ESCAPE, *MISSING_SPELLINGS})
_LARGEST_PLAIN = 2.0**53  # a larger number may lose digits, or overflow float32


class QuickRecords:
    """Gives the same arrays as each column's own ``feed``, or None where a value needs that one's care."""

    def __init__(self, columns: Sequence[InputColumn], interface: Interface) -> None:
        groups: defaultdict[DType, list[str]] = defaultdict(list)
        self.others: list[InputColumn] = []  # the columns that this leaves to their own `feed`
        for column in columns:
            needs_care = column.holds_times or "rounded records" in column.refused
            if column.dtype in _PLAIN_TYPES and column.shape[1:] == (1,) and not needs_care:
                groups[column.dtype].append(column.name)
            else:
                self.others.append(column)
        self._groups = [(dtype, _PLAIN_TYPES[dtype], names, _reader(names)) for dtype, names in groups.items()]
        escaped = ESCAPED if interface.escapes_text else {}
        self._spellings: dict[Any, str] = dict.fromkeys([None, ESCAPE], interface.missing_string) | escaped

    def by_dtype(self, records: Sequence[Mapping[Any, Any]]) -> list[tuple[list[str], Array]] | None:
        """For each dtype, its columns' names and their values as a vector, one record after another."""
        found = []
        for dtype, types, names, read in self._groups:
            try:
                values = read(records[0]) if len(records) == 1 else list(chain.from_iterable(map(read, records)))
                if not types.issuperset(map(type, values)):
                    return None
                if types is _TEXTS and not _SPECIAL_TEXTS.isdisjoint(values):
                    values = [self._spellings.get(text, text) for text in values]
                if types is _NUMBERS and not math.hypot(*filter(None, values)) < _LARGEST_PLAIN:
                    return None
                found.append((names, np.array(values, dtype)))
            except (KeyError, OverflowError):
                return None
        return found


def _reader(names: list[str]) -> Callable[[Any], Sequence[Any]]:
    """Gives a record's values as a tuple. For one name, itemgetter would give the value itself."""
    return itemgetter(*names) if len(names) > 1 else partial(_only_value, names[0])


def _only_value(name: str, record: Mapping[Any, Any]) -> tuple[Any]:
    return (record[name],)
