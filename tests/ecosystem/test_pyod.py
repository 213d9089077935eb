import importlib

import numpy as np
import pytest
from pyod.models.hbos import HBOS

import onnxctx
from agreement import assert_exact, assert_same, run
from loans import loans

X, NEW = loans("array")


def detector(name, **options):
    return getattr(importlib.import_module(f"pyod.models.{name.lower()}"), name)(**options).fit(X)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("IForest", {"n_estimators": 5, "random_state": 0}),
        ("HBOS", {}),
        ("HBOS", {"n_bins": "auto", "tol": 0.1}),
        ("KNN", {}),
        ("KNN", {"method": "median", "metric": "manhattan"}),
        ("LOF", {}),
        ("CBLOF", {"random_state": 0}),
        ("KDE", {}),
        ("LODA", {"n_random_cuts": 5}),
        ("PCA", {}),
        ("OCSVM", {}),
        ("MCD", {"random_state": 0}),
        ("GMM", {"random_state": 0}),
    ],
)
def test_detectors(name, options):
    assert_exact(detector(name, **options), X, NEW * 1.2)


@pytest.mark.parametrize("width", [3, 21, 140])
def test_histogram_scores_that_equal_the_threshold(width):
    rows = np.tile(np.random.default_rng(0).normal(size=(10, width)), (5, 1))
    fitted = HBOS(contamination=0.25).fit(rows)
    assert (fitted.decision_scores_ == fitted.threshold_).any()
    got = run(onnxctx.to_onnx(fitted, rows, verify=False), rows)
    np.testing.assert_array_equal(got["decision_function"], fitted.decision_scores_)


@pytest.mark.parametrize("name", ["ECOD", "COPOD"])
def test_detectors_that_rank_a_row_within_its_batch(name):
    fitted = detector(name)
    model = onnxctx.to_onnx(fitted, X, methods=["predict", "decision_function", "predict_proba"])
    for rows in (NEW[:1], NEW, np.vstack([NEW, NEW[:7], X[:5], -3 * NEW])):
        for method, got in run(model, rows).items():
            assert_same(got, getattr(fitted, method)(rows))
    assert_same(onnxctx.load(model, batch_rows=10).decision_function(NEW), fitted.decision_function(NEW))
