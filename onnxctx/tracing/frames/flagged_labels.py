"""``X.columns[X.isna().any()]``: the columns in which some row has a flag, as code names them in messages."""

from __future__ import annotations

import operator
from functools import reduce
from typing import Any

import numpy as np

from onnxctx.array import Value
from onnxctx.tracing.engine.replacements import replaces_method
from onnxctx.tracing.engine.symbolic import BINARY, COMPARISONS, Message, Traced, pandas, refuse
from onnxctx.tracing.frames.tables import PerColumn
from onnxctx.tracing.values.counts import BatchNumber, Tally


@replaces_method("pandas.Index", "__getitem__")
def _flagged(labels: Any, summary: Any) -> Any:
    tallies = list(summary.numbers.values()) if isinstance(summary, PerColumn) else []
    if not tallies or len(tallies) != len(labels) or any(getattr(own, "meaning", "") != "any" for own in tallies):
        refuse("this way of indexing labels by the rows")
    return _FlaggedLabels([own.flags for own in tallies], pandas().Index)


class _FlaggedLabels(Traced):
    """They may be counted, and written into a message."""

    noun = "list of columns that depends on the batch"

    def __init__(self, flags: list[Value], cls: type) -> None:
        self._flags, self._cls = flags, cls

    def imitates(self) -> type:
        return self._cls

    def tolist(self) -> _FlaggedLabels:
        return _FlaggedLabels(self._flags, list)

    to_list = tolist

    def _length(self) -> _LabelCount:
        return _LabelCount(self._flags)

    def __bool__(self) -> bool:
        return bool(self._length()) if self._cls is list else refuse("the truth of an Index")

    def __getitem__(self, key: Any) -> Message:
        if type(key) is not int or key not in (0, -1):
            refuse(f"this item of a {self.noun}")
        return Message()


class _LabelCount(BatchNumber):
    """A comparison with it ties the rows together only if the two branches give different answers."""

    def __init__(self, flags: list[Value]) -> None:
        super().__init__(reduce(np.add, [np.any(own).astype(np.int64) for own in flags]), of_numpy=False)
        self._in_any_column = Tally(reduce(operator.or_, flags), "count")

    def __bool__(self) -> bool:
        return bool(self._operate("gt", 0, False))

    def _operate(self, name: str, other: Any, reflected: bool) -> Any:
        if name not in COMPARISONS or type(other) is not int:
            return super()._operate(name, other, reflected)
        if (name, other) in (("gt", 0), ("ne", 0), ("ge", 1), ("eq", 0), ("lt", 1)):
            return self._in_any_column._operate(name, other, reflected)
        return Tally(BINARY[name](self._value, other), "any")
