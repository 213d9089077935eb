"""Small seeded data sets, and one call that fits on some of their rows and compares on the rest."""

import numpy as np
import onnx
import pandas as pd
import scipy.sparse
from sklearn.base import clone

from agreement import assert_exact

TRAINING_ROWS = 90
LABELS = np.array(["pear", "fig", "äpfel", "kiwi", "lime"])
FORMS = ["float64", "float32", "sparse"]


def numbers(form="float64", columns=5, seed=0):
    """130 rows of non-negative numbers."""
    rng = np.random.default_rng(seed)
    X = rng.gamma(2, 1, (130, columns))
    if form == "sparse":
        return scipy.sparse.csr_array(X * (rng.random(X.shape) < 0.6))
    return pd.DataFrame(X).add_prefix("x") if form == "frame" else (X * 4 if form == "int64" else X).astype(form)


def targets(X, count=None):
    """Noisy linear functions of the rows: one, or a matrix of them."""
    rng = np.random.default_rng(1)
    Y = np.asarray(X @ rng.normal(size=(X.shape[1], count or 1))) + rng.normal(size=(X.shape[0], count or 1))
    return Y if count else Y[:, 0]


def labels(X, classes):
    y = targets(X)
    return LABELS[np.digitize(y, np.quantile(y, np.arange(1, classes) / classes))]


def flags(X, count=3):
    Y = targets(X, count)
    return (np.median(Y, axis=0) < Y).astype(int)


def fit(estimator, X, y=None):
    return clone(estimator).fit(X[:TRAINING_ROWS], None if y is None else y[:TRAINING_ROWS])


def exact(estimator, X, y=None, **options):
    return assert_exact(fit(estimator, X, y), X[:12], X[TRAINING_ROWS:], **options)


def widest(model):
    """The largest fixed width among the tensors that the model computes."""
    shapes = (value.type.tensor_type.shape.dim for value in onnx.shape_inference.infer_shapes(model).graph.value_info)
    return max(dim.dim_value for shape in shapes for dim in shape)
