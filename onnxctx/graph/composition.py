"""Brings existing models into a scope: whole, or as one step of another."""

from __future__ import annotations

import copy
import graphlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from onnx import GraphProto, ModelProto, NodeProto, SparseTensorProto

from onnxctx.errors import GraphError
from onnxctx.graph import assembly, walking, wire
from onnxctx.graph.attributes import checked_captures, from_proto
from onnxctx.graph.constants import tensor_from_proto
from onnxctx.graph.names import Names
from onnxctx.graph.operators import ML, Operator, find_operator, is_runtime_operator
from onnxctx.graph.opsets import convert, opsets_of
from onnxctx.graph.records import new_node
from onnxctx.graph.scope import Scope, Shared
from onnxctx.graph.types import UNKNOWN, merged, type_from_proto

_GRAPH_CONTENTS = {"node", "initializer", "sparse_initializer", "input", "output", "value_info"}
_OLDER_TREES = {(ML, "TreeEnsembleClassifier"), (ML, "TreeEnsembleRegressor")}
_LAST_WITH_OLDER_TREES = 4
_NODE_BASICS = {"op_type", "domain", "name", "input", "output", "attribute"}


def _others(message: Any, left_out: set[str]) -> dict[str, Any]:
    return {field.name: value for field, value in message.ListFields() if field.name not in left_out}


def adopt(scope: Scope, model: ModelProto) -> None:
    """Fill an empty scope with all of a model."""
    graph, shared = model.graph, scope.shared
    shared.opsets.update(opsets_of(model))
    shared.header = ModelProto(**_others(model, {"graph", "opset_import"}), graph=_others(graph, _GRAPH_CONTENTS))
    shared.variable_names = Names(walking.all_names(graph))
    for info in graph.input:
        scope.inputs[info.name] = scope.types[info.name] = type_from_proto(info.type)
        scope.sources[info.name] = None
    _add_contents(scope, graph, "")
    for info in graph.output:
        scope.check_readable(info.name, "the model's output")
        scope.outputs[info.name] = type_from_proto(info.type)
    _add_declarations(scope, (*graph.value_info, *graph.output, *graph.input))


def inline(scope: Scope, model: ModelProto, inputs: Sequence[str] | Mapping[str, str]) -> list[str]:
    """Add a model's nodes under fresh names, reading ``inputs``. Returns the variables that hold its outputs."""
    shared = scope.shared
    _allow_older_trees(scope, model)
    model = convert(model, shared.opsets)
    graph = GraphProto()
    graph.CopyFrom(model.graph)
    bound = _bind(scope, graph, inputs)
    functions = _new_functions(model, shared)
    names = dict.fromkeys(walking.all_names(graph))
    walking.remove_where(graph.initializer, lambda tensor: tensor.name in bound)
    walking.rename(graph, {name: bound.get(name) or shared.variable_names.take(name) for name in names})
    graph.value_info.extend(info for info in graph.output if info.name not in bound.values())
    for info in graph.value_info:  # its named sizes mean nothing here
        for dim in info.type.tensor_type.shape.dim:
            dim.ClearField("dim_param")
    shared.opsets.update(opsets_of(model) | shared.opsets)
    shared.header.functions.extend(functions)
    if functions:
        shared.header.ir_version = max(shared.header.ir_version, model.ir_version)
    _add_contents(scope, graph, f"{shared.prefix}{graph.name or 'model'}/")
    _add_declarations(scope, (info for info in graph.value_info if info.name not in bound.values()))
    for info in graph.output:
        scope.type_of(info.name)
    return [info.name for info in graph.output]


def _allow_older_trees(scope: Scope, model: ModelProto) -> None:
    """Lower the context to the last opset of ai.onnx.ml that has the model's tree operators, as skl2onnx writes them.

    TreeEnsemble is the only other difference between that opset and the next, so all other nodes keep their meaning.
    """
    shared, bodies = scope.shared, [node for function in model.functions for node in function.node]
    older = _OLDER_TREES.intersection((n.domain, n.op_type) for n in walking.all_nodes([*model.graph.node, *bodies]))
    if not older or shared.opsets[ML] != _LAST_WITH_OLDER_TREES + 1:
        return
    stored = walking.all_nodes(node for function in shared.header.functions for node in function.node)
    used = {(node.domain, node.op_type) for node in stored} | {found.full_name for found in shared.operators.values()}
    scopes = [scope, *shared.function_bodies.values()]
    for other in scopes:
        used |= assembly.operators_in(other.nodes)
        scopes += [other.parent] if other.parent else []
    if (ML, "TreeEnsemble") in used:
        raise GraphError(
            f"the model uses {min(older)[1]} and the context uses TreeEnsemble, and no opset of {ML} has both. "
            f'Make the context, and any model that you export for it, with opset={{"{ML}": {_LAST_WITH_OLDER_TREES}}}.'
        )
    shared.opsets[ML] = _LAST_WITH_OLDER_TREES
    shared.operators.clear()


def _bind(scope: Scope, graph: GraphProto, inputs: Sequence[str] | Mapping[str, str]) -> dict[str, str]:
    infos, defaults = {info.name: info for info in graph.input}, {t.name for t in graph.initializer}
    required = [name for name in infos if name not in defaults]
    if not isinstance(inputs, Mapping):
        given = [inputs] if isinstance(inputs, str) else list(inputs)
        if len(given) not in (len(required), len(infos)):
            raise GraphError(f"the model takes the inputs {required}, and {len(given)} were given.")
        inputs = dict(zip(required if len(given) == len(required) else infos, given, strict=True))
    if not set(required) <= set(inputs) <= set(infos):
        raise GraphError(f"the model takes the inputs {required}, not {list(inputs)}.")
    for name, variable in inputs.items():
        scope.check_readable(variable, f"the model's input {name!r}")
        merged(
            type_from_proto(infos[name].type),
            scope.type_of(variable),
            f"the model's input {name!r}, given {variable!r},",
        )
    return dict(inputs)


def _new_functions(model: ModelProto, shared: Shared) -> list[Any]:
    present = {(f.domain, f.name, f.overload): f for f in shared.header.functions}
    for function in model.functions:
        if present.get((function.domain, function.name, function.overload), function) != function:
            raise GraphError(f"the context already has another function named {function.domain}.{function.name}.")
    return [f for f in model.functions if (f.domain, f.name, f.overload) not in present]


def _add_contents(scope: Scope, graph: GraphProto, prefix: str) -> None:
    shared = scope.shared
    for stored in (*graph.initializer, *graph.sparse_initializer):
        name = stored.values.name if isinstance(stored, SparseTensorProto) else stored.name
        kind, _ = scope.constants[name] = tensor_from_proto(stored)
        scope.types.setdefault(name, kind)
        scope.sources[name] = None
    for proto in _in_order(graph.node):
        if is_runtime_operator(proto.op_type, proto.domain, shared.opsets):
            operator = Operator(proto.op_type, "", None)
        else:
            operator = find_operator(proto.op_type, proto.domain, shared.opsets)
        name = shared.node_names.take(prefix + (proto.name or proto.op_type))
        node = new_node(operator, name, tuple(proto.input), tuple(proto.output), len(scope.nodes))
        node.attributes = tuple(checked_captures(scope, node, from_proto(copy.deepcopy(a))) for a in proto.attribute)
        node.extras = _encoded_others(proto, _NODE_BASICS)
        scope.check_inputs(node)
        scope.check_outputs(node)
        scope.append(node)


def _add_declarations(scope: Scope, infos: Iterable[Any]) -> None:
    for info in infos:
        scope.opened[info.name] = _encoded_others(info, {"name", "type"})
        if scope.sources.get(info.name) and (kind := type_from_proto(info.type)) is not UNKNOWN:
            scope.declared[info.name] = kind


def _encoded_others(message: Any, left_out: set[str]) -> str:
    others = _others(message, left_out)
    return wire.encode(type(message)(**others)) if others else ""


def _in_order(nodes: Sequence[NodeProto]) -> list[NodeProto]:
    """The nodes as they stand or, where a writer left them unsorted, in an order that runs."""
    writers = {name: position for position, node in enumerate(nodes) for name in node.output}
    needs = {i: [writers[n] for n in walking.names_read(node) if n in writers] for i, node in enumerate(nodes)}
    if all(earlier < position for position, before in needs.items() for earlier in before):
        return list(nodes)
    try:
        return [nodes[position] for position in graphlib.TopologicalSorter(needs).static_order()]
    except graphlib.CycleError:
        raise GraphError("the model's nodes form a cycle.") from None
