"""The portable strategies, in onnxruntime and, where they are installed, in OpenVINO and tract."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMRegressor
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import onnxctx
from agreement import run
from onnxctx.extend.trees import leaf_numbers, strategies
from trees.edges import EDGES, WOODS, Walker, around, categorical, random_trees, table

pytestmark = pytest.mark.filterwarnings("ignore:overflow")
NAMES = [strategy.__name__ for strategy in strategies.PORTABLE_STRATEGIES]
PLAIN = {onnx.TensorProto.FLOAT, onnx.TensorProto.INT32, onnx.TensorProto.INT64, onnx.TensorProto.BOOL}


def export(estimator, X, name=""):
    with strategies.forced(name):
        return onnxctx.to_onnx(estimator, X[:2], verify=False, target="portable")


def case(name, seed, outputs, nan_share):
    """Random trees with whole numbers at the leaves, so that any other branch shows, and rows on their thresholds."""
    rng = np.random.default_rng(seed)
    sizes = rng.choice([0, 1, 2, 7, 8 if name == "symmetric_levels" else 40], outputs * rng.integers(1, 6))
    trees = random_trees(rng, sizes, outputs, rng.choice([np.float32, np.float64]), np.float32, nan_share)
    walker = Walker(replace(trees, values=np.rint(1000 * trees.values)))
    limits = [*EDGES, -1e-45, 1e-39, -1e-39, np.nan, np.nan]
    return walker, around(np.zeros((3, 4), np.float32), trees.feature, trees.threshold, limits, rows=1500)


@pytest.mark.parametrize("name", NAMES)
@given(st.integers(0, 999), st.integers(1, 3), st.sampled_from([0, 0.5, 1]))
def test_random_trees_take_the_same_branches(name, seed, outputs, nan_share):
    walker, X = case(name, seed, outputs, nan_share)
    model = export(walker, X, name)
    inferred = onnx.shape_inference.infer_shapes(model).graph
    assert {value.type.tensor_type.elem_type for value in inferred.value_info} <= PLAIN
    assert not any(node.domain or node.op_type in ("If", "Loop", "Scan") for node in model.graph.node)
    for rows in (X, X[:1], X[:0]):
        np.testing.assert_array_equal(run(model, rows)["predict"], walker.predict(rows), strict=True)


def in_openvino(path, X):
    core = pytest.importorskip("openvino").Core()
    return core.compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})([X])[0]


def in_tract(path, X):
    return pytest.importorskip("tract").onnx().load(path).into_model().into_runnable().run([X])[0].to_numpy()


@pytest.mark.parametrize("runtime", [in_openvino, in_tract])
@pytest.mark.parametrize("name", NAMES)
def test_other_runtimes_take_the_same_branches(runtime, name, tmp_path):
    for seed in range(3):
        walker, X = case(name, seed, 1 + seed, 0.5)
        onnxctx.save(export(walker, X, name), path := str(tmp_path / "trees.onnx"))
        np.testing.assert_array_equal(runtime(path, X), walker.predict(X))


def test_leaf_numbers():
    class Finder(Walker):
        def predict(self, X):
            count, leaves = len(self.trees), np.arange(len(self.trees.values), dtype=float)[:, None]
            return Walker(replace(self.trees, values=leaves, target=np.arange(count))).predict(X).astype(np.int64)

    onnxctx.exports(Finder, "predict")(lambda finder, x: leaf_numbers(finder.trees, x))
    walker, X = case("level_walk", 4, 3, 0.5)
    finder = Finder(walker.trees)
    np.testing.assert_array_equal(run(export(finder, X), X)["predict"], finder.predict(X))


@pytest.mark.parametrize("name", NAMES)
def test_categories_and_one_hot_codes(name):
    (X, y), test = table(), table(300, seed=1)[0]
    X, test = (rows.assign(wood=np.searchsorted(WOODS, rows["wood"])) for rows in (X, test))
    test = test.replace({"wood": {6: 99}})
    columns = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["wood"]), ("passthrough", ["count"]))
    boosted = make_pipeline(columns, GradientBoostingRegressor(n_estimators=8)).fit(X, y)
    native = LGBMRegressor(
        n_estimators=5, min_data_per_group=2, num_leaves=8, min_child_samples=2, n_jobs=1, verbose=-1
    )
    for model, rows in ((boosted, test), (native.fit(categorical(X), y), categorical(test))):
        np.testing.assert_allclose(run(export(model, rows, name), rows)["predict"], model.predict(rows), atol=1e-5)
