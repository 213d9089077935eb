"""Building a graph of 30,000 nodes with constants, against onnx.helper and check_model."""

from timing import race  # isort: skip

import numpy as np
import onnx
from onnx import helper, numpy_helper

from onnxctx import OnnxContext, Value, op

WEIGHTS = np.random.default_rng(0).normal(size=(100_000, 4)).astype(np.float32)


def with_create_node(count):
    ctx = OnnxContext()
    x = ctx.add_input_variable("x", np.float32, [None, 4])
    for weights in WEIGHTS[: count // 3]:
        scaled, shifted, y = (ctx.add_intermediate_variable(name) for name in ("scaled", "shifted", "y"))
        ctx.create_node("Mul", [x, ctx.add_initializer(weights)], [scaled])
        ctx.create_node("Add", [scaled, x], [shifted])
        ctx.create_node("LeakyRelu", [shifted], [y], alpha=0.5)
        x = y
    ctx.add_output_variable(x)
    return ctx.make_model().SerializeToString()


def with_values(count, step):
    ctx = OnnxContext()
    x = Value(ctx, ctx.add_input_variable("x", np.float32, [None, 4]))
    for weights in WEIGHTS[: count // 3]:
        x = op.LeakyRelu(step(x, weights), alpha=0.5)
    ctx.add_output_variable(x.name)
    return ctx.make_model().SerializeToString()


def with_helper(count):
    nodes, constants, x = [], [], "x"
    for i, weights in enumerate(WEIGHTS[: count // 3]):
        w, scaled, shifted, y = (f"{name}{i}" for name in ("w", "scaled", "shifted", "y"))
        constants.append(numpy_helper.from_array(weights, w))
        nodes.append(helper.make_node("Mul", [x, w], [scaled], f"Mul{i}"))
        nodes.append(helper.make_node("Add", [scaled, x], [shifted], f"Add{i}"))
        nodes.append(helper.make_node("LeakyRelu", [shifted], [y], f"LeakyRelu{i}", alpha=0.5))
        x = y
    first, last = ([helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None, 4])] for name in ("x", x))
    graph = helper.make_graph(nodes, "model", first, last, constants)
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
    onnx.checker.check_model(model)
    return model.SerializeToString()


def ratios(count=30_000):
    """The peer's time over ours, for each way to build."""
    ways = {
        "create_node": lambda: with_create_node(count),
        "op": lambda: with_values(count, lambda x, weights: op.Add(op.Mul(x, weights), x)),
        "Value": lambda: with_values(count, lambda x, weights: x * weights + x),
    }
    graphs = [onnx.load_from_string(build()).graph for build in (lambda: with_helper(count), *ways.values())]
    assert len({(len(graph.node), len(graph.initializer)) for graph in graphs}) == 1
    peer, *ours = race(lambda: with_helper(count), *ways.values(), seconds=15)
    return {name: peer / time for name, time in zip(ways, ours, strict=True)}


if __name__ == "__main__":
    for count in (3_000, 30_000):
        print(f"{count:,} nodes:", ", ".join(f"{name} {ratio:.2f}x" for name, ratio in ratios(count).items()))
