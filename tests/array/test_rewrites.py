"""Every rule leaves the answers as they are, and saves work."""

from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer

import onnxctx
from agreement import assert_exact, run
from array_agreement import check, model_of
from onnxctx import OnnxContext, UnsupportedError, Value, op
from onnxctx.array import affine, lookup, require_all
from onnxctx.array.checks import guarded
from onnxctx.array.columnwise import side_by_side
from onnxctx.array.linear import both_signs
from onnxctx.array.lookup import by_code, replace
from onnxctx.array.rewrites import RULES, adjacent_slices, concatenated_parts
from onnxctx.graph.walking import all_nodes

X = np.arange(-6, 6, dtype=np.float32).reshape(3, 4) * 1.5
WIDE = np.random.default_rng(0).choice([0.0, -1.5, 2.0, 7.0, np.nan, np.inf], (5, 70))
WORDS = ["a", "b", "c", "", "é"]


@contextmanager
def without(*names):
    with patch.dict(RULES, dict.fromkeys(names or RULES, False)):
        yield


def same_with_and_without_rules(function, x):
    got = run(model_of(function, x), {"x0": x})["y"]
    with without():
        np.testing.assert_array_equal(got, run(model_of(function, x), {"x0": x})["y"], strict=True)
    return got


bounds = st.none() | st.integers(-5, 5)
slices = st.builds("x[:, {}:{}:{}]".format, bounds, bounds, st.sampled_from([None, None, None, 2, -1]))
runs = st.lists(bounds, min_size=3, max_size=5).map(lambda b: [f"x[:, {b[i]}:{b[i + 1]}]" for i in range(len(b) - 1)])
steps = st.one_of(
    (st.lists(slices, min_size=1, max_size=3) | runs).map(lambda parts: f"np.hstack([{', '.join(parts)}, x[:, :1]])"),
    st.sampled_from(["float32", "float64", "int16", "int32", "int64", "bool"]).map("x.astype('{}')".format),
    st.sampled_from(["-(x * 1)", "-(-(x * 1))", "x.T.T", "(x.T * 2).T", "x[:, None][:, 0]"]),
    st.sampled_from(["x[:, :, None].transpose(1, 2, 0).transpose(2, 1, 0)[:, 0]", "x.reshape(-1, 1, 1)[:, 0]"]),
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(steps, min_size=1, max_size=4))
def test_numpy_code_gives_numpys_answer_with_rules_and_without(program):
    def function(x):
        for step in program:
            x = eval(step, {"np": np, "x": x})
        return x

    np.testing.assert_array_equal(same_with_and_without_rules(function, X), function(X), strict=True)


def columns_of(x):
    return [x[:, i : i + 1] for i in range(x.shape[1])]


column_steps = st.sampled_from(
    [
        *("np.where(np.isnan(c), i, c)", "abs(c) - i / 3", "np.floor(c / 2)", "c * (1 + 1e-10)", "np.maximum(c, 0)"),
        *("c + all[0]", "c - all[i - 1]", "((c > 1) & (c < i)).astype(float)", "-c if i < 35 else c * 2", "all[0] + i"),
    ]
)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(column_steps, min_size=1, max_size=3))
def test_a_loop_over_columns_gives_numpys_answer_as_a_matrix(program):
    def columns(x):
        own = columns_of(x)
        for step in program:
            own = [eval(step, {"np": np, "c": c, "i": i, "all": own}) for i, c in enumerate(own)]
        return own

    with np.errstate(all="ignore"):
        wanted = np.hstack(columns(WIDE))
    got = run(model_of(lambda x: side_by_side(columns(x)), WIDE), {"x0": WIDE})["y"]
    np.testing.assert_array_equal(got, wanted, strict=True)


words = st.sampled_from(WORDS)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.dictionaries(words, words), max_size=3), st.lists(words, max_size=4), st.sampled_from("fiO"))
def test_look_ups_give_the_same_answer_with_rules_and_without(replacements, keys, kind):
    table = {"f": np.arange(5) / 3, "i": np.arange(5) * 7, "O": np.array(WORDS, object)}[kind]

    def function(x):
        for pairs in replacements:
            x = replace(x, pairs)
        return by_code(table, lookup(x, keys, np.arange(len(keys)), 4))

    texts = WORDS
    for pairs in replacements:
        texts = [pairs.get(text, text) for text in texts]
    wanted = table[[keys.index(text) if text in keys else 4 for text in texts]]
    np.testing.assert_array_equal(same_with_and_without_rules(function, np.array(WORDS, object)), wanted)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [3, 20])
@pytest.mark.parametrize("bias", [0.0, 0.5])
def test_signs_in_the_weights(dtype, width, bias):
    x, weights = np.arange(2 * width, dtype=dtype).reshape(2, -1), np.arange(width, dtype=dtype)
    got = same_with_and_without_rules(lambda x: both_signs(affine(x, weights, bias)), x)
    np.testing.assert_array_equal(got, (x @ weights + bias)[:, None] * [-1, 1])


def test_joining_an_empty_slice_drops_no_column():
    check(lambda x: np.hstack([x[:, :3], x[:, 3:-2]]), X)


def test_flags_become_text_by_way_of_integers():
    assert run(model_of(lambda x: (x > 0).astype(int).astype(str), X), {"x0": X})["y"][:, 0].tolist() == ["0", "0", "1"]


def size(model):
    return len(list(all_nodes(model.graph.node)))


def nodes_of(function, x=X):
    return size(OnnxContext.from_model(model_of(function, x)).make_model(prune=True))


def joined_twice(x):
    inner = np.hstack([x, x * 2])
    return np.hstack([*(concatenated_parts(inner, 1) or [inner]), x])


def checked_for_gaps(x):
    require_all(~np.isnan(x), "a value is missing")
    return guarded(x.ctx, [x])[0]


def in_float32(classifier):
    """scikit-learn 1.8 fits in float64 whatever the rows are."""
    classifier.coef_, classifier.intercept_ = np.float32(classifier.coef_), np.float32(classifier.intercept_)
    return classifier


CLASSIFIER = in_float32(LogisticRegression().fit(X, [0, 1, 2]))
TEXT = np.array(WORDS, object)
SAVINGS = {
    "before_reshaping": lambda: nodes_of(lambda x: x[:, None].ravel()),
    "before_negating": lambda: nodes_of(lambda x: np.negative(-x) + 1),
    "before_inverting": lambda: nodes_of(checked_for_gaps),
    "concatenated_parts": lambda: nodes_of(joined_twice),
    "elementwise_call": lambda: nodes_of(lambda x: side_by_side([abs(own) for own in columns_of(x)]), WIDE),
    "adjacent_slices": lambda: nodes_of(lambda x: np.hstack([x[:, :1], x[:, 1:3]])),
    "linear_scores": lambda: nodes_of(lambda x: both_signs(affine(x, X[0], 1))),
    "looked_up_codes": lambda: nodes_of(lambda x: by_code(X[0], lookup(x, ["a"], [1], 0)), TEXT),
    "before_replacing": lambda: nodes_of(lambda x: lookup(replace(x, {"a": "b"}), ["b"], [1], 0), TEXT),
    "fuse_linear_classifiers": lambda: size(onnxctx.to_onnx(CLASSIFIER, X)),
}


@pytest.mark.parametrize("name", RULES)
def test_every_rule_saves_nodes(name):
    with without(name):
        plain = SAVINGS[name]()
    assert SAVINGS[name]() < plain


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("methods", [["predict", "predict_proba"], ["decision_function", "predict"]])
def test_a_classifier_is_fused_whoever_reads_its_scores(methods, classes, intercept):
    rows = np.random.default_rng(0).normal(size=(60, 4)).astype(np.float32)
    classifier = in_float32(LogisticRegression(fit_intercept=intercept).fit(rows, np.arange(60) % classes))
    model = onnxctx.to_onnx(classifier, rows, methods=methods, opset=13)
    assert "LinearClassifier" in [node.op_type for node in model.graph.node]
    np.testing.assert_array_equal(onnxctx.load(model).predict(-rows), classifier.predict(-rows))


def test_a_value_never_changes_and_knows_its_node():
    ctx = OnnxContext()
    x = Value(ctx, ctx.add_input_variable("x", np.float32, ["N", 4]))
    y = op.Relu(x)
    assert (x.node, y.node.op_type, y.node.inputs) == (None, "Relu", ("x",))
    with pytest.raises(AttributeError, match="never changes"):
        y.name = "x"


@pytest.mark.parametrize("edit", ["constant", "operand"])
def test_no_rule_looks_behind_a_node_after_an_edit(edit):
    def function(x):
        left, right = x[:, :1], x[:, 1:3]
        if edit == "operand":
            x.ctx.replace_uses(x, x * 2)
        else:
            x.ctx.set_initializer(right.node.inputs[2], [3])
        assert adjacent_slices([left, right], 1) is None
        return np.hstack([left, right])

    wanted = X[:, :3] * (2 if edit == "operand" else 1)
    np.testing.assert_array_equal(run(model_of(function, X), {"x0": X})["y"], wanted)


class Rates:
    rates_ = np.array([[0.5, 1.0], [2.0, 4.0], [8.0, 16.0]])
    options = {}  # noqa: RUF012

    def predict(self, X):
        return np.take(self.rates_, (np.asarray(X)[:, 0] > 0) * 2, axis=0)


@onnxctx.exports(Rates, "predict")
def _(model, x):
    return np.take(model.rates_, (x.dense()[:, 0] > 0) * 2, axis=0, **model.options)


def test_an_exporter_takes_from_a_fitted_table():
    assert_exact(Rates(), X, -X)
    clipping = Rates()
    clipping.options = {"mode": "clip"}
    with pytest.raises(UnsupportedError, match="neither out nor mode"):
        onnxctx.to_onnx(clipping, X)
    with pytest.raises(UnsupportedError, match=r"op\.Gather"):  # numpy is itself again after the export
        model_of(lambda x: np.take(Rates.rates_, x.astype(int)), X)


def test_the_built_in_exporters_leave_numpy_untouched():
    """So they would keep working if numpy renamed the private function that ``np.take`` goes through."""
    neighbours = KNeighborsClassifier(2).fit(X, [0, 1, 2])
    with patch("onnxctx.export.authors.take_accepting_values", side_effect=AssertionError):
        assert_exact(make_pipeline(QuantileTransformer(n_quantiles=3).fit(X), neighbours), X, X + 1)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(bounds, bounds, st.sampled_from([-1, -2]))
def test_backward_slices_of_rows_and_of_columns(start, stop, step):
    check(lambda x: x[start:stop:step, start:stop:step], X)
