"""The run-time checks add little to a graph, and still name their cause in a pruned model."""

from collections import Counter

import numpy as np
import onnx
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.svm import SVC

from agreement import assert_exact, assert_same
from onnxctx import InputError, load, to_onnx
from onnxctx.graph.walking import all_nodes

RNG = np.random.default_rng(0)
TEXTS, NUMBERS = ["a", "b", "c"], ["x", "y"]
TABLE = pd.DataFrame(
    {name: RNG.choice(list("pqrst")[: 2 + i], 200).astype(object) for i, name in enumerate(TEXTS)}
    | {name: RNG.normal(size=200) for name in NUMBERS}
)
y = (TABLE.x + (TABLE.a == "p") > 0.5).astype(int)
ENCODERS = [OneHotEncoder(), OrdinalEncoder(), OrdinalEncoder(dtype=np.float32), OrdinalEncoder(dtype=np.int16)]


def fitted(encoder):
    columns = make_column_transformer((encoder, TEXTS), (StandardScaler(), NUMBERS))
    return make_pipeline(columns, LogisticRegression()).fit(TABLE, y)


@pytest.mark.parametrize("encoder", ENCODERS, ids=repr)
def test_each_category_is_looked_up_once(encoder):
    model = assert_exact(fitted(encoder), TABLE[:100], TABLE[100:])
    assert Counter(node.op_type for node in model.graph.node)["LabelEncoder"] == len(TEXTS)


@pytest.mark.parametrize("encoder", ENCODERS, ids=repr)
def test_a_pruned_model_names_each_cause(encoder, tmp_path):
    pipeline = fitted(encoder)
    onnx.save(to_onnx(pipeline, TABLE, verify=False), tmp_path / "whole.onnx")
    onnx.utils.extract_model(tmp_path / "whole.onnx", tmp_path / "part.onnx", list(TABLE), ["predict"])
    runner = load(tmp_path / "part.onnx")
    assert_same(runner.predict(TABLE), pipeline.predict(TABLE))
    for name in TEXTS:
        with pytest.raises(InputError, match=f"unknown category in column '{name}'"):
            runner.predict(TABLE.assign(**{name: TABLE[name].mask(TABLE.index == 7, "new")}))
    with pytest.raises(InputError, match="infinite"):
        runner.predict(TABLE.assign(y=TABLE.y.mask(TABLE.index == 7, np.inf)))


@pytest.mark.parametrize("encoder", ENCODERS, ids=repr)
def test_an_unknown_category_is_flagged(encoder):
    runner = load(to_onnx(fitted(encoder), TABLE, on_invalid="flag", verify=False))
    assert runner.valid(TABLE[:3].assign(b=["p", "new", "q"])).tolist() == [True, False, True]


@pytest.mark.parametrize("estimator", [SVC(), KNeighborsClassifier()], ids=repr)
def test_a_small_fixed_batch_is_not_cut_into_chunks(estimator):
    X = RNG.normal(size=(400, 3))
    estimator.fit(X, RNG.integers(0, 2, len(X)))
    single, any_size = (to_onnx(estimator, X[:20], batch_size=size) for size in (1, None))
    loops = [sum(node.op_type == "Loop" for node in all_nodes(model.graph.node)) for model in (single, any_size)]
    assert loops[0] == loops[1] - 1
    assert_same(load(single).predict(-X[:30]), estimator.predict(-X[:30]))
