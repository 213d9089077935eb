"""Operations on data frames that libraries of transformers rely on."""

import warnings

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.preprocessing import FunctionTransformer

import onnxctx
from agreement import assert_exact

X = pd.DataFrame({"a": [1.0, 0.0, np.nan, -2.5, 4.0], "b": [2.0, np.nan, np.nan, 3.0, 0.5], "n": [1, 2, 3, 4, 5]})
NOTES = pd.DataFrame({"note": ["a b a", "", "B b  c", "d"]})


def warns_of_gaps(X):
    names = X.columns[X.isna().any()].tolist()
    if names:
        warnings.warn(f"{', '.join(names) if len(names) > 1 else names[0]} has missing values", stacklevel=1)
    return X * 2


def rejects_gaps(X):
    names = X.columns[X.isna().any()]
    if len(names) > 0:
        raise ValueError(f"missing values in {names}")
    return X


def fills_if_needed(X):
    zeros = X["a"] == 0
    if zeros.any():
        X.loc[zeros, "b"] = -1.0
    return X


def in_parallel(X):
    with joblib.Parallel(n_jobs=1) as parallel:
        return pd.concat(parallel(joblib.delayed(np.square)(X[name]) for name in X), axis=1)


def binned_objects(X):
    bins = {i: pd.cut(X["a"], [-3, i / 10, 5], labels=False) for i in range(12)}
    return pd.DataFrame(bins).astype(object).astype(float)


def export(function, X):
    return assert_exact(FunctionTransformer(function).fit(X.copy()), X[:2], X)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "function",
    [
        warns_of_gaps,
        fills_if_needed,
        in_parallel,
        binned_objects,
        lambda X: X.agg(["sum", "std", "min"], axis=1),
        lambda X: X.agg([np.mean, np.std, np.median, lambda row: row["a"] - row["n"]], axis=1),
        lambda X: X[X.columns[X.apply(pd.api.types.is_float_dtype)]],
        lambda X: stats.boxcox(X["b"], lmbda=0.3),
        lambda X: np.column_stack([stats.yeojohnson(X[name], power) for name in "an" for power in (0, 0.7, 2)]),
        lambda X: np.iscomplex(X.to_numpy()),
    ],
)
def test_each_row_keeps_an_answer_of_its_own(function):
    assert not onnxctx.load(export(function, X)).interface.whole_batch


def test_a_guard_on_the_flagged_columns_rejects_the_row():
    runner = onnxctx.load(export(rejects_gaps, X.dropna()))
    with pytest.raises(onnxctx.InputError):
        runner.transform(X)


def test_the_size_of_a_set_of_words():
    export(lambda X: X["note"].str.split().apply(set).str.len(), NOTES)
    with pytest.raises(onnxctx.UnsupportedError, match="in order"):
        export(lambda X: X["note"].str.split().apply(set).str.join(" "), NOTES)


def test_datetimes_as_numbers():
    times = pd.DataFrame({"at": pd.to_datetime(["2024-02-29", None, "1960-01-01"])})
    transformer = FunctionTransformer(lambda X: pd.to_numeric(X["at"])).fit(times)
    got = onnxctx.load(onnxctx.to_onnx(transformer, times)).transform(times)
    np.testing.assert_array_equal(got, transformer.transform(times))


def test_a_category_cannot_be_added_twice():
    jobs = pd.DataFrame({"job": pd.Categorical(["cook", None])})
    transformer = FunctionTransformer(lambda X: X["job"].cat.add_categories("none").fillna("none") == "none").fit(jobs)
    with pytest.raises(onnxctx.InputError, match="old categories"):
        onnxctx.load(assert_exact(transformer, jobs, jobs)).transform(pd.DataFrame({"job": pd.Categorical(["none"])}))
