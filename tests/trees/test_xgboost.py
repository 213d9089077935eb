import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier, XGBRanker, XGBRegressor, XGBRFClassifier, XGBRFRegressor

import onnxctx
from agreement import assert_exact, assert_same, run
from onnxctx_adapters.versions import at_least
from trees.edges import ANYTHING, GAPS, OLDER, WOODS, around, categorical, classes, matrix, table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SMALL = {"n_estimators": 5, "max_depth": 3, "n_jobs": 1, "random_state": 0}


def on_edges(model, X, specials=GAPS):
    booster = model if isinstance(model, xgboost.Booster) else model.get_booster()
    boosting = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    trees = boosting.get("gbtree", boosting)["model"].get("trees", [])
    columns, thresholds = ([v for tree in trees for v in tree[name]] for name in ("split_indices", "split_conditions"))
    return around(X, columns, np.array(thresholds, np.float32), specials)


@pytest.mark.parametrize(("dtype", "options"), [("f8", {}), ("f4", {}), ("f8", OLDER)])
@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("missing", [np.nan, 0.0, 3.0])
def test_every_threshold_and_gap_bit_for_bit(missing, gaps, dtype, options):
    X, y = matrix(dtype, gaps=gaps)
    model = XGBRegressor(missing=missing, **SMALL).fit(X, y)
    test = on_edges(model, X, (*ANYTHING, 3.0, 3.00000001))
    got = run(onnxctx.to_onnx(model, X[:5], verify=False, **options), test)["predict"]
    np.testing.assert_array_equal(got, model.predict(test), strict=True)


REGRESSORS = [
    *({"objective": f"reg:{name}"} for name in ("squaredlogerror", "logistic", "pseudohubererror", "absoluteerror")),
    *({"objective": name} for name in ("reg:gamma", "reg:tweedie", "count:poisson", "survival:cox")),
    *({"objective": name} for name in ("binary:logitraw", "binary:logistic")),
    {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.5, 0.9]},
    {"objective": "reg:logistic", "base_score": 1e-8},
    {"booster": "dart", "rate_drop": 0.5},
    {"booster": "gblinear", "max_depth": None},
    {"booster": "gblinear", "max_depth": None, "missing": 3.0, "objective": "count:poisson"},
    {"tree_method": "exact", "gamma": 0.2, "max_depth": 6},
    {"tree_method": "approx", "grow_policy": "lossguide", "max_leaves": 6, "max_depth": 0},
    {"num_parallel_tree": 3, "subsample": 0.5},
    {"gamma": 1e9},
]


@pytest.mark.parametrize("settings", REGRESSORS, ids=str)
def test_regressors(settings):
    X, y = matrix(gaps=True)
    model = XGBRegressor(**SMALL | settings).fit(X, 1 / (1 + np.exp(-y)))
    assert_exact(model, X[:5], on_edges(model, X))


@pytest.mark.parametrize(
    ("count", "settings"),
    [
        (2, {}),
        (2, {"objective": "binary:logitraw"}),
        (2, {"objective": "binary:hinge"}),
        (2, {"objective": "multi:softmax", "num_class": 2}),
        (2, {"objective": "multi:softprob", "num_class": 2}),
        (3, {}),
        (3, {"objective": "multi:softmax"}),
        (3, {"multi_strategy": "multi_output_tree"}),
        (3, {"booster": "dart", "rate_drop": 0.5}),
        (3, {"booster": "gblinear", "max_depth": None}),
        (3, {"num_parallel_tree": 2, "subsample": 0.5}),
    ],
    ids=str,
)
def test_classifiers(count, settings):
    X, y = matrix(gaps=True)
    model = XGBClassifier(**SMALL | settings).fit(X, classes(y, count))
    assert_exact(model, X[:5], on_edges(model, X))


@pytest.mark.parametrize("strategy", ["one_output_per_tree", "multi_output_tree"])
@pytest.mark.parametrize("kind", [XGBRegressor, XGBClassifier])
def test_several_targets(kind, strategy):
    X, y = matrix(gaps=True)
    model = kind(multi_strategy=strategy, **SMALL).fit(X, np.stack([y > 0, y > 1, X[:, 3] > 2], axis=1).astype(int))
    assert_exact(model, X[:5], on_edges(model, X))


@pytest.mark.parametrize("kind", [XGBRFRegressor, XGBRFClassifier])
def test_random_forests(kind):
    X, y = matrix()
    model = kind(**SMALL).fit(X, classes(y, 3))
    assert_exact(model, X[:5], on_edges(model, X))


@pytest.mark.parametrize("objective", ["rank:ndcg", "rank:map", "rank:pairwise"])
def test_rankers_ignore_the_query_column(objective):
    X, y = table()
    X = X[["width", "count"]].assign(qid=np.arange(240) // 60)
    assert_exact(XGBRanker(objective=objective, **SMALL).fit(X, classes(y)), X[:5], X + 1)


def test_only_the_estimator_stops_at_the_best_iteration():
    X, y = matrix()
    model = XGBRegressor(n_estimators=40, learning_rate=0.9, early_stopping_rounds=5, n_jobs=1)
    booster = model.fit(X, y, eval_set=[matrix(seed=1)], verbose=False).get_booster()
    assert model.best_iteration + 1 < booster.num_boosted_rounds()
    test = on_edges(model, X)
    assert_exact(model, X[:5], test)
    assert_same(run(onnxctx.to_onnx(booster, X[:5]), test)["predict"], booster.predict(xgboost.DMatrix(test)))


def test_a_bare_booster_for_survival_times():
    X, y = table()
    X, test = categorical(X), categorical(table(seed=1)[0])
    data = xgboost.DMatrix(X, label_lower_bound=np.exp(y), label_upper_bound=np.exp(y + 1), enable_categorical=True)
    booster = xgboost.train({"objective": "survival:aft", "nthread": 1}, data, 4)
    want = booster.predict(xgboost.DMatrix(test, enable_categorical=True))
    assert_same(run(onnxctx.to_onnx(booster, X[:5]), test)["predict"], want)


@pytest.mark.parametrize("options", [{}, OLDER])
@pytest.mark.parametrize("one_hot_up_to", [1, 100])
def test_categories_are_matched_by_value(one_hot_up_to, options):
    X, y = table()
    X.loc[::9, "wood"] = None
    model = XGBClassifier(enable_categorical=True, max_cat_to_onehot=one_hot_up_to, **SMALL)
    model.fit(categorical(X), classes(y, 3))
    test = categorical(table(seed=1)[0].replace({"wood": {"birch": None}, "grade": {15: 25}}))
    test["wood"] = test["wood"].cat.reorder_categories(test["wood"].cat.categories[::-1])
    exported = assert_exact(model, test[:3], test, **options)
    for unknown in ("alder", "zebrano"):
        with pytest.raises(onnxctx.InputError, match="unknown category in column 'wood'"):
            onnxctx.load(exported).predict(test.assign(wood=unknown))


def test_categories_by_code():
    X, y = matrix(gaps=True)
    model = XGBRegressor(enable_categorical=True, feature_types=list("qqqc"), **SMALL).fit(X, y)
    test = on_edges(model, X)
    test[:, 3] = np.resize([*range(6), -1, -0.5, 0.5, 1.9, 1.99999999, 7, 1e12, np.nan, -0.0], len(test))
    assert_exact(model, X[:5], test)


def test_categories_outside_ascii_come_from_the_sample():
    names = np.array(["chêne", "frêne", "hêtre", "if", "mélèze"], dtype=object)
    codes = np.arange(200) % 5
    X = pd.DataFrame({"wood": pd.Categorical(names[codes])})
    model = XGBRegressor(enable_categorical=True, **SMALL).fit(X, codes**2 % 7)
    assert_exact(model, X[:2], X)
    fewer = pd.DataFrame({"wood": pd.Categorical(names[1:])})
    if at_least(xgboost, 3, 4):
        assert_exact(model, fewer, X)
    else:
        with pytest.raises(onnxctx.InputError, match="very same ones"):
            onnxctx.to_onnx(model, fewer, verify=False)


def test_polars_categories():
    names = ["mélèze", *WOODS]
    X = pl.DataFrame({"wood": pl.Series(names * 20, dtype=pl.Enum(names)), "width": np.arange(180.0)})
    model = XGBRegressor(enable_categorical=True, **SMALL).fit(X, np.arange(180) % 9 % 4)
    assert_exact(model, X[:2], X)


@pytest.mark.parametrize("settings", [{}, {"missing": 0.0}, {"booster": "gblinear", "max_depth": None}], ids=str)
def test_what_a_sparse_matrix_leaves_out_is_missing(settings):
    X, y = matrix(gaps=True)
    model = XGBRegressor(**SMALL | settings).fit(scipy.sparse.csr_matrix(X), y)
    assert_exact(
        model, scipy.sparse.csr_matrix(X[:5]), scipy.sparse.csr_matrix(on_edges(model, X, (0.0, 1e-60, np.nan)))
    )


@pytest.mark.parametrize("missing", [np.nan, 0.0, 1.0])
@pytest.mark.parametrize("sparse_threshold", [0, 1])
def test_after_one_hot_encoding(sparse_threshold, missing):
    X, y = table()
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["wood", "grade"]),
        (StandardScaler(), ["width"]),
        remainder="passthrough",
        sparse_threshold=sparse_threshold,
    )
    model = make_pipeline(columns, XGBRegressor(missing=missing, **SMALL)).fit(X, y)
    assert_exact(model, X[:5], table(seed=1)[0].replace({"wood": {"oak": "alder"}}))


def test_after_text():
    rng = np.random.default_rng(0)
    texts = np.array([" ".join(rng.choice(WOODS, rng.integers(0, 5))) for _ in range(200)], dtype=object)
    model = make_pipeline(TfidfVectorizer(), XGBClassifier(**SMALL))
    assert_exact(model.fit(texts[:150], ["oak" in t or "ash" in t for t in texts[:150]]), texts[:9], texts[150:])


@pytest.mark.parametrize("count", [2, 3])
def test_probabilities_keep_their_bits_for_a_float64_meta_estimator(count):
    X, y = matrix()
    model = XGBClassifier(**SMALL).fit(X, classes(y, count))
    # C's expf is itself a bit off for about one value in a thousand.
    assert (run(onnxctx.to_onnx(model, X[:5]), X)["predict_proba"] == model.predict_proba(X)).mean() > 0.98


def towards_the_truth(truth, guess):
    slope = guess - (truth if guess.ndim == 1 else np.eye(guess.shape[1])[truth.astype(int)])
    return slope, np.ones_like(guess)


@pytest.mark.parametrize(("kind", "count"), [(XGBRegressor, 3), (XGBClassifier, 2), (XGBClassifier, 3)])
def test_a_custom_objective(kind, count):
    X, y = matrix()
    model = kind(objective=towards_the_truth, **SMALL).fit(X, classes(y, count))
    assert_exact(model, X[:5], on_edges(model, X))


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_matrix])
@pytest.mark.parametrize("value", [np.inf, -np.inf, 1e300])
def test_a_row_that_no_dmatrix_takes_fails_the_run(value, form):
    X, y = matrix()
    rows = X[:3].copy()
    rows[1, 2] = value
    booster, linear = XGBRegressor(**SMALL).fit(X, y).get_booster(), XGBRegressor(booster="gblinear").fit(X, y)
    for model, predict in ((booster, lambda rows: booster.predict(xgboost.DMatrix(rows))), (linear, linear.predict)):
        with pytest.raises(ValueError, match="inf"):
            predict(form(rows))
        with pytest.raises(Exception, match="takes no infinity"):
            run(onnxctx.to_onnx(model, form(X[:5])), rows)


def without_category_names(model):
    """The model as XGBoost saved it before 3.1."""
    saved, old = json.loads(model.get_booster().save_raw("json")), XGBRegressor(n_jobs=1)
    del saved["learner"]["gradient_booster"]["model"]["cats"]
    old.load_model(bytearray(json.dumps(saved).encode()))
    return old


def test_a_file_without_category_names_needs_the_dtype_from_fitting():
    X = pd.DataFrame({"wood": pd.Categorical(["ash", "elm", "oak"] * 30)})
    old = without_category_names(XGBRegressor(enable_categorical=True, **SMALL).fit(X, X["wood"] == "oak"))
    assert_exact(old, X[1:3], X)
    with pytest.raises(onnxctx.InputError, match="at least 3, and the sample's dtype lists 2"):
        onnxctx.to_onnx(old, pd.DataFrame({"wood": pd.Categorical(["elm", "oak"])}), verify=False)


def test_numbered_columns_in_another_order_are_refused():
    X, y = matrix()
    X = pd.DataFrame(X)
    with pytest.raises(onnxctx.InputError, match="in that order"):
        onnxctx.to_onnx(XGBRegressor(**SMALL).fit(X, y), X.iloc[:, ::-1], verify=False)


def test_a_sample_unlike_the_training_data():
    X, y = table()
    X = categorical(X)
    model = XGBRegressor(enable_categorical=True, **SMALL).fit(X, y)
    for sample, message in (
        (X.iloc[:, ::-1], "in that order"),
        (X.iloc[:, :3], "fitted on 4 columns"),
        (X.astype({"grade": int}), "'grade' was a category"),
    ):
        with pytest.raises(onnxctx.InputError, match=message):
            onnxctx.to_onnx(model, sample, verify=False)
