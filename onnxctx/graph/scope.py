"""The contents of one graph or subgraph, and the types that follow from them."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from onnx import AttributeProto, ModelProto, ValueInfoProto

from onnxctx.errors import GraphError
from onnxctx.graph.attributes import is_simple
from onnxctx.graph.constants import Fields, fields_of, tensor_fields
from onnxctx.graph.inference import infer
from onnxctx.graph.names import Names, checked_name
from onnxctx.graph.rows import Form, Node, Nodes, Row
from onnxctx.graph.types import UNKNOWN, VariableType, merged

# No shape, list of axes or list of split sizes is longer.
_LONGEST_SHAPE_VALUE = 65536


@dataclass
class Shared:
    """What a graph shares with all its subgraphs."""

    opsets: dict[str, int]
    header: ModelProto  # the model, less the contents of its graph
    variable_names: Names = field(default_factory=Names)
    node_names: Names = field(default_factory=Names)
    unused_node_names: set[str] = field(default_factory=set)
    forms: dict[Hashable, Form] = field(default_factory=dict)  # by operator, or by an earlier form and more attributes
    inferred: dict[Hashable, tuple[VariableType, ...]] = field(default_factory=dict)
    prefix: str = ""


class Scope:
    """Variables, nodes and constants. Types are inferred when first asked for, once for each distinct case."""

    def __init__(self, name: str, shared: Shared, parent: Scope | None = None) -> None:
        self.name, self.shared, self.parent = name, shared, parent
        self.nodes = Nodes()
        self.constants: dict[str, Fields] = {}
        self.inputs: dict[str, VariableType] = {}
        self.outputs: dict[str, VariableType] = {}
        self.declared: dict[str, VariableType] = {}
        self.infos: dict[str, ValueInfoProto] = {}  # an opened model's descriptions of its variables
        self.sources: dict[str, int] = {}  # how many nodes run before each variable has its value
        self.unassigned: set[str] = set()  # variables that no node writes yet
        self.removed: set[str] = set()  # variables that a node still writes
        self.vouched: set[Form] = set()
        self.kept: set[str] = set()
        self.types: dict[str, VariableType] = {}
        self._read: set[str] = set()  # by the nodes before the position `_scanned`
        self._scanned = 0
        self._checked = 0  # the nodes before this position have their types
        self._asked = -1  # no node after this position has

    def owner(self, variable: str) -> Scope | None:
        """The scope, this one or one around it, that defines the variable."""
        scope: Scope | None = self
        while scope is not None and variable not in scope.sources and variable not in scope.unassigned:
            scope = scope.parent
        return scope

    def writer(self, variable: str) -> Node | None:
        count = self.sources.get(variable)
        return self.nodes[count - 1] if count else None

    def is_read(self, variable: str) -> bool:
        for node in self.nodes.between(self._scanned):
            self._read.update(node.reads)
        self._scanned = len(self.nodes)
        return variable in self._read

    def check_readable(self, variable: str, reader: str, before: int | None = None) -> None:
        if not isinstance(variable, str):
            raise GraphError(f"{reader} needs variable names, not {variable!r}. For a Value, pass its .name.")
        scope = self.owner(variable)
        if scope is None:
            raise GraphError(f"{reader} reads {variable!r}, which is not defined. Add it as an input or a constant.")
        late = scope is self and before is not None and self.sources.get(variable, 0) > before
        if late or variable in scope.unassigned:
            raise GraphError(f"{reader} reads {variable!r} before any node writes it. Create that node first.")

    def check_wiring(self, node: Node) -> None:
        """The node may read only what has a value, and write only what has none."""
        for name in node.inputs:
            if name != "":
                self.check_readable(name, str(node))
        written = [checked_name(name) for name in node.outputs if name != ""]
        if not written:
            raise GraphError(f"{node} has no output.")
        for name in written:
            if (self.owner(name) and name not in self.unassigned) or name in self.removed:
                raise GraphError(f"{node} writes {name!r}, which is already defined. Use add_intermediate_variable.")
        if len(set(written)) < len(written):
            raise GraphError(f"{node} writes one variable twice: {written}.")

    def extended(self, form: Form, values: Mapping[str, Any], node: str, position: int | None = None) -> Form:
        """A node's form with more attributes. Nodes with the same simple ones share what was made of them."""
        try:
            recipe = (form, *values, *values.values())
            return self.shared.forms[recipe]
        except (KeyError, TypeError):
            longer = form.with_values(values, self, position, node)
        if form.encoded and all(is_simple(form.operator, name, value) for name, value in values.items()):
            longer = self.shared.forms[recipe] = longer.shared()
        return longer

    def append(self, node: Node) -> int:
        """Returns how many nodes there are now."""
        self.nodes.cells += node.row()
        count = len(self.nodes)
        for name in filter(None, node.outputs):
            self.sources[name] = count
            self.unassigned.discard(name)
            self.shared.variable_names.add(name)
        return count

    @contextmanager
    def undone_on_error(self) -> Iterator[None]:
        """Take back whatever the block added, if it fails."""
        shared, nodes, opsets = self.shared, len(self.nodes), dict(self.shared.opsets)
        tables: list[dict[str, Any]] = [self.constants, self.declared, self.sources]
        sizes, header = [len(table) for table in tables], ModelProto()
        header.CopyFrom(shared.header)
        try:
            with shared.variable_names.undone_on_error(), shared.node_names.undone_on_error():
                yield
        except BaseException:
            self.forget_types(nodes)
            self.nodes.truncate(nodes)
            for table, size in zip(tables, sizes, strict=True):
                while len(table) > size:
                    name, _ = table.popitem()
                    if table is self.sources:
                        self.types.pop(name, None)
            shared.header, shared.opsets, self._read, self._scanned = header, opsets, set(), 0
            raise

    def type_of(self, variable: str) -> VariableType:
        """The variable's type. Only the nodes that it depends on are inferred: others may still lack attributes."""
        if found := self.types.get(variable):
            return found
        scope = self.owner(variable)
        if scope is not self:
            return UNKNOWN if scope is None else scope.type_of(variable)
        needed: dict[int, Node] = {}
        stack = [variable]
        while stack:
            name = stack.pop()
            position = self.sources.get(name, 0) - 1
            if position >= 0 and name not in self.types and position not in needed:
                needed[position] = self.nodes[position]
                stack += needed[position].reads
        self._asked = max([self._asked, *needed])
        self._infer([needed[position].row() for position in sorted(needed)])
        return self.types.get(variable) or self.declared.get(variable, UNKNOWN)

    def infer_last(self, node: Node) -> None:
        """Infer a node that is about to be appended."""
        for name in node.reads:
            if name not in self.types:
                self.type_of(name)
        self._infer([node.row()])
        self._asked = len(self.nodes)

    def vouch_for(self, node: Node, kinds: list[VariableType]) -> None:
        """Take the types of a node that is about to be appended as given."""
        self.vouched.add(node.form)
        for name, kind in zip(node.outputs, kinds, strict=True):
            self.types[name] = self.declared[name] = kind
        self._asked = len(self.nodes)

    def check(self) -> None:
        """Infer every node."""
        asked, self._asked = self._asked + 1, len(self.nodes) - 1
        self._infer(row for row in self.nodes.rows(self._checked, asked) if (row[-1] or row[-2][0]) not in self.types)
        self._infer(self.nodes.rows(asked))
        self._checked = len(self.nodes)

    def forget_types(self, position: int) -> None:
        """A node or a constant changed, so what was inferred from there on may no longer hold."""
        for node in self.nodes.between(position, self._asked + 1):
            for name in node.outputs:
                self.types.pop(name, None)
        self._scanned = min(self._scanned, position)
        self._checked, self._asked = min(self._checked, position), min(self._asked, position - 1)

    def _infer(self, rows: Iterable[Row]) -> None:
        types, declared = self.types, self.declared
        lookup = types.get if self.parent is None else self.type_of
        for row in rows:
            form, _, first, second, output = row
            given: Hashable = None
            if output and output not in declared:
                given = lookup(first) if second is None else (lookup(first), lookup(second))
                if kind := form.inferred.get(given):
                    types[output] = kind
                    continue
            node = Node.of(row)
            for variable, kind in zip(node.outputs, self._output_types(node), strict=True):
                if variable in declared:
                    types[variable] = merged(declared[variable], kind, f"{node}: its output {variable!r}")
                elif variable:
                    types[variable] = kind
            if given and form.encoded and not form.operator.reads_values:
                form.inferred[given] = types[node.outputs[0]]

    def _output_types(self, node: Node) -> tuple[VariableType, ...]:
        form, shared = node.form, self.shared
        types = {name: self.type_of(name) for name in node.reads if name}
        values = {n: v for n in node.inputs if (v := self._value(n))} if form.operator.reads_values else {}
        key: Hashable = form.operator, form.key, tuple(map(bool, node.outputs)), *map(types.get, node.inputs)
        if values:
            key = key, *(tuple(map(_hashable, values[n].values())) if n in values else None for n in node.inputs)
        found = shared.inferred.get(key) or infer(node, types, values, shared.opsets, shared.header.functions)
        if form.key is not None:
            shared.inferred[key] = found
        return found

    def _value(self, variable: str) -> Fields | None:
        """The value of a constant that is small enough to describe a shape."""
        scope = self.owner(variable)
        if scope is None:
            return None
        value, node = scope.constants.get(variable), scope.writer(variable)
        if node is not None and node.form.operator.op_type == "Constant" and len(node.form.attributes) == 1:
            held = node.form.attributes[0]
            held = AttributeProto(**held) if isinstance(held, dict) else held
            if held.name in ("value", "value_int", "value_ints"):
                value = fields_of(held.t) if held.t.data_type else tensor_fields(list(held.ints) or held.i)
        return value if value and math.prod(value["dims"]) <= _LONGEST_SHAPE_VALUE else None


def _hashable(item: object) -> object:
    return repr(item) if isinstance(item, list) else item
