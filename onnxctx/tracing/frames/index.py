"""Which rows a pandas stand-in has, and under which labels. The model never sees the labels themselves."""

from __future__ import annotations

from typing import Any

from onnxctx import tables
from onnxctx.array import Value
from onnxctx.errors import UnsupportedError
from onnxctx.export.inputs import Sample
from onnxctx.export.state import Export
from onnxctx.tracing.engine.symbolic import Traced, refuse
from onnxctx.tracing.values.counts import Tally, row_count


class RowIndex(Traced):
    """``X.index``: the input's own labels or, if it is ``renumbered``, 0 to n - 1. It can be handed back to pandas.

    A table of the rows under a ``mask`` still holds values for every row, and ignores the others.
    """

    noun = "pandas index"
    real_class = "pandas:Index"
    ndim = 1

    def __init__(self, like: Value, renumbered: bool, mask: Value | None = None) -> None:
        self.like, self.renumbered, self.mask = like, renumbered, mask

    def frame(self) -> Any:
        refuse("reading the index", "Make it a column of the input.")

    @property
    def shape(self) -> tuple[Any, ...]:
        return (row_count(self.like) if self.mask is None else Tally(self.mask, "count"),)

    def copy(self) -> RowIndex:
        return self

    def equals(self, other: Any) -> bool:
        if not isinstance(other, RowIndex) or not self.has_rows_of(other):
            refuse("comparing indexes of different rows")
        self.require_labels_of(other)
        return True

    def chosen(self, mask: Value | None) -> RowIndex:
        both = mask if self.mask is None or mask is None else mask & self.mask
        return RowIndex(self.like, self.renumbered, both)

    def has_rows_of(self, other: RowIndex) -> bool:
        return getattr(self.mask, "name", None) == getattr(other.mask, "name", None)

    def require_all_rows(self, use: str) -> None:
        if self.mask is not None:
            refuse(f"{use} some of the rows", "A model answers for every row. Assign the result back with .loc[mask].")

    def require_labels_of(self, other: RowIndex) -> None:
        """pandas pairs rows by label, and the model by position. For labels from 0 to n - 1 that is the same."""
        if self.renumbered == other.renumbered:
            return
        sample = self.like.ctx.attachments.get(Sample)
        if sample is not None and not tables.has_default_index(sample.rows):
            raise UnsupportedError(
                "the code pairs the input's index with a new one that counts from 0, and pandas then mixes up the "
                "sample's rows. Pass index=X.index where the code makes a Series or a DataFrame."
            )
        Export.of(self.like.ctx).for_load.needs_default_index = True
