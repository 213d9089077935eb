"""``load()`` on models that were built or edited with the context."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeRegressor

from agreement import assert_same
from onnxctx import InputError, OnnxContext, Value, VerificationError, load, to_onnx, verify

X = pd.DataFrame({"a": np.arange(8) / 10, "b": np.arange(8.0) % 3})
y = np.arange(8.0)


def renamed(model, **names):
    ctx = OnnxContext.from_model(model)
    for old, new in names.items():
        ctx.rename_variable(old, new)
    return load(ctx.make_model())


@pytest.mark.parametrize(
    ("sample", "layout", "old", "rows"),
    [(X, "columns", "a", X.rename(columns={"a": "new"})), (X, "matrix", "X", X), (X.to_numpy(), "columns", "X", X)],
)
def test_a_renamed_input_takes_and_refuses_the_same_rows(sample, layout, old, rows):
    model = make_pipeline(StandardScaler(), DecisionTreeRegressor(random_state=0)).fit(sample, y)
    runner = renamed(to_onnx(model, sample, layout=layout), **{old: "new"})
    for own in (rows, rows.to_numpy()):
        assert_same(runner.predict(own), y)
    with pytest.raises(InputError, match="holds float32"):
        runner.predict(rows.astype(np.float32))


def test_a_renamed_input_still_takes_datetimes():
    days = pd.DataFrame({"t": pd.date_range("2031-01-01", periods=3, tz="Asia/Tokyo")})
    model = to_onnx(FunctionTransformer(lambda X: X["t"].dt.day.to_frame()).fit(days), days)
    assert renamed(model, t="when").transform({"when": days["t"]}).to_numpy().tolist() == [[1], [2], [3]]


def test_renamed_outputs_keep_their_meaning():
    text = pd.DataFrame({"t": ["a", None]}, dtype="str")
    model = to_onnx(FunctionTransformer().fit(text), text, batch_size=1, on_invalid="flag")
    answers = renamed(model, transform="same", valid="ok").run(text)
    assert answers["same"][0, 0] == "a"
    assert np.isnan(answers["same"][1, 0])
    assert answers["valid"].tolist() == [True, True]


def test_a_batch_is_not_split_after_replace_uses(tmp_path):
    model = Ridge().fit(X, y)
    ctx = OnnxContext.from_model(to_onnx(model, X))
    ctx.replace_uses("predict", Value(ctx, "predict") - Value(ctx, "predict").mean())
    ctx.save(tmp_path / "centred.onnx")
    assert_same(load(tmp_path / "centred.onnx", batch_rows=3).predict(X), model.predict(X) - y.mean())


@pytest.fixture
def scaled():
    ctx = OnnxContext()
    x, k = ctx.add_input_variable("x", np.int32, ["N"]), ctx.add_input_variable("k", np.int32, [])
    ctx.add_initializer(2, k, make_unique_name=False)
    ctx.add_output_variable(Value(ctx, x) * Value(ctx, k), name="y")
    return ctx


@pytest.mark.parametrize("value", [1.9, np.int64(2**32 + 2), "2", None])
def test_an_override_must_fit_its_input(scaled, value):
    runner = load(scaled.make_model())
    assert runner.y([1, 2], k=3.0).tolist() == [3, 6]
    with pytest.raises(InputError, match="parameter 'k'"):
        runner.y([1, 2], k=value)


def test_a_model_whose_inputs_all_have_values(scaled):
    scaled.freeze_input("x", [1, 2])
    assert load(scaled.make_model()).y({"k": 5}).tolist() == [5, 10]


def test_a_function_without_results_verifies_nothing(scaled):
    with pytest.raises(VerificationError, match="no result"):
        verify(scaled.make_model(), lambda x: {}, {"x": np.int32([1])})


@pytest.mark.parametrize("form", [pd.DataFrame, lambda columns: [{"a": 3, "w": 10}], lambda columns: columns])
def test_a_column_overrides_the_default_of_its_input(form):
    ctx = OnnxContext()
    a, w = (Value(ctx, ctx.add_input_variable(name, np.float64, ["N"])) for name in "aw")
    ctx.add_initializer([2], w, make_unique_name=False)
    ctx.add_output_variable(a * w, name="y")
    runner = load(ctx.make_model())
    assert runner.y(form({"a": [3], "w": [10]})).tolist() == [30]
    assert runner.y(pd.DataFrame({"a": [3]})).tolist() == runner.y({"a": 3}).tolist() == [6]


@pytest.mark.parametrize("rows", [X, X.to_numpy(), X.to_dict("list"), X.to_dict("records")])
def test_a_feature_with_a_default_is_still_read_from_the_rows(rows):
    model = Ridge().fit(X, y)
    ctx = OnnxContext.from_model(to_onnx(model, X))
    ctx.add_initializer([[7.0]], "a", make_unique_name=False)
    runner = load(ctx.make_model(), batch_rows=3)
    assert_same(runner.predict(rows), model.predict(X))
    assert_same(runner.predict({"b": 1.0}), model.predict(pd.DataFrame({"a": [7.0], "b": [1.0]})))


def test_rows_that_could_mean_two_things_are_refused():
    ctx = OnnxContext()
    a, b = (Value(ctx, ctx.add_input_variable(name, np.float64, ["N"])) for name in "ab")
    ctx.add_output_variable((a - b) * Value(ctx, ctx.add_initializer(2.0, "gain")), name="y")
    ctx.make_input("gain")
    runner = load(ctx.make_model())
    with pytest.raises(InputError, match="could be rows or inputs"):
        runner.y((np.array([5.0, 6.0]), np.array([1.0, 2.0])))
    with pytest.raises(InputError, match="one 'gain' for all rows"):
        runner.y(X.assign(gain=3.0))


def test_a_new_output_is_not_taken_for_the_removed_one_of_its_name():
    ctx = OnnxContext.from_model(to_onnx(Ridge().fit(X, y), X))
    ctx.remove_output_variable("predict")
    old = Value(ctx, ctx.rename_variable("predict", "old"))
    ctx.add_output_variable(old - old.mean(), name="predict")
    answers = Ridge().fit(X, y).predict(X)
    assert_same(load(ctx.make_model(), batch_rows=3).predict(X), answers - answers.mean())
