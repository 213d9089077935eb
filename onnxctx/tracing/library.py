"""How an adapter says what one of its library's functions does in traced code."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

from onnxctx.array.value import F
from onnxctx.export.frame import Frame
from onnxctx.tracing.arrays.array import to_array
from onnxctx.tracing.arrays.sparse import SparseMatrix
from onnxctx.tracing.containers import stand_in_for
from onnxctx.tracing.engine import paths
from onnxctx.tracing.engine.replacements import REPLACEMENTS
from onnxctx.tracing.engine.symbolic import Traced, holds_traced, refuse, with_batch


def traces(*names: str) -> Callable[[F], F]:
    """Register ``function(x: Frame, ...)`` as what the functions with these import paths do to the rows.

    The rows must be their first argument. It returns a Value or a Frame with a row for each input row.
    """

    def register(function: F) -> F:
        @wraps(function)
        def replacement(rows: Any, /, *args: Any, **options: Any) -> Any:
            if not isinstance(rows, Traced) or holds_traced([args, options]):
                refuse("passing the rows as anything but this function's first argument")
            x = (rows if isinstance(rows, SparseMatrix) else to_array(rows)).frame()
            with paths.checks_on_this_path(x.ctx):
                result = function(x, *args, **options)
            return stand_in_for(result if isinstance(result, Frame) else Frame.of(with_batch(result)))

        REPLACEMENTS.update(dict.fromkeys(names, replacement))
        return function

    return register
