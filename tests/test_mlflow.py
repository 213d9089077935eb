"""Real MLflow, with a store in a temporary folder. conftest.py turns its telemetry off."""

import json
from pathlib import Path

import lightgbm
import mlflow
import numpy as np
import pandas as pd
import pytest
from mlflow.pyfunc import scoring_server
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import onnxctx
import onnxctx.mlflow
from onnxctx.graph import files

pytestmark = pytest.mark.filterwarnings("ignore:::mlflow.*")

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "loan amount": np.where(np.arange(60) % 7 == 1, np.nan, RNG.normal(size=60)),
        "town": pd.Series(RNG.choice(["Lyon", "Zürich", "Bern"], 60)).mask(np.arange(60) % 9 == 2),
        "rooms": RNG.integers(1, 4, 60),
        "opened": pd.date_range("2030-01-02", periods=60, freq="11D"),
    }
)
y = RNG.choice(["approve", "deny", "refer"], 60)
NUMBERS = RNG.normal(size=(60, 2))
COLUMNS = make_column_transformer(
    (SimpleImputer(), ["loan amount"]),
    (OneHotEncoder(), ["town", "rooms"]),
    (FunctionTransformer(lambda rows: rows["opened"].dt.month.to_frame()), ["opened"]),
)
PIPELINE = make_pipeline(COLUMNS, LogisticRegression()).fit(X[:40], y[:40])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MLflow makes its default store there


@pytest.fixture
def logged(tmp_path):
    """Logs a model, and opens it again as MLflow's clients do."""
    before = mlflow.get_tracking_uri()
    mlflow.set_tracking_uri((tmp_path / "store").as_uri())

    def log(model, **options):
        with mlflow.start_run(experiment_id=mlflow.create_experiment("loans")):
            return mlflow.pyfunc.load_model(onnxctx.mlflow.log_model(model, name="model", **options).model_uri)

    yield log
    mlflow.set_tracking_uri(before)


def assert_classifies(answers, estimator, rows):
    assert list(answers) == ["predict", "predict_proba_approve", "predict_proba_deny", "predict_proba_refer"]
    assert answers["predict"].tolist() == estimator.predict(rows).tolist()
    np.testing.assert_allclose(answers.iloc[:, 1:], estimator.predict_proba(rows), rtol=1e-9)


@pytest.mark.parametrize("example", [None, X[:5]], ids=["bare", "with a signature"])
def test_a_frame_gets_labels_and_probabilities(logged, example):
    model = logged(onnxctx.to_onnx(PIPELINE, X[:40]), input_example=example)
    answers = model.predict(X[40:].iloc[:, ::-1])
    assert_classifies(answers, PIPELINE, X[40:])
    assert answers.index.equals(X.index[40:])
    assert (model.metadata.signature is None) == (example is None)
    assert model.get_raw_model().classes_.tolist() == PIPELINE.classes_.tolist()
    with pytest.raises(onnxctx.InputError, match="town"):
        model.predict(X.assign(town="Paris"))


def served(model, rows):
    records = json.loads(rows.to_json(orient="records", date_format="iso", double_precision=15))
    request, schema = json.dumps({"dataframe_records": records}), model.metadata.get_input_schema()
    reply = scoring_server.invocations(request, "application/json", model, schema)
    return pd.DataFrame(json.loads(reply.response)["predictions"])


@pytest.mark.parametrize("example", [None, X[:5]], ids=["bare", "with a signature"])
def test_mlflow_s_server_answers_json(logged, example):
    model = logged(onnxctx.to_onnx(PIPELINE, X[:40]), input_example=example)
    for rows in (X[40:], X[1:2], X[2:3]):  # the single rows lack a number and a text
        assert_classifies(served(model, rows), PIPELINE, rows)


@pytest.mark.parametrize("signed", [False, True])
def test_a_booster_s_categories(logged, signed):
    rows = X.drop(columns="opened").astype({"town": "category", "rooms": "category"})
    booster = lightgbm.LGBMClassifier(n_estimators=3, min_child_samples=2, min_data_per_group=2, verbose=-1).fit(
        rows, y
    )
    model = logged(onnxctx.to_onnx(booster, rows), input_example=rows[:5] if signed else None)
    for part in (rows[30:], rows[2:3]):
        plain = part.astype({"town": object, "rooms": int})
        assert_classifies(model.predict(plain if signed else part), booster, part)
        assert_classifies(served(model, part), booster, part)


@pytest.mark.parametrize(
    ("estimator", "rows", "columns"),
    [
        (Ridge(), NUMBERS, ["predict_0", "predict_1"]),
        (StandardScaler(), pd.DataFrame(NUMBERS, columns=["a", "b"]), ["transform_a", "transform_b"]),
        (make_pipeline(TfidfVectorizer(), Ridge()), X["town"].fillna("").tolist(), ["predict_0", "predict_1"]),
    ],
)
@pytest.mark.parametrize("signed", [False, True])
def test_other_rows_and_answers(estimator, rows, columns, signed, tmp_path):
    model = onnxctx.to_onnx(estimator.fit(rows, NUMBERS), rows)
    onnxctx.mlflow.save_model(model, tmp_path / "model", input_example=rows[:2] if signed else None)
    answers = mlflow.pyfunc.load_model(tmp_path / "model").predict(rows)
    assert list(answers) == columns
    np.testing.assert_allclose(answers, getattr(estimator, columns[0].partition("_")[0])(rows), atol=1e-12)


def test_a_model_s_data_file_goes_with_it(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "INLINE_LIMIT", 1000)
    rows = RNG.normal(size=(3, 5000))
    onnxctx.save(onnxctx.to_onnx(ridge := Ridge().fit(rows, [1, 2, 3]), rows), tmp_path / "m.onnx")
    onnxctx.mlflow.save_model(tmp_path / "m.onnx", tmp_path / "model", extra_pip_requirements=["scipy"])
    next(tmp_path.glob("*.data")).unlink()
    np.testing.assert_allclose(
        mlflow.pyfunc.load_model(tmp_path / "model").predict(rows)["predict"], ridge.predict(rows)
    )
    required = Path(tmp_path, "model", "requirements.txt").read_text().split()
    assert {f"onnxctx[mlflow]=={onnxctx.__version__}", "scipy"} <= set(required)
