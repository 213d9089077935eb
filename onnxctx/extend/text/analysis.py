"""How a text becomes terms: words or characters, and their n-grams."""

from __future__ import annotations

import re
import string
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from onnxctx.array import Value, lookup, op
from onnxctx.errors import UnsupportedError
from onnxctx.extend.text.counting import Terms
from onnxctx.extend.text.documents import Documents
from onnxctx.text import accents
from onnxctx.text.case import change_case
from onnxctx.text.characters import Characters, PatternError, as_text, points_with_forms
from onnxctx.text.folding import Folding
from onnxctx.text.patterns import Scanner, translate
from onnxctx.text.points import following, previous
from onnxctx.text.strings import characters_of, find_all, matches, text_constant

LONGEST_NGRAM = 64
# The candidates for separating documents, best first. The first is white space that texts rarely hold.
_SEPARATORS = "\x1e\x1f\x1d\x1c\f\v\r\n\t" + string.punctuation + " "


@dataclass(frozen=True)
class Analyzer:
    """Describes how a text becomes terms.

    The text is folded (to lower case, or without accents) and cut into words or characters. Each run of ``shortest`` to
    ``longest`` adjacent units is a term.
    """

    unit: Literal["word", "char", "char_wb"]
    folding: Folding
    shortest: int = 1
    longest: int = 1
    pattern: re.Pattern[str] = re.compile(r"\S+")  # It finds the words.
    stop_words: frozenset[str] = frozenset()

    def _check(self, texts: Value) -> None:
        texts.ctx.check_opset_version(20, "text")
        if not 1 <= self.shortest <= self.longest <= LONGEST_NGRAM:
            raise UnsupportedError(
                f"n-grams run from 1 to {LONGEST_NGRAM} units, not from {self.shortest} to {self.longest}. "
                "Fit with a range within that."
            )

    def terms(self, texts: Value) -> Terms:
        """The terms of a vector of texts."""
        self._check(texts)
        if self.unit == "word":
            return self._words(texts)
        documents = Documents.of(texts, self.folding, _SEPARATORS[0])
        return self._characters(documents) if self.unit == "char" else self._characters_within_words(documents)

    def _scanner(self) -> tuple[Scanner, str]:
        try:
            scanner = translate(self.pattern)
            for separator in _SEPARATORS:
                if separator not in scanner.seen and self.folding.passes_over(separator):
                    return scanner, separator
            raise PatternError("it leaves no character that always divides tokens")
        except PatternError as reason:
            raise UnsupportedError(
                f"the token_pattern {self.pattern.pattern!r} cannot be exported, because {reason}. "
                r"Write it with character classes, repeats, alternatives and \b."
            ) from None

    def _words(self, texts: Value) -> Terms:
        scanner, separator = self._scanner()
        documents = Documents.of(texts, self.folding, separator)
        words = find_all(documents.text, f"{scanner.find}|{Characters.of(separator)}")
        rows = documents.rows(op.Equal(words, text_constant(separator)))
        wanted = matches(words, scanner.keep) if scanner.keep else None
        return self._word_ngrams(Terms(words, rows, wanted, self.stop_words | {separator}))

    def of_tokens(self, words: Value, rows: Value) -> Terms:
        """The terms of words that were found in some other way, given in order with their rows."""
        self._check(words)
        return self._word_ngrams(Terms(words, rows, None, self.stop_words))

    def _word_ngrams(self, terms: Terms) -> Terms:
        if self.longest == 1:
            return terms
        kept = terms.kept()
        words, rows = terms.texts[kept], terms.rows[kept]
        grams = _ngrams(words, op.StringConcat(text_constant(" "), words), rows, rows, self.longest)
        return _together(list(grams)[self.shortest - 1 :])

    def _characters(self, documents: Documents) -> Terms:
        """Character n-grams. A run of two or more white-space characters becomes one space."""
        units, blank, rows = _classified(documents, documents.text)
        inside = rows == previous(rows, 0)  # This is false only for the separators that end documents.
        blank = blank & inside
        units = op.Where(blank & following(blank, False), text_constant(" "), units)
        kept = inside & ~(blank & previous(blank, False))
        units, rows = units[kept], rows[kept]
        return _together(list(_ngrams(units, units, rows, rows, self.longest))[self.shortest - 1 :])

    def _characters_within_words(self, documents: Documents) -> Terms:
        """Character n-grams within words, each padded with spaces.

        A word that is too short for any is a term itself.
        """
        space = text_constant(" ")
        units, blank, rows = _classified(documents, op.StringConcat(op.StringConcat(space, documents.text), space))
        letter = ~blank
        # Each character has two places: for itself or the space that closes a word, and for the space that opens one.
        places = op.NonZero(
            np.stack([letter | previous(letter, False), blank & following(letter, False)], axis=1).ravel()
        )[0]
        positions, opens = op.Div(places, 2), op.Mod(places, 2)
        units, words = op.GatherElements(op.Where(blank, space, units), positions), opens.cumsum()
        rows = op.GatherElements(rows, positions - 1 + opens)  # A closing space may be a separator, in the next row.
        parts = list(_ngrams(units, units, rows, words, self.longest))
        edge = op.GatherElements(blank, positions)
        for size in range(3, self.shortest):
            part = parts[size - 1]
            parts.append(Terms(part.texts, part.rows, part.kept() & edge[: 1 - size] & edge[size - 1 :]))
        return _together(parts[self.shortest - 1 :])


def folded_one_by_one(texts: Value, folding: Folding) -> Value:
    """Each text folded by itself, for code that takes one document at a time."""
    texts = change_case(texts, "lower") if folding.lowercase else texts
    if folding.accents is None:
        return texts
    strip = accents.only_ascii if folding.accents == "ascii" else accents.without_marks
    return strip(accents.decompose(texts, "NFKD"))


@cache
def _white_space() -> list[str]:
    return re.findall(r"\s", as_text(points_with_forms()))


def _classified(documents: Documents, text: Value) -> tuple[Value, Value, Value]:
    """The characters of the text, which of them are white space, and their rows."""
    units, spaces = characters_of(text), _white_space()
    kinds = lookup(units, spaces, [1 + (space == documents.separator) for space in spaces], 0)
    return units, kinds > 0, documents.rows(kinds > 1)


def _ngrams(units: Value, endings: Value, rows: Value, groups: Value, longest: int) -> Iterator[Terms]:
    """The n-grams of each size in turn. ``endings`` are the units as they are appended. None spans two groups."""
    yield Terms(units, rows)
    for extra in range(1, longest):
        units = op.StringConcat(units[:-1], endings[extra:])
        yield Terms(units, rows[:-extra], groups[:-extra] == groups[extra:])


def _together(parts: Sequence[Terms]) -> Terms:
    if len(parts) == 1:
        return parts[0]
    vectors = zip(*((part.texts, part.rows, part.kept()) for part in parts), strict=True)
    texts, rows, kept = (op.Concat(*same, axis=0) for same in vectors)
    return Terms(texts, rows, kept)
