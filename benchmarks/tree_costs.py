"""Derives the costs in `onnxctx/extend/trees/costs.py`.

It times every strategy on models of many shapes, at several batch sizes. A plan's estimate is linear in the costs, so
non-negative least squares finds the costs with the smallest relative error.
"""

from timing import race  # isort: skip

import warnings
from functools import partial
from unittest import mock

import numpy as np
from scipy.optimize import nnls

import onnxctx
from onnxctx.extend.trees import costs, strategies
from tree_models import LIBRARIES, diamonds, session_of, synthetic

NAMES = [name for name in vars(costs) if name.isupper()]
SHAPES = [
    ("LightGBM", 40, {}),
    ("LightGBM", 300, {}),
    ("LightGBM", 60, {"num_leaves": 127}),
    ("XGBoost", 100, {}),
    ("XGBoost", 200, {"max_depth": 3}),
    ("CatBoost", 100, {}),
    ("CatBoost", 400, {"depth": 4, "border_count": 16}),
]
BATCHES = (64, 256, 4096)


def amounts(strategy, task, rows):
    """How many times a run pays each cost."""
    found = []
    for name in NAMES:
        with mock.patch.multiple(costs, **{other: float(other == name) for other in NAMES}):
            found.append(strategy(task).cost(rows))
    return found


def measurements(model, X):
    """For each strategy and batch size: the amounts, and the nanoseconds that the trees add to a run."""
    stump = LIBRARIES["LightGBM"][0](1, num_leaves=2).fit(X, np.arange(len(X)) % len(model.classes_))
    empty = session_of(onnxctx.to_onnx(stump, X[:9], methods=["predict_proba"], verify=False))
    rest = {rows: race(partial(empty.run, None, {"X": X[:rows]}), seconds=0.02)[0] for rows in BATCHES}
    for strategy in strategies.STRATEGIES:
        with (
            strategies.forced(strategy.__name__),
            mock.patch.object(strategies, "write", wraps=strategies.write) as spy,
        ):
            exported = onnxctx.to_onnx(model, X[:9], methods=["predict_proba"], verify=False)
        task = spy.call_args.args[0]
        if strategy(task):
            runs = [partial(session_of(exported).run, None, {"X": X[:rows]}) for rows in BATCHES]
            for rows, seconds in zip(BATCHES, race(*runs, seconds=0.1), strict=True):
                yield amounts(strategy, task, rows), (seconds - rest[rows]) * 1e9


def main():
    warnings.simplefilter("ignore")
    found = []
    for X, y, new in (diamonds(), synthetic(), synthetic(60), synthetic(10, classes=3)):
        for library, trees, options in SHAPES:
            found += measurements(LIBRARIES[library][0](trees, **options).fit(X[:4000], y[:4000]), new)
    table, times = map(np.array, zip(*found, strict=True))
    relative = table / times[:, None]
    fitted, _ = nnls(relative, np.ones(len(times)))
    print("| Cost | In use, ns | Measured, ns |\n|---|--:|--:|")
    for name, value in zip(NAMES, fitted, strict=True):
        print(f"| {name} | {getattr(costs, name):g} | {value:.3g} |")
    for label, values in (("in use", [getattr(costs, name) for name in NAMES]), ("measured", fitted)):
        low, high = np.quantile(relative @ values, [0.05, 0.95])
        print(f"With the costs {label}, nine in ten of {len(times)} estimates are {low:.2f} to {high:.2f} of the time.")


if __name__ == "__main__":
    main()
