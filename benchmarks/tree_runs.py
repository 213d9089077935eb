"""Running tree models beside their own libraries: predictions, more threads, SHAP values, and OpenVINO.

python benchmarks/tree_runs.py [predictions] [threads] [shap] [openvino]
"""

from timing import geometric_mean, race  # isort: skip

import os
import sys
import time
import warnings
from functools import cache, partial

import numpy as np
from catboost import Pool
from xgboost import DMatrix

import onnxctx
from onnxctx.extend.trees import strategies
from tree_models import LIBRARIES, ROWS, diamonds, in_openvino, session_of, synthetic

DATA = {"synthetic": cache(synthetic), "diamonds": cache(diamonds)}
BOOSTERS = ("LightGBM", "XGBoost", "CatBoost", "HistGradientBoosting")
SHAP = {
    "LightGBM": lambda model, X: model.predict(X, pred_contrib=True),
    "XGBoost": lambda model, X: model.get_booster().predict(DMatrix(X), pred_contribs=True),
    "CatBoost": lambda model, X: model.get_feature_importance(Pool(X), type="ShapValues", thread_count=1),
}


@cache
def fitted(library, trees, data):
    """The model, and rows that it has not seen."""
    X, y, new = DATA[data]()
    return LIBRARIES[library][0](trees).fit(X, y), new


def exported(model, X, methods=("predict_proba",), **options):
    return onnxctx.to_onnx(model, X[:100], methods=methods, verify=False, **options)


def predictions():
    print("| Model | " + " | ".join(f"{data}, {rows:,}" for rows in (100, ROWS) for data in DATA) + " |")
    print("|---" + "|--:" * 2 * len(DATA) + "|")
    table = []
    for library, trees in ((name, trees) for name, (_, sizes) in LIBRARIES.items() for trees in sizes):
        table.append([speed_up(library, trees, data, rows) for rows in (100, ROWS) for data in DATA])
        print(f"| {library}, {trees:,} trees | " + " | ".join(f"{ratio:.2f}" for ratio in table[-1]) + " |", flush=True)
    for name, summary in (("Geometric mean", geometric_mean), ("Worst", min)):
        print(f"| {name} | " + " | ".join(f"{summary(column):.2f}" for column in zip(*table, strict=True)) + " |")


def speed_up(library, trees, data, rows):
    model, X = fitted(library, trees, data)
    own = partial(model.predict_proba, X[:rows], **({"thread_count": 1} if library == "CatBoost" else {}))
    ours = partial(session_of(exported(model, X)).run, None, {"X": X[:rows]})
    np.testing.assert_allclose(ours()[0], own(), rtol=0, atol=1e-6 if library == "XGBoost" else 1e-12)
    theirs, ours = race(own, ours)
    return theirs / ours


def threads():
    """By the clock, since threads share the work. This needs an idle machine."""
    counts = [2**power for power in range(os.cpu_count().bit_length())]
    print("| Model | " + " | ".join(f"{count} threads" for count in counts) + " |\n|---" + "|--:" * len(counts) + "|")
    for library in BOOSTERS:
        model, X = fitted(library, trees := LIBRARIES[library][1][0], "synthetic")
        with strategies.forced("one_ensemble"):
            plain = exported(model, X)
        ours = exported(model, X)
        ratios = [by_the_clock(plain, X, count) / by_the_clock(ours, X, count) for count in counts]
        print(f"| {library}, {trees} trees | " + " | ".join(f"{ratio:.2f}" for ratio in ratios) + " |", flush=True)


def by_the_clock(model, X, count):
    session, times = session_of(model, count), []
    for _ in range(25):
        start = time.perf_counter()
        session.run(None, {"X": X})
        times.append(time.perf_counter() - start)
    return min(times)


def shap():
    print("| SHAP values, 1,000 rows | Data | Library, ms | Ours, ms | Ratio |\n|---|---|--:|--:|--:|")
    for library, data in ((library, data) for library in SHAP for data in DATA):
        model, X = fitted(library, trees := LIBRARIES[library][1][0], data)
        own = partial(SHAP[library], model, X[:1000])
        ours = partial(session_of(exported(model, X, {"reasons": SHAP[library]})).run, None, {"X": X[:1000]})
        np.testing.assert_allclose(ours()[0], own(), rtol=0, atol=1e-5 if library == "XGBoost" else 1e-10)
        theirs, ours = race(own, ours)
        print(f"| {library}, {trees} trees | {data} | {theirs * 1e3:.0f} | {ours * 1e3:.0f} | {theirs / ours:.2f} |")


def portable():
    print("| Model | Data | onnxruntime, ms | OpenVINO, ms | Times as long |\n|---|---|--:|--:|--:|")
    for library, data in ((library, data) for library in BOOSTERS for data in DATA):
        model, X = fitted(library, 100, data)
        default = partial(session_of(exported(model, X)).run, None, {"X": X})
        other = partial(in_openvino(exported(model, X, target="portable")), [X])
        np.testing.assert_allclose(other()[0], default()[0], rtol=0, atol=1e-5)
        first, second = race(default, other)
        print(f"| {library}, 100 trees | {data} | {first * 1e3:.1f} | {second * 1e3:.1f} | {second / first:.2f} |")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {"predictions": predictions, "threads": threads, "shap": shap, "openvino": portable}
    for name in sys.argv[1:] or parts:
        parts[name]()
        print()
