"""Writes a scope as a GraphProto or a ModelProto."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from google.protobuf.message import Message  # type: ignore[import-untyped,unused-ignore]
from onnx import AttributeProto, GraphProto, ModelProto, TensorProto, checker

from onnxctx.errors import GraphError
from onnxctx.graph import walking, wire
from onnxctx.graph.constants import Fields, fields_of
from onnxctx.graph.inference import ONNX_ERRORS
from onnxctx.graph.operators import lowest_ir_version
from onnxctx.graph.rows import Form, Node, Row
from onnxctx.graph.scope import Scope
from onnxctx.graph.types import UNKNOWN, VariableType, merged, tensor_type

# Decides where a tensor's bytes go: it returns the fields to write in its stead.
Placer = Callable[[Fields], Fields]


def write_model(scope: Scope, *, prune: bool = False, place: Placer | None = None) -> ModelProto:
    model = ModelProto()
    model.CopyFrom(scope.shared.header)
    forms = write_graph(scope, model.graph, prune=prune, place=place)
    subgraphs = [graph for form in forms for graph in form.subgraphs]
    domains = {form.operator.domain for form in forms}
    domains.update(inner.domain for graph in subgraphs for inner in walking.all_nodes(graph.node))
    domains.update(imported.domain for f in model.functions for imported in f.opset_import)
    opsets = {domain: scope.shared.opsets.get(domain, 1) for domain in sorted(domains or [""])}
    for domain, version in opsets.items():
        model.opset_import.add(domain=domain, version=version)
    elements = {kind.proto.tensor_type.elem_type for kind in set(scope.types.values())}
    model.ir_version = max(model.ir_version, lowest_ir_version(opsets, elements))
    if any(form.subgraphs for form in forms - scope.vouched):
        _check_scopes(model, scope)
    return model


def write_graph(scope: Scope, graph: GraphProto, *, prune: bool = False, place: Placer | None = None) -> set[Form]:
    """Fill ``graph`` and return its nodes' forms. ``prune`` leaves out whatever no output depends on."""
    scope.check()
    rows: Iterable[Row] = scope.nodes.rows()
    forms, constants, inputs = scope.nodes.forms, scope.constants, scope.inputs
    if prune:
        rows, live = _live(scope)
        forms = [row[0] for row in rows]
        constants = {name: tensor for name, tensor in constants.items() if name in live}
        if scope.parent is None:
            inputs = {name: kind for name, kind in inputs.items() if name in live}
    graph.name = scope.name
    wire.write_nodes(graph, rows, partial(_placed, place=place))
    if place:  # one at a time, so that the weights are never held twice
        for name, tensor in constants.items():
            wire.write_constants(graph, {name: place(tensor)})
    else:
        wire.write_constants(graph, constants)
    for name, kind in inputs.items():
        _describe(scope, graph.input, name, kind)
    for name, said in scope.outputs.items():
        _describe(scope, graph.output, name, _output_type(scope, name, said))
    for name in scope.declared:
        if scope.sources.get(name) and name not in scope.outputs and (not prune or name in live):
            kind = scope.types[name]
            if kind.dtype is not None or not kind.is_tensor:
                _describe(scope, graph.value_info, name, kind)
    return set(forms)


def _live(scope: Scope) -> tuple[list[Row], set[str]]:
    live, rows = {*scope.outputs, *scope.kept}, []
    for row in reversed(list(scope.nodes.rows())):
        node = Node.of(row)
        if not live.isdisjoint(node.outputs):
            live.update(filter(None, node.reads))
            rows.append(row)
    return rows[::-1], live


def _placed(node: Fields, place: Placer | None) -> Fields:
    def placed(attribute: Any, place: Placer) -> Any:
        if isinstance(attribute, dict) and "t" in attribute:
            return {**attribute, "t": place(attribute["t"])}
        proto = AttributeProto(**attribute) if isinstance(attribute, dict) else attribute
        return copy_placing(proto, AttributeProto(), place)

    return {**node, "attribute": [placed(a, place) for a in node["attribute"]]} if place else node


def copy_placing(source: Any, target: Any, place: Placer) -> Any:
    """Copy a message, one tensor at a time through ``place``, so that the weights are never held twice."""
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


def _describe(scope: Scope, infos: Any, name: str, kind: VariableType) -> None:
    info = infos.add(name=name)
    if name in scope.infos:
        info.CopyFrom(scope.infos[name])
    if kind is not UNKNOWN:
        info.type.CopyFrom(kind.proto)


def _output_type(scope: Scope, name: str, said: VariableType) -> VariableType:
    kind = merged(said, scope.type_of(name), f"{scope.writer(name) or 'the graph'}: its output {name!r}")
    if said.shape is not None:  # a caller may leave open a size that an input's default would fix
        kind = said if said.dtype is not None else tensor_type(kind.proto.tensor_type.elem_type, said.shape)
    incomplete = kind is UNKNOWN or (kind.is_tensor and (kind.dtype is None or kind.shape is None))
    if incomplete and scope.parent is None and name not in scope.infos:
        raise GraphError(
            f"the type of output {name!r} of {scope.writer(name)} cannot be inferred. "
            "Give add_output_variable its dtype and shape."
        )
    return kind


def _check_scopes(model: ModelProto, scope: Scope) -> None:
    """Subgraphs may come as protos that no context has checked. Check them in a copy without the constants' data."""
    outline = ModelProto(ir_version=model.ir_version, opset_import=model.opset_import, functions=model.functions)
    outline.graph.name = scope.name
    for name, source in scope.sources.items():
        if not source:
            outline.graph.input.add(name=name, type=tensor_type(1, ()).proto)
    for node in model.graph.node:
        if any(walking.graphs_in(node.attribute)):
            outline.graph.node.append(node)
        else:
            outline.graph.node.add(op_type="Opaque", domain="onnxctx.outline", output=node.output)
    outline.opset_import.add(domain="onnxctx.outline", version=1)
    for tensor in walking.all_tensors(outline):
        for entry in tensor.external_data:
            entry.value = "#" if entry.key == "location" else entry.value  # tells the checker not to look for a file
    try:
        checker.check_model(outline)
    except ONNX_ERRORS as error:
        raise GraphError(f"a subgraph is not valid: {' '.join(str(error).split())}") from None
