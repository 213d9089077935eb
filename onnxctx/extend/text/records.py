"""Features from rows that are dicts or lists, by a vocabulary or by hashing."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from onnxctx.array import Value, op, require_finite, size_of
from onnxctx.errors import InputError, UnsupportedError
from onnxctx.export.frame import Frame
from onnxctx.export.inputs import record_fields, sample_of
from onnxctx.export.spellings import UNKNOWN_SOURCE
from onnxctx.extend.text.counting import Terms, columns_of, hashed, summed
from onnxctx.graph.types import STRING
from onnxctx.runner.records import Field, heads, is_number
from onnxctx.text.strings import text_constant


@dataclass
class _Keys:
    """The keys of dicts, by what they hold. One key may hold a number in one row and text in another."""

    numbers: dict[Any, None] = field(default_factory=dict)
    texts: dict[str, bool] = field(default_factory=dict)  # The value says whether it may hold a list of texts.

    @staticmethod
    def in_sample(rows: Any) -> _Keys:
        keys = _Keys()
        for row in rows:
            if not hasattr(row, "items"):
                raise InputError(f"it takes a list of dicts, and a row is of type {type(row).__name__}.")
            for key, value in row.items():
                if is_number(value):
                    keys.numbers[key] = None
                else:
                    keys.texts[str(key)] = keys.texts.get(str(key), False) or not isinstance(value, str)
        return keys

    def behind(self, features: list[Any], separator: str) -> _Keys:
        """Work out the keys from the features. "a=b" may be the key "a" with a text, or the key "a=b" with a number."""
        keys = _Keys()
        numbered = {head for key in self.numbers for head in heads(key, separator)[:1]}
        for feature in features:
            candidates = heads(feature, separator)
            known = [key for key in candidates if key in self.texts]
            keys.texts |= {key: self.texts[key] for key in known}
            # If the sample does not show which, assume a text, unless the sample has numbers under similar keys.
            guess = next((key for key in candidates[:1] if key and key not in numbered), None)
            if feature in self.numbers or not (known or guess):
                keys.numbers[feature] = None
            elif guess and not known:
                keys.texts[guess] = False
        return keys


def counted_records(x: Frame, vocabulary: Mapping[Any, int], separator: str, dtype: Any, *, sparse: bool) -> Frame:
    """The features of a list of dicts. A number goes to its key's column, and a text counts as "key=text"."""
    features = sorted(vocabulary, key=vocabulary.__getitem__)
    if x.container != "records":
        raise InputError("it takes a list of dicts, straight from the sample.")
    if x.blocks:
        return _counted_columns(x, vocabulary, separator).astype(dtype).as_array(sparse=sparse)
    keys = _Keys.in_sample(sample_of(x).rows).behind(features, separator)
    if odd := [key for key in keys.numbers if not isinstance(key, str | int | np.integer)]:
        raise UnsupportedError(f"the key {odd[0]!r} cannot name an input. Use text or whole numbers as keys.")
    fields = [Field(holds="texts" if many else "text", key=key) for key, many in keys.texts.items()]
    fields += [Field(holds="number", key=key if isinstance(key, str) else int(key)) for key in keys.numbers]
    if not fields:
        raise InputError("it has no features. Fit it on dicts that have keys.")
    inputs = record_fields(x, [{**own, "separator": separator} for own in fields])
    texts, numbers, parts = inputs[: len(keys.texts)], inputs[len(keys.texts) :], []
    if texts:
        parts.append(_text_cells(vocabulary, separator, keys, texts, x))
    if numbers:
        parts.append(_number_cells(vocabulary, keys, numbers))
    rows, columns, values = (op.Concat(*same, axis=0) for same in zip(*parts, strict=True))
    _require_fits(numbers, dtype)
    values, width = values.astype(dtype), len(features)
    sources = (sum(key in keys.texts for key in heads(name, separator)) + (name in keys.numbers) for name in features)
    if any(keys.texts.values()) or max(sources) > 1:  # A row may give one feature twice.
        matrix = summed(rows, columns, values, None, width, inputs[0]).astype(dtype)
        if sparse:
            merged = matrix.entries()
            matrix = Frame.from_entries(*merged, width, inputs[0], repeats=op.Size(rows) - op.Size(merged[0]))
    else:
        matrix = Frame.from_entries(rows, columns, values, width, inputs[0])
    return matrix.as_array(sparse=sparse)


def _counted_columns(x: Frame, vocabulary: Mapping[Any, int], separator: str) -> Frame:
    """For dicts that traced code has made, which all have the same keys. Missing text is a NaN under its key."""
    parts = []
    own = op.Range(0, size_of(x.like), 1)
    for key, column in zip(x.names or (), x.columns(), strict=True):
        if column.dtype == STRING:
            prefix = f"{key}{separator}"
            known = {name[len(prefix) :]: place for name, place in vocabulary.items() if str(name).startswith(prefix)}
            places = column.encode(np.array([*known], dtype=object), np.array([*known.values()], np.int64), -1)
            gaps = column.is_missing().dense()
            places, values = np.where(gaps, vocabulary.get(key, -1), places), np.where(gaps, np.nan, 1.0)
        else:
            values = column.floats().dense().astype(np.float64)
            places = np.full_like(values, vocabulary.get(key, -1), np.int64)
        parts.append([part.ravel()[places.ravel() >= 0] for part in (own, places, values)])
    rows, columns, values = (op.Concat(*same, axis=0) for same in zip(*parts, strict=True))
    return Frame.from_entries(rows, columns, values, len(vocabulary), x.like)


def _require_fits(numbers: list[Value], dtype: Any) -> None:
    for values in numbers if np.dtype(dtype).kind in "iu" else ():
        require_finite(values, f"a value is missing or infinite, which {np.dtype(dtype)} cannot hold")


def _text_cells(
    vocabulary: Mapping[Any, int], separator: str, keys: _Keys, texts: list[Value], x: Frame
) -> tuple[Value, ...]:
    learned = (name[len(key + separator) :] for name in vocabulary for key in heads(name, separator))
    x.export.spellings.learn(UNKNOWN_SOURCE, learned)
    prefixes = text_constant(*(key + separator for key in keys.texts))
    x.ctx.check_opset_version(20, "text")
    if any(keys.texts.values()):
        names = op.Concat(*(op.StringConcat(prefixes[[i]], own) for i, own in enumerate(texts)), axis=1)
    else:
        names = op.StringConcat(prefixes, op.Concat(*texts, axis=1))
    columns = columns_of(names, vocabulary)
    cells = op.NonZero(columns >= 0).declared([2, None])
    return cells[0], op.Compress(columns, (columns >= 0).ravel()), np.ones_like(cells[0], np.float64)


def _number_cells(vocabulary: Mapping[Any, int], keys: _Keys, numbers: list[Value]) -> tuple[Value, ...]:
    values = op.Concat(*numbers, axis=1)
    given = (values != 0) | (op.Reciprocal(values) > 0)  # An absent key is fed as -0.0.
    cells = op.NonZero(given).declared([2, None])
    columns = np.array([vocabulary[key] for key in keys.numbers], np.int64)
    return cells[0], op.GatherElements(columns, cells[1]), op.Compress(values, given.ravel())


def hashed_records(x: Frame, row: Literal["dict", "pair", "string"], width: int, dtype: Any, *, signed: bool) -> Frame:
    """The hashed features of rows that are dicts, lists of (name, value) pairs, or lists of names."""
    weights = wanted = None
    if x.container == "records" and x.blocks:
        raise UnsupportedError(
            "it cannot hash dicts that traced code has made. Use DictVectorizer, or pass the dicts in."
        )
    if x.container == "records":
        names, padded = record_fields(x, [Field(holds="names", row=row), Field(holds="weights", row=row)])
        _require_fits([padded], dtype)
        weights = padded.ravel()
        wanted = weights != 0
    elif row == "string" and x.container == "array" and not x.flat and x.dtype == STRING:
        x.require_present()
        names = x.dense()
    else:
        wants = {"dict": "dicts", "pair": "lists of (name, value) tuples", "string": "lists of texts"}
        raise InputError(f"with input_type={row!r} it takes a list of {wants[row]}.")
    rows = op.Expand(op.Range(0, size_of(names), 1)[:, None], op.Shape(names))
    terms = Terms(names.ravel(), op.Reshape(rows, [-1]).declared([None]), wanted)
    return hashed(terms, width, names, signed=signed, weights=weights, dtype=dtype)
