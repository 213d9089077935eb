"""Every supported scikit-learn class against its own method, as its time over that of `load()`.

`estimators.py REGEX` runs the cases whose names match, such as `SVC` or `digits`.
"""

from timing import geometric_mean, race  # isort: skip

import json
import re
import statistics
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse
from sklearn.base import is_classifier, is_regressor
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.experimental import enable_halving_search_cv, enable_iterative_imputer  # noqa: F401
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import all_estimators, get_tags

import onnxctx
from onnxctx.export import registry
from workloads import TEST_ROWS, documents

TRAINING_ROWS = 1000
BATCHES = (1, 100, TEST_ROWS)
METHODS = ("predict_proba", "predict", "transform", "score_samples")  # a class is timed on the first that it has
RESULTS = Path(__file__).parents[1] / "build" / "estimators.json"

# Classes keep their defaults, but for what they need to fit these rows in a few seconds. The keys are patterns.
ARGUMENTS = {
    r"(Voting|Stacking)Classifier": {"estimators": [("a", GaussianNB()), ("b", DecisionTreeClassifier())]},
    r"(Voting|Stacking)Regressor": {"estimators": [("a", Ridge()), ("b", DecisionTreeRegressor())]},
    r"OneVs.*|OutputCode.*|.*ThresholdClassifier.*|SelfTraining.*|MultiOutputClassifier|ClassifierChain": {
        "estimator": GaussianNB()
    },
    r"MultiOutputRegressor|RegressorChain|SelectFromModel|RFE.*": {"estimator": Ridge()},
    r"SequentialFeatureSelector": {"estimator": Ridge(), "n_features_to_select": 2, "cv": 2},
    r".*GridSearchCV": {"estimator": Ridge(), "param_grid": {"alpha": [1, 2]}},
    r".*Random.*SearchCV": {"estimator": Ridge(), "param_distributions": {"alpha": [1, 2]}},
    r"FrozenEstimator": {"estimator": None},
    r"Pipeline": {"steps": [("scale", StandardScaler()), ("ridge", Ridge())]},
    r"FeatureUnion": {"transformer_list": [("scaled", StandardScaler()), ("components", PCA(5))]},
    r"ColumnTransformer": {"transformers": [("scaled", StandardScaler(), slice(10))], "remainder": "passthrough"},
    r"FunctionTransformer": {"func": np.arcsinh},
    r"SparseCoder": {"dictionary": None},
    r".*(DictionaryLearning|SparsePCA|NMF)|LatentDirichletAllocation": {"n_components": 10, "max_iter": 20},
    r".*RandomProjection|KernelPCA|FactorAnalysis|FastICA": {"n_components": 10},
    r".*GaussianMixture": {"n_components": 5},
    r"NeighborhoodComponentsAnalysis|IterativeImputer|TheilSenRegressor|LogisticRegressionCV": {"max_iter": 2},
    r"TheilSenRegressor": {"max_subpopulation": 100},
    r"GaussianProcess.*": {"optimizer": None},
    r"GaussianProcessRegressor": {"alpha": 0.01},
    r"GraphicalLassoCV": {"alphas": [0.1, 0.2]},
    r"QuadraticDiscriminantAnalysis": {"reg_param": 0.1},
    r"LocalOutlierFactor": {"novelty": True},
    r"RadiusNeighbors.*": {"radius": None},
    r"RadiusNeighborsClassifier": {"outlier_label": "most_frequent"},
    r"MeanShift": {"max_iter": 2},
    r"Label(Propagation|Spreading)": {"gamma": 0.1},
    r"IsotonicRegression": {"out_of_bounds": "clip"},
    r"CategoricalNB": {"min_categories": 8},
    r"HashingVectorizer|FeatureHasher": {"n_features": 1024},
    r"(Count|Tfidf)Vectorizer": {"max_features": 1024},
}
NOT_NEGATIVE = r".*(NMF|Chi2Sampler)|LatentDirichletAllocation|(Multinomial|Complement)NB|TfidfTransformer"


def noise(columns=20):
    """Gaussian noise, and a score that depends on it."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(TRAINING_ROWS + TEST_ROWS, columns))
    return X, X @ rng.normal(size=columns) + rng.normal(size=len(X))


def digits():
    """The UCI handwritten digits that come with scikit-learn. The timed rows are drawn from those not fitted on."""
    X, y = load_digits(return_X_y=True)
    rows = np.r_[:TRAINING_ROWS, np.random.default_rng(0).integers(TRAINING_ROWS, len(X), TEST_ROWS)]
    return X[rows] / 16, y[rows].astype(float)


DATA = {"noise": noise, "digits": digits}


def build(name, cls, X, scores):
    arguments = {}
    for pattern, more in ARGUMENTS.items():
        arguments |= more if re.fullmatch(pattern, name) else {}
    from_the_rows = {
        "estimator": lambda: Ridge().fit(X, scores),
        "dictionary": lambda: X[:10] / np.linalg.norm(X[:10], axis=1, keepdims=True),
        "radius": lambda: np.quantile(np.linalg.norm(X - X[0], axis=1), 0.02),
    }
    estimator = cls(**arguments | {key: make() for key, make in from_the_rows.items() if arguments.get(key, 0) is None})
    return estimator.set_params(random_state=0) if "random_state" in estimator.get_params(deep=False) else estimator


def rows_for(name, X):
    """The rows in the form that this class takes."""
    levels = np.digitize(X[:, :10], [-1, 0.1, 0.5, 0.9])
    words = np.array(["pear", "fig", "apple", "kiwi", "lime"], dtype=object)[levels]
    if name in ("DictVectorizer", "FeatureHasher"):
        return [{"fruit": word, "weight": weight} for word, weight in zip(words[:, 3], X[:, 4].tolist(), strict=True)]
    if name.endswith("Vectorizer"):
        return documents(None, TRAINING_ROWS, 3000)[0]
    if name.endswith(("Encoder", "LabelBinarizer")):
        return words[:, 3] if name.startswith("Label") else words[:, 2:6]
    if name.endswith("Imputer") or name == "MissingIndicator":
        return np.where(np.random.default_rng(0).random(X.shape) < 0.05, np.nan, X)
    if name == "KernelCenterer":
        return X @ X[:TRAINING_ROWS].T
    others = {"CategoricalNB": levels, "IsotonicRegression": X[:, 3]}
    return others.get(name, abs(X) if re.fullmatch(NOT_NEGATIVE, name) else X)


def target_for(name, estimator, X, scores):
    if not get_tags(estimator).target_tags.single_output or re.fullmatch(r"CCA|PLS(Canonical|SVD)", name):
        several = scores[:, None] + X[:, 2:5] * scores.std()
        return (several > np.median(several, axis=0)).astype(int) if is_classifier(estimator) else several
    if is_regressor(estimator):
        return scores - scores.min() + 1
    return np.digitize(scores, np.quantile(scores, [0.5] if "Threshold" in name else [1 / 3, 2 / 3]))


def measure(name, cls, data):
    """The method, and for each batch size the estimator's seconds and ours."""
    X, scores = data()
    train = slice(TRAINING_ROWS)
    estimator, rows = build(name, cls, X[train], scores[train]), rows_for(name, X)
    takes_labels = name.endswith(("LabelEncoder", "LabelBinarizer"))
    estimator.fit(rows[train], *[] if takes_labels else [target_for(name, estimator, X[train], scores[train])])
    method = next(method for method in METHODS if hasattr(estimator, method))
    model = onnxctx.load(onnxctx.to_onnx(estimator, rows[:20], methods=[method], verify=False), threads=1)
    rivals, test = (getattr(estimator, method), getattr(model, method)), rows[TRAINING_ROWS:]
    check(*(rival(test[:100]) for rival in rivals))
    return method, [race(*(partial(rival, test[:count]) for rival in rivals), seconds=0.05) for count in BATCHES]


def check(want, got):
    want = want.toarray() if scipy.sparse.issparse(want) else np.asarray(want)
    if want.dtype.kind == "f":
        np.testing.assert_allclose(got, want, rtol=0, atol=1e-6 * np.abs(want[np.isfinite(want)]).max())
    else:
        np.testing.assert_array_equal(got, want)


def cases():
    classes = {
        name: cls
        for name, cls in all_estimators()
        if name == "FrozenEstimator"
        or any((key := registry.find_key(cls, method)) and key not in registry.REFUSALS for method in METHODS)
    }
    found = {f"{name}, {label}": (name, cls, data) for label, data in DATA.items() for name, cls in classes.items()}
    return found | {
        "SplineTransformer, 200 columns": ("SplineTransformer", classes["SplineTransformer"], partial(noise, 200))
    }


def main(only=""):
    warnings.simplefilter("ignore")
    sizes = " | ".join(f"{count:,}" for count in BATCHES)
    print(f"| Case | Method | {sizes} | Ours on {TEST_ROWS:,}, ms |\n|---|---|--:|--:|--:|--:|")
    results = {}
    for label, case in cases().items():
        if re.search(only, label):
            method, times = measure(*case)
            results[label] = [theirs / ours for theirs, ours in times]
            figures = " | ".join(f"{figure:.2f}" for figure in (*results[label], 1000 * times[-1][1]))
            print(f"| {label} | {method} | {figures} |", flush=True)
    print(f"\n| Over {len(results)} cases | {sizes} |\n|---|--:|--:|--:|")
    summaries = {"Geometric mean": geometric_mean, "Median": statistics.median, "Worst": min}
    for name, summary in (summaries | {"Share at 1 or above": lambda ratios: np.mean(np.array(ratios) >= 1)}).items():
        print(f"| {name} | {' | '.join(f'{summary(column):.2f}' for column in zip(*results.values(), strict=True))} |")
    if not only:
        RESULTS.parent.mkdir(exist_ok=True)
        RESULTS.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main(*sys.argv[1:])
