"""Derives the costs in `onnxctx/extend/trees/costs.py`.

It times every strategy on models of many shapes, at several batch sizes. A plan's estimate is linear in the costs, so
non-negative least squares finds the costs with the smallest relative error.
"""

from timing import race  # isort: skip

import warnings
from functools import partial, reduce
from unittest import mock

import numpy as np
from scipy.optimize import nnls

import onnxctx
from onnxctx.extend.trees import costs, strategies
from tree_models import LIBRARIES, diamonds, in_openvino, session_of, synthetic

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
TARGETS = {
    "onnxruntime": (strategies.STRATEGIES, (64, 256, 4096)),
    "portable": (strategies.PORTABLE_STRATEGIES, (4096,)),
}


def amounts(strategy, task, rows):
    """How many times a run pays each cost."""
    found = []
    for name in NAMES:
        with mock.patch.multiple(costs, **{other: float(other == name) for other in NAMES}):
            found.append(strategy(task).cost(rows))
    return found


def runner(model, X, target):
    exported = onnxctx.to_onnx(model, X[:9], methods=["predict_proba"], verify=False, target=target)
    run = in_openvino(exported) if target == "portable" else partial(session_of(exported).run, None)
    return lambda rows: run({"X": X[:rows]})


def measurements(model, X, target):
    """For each strategy and batch size: the amounts, and the nanoseconds that the trees add to a run."""
    offered, batches = TARGETS[target]
    stump = LIBRARIES["LightGBM"][0](1, num_leaves=2).fit(X, np.arange(len(X)) % len(model.classes_))
    without_trees = runner(stump, X, target)
    for strategy in offered:
        with strategies.forced(strategy.__name__), mock.patch.object(strategies, "write", wraps=strategies.write):
            run, task = runner(model, X, target), strategies.write.call_args.args[0]
        for rows in batches if strategy(task) else ():
            whole, rest = race(partial(run, rows), partial(without_trees, rows), seconds=0.03)
            yield amounts(strategy, task, rows), (whole - rest) * 1e9


def one_operator():
    """The same for a node that has next to nothing to do."""

    def chain(count):
        ctx = onnxctx.OnnxContext()
        value = onnxctx.Value(ctx, ctx.add_input_variable("X", np.float32, [None, 8]))
        ctx.add_output_variable(reduce(lambda x, _: onnxctx.op.Add(x, x), range(count), value).name)
        return partial(session_of(ctx.make_model()).run, None, {"X": np.zeros((1, 8), np.float32)})

    long, short = race(chain(101), chain(1))
    return [100.0 * (name == "OPERATOR") for name in NAMES], (long - short) * 1e9


def main():
    warnings.simplefilter("ignore")
    found = [one_operator()] * 20  # No other measurement says much about this cost.
    for X, y, new in (diamonds(), synthetic(), synthetic(60), synthetic(10, classes=3)):
        for library, trees, options in SHAPES:
            model = LIBRARIES[library][0](trees, **options).fit(X[:4000], y[:4000])
            found += [each for target in TARGETS for each in measurements(model, new, target)]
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
