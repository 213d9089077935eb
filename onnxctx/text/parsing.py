"""Numbers from text. Cast reads "12abc" as 12 and fails on "", so it is given only what a pattern has vouched for."""

from __future__ import annotations

import re
from functools import cache

import numpy as np

from onnxctx.array import Value, amend_rows, constant, lookup, op, take
from onnxctx.array.ops import remembered
from onnxctx.text.characters import Characters, as_text, matched_by
from onnxctx.text.points import CodePoints
from onnxctx.text.strings import matches, text_constant

_NOT_FINITE = "[iI][nN][fF](?:[iI][nN][iI][tT][yY])?"
_ASCII_SPACE = r"[ \t-\r]*"
_LARGEST = np.finfo(np.float64).max


def _python_grammar(number: str) -> str:
    """In ``number``, D stands for digits of any script with single underscores between them."""
    digit = matched_by(r"\d")
    space = matched_by(r"\s") - Characters((0x1C, 0x20))
    return f"{space}*[+-]?(?:{number.replace('D', f'(?:{digit}(?:_?{digit})*)')}){space}*"


def is_float(texts: Value) -> Value:
    """Whether ``float`` accepts the text."""
    return matches(texts, _python_grammar(rf"(?:D\.?D?|\.D)(?:[eE][+-]?D)?|{_NOT_FINITE}|[nN][aA][nN]"))


def is_integer(texts: Value) -> Value:
    """Whether ``int`` accepts the text."""
    return matches(texts, _python_grammar("D"))


def is_plain_number(texts: Value) -> Value:
    """Whether the text is a number in ASCII, with no underscores, as ``pandas.to_numeric`` asks."""
    finite = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
    return matches(texts, f"{_ASCII_SPACE}[+-]?{finite}{_ASCII_SPACE}|[+-]?{_NOT_FINITE}")


@remembered
def to_float(texts: Value) -> Value:
    """``float(text)``. It is NaN for a text that ``float`` rejects."""
    flat = texts.ravel()
    usual = matches(flat, r" *[+-]?(?:[0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})(?:[eE][+-]?[0-9]{1,2})?")
    # Cast takes its decimal point from the C locale, which the host program may have changed.
    usual = usual & op.Equal(op.Cast(constant(texts.ctx, text_constant("0.5")), to=np.float64), 0.5)
    values = op.Cast(op.Where(usual, flat, text_constant("0")), to=np.float64)

    def unusual(texts: Value) -> Value:
        numeric = is_float(texts) & ~matches(texts, "(?s).*[aA].*")
        return amend_rows(np.full_like(numeric, np.nan, np.float64), ~numeric, _any_float, texts)

    return _shaped(amend_rows(values, usual, unusual, flat), texts)


@remembered
def to_integer(texts: Value) -> tuple[Value, Value]:
    """``int(text)`` for a text that ``int`` accepts, and whether it fits in 64 bits."""
    flat = texts.ravel()
    usual = matches(flat, " *[+-]?[0-9]{1,18}")
    values = op.Cast(op.Where(usual, flat, text_constant("0")), to=np.int64)
    values = _shaped(amend_rows(values, usual, _any_integer, flat), texts)
    return values, values != np.iinfo(np.int64).min


def _shaped(values: Value, like: Value) -> Value:
    return (values if like.ndim == 1 else values.reshape(-1, *like.shape[1:])).declared(like.shape)


@cache
def _digits() -> list[str]:
    return re.findall(r"\d", as_text(np.arange(0x20000)))


def digit_values(points: CodePoints) -> Value:
    """The value of each character that is a digit, and -1 for the others."""
    return lookup(points.characters, _digits(), list(map(int, _digits())), -1)


def _whole_number(points: CodePoints, digits: Value, counted: Value, most: int) -> Value:
    """The number that each text's ``counted`` digits spell. Digits beyond the last ``most`` all weigh 10 ** most."""
    places = take(points.totals(counted), points.rows) - points.so_far(counted)
    return points.totals(np.where(counted, digits * take(10 ** np.arange(most + 1), np.minimum(places, most)), 0))


def _any_integer(texts: Value) -> Value:
    """The lowest int64 stands for a number that does not fit."""
    points = CodePoints.of(texts)
    digits = digit_values(points)
    counted = (digits >= 0) & (points.so_far(digits > 0) > 0)
    size = _whole_number(points, digits, counted, 18)
    fits = (points.totals(counted) <= 19) & (size >= 0)
    return np.where(fits, np.where(matches(texts, "(?s).*-.*"), -size, size), np.iinfo(np.int64).min)


def _any_float(texts: Value) -> Value:
    """The text is rewritten as ASCII digits and an exponent, within the range that Cast accepts."""
    points = CodePoints.of(texts)
    digits = digit_values(points)
    in_exponent = points.so_far(points.within(Characters.of("eE"))) > 0
    in_mantissa = (digits >= 0) & ~in_exponent
    significant = in_mantissa & (points.so_far(digits > 0) > 0)
    mantissa = points.put_together(op.Gather(text_constant(*"0123456789", ""), np.where(significant, digits, -1)))
    exponent = _whole_number(points, digits, (digits >= 0) & in_exponent, 9)
    exponent = np.where(matches(texts, "(?s).*[eE]-.*"), -exponent, exponent)
    decimals = points.totals(in_mantissa & (points.so_far(points.within(Characters.of("."))) > 0))
    count = points.totals(significant)
    magnitude = np.clip(count + exponent - decimals, -350, 350)

    def read(shift: Value) -> Value:
        power = (magnitude + shift - count).astype(str)
        return op.Cast(text_constant("0") + mantissa + text_constant("e") + power, to=np.float64)

    # Cast fails on a number that overflows or is subnormal, so those are read at a smaller scale.
    low, high = magnitude < -306, magnitude > 308
    scaled = read(np.where(low, 100, np.where(high, -100, 0)))
    high = high & (scaled >= 1.797693134862315e208)
    size = np.where(low, scaled * 1e-100, read(np.where(low, 100, np.where(high, -100, 0))))
    size = np.where(high, np.where(scaled > 1.7976931348623158e208, np.inf, _LARGEST), size)
    size = np.where(matches(texts, "(?s).*[fF].*"), np.inf, size)
    return size * np.where(matches(texts, "(?s)[^eE]*-.*"), -1.0, 1.0)
