"""How a graph keeps its nodes: as rows of a table, in which nodes that differ only by their names share a form."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from onnx import AttributeProto, GraphProto, NodeProto

from onnxctx.errors import GraphError
from onnxctx.graph import attributes, walking
from onnxctx.graph.constants import Fields
from onnxctx.graph.names import utf8
from onnxctx.graph.operators import Operator
from onnxctx.graph.types import VariableType

if TYPE_CHECKING:
    from onnxctx.graph.scope import Scope

# protobuf stops parsing at 100 nested messages, and each subgraph takes three.
MAX_NESTING = 30

Variables: TypeAlias = tuple[str, ...]


@dataclass(eq=False)
class Form:
    """All of a node but its name, inputs and outputs. It never changes."""

    operator: Operator
    attributes: tuple[Fields | AttributeProto, ...] = ()
    key: tuple[Hashable, ...] | None = ()  # what inference needs of the attributes, if that is small
    extras: Fields = field(default_factory=dict)  # the NodeProto's rarer fields
    captured: Variables = ()  # the outer variables that its subgraphs read
    encoded: str = ""  # its fields as protobuf writes them, in Latin-1, if many nodes may share it
    inferred: dict[Hashable, VariableType] = field(default_factory=dict, init=False)  # by the types of its inputs

    def shared(self) -> Form:
        return replace(self, encoded=NodeProto(**self.fields()).SerializeToString().decode("latin-1"))

    def fields(self) -> Fields:
        domain = {"domain": self.operator.domain} if self.operator.domain else {}
        return {"op_type": self.operator.op_type, "attribute": self.attributes, **domain, **self.extras}

    @cached_property
    def subgraphs(self) -> list[GraphProto]:
        return [graph for attribute in self.attributes for graph in _subgraphs(attribute)]

    def described(self, text: str) -> Form:
        return replace(self, extras={**self.extras, "doc_string": utf8(text).decode()}, encoded="")

    def with_values(self, values: Mapping[str, Any], scope: Scope, position: int | None, node: str) -> Form:
        """With more attributes, each in the kind that the schema gives it, and perhaps a ``doc_string``."""
        form = self
        for name, value in values.items():
            try:
                if name == "doc_string":
                    form = form.described(value)
                    continue
                if any(name == (other["name"] if isinstance(other, dict) else other.name) for other in form.attributes):
                    raise GraphError("it is already set.")
                form = form.with_attribute(name, *attributes.coerce(self.operator, name, value), scope, position)
            except GraphError as error:
                raise GraphError(f"{Node(self, node, (), ())}, attribute {name!r}: {error}") from None
        return form

    def with_attribute(
        self, name: str, attribute: Fields | AttributeProto, key: Hashable, scope: Scope, position: int | None
    ) -> Form:
        """With an attribute that is already in ONNX's form."""
        captured = self.captured
        for graph in _subgraphs(attribute) if key is None else ():
            outer, depth = walking.outer_names_and_nesting(graph)
            if depth > MAX_NESTING:
                raise GraphError(f"subgraphs nest at most {MAX_NESTING} deep. Flatten some of them.")
            for variable in outer:
                scope.check_readable(variable, "the subgraph", before=position)
            captured += tuple(outer)
        keys = None if key is None or self.key is None else (*self.key, name, key)
        return Form(self.operator, (*self.attributes, attribute), keys, self.extras, captured)


def _subgraphs(attribute: Fields | AttributeProto) -> list[GraphProto]:
    if isinstance(attribute, dict):
        return [attribute["g"]] if "g" in attribute else attribute.get("graphs", [])
    return list(walking.graphs_in([attribute]))


# A form and a name. Then, for a usual node, its input, a second one or None, and its output; for any other, its
# inputs, its outputs and None. Tuples for every node would keep the garbage collector busy for an eighth of the time.
Row: TypeAlias = tuple[Form, str, Any, Any, str | None]
WIDTH = 5


class Node(NamedTuple):
    """A row, unpacked."""

    form: Form
    name: str
    inputs: Variables
    outputs: Variables

    @staticmethod
    def of(row: Row) -> Node:
        form, name, first, second, output = row
        if output is None:
            return Node(form, name, first, second)
        return Node(form, name, (first,) if second is None else (first, second), (output,))

    def row(self) -> Row:
        form, name, inputs, outputs = self
        if len(outputs) == 1 and 0 < len(inputs) < 3:
            return form, name, inputs[0], inputs[1] if len(inputs) == 2 else None, outputs[0]
        return form, name, inputs, outputs, None

    @property
    def reads(self) -> Variables:
        return self.inputs + self.form.captured

    def fields(self) -> Fields:
        """The node as the fields of a ``NodeProto``."""
        return {"input": self.inputs, "output": self.outputs, "name": self.name, **self.form.fields()}

    def __str__(self) -> str:
        return f"node {self.name!r} ({self.form.operator.op_type})"


class Nodes:
    """Rows end to end in one list."""

    __slots__ = ("cells",)

    def __init__(self) -> None:
        self.cells: list[Any] = []

    def __len__(self) -> int:
        return len(self.cells) // WIDTH

    def __getitem__(self, position: int) -> Node:
        row: Any = self.cells[position * WIDTH : (position + 1) * WIDTH]
        return Node.of(row)

    def between(self, start: int = 0, stop: int | None = None) -> Iterator[Node]:
        return map(Node.of, self.rows(start, stop))

    @property
    def forms(self) -> list[Form]:
        return self.cells[::WIDTH]

    def rows(self, start: int = 0, stop: int | None = None) -> Iterator[Row]:
        cells = iter(self.cells if (start, stop) == (0, None) else self.cells[start * WIDTH : stop and stop * WIDTH])
        return zip(cells, cells, cells, cells, cells, strict=True)

    def set_form(self, position: int, form: Form) -> None:
        self.cells[position * WIDTH] = form

    def truncate(self, count: int) -> None:
        del self.cells[count * WIDTH :]
