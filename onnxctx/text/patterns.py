"""Translates a Python pattern for the runtime's Tokenizer, with a proof that both find the same tokens in any text.

Python takes the first match that backtracking reaches, and knows Unicode word boundaries. Tokenizer takes the longest
match, and knows none. So it is given the set of strings that Python would match whole, and then every way in which
the two could go on from a position is tried, by running them side by side as automata.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from onnxctx.text.automata import Automaton, reachable
from onnxctx.text.backtracking import Matcher, State
from onnxctx.text.characters import Characters, PatternError


@dataclass(frozen=True)
class Scanner:
    """The tokens are the longest matches of ``find``; of those, only the ones that match ``keep``, if it is set."""

    find: str
    keep: str | None
    seen: Characters  # any other character acts as the end of the text does


@lru_cache(maxsize=64)
def translate(pattern: re.Pattern[str]) -> Scanner:
    """Raises a PatternError where the tokens might differ."""
    matcher = Matcher(pattern)
    kinds = range(len(matcher.in_word))
    tokens = Automaton.of(
        matcher.start(False),
        lambda state: [matcher.read(state, kind)[1] for kind in kinds],
        lambda state: matcher.read(state, None)[0],
    )

    def spelled(automaton: Automaton) -> str:
        return automaton.expression(lambda own: str(matcher.characters(own)))

    outside, inside = (_endings(matcher, tokens, tokens, within) for within in (False, True))
    never_inside = not any(ending.stops_in_word for ending in outside)
    if all(ending.agrees for ending in outside) and (never_inside or all(ending.agrees for ending in inside)):
        return Scanner(spelled(tokens), None, matcher.seen)
    # Tokenizer would find `\b[a-z]+\b` in "éa", unless it takes in one stride each word that Python passes over.
    strides = _or_any_word(tokens, matcher.in_word)
    outside = _endings(matcher, tokens, strides, False)
    if all(e.agrees and not e.stops_in_word for e in outside) and not any(ending.python for ending in inside):
        return Scanner(spelled(strides), spelled(tokens), matcher.seen)
    raise PatternError("its word boundaries depend on more than the token and the word that it is in")


def _or_any_word(tokens: Automaton, in_word: list[bool]) -> Automaton:
    def successors(state: tuple[int, bool | None]) -> list[tuple[int, bool | None]]:
        return [(after, state[1] is not False and in_word[kind]) for kind, after in enumerate(tokens.moves[state[0]])]

    start: tuple[int, bool | None] = 0, None  # the second item says whether all that was read is a word
    return Automaton.of(start, successors, lambda state: tokens.accepts[state[0]] or bool(state[1]))


class _Outcome(NamedTuple):
    """What each side has found so far, at one starting position."""

    python: bool = False
    kept: bool = False  # Tokenizer's longest match is one that is kept
    level: bool = False  # both matches end at one place
    stops_in_word: bool = False  # the search would go on between two characters of a word

    @property
    def agrees(self) -> bool:
        return self.kept and self.level if self.python else not self.kept


class _Progress(NamedTuple):
    python: State
    token: int
    stride: int
    length: int  # of the text read, up to 2
    outcome: _Outcome


def _endings(matcher: Matcher, tokens: Automaton, strides: Automaton, within_word: bool) -> set[_Outcome]:
    """The outcomes of all texts, from a position that is within a word, or from one that is not."""

    def read(now: _Progress, kind: int | None) -> _Progress:
        matched, state = matcher.read(now.python, kind)
        found, outcome, in_word = strides.accepts[now.stride], now.outcome, now.python[1] and state[1]
        if matched or found:
            kept = tokens.accepts[now.token] if found else outcome.kept
            outcome = _Outcome(outcome.python or matched, kept, matched and found, in_word)
        elif now.length == 1:  # without a match, the search moves on by one character
            outcome = outcome._replace(stops_in_word=in_word)
        if kind is None:
            return now._replace(outcome=outcome)
        moved = tokens.moves[now.token][kind], strides.moves[now.stride][kind]
        return _Progress(state, *moved, min(now.length + 1, 2), outcome)

    starts = [
        read(_Progress(matcher.start(after_word), 0, 0, 0, _Outcome()), kind)
        for after_word in (False, True)
        for kind, in_word in enumerate(matcher.in_word)
        if (after_word and in_word) == within_word
    ]
    kinds = range(len(matcher.in_word))
    return {read(now, None).outcome for now in reachable(starts, lambda now: [read(now, kind) for kind in kinds])}
