"""What the libraries do to their columns before any tree sees them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from onnxctx import Frame, InputError
from onnxctx.array import Symbolic, Value, take
from onnxctx.tables import is_missing

NUMBERED = "numbered"


def check_width(x: Frame, fitted: int) -> None:
    if x.width != fitted:
        raise InputError(f"it was fitted on {fitted} columns, and is given {x.width}. Use a sample like those.")


def numbered(code: Value, count: int, dtype: Any) -> Symbolic:
    """Codes of categories as floats, with NaN for the code ``count``. Splits by sets read the codes themselves."""
    result = take(np.append(np.arange(count), np.nan).astype(dtype), code)
    result.origin = NUMBERED, code, count
    return result


def coded(column: Frame, categories: Any) -> Symbolic:
    """Each row's place among the categories, or NaN. A NaN that they list last is no category."""
    count = len(categories) - int(len(categories) and categories[-1] is not None and is_missing(categories[-1]))
    return numbered(column.encode(categories, np.arange(len(categories)), count), count, np.float64)


def with_columns(x: Frame, columns: Mapping[int, Symbolic]) -> Frame:
    """A table with these columns, by position, in place of its own."""
    if not columns:
        return x
    return Frame.concat([columns.get(position, own) for position, own in enumerate(x.columns())], "pandas")
