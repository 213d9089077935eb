"""One row's text, which behaves as a ``str``."""

from __future__ import annotations

import codecs
import sys
from typing import Any

import numpy as np

from onnxctx.array import Value
from onnxctx.text import accents, editing, lists
from onnxctx.text.strings import matches
from onnxctx.tracing.engine.exceptions import asking_the_library, genuine
from onnxctx.tracing.engine.paths import decide, raise_where
from onnxctx.tracing.engine.symbolic import BINARY, COMPARISONS, Traced, provides, refuse
from onnxctx.tracing.text import numbers, operators
from onnxctx.tracing.text.items import Items, wrapped
from onnxctx.tracing.text.methods import METHOD_NAMES, StrMethods, add_methods, require_fixed, require_signature
from onnxctx.tracing.values.numbers import Number
from onnxctx.tracing.values.scalars import Scalar, scalar_for


@scalar_for("text")
class Text(Scalar):
    noun = "text"
    real_class = "builtins:str"

    def _call(self, name: str, /, *args: Any, **options: Any) -> Any:
        require_fixed(name, args, options)
        with asking_the_library():
            getattr("", name)(*args, **options)
        method = getattr(StrMethods(self.matrix), name)
        require_signature(name, method, *args, **options)
        return wrapped(method(*args, **options))

    def _found(self, position: Any) -> Any:
        raise_where(position.matrix < 0, ValueError("substring not found"))
        return position

    def index(self, sub: str) -> Any:
        return self._found(self._call("find", sub))

    def rindex(self, sub: str) -> Any:
        return self._found(self._call("rfind", sub))

    def encode(self, encoding: str = "utf-8", errors: str = "strict") -> Encoded:
        return Encoded(encoded(self.matrix, encoding, errors), encoding, wrapped)

    def _operate(self, name: str, other: Any, reflected: bool) -> Any:
        if isinstance(other, Traced) and not isinstance(other, Scalar):
            return NotImplemented
        is_text = isinstance(other, Text | str)
        operands = [self.column, other.column if isinstance(other, Scalar) else other][:: -1 if reflected else 1]
        if type(other).__name__ == "NAType":
            return other
        if name in ("eq", "ne") and not is_text:
            return name == "ne"
        if name in COMPARISONS and is_text:
            return wrapped(operators.compared(BINARY[name], operands))
        if (name == "add" and is_text) or (name == "mul" and isinstance(other, int)):
            return wrapped(operators.combined(BINARY[name], operands))
        if name in ("mul", "mod") or isinstance(other, np.ndarray):
            refuse(f"this {BINARY[name].__name__} on a text")
        raise genuine(TypeError("unsupported operand types for a str"))

    def _length(self) -> Any:
        return wrapped(editing.length(self.matrix))

    def _contains(self, item: Any) -> Any:
        require_fixed("in", item)
        with asking_the_library():
            "".__contains__(item)
        return wrapped(editing.contains(self.matrix, item))

    def __getitem__(self, key: Any) -> Any:
        require_fixed("[]", *((key.start, key.stop, key.step) if isinstance(key, slice) else [key]))
        if isinstance(key, slice):
            with asking_the_library():
                ""[key]
            return wrapped(editing.sliced(self.matrix, key.start, key.stop, key.step))
        if not isinstance(key, int | np.integer):
            raise genuine(TypeError("string indices must be integers"))
        characters, present = editing.character_at(self.matrix, int(key))
        raise_where(~present, IndexError("string index out of range"))
        return wrapped(characters)

    def _items(self) -> Items:
        return Items(lists.characters(self.matrix))

    def __iter__(self) -> Any:
        return self._items()._iterator(sys._getframe(1))

    def __bool__(self) -> bool:
        return decide(self.matrix != "", sys._getframe(1))

    def _as_number(self, cls: type) -> Any:
        return wrapped(numbers.integer_of(self.matrix) if cls is int else numbers.float_of(self.matrix))

    def _as_text(self, spec: str | None = None) -> Any:
        with asking_the_library():
            format("", spec or "")
        return wrapped(numbers.formatted(self.matrix, spec)) if spec else self


add_methods(Text, METHOD_NAMES)


@provides(Number, "_as_text")
def _number_as_text(self: Number, spec: str | None = None) -> Any:
    settled = self.settled()
    with asking_the_library():
        format(settled.cls(1), spec or "")
    return wrapped(numbers.formatted(settled.matrix, spec or ""))


@provides(Number, "_repr")
def _number_as_code(self: Number) -> Any:
    return refuse("repr() of numpy's number", "Use str().") if self.of_numpy else self._as_text()


def encoded(texts: Value, encoding: str, errors: str, given: Any = np.True_) -> Value:
    """What is left of each text once it is encoded."""
    name = codecs.lookup(encoding).name
    if name == "utf-8":
        return texts
    if name != "ascii" or errors not in ("ignore", "strict"):
        refuse(f"encode({encoding!r}, {errors!r})", 'Use UTF-8, or ASCII with errors="ignore".')
    if errors == "strict":
        error = UnicodeEncodeError("ascii", "", 0, 0, "a text is not ASCII")
        raise_where(~matches(texts, r"[\x00-\x7f]*") & given, error)
        return texts
    return accents.only_ascii(texts)


class Encoded(Traced):
    """The result of ``encode``, which can only be decoded again. It holds the text that this gives."""

    noun = "text as bytes (decode it at once)"
    real_class = "builtins:bytes"

    def __init__(self, texts: Value, encoding: str, wrap: Any) -> None:
        self._texts, self._encoding, self._wrap = texts, codecs.lookup(encoding).name, wrap

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> Any:
        if codecs.lookup(encoding).name not in ("utf-8", self._encoding):
            refuse(f"decoding {self._encoding} as {encoding}")
        return self._wrap(self._texts)
