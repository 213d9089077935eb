"""Every scikit-learn class that answers for new rows: each method that it offers is exact, or is a listed refusal."""

import re
import warnings

import numpy as np
import pytest
from sklearn.base import is_classifier
from sklearn.experimental import enable_halving_search_cv, enable_iterative_imputer  # noqa: F401
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import MaxAbsScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import all_estimators, get_tags

import onnxctx
from agreement import METHODS, assert_exact, assert_same, run
from onnxctx.export import registry
from sklearn_adapters.fitting import LABELS, TRAINING_ROWS, flags, labels, numbers, targets

pytestmark = pytest.mark.filterwarnings("ignore")

CLASSES = {
    name: cls
    for name, cls in all_estimators()
    if name == "FrozenEstimator" or any(hasattr(cls, method) for method in METHODS)
}
# Each form of the input, with how many classes a classifier gets.
FORMS = {"float64": 3, "float32": 2, "sparse": 3}

# Wherever a class has one of these, it is set, to keep the fit small and seeded.
QUICK = {"random_state": 0, "n_estimators": 3, "max_iter": 5, "cv": 2, "n_components": 2, "n_clusters": 3}
QUICK |= {"max_subpopulation": 20, "n_quantiles": 20, "optimizer": None, "n_init": 1}

LINEAR = LogisticRegression(max_iter=9)
MEMBERS = {
    "Classifier": [("linear", LINEAR), ("tree", DecisionTreeClassifier(max_depth=2, random_state=0))],
    "Regressor": [("linear", Ridge()), ("tree", DecisionTreeRegressor(max_depth=2, random_state=0))],
}
# By a pattern for the class's name.
ARGUMENTS = {
    r"(Voting|Stacking)Classifier": {"estimators": MEMBERS["Classifier"]},
    r"(Voting|Stacking)Regressor": {"estimators": MEMBERS["Regressor"]},
    r"VotingClassifier": {"voting": "soft"},
    r"OneVs.*|OutputCode.*|.*ThresholdClassifier.*|SelfTraining.*|MultiOutputClassifier|ClassifierChain|RFE.*": {
        "estimator": LINEAR
    },
    r"MultiOutputRegressor|RegressorChain|SelectFromModel|SequentialFeatureSelector": {"estimator": Ridge()},
    r".*GridSearchCV": {"estimator": LINEAR, "param_grid": {"C": [1, 2]}},
    r".*Random.*SearchCV": {"estimator": LINEAR, "param_distributions": {"C": [1, 2]}},
    r"FrozenEstimator": {"estimator": LogisticRegression().fit(numbers(), labels(numbers(), 3))},
    r"Pipeline": {"steps": [("scale", MaxAbsScaler()), ("linear", LINEAR)]},
    r"FeatureUnion": {"transformer_list": [("scaled", MaxAbsScaler()), ("raw", "passthrough")]},
    r"ColumnTransformer": {"transformers": [("scaled", MaxAbsScaler(), [3, 0])], "remainder": "passthrough"},
    r"SparseCoder": {"dictionary": numbers()[:4]},
    r"SelectKBest": {"k": 2},
    r"Binarizer": {"threshold": 1.5},
    r"BernoulliNB": {"binarize": 1.5},
    r"FunctionTransformer": {"func": np.sqrt},
    r"HashingVectorizer|FeatureHasher": {"n_features": 32},
    r"LocalOutlierFactor": {"novelty": True},
    r"RadiusNeighbors(Classifier|Regressor)": {"radius": 9.0},
    r"SGDClassifier": {"loss": "log_loss"},
    r"GaussianProcessRegressor": {"alpha": 0.1},
    r"Label(Propagation|Spreading)": {"gamma": 0.5},
    r".*SV[CR]|OneClassSVM|AffinityPropagation": {"max_iter": 200},
    r"LinearDiscriminantAnalysis": {"n_components": 1},
}


def build(name):
    cls, arguments = CLASSES[name], {}
    for pattern, more in ARGUMENTS.items():
        arguments |= more if re.fullmatch(pattern, name) else {}
    estimator = cls(**arguments)
    own = estimator.get_params(deep=False).keys() - arguments.keys()
    estimator.set_params(**{key: value for key, value in QUICK.items() if key in own})
    return estimator


def other_input(name):
    """The rows of a class that takes something other than a matrix of numbers, else None."""
    words = np.random.default_rng(0).choice(LABELS, (130, 3)).astype(object)
    if name in ("DictVectorizer", "FeatureHasher"):
        return [{"fruit": word, "weight": weight} for word, weight in zip(words[:, 0], numbers()[:, 0], strict=True)]
    if name.endswith("Vectorizer"):
        return words[:, 0] + " " + words[:, 1] + ", " + words[:, 2]
    if name in ("LabelEncoder", "LabelBinarizer"):
        return words[:, 0]
    return words if name.endswith("Encoder") or name == "MultiLabelBinarizer" else None


def matrix_for(estimator, X):
    name, tags = type(estimator).__name__, get_tags(estimator).input_tags
    if name.endswith("Imputer") or name == "MissingIndicator":
        return X * np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, 1).astype(X.dtype)
    if name == "CategoricalNB":
        return X.round() % 3
    if name == "IsotonicRegression":
        return X[:, 0]
    return X @ X[:TRAINING_ROWS].T if tags.pairwise else X


def target_for(estimator, X, classes):
    name, tags = type(estimator).__name__, get_tags(estimator).target_tags
    if not tags.single_output or name in ("CCA", "PLSCanonical", "PLSSVD"):
        return flags(X) if is_classifier(estimator) else targets(X, 3)
    if name.startswith("Neighborhood"):  # in scikit-learn 1.10 its labels must be numbers
        return np.unique(labels(X, classes), return_inverse=True)[1]
    if is_classifier(estimator) or name == "TargetEncoder":
        return labels(X, 2 if "Threshold" in name else classes).astype(object)
    if name.startswith(("Select", "GenericUnivariate")):
        return (targets(X) > np.median(targets(X))).astype(int)
    return np.exp(targets(X) / 8)


def is_refused(estimator, method):
    return registry.find_key(type(estimator), method) in registry.REFUSALS


def forms_of(name):
    if other_input(name) is not None:
        return ["float64"]
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # some classes are deprecated
        return FORMS if get_tags(build(name)).input_tags.sparse else ["float64", "float32"]


@pytest.mark.parametrize(("name", "form"), [(name, form) for name in CLASSES for form in forms_of(name)])
def test_every_method_is_exact_or_a_listed_refusal(name, form):
    estimator, X = build(name), other_input(name)
    X = matrix_for(estimator, numbers(form)) if X is None else X
    sample, test, y = X[:12], X[TRAINING_ROWS:], target_for(estimator, numbers(form), FORMS[form])
    if name in ("LabelEncoder", "LabelBinarizer", "MultiLabelBinarizer"):
        estimator.fit(X[:TRAINING_ROWS])
    else:
        estimator.fit(X[:TRAINING_ROWS], y[:TRAINING_ROWS])

    offered = [method for method in METHODS if hasattr(estimator, method)]
    if (name, form) == ("PCA", "sparse"):  # scikit-learn scores dense rows only
        offered.remove("score_samples")
    assert offered
    for method in offered:
        if is_refused(estimator, method):
            with pytest.raises(onnxctx.UnsupportedError):
                onnxctx.to_onnx(estimator, sample, methods=[method], verify=False)
    methods = [method for method in offered if not is_refused(estimator, method)]
    if name.endswith("NMF"):  # a row's answer depends on the batch
        assert_same(run(onnxctx.to_onnx(estimator, sample), test)["transform"], estimator.transform(test))
    elif isinstance(X, list):
        assert_same(onnxctx.load(onnxctx.to_onnx(estimator, sample)).transform(test), estimator.transform(test))
    elif methods:
        assert_exact(estimator, sample, test, methods=methods, verify=form == "float64")


def test_the_sweep_finds_the_experimental_classes_too():
    assert {"HalvingGridSearchCV", "IterativeImputer", "Ridge"} <= CLASSES.keys()
