"""Neighbour searches with each metric and with ties, and the estimators that are built on them."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.datasets import load_digits, load_iris
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import KNNImputer
from sklearn.manifold import Isomap, LocallyLinearEmbedding
from sklearn.neighbors import (
    KernelDensity,
    KNeighborsClassifier,
    KNeighborsRegressor,
    KNeighborsTransformer,
    LocalOutlierFactor,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
    RadiusNeighborsTransformer,
)
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import onnxctx
from agreement import assert_exact, run
from predictors import classes_of, data, exact, fitted, named, thinned

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
DTYPES = [np.float32, np.float64]
ALGORITHMS = ["brute", "kd_tree", "ball_tree"]
SCALES = np.array([1.0, 2.0, 0.5, 0.0, 3.0])

ESTIMATORS = [
    *(KNeighborsClassifier(4), KNeighborsClassifier(weights="distance"), KNeighborsClassifier(90)),
    *(KNeighborsRegressor(1), KNeighborsRegressor(weights="distance", algorithm="brute", p=1)),
    *(RadiusNeighborsClassifier(0.9, outlier_label="most_frequent"), RadiusNeighborsClassifier(3, weights="distance")),
    *(RadiusNeighborsRegressor(0.9), RadiusNeighborsRegressor(2, weights="distance", p=1, algorithm="brute")),
    *(KNeighborsTransformer(), KNeighborsTransformer(mode="connectivity"), LocalOutlierFactor(5, novelty=True)),
    *(RadiusNeighborsTransformer(radius=0.9), RadiusNeighborsTransformer(radius=0.01, mode="connectivity")),
    *(Isomap(), Isomap(n_neighbors=None, radius=2.0)),
]


@pytest.mark.parametrize("form", [np.float32, np.float64, thinned])
@pytest.mark.parametrize("model", ESTIMATORS, ids=named)
def test_estimators(model, form):
    X, y = data()
    exact(model, form(X), y)


@pytest.mark.parametrize(
    "options",
    [
        *({"metric": name} for name in ("chebyshev", "canberra", "braycurtis", "cosine", "correlation", "sqeuclidean")),
        {"metric": "braycurtis", "algorithm": "brute"},
        {"metric": "nan_euclidean"},
        {"p": 3},
        {"p": 0.5},
        {"p": 3, "metric_params": {"w": SCALES}},
        {"p": 2, "metric_params": {"w": SCALES}, "algorithm": "brute"},
        {"metric": "seuclidean", "metric_params": {"V": SCALES + 1}},
        {"metric": "mahalanobis", "metric_params": {"VI": np.diag(SCALES) + 0.1}},
    ],
    ids=named,
)
def test_metrics(options):
    X, y = data(offset=-1)
    exact(KNeighborsRegressor(weights="distance", **options), X, y)
    exact(KNeighborsRegressor(weights="distance", **options), X[:24], y[:24])


@pytest.mark.parametrize("dtype", DTYPES)
def test_great_circles(dtype):
    exact(KNeighborsRegressor(weights="distance", metric="haversine"), *data(columns=2, offset=-1, dtype=dtype))


@pytest.mark.parametrize(
    "metric", ["hamming", "jaccard", "dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]
)
def test_metrics_on_flags(metric):
    X, y = data(columns=12)
    exact(RadiusNeighborsRegressor(0.61, metric=metric, algorithm="brute"), X > 1, y)
    if metric in neighbors.VALID_METRICS["ball_tree"]:
        exact(KNeighborsRegressor(metric=metric, leaf_size=5), X > 1, y)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@given(
    seed=st.integers(0, 2**16),
    rows=st.sampled_from([16, 60, 400]),
    k=st.integers(1, 11),
    p=st.sampled_from([1, 2, np.inf]),
    leaf_size=st.sampled_from([1, 4, 30]),
    dtype=st.sampled_from(DTYPES),
)
def test_ties_fall_as_in_the_search(algorithm, seed, rows, k, p, leaf_size, dtype):
    X = np.random.default_rng(seed).integers(0, 4, (rows, 3)).astype(dtype)
    model = KNeighborsTransformer(mode="connectivity", n_neighbors=k, p=p, algorithm=algorithm, leaf_size=leaf_size)
    with threadpool_limits(1):  # brute force splits the fitted rows among its threads
        exact(model, X, verify=False)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("algorithm", "p"), [("kd_tree", 2), ("kd_tree", 1), ("ball_tree", 2), ("brute", 1)])
def test_decimals_tie_by_their_rounding(algorithm, p, dtype):
    X = np.random.default_rng(0).permutation(load_iris().data).astype(dtype)
    with threadpool_limits(1):
        exact(KNeighborsTransformer(n_neighbors=7, algorithm=algorithm, p=p), X)
        exact(RadiusNeighborsTransformer(radius=0.5, algorithm=algorithm, p=p, mode="connectivity"), X)


def test_brute_force_ties_by_the_rounding_of_its_product():
    X = np.random.default_rng(0).integers(0, 9, (400, 2)) / 7  # two columns leave BLAS no choice of order
    with threadpool_limits(1):
        exact(KNeighborsTransformer(algorithm="brute", mode="connectivity"), X)
        exact(RadiusNeighborsTransformer(algorithm="brute", mode="connectivity", radius=2 / 7), X)


def test_digits():
    X, y = load_digits(return_X_y=True)
    with threadpool_limits(1):
        exact(KNeighborsClassifier(), X, y)
        exact(KNeighborsClassifier(30, weights="distance"), X, y)


@given(st.integers(0, 2**16), st.sampled_from([0, 1e4, 1.7e9]), st.sampled_from([0, 1e7]))
def test_neighbours_keep_their_digits(seed, offset, gap):
    """Far from the origin, and in two tight groups far from each other."""
    X, y = data(600, 6, offset=offset, seed=seed)
    X[::2] += gap
    exact(KNeighborsRegressor(2, weights="distance"), X, y, verify=False)


@pytest.mark.parametrize(
    "model", [KNeighborsClassifier(weights="distance"), RadiusNeighborsRegressor(2, weights="distance")]
)
def test_fitted_rows_take_all_the_weight(model):
    X, y = data()
    assert_exact(fitted(model, X, y)[0], X, X)


def test_several_outputs():
    X, y = data()
    labels = np.column_stack([classes_of(y, 2), classes_of(X[:, 0], 4)])
    for weights in ("uniform", "distance"):
        exact(KNeighborsClassifier(weights=weights), X, labels)
        exact(RadiusNeighborsClassifier(0.8, weights=weights, outlier_label="neither"), X, labels)
        exact(KNeighborsRegressor(weights=weights), X, X[:, :2])
        exact(RadiusNeighborsRegressor(0.8, weights=weights), X, X[:, :1])


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
@pytest.mark.parametrize("label", [1, 3, 99, "most_frequent"])
def test_outlier_labels(label, form):
    X, y = data()
    model = RadiusNeighborsClassifier(1.1, p=1, algorithm="brute", outlier_label=label)
    assert (cdist(X[90:], X[:90], "cityblock").min(axis=1) > 1.1).any()
    exact(model, form(X), np.digitize(y, np.quantile(y, [0.3, 0.6])) * 2 + 1)


@pytest.mark.parametrize("model", [RadiusNeighborsClassifier(2), Isomap(n_neighbors=None, radius=2)], ids=named)
def test_a_row_without_neighbours_fails_the_run(model):
    model, X = fitted(model, *data())
    with pytest.raises(Exception, match="no neighbour within the radius"):
        run(onnxctx.to_onnx(model, X), X + 10)


def test_weights_from_a_function():
    exact(KNeighborsClassifier(weights=lambda distances: np.exp(-(distances**2))), *data())


def test_precomputed_distances():
    X, y = data()
    for model in (KNeighborsClassifier(weights="distance"), RadiusNeighborsRegressor(1.1)):
        model.set_params(metric="precomputed")
        exact(model, cdist(X, X[:90]), y)
        exact(make_pipeline(KNeighborsTransformer(n_neighbors=6), model), X, y)
    exact(make_pipeline(KNeighborsTransformer(n_neighbors=6), KNeighborsRegressor(metric="precomputed")), *data(800))


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "manhattan"])
def test_wide_sparse_rows(metric):
    X = scipy.sparse.random_array((240, 8000), density=0.02, format="csr", rng=0)
    exact(KNeighborsRegressor(weights="distance", metric=metric), X, data(240)[1], verify=False)


def test_texts_with_no_known_word():
    rng = np.random.default_rng(0)
    texts = np.array([" ".join(f"w{n}" for n in rng.integers(0, 700, 90)) for _ in range(80)], dtype=object)
    texts[-2:] = "", "nothing known"
    exact(make_pipeline(TfidfVectorizer(), KNeighborsClassifier(metric="cosine")), texts, data(80)[1])


@pytest.mark.parametrize(
    "model",
    [
        *(KernelDensity(), KernelDensity(kernel="exponential", metric="manhattan"), KernelDensity(bandwidth="scott")),
        *(KernelDensity(kernel=name, leaf_size=90) for name in ("tophat", "epanechnikov", "linear", "cosine")),
        *(LocallyLinearEmbedding(), LocallyLinearEmbedding(n_neighbors=12, method="modified", reg=0.1)),
        neighbors.NeighborhoodComponentsAnalysis(2, max_iter=2),
    ],
    ids=named,
)
def test_densities_and_embeddings(model):
    X, y = data()
    exact(model, X, np.unique(classes_of(y, 3), return_inverse=True)[1])


def test_weighted_density():
    X, y = data()
    assert_exact(KernelDensity().fit(X[:90], sample_weight=np.maximum(y - y.mean(), 0)[:90]), X, X[90:])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "imputer",
    [
        *(KNNImputer(), KNNImputer(weights="distance", add_indicator=True), KNNImputer(n_neighbors=200)),
        KNNImputer(missing_values=-1, keep_empty_features=True),
    ],
    ids=named,
)
def test_imputer(imputer, dtype):
    X = data(columns=6, dtype=dtype)[0]
    X[np.random.default_rng(1).random(X.shape) < 0.15] = imputer.missing_values
    X[:90, 2] = X[3:90, 4] = X[-1] = imputer.missing_values  # no donors, fewer than wanted, and nothing to go by
    exact(imputer, X)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (KNeighborsRegressor(metric=lambda a, b: abs(a - b).sum()), "given as a function"),
        (KNeighborsRegressor(50), "50 neighbours of 30"),
        (RadiusNeighborsRegressor(weights=lambda d: d), "ragged"),
        (KernelDensity(bandwidth=0.05, leaf_size=2), "rounding residue"),
        (KernelDensity(rtol=0.01), "approximation"),
        (KernelDensity(kernel="linear", leaf_size=5), "leaf_size=30"),
    ],
    ids=named,
)
def test_refusals(model, reason):
    with pytest.raises(onnxctx.UnsupportedError, match=reason):
        onnxctx.to_onnx(*fitted(model, *data(40)), verify=False)


def test_an_outlier_factor_rejects_nan_with_any_metric():
    X = np.random.default_rng(0).normal(size=(30, 2))
    model = onnxctx.to_onnx(LocalOutlierFactor(5, metric="nan_euclidean", novelty=True).fit(X), X)
    with pytest.raises(onnxctx.InputError, match="column 1 is nan"):
        onnxctx.load(model).predict([[0.0, np.nan]])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("rows", [40, 600])
@pytest.mark.parametrize(
    ("metric", "filling"),
    [("nan_euclidean", np.nan), ("correlation", 2), ("correlation", 0), ("cosine", 0)],
)
def test_a_row_that_ties_with_all_rows_gets_the_estimators_neighbours(metric, filling, rows, dtype):
    X, y = data(rows, columns=4, dtype=dtype)
    X[-2] = filling
    for model in (KNeighborsRegressor(), KNeighborsClassifier(3), KNeighborsTransformer(mode="connectivity")):
        exact(model.set_params(metric=metric, algorithm="brute"), X, y)


@pytest.mark.parametrize("metric", ["jaccard", "russellrao"])
def test_a_row_without_flags_gets_the_estimators_neighbours(metric):
    X, y = data(600, columns=12)
    estimator, empty = KNeighborsRegressor(metric=metric, algorithm="brute").fit(X > 0.5, y), np.zeros((2, 12), bool)
    assert_exact(estimator, empty, empty, verify=False)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_an_empty_sparse_row_weighs_each_neighbour_by_its_own_distance(weights):
    X, y = data(columns=12)
    X[-2] = 0
    exact(KNeighborsRegressor(weights=weights), thinned(X), y)


@pytest.mark.parametrize(("metric", "filling"), [("nan_euclidean", np.nan), ("correlation", 2.0)])
def test_isomap_rejects_a_row_without_distances(metric, filling):
    X, row = data(columns=4)[0], np.full((1, 4), filling)
    isomap = Isomap(n_neighbors=12, metric=metric).fit(X)
    with pytest.raises(ValueError, match="NaN"):
        isomap.transform(row)
    with pytest.raises(onnxctx.InputError, match="distance to a neighbour is not defined"):
        onnxctx.load(onnxctx.to_onnx(isomap, X)).transform(row)
