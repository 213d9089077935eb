"""ML.NET's OnnxContext: the object that components save themselves into."""

from __future__ import annotations

import numbers
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self

from onnx import GraphProto, ModelProto

from onnxctx.errors import GraphError
from onnxctx.graph import assembly, composition, editing, evaluation, files, printing
from onnxctx.graph.columns import ColumnMap, Variable
from onnxctx.graph.constants import array_of, is_ordered_iterable, tensor_of
from onnxctx.graph.metadata import follow_rename, note_rewired
from onnxctx.graph.names import checked_name, checked_text
from onnxctx.graph.node import OnnxNode, add_attributes, finish_bodies, public_node
from onnxctx.graph.operators import (
    PORTABLE_OPSET,
    Operator,
    Target,
    asked_opsets,
    canonical_domain,
    find_operator,
    is_standard_domain,
    opset_too_low,
    read_opsets,
)
from onnxctx.graph.opsets import convert
from onnxctx.graph.records import MAX_NESTING, NodeRecord, new_node
from onnxctx.graph.scope import Scope, Shared
from onnxctx.graph.types import (
    UNKNOWN,
    Array,
    Dim,
    DType,
    Shape,
    VariableType,
    checked_dimension,
    declared_type,
    merged,
)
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
        opset: int | Mapping[str, int] | None = None,
        target: Target = "onnxruntime",
        doc_string: str = "",
        metadata: Mapping[str, str] | None = None,
    ) -> None:
        if type(model_version) is not int or not -(2**63) <= model_version < 2**63:
            raise GraphError(f"model_version must be a 64-bit integer, not {model_version!r}.")
        if not isinstance(metadata, Mapping | None):
            raise GraphError(f"metadata must be a dict of str, not {metadata!r}.")
        header = ModelProto(
            producer_name=checked_text(producer_name),
            producer_version=checked_text(producer_version),
            domain=checked_text(domain),
            model_version=model_version,
            doc_string=checked_text(doc_string),
        )
        self._enter(Scope(checked_name(name), Shared(read_opsets(opset, target), header, target=target)), None)
        for key, value in (metadata or {}).items():
            self.set_metadata(key, value)

    def _enter(self, scope: Scope, parent: OnnxContext | None) -> Self:
        self._scope, self._shared = scope, scope.shared
        self._columns = dict(parent._columns) if parent else {}
        self._reusable: dict[Hashable, Any] = {}
        self._reusable_revision = scope.shared.revision
        self.parent = parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.holds_tables = parent is None  # whether `Value` stores large constants here, or further out
        self.attachments: dict[type, Any] = parent.attachments if parent else {}  # state of the layers above
        return self

    @property
    def reusable(self) -> dict[Hashable, Any]:
        """What ``op`` and ``Value`` remember of the nodes and constants that they wrote here. Any edit empties it."""
        if self._reusable_revision != self._shared.revision:
            self._reusable, self._reusable_revision = {}, self._shared.revision
        return self._reusable

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_reusable": {}}  # a copy would recurse along the whole chain of Values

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
        body = Scope(checked_name(name), self._shared, self._scope)
        self._shared.open_bodies[body] = None
        return object.__new__(type(self))._enter(body, self)

    def function(self, name: str, *, domain: str) -> Self:
        """A context for the body of a local function. Once that is finished, call it with ``create_node``.

        >>> ctx = OnnxContext()
        >>> body = ctx.function("Twice", domain="local")
        >>> a = body.add_input_variable("a", "float32", ["N"])
        >>> body.add_output_variable(body.create_node("Add", [a, a], "b").outputs[0])
        'b'
        >>> node = ctx.create_node("Twice", ctx.add_input_variable("x", "float32", [3]), "y", domain="local")
        >>> ctx.retrieve_shape_or_none("y")
        [3]
        """
        shared, key = self._shared, (checked_text(domain), checked_name(name))
        if is_standard_domain(domain):
            raise GraphError(f"function {name!r} needs a domain of its own, such as 'local', not {domain!r}.")
        if key in shared.function_bodies or any((f.domain, f.name) == key for f in shared.header.functions):
            raise GraphError(f"the model already has a function named {domain}.{name}.")
        own = Shared(shared.opsets, shared.header, shared.function_bodies, target=shared.target)
        scope = shared.function_bodies[key] = Scope(name, own)
        scope.is_body = True
        shared.inferred.pop(self.operator(name, domain), None)
        return object.__new__(type(self))._enter(scope, None)

    # Variables

    def add_input_variable(self, name: str, dtype: Any, shape: Shape | None) -> str:
        """Add an input and bind the column ``name`` to it. Shape items are sizes, names, or None for any size."""
        kind, scope = declared_type(dtype, shape), self._scope
        scope.check_unfinished()
        if kind is UNKNOWN or (kind.is_tensor and (kind.dtype is None or (kind.shape is None and not scope.is_body))):
            raise GraphError(f"input {name!r} needs a dtype and a shape. Use None for a size that varies.")
        variable = self._columns[name] = self._shared.variable_names.take(name)
        scope.inputs[variable] = scope.types[variable] = kind
        scope.sources[variable] = None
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
        self, variable: Variable, dtype: Any = None, shape: Shape | None = None, *, name: str | None = None
    ) -> str:
        """Make a variable an output, under ``name`` if given. Returns the output's name."""
        said = UNKNOWN if dtype is None and shape is None else declared_type(dtype, shape)
        scope, source = self._scope, self._defined_name(variable)
        scope.check_unfinished()
        if name is not None and checked_name(name) != source:
            if name in self._shared.variable_names:
                raise GraphError(f"output name {name!r} is taken by another variable. Choose another.")
            writer = scope.sources.get(source)
            if writer and writer.operator.op_type == "ZipMap" and source not in scope.outputs:
                source = self.rename_variable(variable, name)  # Identity cannot take a sequence of maps
            else:
                source = self.create_node("Identity", source, name).outputs[0]
        elif (
            scope.is_body
            and source not in scope.unassigned
            and (source in scope.outputs or not scope.sources.get(source))
        ):
            # A body may return only what its own nodes wrote.
            source = self.create_node("Identity", source, self._shared.variable_names.take(source)).outputs[0]
        elif source in scope.outputs:
            raise GraphError(f"{source!r} is already an output. Pass name= to give it a second name.")
        scope.outputs[source] = said
        return source

    def add_initializer(
        self,
        value: Any,
        name: Variable | None = None,
        *,
        dtype: Any = None,
        dims: Iterable[int] | None = None,
        make_unique_name: bool = True,
    ) -> str:
        """Add a copy of ``value`` as a constant. Under an input's own name it becomes that input's default."""
        scope = self._scope
        if not make_unique_name and name is not None and self._name(name) in self._shared.variable_names:
            return editing.add_default(scope, self._name(name), value, dtype, dims)
        try:
            kind, _ = tensor = tensor_of(value, dtype, dims)
        except GraphError as error:
            raise GraphError(f"constant{'' if name is None else f' {name!r}'}: {error}") from None
        prefix = kind.constant_name if name is None else name if type(name) is str else self._name(name)
        variable = self._shared.variable_names.take(prefix)
        scope.constants[variable], scope.types[variable], scope.sources[variable] = tensor, kind, None
        return variable

    def is_variable_defined(self, variable: Variable) -> bool:
        """Whether this context, or one around it, has the variable."""
        name = variable if type(variable) is str else self._name(variable)
        return name in self._scope.sources or self._scope.owner(name) is not None

    def is_constant(self, variable: Variable) -> bool:
        """Whether the variable is an initializer, the output of a Constant node, or an input with a default."""
        scope, name = self._locate(variable)
        return scope.is_constant(name)

    def is_variable_read(self, variable: Variable) -> bool:
        """Whether a node or an output uses the variable."""
        name = self._name(variable)
        return bool(self._scope.readers(name)) or name in self._scope.outputs

    def retrieve_type(self, variable: Variable) -> VariableType:
        """The variable's ``dtype`` and ``shape``; each is None where it cannot be inferred.

        Nodes that are added after this call may rely on the sizes, so an edit that changes them is then refused.
        """
        scope, name = self._locate(variable)
        kind = scope.type_of(name)
        scope.shapes_read.setdefault(name, len(scope.nodes))
        return kind

    def peek_type(self, variable: Variable) -> VariableType:
        """As :meth:`retrieve_type`, for a caller that writes none of the sizes into the graph."""
        if type(variable) is str and variable in self._scope.types:
            return self._scope.types[variable]
        return self._scope.type_of(self._defined_name(variable))

    def retrieve_dtype(self, variable: Variable) -> DType | None:
        """The variable's dtype, or None if it cannot be inferred."""
        return self.peek_type(variable).dtype

    def retrieve_shape_or_none(self, variable: Variable) -> list[Dim] | None:
        """The variable's shape, or None if it has no known one or is not defined."""
        shape = self.retrieve_type(variable).shape if self.is_variable_defined(variable) else None
        return None if shape is None else list(shape)

    def declare(self, variable: Variable, dtype: Any = None, shape: Shape | None = None) -> None:
        """Say what inference cannot find out about a variable, or fix the open sizes of an input."""
        scope, name = self._locate(variable)
        said, known = declared_type(dtype, shape), scope.type_of(name)
        kind = merged(said, known, f"variable {name!r}")
        if name in scope.inputs:
            if (kind := merged(known, said, f"input {name!r}")) is not known:
                editing.set_input_type(scope, name, kind)
        elif name not in scope.constants:  # a constant's type is complete, and has just been checked
            scope.declared[name] = kind
            if name in scope.sources:
                scope.types[name] = kind

    def keep(self, variable: Variable) -> None:
        """Have ``make_model(prune=True)`` keep a variable that no output needs, such as the result of a check."""
        scope, name = self._locate(variable)
        scope.kept.add(name)

    def remove_variable(self, variable: Variable) -> None:
        """Forget a variable that nothing reads, and the columns bound to it."""
        name = self._own_name(variable)
        editing.remove_variable(self._scope, name)
        self._rebind_columns(name, None)

    def remove_input_variable(self, column: Variable) -> None:
        """Remove the input that a column holds, or the input of that name."""
        name = self._name(column)
        variable = name if name in self._scope.inputs else self.get_variable_name(name)
        if variable not in self._scope.inputs:
            raise GraphError(f"column {name!r} holds {variable!r}, which is not an input.")
        self.remove_variable(variable)

    def remove_output_variable(self, variable: Variable) -> None:
        """Stop returning a variable. It stays in the graph."""
        self._scope.check_unfinished()
        if self._scope.outputs.pop(name := self._name(variable), None) is None:
            raise GraphError(f"{name!r} is not an output. The outputs are: {', '.join(self._scope.outputs)}.")

    def _name(self, variable: Any) -> str:
        """The name of a variable that is given by name or as a Value."""
        if isinstance(variable, str):
            return str(variable)
        if not isinstance(getattr(variable, "ctx", None), OnnxContext):
            raise GraphError(
                f"expected variable names or Values, not {variable!r}. For a constant, use add_initializer."
            )
        if variable.ctx._shared is not self._shared:
            raise GraphError(f"the Value {variable.name!r} belongs to another context.")
        return str(variable.name)

    def _names(self, variables: Any) -> tuple[str, ...]:
        if type(variables) is str:
            return (variables,)
        if type(variables) not in (list, tuple) and (hasattr(variables, "ctx") or not is_ordered_iterable(variables)):
            return (self._name(variables),)
        names = tuple(variables)
        for name in names:
            if type(name) is not str:
                return tuple(map(self._name, names))
        return names

    def _locate(self, variable: Variable) -> tuple[Scope, str]:
        """The scope that defines a variable, and the variable's name."""
        name = variable if type(variable) is str else self._name(variable)
        scope = self._scope if name in self._scope.sources else self._scope.owner(name)
        if scope is None:
            raise GraphError(f"{name!r} is not a variable. Use a name that one of the add_ methods returned.")
        return scope, name

    def _defined_name(self, variable: Variable) -> str:
        return self._locate(variable)[1]

    def _own_name(self, variable: Variable) -> str:
        scope, name = self._locate(variable)
        if scope is not self._scope:
            raise GraphError(f"{name!r} belongs to an outer graph. Change it there.")
        return name

    # Editing

    def get_initializer(self, name: Variable) -> Array:
        """A copy of the value of an initializer, of a Constant node, or of an input's default."""
        variable = self._name(name)
        return array_of(editing.require_constant(self._scope.owner(variable) or self._scope, variable))

    def set_initializer(self, name: Variable, value: Any) -> None:
        """Replace a constant's value with one of the same dtype and shape. Python numbers take its dtype.

        >>> ctx = OnnxContext()
        >>> ctx.set_initializer(ctx.add_initializer(0.5, "slope", dtype="float32"), 2)
        >>> ctx.get_initializer("slope")
        array(2., dtype=float32)
        """
        variable = self._own_name(name) if self.is_variable_defined(name) else self._name(name)
        editing.set_constant(self._scope, variable, value)

    def make_input(self, name: Variable) -> None:
        """Turn a constant into an input that has the constant's value as its default."""
        editing.make_input(self._scope, variable := self._name(name))
        self._columns.setdefault(variable, variable)

    def freeze_input(self, name: Variable, value: Any = None) -> None:
        """Turn an input into a constant that holds ``value``, or else the input's default."""
        editing.freeze_input(self._scope, self._name(name), value)

    def get_producer(self, variable: Variable) -> OnnxNode | None:
        """The node that writes the variable, or None if no node does."""
        scope, name = self._locate(variable)
        record = scope.sources.get(name)
        return None if record is None else public_node(scope, record)

    def replace_uses(self, old: Variable, new: Variable) -> None:
        """Give ``new`` to every node, output and column that has ``old``, but for the nodes that make ``new``.

        An output keeps its name, so the variable that had that name gets another.
        """
        before, after = self._own_name(old), self._defined_name(new)
        editing.replace_uses(self._scope, before, after)
        note_rewired(self._shared.header)
        if before not in self._scope.outputs:
            self._rebind_columns(before, after)

    def rename_variable(self, old: Variable, new: str) -> str:
        """Give a variable a name that is not taken, wherever it is used, and return that name.

        Its columns and an export's metadata follow it. A Value holds only the old name, so make a new one.
        """
        before = self._own_name(old)
        if checked_name(new) != before:
            editing.rename_variable(self._scope, before, new)
            if not self._scope.is_body:
                follow_rename(self._shared.header, before, new, new in self._scope.inputs)
            if self._columns.get(before) == before:
                self._columns.setdefault(new, new)
            self._rebind_columns(before, new)
            if before in (slot_names := self.attachments.get(ColumnMap, {})):
                slot_names[new] = slot_names.pop(before)
        return new

    def set_dimension(self, name: str, size: Dim) -> None:
        """Replace a named size, such as the batch size, with a number, another name or None."""
        editing.set_dimension(self._scope, checked_name(name), checked_dimension(size))

    # Nodes

    def get_node_name(self, prefix: str) -> str:
        """Reserve a unique node name."""
        shared = self._shared
        name = shared.node_names.take(shared.prefix + checked_name(prefix) if shared.prefix else prefix)
        shared.unused_node_names.add(name)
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
        inputs: Variable | Iterable[Variable],
        outputs: Variable | Iterable[Variable],
        name: str | None = None,
        domain: str | None = None,
        **attributes: Any,
    ) -> OnnxNode:
        """Add a node. ``""`` skips an optional input or output, and ``doc_string=`` describes the node."""
        scope, shared = self._scope, self._shared
        try:
            operator = shared.operators[op_type if domain is None else (op_type, domain)]
        except (KeyError, TypeError):
            operator = self.operator(op_type, domain)
        node = NodeRecord()  # as new_node does, whose call would add a tenth to the time
        node.operator, node.name, node.position = operator, name if type(name) is str else op_type, len(scope.nodes)
        node.attributes, node.extras, node.inferred = (), "", None
        sources, unassigned = scope.sources, scope.unassigned
        node.inputs = (
            tuple(inputs) if type(inputs) is list else (inputs,) if type(inputs) is str else self._names(inputs)
        )
        for variable in node.inputs:
            if type(variable) is not str or variable not in sources:
                node.inputs = self._names(node.inputs)
                scope.check_inputs(node)
                break
        if type(outputs) is list and len(outputs) == 1 and type(outputs[0]) is str:
            outputs = outputs[0]
        reserved = outputs if type(outputs) is str and outputs in unassigned else None  # by add_intermediate_variable
        if reserved:
            node.outputs = (reserved,)
        else:
            node.outputs = self._names(outputs)
            scope.check_outputs(node)
        if attributes:
            add_attributes(scope, node, attributes)
        if name is None:
            node.name = shared.node_names.take(shared.prefix + op_type)
        elif type(name) is str and name in shared.unused_node_names:
            shared.unused_node_names.remove(name)
        elif checked_name(name) in shared.node_names:
            raise GraphError(f"{node}: another node has this name. Use get_node_name({name!r}) for a unique one.")
        else:
            node.name = shared.node_names.take(name)
        if reserved:
            scope.nodes.append(node)
            unassigned.remove(reserved)
            sources[reserved] = node
        else:
            scope.append(node)
        if operator.may_have_body:
            finish_bodies(scope, node, attributes.values())
        public = OnnxNode()
        public._scope, public._record = scope, node
        return public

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
        scope, shared, operator = self._scope, self._shared, self.operator(op_type, domain)
        node = new_node(operator, label or op_type, tuple(inputs), (), len(scope.nodes))
        scope.check_inputs(node)
        if attributes:
            add_attributes(scope, node, attributes)
        names = shared.variable_names
        while len(node.outputs) < outputs:
            variable = names.take(operator.output_prefix)
            if variable not in names.released:  # an old Value would stand for the new variable
                node.outputs += (variable,)
        if known:
            scope.vouch_for(node, tuple(declared_type(*kind) for kind in known))
        else:
            scope.infer_nodes((node,))
        node.name = shared.node_names.take(shared.prefix + node.name)
        scope.nodes.append(node)
        for variable in node.outputs:
            scope.sources[variable] = node
        if operator.may_have_body:
            finish_bodies(scope, node, attributes.values())
        return node.outputs

    def checkpoint(self) -> int:
        """A mark for :meth:`roll_back`."""
        return len(self._scope.sources)

    def roll_back(self, checkpoint: int) -> None:
        """Remove the nodes and constants that were added to this graph since the checkpoint, by a call that failed."""
        if checkpoint < self._scope.size_at_last_edit:
            raise GraphError("the graph was edited after this checkpoint, and an edit cannot be rolled back.")
        self._scope.truncate(checkpoint)

    def add_model(
        self, model: ModelProto | files.PathLike, inputs: Variable | Iterable[Variable] | Mapping[str, Variable]
    ) -> list[str]:
        """Inline another model as one step. ``inputs`` are variables, in its order or by its names."""
        opened = files.open_model(model)
        with self._scope.undone_on_error():
            if isinstance(inputs, Mapping):
                return composition.inline(self._scope, opened, {key: self._name(item) for key, item in inputs.items()})
            return composition.inline(self._scope, opened, self._names(inputs))

    def nodes(self) -> Iterator[OnnxNode]:
        """The nodes so far, in order."""
        return (public_node(self._scope, record) for record in list(self._scope.nodes))

    # Opsets

    @property
    def target(self) -> Target:
        """The runtimes that the model is written for: ``"onnxruntime"``, or ``"portable"`` for others too."""
        return self._shared.target

    def operator(self, op_type: str, domain: str | None = None) -> Operator:
        """The operator that ``op_type`` means at this context's opsets."""
        try:
            return self._shared.operators[op_type if domain is None else (op_type, domain)]
        except (KeyError, TypeError):
            operator = find_operator(checked_name(op_type), domain, self._shared.opsets)
        return self._shared.operators.setdefault(op_type if domain is None else (op_type, domain), operator)

    def get_opset_version(self, domain: str = "") -> int:
        """The version of a domain that the model imports."""
        return self._shared.opsets.get(canonical_domain(domain), 1)

    def check_opset_version(self, minimum: int, who: str, domain: str = "") -> None:
        """Raise unless the domain's opset is at least ``minimum``, which ``who`` needs."""
        if not isinstance(minimum, numbers.Integral):
            raise GraphError(f"an opset is a whole number, not {minimum!r}.")
        if (version := self.get_opset_version(domain)) < minimum:
            if self.target == "portable" and not canonical_domain(domain) and minimum > PORTABLE_OPSET:
                raise GraphError(f'{who} needs opset {minimum}, which is not portable. Leave out target="portable".')
            raise GraphError(opset_too_low(who, canonical_domain(domain), minimum, version))

    # Results

    def set_metadata(self, key: str, value: str) -> None:
        """Set one entry of the model's metadata."""
        if not isinstance(value, str):
            raise GraphError(f"metadata {key!r} must be a str, not {value!r}.")
        entries, key, value = self._shared.header.metadata_props, checked_name(key), checked_text(value)
        (next((entry for entry in entries if entry.key == key), None) or entries.add(key=key)).value = value

    def make_graph(self, *, prune: bool = False) -> GraphProto:
        """The graph alone, as the attribute of an If, Loop or Scan holds it."""
        return assembly.EncodedGraph(self._scope, prune).write(GraphProto())

    def make_model(self, *, prune: bool = False) -> ModelProto:
        """A new, valid model of all that was added so far. ``prune`` leaves out what no output depends on."""
        return self._model(prune, None)

    def save(self, path: files.PathLike, *, prune: bool = False) -> None:
        """Write the model atomically. Above 2 GB its tensors go to a data file beside it."""
        files.write(lambda place: self._model(prune, place), files.scope_size(self._scope), path)

    def _model(self, prune: bool, place: assembly.Placer | None) -> ModelProto:
        if self._scope.is_body:
            raise GraphError("the body of a node or a function is not a model. Use the outermost context.")
        return assembly.write_model(self._scope, assembly.EncodedGraph(self._scope, prune), place)

    def evaluate(self, variable: Variable, inputs: Mapping[str, Any] | None = None) -> Array:
        """Compute any variable with onnxruntime. Only the inputs that it depends on have to be given.

        >>> ctx = OnnxContext()
        >>> node = ctx.create_node("Neg", ctx.add_input_variable("x", "float32", ["N"]), "y")
        >>> ctx.evaluate("y", {"x": [1, 2]})
        array([-1., -2.], dtype=float32)
        """
        if not isinstance(inputs, Mapping | None):
            raise GraphError(f"evaluate takes a dict from input names to arrays, not {type(inputs).__name__}.")
        result: Array = evaluation.evaluate(self._scope, self._defined_name(variable), inputs or {})
        return result

    def __str__(self) -> str:
        return "\n".join(printing.lines_of(self._scope))

    def __repr__(self) -> str:
        return f"<OnnxContext {self._scope.name!r} with {len(self._scope.nodes)} nodes>"

    def _repr_html_(self) -> str:
        return printing.as_html(self._scope)
