"""Runs a formula on a few rows at a time, so that its working memory does not grow with the batch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic

from typing_extensions import TypeVar

from onnxctx.array import Value, affine, by_row_chunks
from onnxctx.export.frame import Frame
from onnxctx.export.inputs import BATCH
from onnxctx.export.state import Export
from onnxctx.graph.types import Array

# A chunk should stay in the processor's cache, but also have enough rows to repay one pass over the fitted rows.
_CACHED_CELLS, _FEWEST_ROWS, _MOST_CELLS = 2**16, 192, 2**21
# Up to this many cells for each row, a whole batch takes little more memory than its input.
_FEW_CELLS = 128
# A sparse input with more columns than this is never made dense as a whole.
_WIDE = 512
_LARGE_CHUNK = 1024

R = TypeVar("R", default=Value)  # What a formula returns: a Value, or a tuple of them.
S = TypeVar("S")


@dataclass(frozen=True)
class Chunked(Generic[R]):
    """A formula that runs on chunks of rows, whose size is chosen from the memory that it needs.

    ``formula`` maps a matrix of input rows to a Value or a tuple of them, and uses ``cells`` numbers for each row. Call
    the object on a Frame or a matrix. Chunks have at least ``fewest_rows`` rows, if memory allows.
    """

    formula: Callable[..., R]
    cells: int
    fewest_rows: int = _FEWEST_ROWS
    needs_rows: bool = False  # If set, it never runs on an empty batch. See `kernels.with_a_spare_row` for the need.

    def then(self, function: Callable[[R], S]) -> Chunked[S]:
        """Apply another function to the formula's result, within each chunk."""
        return Chunked(lambda x: function(self.formula(x)), self.cells, self.fewest_rows, self.needs_rows)

    def dot(self: Chunked, weights: Array, bias: Any = 0.0) -> Chunked:
        """Multiply the formula's result by ``weights`` and add ``bias``, within each chunk."""
        return self.then(lambda matrix: affine(matrix, weights, bias))

    @property
    def chunk_rows(self) -> int:
        return max(_CACHED_CELLS // self.cells, min(self.fewest_rows, _MOST_CELLS // self.cells), 1)

    def __call__(self, x: Frame | Value, *, absent: float = 0, shortcut: bool = True) -> R:
        """Run it on a batch of any size.

        ``shortcut`` writes the formula a second time, so a small batch skips the Loop.
        """
        if isinstance(x, Frame) and x.sparse and x.width > _WIDE:
            rows = Chunked(self.formula, self.cells + x.width).chunk_rows
            return x.floats().by_row_chunks(lambda part: self.formula(part.dense(absent)), rows=rows)
        return self.over(x.floats().dense(absent) if isinstance(x, Frame) else x, shortcut=shortcut)

    def over(self, *arrays: Value, shortcut: bool | Callable[..., R] = True) -> R:
        """Run a formula that takes several arrays, each with a row for each input row."""
        if self.cells <= _FEW_CELLS and not self.needs_rows:
            return self.formula(*arrays)
        export = Export.of(arrays[0].ctx)
        if arrays[0].shape[0] == BATCH and export.batch_size and export.batch_size <= self.chunk_rows:
            return (shortcut if callable(shortcut) else self.formula)(*arrays)
        export.hints.note_batch_path(self.chunk_rows + 1)
        return by_row_chunks(self.formula, *arrays, rows=self.chunk_rows, shortcut=shortcut, needs_rows=self.needs_rows)


def within_memory(function: Callable[..., R], *arrays: Value, cells: int) -> R:
    """Run a large formula, in chunks only if it needs very many ``cells`` for each row. It is written only once."""
    if cells <= _MOST_CELLS // _LARGE_CHUNK:
        return function(*arrays)
    return Chunked(function, cells, _LARGE_CHUNK).over(*arrays, shortcut=False)
