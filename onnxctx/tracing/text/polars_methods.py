"""polars' ``.str`` and ``.list``, and its casts from text, on a column of Values.

Each method gives a Value, RaggedLists, or a Value and the rows in which it is not null. The caller deals with null
inputs. Every public method is the operation for the node of that name in an expression's JSON.
"""

from __future__ import annotations

import re
import sys
from dataclasses import dataclass
from typing import Any

from onnxctx.array import Value
from onnxctx.text import editing, lists, parsing, searching
from onnxctx.text.case import change_case
from onnxctx.text.lists import RaggedLists
from onnxctx.text.programs import Regex
from onnxctx.text.rust import RUST, RustRegex
from onnxctx.text.strings import matches
from onnxctx.text.structure import has_empty_matches_that_matter
from onnxctx.tracing.engine.paths import raise_where
from onnxctx.tracing.engine.symbolic import refuse
from onnxctx.tracing.text.methods import StrMethods

_REFERENCE = re.compile(r"\$(\$|\{\w+\}|\w+)", re.ASCII)
_FLOAT = r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|(?i:inf|infinity|nan))"


def _regex(pattern: str) -> RustRegex:
    return RustRegex(re.compile(pattern))


def _template(pattern: re.Pattern[str], value: str) -> tuple[str | int, ...]:
    """A replacement as texts and numbers of groups. A group that the pattern lacks is empty."""
    parts: list[str | int] = []
    for position, part in enumerate(_REFERENCE.split(value)):
        name = part.strip("{}")
        group = int(name) if name.isdecimal() else pattern.groupindex.get(name, pattern.groups + 1)
        parts += [part] if position % 2 == 0 or part == "$" else [group] if group <= pattern.groups else []
    return tuple(part for part in parts if part != "")


def parsed_number(texts: Value, whole: bool) -> tuple[Value, Value]:
    """A cast to int64 or float64, and the texts for which it succeeds."""
    if not whole:
        return parsing.to_float(texts), matches(texts, _FLOAT)
    values, fits = parsing.to_integer(texts)
    return values, fits & matches(texts, "[+-]?[0-9]+")


@dataclass(frozen=True, eq=False)
class StringMethods:
    texts: Value

    def to_lowercase(self) -> Value:
        return change_case(self.texts, "lower", RUST)

    def to_uppercase(self) -> Value:
        return change_case(self.texts, "upper", RUST)

    def to_titlecase(self) -> Value:
        return change_case(self.texts, "title", RUST)

    def len_chars(self) -> Value:
        return editing.length(self.texts)

    def strip_chars(self, characters: str | None = None) -> Value:
        return StrMethods(self.texts, RUST).strip(characters)

    def strip_chars_start(self, characters: str | None = None) -> Value:
        return StrMethods(self.texts, RUST).lstrip(characters)

    def strip_chars_end(self, characters: str | None = None) -> Value:
        return StrMethods(self.texts, RUST).rstrip(characters)

    def strip_prefix(self, prefix: str) -> Value:
        return editing.remove_prefix(self.texts, prefix)

    def strip_suffix(self, suffix: str) -> Value:
        return editing.remove_suffix(self.texts, suffix)

    def starts_with(self, prefix: str) -> Value:
        return editing.starts_with(self.texts, [prefix])

    def ends_with(self, suffix: str) -> Value:
        return editing.ends_with(self.texts, [suffix])

    def slice(self, offset: int, length: int | None = None) -> Value:
        stop = None if length is None or offset < 0 <= offset + length else offset + length
        return editing.sliced(self.texts, offset, stop)

    def head(self, n: int) -> Value:
        return editing.sliced(self.texts, 0, n)

    def tail(self, n: int) -> Value:
        return editing.sliced(self.texts, -n, None if n else 0)

    def zfill(self, length: int) -> Value:
        return editing.zero_fill(self.texts, length)

    def pad_start(self, length: int, fill_char: str = " ") -> Value:
        return editing.pad(self.texts, length, "left", fill_char)

    def pad_end(self, length: int, fill_char: str = " ") -> Value:
        return editing.pad(self.texts, length, "right", fill_char)

    def split(self, by: str) -> RaggedLists:
        return lists.split(self.texts, by) if by else lists.characters(self.texts)

    def contains(self, pattern: str, *, literal: bool = False, strict: bool = True) -> Value:
        return editing.contains(self.texts, pattern) if literal else searching.has_match(self.texts, _regex(pattern))

    def contains_any(self, patterns: list[str], *, ascii_case_insensitive: bool = False) -> Value:
        flags = re.ASCII | re.IGNORECASE if ascii_case_insensitive else 0
        return searching.has_match(self.texts, Regex(re.compile(editing.any_of(patterns), flags)))

    def count_matches(self, pattern: str, *, literal: bool = False) -> Value:
        return searching.count_matches(self.texts, self._never_empty(pattern, literal))

    def extract(self, pattern: str, group_index: int = 1) -> Any:
        regex = _regex(pattern)
        if group_index > regex.pattern.groups:
            refuse(f"extracting group {group_index}, which {pattern!r} lacks,")
        return searching.extract(self.texts, regex, group_index)

    def extract_all(self, pattern: str) -> RaggedLists:
        return lists.find_all(self.texts, self._never_empty(pattern, False))

    def _never_empty(self, pattern: str, literal: bool) -> Any:
        regex = Regex(re.compile(re.escape(pattern))) if literal else _regex(pattern)
        if Regex(regex.pattern).parsed().getwidth()[0] == 0:
            refuse(f"finding every match of {pattern!r}, which can be empty,", "Write + in place of *.")
        return regex

    def replace(self, pattern: str, value: str, *, literal: bool = False, n: int = 1) -> Value:
        if literal:
            return editing.replace(self.texts, pattern, value, n if n >= 0 else None)
        regex = _regex(pattern)
        if n not in (1, -1) or (n == -1 and has_empty_matches_that_matter(regex.pattern, inserts=bool(value))):
            refuse(f"this replacement of {pattern!r}", "Replace one match or all, of a pattern that is never empty.")
        if "$" in value and not regex.pattern.groups:
            refuse("`$` in the replacement of a pattern without groups", "Pass literal=True, or add a group.")
        return searching.substitute(self.texts, regex, _template(regex.pattern, value), 1 if n == 1 else None)


@dataclass(frozen=True, eq=False)
class ListMethods:
    lists: RaggedLists
    given: Value  # the rows that are not null

    def len(self) -> Value:
        return self.lists.lengths()

    def get(self, index: int, *, null_on_oob: bool = False) -> tuple[Value, Value]:
        items, present = self.lists.item(index)
        if not null_on_oob:
            raise_where(~present & self.given, polars_error("ComputeError", "get index is out of bounds"))
        return items, present

    def join(self, separator: str) -> Value:
        return self.lists.joined(separator)

    def contains(self, item: str) -> Value:
        return self.lists.totals(self.lists.items()[0] == item) > 0


def polars_error(name: str, message: str) -> Exception:
    return getattr(sys.modules["polars"].exceptions, name)(message)  # type: ignore[no-any-return]
