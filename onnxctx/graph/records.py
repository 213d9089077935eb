"""The records in which a graph stores its nodes and their attributes."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from onnx import AttributeProto, NodeProto

from onnxctx.graph.operators import Operator
from onnxctx.graph.types import VariableType

# protobuf stops parsing at 100 nested messages, and each subgraph takes three.
MAX_NESTING = 30


class Signature(NamedTuple):
    """The types of a subgraph's inputs and outputs. Once a subgraph is checked, inference needs no more of it."""

    attribute: str
    inputs: tuple[VariableType, ...]
    outputs: tuple[VariableType, ...]


@dataclass(slots=True)
class Subgraphs:
    """What the outer graph must know about the subgraphs in one attribute."""

    captured: tuple[str, ...]  # the outer variables that they read
    operators: set[tuple[str, str]]  # the domain and op_type of their nodes, at any depth
    depth: int
    checked: bool  # whether a context built them, so that they are known to be valid


@dataclass(slots=True, eq=False)
class Attribute:
    """One attribute. It never changes, so nodes may share it."""

    name: str
    key: Hashable  # the part of it that can affect types, or None if that is too large to compare
    encoded: str  # a small attribute is kept as wire.py writes it,
    large: AttributeProto | None = None  # and a large one as a proto
    subgraphs: Subgraphs | None = None

    def proto(self) -> AttributeProto:
        """The attribute as a proto, which the caller must not change."""
        return self.large or NodeProto.FromString(self.encoded.encode("latin-1")).attribute[0]


class NodeRecord:
    """One node, as :func:`new_node` makes it. Users reach it through an ``OnnxNode``."""

    __slots__ = ("attributes", "extras", "inferred", "inputs", "name", "operator", "outputs", "position")
    operator: Operator
    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    position: int  # among the nodes of its graph
    attributes: tuple[Attribute, ...]
    extras: str  # the NodeProto's rarer fields, such as doc_string, as wire.py writes them
    inferred: tuple[VariableType, ...] | None  # the types of its outputs, once inference has found them

    @property
    def reads(self) -> tuple[str, ...]:
        """Its inputs, and the outer variables that its subgraphs read."""
        names = self.inputs
        for attribute in self.attributes:
            if attribute.subgraphs:
                names += attribute.subgraphs.captured
        return names

    def __str__(self) -> str:
        return f"node {self.name!r} ({self.operator.op_type})"


def new_node(
    operator: Operator, name: str, inputs: tuple[str, ...], outputs: tuple[str, ...], position: int
) -> NodeRecord:
    """Python takes twice as long to run an ``__init__`` as to run this function."""
    node = NodeRecord()
    node.operator, node.name, node.position = operator, name, position
    node.inputs, node.outputs = inputs, outputs
    node.attributes, node.extras, node.inferred = (), "", None
    return node
