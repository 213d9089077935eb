"""Data for the tree tests, and rows that sit on a fitted model's own thresholds."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

import onnxctx
from onnxctx.extend.trees import Trees, sum_leaves

WOODS = np.array(["ash", "birch", "cedar", "elm", "fir", "larch", "oak", "yew"], dtype=object)
ZEROS = (0.0, -0.0, 1e-36, -1e-36, 1e-35, -1e-35, 2e-35, -2e-35)
GAPS = (*ZEROS, np.nan, np.nan, np.nan)
ANYTHING = (*GAPS, np.inf, -np.inf)
EDGES = [0.0, -0.0, 0.1, -0.1, 1.0, 5e-324, 1e-45, 3.4028235e38, 1e39, -1e39, np.inf, -np.inf]
OLDER = {"opset": {"ai.onnx.ml": 4}}


def matrix(dtype=np.float64, *, gaps=False, rows=240, seed=0):
    """Four columns: two smooth, one mostly zero, one of small whole numbers. Then a target that uses them all."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 4)) * [1, 1000, 1, 1]
    X[:, 2] *= rng.random(rows) < 0.5
    X[:, 3] = rng.integers(0, 6, rows)
    y = X[:, 0] + X[:, 1] / 1000 + np.sign(X[:, 2]) + X[:, 3] % 2 + rng.normal(scale=0.3, size=rows)
    if gaps:
        holes = rng.random(X.shape) < 0.15
        X[holes], y = np.nan, y + holes @ [2, -2, 1, -1]
    return X.astype(dtype), y


def table(rows=240, seed=0):
    """Text and whole-number categories among numbers, with gaps."""
    rng = np.random.default_rng(seed)
    wood, grade = rng.integers(len(WOODS), size=rows), rng.integers(5, size=rows)
    width, count = rng.normal(size=rows), rng.integers(0, 50, rows)
    y = wood % 3 + 2 * (grade % 2) * (wood % 2) + width + count / 50 + rng.normal(scale=0.2, size=rows)
    frame = pd.DataFrame({"width": width, "wood": WOODS[wood], "count": count, "grade": 10 * grade + 5})
    frame.loc[rng.random(rows) < 0.1, "width"] = np.nan
    return frame, y


def categorical(frame):
    return frame.astype({"wood": "category", "grade": "category"})


def classes(y, count=2):
    return np.digitize(y, np.quantile(y, np.arange(1, count) / count))


def around(X, columns, thresholds, specials=ZEROS, rows=600):
    """Rows made of thresholds, their neighbours in float32 and in float64, and special values."""
    rng, result = np.random.default_rng(0), []
    columns, thresholds = np.asarray(columns), np.asarray(thresholds, dtype=float)
    for column in range(X.shape[1]):
        own = np.unique(thresholds[(columns == column) & (np.abs(thresholds) < 1e38)])
        narrow = own.astype(np.float32)
        # Halfway between two float32 numbers is where rounding changes its mind.
        halves = [(narrow.astype(float) + np.nextafter(narrow, np.float32(side))) / 2 for side in (-np.inf, np.inf)]
        near = [np.nextafter(c, side) for c in (own, narrow, *halves) for side in (-np.inf, c, np.inf)]
        pool = np.unique(np.concatenate([*near, X[:3, column]]).astype(X.dtype))
        result.append(np.append(pool, np.resize(specials, max(len(specials), len(pool) // 4))))
    rows = max(rows, *map(len, result))
    return np.stack([rng.permutation(np.resize(pool, rows)) for pool in result], axis=1).astype(X.dtype)


def all_operators(graph):
    inner = [attribute.g for node in graph.node for attribute in node.attribute if attribute.HasField("g")]
    return [node.op_type for node in graph.node] + [name for body in inner for name in all_operators(body)]


def random_trees(rng, sizes, outputs, reads, dtype, nan_share):
    children = []
    for size in sizes:
        sides, free = np.zeros((size, 2), int), [(0, 0), (0, 1)] if size else []
        for split in range(1, size):
            sides[free.pop(rng.integers(len(free)))] = split
            free += [(split, 0), (split, 1)]
        for leaf, place in zip(rng.permutation(len(free)), free, strict=True):
            sides[place] = ~leaf
        children.append(sides)
    left, right = np.concatenate(children).T
    threshold = rng.choice([*EDGES, *rng.normal(size=12)], len(left))
    values = rng.normal(size=(len(left) + len(sizes), 1)).astype(dtype)
    splits = rng.integers(3, size=len(left)), threshold, rng.random(len(left)) < nan_share, left, right
    cover = rng.integers(0, 9, (2, len(left)))
    return Trees(np.array(sizes), *splits, values, reads, np.arange(len(sizes)) % outputs, cover=cover)


@dataclass
class Walker:
    trees: Trees

    def predict(self, X):
        trees, first = self.trees, 0
        with np.errstate(over="ignore"):
            X = X.astype(trees.reads).astype(float)
        sums = np.zeros((len(X), trees.target.max() + 1), trees.values.dtype)
        for number, size in enumerate(trees.sizes):
            node = np.full(len(X), 0 if size else ~0)
            while len(rows := np.flatnonzero(node >= 0)):
                split = first + node[rows]
                value = X[rows, trees.feature[split]]
                left = np.where(np.isnan(value), trees.nan_left[split], value <= trees.threshold[split])
                node[rows] = np.where(left, trees.left[split], trees.right[split])
            sums[:, trees.target[number]] += trees.values[first + number + ~node, 0]
            first += size
        return sums


onnxctx.exports(Walker, "predict")(lambda walker, x: sum_leaves(walker.trees, x))
