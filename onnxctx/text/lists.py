"""A list of texts for each row, as ``split`` and ``findall`` make. Only the items that are asked for are computed."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from onnxctx.array import Symbolic, op, take
from onnxctx.errors import UnsupportedError
from onnxctx.text.distinct import Distinct
from onnxctx.text.matching import Matches
from onnxctx.text.points import concatenated, counts_before, enumerated, positions_in
from onnxctx.text.programs import Regex, literal
from onnxctx.text.searching import stretches
from onnxctx.text.strings import split_at_most, text_constant

_MOST_PADDED = 16  # items; StringSplit pads each row to the longest list


@dataclass(frozen=True, eq=False)
class Lists:
    """The lists are held for the distinct texts that they were made from."""

    source: Distinct
    counts: Symbolic  # the length of each list
    read: Callable[[Symbolic, Symbolic], Symbolic]  # the items at these lists and ranks; any text for the rank -1
    quickly: Callable[[int], tuple[Symbolic, Symbolic] | None] = lambda _: None  # a shorter way to one item

    @staticmethod
    def of_padded(matrix: Symbolic, padding: str) -> Lists:
        """From a row for each list."""
        given = matrix != padding
        counts = given.sum(axis=1)
        rows = Distinct(counts, positions_in(counts)[:, None])
        return Lists(rows, counts, lambda *_: None).with_items(op.Compress(matrix, op.Reshape(given, [-1])))

    def padded(self, padding: str) -> Symbolic:
        """A row for each list, as wide as the longest."""
        ranks = op.Range(0, op.Concat(self.counts, [0], axis=0).max(), 1)
        places = np.where(ranks < self.counts[:, None], counts_before(self.counts)[:, None] + ranks, -1)
        items = op.Concat(self.items()[0], text_constant(padding), axis=0)
        return op.Gather(items, op.Gather(places, self.source.positions.ravel()))

    def lengths(self) -> Symbolic:
        return self.source.spread(self.counts)

    def item(self, index: int) -> tuple[Symbolic, Symbolic]:
        """``row[index]`` for each row, and whether the row has it."""
        found = self.quickly(index)
        if found is None:
            present = self.counts > (index if index >= 0 else -index - 1)
            ranks = np.where(present, index if index >= 0 else self.counts + index, -1)
            found = self.read(positions_in(self.counts), ranks), present
        texts, present = self.source.spread(found)
        return texts, present

    def sliced(self, part: slice) -> Lists:
        first, stop = slice_bounds(part, self.counts)
        step = part.step or 1

        def read(owners: Symbolic, ranks: Symbolic) -> Symbolic:
            return self.read(owners, np.where(ranks < 0, -1, take(first, owners) + ranks * step))

        return Lists(self.source, np.maximum(-((first - stop) // step), 0), read)

    def joined(self, separator: str) -> Symbolic:
        """``separator.join(row)``."""
        owners, ranks = enumerated(np.maximum(self.counts, 1))
        absent = take(self.counts, owners) == 0
        items = op.Where(absent, text_constant(""), self.read(owners, np.where(absent, -1, ranks)))
        separators = op.Gather(text_constant("", separator), (ranks > 0).astype(np.int64))
        return self.source.spread(concatenated(op.StringConcat(separators, items), ranks))

    def items(self) -> tuple[Symbolic, Symbolic]:
        """The items of the distinct lists, one list after another, and the list that each is in."""
        owners, ranks = enumerated(self.counts)
        return self.read(owners, ranks), owners

    def with_items(self, items: Symbolic, kept: Symbolic | None = None) -> Lists:
        """The lists with other values in place of ``items()``, less those that are not ``kept``."""
        counts = self.counts if kept is None else self._totals(kept)
        padded = op.Concat(items if kept is None else items[kept], text_constant(""), axis=0)

        def read(owners: Symbolic, ranks: Symbolic) -> Symbolic:
            return op.Gather(padded, np.where(ranks < 0, -1, take(counts_before(counts), owners) + ranks))

        return Lists(self.source, counts, read)

    def totals(self, numbers: Symbolic) -> Symbolic:
        """For each row, the sum of a number that is given for each of ``items()``."""
        return self.source.spread(self._totals(numbers))

    def _totals(self, numbers: Symbolic) -> Symbolic:
        numbers = numbers if numbers.dtype.kind == "f" else numbers.astype(np.int64)
        zeros = np.zeros_like(self.counts, numbers.dtype)
        return op.ScatterElements(zeros, enumerated(self.counts)[0], numbers, reduction="add")

    def flattened(self) -> tuple[Symbolic, Symbolic]:
        """The items of every row, one row after another, and the row that each is in."""
        lists = self.source.positions.ravel()
        rows, ranks = enumerated(take(self.counts, lists))
        return op.Gather(self.items()[0], take(take(counts_before(self.counts), lists), rows) + ranks), rows


def slice_bounds(part: slice, lengths: Symbolic) -> tuple[Symbolic, Symbolic]:
    """The start and the stop of ``part.indices(length)`` for each length."""
    backwards = (part.step or 1) < 0
    lowest, highest = (-1, lengths - 1) if backwards else (0, lengths)

    def bound(index: int | None, from_top: bool) -> Symbolic:
        if index is None:
            return highest if from_top else np.full_like(lengths, lowest)
        index = max(-(2**31) + 1, min(index, 2**31 - 1))
        return np.minimum(highest, index) if index >= 0 else np.maximum(lengths + index, lowest)

    return bound(part.start, backwards), bound(part.stop, not backwards)


def find_all(texts: Symbolic, regex: Regex, group: int = 0) -> Lists:
    """One group of every match."""
    source = Distinct.of(texts)
    found = Matches.of(source.texts, regex)

    def read(owners: Symbolic, ranks: Symbolic) -> Symbolic:
        return found.group(group, np.where(ranks < 0, -1, take(found.firsts, owners) + ranks))[0]

    return Lists(source, found.counts, read)


def split_by_pattern(texts: Symbolic, regex: Regex, limit: int | None = None, *, from_end: bool = False) -> Lists:
    """``re.split`` at the first ``limit`` matches, or at the last."""
    if regex.pattern.groups:
        raise UnsupportedError(
            f"splitting at {regex.pattern.pattern!r} cannot be exported, because it has a capturing group. "
            "Write the group as (?:...)."
        )
    source = Distinct.of(texts)
    found = Matches.of(source.texts, regex)
    counts = found.counts if limit is None else np.minimum(found.counts, limit)

    def read(owners: Symbolic, ranks: Symbolic) -> Symbolic:
        _, starts, stops = stretches(found, counts, owners, np.maximum(ranks, 0), from_end=from_end)
        return found.points.between(starts, stops)

    return Lists(source, counts + 1, read)


def split(texts: Symbolic, separator: str | None = None, limit: int | None = None, *, from_end: bool = False) -> Lists:
    """``str.split``, or ``str.rsplit``."""
    if separator is None:
        return _words(texts, limit, from_end)
    overlaps = any(separator.startswith(separator[start:]) for start in range(1, len(separator)))
    if from_end and overlaps:
        raise UnsupportedError(f"rsplit at {separator!r} cannot be exported, because it can overlap itself.")
    lists = split_by_pattern(texts, literal(separator), limit, from_end=from_end)

    def quickly(index: int) -> tuple[Symbolic, Symbolic] | None:
        most = index + 1 if limit is None else min(index + 1, limit)
        if not 0 <= index <= most <= _MOST_PADDED or not most or (from_end and limit is not None):
            return None
        pieces, counts = split_at_most(lists.source.texts, separator, most)
        return pieces[index], counts > (index or -1)

    return replace(lists, quickly=quickly)


def _words(texts: Symbolic, limit: int | None, from_end: bool) -> Lists:
    """The item at the limit runs to the far end of the text, white space included."""
    words = Regex(re.compile(r"\S+"))
    lists = find_all(texts, words)
    if limit is None:
        return lists
    found = Matches.of(lists.source.texts, words)
    counts = np.minimum(found.counts, limit + 1)

    def read(owners: Symbolic, ranks: Symbolic) -> Symbolic:
        firsts = found.firsts + found.counts - counts if from_end else found.firsts
        starts, stops = (take(places, np.where(ranks < 0, -1, take(firsts, owners) + ranks)) for places in found.span())
        if from_end:
            rest = (ranks == 0) & (take(counts, owners) > limit)
            return found.points.between(np.where(rest, take(found.points.starts, owners), starts), stops)
        return found.points.between(starts, np.where(ranks == limit, take(found.points.stops, owners), stops))

    return Lists(lists.source, counts, read)
