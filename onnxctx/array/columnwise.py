"""Joins columns. Where many went through the same operators, as in a loop over a table, those run once on a matrix.

Each node costs time on every call, and onnxruntime takes more than linear time to open a graph of many thousands.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np

from onnxctx.array import rewrites
from onnxctx.array.ops import emit
from onnxctx.array.shapes import concatenate
from onnxctx.array.value import Value

# Fewer columns stay apart, since a large batch is quicker on single columns, which stay in the cache.
_MANY_COLUMNS = 32
_DEEPEST = 100  # This keeps the recursion within Python's limit.


def side_by_side(parts: Sequence[Value]) -> Value:
    """``np.hstack(parts)``, for matrices of one dtype."""
    return _Joiner().joined(parts, 0)


class _Joiner:
    def __init__(self) -> None:
        self._results: dict[tuple[str, ...], Value] = {}
        self._taken: set[str] = set()

    def joined(self, parts: Sequence[Value], depth: int) -> Value:
        if len(parts) < _MANY_COLUMNS or depth == _DEEPEST:
            return concatenate(parts, 1)
        runs = [(kind, list(run)) for kind, run in groupby(parts, _kind_of)]
        return concatenate([own for kind, run in runs for own in (self._at_once(run, depth) if kind else run)], 1)

    def _at_once(self, columns: list[Value], depth: int) -> list[Value]:
        """One matrix for columns of the same kind. No column is computed in two matrices, so the work cannot grow."""
        names = tuple(column.name for column in columns)
        if names not in self._results:
            if len(names) < _MANY_COLUMNS or len(set(names) - self._taken) < len(names):
                return columns
            self._taken.update(names)
            calls = [call for column in columns if (call := rewrites.elementwise_call(column))]
            operands = [self._operand(own, depth) for own in zip(*(call.operands for call in calls), strict=True)]
            self._results[names] = emit(calls[0].op_type, *operands, **calls[0].attributes)
        return [self._results[names]]

    def _operand(self, parts: Sequence[Any], depth: int) -> Any:
        if isinstance(parts[0], Value):
            return self.joined(parts, depth + 1)
        row = np.stack([part.reshape(()) for part in parts])
        return row[0] if row.tobytes() == row[0].tobytes() * len(row) else row


def _kind_of(column: Value) -> Any:
    """What must be equal for columns to be computed by one node, or None if this one cannot be."""
    call = rewrites.elementwise_call(column)
    return call and (call.op_type, call.attributes, [(type(own), own.dtype) for own in call.operands])
