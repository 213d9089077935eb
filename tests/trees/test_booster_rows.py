"""A booster's export rejects the rows that the booster rejects, and `load` never reads a column in another sense."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xgboost
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import onnxctx
from agreement import assert_same

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")

RNG = np.random.default_rng(0)
ZIPS, WIDTHS = RNG.choice([10, 20, 30], 200), RNG.normal(size=200)
y = 5.0 * (ZIPS == 20) + ZIPS / 10 + WIDTHS
PLAIN = pd.DataFrame({"zip code": ZIPS, "width": WIDTHS})
CATEGORIES = PLAIN.astype({"zip code": "category"})
CODES = np.column_stack([CATEGORIES["zip code"].cat.codes, WIDTHS])
BOOSTERS = {
    "LightGBM": lambda **more: lightgbm.LGBMRegressor(n_estimators=5, min_data_per_group=3, verbose=-1, **more),
    "XGBoost": lambda **more: xgboost.XGBRegressor(n_estimators=5, enable_categorical=True, **more),
    "CatBoost": lambda **more: catboost.CatBoostRegressor(5, silent=True, allow_writing_files=False, **more),
}


def loaded(booster, sample):
    return onnxctx.load(onnxctx.to_onnx(booster, sample))


def answer(model, rows, error):
    try:
        return model.predict(rows)
    except error:
        return None


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, scipy.sparse.csr_matrix])
@pytest.mark.parametrize(
    ("library", "settings"),
    [
        ("LightGBM", {}),
        ("XGBoost", {"missing": 0}),
        ("XGBoost", {"booster": "gblinear"}),
        ("XGBoost", {"booster": "gblinear", "missing": np.inf}),
        ("CatBoost", {"nan_mode": "Forbidden"}),
    ],
    ids=str,
)
def test_both_sides_reject_the_same_numbers(library, settings, form):
    X = np.column_stack([WIDTHS, np.ones(200)])  # no tree reads the second column
    booster = BOOSTERS[library](**settings).fit(form(X), y)
    model = loaded(booster, form(X))
    for value in (np.nan, np.inf, -np.inf, 1e39, 0.0):
        for row in ([[value, 1.0]], [[0.5, value]]):
            wanted, got = answer(booster, form(row), ValueError), answer(model, form(row), onnxctx.InputError)
            assert (got is None) == (wanted is None), row
            if wanted is not None:
                np.testing.assert_allclose(got, wanted, rtol=1e-5)


@pytest.mark.parametrize("library", ["LightGBM", "XGBoost"])
@pytest.mark.parametrize(
    ("fitted", "sample", "rows", "message"),
    [
        (CATEGORIES, CODES, CATEGORIES, "cannot read named columns"),
        (CATEGORIES, CODES, {"zip code": 20, "zip_code": 20, "width": 0.5}, "cannot read named columns"),
        (CATEGORIES, CATEGORIES, CODES, "would read its numbers as codes"),
        (PLAIN, PLAIN, CATEGORIES, "would read its codes"),
        (PLAIN.to_numpy(), PLAIN.to_numpy(), CATEGORIES, "would read its codes"),
        (CODES, CATEGORIES, CATEGORIES.astype({"zip code": pd.CategoricalDtype([10, 15, 20, 30])}), "other categories"),
    ],
)
def test_codes_and_categories_are_not_taken_for_each_other(library, fitted, sample, rows, message):
    booster = BOOSTERS[library]().fit(fitted, y)
    model = loaded(booster, sample)
    assert_same(model.predict(sample), booster.predict(sample))
    if fitted is not CODES and "Column_0" in getattr(booster, "feature_names_in_", ()):
        message = "'Column_1'], which the data lacks"  # LightGBM 4.6 makes up names for an array's columns
    with pytest.raises(onnxctx.InputError, match=message):
        model.predict(rows)


@pytest.mark.parametrize("library", ["LightGBM", "XGBoost"])
def test_a_record_holds_the_category_itself(library):
    booster = BOOSTERS[library]().fit(CATEGORIES, y)
    assert_same(loaded(booster, CATEGORIES).predict(PLAIN[:9].to_dict("records")), booster.predict(CATEGORIES[:9]))


@pytest.mark.parametrize("sample", [PLAIN, PLAIN.to_numpy()], ids=["frame", "matrix"])
@pytest.mark.parametrize("output", ["default", "pandas"])
def test_an_earlier_step_reads_the_values_of_a_category_column(sample, output):
    pipeline = make_pipeline(StandardScaler().set_output(transform=output), BOOSTERS["LightGBM"]()).fit(PLAIN, y)
    assert_same(loaded(pipeline, sample).predict(CATEGORIES), pipeline.predict(CATEGORIES))


@pytest.mark.parametrize("library", ["LightGBM", "CatBoost"])
def test_a_matrix_sample_keeps_the_fitted_names(library):
    booster = BOOSTERS[library]().fit(PLAIN, y)
    booster = booster.booster_ if library == "LightGBM" else booster
    assert_same(loaded(booster, PLAIN.to_numpy()).predict(PLAIN[["width", "zip code"]]), booster.predict(PLAIN))
