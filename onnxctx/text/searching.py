"""What the functions of ``re`` give, for a vector or a column of texts."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from onnxctx.array import Value, op, take
from onnxctx.text.characters import PatternError
from onnxctx.text.distinct import on_distinct
from onnxctx.text.matching import Matches
from onnxctx.text.points import concatenated, enumerated
from onnxctx.text.programs import ATOMS, Regex, flags_within, parser
from onnxctx.text.strings import matches, text_constant

_ANCHORS = {"BEGINNING_STRING": r"\A", "END_STRING": r"\z", "BEGINNING_LINE": "(?m:^)", "END_LINE": "(?m:$)"}
# RE2 limits both how often a pattern repeats and the memory that it compiles to.
_MOST_REPEATS, _LONGEST_EXPRESSION = 1000, 50_000


def has_match(texts: Value, regex: Regex) -> Value:
    """Whether each text has a match. The runtime's own engine answers this where it can read the pattern."""
    try:
        body, _ = _for_re2(regex, regex.parsed(), regex.pattern.flags, last=True)
    except PatternError:
        return count_matches(texts, regex) > 0
    texts.ctx.check_opset_version(20, "text")
    before, after = {"search": (".*", ".*"), "match": ("", ".*"), "fullmatch": ("", "")}[regex.method]
    return matches(texts, f"(?s){before}(?:{body}){after}")


def _for_re2(regex: Regex, items: Any, flags: int, last: bool, copies: int = 1) -> tuple[str, int]:
    """The pattern with every class spelled out, and its size once repeats are unrolled. Nothing follows the last."""
    source, size = "", 0
    for position, (operator, operand) in enumerate(items, 1):
        name, final = str(operator), last and position == len(items)
        if name in ATOMS:
            part = str(regex.atom(name, operand, flags))
            own = len(part)
        elif name == "AT" and (anchor := regex.anchor(operand, flags)) in _ANCHORS:
            part, own = _ANCHORS[anchor], 1
        elif name == "AT" and anchor == "END" and final:
            part, own = "" if regex.method == "fullmatch" else r"\n?\z", 1
        elif name == "BRANCH":
            options = [_for_re2(regex, option, flags, final, copies) for option in operand[1]]
            part, own = "|".join(option for option, _ in options), sum(length for _, length in options)
        elif name == "SUBPATTERN":
            part, own = _for_re2(regex, operand[3], flags_within(operand, flags), final, copies)
        elif name in ("MAX_REPEAT", "MIN_REPEAT"):
            least, most = operand[0], "" if operand[1] == parser.MAXREPEAT else operand[1]
            times = max(int(most or least), 1)
            part, own = _for_re2(regex, operand[2], flags, False, copies * times)
            part, own = f"(?:{part}){{{least},{most}}}", own * times
        else:
            raise PatternError("RE2 reads it differently")
        source, size = source + (part if name in ATOMS else f"(?:{part})"), size + own
    if copies > _MOST_REPEATS or size > _LONGEST_EXPRESSION:
        raise PatternError("it is too large")
    return source, size


@on_distinct
def count_matches(texts: Value, regex: Regex) -> Value:
    return Matches.of(texts, regex).counts


def _first(found: Matches) -> Value:
    return np.where(found.counts > 0, found.firsts, -1)


@on_distinct
def extract(texts: Value, regex: Regex, group: int) -> tuple[Value, Value]:
    """A group of the first match, and whether there is a match in which it took part."""
    found = Matches.of(texts, regex)
    return found.group(group, _first(found))


@on_distinct
def first_span(texts: Value, regex: Regex, group: int) -> tuple[Value, ...]:
    """Where a group of the first match starts and stops, or -1 twice."""
    found = Matches.of(texts, regex)
    places = (take(places, _first(found)) for places in found.span(group))
    return tuple(np.where(place < 0, -1, place - found.points.starts) for place in places)


def template_of(pattern: re.Pattern[str], replacement: str) -> tuple[str | int, ...]:
    """The replacement of ``re.sub`` as texts and numbers of groups. Python raises its own error for a bad one."""
    unused = (chr(point) for point in range(0xE000, 0xF8FF) if chr(point) not in replacement)
    marks = [next(unused) for _ in range(pattern.groups + 2)]
    names = {number: f"?P<{name}>" for name, number in pattern.groupindex.items()}
    # A match whose groups are single marks shows how Python reads the replacement. Group 0 is all of them.
    probe = marks[0] + "".join(f"({names.get(n, '')}{marks[n]})" for n in range(1, len(marks) - 1)) + marks[-1]
    expanded = re.sub(probe, replacement, "".join(marks)).replace("".join(marks), marks[0])
    parts = re.split(f"([{''.join(marks)}])", expanded)
    return tuple(marks.index(part) if part in marks else part for part in parts if part)


@on_distinct
def substitute(texts: Value, regex: Regex, template: Sequence[str | int], limit: int | None = None) -> Value:
    """``re.sub``, for at most ``limit`` matches in each text."""
    found = Matches.of(texts, regex)
    counts = found.counts if limit is None else np.minimum(found.counts, limit)
    owners, ranks = enumerated(counts + 1)
    after, starts, stops = stretches(found, counts, owners, ranks)
    parts = [text_constant(part) if isinstance(part, str) else found.group(part, after)[0] for part in template]
    pieces = found.points.between(starts, stops)
    if parts:
        pieces = op.StringConcat(pieces, op.Where(after < 0, text_constant(""), reduce(op.StringConcat, parts)))
    return concatenated(pieces, ranks)


def stretches(
    found: Matches, counts: Value, owners: Value, ranks: Value, *, from_end: bool = False
) -> tuple[Value, Value, Value]:
    """The stretches that lie between the first (or last) ``counts`` matches of each text, picked by text and rank.

    Returns the number of the match after each, or -1; and where each starts and stops.
    """
    numbers = take(found.firsts + found.counts - counts if from_end else found.firsts, owners) + ranks
    before, after = np.where(ranks > 0, numbers - 1, -1), np.where(ranks < take(counts, owners), numbers, -1)
    starts, stops = found.span()
    first = np.where(before < 0, take(found.points.starts, owners), take(stops, before))
    return after, first, np.where(after < 0, take(found.points.stops, owners), take(starts, after))
