"""Naive Bayes, discriminant analysis, mixtures, clusterers, networks, dummies and covariance outliers."""

import contextlib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import cluster
from sklearn.covariance import EllipticEnvelope
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.mixture import BayesianGaussianMixture, GaussianMixture
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MultinomialNB
from sklearn.neighbors import KernelDensity, KNeighborsRegressor, NearestCentroid
from sklearn.neural_network import BernoulliRBM, MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import onnxctx
from agreement import assert_exact, operators, run
from loans import loans
from predictors import classes_of, data, exact, fitted, named, thinned

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
DTYPES = [np.float32, np.float64]
ACTIVATIONS = ("relu", "tanh", "logistic", "identity")
COVARIANCES = ("full", "tied", "diag", "spherical")

CLASSIFIERS = [
    *(GaussianNB(), MultinomialNB(), ComplementNB(norm=True), BernoulliNB(binarize=1.0), CategoricalNB()),
    *(LinearDiscriminantAnalysis(), LinearDiscriminantAnalysis(solver="eigen", shrinkage="auto")),
    *(QuadraticDiscriminantAnalysis(), NearestCentroid(), NearestCentroid(priors="empirical", shrink_threshold=0.1)),
    *(MLPClassifier((6, 4), activation=name, max_iter=5) for name in ACTIVATIONS),
    *(DummyClassifier(), DummyClassifier(strategy="constant", constant="class 01")),
]
OTHERS = [
    *(GaussianMixture(3, covariance_type=kind) for kind in COVARIANCES),
    *(BayesianGaussianMixture(n_components=3, covariance_type=kind, max_iter=5) for kind in COVARIANCES),
    *(cluster.KMeans(4), cluster.KMeans(1), cluster.MiniBatchKMeans(4), cluster.Birch(threshold=0.7)),
    *(cluster.BisectingKMeans(6), cluster.BisectingKMeans(1), cluster.AffinityPropagation()),
    *(cluster.MeanShift(bandwidth=1.0, bin_seeding=True), EllipticEnvelope(support_fraction=1)),
    *(cluster.FeatureAgglomeration(3, pooling_func=pool) for pool in (np.mean, np.max, np.median)),
    *(MLPRegressor(hidden_layer_sizes=sizes, max_iter=5) for sizes in ((), (5, 3))),
    *(DummyRegressor(), DummyRegressor(strategy="quantile", quantile=0.2)),
]


@pytest.mark.parametrize(("classes", "dtype"), [(2, np.float32), (2, np.float64), (4, np.float32), (4, np.float64)])
@pytest.mark.parametrize("model", CLASSIFIERS, ids=named)
def test_classifiers(model, classes, dtype):
    exact(model, *data(dtype=dtype), classes=classes)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("model", OTHERS, ids=named)
def test_other_estimators(model, dtype):
    exact(model, *data(dtype=dtype))


@pytest.mark.parametrize(
    "model",
    [
        *(MultinomialNB(), ComplementNB(), BernoulliNB(), MLPClassifier((4,), max_iter=5), DummyClassifier()),
        *(cluster.KMeans(3), cluster.BisectingKMeans(3), cluster.Birch(threshold=0.9), cluster.AffinityPropagation()),
    ],
    ids=named,
)
def test_sparse_input(model):
    X, y = data()
    exact(model, thinned(X), y)


@pytest.mark.parametrize(
    "model",
    [
        GaussianNB(),
        MultinomialNB(),
        BernoulliNB(binarize=4.5),
        LinearDiscriminantAnalysis(),
        cluster.KMeans(3),
        GaussianMixture(2),
    ],
    ids=named,
)
def test_whole_numbers(model):
    X, y = data()
    exact(model, (5 * X).astype(np.int64), y)


@pytest.mark.parametrize("model", [MultinomialNB(), ComplementNB(), BernoulliNB(), MLPClassifier((3,), max_iter=2)])
def test_one_hot_columns_are_never_built(model):
    X = pd.DataFrame(np.random.default_rng(0).integers(0, 300, (400, 2)).astype(str), columns=["a", "b"])
    exported = exact(make_pipeline(OneHotEncoder(handle_unknown="ignore"), model), X, data(400)[1])
    assert not {"Equal", "Concat"} & set(operators(exported))


@given(st.integers(0, 2**16), st.sampled_from([1e3, 1e6, 1.7e9]), st.sampled_from([1, 1e-3, 0]))
def test_gaussian_bayes_keeps_its_digits(seed, offset, narrowing):
    """Far from the origin, and with a column that hardly varies within a class."""
    X, y = data(60, 3, seed=seed)
    labels = classes_of(y, 3)
    X[:, 0] = (labels == "class 00") + narrowing * X[:, 0]
    exact(GaussianNB(), X + offset, labels, methods=["predict", "predict_proba", "predict_joint_log_proba"])


@pytest.mark.parametrize("model", [QuadraticDiscriminantAnalysis(), EllipticEnvelope(support_fraction=1)], ids=named)
def test_full_covariances_far_from_the_origin(model):
    exact(model, *data(offset=1e8))


def test_nearest_centre_far_from_the_origin():
    """scikit-learn's own product loses every digit here, so the distances themselves are the oracle."""
    model, X = fitted(cluster.KMeans(4), data(offset=1e9)[0])
    lengths = np.linalg.norm(X[:, None] - model.cluster_centers_, axis=2)
    answers = run(onnxctx.to_onnx(model, X, methods=["predict", "transform"], verify=False), X)
    np.testing.assert_array_equal(answers["predict"], lengths.argmin(axis=1))
    np.testing.assert_allclose(answers["transform"], lengths, rtol=1e-12)


@pytest.mark.parametrize("offset", [0, 1000])
@pytest.mark.parametrize("model", [cluster.KMeans(2), cluster.BisectingKMeans(2), NearestCentroid()], ids=named)
def test_rows_between_two_centres(model, offset):
    X = np.array([[0, 1], [0, -1], [4, 1], [4, -1]], float) + offset
    assert_exact(model.fit(X, [0, 0, 1, 1]), X, np.array([[2, 0], [2, 7], [1, 0]], float) + offset, methods=["predict"])


@pytest.mark.parametrize("kind", COVARIANCES)
def test_a_float32_mixture_on_float64_rows(kind):
    X = data()[0]
    assert_exact(fitted(GaussianMixture(3, covariance_type=kind), X.astype(np.float32))[0], X, X[90:])


def test_wide_float32_bayes_is_nearer_the_truth_than_the_estimator():
    model, X = fitted(GaussianNB(), *data(400, 300, dtype=np.float32))
    truth = model.predict_proba(X.astype(np.float64))
    assert abs(model.predict_proba(X) - truth).max() > 1e-5
    np.testing.assert_allclose(run(onnxctx.to_onnx(model, X), X)["predict_proba"], truth, atol=5e-6)


@pytest.mark.parametrize("model", [LinearDiscriminantAnalysis(), MLPClassifier((), max_iter=1)], ids=named)
def test_subnormal_probabilities_have_logarithms(model):
    model, X = fitted(model, *data(dtype=np.float32))
    X = X[:1] * np.geomspace(1, 1000, 2000, dtype=np.float32)[:, None]
    wanted = model.predict_log_proba(X)
    subnormal = (wanted < -88) & (wanted > -92)
    assert subnormal.any()
    got = run(onnxctx.to_onnx(model, X[:1], methods=["predict_log_proba"]), X)["predict_log_proba"]
    np.testing.assert_allclose(got[subnormal], wanted[subnormal], rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_wide_network_runs_in_chunks(dtype):
    exact(MLPClassifier((200,), max_iter=1), *data(4400, dtype=dtype))


def test_many_centres():
    exact(cluster.Birch(threshold=0.05, n_clusters=5), data(600)[0])


@pytest.mark.parametrize("dtype", DTYPES)
def test_several_outputs(dtype):
    X, y = data(dtype=dtype)
    Y = np.column_stack([y, y * y])
    exact(MLPRegressor(hidden_layer_sizes=(4,), max_iter=3), X, Y)
    exact(MLPRegressor(hidden_layer_sizes=(4,), max_iter=3, loss="poisson"), X, y * y)
    exact(MLPClassifier((4,), max_iter=3), X, (X[:, :3] > 1).astype(int))
    exact(DummyRegressor(), X, Y)
    exact(DummyClassifier(), X, np.column_stack([classes_of(y, 2), classes_of(y, 3)]))


@pytest.mark.parametrize("dtype", DTYPES)
def test_hidden_units(dtype):
    X = data(dtype=dtype)[0]
    exact(BernoulliRBM(3, n_iter=2), X, methods=["transform"])
    exact(BernoulliRBM(3, n_iter=2), thinned(X), methods=["transform"])


def test_edges():
    X, y = data()
    exact(GaussianNB(priors=[0, 0.5, 0.5]), X, y)
    exact(NearestCentroid(metric="manhattan"), X, y)
    exact(NearestCentroid(metric="manhattan", priors=[0.2, 0.3, 0.5]), X, y)
    exact(DummyClassifier(strategy="uniform"), X, y, methods=["predict_proba"])
    exact(cluster.AffinityPropagation(max_iter=1), X)
    for model in (GaussianNB(), ComplementNB(), MLPClassifier((2,), max_iter=2)):
        exact(model, X, y, classes=1)


@pytest.mark.parametrize("code", [-1, 2])
def test_an_unknown_category_fails_the_run(code):
    model, X = fitted(CategoricalNB(), *data())
    exported = onnxctx.to_onnx(model, X)
    X[0, 0] = code
    with pytest.raises(Exception, match="category that CategoricalNB was not fitted on"):
        run(exported, X)


@pytest.mark.parametrize(
    ("model", "helper", "change"),
    [
        (MultinomialNB(), "_check_X", np.round),
        (GaussianNB(), "_joint_log_likelihood", np.negative),
        (GaussianNB(), "predict_log_proba", lambda logs: 2 * logs),
        (GaussianMixture(2), "_estimate_log_prob", np.negative),
        (MLPClassifier((3,), max_iter=1), "_forward_pass_fast", np.square),
        (DummyRegressor(), "predict", lambda mean: mean + 1),
        (KernelRidge(kernel="rbf"), "_get_kernel", np.square),
        (KNeighborsRegressor(), "kneighbors", lambda positions: positions // 2),
    ],
    ids=named,
)
def test_an_overridden_helper_is_never_passed_over(model, helper, change):
    base = type(model)

    def changed(self, X, *args, **options):
        return change(getattr(super(subclass, self), helper)(X, *args, **options))

    subclass = type("Changed", (base,), {helper: changed})
    model, X = fitted(model, *data())
    model.__class__ = subclass
    with contextlib.suppress(onnxctx.UnsupportedError):
        assert_exact(model, X, X, verify=False)


@pytest.mark.parametrize(
    ("model", "method", "reason"),
    [
        (DummyClassifier(strategy="stratified"), "predict_proba", "random generator"),
        (DummyClassifier(strategy="uniform"), "predict", "random generator"),
        (BernoulliRBM(2, n_iter=1), "score_samples", "random generator"),
        (LinearDiscriminantAnalysis(solver="lsqr"), "transform", "no transform"),
        (BernoulliNB(alpha=0), "predict", "alpha above 0"),
    ],
    ids=named,
)
def test_refusals(model, method, reason):
    with pytest.raises(onnxctx.UnsupportedError, match=reason):
        onnxctx.to_onnx(*fitted(model, *data()), methods=[method], verify=False)


def test_gaussian_bayes_on_a_value_that_no_class_has_seen():
    X = np.column_stack([np.random.default_rng(0).normal(size=60), np.zeros(60)])
    model = GaussianNB().fit(X, X[:, 0] > 0)
    X[::4, 1] = 1
    report = onnxctx.verify(onnxctx.to_onnx(model, X), model, X)
    # Its log-likelihoods are near -2e9 here, so the estimator's own probabilities have only seven digits.
    assert all(check.error <= 1e-9 or (check.within_noise and check.error < 1e-6) for check in report.checks)


def test_a_density_whose_tree_loses_digits_only_far_from_the_data():
    X, _ = loans("array")
    model = KernelDensity().fit(X)
    report = onnxctx.verify(onnxctx.to_onnx(model, X), model, X)
    assert any(check.within_noise for check in report.checks)
    assert report.checks[0].error <= 1e-9
