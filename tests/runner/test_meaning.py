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
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, RobustScaler, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from xgboost import DMatrix, XGBRegressor

from agreement import assert_same, run
from onnxctx import GraphError, InputError, OnnxContext, load, to_onnx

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
        for weights in (tensor for tensor in model.graph.initializer if tensor.data_type == tensor.DOUBLE):
            onnx.external_data_helper.set_external_data(weights, "data")
        onnx.save(model, tmp_path / "m.onnx")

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


POINTS = pd.DataFrame({"X": X[:, 0], "Y": X[:, 1]}, index=np.arange(60)[::-1])


@pytest.mark.parametrize("sample", [POINTS, POINTS.to_numpy()], ids=["columns", "array"])
@pytest.mark.parametrize("orient", ["dict", "list", "series", "records"])
def test_each_dict_that_pandas_makes_of_a_frame(sample, orient):
    model = Ridge().fit(POINTS, y)
    runner = load(to_onnx(model, sample, verify=False), batch_rows=7)
    assert_same(runner.predict(POINTS.to_dict(orient)), model.predict(POINTS))
    assert_same(runner.run(POINTS.iloc[0].to_dict(), "predict")["predict"], model.predict(POINTS[:1]))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"X": POINTS["X"], "Y": POINTS["Y"].sort_index()}, "label their rows differently"),
        ({"X": {"a": 1.0, "b": 2.0}, "Y": {"b": 1.0, "a": 2.0}}, "label their rows differently"),
        ({"X": {1.0, 2.0}, "Y": [1.0, 2.0]}, "is a set"),
        ({"X": [1.0, "2"], "Y": [1.0, 2.0]}, "must hold numbers, not text"),
    ],
)
def test_columns_that_do_not_line_up_are_refused(columns, message):
    with pytest.raises(InputError, match=message):
        load(to_onnx(Ridge().fit(POINTS, y), POINTS, verify=False)).predict(columns)


@pytest.mark.parametrize("layout", ["columns", "matrix"])
def test_a_record_is_not_rounded_where_a_frame_like_the_sample_is_not(layout):
    def exported(rows):
        model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), Ridge()).fit(rows, y)
        return model, load(to_onnx(model, rows, input_dtype=np.float32, layout=layout))

    model, runner = exported(POINTS)
    for rows in ({"X": 0.1, "Y": 0.0}, POINTS.to_dict("records"), POINTS.to_dict("list")):
        with pytest.raises(InputError, match="holds float64 and the model takes float32"):
            runner.predict(rows)
    assert_same(runner.predict({"X": 0.5, "Y": 0}), model.predict(pd.DataFrame({"X": [0.5], "Y": [0.0]})))
    model, runner = exported(POINTS.astype(np.float32))
    assert_same(runner.predict(POINTS.to_dict("records")), model.predict(POINTS.astype(np.float32)))


@pytest.mark.parametrize(
    "container", [lambda rows: rows, pl.from_pandas, pd.DataFrame.to_numpy, pd.DataFrame.convert_dtypes]
)
def test_large_integers_may_enter_as_float32_unless_every_digit_counts(container):
    rows = container(pd.DataFrame({"people": np.arange(60) * 3_000_001 + 2**24}))
    for model in (make_pipeline(StandardScaler(), Ridge()).fit(rows, y), clone(TREE).fit(rows, y)):
        answers = load(to_onnx(model, rows, input_dtype=np.float32)).predict(rows)
        np.testing.assert_allclose(answers, model.predict(rows), rtol=1e-6)
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), Ridge()).fit(rows, y)
    runner = load(to_onnx(model, rows[:1], input_dtype=np.float32))
    assert_same(runner.predict(rows[:1]), model.predict(rows[:1]))
    with pytest.raises(InputError, match="the model takes float32"):
        runner.predict(rows)


@pytest.mark.parametrize(
    ("estimator", "rows", "dtype"), [(Ridge(), X + 1e6, np.float32), (TREE, X, np.float16)], ids=["offset", "float16"]
)
def test_rounding_to_the_input_dtype_is_refused_where_it_moves_the_answer(estimator, rows, dtype):
    model = clone(estimator).fit(rows, y)
    runner, rounded = load(to_onnx(model, rows, input_dtype=dtype)), rows.astype(dtype)
    assert_same(runner.predict(rounded), model.predict(rounded.astype(np.float64)))
    with pytest.raises(InputError, match="holds float64"):
        runner.predict(rows)


def test_a_loop_reads_float32_rows_that_were_widened_and_narrowed_again():
    model = clone(BOOSTER).fit(X, y)

    def reasons(model, X):
        return model.get_booster().predict(DMatrix(X), pred_contribs=True)

    runner = load(to_onnx(model, X, methods={"reasons": reasons}, input_dtype=np.float32))
    np.testing.assert_allclose(runner.reasons(X32), reasons(model, X32), atol=1e-6)


def test_durations_are_not_datetimes():
    days = pd.DataFrame({"t": pd.date_range("2031-01-01", periods=3)})
    waits = days - days.iloc[0]
    for sample, other in ((days, waits), (waits, days)):
        runner = load(to_onnx(FunctionTransformer(lambda X: X[["t"]].isna()).fit(sample), sample))
        assert runner.transform([{"t": None}, {"t": sample["t"][1]}]).to_numpy().tolist() == [[True], [False]]
        assert runner.transform({"t": np.nan}).to_numpy().tolist() == [[True]]
        for rows in (other, other.to_dict("records"), {"t": [days["t"][0], waits["t"][0]]}):
            with pytest.raises(InputError, match=r"datetimes|durations"):
                runner.transform(rows)


def test_an_input_that_is_also_an_output_comes_back_as_a_copy():
    ctx = OnnxContext()
    ctx.add_output_variable(ctx.add_input_variable("x", np.float32, ["N", 2]))
    rows = np.ones((3, 2), np.float32)
    answer = load(ctx.make_model()).run(rows)["x"]
    rows[:] = 0
    assert answer.tolist() == [[1, 1]] * 3
