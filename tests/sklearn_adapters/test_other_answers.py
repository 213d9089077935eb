"""Deviations, neighbours and inverses, asked for as functions in methods=."""

import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import cross_decomposition, decomposition, linear_model, neighbors, preprocessing, random_projection
from sklearn.cluster import FeatureAgglomeration
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import StackingRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import RFE, SelectKBest, f_regression
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, OrdinalEncoder, StandardScaler

import onnxctx
from agreement import assert_same, run

rng = np.random.default_rng(0)
X, NEW = np.abs(rng.normal(size=(2, 40, 4))) + 0.5
Y = X[:, 0] - X[:, 1] ** 2 + rng.normal(size=40) / 10
TWO = np.column_stack([Y, 10 * X[:, 2]])
TOWNS = pd.DataFrame(
    {"town": ["Lyon"] * 4 + ["Oslo"] * 3 + ["Vik", "Graz", None], "kind": ["a", "b"] * 5}, dtype=object
)


def answer(function, *arguments):
    """The answer, or None if the rows are rejected."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return function(*arguments)
    except (ValueError, IndexError):
        return None


def assert_answers(estimator, ask, sample=X, new=NEW, odd=()):
    """On the new rows, on none, and on each odd row, which both sides must answer alike or reject."""
    model = onnxctx.to_onnx(estimator, sample, methods={"answer": ask})
    runner, single = onnxctx.load(model), getattr(sample, "dtype", None) == np.float32
    for position, rows in enumerate([new, *odd]):
        got, want = answer(runner.answer, rows), answer(ask, estimator, rows.copy())
        assert (got is None) == (want is None) and (position or got is not None), rows
        if want is not None and not isinstance(want, tuple) and want.dtype == object and got.dtype == object:
            assert pd.DataFrame(got).fillna("missing").equals(pd.DataFrame(want).fillna("missing"))
        elif want is not None:
            assert_same(got, list(want) if isinstance(want, tuple) else want, single=single)
    if not runner.interface.whole_batch:
        none = run(model, new[:0])["answer"]
        assert not any(map(len, none if isinstance(none, list) else [none]))


def with_first(row, *values):
    return [np.array([[value, *row[1:]]], row.dtype) for value in values]


def deviation(model, x):
    return model.predict(x, return_std=True)


def process(kernel=None, **options):
    return GaussianProcessRegressor(kernel, optimizer=None, **options)


@pytest.mark.parametrize(
    ("estimator", "target"),
    [
        (process(), Y),
        (process(kernels.Matern() + kernels.WhiteKernel(0.1), normalize_y=True), TWO),
        (process(kernels.DotProduct() ** 2, alpha=0.1), Y[:, None]),
        (linear_model.BayesianRidge(), Y),
        (linear_model.ARDRegression(threshold_lambda=100), Y),
        (DummyRegressor(), TWO),
        (make_pipeline(StandardScaler(), make_pipeline(linear_model.BayesianRidge())), Y),
        (FrozenEstimator(make_pipeline(StandardScaler(), process(alpha=0.1)).fit(X, Y)), Y),
        (StackingRegressor([("ridge", linear_model.Ridge())], linear_model.BayesianRidge(), cv=2), Y),
    ],
    ids=lambda item: type(item).__name__,
)
def test_deviations(estimator, target):
    assert_answers(estimator.fit(X, target), deviation, odd=with_first(NEW[0], np.nan, np.inf))


def test_the_variance_of_an_ill_conditioned_process():
    fitted, ask = process().fit(X[:, :1], Y), lambda model, x: deviation(model, x)[1]
    model = onnxctx.to_onnx(fitted, X[:, :1], methods={"deviation": ask})
    np.testing.assert_allclose(run(model, X[:, :1])["deviation"] ** 2, ask(fitted, X[:, :1]) ** 2, rtol=0, atol=1e-14)


def test_the_deviation_of_a_prior():
    assert_answers(process(kernels.DotProduct(), n_targets=2), lambda model, x: deviation(model, x)[1])


def test_options_reach_a_searchs_best_estimator_and_routed_steps():
    search = GridSearchCV(make_pipeline(linear_model.BayesianRidge()), {"bayesianridge__tol": [0.1]}, cv=2).fit(X, Y)
    assert_answers(search, lambda model, x: deviation(model.best_estimator_, x)[1])
    with sklearn.config_context(enable_metadata_routing=True):
        ridge = linear_model.BayesianRidge().set_predict_request(return_std="spread")
        assert_answers(make_pipeline(StandardScaler(), ridge).fit(X, Y), lambda m, x: m.predict(x, spread=True)[1])


@pytest.mark.parametrize(
    ("estimator", "ask", "sample", "words"),
    [
        (process().fit(X, Y), lambda m, x: m.predict(x, return_cov=True)[1], X, "return_std"),
        (neighbors.NearestNeighbors().fit(X), lambda m, x: m.kneighbors(x, 41), X, "41 neighbours"),
        (neighbors.NearestNeighbors().fit(X), lambda m, x: m.kneighbors(x, 0), X, "above 0"),
        (neighbors.NearestNeighbors().fit(X), "kneighbors", X, "Give each part an output"),
        (decomposition.KernelPCA(4).fit(X), "inverse_transform", X, "fit_inverse_transform"),
        (decomposition.PCA(2).fit(X), "inverse_transform", X, "given 4"),
        (CountVectorizer().fit(["aa bb cc dd"]), "inverse_transform", X, "list of its own length"),
        (OrdinalEncoder().fit(TOWNS.assign(kind=1)), "inverse_transform", np.zeros((2, 2)), "mixes text and numbers"),
    ],
)
def test_refusals(estimator, ask, sample, words):
    with pytest.raises(onnxctx.OnnxCtxError, match=words):
        onnxctx.to_onnx(estimator, sample, methods={"answer": ask}, verify=False)


@pytest.mark.parametrize(
    ("estimator", "options", "dtype"),
    [
        (neighbors.NearestNeighbors(), {}, np.float64),
        (neighbors.NearestNeighbors(metric="cosine"), {"n_neighbors": 3}, np.float32),
        (neighbors.KNeighborsRegressor(algorithm="brute"), {"n_neighbors": 40}, np.float64),
        (neighbors.LocalOutlierFactor(p=1), {"n_neighbors": 1, "return_distance": False}, np.float32),
        (FrozenEstimator(neighbors.NearestNeighbors().fit(X)), {"return_distance": False}, np.float64),
    ],
)
def test_neighbours(estimator, options, dtype):
    estimator, new = estimator.fit(X.astype(dtype), Y), NEW.astype(dtype)
    odd = with_first(new[0], np.nan, np.inf)
    assert_answers(
        estimator,
        lambda m, x: m.kneighbors(x, **options)[-1 if options.get("return_distance", 1) else ...],
        new,
        new,
        odd,
    )
    assert_answers(estimator, lambda m, x: m.kneighbors(x, options.get("n_neighbors"))[0], new, new)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.sampled_from(["kd_tree", "ball_tree", "brute"]), st.sampled_from([2, 5, 17, 40]), st.integers(0, 99))
def test_equally_distant_neighbours_come_in_scikit_learns_order(algorithm, k, seed):
    fitted, rows = np.random.default_rng(seed).integers(0, 4, (2, 90, 3)).astype(float)
    search = neighbors.NearestNeighbors(n_neighbors=k, algorithm=algorithm, leaf_size=8).fit(fitted[:60])
    model = onnxctx.to_onnx(search, rows, methods={"found": lambda m, x: m.kneighbors(x)[1]}, verify=False)
    for batch in (rows, rows[:20]):  # Brute force takes another route for a batch that is larger than the fit.
        assert_same(run(model, batch)["found"], search.kneighbors(batch)[1])


def undo(transformer, x):
    return transformer.inverse_transform(x)


@pytest.mark.parametrize(
    "transformer",
    [
        decomposition.PCA(2, whiten=True),
        decomposition.TruncatedSVD(2),
        decomposition.FastICA(2, random_state=0),
        decomposition.NMF(2, max_iter=5),
        decomposition.SparsePCA(2, max_iter=5, random_state=0),
        decomposition.KernelPCA(2, kernel="rbf", fit_inverse_transform=True),
        decomposition.SparseCoder(np.eye(4)[:3], split_sign=True, transform_algorithm="threshold"),
        cross_decomposition.PLSRegression(2),
        FeatureAgglomeration(2),
        random_projection.GaussianRandomProjection(2, random_state=0),
        random_projection.SparseRandomProjection(2, compute_inverse_components=True, random_state=0),
        SelectKBest(f_regression, k=2),
        RFE(linear_model.Ridge()),
        KBinsDiscretizer(3, encode="ordinal", strategy="uniform"),
        KBinsDiscretizer(3, encode="onehot-dense", strategy="uniform"),
        StandardScaler(),
        preprocessing.MinMaxScaler(),
        preprocessing.PowerTransformer(),
        preprocessing.QuantileTransformer(n_quantiles=9),
        preprocessing.FunctionTransformer(np.log, np.exp, validate=True),
        make_pipeline(StandardScaler(), "passthrough", decomposition.PCA(3), SelectKBest(f_regression, k=2)),
        GridSearchCV(decomposition.PCA(), {"n_components": [2]}, cv=2),
    ],
    ids=lambda transformer: type(transformer).__name__,
)
def test_inverses(transformer):
    sample, new = transformer.fit(X, Y).transform(X), transformer.transform(NEW)
    assert_answers(transformer, undo, sample, new, with_first(new[0], np.nan, np.inf, -1.5, 3))


@pytest.mark.parametrize(
    "encoder",
    [
        OneHotEncoder(),
        OneHotEncoder(drop="first", sparse_output=False),
        OneHotEncoder(handle_unknown="ignore"),
        OneHotEncoder(handle_unknown="infrequent_if_exist", min_frequency=2, drop="if_binary"),
        OrdinalEncoder(),
        OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2),
        OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan, min_frequency=2),
    ],
)
def test_categories_come_back(encoder):
    # scikit-learn's own inverse of ordinal codes fails where a column has both infrequent and missing values.
    towns = TOWNS.dropna() if isinstance(encoder, OrdinalEncoder) and encoder.min_frequency else TOWNS.fillna(np.nan)
    codes = encoder.fit_transform(towns)
    codes = codes.toarray() if scipy.sparse.issparse(codes) else codes
    odd = [*with_first(codes[0], np.nan, np.inf, -1, -2, -9, 0.5, 2, 7), 0 * codes[:1]]
    assert_answers(encoder, undo, codes, codes[::-1], odd)
    assert_answers(encoder, lambda m, x: undo(m, m.transform(x)), towns, towns[::-1], [towns[:1].assign(town="Rome")])


def test_numeric_categories_come_back_with_nan_for_the_unknown():
    encoder = OneHotEncoder(handle_unknown="ignore").fit([[10], [20]])
    assert_answers(encoder, undo, np.eye(2), np.eye(3, 2))


@pytest.mark.parametrize("labels", [["no", "yes"], [3, 5, 8], np.eye(3, dtype=int)])
def test_labels_from_scores(labels):
    binarizer = preprocessing.LabelBinarizer().fit(labels)
    sample, new = (rows[:, : binarizer.transform(labels).shape[1]] - 1 for rows in (X, NEW))
    assert_answers(binarizer, undo, sample, new, with_first(new[0], np.nan))
    assert_answers(binarizer, lambda m, x: m.inverse_transform(x, threshold=0), sample, new)


def test_labels_from_codes():
    codes = np.array([0, 2, 1])
    assert_answers(preprocessing.LabelEncoder().fit(list("abc")), undo, codes, codes, [np.array([-1]), np.array([3])])


@pytest.mark.filterwarnings("ignore:Skipping features")
def test_an_imputer_restores_its_gaps_as_it_does_for_that_batch():
    rows = np.where(np.eye(40, 4) * [1, 0, 1, 0] + [0, 0, 0, 1], np.nan, X)[:, ::-1]
    imputer = SimpleImputer(add_indicator=True).fit(rows)
    filled = imputer.transform(rows)
    assert_answers(imputer, undo, filled, filled[:5], [filled[:1], filled[1:2]])


def test_topic_weights_before_they_are_normalized():
    topics = decomposition.LatentDirichletAllocation(2, max_iter=2, random_state=0).fit(X)
    assert_answers(topics, lambda m, x: m.transform(x, normalize=False))
