"""Unique names, ML.NET's way: ``x``, ``x0``, ``x1``, and so on."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from string import digits

from onnxctx.errors import GraphError

_LONGEST_SUFFIX = 18


class Names:
    """The names that are taken. A run such as ``x0`` to ``x9999`` is kept as its length, so it costs no memory."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._listed = dict.fromkeys(taken, 0)  # one that ends in a digit starts no run, and maps to its next suffix
        self._runs: dict[str, int] = {}
        self._released: dict[str, int] = {}  # each with the length of its run

    def __contains__(self, name: str) -> bool:
        if name in self._listed:
            return True
        prefix = name.rstrip(digits)
        suffix, length = name[len(prefix) :], self._runs.get(prefix) or self._released.get(prefix)
        if not length or not 0 < len(suffix) <= _LONGEST_SUFFIX or name in self._released:
            return False
        return int(suffix) < length and str(int(suffix)) == suffix

    def add(self, name: str) -> None:
        self._listed.setdefault(name, 0)

    def take(self, prefix: str) -> str:
        """Reserve and return the first free name that starts with ``prefix``, in constant time."""
        try:
            suffix = self._runs[prefix]
        except (KeyError, TypeError):
            if checked_name(prefix) not in self:
                self._listed[prefix] = 0
                return prefix
            if prefix[-1] in digits:
                return self._take_listed(prefix)
            suffix = self._released.get(prefix, 0)
        while (name := f"{prefix}{suffix}") in self._listed:
            suffix += 1
        self._runs[prefix] = suffix + 1
        return name

    def _take_listed(self, prefix: str) -> str:
        suffix = self._listed.get(prefix, 0)
        while (name := f"{prefix}{suffix}") in self:
            suffix += 1
        self._listed[prefix], self._listed[name] = suffix + 1, 0
        return name

    def release(self, name: str) -> None:
        self._listed.pop(name, None)
        if name in self._runs or name in self:  # it starts a run, or lies in one
            self._released[name] = self._runs.pop(name, 0)

    @contextmanager
    def undone_on_error(self) -> Iterator[None]:
        """Free what the block took, if it fails."""
        before = dict(self._listed), dict(self._runs), dict(self._released)
        try:
            yield
        except BaseException:
            self._listed, self._runs, self._released = before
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
