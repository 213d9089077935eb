"""Small data sets, and a fit-then-compare step, for the tests of kernel, neighbour and density models."""

import re
import warnings

import numpy as np
import scipy.sparse
from sklearn.base import clone, is_classifier

from agreement import assert_exact

LABELS = np.array([f"class {number:02}" for number in range(40)], dtype=object)


def data(rows=120, columns=5, *, dtype=np.float64, offset=0.0, seed=0):
    """Positive rows, and a noisy target."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(0.1, 2.0, (rows, columns))
    return (X + offset).astype(dtype), X @ rng.normal(size=columns) + rng.normal(scale=0.2, size=rows)


def thinned(X):
    return scipy.sparse.csr_array(np.where(np.random.default_rng(1).random(X.shape) < 0.3, 0, X))


def classes_of(y, count):
    return LABELS[np.argsort(np.argsort(y)) * count // len(y)]


def fitted(estimator, X, y=None, *, classes=3):
    """A copy, fitted on the first three quarters of the rows, and the last quarter."""
    estimator, cut = clone(estimator), X.shape[0] * 3 // 4
    if estimator.get_params().get("random_state", 0) is None:
        estimator.set_params(random_state=0)
    if y is not None and y.ndim == 1 and y.dtype.kind == "f" and is_classifier(estimator):
        y = classes_of(y, classes)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return estimator.fit(X[:cut], None if y is None else y[:cut]), X[cut:]


def exact(estimator, X, y=None, *, classes=3, **options):
    model, unseen = fitted(estimator, X, y, classes=classes)
    return assert_exact(model, X[:8], unseen, **options)


def named(case):
    """A test's id without addresses, which would differ between parallel workers."""
    return re.sub(r"0x\w+|\s", "", str(case))
