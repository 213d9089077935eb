"""Polynomials, splines, powers, quantiles, bins, isotonic curves, and the encoders of targets."""

import platform

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    KBinsDiscretizer,
    KernelCenterer,
    LabelBinarizer,
    LabelEncoder,
    MultiLabelBinarizer,
    OneHotEncoder,
    PolynomialFeatures,
    PowerTransformer,
    QuantileTransformer,
    SplineTransformer,
    StandardScaler,
    TargetEncoder,
)

import onnxctx
from agreement import assert_exact, operators, run
from onnxctx_adapters.versions import at_least
from sklearn_adapters.fitting import FORMS, LABELS, TRAINING_ROWS, exact, flags, labels, numbers, targets, widest

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning", "ignore::FutureWarning")


def awkward(dtype="float64"):
    """Columns that are smooth, full of ties, constant and far from 0. The test rows pass both ends of the others."""
    X = numbers(columns=4) - 1
    X[:, 1], X[:, 2], X[:, 3] = np.maximum(X[:, 1].round(), 0), 3, X[:, 3] + 1000
    seen = X[:TRAINING_ROWS]
    X[-6:] = [seen.min(0), seen.max(0), seen.min(0) - 2.5, seen.max(0) + 2.5, np.median(seen, 0), seen[0]]
    return X.astype(dtype)


def with_gaps(X):
    return np.where(np.random.default_rng(2).random(X.shape) < 0.1, np.nan, X)


@given(
    st.integers(0, 4), st.integers(0, 2), st.booleans(), st.integers(1, 4), st.sampled_from(FORMS), st.integers(1, 3)
)
def test_polynomials(low, more, distinct, columns, form, outputs):
    X = numbers(form, columns)
    bias = low % 2 == 0 or low > columns
    features = PolynomialFeatures((low, low + more), interaction_only=distinct, include_bias=bias)
    exact(features, X, verify=False)
    exact(make_pipeline(features, Ridge(1e3)), X, targets(X, outputs), verify=False)


@pytest.mark.parametrize("last", [Ridge(), LogisticRegression(max_iter=9)], ids=["one output", "three"])
def test_a_linear_model_never_builds_the_products(last):
    X = numbers(columns=12)
    model = make_pipeline(PolynomialFeatures(), StandardScaler(), last)
    assert widest(exact(model, X, targets(X) if isinstance(last, Ridge) else labels(X, 3))) <= 3 * 12


def test_products_of_categories():
    X = numbers("int64", 2) % 4
    exact(make_pipeline(OneHotEncoder(), PolynomialFeatures(interaction_only=True), Ridge()), X, targets(X))


@pytest.mark.parametrize("extrapolation", ["constant", "linear", "continue", "periodic"])
@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("float64", {}),
        ("float32", {"degree": 2, "include_bias": False}),
        ("int64", {"degree": 1, "knots": "quantile"}),
        ("float64", {"degree": 0}),
        ("float64", {"degree": 4, "knots": "quantile", "sparse_output": True, "include_bias": False}),
    ],
)
def test_splines(extrapolation, dtype, options):
    sparse = options == {"degree": 0} and extrapolation == "constant"  # the only way that scikit-learn can do it
    exact(SplineTransformer(extrapolation=extrapolation, **{"sparse_output": sparse, **options}), awkward(dtype))


@pytest.mark.parametrize("extrapolation", ["constant", "linear", "continue", "periodic"])
def test_splines_with_gaps(extrapolation):
    exact(SplineTransformer(extrapolation=extrapolation, handle_missing="zeros"), with_gaps(numbers()))


@pytest.mark.parametrize(("dtype", "outputs"), [("float64", 1), ("float32", 2), ("float64", 9)])
def test_a_linear_model_sums_splines_beforehand(dtype, outputs):
    X, splines = numbers(dtype), SplineTransformer(extrapolation="linear", handle_missing="zeros", include_bias=False)
    model = exact(make_pipeline(splines, StandardScaler(), Ridge()), with_gaps(X), targets(X, outputs))
    assert ("ScatterElements" in operators(model)) == (outputs == 9)


def test_splines_that_read_other_rows_are_refused():
    X = with_gaps(numbers())
    splines = SplineTransformer(extrapolation="continue", handle_missing="zeros", sparse_output=True).fit(X)
    if at_least(sklearn, 1, 10):  # where they no longer do
        assert_exact(splines, X, X)
    else:
        with pytest.raises(onnxctx.UnsupportedError, match="sparse_output=False"):
            onnxctx.to_onnx(splines, X)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("method", ["yeo-johnson", "box-cox"])
def test_powers(method, standardize, dtype):
    X = with_gaps(numbers(dtype) - (method == "yeo-johnson") * 2)
    exact(PowerTransformer(method, standardize=standardize), X, methods=["transform", "inverse_transform"])


def test_powers_that_are_logarithms():
    X = numbers(columns=3) - 2
    transformer = PowerTransformer(standardize=False).fit(X)
    transformer.lambdas_ = np.array([0.0, 2.0, 1.0])
    assert_exact(transformer, X[:9], X, methods=["transform", "inverse_transform"])


@pytest.mark.parametrize("distribution", ["uniform", "normal"])
@pytest.mark.parametrize("form", FORMS)
def test_quantiles(form, distribution):
    X = numbers(form) if form == "sparse" else with_gaps(awkward(form))
    transformer = QuantileTransformer(n_quantiles=30, output_distribution=distribution)
    exact(transformer, X, methods=["transform", "inverse_transform"])


@pytest.mark.parametrize(
    "transformer",
    [PowerTransformer(), PowerTransformer("box-cox"), QuantileTransformer(output_distribution="normal")],
    ids=str,
)
def test_transformed_targets(transformer):
    X = numbers()
    exact(TransformedTargetRegressor(Ridge(), transformer=transformer), X, np.exp(targets(X) / 5))


@pytest.mark.parametrize("strategy", ["uniform", "quantile", "kmeans"])
@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("float64", {"n_bins": [2, 9, 3, 20]}),
        ("float32", {"encode": "ordinal"}),
        ("int64", {"encode": "onehot-dense"}),
        ("float64", {"dtype": np.float32}),
    ],
)
def test_bins(strategy, dtype, options):
    exact(KBinsDiscretizer(strategy=strategy, random_state=0, **options), awkward(dtype))


def test_a_linear_model_looks_up_its_bins():
    X = numbers()
    assert widest(exact(make_pipeline(KBinsDiscretizer(20), Ridge()), X, targets(X))) <= 5


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("column", range(4))
@pytest.mark.parametrize("model", [IsotonicRegression(), IsotonicRegression(increasing=False, out_of_bounds="clip")])
def test_isotonic_curves(model, column, dtype):
    x = awkward(dtype)[:, column]
    exact(model, x if column % 2 else x[:, None], (x + targets(numbers()) / 9) * (1 if model.increasing else -1))


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (IsotonicRegression(out_of_bounds="raise"), "outside the range"),
        (SplineTransformer(extrapolation="error"), "outside the splines"),
        (PowerTransformer("box-cox"), "positive values"),
    ],
)
def test_values_that_the_estimator_rejects_fail_the_run(step, cause):
    X = numbers(columns=1)
    model = assert_exact(step.fit(X, targets(X)), X[:9], X)
    with pytest.raises(Exception, match=cause):
        run(model, np.array([[1.0], [0.0]]))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_kernel_centring(dtype):
    X = numbers(dtype)
    exact(KernelCenterer(), X @ X[:TRAINING_ROWS].T)


@pytest.mark.parametrize("classes", [None, 2, 4])
def test_target_encoder(classes):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"word": rng.choice(np.array(["a", "é", np.nan], object), 130), "count": rng.integers(0, 4, 130)})
    X.loc[120] = ["new", 9]
    exact(TargetEncoder(), X, labels(numbers(), classes) if classes else targets(numbers()))


@pytest.mark.parametrize("classes", [LABELS[:1], LABELS[:2], LABELS, np.array([7, -2, 3]), np.array([True, False])])
@pytest.mark.parametrize(
    "encoder",
    [LabelEncoder(), LabelBinarizer(neg_label=-2, pos_label=0), LabelBinarizer(pos_label=3, sparse_output=True)],
    ids=str,
)
def test_label_encoders(encoder, classes):
    y = np.random.default_rng(0).choice(classes, 30)
    assert_exact(clone(encoder).fit(y), y[:9], y)


def test_unknown_labels():
    with pytest.raises(Exception, match="unknown category"):
        run(onnxctx.to_onnx(LabelEncoder().fit(LABELS), LABELS), np.array(["plum"]))
    assert_exact(LabelBinarizer().fit(LABELS), LABELS, np.array(["plum", "fig"]))


def test_several_labels_in_a_row():
    Y, sets = flags(numbers()), np.random.default_rng(0).choice(LABELS, (30, 3))
    assert_exact(LabelBinarizer(neg_label=-1, pos_label=2).fit(Y), Y[:9], Y)
    assert_exact(MultiLabelBinarizer(classes=LABELS[:4]).fit(sets), sets[:9], sets)
    with pytest.raises(onnxctx.UnsupportedError, match="row of labels"):
        onnxctx.to_onnx(MultiLabelBinarizer().fit(LABELS), LABELS)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="elsewhere scipy may fuse its products and sums")
@pytest.mark.parametrize("options", [{}, {"degree": 2, "knots": "quantile"}, {"extrapolation": "periodic"}])
def test_splines_keep_their_bits_for_a_tree_that_follows(options):
    X = numbers().round(1)
    splines = SplineTransformer(**options).fit(X[:60])
    np.testing.assert_array_equal(run(onnxctx.to_onnx(splines, X), X)["transform"], splines.transform(X))


def test_splines_of_degree_0_pass_verification():
    X = np.random.default_rng(0).random((20, 2))
    assert_exact(SplineTransformer(degree=0).fit(X), X, X - X.min(axis=0) - 0.01)
