"""Changes to what a graph already holds. Each is checked as a whole, and undone if it is refused."""

from __future__ import annotations

import copy
import heapq
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from onnx import AttributeProto, GraphProto, TensorProto

from onnxctx.errors import GraphError
from onnxctx.graph import walking
from onnxctx.graph.attributes import from_proto, make_attribute
from onnxctx.graph.constants import Tensor, copy_into, tensor_to_fill
from onnxctx.graph.names import checked_name
from onnxctx.graph.operators import find_operator, shape_inputs
from onnxctx.graph.records import Attribute, NodeRecord, new_node
from onnxctx.graph.scope import Scope
from onnxctx.graph.types import UNKNOWN, Dim, VariableType, merged, tensor_type, type_from_proto, with_sizes


class _Edit:
    """Makes changes that can be undone, and carries them forward to the types of later nodes."""

    def __init__(self, scope: Scope, undo: ExitStack) -> None:
        self.scope, self.undo = scope, undo
        self.stale: set[NodeRecord] = set()  # nodes whose types have to be inferred again
        self.unaffected: Collection[NodeRecord] = ()  # nodes that go on reading what they read before

    def put(self, table: dict[str, Any], name: str, value: Any) -> None:
        if name in table:
            self.undo.callback(table.__setitem__, name, table[name])
        else:
            self.undo.callback(table.pop, name)
        table[name] = value

    def assign(self, owner: object, field: str, value: Any) -> None:
        self.undo.callback(setattr, owner, field, getattr(owner, field))
        setattr(owner, field, value)

    def set_nodes(self, nodes: list[NodeRecord]) -> None:
        self.undo.callback(self.scope.set_nodes, self.scope.nodes)
        self.scope.set_nodes(nodes)

    def remove_node(self, node: NodeRecord) -> None:
        counts = {name: count - (count > node.position) for name, count in self.scope.shapes_read.items()}
        self.assign(self.scope, "shapes_read", counts)
        self.set_nodes([other for other in self.scope.nodes if other is not node])

    def value_changed(self, name: str) -> None:
        """Note that a constant has another value, or may be given one when the model runs."""
        for node in self.scope.readers(name):
            if _decides_a_shape(name, node.operator.op_type, node.inputs):
                self.stale.add(node)
            graphs = walking.graphs_in(attribute.proto() for attribute in node.attributes if attribute.subgraphs)
            for inner in walking.all_nodes(inner for graph in graphs for inner in graph.node):
                if _decides_a_shape(name, inner.op_type, inner.input[:]):
                    raise GraphError(
                        f"{name!r} decides a size inside the subgraph of {node}, whose types are already fixed. "
                        "Make it an input, or change it, before you build that subgraph."
                    )

    def set_type(self, name: str, kind: VariableType) -> None:
        scope, before = self.scope, self.scope.types[name]
        if kind.proto != before.proto:
            self.check_not_relied_on(name, before, kind, scope.readers(name))
            self.put(scope.types, name, kind)
            self.stale.update(scope.readers(name))
            if name in scope.outputs and before.shape is not None:
                scope.output_type(name)

    def check_not_relied_on(
        self, name: str, before: VariableType, after: VariableType, readers: Iterable[NodeRecord]
    ) -> None:
        """Code that has read a shape may have written its sizes into later nodes, where no inference can see them."""
        if _sizes_still_hold(before, after):
            return
        later = self.scope.nodes[self.scope.shapes_read.get(name, len(self.scope.nodes)) :]
        with_subgraphs = [n for n in readers if any(a.subgraphs and name in a.subgraphs.captured for a in n.attributes)]
        for node in (*with_subgraphs, *later):
            if node not in self.unaffected:
                raise GraphError(
                    f"this would change {name!r} from {before} to {after}, and {node} was written for the old shape. "
                    "Make the change before you add nodes that depend on that shape."
                )

    def retype(self, name: str, before: VariableType, after: VariableType, node: NodeRecord) -> None:
        """Inference now finds ``after`` for one of the node's outputs, where it found ``before``."""
        scope = self.scope
        for table in (scope.declared, scope.outputs):
            if name in table:
                opened, interface = name in scope.opened, name in scope.outputs
                self.put(table, name, _updated(table[name], before, after, opened, interface))
        self.set_type(name, merged(scope.declared.get(name, UNKNOWN), after, f"{node}: its output {name!r}"))

    def infer_stale_nodes(self) -> None:
        queue: list[int] = []
        done = -1
        while self.stale or queue:
            while self.stale:
                heapq.heappush(queue, self.stale.pop().position)
            node = self.scope.nodes[heapq.heappop(queue)]
            if node.position > done and (before := node.inferred) is not None:  # else it was not valid to begin with
                done, after = node.position, self.scope.infer_outputs(node)
                self.assign(node, "inferred", after)
                for name, old, new in zip(node.outputs, before, after, strict=True):
                    if name in self.scope.sources:
                        self.retype(name, old, new, node)


@contextmanager
def _editing(scope: Scope) -> Iterator[_Edit]:
    scope.check_unfinished()
    scope.infer_valid_nodes()
    with ExitStack() as undo:
        edit = _Edit(scope, undo)
        yield edit
        edit.infer_stale_nodes()
        undo.pop_all()
    scope.size_at_last_edit = len(scope.sources)
    scope.shared.revision += 1


def _decides_a_shape(name: str, op_type: str, inputs: Collection[str]) -> bool:
    return any(other == name and position in shape_inputs(op_type) for position, other in enumerate(inputs))


def _sizes_still_hold(before: VariableType, after: VariableType) -> bool:
    if before.shape is None:
        return True
    if after.shape is None or len(before.shape) != len(after.shape):
        return False
    return all(old == new for old, new in zip(before.shape, after.shape, strict=True) if isinstance(old, int))


def _updated(
    declared: VariableType, before: VariableType, after: VariableType, opened: bool, interface: bool
) -> VariableType:
    """A declaration after an edit. What only repeated the inferred type must not outlive it.

    The declarations of an opened model follow the edit, but for the dtypes of its outputs. The caller's own only lose
    the sizes that are no longer certain, so an edit that contradicts them is refused.
    """
    if not declared.is_tensor or before is after:
        return declared
    element = after.element if opened and not interface and after.element else declared.element
    shape = declared.shape
    if shape is not None and after.shape is not None and len(after.shape) != len(shape):
        shape = after.shape if opened else shape
    elif shape is not None:
        unknown = (None,) * len(shape)
        shape = tuple(
            _updated_size(said, old, new, opened)
            for said, old, new in zip(shape, before.shape or unknown, after.shape or unknown, strict=True)
        )
    return tensor_type(element, shape)


def _updated_size(said: Dim, old: Dim, new: Dim, opened: bool) -> Dim:
    if isinstance(said, int) and isinstance(new, int):
        return new if opened else said
    return new if said is not None and said == old else said


# Constants and inputs


def require_constant(scope: Scope, name: str) -> Tensor:
    tensor = scope.tensor(name)
    if tensor is None:
        known = [repr(other) for other in scope.sources if scope.is_constant(other)]
        more = f" and {len(known) - 20} more" if len(known) > 20 else ""
        raise GraphError(f"{name!r} is not a constant. The constants are: {', '.join(known[:20]) or 'none'}{more}.")
    return tensor


def set_constant(scope: Scope, name: str, value: Any) -> None:
    before, _ = require_constant(scope, name)
    if name in scope.inputs:
        _set_default(scope, name, tensor_to_fill(before, value, f"constant {name!r}"))
        return
    after, _ = tensor = tensor_to_fill(before, value, f"constant {name!r}")
    if before.proto != after.proto:
        raise GraphError(f"constant {name!r} is {before}, and the new value is {after}. Cast or reshape it.")
    with _editing(scope) as edit:
        if node := scope.sources[name]:
            attribute = AttributeProto(name="value", type=AttributeProto.TENSOR)
            copy_into(attribute.t, tensor)
            edit.assign(node, "attributes", (from_proto(attribute),))
        else:
            edit.put(scope.constants, name, tensor)
        edit.value_changed(name)


def add_default(scope: Scope, name: str, value: Any, dtype: Any, dims: Iterable[int] | None) -> str:
    if name not in scope.inputs or name in scope.constants:
        raise GraphError(f"the name {name!r} is taken. Choose another, or leave make_unique_name on.")
    _set_default(scope, name, tensor_to_fill(scope.inputs[name], value, f"constant {name!r}", dtype, dims))
    return name


def _set_default(scope: Scope, name: str, tensor: Tensor) -> None:
    _require_main_graph(scope)
    _check_fits(scope, name, tensor, "given this default")
    if not scope.readers(name):
        scope.constants[name] = tensor
        return
    with _editing(scope) as edit:
        edit.put(scope.constants, name, tensor)
        edit.stale.update(scope.readers(name))


def _check_fits(scope: Scope, name: str, tensor: Tensor, how: str) -> None:
    declared, (kind, _) = scope.inputs[name], tensor
    try:
        merged(declared, kind, "")
    except GraphError:
        raise GraphError(f"input {name!r} is {declared}, and {how} it would be {kind}. Cast or reshape it.") from None


def _require_main_graph(scope: Scope) -> None:
    if scope.is_body:
        raise GraphError(f"the inputs of {scope.name!r} are given by the node that uses it. Use the outermost context.")


def make_input(scope: Scope, name: str) -> None:
    _require_main_graph(scope)
    kind, _ = tensor = require_constant(scope, name)
    if name in scope.inputs:
        raise GraphError(f"{name!r} is already an input. To change its default, use set_initializer.")
    with _editing(scope) as edit:
        if node := scope.sources[name]:
            edit.remove_node(node)
            edit.put(scope.sources, name, None)
        if not isinstance(tensor[1], bytes | TensorProto):  # only a dense tensor can be a default
            tensor = kind, copy_into(TensorProto(), tensor)
        edit.put(scope.constants, name, tensor)
        edit.put(scope.inputs, name, kind)
        edit.value_changed(name)


def freeze_input(scope: Scope, name: str, value: Any) -> None:
    _require_main_graph(scope)
    if name not in scope.inputs:
        raise GraphError(f"{name!r} is not an input. The inputs are: {', '.join(map(repr, scope.inputs)) or 'none'}.")
    if value is None and name not in scope.constants:
        raise GraphError(f"input {name!r} has no default. Pass the value that it should have.")
    tensor = scope.constants[name] if value is None else tensor_to_fill(scope.inputs[name], value, f"input {name!r}")
    _check_fits(scope, name, tensor, "given this value")
    with _editing(scope) as edit:
        edit.assign(scope, "inputs", {other: kind for other, kind in scope.inputs.items() if other != name})
        edit.put(scope.constants, name, tensor)
        edit.set_type(name, tensor[0])
        edit.stale.update(scope.readers(name))


def set_input_type(scope: Scope, name: str, kind: VariableType) -> None:
    with _editing(scope) as edit:
        _set_input_type(edit, name, kind)


def _set_input_type(edit: _Edit, name: str, kind: VariableType) -> None:
    edit.put(edit.scope.inputs, name, kind)
    if name in edit.scope.constants:
        _check_fits(edit.scope, name, edit.scope.constants[name], "with its default")
    edit.set_type(name, kind)


def set_dimension(scope: Scope, name: str, size: Dim) -> None:
    _require_main_graph(scope)
    kinds = (kind for table in (scope.inputs, scope.outputs, scope.declared) for kind in table.values())
    known = dict.fromkeys(dim for kind in kinds for dim in kind.shape or () if isinstance(dim, str))
    if name not in known:
        raise GraphError(f"no size is named {name!r}. The named sizes are: {', '.join(map(repr, known)) or 'none'}.")

    def resize(graph: GraphProto) -> None:
        for inner in walking.all_graphs(graph):
            for info in (*inner.input, *inner.output, *inner.value_info):
                if info.type.tensor_type.HasField("shape"):
                    info.type.CopyFrom(with_sizes(type_from_proto(info.type), {name: size}).proto)

    with _editing(scope) as edit:
        for table in (scope.outputs, scope.declared):
            for variable, kind in table.items():
                if name in (kind.shape or ()):
                    edit.put(table, variable, with_sizes(kind, {name: size}))
                    edit.stale.update(filter(None, [scope.sources.get(variable)]))
        for node in scope.nodes:
            if any(attribute.subgraphs for attribute in node.attributes):
                edit.assign(node, "attributes", tuple(_rewritten(attribute, resize) for attribute in node.attributes))
                edit.stale.add(node)
        for variable, kind in scope.inputs.items():
            _set_input_type(edit, variable, with_sizes(kind, {name: size}))


# Nodes


def set_attribute(scope: Scope, node: NodeRecord, name: str, value: Any) -> None:
    attribute = make_attribute(scope, node, name, value)
    attributes = {**{other.name: other for other in node.attributes}, name: attribute}
    with _editing(scope) as edit:
        edit.assign(node, "attributes", tuple(attributes.values()))
        edit.stale.add(node)
        if attribute.subgraphs:
            edit.undo.callback(scope.rewired)
            scope.rewired()
        if node.operator.full_name == ("", "Constant"):
            edit.value_changed(node.outputs[0])


def _rewritten(attribute: Attribute, change: Callable[[GraphProto], None]) -> Attribute:
    """The attribute, after a change to a copy of each of its subgraphs."""
    if not attribute.subgraphs:
        return attribute
    proto = copy.deepcopy(attribute.proto())
    for graph in walking.graphs_in([proto]):
        change(graph)
    return from_proto(proto)


def _redirect(edit: _Edit, readers: Iterable[NodeRecord], old: str, new: str) -> None:
    """Make these nodes, and their subgraphs, read ``new`` in place of ``old``."""

    def redirect(graph: GraphProto) -> None:
        if new in walking.all_names(graph):  # an opened model may use the name for a local variable too
            walking.rename(graph, {new: edit.scope.shared.variable_names.take(new)})
        walking.rename(graph, {old: new})

    edit.undo.callback(edit.scope.rewired)
    for node in readers:
        edit.assign(node, "inputs", tuple(new if name == old else name for name in node.inputs))
        captures = [bool(a.subgraphs and old in a.subgraphs.captured) for a in node.attributes]
        pairs = zip(node.attributes, captures, strict=True)
        edit.assign(node, "attributes", tuple(_rewritten(a, redirect) if reads else a for a, reads in pairs))
    edit.scope.rewired()


def _rename(edit: _Edit, old: str, new: str) -> None:
    scope = edit.scope
    _redirect(edit, scope.readers(old), old, new)
    if node := scope.sources.get(old):
        edit.assign(node, "outputs", tuple(new if name == old else name for name in node.outputs))
    for field in scope.TABLES:
        if old in (table := getattr(scope, field)):
            edit.assign(scope, field, {new if name == old else name: item for name, item in table.items()})
    for field in ("unassigned", "kept"):
        if old in (names := getattr(scope, field)):
            edit.assign(scope, field, names - {old} | {new})


def rename_variable(scope: Scope, old: str, new: str) -> None:
    names = scope.shared.variable_names
    if checked_name(new) in names:
        raise GraphError(f"the name {new!r} is taken. Rename that variable first, or choose another name.")
    with _editing(scope) as edit:
        for body in scope.shared.open_bodies:
            if body is not scope and body.owner(old) is scope:
                _redirect(_Edit(body, edit.undo), body.readers(old), old, new)
        _rename(edit, old, new)
    names.add(new)
    names.release(old)


def remove_variable(scope: Scope, name: str) -> None:
    scope.check_unfinished()
    if scope.readers(name) or name in scope.outputs:
        reader = next(iter(scope.readers(name)), "an output")
        raise GraphError(f"{name!r} cannot be removed, because {reader} reads it.")
    writer = scope.sources.get(name)
    if writer and not scope.is_constant(name):
        scope.shared.removed.add(name)
    else:
        scope.shared.variable_names.release(name)
        if writer:
            _Edit(scope, ExitStack()).remove_node(writer)
    scope.forget(name)


def replace_uses(scope: Scope, old: str, new: str) -> None:
    scope.check_readable(old, "replace_uses")
    scope.check_readable(new, "replace_uses")
    makers, before, after = scope.ancestors([new]), scope.type_of(old), scope.type_of(new)
    readers = [node for node in scope.readers(old) if node not in makers]
    if not readers and old not in scope.outputs:
        raise GraphError(f"nothing reads {old!r} but the nodes that make {new!r}, so there is nothing to replace.")
    if old in scope.outputs and old in scope.inputs:
        raise GraphError(f"{old!r} names both an input and an output. Remove that output, and add one for {new!r}.")
    with scope.shared.variable_names.undone_on_error(), _editing(scope) as edit:
        edit.unaffected = makers
        edit.check_not_relied_on(old, before, after, readers)
        if scope.is_constant(old):
            edit.value_changed(old)
        if readers:  # the nodes that make the new variable move ahead of the first that will read it
            rest = sorted(scope.nodes[readers[0].position :], key=lambda node: node not in makers)
            edit.set_nodes(scope.nodes[: readers[0].position] + rest)
        _redirect(edit, readers, old, new)
        edit.stale.update(readers)
        if old in scope.outputs:
            _move_output(edit, old, new)


def _move_output(edit: _Edit, name: str, source: str) -> None:
    """Give an output's name to a copy of ``source``. The variable that had the name gets a new one."""
    scope, shared = edit.scope, edit.scope.shared
    outputs, before, after = scope.outputs, scope.types[name], scope.type_of(source)
    _rename(edit, name, renamed := shared.variable_names.take(name))
    edit.assign(scope, "outputs", outputs)
    if renamed in scope.opened:
        edit.put(scope.opened, name, scope.opened[renamed])
    edit.put(outputs, name, _updated(outputs[name], before, after, name in scope.opened, interface=True))
    identity = find_operator("Identity", "", shared.opsets)
    node = new_node(identity, shared.node_names.take(f"{shared.prefix}Identity"), (source,), (name,), len(scope.nodes))
    edit.undo.callback(shared.node_names.release, node.name)
    edit.set_nodes([*scope.nodes, node])
    edit.put(scope.sources, name, node)
    edit.put(scope.types, name, after)
    scope.infer_nodes([node])
    scope.output_type(name)
