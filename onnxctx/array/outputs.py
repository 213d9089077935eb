"""What the schema leaves open for some operators: how many outputs a node has, and the dtypes of a loop's states."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import GraphProto

from onnxctx.array.value import Value
from onnxctx.errors import GraphError
from onnxctx.graph.context import OnnxContext
from onnxctx.graph.operators import Operator
from onnxctx.graph.types import DTYPES

# The attribute with the subgraph whose outputs the node returns, and how many of them it does not return.
_BODIES = {"If": ("then_branch", 0), "Loop": ("body", 1), "Scan": ("body", 0), "SequenceMap": ("body", 0)}
COUNTED = {*_BODIES, "Split"}


def count_outputs(operator: Operator, inputs: Sequence[Any], attributes: dict[str, Any], asked: int | None) -> int:
    """The number of outputs that the node's arguments imply, which must be the number ``asked`` for, if any."""
    if operator.op_type == "Split":
        found = _count_parts(operator, inputs, attributes, asked)
    else:
        name, kept = _BODIES[operator.op_type]
        body = attributes.get(name)
        if not isinstance(body, OnnxContext | GraphProto):
            return asked or 1  # the node's own checks say what is wrong with it
        found = len(_graph(body).output) - kept
        if found < 1:
            besides = " besides the condition" if kept else ""
            raise GraphError(f"op.{operator.op_type}: its {name} has no output{besides}. Use add_output_variable.")
    if asked not in (None, found):
        raise GraphError(f"op.{operator.op_type} has {found} outputs here, not {asked}. Leave out outputs=.")
    return found


def state_dtype(op_type: str, attributes: dict[str, Any], position: int) -> Any:
    """The dtype in which the body of a Loop or a Scan takes this input of the node. None for other operators."""
    body = attributes.get("body")
    if op_type not in _BODIES or not isinstance(body, OnnxContext | GraphProto):
        return None
    inputs = _graph(body).input
    return DTYPES.get(inputs[position].type.tensor_type.elem_type) if position < len(inputs) else None


def _graph(body: OnnxContext | GraphProto) -> GraphProto:
    return body if isinstance(body, GraphProto) else body.make_graph()


def _count_parts(operator: Operator, inputs: Sequence[Any], attributes: dict[str, Any], asked: int | None) -> int:
    """Older opsets have no attribute ``num_outputs``, and newer ones need it. The caller need not know which."""
    sizes = attributes.get("split", inputs[1] if len(inputs) > 1 else None)
    count = attributes.pop("num_outputs", None)
    if sizes is not None:
        if count is not None:
            raise GraphError("op.Split takes the sizes of the parts or num_outputs, but not both.")
        if isinstance(sizes, Value):
            shape = sizes.ctx.retrieve_type(sizes.name).shape or ()
        else:
            shape = np.shape(np.array(sizes, dtype=object))
        count = shape[0] if len(shape) == 1 and isinstance(shape[0], int) else asked
    elif count is None:
        count = asked
    if not isinstance(count, int | np.integer) or count < 1:
        raise GraphError("op.Split needs a list with the size of each part, or their number as num_outputs.")
    if sizes is None and "num_outputs" in operator.attribute_kinds:
        attributes["num_outputs"] = count
    return int(count)
