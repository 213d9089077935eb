"""The contents of one graph or subgraph, and the types that follow from them."""

from __future__ import annotations

import math
import weakref
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from onnx import AttributeProto, ModelProto, ValueInfoProto

from onnxctx.errors import GraphError
from onnxctx.graph.constants import Fields, fields_of, tensor_fields
from onnxctx.graph.inference import infer
from onnxctx.graph.names import Names, checked_name
from onnxctx.graph.node import OnnxNode
from onnxctx.graph.operators import Operator
from onnxctx.graph.types import UNKNOWN, VariableType, merged

# No shape, list of axes or list of split sizes is longer.
_LONGEST_SHAPE_VALUE = 65536


@dataclass
class Shared:
    """What a graph shares with all its subgraphs."""

    opsets: dict[str, int]
    header: ModelProto  # the model, less the contents of its graph
    variable_names: Names = field(default_factory=dict)
    node_names: Names = field(default_factory=dict)
    unused_node_names: set[str] = field(default_factory=set)
    operators: dict[Hashable, Operator] = field(default_factory=dict)
    attributes: dict[Hashable, Any] = field(default_factory=dict)
    serialized: dict[int, bytes] = field(default_factory=dict)  # each of those attributes, by id, as a node's fields
    inferred: dict[Hashable, tuple[VariableType, ...]] = field(default_factory=dict)
    prefix: str = ""


class Scope:
    """Variables, nodes and constants. Types are inferred when first asked for, once for each distinct case."""

    def __init__(self, name: str, shared: Shared, parent: Scope | None = None) -> None:
        self.name, self.shared, self.parent = name, shared, parent
        self.weakly: Scope = weakref.proxy(self)
        self.nodes: list[OnnxNode] = []
        self.constants: dict[str, Fields] = {}
        self.inputs: dict[str, VariableType] = {}
        self.outputs: dict[str, VariableType] = {}
        self.declared: dict[str, VariableType] = {}
        self.infos: dict[str, ValueInfoProto] = {}  # an opened model's descriptions of its variables
        self.sources: dict[str, OnnxNode | None] = {}  # variables with a value; None for inputs and constants
        self.unassigned: set[str] = set()  # variables that no node writes yet
        self.removed: set[str] = set()  # variables that a node still writes
        self.vouched: set[OnnxNode] = set()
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

    def is_read(self, variable: str) -> bool:
        self._read.update(name for node in self.nodes[self._scanned :] for name in node.reads)
        self._scanned = len(self.nodes)
        return variable in self._read

    def check_readable(self, variable: str, reader: str, before: int | None = None) -> None:
        if not isinstance(variable, str):
            raise GraphError(f"{reader} needs variable names, not {variable!r}. For a Value, pass its .name.")
        scope = self.owner(variable)
        if scope is None:
            raise GraphError(f"{reader} reads {variable!r}, which is not defined. Add it as an input or a constant.")
        source = scope.sources.get(variable)
        late = scope is self and source is not None and before is not None and source.position >= before
        if late or variable in scope.unassigned:
            raise GraphError(f"{reader} reads {variable!r} before any node writes it. Create that node first.")

    def check_wiring(self, node: OnnxNode) -> None:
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

    def append(self, node: OnnxNode) -> None:
        self.nodes.append(node)
        for name in filter(None, node.outputs):
            self.sources[name] = node
            self.unassigned.discard(name)
            self.shared.variable_names.setdefault(name, 0)

    @contextmanager
    def undone_on_error(self) -> Iterator[None]:
        """Take back whatever the block added, if it fails."""
        shared, nodes, opsets = self.shared, len(self.nodes), dict(self.shared.opsets)
        tables: list[dict[str, Any]] = [self.constants, self.declared, self.sources]
        tables += [shared.variable_names, shared.node_names]
        sizes, header = [len(table) for table in tables], ModelProto()
        header.CopyFrom(shared.header)
        try:
            yield
        except BaseException:
            self.forget_types(nodes)
            del self.nodes[nodes:]
            for table, size in zip(tables, sizes, strict=True):
                while len(table) > size:
                    name, _ = table.popitem()
                    if table is self.sources:
                        self.types.pop(name, None)
            for names in (shared.variable_names, shared.node_names):
                names.update(dict.fromkeys(names, 0))
            shared.header, shared.opsets, self._read, self._scanned = header, opsets, set(), 0
            raise

    def type_of(self, variable: str) -> VariableType:
        """The variable's type. Only the nodes that it depends on are inferred: others may still lack attributes."""
        if found := self.types.get(variable):
            return found
        scope = self.owner(variable)
        if scope is not self:
            return UNKNOWN if scope is None else scope.type_of(variable)
        needed: dict[int, OnnxNode] = {}
        stack = [variable]
        while stack:
            name = stack.pop()
            node = self.sources.get(name)
            if node is not None and name not in self.types and node.position not in needed:
                needed[node.position] = node
                stack += node.reads
        self._asked = max([self._asked, *needed])
        self._infer([needed[position] for position in sorted(needed)])
        return self.types.get(variable) or self.declared.get(variable, UNKNOWN)

    def infer_last(self, node: OnnxNode) -> None:
        """Infer a node that is about to be appended."""
        for name in node.reads:
            if name not in self.types:
                self.type_of(name)
        self._infer([node])
        self._asked = node.position

    def vouch_for(self, node: OnnxNode, kinds: list[VariableType]) -> None:
        """Take the types of a node that is about to be appended as given."""
        self.vouched.add(node)
        for name, kind in zip(node.outputs, kinds, strict=True):
            self.types[name] = self.declared[name] = kind
        self._asked = node.position

    def check(self) -> None:
        """Infer every node."""
        self._asked = len(self.nodes) - 1
        self._infer(self.nodes[self._checked :])
        self._checked = len(self.nodes)

    def forget_types(self, position: int) -> None:
        """A node or a constant changed, so what was inferred from there on may no longer hold."""
        for node in self.nodes[position : self._asked + 1]:
            for name in node.outputs:
                self.types.pop(name, None)
        self._scanned = min(self._scanned, position)
        self._checked, self._asked = min(self._checked, position), min(self._asked, position - 1)

    def _infer(self, nodes: list[OnnxNode]) -> None:
        types, declared, memo = self.types, self.declared, self.shared.inferred
        lookup = types.get if self.parent is None else self.type_of
        for node in nodes:
            outputs, operator = node.outputs, node.operator
            if outputs[0] in types:
                continue
            inputs, single = node.inputs, len(outputs) == 1
            key: Hashable
            if single and len(inputs) < 3 and inputs:  # the usual case, spelled out because it is twice as quick
                key = operator, node.key, len(inputs), lookup(inputs[0]), lookup(inputs[-1])
            else:
                key = operator, node.key, tuple(map(bool, outputs)), *map(lookup, inputs)
            if operator.reads_values:
                key = key, *(tuple(map(_hashable, v.values())) if v else None for v in map(self._value, node.inputs))
            found = memo.get(key)
            if found is None:
                found = self._infer_anew(node)
                if node.key is not None:
                    memo[key] = found
            if single and outputs[0] not in declared:
                types[outputs[0]] = found[0]
            else:
                types |= {
                    name: merged(declared.get(name, UNKNOWN), kind, f"{node}: its output {name!r}")
                    for name, kind in zip(outputs, found, strict=True)
                    if name
                }

    def _infer_anew(self, node: OnnxNode) -> tuple[VariableType, ...]:
        types = {name: self.type_of(name) for name in node.reads if name}
        values = {n: v for n in node.inputs if node.operator.reads_values and (v := self._value(n))}
        return infer(node, types, values, self.shared.opsets, self.shared.header.functions)

    def _value(self, variable: str) -> Fields | None:
        """The value of a constant that is small enough to describe a shape."""
        scope = self.owner(variable)
        if scope is None:
            return None
        value, node = scope.constants.get(variable), scope.sources.get(variable)
        if node is not None and node.op_type == "Constant" and len(node.attributes) == 1:
            held = node.attributes[0]
            held = AttributeProto(**held) if isinstance(held, dict) else held
            if held.name in ("value", "value_int", "value_ints"):
                value = fields_of(held.t) if held.t.data_type else tensor_fields(list(held.ints) or held.i)
        return value if value and math.prod(value["dims"]) <= _LONGEST_SHAPE_VALUE else None


def _hashable(item: object) -> object:
    return repr(item) if isinstance(item, list) else item
