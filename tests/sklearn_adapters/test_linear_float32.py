"""Where float32 linear models are wider, or reach further, than float32 operators."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression, SGDClassifier

from agreement import assert_exact, operators, run
from sklearn_adapters.fitting import fit, labels, numbers

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.mark.parametrize("loss", ["log_loss", "modified_huber"])
@pytest.mark.parametrize("classes", [2, 3])
def test_probabilities_have_the_estimators_dtype(classes, loss):
    X = numbers("float32")
    model = fit(SGDClassifier(loss=loss, max_iter=5, random_state=0), X, labels(X, classes))
    exported = assert_exact(model, X[:12], X, methods=["predict", "predict_proba"])
    assert run(exported, X)["predict_proba"].dtype == model.predict_proba(X).dtype


def test_subnormal_probabilities_have_finite_logarithms():
    X = numbers("float32", columns=1)
    model = fit(LogisticRegression(), X, labels(X, 3))
    model.coef_, model.intercept_ = np.float32([[0], [-1], [-2]]), np.zeros(3, np.float32)
    rows = np.float32([[1], [45], [90]])
    assert np.isfinite(model.predict_log_proba(rows)[2, 1])
    assert_exact(model, rows, rows, methods=["predict_log_proba"])


@given(st.integers(0, 2**16), st.sampled_from([2, 3, 5]), st.permutations(["predict", "predict_proba"]))
def test_tied_scores_give_the_first_label_from_one_product(seed, classes, methods):
    rng = np.random.default_rng(seed)
    X = rng.integers(-1, 2, (40, 3)).astype(np.float32)
    model = LogisticRegression().fit(X, np.array(list("edcba"))[np.arange(40) % classes])
    for name in ("coef_", "intercept_"):
        setattr(model, name, rng.integers(-1, 2, getattr(model, name).shape).astype(np.float32))
    used = operators(assert_exact(model, X, X, methods=methods, verify=False))
    assert "LinearClassifier" in used and "ArgMax" not in used
    assert sum(name in ("Gemm", "MatMul", "LinearClassifier") for name in used) == 1 + (classes == 2)
