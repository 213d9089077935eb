"""Joins what the paths through a whole function return. Which of them counts depends on the batch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from onnxctx.array import Value
from onnxctx.array.kernels import cast
from onnxctx.errors import UnsupportedError
from onnxctx.export.blocks.dense import Dense
from onnxctx.export.frame import Frame
from onnxctx.graph.types import STRING
from onnxctx.tracing.arrays.array import TracedArray
from onnxctx.tracing.containers import stand_in_for
from onnxctx.tracing.engine import paths
from onnxctx.tracing.frames.tables import Series, Table
from onnxctx.tracing.values.columns import FLOAT64, Column, any_of, dtype_of


def identity_of(x: Any) -> Any:
    """Something that is equal for two results only if they are certain to be the same."""
    if isinstance(x, list | tuple):
        return tuple(map(identity_of, x))
    if isinstance(x, Value):
        return x.name
    if isinstance(x, TracedArray) and x.ndim > 2:
        return x.value.name
    x = x if isinstance(x, Frame) else x.frame()
    blocks = ((b.value.name, b.categories is None, b.time_dtype) if isinstance(b, Dense) else id(b) for b in x.blocks)
    return x.container, x.names, x.flat, *blocks


def joined_answers(tree: paths.Paths, answer: Callable[[paths.Node], Any]) -> Any:
    """One stand-in, or a list or tuple of them, for the answers of all paths."""
    first, *others = answers = [answer(node) for node in tree.results]
    if all(identity_of(other) == identity_of(first) for other in others):
        return first
    if len({TracedArray if isinstance(own, TracedArray) else type(own).__name__ for own in answers}) > 1:
        _refuse()
    if isinstance(first, list | tuple):
        if any(len(other) != len(first) for other in others):
            _refuse()
        return type(first)(joined_answers(tree, lambda node, i=i: answer(node)[i]) for i in range(len(first)))  # type: ignore[misc]
    if isinstance(first, Series):
        return first._with({first.name: _joined_column(tree, lambda node: answer(node)._only)})
    if isinstance(first, Table):
        if any(list(other._columns) != list(first._columns) for other in others):
            _refuse()
        return first._with(
            {k: _joined_column(tree, lambda node, k=k: answer(node)._columns[k]) for k in first._columns}  # type: ignore[misc]
        )
    if isinstance(first, TracedArray) and first.ndim > 2:
        return TracedArray(_joined_values(tree, lambda node: answer(node).value))
    frames = {node: own.frame() for node, own in zip(tree.results, answers, strict=True)}
    if len({(x.names, x.width, x.flat) for x in frames.values()}) > 1:
        _refuse()
    x = frames[tree.results[0]]
    if not x.is_table and all(own.dtype != STRING for own in frames.values()):
        return stand_in_for(replace(x, blocks=(Dense(_joined_values(tree, lambda node: frames[node].dense())),)))
    parts = {node: [Column(part, dtype_of(part)) for part in own.columns()] for node, own in frames.items()}
    columns = [_joined_column(tree, lambda node, i=i: parts[node][i]) for i in range(x.width)]  # type: ignore[misc]
    return stand_in_for(replace(x, blocks=tuple(column.x.blocks[0] for column in columns)))


def _joined_values(tree: paths.Paths, values: Callable[[paths.Node], Value]) -> Any:
    given = [values(node) for node in tree.results]
    if len({(value.shape[1:], value.dtype == STRING) for value in given}) > 1:
        _refuse()
    dtype = np.result_type(*(value.dtype for value in given))
    return tree.select(lambda node: cast(values(node), dtype))


def _joined_column(tree: paths.Paths, column: Callable[[paths.Node], Column]) -> Column:
    first, *others = given = [column(node) for node in tree.results]
    if all(identity_of(other.x) == identity_of(first.x) and other.dtype == first.dtype for other in others):
        return first
    if len({(own.kind, own.x.time_dtype, own.categorical) for own in given}) > 1:
        _refuse()
    values = _joined_values(tree, lambda node: column(node).matrix)
    widens = any_of(*(own.widens for own in given))
    if all(own.dtype == first.dtype for own in others):
        return replace(first.with_values(values), widens=widens, absent=None)
    whole = [own.dtype for own in given if isinstance(own.dtype, np.dtype) and own.dtype.kind in "iu"]
    if not whole or values.dtype != FLOAT64:
        return Column.of(values)
    return replace(
        Column.of(values, whole[0]),
        widens=any_of(widens, tree.select(lambda node: np.bool_(column(node).dtype not in whole))),
    )


def _refuse() -> NoReturn:
    raise UnsupportedError(
        "the columns or the type of the result depend on the values in the batch, and a model's are fixed. "
        "Decide on them in fit."
    )
