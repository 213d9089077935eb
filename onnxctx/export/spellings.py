"""How missing text travels through a graph, since ONNX has no null string."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from onnxctx.array import Value
from onnxctx.array.lookup import replace
from onnxctx.graph.types import STRING, Array
from onnxctx.runner.interface import ESCAPE, MISSING_SPELLINGS

UNKNOWN_SOURCE = -1
# Inside a graph this is the only text that means a missing value.
GAP = f"{ESCAPE}missing"


def with_none(values: Array) -> Array:
    """Values that a graph has computed, with None in place of ``GAP``."""
    return np.where(values == np.array(GAP, object), np.array(None), values) if values.dtype == STRING else values


@dataclass
class Spellings:
    """Which texts mean "missing" in each input column. One that the model knows as a category does not."""

    literal: defaultdict[int, set[str]] = field(default_factory=lambda: defaultdict(set))
    stale: bool = False  # A step turned out to know a text that an input already reads as missing, so export again.
    _read: set[int] = field(default_factory=set)

    def learn(self, source: int, texts: Iterable[Any]) -> None:
        """Note the texts that a step knows as real values of this column."""
        found = {text for text in texts if isinstance(text, str) and text in MISSING_SPELLINGS}
        if not found <= self.literal[source]:
            self.literal[source] |= found
            self.stale |= bool(self._read) if source == UNKNOWN_SOURCE else source in self._read

    def read(self, source: int, text: Value) -> Value:
        """Replace the missing values of an input column by ``GAP``. Look-ups absorb this step, so it is often free."""
        self._read.add(source)
        real = self.literal[source] | self.literal[UNKNOWN_SOURCE]
        gaps = {spelling: GAP for spelling in MISSING_SPELLINGS if spelling not in real}
        return replace(text, gaps | {ESCAPE + spelling: spelling for spelling in MISSING_SPELLINGS})

    def written(self, text: Value) -> Value:
        """Replace ``GAP`` in an output by the public spelling of a missing value."""
        return replace(text, {self.safe: ESCAPE + self.safe, GAP: self.safe})

    def read_back(self, text: Value) -> Value:
        """The inverse of :meth:`written`, for text that a component has worked on."""
        return replace(text, {ESCAPE + self.safe: self.safe, self.safe: GAP})

    @property
    def safe(self) -> str:
        """A spelling that means "missing" in every input column."""
        taken = set().union(*self.literal.values())
        return next((spelling for spelling in MISSING_SPELLINGS if spelling not in taken), GAP)
