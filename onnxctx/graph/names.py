"""Unique names, ML.NET's way: ``x``, ``x0``, ``x1``, and so on."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from string import digits
from typing import Any

from onnxctx.errors import GraphError

_TWO_DIGITS = [f"{n:02}" for n in reversed(range(100))]


def _numbered(prefix: str, start: int) -> list[str]:
    """A batch of the names ``x0``, ``x1`` and so on, last first. Joining strings is quicker than formatting numbers."""
    if start < 100:
        return [f"{prefix}{number}" for number in reversed(range(start, start + 5))]
    head = f"{prefix}{start // 100}"
    return [head + tail for tail in _TWO_DIGITS]


class Names:
    """The names that are taken.

    A name's stem is the name without its last digits. As long as a prefix is the only name of its stem that anybody has
    used or asked about, its numbered names cannot clash. So until then they are only counted, which is quicker.
    """

    def __init__(self, taken: Iterable[str] = (), released: Iterable[str] = ()) -> None:
        self.released = set(released)  # names that have been freed, although somebody may still hold them
        self._taken = dict.fromkeys(taken)
        self._ready: dict[str, list[str]] = {}  # for each prefix that is itself taken, the names to give out next
        self._next: dict[str, int] = {}  # for each such prefix, the number that follows those names
        self._only_name: dict[str, str | None] = {}  # for each stem, or None once its names are all recorded
        for name in self._taken:
            self._meet(name)

    def __contains__(self, name: str) -> bool:
        self._meet(name)
        return name in self._taken

    def __reduce__(self) -> tuple[Any, ...]:
        self._record_all()
        return Names, (list(self._taken), self.released)

    def add(self, name: str) -> None:
        self._meet(name)
        self._taken[name] = None

    def take(self, prefix: str) -> str:
        """Reserve and return the first free name that starts with ``prefix``, in constant time."""
        try:
            if ready := self._ready[prefix]:
                return ready.pop()
        except (KeyError, TypeError):
            if checked_name(prefix) not in self:
                self._taken[prefix] = None
                return prefix
        number = self._next.get(prefix, 0)
        if self._only_name[prefix.rstrip(digits)]:
            ready = _numbered(prefix, number)
            self._next[prefix], self._ready[prefix] = number + len(ready), ready
            return ready.pop()
        while (name := f"{prefix}{number}") in self._taken:
            number += 1
        self._next[prefix], self._ready[prefix], self._taken[name] = number + 1, [], None
        return name

    def release(self, name: str) -> None:
        self._record(name)
        self.released.add(name)
        self._taken.pop(name, None)
        self._ready.pop(name, None)
        self._next.pop(name, None)

    @contextmanager
    def undone_on_error(self) -> Iterator[None]:
        """Free what the block took, if it fails."""
        self._record_all()
        before = len(self._taken)
        try:
            yield
        except BaseException:
            while len(self._taken) > before:
                self._taken.popitem()
            self._ready.clear()
            self._next.clear()
            raise

    def _meet(self, name: str) -> None:
        """Note that a name is used or asked about. It might be among the counted names of its stem."""
        if self._only_name.setdefault(name.rstrip(digits), name) != name:
            self._record(name)

    def _record(self, name: str) -> None:
        """Record the names of this name's stem that were only counted, and each later one."""
        stem = name.rstrip(digits)
        if (prefix := self._only_name.get(stem)) and prefix in self._next:
            given = self._next[prefix] - len(self._ready[prefix])
            self._taken.update({f"{prefix}{number}": None for number in range(given)})
            self._next[prefix], self._ready[prefix] = given, []
        self._only_name[stem] = None

    def _record_all(self) -> None:
        for prefix in self._next:
            self._record(prefix)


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


def text_or_bytes(data: bytes) -> str | bytes:
    """Decode what ONNX stores as a string. Bytes that are not UTF-8 stay bytes."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data


def step_of(node_name: str) -> str:
    """The path of the step that wrote a node, from the scopes in its name."""
    return node_name.rpartition("/")[0].replace("/", " > ")
