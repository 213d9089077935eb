"""A regular expression as a graph of steps, in the order that backtracking tries them."""

from __future__ import annotations

import importlib
import re
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from onnxctx.text.characters import Characters, PatternError, matched_by, piece_starts

parser = importlib.import_module("re._parser")  # re has no public way to a pattern's structure

MATCH = 0  # the step at which a match is complete
ATOMS = ("LITERAL", "NOT_LITERAL", "ANY", "IN")
NEWLINE = Characters.of("\n")
_MOST_STEPS, _MOST_ATOMS = 512, 64
_CATEGORIES = {"DIGIT": r"\d", "SPACE": r"\s", "WORD": r"\w"}
_CATEGORIES |= {f"NOT_{name}": escape.upper() for name, escape in _CATEGORIES.items()}
_NO_FORM = {
    "ATOMIC_GROUP": "an atomic group",
    "GROUPREF": "a backreference",
    "POSSESSIVE_REPEAT": "a possessive repeat",
}


@dataclass(frozen=True)
class Regex:
    """A pattern as Python's ``re`` reads it. ``method`` says where it must match, as the function of that name does.

    A subclass describes another engine that reads the same syntax.
    """

    pattern: re.Pattern[str]
    method: Literal["search", "match", "fullmatch"] = "search"

    def parsed(self) -> Any:
        return parser.parse(self.pattern.pattern, self.pattern.flags)

    def atom(self, operator: str, operand: Any, flags: int) -> Characters:
        """The characters that one parsed literal or class matches."""
        flags &= re.ASCII | re.IGNORECASE | re.DOTALL
        if operator == "LITERAL" and not flags & re.IGNORECASE:
            return Characters((operand, operand + 1))
        return matched_by(source_of(operator, operand, r"\U{:08x}"), flags)

    def anchor(self, operand: Any, flags: int) -> str:
        """The meaning of ``^``, ``$`` and the like. END is the end of the text, or the place before a last newline."""
        name = str(operand).removeprefix("AT_")
        if name in ("BEGINNING", "END") and flags & re.MULTILINE:
            return f"{name}_LINE"
        return "BEGINNING_STRING" if name == "BEGINNING" else name

    def word(self) -> Characters:
        """The characters between which there is no word boundary."""
        return matched_by(r"\w", self.pattern.flags & re.ASCII)

    def empty_text_is_inside_a_word(self) -> bool:
        """Whether ``\\B`` matches the empty text, which changed in Python 3.14."""
        return re.match(r"\B", "") is not None


class AutomatonRegex(Regex):
    """What RE2 and Rust's regex have in common: ``$`` is the very end, and ``\\B`` matches the empty text."""

    def anchor(self, operand: Any, flags: int) -> str:
        anchor = super().anchor(operand, flags)
        return "END_STRING" if anchor == "END" else anchor

    def empty_text_is_inside_a_word(self) -> bool:
        return True


def literal(text: str) -> Regex:
    return Regex(re.compile(re.escape(text)))


def source_of(operator: str, operand: Any, spelling: str) -> str:
    """One parsed character class, written out again. ``spelling`` formats a code point."""
    if operator == "IN":
        members = "".join(source_of(str(inner), item, spelling) for inner, item in operand)
        return members if len(operand) == 1 and str(operand[0][0]) == "CATEGORY" else f"[{members}]"
    if operator == "CATEGORY":
        return _CATEGORIES[str(operand).removeprefix("CATEGORY_")]
    if operator == "RANGE":
        return "-".join(map(spelling.format, operand))
    if operator == "NOT_LITERAL":
        return f"[^{spelling.format(operand)}]"
    return spelling.format(operand) if operator == "LITERAL" else {"ANY": ".", "NEGATE": "^"}[operator]


def flags_within(group: Any, flags: int) -> int:
    """The flags inside a parsed group such as ``(?i:...)``."""
    _, added, removed, _ = group
    if added & (re.ASCII | re.UNICODE) & ~flags:
        raise PatternError("it switches between ASCII and Unicode")
    return int((flags | added) & ~removed)


@dataclass(frozen=True)
class ProgramState:
    """Reads a character, tests the position, records it, or does nothing; then tries each of ``then`` in turn."""

    then: list[int]
    characters: Characters | None = None
    anchor: str | None = None
    ahead: int | None = None  # the first step of a lookahead
    behind: Characters | None = None
    expected: bool = True  # what the test must find
    mark: int | None = None  # 2 * group where a group opens, and one more where it closes


class Program:
    """A compiled pattern. Characters that it cannot tell apart are one kind, and kinds are numbered from 0."""

    def __init__(self, regex: Regex) -> None:
        self.regex, parsed = regex, regex.parsed()
        self.can_be_empty = parsed.getwidth()[0] == 0
        self.steps = [ProgramState([])]
        self._atoms: set[Characters] = set()
        last = self._add(ProgramState([MATCH], anchor="END_STRING")) if regex.method == "fullmatch" else MATCH
        self.first = self._sequence(parsed, regex.pattern.flags, last)
        if regex.method != "search":
            self.first = self._add(ProgramState([self.first], anchor="BEGINNING_STRING"))
        self.anchors = {step.anchor for step in self.steps}
        word = regex.word() if "BOUNDARY" in self.anchors else Characters(())
        newline = NEWLINE if self.anchors & {"BEGINNING_LINE", "END_LINE", "END"} else Characters(())
        sets = [word, newline, *sorted(self._atoms, key=lambda atom: atom.edges)]
        self.starts = piece_starts(sets)
        table, kinds = np.unique([members.holds(self.starts) for members in sets], axis=1, return_inverse=True)
        self.kinds = kinds.ravel()  # of the code points from each of the starts on
        self.holds = dict(zip(sets, table.tolist(), strict=True))
        self.in_word: list[bool] = self.holds[word]
        self.is_newline: list[bool] = self.holds[newline]
        self.seen = self.characters(np.flatnonzero(table.any(axis=0)).tolist())  # all that can affect a match

    def characters(self, kinds: list[int]) -> Characters:
        return Characters.from_pieces(self.starts, np.isin(self.kinds, kinds))

    def _add(self, step: ProgramState) -> int:
        self._atoms |= {atom for atom in (step.characters, step.behind) if atom}
        if len(self.steps) > _MOST_STEPS or len(self._atoms) > _MOST_ATOMS:
            raise PatternError("it is too large")
        self.steps.append(step)
        return len(self.steps) - 1

    def _sequence(self, items: Any, flags: int, then: int) -> int:
        for operator, operand in reversed(items):
            then = self._item(str(operator), operand, flags, then)
        return then

    def _item(self, operator: str, operand: Any, flags: int, then: int) -> int:
        if operator in ATOMS:
            return self._add(ProgramState([then], self.regex.atom(operator, operand, flags)))
        if operator == "AT":
            anchor = self.regex.anchor(operand, flags)
            return self._add(
                ProgramState([then], anchor=anchor.removeprefix("NON_"), expected=anchor != "NON_BOUNDARY")
            )
        if operator == "BRANCH":
            return self._add(ProgramState([self._sequence(option, flags, then) for option in operand[1]]))
        if operator in ("MAX_REPEAT", "MIN_REPEAT"):
            return self._repeat(operand, operator == "MAX_REPEAT", flags, then)
        if operator in ("ASSERT", "ASSERT_NOT"):
            return self._look_around(operand, operator == "ASSERT", flags, then)
        if operator != "SUBPATTERN":
            raise PatternError(f"it has {_NO_FORM.get(operator, 'a condition')}")
        group, items, flags = operand[0], operand[3], flags_within(operand, flags)
        if group is None:
            return self._sequence(items, flags, then)
        inside = self._sequence(items, flags, self._add(ProgramState([then], mark=2 * group + 1)))
        return self._add(ProgramState([inside], mark=2 * group))

    def _look_around(self, operand: Any, expected: bool, flags: int, then: int) -> int:
        direction, items = operand
        if direction < 0:
            if len(items) != 1 or str(items[0][0]) not in ATOMS:
                raise PatternError("it has a lookbehind that is not a single character")
            behind = self.regex.atom(str(items[0][0]), items[0][1], flags)
            return self._add(ProgramState([then], behind=behind, expected=expected))
        before = len(self.steps)
        ahead = self._sequence(items, flags, MATCH)
        if any(step.mark for step in self.steps[before:]):
            raise PatternError("it has a capturing group inside a lookahead")
        return self._add(ProgramState([then], ahead=ahead, expected=expected))

    def _repeat(self, operand: Any, greedy: bool, flags: int, then: int) -> int:
        least, most, items = operand
        if items.getwidth()[0] == 0 and most > 1:
            raise PatternError("it repeats something that can be empty")
        endless, entry = most == parser.MAXREPEAT, then
        for _ in range(1 if endless else most - least):
            choice = self._add(ProgramState([]))
            again = self._sequence(items, flags, choice if endless else entry)
            self.steps[choice].then.extend([again, then] if greedy else [then, again])
            entry = choice
        for _ in range(least):
            entry = self._sequence(items, flags, entry)
        return entry
