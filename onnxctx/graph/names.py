"""Unique names, ML.NET's way: ``x``, ``x0``, ``x1``, and so on."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from onnxctx.errors import GraphError


class Names:
    """The names that are taken."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = dict.fromkeys(taken)
        self._next_suffix: dict[str, int] = {}  # for each prefix that is itself taken

    def __contains__(self, name: str) -> bool:
        return name in self._taken

    def add(self, name: str) -> None:
        self._taken[name] = None

    def take(self, prefix: str) -> str:
        """Reserve and return the first free name that starts with ``prefix``, in constant time."""
        taken = self._taken
        try:
            suffix = self._next_suffix[prefix]
        except (KeyError, TypeError):
            if checked_name(prefix) not in taken:
                taken[prefix] = None
                return prefix
            suffix = 0
        while (name := f"{prefix}{suffix}") in taken:
            suffix += 1
        taken[name] = None
        self._next_suffix[prefix] = suffix + 1
        return name

    def release(self, name: str) -> None:
        self._taken.pop(name, None)
        self._next_suffix.pop(name, None)

    @contextmanager
    def undone_on_error(self) -> Iterator[None]:
        """Free what the block took, if it fails."""
        count = len(self._taken)
        try:
            yield
        except BaseException:
            while len(self._taken) > count:
                self._taken.popitem()
            self._next_suffix.clear()
            raise


def checked_name(name: object) -> str:
    """Return ``name`` if ONNX can store it."""
    if not isinstance(name, str) or not name:
        raise GraphError(f"a name must be a non-empty str, not {name!r}.")
    if not name.isascii():
        utf8(name)
    return name


def checked_text(text: object) -> str:
    """Return ``text``, which may be empty, if ONNX can store it."""
    if not isinstance(text, str):
        raise GraphError(f"expected a str, not {text!r}.")
    utf8(text)
    return text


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
