import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeClassifier
from sklego import decomposition, linear_model, meta, mixture, naive_bayes, preprocessing

from agreement import assert_exact
from loans import BAD, GRADE, LOSS, assert_both_reject, loans

pytestmark = pytest.mark.filterwarnings("ignore")
CASES = [
    (preprocessing.ColumnCapper(), LOSS),
    (preprocessing.ColumnDropper(["age"]), LOSS),
    (preprocessing.ColumnSelector(["ratio", "age"]), LOSS),
    (preprocessing.IdentityTransformer(), LOSS),
    (preprocessing.InformationFilter(["age"], alpha=0.5), LOSS),
    (preprocessing.IntervalEncoder(n_chunks=4), LOSS),
    (preprocessing.MonotonicSplineTransformer(), LOSS),
    (preprocessing.OrthogonalTransformer(), LOSS),
    (preprocessing.RepeatingBasisFunction("age", n_periods=4), LOSS),
    (preprocessing.TypeSelector(include="number"), LOSS),
    (decomposition.PCAOutlierDetection(2, threshold=0.5), LOSS),
    (naive_bayes.GaussianMixtureNB(random_state=0), GRADE),
    (linear_model.DeadZoneRegressor(), LOSS),
    (meta.SubjectiveClassifier(LogisticRegression(), {0: 0.5, 1: 0.5}), BAD),
    (linear_model.ImbalancedLinearRegression(), LOSS),
    (linear_model.LADRegression(), LOSS),
    (linear_model.QuantileRegression(), LOSS),
    (meta.ConfusionBalancer(LogisticRegression()), GRADE),
    (meta.DecayEstimator(Ridge()), LOSS),
    (meta.EstimatorTransformer(Ridge()), LOSS),
    (meta.Thresholder(LogisticRegression(), 0.3), BAD),
    (meta.ZeroInflatedRegressor(DecisionTreeClassifier(max_depth=3, random_state=0), Ridge()), LOSS * BAD),
    (mixture.GMMClassifier(random_state=0), GRADE),
    (mixture.GMMOutlierDetector(random_state=0), LOSS),
]


@pytest.mark.parametrize(("estimator", "y"), CASES, ids=[type(estimator).__name__ for estimator, _ in CASES])
def test_traced_classes(estimator, y):
    X, new = loans("numbers")
    assert_exact(estimator.fit(X, y), X, new)


def test_dict_mapper():
    X, new = (rows[["job", "home"]] for rows in loans("dirty"))
    assert_exact(preprocessing.DictMapper({"rent": 1, "pilot": 2}, -1).fit(X), X, new)


@pytest.mark.parametrize(("estimator", "y"), [(Ridge(), LOSS), (LogisticRegression(), BAD)])
def test_groups_with_a_fallback_for_unseen_ones(estimator, y):
    X, new = loans()
    new.loc[::7, "job"] = "poet"
    assert_exact(meta.GroupedPredictor(estimator, ["home", "job"]).fit(X, y), X, new)


@pytest.mark.parametrize(
    "options",
    [{"use_global_model": False}, {"shrinkage": "relative"}, {"shrinkage": "relative", "use_global_model": False}],
)
def test_an_unseen_group_without_a_fallback_is_rejected(options):
    X, new = loans()
    model = meta.GroupedPredictor(Ridge(), ["home", "job"], **options).fit(X, LOSS)
    assert_both_reject(model.predict, assert_exact(model, X, new), new.assign(job="poet"))
