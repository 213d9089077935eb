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


ZEROS = pd.DataFrame({"a": [1.0, 2.0, -0.0, 0.0, -0.0, -0.04], "b": [2.0, 0.5, 0.0, -0.0, -0.0, np.nan]})


@pytest.mark.parametrize(
    "function",
    [
        lambda X: X["a"].where(X["a"] < 1, 5).astype(str),
        lambda X: X["a"].mask(~(X["a"] < 1), 5).astype(str),
        lambda X: 1 / np.where(X["a"] < 1, X["a"], 3),
        lambda X: 1 / np.where(X["a"] < 1, -0.0, 3),
        lambda X: X["b"] / (2 * X["a"].round(1).where(X["b"].isna(), X["b"])),
        lambda X: X["a"].apply(lambda v: f"{round(v, 1) if v < 1 else v * 2:.1f}"),
    ],
)
def test_a_choice_keeps_the_sign_of_a_zero(function):
    assert_agrees(function, ZEROS)


DAYS = pd.DatetimeIndex(["2020-01-15", "2024-02-29"])
RATES = pd.Series([1.0, 2.0], DAYS)
PAIRS = pd.Series([1.0, 2.0], pd.MultiIndex.from_tuples([("Lyon", 1), ("Vik", 2)]))
SINGLE = np.array([0.1, 0.5], np.float32)
BY_SINGLE = pd.Series([1.0, 2.0], SINGLE)
KEYS = X[["town", "n", "f", "start"]].assign(c=[0.1, 0.5, float(SINGLE[0]), 2, np.nan, 7], code=[*"7x", "1.0", *"771"])


@pytest.mark.parametrize(
    "function",
    [
        lambda X: X["town"].apply(lambda town: town in PAIRS),
        lambda X: X["town"].apply(lambda town: (town,) in PAIRS.index),
        lambda X: X["c"].apply(lambda c: c in SINGLE),
        lambda X: X["c"].apply(lambda c: c in list(SINGLE)),
        lambda X: X["c"].apply(lambda c: c in set(SINGLE)),
        lambda X: X["c"].apply(lambda c: BY_SINGLE.get(c, 0.0)),
        lambda X: np.array([c in [0.1, 2] for c in X["c"].to_numpy(np.float32)]),
        lambda X: X["f"].apply(lambda flag: flag in pd.Index([1, 2])),
        lambda X: X["start"].apply(lambda day: day in DAYS.to_numpy("M8[ns]")),
        lambda X: X["start"].dt.date.map(RATES),
        lambda X: X["start"].dt.date.isin(["2020-01-15"]),
        lambda X: np.isin(X["code"], [7, "x", 1.0]),
        lambda X: np.isin(X["c"], [7, "x"]),
    ],
)
def test_a_key_is_matched_as_its_container_matches_it(function):
    assert_agrees(function, KEYS)


@pytest.mark.parametrize(
    "function",
    [
        lambda X: X["code"].map(RATES),
        lambda X: X["code"].map(RATES.to_dict()),
        lambda X: X["start"].dt.strftime("%Y-%m").map(RATES.to_period("M")),
        lambda X: X["code"].apply(lambda text: text in DAYS),
        lambda X: X["code"].apply(lambda text: RATES.get(text, 0.0)),
        lambda X: RATES.reindex(X["code"]).to_numpy(),
    ],
)
def test_text_that_pandas_would_parse_as_a_label_is_refused(function):
    with pytest.raises(onnxctx.UnsupportedError, match=r"looking text up among dates.* pd\.to_datetime"):
        onnxctx.to_onnx(FunctionTransformer(function), KEYS, verify=False)


@pytest.mark.parametrize("combine", [np.bitwise_or, np.bitwise_and, np.bitwise_xor])
def test_flags_from_text_objects_are_combined_as_pandas_combines_them(combine):
    def function(X):
        return combine(X["town"].str.startswith("L"), X["other"].str.contains("o"))

    assert_agrees(function, X[["town"]].assign(other=["Lo", None, "o", "x", "o", None]).astype(object))


def test_the_text_of_a_bin_follows_the_batch():
    assert_agrees(lambda X: pd.cut(X["a"], [0, 20, 40]).astype(str))


def test_a_float_just_past_int64_is_rejected_as_a_nullable_integer():
    assert_agrees(lambda X: X["a"].astype("Int64"), pd.DataFrame({"a": [1.0, 2.0, 2.0**63, -(2.0**63)]}))


def test_a_product_that_overflows_in_pandas_is_rejected_where_integers_are_held_as_floats():
    function = FunctionTransformer(lambda X: X["town"].map(CODES) * X["n"])
    model = onnxctx.load(onnxctx.to_onnx(function, X[:2]))
    with pytest.raises(onnxctx.InputError, match="a product overflows int64"):
        model.transform(X[:2].assign(n=2**62))
