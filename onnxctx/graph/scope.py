"""The contents of one graph, subgraph or function body, and the types that follow from them."""

from __future__ import annotations

import contextlib
import copy
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from onnx import ModelProto, helper

from onnxctx.errors import GraphError
from onnxctx.graph.constants import Tensor, array_of, tensor_from_proto, tensor_of
from onnxctx.graph.inference import infer
from onnxctx.graph.names import Names, checked_name
from onnxctx.graph.operators import Operator, Target
from onnxctx.graph.records import NodeRecord
from onnxctx.graph.types import STRING, UNKNOWN, Dim, VariableType, merged, tensor_type, with_sizes

# No shape, list of axes or list of split sizes is longer.
_LONGEST_SHAPE_VALUE = 65536


def _tree() -> defaultdict[Hashable, Any]:
    """A dict of such dicts, which grows as it is read. Going down it is quicker than building a tuple for a key."""
    return defaultdict(_tree)


@dataclass
class Shared:
    """What a graph shares with all its subgraphs."""

    opsets: dict[str, int]
    header: ModelProto  # the model, less the contents of its graph
    function_bodies: dict[tuple[str, str], Scope] = field(default_factory=dict)  # by domain and name
    target: Target = "onnxruntime"
    variable_names: Names = field(default_factory=Names)
    node_names: Names = field(default_factory=Names)
    unused_node_names: set[str] = field(default_factory=set)
    removed: set[str] = field(default_factory=set)  # variables that are forgotten, although a node still writes them
    open_bodies: dict[Scope, None] = field(default_factory=dict)  # the subgraphs that no node uses yet
    prefix: str = ""  # of the node names that are generated
    revision: int = 0  # how many edits there have been
    operators: dict[Hashable, Operator] = field(default_factory=dict)
    inferred: defaultdict[Hashable, Any] = field(default_factory=_tree)  # the cases that inference has seen


class Scope:
    """Variables, nodes and constants. Types are inferred when first asked for, once for each distinct case."""

    # The dicts that file variables by name.
    TABLES = ("sources", "constants", "inputs", "outputs", "declared", "types", "opened", "shapes_read")

    def __init__(self, name: str, shared: Shared, parent: Scope | None = None) -> None:
        self.name, self.shared, self.parent = name, shared, parent
        self.is_body = parent is not None  # of a function, or of a node such as If
        self.finished = False  # whether a node uses this body, so that it must not change
        self.started_at = shared.revision
        self.size_at_last_edit = 0  # how many variables had a value then
        self.nodes: list[NodeRecord] = []
        self.sources: dict[str, NodeRecord | None] = {}  # each variable that has a value, and the node that writes it
        self.unassigned: set[str] = set()  # variables that no node writes yet
        self.constants: dict[str, Tensor] = {}
        self.inputs: dict[str, VariableType] = {}
        self.outputs: dict[str, VariableType] = {}  # with as much of the type as the caller gave
        self.declared: dict[str, VariableType] = {}
        self.types: dict[str, VariableType] = {}
        self.opened: dict[str, str] = {}  # variables whose types came with a model, and their other encoded fields
        self.kept: set[str] = set()
        self.shapes_read: dict[str, int] = {}  # how many nodes there were when each shape was first asked for
        self._readers: dict[str, list[NodeRecord]] = {}
        self._indexed = 0  # the nodes before this position are in `_readers`
        self._inferred = 0  # the nodes before this position have their types

    # Wiring

    def owner(self, variable: str) -> Scope | None:
        """The scope, this one or one around it, that defines the variable."""
        scope: Scope | None = self
        while scope is not None and variable not in scope.sources and variable not in scope.unassigned:
            scope = scope.parent
        return scope

    def readers(self, variable: str) -> list[NodeRecord]:
        """The nodes that read the variable, in order."""
        for node in self.nodes[self._indexed :]:
            for name in dict.fromkeys(node.reads):
                self._readers.setdefault(name, []).append(node)
        self._indexed = len(self.nodes)
        return self._readers.get(variable, [])

    def rewired(self) -> None:
        """Note that nodes have moved, or read other variables."""
        self._readers, self._indexed, self._inferred = {}, 0, 0

    def set_nodes(self, nodes: list[NodeRecord]) -> None:
        self.nodes = nodes
        for position, node in enumerate(nodes):
            node.position = position
        self.rewired()

    def ancestors(self, variables: Iterable[str]) -> set[NodeRecord]:
        """The nodes that the variables depend on."""
        found: set[NodeRecord] = set()
        names = list(variables)
        while names:
            node = self.sources.get(names.pop())
            if node is not None and node not in found:
                found.add(node)
                names += node.reads
        return found

    def check_readable(self, variable: str, reader: object, before: int | None = None) -> None:
        """Check that the variable has a value, or has one ``before`` the node at that position runs."""
        scope = self.owner(variable)
        if scope is None:
            raise GraphError(f"{reader} reads {variable!r}, which is not defined. Add it as an input or a constant.")
        writer = self.sources.get(variable)
        if variable in scope.unassigned or (writer and before is not None and writer.position >= before):
            raise GraphError(f"{reader} reads {variable!r} before any node writes it. Create that node first.")

    def check_inputs(self, node: NodeRecord) -> None:
        """A node may read only what has a value."""
        for name in node.inputs:
            if name not in self.sources and name:
                self.check_readable(name, node)

    def check_outputs(self, node: NodeRecord) -> None:
        """A node may write only what has no value."""
        written = [name for name in node.outputs if name]
        if not written:
            raise GraphError(f"{node} has no output.")
        for name in written:
            if name not in self.unassigned and (self.owner(checked_name(name)) or name in self.shared.removed):
                raise GraphError(f"{node} writes {name!r}, which is already defined. Use add_intermediate_variable.")
        if len(written) > 1 and len(set(written)) < len(written):
            raise GraphError(f"{node} writes one variable twice: {written}.")

    def append(self, node: NodeRecord) -> None:
        self.nodes.append(node)
        for name in node.outputs:
            if name in self.unassigned:
                self.unassigned.remove(name)
            elif name:
                self.shared.variable_names.add(name)
            else:
                continue
            self.sources[name] = node

    def check_unfinished(self) -> None:
        if self.finished:
            raise GraphError(f"a node already uses {self.name!r}, so it cannot change. Finish a body before its node.")

    def truncate(self, count: int) -> None:
        """Keep only the first ``count`` variables that were given a value, and the nodes that write them."""
        if len(self.sources) > count:
            writers = set()
            while len(self.sources) > count:
                name, writer = self.sources.popitem()
                writers.add(writer)
                self.forget(name)
                self.shared.variable_names.release(name)
            self.set_nodes([node for node in self.nodes if node not in writers])

    def forget(self, variable: str) -> None:
        for table in self.TABLES:
            getattr(self, table).pop(variable, None)
        self.unassigned.discard(variable)
        self.shared.revision += 1

    @contextlib.contextmanager
    def undone_on_error(self) -> Iterator[None]:
        """Take back whatever the block added, if it fails."""
        shared, count = self.shared, len(self.sources)
        opsets, header = dict(shared.opsets), copy.deepcopy(shared.header)
        with shared.variable_names.undone_on_error(), shared.node_names.undone_on_error():
            try:
                yield
            except BaseException:
                self.truncate(count)
                shared.header.CopyFrom(header)
                shared.opsets.clear()
                shared.opsets.update(opsets)
                shared.operators.clear()
                raise

    def tensor(self, variable: str) -> Tensor | None:
        """The value of an initializer or a Constant node of this scope."""
        node = self.sources.get(variable)
        if node is None or not self.is_constant(variable):
            return self.constants.get(variable)
        attribute = node.attributes[0].proto()
        value = helper.get_attribute_value(attribute)
        if attribute.name in ("value", "sparse_value"):
            return tensor_from_proto(value)
        return tensor_of(value, "float32" if "float" in attribute.name else "int64" if "int" in attribute.name else str)

    def is_constant(self, variable: str) -> bool:
        node = self.sources.get(variable)
        if node is None:
            return variable in self.constants
        return node.operator.full_name == ("", "Constant") and len(node.attributes) == 1

    # Types

    def type_of(self, variable: str) -> VariableType:
        """The variable's type. Only the nodes that it depends on are inferred: others may still lack attributes."""
        if found := self.types.get(variable):
            return found
        if variable not in self.sources:
            if variable in self.unassigned or self.parent is None:
                return self.declared.get(variable, UNKNOWN)
            return self.parent.type_of(variable)
        needed: dict[int, NodeRecord] = {}
        names = [variable]
        while names:
            node = self.sources.get(names.pop())
            if node is not None and node.inferred is None and node.position not in needed:
                needed[node.position] = node
                names += node.reads
        self.infer_nodes([needed[position] for position in sorted(needed)])
        return self.types[variable]

    def output_type(self, name: str) -> VariableType:
        """The type that the graph states for one of its outputs."""
        said, kind = self.outputs[name], self.type_of(name)
        if said is not UNKNOWN:
            kind = merged(said, kind, f"{self.sources.get(name) or 'the graph'}: its output {name!r}")
            if said.shape is not None:  # a caller may leave a size open although inference knows it
                kind = tensor_type(kind.element, said.shape)
        incomplete = kind is UNKNOWN or (kind.is_tensor and (kind.dtype is None or kind.shape is None))
        if incomplete and not self.is_body and name not in self.opened:
            raise GraphError(
                f"the type of output {name!r} of {self.sources[name]} cannot be inferred. "
                "Give add_output_variable its dtype and shape."
            )
        return kind

    def vouch_for(self, node: NodeRecord, kinds: tuple[VariableType, ...]) -> None:
        """Take the types of a new node as given, and its subgraphs as valid."""
        node.inferred = kinds
        for name, kind in zip(node.outputs, kinds, strict=True):
            self.types[name] = self.declared[name] = kind
        for attribute in node.attributes:
            if attribute.subgraphs:
                attribute.subgraphs.checked = True

    def infer_all(self) -> None:
        """Check every node, and find its types."""
        self.infer_nodes(self.nodes[self._inferred :])
        self._inferred = len(self.nodes)

    def infer_valid_nodes(self) -> None:
        """Find the types of all nodes but those that are not valid yet, and those that follow from them."""
        try:
            self.infer_all()
        except GraphError:
            for node in self.nodes[self._inferred :]:
                if all(name in self.types for name in node.reads if name in self.sources):
                    with contextlib.suppress(GraphError):
                        self.infer_nodes([node])

    def infer_nodes(self, nodes: Iterable[NodeRecord]) -> None:
        """Give these nodes' outputs their types, unless they have them. Equal cases are inferred once."""
        types, declared, cases = self.types, self.declared, self.shared.inferred
        for node in nodes:
            if node.inferred is not None:
                continue
            operator, outputs = node.operator, node.outputs
            case = cases[operator]
            if node.attributes:
                for attribute in node.attributes:
                    case = case[attribute.key]
            for name in node.inputs:
                try:
                    case = case[types[name]]
                except KeyError:  # the input is skipped, or comes from an outer graph
                    case = case[name and self.type_of(name)]
            if operator.shape_inputs:
                case = case[tuple(self._shape_values(node))]
            if len(outputs) == 1:  # the loop below would take twice as long
                kinds = case[1] or self._remember(case, 1, node)
                name, kind = outputs[0], kinds[0]
                differs = name in declared and declared[name] is not kind
                types[name] = self._as_declared(node, name, kind) if differs else kind
            else:
                written = tuple(map(bool, outputs))
                kinds = case[written] or self._remember(case, written, node)
                for name, kind in zip(outputs, kinds, strict=True):
                    if name:
                        types[name] = self._as_declared(node, name, kind) if name in declared else kind
            node.inferred = kinds

    def _remember(self, case: dict[Hashable, Any], key: Hashable, node: NodeRecord) -> tuple[VariableType, ...]:
        """Infer a case that has not been seen, and keep it unless an attribute is too large to compare."""
        kinds = self.infer_outputs(node)
        if all(attribute.key is not None for attribute in node.attributes):
            case[key] = kinds
        return kinds

    def _as_declared(self, node: NodeRecord, name: str, kind: VariableType) -> VariableType:
        return merged(self.declared[name], kind, f"{node}: its output {name!r}")

    def infer_outputs(self, node: NodeRecord) -> tuple[VariableType, ...]:
        """Check a node, and return the types that follow from its inputs and attributes."""
        shared, types = self.shared, {name: self.type_of(name) for name in node.reads if name}
        if body := shared.function_bodies.get(node.operator.full_name):
            return body.result_types(node, types)
        known = [(node.inputs[position], tensor, default) for position, tensor, default in self._shape_values(node)]
        fixed = {name: tensor for name, tensor, overridable in known if not overridable}
        kinds = infer(node, types, fixed, shared.opsets, shared.header.functions)
        if len(fixed) == len(known):
            return kinds
        # Another value may be given in place of a default. So a default decides no size, but its length gives the rank.
        usual = infer(node, types, {name: tensor for name, tensor, _ in known}, shared.opsets, shared.header.functions)
        if any(types[name].shape != tensor[0].shape for name, tensor, _ in known):
            return kinds
        return tuple(
            tensor_type(kind.element, (None,) * len(other.shape)) if kind.shape is None and other.shape else kind
            for kind, other in zip(kinds, usual, strict=True)
        )

    def _shape_values(self, node: NodeRecord) -> Iterator[tuple[int, Tensor, bool]]:
        """For each constant input that decides a shape: its position, its value, and whether that is only a default."""
        for position in node.operator.shape_inputs:
            name = node.inputs[position] if position < len(node.inputs) else ""
            scope = self.owner(name)
            tensor = scope.tensor(name) if scope else None
            if scope and tensor and math.prod(tensor[0].dims) <= _LONGEST_SHAPE_VALUE and tensor[0].dtype != STRING:
                raw = tensor if isinstance(tensor[1], bytes) else tensor_of(array_of(tensor))  # which can be hashed
                yield position, raw, name in scope.inputs

    def result_types(self, call: NodeRecord, arguments: dict[str, VariableType]) -> tuple[VariableType, ...]:
        """Check a call of the function that has this body, and return the types of its results."""
        if not self.outputs:
            raise GraphError(f"{call} calls a function that has no output. Use add_output_variable on its body.")
        if (len(call.inputs), len(call.outputs)) != (len(self.inputs), len(self.outputs)) or "" in call.inputs:
            raise GraphError(
                f"{call} must have the {len(self.inputs)} inputs and {len(self.outputs)} outputs of its function."
            )
        if call.attributes:
            raise GraphError(f"{call} has attributes, and its function takes none. Pass them as inputs.")
        sizes: dict[Dim, Dim] = {}
        for (name, parameter), argument in zip(self.inputs.items(), call.inputs, strict=True):
            merged(parameter, arguments[argument], f"{call}: the function's input {name!r}, given {argument!r},")
            sizes.update(zip(parameter.shape or (), arguments[argument].shape or (), strict=False))
        results = [self.output_type(name) for name in self.outputs]
        named = {size: sizes.get(size) for kind in results for size in kind.shape or () if isinstance(size, str)}
        return tuple(with_sizes(kind, named) for kind in results)
