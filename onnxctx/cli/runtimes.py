"""The oldest onnxruntime that runs a model properly: it loads it, and none of its known faults touches it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from onnx import ModelProto, NodeProto, TensorProto, TypeProto, helper, inliner, numpy_helper, shape_inference

from onnxctx.graph import walking
from onnxctx.graph.operators import ML
from onnxctx.graph.opsets import opsets_of

# Releases are counted by their minor number. These raised a limit: the newest IR version and opset that they load.
_LIMITS = {18: (10, 21), 21: (10, 22), 23: (11, 23), 24: (13, 25), 25: (13, 26), 32: (14, 28)}
_FLOATS: set[int] = {TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE}
_UNSIGNED: set[int] = {TensorProto.UINT32, TensorProto.UINT64}
_UNSIGNED_OPERATORS = {"Add", "Sub", "Mul", "Div", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"}
_FAULTS_BEFORE_1_21: list[tuple[set[str], set[int]]] = [
    ({"Cos", "ReduceL2", "ReduceProd"}, {TensorProto.DOUBLE}),  # there is no kernel
    ({"ArgMax", "ArgMin"}, {TensorProto.INT64}),
    (_UNSIGNED_OPERATORS, _UNSIGNED),
    ({"Sigmoid", "ReduceMean"}, {TensorProto.DOUBLE}),  # they are fused into kernels for float32
    ({"Max", "Min"}, _FLOATS),  # they drop NaN
]
_INT64_COMPARISONS = {"Clip", "Max", "Min", "ReduceMax", "ReduceMin", "Sign"}
_BRANCH_MEMBER = 6


def oldest_runtime(model: ModelProto) -> str | None:
    """The release, 1.18 or later, from which every onnxruntime runs the model properly; None if no known one does."""
    opsets = opsets_of(model)
    loading = [minor for minor, (ir, opset) in _LIMITS.items() if model.ir_version <= ir and opsets.get("", 1) <= opset]
    graph = _Graph(inliner.inline_local_functions(model) if model.functions else model)
    foreign = {node.domain for node in graph.nodes} - {"", "ai.onnx", ML, "com.microsoft"}
    if not loading or foreign or opsets.get(ML, 1) > 5:
        return None
    return f"1.{max([loading[0], *(minor for node in graph.nodes for minor in _mended_in(node, graph))])}"


def _mended_in(node: NodeProto, graph: _Graph) -> Iterator[int]:
    """For each fault that touches a node, the first release without it. ``array/kernels.py`` has the examples."""
    if any(node.op_type in names and graph.may_read(node, types) for names, types in _FAULTS_BEFORE_1_21):
        yield 21
    if node.op_type == "TreeEnsemble":
        modes = next((a.t for a in node.attribute if a.name == "nodes_modes"), None)
        inline = modes is not None and modes.data_location != TensorProto.EXTERNAL
        yield 23 if modes is not None and inline and _BRANCH_MEMBER in numpy_helper.to_array(modes) else 21
    if node.domain == ML and any(a.t.data_location == TensorProto.EXTERNAL for a in node.attribute):
        yield 28
    if node.op_type in _INT64_COMPARISONS and graph.may_read(node, {TensorProto.INT64}):
        yield from [] if all(map(graph.is_single, filter(None, node.input))) else [32]
    if node.op_type == "MatMul" and graph.may_read(node, {TensorProto.DOUBLE}):
        for other in graph.neighbours(node):
            if other.op_type == "Transpose":
                yield 26
            elif other.op_type in ("Mul", "Div") and graph.reads_one_number(other):
                yield 32


class _Graph:
    """A model's nodes at any depth. Types are inferred only when a node is in doubt, as that copies the model."""

    def __init__(self, model: ModelProto) -> None:
        self._model = model
        self.nodes = list(walking.all_nodes(model.graph.node))

    @cached_property
    def _types(self) -> dict[str, TypeProto.Tensor]:
        types: dict[str, TypeProto.Tensor] = {}
        for graph in walking.all_graphs(shape_inference.infer_shapes(self._model).graph):
            types |= {t.name: helper.make_tensor_type_proto(t.data_type, t.dims).tensor_type for t in graph.initializer}
            types |= {info.name: info.type.tensor_type for info in (*graph.input, *graph.value_info, *graph.output)}
        return types

    @cached_property
    def _touching(self) -> dict[str, list[NodeProto]]:
        nodes = defaultdict(list)
        for node in self.nodes:
            for name in filter(None, (*node.input, *node.output)):
                nodes[name].append(node)
        return nodes

    def may_read(self, node: NodeProto, types: set[int]) -> bool:
        """Whether a node's first input has one of these element types, or one that inference cannot tell."""
        operands = node.input[:1] if node.op_type.startswith("Reduce") else node.input
        known = [self._types[name].elem_type for name in operands if name in self._types]
        return next(filter(None, known), None) in {None, *types}

    def is_single(self, name: str) -> bool:
        """Whether a variable is known to have one element."""
        tensor = self._types.get(name)
        return tensor is not None and tensor.HasField("shape") and all(dim.dim_value == 1 for dim in tensor.shape.dim)

    def reads_one_number(self, node: NodeProto) -> bool:
        return any(map(self.is_single, node.input))

    def neighbours(self, start: NodeProto) -> Iterator[NodeProto]:
        """The nodes that may stand beside one, once the optimiser has removed or moved those that change no value."""
        pending, seen = [start], {id(start)}
        while pending:
            node = pending.pop()
            for name in (*node.input, *node.output):
                for other in self._touching.get(name, ()):
                    if id(other) not in seen and (name in node.output) != (name in other.output):
                        seen.add(id(other))
                        yield other
                        adds_number = other.op_type in ("Add", "Sub") and self.reads_one_number(other)
                        if adds_number or other.op_type in ("Cast", "Dropout", "Identity", "Transpose"):
                            pending.append(other)
