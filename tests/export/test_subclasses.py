"""A subclass never inherits an exporter that its own code has made wrong, even without verification."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectorMixin
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeRegressor

from agreement import assert_exact, operators
from onnxctx import UnsupportedError

X = np.random.default_rng(0).normal(size=(80, 3))
y = X[:, 0] > 0


class OwnFit(LogisticRegression):
    def fit(self, X, y):
        return super().fit(X, ~y)


class OwnScores(LogisticRegression):
    def decision_function(self, X):
        return super().decision_function(X) - 1


class OwnHelper(LinearRegression):
    def _decision_function(self, X):
        return X @ self.coef_ * 2


class OwnMask(SelectorMixin, BaseEstimator):
    def fit(self, X, y):
        return self

    def _get_support_mask(self):
        return np.array([True, False, True])


class OwnProbabilities(RandomForestClassifier):
    def predict_proba(self, X):
        return super().predict_proba(X) * [0.3, 1]


class OwnLikelihood(GaussianNB):
    def _joint_log_likelihood(self, X):
        return super()._joint_log_likelihood(X) + np.array([0, 2])


class OwnValidation(DecisionTreeRegressor):
    def _validate_X_predict(self, X, check_input):
        return np.float32(-X)


@pytest.mark.parametrize("cls", [OwnFit, OwnScores, OwnHelper, OwnMask])
def test_it_is_exported_with_its_own_code(cls):
    assert operators(assert_exact(cls().fit(X, y), X[:10], X[10:], verify=False))


def assert_exact_or_refused(model, methods):
    try:
        assert_exact(model, X[:10], X[10:], methods=methods, verify=False)
    except UnsupportedError as error:
        assert error.path == type(model).__name__


@pytest.mark.parametrize("cls", [OwnProbabilities, OwnLikelihood, OwnValidation])
def test_it_is_exact_or_refused(cls):
    assert_exact_or_refused(cls().fit(X, y), ["predict"])


def test_an_override_counts_even_if_another_output_has_used_it():
    class Squared(LinearDiscriminantAnalysis):
        def predict_proba(self, X):
            return super().predict_proba(X) ** 2

    model, methods = Squared().fit(X, np.arange(80) % 3), ["predict_proba", "predict_log_proba"]
    assert_exact_or_refused(model, methods)


@pytest.mark.parametrize("name", ["predict", "_decision_function"])
@pytest.mark.parametrize("on_the_class", [True, False])
def test_a_patched_method_is_noticed(name, on_the_class, monkeypatch):
    model = LinearRegression().fit(X, X[:, 0])
    if on_the_class:
        monkeypatch.setattr(LinearRegression, name, lambda self, X: np.maximum(X @ self.coef_, 0), raising=False)
    else:
        monkeypatch.setattr(model, name, lambda X: np.maximum(X @ model.coef_, 0), raising=False)
    assert_exact(model, np.abs(X), X, verify=False)
