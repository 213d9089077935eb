"""Tells the exceptions that the real code would raise from those that only a stand-in causes."""

from __future__ import annotations

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from onnxctx.errors import OnnxCtxError
from onnxctx.tracing.engine.bytecode import is_rewritten

E = TypeVar("E", bound=BaseException)

# The names of the stand-ins' classes. Python's own messages name the class that lacks an operation.
STAND_IN_NAMES: set[str] = set()
# These modules only hand real objects on to real code.
_HANDING_ON = {f"onnxctx.tracing.engine.{name}" for name in ("bytecode", "hooks", "calling", "workspace", "loops")}
_HANDING_ON.add("onnxctx.tracing.values.builtins")


class RejectedPath(Exception):
    """The end of a path that the model rejects, where no exception goes through the traced code."""


class Limit(RejectedPath):
    """The end of a path whose rows have an answer that the model cannot compute."""


class Paused(BaseException):
    """Stops a path where it meets others, until they have arrived too."""


def genuine(error: E) -> E:
    """Mark an exception as one that the real operation raises too."""
    vars(error)["_genuine"] = True
    return error


@contextmanager
def asking_the_library() -> Iterator[None]:
    """The block runs a real operation on examples. If that raises, so does the operation on the rows."""
    try:
        yield
    except (TypeError, ValueError, LookupError, NotImplementedError, ArithmeticError, AttributeError) as error:
        raise (error if isinstance(error, OnnxCtxError) else genuine(error)) from None


def is_genuine(error: BaseException) -> bool:
    if vars(error).get("_genuine"):
        return True
    if isinstance(error, OnnxCtxError | RecursionError | MemoryError):
        return False
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        # Whoever called a library's function on the code's behalf only passes its error on.
        if is_rewritten(frame.f_code) or frame.f_code.co_name == "_call_theirs":
            break
        module = frame.f_globals.get("__name__", "")
        if module.startswith("onnxctx") and module not in _HANDING_ON and frame.f_code.co_name != "_on_lists_too":
            return False
    if isinstance(error, AttributeError) and error.obj is not None:
        return type(error.obj).__module__.partition(".")[0] != "onnxctx"
    words = set(re.findall(r"\w+", text_of(error))) if isinstance(error, TypeError | AttributeError) else set()
    return words.isdisjoint(STAND_IN_NAMES)


def text_of(error: BaseException) -> str:
    """The message, without any part that is made from the rows."""
    return " ".join(item for item in error.args if isinstance(item, str))


def cause_of(error: Exception) -> str:
    """What a failed check says."""
    text = " ".join(text_of(error).split()).rstrip(".")
    return text if isinstance(error, RejectedPath) else f"{type(error).__name__}: {text}".removesuffix(": ")
