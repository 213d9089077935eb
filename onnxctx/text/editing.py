"""Measuring, cutting, padding and replacing, as the methods of ``str`` do, for a vector or a column of texts."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Literal

import numpy as np

from onnxctx.array import Value, amend_rows, op, take
from onnxctx.text.characters import Characters
from onnxctx.text.dialects import PYTHON
from onnxctx.text.distinct import on_distinct
from onnxctx.text.lists import slice_bounds
from onnxctx.text.points import CodePoints, counts_before, flagged
from onnxctx.text.programs import Regex, literal
from onnxctx.text.searching import first_span, has_match, substitute
from onnxctx.text.strings import matches, split_at_most, text_constant

Side = Literal["left", "right", "both"]
_FEW_OCCURRENCES = 3


@on_distinct
def length(texts: Value) -> Value:
    return CodePoints.of(texts).lengths


@on_distinct
def sliced(texts: Value, start: int | None, stop: int | None, step: int | None = None) -> Value:
    """``text[start:stop:step]``."""
    points, step = CodePoints.of(texts), step or 1
    first, last = slice_bounds(slice(start, stop, step), points.lengths)
    begin, end = start or 0, stop if stop is not None else 0
    bounded = step > 0 and ((begin < 0 and end <= 0) or (begin >= 0 and stop is not None and end >= 0))
    longest = len(range(begin, end, step)) if bounded else None
    return points.between(points.starts + first, points.starts + last, step, longest=longest)


def character_at(texts: Value, index: int) -> tuple[Value, Value]:
    """``text[index]``, and whether the text is long enough."""
    characters = sliced(texts, index, index + 1 or None)
    return characters, characters != ""


@on_distinct
def strip(texts: Value, members: Characters | None = None, side: Side = "both") -> Value:
    """Without these characters, or Python's white space, at one end or both."""
    members = PYTHON.white_space() if members is None else members

    def stripped(texts: Value) -> Value:
        points = CodePoints.of(texts)
        kept = ~points.within(members)  # which includes the terminators
        places, before = flagged(kept), counts_before(kept)
        starts = points.starts if side == "right" else take(places, take(before, points.starts))
        last = take(op.Concat([-1], places, axis=0), take(before, points.stops))
        return points.between(starts, points.stops if side == "left" else last + 1)

    untidy = {"left": f"{members}.*", "right": f".*{members}", "both": f"{members}.*|.*{members}"}[side]
    return amend_rows(texts, ~matches(texts, f"(?s){untidy}"), stripped, texts)


def starts_with(texts: Value, prefixes: Iterable[str]) -> Value:
    return has_match(texts, Regex(re.compile(any_of(prefixes)), "match"))


def ends_with(texts: Value, suffixes: Iterable[str]) -> Value:
    return has_match(texts, Regex(re.compile(rf"{any_of(suffixes)}\Z")))


def any_of(texts: Iterable[str]) -> str:
    """A pattern for these fixed texts."""
    options = list(map(re.escape, texts))
    return f"(?:{'|'.join(options)})" if options else r"[^\s\S]"


def contains(texts: Value, part: str) -> Value:
    return has_match(texts, literal(part))


def find(texts: Value, part: str, *, last: bool = False) -> Value:
    """``str.find``, or ``str.rfind``."""
    if last:
        return first_span(texts, Regex(re.compile(f"(?s).*({re.escape(part)})"), "match"), 1)[0]
    return first_span(texts, literal(part), 0)[0]


@on_distinct
def remove_prefix(texts: Value, prefix: str) -> Value:
    return op.Where(starts_with(texts, [prefix]), sliced(texts, len(prefix), None), texts)


@on_distinct
def remove_suffix(texts: Value, suffix: str) -> Value:
    return op.Where(ends_with(texts, [suffix]), sliced(texts, None, -len(suffix) or None), texts)


@on_distinct
def replace(texts: Value, old: str, new: str, limit: int | None = None) -> Value:
    """Most texts hold ``old`` only a few times, and are split there and joined again. The automata take the rest."""

    def by_pattern(texts: Value) -> Value:
        return substitute(texts, literal(old), (new,), limit)

    if not old or limit == 0:
        return by_pattern(texts)
    most = _FEW_OCCURRENCES if limit is None else min(limit, _FEW_OCCURRENCES)
    (result, *pieces), counts = split_at_most(texts, old, most)
    for rank, piece in enumerate(pieces, 1):
        result = result + op.Gather(text_constant("", new), (counts > rank).astype(np.int64)) + piece
    return result if limit == most else amend_rows(result, ~contains(pieces[-1], old), by_pattern, texts)


@on_distinct
def translate(texts: Value, table: tuple[tuple[str, str], ...]) -> Value:
    """With each character of these pairs replaced by the text beside it."""
    if not table:
        return texts
    points = CodePoints.of(texts)
    return points.put_together(points.translated(dict(table)))


def repeated(character: str, counts: Value, most: int) -> Value:
    """The character so many times. A count is taken to be from 0 to ``most``."""
    counts = np.clip(counts, 0, max(most, 0))
    if most <= 64:
        return op.Gather(text_constant(*(character * count for count in range(max(most, 0) + 1))), counts)
    half = repeated(character, op.Div(counts, 2), most // 2)
    return op.StringConcat(op.StringConcat(half, half), repeated(character, op.Mod(counts, 2), 1))


@on_distinct
def pad(texts: Value, width: int, side: Side | Literal["around"], filler: str = " ") -> Value:
    """Filled up to the width at that side. "both" centres as ``str.center`` does, and "around" as ``format`` does."""
    lacking = np.maximum(width - CodePoints.of(texts).lengths, 0)
    if side == "right":
        return op.StringConcat(texts, repeated(filler, lacking, width))
    if side == "left":
        return op.StringConcat(repeated(filler, lacking, width), texts)
    left = op.Div(lacking + (width % 2 if side == "both" else 0), 2)
    return repeated(filler, left, width) + texts + repeated(filler, lacking - left, width)


@on_distinct
def zero_fill(texts: Value, width: int) -> Value:
    """``str.zfill``, which puts the zeros after a sign."""
    points = CodePoints.of(texts)
    zeros = repeated("0", width - points.lengths, width)
    signed = matches(texts, "(?s)[+-].*")

    def after_the_sign(texts: Value, zeros: Value) -> Value:
        return sliced(texts, 0, 1) + zeros + sliced(texts, 1, None)

    return amend_rows(zeros + texts, ~signed, after_the_sign, texts, zeros)


def ordered_before(texts: Value, bound: str) -> Value:
    """``text < bound``, which compares code points."""
    pattern = r"[^\s\S]"
    for character in reversed(bound):
        smaller = rf"|[\x00-{re.escape(chr(ord(character) - 1))}]" if character != "\0" else ""
        pattern = rf"(?:\Z{smaller}|{re.escape(character)}{pattern})"
    return has_match(texts, Regex(re.compile(pattern), "match"))
