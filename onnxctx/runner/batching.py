"""Splits a large input into runs of bounded memory, and joins their answers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from onnxctx.graph.types import STRING, Array

BATCH_ROWS = 16384
BATCH_CELLS = 1 << 24
BATCH_PADDED_CELLS = 1 << 20
BATCH_CHARACTERS = 1 << 18


def row_slices(count: int, rows: int, lengths: Array | None = None) -> Iterator[slice]:
    """At most ``rows`` at a time; fewer where rows of these ``lengths`` would be padded to too many cells."""
    start = 0
    while start < count:
        size = rows
        if lengths is not None:
            longest = np.maximum.accumulate(lengths[start : start + rows])
            size = max(1, int(np.count_nonzero(longest * np.arange(1, len(longest) + 1) <= BATCH_PADDED_CELLS)))
        yield slice(start, start + size)
        start += size


def by_characters(inputs: Mapping[str, Array]) -> list[Mapping[str, Array]]:
    """The inputs in parts with a bounded amount of text. A longer row is a part of its own."""
    texts = [values for values in inputs.values() if values.dtype == STRING]
    if not texts or len(texts[0]) < 2:
        return [inputs]
    lengths = (np.fromiter(map(len, values.flat), np.int64, values.size).reshape(len(values), -1) for values in texts)
    ends = np.cumsum(sum(own.sum(axis=1) for own in lengths))
    parts: list[Mapping[str, Array]] = []
    start = 0
    while start < len(ends):
        room = BATCH_CHARACTERS + (ends[start - 1] if start else 0)
        stop = max(start + 1, int(np.searchsorted(ends, room, "right")))
        parts.append({name: values[start:stop] for name, values in inputs.items()})
        start = stop
    return parts


def joined(answers: Sequence[Any]) -> Any:
    """The answers of several runs as one. Each is an array, or a list of such answers."""
    if len(answers) == 1:
        return answers[0]
    if isinstance(answers[0], list):
        return [joined(items) for items in zip(*answers, strict=True)]
    return np.concatenate(answers)
