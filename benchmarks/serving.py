"""What load() costs: one record against the bare session, and a large batch on two threads against one."""

import time

from timing import race

import numpy as np  # isort: skip
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import onnxctx


def table(columns, rows=500):
    """One column in five is text, and one in five is whole numbers."""
    rng = np.random.default_rng(0)
    makers = [
        lambda: rng.choice(list("abcde"), rows),
        lambda: rng.integers(0, 9, rows),
        *[lambda: rng.normal(size=rows)] * 3,
    ]
    return pd.DataFrame({f"c{position}": makers[position % 5]() for position in range(columns)})


def one_row(columns):
    X = table(columns)
    texts, numbers = list(X)[::5], [name for name in X if name not in list(X)[::5]]
    prepare = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), texts), (make_pipeline(SimpleImputer(), StandardScaler()), numbers)
    )
    pipeline = make_pipeline(prepare, LogisticRegression()).fit(X, X["c2"] > 0)
    for layout in ("columns", "matrix"):
        model = onnxctx.load(onnxctx.to_onnx(pipeline, X, layout=layout, verify=False), threads=1)
        bare, record, frame = timed(model, X[:1])
        print(f"| {columns} | {layout} | {bare * 1e6:.0f} | {record / bare:.2f} | {frame / bare:.2f} |")


def timed(model, row):
    record, matrices = row.to_dict("records")[0], model.interface.matrix_columns
    inputs = {name: row[matrices.get(name, [name])].to_numpy(kind.dtype) for name, kind in model.inputs.items()}
    inputs = {name: np.ascontiguousarray(values) for name, values in inputs.items()}
    return race(
        lambda: model.session.run(["predict_proba"], inputs),
        lambda: model.predict_proba(record),
        lambda: model.predict_proba(row),
    )


def two_threads(trees):
    """Threads shorten the wall time only, so this needs two idle cores. It gives the best of seven runs."""
    X = np.random.default_rng(0).normal(size=(50_000, 20))
    booster = LGBMClassifier(n_estimators=trees, verbose=-1, n_jobs=1).fit(X[:5000], X[:5000, 0] * X[:5000, 1] > 0)
    exported = onnxctx.to_onnx(booster, X[:10], verify=False)
    models, laps = [onnxctx.load(exported, threads=count) for count in (1, 2)], [[], []]
    for _ in range(7):
        for model, times in zip(models, laps, strict=True):
            start = time.perf_counter()
            model.predict_proba(X)
            times.append(time.perf_counter() - start)
    print(f"| {trees} | {min(laps[0]) * 1e3:.0f} | {min(laps[0]) / min(laps[1]):.2f} |")


if __name__ == "__main__":
    print("| Columns | Layout | Bare session, µs | A record, times that | A one-row frame |\n|--:|---|--:|--:|--:|")
    for count in (10, 150):
        one_row(count)
    print("\n| LightGBM trees | One thread, ms | Two threads, times as fast |\n|--:|--:|--:|")
    for count in (100, 400):
        two_threads(count)
