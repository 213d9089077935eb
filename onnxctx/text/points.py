"""Texts taken apart into characters, and put together again. Memory follows their total length, not the longest."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce

import numpy as np

from onnxctx.array import Value, amend_rows, branch, lookup, loop, op, size_of, take
from onnxctx.array.ops import remembered
from onnxctx.graph.types import Array
from onnxctx.text.characters import END, SURROGATES, Characters, as_text, piece_starts
from onnxctx.text.strings import characters_of, halvings, joined, matches, text_constant

TERMINATORS = "\x01\x02"
_LARGEST_TABLE = 2048  # characters; larger classes are tested with a pattern
_WIDEST_UNROLLED = 6  # characters of a slice that is joined without a loop


@dataclass(frozen=True, eq=False)
class CodePoints:
    """The characters of a vector of texts, in one vector. After each text stands an empty string, its terminator."""

    characters: Value
    ends: Value  # which items are terminators
    starts: Value  # for each text, the position of its first item
    stops: Value  # and of its terminator

    @staticmethod
    @remembered
    def of(texts: Value) -> CodePoints:
        characters, ends = terminated(texts, lambda texts, end: characters_of(joined(texts + text_constant(end))))
        stops = flagged(ends)
        emptied = op.ScatterElements(characters, stops, op.Expand(text_constant(""), op.Shape(stops)))
        return CodePoints(emptied, ends, previous(stops, -1) + 1, stops)

    @property
    def lengths(self) -> Value:
        return self.stops - self.starts

    @property
    def rows(self) -> Value:
        """For each item, the text that it belongs to."""
        return counts_before(self.ends)

    @property
    def positions(self) -> Value:
        return positions_in(self.ends)

    def within(self, members: Characters) -> Value:
        """Which characters are in the set."""
        starts = piece_starts([members])
        return self.kinds(starts, members.holds(starts).astype(np.int64), 0).astype(bool)

    def kinds(self, starts: Array, kinds: Array, terminator: int) -> Value:
        """The kind of each character, where the code points from ``starts[i]`` on are of ``kinds[i]``."""
        every = np.repeat(kinds, np.diff(starts, append=END))
        usual = int(np.bincount(every).argmax())
        every[SURROGATES.start : SURROGATES.stop] = usual
        unusual = np.flatnonzero(every != usual)
        if len(unusual) <= _LARGEST_TABLE:
            return lookup(self.characters, ["", *as_text(unusual)], [terminator, *every[unusual]], usual)

        def beyond_ascii(characters: Value) -> Value:
            bits = [1 << bit for bit in range(int(kinds.max()).bit_length())]
            classes = (Characters.from_pieces(starts, kinds & bit > 0) for bit in bits)
            found = (matches(characters, str(own)).astype(np.int64) for own in classes)
            return reduce(operator.add, (holds * bit for holds, bit in zip(found, bits, strict=True)))

        found = lookup(self.characters, ["", *map(chr, range(128))], [terminator, *every[:128]], -1)
        return amend_rows(found, found >= 0, beyond_ascii, self.characters)

    def translated(self, table: Mapping[str, str]) -> Value:
        """Each character, or what the table gives for it."""
        codes = lookup(self.characters, list(table), np.arange(len(table)), -1)
        return self.picked(np.where(codes < 0, self.positions + len(table), codes), *table.values())

    def picked(self, positions: Value, *extra: str) -> Value:
        """The items at these positions, which count the ``extra`` strings first and then the characters."""
        return op.Gather(op.Concat(text_constant(*extra), self.characters, axis=0), positions)

    def totals(self, numbers: Value) -> Value:
        """For each text, the sum of a number that is given for each item."""
        running = numbers.astype(np.int64).cumsum()
        at_stops = take(running, self.stops)
        return at_stops - previous(at_stops, 0)

    def so_far(self, flags: Value) -> Value:
        """For each item, how many items of its text are flagged up to and including it."""
        before = counts_before(flags)
        return before + flags - take(take(before, self.starts), self.rows)

    def put_together(self, pieces: Value) -> Value:
        """The texts in which each item is replaced by its piece."""
        return concatenated(pieces, self.positions - take(self.starts, self.rows))

    def between(self, starts: Value, stops: Value, step: int = 1, *, longest: int | None = None) -> Value:
        """The text ``characters[start:stop:step]`` for each pair. ``longest`` is a bound on its length, if known."""
        empty = np.int64(-1)  # the last item is a terminator
        counts = stops - starts if step == 1 else -((starts - stops) // step)
        if longest is not None and longest <= _WIDEST_UNROLLED:
            columns = (np.where(counts > k, starts + k * step, empty) for k in range(max(longest, 1)))
            return reduce(op.StringConcat, (op.Gather(self.characters, place) for place in columns))
        owners, ranks = enumerated(np.maximum(counts, 1))
        places = take(np.where(counts > 0, starts, empty), owners) + ranks * step
        return concatenated(op.Gather(self.characters, places), ranks)


def terminated(texts: Value, cut: Callable[[Value, str], Value]) -> tuple[Value, Value]:
    """The pieces of all the texts in one vector, and which of them are terminators.

    ``cut(texts, terminator)`` gives the pieces of each text and then the terminator, one of ``TERMINATORS``.
    """

    def told_apart(texts: Value, pieces: Value, _: Value) -> Value:
        """Some text holds the terminator itself. With another terminator, only the true ends differ."""
        return ~op.Equal(pieces, cut(texts, TERMINATORS[1]))

    pieces = cut(texts, TERMINATORS[0])
    marked = op.Equal(pieces, text_constant(TERMINATORS[0]))
    clean = op.Equal(op.Size(flagged(marked)), op.Size(texts))
    return pieces, branch(clean, lambda *given: given[-1], told_apart, texts, pieces, marked)


def positions_in(vector: Value) -> Value:
    return op.Range(0, size_of(vector), 1)


def flagged(flags: Value) -> Value:
    """The positions at which a vector is true."""
    return op.NonZero(flags).declared([1, None]).ravel()


def counts_before(numbers: Value) -> Value:
    """For each item, the sum of those before it."""
    return op.CumSum(numbers.astype(np.int64), np.int64(0), exclusive=1)


def previous(items: Value, first: int) -> Value:
    return op.Concat(np.array([first], items.dtype), items, axis=0)[:-1]


def following(items: Value, last: int) -> Value:
    return op.Concat(items, np.array([last], items.dtype), axis=0)[1:]


def enumerated(counts: Value) -> tuple[Value, Value]:
    """For groups of these sizes laid end to end: the group of each item, and its rank within that group."""
    firsts = counts_before(counts)
    blank = op.Expand(np.int64(0), op.ReduceSum(counts) + 1).declared([None])
    owners = op.ScatterElements(blank, firsts, np.ones_like(firsts), reduction="add")[:-1].cumsum() - 1
    return owners, positions_in(owners) - take(firsts, owners)


def concatenated(pieces: Value, ranks: Value) -> Value:
    """One string for each run of pieces whose ranks count up from 0. Neighbours pair up until one is left."""

    def paired(_: Value, pieces: Value, ranks: Value) -> tuple[bool, list[Value]]:
        left = flagged(op.Equal(op.BitwiseAnd(ranks, 1), 0))
        right = op.Where(op.GatherElements(following(ranks, 0), left) > 0, left + 1, -1)
        longer = op.StringConcat(op.Gather(pieces, left), op.Gather(pieces, right))
        return True, [longer, op.Div(op.GatherElements(ranks, left), 2)]

    # A last run of one empty string is the partner of every piece that has none.
    state = [op.Concat(pieces, text_constant(""), axis=0), op.Concat(ranks, [0], axis=0)]
    rounds = halvings(op.ReduceMax(state[1], keepdims=0) + 1)
    return loop(rounds, state, paired, shapes=[[None], [None]])[0][:-1]
