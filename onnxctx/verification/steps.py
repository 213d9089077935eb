"""The results of a pipeline's inner steps, so that a later tree or clip cannot hide a fault in one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import ModelProto

from onnxctx import tables
from onnxctx.array import Value
from onnxctx.export.blocks.base import Opaque
from onnxctx.export.conversion import Conversion
from onnxctx.export.frame import Frame
from onnxctx.export.history import StepCall
from onnxctx.graph import walking
from onnxctx.graph.types import STRING, Array
from onnxctx.verification.probes import spread

_MOST_STEPS = 128
_WIDEST_DENSE = 4096  # a wider sparse result is compared by way of a few random projections


@dataclass(frozen=True, eq=False)
class Step:
    """Some columns of one step's result, as one variable of the graph."""

    call: StepCall
    value: Value
    columns: Array | None = None  # of a result whose columns differ in type; None for all of them
    projection: Array | None = None

    def select(self, result: Any) -> Any:
        """The same part of the real step's result, or None if it holds objects that the graph spells its own way."""
        rows = tables.as_rows(result)
        if self.projection is not None:
            return rows.astype(float) @ self.projection if rows.shape[1] == len(self.projection) else rows[:, :0]
        if self.columns is None or tables.column_count(rows) != self.call.result.width:
            return tables.values_of(rows).copy()  # a later step may write into it
        parts = [tables.values_of(data) for data in map(tables.column_reader(rows), self.columns.tolist())]
        if self.value.dtype == STRING:
            parts = [np.full(len(p), None) if p.dtype.kind == "f" and np.isnan(p).all() else p for p in parts]
            return None if any(p.dtype != STRING or tables.foreign_types(p) for p in parts) else np.column_stack(parts)
        if any(part.dtype.kind not in "fiub" and any(item is not None for item in part) for part in parts):
            return None
        return np.column_stack([np.full(len(p), np.nan) if p.dtype == STRING else p for p in parts])


def last_step(conversion: Conversion, output: str) -> StepCall | None:
    """The call of the innermost step whose result is this output."""
    calls = conversion.export.history.calls
    return next((call for call in calls if call.result is conversion.answers.get(output)), None)


def inner_steps(conversion: Conversion) -> list[Step]:
    """The steps before the last that run once on all the rows, in the order in which they finish."""
    calls, answers = conversion.export.history.calls, conversion.answers.values()
    last = {id(call.estimator) for call in calls if any(call.result is answer for answer in answers)}
    uses = Counter((id(call.estimator), call.method) for call in calls)
    chosen = [
        call
        for call in calls
        if id(call.estimator) not in last
        and uses[id(call.estimator), call.method] == 1
        and call.x.ctx.parent is None
        and not call.options
    ]
    return [step for position in spread(len(chosen), _MOST_STEPS) for step in _parts(chosen[position])]


def _parts(call: StepCall) -> Iterator[Step]:
    result = call.result
    if isinstance(result, Value) and result.dtype.kind == "f":  # a label may differ at a tie, which only scores show
        yield Step(call, result)
    elif isinstance(result, Frame) and result.sparse and result.width > _WIDEST_DENSE:
        projection = np.random.default_rng(0).uniform(1, 2, (result.width, 2))
        yield Step(call, result.project(projection).dense(), projection=projection)
    elif isinstance(result, Frame) and not result.is_table and result.dtype != STRING and not result.time_dtype:
        yield from [Step(call, result.dense())] if result.width else []
    elif isinstance(result, Frame):
        kinds = ["" if isinstance(b, Opaque) or getattr(b, "time_dtype", None) else b.dtype.str for b in result.blocks]
        by_column = np.repeat(kinds, [block.width for block in result.blocks])
        for kind in dict.fromkeys(filter(None, kinds)):
            columns = np.flatnonzero(by_column == kind)
            yield Step(call, result.select(columns).dense(), columns)


def has_same_nodes(model: ModelProto, conversion: Conversion) -> bool:
    """Whether each variable of ``model`` stands for what the variable of that name does in this export."""
    ours, theirs = ([node.output for node in own.graph.node] for own in (model, conversion.model))
    return ours == theirs


def model_of_steps(model: ModelProto, conversion: Conversion, steps: list[Step]) -> ModelProto:
    """A model that returns the steps' results. It is made of ``model``'s own nodes wherever that computes them."""
    result = conversion.model_of(list(dict.fromkeys(step.value.name for step in steps)))
    if conversion.sample.options.portable:  # its nodes have other names than the context's
        return result
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    nodes = {tuple(node.output): node for node in model.graph.node}
    for tensor in result.graph.initializer:
        if tensor.name in constants:
            tensor.CopyFrom(constants[tensor.name])
    defined = set(walking.defined_names(result.graph))
    for node in result.graph.node:
        own = nodes.get(tuple(node.output))
        if own is not None and defined.issuperset(walking.names_read(own)):
            node.CopyFrom(own)
    return result
