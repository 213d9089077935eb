"""Unique names, ML.NET's way: ``x``, ``x0``, ``x1``, and so on."""

from __future__ import annotations

from typing import TypeAlias

from onnxctx.errors import GraphError

# The names taken so far. Each maps to the next suffix to try, so a fresh name costs constant time.
Names: TypeAlias = dict[str, int]


def take(names: Names, prefix: str) -> str:
    """Reserve and return the first free name that starts with ``prefix``."""
    suffix = names.get(prefix) if isinstance(prefix, str) else None
    if suffix is None:
        names[checked_name(prefix)] = 0
        return prefix
    while (name := f"{prefix}{suffix}") in names:
        suffix += 1
    names[prefix] = suffix + 1
    names[name] = 0
    return name


def checked_name(name: object) -> str:
    """Return ``name`` if ONNX can store it."""
    if not isinstance(name, str) or not name:
        raise GraphError(f"a name must be a non-empty str, not {name!r}.")
    if not name.isascii():
        utf8(name)
    return name


def utf8(text: object) -> bytes:
    """Encode text as ONNX stores it."""
    if isinstance(text, bytes):
        return bytes(text)
    if not isinstance(text, str):
        raise GraphError(f"expected text, not {text!r}.")
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise GraphError(f"{text!r} holds a lone surrogate, which UTF-8 cannot store. Replace it.") from None
