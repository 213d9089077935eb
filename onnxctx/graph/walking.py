"""Walks over protos that reach into subgraphs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto


def graphs_in(attributes: Iterable[AttributeProto]) -> Iterator[GraphProto]:
    for attribute in attributes:
        if attribute.type == AttributeProto.GRAPH:
            yield attribute.g
        elif attribute.type == AttributeProto.GRAPHS:
            yield from attribute.graphs


def all_nodes(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """These nodes and those of their subgraphs, at any depth."""
    for node in nodes:
        yield node
        for graph in graphs_in(node.attribute):
            yield from all_nodes(graph.node)


def all_graphs(graph: GraphProto) -> Iterator[GraphProto]:
    yield graph
    for node in all_nodes(graph.node):
        yield from graphs_in(node.attribute)


def all_tensors(model: ModelProto) -> Iterator[TensorProto]:
    """Every tensor that a model stores, in constants, attributes, subgraphs and functions."""
    nodes = list(all_nodes([*model.graph.node, *(node for f in model.functions for node in f.node)]))
    attributes = [a for node in nodes for a in node.attribute] + [a for f in model.functions for a in f.attribute_proto]
    sparse = []
    for graph in (model.graph, *graphs_in(attributes)):
        yield from graph.initializer
        sparse += graph.sparse_initializer
    for attribute in attributes:
        yield from (attribute.t,) if attribute.HasField("t") else attribute.tensors
        sparse += (attribute.sparse_tensor,) if attribute.HasField("sparse_tensor") else attribute.sparse_tensors
    for tensor in sparse:
        yield from (tensor.values, tensor.indices)


def defined_names(graph: GraphProto) -> list[str]:
    """The variables that this graph itself defines."""
    constants = [t.name for t in graph.initializer] + [t.values.name for t in graph.sparse_initializer]
    return [v.name for v in graph.input] + constants + [name for node in graph.node for name in node.output if name]


def all_names(graph: GraphProto) -> Iterator[str]:
    """The variables that this graph and its subgraphs define."""
    return (name for inner in all_graphs(graph) for name in defined_names(inner))


def outer_names_and_nesting(graph: GraphProto) -> tuple[list[str], int]:
    """The variables that a subgraph reads from the graphs around it, and how many graphs deep it goes with itself."""
    read: list[str] = []
    depth = 0
    for node in graph.node:
        read += node.input[:]
        for inner in graphs_in(node.attribute):
            names, below = outer_names_and_nesting(inner)
            read += names
            depth = max(depth, below)
    own = {"", *defined_names(graph)}
    return [name for name in dict.fromkeys(read) if name not in own], depth + 1


def names_read(node: NodeProto) -> list[str]:
    outer = (name for inner in graphs_in(node.attribute) for name in outer_names_and_nesting(inner)[0])
    return [*filter(None, node.input), *outer]


def remove_where(items: Any, unwanted: Callable[[Any], bool]) -> None:
    """Delete items from a repeated field in place. Building the field anew would copy the tensors that stay."""
    for position in reversed(range(len(items))):
        if unwanted(items[position]):
            del items[position]


def rename(graph: GraphProto, new: Mapping[str, str]) -> None:
    """Rename variables in place, in every scope."""
    for scope in all_graphs(graph):
        sparse = (tensor.values for tensor in scope.sparse_initializer)
        for named in (*scope.input, *scope.output, *scope.value_info, *scope.initializer, *sparse):
            named.name = new.get(named.name, named.name)
        for node in scope.node:
            for names in (node.input, node.output):
                if not new.keys().isdisjoint(names):
                    names[:] = [new.get(name, name) for name in names]
