"""Rust's idea of case, white space and patterns, which polars follows."""

from __future__ import annotations

import re
import sys
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from onnxctx.text.characters import Characters, PatternError
from onnxctx.text.dialects import Dialect, characters_where
from onnxctx.text.programs import AutomatonRegex, source_of

_METHODS = {"lower": "to_lowercase", "upper": "to_uppercase", "title": "to_titlecase", "strip": "strip_chars"}
# Operations on classes, nested classes and the edges of words, which Python reads as plain characters.
_OWN_SYNTAX = re.compile(r"&&|--|~~|\[[^]]*\[|\\[<>]|\\b\{|\{,")


def _strings(texts: list[str]) -> Any:
    return sys.modules["polars"].Series(texts, dtype=str).str


RUST = Dialect(lambda method, texts: getattr(_strings(texts), _METHODS[method])().to_list())


@dataclass(frozen=True)
class RustRegex(AutomatonRegex):
    """A pattern as Rust's regex reads it. Its ``\\w`` includes marks."""

    def parsed(self) -> Any:
        if _OWN_SYNTAX.search(re.sub(r"\\[][\\&~-]", "", self.pattern.pattern)):
            raise PatternError("polars and Python read it differently")
        return super().parsed()

    def atom(self, operator: str, operand: Any, flags: int) -> Characters:
        if operator == "ANY" or (operator != "IN" and not flags & re.IGNORECASE):
            return super().atom(operator, operand, flags)
        return _matched_by("(?i)" * bool(flags & re.IGNORECASE) + source_of(operator, operand, r"\x{{{:x}}}"))

    def word(self) -> Characters:
        return _matched_by(r"\w")


@lru_cache(maxsize=256)
def _matched_by(source: str) -> Characters:
    return characters_where(lambda characters: _strings(characters).contains(source).to_numpy())
