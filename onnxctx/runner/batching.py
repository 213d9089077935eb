"""Splits a large input into runs of bounded memory, and joins their answers."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from onnxctx.graph.types import STRING, Array, VariableType

T = TypeVar("T")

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


def in_fixed_batches(
    run: Callable[[Mapping[str, Array]], list[Any]], size: int, kinds: list[VariableType], inputs: Mapping[str, Array]
) -> list[Any]:
    """The answers of a model that takes exactly ``size`` rows. The last batch is filled up with its last row."""
    count = len(next(iter(inputs.values())))
    if count == size:
        return run(inputs)
    if not count:
        shapes = ([n if isinstance(n, int) else 0 for n in (kind.shape or ())[1:]] for kind in kinds)
        return [np.empty((0, *shape), k.dtype) if k.is_tensor else [] for k, shape in zip(kinds, shapes, strict=True)]
    batches = np.minimum(np.arange(-(-count // size) * size), count - 1).reshape(-1, size)
    answers = joined([run({name: values[rows] for name, values in inputs.items()}) for rows in batches])
    return [[part[:count] for part in own] if isinstance(own, list) else own[:count] for own in answers]


def on_threads(function: Callable[..., T], batches: Iterable[tuple[Any, ...]], workers: int) -> list[T]:
    """``function(*batch)`` for each batch, in order. Only a few batches are held at a time."""
    results: list[T] = []
    running: deque[Future[T]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for batch in batches:
            running.append(pool.submit(function, *batch))
            if len(running) > workers:
                results.append(running.popleft().result())
        return results + [future.result() for future in running]


def joined(answers: Sequence[Any]) -> Any:
    """The answers of several runs as one. Each is an array, or a list of such answers."""
    if len(answers) == 1:
        return answers[0]
    if isinstance(answers[0], list):
        return [joined(items) for items in zip(*answers, strict=True)]
    return np.concatenate(answers)
