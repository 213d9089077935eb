"""Unique names, ML.NET's way: ``x``, ``x0``, ``x1``, and so on."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, count, filterfalse, repeat
from operator import concat
from typing import Any

from onnxctx.errors import GraphError

_BELOW_100, _TWO_DIGITS = [str(n) for n in range(100)], [f"{n:02}" for n in range(100)]


def _numbered(prefix: str) -> Iterator[Any]:
    """``x0``, ``x1`` and so on. Joining two strings takes a third of the time that formatting a number does."""
    later = (map(concat, repeat(f"{prefix}{hundreds}"), _TWO_DIGITS) for hundreds in count(1))
    return chain.from_iterable(chain([map(concat, repeat(prefix), _BELOW_100)], later))


class Names:
    """The names that are taken."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = dict.fromkeys(taken)
        self._free: dict[str, Iterator[str]] = {}  # for each prefix that is itself taken

    def __contains__(self, name: str) -> bool:
        return name in self._taken

    def __reduce__(self) -> tuple[Any, ...]:
        return Names, (list(self._taken),)

    def add(self, name: str) -> None:
        self._taken[name] = None

    def take(self, prefix: str) -> str:
        """Reserve and return the first free name that starts with ``prefix``, in constant time."""
        try:
            name = next(self._free[prefix])
        except (KeyError, TypeError, StopIteration):  # an interrupt can stop an iterator for good
            name = checked_name(prefix)
            if name in self._taken:
                self._free[prefix] = filterfalse(self._taken.__contains__, _numbered(prefix))
                name = next(self._free[prefix])
        self._taken[name] = None
        return name

    def release(self, name: str) -> None:
        self._taken.pop(name, None)
        self._free.pop(name, None)

    @contextmanager
    def undone_on_error(self) -> Iterator[None]:
        """Free what the block took, if it fails."""
        before = len(self._taken)
        try:
            yield
        except BaseException:
            while len(self._taken) > before:
                self._taken.popitem()
            self._free.clear()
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


def step_of(node_name: str) -> str:
    """The path of the step that wrote a node, from the scopes in its name."""
    return node_name.rpartition("/")[0].replace("/", " > ")
