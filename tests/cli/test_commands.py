import json
import os
import pickle
import pty
import subprocess
import sys
from pathlib import Path

import catboost
import joblib
import lightgbm
import numpy as np
import onnx
import pandas as pd
import pytest
import skops.io
import xgboost
from click.testing import CliRunner
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import onnxctx
from onnxctx.cli.commands import commands
from onnxctx.cli.notation import Notation
from onnxctx.graph.walking import all_nodes

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "size m²": np.where(RNG.random(120) < 0.1, np.nan, RNG.normal(1000, 300, 120)),
        "code": RNG.choice(["007", "010", "123"], 120),
        "zip": RNG.choice(["1000", "2000"], 120),
        "country": RNG.choice(["NA", "FR", "Côte, d'Ivoire"], 120),
        "rooms": RNG.integers(1, 4, 120),
        "lift": RNG.random(120) < 0.5,
    }
)
y = (X["code"] == "007") ^ (X["size m²"] > 1100)
COLUMNS = make_column_transformer((SimpleImputer(), ["size m²"]), (OneHotEncoder(), list(X)[1:]))
PIPELINE = make_pipeline(COLUMNS, LogisticRegression()).fit(X, np.where(y, "yes", "no"))
NUMBERS = RNG.normal(size=(120, 2))
SCRIPT = Path(sys.executable).with_name("onnxctx")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    joblib.dump(PIPELINE, "m.joblib")
    X.assign(target=y).to_csv("s.csv", index=False)


def invoke(line, code=0):
    result = CliRunner().invoke(commands, line.split(), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def export(model="m.joblib --trust", sample="s.csv", code=0):
    result = invoke(f"export {model} --sample {sample} -o m.onnx", code)
    return result.stderr if code else onnxctx.load("m.onnx")


def test_the_options_for_clients():
    sources = "m.joblib --trust --sample s.csv --method label=predict --method predict_proba"
    invoke(f"export {sources} -o m.onnx --layout matrix --input-dtype float32 --batch-size 2 --on-invalid flag")
    runner = onnxctx.load("m.onnx")
    assert {name: kind.shape for name, kind in runner.inputs.items()} == {"X_float32": (2, 3), "X_string": (2, 3)}
    assert list(runner.methods) == ["label", "predict_proba", "valid"]
    assert runner.label(X).tolist() == PIPELINE.predict(X).tolist()
    assert "The model agrees" in invoke(f"verify m.onnx {sources}").stdout


def test_export_verify_and_inspect():
    assert "The model agrees with Pipeline" in invoke("export m.joblib --trust --sample s.csv -o m.onnx").stdout
    report = json.loads(invoke("verify m.onnx m.joblib --trust --sample s.csv --json").stdout)["verification"]
    assert report["rows"] > 120
    facts = json.loads(invoke("inspect m.onnx --json").stdout)
    assert (facts["labels"], facts["bytes"]) == (["no", "yes"], os.path.getsize("m.onnx"))
    assert (facts["opsets"], facts["oldest_onnxruntime"]) == ({"ai.onnx": 21, "ai.onnx.ml": 5}, "1.18")
    assert (facts["inputs"]["code"], list(facts["outputs"])) == ("string['N', 1]", ["predict", "predict_proba"])
    assert sum(facts["nodes_by_step"].values()) == len(list(all_nodes(onnx.load("m.onnx").graph.node)))
    assert "  logisticregression > LogisticRegression" in invoke("inspect m.onnx").stdout


@pytest.mark.parametrize("sample", ["s.csv", "s.parquet"])
def test_the_fit_decides_the_types(sample):
    X.assign(target=y).iloc[:, ::-1].to_parquet("s.parquet")
    np.testing.assert_allclose(export(sample=sample).predict_proba(X), PIPELINE.predict_proba(X), rtol=1e-12)


def own_features(X):
    return pd.concat([X["when"].dt.month, X["zip"] == "1000", X["n"] * 2], axis=1)


def test_users_code_decides_types_too():
    rows = X[["zip"]].assign(when=pd.date_range("2030-01-01", periods=120, freq="5D"), n=1.5)
    joblib.dump(model := make_pipeline(FunctionTransformer(own_features), Ridge()).fit(rows, y), "m.joblib")
    rows.assign(n="02").to_csv("s.csv")
    np.testing.assert_allclose(export().predict(rows), model.predict(rows))


def test_estimators_without_column_names():
    skops.io.dump(ridge := Ridge().fit(NUMBERS, y), "m.skops")
    np.save("s.npy", NUMBERS)
    pd.DataFrame(NUMBERS, columns=["a", "b"]).assign(target=y).to_csv("s.csv", index=False)
    assert "--column" in export("m.skops", code=2)
    for sample in ("s.npy", "s.csv --column a --column b"):
        np.testing.assert_allclose(export("m.skops", sample).predict(NUMBERS), ridge.predict(NUMBERS))


def test_a_text_pipeline_takes_one_column():
    joblib.dump(model := make_pipeline(TfidfVectorizer(), Ridge()).fit(X["code"], y), "m.joblib")
    for sample in ("s.csv --column code", "s.csv --column zip"):
        np.testing.assert_allclose(export(sample=sample).predict(X["code"]), model.predict(X["code"]))


CATEGORICAL = X.astype(dict.fromkeys(["code", "zip", "country", "rooms"], "category"))


def test_lightgbm_s_own_file():
    booster = lightgbm.train({"verbose": -1, "min_data_per_group": 5}, lightgbm.Dataset(CATEGORICAL, y), 5)
    booster.save_model("m.txt")
    np.testing.assert_allclose(export("m.txt").predict(CATEGORICAL), booster.predict(CATEGORICAL))


@pytest.mark.parametrize("name", ["m.json", "m.ubj"])
def test_xgboost_s_own_files(name):
    model = xgboost.XGBClassifier(n_estimators=5, enable_categorical=True).fit(CATEGORICAL, y)
    model.save_model(name)
    np.testing.assert_allclose(export(name).predict_proba(CATEGORICAL), model.predict_proba(CATEGORICAL), rtol=1e-5)


def test_catboost_s_own_file():
    options = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
    model = catboost.CatBoostClassifier(10, cat_features=["code", "zip", "country", "rooms"], **options).fit(X, y)
    model.save_model("m.cbm")
    rows = X.astype({"zip": int})  # CatBoost does not tell 1000 from "1000"
    np.testing.assert_allclose(export("m.cbm").predict_proba(rows), model.predict_proba(X))


@pytest.mark.parametrize("kind", [xgboost.XGBRanker, xgboost.XGBModel])
def test_xgboost_s_estimators_stop_at_their_best_iteration(kind):
    grades, queries = np.random.default_rng(1).integers(0, 4, 120), np.repeat(np.arange(12), 10)
    groups = {"qid": queries[:60], "eval_qid": [queries[60:]]} if kind is xgboost.XGBRanker else {}
    model = kind(n_estimators=50, early_stopping_rounds=5, n_jobs=1)
    model.fit(NUMBERS[:60], grades[:60], eval_set=[(NUMBERS[60:], grades[60:])], verbose=False, **groups)
    assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
    model.save_model("m.json")
    np.save("s.npy", NUMBERS)
    np.testing.assert_allclose(export("m.json", "s.npy").predict(NUMBERS), model.predict(NUMBERS), rtol=1e-6)


@pytest.mark.parametrize("column", ["country", "rooms"])
def test_an_xgboost_file_without_category_names_takes_them_from_parquet(column):
    rows = CATEGORICAL[[column]]
    model = xgboost.XGBRegressor(n_estimators=5, enable_categorical=True).fit(rows, rows[column].cat.codes)
    saved = json.loads(model.get_booster().save_raw("json"))
    del saved["learner"]["gradient_booster"]["model"]["cats"]
    Path("m.json").write_text(json.dumps(saved))
    assert "keeps no names for the categories" in export("m.json", code=2)
    rows.to_parquet("s.parquet")
    np.testing.assert_allclose(export("m.json", "s.parquet").predict(rows), model.predict(rows), rtol=1e-6)


class Squares:
    def calc_ders_range(self, guesses, truths, weights):
        return [(truths[row] - guesses[row], -1) for row in range(len(truths))]  # numba compiles it, if installed


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("custom", [False, True])
@pytest.mark.parametrize("kind", [catboost.CatBoostRegressor, catboost.CatBoostClassifier])
def test_catboost_s_sums_and_custom_objectives_open_as_they_were_saved(kind, custom):
    options = {"silent": True, "allow_writing_files": False, "thread_count": 1}
    metric = "RMSE" if kind is catboost.CatBoostRegressor else "Logloss"
    model = kind(5, loss_function=Squares() if custom else metric, eval_metric=metric, **options)
    model.fit(NUMBERS, y.astype(int))
    model = model if custom else catboost.sum_models([model, model])
    model.save_model("m.cbm")
    np.save("s.npy", NUMBERS)
    np.testing.assert_allclose(export("m.cbm", "s.npy").predict(NUMBERS), model.predict(NUMBERS))


@pytest.mark.parametrize("written", ["categories", "some categories", "gaps", "plain"])
@pytest.mark.parametrize("name", ["m.txt", "m.json"])
def test_integer_categories_from_parquet(name, written):
    if name == "m.txt":
        model = lightgbm.train({"verbose": -1, "min_data_per_group": 5}, lightgbm.Dataset(CATEGORICAL, X["rooms"]), 5)
    else:
        model = xgboost.XGBRegressor(n_estimators=5, enable_categorical=True).fit(CATEGORICAL, X["rooms"])
    model.save_model(name)
    gaps = CATEGORICAL.assign(rooms=CATEGORICAL["rooms"].mask(X.index < 5))
    samples = {"categories": CATEGORICAL, "some categories": CATEGORICAL[X["rooms"] > 1], "gaps": gaps, "plain": X}
    samples[written].to_parquet("s.parquet")
    np.testing.assert_allclose(export(name, "s.parquet").predict(CATEGORICAL), model.predict(CATEGORICAL), rtol=1e-6)


@pytest.mark.parametrize("as_array", [False, True])
@pytest.mark.parametrize("dtype", [np.int64, np.uint8, np.float32, bool])
def test_verify_reads_a_csv_in_the_types_of_the_model_s_inputs(dtype, as_array):
    rows = pd.DataFrame(np.maximum(NUMBERS * 9, 0), columns=["a", "b"]).astype(dtype)
    sample = rows.to_numpy() if as_array else rows
    joblib.dump(model := Ridge().fit(sample, y), "m.joblib")
    onnxctx.save(onnxctx.to_onnx(model, sample), "m.onnx")
    rows.to_csv("s.csv", index=False)
    assert "agrees" in invoke("verify m.onnx m.joblib --trust --sample s.csv").stdout
    if dtype != np.float32:
        rows.assign(b=0.5).to_csv("s.csv", index=False)
        assert "data row 1 holds 0.5" in invoke("verify m.onnx m.joblib --trust --sample s.csv", 2).stderr


def test_verify_keeps_digits_as_text_where_the_model_takes_text():
    options = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
    model = catboost.CatBoostRegressor(5, cat_features=["zip"], **options).fit(X[["zip", "rooms"]], X["rooms"] + y)
    model.save_model("m.cbm")
    onnxctx.save(onnxctx.to_onnx(model, X[["zip", "rooms"]]), "m.onnx")
    assert "agrees" in invoke("verify m.onnx m.cbm --sample s.csv").stdout


def hours(X):
    return X["when"].dt.hour.to_frame()


def test_mixed_utc_offsets_are_named():
    rows = pd.DataFrame({"when": pd.date_range("2030-01-01", periods=120, freq="49h", tz="Europe/Paris")})
    joblib.dump(make_pipeline(FunctionTransformer(hours), Ridge()).fit(rows, y), "m.joblib")
    rows.to_csv("s.csv", index=False)
    assert "'when' mixes UTC offsets, as in '2030-01-01 00:00:00+01:00' in data row 1" in export(code=2)


def lacks_a_time(X):
    return X["when"].isna().to_frame()


def test_verify_takes_the_time_zone_from_the_model():
    rows = pd.DataFrame({"when": pd.date_range("2030-01-01", periods=120, freq="49h", tz="Europe/Paris")})
    joblib.dump(model := make_pipeline(FunctionTransformer(lacks_a_time), Ridge()).fit(rows, y), "m.joblib")
    onnxctx.save(onnxctx.to_onnx(model, rows), "m.onnx")
    rows.to_csv("s.csv", index=False)
    assert "agrees" in invoke("verify m.onnx m.joblib --trust --sample s.csv").stdout
    assert Notation.of([]).datetimes(rows["when"].astype(str), "Europe/Paris").tolist() == rows["when"].tolist()


@pytest.mark.parametrize("line", ["inspect none.onnx", "export m.joblib", "inspect s.csv --nope", "nope", ""])
def test_json_covers_usage_errors(line):
    assert json.loads(invoke(f"{line} --json", 2).stdout)["error"] == "UsageError"
    assert invoke(line, 2).stdout == ""


@pytest.mark.parametrize(("error", "code"), [(ZeroDivisionError, 3), (SystemExit, 3), (KeyboardInterrupt, 130)])
def test_an_unforeseen_error_is_no_traceback_and_no_difference(error, code, monkeypatch):
    def fail(*arguments):
        raise error

    monkeypatch.setattr(onnxctx.graph.files, "save", fail)
    line = "export m.joblib --trust --sample s.csv -o m.onnx --no-verify --json"
    assert json.loads(invoke(line, code).stdout)["error"] == error.__name__


class LeavesAMark:
    def __reduce__(self):
        return Path.touch, (Path("mark"),)


@pytest.mark.parametrize("model", ["m.pkl", "m.joblib", "m.skops --format pickle", "m.skops", "m.txt", "m.cbm"])
def test_no_code_runs_without_trust(model):
    Path(model.split()[0]).write_bytes(pickle.dumps(LeavesAMark()))
    assert ("--trust" in export(model, code=2)) == (model in ("m.pkl", "m.joblib", "m.skops --format pickle"))
    assert not Path("mark").exists()


def test_unknown_types_in_a_skops_file_need_trust():
    skops.io.dump(FunctionTransformer(np.cumsum).fit(NUMBERS), "m.skops")
    assert "--trust" in export("m.skops", code=2)


def test_exit_codes_and_json_errors():
    export()
    kept = Path("m.onnx").read_bytes()
    joblib.dump(make_pipeline(COLUMNS, LogisticRegression(C=0.1)).fit(X, np.where(y, "yes", "no")), "other.joblib")
    joblib.dump(make_pipeline(FunctionTransformer(sorted)), "opaque.joblib")
    for line, code, error in [
        ("verify m.onnx other.joblib --trust --sample s.csv", 1, "VerificationError"),
        ("export opaque.joblib --trust --sample s.csv -o m.onnx --column rooms", 3, "UnsupportedError"),
        ("export m.joblib --trust --sample s.csv -o m.joblib", 2, "InputError"),
        ("export m.joblib --trust --sample s.csv -o nowhere/m.onnx", 2, "InputError"),
        ("inspect s.csv", 2, "GraphError"),
    ]:
        assert json.loads(invoke(f"{line} --json", code).stdout)["error"] == error
    assert Path("m.onnx").read_bytes() == kept


def test_names_cannot_steer_the_terminal():
    rows = pd.DataFrame(NUMBERS, columns=["\x1b[2Ja", "[bold]b"])
    onnxctx.save(onnxctx.to_onnx(Ridge().fit(rows, y), rows), "m.onnx")
    shown = invoke("inspect m.onnx").stdout
    assert "\\x1b[2Ja" in shown
    assert "[bold]b" in shown


def test_the_installed_command_shows_progress_on_a_terminal():
    assert onnxctx.__version__ in invoke("--version").stdout
    assert "Exit codes" in invoke("--help").stdout
    export()
    screen, terminal = pty.openpty()
    environment = {**os.environ, "TERM": "xterm"}
    result = subprocess.check_output([SCRIPT, "inspect", "m.onnx", "--json"], stderr=terminal, env=environment)
    assert json.loads(result)["labels"] == ["no", "yes"]
    assert b"Reading" in os.read(screen, 4096)
    os.close(screen), os.close(terminal)
