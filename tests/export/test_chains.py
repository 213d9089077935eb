"""export_components with fitted estimators among the components."""

import numpy as np
import onnx
import pandas as pd
import pytest
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from agreement import run
from onnxctx import GraphError, OnnxCtxError, UnsupportedError, Value, export_components, op, to_onnx

RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(2, 60, 2))
LABELS = np.where(X[:, 0] > 0.3, "high", np.where(X[:, 1] > 0, "middle", "low"))
TABLE, NEW_TABLE = (
    pd.DataFrame({"Age": rows[:, 0], "Town": RNG.choice(["a", "None", "c"], 60), "Size": rows[:, 1]})
    for rows in (X, NEW)
)
MATRIX = {"Features": (np.float64, [None, 2])}
COLUMNS = {"Age": (np.float64, [None, 1]), "Town": (str, [None, 1]), "Size": (np.float64, [None, 1])}
FEEDS = {name: NEW_TABLE[[name]].to_numpy() for name in COLUMNS}


class Saved:
    def __init__(self, save):
        self.save_as_onnx = save


def doubling(column):
    return Saved(lambda ctx: ctx.bind_column(column, (2 * Value(ctx, ctx.get_variable_name(column))).name))


def answers(model, feeds):
    onnx.checker.check_model(model, full_check=True)
    return run(model, {info.name: feeds[info.name] for info in model.graph.input})


def slot_names(model, column):
    """What ML.NET's OnnxTransformer reads."""
    nodes = [node for node in model.graph.node if node.name == f"mlnet.{column}.SlotNames"]
    keys = [attribute for node in nodes for attribute in node.attribute if attribute.name == "keys_strings"]
    return [name.decode() for name in keys[0].strings] if keys else None


@pytest.mark.parametrize("last", [LogisticRegression(), RandomForestClassifier(5, random_state=0)])
def test_a_component_between_two_estimators(last):
    scaler = StandardScaler().fit(X)
    last.fit(2 * scaler.transform(X), LABELS)
    model = export_components([scaler, doubling("Features"), last], MATRIX)
    got, features = answers(model, {"Features": NEW}), 2 * scaler.transform(NEW)
    np.testing.assert_allclose(got["Features.output"], features)
    np.testing.assert_allclose(got["Probability"], last.predict_proba(features))
    assert got["PredictedLabel"].tolist() == last.predict(features)[:, None].tolist()
    assert slot_names(model, "Probability") == ["high", "low", "middle"]
    assert slot_names(model, "Features") is None


def test_estimators_read_the_columns_that_they_were_fitted_on():
    columns = make_column_transformer((OneHotEncoder(), ["Town"]), (StandardScaler(), ["Size", "Age"])).fit(TABLE)
    ridge = Ridge().fit(columns.transform(TABLE), X[:, 0])
    model = export_components([doubling("Age"), columns, ridge], COLUMNS, ["Score", "Features"])
    features = columns.transform(NEW_TABLE.assign(Age=2 * NEW_TABLE["Age"]))
    np.testing.assert_allclose(answers(model, FEEDS)["Score"][:, 0], ridge.predict(features))
    assert slot_names(model, "Features") == list(columns.get_feature_names_out())


def test_a_transformer_rebinds_the_columns_that_it_returns():
    numbers = ["Age", "Size"]
    steps = make_pipeline(SimpleImputer(), StandardScaler(), Ridge()).set_output(transform="pandas")
    steps.fit(TABLE[numbers] + 3, X[:, 1])
    got = answers(export_components([step for _, step in steps.steps], COLUMNS), FEEDS)
    np.testing.assert_allclose(got["Score"][:, 0], steps.predict(NEW_TABLE[numbers]))
    np.testing.assert_allclose(got["Age.output"], steps[:2].transform(NEW_TABLE[numbers])[["Age"]])
    assert got["Town.output"].tolist() == FEEDS["Town"].tolist()


def test_a_step_with_its_own_columns():
    texts, new = ["a cat sat", "the dog ran", "a dog sat"], np.array([["The cat ran"], [""]], object)
    words = TfidfVectorizer().fit(texts)
    clusters = KMeans(2, random_state=0).fit(words.transform(texts))
    steps = [(words, "Text", "Words"), (clusters, ["Words"], "Cluster")]
    model = export_components(steps, {"Text": (str, [None, 1])}, ["Words", "Cluster"])
    got = answers(model, {"Text": new})
    np.testing.assert_allclose(got["Words"], words.transform(new[:, 0]).toarray())
    assert got["Cluster"][:, 0].tolist() == clusters.predict(words.transform(new[:, 0])).tolist()
    assert slot_names(model, "Words") == list(words.get_feature_names_out())


@pytest.mark.parametrize("outputs", [None, ["Score"], ["Shares"]])
def test_a_row_that_an_estimator_rejects_fails_the_run(outputs):
    def as_map(ctx):
        scores = Value(ctx, ctx.get_variable_name("Score")).astype(np.float32)
        ctx.bind_column("Shares", op.ZipMap(scores, classlabels_strings=["a"]).name)

    steps = make_pipeline(OneHotEncoder(), Ridge()).fit(TABLE[["Town"]], X[:, 0])
    model = export_components([steps, Saved(as_map)], COLUMNS, outputs)
    assert answers(model, FEEDS)
    with pytest.raises(Exception, match="check: "):
        answers(model, FEEDS | {"Town": np.full((60, 1), "unseen", object)})


def test_slot_names_of_inputs_last_until_the_column_is_rebound():
    names = {"Features": ["größe", "x y"]}
    assert slot_names(export_components([], MATRIX, slot_names=names), "Features") == names["Features"]
    assert slot_names(export_components([doubling("Features")], MATRIX, slot_names=names), "Features") is None
    for wrong, message in [(["a"], "2 slots"), ("ab", "list of str"), ([1, 2], "list of str")]:
        with pytest.raises(GraphError, match=message):
            export_components([], MATRIX, slot_names={"Features": wrong})


@pytest.mark.parametrize("result", [False, np.False_])
def test_a_component_that_returns_false_is_refused(result):
    step = Saved(lambda ctx: result)
    step.transform = lambda X: X
    with pytest.raises(UnsupportedError, match="returned False"):
        export_components([step], MATRIX)
    with pytest.raises(UnsupportedError, match="returned False"):
        to_onnx(step, X)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([Ridge()], "Ridge: .*fit"),
        ([Ridge], "is a class"),
        (Ridge().fit(X, X[:, 0]), "must be a list"),
        ([Ridge().fit(X[:, :1], X[:, 0])], "Ridge: .*(1|2) "),
        ([(Ridge().fit(X, X[:, 0]), "Other")], "no column 'Other'"),
        ([(Ridge().fit(X, X[:, 0]), 3)], "a step in a tuple"),
    ],
)
def test_steps_that_do_not_fit(steps, message):
    with pytest.raises(OnnxCtxError, match=message):
        export_components(steps, MATRIX)
