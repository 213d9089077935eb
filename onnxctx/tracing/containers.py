"""Frames as the stand-ins that users' code expects, and back."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from onnxctx import tables
from onnxctx.array import require_all
from onnxctx.export.blocks.dense import Dense
from onnxctx.export.frame import Frame
from onnxctx.export.inputs import Sample
from onnxctx.tracing.arrays.array import TracedArray
from onnxctx.tracing.arrays.sparse import SparseMatrix
from onnxctx.tracing.engine.loops import gathered
from onnxctx.tracing.engine.symbolic import Opaque, Traced, refuse
from onnxctx.tracing.frames.index import RowIndex
from onnxctx.tracing.frames.tables import DataFrame, Series, Table, distinct
from onnxctx.tracing.polars import tables as polars_tables
from onnxctx.tracing.values.columns import Column, dtype_of
from onnxctx.tracing.values.lists import RowList


class _Described(dict[int, tuple[Column, bool]]):
    """What a Frame cannot say of the blocks that traced code has returned: their column, and if it was renumbered."""


class _Records(Opaque):
    def __init__(self, x: Frame) -> None:
        super().__init__("the sample's list of dicts", "Hand it to DictVectorizer, or export with a data frame.", list)
        self._x = x

    def frame(self) -> Frame:  # type: ignore[override]
        return self._x


def stand_in_for(x: Frame) -> Traced:
    if x.container == "polars":
        return polars_tables.stand_in_for(x)
    if x.container == "records" and not x.blocks:
        return _Records(x)
    if x.container not in ("pandas", "records"):
        return SparseMatrix(x) if x.sparse else TracedArray(x)
    described = x.ctx.attachments.setdefault(_Described, _Described())
    columns, renumbered = [], False
    for part in x.columns():
        own = part.table_dtype if type(part.table_dtype).__module__.startswith(("pandas", "numpy")) else dtype_of(part)
        column, own_index = described.get(id(part.blocks[0]), (Column(part, own), False))
        columns.append(replace(column, x=part))
        renumbered |= own_index
    named = distinct(zip(x.names or [None], columns, strict=True))
    if x.container == "records":
        return RowList(named, dict)
    sample = x.ctx.attachments.get(Sample)
    renumbered |= sample is not None and tables.container_of(sample.rows) != "pandas"
    return (Series if x.flat else DataFrame)(named, RowIndex(x.like, renumbered))


def frame_of(rows: Traced) -> Frame:
    """The rows for another step, in such a way that a traced one sees the same dtypes and index."""
    x = rows.frame()
    if not isinstance(rows, Table):
        return x
    for column in rows._columns.values():
        if column.kind == "list" and column.absent is not None:
            require_all(~column.absent, "a list that goes to the next step is missing. Call fillna first", limit=True)
    described = x.ctx.attachments.setdefault(_Described, _Described())
    blocks = [replace(block) if isinstance(block, Dense) else block for block in x.blocks]
    for block, column in zip(blocks, rows._columns.values(), strict=True):
        if isinstance(block, Dense):
            described[id(block)] = replace(column, x=replace(column.x, blocks=(block,))), rows._index.renumbered
    return replace(x, blocks=tuple(blocks))


def require_rows(answer: Any) -> Any:
    """What the user's code returned, as a stand-in or a list or tuple of them."""
    answer = gathered(answer)
    if isinstance(answer, list | tuple) and answer and all(isinstance(gathered(item), Traced) for item in answer):
        return type(answer)(map(require_rows, answer)) if type(answer) in (list, tuple) else require_rows(tuple(answer))
    if not isinstance(answer, Traced):
        refuse(f"a result of type {type(answer).__name__} that does not come from the rows")
    return answer


def result_of(answer: Any) -> Any:
    """A stand-in as a Frame or a Value, or a list or tuple of them likewise."""
    if isinstance(answer, list | tuple):
        return type(answer)(map(result_of, answer))
    return answer.value if isinstance(answer, TracedArray) and answer.ndim > 2 else frame_of(answer)
