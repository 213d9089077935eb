"""Deterministic automata over numbered kinds of characters, and their regular expressions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from onnxctx.text.characters import PatternError

S = TypeVar("S", bound=Hashable)

_MOST_STATES = 4096
# RE2 compiles a pattern within 8 MB. A class of all Unicode letters is about 2,000 characters of this.
_LONGEST_EXPRESSION = 100_000


def reachable(starts: Iterable[S], successors: Callable[[S], Iterable[S]]) -> Iterator[S]:
    """Each state once, nearest first."""
    order = list(dict.fromkeys(starts))
    found = set(order)
    for state in order:
        yield state
        new = [after for after in dict.fromkeys(successors(state)) if after not in found]
        found.update(new)
        order += new
        if len(order) > _MOST_STATES:
            raise PatternError("it is too large")


@dataclass(frozen=True)
class Automaton:
    """It starts in state 0, and goes to ``moves[state][kind]``."""

    moves: list[list[int]]
    accepts: list[bool]

    @staticmethod
    def of(start: S, successors: Callable[[S], list[S]], accepts: Callable[[S], bool]) -> Automaton:
        """The smallest one that behaves like this."""
        numbers = {state: number for number, state in enumerate(reachable([start], successors))}
        moves = [[numbers[after] for after in successors(state)] for state in numbers]
        final = [accepts(state) for state in numbers]
        groups, count = list(map(int, final)), 0
        while count != (count := len(set(groups))):  # split the groups until each one's states act alike
            names: dict[tuple[int, ...], int] = {}
            traits = [(own, *(groups[after] for after in row)) for own, row in zip(groups, moves, strict=True)]
            groups = [names.setdefault(trait, len(names)) for trait in traits]
        members = [groups.index(group) for group in range(count)]
        return Automaton([[groups[after] for after in moves[state]] for state in members], [final[s] for s in members])

    def expression(self, spell: Callable[[list[int]], str]) -> str:
        """A pattern for the strings that it accepts. ``spell`` writes the class of some kinds."""
        entry, exit_ = -1, -2
        paths = {(entry, 0): ""} | {(state, exit_): "" for state, final in enumerate(self.accepts) if final}
        for state, row in enumerate(self.moves):
            kinds = defaultdict(list)
            for kind, after in enumerate(row):
                if self.accepts[after] or set(self.moves[after]) != {after}:  # the others are dead ends
                    kinds[after].append(kind)
            paths |= {(state, after): spell(own) for after, own in kinds.items()}
        for state in reversed(range(len(self.moves))):
            _bypass(paths, state)
        return paths.get((entry, exit_), spell([]))


def _bypass(paths: dict[tuple[int, int], str], state: int) -> None:
    """Replace the paths through a state with paths around it."""
    staying = f"(?:{paths.pop((state, state))})*" if (state, state) in paths else ""
    arriving = {source: paths.pop((source, target)) for source, target in list(paths) if target == state}
    leaving = {target: paths.pop((source, target)) for source, target in list(paths) if source == state}
    for source, before in arriving.items():
        for target, after in leaving.items():
            path = before + staying + after
            paths[source, target] = f"(?:{paths[source, target]}|{path})" if (source, target) in paths else path
            if len(paths[source, target]) > _LONGEST_EXPRESSION:
                raise PatternError("it is too large")
