"""Building a chain of 10,000 nodes in a spread of styles, against onnx.helper and check_model."""

from timing import geometric_mean, race  # isort: skip

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from onnxctx import OnnxContext, Value, op

SHAPE = ["N", 4]
WEIGHTS = np.float32([1, 2, 3, 4])


def described(name):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, SHAPE)


def with_helper(step, count):
    """Each step takes its number and the names of its input and output, and returns the protos that it needs."""
    parts = {onnx.NodeProto: [], TensorProto: [], onnx.ValueInfoProto: []}
    for i in range(count):
        for proto in step(i, f"x{i}", f"x{i + 1}"):
            parts[type(proto)].append(proto)
    nodes, constants, infos = parts.values()
    inputs = [described("x0"), helper.make_tensor_value_info("flag", TensorProto.BOOL, [])]
    graph = helper.make_graph(nodes, "model", inputs, [described(f"x{count}")], constants, value_info=infos)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])
    onnx.checker.check_model(model)
    return model


def with_context(step, count, as_values):
    """Each step takes the context, its number and its input, and returns its output."""
    ctx = OnnxContext()
    x = ctx.add_input_variable("x", np.float32, SHAPE)
    ctx.add_input_variable("flag", bool, [])
    x = Value(ctx, x) if as_values else x
    for i in range(count):
        x = step(ctx, i, x)
    ctx.add_output_variable(x)
    return ctx.make_model()


def helper_node(op_type, copies=1, alpha=None):
    if alpha:
        return lambda i, x, y: [helper.make_node(op_type, [x], [y], f"n{i}", alpha=alpha(i))]
    return lambda i, x, y: [helper.make_node(op_type, [x] * copies, [y], f"n{i}")]


def helper_sum(tensor):
    return lambda i, x, y: [tensor(i, f"c{i}"), helper.make_node("Add", [x, f"c{i}"], [y], f"n{i}")]


def helper_branches(i, x, y):
    then, otherwise = (
        helper.make_graph([helper.make_node(kind, [x], [kind + y], kind + y)], kind, [], [described(kind + y)])
        for kind in ("Abs", "Neg")
    )
    return [helper.make_node("If", ["flag"], [y], f"n{i}", then_branch=then, else_branch=otherwise)]


def node(ctx, op_type, inputs, **attributes):
    ctx.create_node(op_type, inputs, y := ctx.add_intermediate_variable("y"), **attributes)
    return y


def with_late_attribute(ctx, i, x):
    ctx.create_node("Elu", x, y := ctx.add_intermediate_variable("y")).add_attribute("alpha", i + 0.5)
    return y


def with_declarations(ctx, i, x):
    ctx.create_node("Neg", [x], [y := ctx.add_intermediate_variable("y", np.float32, SHAPE)], ctx.get_node_name("Neg"))
    return y


def with_branches(ctx, i, x):
    then, otherwise = ctx.subgraph(), ctx.subgraph()
    then.add_output_variable(node(then, "Abs", x))
    otherwise.add_output_variable(node(otherwise, "Neg", x))
    return node(ctx, "If", "flag", then_branch=then, else_branch=otherwise)


BARE, VARYING = helper_node("Neg"), helper_node("Elu", alpha=lambda i: i + 0.5)
SCALAR = helper_sum(lambda i, name: helper.make_tensor(name, TensorProto.FLOAT, [], [i + 0.5]))
LIST = helper_sum(lambda i, name: helper.make_tensor(name, TensorProto.FLOAT, [4], [i + 0.5] * 4))
ARRAY = helper_sum(lambda i, name: numpy_helper.from_array(WEIGHTS, name))

# The peer's step and ours, for each style.
BY_NAME = {
    "bare nodes": (BARE, lambda ctx, i, x: node(ctx, "Neg", x)),
    "five inputs": (helper_node("Max", 5), lambda ctx, i, x: node(ctx, "Max", [x] * 5)),
    "scalars": (SCALAR, lambda ctx, i, x: node(ctx, "Add", [x, ctx.add_initializer(i + 0.5, dtype=np.float32)])),
    "lists": (LIST, lambda ctx, i, x: node(ctx, "Add", [x, ctx.add_initializer([i + 0.5] * 4, dtype=np.float32)])),
    "arrays": (ARRAY, lambda ctx, i, x: node(ctx, "Add", [x, ctx.add_initializer(WEIGHTS)])),
    "equal attributes": (helper_node("Elu", alpha=lambda i: 0.5), lambda ctx, i, x: node(ctx, "Elu", x, alpha=0.5)),
    "add_attribute": (VARYING, with_late_attribute),
    "declared types": (lambda i, x, y: [*BARE(i, x, y), described(y)], with_declarations),
    "subgraphs": (helper_branches, with_branches),
}
ON_VALUES = {
    "op, bare nodes": (BARE, lambda ctx, i, x: op.Neg(x)),
    "op, attributes": (VARYING, lambda ctx, i, x: op.Elu(x, alpha=i + 0.5)),
    "op, scalars": (SCALAR, lambda ctx, i, x: op.Add(x, i + 0.5)),
    "Value, scalars": (SCALAR, lambda ctx, i, x: x + (i + 0.5)),
}


def ratio(peer_step, step, as_values, count):
    rivals = (lambda: with_helper(peer_step, count), lambda: with_context(step, count, as_values))
    assert len({(len(graph.node), len(graph.initializer)) for graph in (build().graph for build in rivals)}) == 1
    peer, ours = race(*rivals)
    return peer / ours


def ratios(count=10_000):
    """The peer's time over ours for each style, and the means "by name" and "on Values"."""
    found = {}
    for mean, styles in (("by name", BY_NAME), ("on Values", ON_VALUES)):
        own = {name: ratio(*steps, styles is ON_VALUES, count) for name, steps in styles.items()}
        found |= {**own, mean: geometric_mean(own.values())}
    return found


if __name__ == "__main__":
    for name, figure in ratios().items():
        print(f"{name:<20}{figure:.2f}")
