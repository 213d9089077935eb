"""ML.NET's OnnxNode: an operator, its inputs and outputs, and attributes that may follow."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any, Self

from onnx import NodeProto

from onnxctx.errors import GraphError
from onnxctx.graph import editing, wire
from onnxctx.graph.attributes import make_attribute, python_value
from onnxctx.graph.names import checked_name, checked_text
from onnxctx.graph.records import NodeRecord
from onnxctx.graph.scope import Scope


class OnnxNode:
    """A node of the graph, as :meth:`OnnxContext.create_node` and :meth:`OnnxContext.get_producer` return it."""

    __slots__ = ("_record", "_scope")
    _scope: Scope
    _record: NodeRecord

    @property
    def name(self) -> str:
        """The node's unique name."""
        return self._record.name

    @property
    def inputs(self) -> tuple[str, ...]:
        """The variables that it takes, with ``""`` for an optional one that is skipped."""
        return self._record.inputs

    @property
    def outputs(self) -> tuple[str, ...]:
        """The variables that it writes, with ``""`` for an optional one that is skipped."""
        return self._record.outputs

    @property
    def reads(self) -> tuple[str, ...]:
        """Every variable that it needs: its inputs, and the outer variables that its subgraphs read."""
        return tuple(filter(None, self._record.reads))

    @property
    def op_type(self) -> str:
        """The name of its operator."""
        return self._record.operator.op_type

    @property
    def domain(self) -> str:
        """The domain of its operator, which is ``""`` for the standard ones."""
        return self._record.operator.domain

    @property
    def attributes(self) -> Mapping[str, Any]:
        """A read-only copy of the attributes that are set, as numbers, text, lists, arrays and protos."""
        return MappingProxyType({attribute.name: python_value(attribute) for attribute in self._record.attributes})

    @property
    def doc_string(self) -> str:
        """The node's description."""
        return str(NodeProto.FromString(self._record.extras.encode("latin-1")).doc_string)

    @doc_string.setter
    def doc_string(self, text: str) -> None:
        self._scope.check_unfinished()
        _describe(self._record, text)

    def add_attribute(self, name: str, value: Any) -> Self:
        """Add an attribute, in the kind that the operator's schema gives it, and return the node.

        >>> from onnxctx import OnnxContext
        >>> ctx = OnnxContext()
        >>> x = ctx.add_input_variable("x", "float32", [2, 2])
        >>> ctx.create_node("Gemm", [x, x], "y").add_attribute("alpha", 2).add_attribute("transB", True)
        <node 'Gemm' (Gemm)>
        """
        record = self._record
        for attribute in record.attributes:
            if attribute.name == name:
                raise GraphError(f"{record}, attribute {name!r}: it is already set. Use set_attribute to change it.")
        if record.inferred is None and not record.operator.may_have_body and type(name) is str and name != "doc_string":
            record.attributes += (make_attribute(self._scope, record, name, value),)  # nothing depends on it yet
            return self
        return self.set_attribute(name, value)

    def set_attribute(self, name: str, value: Any) -> Self:
        """Change an attribute, or add it, and return the node.

        >>> from onnxctx import OnnxContext
        >>> ctx = OnnxContext()
        >>> node = ctx.create_node("Elu", ctx.add_input_variable("x", "float32", [2]), "y", alpha=1)
        >>> node.set_attribute("alpha", 0.5).attributes["alpha"]
        0.5
        """
        scope, record = self._scope, self._record
        if checked_name(name) == "doc_string":
            self.doc_string = value
        elif record.position >= len(scope.nodes) or scope.nodes[record.position] is not record:
            raise GraphError(f"{record} is no longer in the graph.")
        else:
            editing.set_attribute(scope, record, name, value)
            finish_bodies(scope, record, [value])
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OnnxNode) and self._record is other._record

    def __hash__(self) -> int:
        return hash(self._record)

    def __str__(self) -> str:
        return str(self._record)

    def __repr__(self) -> str:
        return f"<{self}>"


def public_node(scope: Scope, record: NodeRecord) -> OnnxNode:
    node = OnnxNode()
    node._scope, node._record = scope, record
    return node


def add_attributes(scope: Scope, record: NodeRecord, values: Mapping[str, Any]) -> None:
    """Give a new node its attributes, and perhaps a ``doc_string``."""
    for name, value in values.items():
        if name == "doc_string":
            _describe(record, value)
        else:
            record.attributes += (make_attribute(scope, record, name, value),)


def finish_bodies(scope: Scope, record: NodeRecord, attribute_values: Iterable[Any]) -> None:
    """A node is checked against its subgraphs or its function as they are now, so refuse later changes to them."""
    for value in attribute_values:
        if isinstance(body := getattr(value, "_scope", None), Scope) and body.is_body:
            body.finished = True
            body.shared.open_bodies.pop(body, None)
    if (function := scope.shared.function_bodies.get(record.operator.full_name)) and function.outputs:
        function.finished = True


def _describe(record: NodeRecord, text: str) -> None:
    extras = NodeProto.FromString(record.extras.encode("latin-1"))
    extras.doc_string = checked_text(text)
    record.extras = wire.encode(extras)
