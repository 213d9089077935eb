"""Finds the smallest values in which a NaN or an infinity would show, such as a linear model's scores."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import or_

from onnxctx.array.value import Value
from onnxctx.graph.context import OnnxContext

# A product is not finite if any number in the row is not, even where its weight is 0.
_PRODUCTS = {"Gemm", "MatMul", "LinearClassifier"}
# These operators carry each NaN or infinity of their inputs on to their result, and Div those of its first input.
_CARRYING = _PRODUCTS | {"Add", "Sub", "Mul", "Div", "Sum", "Neg", "Cast"}
# These only rearrange their inputs, so their result is finite exactly if those are.
_MOVING = {"Concat", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze"}


def finite_witnesses(
    ctx: OnnxContext, finite: Sequence[Value], not_infinite: Sequence[Value], answers: Sequence[Value]
) -> tuple[list[Value], list[Value]]:
    """Values to test in place of the ``finite`` ones, and those of ``not_infinite`` that still need their own test.

    If the witnesses are finite, then so is each value that they stand for. They are chosen among the values that the
    answers need anyway.
    """
    if not finite and not not_infinite:
        return [], []
    spread, needed = _Spread(ctx), needed_by(ctx, answers)
    products = [Value(ctx, name) for name in spread.products if name in needed]
    witnesses, shown = [], 0
    for value in reversed(finite):  # the last steps come first, since their values often stand for earlier ones
        if missing := spread.parts(value.name) & ~shown:
            showing = (own for own in products if not missing & ~spread.shown_by(own.name))
            witnesses.append(min((value, *showing), key=_row_size))
            shown |= spread.shown_by(witnesses[-1].name)
    return witnesses, [value for value in not_infinite if spread.parts(value.name) & ~shown]


def _row_size(value: Value) -> int:
    """How many numbers the value has for each row. One of its axes is the batch."""
    return max((size for size in value.shape if isinstance(size, int)), default=1)


def needed_by(ctx: OnnxContext, answers: Sequence[Value]) -> set[str]:
    """The variables that the answers are made from, leaving out those that only subgraphs read."""
    needed = {answer.name for answer in answers}
    for node in reversed(list(ctx.nodes())):
        if not needed.isdisjoint(node.outputs):
            needed.update(node.inputs, node.outputs)
    return needed


def is_of_kind(ctx: OnnxContext, variable: str, kinds: str) -> bool:
    """Whether a variable's dtype is known, and is of one of numpy's ``kinds``."""
    dtype = ctx.retrieve_dtype(variable)
    return dtype is not None and dtype.kind in kinds


class _Spread:
    """Follows non-finite numbers through a graph. A set of variables is an integer with one bit for each."""

    def __init__(self, ctx: OnnxContext) -> None:
        self._ctx = ctx
        self._parts: dict[str, int] = {}
        self._shown: dict[str, int] = {}
        self.products: list[str] = []
        for node in ctx.nodes():
            result, inputs = node.outputs[-1], [name for name in node.inputs if name and is_of_kind(ctx, name, "f")]
            if node.op_type in _MOVING or (node.op_type == "Cast" and self._never_overflows(node.inputs[0], result)):
                self._parts[result] = reduce(or_, map(self.parts, inputs), 0)
            elif node.op_type not in _CARRYING or not is_of_kind(ctx, result, "f"):
                continue
            inputs = inputs[:1] if node.op_type == "Div" else inputs
            self._shown[result] = reduce(or_, map(self.shown_by, inputs), self.parts(result))
            self.products += [result] if node.op_type in _PRODUCTS else []

    def _never_overflows(self, source: str, result: str) -> bool:
        before, after = (self._ctx.retrieve_type(name).dtype for name in (source, result))
        if before is None or after is None:
            return False
        return after.itemsize >= 4 if before.kind in "iub" else before.kind == "f" and after.itemsize >= before.itemsize

    def parts(self, name: str) -> int:
        """The variables that are all finite exactly if this one is."""
        return self._parts.setdefault(name, 1 << len(self._parts))

    def shown_by(self, name: str) -> int:
        """The variables that are finite if this one is."""
        return self._shown.get(name) or self.parts(name)
