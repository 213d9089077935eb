"""The types of one node's outputs, by onnx's own inference."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache

import onnx
from onnx import AttributeProto, FunctionProto, ModelProto, NodeProto, TensorProto, checker, shape_inference

from onnxctx.errors import GraphError
from onnxctx.graph.constants import Fields
from onnxctx.graph.operators import lowest_ir_version
from onnxctx.graph.rows import Node
from onnxctx.graph.types import UNKNOWN, VariableType, tensor_type, type_from_proto
from onnxctx.graph.walking import all_nodes

ONNX_ERRORS = (checker.ValidationError, shape_inference.InferenceError, ValueError, RuntimeError, IndexError)


def infer(
    node: Node,
    types: Mapping[str, VariableType],
    values: Mapping[str, Fields],
    opsets: Mapping[str, int],
    functions: Sequence[FunctionProto],
) -> tuple[VariableType, ...]:
    """Check the node against its schema and return its outputs' types."""
    form = node.form
    schema = form.operator.schema
    proto = NodeProto(**{**node.fields(), "attribute": [_without_data(a) for a in form.attributes]})
    tensors = {name: TensorProto(name=name, **fields) for name, fields in values.items()}
    domains = {n.domain for n in all_nodes([proto])} if form.key is None else [form.operator.domain]
    opsets = {**dict.fromkeys(domains, 1), **opsets}
    found: dict[str, onnx.TypeProto] = {}
    try:
        if (schema is None and not functions) or any(t is UNKNOWN for t in types.values()):
            _check_form(proto, opsets)
        elif schema is not None and schema.has_type_and_shape_inference_function and not form.subgraphs:
            inputs = {name: t.proto for name, t in types.items()}
            imports = _imports(tuple(opsets.items()))
            found = shape_inference.infer_node_outputs(schema, proto, inputs, tensors, opset_imports=imports)
        else:
            _check_form(proto, opsets)
            found = _through_a_model(proto, types, list(tensors.values()), opsets, functions)
    except ONNX_ERRORS as error:
        given = ", ".join(f"{name!r} {types[name]}" for name in node.inputs if name) or "no inputs"
        raise GraphError(f"{node} is not valid with {given}: {' '.join(str(error).split())}") from None
    return tuple(_settled(found.get(name)) for name in node.outputs)


@lru_cache(maxsize=64)
def _imports(opsets: tuple[tuple[str, int], ...]) -> list[onnx.OperatorSetIdProto]:
    return [onnx.helper.make_opsetid(*item) for item in opsets]


def _without_data(attribute: Fields | AttributeProto) -> Fields | AttributeProto:
    """Inference reads only the type and shape of a large tensor, so spare it the copy."""
    if isinstance(attribute, dict) and len(attribute.get("t", {}).get("raw_data", b"")) > 4096:
        in_memory = {"data_location": TensorProto.EXTERNAL, "external_data": [{"key": "location", "value": "#"}]}
        return {
            **attribute,
            "t": {"data_type": attribute["t"]["data_type"], "dims": attribute["t"]["dims"], **in_memory},
        }
    return attribute


def _check_form(node: NodeProto, opsets: Mapping[str, int]) -> None:
    if any(a.type in (AttributeProto.GRAPH, AttributeProto.GRAPHS) for a in node.attribute):
        return  # make_model checks these with the graph around them
    context = checker.C.CheckerContext()
    context.ir_version, context.opset_imports = onnx.IR_VERSION, dict(opsets)
    checker.check_node(node, context)


def _through_a_model(
    node: NodeProto,
    types: Mapping[str, VariableType],
    tensors: list[TensorProto],
    opsets: Mapping[str, int],
    functions: Sequence[FunctionProto],
) -> dict[str, onnx.TypeProto]:
    """Subgraphs and operators that are defined as functions need whole-model inference."""
    model = ModelProto(ir_version=max(10, lowest_ir_version(opsets)), functions=functions)
    for domain, version in opsets.items():
        model.opset_import.add(domain=domain, version=version)
    model.graph.node.append(node)
    model.graph.initializer.extend(tensors)
    for name, found in types.items():
        model.graph.input.add(name=name, type=found.proto)
    inferred = shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    return {info.name: info.type for info in inferred.graph.value_info}


def _settled(proto: onnx.TypeProto | None) -> VariableType:
    if proto is None or proto.WhichOneof("value") is None:
        return UNKNOWN
    found = type_from_proto(proto)
    if found.is_tensor and found.dtype is None:
        return UNKNOWN
    if found.shape is None:
        return found
    # onnx numbers unknown sizes afresh in each call, so equal names would not mean equal sizes.
    shape = tuple(None if str(size).startswith("unk__") else size for size in found.shape)
    return tensor_type(proto.tensor_type.elem_type, shape)
