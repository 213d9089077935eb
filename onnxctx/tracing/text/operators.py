"""Operators on columns of text."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from functools import reduce
from typing import Any

import numpy as np

from onnxctx.array import Value, op
from onnxctx.export.spellings import GAP
from onnxctx.tables import is_missing
from onnxctx.text.editing import ordered_before
from onnxctx.tracing.engine.exceptions import asking_the_library
from onnxctx.tracing.engine.symbolic import COMPARISONS, refuse
from onnxctx.tracing.values.columns import Column, is_nullable, operates

_LONGEST_REPEAT = 64


def gaps_in(columns: Iterable[Column]) -> Value:
    """The rows in which any of the columns is missing."""
    return reduce(operator.or_, (column.gaps() for column in columns))


def _is_text(operand: Any) -> bool:
    return operand.kind == "text" if isinstance(operand, Column) else isinstance(operand, str)


@operates("text")
def _operate(ufunc: np.ufunc, operands: list[Any]) -> Column:
    columns = [item for item in operands if isinstance(item, Column)]
    texts = all(map(_is_text, operands)) and len(operands) == 2
    repeats = ufunc is np.multiply and any(isinstance(item, int) for item in operands)
    if not texts and not repeats and ufunc not in (np.equal, np.not_equal):
        for column in columns:
            column.x.floats()  # which names the column that is not numbers
    examples = (
        item.example() if isinstance(item, Column) else item.dtype.type(1) if isinstance(item, Value) else item
        for item in operands
    )
    with asking_the_library():
        dtype = ufunc(*examples).dtype
    gaps = gaps_in(columns)
    if ufunc in COMPARISONS.values():
        values = compared(ufunc, operands) if texts else np.full_like(gaps, ufunc is np.not_equal)
        if not is_nullable(dtype):
            return Column.of(values | gaps if ufunc is np.not_equal else values & ~gaps)
        unknown = any(not isinstance(item, Column | Value) and is_missing(item) for item in operands)
        return Column.with_gaps(values, gaps | unknown, dtype)
    return Column.of(np.where(gaps, GAP, combined(ufunc, operands)), dtype)


def compared(ufunc: np.ufunc, operands: list[Any]) -> Value:
    """A comparison of a column of text with another, or with a text."""
    column, other = operands if isinstance(operands[0], Column) else operands[::-1]
    equal: Value = column.matrix == column.held(other)
    if ufunc in (np.equal, np.not_equal):
        return equal if ufunc is np.equal else ~equal
    if isinstance(other, Column):
        refuse("putting two texts that depend on the rows in order")
    before = ordered_before(column.matrix, other)
    wants_before = (ufunc in (np.less, np.less_equal)) == (column is operands[0])
    strictly = before if wants_before else ~before & ~equal
    return strictly | equal if ufunc in (np.less_equal, np.greater_equal) else strictly


def combined(ufunc: np.ufunc, operands: list[Any]) -> Value:
    """``+`` of two texts, or ``*`` of a text and a number."""
    a, b = (item.matrix if isinstance(item, Column) else item for item in operands)
    if ufunc is np.add:
        return op.StringConcat(*(np.array([[item]], object) if isinstance(item, str) else item for item in (a, b)))
    texts, count = (a, b) if isinstance(b, int) else (b, a)
    if ufunc is not np.multiply or not isinstance(count, int) or count > _LONGEST_REPEAT:
        refuse(f"this {ufunc.__name__} on text")
    return sum([texts] * count, np.full_like(texts, ""))
