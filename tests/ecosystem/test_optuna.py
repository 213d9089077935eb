import optuna
import pytest
from optuna_integration import OptunaSearchCV
from sklearn.linear_model import LogisticRegression

from agreement import assert_exact
from loans import BAD, loans


@pytest.mark.filterwarnings("ignore")
def test_search():
    X, new = loans("numbers")
    space = {"C": optuna.distributions.FloatDistribution(0.01, 10, log=True)}
    search = OptunaSearchCV(LogisticRegression(), space, n_trials=2, cv=2, random_state=0).fit(X, BAD)
    assert_exact(search, X, new, methods=["predict", "predict_proba", "decision_function"])
