"""Splits a large input into runs of bounded memory, and joins their answers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from onnxctx.runner import tables

BATCH_ROWS = 16384
BATCH_CELLS = 1 << 24


def in_batches(run: Callable[[Any], list[Any]], X: Any, width: int, rows: int | None) -> list[Any]:
    """``run(X)``, at most ``rows`` rows at a time."""
    count, rows = tables.row_count(X), rows or max(1, min(BATCH_ROWS, BATCH_CELLS // max(width, 1)))
    if count <= rows:
        return run(X)
    answers = [run(tables.take_rows(X, slice(start, start + rows))) for start in range(0, count, rows)]
    return [_joined(parts) for parts in zip(*answers, strict=True)]


def _joined(parts: Sequence[Any]) -> Any:
    return (
        [_joined(items) for items in zip(*parts, strict=True)] if isinstance(parts[0], list) else np.concatenate(parts)
    )
