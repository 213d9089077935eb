import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import onnxctx
from agreement import run
from onnxctx import GraphError, OnnxContext


@pytest.fixture
def ctx():
    ctx = OnnxContext()
    ctx.add_input_variable("x", np.float32, [None, 2])
    return ctx


def checked(ctx):
    model = ctx.make_model()
    onnx.checker.check_model(model, full_check=True)
    return model


def test_a_taken_name_gets_a_suffix_and_rebinds_the_column(ctx):
    assert [ctx.add_intermediate_variable("x") for _ in range(3)] == ["x0", "x1", "x2"]
    assert ctx.get_variable_name("x") == "x2"
    assert ctx.add_initializer(1, "x") == "x3"
    assert ctx.get_variable_name("x") == "x2"


@given(st.lists(st.sampled_from(["a", "a0", "a1", "a00", "a10", "b", "é 1.x"]), max_size=40))
def test_names_are_unique(prefixes):
    ctx = OnnxContext()
    for take in (ctx.add_intermediate_variable, ctx.get_node_name):
        names = [take(prefix) for prefix in prefixes]
        assert len(set(names)) == len(names)
        assert all(name.startswith(prefix) for name, prefix in zip(names, prefixes, strict=True))


def test_columns(ctx):
    ctx.bind_column("alias", "x")
    assert (ctx.contains_column("alias"), ctx.try_get_variable_name("alias")) == (True, "x")
    ctx.remove_column("alias")
    assert (ctx.contains_column("alias"), ctx.try_get_variable_name("alias")) == (False, None)
    assert ctx.is_variable_defined("x")
    ctx.remove_column("x", remove_variable=True)
    assert not ctx.is_variable_defined("x")


def test_an_input_is_removed_only_while_nothing_reads_it(ctx):
    ctx.add_input_variable("unused", np.int64, [1])
    ctx.add_output_variable(ctx.create_node("Neg", "x", "y").outputs[0])
    ctx.remove_input_variable("unused")
    assert [info.name for info in checked(ctx).graph.input] == ["x"]
    with pytest.raises(GraphError, match="node 'Neg'"):
        ctx.remove_input_variable("x")


def test_a_removed_output_stays_in_the_graph(ctx):
    for name in ("y", "z"):
        ctx.add_output_variable(ctx.create_node("Neg", "x", name).outputs[0])
    ctx.remove_output_variable("y")
    graph = checked(ctx).graph
    assert ([info.name for info in graph.output], len(graph.node)) == (["z"], 2)


def test_shapes_are_inferred_after_late_attributes(ctx):
    node = ctx.create_node("Concat", ["x", "x"], ctx.add_intermediate_variable("y"))
    node.add_attribute("axis", 1)
    assert ctx.retrieve_shape_or_none("y") == [None, 4]
    assert ctx.retrieve_shape_or_none("nothing") is None


def test_a_late_attribute_updates_what_was_inferred(ctx):
    node = ctx.create_node("ArgMax", "x", "y", axis=1)
    ctx.create_node("Neg", "y", "z")
    assert ctx.retrieve_shape_or_none("z") == [None, 1]
    node.add_attribute("keepdims", False)
    assert ctx.retrieve_shape_or_none("z") == [None]


def test_equal_nodes_with_other_constants_get_their_own_shapes(ctx):
    shapes = [ctx.add_initializer(shape) for shape in ([-1, 1, 2], [-1, 2, 1])]
    outputs = [ctx.create_node("Reshape", ["x", shape], f"y{shape}").outputs[0] for shape in shapes]
    assert [ctx.retrieve_shape_or_none(name)[1:] for name in outputs] == [[1, 2], [2, 1]]


def test_the_header():
    options = {"producer_name": "p", "producer_version": "2", "domain": "d", "model_version": 7, "doc_string": "é"}
    model = OnnxContext("m", metadata={"k": "v"}, **options).make_model()
    assert {name: getattr(model, name) for name in options} == options
    assert (model.graph.name, [(e.key, e.value) for e in model.metadata_props]) == ("m", [("k", "v")])


@pytest.mark.parametrize(("opset", "ir"), [(9, 4), (11, 6), (13, 7), (18, 8), (20, 9), (21, 10), (23, 11)])
def test_the_lowest_ir_version_and_only_used_domains(opset, ir):
    ctx = OnnxContext(opset=opset)
    ctx.create_node("Neg", ctx.add_input_variable("x", np.float32, [1]), "y")
    ctx.add_output_variable("y")
    model = checked(ctx)
    assert (model.ir_version, [(o.domain, o.version) for o in model.opset_import]) == (ir, [("", opset)])


def test_domains_default_to_the_one_that_defines_the_operator(ctx):
    ctx.create_node("Binarizer", "x", "y", threshold=1)
    custom = ctx.create_node("Mine", "y", "z", domain="my.ops", doc_string="Does my thing.", level=3)
    ctx.add_output_variable("z", np.float32, [None, 2])
    model = checked(ctx)
    assert {o.domain: o.version for o in model.opset_import} == {"ai.onnx.ml": 5, "my.ops": 1}
    assert custom.doc_string == model.graph.node[1].doc_string == "Does my thing."


def test_an_input_with_a_default():
    ctx = OnnxContext()
    x, pads = ctx.add_input_variable("X", np.float32, [1, 2]), ctx.add_input_variable("Pads", np.int64, [4])
    ctx.add_initializer([0, 0, 1, 1], pads, make_unique_name=False)
    ctx.create_node("Pad", [x, pads], "Y", mode="constant")
    ctx.add_output_variable("Y", np.float32, [None, None])
    X = np.ones((1, 2), np.float32)
    assert run(checked(ctx), {"X": X})["Y"].shape == (2, 3)
    assert run(checked(ctx), {"X": X, "Pads": np.array([0, 0, 0, 2])})["Y"].shape == (1, 4)


def test_models_are_repeatable_and_independent(ctx):
    node = ctx.create_node("LeakyRelu", "x", "y")
    ctx.create_node("Neg", "x", "unused")
    ctx.add_output_variable("y", name="out")
    first = ctx.make_model()
    content = first.SerializeToString()
    assert ctx.make_model().SerializeToString() == content
    node.add_attribute("alpha", 1)
    assert ctx.make_model() != first
    assert first.SerializeToString() == content
    assert [n.op_type for n in first.graph.node] == ["LeakyRelu", "Neg", "Identity"]


def test_optional_inputs_and_outputs_can_be_skipped(ctx):
    ctx.create_node("Clip", ["x", "", ctx.add_initializer(1, dtype=np.float32)], "y")
    ctx.create_node("Dropout", "y", ["z", ""])
    ctx.add_output_variable("z")
    assert run(checked(ctx), {"x": np.array([[-5, 5]], np.float32)})["z"].tolist() == [[-5, 1]]


FAILED_CALLS = [
    (lambda c: c.create_node("Neg", "missing", "y"), "'missing', which is not defined"),
    (lambda c: c.create_node("Neg", "x", "x"), "already defined"),
    (lambda c: c.create_node("Neg", "x", "n"), "already defined"),
    (lambda c: c.create_node("Neg", "x", "y", name="first"), "another node has this name"),
    (lambda c: c.create_node("Neg", "x", []), "no output"),
    (lambda c: c.create_node("Split", "x", ["y", "y"]), "twice"),
    (lambda c: c.create_node("Nge", "x", "y"), "no operator 'Nge'"),
    (lambda c: c.create_node("Neg", [3], "y"), "variable names"),
    (lambda c: c.create_node("Elu", "x", "y", alhpa=1), "Did you mean 'alpha'"),
    (lambda c: c.create_node("TreeEnsembleRegressor", "x", "y"), "withdrawn"),
    (lambda c: c.create_node("Attention", "x", "y"), "opset=23"),
    (lambda c: c.add_input_variable("", np.float32, [1]), "non-empty"),
    (lambda c: c.add_input_variable("\ud800", np.float32, [1]), "surrogate"),
    (lambda c: c.add_input_variable("y", "datetime64[s]", [1]), "no element type"),
    (lambda c: c.add_input_variable("y", np.float32, [-1]), "not a dimension"),
    (lambda c: c.add_input_variable("y", np.float32, 3), "a shape is a list"),
    (lambda c: c.add_output_variable("missing"), "not a variable"),
    (lambda c: c.add_output_variable("n"), "already an output"),
    (lambda c: c.add_output_variable("n", name="x"), "taken"),
    (lambda c: c.add_initializer(1, "n", make_unique_name=False), "taken"),
    (lambda c: c.add_initializer([1], "x", make_unique_name=False), "given this default"),
    (lambda c: c.get_variable_name("missing"), "no column 'missing'"),
    (lambda c: c.bind_column("y", "missing"), "not a variable"),
    (lambda c: c.remove_column("x", remove_variable=True), "reads it"),
    (lambda c: c.check_opset_version(22, "Mine"), "Mine needs opset 22"),
    (lambda c: onnxctx.op.Add(onnxctx.Value(c, "x"), onnxctx.Value(c, "x"), axis=1), "no such attribute"),
]


@pytest.mark.parametrize(("call", "message"), FAILED_CALLS)
def test_a_failed_call_names_the_cause_and_changes_nothing(ctx, call, message):
    ctx.add_output_variable(ctx.create_node("Neg", "x", "n", name="first").outputs[0])
    before = ctx.make_model(), ctx.columns
    with pytest.raises(GraphError, match=message):
        call(ctx)
    assert (ctx.make_model(), ctx.columns) == before
    assert (ctx.add_intermediate_variable("y"), ctx.get_node_name("Elu")) == ("y", "Elu")


INVALID_MODELS = [
    (lambda c: c.create_node("Add", ["x", c.add_initializer(1.0)], "y", name="sum"), "node 'sum'"),
    (lambda c: c.create_node("Add", "x", "y"), "node 'Add'"),
    (lambda c: c.create_node("Concat", "x", "y"), "axis"),
    (lambda c: c.create_node("Neg", "x", c.add_intermediate_variable("y", np.int64)), "node 'Neg'.*declared as int64"),
    (lambda c: c.add_output_variable(c.create_node("Neg", "x", "y").outputs[0], shape=[1, 4]), "declared as"),
    (lambda c: c.add_output_variable(c.add_intermediate_variable("y")), "no node writes"),
    (lambda c: c.add_output_variable(c.create_node("F", "x", "y", domain="my").outputs[0]), "cannot be inferred"),
]


@pytest.mark.parametrize(("build", "message"), INVALID_MODELS)
def test_an_invalid_model_is_never_returned(ctx, build, message):
    build(ctx)
    with pytest.raises(GraphError, match=message):
        ctx.make_model()


@pytest.mark.parametrize(
    "options", [{"opset": 8}, {"opset": 99}, {"opset": "21"}, {"model_version": 1.0}, {"metadata": {"k": 1}}]
)
def test_bad_options(options):
    with pytest.raises(GraphError):
        OnnxContext(**options)


def test_a_large_attribute_stays_with_its_node_in_a_long_graph():
    ctx, table = OnnxContext(), np.arange(500, dtype=np.float32)
    last = ctx.add_input_variable("x", np.float32, [500])
    for _ in range(1100):
        last = ctx.create_node("Neg", last, ctx.add_intermediate_variable("v")).outputs[0]
    ctx.create_node("Constant", [], "table", value=table)
    ctx.add_output_variable(ctx.create_node("Add", [last, "table"], "y").outputs[0])
    with_attributes = [node for node in ctx.make_model().graph.node if node.attribute]
    assert [node.op_type for node in with_attributes] == ["Constant"]
    np.testing.assert_array_equal(ctx.evaluate("y", {"x": table}), 2 * table)
