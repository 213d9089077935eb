import copy
import inspect
import pickle
from html.parser import HTMLParser

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import parser
from scipy import sparse

from agreement import run
from onnxctx import GraphError, InputError, OnnxContext, OnnxCtxError, Value, op

F = np.float32
X = np.array([[1, -5, 2], [-3, 4, 9]], F)
NETWORK = """(float[N,3] x, float bias) => (float[N,3] y) {
    scale = Constant<value_float = 2.0>()
    scaled = Mul(x, scale)
    bent = LeakyRelu<alpha = 0.5>(scaled)
    y = Add(bent, bias)
}"""
BRANCHES = """(float[N,3] x, bool flag) => (float[N,3] y) <float two = {2}> {
    scaled = Mul(x, two)
    y = If(flag) <
        then_branch = yes () => (float[N,3] a) { a = Neg(scaled) },
        else_branch = no () => (float[N,3] b) { b = Mul(scaled, two) }
    >
}"""
TOP_K = "(float[N,3] x) => (float[N,2] y) <int64[1] k = {2}> { top, at = TopK(x, k) y = Neg(top) }"


def opened(text, opset=21):
    return OnnxContext.from_model(parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> net {text}'))


def started():
    ctx = OnnxContext()
    return ctx, Value(ctx, ctx.add_input_variable("x", F, ["N", 3]))


def answer(ctx, **inputs):
    model = ctx.make_model()
    onnx.checker.check_model(model, full_check=True)
    return next(iter(run(model, {name: np.asarray(value) for name, value in inputs.items()}).values())).tolist()


def formula(x=X, scale=2, alpha=0.5, bias=1):
    return (np.where(x > 0, 1, alpha) * x * scale + bias).tolist()


@pytest.fixture
def ctx():
    return opened(NETWORK)


def test_a_constant_node_is_read_set_made_an_input_and_frozen_again(ctx):
    assert (ctx.is_constant("scale"), ctx.get_initializer("scale"), ctx.get_initializer("scale").dtype) == (True, 2, F)
    ctx.set_initializer(Value(ctx, "scale"), 3)
    ctx.freeze_input("bias", 1)
    assert answer(ctx, x=X) == formula(scale=3)
    ctx.make_input("scale")
    assert (answer(ctx, x=X), answer(ctx, x=X, scale=F(7))) == (formula(scale=3), formula(scale=7))
    ctx.freeze_input("scale")
    assert [info.name for info in ctx.make_model().graph.input] == ["x"]
    assert answer(ctx, x=X) == formula(scale=3)


@pytest.mark.parametrize(
    ("attribute", "value", "dtype"),
    [("value_ints", [], np.int64), ("value_floats", [0.5], F), ("value_string", "é", object), ("value", 1.5, float)],
)
def test_every_form_of_constant_node(attribute, value, dtype):
    ctx = OnnxContext()
    ctx.create_node("Constant", [], "c", **{attribute: value})
    assert (ctx.get_initializer("c").tolist(), ctx.get_initializer("c").dtype) == (value, dtype)
    ctx.remove_variable("c")
    assert not list(ctx.nodes())


def test_attributes_are_read_and_changed(ctx):
    node = ctx.get_producer(Value(ctx, "bent"))
    assert (dict(node.attributes), node.reads, ctx.get_producer("x")) == ({"alpha": 0.5}, ("scaled",), None)
    node.set_attribute("alpha", 0.25)
    assert answer(ctx, x=X, bias=F(1)) == formula(alpha=0.25)
    with pytest.raises(TypeError):
        node.attributes["alpha"] = 1


def test_the_sign_of_a_zero_attribute_is_kept():
    ctx, x = started()
    nodes = [ctx.create_node("Elu", x, f"y{sign}", alpha=sign * 0.0) for sign in (1, -1)]
    assert [np.signbit(node.attributes["alpha"]) for node in nodes] == [False, True]


def test_op_shares_no_node_or_constant_that_has_changed():
    ctx, x = started()
    ctx.get_producer(op.LeakyRelu(x)).add_attribute("alpha", 0.5)
    ctx.set_initializer(ctx.get_producer(x * 2).inputs[1], 5)
    np.testing.assert_allclose(ctx.evaluate(op.LeakyRelu(x), {"x": -np.abs(X)}), -0.01 * np.abs(X), rtol=1e-6)
    assert ctx.evaluate(x * 2, {"x": X}).tolist() == (X * 2).tolist()


def test_a_step_goes_in_the_middle_and_an_output_keeps_its_name(ctx):
    ctx.replace_uses("scaled", np.abs(Value(ctx, "scaled")))
    ctx.replace_uses("y", Value(ctx, "y") / 4)
    assert [info.name for info in ctx.make_model().graph.output] == [ctx.get_variable_name("y")] == ["y"]
    assert answer(ctx, x=X, bias=F(1)) == (np.array(formula(np.abs(X))) / 4).tolist()


def test_an_input_is_replaced_by_a_step_of_another_width():
    ctx = opened("(float[N,3] x) => (float[N,3] y) { y = Neg(x) }")
    ctx.replace_uses("x", Value(ctx, ctx.add_input_variable("wide", F, ["N", 3]))[:, :2])
    ctx.remove_input_variable("x")
    assert (answer(ctx, wide=X), ctx.retrieve_shape_or_none("y")) == ((-X[:, :2]).tolist(), ["N", 2])


def test_edits_reach_into_subgraphs():
    ctx = opened(BRANCHES)
    assert set(ctx.get_producer("y").reads) == {"flag", "scaled", "two"}
    ctx.replace_uses("scaled", Value(ctx, "scaled") + 1)
    ctx.rename_variable("two", "factor")
    ctx.set_initializer("factor", 3)
    ctx.set_dimension("N", 2)
    assert [answer(ctx, x=X, flag=flag) for flag in (True, False)] == [(-3 * X - 1).tolist(), (9 * X + 3).tolist()]
    assert "dim_param" not in str(ctx.make_model())


def test_renaming_keeps_the_order_the_columns_and_the_slot_names(ctx):
    ctx.set_slot_names("x", ["a", "b", "c"])
    assert ctx.rename_variable("x", "features") == "features"
    ctx.rename_variable("y", "x")
    graph = ctx.make_model().graph
    assert [info.name for info in (*graph.input, *graph.output)] == ["features", "bias", "x"]
    assert (ctx.get_variable_name("features"), ctx.get_slot_names("features")) == ("features", ["a", "b", "c"])
    assert answer(ctx, features=X, bias=F(1)) == formula()


def test_declare_fixes_the_sizes_of_an_input():
    ctx = opened("(float[?,?] x) => (float[?,?] y) { y = Neg(x) }")
    ctx.declare("x", shape=[None, 3])
    assert ctx.retrieve_shape_or_none("y") == [None, 3]


def test_sizes_follow_a_constant_that_nothing_has_relied_on():
    ctx = opened(TOP_K)
    assert ctx.retrieve_shape_or_none("y") == ["N", 2]
    ctx.set_initializer("k", 1)
    assert (ctx.retrieve_shape_or_none("y"), answer(ctx, x=X)) == (["N", 1], [[-2], [-9]])
    ctx.make_input("k")
    assert ctx.retrieve_shape_or_none("y")[1] is None
    assert answer(ctx, x=X, k=[2]) == [[-2, -1], [-9, -4]]


@pytest.mark.parametrize(
    "edit",
    [
        lambda ctx: ctx.set_initializer("k", [3]),
        lambda ctx: ctx.make_input("k"),
        lambda ctx: ctx.replace_uses("k", ctx.add_initializer([3])),
        lambda ctx: ctx.replace_uses("top", "x"),
        lambda ctx: ctx.get_producer("top").set_attribute("axis", 0),
    ],
)
def test_a_size_that_later_code_has_read_cannot_change(edit):
    ctx = opened(TOP_K)
    y = Value(ctx, "y")
    mean = y.sum(axis=1) / y.shape[1]
    with pytest.raises(GraphError, match="written for the old shape"):
        edit(ctx)
    assert ctx.evaluate(mean, {"x": X}).tolist() == [-1.5, -6.5]


def test_a_size_from_a_constant_node_is_guarded_too():
    ctx = opened("(float[N,3] x) => (float[N,2] y) { k = Constant<value_ints = [2]>() y, at = TopK(x, k) }")
    op.Div(Value(ctx, "x"), ctx.retrieve_shape_or_none("y")[1])
    with pytest.raises(GraphError, match="written for the old shape"):
        ctx.make_input("k")


def test_a_size_inside_a_subgraph_cannot_change():
    ctx, x = started()
    k, bodies = (
        Value(ctx, ctx.add_initializer([2], "k")),
        {"then_branch": ctx.subgraph(), "else_branch": ctx.subgraph()},
    )
    for body in bodies.values():
        body.add_output_variable(op.TopK(x, k, ctx=body)[0])
    ctx.create_node("If", ctx.add_initializer(True), "y", **bodies)
    with pytest.raises(GraphError, match="inside the subgraph"):
        ctx.set_initializer(k, [3])
    with pytest.raises(GraphError, match="already uses"):
        body.add_output_variable(x)


def test_a_default_gives_a_rank_but_no_size():
    ctx, x = started()
    axes = ctx.add_initializer([0], ctx.add_input_variable("axes", np.int64, [1]), make_unique_name=False)
    assert op.Unsqueeze(x, Value(ctx, axes)).shape == (None, None, None)


REFUSED_EDITS = [
    (lambda c: c.rename_variable("x", "y"), "taken"),
    (lambda c: c.replace_uses("scaled", "missing"), "not a variable"),
    (lambda c: c.replace_uses("scaled", "y"), "nothing to replace"),
    (lambda c: c.replace_uses("scaled", "integers"), "not valid"),
    (lambda c: c.replace_uses("y", "integers"), "declared as float32"),
    (lambda c: c.freeze_input("bias", "text"), "cannot be stored"),
    (lambda c: c.freeze_input("bias"), "no default"),
    (lambda c: c.freeze_input("x", [1, 2]), "Cast or reshape"),
    (lambda c: c.freeze_input("scale", 1), "not an input"),
    (lambda c: c.make_input("x"), "not a constant"),
    (lambda c: c.set_initializer("scale", [1, 2]), "Cast or reshape"),
    (lambda c: c.set_dimension("M", 2), "no size is named 'M'"),
    (lambda c: c.get_producer("scale").set_attribute("value_int", 1), "not valid"),
    (lambda c: c.get_producer("integers").set_attribute("to", 999), "not valid"),
    (lambda c: c.declare("x", np.int64), "declared as int64"),
    (lambda c: c.function("F", domain=""), "domain of its own"),
    (lambda c: op.Add(Value(c, "x"), np.ones(3)), "not valid"),
    (lambda c: c.add_output_variable(started()[1]), "another context"),
]


@pytest.mark.parametrize(("edit", "message"), REFUSED_EDITS)
def test_a_refused_edit_names_the_cause_and_changes_nothing(ctx, edit, message):
    ctx.create_node("Cast", "x", "integers", to=np.int64)
    before = ctx.make_model(), ctx.columns, str(ctx)
    with pytest.raises(GraphError, match=message):
        edit(ctx)
    assert (ctx.make_model(), ctx.columns, str(ctx)) == before


NAMES = st.sampled_from(["x", "y", "k", "top", "at", "flag", "two", "scaled", "a", "new", "N"])
EDITS = st.one_of(
    st.tuples(st.sampled_from(["replace_uses", "rename_variable"]), NAMES, NAMES),
    st.tuples(st.sampled_from(["set_initializer", "freeze_input", "set_dimension"]), NAMES, st.integers(1, 3)),
    st.tuples(st.sampled_from(["make_input", "freeze_input", "remove_variable", "add_output_variable"]), NAMES),
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.sampled_from([BRANCHES, TOP_K]), st.lists(EDITS, min_size=4, max_size=20))
def test_any_edit_gives_a_valid_model_or_changes_nothing(text, edits):
    ctx = opened(text)
    for method, *arguments in edits:
        before = ctx.make_model()
        try:
            getattr(ctx, method)(*arguments)
        except GraphError:
            assert ctx.make_model() == before
        else:
            onnx.checker.check_model(ctx.make_model(), full_check=True)


GOOD_ARGUMENTS = {"dtype": F, "shape": [1], "op_type": "Neg", "outputs": "z", "value": 1, "minimum": 1, "size": 1}
GOOD_ARGUMENTS |= dict.fromkeys(["model", "model_or_path"], opened(TOP_K).make_model())
GOOD_ARGUMENTS |= {"domain": "my", "new": "bias", "names": ["a", "b", "c"], "prefix": "p"}
INTERNAL = {"create_typed_node", "roll_back"}
METHODS = [name for name, _ in inspect.getmembers(OnnxContext, inspect.isroutine) if name[0] != "_"]


@pytest.mark.parametrize("method", sorted(set(METHODS) - INTERNAL - {"save"}))
def test_a_wrong_argument_raises_one_of_our_errors(ctx, method):
    parameters = [p for p in inspect.signature(getattr(ctx, method)).parameters.values() if p.kind != p.VAR_KEYWORD]
    good = {p.name: GOOD_ARGUMENTS.get(p.name, "x") for p in parameters if p.default is p.empty}
    for parameter in parameters:
        if not isinstance(parameter.default, bool):
            for wrong in (None, 1.5, [[]], {1: 2}, object(), np.ones((2, 2))):
                try:
                    getattr(copy.deepcopy(ctx), method)(**good | {parameter.name: wrong})
                except Exception as error:
                    assert isinstance(error, OnnxCtxError), (parameter.name, wrong, error)


def test_a_copy_is_independent():
    ctx, x = started()
    for _ in range(1500):
        x = x + 1
    twin = copy.deepcopy(ctx)
    twin.set_initializer(twin.get_producer(x.name).inputs[1], 2)
    assert (Value(twin, x.name) * 2).name == (x * 2).name
    assert [own.evaluate(x.name, {"x": X})[0, 0] for own in (ctx, twin)] == [1501, 3001]


def test_functions_call_functions_and_hold_constants():
    ctx, x = started()
    for name in ("Inner", "Outer"):
        body = ctx.function(name, domain="local")
        a = Value(body, body.add_input_variable("x", F, ["rows", 3]))
        body.add_output_variable(a * 2 if name == "Inner" else op.Inner(a, domain="local") + X[0])
    y = op.Outer(x, domain="local")
    ctx.add_output_variable(y)
    assert (y.shape, answer(ctx, x=X)) == (("N", 3), (2 * X + X[0]).tolist())
    for call, message in [
        (lambda: op.Outer(x, x, domain="local"), "1 inputs"),
        (lambda: op.Outer(x.T, domain="local") + op.Outer(x[:, :2], domain="local"), "declared as"),
        (lambda: op.Outer(x, domain="local", alpha=1), "takes none"),
        (lambda: body.add_output_variable(a), "already uses"),
        (lambda: ctx.function("Outer", domain="local"), "already has"),
    ]:
        with pytest.raises(GraphError, match=message):
            call()


def test_evaluate_needs_only_what_the_variable_depends_on(ctx):
    ctx.create_node("Concat", "x", "unfinished")
    assert ctx.evaluate("scaled", {"x": X.tolist()}).tolist() == (2 * X).tolist()
    assert (ctx.evaluate("scale"), ctx.evaluate("bias", {"bias": 3})) == (2, 3)
    for inputs, message in [({"x": X}, "'bias', which was not given"), ({"z": X}, "'z' is not an input")]:
        with pytest.raises(InputError, match=message):
            ctx.evaluate("y", inputs)


def test_an_unfinished_graph_prints_and_its_names_stay_text():
    ctx = opened(BRANCHES)
    ctx.create_node("Concat", "x", "<script>\n")
    lines = str(ctx).splitlines()
    assert {"  scaled: float32['N', 3] = Mul(x, two)", "      a = Neg(scaled)"} <= set(lines)
    assert "  '<script>\\n' = Concat(x)" in lines
    tags, reader = [], HTMLParser()
    reader.handle_starttag = lambda tag, attributes: tags.append(tag)
    reader.feed(ctx._repr_html_())
    assert tags == ["details", "summary", "pre"]


def test_a_sparse_constant_stays_sparse():
    ctx, x = started()
    weights = sparse.coo_array(([1.0, 2.0, 3.0], ([2, 0, 2], [1, 0, 1])), shape=(3, 2))
    name = ctx.add_initializer(weights, "w", dtype=F)
    ctx.add_output_variable(x @ Value(ctx, name) + 1, name="y")
    ctx = OnnxContext.from_model(ctx.make_model())
    assert ctx.get_initializer("w").tolist() == weights.toarray().tolist()
    ctx.set_initializer("w", (2 * weights).astype(F))
    model = ctx.make_model()
    onnx.checker.check_model(model)
    assert [list(tensor.values.dims) for tensor in model.graph.sparse_initializer] == [[2]]
    assert run(model, {"x": X})["y"].tolist() == (2 * X @ weights.toarray() + 1).tolist()


@pytest.mark.parametrize(
    "iterable", [iter, tuple, lambda items: dict.fromkeys(items).keys(), lambda items: map(int, items)]
)
def test_any_iterable_is_a_constant_or_an_attribute(iterable):
    ctx, x = started()
    assert ctx.get_initializer(ctx.add_initializer(iterable([1, 0]) for _ in range(2))).tolist() == [[1, 0]] * 2
    for op_type, domain in (("Transpose", ""), ("Mine", "my")):
        node = ctx.create_node(op_type, iterable(()) if domain else [x], op_type, domain=domain, perm=iterable([1, 0]))
        assert node.attributes["perm"] == [1, 0]


def test_an_operator_that_only_onnxruntime_knows_survives_edits():
    norm = "SimplifiedLayerNormalization<axis = -1, epsilon = 0.0>(x, s)"
    branches = (
        f"then_branch = t () => (float[N,3] a) {{ a = {norm} }}, else_branch = e () => (float[N,3] b) {{ b = Neg(n) }}"
    )
    ctx = opened(
        f"(float[N,3] x, bool c) => (float[N,3] y) <float[3] s = {{1,1,1}}> {{ n = {norm} y = If(c) <{branches}> }}", 14
    )
    ctx.set_initializer("s", [2, 2, 2])
    expected = 2 * X / np.sqrt((X**2).mean(axis=1, keepdims=True))
    np.testing.assert_allclose(run(ctx.make_model(), {"x": X, "c": np.array(True)})["y"], expected, rtol=1e-6)
    with pytest.raises(GraphError, match="no operator"):
        opened("(float[1] x) => (float[1] y) { y = Nonsense(x) }")


@pytest.mark.parametrize("shape", [(2, 3), (3,)])
@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        ("Scaler", {"scale": [1], "offset": [0]}),
        ("Normalizer", {"norm": "L1"}),
        ("Imputer", {"imputed_value_floats": [0]}),
        ("LinearRegressor", {"coefficients": [1] * 6, "intercepts": [0, 0], "targets": 2}),
        ("LinearClassifier", {"coefficients": [1] * 3, "intercepts": [0], "classlabels_ints": [0, 1]}),
        ("LinearClassifier", {"coefficients": [1] * 9, "intercepts": [0] * 3, "classlabels_ints": [0, 1, 2]}),
        ("SVMRegressor", {"coefficients": [1] * 3, "rho": [0], "kernel_params": [0, 0, 0]}),
        ("FeatureVectorizer", {"inputdimensions": [3]}),
    ],
)
def test_ml_operators_have_the_types_that_onnxruntime_gives(op_type, attributes, shape):
    ctx = OnnxContext()
    results = getattr(op, op_type)(Value(ctx, ctx.add_input_variable("x", F, shape)), **attributes)
    for result in results if isinstance(results, tuple) else [results]:
        actual = ctx.evaluate(result, {"x": np.ones(shape)})
        assert (result.dtype, result.shape) == (actual.dtype, actual.shape)


def test_a_zipmap_output_can_be_named():
    ctx, x = started()
    ctx.add_output_variable(op.ZipMap(x, classlabels_strings=["a", "b", "c"]), name="shares")
    assert run(ctx.make_model(), {"x": X})["shares"][0] == {"a": 1, "b": -5, "c": 2}


def with_input():
    ctx = OnnxContext()
    return ctx, Value(ctx, ctx.add_input_variable("x", F, ["N"]))


@pytest.mark.parametrize("free", [lambda ctx, old: ctx.rename_variable(old, "new"), lambda ctx, _: ctx.roll_back(1)])
def test_an_old_value_never_stands_for_a_later_result(free):
    ctx, x = with_input()
    old = x + 1
    free(ctx, old)
    assert ctx.evaluate(x + 100, {"x": [1]}) == [101]
    with pytest.raises(GraphError, match="is not a variable"):
        ctx.add_output_variable(old)


def test_an_edit_is_not_rolled_back():
    ctx, x = with_input()
    ctx.add_output_variable((x + 1) * 2, name="y")
    checkpoint = ctx.checkpoint()
    ctx.replace_uses(x, -x)
    with pytest.raises(GraphError, match="edited after this checkpoint"):
        ctx.roll_back(checkpoint)
    assert run(ctx.make_model(), {"x": np.array([5], F)})["y"] == [-8]


def test_a_subgraph_that_no_node_uses_yet_follows_a_rename():
    ctx, _ = with_input()
    branches = {"then_branch": ctx.subgraph(), "else_branch": ctx.subgraph()}
    for body in branches.values():
        body.add_output_variable(Value(body, "x") + 1)
    ctx.rename_variable("x", "z")
    ctx.add_input_variable("x", F, ["N"])
    assert ctx.evaluate(op.If(np.True_, **branches), {"z": [1], "x": [100]}) == [2]


def test_a_context_survives_pickling():
    ctx, x = with_input()
    ctx.add_output_variable(op.LeakyRelu(x + 1, alpha=0.5), name="y")
    restored = pickle.loads(pickle.dumps(ctx))
    assert restored.make_model() == ctx.make_model()
    assert restored.evaluate(Value(restored, "y") * 2, {"x": [-3]}) == [-2]


def test_the_state_of_a_loop_has_the_type_that_its_body_gives_it():
    ctx, x = with_input()
    body = ctx.subgraph()
    kinds = [("step", np.int64, []), ("going", bool, []), ("power", F, ["N"]), ("total", np.int64, [])]
    step, going, power, total = (Value(body, body.add_input_variable(*kind)) for kind in kinds)
    for result in (going, power * 2, total + step):
        body.add_output_variable(result)
    power, total = op.Loop(4, True, x, 0, body=body)
    assert (power.shape, total.shape, total.dtype) == (("N",), (), np.int64)
    assert ctx.evaluate(total, {"x": [1]}) == 6


@pytest.mark.parametrize("items", [["a\0", ""], [b"\xff"], [np.uint64(2**63 + 1), 1]])
def test_a_constant_is_read_as_it_was_given(items):
    ctx = OnnxContext()
    assert ctx.get_initializer(ctx.add_initializer(items)).tolist() == items
