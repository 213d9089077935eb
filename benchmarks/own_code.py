"""Traced feature code against the pandas code itself, and the cost of exporting a loop over many columns.

Each workload derives one column from made-up loans, ahead of an imputer, a scaler and a logistic regression.
"""

import timing  # isort: skip

import math
import time
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import onnxctx

ROWS = 10_000
EDGES = [-np.inf, 10, 15, 20, 30, np.inf]


def loans(rows, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "amount": rng.integers(1000, 40000, rows),
            "term": rng.choice([36, 60], rows),
            "income": rng.lognormal(11, 0.5, rows) * (rng.random(rows) > 0.01),
            "burden": rng.gamma(4, 5, rows),
            "years": np.where(rng.random(rows) < 0.1, np.nan, rng.integers(0, 11, rows)),
            "state": rng.choice([f"S{n}" for n in range(50)], rows),
            "home": rng.choice(["rent", "own", "mortgage"], rows),
        }
    )


TRAINING = loans(2000, 0)
MEANS = TRAINING.groupby("state")["income"].mean().rename("mean").to_frame()
MEDIANS = TRAINING.groupby("home")["years"].median()
WEIGHTS = TRAINING.groupby(pd.cut(TRAINING["burden"], EDGES), observed=False)["amount"].mean()
COMMON = set(TRAINING["state"].value_counts().index[:10])


def loan_to_income(row):
    try:
        return row["amount"] / row["income"]
    except ZeroDivisionError:
        return 0.0


def safe_log(value):
    try:
        return math.log(value)
    except ValueError:
        return 0.0


def filled_by_group(X):
    X, gap = X.copy(), X["years"].isna()
    X.loc[gap, "years"] = X.loc[gap, "home"].map(MEDIANS)
    return X["years"]


def guarded(X):
    if (X["amount"] < 0).any():
        raise ValueError("negative amount")
    return X["term"]


FEATURES = {
    "try, by row": lambda X: X.apply(loan_to_income, axis=1),
    "try, by value": lambda X: X["income"].apply(safe_log),
    "if, by value": lambda X: X["years"].apply(lambda v: 1 if v >= 5 else 0),
    "in a set": lambda X: X["state"].apply(lambda s: s in COMMON),
    "merge": lambda X: X.merge(MEANS.reset_index(), on="state", how="left")["mean"].to_numpy(),
    "join": lambda X: X.join(MEANS, on="state")["mean"],
    "fill by group": filled_by_group,
    "map of bins": lambda X: pd.cut(X["burden"], EDGES).map(WEIGHTS).astype(float),
    "eval": lambda X: X.eval("amount / term"),
    "guard": guarded,
}


def speed_ups(feature):
    """The pipeline's time over the model's, on one row and on many."""
    derive = FunctionTransformer(lambda X: pd.DataFrame({"feature": feature(X), "amount": X["amount"]}))
    pipeline = make_pipeline(derive, SimpleImputer(), StandardScaler(), LogisticRegression())
    pipeline.fit(TRAINING, TRAINING["burden"] > 20)
    model, X = onnxctx.load(onnxctx.to_onnx(pipeline, TRAINING[:200]), threads=1), loans(ROWS, 1)
    np.testing.assert_allclose(model.predict_proba(X), pipeline.predict_proba(X))
    one = X[X["years"].isna()][:1]  # pandas 3 fails in filled_by_group on rows without a gap
    laps = (
        timing.race(*(partial(own.predict_proba, rows) for own in (pipeline, model)), seconds=0.3) for rows in (one, X)
    )
    return [theirs / ours for theirs, ours in laps]


def column_by_column(X):
    X = X.copy()
    for column in range(X.shape[1]):
        X[:, column] = np.clip(X[:, column], -1, column)
    return X


def export_cost(width):
    """CPU seconds and peak megabytes of Python memory, without verification."""
    export = partial(onnxctx.to_onnx, FunctionTransformer(column_by_column), np.zeros((5, width)), verify=False)
    start = time.process_time()
    export()
    seconds = time.process_time() - start
    tracemalloc.start()
    export()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 1e6


if __name__ == "__main__":
    print(f"| Feature | One row | {ROWS:,} rows |\n|---|--:|--:|")
    ratios = {name: speed_ups(feature) for name, feature in FEATURES.items()}
    ratios["Geometric mean"] = [timing.geometric_mean(own) for own in zip(*ratios.values(), strict=True)]
    for name, (one, many) in ratios.items():
        print(f"| {name} | {one:.0f} | {many:.1f} |")
    for width in (400, 1000, 4000):
        print("{:,} columns: {:.2f} s, {:.1f} MB".format(width, *export_cost(width)))
