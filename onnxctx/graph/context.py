"""ML.NET's OnnxContext: the object that components save themselves into."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self

from onnx import GraphProto, ModelProto

from onnxctx.errors import GraphError
from onnxctx.graph import assembly, composition, files
from onnxctx.graph.columns import ColumnMap
from onnxctx.graph.constants import described, tensor_fields
from onnxctx.graph.names import checked_name, utf8
from onnxctx.graph.node import OnnxNode, node_at
from onnxctx.graph.operators import Operator, asked_opsets, canonical_domain, find_operator, opset_too_low, read_opsets
from onnxctx.graph.opsets import convert
from onnxctx.graph.rows import MAX_NESTING, WIDTH, Form, Node
from onnxctx.graph.scope import Scope, Shared
from onnxctx.graph.types import DTYPES, UNKNOWN, Dim, Shape, VariableType, declared_type, merged, tensor_type
from onnxctx.version import __version__


class OnnxContext(ColumnMap):
    """Tracks the names, nodes, inputs, outputs and constants of a model under construction.

    >>> import numpy as np
    >>> ctx = OnnxContext("double")
    >>> x = ctx.add_input_variable("x", np.float32, [None, 2])
    >>> y = ctx.add_intermediate_variable("y")
    >>> node = ctx.create_node("Mul", [x, ctx.add_initializer(2, dtype=np.float32)], y)
    >>> ctx.add_output_variable(y)
    'y'
    >>> ctx.make_model().ir_version
    10
    """

    def __init__(
        self,
        name: str = "model",
        *,
        producer_name: str = "onnxctx",
        producer_version: str = __version__,
        domain: str = "",
        model_version: int = 0,
        opset: int | Mapping[str, int] = 21,
        doc_string: str = "",
        metadata: Mapping[str, str] | None = None,
    ) -> None:
        if type(model_version) is not int or not -(2**63) <= model_version < 2**63:
            raise GraphError(f"model_version must be a 64-bit integer, not {model_version!r}.")
        header = ModelProto(
            producer_name=utf8(producer_name).decode(),
            producer_version=utf8(producer_version).decode(),
            domain=utf8(domain).decode(),
            model_version=model_version,
            doc_string=utf8(doc_string).decode(),
        )
        self._enter(Scope(checked_name(name), Shared(read_opsets(opset), header)), None)
        for key, value in (metadata or {}).items():
            self.set_metadata(key, value)

    def _enter(self, scope: Scope, parent: OnnxContext | None) -> None:
        self._scope, self._shared = scope, scope.shared
        self._columns = dict(parent._columns) if parent else {}
        self.parent = parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.holds_tables = parent is None  # whether `Value` stores large constants here, or further out
        self.reusable: dict[Hashable, Any] = {}  # what `Value` has already written here, by its recipe
        self.attachments: dict[type, Any] = parent.attachments if parent else {}  # state of the layers above

    @classmethod
    def from_model(
        cls, model_or_path: ModelProto | files.PathLike, *, opset: int | Mapping[str, int] | None = None
    ) -> Self:
        """Open an ONNX model for more work. Its inputs and outputs become columns.

        With ``opset``, the model is converted to it, or refused if some node has no exact equivalent there.
        """
        model, asked = files.open_model(model_or_path), {} if opset is None else asked_opsets(opset)
        model, ctx = convert(model, asked), cls(model.graph.name or "model", opset=asked)
        composition.adopt(ctx._scope, model)
        ctx._columns = {name: name for name in (*ctx._scope.inputs, *ctx._scope.outputs)}
        return ctx

    def subgraph(self, name: str = "body") -> Self:
        """A child context for the body of an If, Loop or Scan. Pass it, once finished, as the node's attribute."""
        if self.depth >= MAX_NESTING:
            raise GraphError(f"subgraphs nest at most {MAX_NESTING} deep. Flatten some of them.")
        child = copy.copy(self)
        child._enter(Scope(checked_name(name), self._shared, self._scope), self)
        return child

    # Variables

    def add_input_variable(self, name: str, dtype: Any, shape: Shape | None) -> str:
        """Add an input and bind the column ``name`` to it. Shape items are sizes, names, or None for any size."""
        kind, scope = declared_type(dtype, shape), self._scope
        if kind.is_tensor and (kind.dtype is None or (kind.shape is None and self.parent is None)):
            raise GraphError(f"input {name!r} needs a dtype and a shape. Use None for a size that varies.")
        variable = self._columns[name] = self._shared.variable_names.take(name)
        scope.inputs[variable] = scope.types[variable] = kind
        scope.sources[variable] = 0
        return variable

    def add_intermediate_variable(self, name: str, dtype: Any = None, shape: Shape | None = None) -> str:
        """Name a variable for a node to write, and bind the column ``name`` to it. Its type is inferred if left out."""
        kind = None if dtype is None and shape is None else declared_type(dtype, shape)
        variable = self._columns[name] = self._shared.variable_names.take(name)
        self._scope.unassigned.add(variable)
        if kind is not None:
            self._scope.declared[variable] = kind
        return variable

    def add_output_variable(
        self, variable: str, dtype: Any = None, shape: Shape | None = None, *, name: str | None = None
    ) -> str:
        """Make a variable an output, under ``name`` if given. Returns the output's name."""
        said = UNKNOWN if dtype is None and shape is None else declared_type(dtype, shape)
        scope = self._scope
        self._require_variable(variable)
        if name is not None and name != variable:
            if checked_name(name) in self._shared.variable_names:
                raise GraphError(f"output name {name!r} is taken by another variable. Choose another.")
            variable = self.create_node("Identity", variable, name).outputs[0]
        elif (
            self.parent
            and variable not in scope.unassigned
            and (variable in scope.outputs or not scope.sources.get(variable))
        ):
            # A subgraph may return only what its own nodes wrote.
            variable = self.create_node("Identity", variable, self._shared.variable_names.take(variable)).outputs[0]
        elif variable in scope.outputs:
            raise GraphError(f"{variable!r} is already an output. Pass name= to give it a second name.")
        scope.outputs[variable] = said
        return variable

    def add_initializer(
        self,
        value: Any,
        name: str | None = None,
        *,
        dtype: Any = None,
        dims: Sequence[int] | None = None,
        make_unique_name: bool = True,
    ) -> str:
        """Add a copy of ``value`` as a constant. Under an input's own name it becomes that input's default."""
        scope = self._scope
        try:
            tensor = tensor_fields(value, dtype, dims)
        except GraphError as error:
            raise GraphError(f"constant{f' {name!r}' if name else ''}: {error}") from None
        kind, tensor["dims"], default_name = described(tensor["data_type"], tensor["dims"])
        name = default_name if name is None else name
        if make_unique_name or checked_name(name) not in self._shared.variable_names:
            name = self._shared.variable_names.take(name)
            scope.types[name], scope.sources[name] = kind, 0
        elif name in scope.inputs and name not in scope.constants:
            merged(scope.inputs[name], kind, f"input {name!r}, given this default,")
            if scope.is_read(name):
                scope.forget_types(0)
        else:
            raise GraphError(f"the name {name!r} is taken. Choose another, or leave make_unique_name on.")
        scope.constants[name] = tensor
        return name

    def set_initializer(self, name: str, value: Any) -> None:
        """Replace a constant's value with one of the same dtype and shape. Python numbers take its dtype."""
        scope = self._scope
        if not isinstance(name, str) or name not in scope.constants:
            raise GraphError(f"{name!r} is not a constant. The constants are: {', '.join(list(scope.constants)[:20])}.")
        old = scope.constants[name]
        try:
            new = tensor_fields(value, None if hasattr(value, "dtype") else DTYPES[old["data_type"]])
        except GraphError as error:
            raise GraphError(f"constant {name!r}: {error}") from None
        before, after = (tensor_type(t["data_type"], t["dims"]) for t in (old, new))
        if before.proto != after.proto:
            raise GraphError(f"constant {name!r} is {before}, and the new value is {after}. Cast or reshape it.")
        scope.constants[name] = new
        scope.forget_types(0)
        self.reusable.clear()

    def is_variable_defined(self, variable: str) -> bool:
        """Whether this context, or one around it, has the variable."""
        return isinstance(variable, str) and (variable in self._scope.sources or bool(self._scope.owner(variable)))

    def is_constant(self, variable: str) -> bool:
        """Whether the variable is a constant, or an input with a default."""
        return variable in self._require_variable(variable).constants

    def retrieve_type(self, variable: str) -> VariableType:
        """The variable's ``dtype`` and ``shape``; each is None where it cannot be inferred."""
        return self._scope.types.get(variable) or self._require_variable(variable).type_of(variable)

    def retrieve_shape_or_none(self, variable: str) -> list[Dim] | None:
        """The variable's shape, or None if it has no known one or is not defined."""
        shape = self._scope.type_of(variable).shape
        return None if shape is None else list(shape)

    def declare(self, variable: str, dtype: Any = None, shape: Shape | None = None) -> None:
        """Say what inference cannot find out about a node's output."""
        scope = self._require_variable(variable)
        kind = merged(declared_type(dtype, shape), scope.type_of(variable), f"variable {variable!r}")
        if scope.sources.get(variable) or variable in scope.unassigned:
            scope.declared[variable] = kind
        if scope.sources.get(variable):
            scope.types[variable] = kind

    def keep(self, variable: str) -> None:
        """Have ``make_model(prune=True)`` keep a variable that no output needs, such as the result of a check."""
        self._require_variable(variable).kept.add(variable)

    def is_variable_read(self, variable: str) -> bool:
        """Whether a node or an output uses the variable."""
        return self._scope.is_read(variable) or variable in self._scope.outputs

    def remove_variable(self, variable: str) -> None:
        """Forget a variable that nothing reads, and the columns bound to it."""
        scope = self._scope
        if self._require_variable(variable) is not scope:
            raise GraphError(f"{variable!r} belongs to an outer graph. Remove it there.")
        if self.is_variable_read(variable):
            reader = next((str(node) for node in scope.nodes.between() if variable in node.reads), "an output")
            raise GraphError(f"{variable!r} cannot be removed, because {reader} reads it.")
        if scope.sources.pop(variable, None):
            scope.removed.add(variable)
        else:
            self._shared.variable_names.release(variable)
        for table in (scope.inputs, scope.constants, scope.declared, scope.types):
            table.pop(variable, None)
        scope.unassigned.discard(variable)
        self._unbind_variable(variable)
        self.reusable.clear()

    def remove_input_variable(self, column: str) -> None:
        """Remove the input that a column holds, or the input of that name."""
        variable = column if column in self._scope.inputs else self.get_variable_name(column)
        if variable not in self._scope.inputs:
            raise GraphError(f"column {column!r} holds {variable!r}, which is not an input.")
        self.remove_variable(variable)

    def remove_output_variable(self, variable: str) -> None:
        """Stop returning a variable. It stays in the graph."""
        if self._scope.outputs.pop(variable, None) is None:
            raise GraphError(f"{variable!r} is not an output. The outputs are: {', '.join(self._scope.outputs)}.")

    def _require_variable(self, variable: str) -> Scope:
        scope = self._scope.owner(variable) if isinstance(variable, str) else None
        if scope is None:
            raise GraphError(f"{variable!r} is not a variable. Use a name that one of the add_ methods returned.")
        return scope

    # Nodes

    def get_node_name(self, prefix: str) -> str:
        """Reserve a unique node name."""
        name = self._shared.node_names.take(self._shared.prefix + checked_name(prefix))
        self._shared.unused_node_names.add(name)
        return name

    @contextmanager
    def name_scope(self, prefix: str) -> Iterator[None]:
        """Start the node names that are generated inside the block with ``prefix/``."""
        outer, self._shared.prefix = self._shared.prefix, f"{checked_name(prefix)}/"
        try:
            yield
        finally:
            self._shared.prefix = outer

    def create_node(
        self,
        op_type: str,
        inputs: str | Sequence[str],
        outputs: str | Sequence[str],
        name: str | None = None,
        domain: str | None = None,
        **attributes: Any,
    ) -> OnnxNode:
        """Add a node. ``""`` skips an optional input or output, and ``doc_string=`` describes the node."""
        scope, shared = self._scope, self._shared
        sources = scope.sources
        try:
            form = shared.forms.get((op_type, domain) if domain else op_type) or self._bare_form(op_type, domain)
            reads = inputs if type(inputs) is list else _names(inputs)
            writes = outputs if type(outputs) is list else _names(outputs)
            plain = len(writes) == 1 and writes[0] in scope.unassigned
            for variable in reads:
                if variable not in sources:
                    plain = False
        except TypeError:
            raise GraphError(
                f"{op_type}: inputs and outputs are names or lists of names. For a Value, use .name."
            ) from None
        if not plain:
            scope.check_wiring(Node(form, name or op_type, tuple(reads), tuple(writes)))
        if attributes:
            form = scope.extended(form, attributes, name or op_type)
        if name is None:
            name = shared.node_names.take(shared.prefix + op_type)
        elif checked_name(name) in shared.unused_node_names:
            shared.unused_node_names.remove(name)
        elif name in shared.node_names:
            taken = Node(form, name, (), ())
            raise GraphError(f"{taken}: another node has this name. Use get_node_name({name!r}) for a unique one.")
        else:
            shared.node_names.add(name)
        if not (plain and 0 < len(reads) < 3):
            return node_at(scope, scope.append(Node(form, name, tuple(reads), tuple(writes))) - 1)
        cells, (output,) = scope.nodes.cells, writes  # Scope.append, for the usual node
        cells += form, name, reads[0], reads[1] if len(reads) == 2 else None, output
        count = sources[output] = len(cells) // WIDTH
        scope.unassigned.remove(output)
        return node_at(scope, count - 1)

    def _bare_form(self, op_type: str, domain: str | None) -> Form:
        key, forms = (op_type, domain) if domain else op_type, self._shared.forms
        if key not in forms:
            forms[key] = Form(find_operator(checked_name(op_type), domain, self._shared.opsets)).shared()
        return forms[key]

    def create_typed_node(
        self,
        op_type: str,
        inputs: Sequence[str],
        outputs: int,
        label: str | None,
        domain: str | None,
        attributes: Mapping[str, Any],
        known: Sequence[tuple[Any, Shape | None]] = (),
    ) -> tuple[str, ...]:
        """Add a node with ``outputs`` fresh variables that no column names, and check its types at once.

        Given the outputs' ``known`` types, it checks nothing. That spares large trees and subgraphs several copies.
        """
        scope, names = self._scope, self._shared.variable_names
        form, label, prefix = self._bare_form(op_type, domain), label or op_type, op_type.lower() + "_"
        for variable in inputs:
            if variable and variable not in scope.sources:
                scope.check_readable(variable, str(Node(form, label, (), ())))
        if attributes:
            form = scope.extended(form, attributes, label)
        made = (names.take(prefix),) if outputs == 1 else tuple(names.take(prefix) for _ in range(outputs))
        node = Node(form, label, tuple(inputs), made)
        if known:
            scope.vouch_for(node, [declared_type(*kind) for kind in known])
        else:
            scope.infer_last(node)
        scope.append(Node(form, self._shared.node_names.take(self._shared.prefix + label), node.inputs, made))
        return made

    def add_model(
        self, model: ModelProto | files.PathLike, inputs: str | Sequence[str] | Mapping[str, str]
    ) -> list[str]:
        """Inline another model as one step. ``inputs`` are variables, in its order or by its names."""
        opened = files.open_model(model)
        with self._scope.undone_on_error():
            return composition.inline(self._scope, opened, inputs)

    def nodes(self) -> Iterator[OnnxNode]:
        """The nodes so far, in order."""
        return (node_at(self._scope, position) for position in range(len(self._scope.nodes)))

    # Opsets

    def operator(self, op_type: str, domain: str | None = None) -> Operator:
        """The operator that ``op_type`` means at this context's opsets."""
        return self._bare_form(op_type, domain).operator

    def get_opset_version(self, domain: str = "") -> int:
        """The version of a domain that the model imports."""
        return self._shared.opsets.get(canonical_domain(domain), 1)

    def check_opset_version(self, minimum: int, who: str, domain: str = "") -> None:
        """Raise unless the domain's opset is at least ``minimum``, which ``who`` needs."""
        if (version := self.get_opset_version(domain)) < minimum:
            raise GraphError(opset_too_low(who, canonical_domain(domain), minimum, version))

    # Results

    def set_metadata(self, key: str, value: str) -> None:
        """Set one entry of the model's metadata."""
        if not isinstance(value, str):
            raise GraphError(f"metadata {key!r} must be a str, not {value!r}.")
        entries, key, value = self._shared.header.metadata_props, checked_name(key), utf8(value).decode()
        (next((entry for entry in entries if entry.key == key), None) or entries.add(key=key)).value = value

    def make_graph(self, *, prune: bool = False) -> GraphProto:
        """The graph alone, as the attribute of an If, Loop or Scan holds it."""
        self._check_outputs()
        graph = GraphProto()
        assembly.write_graph(self._scope, graph, prune=prune)
        return graph

    def make_model(self, *, prune: bool = False) -> ModelProto:
        """A new, valid model of all that was added so far. ``prune`` leaves out what no output depends on."""
        return self._model(prune, None)

    def save(self, path: files.PathLike) -> None:
        """Write the model atomically. Above 2 GB its tensors go to a data file beside it."""
        files.write(lambda place: self._model(False, place), files.scope_size(self._scope), path)

    def _model(self, prune: bool, place: assembly.Placer | None) -> ModelProto:
        if self.parent is not None:
            raise GraphError("a subgraph is not a model. Pass it as an attribute, and make the outermost context's.")
        self._check_outputs()
        return assembly.write_model(self._scope, prune=prune, place=place)

    def _check_outputs(self) -> None:
        for name in self._scope.outputs:
            if name in self._scope.unassigned:
                raise GraphError(f"no node writes the output {name!r}. Create one, or remove the output.")


def _names(names: Any) -> tuple[str, ...]:
    if isinstance(names, str):
        return (names,)
    if hasattr(names, "ctx"):  # a Value, which would iterate over its rows
        raise TypeError
    return tuple(names)
