"""Each release below was found by running the graph in it and in its neighbours."""

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor

import onnxctx
from array_agreement import model_of
from onnxctx import op
from onnxctx.array import branch, by_row_chunks
from onnxctx.cli.runtimes import oldest_runtime
from onnxctx.graph import files

W = np.ones((3, 3))


@pytest.mark.parametrize(
    ("function", "dtype", "release"),
    [
        (lambda x: op.Max(x, 0), np.int64, "1.32"),
        (lambda x: op.ReduceMin(x, axes=[1]), np.int64, "1.32"),
        (lambda x: branch(x.sum() > 0, lambda x: op.Clip(x, 0, 9), op.Sign, x), np.int64, "1.32"),
        (lambda x: op.Max(x, 0), np.int32, "1.18"),
        (lambda x: np.maximum(x, 0).max(axis=1), np.int64, "1.18"),
        (lambda x: by_row_chunks(op.Neg, x, rows=4, shortcut=True), np.int64, "1.18"),
        (lambda x: op.MatMul(x, W) * 0.1, np.float64, "1.32"),
        (lambda x: op.MatMul(op.Identity(x / 0.3), W), np.float64, "1.32"),
        (lambda x: op.MatMul(x.T, x), np.float64, "1.26"),
        (lambda x: op.MatMul(x, W) * W[0] + x * 0.1, np.float64, "1.18"),
        (lambda x: (x.T * 0.1) @ x * 0.1, np.float64, "1.18"),
        (lambda x: op.MatMul(x, W.astype("f")) * 0.1, np.float32, "1.18"),
        (lambda x: op.Max(0, x), np.float32, "1.21"),
        (lambda x: x.argmax(axis=1), np.int64, "1.21"),
        (op.Cos, np.float64, "1.21"),
        (op.Cos, np.float32, "1.18"),
    ],
)
def test_a_release_is_named_only_if_no_known_fault_touches_the_graph(function, dtype, release):
    assert oldest_runtime(model_of(function, np.ones((2, 3), dtype))) == release


def test_trees_in_a_data_file(tmp_path, monkeypatch):
    X = np.random.default_rng(0).random((2000, 2))
    model = onnxctx.to_onnx(RandomForestRegressor(5, random_state=0).fit(X, X[:, 0]), X[:5], verify=False)
    monkeypatch.setattr(files, "INLINE_LIMIT", 1000)
    onnxctx.save(model, tmp_path / "m.onnx")
    assert oldest_runtime(model) == "1.21"
    assert oldest_runtime(files.open_model(tmp_path / "m.onnx", load_data=False)) == "1.28"
