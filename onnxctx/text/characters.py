"""Sets of characters, as this interpreter sees them, spelled for RE2. RE2's own ``\\w`` and ``\\s`` are ASCII."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from onnxctx.graph.types import Array

END = 0x110000
SURROGATES = range(0xD800, 0xE000)


class PatternError(Exception):
    """Why a pattern has no form of some kind. The caller tries another, or refuses and quotes this reason."""


def as_text(points: Array) -> str:
    return points.astype("<u4", copy=False).tobytes().decode("utf-32-le", "surrogatepass")


def as_points(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


@cache
def points_with_forms() -> Array:
    """Where Unicode keeps all that has a case or a decomposition, or that case ignores. Elsewhere lie ideographs."""
    spans = (0, SURROGATES.start), (SURROGATES.stop, 0x20000), (0x2F800, 0x30000), (0xE0000, 0xE1000)
    return np.concatenate([np.arange(start, stop, dtype="<u4") for start, stop in spans])


@dataclass(frozen=True)
class Characters:
    """A set of code points. Its ranges start at the even ``edges`` and stop before the odd ones."""

    edges: tuple[int, ...]

    @staticmethod
    def of(members: Iterable[str] | Array) -> Characters:
        """An array must hold distinct code points."""
        points = members if isinstance(members, np.ndarray) else as_points("".join(set(members)))
        return Characters(tuple(np.setxor1d(points, points + 1, assume_unique=True).tolist()))

    @staticmethod
    def from_pieces(starts: Array, inside: Array) -> Characters:
        """The pieces that are ``inside``. Each runs from its own start to the next one's."""
        changes = np.diff(inside, prepend=False, append=False)
        return Characters(tuple(np.append(starts, END)[changes].tolist()))

    def holds(self, points: Array) -> Array:
        return np.asarray(np.searchsorted(self.edges, points, "right") % 2 == 1)

    def __contains__(self, character: str) -> bool:
        return bool(self.holds(as_points(character))[0])

    def __invert__(self) -> Characters:
        return Characters(tuple(sorted({0, END}.symmetric_difference(self.edges))))

    def __or__(self, other: Characters) -> Characters:
        starts = piece_starts([self, other])
        return Characters.from_pieces(starts, self.holds(starts) | other.holds(starts))

    def __sub__(self, other: Characters) -> Characters:
        return ~(~self | other)

    def __str__(self) -> str:
        return _as_class(self)


def piece_starts(sets: Iterable[Characters]) -> Array:
    """Cuts the code points into runs, none of which any of the sets divides."""
    return np.array(sorted({0}.union(*(members.edges for members in sets)) - {END}))


@lru_cache(maxsize=256)
def _as_class(members: Characters) -> str:
    edges = (members - Characters((SURROGATES.start, SURROGATES.stop))).edges
    spans = [
        _literal(start) if start + 1 == stop else f"{_literal(start)}-{_literal(stop - 1)}"
        for start, stop in zip(edges[::2], edges[1::2], strict=True)
    ]
    return f"[{''.join(spans)}]" if spans else r"[^\x00-\x{10ffff}]"


def _literal(point: int) -> str:
    return chr(point) if point > 0x7F or chr(point).isalnum() else rf"\x{point:02x}"


@lru_cache(maxsize=256)
def matched_by(atom: str, flags: int = 0) -> Characters:
    """The characters that a Python pattern for a single character matches."""
    runs = re.finditer(f"{atom}+", as_text(np.arange(END, dtype="<u4")), flags)
    return Characters(tuple(edge for run in runs for edge in run.span()))
