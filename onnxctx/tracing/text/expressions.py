"""The ``re`` module on one row's text."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from onnxctx.array import Value
from onnxctx.text import lists, searching
from onnxctx.text.lists import RaggedLists
from onnxctx.text.programs import Regex
from onnxctx.text.structure import certain_groups
from onnxctx.tracing.engine.exceptions import asking_the_library, genuine
from onnxctx.tracing.engine.paths import decide
from onnxctx.tracing.engine.replacements import replaces, replaces_method
from onnxctx.tracing.engine.symbolic import Traced, refuse
from onnxctx.tracing.text.items import wrapped
from onnxctx.tracing.text.methods import require_fixed
from onnxctx.tracing.text.scalars import Text


class Match(Traced):
    noun = "match of a pattern"
    real_class = "re:Match"

    def __init__(self, text: Text, regex: Regex) -> None:
        self.string, self.re, self._regex = text, regex.pattern, regex

    def __bool__(self) -> bool:
        return True

    def _number(self, group: Any) -> int:
        require_fixed("group", group)
        number = self.re.groupindex.get(group, group)
        if not isinstance(number, int) or not 0 <= number <= self.re.groups:
            raise genuine(IndexError("no such group"))
        return number

    def _group(self, group: Any, default: Any = None) -> Any:
        number = self._number(group)
        texts, present = searching.extract(self.string.matrix, self._regex, number)
        return wrapped(texts) if number in certain_groups(self.re) or decide(present) else default

    def __getitem__(self, key: Any) -> Any:
        return self._group(key)

    def group(self, *groups: Any) -> Any:
        return tuple(map(self._group, groups)) if len(groups) > 1 else self._group(*groups or [0])

    def groups(self, default: Any = None) -> tuple[Any, ...]:
        return tuple(self._group(number + 1, default) for number in range(self.re.groups))

    def groupdict(self, default: Any = None) -> dict[str, Any]:
        return {name: self._group(name, default) for name in self.re.groupindex}

    def span(self, group: Any = 0) -> Any:
        return wrapped(searching.first_span(self.string.matrix, self._regex, self._number(group)))

    def start(self, group: Any = 0) -> Any:
        return self.span(group)[0]

    def end(self, group: Any = 0) -> Any:
        return self.span(group)[1]


def found_in(texts: Value, pattern: re.Pattern[str]) -> RaggedLists:
    """``findall``."""
    if pattern.groups > 1:
        refuse("findall with several groups", "Write all groups but one as (?:...).")
    return lists.find_all(texts, Regex(pattern), pattern.groups)


def replaced_in(texts: Value, regex: Regex, replacement: Any, limit: int | None) -> Value:
    """``sub``."""
    if not isinstance(replacement, str):
        refuse("replacing matches with anything but fixed text")
    return searching.substitute(texts, regex, searching.template_of(regex.pattern, replacement), limit)


def _subject(pattern: Any, string: Any, flags: int, *arguments: Any) -> tuple[re.Pattern[str], Value]:
    require_fixed("re", pattern, flags, *arguments)
    if not isinstance(string, Text):
        if getattr(string, "is_scalar", False):
            raise genuine(TypeError("expected string or bytes-like object"))
        refuse(f"matching a pattern against a {string.noun}", "Use .str, or apply.")
    with asking_the_library():
        pattern = re.compile(pattern, flags)
        pattern.match("")
    return pattern, string.matrix


def _find(method: Any, pattern: Any, string: Any, flags: int = 0) -> Match | None:
    pattern, texts = _subject(pattern, string, flags)
    regex = Regex(pattern, method)
    return Match(string, regex) if decide(searching.has_match(texts, regex)) else None


def _findall(pattern: Any, string: Any, flags: int = 0) -> Any:
    pattern, texts = _subject(pattern, string, flags)
    return wrapped(found_in(texts, pattern))


@replaces("re.split")
@replaces_method("re.Pattern", "split")
def _split(pattern: Any, string: Any, maxsplit: int = 0, flags: int = 0) -> Any:
    pattern, texts = _subject(pattern, string, flags, maxsplit)
    return wrapped(lists.split_by_pattern(texts, Regex(pattern), max(maxsplit, 0) if maxsplit else None))


@replaces("re.sub")
@replaces_method("re.Pattern", "sub")
def _sub(pattern: Any, repl: Any, string: Any, count: int = 0, flags: int = 0) -> Any:
    pattern, texts = _subject(pattern, string, flags, repl, count)
    return wrapped(replaced_in(texts, Regex(pattern), repl, max(count, 0) if count else None))


def _method(function: Any, pattern: re.Pattern[str], string: Any) -> Any:
    """The methods of a compiled pattern take a position where the functions take flags."""
    return function(pattern, string)


_SEARCHES: dict[str, Callable[..., Any]] = {name: partial(_find, name) for name in ("search", "match", "fullmatch")}
for _name, _function in (_SEARCHES | {"findall": _findall}).items():
    replaces(f"re.{_name}")(_function)
    replaces_method("re.Pattern", _name)(partial(_method, _function))
