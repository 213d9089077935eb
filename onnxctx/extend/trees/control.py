"""The branches and loops that the lowering needs, written as Python functions of Values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from onnxctx.array import Symbolic, Value, branch, by_row_chunks, loop, op
from onnxctx.array.control import Pruned

# Where a row needs more working numbers than the first, rows are taken in chunks that need the second.
_WIDEST_ROW, _CHUNK_CELLS = 1 << 11, 1 << 21


def within_memory(function: Callable[..., Any], *arrays: Value, cells: int) -> Symbolic:
    """``function(*arrays)``, in chunks of rows if it needs many working ``cells`` for each."""
    if cells <= _WIDEST_ROW:
        return function(*arrays)
    return by_row_chunks(function, *arrays, rows=max(16, _CHUNK_CELLS // cells))


def by_batch_size(matrix: Value, rows: int, few: Callable[[Value], Any], many: Callable[[Value], Any]) -> Symbolic:
    """``many(matrix)`` for a batch of at least ``rows``, else ``few(matrix)``."""
    return branch(op.Size(matrix) >= rows * matrix.width, many, few, matrix)


def by_whole_chunks(function: Callable[[Value], Any], matrix: Value, rows: int) -> Symbolic:
    """``function(matrix)``, run on exactly ``rows`` rows at a time. Zeros fill the last chunk."""
    count, body = op.Shape(matrix, end=1), matrix.ctx.subgraph()
    body.holds_tables = True  # each constant of an outer graph costs every call 0.1 µs, even those that skip this
    padded = op.Pad(matrix, op.Mod(count * np.array([0, 0, -1, 0]), rows))
    result = function(Value(body, body.add_input_variable("chunk", matrix.dtype, [rows, matrix.width])))
    body.add_output_variable(result.name)
    stacked, types = op.Reshape(padded, [-1, rows, matrix.width]), [(result.dtype, [None, rows, result.width])]
    chunks = op.Scan(stacked, body=Pruned(body), num_scan_inputs=1, types=types, check=False)
    return op.Slice(op.Reshape(chunks, [-1, result.width]), [0], count).declared([matrix.shape[0], result.width])


def repeated(step: Callable[[Value], Any], state: Value, times: int) -> Symbolic:
    """The state after ``state = step(state)``, so many times."""
    return loop(times, [state], lambda _, current: (np.True_, [step(current)]))[0]
