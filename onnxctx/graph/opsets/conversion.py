"""Takes each node of a model through the versions of its operator, one version at a time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache

from onnx import FunctionProto, GraphProto, ModelProto, NodeProto, defs

from onnxctx.errors import GraphError
from onnxctx.graph import walking
from onnxctx.graph.inference import ONNX_ERRORS
from onnxctx.graph.names import Names
from onnxctx.graph.operators import canonical_domain, is_runtime_operator
from onnxctx.graph.opsets.rules import NEWEST_KNOWN, RULES, SUCCESSORS
from onnxctx.graph.opsets.step import NodeChange, NoEquivalent, default_of, kind_of
from onnxctx.graph.opsets.variables import Variables, is_constant, names_read, with_inferred_types


def opsets_of(model: ModelProto | FunctionProto) -> dict[str, int]:
    return {canonical_domain(imported.domain): imported.version for imported in model.opset_import}


def convert(model: ModelProto, opsets: Mapping[str, int]) -> ModelProto:
    """The model at these versions of the domains that it imports. It is copied unless nothing has to change."""
    if all(_changes(part, opsets) == {} for part in (model, *model.functions)):
        return model
    result = ModelProto()
    result.CopyFrom(model)
    typed = cache(lambda: with_inferred_types(model, strict=False).graph)
    _OpsetConverter(model, result.graph, opsets).rewrite(result.graph, Variables(model.graph, typed))
    for function in result.functions:
        _convert_function(function, opsets)
    _import(result, opsets)
    if (problem := _type_error(result)) and not _type_error(model):
        raise _refusal(model, _changes(model, opsets), f": {problem}")
    return result


def _changes(part: ModelProto | FunctionProto, opsets: Mapping[str, int]) -> dict[str, int]:
    return {domain: opsets[domain] for domain, was in opsets_of(part).items() if opsets.get(domain, was) != was}


def _import(part: ModelProto | FunctionProto, opsets: Mapping[str, int]) -> None:
    for imported in part.opset_import:
        imported.version = opsets.get(canonical_domain(imported.domain), imported.version)


def _convert_function(function: FunctionProto, opsets: Mapping[str, int]) -> None:
    """A function's variables have no types until it is called, so rules that need one refuse."""
    inputs, outputs = ([{"name": name} for name in names] for names in (function.input, function.output))
    original, body = (GraphProto(node=function.node, input=inputs, output=outputs) for _ in range(2))
    _OpsetConverter(function, body, opsets).rewrite(body, Variables(original, lambda: original))
    del function.node[:]
    function.node.extend(body.node)
    _import(function, opsets)


def _type_error(model: ModelProto) -> str:
    """What onnx finds wrong with the model's types. An older operator may lack a dtype that the model uses."""
    try:
        with_inferred_types(model, strict=True)
    except ONNX_ERRORS as error:
        return " ".join(str(error).split()).rstrip(".")
    return ""


def _refusal(part: ModelProto | FunctionProto, changes: Mapping[str, int], why: str) -> GraphError:
    own = {domain: opsets_of(part)[domain] for domain in changes}
    moves = (f"from opset {own[domain]} to {to} of {domain or 'ai.onnx'}" for domain, to in changes.items())
    advice = f"Work at the model's own opset, with opset={own.get('', own) if len(own) == 1 else own}."
    return GraphError(f"the model cannot be converted {' and '.join(moves)}{why}. {advice}")


@cache
def _histories() -> dict[tuple[str, str], list[defs.OpSchema]]:
    """Every version of every operator, oldest first."""
    histories = defaultdict(list)
    for schema in sorted(defs.get_all_schemas_with_history(), key=lambda schema: schema.since_version):
        histories[schema.domain, schema.name].append(schema)
    return dict(histories)


class _OpsetConverter:
    """Converts the nodes of one model or function."""

    def __init__(self, owner: ModelProto | FunctionProto, graph: GraphProto, opsets: Mapping[str, int]) -> None:
        self.owner, self.opsets = owner, opsets_of(owner)
        self.changes = _changes(owner, opsets)
        self.names = Names(walking.all_names(graph))

    def rewrite(self, graph: GraphProto, variables: Variables) -> None:
        """Convert ``graph`` in place. ``variables`` describes the original that it is a copy of."""
        nodes: list[NodeProto] = []
        for index, (node, original) in enumerate(zip(graph.node, variables.graph.node, strict=True)):
            pairs = zip(walking.graphs_in(node.attribute), walking.graphs_in(original.attribute), strict=True)
            for position, (subgraph, its_original) in enumerate(pairs):
                self.rewrite(subgraph, variables.of_subgraph(its_original, index, position))
            domain = canonical_domain(node.domain)
            if domain not in self.changes:
                nodes.append(node)
                continue
            try:
                nodes += self._converted(node, self.opsets[domain], variables)
            except NoEquivalent as reason:
                where = f"node {original.name or ', '.join(original.output)!r} ({original.op_type})"
                why = f". Its {where} has no equivalent there, because {reason}"
                raise _refusal(self.owner, {domain: self.changes[domain]}, why) from None
        unused = variables.inlined - names_read(nodes, (info.name for info in (*graph.input, *graph.output)))
        nodes = [node for node in nodes if not (is_constant(node) and node.output[0] in unused)]
        del graph.node[:]
        graph.node.extend(nodes)
        walking.remove_where(graph.initializer, lambda tensor: tensor.name in unused)
        defined = set(walking.defined_names(graph))
        walking.remove_where(graph.value_info, lambda info: info.name not in defined)

    def _converted(self, node: NodeProto, opset: int, variables: Variables) -> Iterator[NodeProto]:
        """The nodes that stand for ``node``, which is written for ``opset``, at the final opset."""
        domain = canonical_domain(node.domain)
        final = self.changes[domain]
        is_call = any((f.domain, f.name) == (node.domain, node.op_type) for f in getattr(self.owner, "functions", ()))
        schemas = None if is_call else _next_step(domain, node.op_type, opset, final)
        if schemas is None:
            yield node
            return
        step = NodeChange(node, *schemas, final, variables, self.names)
        version = max(step.source.since_version, step.target.since_version)
        if version > NEWEST_KNOWN.get(domain, 0):
            raise NoEquivalent(f"the operator changed in opset {version}, in a way that onnxctx does not know")
        node.op_type = step.target.name
        if step.source.name == step.target.name:
            for apply in RULES.get((node.op_type, version), ()):
                apply(step)
        _fit_schema(step)
        reached = step.target.since_version if step.upward else step.source.since_version - 1
        for made, written_for in (*step.before, (node, reached), *step.after):
            yield from self._converted(made, written_for, variables)


def _next_step(domain: str, op_type: str, opset: int, final: int) -> tuple[defs.OpSchema, defs.OpSchema] | None:
    """The operator's schema at ``opset`` and the next one towards ``final``, or None if it has arrived."""
    history = _histories().get((domain, op_type), [])
    position = sum(schema.since_version <= opset for schema in history) - 1
    if position < 0:
        if (domain in NEWEST_KNOWN and not history) or is_runtime_operator(op_type, domain, {"": max(opset, final)}):
            return None  # a runtime's own operator, such as SimplifiedLayerNormalization, has no versions here
        raise NoEquivalent(f"onnx does not describe the operator at opset {opset}")
    source = history[position]
    if source.since_version > final:
        if position == 0:
            raise NoEquivalent(f"the operator first appears in opset {source.since_version}")
        return source, history[position - 1]
    if position + 1 == len(history) or history[position + 1].since_version > final:
        return None
    target = history[position + 1]
    if not target.deprecated:
        return source, target
    if op_type not in SUCCESSORS:
        raise NoEquivalent(f"the operator was withdrawn in opset {target.since_version}")
    return source, defs.get_schema(SUCCESSORS[op_type], target.since_version, domain)


def _fit_schema(step: NodeChange) -> None:
    """Make the changes that the two schemas show, and refuse a node that still does not fit the new one."""
    node, source, target = step.node, step.source.attributes, step.target.attributes
    step.drop("consumed_inputs")  # a hint about memory in opset 1
    for name, kind in [(attribute.name, attribute.type) for attribute in node.attribute]:
        if kind_of(step.target, name) != kind:
            if step.get(name) != default_of(step.source, name):
                raise NoEquivalent(f"its attribute {name} does not exist there")
            step.drop(name)
    for name in target:
        old = default_of(step.source, name)
        if not step.has(name) and name in source and old not in (None, default_of(step.target, name)):
            step.set(name, old)
        if target[name].required and not step.has(name):
            raise NoEquivalent(f"it needs the attribute {name} there")
    for what, names, fewest, most in (
        ("inputs", node.input, step.target.min_input, step.target.max_input),
        ("outputs", node.output, step.target.min_output, step.target.max_output),
    ):
        while names and not names[-1]:
            del names[-1]
        if not fewest <= len(names) <= most:
            raise NoEquivalent(f"the operator cannot have {len(names)} {what} there")
