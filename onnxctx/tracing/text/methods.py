"""The methods of ``str``, with their own arguments, on a vector or a column of texts.

One row's text and pandas' ``.str`` both call these. Each gives a Value, RaggedLists, or a tuple of Values.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partialmethod
from typing import Any

import numpy as np

from onnxctx.array import Value
from onnxctx.text import case, editing, lists
from onnxctx.text.characters import Characters
from onnxctx.text.dialects import PYTHON, Dialect
from onnxctx.text.lists import RaggedLists
from onnxctx.text.programs import Regex, literal
from onnxctx.text.searching import count_matches
from onnxctx.tracing.engine.symbolic import holds_traced, refuse

_LINE_BREAKS = "\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"


@dataclass(frozen=True, eq=False)
class StrMethods:
    texts: Value
    dialect: Dialect = PYTHON

    def _change_case(self, name: str) -> Value:
        return case.change_case(self.texts, name, self.dialect)

    def _test(self, name: str) -> Value:
        return case.holds_only(self.texts, name, self.dialect)

    def _strip(self, side: editing.Side, chars: str | None = None) -> Value:
        return editing.strip(self.texts, self.dialect.white_space() if chars is None else Characters.of(chars), side)

    def _pad(self, side: editing.Side, width: int, fillchar: str = " ") -> Value:
        return editing.pad(self.texts, int(width), side, fillchar)

    strip, lstrip, rstrip = partialmethod(_strip, "both"), partialmethod(_strip, "left"), partialmethod(_strip, "right")
    center, ljust, rjust = partialmethod(_pad, "both"), partialmethod(_pad, "right"), partialmethod(_pad, "left")

    def zfill(self, width: int) -> Value:
        return editing.zero_fill(self.texts, int(width))

    def startswith(self, prefix: str | tuple[str, ...]) -> Value:
        return editing.starts_with(self.texts, [prefix] if isinstance(prefix, str) else prefix)

    def endswith(self, suffix: str | tuple[str, ...]) -> Value:
        return editing.ends_with(self.texts, [suffix] if isinstance(suffix, str) else suffix)

    def removeprefix(self, prefix: str) -> Value:
        return editing.remove_prefix(self.texts, prefix)

    def removesuffix(self, suffix: str) -> Value:
        return editing.remove_suffix(self.texts, suffix)

    def find(self, sub: str) -> Value:
        return editing.find(self.texts, sub)

    def rfind(self, sub: str) -> Value:
        return editing.find(self.texts, sub, last=True)

    def count(self, sub: str) -> Value:
        return count_matches(self.texts, literal(sub))

    def replace(self, old: str, new: str, count: int = -1) -> Value:
        return editing.replace(self.texts, old, new, _limit(count))

    def translate(self, table: Any) -> Value:
        if type(table) is not dict:
            refuse("translate with a table that is not a dict", "Build it with str.maketrans.")
        pairs = tuple((chr(point), chr(point).translate(table)) for point in table if isinstance(point, int))
        return editing.translate(self.texts, pairs)

    def split(self, sep: str | None = None, maxsplit: int = -1) -> RaggedLists:
        return lists.split(self.texts, sep, _limit(maxsplit))

    def rsplit(self, sep: str | None = None, maxsplit: int = -1) -> RaggedLists:
        return lists.split(self.texts, sep, _limit(maxsplit), from_end=True)

    def splitlines(self) -> RaggedLists:
        line = re.compile(f"(?!\\Z)([^{_LINE_BREAKS}]*)(?:\r\n|[{_LINE_BREAKS}]|\\Z)")
        return lists.find_all(self.texts, Regex(line), 1)

    def partition(self, sep: str) -> tuple[Value, ...]:
        parts = self.split(sep, 1)
        after, found = parts.item(1)
        return parts.item(0)[0], np.where(found, sep, ""), np.where(found, after, "")

    def rpartition(self, sep: str) -> tuple[Value, ...]:
        parts = self.rsplit(sep, 1)
        before, found = parts.item(-2)
        return np.where(found, before, ""), np.where(found, sep, ""), parts.item(-1)[0]


for _name in case.CASE_CHANGES:
    setattr(StrMethods, _name, partialmethod(StrMethods._change_case, _name))
for _name in case.TESTS:
    setattr(StrMethods, _name, partialmethod(StrMethods._test, _name))

METHOD_NAMES = [name for name in vars(StrMethods) if hasattr(str, name) and not name.startswith("_")]


def _limit(count: int) -> int | None:
    return int(count) if count >= 0 else None


def add_methods(cls: type, names: Iterable[str]) -> None:
    """Give a stand-in these methods, each of which hands its name and its arguments to ``_call``."""

    def add(name: str) -> None:
        def method(self: Any, /, *args: Any, **options: Any) -> Any:
            return self._call(name, *args, **options)

        method.__name__ = name
        setattr(cls, name, method)

    for name in names:
        add(name)


def require_fixed(title: str, *arguments: Any) -> None:
    if holds_traced(arguments):
        refuse(f"`{title}` with an argument that depends on the rows")


def require_signature(title: str, function: Callable[..., Any], *args: Any, **options: Any) -> None:
    """Refuse the arguments that the real function takes and ours does not."""
    try:
        inspect.signature(function).bind(*args, **options)
    except TypeError:
        refuse(f"`{title}` with these arguments")
