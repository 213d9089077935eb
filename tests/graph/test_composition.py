import warnings

import numpy as np
import onnx
import pytest
from onnx import parser
from onnx.backend.test.case.node import collect_testcases
from sklearn.tree import DecisionTreeRegressor

from agreement import run
from onnxctx import GraphError, OnnxContext, Value, call, op, to_onnx
from onnxctx.graph.walking import all_nodes

RICH = """
<ir_version: 10, opset_import: ["" : 21, "local" : 1], producer_name: "other", metadata_props: ["k": "v"]>
net (double[B, 2] x, bool flag) => (double[B, 2] y) <double[2] w = {2, 3}> {
    scaled = local.Twice(x)
    y = If(flag) <
        then_branch = yes () => (double[B, 2] a) { a = Mul(scaled, w) },
        else_branch = no () => (double[B, 2] b) { b = Neg(scaled) }
    >
}
<domain: "local", opset_import: ["" : 21]>
Twice (a) => (b) { b = Add(a, a) }
"""
FEED = {"x": np.ones((1, 2)), "flag": np.array(True)}


def simple(opset, body, kind="float[N, 2, 2]", imports=""):
    header = f'<ir_version: 7, opset_import: ["" : {opset}{imports}]>'
    return parser.parse_model(f"{header} net ({kind} x) => ({kind} y) {{ {body} }}")


def outputs(ctx, feed):
    model = ctx.make_model()
    onnx.checker.check_model(model, full_check=True)
    return {name: value.tolist() for name, value in run(model, feed).items()}


def meaning(model):
    """All of a model but its node names and inferred types."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    for node in all_nodes(copy.graph.node):
        node.name, node.domain, node.doc_string = "", node.domain, node.doc_string
        for tensor in (attribute.t for attribute in node.attribute if attribute.HasField("t")):
            tensor.name = tensor.name
    for tensor in copy.graph.initializer:
        tensor.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor), tensor.name))
    graph, used = copy.graph, {node.domain for node in all_nodes(copy.graph.node)}
    opsets = {o.domain: o.version for o in copy.opset_import if o.domain in used}
    parts = (graph.node, graph.initializer, graph.input, copy.functions, copy.metadata_props)
    content = [[item.SerializeToString() for item in part] for part in parts]
    return content, opsets, [info.name for info in graph.output], copy.producer_name, graph.name


def test_every_operator_model_survives_opening():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    survived = 0
    for case in cases:
        try:
            onnx.checker.check_model(case.model, full_check=True)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
            continue
        rebuilt = OnnxContext.from_model(case.model).make_model()
        onnx.checker.check_model(rebuilt, full_check=True)
        assert meaning(rebuilt) == meaning(case.model), case.name
        survived += 1
    assert survived > 1000


def test_an_opened_model_keeps_everything_and_takes_more():
    model = parser.parse_model(RICH)
    ctx = OnnxContext.from_model(model)
    assert meaning(ctx.make_model()) == meaning(model)
    assert ctx.add_intermediate_variable("a") == "a0"
    ctx.add_output_variable((Value(ctx, ctx.get_variable_name("y")) > 5).name, name="high")
    assert outputs(ctx, FEED) == {"y": [[4, 6]], "high": [[False, True]]}
    assert model == parser.parse_model(RICH)


def test_external_data_is_read(tmp_path):
    model = parser.parse_model(RICH)
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.array([2.0, 3.0]), "w"))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0, location="weights")
    assert outputs(OnnxContext.from_model(tmp_path / "m.onnx"), FEED) == {"y": [[4, 6]]}
    with pytest.raises(GraphError, match="Pass the model's path"):
        OnnxContext.from_model(onnx.load(tmp_path / "m.onnx", load_external_data=False))


def test_unsorted_nodes_are_put_in_order():
    ctx = OnnxContext.from_model(simple(21, "y = Neg(t) t = Abs(x)", "float[1]"))
    assert outputs(ctx, {"x": np.float32([-2])}) == {"y": [-2]}
    with pytest.raises(GraphError, match="cycle"):
        OnnxContext.from_model(simple(21, "y = Neg(t) t = Abs(y)"))


def test_set_initializer():
    ctx = OnnxContext.from_model(parser.parse_model(RICH))
    ctx.set_initializer("w", [5, 1])
    for name, value, message in [
        ("w", np.ones(2, np.float32), "Cast or reshape"),
        ("w", [1.0], "Cast or reshape"),
        ("x", [1.0], "not a constant"),
    ]:
        with pytest.raises(GraphError, match=message):
            ctx.set_initializer(name, value)
    assert outputs(ctx, FEED) == {"y": [[10, 2]]}


def test_a_model_is_inlined_twice_under_fresh_names():
    ctx = OnnxContext()
    y, flag = ctx.add_input_variable("w", np.float64, ["N", 2]), ctx.add_input_variable("y", bool, [])
    (y,) = ctx.add_model(parser.parse_model(RICH), [y, flag])
    (y,) = ctx.add_model(parser.parse_model(RICH), {"flag": flag, "x": y})
    ctx.add_output_variable(y, name="out")
    assert outputs(ctx, {"w": FEED["x"], "y": FEED["flag"]}) == {"out": [[16, 36]]}


def test_an_older_opset_keeps_its_meaning():
    """Before opset 13, Softmax flattened the axes after the first."""
    ctx = OnnxContext()
    (y,) = ctx.add_model(simple(11, "y = Softmax(x)"), ctx.add_input_variable("x", np.float32, ["N", 2, 2]))
    ctx.add_output_variable(y, name="out")
    assert outputs(ctx, {"x": np.zeros((1, 2, 2), np.float32)}) == {"out": [[[0.25, 0.25], [0.25, 0.25]]]}


@pytest.mark.parametrize(
    ("model", "inputs", "message"),
    [
        (simple(21, "y = Neg(x)"), [], "takes the inputs"),
        (simple(21, "y = Neg(x)"), {"z": "x"}, "takes the inputs"),
        (simple(21, "y = Neg(x)"), ["missing"], "not defined"),
        (simple(21, "y = Neg(x)", "double[N, 2, 2]"), ["x"], "declared as float64"),
        (simple(21, "t = Neg(x) y = Not(t)"), ["x"], "net/Not"),
        (simple(24, "y = Swish(x)"), ["x"], "cannot be converted"),
    ],
)
def test_a_model_that_does_not_fit_changes_nothing(model, inputs, message):
    ctx = OnnxContext()
    ctx.add_output_variable(ctx.add_input_variable("x", np.float32, ["N", 2, 2]), name="out")
    before = ctx.make_model()
    with pytest.raises(GraphError, match=message):
        ctx.add_model(model, inputs)
    assert ctx.make_model() == before
    assert ctx.add_intermediate_variable("y") == "y"


@pytest.mark.parametrize("kind", ["Softmax", "LogSoftmax"])
def test_a_lower_opset_keeps_the_axis_of_a_softmax(kind):
    model, x = simple(21, f"y = {kind}<axis=1>(x)"), np.arange(8, dtype=np.float32).reshape(2, 2, 2) ** 0.5
    host = OnnxContext(opset=11)
    host.add_output_variable(host.add_model(model, host.add_input_variable("x", np.float32, ["N", 2, 2]))[0])
    for ctx in (host, OnnxContext.from_model(model, opset=11)):
        assert ctx.get_opset_version() == 11
        np.testing.assert_allclose(outputs(ctx, {"x": x})["y"], run(model, {"x": x})["y"], rtol=1e-6)


def test_opening_at_an_opset_converts_only_the_domains_that_it_names():
    model = simple(11, "y = ai.onnx.ml.Binarizer(x)", imports=', "ai.onnx.ml" : 1')
    for opset, versions in [(None, (11, 1)), (21, (21, 1)), ({"ai.onnx.ml": 4}, (11, 4))]:
        ctx = OnnxContext.from_model(model, opset=opset)
        assert (ctx.get_opset_version(), ctx.get_opset_version("ai.onnx.ml")) == versions
        assert outputs(ctx, {"x": np.float32([[[1, -1], [0, 2]]])}) == {"y": [[[1, 0], [0, 1]]]}
    with pytest.raises(GraphError, match="Gelu"):
        OnnxContext.from_model(simple(21, "y = Gelu(x)"), opset=13)
    with pytest.raises(GraphError, match="not available"):
        OnnxContext.from_model(model, opset=99)


def older_trees():
    """A stump as skl2onnx writes it: 1 up to the threshold 0.5, and 3 above it."""
    stump = """y = ai.onnx.ml.TreeEnsembleRegressor<n_targets=1, nodes_treeids=[0,0,0], nodes_nodeids=[0,1,2],
        nodes_featureids=[0,0,0], nodes_modes=["BRANCH_LEQ","LEAF","LEAF"], nodes_values=[0.5,0.0,0.0],
        nodes_truenodeids=[1,0,0], nodes_falsenodeids=[2,0,0],
        target_treeids=[0,0], target_nodeids=[1,2], target_ids=[0,0], target_weights=[1.0,3.0]>(x)"""
    return simple(17, stump, "float[N, 1]", ', "ai.onnx.ml" : 1')


def test_older_tree_operators_lower_the_opset_of_their_domain():
    ctx, rows = OnnxContext(), np.float32([[0], [1], [2], [3]])
    x = Value(ctx, ctx.add_input_variable("x", np.float32, ["N", 1]))
    (y,) = ctx.add_model(older_trees(), op.Binarizer(x, threshold=1))
    tree = DecisionTreeRegressor().fit(rows, [0, 10, 20, 30])
    ctx.add_output_variable(call(tree, "predict", Value(ctx, y)), name="out")
    assert ctx.get_opset_version("ai.onnx.ml") == 4
    assert outputs(ctx, {"x": rows}) == {"out": [10, 10, 30, 30]}


def test_older_and_newer_tree_operators_do_not_mix():
    rows = np.arange(200, dtype=np.float32)[:, None]
    tree = DecisionTreeRegressor().fit(rows, rows[:, 0])
    ctx = OnnxContext.from_model(to_onnx(tree, rows, verify=False))
    before = ctx.make_model()
    with pytest.raises(GraphError, match=r'no opset of ai.onnx.ml has both.*"ai.onnx.ml": 4'):
        ctx.add_model(older_trees(), "X")
    assert ctx.make_model() == before
    advised = OnnxContext.from_model(to_onnx(tree, rows, opset={"ai.onnx.ml": 4}))
    advised.add_output_variable(advised.add_model(older_trees(), "X")[0])
    assert outputs(advised, {"X": rows[:2]}) == {"predict": [0, 1], "y": [[1], [3]]}
