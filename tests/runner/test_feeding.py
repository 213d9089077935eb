"""What ``load()`` makes of a user's columns. The quick paths must agree with the careful one, errors included."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import onnxctx
from agreement import assert_same
from onnxctx import InputError, OnnxContext
from onnxctx.runner.feeding import Feeder
from onnxctx.runner.interface import Interface


def fed(column, dtype, **interface):
    """The values that an input of this dtype gets from the column."""
    ctx = OnnxContext()
    kind = ctx.retrieve_type(ctx.add_input_variable("c", dtype, ["N", 1]))
    feeder = Feeder({"c": kind}, Interface("columns", missing_string="<gap>", **interface))
    frame = column.alias("c").to_frame() if isinstance(column, pl.Series) else column.to_frame("c")
    values = feeder.feed(frame)["c"]
    assert (values.dtype, values.shape) == (dtype, (len(column), 1))
    return values[:, 0].tolist()


MANY = pd.CategoricalDtype(["a", "é", *map(str, range(1000))])
TEXT_DTYPES = ["str", "string[python]", "string[pyarrow]", "large_string[pyarrow]", object, "category", MANY]
POLARS_TEXT = [pl.String, pl.Categorical, pl.Enum(["é", "a"])]


@pytest.mark.parametrize("items", [["a", "é", "a"], ["a", None, "é"], [None, None], []])
@pytest.mark.parametrize("dtype", TEXT_DTYPES + POLARS_TEXT, ids=lambda dtype: str(dtype)[:24])
def test_text(dtype, items):
    from_polars = any(dtype is own for own in POLARS_TEXT)
    column = pl.Series(items, dtype=dtype) if from_polars else pd.Series(items, dtype=dtype)
    assert fed(column, object) == [item or "<gap>" for item in items]


@pytest.mark.parametrize(
    ("column", "dtype", "want"),
    [
        (pd.Series(["a", np.nan, pd.NA, np.str_("b")], dtype=object), object, ["a", "<gap>", "<gap>", "b"]),
        (pd.Series([np.nan]), object, ["<gap>"]),
        (pd.Series([1, 2], dtype="uint8"), np.float64, [1, 2]),
        (pd.Series([True, False]), np.float64, [1, 0]),
        (pd.Series(np.array([1.5, 2], ">f8")), np.float64, [1.5, 2]),
        (pd.Series([1.0, 2, 3, 4])[::-2], np.float64, [4, 2]),
        (pd.Series([1, None], dtype="Int64"), np.float64, [1, np.nan]),
        (pd.Series([True, None], dtype="boolean"), np.float64, [1, np.nan]),
        (pd.Series([1.5, None], dtype="float[pyarrow]"), np.float32, [1.5, np.nan]),
        (pd.Series([7, None, 3], dtype="category"), np.float64, [7, np.nan, 3]),
        (pd.Series([1, None, 2.5], dtype=object), np.float64, [1, np.nan, 2.5]),
        (pd.Series([None], dtype="str"), np.float64, [np.nan]),
        (pd.Series([0.0, 2.0], dtype="Sparse[float]"), np.float64, [0, 2]),
        (pd.Series([1.0, -3.0]), np.int64, [1, -3]),
        (pd.Series([2**60 + 1]), np.int64, [2**60 + 1]),
        (pd.Series([0.1]), np.float32, [np.float32(0.1)]),
        (pl.Series([1, None]), np.float64, [1, np.nan]),
        (pl.Series([True, None]), np.float64, [1, np.nan]),
        (pl.Series([True, False]), bool, [True, False]),
    ],
)
def test_conversions(column, dtype, want):
    np.testing.assert_equal(fed(column, dtype), want)


DAY = pd.Series(pd.to_datetime(["1970-01-02"]))


@pytest.mark.parametrize(
    ("column", "dtype", "message"),
    [
        (pd.Series(["a", 1], dtype=object), object, "must hold text, not int"),
        (pd.Series(["a", b"b"], dtype=object), object, "must hold text, not bytes"),
        (pd.Series(["a", 1], dtype="category"), object, "must hold text, not int"),
        (pd.Series([1, 2], dtype="category"), object, "must hold text"),
        (pd.Series([1.0]), object, "must hold text, not float64"),
        (pl.Series([1]), object, "must hold text, not int64"),
        (pd.Series(["1"]), np.float64, "must hold numbers, not text"),
        (pl.Series(["1"]), np.float64, "must hold numbers, not text"),
        (pd.Series([1j]), np.float64, "must hold numbers, not complex128"),
        (DAY, np.float64, "must hold numbers, not datetime64"),
        (DAY, np.int64, "must hold numbers, not datetime64"),
        (pd.Series([1.5]), np.int64, "1.5 does not fit int64"),
        (pd.Series([np.nan]), np.int64, "does not fit int64"),
        (pd.Series([2.0**63]), np.int64, "does not fit int64"),
        (pd.Series([300]), np.int8, "300 does not fit int8"),
        (pd.Series([1e300]), np.float32, "does not fit float32"),
    ],
)
def test_what_does_not_fit_is_named(column, dtype, message):
    with pytest.raises(InputError, match=f"column 'c' .*{message}"):
        fed(column, dtype)


@pytest.mark.parametrize("convert", [lambda column: column, pl.from_pandas], ids=["pandas", "polars"])
def test_datetimes(convert):
    assert fed(convert(DAY), np.int64, datetime_units={"c": "s"}) == [86400]
    for wrong in (DAY.dt.tz_localize("UTC"), pd.Series([86400])):
        with pytest.raises(InputError, match=r"datetimes without a time zone|datetimes, not int64"):
            fed(convert(wrong), np.int64, datetime_units={"c": "s"})


@pytest.fixture(scope="module")
def wide():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 2000))).add_prefix("c")
    return Ridge().fit(X, np.arange(12)), X


@pytest.mark.parametrize("as_sample", [lambda X: X, pd.DataFrame.to_numpy], ids=["columns", "array"])
def test_columns_are_found_by_name(wide, as_sample):
    model, X = wide
    runner = pickle.loads(pickle.dumps(onnxctx.load(onnxctx.to_onnx(model, as_sample(X), verify=False), batch_rows=5)))
    shuffled = pd.concat([pd.Series(["x"] * len(X), name="extra"), X.iloc[:, ::-1]], axis=1)
    for rows in (X, shuffled, pl.from_pandas(shuffled), X.to_numpy(), scipy.sparse.csr_matrix(X.to_numpy())):
        assert_same(runner.predict(rows), model.predict(X))
    assert runner.predict(X[:0]).shape == (0,)
    for rows, message in [
        (X.drop(columns=["c7", "c9"]), r"columns \['c7', 'c9'\], which the data lacks"),
        (X.rename(columns={"c7": "c8"}), r"\['c8'\] appear more than once"),
        (X.to_numpy()[:, 1:], "1999"),
        ([{"c0": 1}], r"'c20'\] and 1979 more, which the data lacks"),
    ]:
        with pytest.raises(InputError, match=message):
            runner.predict(rows)


def test_a_frame_is_read_afresh_and_left_alone(monkeypatch):
    X = pd.DataFrame({"kind": pd.Series(["a", np.nan, "b"], dtype=object), 3: [1.0, 2.0, 4.0]}).rename(columns=str)
    columns = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    model = make_pipeline(columns, Ridge()).fit(X, [1, 5, 2])
    runner, before = onnxctx.load(onnxctx.to_onnx(model, X)), X.copy()
    assert_same(runner.predict(X), model.predict(X))
    pd.testing.assert_frame_equal(X, before)
    X.loc[0, "3"] = 9.0
    want = model.predict(X)
    assert_same(runner.predict(X.rename(columns={"3": 3})), want)
    monkeypatch.delattr(pd.DataFrame, "_get_column_array")  # it is private, so a later pandas may drop it
    assert_same(runner.predict(X), want)
