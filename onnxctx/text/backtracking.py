"""What Python's ``re`` matches at a position, as a machine that reads one kind of character at a time."""

from __future__ import annotations

import importlib
import re
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from onnxctx.errors import UnsupportedError
from onnxctx.text.characters import Characters, matched_by, piece_starts

_parser = importlib.import_module("re._parser")  # re has no public way to a pattern's structure

_MOST_STEPS, _MOST_ATOMS = 512, 64
_MATCH = 0
_CATEGORIES = {"DIGIT": r"\d", "SPACE": r"\s", "WORD": r"\w"}
_CATEGORIES |= {f"NOT_{name}": escape.upper() for name, escape in _CATEGORIES.items()}
_NO_FORM = {
    "ASSERT": "a lookahead or lookbehind",
    "ASSERT_NOT": "a lookahead or lookbehind",
    "AT": "an anchor",
    "ATOMIC_GROUP": "an atomic group",
    "GROUPREF": "a backreference",
    "POSSESSIVE_REPEAT": "a possessive repeat",
}


@dataclass(frozen=True)
class _Step:
    """Reads one of ``characters``, or demands a ``boundary`` or none, or does neither; then tries each of ``then``."""

    then: list[int]
    characters: Characters | None = None
    boundary: bool | None = None


# The steps that may still lead to a match, in the order that backtracking would try them; and whether the last
# character was part of a word.
State: TypeAlias = tuple[tuple[int, ...], bool]


class Matcher:
    """A compiled pattern. Characters that it cannot tell apart are one kind, and kinds are numbered from 0."""

    def __init__(self, pattern: re.Pattern[str]) -> None:
        parsed = _parser.parse(pattern.pattern, pattern.flags)
        if parsed.getwidth()[0] == 0:
            raise UnsupportedError("it can match an empty string")
        if pattern.groups and not _captures_all(parsed):
            raise UnsupportedError("its capturing group is only a part of the match")
        self._steps = [_Step([])]
        self._atoms: set[Characters] = set()
        self._first = self._sequence(parsed, pattern.flags, _MATCH)
        bounded = any(step.boundary is not None for step in self._steps)
        word = matched_by(r"\w", pattern.flags & re.ASCII) if bounded else Characters(())
        sets = [word, *sorted(self._atoms, key=lambda atom: atom.edges)]
        self._starts = piece_starts(sets)
        table, kinds = np.unique([members.holds(self._starts) for members in sets], axis=1, return_inverse=True)
        self._kinds = kinds.ravel()
        self._holds = dict(zip(sets, table.tolist(), strict=True))
        self.in_word: list[bool] = self._holds[word]
        self.seen = self.characters(np.flatnonzero(table.any(axis=0)).tolist())  # all that can affect a match

    def characters(self, kinds: list[int]) -> Characters:
        return Characters.from_pieces(self._starts, np.isin(self._kinds, kinds))

    def start(self, after_word: bool) -> State:
        return (self._first,), after_word

    def read(self, state: State, kind: int | None) -> tuple[bool, State]:
        """Whether a match ends before this character, and the state after it. None is the end of the text.

        The last match that is reported is Python's, since each one cuts off all that backtracking would try later.
        """
        in_word = kind is not None and self.in_word[kind]
        pending, tried, alive = list(state[0][::-1]), set(), []
        while pending and pending[-1] != _MATCH:
            position = pending.pop()
            if position in tried:
                continue
            tried.add(position)
            step = self._steps[position]
            if step.characters is None:
                pending += step.then[::-1] if step.boundary in (None, state[1] != in_word) else []
            elif kind is not None and self._holds[step.characters][kind]:
                alive += step.then
        return bool(pending), (tuple(dict.fromkeys(alive)), in_word)

    def _add(self, step: _Step) -> int:
        self._atoms |= {step.characters} if step.characters else set()
        if len(self._steps) > _MOST_STEPS or len(self._atoms) > _MOST_ATOMS:
            raise UnsupportedError("it is too large")
        self._steps.append(step)
        return len(self._steps) - 1

    def _sequence(self, items: Any, flags: int, then: int) -> int:
        for operator, operand in reversed(items):
            then = self._item(str(operator), operand, flags, then)
        return then

    def _item(self, operator: str, operand: Any, flags: int, then: int) -> int:
        if operator in ("LITERAL", "NOT_LITERAL", "ANY", "IN"):
            return self._add(_Step([then], _atom(operator, operand, flags)))
        if operator == "AT" and str(operand).endswith("BOUNDARY"):
            return self._add(_Step([then], boundary=str(operand) == "AT_BOUNDARY"))
        if operator == "BRANCH":
            return self._add(_Step([self._sequence(option, flags, then) for option in operand[1]]))
        if operator in ("MAX_REPEAT", "MIN_REPEAT"):
            return self._repeat(operand, operator == "MAX_REPEAT", flags, then)
        if operator != "SUBPATTERN":
            raise UnsupportedError(f"it has {_NO_FORM.get(operator, 'a condition')}")
        _, added, removed, items = operand
        if added & (re.ASCII | re.UNICODE) & ~flags:
            raise UnsupportedError("it switches between ASCII and Unicode")
        return self._sequence(items, (flags | added) & ~removed, then)

    def _repeat(self, operand: Any, greedy: bool, flags: int, then: int) -> int:
        least, most, items = operand
        if items.getwidth()[0] == 0 and most > 1:
            raise UnsupportedError("it repeats something that can be empty")
        endless, entry = most == _parser.MAXREPEAT, then
        for _ in range(1 if endless else most - least):
            choice = self._add(_Step([]))
            again = self._sequence(items, flags, choice if endless else entry)
            self._steps[choice].then.extend([again, then] if greedy else [then, again])
            entry = choice
        for _ in range(least):
            entry = self._sequence(items, flags, entry)
        return entry


def _captures_all(items: Any) -> bool:
    """Whether ``findall``, which returns the group, returns the whole match."""
    solid = [(str(operator), operand) for operator, operand in items if str(operator) != "AT"]
    if len(solid) != 1 or solid[0][0] != "SUBPATTERN":
        return False
    group, _, _, inner = solid[0][1]
    return group is not None or _captures_all(inner)


def _atom(operator: str, operand: Any, flags: int) -> Characters:
    flags &= re.ASCII | re.IGNORECASE | re.DOTALL
    if operator == "LITERAL" and not flags & re.IGNORECASE:
        return Characters((operand, operand + 1))
    return matched_by(_source(operator, operand), flags)


def _source(operator: str, operand: Any) -> str:
    """One parsed character class, written out again."""
    if operator == "IN":
        members = "".join(_source(str(inner), item) for inner, item in operand)
        return members if len(operand) == 1 and str(operand[0][0]) == "CATEGORY" else f"[{members}]"
    if operator == "CATEGORY":
        return _CATEGORIES[str(operand).removeprefix("CATEGORY_")]
    if operator == "RANGE":
        return "-".join(_source("LITERAL", point) for point in operand)
    if operator == "NOT_LITERAL":
        return f"[^{_source('LITERAL', operand)}]"
    return rf"\U{operand:08x}" if operator == "LITERAL" else {"ANY": ".", "NEGATE": "^"}[operator]
