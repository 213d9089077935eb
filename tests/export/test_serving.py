"""The options that shape a model for its clients, and single records."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.decomposition import NMF
from sklearn.ensemble import RandomForestClassifier
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import IterativeImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import CategoricalNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, OrdinalEncoder, SplineTransformer, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import onnxctx
from agreement import assert_same, run, session_of
from onnxctx import InputError, UnsupportedError, load, to_onnx

RNG = np.random.default_rng(0)
X = RNG.normal(size=(80, 3))
y = (X[:, 0] > X[:, 1] ** 2 - 1).astype(int)
HOMES = pd.DataFrame(
    {
        "size": X[:, 0],
        "town": RNG.choice(["Lyon", "Oslo", "None"], 80),
        "age": X[:, 1],
        "rooms": RNG.integers(1, 6, 80),
        "lift": X[:, 2] > 0,
    }
)
COLUMNS = make_column_transformer(
    (OneHotEncoder(), ["town"]), (SimpleImputer(), ["size", "age", "rooms"]), remainder="passthrough"
)
PIPELINE = make_pipeline(COLUMNS, LogisticRegression()).fit(HOMES, y)


def inputs_of(model):
    return {spec.name: (spec.type, spec.shape) for spec in session_of(model).get_inputs()}


def test_outputs_take_the_names_given():
    model = to_onnx(PIPELINE, HOMES, methods={"label": "predict", "size": "predict_proba"})
    assert [output.name for output in model.graph.output] == ["label", "size.output"]
    assert_same(load(model).size(HOMES), PIPELINE.predict_proba(HOMES))
    assert onnxctx.verify(model, PIPELINE, HOMES, methods={"label": "predict", "size": "predict_proba"}).rows > 80
    with pytest.raises(onnxctx.VerificationError, match="pass that as methods="):
        onnxctx.verify(model, PIPELINE, HOMES)


def test_a_matrix_for_each_dtype():
    model = to_onnx(PIPELINE, HOMES, layout="matrix")
    assert inputs_of(model) == {
        "X_float64": ("tensor(double)", ["N", 2]),
        "X_string": ("tensor(string)", ["N", 1]),
        "X_int64": ("tensor(int64)", ["N", 1]),
        "X_bool": ("tensor(bool)", ["N", 1]),
    }
    parts = {"X_float64": ["size", "age"], "X_string": ["town"], "X_int64": ["rooms"], "X_bool": ["lift"]}
    got = run(model, {name: HOMES[columns].to_numpy() for name, columns in parts.items()})
    assert_same(got["predict_proba"], PIPELINE.predict_proba(HOMES))
    assert_same(load(model).predict_proba(HOMES[HOMES.columns[::-1]]), got["predict_proba"])
    with pytest.raises(InputError, match="In row 2, column 'age' is inf"):
        load(model).predict(HOMES[:3].assign(age=[0, 0, np.inf]))


def test_float32_inputs_leave_a_float64_fit_as_it_is():
    frame = pd.DataFrame(X, columns=list("abc")).astype(np.float32).astype(float).assign(n=np.arange(80))
    pipeline = make_pipeline(StandardScaler(), KBinsDiscretizer(8), LogisticRegression()).fit(frame, y)
    model = to_onnx(pipeline, frame, layout="matrix", input_dtype=np.float32)
    assert inputs_of(model) == {"X": ("tensor(float)", ["N", 4])}
    assert_same(run(model, {"X": frame.to_numpy(np.float32)})["predict_proba"], pipeline.predict_proba(frame))
    assert_same(load(model).predict_proba(frame), pipeline.predict_proba(frame))
    assert onnxctx.verify(model, pipeline, frame).tolerance == 1e-9
    with pytest.raises(InputError, match="column 'a' holds float64 and the model takes float32"):
        load(model).predict(frame.assign(a=0.1))
    with pytest.raises(InputError, match="does not fit int64"):
        load(model).predict(frame.assign(n=0.5))


def test_float32_inputs_for_an_array_and_for_dicts():
    ridge = Ridge().fit(X, y)
    assert inputs_of(to_onnx(ridge, X, input_dtype="float32")) == {"X": ("tensor(float)", ["N", 3])}
    records = [{"a": 0.5, "b": "x"}, {"a": 2.0, "b": "y"}]
    pipeline = make_pipeline(DictVectorizer(), Ridge()).fit(records, [0, 1])
    assert_same(load(to_onnx(pipeline, records, input_dtype=np.float32)).predict(records), pipeline.predict(records))


@pytest.mark.parametrize("size", [1, 7])
@pytest.mark.parametrize("count", [0, 1, 7, 15])
def test_load_fills_and_splits_fixed_batches(size, count):
    runner = load(model := to_onnx(PIPELINE, HOMES, batch_size=size, verify=count == 15))
    assert {shape[0] for _, shape in inputs_of(model).values()} == {size}
    assert_same(runner.predict_proba(HOMES[:count]), PIPELINE.predict_proba(HOMES)[:count])
    with pytest.raises(InputError, match="In row 9, column 'town' is 'Graz'"):
        runner.predict(HOMES[:12].assign(town=["Graz" if row == 9 else "Lyon" for row in range(12)]))


@pytest.mark.filterwarnings("ignore")
def test_rows_that_depend_on_their_batch_take_exactly_its_size():
    nmf = NMF(2, init="random", random_state=0).fit(np.abs(X))
    runner = load(to_onnx(nmf, np.abs(X), batch_size=4))
    assert_same(runner.transform(np.abs(X[:4])), nmf.transform(np.abs(X[:4])))
    with pytest.raises(InputError, match="exactly 4 rows"):
        runner.transform(np.abs(X[:5]))
    with pytest.raises(UnsupportedError, match="would spoil the good ones"):
        to_onnx(nmf, np.abs(X), on_invalid="flag")


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(StandardScaler(), LogisticRegression()),
        make_pipeline(KBinsDiscretizer(3, encode="ordinal"), CategoricalNB()),
        make_pipeline(SplineTransformer(), LogisticRegression()),
        make_pipeline(IterativeImputer(max_iter=1), SVC()),
        KNeighborsClassifier(),
        RandomForestClassifier(3, random_state=0),
    ],
    ids=lambda estimator: str(estimator)[:50],
)
def test_bad_rows_are_flagged(estimator):
    rows = X[:5].copy()
    rows[1, 0], rows[3, 2] = np.inf, -np.inf
    model = to_onnx(estimator.fit(X, y), X, on_invalid="flag")
    got, scores = run(model, rows), model.graph.output[1].name
    assert got["valid"].tolist() == [True, False, True, False, True]
    assert_same(got[scores][::2], getattr(estimator, scores)(rows[::2]))
    assert np.isnan(got[scores][1::2]).all()


def test_flags_for_text_and_for_sparse_rows():
    texts = pd.DataFrame({"note": ["red car", "blue sky", "red sky", "blue car"], "kind": list("abab"), "n": 1.0})
    columns = make_column_transformer(
        (TfidfVectorizer(), "note"), (OrdinalEncoder(), ["kind"]), remainder="passthrough"
    )
    pipeline = make_pipeline(columns, DecisionTreeClassifier()).fit(texts, [0, 1, 1, 0])
    runner = load(to_onnx(pipeline, texts, on_invalid="flag"))
    rows = texts.assign(note=["red", None, "sky", "car"], kind=list("abzb"), n=[1, 1, 1, np.inf])
    assert runner.valid(rows).tolist() == [True, False, False, False]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batchsize": 1}, "no option 'batchsize'. Did you mean 'batch_size'"),
        ({"target_opset": 17}, "Did you mean 'opset'"),
        ({"zipmap": False}, "The options are: methods"),
        ({"layout": "rows"}, "'columns' or 'matrix', not 'rows'"),
        ({"on_invalid": True}, "'raise' or 'flag'"),
        ({"batch_size": 0}, "1 or more"),
        ({"input_dtype": np.int32}, "must be np.float32"),
        ({"methods": {"valid": "predict"}, "on_invalid": "flag"}, "another name"),
        ({"methods": [len]}, "a dict from each output's name"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(InputError, match=message):
        to_onnx(PIPELINE, HOMES, **options)


RUNNERS = [load(to_onnx(PIPELINE, HOMES, layout=layout, verify=False)) for layout in ("columns", "matrix")]
NUMBERS = st.one_of(st.none(), st.floats(), st.integers(-(2**64), 2**64), st.booleans(), st.just("1.5"))
RECORDS = st.fixed_dictionaries(
    {
        "size": NUMBERS,
        "age": st.floats(-9, 9),
        "town": st.sampled_from(["Lyon", "Lyon", "None", "nan", None, 3]),
        "rooms": st.one_of(st.integers(0, 9), st.just(2.0), st.just(2**63)),
        "lift": st.booleans(),
    }
)


def outcome(runner, rows):
    try:
        return runner.predict_proba(rows).tolist()
    except InputError as error:
        return str(error)


@given(st.lists(RECORDS, min_size=1, max_size=3), st.sampled_from(RUNNERS))
def test_records_mean_what_a_dict_of_their_columns_means(records, runner):
    assert outcome(runner, records) == outcome(runner, {key: [row[key] for row in records] for key in HOMES})
    assert outcome(runner, records[0]) == outcome(runner, records[:1])


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_record_is_a_row_of_a_frame(runner):
    record = {"lift": True, "rooms": 2, "town": "None", "age": None, "size": 3, "unread": [1]}
    assert_same(runner.predict_proba(record), PIPELINE.predict_proba(pd.DataFrame([record | {"age": np.nan}])))
    with pytest.raises(InputError, match=r"\['rooms'\], which the data lacks"):
        runner.predict({key: value for key, value in record.items() if key != "rooms"})


def test_threads_share_a_large_batch():
    rows = HOMES.sample(5000, replace=True, random_state=0).reset_index(drop=True)
    runner = load(to_onnx(PIPELINE, HOMES, verify=False), threads=2, batch_rows=700)
    assert_same(runner.predict_proba(rows), PIPELINE.predict_proba(rows))
    rows.loc[[3456, 4900], "size"] = np.inf
    with pytest.raises(InputError, match="In row 3456, column 'size' is inf"):
        runner.predict(rows)


@pytest.mark.parametrize("options", [{"on_invalid": "flag"}, {"target": "portable"}])
def test_an_iterative_imputer_flags_only_the_row_whose_answer_depends_on_its_batch(options):
    related = (np.exp(X[:, :1]) + X / 4).astype(np.float32)
    related[::7, 1] = np.nan
    imputer = IterativeImputer(initial_strategy="median", max_iter=2, tol=1).fit(related)
    rows = np.float32([[np.nan, np.nan, np.nan], [1, np.nan, np.nan], [2, 3, 1]])
    assert not np.allclose(imputer.transform(rows[:1]), imputer.transform(rows)[:1])
    got = run(to_onnx(imputer, related, **options), rows)
    assert got["valid"].tolist() == [False, True, True]
    assert_same(got["transform"][1:], imputer.transform(rows[1:]), single=True)
