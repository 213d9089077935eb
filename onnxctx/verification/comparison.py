"""The third step: how far two answers are apart, and how far they may be."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from onnxctx.array.unscaling import CHOOSING
from onnxctx.graph.context import OnnxContext
from onnxctx.graph.types import STRING, Array

# Relative to the largest answer in each column.
TOLERANCE_FLOAT64, TOLERANCE_FLOAT32 = 1e-9, 1e-5
# Another precision always moves an answer a little. A change of this size is more than rounding.
_MATERIAL = 1e-3
# These operators only choose among numbers, so their float32 results have the same bits everywhere.
_EXACT = {*CHOOSING, "Constant", "ConstantOfShape", "GatherND", "LabelEncoder"}


def rounded_in_float32(ctx: OnnxContext, inputs_count: bool) -> set[str]:
    """The floating-point variables that come from arithmetic in float32 or, if inputs count, from one of those."""

    def size(name: str) -> int:
        # The run-time checks count in float32 scalars, which no answer inherits.
        dtype = ctx.retrieve_dtype(name) if name and ctx.peek_type(name).shape != () else None
        return dtype.itemsize if dtype is not None and dtype.kind == "f" else 0

    rounded: set[str] = set()
    written: set[str] = set()
    for node in ctx.nodes():
        inputs = [name for name in node.reads if inputs_count and name not in written and not ctx.is_constant(name)]
        rounded.update(name for name in inputs if size(name) in (2, 4))
        inherits, rounds = not rounded.isdisjoint(node.reads), node.op_type not in _EXACT
        written.update(node.outputs)
        rounded.update(name for name in node.outputs if size(name) and (inherits or (size(name) < 8 and rounds)))
    return rounded


def made_from(ctx: OnnxContext, names: set[str]) -> set[str]:
    """These variables, and all that are computed from them."""
    found = set(names)
    for node in ctx.nodes() if names else ():
        if not found.isdisjoint(node.reads):
            found.update(node.outputs)
    return found


def as_matrix(answer: Any) -> Array:
    """One row for each input row, whatever the answer's form."""
    if isinstance(answer, list):
        return np.concatenate([as_matrix(item) for item in answer], axis=1)
    rows = len(answer) if answer.ndim else 1
    return np.reshape(answer, (rows, answer.size // max(rows, 1)))


def shape_of(answer: Any) -> Any:
    return [item.shape for item in answer] if isinstance(answer, list) else answer.shape


def same_shape(got: Any, want: Any) -> bool:
    """Some estimators drop the first axis of their answer for one row, which does not count as a difference."""
    if shape_of(got) == shape_of(want) or isinstance(got, list) or isinstance(want, list):
        return bool(shape_of(got) == shape_of(want))
    return bool(want.ndim < got.ndim and len(got) == 1 and got.size == want.size != 0)


def distance(got: Array, want: Array) -> Array:
    """How far apart each pair is: 0 for equal values and for two NaN, and infinite for different labels."""
    if STRING in (got.dtype, want.dtype) or "f" not in (got.dtype.kind, want.dtype.kind):
        return np.where((got == want) | (_is_gap(got) & _is_gap(want)), 0.0, np.inf)
    with np.errstate(all="ignore"):
        gap = np.abs(got.astype(float) - want.astype(float))
    if np.isfinite(gap).all():
        return np.asarray(gap)
    same = (got == want) | (np.isnan(got) & np.isnan(want))
    return np.asarray(np.where(same, 0.0, np.nan_to_num(gap, nan=np.inf, posinf=np.inf)))


def _is_gap(values: Array) -> Array:
    return np.asarray(values == np.array(None) if values.dtype == STRING else values != values)


def magnitude(want: Array) -> Array:
    sizes = np.abs(want, dtype=float) if want.dtype.kind == "f" else np.zeros(want.shape)
    return np.where(np.isfinite(sizes), sizes, 0)


def column_scale(want: Array) -> Array:
    """The size of each column's answers. A column of almost nothing is measured against the others."""
    largest = magnitude(want).max(axis=0, initial=0)
    return np.asarray(np.maximum(largest, 1e-3 * min(largest.max(initial=0), 1.0)) + 1e-300)


def rows_far_apart(
    answers: Mapping[str, Any], wanted: Mapping[str, Any], labels: bool = True, extremes: bool = False
) -> Array:
    """The rows in which some answer differs by more than another precision explains.

    ``labels`` may be left out. Where the rows include ``extremes``, a column is measured by its median answer.
    """
    apart: Any = np.False_
    for name, answer in wanted.items():
        got, want = as_matrix(answers[name]), as_matrix(answer)
        if got.size != want.size:
            return np.ones(len(want), bool)
        want = want.reshape(got.shape)
        usual = np.median(magnitude(want), axis=0, keepdims=True) if extremes else want
        allowed = _MATERIAL * np.maximum(column_scale(usual), magnitude(want))
        wrong = (distance(got, want) > allowed).any(axis=1) & (labels or want.dtype.kind == "f")
        apart = apart | (wrong if np.size(apart) in (1, len(want)) else wrong.any())
    return np.asarray(apart)
