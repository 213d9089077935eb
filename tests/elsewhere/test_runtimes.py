"""The same answers in onnxruntime-web, and in the oldest onnxruntime that the docs and `onnxctx inspect` claim."""

import json
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, QuantileTransformer, StandardScaler
from sklearn.svm import SVC
from xgboost import XGBClassifier, XGBRegressor

import onnxctx
from agreement import assert_same, feed, session_of
from environments import environment
from onnxctx.cli.inspection import oldest_runtime

pytestmark = pytest.mark.elsewhere

RNG = np.random.default_rng(0)
NUMBERS = RNG.normal(size=(300, 4))
GAPPY = np.where(RNG.random(NUMBERS.shape) < 0.1, np.nan, NUMBERS)
LABELS = np.digitize(NUMBERS[:, 0] + NUMBERS[:, 1], [-1, 1])
TABLE = pd.DataFrame({"size": GAPPY[:, 0], "rooms": LABELS + 1, "町": RNG.choice(["a", "é", "東京"], 300)})
WORDS = ["Café", "STRASSE", "ΟΔΟΣ", "東京", "naïve", "plain", "it's", "İstanbul", "x"]
TEXTS = np.array([" ".join(RNG.choice(WORDS, RNG.integers(0, 6))) for _ in LABELS], dtype=object)
COLUMNS = make_column_transformer((SimpleImputer(), ["size", "rooms"]), (OneHotEncoder(), ["町"]))
CASES = {
    "numeric": (make_pipeline(StandardScaler(), PCA(3), LogisticRegression()), NUMBERS),
    "float32": (LogisticRegression(), NUMBERS.astype(np.float32)),
    "data frame": (make_pipeline(COLUMNS, LogisticRegression()), TABLE),
    "forest": (RandomForestClassifier(20, random_state=0), GAPPY),
    "histogram boosting": (HistGradientBoostingRegressor(max_iter=20), GAPPY),
    "LightGBM": (LGBMClassifier(n_estimators=20, verbose=-1), TABLE.astype({"町": "category"})),
    "XGBoost": (XGBClassifier(n_estimators=20), GAPPY),
    "large XGBoost": (XGBRegressor(n_estimators=400, learning_rate=0.01), GAPPY),
    "CatBoost": (CatBoostClassifier(20, cat_features=["町"], verbose=False, allow_writing_files=False), TABLE),
    "TF-IDF": (make_pipeline(TfidfVectorizer(ngram_range=(1, 2), strip_accents="unicode"), Ridge()), TEXTS),
    "hashing": (make_pipeline(HashingVectorizer(analyzer="char_wb", ngram_range=(2, 3)), Ridge()), TEXTS),
    "SVC": (SVC(), NUMBERS),
    "neighbours": (KNeighborsClassifier(), NUMBERS),
    "MLP": (MLPClassifier(8, max_iter=20, random_state=0), NUMBERS),
    "k-means": (KMeans(3, random_state=0), NUMBERS),
    "naive Bayes": (GaussianNB(), NUMBERS),
    "features": (
        make_pipeline(QuantileTransformer(n_quantiles=20), PolynomialFeatures(), RBFSampler(), Ridge()),
        NUMBERS,
    ),
}

IN_PYTHON = """
import json, sys, numpy, onnxruntime
session, columns = onnxruntime.InferenceSession(sys.argv[1]), json.loads(sys.argv[2])
dtypes = {"tensor(string)": object, "tensor(float)": "f", "tensor(double)": "d", "tensor(int64)": "q"}
answers = session.run(None, {i.name: numpy.array(columns[i.name], dtypes[i.type]) for i in session.get_inputs()})
print(json.dumps({o.name: answer.ravel().tolist() for o, answer in zip(session.get_outputs(), answers)}))
"""


@cache
def fitted(name):
    estimator, X = CASES[name]
    if name.startswith("large"):  # such a model takes another path for a large batch
        return estimator.fit(X[:200], RNG.normal(size=200)), X[:200], np.tile(X[200:], (6, 1))
    return estimator.fit(X[:200], LABELS[:200]), X[:200], X[200:]


def agrees(command, name, path, **options):
    estimator, train, test = fitted(name)
    model = onnxctx.to_onnx(estimator, train, **options)
    onnxctx.save(model, path)
    columns = {key: np.where(pd.isna(v), None, v).tolist() for key, v in feed(session_of(model), test).items()}
    answers = json.loads(subprocess.check_output([*command, path, json.dumps(columns)]))
    assert list(answers) == [output.name for output in model.graph.output]
    for method, values in answers.items():
        want = getattr(estimator, method)(test)
        assert_same(np.reshape(values, want.shape), want)
    return model


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    folder = shutil.copytree(Path(__file__).parents[2] / "examples" / "web", tmp_path_factory.mktemp("web") / "app")
    subprocess.run(["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=folder, check=True)
    return ["node", folder / "predict.mjs"]


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    @cache
    def command(version):
        packages = [f"onnxruntime=={version}.0", "numpy<2"]
        return [environment(tmp_path_factory.mktemp("runtime"), *packages), "-c", IN_PYTHON]

    return command


@pytest.mark.parametrize("name", CASES)
def test_onnxruntime_web(node, name, tmp_path):
    assert agrees(node, name, tmp_path / "m.onnx")


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="these runtimes have no wheels for it")
@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(("version", "options"), [("1.21", {}), ("1.18", {"opset": {"ai.onnx.ml": 4}})])
def test_the_oldest_onnxruntime(old, version, options, name, tmp_path):
    claimed = oldest_runtime(agrees(old(version), name, tmp_path / "m.onnx", **options))
    assert claimed <= version
    if claimed != version:
        agrees(old(claimed), name, tmp_path / "m.onnx", **options)
