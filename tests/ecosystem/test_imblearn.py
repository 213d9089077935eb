import numpy as np
import pytest
from imblearn import FunctionSampler, ensemble
from imblearn.combine import SMOTETomek
from imblearn.over_sampling import SMOTE, SMOTENC
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import RandomUnderSampler
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from agreement import assert_exact
from loans import BAD, GRADE, NUMERIC, assert_answers, loans


def columns():
    return make_column_transformer((SimpleImputer(), NUMERIC), (OneHotEncoder(handle_unknown="ignore"), ["job"]))


@pytest.mark.parametrize("sampler", [SMOTE(random_state=0), SMOTETomek(random_state=0), FunctionSampler()], ids=repr)
def test_samplers_between_steps_are_skipped(sampler):
    X, new = loans("dirty")
    forest = RandomForestClassifier(5, random_state=0)
    assert_exact(make_pipeline(columns(), sampler, "passthrough", StandardScaler(), forest).fit(X, GRADE), X, new)


def test_a_sampler_of_text_inside_a_search():
    X, new = loans()
    pipeline = make_pipeline(SMOTENC(["job", "home"], random_state=0), columns(), LogisticRegression())
    assert_exact(GridSearchCV(pipeline, {"logisticregression__C": [0.1, 1]}, cv=2).fit(X, BAD), X, new)


def test_a_pipeline_of_transformers_runs_both_ways():
    X, new = loans("array")
    pipeline = make_pipeline(StandardScaler(), RandomUnderSampler(random_state=0), PCA()).fit(X, BAD)
    assert_answers(pipeline, X, new, transform="transform", inverse_transform="inverse_transform")


@pytest.mark.parametrize(
    "cls",
    [
        ensemble.BalancedBaggingClassifier,
        ensemble.BalancedRandomForestClassifier,
        ensemble.EasyEnsembleClassifier,
        ensemble.RUSBoostClassifier,
    ],
)
def test_ensembles(cls):
    X, new = loans("array")
    with np.errstate(divide="ignore"):
        assert_exact(cls(n_estimators=2, random_state=0).fit(X, BAD), X, new)
