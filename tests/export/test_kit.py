"""What the author of an exporter can do, and is told."""

import ast
import inspect
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import onnxctx
from agreement import assert_exact
from onnxctx import extend

ROOT = Path(__file__).parents[2]
X = pd.DataFrame({"age": [19.0, 40.0, 71.0], "size": [1.0, 2.0, 4.0], "town": ["Lyon", "Vik", "Oslo"]})
RATES, FACTORS = np.array([9.0, 4.0, 5.5]), {"Lyon": 1.2, "Oslo": 0.9}


def step(real, exporter):
    cls = type("Step", (), {"predict": lambda self, X: np.asarray(real(X))})
    onnxctx.exports(cls, "predict")(exporter)
    return cls()


@pytest.mark.parametrize(
    ("real", "exporter"),
    [
        (lambda X: X["size"], lambda _, x: x["size"]),
        (lambda X: X["size"], lambda _, x: x[:, 1]),
        (lambda X: X["size"], lambda _, x: x.column("size")),
        (lambda X: X[["size"]], lambda _, x: x.select("size")),
        (lambda X: X[["size", "age"]], lambda _, x: x[["size", "age"]]),
        (lambda X: X[["size", "age"]], lambda _, x: x.select(X.columns[[1, 0]])),
        (lambda X: X.iloc[:, :2], lambda _, x: x[:, :2]),
        (
            lambda X: RATES[np.digitize(X["age"], [25, 60])],
            lambda _, x: np.take(RATES, np.digitize(x["age"], [25, 60])),
        ),
        (
            lambda X: [FACTORS.get(town, 1.0) for town in X["town"]],
            lambda _, x: extend.lookup(x["town"], FACTORS.keys(), FACTORS.values(), 1.0),
        ),
    ],
)
def test_columns_and_tables(real, exporter):
    assert_exact(step(real, exporter), X, X[::-1].assign(age=[24.0, 25.0, 60.0]))


def test_a_rejected_row_must_be_rejected_by_the_exporter_too():
    def adults(X):
        if (X["age"] < 18).any():
            raise ValueError("too young")
        return X["age"]

    def checked(_, x):
        extend.require_all(~(x["age"] < 18), "too young")
        return x["age"]

    with pytest.raises(onnxctx.VerificationError, match="require_all"):
        onnxctx.to_onnx(step(adults, lambda _, x: x["age"]), X)
    with pytest.raises(onnxctx.InputError, match="too young"):
        onnxctx.load(onnxctx.to_onnx(step(adults, checked), X)).predict(X.assign(age=3.0))


@pytest.mark.parametrize(
    ("exporter", "error", "words"),
    [
        (lambda _, x: x.age, onnxctx.UnsupportedError, "AttributeError"),
        (lambda _, x: x["agee"], onnxctx.InputError, "agee"),
        (lambda _, x: x * 2, onnxctx.UnsupportedError, "x.dense()"),
        (lambda _, x: np.log(x), onnxctx.UnsupportedError, "x.dense()"),
        (lambda _, x: x[0], onnxctx.UnsupportedError, "x.dense()"),
        (lambda _, x: RATES[x["age"].astype(int)], onnxctx.UnsupportedError, "np.take"),
        (lambda _, x: 1 if x["age"] > 1 else 0, onnxctx.UnsupportedError, "np.where"),
        (lambda _, x: None, onnxctx.UnsupportedError, "not None"),
        (lambda x: x, onnxctx.UnsupportedError, "positional argument"),
        (lambda _, x: x["size"], onnxctx.VerificationError, "differs"),
    ],
)
def test_a_mistake_is_located(exporter, error, words):
    with pytest.raises(error, match=re.escape(words)) as raised:
        onnxctx.to_onnx(step(lambda X: X["age"], exporter), X)
    assert f"{__file__}:{exporter.__code__.co_firstlineno}" in str(raised.value)


def test_the_place_is_the_authors_innermost_line():
    def helper(values):
        return values.lower

    with pytest.raises(onnxctx.UnsupportedError, match=f":{helper.__code__.co_firstlineno + 1} "):
        onnxctx.to_onnx(step(len, lambda _, x: helper(x["age"])), X)


def test_refusals_and_the_errors_of_inner_steps_have_no_place():
    def refusing(_, x):
        raise onnxctx.UnsupportedError("it draws lots.")

    for exporter in (refusing, lambda _, x: onnxctx.call(Ridge(), "predict", x)):
        with pytest.raises(onnxctx.OnnxCtxError, match=r"lots|not fitted") as raised:
            onnxctx.to_onnx(step(len, exporter), X)
        assert __file__ not in str(raised.value)


def test_the_manual_names_the_whole_kit_and_each_function_is_documented():
    page = (ROOT / "docs" / "extending.md").read_text()
    assert [name for name in extend.__all__ if f"`{name}`" not in page] == []
    assert [
        name for name in extend.__all__ if callable(getattr(extend, name)) and not inspect.getdoc(getattr(extend, name))
    ] == []


def test_what_the_import_contracts_cannot_see():
    """No adapter reaches into the state of the export, and no code of the core but the command's names a booster."""
    for path in (ROOT / "adapters").rglob("*.py"):
        attributes = {node.attr for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Attribute)}
        assert not attributes & {"export", "attachments"}, path
    for path in set((ROOT / "onnxctx").rglob("*.py")) - set((ROOT / "onnxctx" / "cli").rglob("*.py")):
        assert not re.search(r"\b(lightgbm|xgboost|catboost)\b", path.read_text()), path
