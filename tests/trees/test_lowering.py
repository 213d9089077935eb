"""The lowering against a plain walk of the description, and the forms that only large models take."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier, RandomForestRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBRegressor

import onnxctx
from agreement import assert_exact, assert_same, operators, run
from onnxctx.extend.trees import Trees, strategies, thresholds
from onnxctx.extend.trees.description import MAX_DEPTH
from onnxctx.extend.trees.threads import share_of_one_thread
from onnxctx.graph import files
from trees.edges import (
    ANYTHING,
    EDGES,
    OLDER,
    Walker,
    all_operators,
    around,
    categorical,
    classes,
    matrix,
    random_trees,
    table,
)

FLOATS = st.sampled_from([np.float32, np.float64])


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("form", ["older", *(strategy.__name__ for strategy in strategies.STRATEGIES)])
@given(st.integers(0, 999), st.integers(1, 3), FLOATS, FLOATS, FLOATS, st.sampled_from([0, 0.5, 1]))
def test_random_trees_bit_for_bit(form, seed, outputs, given_as, reads, added_in, nan_share):
    rng = np.random.default_rng(seed)
    sizes = rng.choice([0, 1, 2, 7, 8, 8 if form == "truth_tables" else 40], outputs * rng.integers(1, 5))
    walker = Walker(random_trees(rng, sizes, outputs, reads, added_in, nan_share))
    limits = [*EDGES, *np.nextafter(EDGES, np.inf), *np.nextafter(EDGES, -np.inf), 3.4028236e38, np.nan, np.nan]
    X = around(np.zeros((3, 4), given_as), walker.trees.feature, walker.trees.threshold, limits, rows=2100)
    with strategies.forced(form):
        model = onnxctx.to_onnx(walker, X[:2], verify=False, **(OLDER if form == "older" else {}))
    assert ("BitShift" in all_operators(model.graph)) == (form == "bit_masks")
    assert ("MatMulInteger" in all_operators(model.graph)) == (form == "truth_tables" and sizes.any())
    for node in model.graph.node:
        if node.op_type == "TreeEnsemble":  # onnxruntime 1.21 misreads a root whose two branches have one id
            lists = {attribute.name: attribute.ints for attribute in node.attribute}
            assert all(lists["nodes_truenodeids"][i] != lists["nodes_falsenodeids"][i] for i in lists["tree_roots"])
    np.testing.assert_array_equal(run(model, X)["predict"], walker.predict(X), strict=True)


@given(st.floats(allow_nan=False), st.floats(allow_nan=False, width=32), FLOATS, FLOATS)
def test_a_restated_threshold_is_the_last_value_that_goes_left(wide, narrow, reads, dtype):
    threshold = np.array([wide, narrow])
    last = thresholds.restated(threshold, reads, dtype)
    with np.errstate(over="ignore"):
        assert (last.astype(reads) <= threshold).all()
        assert ((np.nextafter(last, dtype(np.inf)).astype(reads) > threshold) | (last == np.inf)).all()


LARGE = {"n_estimators": 260, "min_child_samples": 2, "learning_rate": 0.02, "max_bin": 63, "n_jobs": 1, "verbose": -1}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("count", [0, 3])
def test_a_large_booster_gives_the_same_answers_in_any_batch(count):
    X, y = matrix(gaps=True, rows=600)
    model = LGBMClassifier(**LARGE | {"n_estimators": 80}) if count else LGBMRegressor(**LARGE)
    model.fit(X, np.arange(600) % count if count else y)
    splits = model.booster_.trees_to_dataframe().dropna(subset="threshold")
    test = around(X, splits["split_feature"].str[-1].astype(int), splits["threshold"], ANYTHING, rows=4097)
    exported = assert_exact(model, X[:5], test)
    assert "BitShift" in all_operators(exported.graph)
    whole = run(exported, test)
    for rows in (0, 1, 150, 191, 192, 193, 2048, 2049):
        for name, part in run(exported, test[:rows]).items():
            assert_same(part, whole[name][:rows])


@strategies.forced("bit_masks")
def test_one_hot_codes_and_sets_without_branches():
    (X, y), test = table(), table(1100, seed=1)[0].replace({"wood": {"oak": "alder"}})
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["wood", "grade"]), ("passthrough", ["count"])
    )
    boosted = make_pipeline(columns, GradientBoostingRegressor(n_estimators=8, random_state=0)).fit(X, y)
    native = LGBMRegressor(**LARGE | {"n_estimators": 5, "min_data_per_group": 2}).fit(categorical(X), y)
    for model, rows in ((boosted, test), (native, categorical(test))):
        assert "BitShift" in all_operators(assert_exact(model, rows[:5], rows).graph)


@strategies.forced("bit_masks")
def test_many_tokens_without_branches():
    rng = np.random.default_rng(0)
    texts = np.array([" ".join(f"w{word}" for word in rng.integers(0, 1500, 6)) for _ in range(1500)], dtype=object)
    model = make_pipeline(
        CountVectorizer(), RandomForestRegressor(8, max_leaf_nodes=150, max_features=30, random_state=0)
    )
    model.fit(texts[:600], rng.normal(size=600))
    assert {"Loop", "BitShift"} <= set(all_operators(assert_exact(model, texts[:5], texts).graph))


def operators_that_run(model, X, folder, threads=1):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.enable_profiling = threads, True
    options.profile_file_prefix = str(folder / "profile")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    answers = session.run(None, {"X": X})
    events = json.loads(Path(session.end_profiling()).read_text())
    return {event["args"]["op_name"] for event in events if event["cat"] == "Node"}, answers[0]


def test_the_strategy_follows_the_batch_and_the_threads(tmp_path):
    rng = np.random.default_rng(0)
    walker = Walker(random_trees(rng, [30] * 100, 1, np.float64, np.float64, 0.5))
    X = rng.normal(size=(2000, 4))
    model, want = onnxctx.to_onnx(walker, X[:2], verify=False), walker.predict(X)
    for rows, threads, masked in ((2000, 1, True), (2000, 2, True), (2000, 16, False), (10, 1, False)):
        used, got = operators_that_run(model, X[:rows], tmp_path, threads)
        assert ("BitShift" in used) == masked
        assert_same(got, want[:rows])


@pytest.mark.parametrize(
    ("size", "rows", "wanted"),
    [(30, 1, "TreeEnsemble"), (30, 900, "BitShift"), (30, 3000, "BitShift"), (7, 900, "MatMulInteger")],
)
def test_a_fixed_batch_gets_one_strategy(size, rows, wanted):
    rng = np.random.default_rng(0)
    walker = Walker(random_trees(rng, [size] * 100, 2, np.float32, np.float32, 0.5))
    X = rng.normal(size=(rows, 4))
    model = onnxctx.to_onnx(walker, X[:2], batch_size=rows, verify=False)
    assert {"If", "TreeEnsemble", "BitShift", "MatMulInteger"} & set(all_operators(model.graph)) == {wanted}
    np.testing.assert_array_equal(run(model, X)["predict"], walker.predict(X), strict=True)


@pytest.mark.parametrize("threads", [1, 2, 3, 8])
def test_a_graph_can_count_its_threads(threads, tmp_path):
    ctx = onnxctx.OnnxContext()
    matrix = onnxctx.Value(ctx, ctx.add_input_variable("X", np.float64, [None, 2]))
    ctx.add_output_variable(share_of_one_thread(matrix).name)
    _, share = operators_that_run(ctx.make_model(), np.full((3, 2), np.nan), tmp_path, threads)
    assert share == pytest.approx([1 / threads], abs=0.02)


@pytest.mark.parametrize(("depth", "count"), [(1, 0), (6, 3), (9, 0)])
@pytest.mark.parametrize("nan_mode", ["Min", "Max"])
@strategies.forced("truth_tables")
def test_symmetric_trees_as_truth_tables(depth, count, nan_mode):
    X, y = matrix(gaps=True, rows=600)
    options = {"depth": depth, "nan_mode": nan_mode, "silent": True, "allow_writing_files": False, "thread_count": 1}
    model = (CatBoostClassifier if count else CatBoostRegressor)(6, **options).fit(X, classes(y, count) if count else y)
    borders = [(column, border) for column, own in model.get_borders().items() for border in own]
    exported = assert_exact(model, X[:5], around(X, *zip(*borders, strict=True), ANYTHING, rows=2100))
    assert "MatMulInteger" in all_operators(exported.graph)


@strategies.forced("truth_tables")
def test_one_hot_codes_and_sets_as_truth_tables():
    (X, y), test = table(), table(300, seed=1)[0].replace({"wood": {"oak": "alder"}})
    columns = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["wood"]), ("passthrough", ["count"]))
    boosted = make_pipeline(columns, GradientBoostingRegressor(n_estimators=8, random_state=0)).fit(X, y)
    native = LGBMRegressor(**LARGE | {"n_estimators": 5, "min_data_per_group": 2, "num_leaves": 8})
    for model, rows in ((boosted, test), (native.fit(categorical(X), y), categorical(test))):
        assert "MatMulInteger" in all_operators(assert_exact(model, rows[:5], rows).graph)


@pytest.mark.parametrize("rounds", [600, 4200])
def test_float32_is_added_in_the_boosters_order(rounds):
    X, y = matrix(rows=60)
    model = XGBRegressor(n_estimators=rounds, max_depth=1, n_jobs=1).fit(X, y + 1000)
    np.testing.assert_array_equal(run(onnxctx.to_onnx(model, X[:5]), X)["predict"], model.predict(X))


def test_ties_do_not_depend_on_the_runtimes_threads():
    X, y = matrix()
    forest = RandomForestClassifier(100, max_depth=2, random_state=0).fit(X, classes(y, 3))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 3
    session = onnxruntime.InferenceSession(onnxctx.to_onnx(forest, X).SerializeToString(), options)
    for rows in (np.tile(X, (3, 1)), X[:1]):
        np.testing.assert_array_equal(session.run(["predict_proba"], {"X": rows})[0], forest.predict_proba(rows))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("count", "trees"), [(2, 63), (2, 64), (3, 127), (3, 128), (4, 150), (5, 200)])
def test_votes_that_share_one_number_are_counted_exactly(count, trees, dtype):
    X, y = matrix(dtype, rows=60)
    forest = RandomForestClassifier(trees, bootstrap=False, random_state=0).fit(X, classes(y, count))
    test = np.concatenate([X, matrix(dtype, gaps=True, seed=1)[0]])  # on its own rows, one class gets every vote
    got = run(onnxctx.to_onnx(forest, X[:2], verify=False), test)
    np.testing.assert_array_equal(got["predict_proba"], forest.predict_proba(test), strict=True)
    np.testing.assert_array_equal(got["predict"], forest.predict(test))


@pytest.mark.parametrize("added_in", [np.float32, np.float64])
@strategies.forced("ensemble_per_output")
def test_each_output_of_many_trees_is_added_on_its_own(added_in):
    rng = np.random.default_rng(0)
    walker = Walker(random_trees(rng, rng.choice([0, 1, 3], 150), 3, np.float32, added_in, 0.5))
    X = around(np.zeros((3, 4)), walker.trees.feature, walker.trees.threshold, ANYTHING)
    model = onnxctx.to_onnx(walker, X[:2], verify=False)
    assert operators(model).count("TreeEnsemble") == 3
    np.testing.assert_array_equal(run(model, X)["predict"], walker.predict(X), strict=True)


def test_many_categories_take_space_in_step_with_their_sets():
    rng = np.random.default_rng(0)
    code = rng.integers(0, 2000, 4000)
    X = pd.DataFrame({"shop": pd.Categorical.from_codes(code, [f"shop {number}" for number in range(2000)])})
    model = XGBRegressor(n_estimators=25, max_cat_to_onehot=10_000, max_depth=50, enable_categorical=True, n_jobs=1)
    model.set_params(learning_rate=1, reg_lambda=0)
    model.fit(X, rng.normal(size=2000)[code])
    splits = sum(text.count("yes=") for text in model.get_booster().get_dump())
    assert splits > 1000
    assert assert_exact(model, X[:5], X[:3000]).ByteSize() < 200_000 + 250 * splits


def test_a_very_deep_tree():
    X, y = np.arange(1500.0)[:, None], np.arange(1500) % 2
    model = DecisionTreeClassifier().fit(X, y)
    assert model.get_depth() > 1400
    assert_exact(model, X[:5], X + 0.5)


def chain(depth):
    step = np.arange(depth)
    splits = np.zeros(depth, int), step + 0.5, np.zeros(depth, bool), ~step, np.append(step[1:], ~depth)
    return Walker(Trees(np.array([depth]), *splits, np.arange(depth + 1.0)[:, None], np.float64, np.zeros(1, int)))


def test_the_depth_limit():
    X = np.array([[0.0], [7.0], [1e9]])
    assert run(onnxctx.to_onnx(chain(MAX_DEPTH), X, verify=False), X)["predict"].tolist() == [[0], [7], [MAX_DEPTH]]
    for depth in (MAX_DEPTH + 1, 1_000_000):
        with pytest.raises(onnxctx.UnsupportedError, match=f"more than {MAX_DEPTH:,} levels"):
            onnxctx.to_onnx(chain(depth), X)


@pytest.mark.skipif(onnxruntime.__version__.startswith("1.21."), reason="it cannot read trees from external data")
def test_thresholds_and_leaves_go_to_external_data(tmp_path, monkeypatch):
    X, y = matrix(rows=2000)
    forest = RandomForestRegressor(5, random_state=0).fit(X, y)
    model = onnxctx.to_onnx(forest, X[:5])
    monkeypatch.setattr(files, "INLINE_LIMIT", model.ByteSize() * 3 // 4)
    onnxctx.save(model, tmp_path / "forest.onnx")
    (node,) = [n for n in onnx.load(tmp_path / "forest.onnx", load_external_data=False).graph.node if n.domain]
    assert {"nodes_splits", "leaf_weights"} <= {a.name for a in node.attribute if a.t.external_data}
    assert_same(onnxctx.load(tmp_path / "forest.onnx").predict(X), forest.predict(X))
