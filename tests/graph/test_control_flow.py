import numpy as np
import onnx
import onnxruntime
import pytest

from agreement import run
from onnxctx import GraphError, OnnxContext, Value, op
from onnxctx.graph.records import MAX_NESTING
from onnxctx.graph.walking import all_graphs, defined_names


def result(ctx, **inputs):
    model = ctx.make_model()
    onnx.checker.check_model(model, full_check=True)
    names = [name for graph in all_graphs(model.graph) for name in defined_names(graph)]
    assert len(set(names)) == len(names)
    return [value.tolist() for value in run(model, {k: np.array(v) for k, v in inputs.items()}).values()]


def test_if_reads_outer_variables_and_columns():
    ctx = OnnxContext()
    flag, x = ctx.add_input_variable("flag", bool, []), ctx.add_input_variable("x", np.float64, [None])
    then, otherwise = ctx.subgraph("then"), ctx.subgraph("else")
    then.create_node("Neg", then.get_variable_name("x"), then.add_intermediate_variable("x"))
    then.add_output_variable(then.get_variable_name("x"))
    otherwise.add_output_variable(x)
    assert ctx.get_variable_name("x") == x
    ctx.create_node("If", flag, "y", then_branch=then).add_attribute("else_branch", otherwise)
    ctx.add_output_variable("y")
    assert [result(ctx, flag=flag, x=[2.0]) for flag in (True, False)] == [[[-2]], [[2]]]
    with pytest.raises(GraphError, match="reads it"):
        ctx.remove_variable(x)


def test_loop():
    ctx = OnnxContext()
    x = Value(ctx, ctx.add_input_variable("x", np.float64, [2]))
    body = ctx.subgraph()
    body.add_input_variable("step", np.int64, [])
    body.add_output_variable(body.add_input_variable("going", bool, []))
    body.add_output_variable((Value(body, body.add_input_variable("x", np.float64, [2])) * x).name)
    ctx.add_output_variable(op.Loop(np.int64(3), np.True_, x, body=body).name, shape=[2])
    assert result(ctx, x=[2.0, 3.0]) == [[16, 81]]


def test_scan():
    ctx = OnnxContext()
    x = ctx.add_input_variable("x", np.float64, [None, 2])
    body = ctx.subgraph()
    total, row = (Value(body, body.add_input_variable(name, np.float64, [2])) for name in ("total", "row"))
    for _ in range(2):
        body.add_output_variable((total + row).name)
    ctx.create_node("Scan", [ctx.add_initializer([0.0, 0.0]), x], ["last", "running"], body=body, num_scan_inputs=1)
    ctx.add_output_variable("running")
    assert result(ctx, x=[[1.0, 2.0], [3.0, 4.0]]) == [[[1, 2], [4, 6]]]


def nest(ctx, levels):
    if not levels:
        return ctx.create_node("Neg", "x", ctx.add_intermediate_variable("y")).outputs[0]
    then, otherwise = ctx.subgraph(), ctx.subgraph()
    then.add_output_variable(nest(then, levels - 1))
    otherwise.add_output_variable("x")
    y = ctx.add_intermediate_variable("y")
    return ctx.create_node("If", "flag", y, then_branch=then, else_branch=otherwise).outputs[0]


@pytest.mark.skipif(onnxruntime.__version__ < "1.32", reason="each level doubles its time to load")
def test_subgraphs_nest_up_to_the_limit():
    ctx = OnnxContext()
    ctx.add_input_variable("flag", bool, [])
    ctx.add_input_variable("x", np.float64, [1])
    ctx.add_output_variable(nest(ctx, MAX_NESTING))
    assert result(ctx, flag=True, x=[1.0]) == [[-1]]
    with pytest.raises(GraphError, match="nest at most 30"):
        nest(ctx, MAX_NESTING + 1)


def test_inner_variables_stay_inside():
    ctx = OnnxContext()
    body = ctx.subgraph()
    inner = body.add_input_variable("inner", np.float64, [1])
    for other in (ctx, ctx.subgraph()):
        with pytest.raises(GraphError, match="not defined"):
            other.create_node("Neg", inner, "y")
    with pytest.raises(GraphError, match="not a model"):
        body.make_model()


def test_a_subgraph_cannot_read_what_is_written_later():
    ctx = OnnxContext()
    node = ctx.create_node("If", ctx.add_input_variable("flag", bool, []), "y")
    ctx.create_node("Not", "flag", "later")
    body = ctx.subgraph()
    body.add_output_variable("later")
    with pytest.raises(GraphError, match="before any node writes it"):
        node.add_attribute("then_branch", body)
