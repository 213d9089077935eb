"""Unique names, ML.NET's way: ``x``, ``x0``, ``x1``, and so on."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, compress, count, islice, repeat
from operator import concat
from string import digits
from typing import Any

from onnxctx.errors import GraphError

_BELOW_100, _TWO_DIGITS = [str(n) for n in range(100)], [f"{n:02}" for n in range(100)]


def _numbered(prefix: str) -> Iterator[Any]:
    """``x0``, ``x1`` and so on. Joining two strings takes a third of the time that formatting a number does."""
    later = (map(concat, repeat(f"{prefix}{hundreds}"), _TWO_DIGITS) for hundreds in count(1))
    return chain.from_iterable(chain([map(concat, repeat(prefix), _BELOW_100)], later))


def _recording(prefix: str, taken: dict[str, None]) -> Iterator[str]:
    """The numbered names that are free. Each is recorded as taken when it is given out."""
    for name in _numbered(prefix):
        if name not in taken:
            taken[name] = None
            yield name


class Names:
    """The names that are taken.

    A name's stem is the name without its last digits. As long as nobody else uses or asks about the numbered names of
    a stem, they cannot clash. So until then they are only counted, which is quicker than recording each one.
    """

    def __init__(self, taken: Iterable[str] = (), released: Iterable[str] = ()) -> None:
        self.released = set(released)  # names that have been freed, although somebody may still hold them
        self._taken = dict.fromkeys(taken)
        self._free: dict[str, Iterator[str]] = {}  # for each prefix that is itself taken
        self._counters: dict[str, Iterator[int]] = {}  # for each stem whose names are only counted
        self._recorded_stems = {name.rstrip(digits) for name in self._taken if name[-1:] in digits}

    def __contains__(self, name: str) -> bool:
        self._record_around(name)
        return name in self._taken

    def __reduce__(self) -> tuple[Any, ...]:
        self._record_all()
        return Names, (list(self._taken), self.released)

    def add(self, name: str) -> None:
        self._record_around(name)
        self._taken[name] = None

    def take(self, prefix: str) -> str:
        """Reserve and return the first free name that starts with ``prefix``, in constant time."""
        try:
            return next(self._free[prefix])
        except (KeyError, TypeError, StopIteration):  # an interrupt can stop an iterator for good
            checked_name(prefix)
        if prefix not in self:
            self._taken[prefix] = None
            return prefix
        if prefix in self._counters:
            self._record(prefix)
        if prefix.rstrip(digits) in self._recorded_stems:
            self._free[prefix] = _recording(prefix, self._taken)
        else:
            self._counters[prefix] = counter = count(1)  # it passes every name, and moves on by one for each
            self._free[prefix] = compress(_numbered(prefix), counter)
        return next(self._free[prefix])

    def release(self, name: str) -> None:
        self._record(name.rstrip(digits))
        self.released.add(name)
        self._taken.pop(name, None)
        self._free.pop(name, None)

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
            self._free.clear()
            self._counters.clear()
            raise

    def _record_around(self, name: str) -> None:
        """Record the names that this one might be among."""
        if name[-1:] in digits:
            self._record(name.rstrip(digits))

    def _record(self, stem: str) -> None:
        """Record the names of this stem that were only counted, and each later one."""
        self._recorded_stems.add(stem)
        if counter := self._counters.pop(stem, None):
            self._taken.update(dict.fromkeys(islice(_numbered(stem), next(counter) - 1)))
            del self._free[stem]

    def _record_all(self) -> None:
        for stem in list(self._counters):
            self._record(stem)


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
