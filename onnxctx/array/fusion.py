"""Fusions that must see every reader of a result, and so run once on the finished model."""

from __future__ import annotations

import numpy as np
from onnx import ModelProto, helper, numpy_helper

from onnxctx.array import kernels
from onnxctx.array.linear import FIRST_HIGHEST
from onnxctx.array.rewrites import RULES
from onnxctx.graph import walking
from onnxctx.graph.context import OnnxContext
from onnxctx.graph.operators import ML, lowest_ir_version

RULES["fuse_linear_classifiers"] = True


def fuse_linear_classifiers(model: ModelProto, ctx: OnnxContext) -> None:
    """Replace a small float32 Gemm and its ``first_highest`` by one LinearClassifier, which gives both results."""
    graphs = list(walking.all_graphs(model.graph)) if RULES["fuse_linear_classifiers"] else []
    constants = {tensor.name: tensor for graph in graphs for tensor in graph.initializer}
    replaced: set[str] = set()
    for graph in graphs:
        products = {node.output[0]: node for node in graph.node if node.op_type == "Gemm" and not node.attribute}
        for position, argmax in reversed(list(enumerate(graph.node))):
            is_marked = argmax.op_type == "ArgMax" and FIRST_HIGHEST in argmax.name
            gemm = products.pop(argmax.input[0], None) if is_marked else None
            if gemm is None or not all(name in constants for name in gemm.input[1:]):
                continue
            if not kernels.suits_linear_classifier(constants[gemm.input[1]]):
                continue
            weights, *bias = (numpy_helper.to_array(constants[name]) for name in gemm.input[1:])
            fused = helper.make_node(
                "LinearClassifier",
                gemm.input[:1],
                [argmax.output[0], gemm.output[0]],
                gemm.name,
                domain=ML,
                coefficients=weights.T.ravel().tolist(),
                intercepts=np.broadcast_to(bias[0] if bias else 0.0, weights.shape[1]).tolist(),
                classlabels_ints=range(weights.shape[1]),
            )
            replaced.update(gemm.input[1:])
            gemm.CopyFrom(fused)
            del graph.node[position]
    if not replaced:
        return
    unread = replaced - {name for node in walking.all_nodes(model.graph.node) for name in node.input}
    for graph in graphs:
        walking.remove_where(graph.initializer, lambda tensor: tensor.name in unread)
    if all(imported.domain != ML for imported in model.opset_import):
        model.opset_import.add(domain=ML, version=ctx.get_opset_version(ML))
        model.ir_version = max(model.ir_version, lowest_ir_version({ML: ctx.get_opset_version(ML)}))
