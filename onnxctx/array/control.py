"""Loops written as Python functions of Values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import helper

from onnxctx.array.ops import constant, context_of, op
from onnxctx.array.shapes import size_of
from onnxctx.array.value import Symbolic, Value
from onnxctx.graph.context import OnnxContext
from onnxctx.graph.types import ELEMENT_TYPES, Dim


def _input(body: OnnxContext, name: str, dtype: Any, shape: Sequence[Dim] | None) -> Value:
    return Value(body, body.add_input_variable(name, dtype, shape))


def _body(ctx: OnnxContext) -> tuple[OnnxContext, Value, Value]:
    body = ctx.subgraph()
    return body, _input(body, "step", np.int64, []), _input(body, "going", bool, [])


def loop(
    count: Symbolic,
    state: Sequence[Value],
    step: Callable[..., tuple[Any, Sequence[Value]]],
    *,
    shapes: Sequence[Sequence[Dim]] | None = None,
) -> list[Value]:
    """Run ``going, state = step(i, *state)`` up to ``count`` times, while ``going``, and return the last state.

    The state keeps its dtypes and shapes. Where a size changes between steps, give ``shapes`` with None for it.
    """
    ctx = context_of([count, *state])
    shapes = shapes or [value.shape for value in state]
    types = [(value.dtype, shape) for value, shape in zip(state, shapes, strict=True)]
    body, index, _ = _body(ctx)
    going, after = step(index, *(_input(body, "state", dtype, shape) for dtype, shape in types))
    body.add_output_variable(constant(body, going).name)
    for value, (dtype, shape) in zip(after, types, strict=True):
        body.add_output_variable(value.name, dtype, shape)
    result = op.Loop(count, np.True_, *state, ctx=ctx, body=body.make_graph(prune=True), types=types)
    return list(result) if len(state) > 1 else [result]


def by_row_chunks(function: Callable[..., Any], *arrays: Value, rows: int) -> Any:
    """``function(*arrays)``, run on ``rows`` rows at a time, so that its working memory does not grow with the batch.

    It returns a Value or a tuple of them, with a row for each row that it is given, and must accept no rows.
    """
    ctx = context_of(arrays)
    body, index, going = _body(ctx)
    start = index[None] * rows
    chunks = [op.Slice(a, start, start + rows, [0]).declared([None, *a.shape[1:]]) for a in arrays]
    result = function(*chunks)
    parts = result if isinstance(result, tuple) else (result,)
    body.add_output_variable(going.name)
    kinds = [
        helper.make_sequence_type_proto(helper.make_tensor_type_proto(ELEMENT_TYPES[p.dtype], None)) for p in parts
    ]
    for part, kind in zip(parts, kinds, strict=True):
        body.add_output_variable(op.SequenceInsert(_input(body, "done", kind, None), part).name)
    empty = [op.SequenceEmpty(ctx=ctx, dtype=part.dtype) for part in parts]
    count = op.Div(constant(ctx, size_of(arrays[0])), rows) + 1
    done = op.Loop(count, np.True_, *empty, body=body.make_graph(prune=True), outputs=len(parts))
    joined = tuple(
        op.ConcatFromSequence(sequence, axis=0).declared([arrays[0].shape[0], *part.shape[1:]])
        for sequence, part in zip(done if len(parts) > 1 else [done], parts, strict=True)
    )
    return joined if isinstance(result, tuple) else joined[0]
