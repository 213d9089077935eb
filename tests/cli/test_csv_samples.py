"""A CSV gives the same rows and the same model however it was saved, or a message if it could mean two things."""

import csv
import io
import re
import unicodedata
from pathlib import Path

import catboost
import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import onnxctx
from onnxctx.cli import commands
from onnxctx.cli.csv_files import read_csv
from onnxctx.cli.notation import Notation

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "loan amount": RNG.normal(15_000, 4_000, 40).round(2),
        "rate": np.where(np.arange(40) == 3, np.nan, RNG.random(40).round(4)),
        "code": RNG.choice(["007", "010", "1,5"], 40),
        "home_town": RNG.choice(["Zürich", "Lyon, FR", "NA", "a;b|c"], 40),
        "rooms": RNG.integers(1, 4, 40),
        "lift": RNG.random(40) < 0.5,
        "opened": pd.date_range("2030-01-02", periods=40, freq="11D"),
    }
)
y = X["loan amount"] / 1000 + X["rooms"] + (X["code"] == "007")


def month(rows):
    return rows["opened"].dt.month.to_frame()


COLUMNS = make_column_transformer(
    (SimpleImputer(), ["loan amount", "rate"]),
    (OneHotEncoder(), ["code", "home_town", "rooms", "lift"]),
    (FunctionTransformer(month), ["opened"]),
)
PIPELINE = make_pipeline(COLUMNS, Ridge()).fit(X, y)


def text_of(rows=X, **options):
    return rows.to_csv(index=False, lineterminator="\n", **options)


def grouped(marks):
    amounts = [f"{amount:,}".translate(str.maketrans(",.", marks)) for amount in X["loan amount"]]
    return text_of(X.assign(**{"loan amount": amounts}), sep=";", decimal=marks[1])


CLEAN, EUROPEAN = text_of(), text_of(sep=";", decimal=",", date_format="%d.%m.%Y")


@pytest.fixture
def export(tmp_path, monkeypatch):
    """Gives the rows that the command read and the model that it wrote, or its message."""
    monkeypatch.chdir(tmp_path)
    read, convert = [], commands.convert
    monkeypatch.setattr(commands, "convert", lambda *given: read.append(given[1]) or convert(*given))

    def run(content, estimator=PIPELINE, options="", name="s.csv", code=0):
        joblib.dump(estimator, "m.joblib")
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        line = f"export m.joblib --trust --sample {name} -o m.onnx --no-verify {options}"
        result = CliRunner().invoke(commands.commands, line.split())
        assert result.exit_code == code, result.output
        assert Path("m.onnx").exists() == (code == 0)
        return result.stderr if code else (read[-1], Path("m.onnx").read_bytes())

    return run


SAVED = {
    "clean": CLEAN,
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "rows once used": CLEAN + ",,,,,,\n \n,,,,,,\n",
    "columns once used": CLEAN.replace("\n", ",,\n"),
    "Excel's words": CLEAN.replace("True", "TRUE").replace("False", "FALSE").replace(",,", ",#N/A,"),
    "semicolons": text_of(sep=";"),
    "decimal commas": EUROPEAN,
    "quoted decimal commas": text_of(decimal=","),
    "tabs": text_of(sep="\t"),
    "bars": text_of(sep="|"),
    "sep line": "sep=;\n" + EUROPEAN,
    "sep line for another separator": "sep=^\n" + text_of(sep="^"),
    "title": "Loans, by rate\n\nExported,today\n" + CLEAN,
    "padded title": "Loans;;;;;;\n;;;;;;\nrate;4%;;;;;\n" + EUROPEAN,
    "capitals": text_of(X.rename(columns=str.upper)),
    "spaces": text_of(X.rename(columns=lambda name: f"{name.replace('_', ' ').title()} ")),
    "spaces after commas": text_of(sep="\t", quoting=csv.QUOTE_NONNUMERIC).replace("\t", ", "),
    "invisible differences": unicodedata.normalize("NFD", CLEAN.replace(",007,", ", 007 ,", 1)),
    **{f"thousands {marks!r}": grouped(marks) for marks in (",.", ".,", "\u00a0,", "'.")},
    **{
        spelling: text_of(date_format=spelling)
        for spelling in ("%d/%m/%Y", "%m/%d/%y", "%Y/%m/%d", "%d-%b-%y", "%B %d, %Y", "%m/%d/%Y %I:%M %p")
    },
}


@pytest.mark.parametrize("name", SAVED)
def test_each_way_of_saving_gives_the_same_rows_and_model(export, name):
    rows, model = export(SAVED[name])
    pd.testing.assert_frame_equal(rows, X.astype({"lift": float}), check_dtype=False, check_exact=True)
    assert model == export(CLEAN)[1]


UNCLEAR = {
    "not UTF-8": CLEAN.encode("cp1252"),
    "is empty": "",
    "no rows": text_of(X[:0]),
    "header must name them": text_of(header=False),
    "lacks the columns ['rate']": text_of(X.drop(columns="rate")),
    "['rate'] more than once": text_of(X.rename(columns=str.upper).assign(Rate=0)),
    "line 42 has 8 fields between ',', and the header in line 1 has 7": CLEAN + "1,2,007,Lyon, FR,1,True,2030-01-01",
    "a quote in line 42 is never closed": CLEAN + '1,2,007,"NA,1,True,2030-01-01\n1,2,007,NA,1,True,2030-01-01',
    "'1,234' in data row 1, whose comma may mark": text_of(
        X.assign(**{"loan amount": "1,234", "rate": 1, "code": "007"})
    ),
    "'rate' was fitted as numbers, and holds '5 %' in data row 1": text_of(X.assign(rate="5 %")),
    "'rate' was fitted as numbers, and holds '0.5' in data row 41": EUROPEAN + "1;0.5;007;NA;1;True;31.01.2030",
    "'02/01/2030' in data row 1, and no date shows": text_of(X[:1], date_format="%d/%m/%Y"),
    "day in both places, as in '13.01.2030' in data row 2": EUROPEAN + "1;1;007;NA;1;True;01.31.2030",
    "'opened' was fitted as datetimes, and holds '47485'": text_of(X.assign(opened=47485)),
    "'opened' was fitted as datetimes, and holds '2 Jan'": text_of(X.assign(opened="2 Jan")),
}


@pytest.mark.parametrize("message", UNCLEAR)
def test_an_unclear_file_gets_a_message_with_the_cause(export, message):
    assert message in export(UNCLEAR[message], code=2)


@pytest.mark.parametrize("as_array", [False, True])
@pytest.mark.parametrize(("separator", "name"), [(";", "s.csv"), ("\t", "s.tsv")])
def test_more_decimal_commas_than_separators(export, separator, name, as_array):
    iris = load_iris(as_frame=True)
    model = Ridge().fit(iris.data.to_numpy() if as_array else iris.data, iris.target)
    rows, _ = export("Irises\n" + text_of(iris.data, sep=separator, decimal=","), model, name=name)
    np.testing.assert_array_equal(rows, iris.data)


@pytest.mark.parametrize("options", ["", "--column text"])
def test_a_single_column_keeps_its_separators(export, options):
    texts = ["red;green", "up, down;left", "one|two;three", "long " * 30_000]
    model = make_pipeline(CountVectorizer(), Ridge()).fit(texts, range(4))
    assert export("\n".join(["text", *texts]), model, options)[0].tolist() == texts


def test_lists_in_cells_are_not_taken_for_columns(export):
    rows = pd.DataFrame({"genres": ["Drama|War|Crime|Music", "a;b;c;d"] * 15, "weight, kg": np.arange(30.0)})
    model = make_pipeline(make_column_transformer((OneHotEncoder(), ["genres"])), Ridge()).fit(rows, y[:30])
    for separator in ",;":
        pd.testing.assert_frame_equal(export(text_of(rows, sep=separator), model)[0], rows)


def test_names_that_differ_only_in_case_need_their_own_spelling(export):
    model = Ridge().fit(pd.DataFrame({"ab": [0, 1], "AB": [1, 0]}), [0, 1])
    assert "do not tell them apart" in export("Ab,c\n1,2", model, code=2)
    assert export("Ab,ab\n1,2", model)[0].to_dict("list") == {"ab": [2], "AB": [1]}


def test_lightgbm_s_inputs_keep_the_spaces_that_it_does_not_store(export):
    rows = X[["loan amount", "home_town"]].astype({"home_town": "category"})
    model = lightgbm.LGBMRegressor(n_estimators=2, min_child_samples=2, min_data_per_group=2, verbose=-1).fit(rows, y)
    export(text_of(rows.rename(columns=lambda name: f" {name.upper()}")), model)
    np.testing.assert_allclose(onnxctx.load("m.onnx").predict(rows), model.predict(rows))


def test_catboost_s_categories_may_look_like_numbers(export):
    rows = pd.DataFrame({"size": RNG.choice(["1,5", "2,5"], 40), "power": RNG.choice(["1 000", "2 000"], 40)})
    model = catboost.CatBoostRegressor(5, cat_features=list(rows), silent=True, allow_writing_files=False).fit(rows, y)
    export(text_of(rows, sep=";"), model)
    np.testing.assert_allclose(onnxctx.load("m.onnx").predict(rows), model.predict(rows))


@pytest.mark.parametrize(
    ("cell", "neighbour", "value"),
    [
        ("1.234", "7", 1.234),
        ("1.234", "0,5", 1234),
        ("1,234", "0,5", 1.234),
        ("1,234", "0.5", 1234),
        ("01/02/2030", "31/01/2030", pd.Timestamp("2030-02-01")),
        ("01/02/2030", "01/31/2030", pd.Timestamp("2030-01-02")),
        ("2030.01.02", "31/01/2030", pd.Timestamp("2030-01-02")),
    ],
)
def test_another_column_settles_an_ambiguous_one(cell, neighbour, value):
    notation = Notation.of([pd.Series([cell]), pd.Series([neighbour])])
    read = notation.datetimes if isinstance(value, pd.Timestamp) else notation.numbers
    assert read(pd.Series([cell])).tolist() == [value]


CELLS = st.text("ab 1,;|\t\"'\n\\#é", max_size=12) | st.floats(-1e6, 1e6).map(lambda x: str(x).replace(".", ","))


@settings(max_examples=100)
@given(st.integers(1, 4), st.sampled_from(",;\t"), st.data())
def test_any_text_is_read_as_it_was_written(tmp_path_factory, width, separator, data):
    names = [f"name {position}" for position in range(width)]
    row = st.lists(CELLS, min_size=width, max_size=width).filter(lambda cells: re.search(r"\S", "".join(cells)))
    rows, content = data.draw(st.lists(row, min_size=1, max_size=8)), io.StringIO()
    csv.writer(content, delimiter=separator).writerows([names, *rows])
    (path := tmp_path_factory.getbasetemp() / "written.csv").write_bytes(content.getvalue().encode())
    table = read_csv(path, names, width)
    assert (list(table), table.to_numpy().tolist()) == (names, rows)
