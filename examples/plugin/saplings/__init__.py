"""A small library of boosted trees that knows nothing of ONNX. Like XGBoost, it has an input class of its own."""

from dataclasses import dataclass

import numpy as np


class Rows:
    """The only input that the library takes."""

    def __init__(self, X):
        self.values = np.asarray(X, dtype=np.float32)


@dataclass
class Node:
    """A row goes left if its value is below the threshold, so NaN goes right. A leaf has the children -1."""

    value: float
    count: int
    column: int = 0
    threshold: float = 0.0
    left: int = -1
    right: int = -1


class Booster:
    def __init__(self, rounds=10, depth=3, rate=0.3):
        self.rounds, self.depth, self.rate = rounds, depth, rate

    def fit(self, rows, y):
        self.start_, self.trees_ = np.mean(y), []
        for _ in range(self.rounds):
            residuals, nodes = y - self.predict(rows), []
            self._grow(nodes, rows.values, residuals, self.depth)
            self.trees_.append(nodes)
        return self

    def _grow(self, nodes, X, residuals, depth):
        """Add a node that splits at the best column's median, and then its children. Return the node's position."""
        position, node = len(nodes), Node(self.rate * residuals.mean(), len(X))
        nodes.append(node)
        medians = np.nanmedian(X, axis=0)
        gains = abs((residuals - residuals.mean()) @ (medians > X))
        if depth and gains.max() > 0:
            node.column = gains.argmax()
            node.threshold = medians[node.column]
            left = X[:, node.column] < node.threshold
            node.left = self._grow(nodes, X[left], residuals[left], depth - 1)
            node.right = self._grow(nodes, X[~left], residuals[~left], depth - 1)
        return position

    def predict(self, rows):
        return np.array([sum((_leaf(nodes, row).value for nodes in self.trees_), self.start_) for row in rows.values])


def _leaf(nodes, row):
    node = nodes[0]
    while node.left >= 0:
        node = nodes[node.left if row[node.column] < node.threshold else node.right]
    return node
