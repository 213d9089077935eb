"""What is written as bytes must equal what onnx.helper makes, on either side of each length that changes the form."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper, numpy_helper

from onnxctx import OnnxContext

NAMES = st.builds(
    str.__mul__, st.sampled_from(["n", "é", "町", "\0"]), st.sampled_from([1, 60, 125, 126, 127, 128, 600])
)


@given(NAMES, NAMES, st.integers(1, 5), st.sampled_from([0, 1, 31, 32, 63, 64, 200]))
def test_nodes_and_constants_of_any_length_and_script(variable, node, inputs, size):
    ctx, weights = OnnxContext(), np.linspace(-1, 1, size, dtype=np.float32)
    reads = [ctx.add_initializer(weights, variable) for _ in range(inputs)]
    total, result = ctx.add_intermediate_variable(variable), ctx.add_intermediate_variable("y")
    ctx.create_node("Sum", reads, [total], node)
    ctx.create_node("LeakyRelu", [total], [result], alpha=-0.5)
    ctx.add_output_variable(result)
    graph = ctx.make_model().graph
    assert list(graph.initializer) == [numpy_helper.from_array(weights, name) for name in reads]
    assert list(graph.node) == [
        helper.make_node("Sum", reads, [total], node),
        helper.make_node("LeakyRelu", [total], [result], "LeakyRelu", alpha=-0.5),
    ]


def test_a_long_graph_keeps_its_order_where_plain_and_other_nodes_mix():
    ctx, nodes, constants = OnnxContext(), [], []
    x = ctx.add_input_variable("x", np.int64, [])
    for step in range(1300):
        constants.append(ctx.add_initializer(step, "ç" if step == 700 else "c"))
        y = ctx.add_intermediate_variable("ÿ" if step == 600 else "y")
        nodes.append(
            helper.make_node("Add", [x, constants[-1]], [y], ctx.create_node("Add", [x, constants[-1]], y).name)
        )
        x = y
    ctx.add_output_variable(x)
    graph = ctx.make_model().graph
    assert list(graph.node) == nodes
    assert [(tensor.name, numpy_helper.to_array(tensor)) for tensor in graph.initializer] == list(
        zip(constants, range(1300), strict=True)
    )


@pytest.mark.parametrize("end", [-1, 0, *(2**bits + step for bits in (7, 14, 21, 28) for step in (-1, 0)), 2**63 - 1])
def test_long_lists_of_integers(end):
    ctx, values = OnnxContext(), [*(end >> shift for shift in range(64)), *range(100)]
    ctx.add_output_variable(ctx.create_node("Constant", [], "y", value_ints=np.array(values)).outputs[0])
    assert list(ctx.make_model().graph.node[0].attribute) == [helper.make_attribute("value_ints", values)]
