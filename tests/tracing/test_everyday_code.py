"""Everyday feature code, exported with a tame sample, and compared on each of some rows that the sample lacks."""

import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import FunctionTransformer

import onnxctx

X = pd.DataFrame(
    {
        "a": [10.5, 30.0, np.nan, 0.0, -3.0, 45.0],
        "b": [2.0, 4.0, 1.0, 0.0, -1.0, np.nan],
        "n": [1, 2, 0, -7, 5, np.iinfo(np.int64).min],
        "f": [True, False, True, True, False, True],
        "town": ["Lyon", "Oslo", np.nan, "Lyon", "Vik", "Oslo"],
        "start": pd.to_datetime(["2020-01-15", "2021-06-03", None, "1969-12-31", "2024-02-29", "2030-01-01"]),
        "end": pd.to_datetime(["2024-01-01", "2024-06-30", "2024-01-01", "2024-12-31", None, "2024-01-01"]),
    }
)
CODES = {"Lyon": 1, "Oslo": 2, "Vik": 3}

pytestmark = pytest.mark.filterwarnings("ignore")


def cells(answer):
    return [None if pd.isna(cell) else cell for cell in np.asarray(answer, dtype=object).ravel()]


def assert_agrees(function, X=X):
    model = onnxctx.load(onnxctx.to_onnx(FunctionTransformer(function), X[:2].copy(), verify=False))
    for rows in [X[:2], *(X[i : i + 1] for i in range(len(X))), X]:
        try:
            want = function(rows.copy())
        except (ArithmeticError, AttributeError, TypeError, ValueError):
            with pytest.raises(onnxctx.InputError):
                model.transform(rows)
        else:
            assert cells(model.transform(rows)) == cells(want)


@pytest.mark.parametrize(
    "function",
    [
        lambda X: X["start"].astype("int64") // 10**9,
        lambda X: X["n"] // 7,
        lambda X: X["n"] // -7,
        lambda X: X["n"].to_numpy() // np.where(X["f"], 3, -2),
    ],
)
def test_the_lowest_integer_is_divided_without_overflow(function):
    assert_agrees(function)


def ratio_of_objects(X):
    values = X[["town", "a", "b"]].values
    return (values[:, 1] + 1) / values[:, 2]


def guarded_ratio_of_objects(X):
    values = X[["town", "a", "b"]].values
    return np.divide(values[:, 1], values[:, 2], out=values[:, 1].copy(), where=values[:, 2] != 0)


@pytest.mark.parametrize(
    "function",
    [
        ratio_of_objects,
        lambda X: pd.DataFrame(X[["town", "a"]].values)[1] / pd.DataFrame(X[["town", "b"]].values)[1],
        lambda X: pd.DataFrame(X[["town", "b"]].values)[1] ** -2,
        lambda X: 7 // pd.DataFrame(X[["town", "b"]].values)[1],
        lambda X: pd.DataFrame(X[["town", "b"]].values)[1].fillna(0.5).astype(float),
        guarded_ratio_of_objects,
        lambda X: X[["f", "a"]].values[:, 1] / X["b"].values,
        lambda X: X[["f", "a"]].values.astype(float)[:, 1] / X["b"].values,
        lambda X: X[["town", "f"]].values[:, 1] + X["f"].values,
        lambda X: X[["town", "b"]].values[:, 1] ** -1,
        lambda X: [1 / b for b in X[["town", "b"]].values[:, 1]],
    ],
)
def test_numbers_in_an_array_of_objects_are_pythons(function):
    assert_agrees(function)


def overwrites(make, new):
    def function(X):
        bands, high = make(X), X["a"].to_numpy() > 40
        bands[high] = new(X, high)
        return bands

    return function


@pytest.mark.parametrize(
    "function",
    [
        overwrites(lambda X: np.full(len(X), "lo"), lambda X, high: "high"),
        overwrites(lambda X: np.full(len(X), "lo", dtype=object), lambda X, high: "high"),
        overwrites(lambda X: np.where(X["f"], "yes", "no").copy(), lambda X, high: "maybe"),
        overwrites(lambda X: np.select([X["f"]], ["y"], "no"), lambda X, high: X["town"].to_numpy()[high]),
        overwrites(lambda X: np.zeros(len(X), dtype="U3"), lambda X, high: "high"),
        lambda X: X["town"].to_numpy().astype("U2"),
        lambda X: X["town"].values.astype(str),
        lambda X: X["town"].values.astype("U"),
    ],
)
def test_an_array_of_text_keeps_its_dtype(function):
    assert_agrees(function)


@pytest.mark.parametrize(
    "function",
    [
        lambda X: X["f"].replace({True: 1, False: 0}) + (X["a"] > 0).replace([True, False], [1, 0]),
        lambda X: X["f"].replace({True: 1, False: 0}).astype(str),
        lambda X: X["town"].fillna("Vik").replace(CODES).astype(str),
        lambda X: X["town"].map({"Lyon": True, "Oslo": False}).astype(str),
        lambda X: X["a"].astype(object).astype(str),
        lambda X: X["f"].where(X["a"] > 0, 0) * 2,
    ],
)
def test_booleans_integers_and_floats_stay_apart(function):
    assert_agrees(function)


def test_objects_of_several_types_are_not_spelled():
    def spelled(X):
        return X["a"].astype(object).fillna(0).astype(str)

    with pytest.raises(onnxctx.UnsupportedError, match=r"astype\(int\) or astype\(float\)"):
        onnxctx.to_onnx(FunctionTransformer(spelled), X)


@pytest.mark.parametrize("gap", [None, np.nan])
@pytest.mark.parametrize(
    "function",
    [
        lambda X: np.where(X["town"].str.contains("o"), 1, 0),
        lambda X: X["town"].str.lower().str.startswith("l").astype(bool),
        lambda X: X["town"].str.strip().apply(lambda town: town is None),
    ],
)
def test_text_methods_pass_on_the_kind_of_missing_value(function, gap):
    assert_agrees(function, pd.DataFrame({"town": ["Lyon", gap, "Vik"]}, dtype=object))


def periods_between(frequency):
    return lambda X: (X["end"].dt.to_period(frequency) - X["start"].dt.to_period(frequency)).apply(lambda d: d.n)


@pytest.mark.parametrize(
    "function",
    [
        *map(periods_between, "DMQY"),
        lambda X: X["start"].dt.to_period("M").astype(int),
        lambda X: X[["town", "a"]].astype(str).agg("_".join, axis=1),
        lambda X: X.assign(kind="flat")[["town", "kind"]].apply(lambda row: " ".join(row.dropna()), axis=1),
        lambda X: X[["a", "b"]].apply(max, axis=1),
        lambda X: X[["a", "b"]].apply(lambda row: row.tolist()[1], axis=1),
        lambda X: X["a"].case_when([(X["a"] < 0, 0), (lambda a: a < 20, X["b"]), (X["f"], -1)]),
        lambda X: X["n"].clip(-9).case_when([(X["a"] > 40, 0.5)]).astype(str),
    ],
)
def test_common_idioms(function):
    assert_agrees(function)


def test_filling_text_with_a_number_is_refused_with_advice():
    def filled(X):
        return X[["a", "town"]].fillna(0)["a"]

    with pytest.raises(onnxctx.UnsupportedError, match="Fill it with a text"):
        onnxctx.to_onnx(FunctionTransformer(filled), X)
