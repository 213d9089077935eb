"""``target="portable"`` in onnxruntime. tests/elsewhere runs the same models in OpenVINO and tract."""

import numpy as np
import onnx
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnxruntime.quantization import quantize_dynamic
from sklearn import preprocessing as prep
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import onnxctx
from agreement import session_of
from onnxctx import InputError, OnnxContext, UnsupportedError, Value, VerificationError
from onnxctx.array import branch, lookup, loop, require_all
from onnxctx.array.checks import diverted
from onnxctx.cli.inspection import facts_of, lines_of
from onnxctx.portable.requirements import first_obstacle
from portable_models import COUNTS, MODELS, SINGLE, THREE, VALUE, WIDE, assert_answers, exported, feeds

NOISY = np.random.default_rng(1).normal(size=WIDE.shape)
TEXTS = pd.DataFrame({"size": SINGLE[:, 0], "town": np.array(["a", "b", "c"])[THREE]})


def run(model, rows):
    names = (info.name for info in model.graph.input)
    return session_of(model).run(None, dict(zip(names, feeds(model, rows), strict=True)))


def portable_input(dtype, width):
    ctx = OnnxContext(target="portable")
    return Value(ctx, ctx.add_input_variable("x", dtype, ["N", width]))


@pytest.mark.parametrize("name", MODELS)
def test_the_model_is_portable_and_agrees(name):
    estimator, model, rows = exported(name)
    assert first_obstacle(model) is None
    assert_answers(estimator, model, run(model, rows), rows)


@pytest.mark.parametrize("name", MODELS)
def test_no_comparison_is_one_that_openvino_makes_true_for_nan(name):
    assert not {"Greater", "GreaterOrEqual"} & {node.op_type for node in exported(name)[1].graph.node}


@pytest.mark.parametrize("name", ["data frame", "neighbours imputer", "traced functions", "scaled forest"])
def test_a_fixed_batch_makes_every_shape_static(name):
    estimator, model, rows = exported(name, batch_size=8)
    graph = onnx.shape_inference.infer_shapes(model).graph
    shapes = {info.name: info.type.tensor_type for info in (*graph.value_info, *graph.output)}
    for tensor in (shapes[output] for node in graph.node for output in node.output):
        assert tensor.HasField("shape")
        assert all(dim.HasField("dim_value") for dim in tensor.shape.dim)
    assert_answers(estimator, model, run(model, rows[:8]), rows[:8])


def test_load_gives_text_labels_and_flags_rows():
    estimator, model, rows = exported("text labels")
    runner = onnxctx.load(model)
    np.testing.assert_array_equal(runner.predict(rows), estimator.predict(rows))
    assert runner.run(np.array([[np.nan, 0, 0, 0], [0, 0, 0, 0]], np.float32))["valid"].tolist() == [False, True]


@pytest.mark.parametrize("name", ["neighbours", "traced functions", "tree"])
def test_no_rows(name):
    _, model, rows = exported(name)
    assert all(len(answer) == 0 for answer in onnxctx.load(model).run(rows[:0]).values())


def test_verify_tells_a_portable_model_from_another_estimator():
    estimator, model, rows = exported("text labels")
    assert onnxctx.verify(model, estimator, rows).largest_error < 1e-5
    with pytest.raises(VerificationError, match="differs"):
        onnxctx.verify(model, LogisticRegression(C=0.01).fit(rows, estimator.predict(rows)), rows)


def test_integer_products_past_the_exact_range_are_flagged():
    _, model, _ = exported("traced integers")
    assert run(model, np.array([[4000, 1, 4000, 1], [70_000, 1, 70_000, 1]]))[-1].tolist() == [True, False]


REFUSALS = {
    "text": (make_pipeline(prep.OneHotEncoder(), Ridge()), TEXTS, "'town' holds text"),
    "times": (prep.FunctionTransformer(lambda X: X), pd.DataFrame({"on": COUNTS[:, 0].astype("M8[s]")}), "holds times"),
    "lost digits": (make_pipeline(prep.StandardScaler(), Ridge()), NOISY + 1e6, "^standardscaler > StandardScaler: "),
    "float64 before a tree": (
        make_pipeline(PCA(2), DecisionTreeClassifier()),
        WIDE,
        "^decisiontree.*pca > PCA computes",
    ),
    "rounding moves a row": (
        prep.KBinsDiscretizer(12, quantile_method="averaged_inverted_cdf"),
        NOISY,
        "^KBinsDiscretizer: .*input_dtype=np.float32",
    ),
    "tied neighbours": (KNeighborsClassifier(), COUNTS % 3, "^KNeighborsClassifier: .*on a tie"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_a_refusal_names_the_step_and_says_what_to_do(name):
    estimator, X, message = REFUSALS[name]
    with pytest.raises(UnsupportedError, match=f'{message}.*eave out target="portable"'):
        onnxctx.to_onnx(estimator.fit(X, THREE), X, target="portable")


def test_the_advice_of_the_refusals_works():
    binner = prep.KBinsDiscretizer(12).fit(NOISY)
    assert first_obstacle(onnxctx.to_onnx(binner, NOISY, target="portable", input_dtype=np.float32)) is None
    widening = prep.FunctionTransformer(lambda X: X.astype(float) ** 2)
    pipeline = make_pipeline(PCA(2), widening, DecisionTreeClassifier(max_depth=2)).fit(SINGLE, THREE)
    assert first_obstacle(onnxctx.to_onnx(pipeline, SINGLE, target="portable")) is None


def test_text_that_no_step_reads_is_no_input():
    pipeline = make_pipeline(make_column_transformer(("passthrough", ["size"])), Ridge()).fit(TEXTS, VALUE)
    assert [info.name for info in onnxctx.to_onnx(pipeline, TEXTS, target="portable").graph.input] == ["size"]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"target": "tiny"}, "target must be"), ({"opset": 21}, "opset 13 to 18"), ({"input_dtype": float}, "float32")],
)
def test_bad_options(options, message):
    with pytest.raises((InputError, onnxctx.GraphError), match=message):
        onnxctx.to_onnx(Ridge().fit(WIDE, VALUE), WIDE, **{"target": "portable", **options})


def test_quantisation_at_least_halves_a_network(tmp_path):
    network = MLPClassifier((128, 128), max_iter=10, random_state=0).fit(WIDE, THREE)
    onnxctx.save(onnxctx.to_onnx(network, WIDE, target="portable"), whole := tmp_path / "whole.onnx")
    quantize_dynamic(whole, small := tmp_path / "small.onnx", reduce_range=True)  # some processors overflow otherwise
    assert small.stat().st_size < whole.stat().st_size / 2
    np.testing.assert_allclose(onnxctx.load(small).predict_proba(WIDE), network.predict_proba(WIDE), atol=0.05)


def test_inspect_names_the_step_that_is_not_portable(tmp_path):
    pipeline = make_pipeline(prep.StandardScaler(), DecisionTreeClassifier(max_depth=8)).fit(SINGLE, THREE)
    lines = {}
    for target in ("onnxruntime", "portable"):
        onnxctx.save(onnxctx.to_onnx(pipeline, SINGLE, target=target), tmp_path / "m.onnx")
        lines[target] = next(line for line in lines_of(facts_of(tmp_path / "m.onnx")) if line.startswith("Portable"))
    assert lines["portable"] == "Portable: yes"
    assert lines["onnxruntime"].startswith("Portable: no (decisiontreeclassifier > DecisionTreeClassifier: ")


NUMBERS = st.floats(-1e6, 1e6).filter(lambda number: abs(number) > 1e-6)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(NUMBERS, NUMBERS, NUMBERS, st.sampled_from([np.less, np.less_equal, np.greater, np.greater_equal]))
def test_a_comparison_after_scaling_is_numpys_in_float64(offset, divisor, edge, compare):
    def formula(x):
        return compare((x.astype(float) - offset) / divisor, (float(np.float32(edge)) - offset) / divisor)

    rows = (np.float32(edge).view(np.int32) + np.arange(-4, 5, dtype=np.int32)).view(np.float32)[:, None]
    result = formula(x := portable_input(np.float32, 1))
    assert all(x.ctx.retrieve_dtype(name) == np.float32 for name in result.node.inputs)
    np.testing.assert_array_equal(x.ctx.evaluate(result, {"x": rows}), formula(rows))


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*range(-5, 6), np.nan, np.inf]), max_size=10))
def test_a_look_up_finds_the_first_equal_key(keys):
    rows = np.array([*range(-6, 7), 0.5, np.nan, np.inf, -np.inf], np.float32)[:, None]
    result = lookup(x := portable_input(np.float32, 1), np.array(keys, float), np.arange(len(keys)), -1)
    wanted = [next((i for i, k in enumerate(keys) if k == v or (k != k and v != v)), -1) for v in rows[:, 0]]
    assert x.ctx.evaluate(result, {"x": rows}).ravel().tolist() == wanted


def test_a_written_out_loop_stops_and_has_a_limit():
    x = portable_input(np.float32, 1)
    (doubled,) = loop(9, [x], lambda _, now: ((2 * now < 10).all(), [2 * now]))
    assert x.ctx.evaluate(doubled, {"x": [[1]]}).item() == 16
    with pytest.raises(UnsupportedError, match="100,000 steps"):
        loop(100_000, [x], lambda _, now: (True, [2 * now]))


def test_a_check_counts_only_in_the_branch_that_is_taken():
    def root(x):
        require_all(x >= 0, "negative")
        return np.sqrt(x)

    x = portable_input(np.float32, 1)
    with diverted(x.ctx) as failures:
        result = branch(x.sum() > 0, root, np.negative, x)
    assert x.ctx.evaluate(result, {"x": [[-4], [1]]}).ravel().tolist() == [4, -1]
    assert not x.ctx.evaluate(failures[0][0], {"x": [[-4], [1]]}).any()
    assert x.ctx.evaluate(failures[0][0], {"x": [[-4], [9]]}).ravel().tolist() == [True, False]


@pytest.mark.parametrize(("width", "axis"), [(4097, 1), (3, 0)])
def test_ranks_that_cannot_be_kept_stable_are_refused(width, axis):
    with pytest.raises(UnsupportedError, match="ranks at most 4,096 columns"):
        np.argsort(portable_input(np.float32, width), axis=axis)
