"""Runs users' code on stand-ins, and turns whatever stops it into a refusal with its file and line."""

from __future__ import annotations

import inspect
import linecache
import sys
import sysconfig
import traceback
import warnings
from collections.abc import Callable, Iterable
from types import FrameType
from typing import Any, NoReturn

import numpy as np

from onnxctx.array import Value
from onnxctx.errors import ColumnTypeError, InputError, OnnxCtxError, UnsupportedError, watching_refusals
from onnxctx.export import calls
from onnxctx.export.edits import Edits
from onnxctx.export.frame import Frame
from onnxctx.export.spellings import UNKNOWN_SOURCE
from onnxctx.tracing.arrays.array import TracedArray, to_array, wrapped
from onnxctx.tracing.containers import frame_of, require_rows, result_of, stand_in_for
from onnxctx.tracing.engine import paths
from onnxctx.tracing.engine.bytecode import is_rewritten
from onnxctx.tracing.engine.calling import WORKSPACE, callee
from onnxctx.tracing.engine.exceptions import RejectedPath, is_genuine, text_of
from onnxctx.tracing.engine.loops import gathered
from onnxctx.tracing.engine.symbolic import Traced, unwrapped, with_batch
from onnxctx.tracing.engine.workspace import Workspace
from onnxctx.tracing.frames.tables import Table
from onnxctx.tracing.joining import identity_of, joined_answers
from onnxctx.tracing.values.columns import Column, dtype_of
from onnxctx.tracing.values.scalars import for_each_row, joined, scalar

_OWN_ADVICE = "Rewrite it with the operations that are traced, or give the step a save_as_onnx method."
_LIBRARY_ADVICE = "Use another step, or register an exporter for this one with onnxctx.exports."
_INSTALLED = tuple({sysconfig.get_path("purelib"), sysconfig.get_path("platlib")})
# (workspace, the stand-in for the rows) -> what the code returns
Code = Callable[[Workspace, Any], Any]


def trace_function(function: Callable[..., Any], x: Frame, /, **options: Any) -> Any:
    """Export ``function(x, **options)``."""
    return _Trace(function, x).run(
        lambda workspace, rows: callee(workspace.view(function))(rows, **workspace.view(options))
    )


def trace_method(estimator: Any, method: str | Callable[[Any, Any], Any], x: Frame, /, **options: Any) -> Any:
    """Export a method that has no exporter, or a function of the estimator and the rows."""
    if callable(method):
        return _Trace(method, x).run(
            lambda workspace, rows: callee(workspace.view(method))(workspace.view(estimator), rows)
        )
    if method in getattr(estimator, "__dict__", ()):
        return trace_function(vars(estimator)[method], x, **options)

    def code(workspace: Workspace, rows: Any) -> Any:
        given = {
            name: wrapped(value) if isinstance(value, Value) else workspace.view(value)
            for name, value in options.items()
        }
        return workspace.method(workspace.view(estimator), method)(rows, **given)

    return _Trace(getattr(type(estimator), method, None), x).run(code)


def trace_values(function: Callable[[Any], Any], x: Frame) -> Column:
    """The column of ``function(value)`` for each value of a single column, none of which is missing."""
    found: list[Column] = []

    def code(workspace: Workspace, rows: Any) -> Any:
        value = scalar(Column(x, dtype_of(x)))
        found.append(joined(for_each_row(x.like, lambda: gathered(callee(workspace.view(function))(value)))))
        return rows

    _Trace(function, x).run(code)
    if len({identity_of(column.x) for column in found}) > 1:
        raise UnsupportedError("what the code makes of one value depends on the rest of the batch.")
    return found[0]


class _Trace:
    """One function, followed along all its paths."""

    def __init__(self, subject: Any, x: Frame) -> None:
        self.subject, self.x = subject, x
        x.export.has_traced_code = True
        x.export.for_load.traced_columns |= x.sources - {UNKNOWN_SOURCE}
        # The code may catch a refusal and carry on down a branch that real rows would not take.
        self.refusals: list[tuple[BaseException, list[tuple[FrameType, int]]]] = []
        self.reached: dict[Any, tuple[Frame, Any, list[Any]]] = {}

    def run(self, code: Code) -> Any:
        def witness(error: Exception) -> None:
            self.refusals.append((error, list(traceback.walk_stack(sys._getframe()))[::-1]))

        tree = paths.Paths(self.x.like, by_row=False)
        try:
            with watching_refusals(witness), np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                tree.explore(lambda: self._along_one_path(code))
                tree.require_no_errors()
                result = result_of(joined_answers(tree, lambda node: node.result[0]))
                self._note_edits(tree)
        except Exception as error:
            self._report(error)
        if self.refusals:
            self._report(None)
        return result

    def _along_one_path(self, code: Code) -> tuple[Any, Any]:
        """The answer, and the input as the code has left it."""
        workspace, rows = Workspace(self._reach), stand_in_for(self.x)
        token = WORKSPACE.set(workspace)
        try:
            answer = require_rows(code(workspace, rows))
            identity = identity_of(answer)
            if workspace.keeps_state:  # a second call must give the same, whatever the first has stored
                workspace.forget()
                if identity_of(require_rows(code(workspace, stand_in_for(self.x)))) != identity:
                    raise UnsupportedError(
                        "the code answers differently when it is called again, and a model keeps no state between "
                        "calls. Change the estimator only in fit."
                    )
        finally:
            WORKSPACE.reset(token)
            self.refusals += [(error, list(traceback.walk_tb(error.__traceback__))) for error in workspace.swallowed]
        return answer, rows

    def _note_edits(self, tree: paths.Paths) -> None:
        """Tell the steps that are handed the same object later if the code has changed it in place."""
        left = [node.result[1] for node in tree.results]
        if not isinstance(left[0], Table | TracedArray):
            return
        with watching_refusals(None):
            try:
                if any(identity_of(rows) != identity_of(stand_in_for(self.x)) for rows in left):
                    Edits.of(self.x).note(self.x, frame_of(joined_answers(tree, lambda node: node.result[1])))
            except UnsupportedError as error:
                Edits.of(self.x).note(self.x, error)

    def _reach(self, estimator: Any, method: str, rows: Any, above: type | None, options: dict[str, Any]) -> Any:
        """A fitted step's answer inside traced code, or None where the code itself must be run."""
        x = frame_of(rows if isinstance(rows, Traced) else to_array(rows))
        options = unwrapped(options)
        key = id(estimator), method, above, identity_of(x), repr(options)
        if key in self.reached:  # on an earlier path
            _, answer, failures = self.reached[key]
            paths.raise_failures(failures)
        else:
            with paths.checks_on_this_path(x.ctx) as failures, watching_refusals(None):
                answer = (
                    calls.inherited(estimator, method, x, above, **options)
                    if above
                    else calls.call(estimator, method, x, **options)
                )
                self.reached[key] = estimator, answer, failures
        result = _as_stand_ins(answer)
        if isinstance(result, Table) and isinstance(rows, Table) and not result._index.renumbered:
            result._index = rows._index
        return result

    def _report(self, error: Exception | None) -> NoReturn:
        if isinstance(error, OnnxCtxError) and error.path:
            raise error
        if self.refusals:
            cause, frames = self.refusals[0]
        else:
            assert error is not None
            cause, frames = error, list(traceback.walk_tb(error.__traceback__))
        where, installed = self._place(frames)
        if isinstance(cause, ColumnTypeError):
            cause.args = (f"{where}: {cause}",)
            raise cause
        if isinstance(cause, OnnxCtxError):
            advice = _LIBRARY_ADVICE if installed else _OWN_ADVICE if str(cause).endswith(("subset.", "here.")) else ""
            raise UnsupportedError(
                f"{where}: {_without_advice(cause) if installed else cause} {advice}".rstrip()
            ) from cause
        text = text_of(cause) or str(cause.args[0] if cause.args and not isinstance(cause.args[0], Traced) else "")
        if not is_genuine(cause):
            advice = _LIBRARY_ADVICE if installed else _OWN_ADVICE
            raise UnsupportedError(f"{where}: this use of the rows is outside the traced subset. {advice}") from cause
        if type(cause).__name__ == "NotFittedError" or (isinstance(cause, AttributeError) and text.endswith("_'")):
            raise InputError(f"{where}: it seems not to be fitted ({text}). Call fit before exporting.") from cause
        if isinstance(cause, KeyError) and self.x.names:
            raise InputError(f"{where}: there is no {text!r}. Use a sample like the training data.") from cause
        problem = text if isinstance(cause, RejectedPath) else f"it raises {type(cause).__name__}: {text}"
        raise InputError(
            f"{where}: {problem.rstrip('.')}. That happens for any rows with the sample's columns and dtypes. "
            "Use a sample like the training data."
        ) from cause

    def _place(self, frames: Iterable[tuple[FrameType, int]]) -> tuple[str, bool]:
        """The innermost line of the user's own code, or else of a library's; and whether it is a library's."""
        lines = [(frame.f_code.co_filename, line) for frame, line in frames if is_rewritten(frame.f_code)]
        if entry := getattr(inspect.unwrap(self.subject), "__code__", None):
            lines.insert(0, (entry.co_filename, entry.co_firstlineno))
        if not lines:
            return f"cannot trace {getattr(self.subject, '__name__', self.subject)}", False
        own = [(file, line) for file, line in lines if not file.startswith(_INSTALLED)]
        file, line = (own or lines)[-1]
        source = linecache.getline(file, line).strip()
        return f"cannot trace {file}:{line}" + (f" (`{source}`)" if source else ""), not own


def _without_advice(refusal: OnnxCtxError) -> str:
    """The first sentence. What follows it tells how to change the code, which nobody can do to a library."""
    return str(refusal).partition(". ")[0].rstrip(".") + "."


def _as_stand_ins(answer: Any) -> Any:
    if isinstance(answer, list | tuple):
        return type(answer)(map(_as_stand_ins, answer))
    return TracedArray(with_batch(answer)) if isinstance(answer, Value) else answer and stand_in_for(answer)
