import category_encoders as ce
import numpy as np
import pandas as pd
import pytest
from category_encoders.wrapper import NestedCVWrapper, PolynomialWrapper
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import onnxctx
from agreement import assert_exact
from odd_rows import NUMBERS, TEXTS, applications, assert_same_on_odd_rows, before_a_tree, with_gaps

pytestmark = pytest.mark.filterwarnings("ignore")

ALL, y = applications()
CLEAN = ALL[["age", "job", "amount", "home", "branch"]]
X = with_gaps(CLEAN, "home")
ODD = [("job", "astronaut"), ("job", np.nan), ("home", np.nan), ("home", ""), ("branch", 101)]


def make(name, **options):
    return getattr(ce, name)(**({"max_process": 1} if name == "HashingEncoder" else {}), **options)


def check(estimator, X=X, odd=ODD, y=y):
    estimator.fit(X, y)
    assert_same_on_odd_rows(estimator, assert_exact(estimator, X[:20], X), X, odd)


@pytest.mark.parametrize("name", ce.__all__)
def test_each_encoder_ahead_of_a_tree(name):
    check(before_a_tree(make(name)))


@pytest.mark.parametrize("name", sorted(set(ce.__all__) - {"HashingEncoder", "GLMMEncoder"}))
@pytest.mark.parametrize("handling", ["error", "return_nan"])
def test_unseen_and_missing_categories(name, handling):
    encoder = make(name, cols=[*TEXTS, "branch"], handle_unknown=handling, handle_missing=handling)
    check(before_a_tree(encoder), CLEAN if handling == "error" else X)


@pytest.mark.parametrize(
    "encoder",
    [
        ce.OneHotEncoder(use_cat_names=True, handle_unknown="indicator", handle_missing="indicator"),
        ce.OneHotEncoder(handle_missing="ignore", return_df=False),
        ce.BaseNEncoder(base=3, handle_unknown="indicator", drop_invariant=True),
        ce.HelmertEncoder(drop_invariant=True, handle_missing="indicator"),
        ce.OrdinalEncoder(
            cols=TEXTS, mapping=[{"col": name, "mapping": {"cook": 5, "own": 2, None: 0}} for name in TEXTS]
        ),
        ce.OrdinalEncoder(handle_unknown=-9, handle_missing=-8, index_start=0),
        ce.OrdinalEncoder(handle_unknown=lambda value, mapping: len(mapping) + len(value)),
        ce.CountEncoder(normalize=True, min_group_size=0.1, cols=[*TEXTS, "branch"]),
        ce.CountEncoder(min_group_size=12, min_group_name="astronaut", handle_unknown=-1),
        ce.TargetEncoder(min_group_size=12, handle_unknown=lambda value, mapping: -3.0),
        ce.TargetEncoder(
            cols=TEXTS, hierarchy={"job": {"desk": ("clerk", "poet"), "shift": ("cook", "nurse", "pilot")}}
        ),
        ce.TargetEncoder(composite_cols=[("job", "home"), ("home", "branch")]),
        ce.CatBoostEncoder(composite_cols=[("job", "home")], keep_components=True, sigma=0.1),
        ce.WOEEncoder(randomized=True, cols="all"),
        ce.SummaryEncoder(quantiles=[0.1, 0.9], return_df=False),
        ce.HashingEncoder(max_process=1, n_components=7, cols=[*TEXTS, "branch"], min_group_size=12),
        ce.TargetEncoder().set_output(transform="pandas"),
        NestedCVWrapper(ce.TargetEncoder()),
    ],
    ids=lambda encoder: type(encoder).__name__,
)
def test_options(encoder):
    check(encoder)


@pytest.mark.parametrize("encoder", [PolynomialWrapper(ce.TargetEncoder()), ce.CountTargetEncoder()], ids=str)
def test_several_classes(encoder):
    check(encoder, y=y + (X["age"] > 50))


@pytest.mark.parametrize(
    "name", ["CatBoostEncoder", "CountEncoder", "HashingEncoder", "LeaveOneOutEncoder", "WOEEncoder"]
)
@pytest.mark.parametrize("dtype", ["category", "string", "object"])
def test_dtypes_of_text(name, dtype):
    rows = X.astype(dict.fromkeys(TEXTS, dtype))
    check(make(name), rows, [("job", "astronaut"), ("home", np.nan)])


@pytest.mark.parametrize("name", ["HashingEncoder", "OneHotEncoder", "TargetEncoder"])
def test_none_as_the_missing_value(name):
    check(make(name), X.assign(home=X["home"].astype(object).where(X["home"].notna(), None)), [("home", None)])


@pytest.mark.parametrize("handling", ["value", "indicator", "return_nan", "error"])
def test_several_items_in_a_text(handling):
    tags = pd.DataFrame({"tags": ["a; b", "b;;c ", "", "c", "a;a"] * 4})
    encoder = ce.MultiHotEncoder(delimiter=";", handle_unknown=handling, handle_missing=handling)
    check(encoder, tags, [("tags", value) for value in ("c;a", "a;z", " ; ", np.nan)], y=None)


def test_arrays_from_an_earlier_step():
    texts = make_pipeline(SimpleImputer(strategy="most_frequent"), ce.BinaryEncoder())
    check(before_a_tree(make_column_transformer((texts, TEXTS), (ce.TargetEncoder(), "job"), ("passthrough", NUMBERS))))


def test_dates_as_categories():
    days = pd.DataFrame({"day": ALL["opened"].dt.to_period("Y").dt.start_time.dt.tz_localize("Europe/Paris")})
    encoder = ce.TargetEncoder(cols=["day"]).fit(days, y)
    runner = onnxctx.load(onnxctx.to_onnx(encoder, days))
    days.iloc[:2, 0] = [pd.NaT, pd.Timestamp("2030-01-01", tz="Europe/Paris")]
    np.testing.assert_array_equal(runner.transform(days), encoder.transform(days))


def test_a_hundred_thousand_categories():
    rows = pd.DataFrame({"customer": [f"c{number}" for number in range(100_000)]})
    encoder = ce.TargetEncoder().fit(rows, np.random.default_rng(0).normal(size=len(rows)))
    assert_exact(encoder, rows[:50], rows)


def test_other_hash_functions_are_refused():
    with pytest.raises(onnxctx.UnsupportedError, match="HashingEncoder: hash_method='sha256'"):
        onnxctx.to_onnx(make("HashingEncoder", hash_method="sha256").fit(X), X)


def test_an_encoder_must_be_fitted():
    with pytest.raises(onnxctx.InputError, match="not fitted"):
        onnxctx.to_onnx(ce.TargetEncoder(), X)
