"""DictVectorizer and FeatureHasher, whose rows are dicts or lists."""

import numpy as np
import onnx
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction import DictVectorizer, FeatureHasher
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import Binarizer, Normalizer, StandardScaler
from xgboost import XGBRegressor

import onnxctx
from agreement import assert_exact, assert_same, run
from onnxctx import InputError, UnsupportedError
from onnxctx.runner import batching


def records(count, seed):
    rng = np.random.default_rng(seed)
    rows = [
        {
            "city": str(rng.choice(["Lyon", "Köln", "nan", "a=b", f"town {seed}"])),
            "heat": float(rng.choice([0.0, -0.0, rng.normal(20, 5)])),
            "rooms": int(rng.integers(4)),
            "lift": bool(rng.integers(2)),
            f"key {seed}": 1.5,
        }
        for _ in range(count)
    ]
    return [{key: value for key, value in row.items() if rng.random() < 0.8} for row in rows]


TRAIN, TEST = records(80, 0), [*records(40, 1), {}]


def assert_answers(estimator, sample, test, method="transform"):
    model = onnxctx.to_onnx(estimator, sample, methods=method)
    onnx.checker.check_model(model, full_check=True)
    answer = getattr(onnxctx.load(model), method)
    want = getattr(estimator, method)(test)
    assert_same(answer(test), want)
    assert_same(answer(test[:1]), want[:1])
    assert answer([]).shape == (0, *want.shape[1:])
    return model


@pytest.mark.parametrize(
    "transformer",
    [
        DictVectorizer(),
        DictVectorizer(sparse=False, sort=False, separator="::"),
        DictVectorizer(dtype=np.float32, separator=""),
        DictVectorizer(dtype=np.int32),
        make_pipeline(DictVectorizer(sparse=False), StandardScaler()),
        FeatureHasher(8),
        FeatureHasher(5, alternate_sign=False, dtype=np.float32),
        FeatureHasher(3, dtype=np.int64),
        make_union(DictVectorizer(), DictVectorizer(sort=False), FeatureHasher(8)),
    ],
    ids=lambda transformer: " ".join(repr(transformer).split())[:60],
)
def test_dicts(transformer):
    assert_answers(transformer.fit(TRAIN), TRAIN[:20], TEST)


def test_each_key_is_an_input_even_if_the_sample_lacks_it():
    vectorizer = DictVectorizer().fit([{"city": "Lyon", "heat": 1, "predict": 2}, {"city": "Köln"}])
    model = onnxctx.to_onnx(vectorizer, [{"heat": 3}])
    inputs = {"city": np.array([["Köln"], ["nan"]], dtype=object), "heat": np.array([[3.0], [0]])}
    got = run(model, inputs | {"predict": np.array([[0.0], [4.0]])})["transform"]
    assert got.tolist() == [[1, 0, 3, 0], [0, 0, 0, 4]]


@pytest.mark.parametrize(
    "rows",
    [
        [{"tags": ["a", "b"], "kind": "x"}, {"tags": []}, {"tags": ("b", "c", "b")}, {"tags": "a"}],
        [{"size": "large"}, {"size": 3}, {"size": None}, {"size": np.nan}],
        [{"word=the": 1, "word=a": 2}, {"word=of": 1}],
        [{"a": "b", "a=b": 2}, {"a": "b=c", "a=b": "c"}],
        [{1: 0.5, 2: 3}, {np.int64(3): 1}],
        [{"double": 1.0, "X": 2, "transform": "t", "<records>": 1}],
    ],
    ids=["lists", "numbers and text", "separator in keys", "one feature twice", "whole numbers", "awkward names"],
)
def test_kinds_of_keys(rows):
    assert_answers(DictVectorizer().fit(rows), rows, [*rows, {"other": "x", "more": 1}])


REPEATS = [{"tags": ["a", "b"]}, {"tags": ["b"]}, {"tags": ["c"]}, {"tags": ["a", "a", "b"]}]


@pytest.mark.parametrize(
    "steps",
    [
        [DictVectorizer(), StandardScaler(with_mean=False), Ridge()],
        [DictVectorizer(sparse=False), Normalizer(), Ridge()],
    ],
)
def test_a_repeated_text_adds_up(steps):
    assert_answers(make_pipeline(*steps).fit(REPEATS, [0, 1, 2, 3]), REPEATS, REPEATS, "predict")


@pytest.mark.parametrize("step", [Normalizer(), Normalizer("max"), Binarizer(), XGBRegressor(n_estimators=1)])
def test_a_repeated_text_fails_the_run_where_it_might_not(step):
    model = make_pipeline(DictVectorizer(), step).fit(REPEATS[:3], [0, 1, 2])
    method = "predict" if hasattr(step, "predict") else "transform"
    runner = onnxctx.load(assert_answers(model, REPEATS[:3], REPEATS[:3], method))
    with pytest.raises(InputError, match=r"gives one feature twice.*Remove the repeat\. In row 3"):
        runner.run(REPEATS)


def test_a_restricted_vocabulary():
    vectorizer = DictVectorizer().fit(TRAIN)
    assert_answers(vectorizer.restrict([1, 4, 5], indices=True), TRAIN[:20], TEST)


def test_xgboost_tells_a_zero_from_an_absent_key():
    target = [row.get("heat", -50) + 9 * ("rooms" in row) for row in TRAIN]
    model = make_pipeline(DictVectorizer(), XGBRegressor(n_estimators=5)).fit(TRAIN, target)
    assert model.predict([{"heat": 0}]) != model.predict([{}])
    assert_answers(model, TRAIN[:20], TEST, "predict")


def test_a_classifier_on_a_million_hashed_features():
    model = make_pipeline(FeatureHasher(), LogisticRegression(max_iter=2, solver="liblinear"))
    assert_answers(model.fit(TRAIN, np.arange(len(TRAIN)) % 2), TRAIN[:5], TEST, "predict_proba")


VALUES = st.sampled_from(["b", "b=c", "c", "", "nan", 0, 2.5, True])
DICTS = st.lists(
    st.dictionaries(st.sampled_from(["a", "a=b", "b", "a=b=c"]), VALUES, min_size=1), min_size=1, max_size=4
)


@given(DICTS, DICTS)
def test_keys_that_the_sample_lacks_are_never_misread(train, sample):
    vectorizer = DictVectorizer().fit(train)
    runner = onnxctx.load(onnxctx.to_onnx(vectorizer, sample, verify=False))
    for row in train + sample:
        try:
            got = runner.transform([row])
        except InputError as error:
            assert "Export with a sample that has this key" in str(error)
        else:
            assert_same(got, vectorizer.transform([row]))


@pytest.mark.parametrize(
    ("kind", "rows"),
    [
        ("string", [["a", "é", "a"], [], ["", "nan"], ["b\0"]]),
        ("string", [{"a", "b"}, {"c", "d"}]),
        ("string", TRAIN),
        ("pair", [[("a", 2), ("b", "x")], [("a", 1.5), ("a", -1.5)]]),
        ("pair", [[], [("a", 0), ("c", np.inf)]]),
    ],
)
def test_hashed_lists(kind, rows):
    assert_answers(FeatureHasher(8, input_type=kind), rows, rows)


def test_a_hashed_matrix_of_text():
    rows = np.random.default_rng(0).choice(["a", "b", "ç", "語", ""], (30, 3)).astype(object)
    assert_exact(FeatureHasher(4, input_type="string"), rows[:5], rows[5:])


def test_one_long_row_does_not_pad_the_whole_batch(monkeypatch):
    monkeypatch.setattr(batching, "BATCH_PADDED_CELLS", 1000)
    rows = [["a", "b"]] * 300 + [["c"] * 900] + [["d"]] * 300
    hasher, shapes = FeatureHasher(8, input_type="string"), []
    runner = onnxctx.load(onnxctx.to_onnx(hasher, rows[-301:-299]))
    session_run = runner.session.run
    runner.session.run = lambda outputs, inputs: shapes.append(inputs["names"].shape) or session_run(outputs, inputs)
    assert_same(runner.transform(rows), hasher.transform(rows))
    assert shapes == [(300, 2), (1, 900), (300, 1)]


@pytest.mark.parametrize(
    ("transformer", "rows", "message"),
    [
        (DictVectorizer(), pd.DataFrame(TRAIN), "list of dicts or of lists, not DataFrame"),
        (DictVectorizer(), [TRAIN[0], 3], "a row is of type int"),
        (DictVectorizer(), [{"city": ["Lyon", "Köln"]}], "'city' holds a list"),
        (DictVectorizer(), [{"city": {"a": 1}}], "'city' must hold a number, a text or a list"),
        (DictVectorizer(), [{"heat": 10**400}], "must hold numbers and text"),
        (DictVectorizer(), [{"city=Lyon": 1}], "'city=Lyon' has no input"),
        (FeatureHasher(8), [{3: 1}], "names of features must be text"),
        (FeatureHasher(8), [{"a": None}], "must hold numbers and text"),
        (FeatureHasher(8, input_type="string"), ["abc"], "not the single text"),
    ],
)
def test_bad_rows(transformer, rows, message):
    runner = onnxctx.load(onnxctx.to_onnx(transformer.fit(TRAIN), TRAIN))
    with pytest.raises(InputError, match=message):
        runner.transform(rows)


@pytest.mark.parametrize(
    ("transformer", "sample", "error", "message"),
    [
        (DictVectorizer().fit(TRAIN), np.zeros((2, 3)), InputError, "takes a list of dicts"),
        (DictVectorizer().fit([{(1, 2): 1}]), TRAIN, UnsupportedError, "cannot name an input"),
        (DictVectorizer().fit([{"": 1}]), TRAIN, InputError, "cannot name an input"),
        (FeatureHasher(), np.array([["a"]]), InputError, "list of dicts"),
        (FeatureHasher(input_type="string"), pd.DataFrame({"a": ["b"]}), InputError, "lists of texts"),
    ],
)
def test_bad_samples(transformer, sample, error, message):
    with pytest.raises(error, match=message):
        onnxctx.to_onnx(transformer, sample, verify=False)
