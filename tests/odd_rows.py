"""Made-up loan applications for the tests of other libraries' transformers, and a check of single odd rows."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

import onnxctx
from agreement import assert_same

NUMBERS, TEXTS = ["age", "amount"], ["job", "home"]


def applications(count=160):
    """The rows, with no missing value, and whether each loan was repaid."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "age": rng.integers(18, 80, count).astype(float),
            "job": rng.choice(["clerk", "cook", "nurse", "pilot", "poet"], count, p=[0.4, 0.3, 0.22, 0.04, 0.04]),
            "amount": rng.gamma(2, 500, count).round(2),
            "home": rng.choice(["own", "rent", "other"], count),
            "branch": rng.choice([3, 7, 100], count),
            "opened": pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 9e7, count), unit="s"),
        }
    )
    return X, pd.Series((X["age"] / 80 + (X["job"] == "cook") * 0.3 + rng.normal(0, 0.3, count) > 0.7).astype(int))


def with_gaps(X, *columns):
    return X.assign(**{name: X[name].mask(np.arange(len(X)) % 9 == place) for place, name in enumerate(columns)})


def before_a_tree(*steps):
    return make_pipeline(*steps, DecisionTreeRegressor(max_depth=6, random_state=0))


def assert_same_on_odd_rows(estimator, model, X, cells, single=False):
    """With each ``(column, value)`` in one of some ordinary rows, both sides give the same answer or both raise."""
    runner, method = onnxctx.load(model), "predict" if hasattr(estimator, "predict") else "transform"
    for name, value in cells:
        rows = X.iloc[:4].reset_index(drop=True)
        dtype = rows[name].dtype
        if dtype == "category":
            dtype = pd.CategoricalDtype(dtype.categories.union(pd.Index([value]).dropna()))
        rows[name] = pd.Series([value, *rows[name][1:]], dtype=dtype)
        try:
            with warnings.catch_warnings(action="ignore"):
                want = getattr(estimator, method)(rows.copy())
        except Exception:
            with pytest.raises(onnxctx.InputError):
                getattr(runner, method)(rows)
        else:
            assert_same(np.asarray(getattr(runner, method)(rows)), want, single=single)
