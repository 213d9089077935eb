"""Runs the exporters and components that people outside onnxctx write, and locates their mistakes."""

import inspect
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from onnxctx.array.fixed_tables import take_accepting_values
from onnxctx.errors import OnnxCtxError, UnsupportedError
from onnxctx.export import registry


@contextmanager
def as_an_authors_code(function: Callable[..., Any]) -> Iterator[None]:
    """Inside the block, ``np.take`` accepts Values, and an error names the last line that ran in the author's package.

    onnxctx's own exporters need neither, so an export that uses only those leaves numpy untouched.
    """
    plain = inspect.unwrap(getattr(function, "func", function))
    package = plain.__module__.partition(".")[0]
    if package in ("onnxctx", "onnxctx_adapters"):
        yield
        return
    try:
        with take_accepting_values():
            yield
    except Exception as error:
        ran = list(traceback.walk_tb(error.__traceback__))
        frames = [own for own in ran if own[0].f_globals.get("__name__", "").partition(".")[0] == package]
        code = frames[-1][0].f_code if frames else getattr(plain, "__code__", None)
        if code is None or (isinstance(error, OnnxCtxError) and error.path):  # A path means an inner step's error.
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
