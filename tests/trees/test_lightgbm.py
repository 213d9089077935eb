import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMClassifier, LGBMRanker, LGBMRegressor
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import onnxctx
from agreement import assert_exact, run
from trees.edges import ANYTHING, GAPS, OLDER, around, categorical, classes, matrix, table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
POLARS = pytest.param(
    pl.DataFrame, marks=pytest.mark.skipif(lightgbm.__version__ < "4.7", reason="it rejects the names")
)
SMALL = {
    "n_estimators": 5,
    "num_leaves": 8,
    "min_child_samples": 5,
    "min_data_per_group": 5,
    "n_jobs": 1,
    "verbose": -1,
}


def on_edges(model, X, specials=ANYTHING):
    splits = getattr(model, "booster_", model).trees_to_dataframe().query("decision_type == '<='")
    return around(
        X, [int(name.removeprefix("Column_")) for name in splits["split_feature"]], splits["threshold"], specials
    )


@pytest.mark.parametrize(("dtype", "options"), [("f8", {}), ("f4", {}), ("f8", OLDER)])
@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("settings", [{}, {"zero_as_missing": True}, {"use_missing": False}], ids=str)
def test_every_threshold_and_gap(settings, gaps, dtype, options):
    X, y = matrix(dtype, gaps=gaps)
    model = LGBMRegressor(**SMALL, **settings).fit(X, y)
    assert_exact(model, X[:5], on_edges(model, X), single=False, verify=False, **options)


REGRESSORS = [
    *({"objective": name} for name in ("l1", "huber", "fair", "quantile", "mape", "poisson", "gamma", "tweedie")),
    {"objective": "cross_entropy"},
    {"objective": "cross_entropy_lambda"},
    {"reg_sqrt": True},
    {"objective": "quantile", "reg_sqrt": True},
    {"objective": "poisson", "reg_sqrt": True},
    {"boosting_type": "dart", "drop_rate": 0.5, "skip_drop": 0},
    {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1},
    {"num_leaves": 2},
    {"min_child_samples": 500},
    {"linear_tree": True},
    {"linear_tree": True, "n_estimators": 1},
]


@pytest.mark.parametrize("settings", REGRESSORS, ids=str)
def test_regressors(settings):
    X, y = matrix(gaps=True)
    model = LGBMRegressor(**SMALL | settings).fit(X, 1 / (1 + np.exp(-y)))
    assert_exact(model, X[:5], on_edges(model, X, GAPS))


@pytest.mark.parametrize(
    ("count", "settings"),
    [
        (2, {}),
        (2, {"sigmoid": 2.5}),
        (2, {"sigmoid": 1 / 3}),
        (2, {"objective": "multiclass", "num_class": 2}),
        (2, {"objective": "cross_entropy"}),
        (2, {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1}),
        (3, {}),
        (3, {"objective": "multiclassova", "sigmoid": 0.7}),
        (3, {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1}),
        (3, {"linear_tree": True}),
    ],
    ids=str,
)
def test_classifiers(count, settings):
    X, y = matrix(gaps=True)
    model = LGBMClassifier(**SMALL | settings).fit(X, np.array(["x", "y", "z"])[classes(y, count)])
    assert_exact(model, X[:5], on_edges(model, X, GAPS))


@pytest.mark.parametrize("objective", ["lambdarank", "rank_xendcg"])
def test_rankers(objective):
    X, y = matrix()
    model = LGBMRanker(objective=objective, **SMALL).fit(X, classes(y, 4), group=[60] * 4)
    assert_exact(model, X[:5], on_edges(model, X))


def test_a_bare_booster_stops_at_its_best_iteration():
    (X, y), (held, truth) = matrix(), matrix(seed=1)
    booster = lightgbm.train(
        {"learning_rate": 0.9, "verbose": -1, "num_threads": 1, "early_stopping_round": 5, "min_data": 2},
        lightgbm.Dataset(X, y),
        valid_sets=[lightgbm.Dataset(held, truth)],
        keep_training_booster=True,
    )
    assert booster.best_iteration < booster.current_iteration()
    assert_exact(booster, X[:5], on_edges(booster, X))


def test_a_booster_that_is_still_training_keeps_every_digit_of_its_slope():
    X, y = matrix()
    settings = {"objective": "binary", "sigmoid": 1 / 3, "verbose": -1, "num_threads": 1}
    booster = lightgbm.train(settings, lightgbm.Dataset(X, classes(y)), 5, keep_training_booster=True)
    assert_exact(booster, X[:5], on_edges(booster, X))


def test_training_continued_with_other_settings():
    X, y = matrix(gaps=True)
    first = LGBMRegressor(**SMALL, zero_as_missing=True).fit(X, y)
    model = LGBMRegressor(**SMALL).fit(X, y, init_model=first.booster_, categorical_feature=[3])
    assert_exact(model, X[:5], on_edges(model, X))


def test_categories_by_code():
    X, y = matrix(gaps=True)
    X[:, 3] *= 20
    model = LGBMRegressor(**SMALL).fit(X, y, categorical_feature=[3])
    test = on_edges(model, X)
    test[:, 3] = np.resize([*range(0, 120, 20), -1, -0.5, 0.5, 20.9, 19.9, 7, 1e12, np.nan, np.inf, -np.inf], len(test))
    assert_exact(model, X[:5], test)


@pytest.mark.parametrize("options", [{}, OLDER])
@pytest.mark.parametrize("form", ["estimator", "booster", "reloaded"])
def test_pandas_categories(form, options):
    X, y = table()
    X.loc[::9, "wood"] = None
    X = categorical(X).assign(size=pd.Categorical.from_codes(classes(y, 3), ["S", "M", "L"], ordered=True))
    model = LGBMClassifier(**SMALL).fit(X, classes(y + X["count"] % 3, 3))
    model = {"estimator": model, "booster": model.booster_}.get(form) or lightgbm.Booster(
        model_str=model.booster_.model_to_string()
    )
    test = table(seed=1)[0].replace({"wood": {"oak": "alder", "elm": None}, "grade": {15: 16}})
    test = categorical(test).assign(size=pd.Categorical(np.resize(["L", "XL", "S", None, "M"], len(test))))
    assert_exact(model, test[:3], test, **options)


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, POLARS])
def test_integers_are_rounded_as_each_container_rounds_them(container):
    X = 1_700_000_000 + np.random.default_rng(0).integers(0, 2000, (240, 1))
    model = LGBMRegressor(**SMALL).fit(X.astype(float), X[:, 0] // 100 % 3)
    assert_exact(model, container(X[:5]), container(X + 1))


@pytest.mark.parametrize("container", [scipy.sparse.csr_matrix, POLARS])
@pytest.mark.parametrize("settings", [{}, {"zero_as_missing": True}], ids=str)
def test_values_near_zero_in_other_containers(container, settings):
    X, y = matrix(gaps=True)
    model = LGBMRegressor(**SMALL, **settings).fit(X, y)
    assert_exact(model, container(X[:5]), container(on_edges(model, X)))


@pytest.mark.parametrize("settings", [{}, {"zero_as_missing": True}, {"linear_tree": True}], ids=str)
def test_after_one_hot_encoding(settings):
    X, y = table()
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["wood", "grade"]), remainder=StandardScaler(), sparse_threshold=1
    )
    model = make_pipeline(columns, LGBMRegressor(**SMALL, **settings)).fit(X, y)
    assert_exact(model, X[:5], table(seed=1)[0].replace({"wood": {"oak": "alder"}}))


def towards_the_truth(truth, guess):
    slope = guess - (truth if guess.ndim == 1 else np.eye(guess.shape[1])[truth.astype(int)])
    return slope, np.ones_like(guess)


@pytest.mark.parametrize(("kind", "count"), [(LGBMRegressor, 3), (LGBMClassifier, 2), (LGBMClassifier, 3)])
def test_a_custom_objective_gives_the_scores(kind, count):
    X, y = matrix()
    model, test = kind(objective=towards_the_truth, **SMALL).fit(X, classes(y, count)), matrix(seed=1)[0]
    for estimator in (model, model.booster_):
        for method, got in run(onnxctx.to_onnx(estimator, X[:5]), test).items():
            np.testing.assert_allclose(got, getattr(estimator, method)(test), rtol=1e-12, strict=True)


def test_stopping_early_for_each_row_is_refused():
    X, y = matrix()
    with pytest.raises(onnxctx.UnsupportedError, match="pred_early_stop"):
        onnxctx.to_onnx(LGBMClassifier(pred_early_stop=True, **SMALL).fit(X, classes(y)), X, verify=False)


@pytest.mark.parametrize("names", [["a", "b", "c", "d"], ["a 1", "b 1", "c 1", "d 1"], [0, 1, 2, 3]], ids=str)
def test_fitted_columns_in_another_order_are_refused(names):
    X, y = matrix()
    X = pd.DataFrame(X, columns=names)
    model = LGBMRegressor(**SMALL).fit(X, y)
    for estimator in (model, model.booster_):
        with pytest.raises(onnxctx.InputError, match="in that order"):
            onnxctx.to_onnx(estimator, X.iloc[:, [1, 0, 2, 3]], verify=False)
    renamed = X.set_axis(list("wxyz"), axis=1)
    assert_exact(model, renamed[:5], renamed)


def test_a_sample_unlike_the_training_data():
    X, y = table()
    model = LGBMRegressor(**SMALL).fit(categorical(X), y)
    for sample, message in (
        (X, "'wood' was a category"),
        (categorical(X).astype({"count": "category"}), "2 columns of dtype category"),
        (categorical(X).iloc[:, :3], "fitted on 4 columns"),
    ):
        with pytest.raises(onnxctx.InputError, match=message):
            onnxctx.to_onnx(model, sample, verify=False)
    with pytest.raises(onnxctx.InputError, match="not fitted"):
        onnxctx.to_onnx(LGBMRegressor(), X)


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False).filter(lambda v: abs(v) > 1e-35), min_size=8, max_size=8)
)
def test_leaves_are_read_to_the_last_bit(values):
    X, y = matrix()
    booster = LGBMRegressor(**SMALL | {"n_estimators": 1}).fit(X, y).booster_
    for leaf, value in enumerate(values):
        booster.set_leaf_output(0, leaf, value)
    np.testing.assert_array_equal(run(onnxctx.to_onnx(booster, X[:2], verify=False), X)["predict"], booster.predict(X))
