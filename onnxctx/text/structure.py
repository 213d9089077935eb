"""Facts about a pattern that can be read off its syntax."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from onnxctx.text.characters import Characters
from onnxctx.text.programs import ATOMS, Regex

_REPEATS = ("MAX_REPEAT", "MIN_REPEAT")


def _inner(name: str, operand: Any) -> list[Any]:
    """The sequences inside one node of a parsed pattern."""
    if name == "BRANCH":
        return list(operand[1])
    return [operand[-1]] if name in (*_REPEATS, "SUBPATTERN", "ASSERT", "ASSERT_NOT") else []


def nodes(items: Any) -> Iterator[tuple[str, Any]]:
    """Every node of a parsed pattern, as the name of its operator and its operand."""
    for operator, operand in items:
        yield str(operator), operand
        for inner in _inner(str(operator), operand):
            yield from nodes(inner)


def certain_groups(pattern: re.Pattern[str]) -> set[int]:
    """The groups that take part in every match."""

    def within(items: Any) -> Iterator[int]:
        for operator, operand in items:
            if str(operator) == "SUBPATTERN":
                yield operand[0] or 0
            if str(operator) == "SUBPATTERN" or (str(operator) in _REPEATS and operand[0] > 0):
                yield from within(operand[-1])

    return {0, *within(Regex(pattern).parsed())}


def has_empty_matches_that_matter(pattern: re.Pattern[str], *, inserts: bool) -> bool:
    """Whether replacing every match can differ between engines, which disagree on where an empty match may be.

    It cannot if the pattern is empty only where nothing longer matches, and an empty match changes nothing or is
    possible only at the start.
    """
    items = Regex(pattern).parsed()
    if items.getwidth()[0] > 0:
        return False
    prefers_empty = any(
        name == "MIN_REPEAT" or (name == "BRANCH" and any(option.getwidth()[0] == 0 for option in operand[1]))
        for name, operand in nodes(items)
    )
    at_start = len(items) > 0 and str(items[0][1]) == "AT_BEGINNING" and not pattern.flags & re.MULTILINE
    return prefers_empty or (inserts and not at_start)


def looks_back(pattern: re.Pattern[str], *, replacing: bool) -> bool:
    """Whether a match may depend on the text before it, or, when ``replacing``, on the text after it."""
    regex = Regex(pattern)
    anchors = {str(operand) for name, operand in nodes(regex.parsed()) if name == "AT"}
    if not anchors or (not replacing and anchors <= {"AT_END", "AT_END_STRING"}):
        return False
    whole_words = anchors == {"AT_BOUNDARY"} and str(regex.parsed()[-1][1]) == "AT_BOUNDARY"
    return replacing or not whole_words or bool((_first_characters(regex, regex.parsed()) - regex.word()).edges)


def _first_characters(regex: Regex, items: Any) -> Characters:
    """All that a match of these nodes can begin with, and perhaps more."""
    found = Characters(())
    for position, (operator, operand) in enumerate(items):
        if str(operator) in ATOMS:
            found |= regex.atom(str(operator), operand, regex.pattern.flags)
        for inner in _inner(str(operator), operand):
            found |= _first_characters(regex, inner)
        if items[position : position + 1].getwidth()[0] > 0:
            break
    return found
