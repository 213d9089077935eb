"""``pd.to_numeric``."""

from __future__ import annotations

from functools import partial
from typing import Any

from onnxctx.tracing.engine.replacements import replaces
from onnxctx.tracing.engine.symbolic import refuse
from onnxctx.tracing.frames.tables import Table, series_of
from onnxctx.tracing.text.numbers import to_number
from onnxctx.tracing.values.casting import astype, without_categories
from onnxctx.tracing.values.columns import FLOAT64, OBJECT, Column


@replaces("pandas.to_numeric")
def _to_numeric(arg: Any, errors: str = "raise") -> Any:
    if errors not in ("raise", "coerce") or arg.is_scalar:
        refuse(f"pd.to_numeric on a {arg.noun} with errors={errors!r}", 'Give it a Series, and "raise" or "coerce".')
    numbers = series_of(arg)._each(partial(_as_numbers, errors=errors))
    return numbers if isinstance(arg, Table) else numbers.to_numpy()


def _as_numbers(column: Column, errors: str) -> Column:
    column = without_categories(column)
    if column.kind == "text":
        return to_number(column, errors)
    if column.kind == "time" and column.dtype != OBJECT:
        return Column.of(column.matrix)
    if column.kind != "number":
        refuse(f"pd.to_numeric on a column of {column.dtype}", "Use astype.")
    return astype(column, FLOAT64) if column.dtype == OBJECT else column
