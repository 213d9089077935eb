import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from agreement import assert_exact, run
from onnxctx import GraphError, UnsupportedError, Value, export_components, op, to_onnx

RNG = np.random.default_rng(0)
X, y = RNG.normal(size=(40, 2)), RNG.normal(size=40)
TABLE = pd.DataFrame({"Age": X[:, 0], "town": RNG.choice(["a", "b"], 40), "size": X[:, 1]})
INPUTS = {"Age": (np.float64, [None, 1]), "Unused": (np.int64, [None])}


def column(ctx, name):
    return Value(ctx, ctx.get_variable_name(name))


class Step(BaseEstimator):
    def fit(self, X, y=None):
        self.fitted_ = True
        return self


class Cap(TransformerMixin, Step):
    def __init__(self, name="Age", cap=0.5):
        self.name, self.cap = name, cap

    def transform(self, X):
        if self.name == "Features":
            return np.minimum(np.asarray(X), self.cap)
        return X.assign(**{self.name: X[self.name].clip(upper=self.cap)})

    def save_as_onnx(self, ctx):
        source, cap = ctx.get_variable_name(self.name), ctx.add_initializer(self.cap)
        ctx.create_node("Min", [source, cap], ctx.add_intermediate_variable(self.name))


class Total(RegressorMixin, Step):
    def predict(self, X):
        return X.sum(axis=1)

    def save_as_onnx(self, ctx):
        ctx.bind_column("Score", op.ReduceSum(column(ctx, "Features"), axes=[1]).name)


class Sign(ClassifierMixin, Total):
    classes_ = np.array(["no", "yes"])

    def decision_function(self, X):
        return X.sum(axis=1)

    def predict(self, X):
        return np.where(X.sum(axis=1) > 0, "yes", "no")

    def predict_proba(self, X):
        return 1 / (1 + np.exp(X.sum(axis=1)[:, None] * [1, -1]))

    def save_as_onnx(self, ctx):
        super().save_as_onnx(ctx)
        score = column(ctx, "Score")
        ctx.bind_column("Probability", (1 / (1 + np.exp(-score))).name)
        ctx.bind_column("PredictedLabel", np.where(score > 0, "yes", "no").name)


def test_outputs_carry_their_columns_names_and_unread_inputs_go():
    model = export_components([Cap(cap=2.0), Cap(cap=1.0)], INPUTS, ["Age"], name="caps", model_version=3)
    assert ([i.name for i in model.graph.input], model.graph.name, model.model_version) == (["Age"], "caps", 3)
    assert run(model, {"Age": np.array([[0.0], [5.0]])})["Age.output"].tolist() == [[0], [1]]


def test_an_input_can_be_an_output():
    assert run(export_components([], INPUTS, ["Unused"]), {"Unused": np.array([7])})["Unused.output"] == 7


def test_errors_name_the_component():
    class Unwilling(Cap):
        def can_save_onnx(self, ctx):
            return False

    with pytest.raises(UnsupportedError, match=r"Unwilling: .*can_save_onnx"):
        export_components([Unwilling()], INPUTS, ["Age"])
    with pytest.raises(UnsupportedError, match=r"unwilling > Unwilling: .*can_save_onnx"):
        to_onnx(make_pipeline(Unwilling()), TABLE)
    with pytest.raises(UnsupportedError, match="Step: it has no save_as_onnx"):
        export_components([Step()], INPUTS, ["Age"])
    with pytest.raises(GraphError, match="Cap: there is no column 'Height'"):
        export_components([Cap("Height")], INPUTS, ["Age"])
    with pytest.raises(GraphError, match="no column 'Score'"):
        export_components([Cap()], INPUTS, ["Score"])


@pytest.mark.parametrize("last", [Cap("Features", 0.1), Total(), Sign(), Ridge()])
def test_components_as_steps(last):
    assert_exact(make_pipeline(Cap("Features"), last).fit(X, y), X[:10], X[10:])


def test_named_columns_flow_on_and_each_branch_has_its_own():
    branches = [(Cap(cap=0.0), ["Age", "size"]), (Cap(cap=0.2), ["Age"]), (OneHotEncoder(), ["town"])]
    pipeline = make_pipeline(Cap("size"), make_column_transformer(*branches), Ridge())
    assert_exact(pipeline.fit(TABLE, y), TABLE[:10], TABLE[10:])


def test_a_predictor_must_bind_its_column():
    class Silent(Total):
        def save_as_onnx(self, ctx):
            pass

    with pytest.raises(UnsupportedError, match="must bind the column 'Score'"):
        to_onnx(Silent().fit(X), X)


def test_a_component_sees_missing_text_under_its_public_spelling():
    class Town(TransformerMixin, Step):
        def transform(self, X):
            return X.assign(town=X["town"].mask(X["town"] == "b"), known=X["town"].notna() * 1.0)

        def save_as_onnx(self, ctx):
            town = column(ctx, "town")
            ctx.bind_column("known", (town != "nan").astype(float).name)
            ctx.bind_column("town", np.where(town == "b", "nan", town).name)

    table = TABLE.assign(town=TABLE["town"].mask(X[:, 0] > 1))
    columns = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["town"]), remainder="passthrough")
    assert_exact(make_pipeline(Town(), columns).fit(table), table[:20], table[20:])
