"""Dates from text, by a format of ``strptime`` or as ISO 8601."""

from __future__ import annotations

import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import reduce
from itertools import groupby
from typing import Any

import numpy as np

from onnxctx.array import Value, amend_rows, lookup, op, take
from onnxctx.array.ops import remembered
from onnxctx.dates import calendar
from onnxctx.dates.formatting import directives, names
from onnxctx.errors import UnsupportedError
from onnxctx.text.distinct import Distinct
from onnxctx.text.matching import Matches
from onnxctx.text.parsing import digit_values
from onnxctx.text.programs import Regex
from onnxctx.text.strings import matches, split_at_most, text_constant

# The width of each number and the ways to write it, of which the first is the usual one. Longer ways come first.
_NUMBERS: dict[str, tuple[Any, ...]] = {
    "Y": (4, r"\d{4}"),
    "y": (2, r"\d\d"),
    "m": (2, r"0[1-9]|1[0-2]", "[1-9]"),
    "d": (2, r"0[1-9]|[12]\d|3[01]", " ?[1-9]"),
    "j": (3, r"00[1-9]|0[1-9]\d|[12]\d\d|3[0-5]\d|36[0-6]", r"0[1-9]|[1-9]\d?"),
    "H": (2, r"[01]\d|2[0-3]", r"\d"),
    "I": (2, r"0[1-9]|1[0-2]", "[1-9]"),
    "M": (2, r"[0-5]\d", r"\d"),
    "S": (2, r"[0-5]\d", r"6[01]|\d"),
}
_NAMES = "aAbBp"
_OFFSET = r"(?:(?-i:Z)|(?P<sign>[+-])(?P<hours>\d\d)(?::?(?P<minutes>[0-5]\d))?)"
_WIDTHS = {name: width for name, (width, *_) in _NUMBERS.items()} | {"hours": 2, "minutes": 2}
ISO = re.compile(
    r"(?P<Y>[0-9]{4})-(?P<m>0[1-9]|1[0-2])-(?P<d>[0-3][0-9])"
    r"(?:(?:(?P<T>T)| )(?P<H>[01][0-9]|2[0-3]):(?P<M>[0-5][0-9])(?::(?P<S>[0-5][0-9])(?:\.(?P<f>[0-9]{1,9}))?)?"
    rf"(?P<z>{_OFFSET})?)?",
    re.ASCII,
)
_OPTIONAL_PARTS = {"T": 2, "H": 4, "S": 8, "f": 16, "z": 32}  # the bit 1 is set for every valid text
_EXAMPLE = datetime(2000, 1, 1)


@dataclass(frozen=True, eq=False)
class Parsed:
    """What each text says. Where it is not ``valid``, the other values mean nothing."""

    valid: Value
    seconds: Value  # on its own clock, since 1970
    nanoseconds: Value
    offset: Value  # seconds ahead of UTC
    layout: Value  # a bit for each of the optional parts that it has

    @property
    def has_offset(self) -> Value:
        return op.BitwiseAnd(self.layout, _OPTIONAL_PARTS["z"]) > 0


@remembered
def strptime(texts: Value, form: str, *, strict: bool = False) -> Parsed:
    """As pandas reads a format. ``datetime.strptime`` is ``strict``, with six decimals and no leap second."""
    texts.ctx.check_opset_version(20, "text")
    return _parsed(texts, _pattern(form, strict), [form])


@remembered
def from_iso(texts: Value, likely_form: str | None = None) -> Parsed:
    """The extended forms of ISO 8601: a date, and perhaps a time with minutes, seconds, decimals and an offset."""
    texts.ctx.check_opset_version(20, "text")
    forms = ["%Y-%m-%d", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S"]
    return _parsed(texts, ISO, [likely_form] if likely_form in forms else forms)


def _parsed(texts: Value, pattern: re.Pattern[str], usual_forms: list[str]) -> Parsed:
    """Texts in a usual form are only split at its punctuation. The pattern's automata run on the rest."""

    def read(texts: Value, forms: list[str]) -> Value:
        if not forms:
            distinct = Distinct.of(texts)
            return op.Gather(_by_pattern(distinct.texts, pattern), distinct.positions)
        usual = matches(texts, _usual_pattern(forms[0]))
        example = text_constant(_EXAMPLE.strftime(forms[0]))
        fields = _by_splitting(
            amend_rows(texts, usual, lambda rest: op.Expand(example, op.Shape(rest)), texts), forms[0]
        )
        layout = sum(_OPTIONAL_PARTS.get(part[-1], 0) for part in directives(forms[0]))
        return amend_rows(_combined(fields, layout), usual, lambda rest: read(rest, forms[1:]), texts)

    forms = [form for form in usual_forms if _can_be_split(form)]
    if "%M" in usual_forms[0]:
        table = read(texts.ravel(), forms)
    else:  # days repeat, where times of day seldom do
        distinct = Distinct.of(texts)
        table = op.Gather(read(distinct.texts, forms), distinct.positions.ravel())
    parts = (table[:, k] if texts.ndim == 1 else table[:, k : k + 1] for k in range(4))
    layout, seconds, nanoseconds, offset = (part.declared(texts.shape) for part in parts)
    return Parsed(layout > 0, seconds, nanoseconds, offset, layout)


def _pattern(form: str, strict: bool) -> re.Pattern[str]:
    source, parts = "", directives(form)
    for part in parts:
        name = part[1:]
        if part == "%%" or not part.startswith("%"):
            source += r"\s+".join(map(re.escape, re.split(r"\s+", part.replace("%%", "%"))))
        elif name == "S" and strict:
            source += r"(?P<S>[0-5]\d|(?!6[01])\d)"
        elif name in _NUMBERS:
            source += f"(?P<{name}>{'|'.join(_NUMBERS[name][1:])})"
        elif name and name in _NAMES:
            source += f"(?P<{name}>{'|'.join(map(re.escape, sorted(names(part), key=len, reverse=True)))})"
        elif name in ("f", "z"):
            source += f"(?P<f>[0-9]{{1,{6 if strict else 9}}})" if name == "f" else f"(?P<z>{_OFFSET})"
        else:
            raise UnsupportedError(f"the directive {part} in the date format {form!r} cannot be exported.")
    given = [part[1:] for part in parts if part.startswith("%") and part != "%%"]
    rivals = ("Yy", "mbBj", "dj", "HI", *given)
    if not set(given) - set("aApzf") or any(sum(name in same for name in given) > 1 for same in rivals):
        raise UnsupportedError(f"the date format {form!r} cannot be exported. Give each part of the date once.")
    return re.compile(source, re.IGNORECASE)


def _tokens(form: str) -> list[list[str]]:
    """The format as runs of directives and runs of other text, in turn."""
    return [list(run) for _, run in groupby(directives(form), lambda part: part.startswith("%"))]


def _can_be_split(form: str) -> bool:
    """Whether punctuation alone tells the parts apart. Adjacent numbers are read as one, and then divided."""

    def fits(run: list[str]) -> bool:
        if not run[0].startswith("%"):
            return len(run[0]) == 1 and (run[0] in "T-/.:,_ ")
        return all(part[1:] in _NUMBERS for part in run) or (run in (["%b"], ["%B"]) and _are_plain(names(run[0])))

    return form.startswith("%") and _tokens(form)[-1][0].startswith("%") and all(map(fits, _tokens(form)))


def _are_plain(words: list[str]) -> bool:
    return all(word.isascii() and word.isalpha() and "T" not in word for word in words)


def _usual_pattern(form: str) -> str:
    def usual(part: str) -> Any:
        if not part.startswith("%"):
            return f"[{part}]"
        return _NUMBERS[part[1]][1] if part[1] in _NUMBERS else "|".join(names(part))

    return "".join(f"(?:{usual(part)})" for part in directives(form))


def _by_splitting(texts: Value, form: str) -> dict[str, Value]:
    tokens, pieces = _tokens(form), []
    for (separator,), same in groupby(tokens[1::2]):
        *firsts, texts = split_at_most(texts, separator, len(list(same)))[0]
        pieces += firsts
    fields = {}
    for run, piece in zip(tokens[::2], [*pieces, texts], strict=True):
        if run[0][1] in _NAMES:
            fields[run[0][1]] = lookup(piece, names(run[0]), np.arange(12), 0)
            continue
        number = op.Cast(piece, to=np.int64)
        for part in run[:0:-1]:
            unit = 10 ** _WIDTHS[part[1]]
            fields[part[1]], number = op.Mod(number, unit), op.Div(number, unit)
        fields[run[0][1]] = number
    return fields


def _by_pattern(texts: Value, pattern: re.Pattern[str]) -> Value:
    """As in Python, the first match that backtracking finds must reach the end of the text."""
    found = Matches.of(texts, Regex(pattern, "match"))
    points, numbers = found.points, np.where(found.counts > 0, found.firsts, -1)
    digits = np.maximum(digit_values(points), 0)
    fields, layout = {}, np.zeros_like(numbers)
    for name, group in pattern.groupindex.items():
        starts, stops = (take(places, numbers) for places in found.span(group))
        if name in _OPTIONAL_PARTS:
            layout = layout + (starts >= 0).astype(np.int64) * _OPTIONAL_PARTS[name]
        if name in _WIDTHS or name == "f":
            weights = 10 ** np.arange(_WIDTHS.get(name, 9))
            places = starts[:, None] + np.arange(8, -1, -1) if name == "f" else stops[:, None] - np.arange(1, 5)
            places = places[:, : len(weights)]
            inside = (places >= starts[:, None]) & (places < stops[:, None])
            fields[name] = (take(digits, np.where(inside, places, -1)) * weights).sum(axis=1)
        elif name == "sign":
            fields[name] = lookup(op.Gather(points.characters, starts), ["-"], [-1], 1)
        elif name in _NAMES:
            fields[name] = _position_of_name(found.group(group, numbers)[0], names(f"%{name}"))
    return _combined(fields, layout, take(found.span()[1], numbers) == points.stops)


def _position_of_name(texts: Value, words: list[str]) -> Value:
    """The name may be in any case. It is -1 for the odd letters, such as ſ, that match one but do not fold to it."""
    spellings = ("".join(f"[{c.lower()}{c.upper()}]" for c in word) for word in words)
    numbers = (matches(texts, spelling).astype(np.int64) * k for k, spelling in enumerate(spellings, 1))
    return reduce(operator.add, numbers) - 1


def _combined(fields: Mapping[str, Value], layout: Any, matched: Any = True) -> Value:
    """A row for each text: its layout, or 0 if it is no date; seconds; nanoseconds; the offset."""
    zero = np.zeros_like(next(iter(fields.values())))
    year = fields["y"] + np.where(fields["y"] < 69, 2000, 1900) if "y" in fields else fields.get("Y", zero + 1900)
    month = next((fields[name] + (name != "m") for name in "mbB" if name in fields), zero + 1)
    day = fields.get("d", fields.get("j", 1))
    hour = fields["I"] % 12 + 12 * fields.get("p", 0) if "I" in fields else fields.get("H", 0)
    seconds = calendar.days_since_1970(year, month, day) * 86400 + (hour * 3600 + fields.get("M", 0) * 60)
    offset = (fields["hours"] * 3600 + fields["minutes"] * 60) * fields["sign"] if "sign" in fields else zero
    valid = matched & (year > 0)
    if "d" in fields:
        valid = valid & (day > 0) & (day <= calendar.month_length(year, month))
    for name in sorted(fields.keys() & set(_NAMES)):
        valid = valid & (fields[name] >= 0)
    if "sign" in fields:
        valid = valid & (fields["hours"] < 24)
    status = valid.astype(np.int64) * (layout + 1)
    return np.stack([status, seconds + fields.get("S", 0), fields.get("f", zero), offset], axis=1)
