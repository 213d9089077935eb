"""Arithmetic on the numbers among objects, as in ``X.values`` for mixed columns. It follows Python's rules."""

from __future__ import annotations

from typing import Any

import numpy as np

from onnxctx.array import Value
from onnxctx.tracing.engine import paths

DIVISIONS = (np.divide, np.floor_divide, np.remainder)
ARITHMETIC = (np.add, np.subtract, np.multiply, np.power, np.square, np.negative, np.absolute, np.invert, *DIVISIONS)


def in_python(ufunc: np.ufunc, mask: Any, *operands: Any) -> Value:
    """The ufunc on Python's numbers. Only the items under the mask can raise an error."""
    values = [_as_python_number(item) if isinstance(item, Value) else item for item in operands]
    result: Value = ufunc(*values)
    if ufunc in DIVISIONS:
        paths.raise_where((values[1] == 0) & mask, ZeroDivisionError("division by zero"))
    if ufunc is np.power and result.dtype.kind == "f":
        base, exponent = values
        finite = np.isfinite(base) & np.isfinite(exponent) & mask
        paths.raise_where(finite & (base == 0) & (exponent < 0), ZeroDivisionError("0 is raised to a negative power"))
        paths.raise_where(finite & np.isinf(result), OverflowError("a power is too large"))
        paths.reject(finite & np.isnan(result), "a power is a complex number")
    return result


def _as_python_number(values: Value) -> Value:
    return values.astype(np.float64 if values.dtype.kind == "f" else np.int64)
