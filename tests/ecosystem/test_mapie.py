import pytest
from mapie import classification, regression
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import GammaRegressor, LogisticRegression, Ridge

import onnxctx
from loans import GRADE, LOSS, assert_answers, loans

X, NEW = loans("array")
LEVELS = {"confidence_level": [0.8, 0.9]}
INTERVALS = {"predict": "predict", "predict_interval": lambda model, X: model.predict_interval(X)[1]}
SETS = {"predict": "predict", "predict_set": lambda model, X: model.predict_set(X)[1]}


def split(model, y):
    return model.fit(X[:200], y[:200]).conformalize(X[200:], y[200:])


@pytest.mark.parametrize(("estimator", "score"), [(Ridge(), "absolute"), (GammaRegressor(), "gamma")])
def test_split_intervals(estimator, score):
    model = regression.SplitConformalRegressor(estimator, conformity_score=score, prefit=False, **LEVELS)
    assert_answers(split(model, LOSS), X, NEW, **INTERVALS)


@pytest.mark.parametrize("method", ["base", "plus", "minmax"])
def test_cross_validated_intervals(method):
    model = regression.CrossConformalRegressor(Ridge(), method=method, cv=3, random_state=0, **LEVELS)
    assert_answers(model.fit_conformalize(X, LOSS), X, NEW, **INTERVALS)


@pytest.mark.filterwarnings("ignore")
def test_bootstrap_intervals_where_some_rows_are_in_every_sample():
    model = regression.JackknifeAfterBootstrapRegressor(Ridge(), resampling=4, random_state=0, **LEVELS)
    assert_answers(model.fit_conformalize(X, LOSS), X, NEW, **INTERVALS)


def test_quantile_intervals():
    model = regression.ConformalizedQuantileRegressor(GradientBoostingRegressor(loss="quantile", n_estimators=5))
    assert_answers(split(model, LOSS), X, NEW, **INTERVALS)


@pytest.mark.parametrize("score", ["lac", "aps", "raps", "top_k"])
def test_split_sets(score):
    model = classification.SplitConformalClassifier(
        LogisticRegression(), conformity_score=score, prefit=False, random_state=0, **LEVELS
    )
    assert_answers(split(model, GRADE), X, NEW, **SETS)


def test_cross_validated_sets():
    model = classification.CrossConformalClassifier(LogisticRegression(), cv=3, random_state=0, **LEVELS)
    assert_answers(model.fit_conformalize(X, GRADE), X, NEW, **SETS)


def test_randomized_sets_are_refused():
    model = classification.SplitConformalClassifier(LogisticRegression(), conformity_score="aps", prefit=False)
    methods = {"sets": lambda model, X: model.predict_set(X, {"include_last_label": "randomized"})[1]}
    with pytest.raises(onnxctx.UnsupportedError, match="random numbers"):
        onnxctx.to_onnx(split(model, GRADE), X, methods=methods)
