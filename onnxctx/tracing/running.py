"""Runs users' code on stand-ins, and turns whatever stops it into a refusal with its file and line."""

from __future__ import annotations

import linecache
import sys
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from onnxctx.array import Value
from onnxctx.errors import ColumnTypeError, InputError, OnnxCtxError, UnsupportedError, watching_refusals
from onnxctx.export import calls
from onnxctx.export.frame import Frame
from onnxctx.tracing.arrays import Array, as_array, with_batch
from onnxctx.tracing.containers import result_of, stand_in_for
from onnxctx.tracing.rebinding import Rebinder
from onnxctx.tracing.symbolic import Traced

_ADVICE = "Rewrite it with the operations that are traced, or give the step a save_as_onnx method."


def trace_function(function: Callable[..., Any], x: Frame, **options: Any) -> Any:
    """Export ``function(x, **options)``."""
    rebinder = Rebinder(_reach)
    return _run(rebinder, lambda rows: rebinder.view(function)(rows, **rebinder.view(options)), x, function)


def trace_method(estimator: Any, method: str, x: Frame) -> Any:
    """Export a method that has no exporter."""
    rebinder = Rebinder(_reach)
    if method in getattr(estimator, "__dict__", ()):
        return trace_function(vars(estimator)[method], x)
    bound = rebinder.method(rebinder.proxy(estimator), method)
    if bound is None:
        raise UnsupportedError(
            f"it has no exporter, and its {method} is not Python code. Give it a save_as_onnx method."
        )
    return _run(rebinder, bound, x, getattr(type(estimator), method))


def _reach(estimator: Any, method: str, rows: Any, above: type | None) -> Any:
    """A fitted step's answer inside traced code, or None where the code itself must be run."""
    x = (rows if isinstance(rows, Traced) else as_array(rows)).frame()
    with watching_refusals(None):
        answer = calls.call(estimator, method, x) if above is None else calls.inherited(estimator, method, x, above)
    if answer is None:
        return None
    if isinstance(answer, list):
        return [Array(with_batch(item)) for item in answer]
    return Array(with_batch(answer)) if isinstance(answer, Value) else stand_in_for(answer)


def _run(rebinder: Rebinder, code: Callable[[Traced], Any], x: Frame, subject: Any) -> Any:
    def place(frames: Any) -> str:
        own = [(frame.f_code, line) for frame, line in frames if frame.f_code in rebinder.codes]
        if entry := getattr(getattr(subject, "__wrapped__", subject), "__code__", None):
            own.insert(0, (entry, entry.co_firstlineno))
        if not own:
            return f"cannot trace {getattr(subject, '__name__', subject)}"
        code, line = own[-1]
        source = linecache.getline(code.co_filename, line).strip()
        return f"cannot trace {code.co_filename}:{line}" + (f" (`{source}`)" if source else "")

    # The code may catch a refusal and carry on down a branch that real rows would not take.
    refusals: list[tuple[Exception, str]] = []

    def witness(error: Exception) -> None:
        caller: FrameType = sys._getframe()
        refusals.append((error, place(reversed(list(traceback.walk_stack(caller))))))

    rows = stand_in_for(x)
    try:
        with watching_refusals(witness), np.errstate(all="ignore"):
            result = result_of(code(rows))
    except Exception as error:
        if isinstance(error, OnnxCtxError) and error.path:
            raise
        where = place(traceback.walk_tb(error.__traceback__))
        if isinstance(error, ColumnTypeError) and not refusals:
            error.args = (f"{where}: {error}",)
            raise
        unfitted = type(error).__name__ == "NotFittedError" or (
            isinstance(error, AttributeError) and str(error).endswith("_'")
        )
        if unfitted and not refusals:
            raise InputError(f"{where}: it seems not to be fitted ({error}). Call fit before exporting.") from error
        if isinstance(error, KeyError) and x.names and not refusals:
            raise InputError(f"{where}: there is no {error}. Use a sample like the training data.") from error
        refusals.append((error, where))
    if refusals:
        cause, where = refusals[0]
        reason = cause if isinstance(cause, OnnxCtxError) else f"{type(cause).__name__}: {cause}."
        raise UnsupportedError(f"{where}: {reason} {_ADVICE}") from cause
    return result
