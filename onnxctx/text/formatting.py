"""Text from numbers, as Python writes it. Cast keeps only 8 digits of a float, so the digits are worked out here."""

from __future__ import annotations

import math
import re
from fractions import Fraction
from functools import cache

import numpy as np

from onnxctx.array import Value, amend_rows, lookup, op, take
from onnxctx.array.kernels import exact_product, is_negative
from onnxctx.array.ops import remembered
from onnxctx.errors import UnsupportedError
from onnxctx.graph.types import STRING, Array
from onnxctx.text.editing import pad, repeated, sliced, zero_fill
from onnxctx.text.programs import Regex
from onnxctx.text.searching import substitute
from onnxctx.text.strings import text_constant

_TENS = 10 ** np.arange(19)
_LOWEST_EXPONENT, _HIGHEST_EXPONENT = -1074, 971  # of the last bit of a float64
_SPECIFICATION = re.compile(
    r"(?:(?P<filler>.)?(?P<align>[<>^]))?(?P<sign>[-+ ]?)(?P<zero>0?)(?P<width>[0-9]{0,4})(?P<comma>,?)"
    r"(?:\.(?P<precision>[0-9]{1,4}))?(?P<type>[dsf%]?)",
    re.DOTALL,
)
_THOUSANDS = Regex(re.compile(r"([0-9])(?=(?:[0-9]{3})+\Z)"))


def to_text(values: Value) -> Value:
    """``str(value)`` for texts, booleans, integers and float64."""
    if values.dtype == STRING or values.dtype.kind in "iu":
        return values.astype(str)
    if values.dtype.kind == "b":
        return lookup(values, [1], ["True"], "False")
    if values.dtype != np.float64:
        raise UnsupportedError(f"{values.dtype} values cannot become text. Convert them to float64 first.")
    return _float_text(values)


def with_zeros(numbers: Value, width: int) -> Value:
    """``f"{number:0{width}d}"`` for numbers from 0 up."""
    if width <= 2:
        return op.Where(numbers < 10 ** (width - 1), text_constant("0" * (width - 1)), "") + numbers.astype(str)
    return repeated("0", width - _digit_count(numbers), width) + numbers.astype(str)


def _digit_count(numbers: Value) -> Value:
    return np.searchsorted(_TENS[1:], numbers, "right") + 1


@remembered
def _float_text(values: Value) -> Value:
    flat = values.ravel()
    whole = (flat == np.floor(flat)) & (abs(flat) < 1e15)
    sign = op.Where(is_negative(flat), text_constant("-"), "")
    texts = sign + np.where(whole, abs(flat), 0).astype(np.int64).astype(str) + text_constant(".0")
    texts = amend_rows(texts, whole, _any_float_text, flat)
    return texts.reshape(-1, *values.shape[1:]).declared(values.shape)


@cache
def _scales() -> tuple[Array, Array, Array, Array]:
    """For each binary exponent: its value, a power of ten, and their ratio (from 1 to 10) as a sum of two floats."""
    exponents = range(_LOWEST_EXPONENT, _HIGHEST_EXPONENT + 1)
    powers = [math.floor(exponent * math.log10(2)) for exponent in exponents]
    ratios = [
        Fraction(2) ** exponent / Fraction(10) ** power for exponent, power in zip(exponents, powers, strict=True)
    ]
    errors = [float(ratio - Fraction(float(ratio))) for ratio in ratios]
    return np.ldexp(1.0, exponents), np.array(powers), np.array(list(map(float, ratios))), np.array(errors)


def _shortest_digits(sizes: Value) -> tuple[Value, Value]:
    """The fewest digits that read back as each positive float, perhaps with zeros after them, and their power of ten.

    The float is scaled so that its neighbours are from 1 to 10 away. At most one multiple of ten is then nearer to it
    than to them, and that is the answer. Failing that, the nearest integer is.
    """
    units, powers, ratios, errors = _scales()
    index = np.maximum(np.searchsorted(units * 2.0**52, sizes, "right") - 1, 0)
    mantissa, ratio = sizes / take(units, index), take(ratios, index)
    product, error = exact_product(mantissa, ratio)
    rest = (product - np.floor(product)) + (error + mantissa * take(errors, index))
    below = np.floor(product).astype(np.int64) + np.floor(rest).astype(np.int64)
    rest = rest - np.floor(rest)
    # A number halfway between two floats reads as the one whose mantissa is even.
    slack = np.where(mantissa.astype(np.int64) % 2 == 0, 1e-13, -1e-13)
    # Just below a power of two, floats are twice as close.
    reach_down = np.where((mantissa == 2.0**52) & (index > 0), ratio / 4, ratio / 2) + slack
    last = below % 10
    rounds_up = (rest > 0.5) | ((rest == 0.5) & (below % 2 == 1)) | (rest > reach_down)
    digits = np.where(10 - last - rest <= ratio / 2 + slack, below - last + 10, below + rounds_up)
    digits = np.where(last + rest <= reach_down, below - last, digits)
    # Those closer floats can leave no integer in reach, and then one more digit is needed.
    crowded = (digits - below) - rest > ratio / 2 + slack
    digits = np.where(crowded, below * 10 + np.rint(rest * 10).astype(np.int64), digits)
    return digits, take(powers, index) - crowded


def _any_float_text(values: Value) -> Value:
    finite = np.isfinite(values)
    digits, power = _shortest_digits(np.where(finite, abs(values), 1.0))
    for zeros in (16, 8, 4, 2, 1):
        round_ = op.Mod(digits, 10**zeros) == 0
        digits, power = np.where(round_, op.Div(digits, 10**zeros), digits), np.where(round_, power + zeros, power)
    count = _digit_count(digits)
    exponent = power + count - 1
    scientific = (exponent < -4) | (exponent >= 16)
    decimals = np.where(scientific, count - 1, np.maximum(-power, 0))
    digits = digits * take(_TENS, np.where(scientific, 0, np.maximum(power, 0)))
    unit = take(_TENS, np.minimum(decimals, 18))
    fraction = op.Mod(digits, unit)
    tail = text_constant(".") + repeated("0", decimals - _digit_count(fraction), 20) + fraction.astype(str)
    tail = op.Where(scientific & (count == 1), text_constant(""), tail)
    suffix = op.Where(exponent < 0, text_constant("e-"), "e+") + with_zeros(abs(exponent), 2)
    texts = op.Div(digits, unit).astype(str) + tail + op.Where(scientific, suffix, "")
    return op.Where(values < 0, text_constant("-"), "") + op.Where(finite, texts, _not_finite(values))


def _not_finite(values: Value) -> Value:
    return op.Where(np.isnan(values), text_constant("nan"), "inf")


def _fixed_point(values: Value, decimals: int) -> tuple[Value, Value]:
    """The part before the point and the digits after it, of positive floats below 2 ** 63. Exact ties go to even."""
    whole = np.floor(values)
    product, error = exact_product(values - whole, np.float64(10**decimals))
    below, whole = np.floor(product).astype(np.int64), whole.astype(np.int64)
    excess = (product - np.floor(product) - 0.5) + error
    fraction = below + ((excess > 0) | ((excess == 0) & ((below if decimals else whole) % 2 == 1)))
    return whole + (fraction == 10**decimals), op.Mod(fraction, 10**decimals)


def formatted(values: Value, specification: str) -> tuple[Value, Value | None]:
    """``format(value, specification)``; and, where there is a limit, whether each value is within it.

    The limit is that fixed-point notation needs a number below 2 ** 63.
    """
    if not specification:
        return to_text(values), None
    found, text = _SPECIFICATION.fullmatch(specification), values.dtype == STRING
    fixed = found is not None and found["type"] in ("f", "%")
    decimals = int(found["precision"] or 6) if found and fixed else 0
    general = not text and not fixed and found and (found["precision"] or (found["comma"] and values.dtype.kind == "f"))
    if not found or general or decimals > 15 or (found["zero"] and (found["comma"] or found["align"] or text)):
        raise UnsupportedError(
            f"the format {specification!r} cannot be exported. Use a width, a sign, a comma and d, s, .Nf or .N%."
        )
    within = None
    if text:
        texts = sliced(values, 0, int(found["precision"])) if found["precision"] else values
    else:
        texts, within = _number(values, found["type"], decimals, found["sign"].strip("-"), bool(found["comma"]))
    if not found["width"]:
        return texts, within
    if found["zero"] and found["sign"] != " ":
        return zero_fill(texts, int(found["width"])), within
    if found["zero"]:
        raise UnsupportedError(f"the format {specification!r} cannot be exported. Leave out the space or the zero.")
    side = {"<": "right", ">": "left", "^": "around"}[found["align"] or ("<" if text else ">")]
    return pad(texts, int(found["width"]), side, found["filler"] or " "), within  # type: ignore[arg-type]


def _number(values: Value, kind: str, decimals: int, plus: str, comma: bool) -> tuple[Value, Value | None]:
    def grouped(digits: Value) -> Value:
        return substitute(digits, _THOUSANDS, (1, ",")) if comma else digits

    if kind not in ("f", "%"):
        values = values.astype(np.int64) if values.dtype.kind == "b" else values
        return op.Where(is_negative(values), text_constant(""), plus) + grouped(to_text(values)), None
    values = values.astype(np.float64) * 100 if kind == "%" else values.astype(np.float64)
    small = abs(values) < 2.0**63
    whole, fraction = _fixed_point(np.where(small, abs(values), 0), decimals)
    texts = grouped(whole.astype(str))
    texts = texts + text_constant(".") + with_zeros(fraction, decimals) if decimals else texts
    texts = op.Where(is_negative(values), text_constant("-"), plus) + op.Where(small, texts, _not_finite(values))
    return texts + text_constant("%") if kind == "%" else texts, small | ~np.isfinite(values)
