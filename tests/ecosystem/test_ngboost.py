import numpy as np
import pytest
from ngboost import NGBClassifier, NGBRegressor, distns
from sklearn.linear_model import Ridge

import onnxctx
from agreement import assert_exact
from loans import BAD, GRADE, LOSS, assert_answers, loans

X, NEW = loans("array")
QUICK = {"n_estimators": 5, "verbose": False, "random_state": 0, "learning_rate": 0.3}


@pytest.mark.parametrize("name", ["Normal", "LogNormal", "Exponential", "Gamma", "Laplace", "Poisson", "T", "Weibull"])
def test_the_mean_of_each_distribution(name):
    y = np.round(LOSS * 2) if name == "Poisson" else LOSS
    assert_exact(NGBRegressor(getattr(distns, name), **QUICK).fit(X, y), X, NEW)


@pytest.mark.parametrize("options", [{"col_sample": 0.7}, {"Base": Ridge()}], ids=["trees", "ridge"])
def test_parameters_and_intervals(options):
    assert_answers(
        NGBRegressor(**options, **QUICK).fit(X, LOSS),
        X,
        NEW,
        scale=lambda boost, X: boost.pred_dist(X).params["scale"],
        interval=lambda boost, X: np.column_stack(boost.pred_dist(X).interval(0.9)),
        spread=lambda boost, X: boost.pred_dist(X).std(),
        start=lambda boost, X: boost.predict(X, max_iter=0),
        early=lambda boost, X: boost.predict(X, max_iter=2),
    )


@pytest.mark.parametrize("y", [BAD, np.unique(GRADE, return_inverse=True)[1]], ids=["two classes", "three classes"])
def test_classifier(y):
    assert_exact(NGBClassifier(distns.k_categorical(y.max() + 1), **QUICK).fit(X, y), X, NEW)


def test_a_quantile_without_a_closed_form_is_refused():
    boost = NGBRegressor(distns.Gamma, **QUICK).fit(X, LOSS)
    with pytest.raises(onnxctx.UnsupportedError, match=r"gamma\.ppf"):
        onnxctx.to_onnx(boost, X, methods={"high": lambda boost, X: boost.pred_dist(X).ppf(0.9)})


def test_an_unfitted_model_says_so():
    with pytest.raises(onnxctx.InputError, match="not fitted"):
        onnxctx.to_onnx(NGBRegressor(), X)
