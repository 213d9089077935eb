"""The types of one node's outputs, by onnx's own inference."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache

import onnx
from onnx import AttributeProto, FunctionProto, ModelProto, NodeProto, TensorProto, checker, shape_inference

from onnxctx.errors import GraphError
from onnxctx.graph.constants import Tensor, copy_into
from onnxctx.graph.ml_types import ML_TYPES
from onnxctx.graph.operators import ML, lowest_ir_version
from onnxctx.graph.records import Attribute, NodeRecord, Signature
from onnxctx.graph.types import UNKNOWN, VariableType, tensor_type, type_from_proto

ONNX_ERRORS = (checker.ValidationError, shape_inference.InferenceError, ValueError, RuntimeError, IndexError)
# onnx neither checks nor infers a node of a domain that it does not know.
OPAQUE_DOMAIN = "onnxctx.opaque"


def infer(
    node: NodeRecord,
    types: Mapping[str, VariableType],
    values: Mapping[str, Tensor],
    opsets: Mapping[str, int],
    functions: Sequence[FunctionProto],
) -> tuple[VariableType, ...]:
    """Check the node against its schema and return its outputs' types."""
    operator, schema = node.operator, node.operator.schema
    if schema is None and not operator.domain:  # only onnxruntime knows it
        return (UNKNOWN,) * len(node.outputs)
    proto = NodeProto(op_type=operator.op_type, domain=operator.domain, input=node.inputs, output=node.outputs)
    proto.MergeFromString(node.extras.encode("latin-1"))
    for attribute in node.attributes:
        _outline(attribute, proto.attribute.add())
    tensors = {name: copy_into(TensorProto(), tensor) for name, tensor in values.items()}
    for name, tensor in tensors.items():
        tensor.name = name
    subgraphs = [attribute.subgraphs for attribute in node.attributes if attribute.subgraphs]
    domains = {domain for inner in subgraphs for domain, _ in inner.operators} | {OPAQUE_DOMAIN, operator.domain}
    opsets = {**dict.fromkeys(sorted(domains), 1), **opsets}
    typed = UNKNOWN not in types.values()
    found: dict[str, onnx.TypeProto] = {}
    try:
        if typed and schema is not None and schema.has_type_and_shape_inference_function and not subgraphs:
            inputs = {name: kind.proto for name, kind in types.items()}
            imports = _imports(tuple(opsets.items()))
            found = shape_inference.infer_node_outputs(schema, proto, inputs, tensors, opset_imports=imports)
        else:
            # A whole subgraph can be checked only with the graph around it, which make_model does.
            if all(isinstance(a.key, Signature) for a in node.attributes if a.subgraphs):
                _check_against_schema(proto, opsets)
            if typed and (schema is not None or functions):
                found = _through_a_model(proto, types, list(tensors.values()), opsets, functions)
    except ONNX_ERRORS as error:
        given = ", ".join(f"{name!r} {types[name]}" for name in node.inputs if name) or "no inputs"
        raise GraphError(f"{node} is not valid with {given}: {' '.join(str(error).split())}") from None
    if operator.domain == ML and operator.op_type in ML_TYPES:
        return (ML_TYPES[operator.op_type](types[node.inputs[0]], {a.name: a for a in proto.attribute}),)
    kinds = tuple(_settled(found.get(name)) for name in node.outputs)
    return _with_steady_states(node, types, kinds) if operator.full_name == ("", "Loop") else kinds


def _with_steady_states(
    loop: NodeRecord, types: Mapping[str, VariableType], kinds: tuple[VariableType, ...]
) -> tuple[VariableType, ...]:
    """onnx gives a loop's state no shape, since a step may change it. It has one if the body keeps its first shape."""
    body = loop.attributes[0].key
    if not isinstance(body, Signature):
        return kinds
    states = zip(loop.inputs[2:], body.inputs[2:], body.outputs[1:], kinds, strict=False)
    steady = [after if types.get(first) is before is after else found for first, before, after, found in states]
    return (*steady, *kinds[len(steady) :])


@lru_cache(maxsize=64)
def _imports(opsets: tuple[tuple[str, int], ...]) -> list[onnx.OperatorSetIdProto]:
    return [onnx.helper.make_opsetid(*item) for item in opsets]


def _outline(attribute: Attribute, target: AttributeProto) -> None:
    """Copy as much of an attribute as inference reads: not a large tensor's data, nor a checked subgraph's nodes."""
    if isinstance(signature := attribute.key, Signature):
        target.name, target.type, target.g.name = attribute.name, AttributeProto.GRAPH, attribute.name
        for position, kind in enumerate((*signature.inputs, *signature.outputs)):
            infos = target.g.input if position < len(signature.inputs) else target.g.output
            infos.add(name=f"{OPAQUE_DOMAIN}.{position}", type=kind.proto)
        outputs = [info.name for info in target.g.output]
        target.g.node.add(op_type="Opaque", domain=OPAQUE_DOMAIN, output=outputs)
    elif attribute.large and attribute.large.t.HasField("raw_data"):
        target.name, target.type = attribute.name, AttributeProto.TENSOR
        target.t.data_type, target.t.data_location = attribute.large.t.data_type, TensorProto.EXTERNAL
        target.t.dims.extend(attribute.large.t.dims)
        target.t.external_data.add(key="location", value="#")  # tells the checker not to look for a file
    else:
        target.CopyFrom(attribute.proto())


def _check_against_schema(node: NodeProto, opsets: Mapping[str, int]) -> None:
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
    model.opset_import.extend(_imports(tuple(opsets.items())))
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
    return tensor_type(found.element, shape)
