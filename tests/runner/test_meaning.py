"""``load()`` gives the estimator's answer for the rows as they are given, or refuses them."""

import enum
import os
import pickle
import signal
import subprocess
import sys

import numpy as np
import onnx
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, RobustScaler, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

from agreement import assert_same, run
from onnxctx import GraphError, InputError, load, to_onnx

X = np.random.default_rng(0).poisson(1.0, (60, 3)) / 10
y = X @ [1.0, 2.0, 3.0]
X32, SPARSE = X.astype(np.float32), scipy.sparse.csr_matrix(X)
STORED_ZEROS = scipy.sparse.csr_matrix((0 * SPARSE.data, SPARSE.indices, SPARSE.indptr), X.shape)
TREE, BOOSTER = DecisionTreeRegressor(random_state=0), XGBRegressor(n_estimators=3, n_jobs=1)


@pytest.mark.parametrize(
    ("estimator", "sample", "rows", "message"),
    [
        (make_pipeline(StandardScaler(), BOOSTER), X32, X, "holds float64 and the model takes float32"),
        (make_pipeline(StandardScaler(), BOOSTER), X, X32, "holds float32 and the model takes float64"),
        (StandardScaler(), (X + 1e6).astype(np.float32), X + 1e6, "holds float64"),
        (BOOSTER, X, SPARSE, "the rows are sparse"),
        (BOOSTER, SPARSE, X, "the rows are dense"),
        (BOOSTER, SPARSE, STORED_ZEROS, "stores zeros"),
        (RobustScaler(), X + 1, SPARSE, "the rows are sparse"),
    ],
)
def test_a_form_that_changes_the_answer_is_refused(estimator, sample, rows, message):
    with pytest.raises(InputError, match=message):
        load(to_onnx(estimator.fit(sample, y), sample)).run(rows)


@pytest.mark.parametrize("estimator", [TREE, Ridge()], ids=type)
@pytest.mark.parametrize(("sample", "rows"), [(X32, X), (X, X32), (X, SPARSE), (SPARSE, X), (X, (X * 10).astype(int))])
def test_a_harmless_form_is_converted(estimator, sample, rows):
    runner = load(to_onnx(estimator.fit(sample, y), sample))
    assert_same(runner.predict(rows), estimator.predict(rows), single=True)


def test_an_arrow_table_is_read_by_name():
    frame = pd.DataFrame(X, columns=list("abc"))
    ridge, table = Ridge().fit(frame, y), pa.Table.from_pandas(frame[list("cab")])
    assert_same(load(to_onnx(ridge, pa.Table.from_pandas(frame))).predict(table), ridge.predict(frame))


IDS = pd.DataFrame({"id": [2**60 + 1, 2**60 + 2, 7]})


@pytest.mark.parametrize(
    "rows", [IDS.astype("Int64"), IDS.astype("category"), IDS.astype(object), IDS.to_dict("records")]
)
def test_large_integers_keep_their_digits(rows):
    assert load(to_onnx(OrdinalEncoder().fit(IDS), IDS)).transform(rows).tolist() == [[1], [2], [0]]
    with pytest.raises(InputError, match="cannot hold the integer"):
        load(to_onnx(StandardScaler().fit(IDS), IDS.astype(float))).transform(rows)


def test_datetimes_change_their_unit_only_without_loss():
    sample = pd.DataFrame({"t": np.array(["2020-01-01", "2021-06-01"], "M8[ms]")})
    runner = load(to_onnx(FunctionTransformer(lambda X: X["t"].dt.year.to_frame()).fit(sample), sample))
    assert runner.run(sample.astype("M8[ns]"))["transform"].tolist() == [[2020], [2021]]
    assert runner.run({"t": "2031-12-24T18:30:00"})["transform"].tolist() == [[2031]]
    with pytest.raises(InputError, match="counts in the unit 'ms'"):
        runner.run(pd.DataFrame({"t": np.array(["2020-12-31T23:59:59.9999"], "M8[us]")}))


class Town(str, enum.Enum):  # noqa: UP042  (unlike StrEnum, it prints as its name)
    LYON = "lyon"


def test_text_is_text_and_none_is_not_nan():
    sample = pd.DataFrame({"town": ["lyon", "oslo", np.nan, "oslo"]}, dtype=object)
    steps = SimpleImputer(strategy="constant"), OneHotEncoder(handle_unknown="ignore"), LinearRegression()
    pipeline = make_pipeline(*steps).fit(sample, [1, 2, 7, 2])
    runner, rows = (
        load(to_onnx(pipeline, sample)),
        pd.DataFrame({"town": [Town.LYON, "None", "nan", np.nan]}, dtype=object),
    )
    assert_same(runner.predict(rows), pipeline.predict(rows))
    with pytest.raises(InputError, match="holds None, which the estimator does not treat as it treats NaN"):
        runner.predict(pd.DataFrame({"town": [None]}, dtype=object))


def test_checks_survive_pruning(tmp_path):
    onnx.save(to_onnx(Ridge().fit(X, y), X), tmp_path / "whole.onnx")
    onnx.utils.extract_model(tmp_path / "whole.onnx", tmp_path / "part.onnx", ["X"], ["predict"])
    with pytest.raises(Exception, match="check: a value is missing"):
        run(onnx.load(tmp_path / "part.onnx"), X * np.nan)


def test_a_pickled_path_refuses_another_model(tmp_path):
    def save(target):
        (tmp_path / "data").unlink(missing_ok=True)
        model = to_onnx(Ridge().fit(X, target), X)
        onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="data", size_threshold=24)

    save(y)
    pickled = pickle.dumps(load(tmp_path / "m.onnx"))
    assert_same(pickle.loads(pickled).predict(X), Ridge().fit(X, y).predict(X))
    save(-y)
    with pytest.raises(GraphError, match="has changed"):
        pickle.loads(pickled)


PROCESSES = """
import gc, os, signal, sys, time
import numpy as np, onnxctx

def child(work):
    if not (pid := os.fork()):
        signal.alarm(20)
        os._exit(work())
    return pid

def interrupted():
    try:
        os.write(tell, b"x")
        while True:
            models[0].transform(rows)
    except KeyboardInterrupt:
        return 0

def drop():
    models.clear()
    gc.collect()
    return 0

models, rows = [onnxctx.load(sys.argv[1], threads=2)], np.array([["a"]] * 1500, dtype=object)
models[0].transform(rows)
time.sleep(0.3)
codes = [os.waitpid(child(drop), 0)[1]]
ready, tell = os.pipe()
for attempt in range(12):
    pid = child(interrupted)
    os.read(ready, 1)
    time.sleep(0.02 + 0.0011 * attempt)
    os.kill(pid, signal.SIGINT)
    codes.append(os.waitpid(pid, 0)[1])
print(set(codes))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_worker_can_exit_and_ctrl_c_interrupts(tmp_path):
    texts = np.array([["a"], ["b"]], dtype=object)
    onnx.save(to_onnx(OrdinalEncoder().fit(texts), texts), tmp_path / "m.onnx")
    done = subprocess.run(
        [sys.executable, "-c", PROCESSES, tmp_path / "m.onnx"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job starts with it ignored
    )
    assert done.stdout == "{0}\n", done.stderr
