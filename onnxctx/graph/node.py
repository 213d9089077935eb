"""ML.NET's OnnxNode: an operator, its inputs and outputs, and attributes that may follow."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any, Self

from onnx import AttributeProto, GraphProto, NodeProto

from onnxctx.errors import GraphError
from onnxctx.graph import attributes, walking
from onnxctx.graph.constants import Fields
from onnxctx.graph.names import utf8
from onnxctx.graph.operators import Operator

if TYPE_CHECKING:
    from onnxctx.graph.scope import Scope

# protobuf stops parsing at 100 nested messages, and each subgraph takes three.
MAX_NESTING = 30


class OnnxNode:
    """A node of the graph, made by :meth:`OnnxContext.create_node`."""

    __slots__ = ("_scope", "attributes", "extras", "inputs", "key", "name", "operator", "outputs", "position", "reads")

    def __init__(
        self, scope: Scope, operator: Operator, inputs: tuple[str, ...], outputs: tuple[str, ...], name: str
    ) -> None:
        self._scope = scope.weakly  # a cycle would keep every weight alive until the next garbage collection
        self.operator = operator
        self.inputs = self.reads = inputs  # `reads` gains the outer variables that subgraphs use
        self.outputs = outputs
        self.name = name
        self.position = len(scope.nodes)
        self.attributes: tuple[Fields | AttributeProto, ...] = ()
        self.key: tuple[Hashable, ...] | None = ()  # what inference needs of the attributes
        self.extras: Fields | None = None  # the NodeProto's rarer fields

    @property
    def op_type(self) -> str:
        return self.operator.op_type

    @property
    def domain(self) -> str:
        return self.operator.domain

    @property
    def doc_string(self) -> str:
        return str((self.extras or {}).get("doc_string", ""))

    @doc_string.setter
    def doc_string(self, text: str) -> None:
        self.extras = {**(self.extras or {}), "doc_string": utf8(text).decode()}

    def add_attribute(self, name: str, value: Any) -> Self:
        """Set an attribute, in the kind that the operator's schema gives it, and return the node.

        >>> from onnxctx import OnnxContext
        >>> ctx = OnnxContext()
        >>> x = ctx.add_input_variable("x", "float32", [2, 2])
        >>> ctx.create_node("Gemm", [x, x], "y").add_attribute("alpha", 2).add_attribute("transB", True)
        <node 'Gemm' (Gemm)>
        """
        try:
            for other in self.attributes:
                if name == (other["name"] if isinstance(other, dict) else other.name):
                    raise GraphError("it is already set.")
            self.attach(name, *attributes.coerce(self.operator, name, value))
        except ReferenceError:
            raise GraphError(f"the context of {self} is gone. Keep it for as long as you edit its nodes.") from None
        except GraphError as error:
            raise GraphError(f"{self}, attribute {name!r}: {error}") from None
        return self

    def start_with(self, options: Mapping[str, Any]) -> None:
        """Give a new node its keyword options. Nodes with the same simple ones share what was made of them."""
        shared = self._scope.shared
        try:
            recipe = (self.operator, *options.items())
            self.attributes, self.key = shared.attributes[recipe]
            return
        except (KeyError, TypeError):
            pass
        for name, value in options.items():
            if name == "doc_string":
                self.doc_string = value
            else:
                self.add_attribute(name, value)
        if all(attributes.is_simple(self.operator, name, value) for name, value in options.items()):
            shared.attributes[recipe] = self.attributes, self.key
            shared.serialized[id(self.attributes)] = NodeProto(attribute=self.attributes).SerializeToString()

    def attach(self, name: str, attribute: Fields | AttributeProto, key: Hashable) -> None:
        """Add an attribute that is already in ONNX's form."""
        if key is None:
            self._capture(_subgraphs(attribute))
        self.attributes += (attribute,)
        self.key = None if key is None or self.key is None else (*self.key, name, key)
        if self.position < len(self._scope.nodes):
            self._scope.forget_types(self.position)

    def _capture(self, graphs: list[GraphProto]) -> None:
        if any(walking.nesting(graph) > MAX_NESTING for graph in graphs):
            raise GraphError(f"subgraphs nest at most {MAX_NESTING} deep. Flatten some of them.")
        outer = [name for graph in graphs for name in walking.outer_names(graph)]
        for name in outer:
            self._scope.check_readable(name, "the subgraph", before=self.position)
        self.reads = (*self.reads, *outer)

    @property
    def subgraphs(self) -> list[GraphProto]:
        return [graph for attribute in self.attributes for graph in _subgraphs(attribute)]

    def fields(self) -> Fields:
        """The node as the fields of a ``NodeProto``."""
        fields: Fields = {"op_type": self.op_type, "input": self.inputs, "output": self.outputs, "name": self.name}
        if self.domain:
            fields["domain"] = self.domain
        return {**fields, "attribute": self.attributes, **(self.extras or {})}

    def __str__(self) -> str:
        return f"node {self.name!r} ({self.op_type})"

    def __repr__(self) -> str:
        return f"<{self}>"


def _subgraphs(attribute: Fields | AttributeProto) -> list[GraphProto]:
    if isinstance(attribute, dict):
        return [attribute["g"]] if "g" in attribute else attribute.get("graphs", [])
    return list(walking.graphs_in([attribute]))
