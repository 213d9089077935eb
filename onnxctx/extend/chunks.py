"""Runs a formula on a few rows at a time, so that its working memory does not grow with the batch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from onnxctx.array import Value, affine, by_row_chunks
from onnxctx.export.frame import Frame
from onnxctx.export.state import Export
from onnxctx.graph.types import Array

# A chunk should stay in the processor's cache, but also have enough rows to repay one pass over the fitted rows.
_CACHED_CELLS, _FEWEST_ROWS, _MOST_CELLS = 2**16, 192, 2**21
# Up to this many cells for each row, a whole batch takes little more memory than its input.
_FEW_CELLS = 128
# A sparse input with more columns than this is never made dense as a whole.
_WIDE = 512
_LARGE_CHUNK = 1024


@dataclass(frozen=True)
class Chunked:
    """``formula`` maps a matrix of input rows to the answer, and works in ``cells`` numbers for each of them."""

    formula: Callable[..., Any]
    cells: int
    fewest_rows: int = _FEWEST_ROWS
    needs_rows: bool = False  # on no rows, a batched Einsum ends the process, and so does TopK in onnxruntime 1.21

    def then(self, function: Callable[[Value], Any]) -> Chunked:
        """Go on from the ``[rows, fitted rows]`` matrix within each chunk. Return a Value or a tuple of them."""
        return replace(self, formula=lambda x: function(self.formula(x)))

    def dot(self, weights: Array, bias: Any = 0.0) -> Chunked:
        """The matrix times ``weights``, plus ``bias``."""
        return self.then(lambda matrix: affine(matrix, weights, bias))

    @property
    def chunk_rows(self) -> int:
        return max(_CACHED_CELLS // self.cells, min(self.fewest_rows, _MOST_CELLS // self.cells), 1)

    def __call__(self, x: Frame | Value, *, absent: float = 0, shortcut: bool = True) -> Any:
        """The answer for a batch of any size. Without ``shortcut`` the graph is smaller, and one row is slower."""
        if isinstance(x, Frame) and x.sparse and x.width > _WIDE:
            rows = Chunked(self.formula, self.cells + x.width).chunk_rows
            return x.floats().by_row_chunks(lambda part: self.formula(part.dense(absent)), rows=rows)
        return self.over(x.floats().dense(absent) if isinstance(x, Frame) else x, shortcut=shortcut)

    def over(self, *arrays: Value, shortcut: bool | Callable[..., Any] = True) -> Any:
        """The answer for a formula of several arrays, each with a row for each input row."""
        if self.cells <= _FEW_CELLS and not self.needs_rows:
            return self.formula(*arrays)
        export = Export.of(arrays[0].ctx)
        export.hints.batch_rows = max(
            export.hints.batch_rows, self.chunk_rows + 1
        )  # so that verification runs the Loop too
        return by_row_chunks(self.formula, *arrays, rows=self.chunk_rows, shortcut=shortcut, needs_rows=self.needs_rows)


def within_memory(function: Callable[..., Any], *arrays: Value, cells: int) -> Any:
    """``function(*arrays)``, for a formula that is too large to write twice, and gains nothing from small chunks."""
    if cells <= _MOST_CELLS // _LARGE_CHUNK:
        return function(*arrays)
    return Chunked(function, cells, _LARGE_CHUNK).over(*arrays, shortcut=False)
