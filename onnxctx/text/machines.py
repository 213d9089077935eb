"""A regular expression as two automata that together find what backtracking finds, in linear time.

The first reads a text backwards, and learns at each position which steps can still lead to a match. The second reads
it forwards, and at each choice takes the first option that can. It therefore never has to go back.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from onnxctx.errors import UnsupportedError
from onnxctx.graph.types import Array
from onnxctx.text.automata import reachable
from onnxctx.text.characters import PatternError
from onnxctx.text.programs import MATCH, Program, ProgramState, Regex

_SEARCHING = -1  # the forward state between matches; any other is the step that the match goes on with
_LARGEST_TABLE = 200_000
_BEGINS, _ENDS = frozenset({0}), frozenset({1})  # the marks of the whole match


class _Ahead(NamedTuple):
    """What is known of the text from a position on."""

    steps: frozenset[int] = frozenset()  # those that read this character and lead to a match
    end: bool = False
    word: bool = False
    newline: bool = False
    last_newline: bool = False


class _Behind(NamedTuple):
    """What is known of the character before a position."""

    steps: frozenset[int] = frozenset()  # the lookbehinds that it satisfies
    start: bool = False
    word: bool = False
    newline: bool = False


@dataclass(frozen=True, eq=False)
class Machine:
    """Tables over the kinds of a program. The terminator of a text is one more kind, and resets each state to 0."""

    program: Program
    backward: Array  # [state, kind]: the state at a character, from the state at the next one
    behind: Array  # [kind]: the class of a character as the one before a position
    forward: Array  # [state, symbol], where a symbol is the backward state * the count of classes + the class
    marks: Array  # [state, symbol, slot]: the bits of the marks that are set at this position

    @property
    def terminator(self) -> int:
        return len(self.behind) - 1


@lru_cache(maxsize=128)
def machine_of(regex: Regex) -> Machine:
    try:
        if regex.pattern.groups > 30:
            raise PatternError("it has more than 30 groups")
        return _Builder(Program(regex)).machine()
    except PatternError as reason:
        raise UnsupportedError(
            f"the pattern {regex.pattern.pattern!r} cannot be exported, because {reason}. "
            "Write it with character classes, repeats, alternatives, groups, anchors and lookaheads."
        ) from None


class _Builder:
    def __init__(self, program: Program) -> None:
        self._program, self._steps = program, program.steps
        self._choose = cache(self._first_way)

    def machine(self) -> Machine:
        program, kinds = self._program, range(len(self._program.in_word))
        start = _Behind(start=bool(program.anchors - {None}))
        behinds = [*map(self._as_behind, kinds), start]
        classes = list(dict.fromkeys([start, *behinds]))
        end = _Ahead(end=True)

        @cache
        def earlier(state: _Ahead) -> list[_Ahead]:
            return [*(self._read_back(state, kind, behinds[kind]) for kind in kinds), end]

        aheads = {state: number for number, state in enumerate(reachable([end], earlier))}
        states = [_SEARCHING, *sorted({step.then[0] for step in self._steps if step.characters})]
        if len(states) * len(aheads) * len(classes) > _LARGEST_TABLE:
            raise PatternError("it is too large")
        numbers = {state: number for number, state in enumerate(states)}
        moves = [[self._advance(state, behind, ahead) for ahead in aheads for behind in classes] for state in states]
        # One position can end a match, hold an empty one, and begin another. Each has a slot for its marks.
        slots = [0, 1, 2] if program.can_be_empty else [0, 2]
        return Machine(
            program,
            np.array([[aheads[after] for after in earlier(state)] for state in aheads]),
            np.array([classes.index(behind) for behind in behinds]),
            np.array([[numbers[after] for after, _ in row] for row in moves]),
            np.array([[[sum(1 << mark for mark in marks[s]) for s in slots] for _, marks in row] for row in moves]),
        )

    def _as_behind(self, kind: int) -> _Behind:
        program = self._program
        tests = [at for at, step in enumerate(self._steps) if step.behind and program.holds[step.behind][kind]]
        return _Behind(frozenset(tests), False, program.in_word[kind], program.is_newline[kind])

    def _read_back(self, after: _Ahead, kind: int, behind: _Behind) -> _Ahead:
        viable = [
            at
            for at, step in enumerate(self._steps)
            if step.characters
            and self._program.holds[step.characters][kind]
            and self._choose(step.then[0], behind, after, True)
        ]
        return _Ahead(frozenset(viable), False, behind.word, behind.newline, behind.newline and after.end)

    def _advance(self, state: int, behind: _Behind, ahead: _Ahead) -> tuple[int, list[frozenset[int]]]:
        """The state after a position, and the marks of its three slots."""
        marks: list[frozenset[int]] = [frozenset()] * 3
        if state != _SEARCHING and (way := self._choose(state, behind, ahead, True)):
            if way[0] != MATCH:
                return self._steps[way[0]].then[0], [way[1], *marks[1:]]
            marks[0] = way[1] | _ENDS
        way = self._choose(self._program.first, behind, ahead, True)
        if way and way[0] == MATCH:
            marks[1] = way[1] | _BEGINS | _ENDS
            way = self._choose(self._program.first, behind, ahead, False)
        if not way:
            return _SEARCHING, marks
        return self._steps[way[0]].then[0], [*marks[:2], way[1] | _BEGINS]

    def _first_way(self, at: int, behind: _Behind, ahead: _Ahead, may_end: bool) -> tuple[int, frozenset[int]] | None:
        """The first step from here that completes a match or reads on towards one, and the marks on the way to it."""
        ways = self._ways(at, behind, ahead)
        return next((way for way in ways if way[0] in ahead.steps or (way[0] == MATCH and may_end)), None)

    def _ways(self, first: int, behind: _Behind, ahead: _Ahead) -> Iterator[tuple[int, frozenset[int]]]:
        pending: list[tuple[int, frozenset[int]]] = [(first, frozenset())]
        tried = set()
        while pending:
            at, marks = pending.pop()
            if at in tried:
                continue
            tried.add(at)
            step = self._steps[at]
            if at == MATCH or step.characters:
                yield at, marks
            elif self._passes(at, step, behind, ahead):
                marks = marks if step.mark is None else marks | {step.mark}
                pending += [(then, marks) for then in reversed(step.then)]

    def _passes(self, at: int, step: ProgramState, behind: _Behind, ahead: _Ahead) -> bool:
        if step.ahead is not None:
            return bool(self._choose(step.ahead, behind, ahead, True)) == step.expected
        if step.behind is not None:
            return (at in behind.steps) == step.expected
        if step.anchor == "BOUNDARY":
            if behind.start and ahead.end:
                return not step.expected and self._program.regex.empty_text_is_inside_a_word()
            return (behind.word != ahead.word) == step.expected
        return {
            None: True,
            "BEGINNING_STRING": behind.start,
            "BEGINNING_LINE": behind.start or behind.newline,
            "END_STRING": ahead.end,
            "END_LINE": ahead.end or ahead.newline,
            "END": ahead.end or ahead.last_newline,
        }[step.anchor]
