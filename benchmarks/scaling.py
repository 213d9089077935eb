"""Each interface at two sizes, ten times apart. Time should grow no faster than the job. `scaling.py TEXT` filters."""

from timing import race  # isort: skip

import subprocess
import sys
import tempfile
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler, TargetEncoder

import onnxctx

RNG = np.random.default_rng(0)


def numbers(columns, rows=300):
    return pd.DataFrame(RNG.normal(size=(rows, columns))).add_prefix("number ")


def words(columns, levels, rows=300):
    return pd.DataFrame({f"text {i}": [f"level {k}" for k in RNG.permutation(rows) % levels] for i in range(columns)})


def column_by_column(X):
    X = X.copy()
    for name in X.columns:
        X[name] = np.log1p(X[name].abs().fillna(0))
    return X


def by_kind(count):
    X = numbers(count // 2).join(words(count // 2, 5))
    text = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore"))
    steps = make_column_transformer((StandardScaler(), list(X)[: count // 2]), (text, list(X)[count // 2 :]))
    return make_pipeline(steps, Ridge()), X


def branches(count):
    X = numbers(count)
    return make_pipeline(make_column_transformer(*((StandardScaler(), [name]) for name in X)), Ridge()), X


# Each gives an estimator and its rows for a size, and has its larger size.
CASES = {
    "numeric columns": (lambda n: (make_pipeline(SimpleImputer(), StandardScaler(), Ridge()), numbers(n)), 2000),
    "text and numeric columns": (by_kind, 2000),
    "traced columns": (lambda n: (make_pipeline(FunctionTransformer(column_by_column), Ridge()), numbers(n)), 2000),
    "one-hot categories": (lambda n: (make_pipeline(OneHotEncoder(), Ridge()), words(1, n, n)), 100_000),
    "target-encoded categories": (
        lambda n: (make_pipeline(TargetEncoder(), HistGradientBoostingRegressor(max_iter=5)), words(1, n, n)),
        100_000,
    ),
    "ordinal columns ahead of trees": (
        lambda n: (make_pipeline(OrdinalEncoder(), RandomForestClassifier(10)), words(n, 5)),
        2000,
    ),
    "pipeline steps": (lambda n: (make_pipeline(*(StandardScaler() for _ in range(n)), Ridge()), numbers(5)), 200),
    "column branches": (branches, 200),
    "classes, logistic": (lambda n: (LogisticRegression(max_iter=5), numbers(20, 1000)), 100),
    "classes, forest": (lambda n: (RandomForestClassifier(10), numbers(20, 1000)), 100),
    "classes, one against the rest": (lambda n: (OneVsRestClassifier(LogisticRegression()), numbers(20, 1000)), 100),
}
STAGES = ("export", "verify", "save", "load", "predict")


def measure(name, size, path):
    """Seconds for each stage, then the most megabytes that Python held during export."""
    estimator, X = CASES[name][0](size)
    estimator.fit(X, np.arange(len(X)) % (size if name.startswith("classes") else 2))
    sample, export = X[:300], partial(onnxctx.to_onnx, estimator, verify=False)
    export(sample)
    tracemalloc.start()
    model = export(sample)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    onnxctx.save(model, path)
    stages = (
        partial(export, sample),
        partial(onnxctx.verify, model, estimator, sample),
        partial(onnxctx.save, model, path),
        partial(onnxctx.load, path, threads=1),
        partial(onnxctx.load(path, threads=1).predict, sample),
    )
    return [*(race(stage, seconds=0.2)[0] for stage in stages), peak / 1e6]


def import_seconds(module):
    script = f"import time; start = time.process_time(); import {module}; print(time.process_time() - start)"
    return min(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(3))


def main(only):
    warnings.simplefilter("ignore")
    print("Milliseconds at the larger size, and in brackets the growth from a tenth of it.\n")
    print(f"| Size | {' | '.join(STAGES)} | export, MB |\n|---|{'--:|' * (len(STAGES) + 1)}")
    with tempfile.TemporaryDirectory() as folder:
        for name, (_, size) in CASES.items():
            if not only or any(text in name for text in only):
                small, large = (np.array(measure(name, n, Path(folder, "model.onnx"))) for n in (size // 10, size))
                shown = large * [*[1000] * len(STAGES), 1]
                cells = (f"{n:,.{int(n < 10)}f} ({grown:.0f}x)" for n, grown in zip(shown, large / small, strict=True))
                print(f"| {size:,} {name} | {' | '.join(cells)} |", flush=True)
    print("\nImport:", ", ".join(f"{m} {import_seconds(m) * 1000:.0f} ms" for m in ("onnx", "onnxctx", "skl2onnx")))


if __name__ == "__main__":
    main(sys.argv[1:])
