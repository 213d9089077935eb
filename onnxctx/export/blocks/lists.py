"""A column whose cells are lists of text, such as tags."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NoReturn

from onnxctx.array import Value
from onnxctx.array.control import rows_between
from onnxctx.errors import UnsupportedError
from onnxctx.export.blocks.base import Block
from onnxctx.export.spellings import UNKNOWN_SOURCE
from onnxctx.graph.types import STRING, Array


@dataclass(frozen=True, eq=False)
class Lists(Block):
    value: Value  # [N, any], padded with the text for a missing value
    source: int = UNKNOWN_SOURCE
    width = 1
    dtype = STRING

    def select(self, columns: Array) -> Block:
        return self

    def row_range(self, start: Value, stop: Value) -> Block:
        return replace(self, value=rows_between(self.value, start, stop))

    def _refuse(self, *args: Any, **options: Any) -> NoReturn:
        raise UnsupportedError("a column holds lists where single values are needed. Encode it, or drop it.")

    dense = map = multiply = astype = _refuse
