"""Loops and branches written as Python functions of Values.

A portable model has no subgraphs. ``unrolling.py`` writes its loops and branches, and it takes a batch in one chunk.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np
from onnx import GraphProto

from onnxctx.array.checks import Failure, guarded
from onnxctx.array.kernels import gather
from onnxctx.array.ops import constant, context_of, op
from onnxctx.array.row_flags import failures_in, passing_rows, require_passing
from onnxctx.array.shapes import filled, size_of
from onnxctx.array.unrolling import both_ways, for_all_rows, unrolled
from onnxctx.array.value import Value
from onnxctx.errors import UnsupportedError
from onnxctx.graph.context import OnnxContext
from onnxctx.graph.types import Dim

R = TypeVar("R")  # A Value, or a tuple of them.


@dataclass(frozen=True)
class Pruned:
    """Stands for a subgraph in an attribute, and leaves out the nodes that its outputs do not need."""

    body: OnnxContext

    def make_graph(self) -> GraphProto:
        return self.body.make_graph(prune=True)


def _input(body: OnnxContext, name: str, dtype: Any, shape: Sequence[Dim] | None) -> Value:
    return Value(body, body.add_input_variable(name, dtype, shape))


def _body(ctx: OnnxContext) -> tuple[OnnxContext, Value, Value]:
    body = ctx.subgraph()
    return body, _input(body, "step", np.int64, []), _input(body, "going", bool, [])


def loop(
    count: Value | int,
    state: Sequence[Any],
    step: Callable[..., tuple[Any, Sequence[Value]]],
    *,
    shapes: Sequence[Sequence[Dim]] | None = None,
) -> list[Value]:
    """Run ``going, state = step(i, *state)`` up to ``count`` times, while ``going``, and return the last state.

    The state keeps its dtypes and shapes. Where a size changes between steps, give ``shapes`` with None for it.
    """
    ctx = context_of([count, *state])
    if ctx.target == "portable":
        return unrolled(ctx, count, state, step)
    shapes = shapes or [value.shape for value in state]
    types = [(value.dtype, shape) for value, shape in zip(state, shapes, strict=True)]
    body, index, _ = _body(ctx)
    going, after = step(index, *(_input(body, "state", dtype, shape) for dtype, shape in types))
    body.add_output_variable(constant(body, going).name)
    for value, (dtype, shape) in zip(guarded(body, after), types, strict=True):
        body.add_output_variable(value.name, dtype, shape)
    result = op.Loop(count, np.True_, *state, ctx=ctx, body=Pruned(body), types=types, check=False)
    return list(result) if len(state) > 1 else [result]


def branch(condition: Value, then: Callable[..., R], otherwise: Callable[..., R], *arrays: Value) -> R:
    """``then(*arrays)`` if the condition holds, else ``otherwise(*arrays)``. Only the chosen one is run.

    The condition is one value for the whole batch. Both functions return a Value, or a tuple of them, of the same
    dtypes and ranks.
    """
    if any(size != 1 for size in condition.shape):
        raise UnsupportedError("branch takes one condition for the whole batch. To choose by row, use np.where.")
    ctx = context_of([condition, *arrays])
    if ctx.target == "portable":
        return cast("R", both_ways(condition, then, otherwise, arrays))
    sides = {}
    for name, function in (("then_branch", then), ("else_branch", otherwise)):
        body = ctx.subgraph()
        with failures_in(body, arrays[0] if arrays else None) as own:
            result = function(*(Value(body, array.name) for array in arrays))
        sides[name] = body, _parts(result), own
    failures = [failure for _, _, own in sides.values() for failure in own]
    for body, parts, own in sides.values():
        parts += (passing_rows(own, Value(body, arrays[0].name)),) if failures else ()
        for part in guarded(body, parts):
            body.add_output_variable(part.name)
    types = [(part.dtype, part.shape) for part in parts]
    graphs = {name: Pruned(body) for name, (body, _, _) in sides.items()}
    return _as_result(result, _parts(op.If(condition, ctx=ctx, types=types, check=False, **graphs)), failures)


def _as_result(inner: R, outputs: tuple[Value, ...], failures: Sequence[Failure]) -> R:
    """A node's outputs in the form of its subgraph's result. With ``failures``, the last says which rows pass."""
    if failures:
        require_passing(outputs[-1], failures)
    return cast("R", outputs[: len(inner)] if isinstance(inner, tuple) else outputs[0])


def _parts(result: Any) -> tuple[Value, ...]:
    return result if isinstance(result, tuple) else (result,)


def by_row_ranges(function: Callable[[Value, Value], R], like: Value, *, rows: int) -> R:
    """Concatenate ``function(start, stop)`` over ranges of at most ``rows`` rows. The bounds have shape ``[1]``.

    All ranges have the same length, so the last may overlap the one before it. That lets Loop stack the results.
    Collecting them in a sequence would copy it at every step.
    """
    total = op.Slice(op.Shape(like), [0], [1]).declared([1])
    count = op.Div(op.Sub(total, 1), rows) if rows > 1 else op.Max(op.Sub(total, 1), 0)  # of the runs before the last
    runs = op.Add(count, 1)
    length = op.Div(op.Add(total, count), runs)
    body, index, going = _body(like.ctx)
    start = op.Min(op.Mul(index, length), op.Sub(total, length))
    with failures_in(body, like) as failures:
        result = function(start, stop := op.Add(start, length))
    parts = (*_parts(result), passing_rows(failures, rows_between(like, start, stop))) if failures else _parts(result)
    for part in (going, *guarded(body, parts)):
        body.add_output_variable(part.name)
    types = [(part.dtype, [None, None, *part.shape[1:]]) for part in parts]
    stacks = op.Loop(op.Squeeze(op.Min(runs, total)), np.True_, body=Pruned(body), types=types, check=False)
    seam = op.Mul(count, length)
    from_the_end = op.Sub(seam, total)

    def joined(stack: Value) -> Value:
        if all(isinstance(size, int) and size for size in stack.shape[2:]):
            flat = op.Reshape(stack, np.array([-1, *stack.shape[2:]]))
        else:
            shape = op.Concat(op.Mul(runs, length), op.Slice(op.Shape(stack), [2], [stack.ndim]), axis=0)
            flat = op.Reshape(stack, shape, allowzero=1).declared(stack.shape[1:])
        whole = op.Concat(op.Slice(flat, [0], seam), op.Slice(flat, from_the_end, [2**62]), axis=0)
        return whole.declared([like.shape[0], *stack.shape[2:]])

    return _as_result(result, tuple(map(joined, _parts(stacks))), failures)


def rows_between(array: Value, start: Value, stop: Value) -> Value:
    """``array[start:stop]``, for bounds of shape ``[1]``."""
    return op.Slice(array, start, stop, [0]).declared([None, *array.shape[1:]])


def by_row_chunks(
    function: Callable[..., R],
    *arrays: Value,
    rows: int,
    shortcut: bool | Callable[..., R] = False,
    needs_rows: bool = True,
) -> R:
    """``function(*arrays)``, run on ``rows`` rows at a time, so that its working memory does not grow with the batch.

    The function returns a Value or a tuple of them, with one row for each input row. With ``needs_rows`` it never
    gets an empty batch. With ``shortcut``, a batch that fits one chunk skips the Loop and runs a second copy of the
    function. ``shortcut`` may also be another function with the same answers, which suits small batches better.
    """
    if not all(isinstance(array, Value) for array in arrays):
        raise UnsupportedError("by_row_chunks takes Values. For a Frame, pass x.dense() or use Chunked.")
    first = Value(context_of(arrays), arrays[0].name)
    if first.ctx.target == "portable":
        return function(*arrays)
    if shortcut:
        size, most = op.Size(first), rows * math.prod(size_of(first, axis) for axis in range(1, first.ndim))
        few = op.Equal(op.Clip(size, 1, most), size) if needs_rows else size <= most
        whole = shortcut if callable(shortcut) else function
        return branch(few, whole, partial(by_row_chunks, function, rows=rows), *arrays)
    return by_row_ranges(lambda *bounds: function(*(rows_between(a, *bounds) for a in arrays)), first, rows=rows)


def amend_rows(result: Value, sure: Value, function: Callable[..., Any], *arrays: Value) -> Value:
    """Recompute the rows of ``result`` that are not ``sure``, by calling ``function`` on those rows of ``arrays``.

    The function does not run if all rows are sure. It must be right for any row, since a portable model gives it all.
    """
    if result.ctx.target == "portable":
        return for_all_rows(result, sure, function, arrays)

    def amended(result: Value, sure: Value, *arrays: Value) -> Value:
        positions = op.Gather(op.NonZero(op.Not(sure)).declared([sure.ndim, None]), np.int64(0))
        rows = function(*(gather(array, positions, 0) for array in arrays))
        return op.ScatterND(result, positions[:, None], rows).declared(result.shape)

    all_sure = op.ReduceProd(sure.astype(np.int64), keepdims=0).astype(bool)
    return branch(all_sure, lambda same, *_: same, amended, result, sure, *arrays)


def amend_cells(x: Value, flags: Value, function: Callable[[Value, Value], Value], *, start: int = 0) -> Value:
    """The matrix ``x``, with ``function(rows, columns)`` in the flagged cells, whose positions those vectors hold.

    The flags are for the columns from ``start`` on. A portable model gives the function all their cells, since its
    shapes cannot depend on the values.
    """
    if x.ctx.target != "portable":
        cells = op.NonZero(flags).declared([2, None]) + np.array([[0], [start]])
        return op.ScatterND(x, cells.T, function(cells[0], cells[1]).astype(x.dtype)).declared(x.shape)
    shape, stop = [size_of(x), flags.width], start + flags.width
    rows = filled(x, shape, op.Range(np.int64(0), shape[0], np.int64(1))[:, None])
    found = function(rows.ravel(), filled(x, shape, np.arange(start, stop)).ravel()).astype(x.dtype)
    amended = np.where(flags, found.reshape(-1, flags.width).declared(flags.shape), x[:, start:stop])
    return np.concatenate([part for part in (x[:, :start], amended, x[:, stop:]) if part.width], axis=1)
