"""What a conversion can find out about the variables of a model: their types, values and readers."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper, shape_inference

from onnxctx.graph import walking
from onnxctx.graph.inference import ONNX_ERRORS
from onnxctx.graph.operators import canonical_domain
from onnxctx.graph.types import UNKNOWN, Array, VariableType, tensor_type, type_from_proto

# Inference needs the values of constants that describe shapes, and none of those has more elements than this.
_LONGEST_SHAPE = 4096


def with_inferred_types(model: ModelProto, *, strict: bool) -> ModelProto:
    """A copy of the model without its weights, in which variables have the types that onnx can infer."""
    outline = ModelProto(ir_version=max(model.ir_version, 4), functions=model.functions)
    for imported in model.opset_import:
        outline.opset_import.add(domain=canonical_domain(imported.domain), version=imported.version)
    graph, source = outline.graph, model.graph
    graph.MergeFrom(GraphProto(node=source.node, input=source.input, output=source.output))
    graph.value_info.extend(source.value_info)
    inputs = {info.name for info in source.input}
    for tensor in source.initializer:
        if tensor.name in inputs:  # the caller may replace this default, so no size may follow from its value
            continue
        if math.prod(tensor.dims) <= _LONGEST_SHAPE:
            graph.initializer.append(tensor)
        else:
            graph.input.add(name=tensor.name, type=tensor_type(tensor.data_type, tuple(tensor.dims)).proto)
    try:
        return shape_inference.infer_shapes(outline, check_type=strict, strict_mode=strict)
    except ONNX_ERRORS:
        if strict:
            raise
        return outline


def constant_value(node: NodeProto) -> Array | None:
    """The value of a Constant node, unless it is sparse or comes from an attribute of the enclosing function."""
    if len(node.attribute) != 1 or node.attribute[0].ref_attr_name or node.attribute[0].name == "sparse_value":
        return None
    name, value = node.attribute[0].name, helper.get_attribute_value(node.attribute[0])
    if isinstance(value, TensorProto):
        return numpy_helper.to_array(value)
    return np.array(value, np.float32 if "float" in name else np.int64 if "int" in name else object)


class Variables:
    """The variables of one graph or function body, and through ``outer`` those of the graphs around it."""

    def __init__(self, graph: GraphProto, typed: Callable[[], GraphProto], outer: Variables | None = None) -> None:
        self.graph, self.outer = graph, outer
        self._typed = typed  # gives this graph with inferred types, which few conversions need
        self.added: dict[str, Array] = {}  # the constants that rules have made
        self.inlined: set[str] = outer.inlined if outer else set()  # constants whose values went into attributes

    def of_subgraph(self, graph: GraphProto, node: int, position: int) -> Variables:
        """The variables of the subgraph at ``position`` among those of this graph's node number ``node``."""
        return Variables(graph, lambda: list(walking.graphs_in(self._typed().node[node].attribute))[position], self)

    @cached_property
    def _types(self) -> dict[str, VariableType]:
        graph = self._typed()
        types = {tensor.name: tensor_type(tensor.data_type, tuple(tensor.dims)) for tensor in graph.initializer}
        infos = (*graph.output, *graph.value_info, *graph.input)
        return types | {info.name: type_from_proto(info.type) for info in infos if info.type.WhichOneof("value")}

    @cached_property
    def _constants(self) -> dict[str, TensorProto | NodeProto]:
        inputs = {info.name for info in self.graph.input}
        tensors = {tensor.name: tensor for tensor in self.graph.initializer if tensor.name not in inputs}
        return tensors | {node.output[0]: node for node in self.graph.node if is_constant(node)}

    @cached_property
    def _defined(self) -> set[str]:
        return set(walking.defined_names(self.graph))

    @cached_property
    def read(self) -> set[str]:
        return names_read(self.graph.node, (info.name for info in self.graph.output))

    def type_of(self, name: str) -> VariableType:
        if name in self.added:
            return tensor_type(helper.np_dtype_to_tensor_dtype(self.added[name].dtype), self.added[name].shape)
        if self.outer and name not in self._defined:
            return self.outer.type_of(name)
        return self._types.get(name, UNKNOWN)

    def value_of(self, name: str) -> Array | None:
        """The value of a constant that no caller can override, or None."""
        if name in self.added:
            return self.added[name]
        if self.outer and name not in self._defined:
            return self.outer.value_of(name)
        held = self._constants.get(name)
        if held is None:
            return None
        return numpy_helper.to_array(held) if isinstance(held, TensorProto) else constant_value(held)


def is_constant(node: NodeProto) -> bool:
    return node.op_type == "Constant" and not canonical_domain(node.domain) and len(node.output) == 1


def names_read(nodes: Iterable[NodeProto], outputs: Iterable[str]) -> set[str]:
    """The variables that these nodes and their subgraphs read, together with ``outputs``."""
    return {*outputs, *(name for node in nodes for name in walking.names_read(node))}
