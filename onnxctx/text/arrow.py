"""Arrow's idea of case, white space and patterns, which pandas follows for its pyarrow-backed text columns."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, Literal

from onnxctx.errors import require
from onnxctx.text.characters import Characters, PatternError, as_text, matched_by, points_with_forms
from onnxctx.text.dialects import Dialect
from onnxctx.text.programs import AutomatonRegex, source_of

_KERNELS = {"strip": "utf8_trim_whitespace", "isascii": "string_is_ascii"}


def _compute(kernel: str, texts: list[str], **options: Any) -> list[Any]:
    pyarrow, compute = require("pyarrow", "cli"), require("pyarrow.compute", "cli")
    answers = getattr(compute, kernel)(pyarrow.array(texts, pyarrow.string()), **options)
    return list(answers.to_numpy(zero_copy_only=False).tolist())


ARROW = Dialect(lambda method, texts: _compute(_KERNELS.get(method, f"utf8_{re.sub('^is', 'is_', method)}"), texts))


@cache
def decomposed_differently(form: Literal["NFD", "NFKD"]) -> Characters:
    """The characters that only the newer of Arrow's and Python's Unicode versions decomposes or sorts as a mark."""
    trials = ["\u0345" + character for character in as_text(points_with_forms())]  # any other mark sorts before this
    answers = zip(trials, _compute("utf8_normalize", trials, form=form), strict=True)
    return Characters.of(trial[1] for trial, answer in answers if answer != unicodedata.normalize(form, trial))


@dataclass(frozen=True)
class ArrowRegex(AutomatonRegex):
    """A pattern as RE2 reads it. ``\\w``, ``\\d``, ``\\s`` and ``\\b`` know only ASCII."""

    def parsed(self) -> Any:
        if re.search(r"\[:\^?[a-z]+:\]|\{,", self.pattern.pattern):
            raise PatternError("pyarrow and Python read it differently")
        return super().parsed()

    def atom(self, operator: str, operand: Any, flags: int) -> Characters:
        if operator in ("LITERAL", "ANY") and not flags & re.IGNORECASE:
            return super().atom(operator, operand, flags)
        uncased = super().atom(operator, operand, flags & re.DOTALL | re.ASCII)
        if operator == "ANY":
            return uncased
        source = source_of(operator, operand, r"\x{{{:x}}}")
        return (uncased - Characters.of(_cased())) | _matched_among_cased(source, bool(flags & re.IGNORECASE))

    def word(self) -> Characters:
        return matched_by(r"\w", re.ASCII)


@cache
def _cased() -> list[str]:
    """ASCII, and the characters that have a case in either library. About the others, the two engines agree."""
    characters = list(as_text(points_with_forms()))
    forms = zip(characters, ARROW.ask("lower", characters), ARROW.ask("upper", characters), strict=True)
    return [c for c, lower, upper in forms if c.isascii() or not c == lower == upper == c.upper() == c.casefold()]


@lru_cache(maxsize=256)
def _matched_among_cased(source: str, ignore_case: bool) -> Characters:
    found = _compute("match_substring_regex", _cased(), pattern=source, ignore_case=ignore_case)
    return Characters.of(character for character, matched in zip(_cased(), found, strict=True) if matched)
