"""What Python's ``re`` matches at a position, as a machine that reads one kind of character at a time."""

from __future__ import annotations

import re
from typing import Any, TypeAlias

from onnxctx.text.characters import PatternError
from onnxctx.text.programs import MATCH, Program, Regex

# The steps that may still lead to a match, in the order that backtracking would try them; and whether the last
# character was part of a word.
State: TypeAlias = tuple[tuple[int, ...], bool]


class Matcher(Program):
    """A pattern for tokens, which asserts nothing but word boundaries."""

    def __init__(self, pattern: re.Pattern[str]) -> None:
        super().__init__(Regex(pattern))
        if self.can_be_empty:
            raise PatternError("it can match an empty string")
        if pattern.groups and not _captures_all(self.regex.parsed()):
            raise PatternError("its capturing group is only a part of the match")
        if any(step.ahead is not None or step.behind is not None for step in self.steps):
            raise PatternError("it has a lookahead or lookbehind")
        if any(step.anchor not in (None, "BOUNDARY") for step in self.steps):
            raise PatternError("it has an anchor")

    def start(self, after_word: bool) -> State:
        return (self.first,), after_word

    def read(self, state: State, kind: int | None) -> tuple[bool, State]:
        """Whether a match ends before this character, and the state after it. None is the end of the text.

        The last match that is reported is Python's, since each one cuts off all that backtracking would try later.
        """
        in_word = kind is not None and self.in_word[kind]
        pending, tried, alive = list(state[0][::-1]), set(), []
        while pending and pending[-1] != MATCH:
            position = pending.pop()
            if position in tried:
                continue
            tried.add(position)
            step = self.steps[position]
            if step.characters is None:
                pending += step.then[::-1] if step.anchor is None or step.expected == (state[1] != in_word) else []
            elif kind is not None and self.holds[step.characters][kind]:
                alive += step.then
        return bool(pending), (tuple(dict.fromkeys(alive)), in_word)


def _captures_all(items: Any) -> bool:
    """Whether ``findall``, which returns the group, returns the whole match."""
    solid = [(str(operator), operand) for operator, operand in items if str(operator) != "AT"]
    if len(solid) != 1 or solid[0][0] != "SUBPATTERN":
        return False
    group, _, _, inner = solid[0][1]
    return group is not None or _captures_all(inner)
