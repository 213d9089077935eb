"""The table of what library functions and methods do when they are given stand-ins.

Traced code calls these in place of the originals. No module is patched.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import lru_cache, reduce
from typing import Any

from onnxctx.array.value import F, registers

# Functions and classes, by the name that users import each from.
REPLACEMENTS: dict[str, Callable[..., Any]] = {}
# Methods of real objects, by the name of the class and of the method. Each takes the object first.
METHOD_REPLACEMENTS: dict[tuple[str, str], Callable[..., Any]] = {}


def replaces(*names: str) -> Callable[[F], F]:
    return registers(REPLACEMENTS, *names)


def replaces_method(cls: str, *names: str) -> Callable[[F], F]:
    return registers(METHOD_REPLACEMENTS, *((cls, name) for name in names))


def always(function: F) -> F:
    """Mark a replacement as one that also runs when no argument is a stand-in."""
    vars(function)["always"] = True
    return function


def _member(owner: Any, name: str) -> Any:
    return getattr(owner, "__dict__", {}).get(name)


def _resolved(path: str) -> Any:
    """The object of that name, or None if its module is not loaded."""
    parts = path.split(".")
    for cut in range(len(parts) - 1, 0, -1):
        if module := sys.modules.get(".".join(parts[:cut])):
            return reduce(_member, parts[cut:], module)
    return None


@lru_cache(maxsize=1)
def _by_identity(modules: int, entries: int) -> dict[Any, Callable[..., Any]]:
    """The arguments only make the cache miss, since the code may import more as it runs."""
    functions: dict[Any, Any] = {id(_resolved(path)): found for path, found in REPLACEMENTS.items()}
    methods = {(id(_resolved(path)), name): found for (path, name), found in METHOD_REPLACEMENTS.items()}
    return {key: found for key, found in functions.items() if key != id(None)} | methods


def _table() -> dict[Any, Callable[..., Any]]:
    return _by_identity(len(sys.modules), len(REPLACEMENTS) + len(METHOD_REPLACEMENTS))


def replacement_of(function: Any) -> Callable[..., Any] | None:
    return _table().get(id(function))


def method_replacement_of(cls: type, name: str) -> Callable[..., Any] | None:
    """That of the class which defines the method, or of a subclass that inherits it."""
    table = _table()
    for base in cls.__mro__:
        if (found := table.get((id(base), name))) or name in vars(base):
            return found
    return None
