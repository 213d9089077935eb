"""From terms to a sparse matrix, by a vocabulary or by hashing."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from onnxctx.array import Value, branch, lookup, op
from onnxctx.export.frame import Frame
from onnxctx.text.strings import CONTRIB

_CELLS_PER_TERM = 32  # Up to here, a pass over the whole matrix is quicker than sorting the terms.


@dataclass(frozen=True, eq=False)
class Terms:
    """Vectors of terms and their rows. Those that are not ``wanted``, or are ``ignored``, do not count.

    They are dropped only once they are numbers, which are far cheaper to move than strings.
    """

    texts: Value
    rows: Value
    wanted: Value | None = None
    ignored: frozenset[str] = frozenset()

    def kept(self) -> Value:
        """Whether each term counts."""
        if not self.ignored:
            return np.ones_like(self.rows, bool) if self.wanted is None else self.wanted
        ignored = sorted(filter(_is_text, self.ignored))
        kept = lookup(self.texts, ignored, [False] * len(ignored), True)
        return kept if self.wanted is None else kept & self.wanted


def _is_text(term: Any) -> bool:
    """Whether a tensor of strings can hold the term. It cannot hold a lone surrogate."""
    return isinstance(term, str) and (term.isascii() or term.encode(errors="ignore").decode() == term)


def columns_of(texts: Value, vocabulary: Mapping[Any, int], without: Iterable[str] = ()) -> Value:
    """Each term's column, or -1."""
    table = dict(vocabulary)
    for term in without:
        table.pop(term, None)
    try:
        "".join(table).encode()
    except (TypeError, UnicodeEncodeError):
        table = {term: column for term, column in table.items() if _is_text(term)}
    return lookup(texts, list(table), np.fromiter(table.values(), np.int64, len(table)), -1)


def counted(terms: Terms, vocabulary: Mapping[Any, int], like: Value) -> Frame:
    """How often each row has each term of the vocabulary. ``like`` has one item for each row."""
    columns = columns_of(terms.texts, vocabulary, terms.ignored)
    kept = columns >= 0 if terms.wanted is None else (columns >= 0) & terms.wanted
    return summed(terms.rows, columns, None, kept, len(vocabulary), like)


def hashed(
    terms: Terms, width: int, like: Value, *, signed: bool, weights: Value | None = None, dtype: Any = np.int64
) -> Frame:
    """Add each term's weight, or 1, to the column that its MurmurHash3 picks.

    If ``signed``, the hash gives the sign.
    """
    types = [(np.int32, terms.texts.shape)]
    hashes = op.MurmurHash3(terms.texts, domain=CONTRIB, types=types, seed=0, positive=0).astype(np.int64)
    if signed:
        signs: Any = np.where(hashes < 0, -1, 1)
        weights = signs if weights is None else weights * signs
    weights = None if weights is None else weights.astype(dtype)
    kept = terms.kept() if terms.ignored else terms.wanted
    return summed(terms.rows, op.Mod(abs(hashes), width), weights, kept, width, like).astype(dtype)


def summed(rows: Value, columns: Value, values: Value | None, kept: Value | None, width: int, like: Value) -> Frame:
    """Build a sparse matrix from the ``kept`` entries, adding up those of one cell. Their values default to 1.

    The cells come out in order, so later sums over a row round as they do over a CSR matrix.
    """
    cells = rows * width + columns
    if kept is not None:
        cells, values = cells[kept], None if values is None else values[kept]
    if values is not None:
        cells, totals = _by_sorting(cells, values)
    else:
        size = op.Mul(op.Slice(op.Shape(like), [0], [1]), width)
        crowded = size <= op.Shape(cells) * _CELLS_PER_TERM
        cells, totals = branch(crowded, _by_tally, lambda cells, _: _by_sorting(cells, None), cells, size)
    return Frame.from_entries(op.Div(cells, width), op.Mod(cells, width), totals, width, like)


def _by_tally(cells: Value, size: Value) -> tuple[Value, Value]:
    """The distinct cells and their counts, from a counter for every cell of the matrix. It suits long texts."""
    zeros = op.ConstantOfShape(size, value=np.zeros(1, np.int32)).declared([None])
    counts = op.ScatterElements(zeros, cells, np.ones_like(cells, np.int32), reduction="add")
    used = op.NonZero(counts).ravel()
    return used, op.GatherElements(counts, used).astype(np.int64)


def _by_sorting(cells: Value, values: Value | None) -> tuple[Value, Value]:
    """The distinct cells, and the sum of the values of each or else its count."""
    cells, order = (part.declared([None]) for part in op.TopK(cells, op.Shape(cells), largest=0))  # Unique is slower.
    changes = op.Concat([-1], cells, axis=0) < op.Concat(cells, [np.iinfo(np.int64).max], axis=0)
    bounds = op.NonZero(changes).ravel()
    starts = bounds[:-1]
    if values is None:
        totals = bounds[1:] - starts
    else:
        addends = op.GatherElements(values if values.dtype.kind == "f" else values.astype(np.int64), order)
        owners = changes[:-1].cumsum() - 1
        totals = op.ScatterElements(np.zeros_like(starts, addends.dtype), owners, addends, reduction="add")
    return op.GatherElements(cells, starts), totals
