"""Text and dates in traced code, exported with verification and compared with pandas on other rows."""

import collections
import datetime
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.preprocessing import FunctionTransformer, MultiLabelBinarizer

import onnxctx
from text_programs import outcomes, plain

TEXTS = ["Braund, Mr. Owen", " 36 months", "zoë84@Example.org", "ΟΔΟΣ İß, ǅ x", "", "nan", None]
TIMES = [
    "2021-03-28 00:30",
    "2021-10-31 01:30",
    "2020-02-29 23:59:59",
    "1969-12-31 12:00",
    "2024-12-30",
    "2150-07-01",
    None,
]


def table(dtype="str"):
    times = pd.Series(pd.to_datetime(TIMES, format="ISO8601"))
    X = pd.DataFrame({"t": pd.Series(TEXTS, dtype=object), "d": times, "n": [1, 20, -3, 4, 5, 6, 7]})
    X["t"] = X["t"].astype(pd.Series([""]).dtype if dtype == "str" else dtype)
    X["z"] = times.dt.tz_localize("UTC").dt.tz_convert("Europe/Paris")
    return X.assign(iso=times.dt.strftime("%Y-%m-%dT%H:%M:%S"), us=times.dt.strftime("%m/%d/%Y"))


def exported(function, sample):
    return onnxctx.load(onnxctx.to_onnx(FunctionTransformer(function), sample))


def two_columns(X):
    X = X.copy()
    X[["first", "rest"]] = X.t.str.split(" ", n=1, expand=True)
    return X.rest


def title(name):
    found = re.search(r" ([A-Za-z]+)\.", name) if isinstance(name, str) else None
    return found.group(1) if found else "none"


def masked(X):
    out = pd.Series(0.0, index=X.index)
    term = X.t.str.endswith("months", na=False)
    out[term] = X.t[term].str.replace("months", "").astype(float)
    return out


def weekday(text):
    try:
        return datetime.datetime.strptime(text, "%m/%d/%Y").isoweekday()
    except (TypeError, ValueError):
        return 0


CASES = {
    "chain": lambda X: X.t.str.strip().str.lower().str.split("@").str[-1],
    "upper": lambda X: X.t.str.upper(),
    "extract": lambda X: X.t.str.extract(r"(?P<count>\d+)")["count"].astype(float),
    "two columns": two_columns,
    "blank is missing": lambda X: X.t.replace(r"^\s*$", np.nan, regex=True).isna(),
    "to_numeric": lambda X: pd.to_numeric(X.t.str[:3], errors="coerce"),
    "only some rows are parsed": masked,
    "search": lambda X: X.t.apply(title),
    "f-string": lambda X: X.fillna({"t": "?"}).apply(lambda row: f"{row['t'][:2]}-{row['n']:03d}", axis=1),
    "mean word length": lambda X: X.t.fillna("").apply(lambda s: np.mean([len(w) for w in s.split(" ")])),
    "local hour": lambda X: X.z.dt.hour,
    "another zone": lambda X: X.z.dt.tz_convert("America/New_York").dt.strftime("%a %H:%M%z"),
    "iso": lambda X: pd.to_datetime(X.iso).dt.isocalendar().week.astype(float),
    "guessed format": lambda X: (pd.to_datetime(X.us) - pd.Timestamp("2020-01-01")).dt.days,
    "month end": lambda X: (X.d + pd.offsets.MonthEnd(0)).dt.day,
    "holiday": lambda X: X.d.dt.date.isin([datetime.date(2020, 2, 29)]),
    "month as text": lambda X: X.d.dt.month.astype(str).fillna("?"),
    "strptime": lambda X: X.us.apply(weekday),
}


@pytest.mark.parametrize("name", CASES)
def test_everyday_code_is_exact(name):
    X = table()
    runner = exported(lambda X: CASES[name](X).to_frame(), X[:3])
    for rows in (X, X[:4]):
        assert plain(runner.transform(rows)) == pytest.approx(plain(CASES[name](rows)))


@pytest.mark.parametrize("dtype", [object, "string[pyarrow]", "category"])
def test_case_follows_the_dtype(dtype):
    """Python makes "SS" of ß, and pyarrow "ẞ"."""
    X = table(dtype)
    assert plain(exported(lambda X: X.t.str.upper().to_frame(), X).transform(X)) == plain(X.t.str.upper())


@pytest.mark.parametrize(
    ("function", "column", "value", "message"),
    [
        (lambda X: pd.to_datetime(X.us, format="%m/%d/%Y").dt.day, "us", "02/30/2021", "does not match the format"),
        (lambda X: pd.to_datetime(X.iso).dt.day, "iso", "today", "has no clock"),
        (lambda X: X.us.str[:2].astype(int), "us", "xx", "invalid literal"),
        (lambda X: X.d.dt.tz_localize("Europe/Paris").dt.hour, "d", pd.Timestamp("2021-03-28 02:30"), "does not exist"),
    ],
)
def test_a_row_without_an_answer_is_rejected(function, column, value, message):
    rows = table()[:2].copy()
    runner = exported(lambda X: function(X).to_frame(), rows)
    rows.loc[1, column] = value
    with pytest.raises(onnxctx.InputError, match=message):
        runner.transform(rows)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda X: X.t.astype(object).str.count(r"(a)\1"), "backreference"),
        (lambda X: X.t.astype("string[pyarrow]").str.count("^a"), "pyarrow and Python differ"),
        (lambda X: X.t.str.find("a", 2), r"`\.str\.find` with these arguments"),
        (lambda X: X.t.apply(lambda s: sum(w == s for w in s.split())), "another value of the row"),
        (lambda X: pd.to_datetime(X.dayfirst).dt.day, "Pass format='%d/%m/%Y'"),
    ],
)
@pytest.mark.filterwarnings("ignore:Parsing dates")
def test_refusals_name_the_construct(function, message):
    with pytest.raises(onnxctx.UnsupportedError, match=message):
        exported(lambda X: function(X).to_frame(), table()[:3].assign(dayfirst="15/03/2024"))


def test_split_text_goes_to_a_label_binarizer():
    X = pd.DataFrame({"tags": ["lift,garden", "lift", "None,pool"]})
    binarizer = MultiLabelBinarizer().fit(X.tags.str.split(","))
    runner = exported(lambda X: binarizer.transform(X.tags.str.split(",")), X)
    assert runner.transform(pd.DataFrame({"tags": ["pool,attic,pool", "None", ""]})).tolist() == [
        [0, 0, 0, 1],
        [1, 0, 0, 0],
        [0, 0, 0, 0],
    ]
    with pytest.raises(onnxctx.InputError, match="is missing"):
        runner.transform(pd.DataFrame({"tags": ["lift", None]}))


def test_a_batch_in_which_apply_gives_only_none_holds_objects():
    def function(X):
        return X.d.apply(lambda d: d.day_name() if pd.notna(d) else None).str.startswith("S").to_frame()

    X = table()
    runner = exported(function, X[:3])
    for rows in (X, X[-1:]):
        assert plain(runner.transform(rows)) == plain(function(rows))


def test_missing_text_comes_back_as_null_in_polars():
    X = pl.DataFrame({"t": ["a", None]})
    assert exported(lambda X: X, X).transform(X)["t"].to_list() == ["a", None]


def test_random_programs_agree_with_pandas():
    totals = collections.Counter(outcome for seed in range(60) for outcome, _, _ in outcomes(seed))
    assert totals["exact"] > 250
