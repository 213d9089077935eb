"""A graph as text for people to read, and as HTML for notebooks. Both work on a graph that is not yet valid."""

from __future__ import annotations

import html
import math
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
from onnx import AttributeProto, GraphProto, SparseTensorProto, TensorProto, TypeProto, helper

from onnxctx.graph.constants import Tensor, array_of, tensor_from_proto
from onnxctx.graph.scope import Scope
from onnxctx.graph.types import UNKNOWN, VariableType, tensor_type, type_from_proto
from onnxctx.graph.walking import graphs_in

_MOST_ITEMS = 8  # of a list or a constant
_LONGEST_TEXT = 60
_MOST_NOTEBOOK_LINES = 1000


def as_html(scope: Scope) -> str:
    heading, *lines = islice(lines_of(scope), _MOST_NOTEBOOK_LINES + 1)
    if len(lines) == _MOST_NOTEBOOK_LINES:
        lines[-1] = "  ... print the context to see the rest"
    body = html.escape("\n".join(lines))
    return f"<details open><summary>{html.escape(heading)}</summary><pre>{body}</pre></details>"


def lines_of(scope: Scope) -> Iterator[str]:
    scope.infer_valid_nodes()
    yield f"graph {_name(scope.name)} (opset {scope.shared.opsets['']})"
    for name, kind in scope.inputs.items():
        default = f" = {_values(scope.constants[name])}" if name in scope.constants else ""
        yield f"  input {_typed(name, kind)}{default}"
    for name, tensor in scope.constants.items():
        if name not in scope.inputs:
            yield f"  constant {_typed(name, tensor[0])} = {_values(tensor)}"
    for node in scope.nodes:
        outputs = [_typed(name, scope.types.get(name, UNKNOWN)) for name in node.outputs]
        attributes = [attribute.proto() for attribute in node.attributes]
        yield from _indented(_node(outputs, *node.operator.full_name, node.inputs, attributes))
    for name, said in scope.outputs.items():
        yield f"  output {_typed(name, said if said.shape is not None else scope.types.get(name, said))}"
    if not scope.is_body:
        for (domain, name), body in scope.shared.function_bodies.items():
            yield f"function {_name(domain)}.{_name(name)}"
            yield from islice(lines_of(body), 1, None)
        for function in scope.shared.header.functions:
            yield f"function {_name(function.domain)}.{_name(function.name)}"
            takes, gives = ([{"name": name} for name in names] for names in (function.input, function.output))
            yield from _graph(GraphProto(input=takes, node=function.node, output=gives))


def _graph(graph: GraphProto) -> Iterator[str]:
    for info in graph.input:
        yield f"  input {_typed(info.name, type_from_proto(info.type))}"
    for tensor in graph.initializer:
        yield f"  constant {_name(tensor.name)}: {_attribute_value(tensor)}"
    for node in graph.node:
        yield from _indented(_node(map(_name, node.output), node.domain, node.op_type, node.input, node.attribute))
    for info in graph.output:
        yield f"  output {_typed(info.name, type_from_proto(info.type))}"


def _node(
    outputs: Iterable[str], domain: str, op_type: str, inputs: Iterable[str], attributes: Iterable[AttributeProto]
) -> Iterator[str]:
    arguments, graphs = list(map(_name, inputs)), []
    for attribute in attributes:
        if attribute.ref_attr_name:
            arguments.append(f"{_name(attribute.name)}=@{_name(attribute.ref_attr_name)}")
        elif attribute.type in (AttributeProto.GRAPH, AttributeProto.GRAPHS):
            graphs += [(attribute.name, graph) for graph in graphs_in([attribute])]
        else:
            arguments.append(f"{_name(attribute.name)}={_attribute_value(helper.get_attribute_value(attribute))}")
    yield f"{', '.join(outputs)} = {f'{_name(domain)}.' if domain else ''}{_name(op_type)}({', '.join(arguments)})"
    for name, graph in graphs:
        yield from _indented([f"{_name(name)}:", *_graph(graph)])


def _indented(lines: Iterable[str]) -> Iterator[str]:
    return (f"  {line}" for line in lines)


def _name(name: str) -> str:
    """A name as it is, or in quotes if it could be mistaken for anything else."""
    return name if re.fullmatch(r"[\w./]+", name) else repr(name)


def _typed(name: str, kind: VariableType) -> str:
    return _name(name) if kind is UNKNOWN else f"{_name(name)}: {kind}"


def _values(tensor: Tensor) -> str:
    if math.prod(tensor[0].dims) > _MOST_ITEMS:
        return "..."
    array = array_of(tensor)
    items = [_attribute_value(item) if isinstance(item, str | bytes) else str(item) for item in array.flat]
    return f"[{', '.join(items)}]" if array.ndim else items[0]


def _attribute_value(value: Any) -> str:
    if isinstance(value, list):
        more = [f"... {len(value)} in all"] if len(value) > _MOST_ITEMS else []
        return f"[{', '.join([*map(_attribute_value, value[:_MOST_ITEMS]), *more])}]"
    if isinstance(value, TensorProto | SparseTensorProto):
        kind = tensor_type((value if isinstance(value, TensorProto) else value.values).data_type, tuple(value.dims))
        return f"{kind} {_values(tensor_from_proto(value)) if math.prod(kind.dims) <= _MOST_ITEMS else '...'}"
    if isinstance(value, TypeProto):
        return str(type_from_proto(value))
    if isinstance(value, str | bytes):
        text = value if isinstance(value, str) else value.decode(errors="backslashreplace")
        return repr(text[:_LONGEST_TEXT]) + "..." * (len(text) > _LONGEST_TEXT)
    return str(np.float32(value) if isinstance(value, float) else value)
