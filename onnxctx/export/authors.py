"""Runs the exporters and components that people outside onnxctx write, and locates their mistakes."""

import inspect
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from onnxctx.errors import OnnxCtxError, UnsupportedError
from onnxctx.export import registry


@contextmanager
def locating_mistakes(function: Callable[..., Any]) -> Iterator[None]:
    """An error inside the block names the last line that ran in the package which ``function`` comes from."""
    try:
        yield
    except Exception as error:
        plain = inspect.unwrap(getattr(function, "func", function))
        package = plain.__module__.partition(".")[0]
        ran = list(traceback.walk_tb(error.__traceback__))
        frames = [own for own in ran if own[0].f_globals.get("__name__", "").partition(".")[0] == package]
        code = frames[-1][0].f_code if frames else getattr(plain, "__code__", None)
        # An error with a path belongs to an inner step.
        if (
            code is None
            or package in ("onnxctx", "onnxctx_adapters")
            or (isinstance(error, OnnxCtxError) and error.path)
        ):
            raise
        place = f"{code.co_filename}:{frames[-1][1] if frames else code.co_firstlineno}"
        if not isinstance(error, OnnxCtxError):
            raise UnsupportedError(f"its exporter failed at {place} with {type(error).__name__}: {error}") from error
        if not frames or frames[-1] != ran[-1]:  # An error that the author raises on purpose needs no place.
            error.args = (f"{error.args[0]} (at {place})",)
        raise


def place_of_exporter(estimator: Any, method: str) -> str | None:
    """The file and the line of the exporter that serves this method, unless it is one of onnxctx's own."""
    key = registry.find_key(type(estimator), method)
    code = None if key is None or registry.is_built_in(key) else getattr(registry.EXPORTERS[key], "__code__", None)
    return code and f"{code.co_filename}:{code.co_firstlineno}"
