"""Pipelines, column transformers, scalers, imputers, encoders and linear models, on rows they have not seen."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from sklearn import linear_model
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline
from sklearn.preprocessing import (
    Binarizer,
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
)

import onnxctx
from agreement import assert_exact, operators, run

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def table(rows=200, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size (m²)": rng.normal(50, 10, rows),
            "age": np.where(rng.random(rows) < 0.2, np.nan, rng.integers(1, 90, rows)),
            "rooms": rng.integers(1, 6, rows),
            "lift": rng.random(rows) < 0.5,
            "町": rng.choice(
                np.array(["a", "b", "é", "rare", np.nan], dtype=object), rows, p=[0.4, 0.3, 0.18, 0.02, 0.1]
            ),
            "view": rng.choice(["None", "sea", "park"], rows),
        }
    )
    return X, X["size (m²)"] + 5 * X["rooms"] + 10 * (X["町"] == "a") + rng.normal(size=rows)


def exact(estimator, X, y=None, **options):
    cut = X.shape[0] * 3 // 4
    fitted = clone(estimator).fit(X[:cut].copy() if hasattr(X, "copy") else X[:cut], None if y is None else y[:cut])
    return assert_exact(fitted, X[:12], X[cut:], **options)


SCALERS = [
    *(StandardScaler(), StandardScaler(with_mean=False), StandardScaler(with_std=False), StandardScaler(copy=False)),
    *(RobustScaler(), RobustScaler(with_centering=False, unit_variance=True), RobustScaler(with_scaling=False)),
    *(MinMaxScaler(), MinMaxScaler((-1, 3), clip=True), MaxAbsScaler(), MaxAbsScaler(clip=True)),
]
NUMERIC = [
    *SCALERS,
    *(Normalizer(norm) for norm in ("l1", "l2", "max")),
    Binarizer(threshold=1),
    PCA(2),
    PCA(3, whiten=True),
]


def matrix(dtype):
    X = np.random.default_rng(0).normal(1, 3, (80, 4)).astype(dtype)
    X[-1] = 0
    return X


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("step", NUMERIC, ids=str)
def test_numeric_steps(step, dtype):
    X = matrix(dtype)
    exact(step, X)
    exact(make_pipeline(step, LogisticRegression()), X, X[:, 0] > X[:, 1])


@pytest.mark.parametrize("fitted_on", [np.float32, np.float64])
@pytest.mark.parametrize("given", [np.float32, np.float64])
@pytest.mark.parametrize("scaler", SCALERS, ids=str)
def test_scalers_give_the_same_bits(scaler, given, fitted_on):
    """A tree may follow, and then the last bit decides the branch."""
    scaler, X = clone(scaler).fit(matrix(fitted_on)), matrix(given) * 1.5
    np.testing.assert_array_equal(
        run(onnxctx.to_onnx(scaler, X), X)["transform"], scaler.transform(X.copy()), strict=True
    )


@pytest.mark.parametrize(
    "step", [StandardScaler(with_mean=False), MaxAbsScaler(), Normalizer(), Binarizer(), SimpleImputer()], ids=str
)
def test_sparse_samples(step):
    X = scipy.sparse.random_array((80, 6), density=0.4, random_state=0, format="csr")
    exact(make_pipeline(step, Ridge()), X, X.sum(axis=1))


@pytest.mark.parametrize("mean", [0, 1e2, 1e6, 1e9])
@pytest.mark.parametrize("scaler", [StandardScaler(), RobustScaler(), MinMaxScaler()], ids=str)
def test_folding_loses_no_digits_far_from_the_origin(scaler, mean):
    X = matrix(np.float64) + mean
    model = exact(make_pipeline(scaler, Ridge()), X, X[:, 0] - mean)
    assert (operators(model)[0] == "Gemm") == (mean < 1e3)


@pytest.mark.parametrize("strategy", ["mean", "median", "most_frequent", "constant", np.sum])
@pytest.mark.parametrize(("indicator", "keep"), list(itertools.product([False, True], repeat=2)))
@pytest.mark.parametrize("marker", [np.nan, -1])
def test_numeric_imputer(strategy, indicator, keep, marker):
    X = matrix(np.float64)
    X[::3, 0] = X[1::4, 2] = X[:60, 3] = marker
    exact(SimpleImputer(missing_values=marker, strategy=strategy, add_indicator=indicator, keep_empty_features=keep), X)


@pytest.mark.parametrize("features", ["all", "missing-only"])
def test_missing_indicator(features):
    exact(MissingIndicator(features=features), table()[0][["age", "rooms", "町"]])


def test_a_new_gap_fails_the_run_as_it_fails_the_indicator():
    X = np.array([[np.nan, 1], [2, 3]])
    runner = onnxctx.load(onnxctx.to_onnx(MissingIndicator().fit(X), X))
    with pytest.raises(onnxctx.InputError, match="had none at fitting"):
        runner.transform(X[:, ::-1])


CATEGORIES = ["age", "rooms", "lift", "町", "view"]


def with_unknowns(X):
    X = X[CATEGORIES].assign(age=X["age"] // 20)
    X.loc[190:, "町"], X.loc[195:, "rooms"], X.loc[185:188, "age"] = "new", 77, 0.5
    return X


@pytest.mark.parametrize("unknown", ["ignore", "infrequent_if_exist", "warn"])
@pytest.mark.parametrize("drop", [None, "first", "if_binary"])
@pytest.mark.parametrize("pooling", [{}, {"min_frequency": 20}, {"max_categories": 3}])
def test_one_hot_encoder(unknown, drop, pooling):
    X, y = table()
    encoder = OneHotEncoder(handle_unknown=unknown, drop=drop, **pooling)
    exact(encoder, with_unknowns(X))
    exact(make_pipeline(encoder.set_params(sparse_output=False), StandardScaler(), Ridge()), with_unknowns(X), y)


@pytest.mark.parametrize("options", [{}, {"min_frequency": 20}, {"encoded_missing_value": -2, "dtype": np.int32}])
def test_ordinal_encoder(options):
    X = table()[0]
    exact(OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, **options), with_unknowns(X))
    exact(OrdinalEncoder(**options), X[CATEGORIES[1:]])


@pytest.mark.parametrize("encoder", [OneHotEncoder(), OrdinalEncoder()], ids=str)
def test_an_unknown_category_fails_the_run_at_a_named_node(encoder):
    X, y = table()
    pipeline = Pipeline([("code", encoder), ("fit", Ridge())]).fit(X[["view"]], y)
    with pytest.raises(Exception, match="unknown category in column 'view'"):
        run(onnxctx.to_onnx(pipeline, X[["view"]]), pd.DataFrame({"view": ["wall"]}))


def preparation(**options):
    words = make_pipeline(
        SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    )
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    return ColumnTransformer([("n", numbers, ["size (m²)", "age", "rooms"]), ("w", words, ["町", "view"])], **options)


@pytest.mark.parametrize(
    "dtypes",
    [
        {},
        {"町": object, "view": object},
        {"町": "category", "view": "category", "rooms": "category"},
        {"age": "Int64", "rooms": "Int32", "lift": "boolean", "size (m²)": "Float64"},
        {"size (m²)": "float32", "age": "float32", "rooms": "int8"},
    ],
    ids=str,
)
def test_pandas_dtypes(dtypes):
    X, y = table()
    exact(make_pipeline(preparation(), LogisticRegression()), X.astype(dtypes), np.where(y > 70, "dear", "cheap"))


def test_polars():
    X, y = table()
    exact(
        make_pipeline(preparation(remainder="passthrough"), Ridge()),
        pl.from_pandas(X.drop(columns="町").assign(町=X["view"])),
        y,
    )
    exact(OneHotEncoder(handle_unknown="ignore"), pl.from_pandas(X[["町", "rooms"]]))


@pytest.mark.parametrize("transformer", [StandardScaler(), SimpleImputer(), Normalizer()], ids=str)
def test_polars_float32_is_read_in_the_transformers_own_precision(transformer):
    X = pl.DataFrame(np.random.default_rng(0).normal(2000, 1, (30, 2)).astype(np.float32))
    got = onnxctx.load(onnxctx.to_onnx(transformer.fit(X), X)).transform(X)
    np.testing.assert_allclose(got, transformer.transform(X), rtol=1e-6, strict=True)


def test_an_object_array_of_text_and_numbers():
    X, y = table()
    columns = make_column_transformer((StandardScaler(), [0, 2]), (OneHotEncoder(), [5]))
    pipeline = make_pipeline(columns, Ridge()).fit(X.to_numpy(), y)
    runner = onnxctx.load(onnxctx.to_onnx(pipeline, X.to_numpy()[:5]))
    np.testing.assert_allclose(runner.predict(X.to_numpy()), pipeline.predict(X.to_numpy()), rtol=1e-12)


@pytest.mark.parametrize("gap", [np.nan, None, pd.NA])
def test_every_gap_is_missing_except_a_spelling_that_is_a_category(gap):
    X, y = table()
    pipeline = make_pipeline(preparation(), Ridge()).fit(X, y)
    model = onnxctx.to_onnx(pipeline, X[X["view"] != "None"])
    test = X[:3].assign(町=[np.nan] * 3, view=["None", "sea", "None"]).astype({"町": object})
    inputs = {info.name: test[[info.name]].to_numpy() for info in model.graph.input}
    got = run(model, inputs | {"町": np.full((3, 1), gap, dtype=object)})["predict"]
    np.testing.assert_allclose(got, pipeline.predict(test), rtol=1e-12)


@given(st.sets(st.sampled_from(["nan", "None", "<NA>", "", "a\0b"]), min_size=1))
def test_the_metadata_names_a_safe_spelling(taken):
    X = pd.DataFrame({"c": np.array([*sorted(taken), "common", "common", np.nan] * 4, dtype=object)})
    pipeline = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder()).fit(X)
    model = assert_exact(pipeline, X[-2:], X)
    assert onnxctx.load(model).interface.missing_string not in taken


def test_none_as_the_only_gap():
    X = pd.DataFrame({"c": ["a", None, "b", "a"] * 5}, dtype=object)
    exact(OneHotEncoder(handle_unknown="ignore"), X)
    exact(make_pipeline(SimpleImputer(missing_values=None, strategy="constant"), OrdinalEncoder()), X)


def test_none_and_nan_as_different_categories_are_refused():
    X = pd.DataFrame({"c": ["a", None, np.nan]}, dtype=object)
    for estimator in (OneHotEncoder(), make_pipeline(SimpleImputer(strategy="constant"), OneHotEncoder())):
        with pytest.raises(onnxctx.UnsupportedError, match="None and NaN"):
            onnxctx.to_onnx(estimator.fit(X), X[:1], verify=False)


@pytest.mark.parametrize(
    "key",
    [
        ["rooms", "size (m²)"],
        [2, 0],
        [-4],
        slice(2, 4),
        slice("rooms", "lift"),
        [True, False, True, False, False, False],
        [],
        make_column_selector(dtype_include="int64"),
    ],
    ids=lambda key: type(key).__name__,
)
@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
def test_column_transformer_keys_weights_and_outputs(key, output):
    columns = ColumnTransformer(
        [("a", MinMaxScaler(), key), ("b", "passthrough", ["lift", "age"]), ("c", "drop", ["町"])],
        transformer_weights={"a": 0.5},
    )
    exact(columns.set_output(transform=output), table()[0])


@pytest.mark.parametrize("branch", [("none", "drop", ["age"]), ("none", MinMaxScaler(), [])])
def test_a_column_transformer_that_keeps_no_column(branch):
    exact(FeatureUnion([("empty", ColumnTransformer([branch])), ("same", "passthrough")]), table()[0][["lift", "age"]])


def test_nested_columns_and_unions():
    X, y = table()
    outer = ColumnTransformer([("inner", preparation(), slice("size (m²)", "view"))], remainder=MaxAbsScaler())
    union = FeatureUnion([("pca", PCA(2)), ("same", "passthrough"), ("no", "drop")], transformer_weights={"same": 2})
    exact(
        Pipeline([("outer", outer), ("skip", None), ("union", union), ("also", "passthrough"), ("fit", Ridge())]),
        X.assign(z=y),
        y,
    )


def test_only_the_columns_that_are_read_become_inputs():
    X, y = table()
    X["notes"] = [[1]] * len(X)
    model = exact(make_pipeline(preparation(), Ridge()), X, y)
    assert [info.name for info in model.graph.input] == ["size (m²)", "age", "rooms", "町", "view"]


def test_one_hot_columns_ahead_of_a_linear_model_are_never_built():
    X = pd.DataFrame({"c": np.arange(3000).astype(str)})
    model = exact(make_pipeline(OneHotEncoder(handle_unknown="ignore"), Ridge()), X, np.arange(3000.0))
    assert operators(model) == ["LabelEncoder", "Gemm", "Reshape"]
    assert max(np.prod(constant.dims) for constant in model.graph.initializer) == 1


def test_an_ill_conditioned_fit_is_not_refused():
    X, y = table()
    X = X[["view", "町"]]
    pipeline = make_pipeline(OneHotEncoder(sparse_output=False), LinearRegression()).fit(X, y)
    pipeline[-1].coef_[:3] += 1e11
    pipeline[-1].intercept_ -= 1e11
    np.testing.assert_allclose(run(onnxctx.to_onnx(pipeline, X), X)["predict"], pipeline.predict(X), atol=1e-3)


@pytest.mark.parametrize("labels", [[0, 1], [7, -3, 2], ["ß", "a", "c"], [True, False], [1.0, 4.0, 2.0]], ids=str)
@pytest.mark.parametrize(
    "classifier",
    [
        *(LogisticRegression(), linear_model.RidgeClassifier(), linear_model.Perceptron()),
        *(
            linear_model.SGDClassifier(loss, alpha=1, random_state=0)
            for loss in ("log_loss", "modified_huber", "hinge")
        ),
    ],
    ids=str,
)
def test_labels_keep_their_type(classifier, labels):
    X = matrix(np.float64)
    y = np.array(labels)[X[:, : len(labels)].argmax(axis=1)]
    answer = run(exact(classifier, X, y), X)["predict"]
    assert answer.dtype == (object if y.dtype.kind == "U" else y.dtype)


def test_several_targets_and_sparsified_weights():
    X = matrix(np.float64)
    exact(Ridge(), X, X[:, :2])
    exact(LinearRegression(), X, X[:, :1])
    exact(linear_model.RidgeClassifier(), X, (X[:, :3] > 1).astype(int))
    assert_exact(LogisticRegression().fit(X, X[:, 0] > 1).sparsify(), X[:5], X * 2)


@pytest.mark.parametrize("power", [0, 1, 1.5, 2, 3])
def test_generalised_linear_models(power):
    X = matrix(np.float64)
    exact(linear_model.TweedieRegressor(power=power), X, np.exp(X[:, 0] / 5))


def test_an_encoder_takes_infinity_among_objects():
    X = pd.DataFrame({"c": [1.5, 2.5] * 3}, dtype=object)
    assert_exact(OneHotEncoder(handle_unknown="ignore").fit(X), X, pd.DataFrame({"c": [2.5, np.inf]}, dtype=object))
