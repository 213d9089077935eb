"""The same answers in onnxruntime-web, and in each release of onnxruntime that the docs or `onnxctx inspect` claim."""

import json
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.decomposition import NMF, PCA
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import DotProduct
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, RadiusNeighborsRegressor
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    PolynomialFeatures,
    QuantileTransformer,
    StandardScaler,
)
from sklearn.svm import SVC
from xgboost import XGBClassifier, XGBRegressor

import onnxctx
from agreement import assert_same, feed, session_of
from environments import UV
from onnxctx.cli.runtimes import oldest_runtime

pytestmark = pytest.mark.elsewhere

ROOT = Path(__file__).parents[2]
NEWEST = int(onnxruntime.__version__.split(".")[1])
RNG = np.random.default_rng(0)
NUMBERS = RNG.normal(size=(300, 4))
GAPPY = np.where(RNG.random(NUMBERS.shape) < 0.1, np.nan, NUMBERS)
LABELS = np.digitize(NUMBERS[:, 0] + NUMBERS[:, 1], [-1, 1])
TABLE = pd.DataFrame({"size": GAPPY[:, 0], "rooms": LABELS + 1, "町": RNG.choice(["a", "é", "東京"], 300)})
WORDS = ["Café", "STRASSE", "ΟΔΟΣ", "東京", "naïve", "plain", "it's", "İstanbul", "x"]
TEXTS = np.array([" ".join(RNG.choice(WORDS, RNG.integers(0, 6))) for _ in LABELS], dtype=object)
COLUMNS = make_column_transformer((SimpleImputer(), ["size", "rooms"]), (OneHotEncoder(), ["町"]))
AMOUNTS = RNG.integers(-5 * 10**9, 5 * 10**9, (300, 4))


def capped(amounts):
    return np.column_stack([np.clip(amounts, 0, 4 * 10**9), amounts.max(axis=1)]) / 1e9


class Reasons(LGBMRegressor):
    def predict(self, X):
        return super().predict(X, pred_contrib=True)


CASES = {
    "large integers": (make_pipeline(FunctionTransformer(capped), Ridge()), AMOUNTS),
    "scaled product": (SVC(kernel="poly", gamma=0.1), NUMBERS),
    "Gaussian process": (GaussianProcessRegressor(0.3 * DotProduct(), alpha=1.0, optimizer=None), NUMBERS),
    "NMF": (make_pipeline(NMF(2, random_state=0), Ridge()), abs(NUMBERS)),
    "radius": (RadiusNeighborsRegressor(3.0), NUMBERS),
    "numeric": (make_pipeline(StandardScaler(), PCA(3), LogisticRegression()), NUMBERS),
    "float32": (LogisticRegression(), NUMBERS.astype(np.float32)),
    "data frame": (make_pipeline(COLUMNS, LogisticRegression()), TABLE),
    "forest": (RandomForestClassifier(20, random_state=0), GAPPY),
    "histogram boosting": (HistGradientBoostingRegressor(max_iter=20), GAPPY),
    "LightGBM": (LGBMClassifier(n_estimators=20, verbose=-1), TABLE.astype({"町": "category"})),
    "XGBoost": (XGBClassifier(n_estimators=20), GAPPY),
    "large XGBoost": (XGBRegressor(n_estimators=400, learning_rate=0.01), GAPPY),
    "large CatBoost": (CatBoostRegressor(100, verbose=False, allow_writing_files=False), GAPPY),
    "reasons": (Reasons(n_estimators=5, verbose=-1), GAPPY),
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


@cache
def exported(name, ml_opset):
    estimator, train, test = fitted(name)
    model = onnxctx.to_onnx(estimator, train, opset={"ai.onnx.ml": ml_opset})
    columns = {key: np.where(pd.isna(v), None, v).tolist() for key, v in feed(session_of(model), test).items()}
    return model, json.dumps(columns), {o.name: getattr(estimator, o.name)(test) for o in model.graph.output}


def assert_agrees(command, name, ml_opset, folder, environment=None):
    model, columns, wanted = exported(name, ml_opset)
    onnxctx.save(model, folder / "m.onnx")
    answers = json.loads(subprocess.check_output([*command, folder / "m.onnx", columns], env=environment))
    assert list(answers) == list(wanted)
    for method, values in answers.items():
        assert_same(np.reshape(values, wanted[method].shape), wanted[method])


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    folder = shutil.copytree(ROOT / "examples" / "web", tmp_path_factory.mktemp("web") / "app")
    subprocess.run(["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=folder, check=True)
    return ["node", folder / "predict.mjs"]


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """The environment variables under which Python imports the first release of a minor version of onnxruntime."""

    @cache
    def installed(minor):
        folder = tmp_path_factory.mktemp(f"onnxruntime-1.{minor}-")
        packages = [f"onnxruntime==1.{minor}.*", *["numpy==1.26.4"] * (minor == 18)]
        options = ["--python", sys.executable, "--target", folder, "--no-deps", "--resolution", "lowest"]
        result = subprocess.run([*UV, "pip", "install", *options, *packages], capture_output=True, text=True)
        if "no wheels" in " ".join(result.stderr.split()):
            return None
        assert result.returncode == 0, result.stderr
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", "")])}
        asking = [sys.executable, "-c", "import onnxruntime; print(onnxruntime.__version__)"]
        assert subprocess.check_output(asking, env=environment, text=True).startswith(f"1.{minor}.")
        return environment

    return lambda minor: installed(minor) or pytest.skip("this release has no wheel for this Python and platform")


def claimed(model):
    return int(oldest_runtime(model).split(".")[1])


@pytest.mark.parametrize("name", CASES)
def test_onnxruntime_web(node, name, tmp_path):
    assert_agrees(node, name, 5, tmp_path)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("minor", range(21, NEWEST + 1))
def test_models_in_each_release(release, minor, name, tmp_path):
    assert claimed(exported(name, 5)[0]) <= 21
    assert_agrees([sys.executable, "-c", IN_PYTHON], name, 5, tmp_path, release(minor))


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("minor", range(18, 22))
def test_models_with_the_older_ml_opset(release, minor, name, tmp_path):
    """They all agree before 1.21 too. For some, `inspect` does not claim so, as a fault could show on other rows."""
    assert claimed(exported(name, 4)[0]) <= 21
    assert_agrees([sys.executable, "-c", IN_PYTHON], name, 4, tmp_path, release(minor))


@pytest.mark.parametrize("minor", range(21, NEWEST + 1))
def test_arrays_in_each_release(release, minor):
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", "tests/array"]
    result = subprocess.run(command, cwd=ROOT, env=release(minor), capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-5000:]
