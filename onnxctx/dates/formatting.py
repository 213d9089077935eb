"""``strftime``. Names are in the language of the process that exports, as its own ``strftime`` gives them."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from datetime import datetime
from functools import reduce
from typing import Any

import numpy as np

from onnxctx.array import Value, op
from onnxctx.dates import calendar
from onnxctx.errors import UnsupportedError
from onnxctx.graph.types import DType
from onnxctx.text.formatting import with_zeros
from onnxctx.text.strings import text_constant

SHORTHANDS = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%R": "%H:%M", "%D": "%m/%d/%y"}


def directives(form: str) -> list[str]:
    """A format cut into its directives and the text between them."""
    return re.findall(r"%-?.?|[^%]+", form, re.DOTALL)


def names(directive: str) -> list[str]:
    """What ``%a``, ``%A``, ``%b``, ``%B`` or ``%p`` can give, from Monday, January or the morning."""
    if directive == "%p":
        return [datetime(2024, 1, 1, hour).strftime("%p") for hour in (0, 12)]
    dates = [(1, day) for day in range(1, 8)] if directive in ("%a", "%A") else [(month, 1) for month in range(1, 13)]
    return [datetime(2024, month, day).strftime(directive) for month, day in dates]


def _two_digits(numbers: Value, filler: str = "0") -> Value:
    return op.Gather(text_constant(*(str(number).rjust(2, filler) for number in range(100))), numbers)


def offset_text(offsets: Value, separator: str) -> Value:
    size, colon = abs(offsets), text_constant(separator)
    seconds = op.Where(size % 60 > 0, colon + _two_digits(size % 60), "")
    sign = op.Where(offsets < 0, text_constant("-"), "+")
    result: Value = sign + _two_digits(size // 3600 % 100) + colon + _two_digits(size // 60 % 60) + seconds
    return result


def strftime(ticks: Value, dtype: DType, form: str, offsets: Value | None = None) -> Value:
    """Readings of the local clock as text. ``offsets`` are their seconds ahead of UTC, if they have a zone."""
    ticks.ctx.check_opset_version(20, "text")
    days = calendar.whole(ticks, dtype, "D")

    def field(name: str) -> Value:
        result: Value = calendar.FIELDS["M"][name](ticks, dtype)
        return result

    year_width = len(datetime(1, 1, 1).strftime("%Y"))  # only some platforms pad early years
    # A directive is a number and its width, or the position of a name.
    numbers: dict[str, tuple[Callable[[], Any], int]] = {
        "Y": (lambda: field("year"), year_width),
        "G": (lambda: calendar.iso_calendar(days)[0], year_width),
        "y": (lambda: field("year") % 100, 2),
        "m": (lambda: field("month"), 2),
        "d": (lambda: field("day"), 2),
        "j": (lambda: field("day_of_year"), 3),
        "H": (lambda: field("hour"), 2),
        "I": (lambda: (field("hour") + 11) % 12 + 1, 2),
        "M": (lambda: field("minute"), 2),
        "S": (lambda: field("second"), 2),
        "f": (lambda: field("microsecond"), 6),
        "u": (lambda: field("weekday") + 1, 1),
        "w": (lambda: (field("weekday") + 1) % 7, 1),
        "V": (lambda: calendar.iso_calendar(days)[1], 2),
        "U": (lambda: (field("day_of_year") + 6 - (field("weekday") + 1) % 7) // 7, 2),
        "W": (lambda: (field("day_of_year") + 6 - field("weekday")) // 7, 2),
    }
    named: dict[str, Callable[[], Any]] = {
        **dict.fromkeys(("%a", "%A"), lambda: field("weekday")),
        **dict.fromkeys(("%b", "%B"), lambda: field("month") - 1),
        "%p": lambda: field("hour") // 12,
    }

    def written(part: str) -> Value:
        if part == "%%" or not part.startswith("%"):
            result: Value = text_constant(part.replace("%%", "%"))
            return result
        if part in SHORTHANDS:
            return strftime(ticks, dtype, SHORTHANDS[part])
        if part in named:
            return op.Gather(text_constant(*names(part)), named[part]())
        if part == "%e":
            return _two_digits(field("day"), " ")
        if part == "%z":
            return text_constant("") if offsets is None else offset_text(offsets, "")
        if part[-1] not in numbers or part == "%-f":
            raise UnsupportedError(f"the directive {part} in the date format {form!r} cannot be exported.")
        number, width = numbers[part[-1]]
        if width == 1 or "-" in part:
            answer: Value = number().astype(str)
            return answer
        return _two_digits(number()) if width == 2 else with_zeros(number(), width)

    return reduce(operator.add, map(written, directives(form)), np.full_like(ticks, "", object))


def isoformat(ticks: Value, dtype: DType, separator: str = "T", offsets: Value | None = None) -> Value:
    """As a pandas Timestamp writes itself, with as many groups of decimals as it needs."""
    year = with_zeros(calendar.FIELDS["M"]["year"](ticks, dtype), 4)
    texts = year + strftime(ticks, dtype, f"-%m-%d{separator.replace('%', '%%')}%H:%M:%S")
    nanoseconds = calendar.nanoseconds(ticks, dtype)
    decimals = op.Where(nanoseconds % 1000 > 0, with_zeros(nanoseconds, 9), with_zeros(nanoseconds // 1000, 6))
    texts = texts + op.Where(nanoseconds > 0, text_constant(".") + decimals, "")
    return texts if offsets is None else texts + offset_text(offsets, ":")
