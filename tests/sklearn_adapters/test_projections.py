"""Selectors, decompositions that project, random projections and cross decomposition."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn import feature_selection
from sklearn.compose import TransformedTargetRegressor
from sklearn.cross_decomposition import CCA, PLSSVD, PLSCanonical, PLSRegression
from sklearn.decomposition import PCA, FactorAnalysis, FastICA, IncrementalPCA, SparsePCA, TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.random_projection import GaussianRandomProjection, SparseRandomProjection

import onnxctx
from agreement import assert_exact
from sklearn_adapters.fitting import FORMS, exact, labels, numbers, targets, widest

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")

TAKE_SPARSE = [
    feature_selection.SelectKBest(feature_selection.chi2, k=3),
    feature_selection.SelectKBest(k=0),
    feature_selection.SelectFromModel(RidgeClassifier()),
    feature_selection.VarianceThreshold(1.9),
    TruncatedSVD(2, random_state=0),
    IncrementalPCA(2, whiten=True),
    GaussianRandomProjection(3, random_state=0),
    SparseRandomProjection(3, random_state=0),
]


@pytest.mark.parametrize("form", [*FORMS, "int64"])
@pytest.mark.parametrize("step", TAKE_SPARSE, ids=lambda step: type(step).__name__)
def test_steps_that_take_any_matrix(step, form):
    X = numbers(form)
    exact(step, X, labels(X, 3))


@pytest.mark.parametrize(("dtype", "origin"), [("float64", 0), ("float32", 0), ("int64", 0), ("float64", 1e7)])
@pytest.mark.parametrize(
    "step",
    [
        *(FactorAnalysis(2, max_iter=9, rotation="varimax"), FastICA(3, random_state=0, max_iter=9)),
        *(FastICA(whiten=False, random_state=0, max_iter=9), SparsePCA(3, max_iter=2, random_state=0)),
        *(PLSRegression(), PLSRegression(scale=False), PLSCanonical(), CCA(), PLSSVD()),
    ],
    ids=lambda step: type(step).__name__,
)
def test_steps_that_centre(step, dtype, origin):
    X = numbers(dtype)
    exact(step, X + origin, targets(X, 3))


@pytest.mark.parametrize("count", [None, 1])
def test_one_target_keeps_its_shape(count):
    X = numbers()
    exact(PLSRegression(), X, targets(X, count))


def test_targets_come_back_from_their_components():
    X = numbers()
    exact(TransformedTargetRegressor(Ridge(), transformer=PCA(whiten=True)), X, targets(X, 3))


def test_a_selector_around_a_fitted_model_needs_no_fit():
    X = numbers()
    selector = feature_selection.SelectFromModel(Ridge().fit(X, targets(X)), prefit=True)
    assert_exact(selector, X[:12], X)
    with pytest.raises(onnxctx.InputError, match="fitted on 5 columns, and is given 4"):
        onnxctx.to_onnx(selector, X[:, :4], verify=False)


def test_subclasses_keep_their_own_answers():
    class Ends(feature_selection.VarianceThreshold):
        def _get_support_mask(self):
            return np.array([True, False, False, False, True])

    class Doubled(feature_selection.VarianceThreshold):
        def _transform(self, X):
            return 2 * X

    exact(Ends(), numbers())
    exact(Doubled(), numbers(), verify=False)


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_dropped_columns_are_inputs_only_to_be_checked(output):
    X = numbers("frame").astype({"x0": np.float32, "x1": np.int64, "x2": bool})
    model = exact(feature_selection.SelectKBest(k=2).set_output(transform=output), X, labels(numbers(), 2))
    assert len(model.graph.input) == (2 if output == "pandas" else 4)


@pytest.mark.parametrize("step", [feature_selection.SelectKBest(k=50), TruncatedSVD(4)], ids=["selector", "svd"])
@pytest.mark.parametrize("source", ["categories", "tokens"])
def test_sparse_columns_stay_sparse(source, step):
    words = np.char.add("w", np.random.default_rng(0).integers(0, 70, (130, 2)).astype(str)).astype(object)
    X, first = pd.DataFrame(words, columns=["a", "b"]), OneHotEncoder(handle_unknown="ignore")
    if source == "tokens":
        X, first = words[:, 0] + " " + words[:, 1], TfidfVectorizer()
    assert widest(exact(make_pipeline(first, step, RidgeClassifier()), X, labels(numbers(), 3))) < 10


@pytest.mark.parametrize("sparse", [True, False])
def test_a_wide_sparse_projection_stays_small(sparse):
    X = scipy.sparse.random_array((130, 20_000), density=0.002, rng=0, format="csr")
    X = X if sparse else X.toarray()
    assert exact(SparseRandomProjection(200, random_state=0), X).ByteSize() < 20_000 * 200
