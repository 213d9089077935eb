"""The errors that onnxctx raises. Each says where, what, and what to do."""

from __future__ import annotations

import importlib
from typing import Any


class OnnxCtxError(Exception):
    """The base of every onnxctx error. ``path`` is the pipeline step at fault, where there is one."""

    path: str = ""

    def __str__(self) -> str:
        message = super().__str__()
        return f"{self.path}: {message}" if self.path else message


class GraphError(OnnxCtxError, ValueError):
    """The call would make an invalid ONNX model, or a file does not hold a valid one."""


class InputError(OnnxCtxError, ValueError):
    """The estimator is not fitted, or the data does not match it."""


class UnsupportedError(OnnxCtxError):
    """A step cannot be exported so that it gives the estimator's own answers."""


class VerificationError(OnnxCtxError):
    """The model and the estimator give different answers."""


def require(module: str, extra: str) -> Any:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise OnnxCtxError(
            f'{module} is needed here and cannot be imported. Install it with: pip install "onnxctx[{extra}]" '
            f'(from a checkout: pip install ".[{extra}]")'
        ) from error
