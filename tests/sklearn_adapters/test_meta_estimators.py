"""Estimators that wrap others, alone and nested."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import StackingClassifier, StackingRegressor, VotingClassifier, VotingRegressor
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_selection import RFE, RFECV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RANSACRegressor, Ridge, RidgeClassifier
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    HalvingGridSearchCV,
    HalvingRandomSearchCV,
    KFold,
    RandomizedSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier, OutputCodeClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier, MultiOutputRegressor, RegressorChain
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder, StandardScaler
from sklearn.semi_supervised import SelfTrainingClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import onnxctx
from agreement import assert_exact
from sklearn_adapters.fitting import FORMS, TRAINING_ROWS, exact, fit, flags, labels, numbers, targets

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")

LINEAR, MARGIN = LogisticRegression(max_iter=8), RidgeClassifier()
TREE, REGRESSION_TREE = (cls(max_depth=3, random_state=0) for cls in (DecisionTreeClassifier, DecisionTreeRegressor))
CLASSIFIERS = [("linear", LINEAR), ("unused", "drop"), ("tree", TREE)]
REGRESSORS = [("linear", Ridge()), ("unused", "drop"), ("tree", REGRESSION_TREE)]

ANY_CLASSES = {
    "hard vote": VotingClassifier([*CLASSIFIERS, ("margin", MARGIN)]),
    "tied vote": VotingClassifier([*CLASSIFIERS, ("margin", MARGIN)], weights=[0.1, 9, 0.3, 0.2]),
    "soft vote": VotingClassifier(CLASSIFIERS, voting="soft", weights=[2, 9, 1]),
    "stack": StackingClassifier([*CLASSIFIERS, ("margin", MARGIN)], LINEAR, cv=2),
    "stack of labels": StackingClassifier(CLASSIFIERS, TREE, cv=2, stack_method="predict", passthrough=True),
    **{
        f"{method} {name}": CalibratedClassifierCV(inner, method=method, cv=2, ensemble=inner is MARGIN)
        for method in ("sigmoid", "isotonic", "temperature")
        for name, inner in {"margins": MARGIN, "probabilities": TREE}.items()
    },
    **{
        f"{wrapper.__name__} {type(inner).__name__}": wrapper(inner)
        for wrapper in (OneVsRestClassifier, OneVsOneClassifier)
        for inner in (LINEAR, TREE)
    },
    "regressors against the rest": OneVsRestClassifier(Ridge()),
    "codes": OutputCodeClassifier(MARGIN, random_state=0),
    "codes of trees": OutputCodeClassifier(TREE, code_size=3, random_state=0),
    "self-training": SelfTrainingClassifier(LINEAR),
    "elimination": RFE(LINEAR, n_features_to_select=3),
    "grid": GridSearchCV(LINEAR, {"C": [0.1, 1]}, cv=2),
}


@pytest.mark.parametrize(("form", "classes"), [("float64", 2), ("float32", 3), ("sparse", 4)])
@pytest.mark.parametrize("name", ANY_CLASSES)
def test_classifiers(name, form, classes):
    X = numbers(form)
    y = labels(X, classes)
    exact(ANY_CLASSES[name], X, y.astype(object) if name == "self-training" else y)


@pytest.mark.parametrize(
    "model",
    [
        FixedThresholdClassifier(LINEAR),
        FixedThresholdClassifier(MARGIN, pos_label="fig"),
        FixedThresholdClassifier(TREE, threshold=1.0, pos_label="fig"),
        FixedThresholdClassifier(LINEAR, threshold=-0.7, response_method="decision_function", pos_label="pear"),
        TunedThresholdClassifierCV(LINEAR, cv=2, thresholds=9),
        TunedThresholdClassifierCV(MARGIN, cv=2, thresholds=9, scoring=make_scorer(f1_score, pos_label="fig")),
        RandomizedSearchCV(MARGIN, {"alpha": [1, 9]}, n_iter=2, cv=2),
        HalvingGridSearchCV(LINEAR, {"C": [0.1, 1]}, cv=2, random_state=0),
        HalvingRandomSearchCV(TREE, {"max_depth": [1, 2]}, cv=2, random_state=0),
        RFECV(MARGIN, cv=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_thresholds_and_searches(model):
    X = numbers("frame")
    exact(model, X, labels(X, 2))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("model", "count"),
    [
        (VotingRegressor(REGRESSORS), None),
        (VotingRegressor(REGRESSORS, weights=[0.3, 1, 2]), None),
        (StackingRegressor(REGRESSORS, Ridge(), cv=2, passthrough=True), None),
        (RANSACRegressor(REGRESSION_TREE, min_samples=30, max_trials=3, random_state=0), None),
        (MultiOutputRegressor(Ridge()), 3),
        (RegressorChain(Ridge(), order=[2, 0, 1]), 3),
        (RegressorChain(REGRESSION_TREE), 1),
    ],
    ids=lambda value: type(value).__name__,
)
def test_regressors(model, count, form):
    X = numbers(form)
    exact(model, X, targets(X, count))


@pytest.mark.parametrize("form", ["float32", "sparse"])
@pytest.mark.parametrize(
    "model",
    [
        OneVsRestClassifier(LINEAR),
        MultiOutputClassifier(LINEAR),
        ClassifierChain(TREE),
        *(
            ClassifierChain(LINEAR, order=[1, 2, 0], chain_method=method)
            for method in ("predict_proba", "predict_log_proba", "decision_function")
        ),
        StackingClassifier([("tree", TREE), ("each", OneVsRestClassifier(LINEAR))], TREE, cv=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_several_labels(model, form):
    X = numbers(form)
    exact(model, X, flags(X))


def test_targets_with_their_own_classes():
    X = numbers()
    exact(MultiOutputClassifier(TREE), X, np.column_stack([labels(X, 2), labels(X, 4)]))


def test_a_label_that_never_varies():
    X = numbers()
    exact(OneVsRestClassifier(LINEAR), X, np.column_stack([flags(X), np.ones(len(X), int), np.zeros(len(X), int)]))


@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
def test_a_class_that_one_fold_never_saw(method):
    X = numbers()
    y = labels(X, 3)
    y[:3] = "grape"
    exact(CalibratedClassifierCV(LINEAR, method=method, cv=list(KFold(2).split(X[:TRAINING_ROWS]))), X, y)


def test_one_against_one_on_a_precomputed_kernel():
    X = numbers()
    exact(OneVsOneClassifier(SVC(kernel="precomputed")), X @ X[:TRAINING_ROWS].T, labels(X, 3))


def test_frozen_estimators():
    X = numbers()
    y = labels(X, 2)
    frozen = FrozenEstimator(fit(LINEAR, X, y))
    exact(CalibratedClassifierCV(frozen), X, y)
    exact(make_pipeline(FrozenEstimator(PCA(2).fit(X)), LINEAR), X, y)
    assert_exact(FixedThresholdClassifier(frozen, threshold=0.8), X[:9], X)
    assert_exact(FixedThresholdClassifier(fit(LINEAR, X, y), threshold=0.2), X[:9], X)


def test_a_search_over_a_transformer():
    exact(GridSearchCV(PCA(), {"n_components": [1, 2]}, cv=2), numbers())


def test_members_choose_their_own_columns():
    X = numbers("frame").assign(colour=np.resize(["red", "green", "blue"], 130))
    columns = make_column_transformer((OneHotEncoder(), ["colour"]), (StandardScaler(), ["x0", "x1"]))
    member = make_pipeline(columns, LINEAR)
    vote = VotingClassifier([("a", OneVsRestClassifier(member)), ("b", member)], voting="soft")
    vote = fit(vote, X, labels(numbers(), 3))
    assert_exact(vote, X[["x1", "colour", "x0"]], X[["x1", "colour", "x0"]])


WRAPPERS = [
    lambda inner: VotingClassifier([("a", inner), ("b", LINEAR)], voting="soft"),
    lambda inner: StackingClassifier([("a", inner)], LINEAR, cv=2, passthrough=True),
    lambda inner: CalibratedClassifierCV(inner, cv=2, ensemble=False),
    lambda inner: CalibratedClassifierCV(inner, method="isotonic", cv=2),
    lambda inner: make_pipeline(MaxAbsScaler(), inner),
    lambda inner: GridSearchCV(inner, {}, cv=2),
    OneVsRestClassifier,
    SelfTrainingClassifier,
]


@given(st.sampled_from(WRAPPERS), st.sampled_from(WRAPPERS), st.sampled_from([LINEAR, TREE]), st.integers(2, 3))
def test_nested_in_any_order(outer, middle, inner, classes):
    X = numbers()
    exact(outer(middle(inner)), X, np.unique(labels(X, classes), return_inverse=True)[1] * 3, verify=False)


def test_errors_name_the_member():
    X = numbers()
    vote = fit(VotingRegressor(REGRESSORS), X, targets(X))
    with pytest.raises(onnxctx.InputError, match=r"linear > Ridge: it was fitted on 5 columns"):
        onnxctx.to_onnx(vote, X[:, :3])


@pytest.mark.parametrize("model", [OneVsOneClassifier(LINEAR), ClassifierChain(LINEAR)], ids=["pairs", "chain"])
def test_wrappers_that_drop_names_check_them_first(model):
    X = numbers("frame")
    fitted = fit(model, X, flags(X) if isinstance(model, ClassifierChain) else labels(X, 3))
    with pytest.raises(onnxctx.InputError, match="another order"):
        onnxctx.to_onnx(fitted, pd.DataFrame(X, columns=X.columns[::-1]), verify=False)


def test_a_matrix_for_each_member_is_refused():
    X = numbers()
    vote = fit(VotingClassifier(CLASSIFIERS, voting="soft", flatten_transform=False), X, labels(X, 2))
    with pytest.raises(onnxctx.UnsupportedError, match="flatten_transform=True"):
        onnxctx.to_onnx(vote, X, methods=["transform"])
