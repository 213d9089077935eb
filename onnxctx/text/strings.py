"""Operations on tensors of strings. One string is a vector of one item."""

from __future__ import annotations

from typing import Any

import numpy as np

from onnxctx.array import Value, filled, loop, op, size_of, take
from onnxctx.graph.types import STRING

CONTRIB = "com.microsoft"
_POWERS_OF_TWO = 2 ** np.arange(40)


def text_constant(*items: str) -> Any:
    return np.array(items, dtype=object)


def matches(texts: Value, pattern: str) -> Value:
    """Whether RE2's pattern matches each whole string."""
    return op.RegexFullMatch(texts, pattern=pattern)


def find_all(text: Value, pattern: str) -> Value:
    """The matches of RE2's pattern in one string: the leftmost first, and each as long as it can be."""
    return _tokenized(text, tokenexp=pattern)


def characters_of(text: Value) -> Value:
    """The code points of one string, each as a string."""
    return _tokenized(text, separators=[""])


def _tokenized(text: Value, **rule: object) -> Value:
    types = [(STRING, [1, None])]
    result: Value = op.Tokenizer(text, domain=CONTRIB, types=types, mark=0, mincharnum=1, pad_value="", **rule).ravel()
    return result


def murmur_hash(texts: Value, seed: int) -> Value:
    """The 32-bit MurmurHash3 of each text, without a sign."""
    hashes: Value = op.MurmurHash3(texts, domain=CONTRIB, types=[(np.uint32, texts.shape)], seed=seed, positive=1)
    return hashes.astype(np.int64)


def split_at_most(texts: Value, separator: str, most: int) -> tuple[list[Value], Value]:
    """The ``most + 1`` pieces of each text in a vector, empty where it has fewer; and how many it has, or 0 for ""."""
    # The operator's result is as wide as its longest row, so one more text with enough separators fixes the width.
    padded = op.Concat(texts, text_constant(separator * most), axis=0)
    table, counts = op.StringSplit(padded, delimiter=separator, maxsplit=most, outputs=2)
    rows = op.Range(0, size_of(texts), 1) * (most + 1)
    return [op.Gather(op.Reshape(table, [-1]).declared([None]), rows + k) for k in range(most + 1)], counts[:-1]


def halvings(count: Value) -> Value:
    """How many times neighbours must pair up until one of ``count`` items is left."""
    return op.ArgMax((count <= _POWERS_OF_TWO).astype(np.int32), keepdims=0)


def joined(parts: Value) -> Value:
    """A vector of strings as one. ONNX has no such operator, so neighbours pair up until one is left."""
    count = size_of(parts)
    rounds = halvings(count)
    padding = filled(parts, [take(_POWERS_OF_TWO, rounds) - count], text_constant(""))
    (whole,) = loop(
        rounds,
        [op.Concat(parts, padding, axis=0)],
        lambda _, pieces: (True, [op.StringConcat(pieces[::2], pieces[1::2])]),
        shapes=[[None]],
    )
    return whole.declared([1])
