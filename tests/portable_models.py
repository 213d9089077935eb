"""Estimators for the portable target, with rows that they were not fitted on: plain ones, and some on thresholds."""

from functools import cache

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.special import log_softmax, softmax
from sklearn import ensemble, impute, neighbors, svm
from sklearn import preprocessing as prep
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA, DictionaryLearning
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import CategoricalNB, GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier, XGBRegressor

import onnxctx

RNG = np.random.default_rng(0)
WIDE = RNG.normal(1, 2, (300, 4)).astype(np.float32).astype(float)  # float64, with only the digits of float32
SINGLE = WIDE.astype(np.float32)
GAPS = np.where(RNG.random(WIDE.shape) < 0.1, np.float32("nan"), SINGLE)
CODES, COUNTS = np.rint(GAPS), RNG.integers(1, 200, WIDE.shape)
VALUE = WIDE[:, 0] + WIDE[:, 1] * WIDE[:, 2]
THREE = np.digitize(VALUE, [0, 3])
TABLE = pd.DataFrame({"size": GAPS[:, 0], "rooms": COUNTS[:, 1] % 5, "lift": WIDE[:, 2] > 0})
COLUMNS = make_column_transformer((impute.SimpleImputer(), ["size"]), (prep.OneHotEncoder(), ["rooms", "lift"]))
QUIET = {"silent": True, "allow_writing_files": False, "thread_count": 1}


def smooth(X):
    return np.c_[np.log1p(abs(X)), np.clip(X, 0, 4), np.tanh(X), np.arctan(X), np.exp(-X * X), np.sort(X, axis=1)]


def stepped(X):
    return np.c_[np.floor(X / 7), np.floor(X[:, :2] * X[:, 2:] / X[:, 2:]), X / 100 > 0.3, X % 3]


def compared(X):
    return np.c_[X > 1, X >= 1, X < 1, X <= 1, ~(X < 1), ~(X <= 1), X != 1, X[:, :2] > X[:, 2:], np.isinf(X)] * 2.0


def divided(X):
    whole = np.rint(X)
    return np.c_[whole % 0.1, whole // 0.1, X * 1e6 % 7, np.fmod(X[:, :2] * 1e4, X[:, 2:]), X % np.inf < 1, 3 % X]


def ranked(X):
    order = np.argsort(np.rint(np.c_[X, -X, X]), axis=1, kind="stable")
    return np.c_[order, softmax(X, axis=1), log_softmax(X, axis=1)]


def scaled(estimator):
    return make_pipeline(impute.SimpleImputer(), prep.StandardScaler(), estimator)


MODELS = {
    "logistic": (make_pipeline(prep.StandardScaler(), PCA(3), LogisticRegression()), WIDE, THREE),
    "text labels": (LogisticRegression(), SINGLE, np.array(["low", "middle", "high"])[THREE]),
    "data frame": (make_pipeline(COLUMNS, LogisticRegression()), TABLE, THREE),
    "one-hot": (make_pipeline(prep.OneHotEncoder(handle_unknown="ignore"), Ridge()), CODES, VALUE),
    "scaled bins": (make_pipeline(prep.StandardScaler(), prep.KBinsDiscretizer(12, encode="ordinal")), SINGLE, VALUE),
    "quantiles": (prep.QuantileTransformer(n_quantiles=20), GAPS, VALUE),
    "polynomial": (make_pipeline(prep.PolynomialFeatures(), Ridge()), SINGLE, VALUE),
    "iterative imputer": (impute.IterativeImputer(max_iter=2, tol=1), GAPS, VALUE),
    "neighbours imputer": (impute.KNNImputer(), GAPS, VALUE),
    "traced functions": (prep.FunctionTransformer(smooth), GAPS, VALUE),
    "traced comparisons": (prep.FunctionTransformer(compared), CODES, VALUE),
    "traced remainders": (prep.FunctionTransformer(divided), GAPS, VALUE),
    "traced ranks": (prep.FunctionTransformer(ranked), GAPS, VALUE),
    "traced steps": (prep.FunctionTransformer(stepped), COUNTS.astype(float), VALUE),
    "traced integers": (prep.FunctionTransformer(lambda X: X[:, :2] * X[:, 2:] + X[:, :2] // 7), COUNTS, VALUE),
    "network": (MLPClassifier((16, 16), max_iter=20, random_state=0), WIDE, THREE),
    "SVC": (svm.SVC(), WIDE, THREE),
    "neighbours": (neighbors.KNeighborsClassifier(), WIDE, THREE),
    "k-means": (KMeans(3, random_state=0), WIDE, THREE),
    "naive Bayes": (GaussianNB(), WIDE, THREE),
    "categorical Bayes": (CategoricalNB(), COUNTS % 4, THREE),
    "quadratic": (QuadraticDiscriminantAnalysis(), WIDE, THREE),
    "sparse codes": (DictionaryLearning(3, max_iter=3, random_state=0), WIDE, THREE),
    "calibrated": (CalibratedClassifierCV(svm.LinearSVC(), cv=2), WIDE, THREE),
    "tree": (DecisionTreeClassifier(random_state=0), GAPS, THREE),
    "tree on codes": (DecisionTreeClassifier(random_state=0), CODES, THREE),
    "scaled forest": (scaled(ensemble.RandomForestClassifier(8, random_state=0)), GAPS.astype(float), THREE),
    "boosting": (ensemble.GradientBoostingClassifier(n_estimators=8, random_state=0), WIDE, THREE),
    "histogram boosting": (ensemble.HistGradientBoostingRegressor(max_iter=8), GAPS.astype(float), VALUE),
    "isolation forest": (ensemble.IsolationForest(n_estimators=8, random_state=0), SINGLE, VALUE),
    "LightGBM": (LGBMClassifier(n_estimators=8, verbose=-1, n_jobs=1), GAPS.astype(float), THREE),
    "LightGBM categories": (
        LGBMRegressor(n_estimators=8, verbose=-1, n_jobs=1),
        TABLE.astype({"rooms": "category"}),
        VALUE,
    ),
    "scaled LightGBM": (scaled(LGBMRegressor(n_estimators=8, verbose=-1, n_jobs=1)), GAPS.astype(float), VALUE),
    "XGBoost categories": (
        XGBRegressor(n_estimators=8, n_jobs=1, enable_categorical=True),
        TABLE.astype({"rooms": "category"}),
        VALUE,
    ),
    "CatBoost categories": (CatBoostRegressor(8, cat_features=["rooms"], **QUIET), TABLE, VALUE),
    "XGBoost on codes": (XGBRegressor(n_estimators=8, n_jobs=1), CODES, VALUE),
    "scaled XGBoost": (scaled(XGBClassifier(n_estimators=8, n_jobs=1)), GAPS, THREE),
    "CatBoost": (CatBoostClassifier(8, **QUIET), GAPS, THREE),
    "scaled CatBoost": (scaled(CatBoostRegressor(8, **QUIET)), GAPS, VALUE),
}
_WITH_THRESHOLDS = ("tree", "forest", "boost", "GBM", "Boost", "bins")


@cache
def exported(name, **options):
    """The fitted estimator, its portable model, and rows to compare them on."""
    estimator, X, y = MODELS[name]
    estimator.fit(X[:200], y[:200])
    model, rows = onnxctx.to_onnx(estimator, X[:200], target="portable", **options), X[200:]
    if isinstance(X, np.ndarray) and any(word in name for word in _WITH_THRESHOLDS):
        rows = np.concatenate([rows, X[:200], *_around_steps(estimator, X)])
    return estimator, model, rows


def _around_steps(estimator, X):
    """Pairs of rows, one float32 step apart, between which the estimator's answer changes. Bisection finds them."""
    methods = "predict_proba", "score_samples", "predict", "transform"
    answer = next(getattr(estimator, method) for method in methods if hasattr(estimator, method))
    low, high = X[200:].copy(), X[200:].copy()
    cells = np.arange(len(low)), np.arange(len(low)) % X.shape[1]
    low[cells], high[cells] = np.nan_to_num(low[cells]) - 2, np.nan_to_num(low[cells]) + 2
    low, high = (side.astype(np.float32).astype(X.dtype) for side in (low, high))
    first = answer(low)
    for _ in range(40):
        middle = ((low + high) / 2).astype(np.float32).astype(X.dtype)
        same = (answer(middle) == first).reshape(len(low), -1).all(axis=1)[:, None]
        low, high = np.where(same, middle, low), np.where(same, high, middle)
    return low, high


def feeds(model, rows):
    """The model's inputs, in its order."""
    if isinstance(rows, np.ndarray):
        return [np.ascontiguousarray(rows, np.float32)]
    return [rows[[info.name]].to_numpy(np.float32) for info in model.graph.input]


def assert_answers(estimator, model, outputs, rows):
    """``outputs`` are what a runtime returned for the rows."""
    answers = dict(zip((info.name for info in model.graph.output), outputs, strict=True))
    assert answers.pop("valid").all()
    for method, got in answers.items():
        wanted = np.asarray(getattr(estimator, method)(rows))
        if wanted.dtype.kind == "f":
            scale = np.nanmax(np.abs(wanted), axis=0)
            np.testing.assert_array_equal(np.isnan(got), np.isnan(wanted))
            assert (np.nan_to_num(np.abs(got - wanted)) <= 1e-5 * scale).all(), method
        else:
            np.testing.assert_array_equal(
                estimator.classes_[got] if wanted.dtype.kind == "U" else got.ravel(), wanted.ravel()
            )
