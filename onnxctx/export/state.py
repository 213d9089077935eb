"""The state of one export: its settings, its input columns, and what the other modules record as it goes."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from onnxctx.export.hints import LoadHints, VerificationHints
from onnxctx.export.history import History
from onnxctx.export.nesting import Nesting
from onnxctx.export.spellings import UNKNOWN_SOURCE, Spellings
from onnxctx.graph.context import OnnxContext


class Export:
    """The state of the export that writes to a context."""

    def __init__(self, ctx: OnnxContext) -> None:
        self.ctx, self.history, self.nesting = ctx, History(), Nesting()
        self.step = partial(self.nesting.entered, ctx)
        self.hints, self.for_load = VerificationHints(), LoadHints()
        self.column_names: list[str] = []  # Of the sample. A block's sources are positions in this list.
        self.gap_markers: dict[int, str] = {}  # "nan", "None" or "<NA>", for text columns that can hold only that one.
        self.spellings = Spellings()
        self.batch_size: int | None = None  # The number of rows in every batch, or None for any number.
        self.ties_checks = False  # Whether this export will make its outputs depend on the checks that steps record.
        self.flags_rows = False  # Whether a rejected row is marked in an output, and the rest of its batch answered.
        self.has_float32_sample = False  # whether all of its numbers are float32
        self.whole_batch = False  # Whether a row's answer depends on the other rows of its batch.
        self.has_components = self.has_traced_code = False
        ctx.attachments[Export] = self

    @staticmethod
    def attempts(**context_options: Any) -> Iterator[Export]:
        """New exports, until one ends in which no step knows a text that the inputs read as missing."""
        spellings = Spellings(stale=True)
        while spellings.stale:
            export, spellings = Export(OnnxContext(**context_options)), Spellings(spellings.literal)
            export.spellings, export.ties_checks = spellings, True
            yield export

    @staticmethod
    def of(ctx: OnnxContext) -> Export:
        found: Export | None = ctx.attachments.get(Export)
        return found or Export(ctx)

    def describe(self, source: int) -> str:
        """A column in the user's terms."""
        if source == UNKNOWN_SOURCE:
            return "a computed column"
        return f"column {self.column_names[source]!r}" if self.column_names else f"column {source}"
