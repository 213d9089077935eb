"""Turns rows that are dicts, or lists of names, into a model's inputs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from numbers import Number
from typing import Any, Literal, TypeAlias, TypedDict

import numpy as np

from onnxctx.errors import InputError
from onnxctx.graph.types import Array
from onnxctx.tables.objects import padded

# Counts as 0. Its sign keeps it apart from a 0 that was given, which a sparse matrix stores and XGBoost tells apart.
ABSENT = -0.0
_NUMBERS = float | int | Number | np.bool_  # the first two only for speed

Holds: TypeAlias = Literal["number", "text", "texts", "names", "weights"]


class Field(TypedDict, total=False):
    """What one input takes from each row: the value of one key, or the names or weights of all its items."""

    holds: Holds
    key: Any
    separator: str  # stands between a key and its text in the name of a feature
    row: Literal["dict", "pair", "string"]  # for names and weights, what a row is made of


def is_number(value: Any) -> bool:
    """None stands for NaN."""
    return value is None or isinstance(value, _NUMBERS)


def heads(name: Any, separator: str) -> list[str]:
    """Each key that, with some text, would make a feature of this name."""
    if not isinstance(name, str) or separator not in name:
        return []
    return [name[:end] for end in range(len(name) + 1) if name.startswith(separator, end)]


class RecordFeeder:
    """Fills the inputs that ``fields`` describes."""

    def __init__(self, fields: Mapping[str, Field], missing: str) -> None:
        self._missing = missing
        self._items = {name: field for name, field in fields.items() if "row" in field}
        keyed = {name: field for name, field in fields.items() if "key" in field}
        self._numbers = {field["key"]: name for name, field in keyed.items() if field["holds"] == "number"}
        self._texts = {field["key"]: name for name, field in keyed.items() if field["holds"] != "number"}
        self._listed = {field["key"] for field in keyed.values() if field["holds"] == "texts"}
        self._places = {key: place for place, key in enumerate(self._numbers)}
        self._separators = {field["separator"] for field in keyed.values()}
        self._heads = {
            head for key in (*self._numbers, *self._texts) for mark in self._separators for head in heads(key, mark)
        }

    def feed(self, rows: Any) -> dict[str, Array]:
        try:
            inputs = self._by_key(rows) if self._separators else {}
            items = {kind: _items(rows, kind) for kind in {field["row"] for field in self._items.values()}}
        except InputError:
            raise
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"the rows must hold numbers and text, as they did for fitting: {error}.") from None
        return inputs | {name: items[field["row"]][field["holds"]] for name, field in self._items.items()}

    def lengths(self, rows: Any) -> Array | None:
        """How many cells each row needs in the inputs that are padded to the longest row, if there are any."""
        if not self._items and not self._listed:
            return None
        return np.array([_length(row) + sum(_length(_get(row, key)) for key in self._listed) for row in rows])

    def _by_key(self, rows: Any) -> dict[str, Array]:
        numbers = np.full((len(self._numbers), len(rows), 1), ABSENT)
        texts: dict[str, list[Any]] = {key: [()] * len(rows) for key in self._texts}
        unread: set[tuple[Any, bool]] = set()
        for position, row in enumerate(rows):
            for key, value in _as_dict(row).items():
                if isinstance(value, str) or not is_number(value):
                    words = (str.__str__(value),) if isinstance(value, str) else _words(key, value)
                    if str(key) in texts:
                        texts[str(key)][position] = words
                    else:
                        unread.add((str(key), True))
                elif key in self._places:
                    numbers[self._places[key], position, 0] = np.nan if value is None else value + 0.0
                else:
                    unread.add((key, False))
        for key, is_text in unread:
            self._check_unread(key, is_text)
        inputs = dict(zip(self._numbers.values(), numbers, strict=True))
        return inputs | {name: self._text_input(key, texts[key]) for key, name in self._texts.items()}

    def _check_unread(self, key: Any, is_text: bool) -> None:
        """``{"a": "b"}`` and ``{"a=b": 1}`` are one feature, and the model has an input for only one of the two."""
        under_another = any(head in self._texts for mark in self._separators for head in heads(key, mark))
        if under_another or (is_text and key in self._heads):
            raise InputError(
                f"the key {key!r} has no input, and may name a feature that the model reads under another key. "
                "Export with a sample that has this key."
            )

    def _text_input(self, key: str, rows: list[Any]) -> Array:
        texts = padded(rows, self._missing, object)
        if texts.shape[1] > 1 and key not in self._listed:
            raise InputError(f"the key {key!r} holds a list, and its input one text. Export with such a list in X.")
        return texts


def _get(row: Any, key: Any) -> Any:
    return row.get(key) if isinstance(row, Mapping) else None


def _length(items: Any) -> int:
    return len(items) if hasattr(items, "__len__") and not isinstance(items, str) else 1


def _as_dict(row: Any) -> Mapping[Any, Any]:
    if not isinstance(row, dict | Mapping):
        raise InputError(f"this model takes a list of dicts, and a row is of type {type(row).__name__}.")
    return row


def _words(key: Any, value: Any) -> list[str]:
    words = list(value) if isinstance(value, Iterable) and not isinstance(value, Mapping) else [value]
    if not all(isinstance(word, str) for word in words):
        raise InputError(f"the key {key!r} must hold a number, a text or a list of texts, not {value!r}.")
    return list(map(str.__str__, words))  # a member of a (str, Enum) class would print as its name


def _items(rows: Any, kind: str) -> dict[str, Array]:
    """Each row's names and weights. A text value joins its name, and a weight of 0 pads."""
    names: list[list[str]] = []
    weights: list[list[float]] = []
    for row in rows:
        if isinstance(row, str):
            raise InputError(f"each row must be a collection of features, not the single text {row!r}.")
        pairs = list(_as_dict(row).items() if kind == "dict" else row if kind == "pair" else ((n, 1) for n in row))
        names.append([f"{name}={value}" if isinstance(value, str) else name for name, value in pairs])
        weights.append([1.0 if isinstance(value, str) else float(value) for _, value in pairs])
        if foreign := [name for name in names[-1] if not isinstance(name, str)]:
            raise InputError(f"the names of features must be text, not {foreign[0]!r}.")
    return {"names": padded(names, "", object), "weights": padded(weights, 0.0, np.float64)}
