"""Exporting tree models: time beside the peers, memory and size on a large forest, and growth up to 5 million nodes."""

from timing import geometric_mean, race  # isort: skip

import copy
import multiprocessing
import resource
import sys
import time
import warnings
from functools import partial

import numpy as np
from lightgbm import LGBMClassifier
from sklearn import ensemble
from sklearn.datasets import make_classification
from xgboost import XGBClassifier

import onnxctx
import peers

FAMILIES = {
    "random forest": ensemble.RandomForestClassifier(100, random_state=0),
    "extra trees": ensemble.ExtraTreesRegressor(30, max_features="sqrt", random_state=0),
    "GradientBoosting": ensemble.GradientBoostingClassifier(n_estimators=300, max_depth=5, max_features=2),
    "HistGradientBoosting": ensemble.HistGradientBoostingClassifier(max_iter=500, early_stopping=False),
    "LightGBM": LGBMClassifier(n_estimators=500, n_jobs=1, verbose=-1),
    "XGBoost": XGBClassifier(n_estimators=500, learning_rate=0.1, n_jobs=1),
}
MEGABYTE = 2**20 if sys.platform == "darwin" else 2**10  # in the unit of ru_maxrss


def export_ratios(X, y):
    print("| Model | Peer, ms | Ours, ms | Ratio | With verification |\n|---|--:|--:|--:|--:|")
    ratios = []
    for name, model in FAMILIES.items():
        ours = partial(onnxctx.to_onnx, model.fit(X, y), X[:100])
        peer, plain, verified = race(partial(peers.export, model, X), partial(ours, verify=False), ours)
        ratios.append((peer / plain, peer / verified))
        print(
            f"| {name} | {peer * 1e3:.0f} | {plain * 1e3:.1f} | {peer / plain:.1f} | {peer / verified:.1f} |",
            flush=True,
        )
    plain, verified = map(geometric_mean, zip(*ratios, strict=True))
    print(f"| Geometric mean (targets 10 and 3) | | | {plain:.1f} | {verified:.1f} |")


def cost(export):
    """CPU seconds, added peak memory and file size, both in MB. A fresh process starts its peak afresh."""

    def measure():
        before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
        size = len(export().SerializeToString())
        seconds, after = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        sender.send((seconds, (after - before) / MEGABYTE, size / 2**20))

    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=measure)
    child.start()
    sender.close()
    result = receiver.recv()
    child.join()
    return np.array(result)


def large_forests(X, y):
    """The larger forests repeat the first one's trees, which spares minutes of fitting."""
    forest = ensemble.RandomForestRegressor(40, max_features="sqrt", random_state=0).fit(X, y + X[:, 0])
    nodes = sum(tree.tree_.node_count for tree in forest)
    onnxctx.to_onnx(ensemble.RandomForestRegressor(1, max_depth=1).fit(X, y), X[:1], verify=False)  # imports adapters
    print("| Exporter | Nodes | Seconds | Peak MB | File MB | Microseconds a node | Bytes a node at peak |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    costs = []
    for name, times in (("peer", 1), ("ours", 1), ("ours", 3), ("ours", 10)):
        grown = copy.copy(forest)
        grown.estimators_ = forest.estimators_ * times
        export = peers.export if name == "peer" else partial(onnxctx.to_onnx, verify=False)
        costs.append(cost(partial(export, grown, X[:100])))
        (seconds, peak, size), count = costs[-1], nodes * times
        each = f"{seconds * 1e6 / count:.2f} | {peak * 2**20 / count:.0f}"
        print(f"| {name} | {count:,} | {seconds:.2f} | {peak:.0f} | {size:.1f} | {each} |", flush=True)
    _, peak, size = costs[1] / costs[0]
    print(f"\nOurs over the peer's (targets at most 0.5): peak memory {peak:.2f}, file size {size:.2f}\n")


def main():
    warnings.simplefilter("ignore")
    X, y = make_classification(10_000, 20, n_informative=10, flip_y=0.1, random_state=0)
    large_forests(X.astype(np.float32), y)  # first, while no freed memory can hide a peak
    export_ratios(X.astype(np.float32), y)


if __name__ == "__main__":
    main()
