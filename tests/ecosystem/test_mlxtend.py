import numpy as np
import pytest
from mlxtend import classifier, feature_selection, preprocessing, regressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from agreement import assert_exact
from loans import GRADE, LOSS, loans

CODES = np.unique(GRADE, return_inverse=True)[1]
CLASSIFIERS = [LogisticRegression(), GaussianNB(), DecisionTreeClassifier(max_depth=2, random_state=0)]
REGRESSORS = [Ridge(), DecisionTreeRegressor(max_depth=2, random_state=0)]
CASES = [
    (classifier.EnsembleVoteClassifier(CLASSIFIERS), GRADE),
    (classifier.EnsembleVoteClassifier(CLASSIFIERS, weights=[1, 2, 1]), GRADE),
    (classifier.EnsembleVoteClassifier(CLASSIFIERS, voting="soft", weights=[1, 2, 1]), GRADE),
    (classifier.StackingClassifier(CLASSIFIERS, LogisticRegression(), use_probas=True, average_probas=True), CODES),
    (classifier.StackingCVClassifier(CLASSIFIERS, LogisticRegression(), use_features_in_secondary=True), CODES),
    (regressor.StackingRegressor(REGRESSORS, Ridge()), LOSS),
    (regressor.StackingCVRegressor(REGRESSORS, Ridge(), random_state=0), LOSS),
    (feature_selection.ColumnSelector([2, 0]), LOSS),
    (feature_selection.SequentialFeatureSelector(Ridge(), k_features=2, cv=2), LOSS),
    (preprocessing.DenseTransformer(), LOSS),
]


@pytest.mark.parametrize(("estimator", "y"), CASES, ids=[type(estimator).__name__ for estimator, _ in CASES])
def test_traced_classes(estimator, y):
    X, new = loans("array")
    methods = [name for name in ("predict", "predict_proba") if hasattr(estimator, name)] or ["transform"]
    assert_exact(estimator.fit(X, y), X, new, methods=methods)
