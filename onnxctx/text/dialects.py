"""Whose idea of letters, case and white space to follow. Each library is asked itself, character by character."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from onnxctx.text.characters import END, SURROGATES, Characters, as_text, points_with_forms


@dataclass(frozen=True)
class Dialect:
    """``ask(method, texts)`` gives what the library's form of that ``str`` method makes of each text."""

    ask: Callable[[str, list[str]], list[Any]]

    @cache  # noqa: B019  (the few dialects live as long as the process)
    def members(self, method: str, before: str = "", after: str = "") -> Characters:
        """The characters for which a test such as ``isalpha`` holds, between these neighbours."""
        return characters_where(lambda characters: self.ask(method, [before + c + after for c in characters]))

    @cache  # noqa: B019
    def white_space(self) -> Characters:
        characters = list(as_text(points_with_forms()))
        return Characters.of(c for c, rest in zip(characters, self.ask("strip", characters), strict=True) if not rest)


def characters_where(test: Callable[[list[str]], Any]) -> Characters:
    """The characters that pass a library's test, which is given many at once."""
    # Nothing is assigned in planes 4 to 13, and planes 15 and 16 are private. They are all like the last code point.
    spans = (0, SURROGATES.start), (SURROGATES.stop, 0x40001), (0xE0000, 0xE1001), (END - 1, END)
    points = np.concatenate([np.arange(start, stop) for start, stop in spans])
    return Characters.from_pieces(points, np.array(test(list(as_text(points))), dtype=bool))


PYTHON = Dialect(lambda method, texts: list(map(getattr(str, method), texts)))
