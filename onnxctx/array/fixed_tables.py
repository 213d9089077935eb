"""Lets ``np.take`` index a numpy array with a Value. numpy itself hands the call over only if the array is one."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np

from onnxctx.array.checks import require_all
from onnxctx.array.shapes import take
from onnxctx.array.value import Value
from onnxctx.errors import UnsupportedError

# np.take calls the array's method through `_wrapfunc`. Standing in for that leaves np.take itself the same object.
_numpy_names = vars(import_module("numpy._core.fromnumeric"))
_call_method: Any = _numpy_names.get("_wrapfunc")
_lock, _open_blocks = threading.Lock(), list[None]()


def _call_method_or_take(array: Any, method: str, *args: Any, **options: Any) -> Any:
    if method != "take" or not isinstance(args[0], Value):
        return _call_method(array, method, *args, **options)
    if options["out"] is not None or options["mode"] != "raise":
        raise UnsupportedError("np.take on a Value takes neither out nor mode. Clip or wrap the indices yourself.")
    indices, count = args[0], np.size(array, options["axis"])
    inside = (indices >= -count) & (indices < count)
    require_all(inside, "an index is outside its table")
    return take(array, np.where(inside, indices, 0), options["axis"])


@contextmanager
def take_accepting_values() -> Iterator[None]:
    """Inside the block, ``np.take`` accepts a Value as its indices. For all other calls it is unchanged."""
    with _lock:
        _open_blocks.append(None)
        _numpy_names["_wrapfunc"] = _call_method_or_take
    try:
        yield
    finally:
        with _lock:  # Exports may overlap in several threads, and the last one to end puts numpy's function back.
            _open_blocks.pop()
            _numpy_names["_wrapfunc"] = _call_method_or_take if _open_blocks else _call_method
