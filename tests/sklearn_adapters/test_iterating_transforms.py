"""Transforms that run a solver or a sequence of models for each row."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import (
    NMF,
    DictionaryLearning,
    LatentDirichletAllocation,
    MiniBatchDictionaryLearning,
    MiniBatchNMF,
    SparseCoder,
)
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import IterativeImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

import onnxctx
from agreement import assert_exact, assert_same, run
from sklearn_adapters.fitting import FORMS, LABELS, TRAINING_ROWS, exact, fit, labels, numbers, widest

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")

ALGORITHMS = ["omp", "lars", "lasso_lars", "lasso_cd", "threshold"]


def exact_batch_by_batch(estimator, X):
    """For estimators whose answer for a row depends on the rows beside it."""
    fitted = fit(estimator, X)
    model = onnxctx.to_onnx(fitted, X[:12])
    for batch in (X[TRAINING_ROWS:], X[-1:]):
        assert_same(run(model, batch)["transform"], fitted.transform(batch))
    assert len(run(model, X[:0])["transform"]) == 0
    return model


FACTORIZATIONS = [
    NMF(3),
    NMF(3, alpha_W=0.02, l1_ratio=0.4, shuffle=True),
    NMF(3, tol=0, max_iter=7),
    *(NMF(3, solver="mu", beta_loss=loss, alpha_W=0.01, l1_ratio=0.5) for loss in (2, 1, 0.5, 1.5, 3)),
    NMF(3, solver="mu", max_iter=13),
    NMF(3, solver="mu", max_iter=13, tol=0),
    MiniBatchNMF(3, max_iter=5, transform_max_iter=200, tol=1e-2),
    MiniBatchNMF(3, max_iter=5, beta_loss="kullback-leibler", tol=0),
]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("nmf", FACTORIZATIONS, ids=lambda nmf: " ".join(str(nmf).split()))
def test_factorizations(nmf, form):
    exact_batch_by_batch(nmf.set_params(random_state=0), numbers(form))


def test_factorizations_of_positive_data_and_of_categories():
    exact_batch_by_batch(NMF(3, solver="mu", beta_loss="itakura-saito", random_state=0), numbers())
    nmf = NMF(3, solver="mu", beta_loss="kullback-leibler", random_state=0)
    exact_batch_by_batch(make_pipeline(OneHotEncoder(), nmf), numbers("int64") % 3)


def test_the_runner_does_not_split_a_batch_that_is_solved_as_one():
    X = numbers()
    assert onnxctx.load(onnxctx.to_onnx(fit(NMF(2), X), X)).interface.whole_batch


@pytest.mark.parametrize("form", [*FORMS, "int64"])
@pytest.mark.parametrize("options", [{}, {"doc_topic_prior": 1e-7, "max_doc_update_iter": 4, "mean_change_tol": 0}])
def test_topics(options, form):
    exact(LatentDirichletAllocation(3, max_iter=1, random_state=0, **options), numbers(form))


def test_topics_of_texts_work_on_their_tokens():
    rng = np.random.default_rng(0)
    words = [f"{label}{n}" for label in LABELS for n in range(20)]
    texts = np.array([" ".join(rng.choice(words, count)) for count in rng.integers(0, 9, 130)], dtype=object)
    lda = LatentDirichletAllocation(3, max_iter=1, random_state=0)
    assert widest(exact(make_pipeline(CountVectorizer(), lda, LogisticRegression()), texts, labels(numbers(), 2))) < 10


@given(
    algorithm=st.sampled_from(ALGORITHMS),
    atoms=st.integers(1, 12),
    most=st.integers(1, 6),
    penalty=st.sampled_from([0.02, 0.3, 2.0]),
    positive=st.booleans(),
    sweeps=st.sampled_from([3, 100]),
)
def test_sparse_codes(algorithm, atoms, most, penalty, positive, sweeps):
    rng = np.random.default_rng(atoms)
    X = np.vstack([rng.normal(size=(20, 6)), np.zeros(6)])
    coder = SparseCoder(
        rng.normal(size=(atoms, 6)),
        transform_algorithm=algorithm,
        transform_n_nonzero_coefs=min(most, atoms),
        transform_alpha=penalty,
        positive_code=positive and algorithm not in ("omp", "lars"),
        transform_max_iter=sweeps,
    )
    assert_exact(coder, X[:3], X, verify=False)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_sparse_codes_among_equal_atoms(algorithm):
    X = np.random.default_rng(0).integers(-2, 3, (30, 5))
    assert_exact(SparseCoder(np.eye(5), transform_algorithm=algorithm, transform_n_nonzero_coefs=3), X[:9], X)


@pytest.mark.parametrize(("cls", "dtype"), [(DictionaryLearning, "float64"), (MiniBatchDictionaryLearning, "float32")])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_learned_dictionaries(algorithm, cls, dtype):
    options = {"transform_algorithm": algorithm, "transform_n_nonzero_coefs": 3, "split_sign": dtype == "float64"}
    exact(cls(4, alpha=0.2, max_iter=1, random_state=0, **options), numbers(dtype) - 2)


def gappy(dtype, marker=np.nan):
    """Column 1 is empty while fitting, and column 4 has gaps only afterwards."""
    X = numbers(dtype)
    gaps = np.random.default_rng(2).random(X.shape) < 0.2
    gaps[:TRAINING_ROWS, 1], gaps[:TRAINING_ROWS, 4], gaps[-2] = True, False, True
    return np.where(gaps, marker, X)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(
    "options",
    [
        {"add_indicator": True},
        {"keep_empty_features": True, "imputation_order": "random", "initial_strategy": "median"},
        {"min_value": 1.8, "max_value": [2.1, 3, 9, 2, 2], "n_nearest_features": 2, "skip_complete": True},
        {"estimator": DecisionTreeRegressor(max_depth=3), "missing_values": -1, "initial_strategy": "constant"},
        {"max_iter": 0},
    ],
    ids=lambda options: next(iter(options)),
)
def test_iterative_imputer(options, dtype):
    imputer = IterativeImputer(**{"max_iter": 2, "random_state": 0, **options})
    exact(imputer, gappy(dtype, imputer.missing_values))


def test_a_batch_of_nothing_but_gaps():
    X = gappy("float64")
    assert_exact(fit(IterativeImputer(max_iter=2), X), X[:12], np.full((2, 5), np.nan))


@pytest.mark.parametrize(
    ("step", "advice"),
    [
        (IterativeImputer(sample_posterior=True, max_iter=1), "sample_posterior=False"),
        (NMF(2, shuffle=True), "integer"),
    ],
)
def test_random_answers_are_refused(step, advice):
    X = numbers()
    with pytest.raises(onnxctx.UnsupportedError, match=advice):
        onnxctx.to_onnx(fit(step, X), X)
