"""The errors that onnxctx raises. Each says where, what, and what to do."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_witness: ContextVar[Callable[[Exception], None] | None] = ContextVar("witness", default=None)


class OnnxCtxError(Exception):
    """The base of every onnxctx error. ``path`` is the pipeline step at fault, where there is one."""

    def __init__(self, *args: object, path: str = "") -> None:
        super().__init__(*args)
        self.path = path

    def __str__(self) -> str:
        message = super().__str__()
        return f"{self.path}: {message}" if self.path else message


class GraphError(OnnxCtxError, ValueError):
    """The call would make an invalid ONNX model, or a file does not hold a valid one."""


class InputError(OnnxCtxError, ValueError):
    """The estimator is not fitted, or the data does not match it."""


class ColumnTypeError(InputError):
    """The sample's column at position ``source`` must hold what ``wanted`` says, as it did at fitting."""

    source: int = -1
    # "text", "numbers", "integers", "categories", "datetimes", or "names": text in which no word means a gap
    wanted: str = ""

    @classmethod
    def of(cls, source: int, wanted: str, problem: str) -> ColumnTypeError:
        error = cls(f"{problem}. Give it its dtype from fitting.")
        error.source, error.wanted = int(source), wanted
        return error


class UnsupportedError(OnnxCtxError):
    """A step cannot be exported so that it gives the estimator's own answers."""

    def __init__(self, *args: object, path: str = "") -> None:
        super().__init__(*args, path=path)
        if witness := _witness.get():
            witness(self)


class VerificationError(OnnxCtxError):
    """The model and the estimator give different answers."""


@contextmanager
def watching_refusals(witness: Callable[[Exception], None] | None) -> Iterator[None]:
    """Tell ``witness`` of each UnsupportedError that this thread makes, even if other code then catches it."""
    token = _witness.set(witness)
    try:
        yield
    finally:
        _witness.reset(token)


def require(module: str, extra: str) -> Any:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise OnnxCtxError(
            f'{module} is needed here and cannot be imported. Install it with: pip install "onnxctx[{extra}]" '
            f'(from a checkout: pip install ".[{extra}]")'
        ) from error
