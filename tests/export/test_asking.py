"""Steps that are exported by asking them for their own tables."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import onnxctx
from agreement import assert_exact, operators
from onnxctx.extend import ask_bins, ask_categories


class Asked:
    def __init__(self, ask, function, known):
        self.ask, self.function, self.known = ask, function, known

    def transform(self, X):
        return pd.DataFrame(self.function(X["x"].to_numpy()))


@onnxctx.exports(Asked, "transform")
def _(step, x):
    return step.ask(lambda values: step.transform(pd.DataFrame({"x": values})), x.column(0), step.known)


def rows(values, dtype=None):
    return pd.DataFrame({"x": pd.Series(values, dtype=dtype)})


def each(function):
    return lambda values: [function(value) for value in values]


@pytest.mark.parametrize(
    ("known", "test", "dtype"),
    [
        (["a", "nan", "unseen"], ["a", "nan", "unseen", "z", "", None], "str"),
        ([1, 100, 2.5, np.nan], [1, 100, 2, 101, -7], "int64"),
        ([100, 101, 1000], [100, 101, 102, -128], "int8"),
        ([0.5, 100], [0.5, 100, 101, np.nan, np.inf], "float32"),
        ([True], [True, False], "bool"),
    ],
)
def test_categories_of_each_dtype(known, test, dtype):
    answer = each(lambda value: [-2, 0.5] if pd.isna(value) else [known.index(value) if value in known else -1, 1.5])
    assert_exact(Asked(ask_categories, answer, known), rows(test[:1], dtype), rows(test, dtype))


def test_a_result_may_be_text():
    step = Asked(ask_categories, each(lambda value: value if value == "a" or pd.isna(value) else "rare"), ["a"])
    got = onnxctx.load(onnxctx.to_onnx(step, rows(["a"]))).transform(rows(["a", "b", None]))
    assert got.iloc[:, 0].fillna("missing").tolist() == ["a", "rare", "missing"]


def test_rows_are_rejected_where_the_step_raises():
    step = Asked(ask_categories, each({"a": 1.0, "c": 3.0}.__getitem__), ["a", "b", "c"])
    runner = onnxctx.load(assert_exact(step, rows(["a"]), rows(["c", "a"])))
    for value, cause in [("b", "the step rejects"), ("z", "unknown category"), (None, "is missing")]:
        with pytest.raises(onnxctx.InputError, match=cause):
            runner.transform(rows(["a", value]))


def test_the_samples_kind_of_missing_value_is_followed():
    class Kinds(Asked):
        def transform(self, X):
            return np.array([[1.0 if value is None else 2.0 if value != value else 0.0] for value in X["x"]])

    @onnxctx.exports(Kinds, "transform")
    def _(step, x):
        return ask_categories(lambda values: step.transform({"x": values}), x.column(0), ["a"])

    for gap, other in [(None, np.nan), (np.nan, None)]:
        sample = rows(["a", gap], object)
        runner = onnxctx.load(assert_exact(Kinds(None, None, None), sample, sample))
        with pytest.raises(onnxctx.InputError):
            runner.transform(rows(["a", other], object))


def test_a_one_hot_answer_is_stored_as_positions():
    known = [f"c{number}" for number in range(300)]
    step = Asked(ask_categories, lambda values: (values[:, None] == np.array(known, object)).astype(float), known)
    model = assert_exact(step, rows(known[:3]), rows([*known, "z"]))
    assert model.ByteSize() < 20_000
    assert operators(model).count("LabelEncoder") == 1


@pytest.mark.parametrize(
    ("ask", "function", "known", "sample", "reason"),
    [
        (ask_categories, each(lambda value: len(str(value))), ["a"], ["a"], "depends on the category"),
        (ask_categories, each(lambda value: 1 / 0), ["a"], ["a"], "ZeroDivisionError"),
        (ask_bins, lambda values: np.clip(values, 1, 2), [1, 2], [1.0], "changes within a bin"),
    ],
)
def test_a_step_that_is_no_look_up_is_refused(ask, function, known, sample, reason):
    with pytest.raises(onnxctx.UnsupportedError, match=reason):
        onnxctx.to_onnx(Asked(ask, function, known), rows(sample), verify=False)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    st.lists(st.floats(-100, 100), max_size=12, unique=True).map(sorted),
    st.booleans(),
    st.sampled_from(["float64", "float32", "int64", "int8"]),
)
def test_bins_closed_on_either_side_with_a_special_value(edges, right, dtype):
    def answer(values):
        return np.where(values == 7, -1, np.where(np.isinf(values), -2, np.digitize(values, edges, right)))

    near = [own for edge in [*edges, 7.0] for own in (edge - 1, np.nextafter(edge, -200), edge, edge + 1e-6, edge + 1)]
    extremes = [np.nan, np.inf, -np.inf, np.finfo(dtype).max, np.finfo(dtype).min] if "float" in dtype else [-128, 127]
    test = rows(np.array([*near, *extremes]).astype(dtype))
    assert_exact(Asked(ask_bins, answer, [*edges, 7]), test[:1], test, verify=False)
