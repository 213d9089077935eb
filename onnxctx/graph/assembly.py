"""Writes a scope as a GraphProto, a FunctionProto or a ModelProto."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from operator import attrgetter
from typing import Any

from google.protobuf.message import Message  # type: ignore[import-untyped,unused-ignore]
from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, SparseTensorProto, TensorProto, checker, helper

from onnxctx.errors import GraphError
from onnxctx.graph import walking, wire
from onnxctx.graph.constants import Fields, Tensor, copy_into, fields_of
from onnxctx.graph.inference import ONNX_ERRORS, OPAQUE_DOMAIN
from onnxctx.graph.operators import canonical_domain, is_runtime_operator, lowest_ir_version
from onnxctx.graph.records import Attribute, NodeRecord, Signature, Subgraphs
from onnxctx.graph.scope import Scope
from onnxctx.graph.types import UNKNOWN, VariableType, tensor_type

# Decides where a tensor's bytes go: it returns the fields to write in its stead.
Placer = Callable[[Fields], Fields]

_NAME, _INPUT, _OUTPUT = GraphProto.NAME_FIELD_NUMBER, GraphProto.INPUT_FIELD_NUMBER, GraphProto.OUTPUT_FIELD_NUMBER
_VALUE_INFO, _GRAPH = GraphProto.VALUE_INFO_FIELD_NUMBER, AttributeProto.G_FIELD_NUMBER
_ATTRIBUTE = NodeProto.ATTRIBUTE_FIELD_NUMBER
_FIRST_IR_WITH_FUNCTIONS, _FIRST_IR_WITH_SPARSE_TENSORS = 8, 6
_NODES_AT_A_TIME = 512  # Each batch then works in the memory of the one before, and fresh memory is slow to get.


class EncodedGraph:
    """A checked graph in the wire format, and the large parts that have yet to be copied into it.

    ``prune`` leaves out whatever no output depends on. ``outputs`` stand in for the scope's own.
    """

    def __init__(self, scope: Scope, prune: bool = False, outputs: Mapping[str, VariableType] | None = None) -> None:
        if outputs is None:
            scope.infer_all()
            outputs = {}
            for name in scope.outputs:
                if name in scope.unassigned:
                    raise GraphError(f"no node writes the output {name!r}. Create one, or remove the output.")
                outputs[name] = scope.output_type(name)
        nodes, constants, inputs = scope.nodes, scope.constants, scope.inputs
        declared: Iterable[str] = scope.declared
        if prune:
            nodes = sorted(scope.ancestors([*outputs, *scope.kept]), key=lambda node: node.position)
            live = {*outputs, *scope.kept, *(name for node in nodes for name in (*node.reads, *node.outputs))}
            constants = {name: tensor for name, tensor in constants.items() if name in live}
            inputs = {name: kind for name, kind in inputs.items() if name in live or scope.is_body}
            declared = [name for name in declared if name in live]
        self.nodes, self.constants, self.inputs, self.outputs = nodes, constants, inputs, outputs
        self.large_nodes: list[tuple[int, NodeRecord]] = []
        self.large_constants: list[tuple[int, str]] = []
        parts = self.parts = [wire.text_field(_NAME, scope.name)]
        for start in range(0, len(nodes), _NODES_AT_A_TIME):
            parts.append(wire.encode_nodes(nodes[start : start + _NODES_AT_A_TIME], start, self.large_nodes))
        if constants:
            parts.append(wire.encode_constants(constants, self.large_constants))
        variables = []
        for number, kinds in ((_INPUT, inputs), (_OUTPUT, outputs)):
            for name, kind in kinds.items():
                variables.append(wire.encode_variable(number, name, kind, scope.opened.get(name, "")))
        for name in declared:
            if scope.sources.get(name) and name not in outputs:
                kind = scope.types[name]
                if kind.dtype is not None or not (kind.is_tensor or kind is UNKNOWN):
                    variables.append(wire.encode_variable(_VALUE_INFO, name, kind, scope.opened.get(name, "")))
        parts.append("".join(variables))

    def write(self, graph: GraphProto, place: Placer | None = None) -> GraphProto:
        """Fill a graph. Large parts go in one at a time, so that the weights are never held twice."""
        for part in self.parts:
            graph.MergeFromString(part.encode("latin-1"))
        for index, node in self.large_nodes:
            for attribute in node.attributes:
                copy_placing(attribute.proto(), graph.node[index].attribute.add(), place)
        for index, name in self.large_constants:
            _, data = tensor = self.constants[name]
            if isinstance(data, SparseTensorProto):
                copy_placing(data, graph.sparse_initializer.add(), place).values.name = name
            else:
                _write_tensor(tensor, graph.initializer[index], place).name = name
        for index, name in reversed(self.large_constants):
            if isinstance(self.constants[name][1], SparseTensorProto):
                del graph.initializer[index]
        return graph


def _write_tensor(tensor: Tensor, target: TensorProto, place: Placer | None) -> Any:
    kind, data = tensor
    if place is None:
        return copy_into(target, tensor)
    if isinstance(data, bytes):
        target.CopyFrom(TensorProto(**place({"data_type": kind.element, "dims": kind.dims, "raw_data": data})))
        return target
    return copy_placing(data, target, place)


def copy_placing(source: Any, target: Any, place: Placer | None) -> Any:
    """Copy a message, one tensor at a time through ``place``, so that the weights are never held twice."""
    if place is None:
        target.CopyFrom(source)
        return target
    if isinstance(source, TensorProto):
        target.CopyFrom(TensorProto(name=source.name, **place(fields_of(source))))
        return target
    target.SetInParent()
    for field, value in source.ListFields():
        if isinstance(value, Message):
            copy_placing(value, getattr(target, field.name), place)
        elif isinstance(value, str | bytes | int | float):
            setattr(target, field.name, value)
        elif field.message_type:
            for item in value:
                copy_placing(item, getattr(target, field.name).add(), place)
        else:
            getattr(target, field.name).extend(value)
    return target


def subgraph_attribute(name: str, body: Scope, outer: Scope) -> Attribute | None:
    """A subgraph as an attribute that needs no second check. None unless it was built on ``outer`` as that is now."""
    if body.parent is not outer or body.started_at != outer.shared.revision:
        return None
    graph = EncodedGraph(body)
    captured: dict[str, None] = {}
    operators, depth = set(), 0
    for node in body.nodes:
        operators.add(node.operator.full_name)
        for variable in node.reads:
            if variable and variable not in body.sources:
                captured[variable] = None
        for attribute in node.attributes:
            if inner := attribute.subgraphs:
                if not inner.checked:
                    return None
                operators |= inner.operators
                depth = max(depth, inner.depth)
    subgraphs = Subgraphs(tuple(captured), operators, depth + 1, True)
    key: Signature | None = Signature(name, tuple(graph.inputs.values()), tuple(graph.outputs.values()))
    for kind in (*graph.inputs.values(), *graph.outputs.values()):
        if kind.shape is None or kind.dtype is None:  # onnx may find out more from the node's own inputs
            key = None
    if not graph.large_nodes and not graph.large_constants:
        encoded = wire.field(_ATTRIBUTE, _before_graph(name) + wire.field(_GRAPH, "".join(graph.parts)))
        return Attribute(name, key, encoded, None, subgraphs)
    proto = AttributeProto(name=name, type=AttributeProto.GRAPH)
    graph.write(proto.g)
    return Attribute(name, key, "", proto, subgraphs)


@lru_cache(maxsize=64)
def _before_graph(name: str) -> str:
    return wire.encode(AttributeProto(name=name, type=AttributeProto.GRAPH))


def operators_in(nodes: list[NodeRecord]) -> set[tuple[str, str]]:
    """The domain and op_type of these nodes, and of the nodes in their subgraphs."""
    operators = set(map(attrgetter("operator"), nodes))
    found = {operator.full_name for operator in operators}
    if any(operator.may_have_body for operator in operators):
        found.update(*(a.subgraphs.operators for node in nodes for a in node.attributes if a.subgraphs))
    return found


def write_model(scope: Scope, graph: EncodedGraph, place: Placer | None = None) -> ModelProto:
    shared, model = scope.shared, ModelProto()
    copy_placing(shared.header, model, place)
    graph.write(model.graph, place)
    for (domain, name), body in shared.function_bodies.items():
        if body is not scope:
            _write_function(body, model.functions.add(domain=domain, name=name), place)
    domains = {canonical_domain(domain) for domain, _ in operators_in(graph.nodes)}
    for function in model.functions:
        domains.update(imported.domain for imported in function.opset_import)
    opsets = {domain: shared.opsets.get(domain, 1) for domain in sorted(domains or [""])}
    for domain, version in opsets.items():
        model.opset_import.add(domain=domain, version=version)
    model.ir_version = max(
        model.ir_version,
        lowest_ir_version(opsets, {kind.element for kind in set(scope.types.values())}),
        _FIRST_IR_WITH_FUNCTIONS if shared.function_bodies else 0,
        _FIRST_IR_WITH_SPARSE_TENSORS if model.graph.sparse_initializer else 0,
    )
    if any(a.subgraphs and not a.subgraphs.checked for _, node in graph.large_nodes for a in node.attributes):
        _check_subgraphs(model, scope)
    return model


def _write_function(body: Scope, function: Any, place: Placer | None) -> None:
    if not body.outputs:
        raise GraphError(f"the function {body.name!r} has no output. Use add_output_variable on its body.")
    encoded = EncodedGraph(body, prune=True)
    graph = encoded.write(GraphProto(), place)
    function.input.extend(encoded.inputs)
    function.output.extend(encoded.outputs)
    for tensor in graph.initializer:  # a function has no initializers
        function.node.append(helper.make_node("Constant", [], [tensor.name], value=tensor))
    for sparse in graph.sparse_initializer:
        function.node.append(helper.make_node("Constant", [], [sparse.values.name], sparse_value=sparse))
    function.node.extend(graph.node)
    for domain in sorted({"", *(canonical_domain(domain) for domain, _ in operators_in(encoded.nodes))}):
        function.opset_import.add(domain=domain, version=body.shared.opsets.get(domain, 1))


def _check_subgraphs(model: ModelProto, scope: Scope) -> None:
    """Subgraphs may come as protos that no context has checked. Check them in a copy without the constants' data."""
    outline = ModelProto(ir_version=model.ir_version, opset_import=model.opset_import, functions=model.functions)
    outline.graph.name = scope.name
    for name, writer in scope.sources.items():
        if writer is None:
            outline.graph.input.add(name=name, type=tensor_type(1, ()).proto)
    for node in model.graph.node:
        if any(walking.graphs_in(node.attribute)):
            outline.graph.node.append(node)
        else:
            outline.graph.node.add(op_type="Opaque", domain=OPAQUE_DOMAIN, output=node.output)
    for node in walking.all_nodes(outline.graph.node):
        if is_runtime_operator(node.op_type, node.domain, scope.shared.opsets):
            node.domain = OPAQUE_DOMAIN
    outline.opset_import.add(domain=OPAQUE_DOMAIN, version=1)
    for tensor in walking.all_tensors(outline):
        for entry in tensor.external_data:
            entry.value = "#" if entry.key == "location" else entry.value  # tells the checker not to look for a file
    try:
        checker.check_model(outline)
    except ONNX_ERRORS as error:
        raise GraphError(f"a subgraph is not valid: {' '.join(str(error).split())}") from None
