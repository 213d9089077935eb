"""Rows in another dtype than the sample's get the estimator's own answer for them, or are refused."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import onnxctx

X = pd.DataFrame(
    {
        "zip": [75001, 69002, 13001, 75001],
        "a": [3, 40, 5, 90],
        "b": [7, 2, 60, 80],
        "size": [1.0, 20.0, 3.0, 45.0],
        "flag": [True, False, True, False],
        "town": pd.Series(["Lyon", "Oslo", "Vik", "Lyon"], dtype="string"),
        "sold": pd.to_datetime(["2030-01-05", "2030-06-30", "2031-11-02", "2029-01-01"]).as_unit("us"),
    }
)
GAP = X.assign(size=[1.0, np.nan, 3.0, 45.0], town=X["town"].mask(X["town"] == "Oslo"))


def loaded(function, sample=X, **options):
    return onnxctx.load(onnxctx.to_onnx(FunctionTransformer(function), sample, **options))


def cells(answer):
    return [None if pd.isna(cell) else cell for cell in np.asarray(answer, dtype=object).ravel()]


@pytest.mark.parametrize("layout", ["columns", "matrix"])
@pytest.mark.parametrize(
    ("function", "rows", "column"),
    [
        (lambda X: X["zip"].astype(str) == "75001", X.astype({"zip": float}), "zip"),
        (lambda X: X["size"].astype(str) == "20.0", X.astype({"size": int}), "size"),
        (lambda X: X["size"] > 2, GAP.astype({"size": "Float64"}), "size"),
        (lambda X: X["size"] > 2, GAP.astype({"size": "Int64"}), "size"),
        (lambda X: X["a"] * X["b"], X.astype({"a": "int8", "b": "int8"}), "a"),
        (lambda X: X["a"] ** 4, X.assign(a=np.int8(4)), "a"),
        (lambda X: X["zip"] * X["zip"], X.astype({"zip": "int32"}), "zip"),
        (lambda X: X["a"] - X["b"], X.astype({"a": "uint32", "b": "uint32"}), "a"),
        (lambda X: ~X["flag"] * 1, X.astype({"flag": int}), "flag"),
        (lambda X: X["sold"].astype("int64"), X.astype({"sold": "M8[s]"}), "sold"),
        (lambda X: X["town"] == "Lyon", GAP.assign(town=["Lyon", np.nan, "Vik", "Lyon"]), "town"),
    ],
)
def test_a_dtype_that_changes_the_answer_is_refused(function, rows, column, layout):
    model = loaded(function, layout=layout)
    like_the_sample = rows.astype(X.dtypes.to_dict())
    assert cells(function(rows)) != cells(function(like_the_sample)) == cells(model.transform(like_the_sample))
    with pytest.raises(onnxctx.InputError, match=f"column '{column}' has the dtype .* other answers"):
        model.transform(rows)


@pytest.mark.parametrize(
    ("function", "rows"),
    [
        (lambda X: (X["zip"].astype(str) == "75001") + X["a"] + X["size"], X.astype({"a": float, "size": int})),
        (lambda X: X["size"] > 2, X.astype({"size": "Int64"})),
        (lambda X: X["a"] * X["b"] + X["size"], X.astype({"a": "int32", "b": "int32", "size": "int32"})),
        (lambda X: X["zip"] * 2, X.astype({"zip": "int32"})),
        (lambda X: X["sold"].dt.month, X.astype({"sold": "M8[s]"})),
        (lambda X: X["town"] == "Lyon", X.astype({"town": object})),
        (lambda X: X["size"].fillna(0) / 2, GAP.astype({"size": "Float64"})),
    ],
)
def test_a_dtype_that_changes_nothing_is_converted(function, rows):
    assert cells(loaded(function).transform(rows)) == cells(function(rows))


def test_a_record_counts_as_a_row_like_the_sample():
    model = loaded(lambda X: X["size"].astype(str) == "20.0", X[["size"]])
    assert cells(model.transform({"size": 20})) == cells(model.transform({"size": [20]})) == [True]
    with pytest.raises(onnxctx.InputError, match="has the dtype int64"):
        model.transform({"size": np.array([20])})


def test_arrays_and_polars_frames_are_checked_too():
    numbers = X[["a", "b"]].to_numpy()
    squares = make_pipeline(FunctionTransformer(np.square), LinearRegression()).fit(numbers, X["size"])
    model = onnxctx.load(onnxctx.to_onnx(squares, numbers))
    np.testing.assert_allclose(model.predict(numbers.astype(np.int32)), squares.predict(numbers))
    with pytest.raises(onnxctx.InputError, match="has the dtype uint8"):
        model.predict(numbers.astype(np.uint8))

    frame = pl.DataFrame({"a": [3, 40], "b": [1.5, None]})
    model = loaded(lambda X: X.select(pl.col("a") * pl.col("a"), "b"), frame)
    assert cells(model.transform(frame.cast({"a": pl.Float64}))) == [9, 1.5, 1600, None]
    with pytest.raises(onnxctx.InputError, match="has the dtype Int8"):
        model.transform(frame.cast({"a": pl.Int8}))


def test_the_refusal_follows_a_renamed_input():
    ctx = onnxctx.OnnxContext.from_model(onnxctx.to_onnx(FunctionTransformer(lambda X: X["zip"].astype(str)), X))
    ctx.rename_variable("zip", "code")
    with pytest.raises(onnxctx.InputError, match="column 'code' has the dtype float64"):
        onnxctx.load(ctx.make_model()).transform(pd.DataFrame({"code": [1.0]}))


@pytest.mark.parametrize("count", [3, 6, 11])
def test_small_differences_that_add_up_are_refused(count):
    def score(X):
        return 1 + 4e-4 * sum(X[column].astype(str) != "3" for column in X)

    sample = pd.DataFrame({f"c{column}": [3, 3, 3] for column in range(count)})
    model = loaded(score, sample)
    assert cells(model.transform(sample)) == cells(score(sample)) != cells(score(sample.astype(float)))
    with pytest.raises(onnxctx.InputError, match="other answers"):
        model.transform(sample.astype(float))
