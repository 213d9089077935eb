import pickle
import subprocess
import sys

import dask.dataframe
import numpy as np
import pandas as pd
import polars as pl
import pytest
from dask.distributed import Client
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import onnxctx
from onnxctx import GraphError, InputError

RNG = np.random.default_rng(0)
X = pd.DataFrame({"size": RNG.normal(size=90), "rooms": RNG.integers(1, 5, 90), "town": RNG.choice(["p", "q"], 90)})
COLUMNS = make_column_transformer((StandardScaler(), ["size", "rooms"]), (OneHotEncoder(sparse_output=False), ["town"]))
PIPELINE = make_pipeline(COLUMNS, LogisticRegression()).fit(X, np.where(X["size"] > 0, "big", "small"))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "m.onnx"
    onnxctx.save(onnxctx.to_onnx(PIPELINE, X[:10]), path)
    return path


@pytest.mark.parametrize("batch_rows", [None, 7])
@pytest.mark.parametrize(
    "rows", [X, X[["town", "rooms", "size"]].assign(extra=1), pl.from_pandas(X.iloc[:, ::-1]), X.to_numpy()]
)
def test_it_answers_as_the_estimator_does(path, rows, batch_rows):
    model = onnxctx.load(path, batch_rows=batch_rows)
    assert model.predict(rows).tolist() == PIPELINE.predict(X).tolist()
    assert model.classes_.tolist() == ["big", "small"]
    np.testing.assert_allclose(model.predict_proba(rows), PIPELINE.predict_proba(X), rtol=1e-12)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (X.drop(columns="town"), r"\['town'\]"),
        (X.assign(size="x"), "'size' must hold numbers"),
        (X.assign(town=1), "'town' must hold text"),
        (X.assign(rooms=1.5), "'rooms' is int64"),
        (X.assign(town="new"), "OneHotEncoder: unknown category in column 'town'"),
        (X.to_numpy()[:, :2], "an array with the columns"),
    ],
)
def test_it_names_the_column_at_fault(path, rows, message):
    with pytest.raises(InputError, match=message):
        onnxctx.load(path).predict(rows)


def test_a_method_that_was_not_exported(path):
    with pytest.raises(AttributeError, match="methods="):
        onnxctx.load(path).decision_function(X)


def test_a_data_frame_comes_back_where_the_estimator_gives_one():
    scaler, rows = StandardScaler().set_output(transform="pandas"), X[["size", "rooms"]][5:]
    pd.testing.assert_frame_equal(
        onnxctx.load(onnxctx.to_onnx(scaler.fit(rows), rows)).transform(rows), scaler.transform(rows)
    )


def test_rows_that_depend_on_each_other_are_not_split():
    centre, rows = FunctionTransformer(lambda X: X - X.mean(axis=0)), X[["size"]].to_numpy()
    model = onnxctx.load(onnxctx.to_onnx(centre, rows), batch_rows=7)
    np.testing.assert_allclose(model.transform(rows), centre.transform(rows))


WITHOUT_SKLEARN = """
import pickle, sys
import onnxctx
print(*pickle.load(sys.stdin.buffer).predict([[3.0, 2, "p"]]), *onnxctx.load(sys.argv[1]).predict([[-3.0, 2, "p"]]))
print(*sys.modules.keys() & {"sklearn", "pandas", "scipy", "onnxctx_adapters"})
"""


def test_it_pickles_and_needs_no_training_library(path):
    command = [sys.executable, "-c", WITHOUT_SKLEARN, path]
    assert subprocess.check_output(command, input=pickle.dumps(onnxctx.load(path))).split() == [b"big", b"small"]


def test_a_newer_metadata_format_is_refused():
    model = onnxctx.to_onnx(PIPELINE, X[:10], verify=False)
    model.metadata_props[-1].value = "3"
    with pytest.raises(GraphError, match="Upgrade onnxctx"):
        onnxctx.load(model)


def test_dask_scores_partitions_on_a_local_cluster(path):
    def score(part, model):
        return pd.Series(model.predict(part), index=part.index)

    with Client(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        parts = dask.dataframe.from_pandas(X, npartitions=4)
        labels = parts.map_partitions(score, onnxctx.load(path, threads=1), meta=(None, "str")).compute()
    assert labels.tolist() == PIPELINE.predict(X).tolist()


def test_a_dict_of_inputs_may_override_a_default():
    ctx = onnxctx.OnnxContext()
    x = onnxctx.Value(ctx, ctx.add_input_variable("x", np.float64, ["N", 1]))
    ctx.make_input(ctx.add_initializer(2.0, "factor"))
    ctx.add_output_variable(x * onnxctx.Value(ctx, "factor"), name="y")
    model = onnxctx.load(ctx.make_model())
    assert [model.y(feeds).item() for feeds in ({"x": [[1.0]]}, {"x": [[1.0]], "factor": 5})] == [2, 5]


@pytest.mark.parametrize("scaled, named", [(lambda x: x / x.std(), False), (lambda x: x - x.max(), True)])
def test_a_row_is_not_blamed_for_failing_only_when_it_is_alone(scaled, named):
    rows = X[["size"]].assign(other=1.0)
    by_batch = FunctionTransformer(lambda table: table.assign(size=scaled(table["size"])))
    runner = onnxctx.load(onnxctx.to_onnx(make_pipeline(by_batch, LogisticRegression()).fit(rows, X["town"]), rows))
    rows.loc[5, "other"] = np.nan
    with pytest.raises(InputError, match="a value is missing") as caught:
        runner.predict(rows)
    assert ("In row 5, column 'other'" in str(caught.value), "In row" in str(caught.value)) == (named, named)
