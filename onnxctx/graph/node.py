"""ML.NET's OnnxNode: an operator, its inputs and outputs, and attributes that may follow."""

from __future__ import annotations

from typing import Any, Self

from onnxctx.graph.rows import Form, Node
from onnxctx.graph.scope import Scope


class OnnxNode:
    """A node of the graph, made by :meth:`OnnxContext.create_node`."""

    __slots__ = ("_position", "_scope")
    _scope: Scope
    _position: int

    @property
    def _row(self) -> Node:
        return self._scope.nodes[self._position]

    @property
    def name(self) -> str:
        return self._row.name

    @property
    def inputs(self) -> tuple[str, ...]:
        return self._row.inputs

    @property
    def outputs(self) -> tuple[str, ...]:
        return self._row.outputs

    @property
    def op_type(self) -> str:
        return self._row.form.operator.op_type

    @property
    def domain(self) -> str:
        return self._row.form.operator.domain

    @property
    def doc_string(self) -> str:
        return str(self._row.form.extras.get("doc_string", ""))

    @doc_string.setter
    def doc_string(self, text: str) -> None:
        self._become(self._row.form.described(text))

    def add_attribute(self, name: str, value: Any) -> Self:
        """Set an attribute, in the kind that the operator's schema gives it, and return the node.

        >>> from onnxctx import OnnxContext
        >>> ctx = OnnxContext()
        >>> x = ctx.add_input_variable("x", "float32", [2, 2])
        >>> ctx.create_node("Gemm", [x, x], "y").add_attribute("alpha", 2).add_attribute("transB", True)
        <node 'Gemm' (Gemm)>
        """
        row = self._row
        self._become(self._scope.extended(row.form, {name: value}, row.name, self._position))
        self._scope.forget_types(self._position)
        return self

    def _become(self, form: Form) -> None:
        self._scope.nodes.set_form(self._position, form)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OnnxNode) and (self._scope, self._position) == (other._scope, other._position)

    def __hash__(self) -> int:
        return hash((self._scope, self._position))

    def __str__(self) -> str:
        return str(self._row)

    def __repr__(self) -> str:
        return f"<{self}>"


def node_at(scope: Scope, position: int) -> OnnxNode:
    """A handle on a node. An ``__init__`` would take twice as long."""
    node = OnnxNode()
    node._scope, node._position = scope, position
    return node
