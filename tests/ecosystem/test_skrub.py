import numpy as np
import pandas as pd
import polars as pl
import pytest
import skrub
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from skrub import ApplyToCols, TableVectorizer

import onnxctx
from agreement import assert_same
from odd_rows import NUMBERS, applications, assert_same_on_odd_rows, before_a_tree, with_gaps

pytestmark = pytest.mark.filterwarnings("ignore")

ALL, y = applications()
TABLE = with_gaps(ALL, "age", "home", "opened")
NOTES = pd.DataFrame(
    {"note": ALL["job"].str.title() + " since " + ALL["age"].astype(int).astype(str) + ", " + TABLE["home"]}
)
ODD = [
    ("job", "astronaut"),
    ("job", np.nan),
    ("home", "N/A"),
    ("home", " \t\xa0\n"),
    ("amount", np.nan),
    ("age", np.inf),
]
ODD_NOTES = [("note", text) for text in ("", " ", "a", "é", "Ünïcode  TEXT 😀\tcook", "cook " * 40, np.nan)]


def name_of(step):
    return type(getattr(step, "transformer", step)).__name__


def check(estimator, X, odd=(), single=False):
    estimator.fit(X, y if isinstance(X, pd.DataFrame) else pl.from_pandas(y))
    model = onnxctx.to_onnx(estimator, X[:20])
    runner = onnxctx.load(model)
    assert not runner.interface.whole_batch
    for method in ("predict_proba", "predict", "transform"):
        if hasattr(estimator, method):
            assert_same(np.asarray(getattr(runner, method)(X)), getattr(estimator, method)(X), single=single)
    assert_same_on_odd_rows(estimator, model, X, odd, single=single)


@pytest.mark.parametrize(
    "model",
    [
        HistGradientBoostingClassifier(max_iter=10, min_samples_leaf=5),
        RandomForestRegressor(5, random_state=0),
        LogisticRegression(),
    ],
    ids=name_of,
)
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_tabular_pipelines(model, library):
    X = TABLE.join(NOTES) if isinstance(model, LogisticRegression) else TABLE
    X, odd = (X, ODD) if library == "pandas" else (pl.from_pandas(X), ())
    check(skrub.tabular_pipeline(model), X, odd, single=isinstance(model, LogisticRegression))


def test_polars_columns_of_every_kind():
    X = pl.from_pandas(TABLE).select(
        numbers_as_text=pl.col("amount").cast(pl.String).fill_null("?"),
        dates_as_text=pl.col("opened").dt.strftime("%Y-%m-%d"),
        categories=pl.col("home").cast(pl.Categorical),
        flags=pl.col("age") > 40,
        counts=pl.col("age").cast(pl.Int64),
        day=pl.col("opened").dt.date(),
        held=pl.col("opened") - pl.col("opened").min(),
    )
    check(TableVectorizer(), X)


def test_columns_of_every_kind():
    X = pd.DataFrame(
        {
            "numbers as text": TABLE["age"].astype(str).fillna("?"),
            "dates as text": ALL["opened"].dt.strftime("%d/%m/%Y"),
            "objects": TABLE["home"].astype(object).where(TABLE["home"].notna(), None),
            "strings": TABLE["home"].astype("string"),
            "categories": TABLE["home"].astype("category"),
            "numbered categories": ALL["branch"].astype("category"),
            "flags": ALL["age"] > 40,
            "counts": TABLE["age"].astype("Int64"),
            "zoned": ALL["opened"].dt.tz_localize("UTC").dt.tz_convert("Europe/Paris"),
            "held": ALL["opened"] - ALL["opened"].min(),
            "empty": np.nan,
        }
    )
    odd = [("numbers as text", "many"), ("dates as text", "soon"), ("objects", "null"), ("numbered categories", 5)]
    check(TableVectorizer(), X, odd)


@pytest.mark.parametrize(
    "step",
    [
        TableVectorizer(low_cardinality=OrdinalEncoder(), datetime="drop", null_strings="other"),
        TableVectorizer(specific_transformers=[(skrub.CatEncoder(max_categories=3), ["job"])], drop_null_fraction=0.1),
        make_pipeline(skrub.Cleaner(cast_to_float32=True), skrub.DropCols(["opened"]), TableVectorizer()),
        make_pipeline(skrub.DropSimilar(), ApplyToCols(skrub.Drop(), cols=["opened"]), TableVectorizer()),
    ],
    ids=name_of,
)
def test_options_ahead_of_a_tree(step):
    check(before_a_tree(step), TABLE, ODD)


@pytest.mark.parametrize(
    "step",
    [
        skrub.SquashingScaler(max_absolute_value=2),
        skrub.SelectCols(skrub.selectors.glob("a*")),
        ApplyToCols(PCA(1), cols=["amount", "branch"], keep_original=True, rename_columns="new {}"),
        ApplyToCols(skrub.ToFloat(), keep_original=True),
        ApplyToCols(skrub.DropUninformative(drop_if_constant=True)),
    ],
    ids=name_of,
)
def test_numbers(step):
    X = TABLE[[*NUMBERS, "branch"]].assign(one=1.0, rare=(ALL["job"] == "poet") * 1.0)
    check(step, X, [("age", np.inf), ("one", -np.inf), ("one", 5.0), ("rare", np.nan), ("amount", np.nan)])


def test_numbers_in_a_local_spelling():
    X = pd.DataFrame({"sum": ["1.234,5", "(7,25)", "3", None] * 40})
    step = ApplyToCols(skrub.ToFloat(decimal=",", thousand=".", parentheses=True))
    check(step, X, [("sum", "n.a."), ("sum", "1,2,3")])


@pytest.mark.parametrize(
    "encoder",
    [
        skrub.DatetimeEncoder(resolution="nanosecond", add_weekday=True, add_day_of_year=True),
        skrub.DatetimeEncoder(periodic_encoding="circular", add_weekday=True),
        skrub.DatetimeEncoder(periodic_encoding="spline", resolution="day", add_total_seconds=False),
    ],
)
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_dates(encoder, library):
    X = TABLE[["opened"]]
    check(ApplyToCols(encoder), X if library == "pandas" else pl.from_pandas(X))


@pytest.mark.parametrize(
    "encoder",
    [
        skrub.StringEncoder(n_components=5, random_state=0),
        skrub.StringEncoder(n_components=500, analyzer="word", ngram_range=(1, 2)),
        skrub.MinHashEncoder(n_components=6),
        skrub.MinHashEncoder(n_components=6, minmax_hash=True, ngram_range=(1, 3)),
        skrub.MinHashEncoder(n_components=6, hashing="murmur", ngram_range=(3, 7)),
        skrub.GapEncoder(n_components=3, random_state=0),
        skrub.GapEncoder(
            n_components=3, add_words=True, hashing=True, hashing_n_features=64, rescale_W=False, random_state=0
        ),
    ],
    ids=name_of,
)
def test_encoders_of_text(encoder):
    check(ApplyToCols(encoder), NOTES, ODD_NOTES)


@pytest.mark.parametrize(
    "options",
    [{}, {"handle_missing": "error", "handle_unknown": "error"}, {"analyzer": "char_wb", "dtype": np.float32}],
)
def test_similarities(options):
    odd = [("job", text) for _, text in ODD_NOTES]
    check(skrub.SimilarityEncoder(**options), ALL[["job", "home"]], odd)


PAY = pd.DataFrame(
    {
        "job": ["cook", "cook", "poet", None, "nurse"],
        "branch": [3, 7, 3, 3, 100],
        "pay": [1.0, 2, 3, 4, 5],
        "grade": list("aabcd"),
    }
)


@pytest.mark.parametrize(
    "joiner",
    [
        lambda table: skrub.AggJoiner(table, ["mean", "count"], key="job", cols="pay"),
        lambda table: skrub.AggJoiner(table, "mode", key=["job", "branch"], cols="grade"),
        lambda table: skrub.MultiAggJoiner(
            [table, table], [["sum"], ["max"]], keys=[["job"], ["branch"]], cols=[["pay"]] * 2
        ),
        lambda table: skrub.AggTarget(["job", "home"], "mean"),
    ],
)
@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
def test_exact_joins(joiner, library):
    if library is not pd.DataFrame and isinstance(joiner(PAY), skrub.MultiAggJoiner):
        pytest.skip("skrub itself rejects a polars frame here")
    X = with_gaps(ALL, "job").drop(columns="opened")
    check(
        before_a_tree(joiner(library(PAY)), TableVectorizer()), library(X), ODD[:2] if library is pd.DataFrame else ()
    )


def test_a_join_by_interpolation():
    risks = pd.DataFrame({"age": np.arange(18.0, 80), "risk": np.arange(62.0) ** 0.5})
    check(skrub.InterpolationJoiner(risks, key="age"), TABLE[NUMBERS], [("age", 200.0)])


@pytest.mark.parametrize(
    ("step", "reason"),
    [(skrub.Joiner(PAY[1:3], key="job"), "fuzzily"), (skrub.SessionEncoder("opened"), "within each batch")],
)
def test_refusals(step, reason):
    with pytest.raises(onnxctx.UnsupportedError, match=f"{name_of(step)}: .*{reason}"):
        onnxctx.to_onnx(step.fit(ALL), ALL)


def test_the_sample_must_be_like_the_training_data():
    with pytest.raises(onnxctx.InputError, match="not fitted"):
        onnxctx.to_onnx(TableVectorizer(), ALL)
    with pytest.raises(onnxctx.InputError, match="fitted on the columns"):
        onnxctx.to_onnx(TableVectorizer().fit(ALL), ALL[NUMBERS])
