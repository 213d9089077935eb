"""A list for each row, as ``split`` and ``findall`` make. Only the items that are asked for are computed."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from onnxctx.array import Value, op, take
from onnxctx.array.ops import remembered
from onnxctx.errors import UnsupportedError
from onnxctx.graph.types import STRING
from onnxctx.text import strings
from onnxctx.text.dialects import PYTHON
from onnxctx.text.distinct import Distinct
from onnxctx.text.matching import Matches
from onnxctx.text.points import (
    TERMINATORS,
    CodePoints,
    concatenated,
    counts_before,
    enumerated,
    flagged,
    positions_in,
    previous,
    terminated,
)
from onnxctx.text.programs import Regex, literal
from onnxctx.text.searching import stretches
from onnxctx.text.strings import joined, split_at_most, text_constant

_MOST_PADDED = 16  # items; StringSplit pads each row to the longest list


@dataclass(frozen=True, eq=False)
class RaggedLists:
    """The lists are held for the distinct texts that they were made from."""

    source: Distinct
    counts: Value  # the length of each list
    read: Callable[[Value, Value], Value]  # the items at these lists and ranks; any text for the rank -1
    quickly: Callable[[int], tuple[Value, Value] | None] = lambda _: None  # a shorter way to one item
    flat: Value | None = None  # all the items, where they are known already

    @staticmethod
    def of_items(source: Distinct, items: Value, counts: Value) -> RaggedLists:
        """From the items of each list, one list after another."""
        padded = op.Concat(items, text_constant("") if items.dtype == STRING else np.zeros(1, items.dtype), axis=0)

        def read(owners: Value, ranks: Value) -> Value:
            return take(padded, np.where(ranks < 0, -1, take(counts_before(counts), owners) + ranks))

        return RaggedLists(source, counts, read, flat=items)

    @staticmethod
    def of_matrix(matrix: Value, given: Value) -> RaggedLists:
        """From a row for each list, of which the ``given`` cells are its items."""
        counts = given.sum(axis=1)
        return RaggedLists.of_items(_each_row(counts), op.Compress(matrix, op.Reshape(given, [-1])), counts)

    @staticmethod
    def chosen(choices: Value, options: Sequence[RaggedLists]) -> RaggedLists:
        """For each row, the list of the option with its number."""
        choices = choices.ravel()
        places = [option.source.positions.ravel() for option in options]

        def choose(numbers: Value, values: Sequence[Value]) -> Value:
            return reduce(lambda rest, k: np.where(numbers == k, values[k], rest), range(1, len(values)), values[0])

        def read(owners: Value, ranks: Value) -> Value:
            numbers = take(choices, owners)
            own_ranks = (np.where(numbers == k, ranks, -1) for k in range(len(options)))
            parts = zip(options, places, own_ranks, strict=True)
            return choose(numbers, [option.read(take(place, owners), own) for option, place, own in parts])

        return RaggedLists(_each_row(choices), choose(choices, [option.lengths().ravel() for option in options]), read)

    def followed_by(self, other: RaggedLists) -> RaggedLists:
        """``row + other_row``."""
        own, theirs, count = self.source.positions.ravel(), other.source.positions.ravel(), self.lengths().ravel()

        def read(owners: Value, ranks: Value) -> Value:
            later = ranks - take(count, owners)
            first = self.read(take(own, owners), np.where(later < 0, ranks, -1))
            return np.where(later < 0, first, other.read(take(theirs, owners), np.maximum(later, -1)))

        return RaggedLists(_each_row(count), count + other.lengths().ravel(), read)

    def padded(self, padding: str) -> Value:
        """A row for each list, as wide as the longest."""
        ranks = op.Range(0, op.Concat(self.counts, [0], axis=0).max(), 1)
        places = np.where(ranks < self.counts[:, None], counts_before(self.counts)[:, None] + ranks, -1)
        items = op.Concat(self.items()[0], text_constant(padding), axis=0)
        return op.Gather(items, op.Gather(places, self.source.positions.ravel()))

    def lengths(self) -> Value:
        return self.source.spread(self.counts)

    def item(self, index: int) -> tuple[Value, Value]:
        """``row[index]`` for each row, and whether the row has it."""
        found = self.quickly(index)
        if found is None:
            present = self.counts > (index if index >= 0 else -index - 1)
            ranks = np.where(present, index if index >= 0 else self.counts + index, -1)
            found = self.read(positions_in(self.counts), ranks), present
        texts, present = self.source.spread(found)
        return texts, present

    def sliced(self, part: slice) -> RaggedLists:
        first, stop = slice_bounds(part, self.counts)
        step = part.step or 1

        def read(owners: Value, ranks: Value) -> Value:
            return self.read(owners, np.where(ranks < 0, -1, take(first, owners) + ranks * step))

        return RaggedLists(self.source, np.maximum(-((first - stop) // step), 0), read)

    def joined(self, separator: str) -> Value:
        """``separator.join(row)``."""
        owners, ranks = enumerated(np.maximum(self.counts, 1))
        absent = take(self.counts, owners) == 0
        items = op.Where(absent, text_constant(""), self.read(owners, np.where(absent, -1, ranks)))
        separators = op.Gather(text_constant("", separator), (ranks > 0).astype(np.int64))
        return self.source.spread(concatenated(op.StringConcat(separators, items), ranks))

    def items(self) -> tuple[Value, Value]:
        """The items of the distinct lists, one list after another, and the list that each is in."""
        owners, ranks = enumerated(self.counts)
        return self.read(owners, ranks) if self.flat is None else self.flat, owners

    def with_items(self, items: Value, kept: Value | None = None) -> RaggedLists:
        """The lists with other values in place of ``items()``, less those that are not ``kept``."""
        if kept is None:
            return RaggedLists.of_items(self.source, items, self.counts)
        return RaggedLists.of_items(self.source, items[kept], self._totals(kept))

    def without_repeats(self) -> RaggedLists:
        """Each list with only the first of its equal texts."""
        items, owners = self.items()
        items, owners = op.Concat(text_constant(""), items, axis=0), op.Concat([-1], owners, axis=0)  # Unique needs one
        codes = op.Unique(items, sorted=0, outputs=3)[2].declared([None])
        firsts = op.Unique(owners * op.Size(codes) + codes, sorted=1, outputs=2)[1].declared([None])
        kept = op.ScatterElements(np.zeros_like(owners), firsts, np.ones_like(firsts)) > 0
        return self.with_items(items[1:], kept[1:])

    def extremes(self, reduction: str) -> Value:
        """The "max" or "min" of each row's numbers, or any number for an empty row."""
        items, owners = self.items()
        firsts = self.read(positions_in(self.counts), np.minimum(self.counts - 1, 0))
        return self.source.spread(op.ScatterElements(firsts, owners, items, reduction=reduction))

    def totals(self, numbers: Value) -> Value:
        """For each row, the sum of a number that is given for each of ``items()``."""
        return self.source.spread(self._totals(numbers))

    def _totals(self, numbers: Value) -> Value:
        numbers = numbers if numbers.dtype.kind == "f" else numbers.astype(np.int64)
        zeros = np.zeros_like(self.counts, numbers.dtype)
        return op.ScatterElements(zeros, enumerated(self.counts)[0], numbers, reduction="add")

    def flattened(self) -> tuple[Value, Value]:
        """The items of every row, one row after another, and the row that each is in."""
        lists = self.source.positions.ravel()
        rows, ranks = enumerated(take(self.counts, lists))
        return op.Gather(self.items()[0], take(take(counts_before(self.counts), lists), rows) + ranks), rows


def _each_row(vector: Value) -> Distinct:
    return Distinct(vector, positions_in(vector)[:, None])


def characters(texts: Value) -> RaggedLists:
    """``list(text)``."""
    source = Distinct.of(texts)
    points = CodePoints.of(source.texts)
    return RaggedLists.of_items(source, points.characters[~points.ends], points.lengths)


@remembered
def _all_pieces(texts: Value, separator: str | None) -> tuple[Value, Value]:
    """What ``split`` makes of a vector of texts, and how many pieces each has. The texts are split as one string."""

    def cut(texts: Value, terminator: str) -> Value:
        whole = joined(texts + text_constant(terminator.join([separator or " "] * 2)))
        if separator is None:
            return strings.find_all(whole, f"{~PYTHON.white_space()}+")
        return op.Reshape(op.StringSplit(whole, delimiter=separator, outputs=2)[0], [-1]).declared([None])[:-1]

    pieces, ends = terminated(texts, cut)
    stops = flagged(ends)
    return pieces[~ends], stops - previous(stops, -1) - 1


def slice_bounds(part: slice, lengths: Value) -> tuple[Value, Value]:
    """The start and the stop of ``part.indices(length)`` for each length."""
    backwards = (part.step or 1) < 0
    lowest, highest = (-1, lengths - 1) if backwards else (0, lengths)

    def bound(index: int | None, from_top: bool) -> Value:
        if index is None:
            return highest if from_top else np.full_like(lengths, lowest)
        index = max(-(2**31) + 1, min(index, 2**31 - 1))
        return np.minimum(highest, index) if index >= 0 else np.maximum(lengths + index, lowest)

    return bound(part.start, backwards), bound(part.stop, not backwards)


def find_all(texts: Value, regex: Regex, group: int = 0) -> RaggedLists:
    """One group of every match."""
    source = Distinct.of(texts)
    found = Matches.of(source.texts, regex)

    def read(owners: Value, ranks: Value) -> Value:
        return found.group(group, np.where(ranks < 0, -1, take(found.firsts, owners) + ranks))[0]

    return RaggedLists(source, found.counts, read)


def split_by_pattern(texts: Value, regex: Regex, limit: int | None = None, *, from_end: bool = False) -> RaggedLists:
    """``re.split`` at the first ``limit`` matches, or at the last."""
    if regex.pattern.groups:
        raise UnsupportedError(
            f"splitting at {regex.pattern.pattern!r} cannot be exported, because it has a capturing group. "
            "Write the group as (?:...)."
        )
    source = Distinct.of(texts)
    found = Matches.of(source.texts, regex)
    counts = found.counts if limit is None else np.minimum(found.counts, limit)

    def read(owners: Value, ranks: Value) -> Value:
        _, starts, stops = stretches(found, counts, owners, np.maximum(ranks, 0), from_end=from_end)
        return found.points.between(starts, stops)

    return RaggedLists(source, counts + 1, read)


def split(
    texts: Value, separator: str | None = None, limit: int | None = None, *, from_end: bool = False
) -> RaggedLists:
    """``str.split``, or ``str.rsplit``."""
    source = Distinct.of(texts)
    if separator is None:
        if limit is None:
            return RaggedLists.of_items(source, *_all_pieces(source.texts, None))
        return _words(texts, limit, from_end)
    overlaps = any(separator.startswith(separator[start:]) for start in range(1, len(separator)))
    if from_end and overlaps:
        raise UnsupportedError(f"rsplit at {separator!r} cannot be exported, because it can overlap itself.")
    if limit is None and not overlaps and set(separator).isdisjoint(TERMINATORS):
        lists = RaggedLists.of_items(source, *_all_pieces(source.texts, separator))
    else:
        lists = split_by_pattern(texts, literal(separator), limit, from_end=from_end)

    def quickly(index: int) -> tuple[Value, Value] | None:
        most = index + 1 if limit is None else min(index + 1, limit)
        if not 0 <= index <= most <= _MOST_PADDED or not most or (from_end and limit is not None):
            return None
        pieces, counts = split_at_most(lists.source.texts, separator, most)
        return pieces[index], counts > (index or -1)

    return replace(lists, quickly=quickly)


def _words(texts: Value, limit: int, from_end: bool) -> RaggedLists:
    """The item at the limit runs to the far end of the text, white space included."""
    words = Regex(re.compile(r"\S+"))
    lists = find_all(texts, words)
    found = Matches.of(lists.source.texts, words)
    counts = np.minimum(found.counts, limit + 1)

    def read(owners: Value, ranks: Value) -> Value:
        firsts = found.firsts + found.counts - counts if from_end else found.firsts
        starts, stops = (take(places, np.where(ranks < 0, -1, take(firsts, owners) + ranks)) for places in found.span())
        if from_end:
            rest = (ranks == 0) & (take(counts, owners) > limit)
            return found.points.between(np.where(rest, take(found.points.starts, owners), starts), stops)
        return found.points.between(starts, np.where(ranks == limit, take(found.points.stops, owners), stops))

    return RaggedLists(lists.source, counts, read)
