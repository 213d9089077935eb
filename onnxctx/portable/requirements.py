"""What a portable model may hold: plain operators on 32-bit numbers, with shapes that the values cannot change."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from onnx import ModelProto, NodeProto, TensorProto, shape_inference

from onnxctx.graph import walking
from onnxctx.graph.names import step_of
from onnxctx.graph.operators import PORTABLE_OPSET, canonical_domain
from onnxctx.graph.opsets import opsets_of
from onnxctx.graph.types import type_from_proto

_ELEMENTS = {TensorProto.FLOAT, TensorProto.INT32, TensorProto.INT64, TensorProto.BOOL, TensorProto.UNDEFINED}
_SIZED_BY_VALUES = {"Compress", "NonMaxSuppression", "NonZero", "Unique"}


@dataclass(frozen=True)
class Obstacle:
    """Why a model is not portable. The step is empty if the reason lies in no node."""

    step: str
    reason: str


def unportable_operator(node: NodeProto) -> str:
    """Why a portable model cannot hold this node in any dtype, or an empty string if it can."""
    if canonical_domain(node.domain):
        return f"{node.op_type} is an operator of the domain {node.domain}"
    if any(walking.graphs_in(node.attribute)):
        return f"{node.op_type} has a subgraph"
    return f"the size of {node.op_type}'s result depends on the values" if node.op_type in _SIZED_BY_VALUES else ""


def first_obstacle(model: ModelProto) -> Obstacle | None:
    """The first thing that keeps a model from being portable, or None if it is portable."""
    return next(_obstacles(model), None)


def _obstacles(model: ModelProto) -> Iterator[Obstacle]:
    graph = shape_inference.infer_shapes(model).graph
    foreign = {
        tensor.name: TensorProto.DataType.Name(tensor.data_type).lower().replace("double", "float64")
        for tensor in graph.initializer
        if tensor.data_type not in _ELEMENTS
    }
    for info in (*graph.input, *graph.value_info, *graph.output):
        is_tensor = info.type.WhichOneof("value") in ("tensor_type", None)
        if not is_tensor or info.type.tensor_type.elem_type not in _ELEMENTS:
            foreign[info.name] = str(type_from_proto(info.type)).partition("[")[0].strip()
    for node in graph.node:
        if reason := unportable_operator(node):
            yield Obstacle(step_of(node.name), reason)
        for name in (name for name in (*node.input, *node.output) if name in foreign):
            yield Obstacle(step_of(node.name), f"{node.op_type} works on {foreign[name]}")
    yield from (Obstacle("", f"{name} holds {kind}") for name, kind in foreign.items())
    if (opset := opsets_of(model).get("", 1)) > PORTABLE_OPSET:
        yield Obstacle("", f"its opset is {opset}, and a portable model's is at most {PORTABLE_OPSET}")
