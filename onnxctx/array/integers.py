"""Keeps a portable model's arithmetic on the rows' own integers, and its quotients, within their exact range."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from onnxctx.array.checks import require_all
from onnxctx.array.kernels import cast
from onnxctx.array.ops import context_of
from onnxctx.array.screens import is_of_kind
from onnxctx.array.value import Value

# A portable model's integers have 32 bits, and OpenVINO divides and chooses among them in float32.
LARGEST_PORTABLE_INTEGER = 2**24
# Its remainders of floats come from long division, which finds this large a whole quotient and multiplies it back.
LARGEST_PORTABLE_QUOTIENT, _LARGEST_DIVIDEND = 2.0**40, 2.0**100
_ARITHMETIC = {"add", "subtract", "multiply", "square", "power", "fmod", "remainder", "floor_divide"}


def require_small_integers(ufunc: np.ufunc, operands: Sequence[Any]) -> None:
    """In a portable model, reject each row for which this operation on integers leaves the exact range."""
    values = [operand for operand in operands if isinstance(operand, Value)]
    applies = values[0].ctx.target == "portable" and ufunc.__name__ in _ARITHMETIC
    if not applies or not any(map(_is_from_a_float, values)):
        return
    floats = [cast(operand, np.float32) for operand in operands]
    largest = floats[0] if ufunc in (np.fmod, np.remainder, np.floor_divide) else ufunc(*floats)
    if isinstance(largest, Value):
        cause = "integer arithmetic goes past 2**24, where a portable model is not exact"
        require_all(abs(largest) <= LARGEST_PORTABLE_INTEGER, cause, limit=True)


def require_small_quotient(a: Any, b: Any) -> None:
    """In a portable model, reject each row for which the remainder of ``a / b`` cannot be found exactly."""
    if a.dtype.kind == "f" and context_of((a, b)).target == "portable":
        too_large = (abs(a) / LARGEST_PORTABLE_QUOTIENT > abs(b)) | (abs(a) > _LARGEST_DIVIDEND)
        cause = "a number is too large for its remainder to be exact in a portable model"
        require_all(~(too_large & np.isfinite(a) & (b != 0)), cause, limit=True)


def _is_from_a_float(x: Value) -> bool:
    """Whether the integers come from the rows, which enter as floats, and are not just counts, codes or positions."""
    pending, seen = [x.name], set()
    while pending:
        if (name := pending.pop()) in seen or (node := x.ctx.get_producer(name)) is None:
            continue
        seen.add(name)
        if node.op_type == "Cast" and is_of_kind(x.ctx, node.inputs[0], "f"):
            return True
        reads = node.reads[:1] if node.op_type.startswith("Gather") else () if node.op_type == "Shape" else node.reads
        pending += [read for read in reads if is_of_kind(x.ctx, read, "iu")]
    return False
