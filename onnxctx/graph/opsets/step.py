"""One node on its way from one version of its operator to the next, or to the one before."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import AttributeProto, NodeProto, defs, helper, numpy_helper

from onnxctx.graph.names import Names
from onnxctx.graph.opsets.variables import Variables
from onnxctx.graph.types import Array, Dim, DType
from onnxctx.graph.walking import remove_where


class NoEquivalent(Exception):
    """The node cannot be written at the other version. The message completes "..., because"."""


@dataclass
class NodeChange:
    """A rule edits ``node`` in place through these methods, and may put other nodes before and after it."""

    node: NodeProto
    source: defs.OpSchema
    target: defs.OpSchema
    final_opset: int
    variables: Variables
    names: Names
    # Each added node comes with the opset that it is written for, and is then converted like any other.
    before: list[tuple[NodeProto, int]] = field(default_factory=list)
    after: list[tuple[NodeProto, int]] = field(default_factory=list)

    @property
    def upward(self) -> bool:
        return self.target.since_version > self.source.since_version

    # Attributes

    def has(self, name: str) -> bool:
        return any(attribute.name == name for attribute in self.node.attribute)

    def get(self, name: str) -> Any:
        """The attribute's value, its default at the version being left, or None."""
        attribute = next((a for a in self.node.attribute if a.name == name), None)
        if attribute is None:
            return default_of(self.source, name)
        if attribute.ref_attr_name:
            raise NoEquivalent(f"its attribute {name} is set by whoever calls the function")
        return _value(attribute)

    def pop(self, name: str) -> Any:
        value = self.get(name)
        self.drop(name)
        return value

    def drop(self, *names: str) -> None:
        remove_where(self.node.attribute, lambda attribute: attribute.name in names)

    def set(self, name: str, value: Any) -> None:
        self.drop(name)
        kind = kind_of(self.target, name) or kind_of(self.source, name)
        self.node.attribute.append(helper.make_attribute(name, value, attr_type=kind))

    # Inputs

    def input(self, position: int) -> str:
        return self.node.input[position] if position < len(self.node.input) else ""

    def set_input(self, position: int, name: str) -> None:
        self.node.input.extend([""] * (position + 1 - len(self.node.input)))
        self.node.input[position] = name

    def dtype(self, position: int = 0) -> DType:
        dtype = self.variables.type_of(self.input(position)).dtype
        if dtype is None:
            raise NoEquivalent(f"the dtype of {self.input(position)!r} is not known")
        return dtype

    def shape_or_none(self, position: int = 0) -> tuple[Dim, ...] | None:
        return self.variables.type_of(self.input(position)).shape

    def shape(self, position: int = 0) -> tuple[Dim, ...]:
        shape = self.shape_or_none(position)
        if shape is None:
            raise NoEquivalent(f"the rank of {self.input(position)!r} is not known")
        return shape

    def value(self, position: int) -> Array:
        value = self.variables.value_of(self.input(position))
        if value is None:
            raise NoEquivalent(f"its input {self.input(position)!r} would have to be a constant")
        return value

    def pop_input(self, position: int) -> Array | None:
        """Take away an optional input, which must be a constant, and return its value."""
        if not self.input(position):
            return None
        value = self.value(position)
        self.variables.inlined.add(self.input(position))
        self.set_input(position, "")
        return value

    # Other nodes

    def constant(self, value: Any, dtype: Any) -> str:
        array = np.asarray(value, dtype)
        name = self.prepend("Constant", [], 9, value=numpy_helper.from_array(array))
        self.variables.added[name] = array
        return name

    def prepend(self, op_type: str, inputs: list[str], opset: int, **attributes: Any) -> str:
        """Add a node before this one, and return its output."""
        output = self.names.take(f"{self.node.output[0]}_{op_type.lower()}")
        self.before.append((helper.make_node(op_type, inputs, [output], **attributes), opset))
        return output

    def append(self, op_type: str, more_inputs: list[str], opset: int, **attributes: Any) -> None:
        """Pass this node's first output through another node, whose result takes over its name."""
        output = self.node.output[0]
        self.node.output[0] = self.names.take(f"{output}_{self.node.op_type.lower()}")
        node = helper.make_node(op_type, [self.node.output[0], *more_inputs], [output], **attributes)
        self.after.insert(0, (node, opset))


def kind_of(schema: defs.OpSchema, name: str) -> Any:
    """The attribute's ``AttributeProto`` type, or None if the schema has no such attribute."""
    formal: Any = schema.attributes.get(name)
    return formal and formal.type.value


def default_of(schema: defs.OpSchema, name: str) -> Any:
    formal = schema.attributes.get(name)
    return _value(formal.default_value) if formal and formal.default_value.type else None


def _value(attribute: AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    return value.decode(errors="replace") if isinstance(value, bytes) else value
