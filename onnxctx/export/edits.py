"""A step may change its input in place. The later steps that are handed the same object then see the change."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from onnxctx.errors import UnsupportedError
from onnxctx.export.frame import Frame


class Edits:
    """The changes that steps have made to their input Frames. They last until the enclosing step ends."""

    def __init__(self) -> None:
        self._after: dict[int, Frame | UnsupportedError] = {}  # by the Frame's id; an error if the change is not known
        self._by_answer: dict[Hashable, Frame | UnsupportedError] = {}
        self._in_use: set[int] = set()

    @staticmethod
    def of(x: Frame) -> Edits:
        edits: Edits = x.ctx.attachments.get(Edits) or x.ctx.attachments.setdefault(Edits, Edits())
        return edits

    def note(self, x: Frame, after: Frame | UnsupportedError) -> None:
        self._after[id(x)] = after

    def current(self, x: Frame) -> Frame:
        """``x`` as earlier steps have left it."""
        while (after := self._after.get(id(x))) is not None:
            if isinstance(after, UnsupportedError):
                raise UnsupportedError(f"an earlier step changes this one's input in place, and {after}")
            x = after
        return x

    @contextmanager
    def answering(self, key: Hashable, given: Frame, x: Frame) -> Iterator[None]:
        """Wrap one call, whose input ``given`` is now ``x``. A repeated call makes its change again."""
        outermost = id(given) not in self._in_use
        self._in_use |= {id(given), id(x)}
        try:
            yield
            if (after := self._after.get(id(x)) or self._by_answer.get(key)) is not None:
                self._after[id(x)] = self._by_answer[key] = after
        finally:
            edited: object = given
            while outermost and edited is not None:
                self._in_use.discard(id(edited))
                edited = self._after.pop(id(edited), None)
