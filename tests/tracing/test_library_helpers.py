"""Operations that third-party estimators rely on."""

import narwhals.stable.v1 as nw
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.covariance import MinCovDet
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import FunctionTransformer, LabelEncoder

import onnxctx
from agreement import assert_exact, assert_same, run
from onnxctx.extend import require_all, substitutes
from onnxctx.tracing.engine.replacements import REPLACEMENTS

X, NEW = np.random.default_rng(0).normal(size=(2, 40, 3))
COVARIANCE, NEIGHBOURS = MinCovDet(random_state=0).fit(X), NearestNeighbors().fit(X)
LABELS, COMPONENTS = LabelEncoder().fit(["low", "high", "odd"]), PCA(2).fit(X)


def by_positions(X):
    result, rows = np.zeros(len(X)), np.where(X[:, 0] > 0)[0]
    if rows.size > 0:
        result[rows] = X[rows, 1] + 1
    return result


def checked(X):
    np.testing.assert_allclose(np.abs(X[:, 0]), 0, atol=10)
    return X


def commonest(X):
    votes = (X > 0).astype(int) + (X > 1).astype(int)
    return np.apply_along_axis(lambda row: np.argmax(np.bincount(row, weights=[1, 2, 1])), 1, votes)


FUNCTIONS = {
    "normal": lambda X: np.column_stack(stats.norm(X[:, 0], X[:, 1]).interval(0.9)),
    "cdf": lambda X: stats.norm.cdf(X, 1, 2) + stats.logistic(scale=3).sf(X) + stats.norm(1, 2).pdf(X),
    "other cdfs": lambda X: np.hstack([stats.cauchy.cdf(X), stats.laplace.cdf(X), stats.expon.cdf(X)]),
    "lognormal": lambda X: np.hstack([stats.lognorm(X).std(), stats.lognorm(X).median(), stats.lognorm.sf(X, 2)]),
    "t": lambda X: np.hstack([stats.t(2 * X, loc=1).mean(), stats.t(2 * X).var(), stats.t(3, loc=X).ppf(0.2)]),
    "weibull": lambda X: np.hstack([stats.weibull_min(2, scale=X).mean(), stats.weibull_min.sf(X, 2)]),
    "cdist": lambda X: cdist(X, NEW[:4]) + cdist(X, NEW[:4], "cityblock") + cdist(X, NEW[:4], metric="sqeuclidean"),
    "positions": by_positions,
    "assert_allclose": checked,
    "bincount": commonest,
    "along a fixed array": lambda X: np.apply_along_axis(lambda b: abs(X[:, 0] - b[0]), 0, np.array([[1.0, 2.0]])),
    "take_along_axis": lambda X: np.take_along_axis(X[:, :, None] * [1, 2], X.argmax(axis=1)[:, None, None], 1)[:, 0],
    "vectorize": lambda X: np.vectorize({0: 5, 1: 7}.get, otypes=[int])((X > 0).astype(int), -1),
    "an absent attribute": lambda X: X * getattr(COVARIANCE, "absent", 2) + hasattr(COVARIANCE, "absent"),
    "masked": lambda X: np.ma.masked_less(X, 0).argmin(axis=1) + np.ma.masked_greater(X, 1).filled(7).max(axis=1),
    "a fixed row": lambda X: NEW[2, X.argmax(axis=1)],
    "reconstruction": lambda X: COMPONENTS.inverse_transform(COMPONENTS.transform(X)),
    "mahalanobis": lambda X: COVARIANCE.mahalanobis(X),
    "kneighbors": lambda X: np.hstack(NEIGHBOURS.kneighbors(X, 2)),
    "labels": lambda X: LABELS.inverse_transform(X.argmax(axis=1)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_of_an_array(name):
    assert_exact(FunctionTransformer(FUNCTIONS[name]).fit(X), X, NEW)


def test_narwhals_chooses_columns():
    rows, new = (pd.DataFrame(own, columns=list("abc")) for own in (X, NEW))
    step = FunctionTransformer(lambda X: nw.to_native(nw.from_native(X).drop(["b"]).select("c", "a")))
    assert_exact(step.fit(rows), rows, new)


def untraceable_root(x):
    if (x < -5).any():
        raise ValueError("too small")
    return np.frombuffer(np.sqrt(x + 5).tobytes()).reshape(x.shape)


def test_a_substitute_stands_in_for_a_function(monkeypatch):
    monkeypatch.setattr(stats, "untraceable_root", untraceable_root, raising=False)

    @substitutes("scipy.stats.untraceable_root")
    def _(x):
        require_all(~(x < -5), "a value is too small")
        return np.sqrt(x + 5)

    try:
        model = onnxctx.to_onnx(FunctionTransformer(lambda X: stats.untraceable_root(X) * 2).fit(X), X)
    finally:
        del REPLACEMENTS["scipy.stats.untraceable_root"]
    assert_same(run(model, NEW)["transform"], 2 * np.sqrt(NEW + 5))
    with pytest.raises(onnxctx.InputError, match="too small"):
        onnxctx.load(model).transform(NEW - 9)
