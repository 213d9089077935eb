"""Local simplifications. Each rule looks at the nodes that made a Value, and offers a shorter way to the same result.

A rule writes no node, and returns None where it does not apply. The result is the same without it, only slower.
There is no rule for chains of casts or of transposes, since onnxruntime merges those itself.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np

from onnxctx.array.ops import LITERAL, outwards
from onnxctx.array.value import Value, new_value
from onnxctx.graph.types import Array

P = ParamSpec("P")
R = TypeVar("R")

# Whether each rule is on, by its name. Tests and benchmarks switch them off here.
RULES: dict[str, bool] = {}
_RESHAPES = ("Reshape", "Squeeze", "Unsqueeze")
_ELEMENTWISE = (
    *("Abs", "Add", "Cast", "Ceil", "Div", "Exp", "Floor", "Log", "Max", "Min", "Mul", "Neg", "Reciprocal", "Round"),
    *("And", "Equal", "Greater", "GreaterOrEqual", "IsInf", "IsNaN", "Less", "LessOrEqual", "Not", "Or"),
    *("Sign", "Sin", "Sqrt", "Sub", "Tanh", "Where"),
)


def rule(function: Callable[P, R | None]) -> Callable[P, R | None]:
    RULES[function.__name__] = True

    @wraps(function)
    def if_enabled(*args: P.args, **options: P.kwargs) -> R | None:
        return function(*args, **options) if RULES[function.__name__] else None

    return if_enabled


def _made_by(x: Any, *op_types: str) -> tuple[Sequence[Any], Mapping[str, Any]] | None:
    """The operands and attributes of the node that made ``x``, if ``op`` wrote it with one of these operators."""
    # The context forgets these calls at every edit, so no rule relies on a node or a constant that has changed.
    call = x.ctx.reusable.get(x.name) if isinstance(x, Value) else None
    if not call or call[0] not in op_types:
        return None
    return [new_value(x.ctx, name) if name else None for name in call[1]], x.node.attributes


def _fixed(x: Value | None) -> Array | None:
    """The numbers of a constant that ``op`` made from a literal."""
    if x is None or not any(ctx.reusable.get(x.name) is LITERAL for ctx in outwards(x.ctx)):
        return None
    return x.ctx.get_initializer(x.name)


def differs_only_where(flags: Value, changed: Any, x: Any) -> bool:
    """Whether ``changed`` is ``where(flags, anything, x)``, and so equals ``x`` when no flag is set."""
    made = _made_by(changed, "Where")
    return bool(made and isinstance(x, Value) and (made[0][0].name, made[0][2].name) == (flags.name, x.name))


def measured_axis(size: Value) -> tuple[Value, int] | None:
    """The array and the axis whose size this is, if ``size_of`` made it."""
    gather = _made_by(size, "Gather")
    shape = gather and _made_by(gather[0][0], "Shape")
    if not gather or not shape or shape[1] or (axis := _fixed(gather[0][1])) is None or axis.ndim:
        return None
    return shape[0][0], int(axis)


@rule
def before_reshaping(x: Value) -> Value | None:
    """A reshape of a reshape is one reshape of the original."""
    made = _made_by(x, *_RESHAPES)
    if not made or x.ctx.peek_type(made[0][0].name).shape is None:
        return None
    source: Value = made[0][0]
    earlier = before_reshaping(source)
    return source if earlier is None else earlier


@rule
def before_negating(x: Value) -> Value | None:
    """``-(-x)`` is ``x``."""
    made = _made_by(x, "Neg")
    return made[0][0] if made else None


@rule
def before_inverting(flags: Value) -> Value | None:
    """``~(~flags)`` is ``flags``."""
    made = _made_by(flags, "Not")
    return made[0][0] if made else None


@rule
def concatenated_parts(x: Value, axis: int) -> Sequence[Value] | None:
    """A concatenation can take the parts of an earlier one along the same axis, and so copy them only once."""
    made = _made_by(x, "Concat")
    return made[0] if made and made[1]["axis"] == axis else None


@dataclass(frozen=True, eq=False)
class ElementwiseCall:
    op_type: str
    operands: list[Value | Array]
    attributes: dict[str, Any]


@rule
def elementwise_call(column: Value) -> ElementwiseCall | None:
    """A column that is computed from other columns and fixed numbers can be computed in a matrix with its like."""
    made = _made_by(column, *_ELEMENTWISE)
    if not made or column.shape[1:] != (1,):
        return None
    operands = [own if (fixed := _fixed(own)) is None else fixed for own in made[0]]
    fits = (own.shape == column.shape if isinstance(own, Value) else own.size == 1 for own in operands)
    if not all(fits) or any(own.dtype.kind == "O" for own in operands) or Value not in map(type, operands):
        return None
    return ElementwiseCall(column.ctx.reusable[column.name][0], operands, dict(made[1]))


@dataclass(frozen=True, eq=False)
class Run:
    """``source[start:stop]`` along one axis, where ``0 <= start < stop``."""

    source: Value
    start: int
    stop: int


def _as_run(x: Any, axis: int) -> Run | None:
    made = _made_by(x, "Slice")
    if not made or len(made[0]) != 4:  # it has steps, or it is of opset 9 and has attributes
        return None
    source, (starts, stops, axes) = made[0][0], map(_fixed, made[0][1:])
    if starts is None or stops is None or axes is None or axes.tolist() != [axis]:
        return None
    size = source.shape[axis]
    taken = range(size)[starts[0] : stops[0]] if isinstance(size, int) else None
    return Run(source, taken.start, taken.stop) if taken else None


@rule
def adjacent_slices(parts: list[Any], axis: int) -> list[Any] | None:
    """In a concatenation, slices that follow one another in the same array are one slice, returned as a Run."""
    merged: list[Any] = []
    last: Run | None = None
    for part in parts:
        run = _as_run(part, axis)
        if run and last and last.source.name == run.source.name and last.stop == run.start:
            merged[-1] = last = Run(run.source, last.start, run.stop)
        else:
            merged.append(part)
            last = run
    return merged if len(merged) < len(parts) else None


@rule
def linear_scores(scores: Value) -> tuple[Value, Array, Array] | None:
    """A column ``x @ weights + bias`` can be scaled in its weights. Returns those three."""
    product = before_reshaping(scores)
    made = _made_by(scores if product is None else product, "Gemm")
    if not made or dict(made[1]) not in ({}, {"transB": 1}):
        return None
    x, weights, *rest = made[0] if not made[1] else (made[0][1], made[0][0], *made[0][2:])
    weights, bias = _fixed(weights), _fixed(rest[0]) if rest else np.zeros(1, x.dtype)
    if weights is None or bias is None or bias.size != 1:
        return None
    weights = weights.T if made[1] else weights
    return (x, weights, bias.reshape(1)) if weights.shape[1] == 1 else None


@dataclass(frozen=True, eq=False)
class LookupTable:
    """The arguments of a call to ``lookup``."""

    source: Value
    keys: Array
    values: Array
    default: Any


def _as_table(x: Any) -> LookupTable | None:
    made = _made_by(x, "LabelEncoder")
    items = {name.partition("_")[0]: item for name, item in made[1].items()} if made else {}
    if not made or items.keys() != {"keys", "values", "default"}:
        return None
    keys, values = np.array(items["keys"], made[0][0].dtype), np.array(items["values"], x.dtype)
    return LookupTable(made[0][0], keys, values, np.array(items["default"], x.dtype).flat[0])


@rule
def looked_up_codes(codes: Value) -> LookupTable | None:
    """Where codes were looked up by key, ``table[codes]`` can be looked up by the same keys."""
    return _as_table(codes)


@rule
def before_replacing(text: Value) -> tuple[Value, dict[str, str]] | None:
    """A look-up of replaced text can read the original, if its table gains the replacements. No string is copied."""
    where = _made_by(text, "Where")
    cast = where and _made_by(where[0][0], "Cast")
    if not where or not cast or not (flags := _as_table(cast[0][0])) or not (new := _as_table(where[0][1])):
        return None
    is_replacement = (
        flags.source.name == new.source.name == where[0][2].name and flags.values.all() and not flags.default
    )
    if not is_replacement or not np.array_equal(flags.keys, new.keys):
        return None
    return new.source, dict(zip(new.keys[::-1], new.values[::-1], strict=True))
