"""A pass over the finished model that keeps -0.0 apart from 0.0 where a later node tells the two apart.

onnxruntime's Where turns a -0.0 that it takes from its first choice into 0.0. The optimiser also swaps the choices to
save a Not. That shows after a division by the zero, and in its text. Avoiding it takes time, so only those nodes do.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, helper, numpy_helper

from onnxctx.array.folding import MOVES
from onnxctx.graph import walking
from onnxctx.graph.context import OnnxContext
from onnxctx.graph.names import Names

# The operators whose result depends on the sign of a zero in this input, and those that may hand such a zero on.
_READS_THE_SIGN = {"Div": 1, "Pow": 0, "Reciprocal": 0}
_KEEPS_THE_SIGN = {*MOVES, "Add", "Cast", "Ceil", "Compress", "Div", "Expand", "Floor", "GatherElements", "Max", "Min"}
_KEEPS_THE_SIGN |= {"Mod", "Mul", "Neg", "Pad", "Round", "Sin", "Sqrt", "Sub", "Sum", "Tanh", "Transpose", "Where"}


def keep_signed_zeros(model: ModelProto, ctx: OnnxContext) -> None:
    """Rewrite each Where of the main graph that could lose the sign of a zero which is read later."""
    signed: set[str] = set()
    for node in reversed(list(walking.all_nodes(model.graph.node))):
        if node.op_type in _READS_THE_SIGN:
            signed.add(node.input[_READS_THE_SIGN[node.op_type]])
        if node.op_type in _KEEPS_THE_SIGN and node.output[0] in signed:
            signed.update(node.input)
    names = Names(walking.all_names(model.graph))
    for position, node in reversed(list(enumerate(model.graph.node))):
        if node.op_type == "Where" and node.output[0] in signed and _may_lose_a_sign(ctx, node):
            for added in reversed(_made_exact(node, names, model, ctx)):
                model.graph.node.insert(position, added)


def _may_lose_a_sign(ctx: OnnxContext, where: NodeProto) -> bool:
    dtype, condition = ctx.retrieve_dtype(where.output[0]), ctx.get_producer(where.input[0])
    at_risk = where.input[1:] if condition and condition.op_type == "Not" else where.input[1:2]
    return dtype is not None and dtype.kind == "f" and any(_may_be_minus_zero(ctx, name) for name in at_risk)


def _may_be_minus_zero(ctx: OnnxContext, name: str) -> bool:
    return not ctx.is_constant(name) or bool(np.signbit(value := ctx.get_initializer(name))[value == 0].any())


def _made_exact(where: NodeProto, names: Names, model: ModelProto, ctx: OnnxContext) -> list[NodeProto]:
    """Change the node so that any -0.0 comes from its second choice. Returns the nodes to put before it."""
    added: list[NodeProto] = []

    def add(op_type: str, *inputs: str) -> str:
        name = names.take("signed_zero")
        added.append(helper.make_node(op_type, inputs, [name], f"{where.name}.{name}"))
        return name

    def constant(value: Any) -> str:
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), names.take("signed_zero")))
        return str(model.graph.initializer[-1].name)

    condition, first, second = where.input
    # Xor stands for Not, and the optimiser leaves it alone.
    if not _may_be_minus_zero(ctx, second):
        where.input[:] = add("Xor", condition, constant(np.True_)), second, first
    elif not _may_be_minus_zero(ctx, first):
        where.input[0] = add("Xor", condition, constant(np.False_))
    else:  # the reciprocal of a zero is an infinity, whose sign is safe
        chosen = add("Where", condition, first, second)
        inverse = add("Where", condition, add("Reciprocal", first), add("Reciprocal", second))
        is_not_zero = add("Greater", add("Abs", chosen), constant(np.zeros((), ctx.retrieve_dtype(first))))
        where.input[:] = is_not_zero, chosen, add("Reciprocal", inverse)
    return added
