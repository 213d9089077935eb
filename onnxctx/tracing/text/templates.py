"""What a fixed ``str`` does with one row's values: ``join``, ``format``, ``%`` and ``in``. Also ``unicodedata``."""

from __future__ import annotations

import operator
import re
import string
import unicodedata
from collections.abc import Callable, Iterable
from functools import cache, reduce
from typing import Any

import numpy as np

from onnxctx.array import lookup, op, take
from onnxctx.text import accents
from onnxctx.text.characters import END, as_text
from onnxctx.text.distinct import Distinct
from onnxctx.text.points import CodePoints
from onnxctx.tracing.engine.calling import callee
from onnxctx.tracing.engine.exceptions import asking_the_library, genuine
from onnxctx.tracing.engine.paths import raise_where
from onnxctx.tracing.engine.replacements import replaces, replaces_method
from onnxctx.tracing.engine.symbolic import Traced, refuse
from onnxctx.tracing.text.items import Items, wrapped
from onnxctx.tracing.text.methods import require_fixed
from onnxctx.tracing.text.scalars import Text

_LONGEST_CONTAINER = 300  # characters of a fixed text whose every part becomes a key of a table
_PERCENT = re.compile(r"%(?:\((?P<key>[^()]*)\))?(?P<flags>[-+0]*)(?P<size>[0-9]*(?:\.[0-9]+)?)(?P<type>.?)", re.DOTALL)


def _concatenated(parts: Iterable[Any]) -> Any:
    kept = [part for part in parts if isinstance(part, Text) or part]
    return reduce(operator.add, kept) if kept else ""


@replaces_method("builtins.str", "join")
def _join(separator: str, parts: Any) -> Any:
    parts = parts._items() if isinstance(parts, Text) else parts
    if isinstance(parts, Items):
        return wrapped(parts.texts("join").joined(separator))
    parts = list(parts._fields().values()) if isinstance(parts, Traced) and hasattr(type(parts), "_fields") else parts
    if isinstance(parts, Traced):
        refuse(f"joining a {parts.noun}")
    if not all(isinstance(part, Text | str) for part in parts):
        if any(isinstance(part, Traced) and not part.is_scalar for part in parts):
            refuse("joining whole columns into one text")
        raise genuine(TypeError("sequence item: expected str instance"))
    return _concatenated([piece for part in parts for piece in (separator, part)][1:])


@replaces_method("builtins.str", "format")
def _format(template: str, /, *args: Any, **options: Any) -> Any:
    parts, following = [], iter(range(len(template)))
    with asking_the_library():
        fields = list(string.Formatter().parse(template))
    for text, name, spec, conversion in fields:
        parts.append(text)
        if name is None:
            continue
        if re.search(r"[.[]", name) or "{" in (spec or ""):
            refuse(f"the field {name!r} in str.format", "Use an f-string.")
        with asking_the_library():
            value = args[int(name or next(following))] if not name or name.isdigit() else options[name]
        value = callee({"s": str, "r": repr, "a": ascii}[conversion])(value) if conversion else value
        parts.append(callee(format)(value, spec))
    return _concatenated(parts)


@replaces_method("builtins.str", "__mod__")
def _interpolate(template: str, values: Any) -> Any:
    pending = list(values) if isinstance(values, tuple) else [] if "%(" in template else [values]
    parts, end = [], 0
    for field in _PERCENT.finditer(template):
        parts.append(template[end : field.start()])
        end = field.end()
        if field[0] != "%%" and field["key"] is None and not pending:
            raise genuine(TypeError("not enough arguments for format string"))
        value = "%" if field[0] == "%%" else pending.pop(0) if field["key"] is None else values[field["key"]]
        parts.append(value if field[0] == "%%" else _field(field, value))
    if pending:
        raise genuine(TypeError("not all arguments converted during string formatting"))
    return _concatenated([*parts, template[end:]])


def _field(field: re.Match[str], value: Any) -> Any:
    flags, size, kind = field["flags"], field["size"], field["type"]
    if not isinstance(value, Traced):
        with asking_the_library():
            return f"%{flags}{size}{kind}" % (value,)
    if kind == "s":
        return callee(format)(callee(str)(value), f"{'<' if '-' in flags else '>'}{size}" if size else "")
    if kind not in ("d", "i", "f") or (kind != "f" and "." in size):
        refuse(f"{field[0]} in a format", "Use %s, %d or %f.")
    if isinstance(value, Text):
        raise genuine(TypeError("a real number is required, not str"))
    spec = "<" * ("-" in flags) + "+" * ("+" in flags) + "0" * ("0" in flags and "-" not in flags) + size
    return callee(format)(value, f"{spec}f") if kind == "f" else callee(format)(callee(int)(value), f"{spec}d")


@replaces_method("builtins.str", "__contains__")
def _is_part(whole: str, part: Any) -> Any:
    if not isinstance(part, Text):
        raise genuine(TypeError("'in <string>' requires string as left operand"))
    if len(whole) > _LONGEST_CONTAINER:
        refuse(f"`in` on a text of more than {_LONGEST_CONTAINER} characters", "Use a set of the values.")
    parts = sorted({whole[start:stop] for stop in range(len(whole) + 1) for start in range(stop + 1)})
    return wrapped(lookup(part.matrix, parts, [True] * len(parts), False))


def _text(title: str, value: Any) -> Any:
    if not isinstance(value, Text):
        raise genuine(TypeError(f"{title}() argument must be str"))
    return value.matrix


@replaces("unicodedata.normalize")
def _normalize(form: Any, unistr: Any) -> Any:
    require_fixed("normalize", form)
    return wrapped(decomposed(_text("normalize", unistr), form))


def decomposed(texts: Any, form: Any) -> Any:
    if form not in ("NFD", "NFKD"):
        refuse(f"the normal form {form!r}", 'The forms "NFD" and "NFKD" are traced.')
    return accents.decompose(texts, form)


@cache
def _property_table(function: Callable[[str], Any]) -> tuple[Any, Any, Any]:
    """The function's distinct answers, the code points at which its answer changes, and which it is from each on."""
    answers, kinds = np.unique(list(map(function, as_text(np.arange(END)))), return_inverse=True)
    starts = np.flatnonzero(np.diff(kinds, prepend=-1))
    return answers.astype(object if answers.dtype.kind == "U" else np.int64), starts, kinds[starts]


def _property_of_a_character(function: Callable[[str], Any]) -> Callable[[Any], Any]:
    def replacement(character: Any) -> Any:
        source = Distinct.of(_text(function.__name__, character))
        points, (answers, starts, kinds) = CodePoints.of(source.texts), _property_table(function)
        raise_where(source.spread(points.lengths) != 1, TypeError("the argument must be a single character"))
        return wrapped(source.spread(op.Gather(answers, take(points.kinds(starts, kinds, 0), points.starts))))

    return replacement


replaces("unicodedata.category")(_property_of_a_character(unicodedata.category))
replaces("unicodedata.combining")(_property_of_a_character(unicodedata.combining))
