"""``str.lower`` and accent stripping, without the host's locale."""

from __future__ import annotations

import unicodedata
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from onnxctx.array import Value, branch, lookup, op
from onnxctx.text.characters import Characters, as_points, as_text, points_with_forms
from onnxctx.text.strings import find_all, joined, matches, text_constant

_ASCII = Characters((0, 0x80))
_IDEOGRAPHS = Characters((0x20000, 0x2F800, 0x30000, 0x40000))
_BLOCK = 64  # characters that are tried at once, since folding leaves most blocks alone


@dataclass(frozen=True)
class Folding:
    """Lower case first; then NFKD, less the combining marks (``"unicode"``) or less all but ASCII (``"ascii"``)."""

    lowercase: bool = False
    accents: Literal["unicode", "ascii"] | None = None

    def __call__(self, text: str) -> str:
        text = text.lower() if self.lowercase else text
        if self.accents is None:
            return text
        text = unicodedata.normalize("NFKD", text)
        if self.accents == "ascii":
            return text.encode("ascii", "ignore").decode()
        if not any(map(unicodedata.combining, text)):
            return text
        return "".join(character for character in text if not unicodedata.combining(character))

    @property
    def plain(self) -> Characters:
        """The characters that ``fold_plain`` may be given."""
        return _tables(self).plain

    def passes_over(self, character: str) -> bool:
        """Whether the character is never changed, never made of another, and ends a word as a space does."""
        tables = _tables(self)
        made = any(character in folded for folded in tables.replacements.values())
        ends_word = not self.lowercase or f"AΣ{character}A".lower()[1] == "ς"
        return character in tables.unchanged and ends_word and not made

    def fold_plain(self, text: Value) -> Value:
        """One string in which nothing but ASCII capitals needs a change."""
        if not self.lowercase:
            return text
        return op.StringNormalizer(text, case_change_action="LOWER", is_case_sensitive=1, locale="C").declared([None])

    def fold(self, text: Value) -> Value:
        """Any one string. A run of characters that stay as they are travels as a single piece."""
        if self == Folding():
            return text
        if self.lowercase:
            text = branch(matches(text, "[^Σ]*"), lambda same: same, _with_small_sigmas, text)
        tables = _tables(self)
        pieces = find_all(text, f"{tables.unchanged}+|{tables.replaced}")  # what folds to nothing is left behind
        new = lookup(pieces, list(tables.replacements), text_constant(*tables.replacements.values()), "")
        return joined(op.Where(op.Equal(new, text_constant("")), pieces, new))


@dataclass(frozen=True)
class _Tables:
    replacements: dict[str, str]
    replaced: Characters
    unchanged: Characters
    plain: Characters


@cache
def _tables(folding: Folding) -> _Tables:
    everything = as_text(points_with_forms())
    blocks = (everything[start : start + _BLOCK] for start in range(0, len(everything), _BLOCK))
    # Under "ascii" whatever is not replaced is dropped, so only blocks that leave something need a closer look.
    suspects = "".join(block for block in blocks if folding(block) != ("" if folding.accents == "ascii" else block))
    changes = {character: folded for character in suspects if (folded := folding(character)) != character}
    replacements = {character: folded for character, folded in changes.items() if folded}
    unchanged = (_ASCII if folding.accents == "ascii" else ~Characters(())) - Characters.of(changes)
    plain = unchanged
    if folding.lowercase:
        # Some hosts fold all of Unicode even in the C locale, and may know letters that this interpreter does not.
        known = np.fromiter(map(str.isprintable, everything), bool, len(everything))
        plain = (unchanged - ~(Characters.of(points_with_forms()[known]) | _IDEOGRAPHS)) | _ASCII
    return _Tables(replacements, Characters.of(replacements), unchanged, plain)


def _with_small_sigmas(text: Value) -> Value:
    """Σ, the one letter whose lower case depends on its neighbours, is ς at the end of a word and σ elsewhere."""
    cased, ignored = sigma_neighbours()
    sigma = text_constant("Σ")
    parts = op.StringSplit(text, delimiter="Σ", outputs=2)[0].ravel()
    first, inner, last = parts[:1], parts[1:-1], parts[-1:]
    before = op.Concat(first, op.StringConcat(sigma, inner), axis=0)
    after = op.Concat(op.StringConcat(inner, sigma), last, axis=0)
    final = matches(before, f"(?s).*{cased}{ignored}*") & ~matches(after, f"(?s){ignored}*{cased}.*")
    small = op.Where(final, text_constant("ς"), text_constant("σ"))
    return joined(op.Concat(op.StringConcat(parts[:-1], small), last, axis=0))


@cache
def sigma_neighbours() -> tuple[Characters, Characters]:
    """The characters that count as letters beside Σ, and those that it looks past. Only ``lower`` itself can tell."""
    points = points_with_forms()[1:]  # NUL divides the trials

    def ends_word_after(first: str) -> Characters:
        trials = np.tile(as_points(f"{first}?Σ\0"), (len(points), 1))
        trials[:, 1] = points
        lowered = as_points(as_text(trials).lower())
        return Characters.of(points[lowered[np.flatnonzero(lowered == 0) - 1] == ord("ς")])

    cased = ends_word_after(" ")
    return cased, ends_word_after("A") - cased
