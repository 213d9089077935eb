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
from onnxctx.extend.trees import Trees, sum_leaves

ROOT = Path(__file__).parents[2]
X = pd.DataFrame({"age": [19.0, 40.0, 71.0], "size": [1.0, 2.0, 4.0], "town": ["Lyon", "Vik", "Oslo"]})
RATES, FACTORS = np.array([9.0, 4.0, 5.5]), {"Lyon": 1.2, "Oslo": 0.9}
NAMES = np.array([["p", "q"], ["r", "s"]], object)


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
        (lambda X: np.where(X["town"] == "Vik", 1, 0.5), lambda _, x: extend.lookup(x["town"], ["Vik"], [1], 0.5)),
        (
            lambda X: np.where(X["age"] > 50, 2, 0),
            lambda _, x: extend.labels_at([0, 1, 2], np.where(x["age"] > 50, -1, 0)),
        ),
        (
            lambda X: NAMES[(X["age"] > 50).astype(int)],
            lambda _, x: np.take(NAMES, (x["age"] > 50).astype(int), axis=0),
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


def without_gaps(values):
    return np.where(np.isnan(values), 0, values)


def rejecting(is_bad):
    def predict(X):
        if is_bad(X).any():
            raise ValueError("a bad row")
        return without_gaps(X["size"])

    return predict


@pytest.mark.parametrize("towns", [["Lyon", "Lyon", "Vik"], ["Vik", "Lyon", "Lyon"]])
def test_a_rejection_of_nan_may_depend_on_another_column(towns):
    def exporter(_, x):
        extend.require_all(~np.isnan(x["size"]) | (x["town"] != "Lyon"), "Lyon needs a size")
        return without_gaps(x["size"])

    estimator = step(rejecting(lambda X: X["size"].isna() & (X["town"] == "Lyon")), exporter)
    model = onnxctx.load(onnxctx.to_onnx(estimator, X.assign(town=towns), on_invalid="flag"))
    assert model.valid(X.assign(size=np.nan)).tolist() == [False, True, True]


@pytest.mark.parametrize(
    ("real", "exporter", "kind"),
    [
        (rejecting(lambda X: X["age"].isna() & X["size"].isna()), lambda _, x: without_gaps(x["size"]), "all values"),
        (lambda X: X["age"] >= 25, lambda _, x: x["age"] > 25, "thresholds"),
        (lambda X: X[["age", "size"]] < [25, 3], lambda _, x: x[:, :2] <= np.array([25, 3]), "thresholds"),
    ],
)
def test_a_mistake_that_the_sample_does_not_show_is_found(real, exporter, kind):
    with pytest.raises(onnxctx.VerificationError, match=kind):
        onnxctx.to_onnx(step(real, exporter), X)


@pytest.mark.parametrize(
    ("limit", "dtype", "other", "is_refused"),
    [
        (0.1, np.float64, np.float32(0.1), True),
        (0.1, np.float32, np.float64(np.float32(0.1)), True),
        (18, np.float32, np.float64(18.0000001), True),
        (18, np.float32, np.float64(18), False),
        (18, np.float64, np.float32(18), False),
    ],
)
def test_a_row_of_another_precision_never_crosses_a_threshold(limit, dtype, other, is_refused):
    estimator = step(lambda X: X["age"] > limit, lambda _, x: x["age"] > limit)
    model, row = onnxctx.load(onnxctx.to_onnx(estimator, X[["age"]].astype(dtype))), pd.DataFrame({"age": [other]})
    if is_refused:
        with pytest.raises(onnxctx.InputError, match="gives other answers"):
            model.predict(row)
    else:
        assert model.predict(row) == estimator.predict(row)


def positive(rows):
    extend.require_all(rows > 0, "a size is not positive")
    return rows[:, 0]


@pytest.mark.parametrize("count", [2, 500])
@pytest.mark.parametrize(
    "exporter",
    [
        lambda _, x: extend.by_row_chunks(positive, x[["size"]], rows=7),
        lambda _, x: extend.Chunked(positive, 2000)(x[["size"]]),
    ],
)
def test_a_check_inside_a_chunk_flags_only_its_row(exporter, count):
    estimator = step(rejecting(lambda X: ~(X["size"] > 0)), exporter)
    sizes = np.resize([2.0, -1.0, 3.0], count)
    answers = onnxctx.load(onnxctx.to_onnx(estimator, X[["size"]], on_invalid="flag")).run({"size": sizes})
    assert answers["valid"].tolist() == (sizes > 0).tolist()
    np.testing.assert_array_equal(answers["predict"], np.where(sizes > 0, sizes, np.nan))


def test_an_index_outside_its_table_rejects_the_row():
    estimator = step(lambda X: RATES[X["k"]], lambda _, x: np.take(RATES, x["k"]))
    model = onnxctx.load(onnxctx.to_onnx(estimator, pd.DataFrame({"k": [0, 2]}), on_invalid="flag"))
    np.testing.assert_array_equal(model.predict({"k": [-3, 3, -4, 1]}), [9, np.nan, np.nan, 4])


def test_the_members_of_a_split_are_checked():
    def stump(members):
        nodes = (
            np.zeros(3, int),
            np.array([np.nan, 0, 0]),
            np.zeros(3, bool),
            np.array([1, -1, -1]),
            np.array([2, -1, -1]),
        )
        trees = Trees.from_nodes([3], *nodes, values=np.arange(3.0), reads=float, members=np.array(members))
        return step(lambda X: np.where(X["k"].isin([2, 5]), 1.0, 2.0), lambda _, x: sum_leaves(trees, x)[:, 0])

    model = onnxctx.load(onnxctx.to_onnx(stump([[0, 0], [2, 5]]), pd.DataFrame({"k": [0, 2]})))
    assert model.predict({"k": [2, 3, 5]}).tolist() == [1, 2, 1]
    for pairs in ([[0, 2], [0, 5]], [[0, 0], [0, 2], [0, 5]]):
        with pytest.raises(onnxctx.UnsupportedError, match="members must have two rows"):
            stump(pairs)
