import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from catboost import CatBoost, CatBoostClassifier, CatBoostRanker, CatBoostRegressor, sum_models
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction import DictVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import onnxctx
from agreement import assert_exact, assert_same, operators
from onnxctx_adapters.catboost import statistics
from onnxctx_adapters.catboost.dump import as_json, hashes_of
from trees.edges import ANYTHING, OLDER, around, categorical, classes, matrix, table

SMALL = {"iterations": 6, "depth": 3, "thread_count": 1, "silent": True, "allow_writing_files": False}
TEXT = {**SMALL, "iterations": 25, "depth": 4, "cat_features": ["wood", "grade"], "max_ctr_complexity": 4}


def on_edges(model, X):
    borders = model.get_borders()
    pairs = [(column, border) for column, own in borders.items() for border in own]
    return around(X, *zip(*pairs, strict=True), ANYTHING)


def unseen():
    return table(seed=1)[0].replace({"wood": {"oak": "alder"}, "grade": {15: 16}})


@pytest.mark.parametrize(("dtype", "options"), [("f8", {}), ("f4", OLDER)])
@pytest.mark.parametrize(("gaps", "nan_mode"), [(False, "Max"), (True, "Min"), (True, "Max")])
@pytest.mark.parametrize("grow_policy", ["SymmetricTree", "Depthwise", "Lossguide"])
def test_every_border_and_gap(grow_policy, gaps, nan_mode, dtype, options):
    X, y = matrix(dtype, gaps=gaps)
    model = CatBoostRegressor(grow_policy=grow_policy, nan_mode=nan_mode, **SMALL).fit(X, y)
    assert_exact(model, X[:5], on_edges(model, X), single=False, verify=False, **options)


def positive(y):
    return np.exp(y / 4)


def two(y):
    return np.stack([y > 0, y > 1.5], axis=1).astype(int)


LOSSES = [
    (CatBoostRegressor, "Poisson", positive),
    (CatBoostRegressor, "Tweedie:variance_power=1.5", positive),
    (CatBoostRegressor, "RMSEWithUncertainty", positive),
    (CatBoostRegressor, "MultiQuantile:alpha=0.1,0.9", positive),
    (CatBoostRegressor, "MultiRMSE", two),
    (CatBoostClassifier, "Logloss", lambda y: y > 0),
    (CatBoostClassifier, "Logloss", lambda y: np.where(y > 0, "no", "yes")),
    (CatBoostClassifier, "CrossEntropy", lambda y: 1 / (1 + np.exp(-y))),
    (CatBoostClassifier, "MultiClass", classes),
    (CatBoostClassifier, "MultiClass", lambda y: np.array(["z", "x", "y"])[classes(y, 3)]),
    (CatBoostClassifier, "MultiClassOneVsAll", lambda y: classes(y, 3) * 10),
    (CatBoostClassifier, "MultiLogloss", two),
]


@pytest.mark.parametrize(("kind", "loss", "target"), LOSSES)
def test_losses(kind, loss, target):
    X, y = matrix(gaps=True)
    model = kind(loss_function=loss, **SMALL).fit(X, target(y))
    assert_exact(model, X[:5], on_edges(model, X))


@pytest.mark.parametrize(("count", "scale"), [(2, 1), (2, 30), (3, 30)])
def test_a_threshold_a_scale_and_a_bias(count, scale):
    X, y = matrix()
    model = CatBoostClassifier(**SMALL).fit(X, classes(y, count))
    model.set_scale_and_bias(scale, [0.1] if count == 2 else [0.1, 0.2, -0.3])
    if count == 2:
        model.set_probability_threshold(0.7)
    assert_exact(model, X[:5], on_edges(model, X))


def test_classes_that_training_never_met():
    X, y = matrix()
    model = CatBoostClassifier(loss_function="MultiClass", classes_count=6, **SMALL).fit(X, classes(y, 3) * 2)
    assert_exact(model, X[:5], on_edges(model, X))


def test_rankers_sums_and_the_bare_class():
    X, y = matrix()
    ranker = CatBoostRanker(**SMALL).fit(X, classes(y, 4), group_id=np.arange(240) // 20)
    bare = CatBoost({**SMALL, "loss_function": "Logloss"}).fit(X, y > 0)
    parts = [CatBoostRegressor(**SMALL | {"depth": depth}).fit(X, y) for depth in (0, 1, 4)]
    for model in (ranker, bare, sum_models(parts, [0.2, 0.3, 0.5])):
        assert_exact(model, X[:5], on_edges(model, X), methods=["predict"])
    assert_exact(parts[0], X[:5], X[5:])
    assert_exact(parts[2], scipy.sparse.csr_matrix(X[:5]), scipy.sparse.csr_matrix(X + 0.1 * (X != 0)))


STATISTICS = ["Borders:TargetBorderCount=3", "Buckets:TargetBorderCount=2", "BinarizedTargetMeanValue", "Counter"]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"one_hot_max_size": 5, "nan_mode": "Max"},
        {"one_hot_max_size": 10},
        {"grow_policy": "Depthwise", "one_hot_max_size": 5},
        {"ctr_leaf_count_limit": 5},
        *({"simple_ctr": [kind], "combinations_ctr": [kind]} for kind in STATISTICS),
    ],
    ids=str,
)
def test_categories(settings):
    X, y = table()
    assert_exact(CatBoostRegressor(**TEXT | settings).fit(X, y), X, unseen(), verify=False)


@pytest.mark.parametrize("options", [{}, OLDER])
def test_combinations_of_every_kind(options):
    X, y = table(600)
    X["oiled"] = X["count"] % 2 == 0
    settings = {"cat_features": ["wood", "grade", "oiled"], "iterations": 40, "nan_mode": "Max", "model_size_reg": 0}
    model = CatBoostClassifier(**TEXT | settings).fit(X, classes(y + (X["oiled"] ^ (X["wood"] < "f")), 3))
    statistics = as_json(model)["features_info"]["ctrs"]
    kinds = {element["combination_element"] for statistic in statistics for element in statistic["elements"]}
    assert kinds == {"cat_feature_value", "float_feature", "cat_feature_exact_value"}
    assert_exact(model, X, unseen().assign(oiled=np.arange(240) % 3 == 0), **options)


@pytest.mark.parametrize("settings", [{}, {"one_hot_max_size": 10}, {"ctr_leaf_count_limit": 50}], ids=str)
def test_a_learned_category_is_never_taken_for_unseen(settings):
    X, y = table()
    model = CatBoostRegressor(**TEXT | settings).fit(X, y + 5 * (X["wood"] == "oak"))
    with pytest.raises(onnxctx.InputError, match=r"column 'wood'.*fuller sample"):
        onnxctx.to_onnx(model, X[X["wood"] != "oak"], verify=False)
    # A category dtype names them all, whatever the rows hold.
    assert_exact(model, categorical(X)[:2], categorical(unseen()))


def test_ignored_columns_and_training_continued_on_other_categories():
    X, y = table()
    X.insert(0, "ignored", y)
    settings = TEXT | {"ignored_features": ["ignored"]}
    first = CatBoostRegressor(**settings).fit(X[X["wood"] != "oak"], y[X["wood"] != "oak"])
    model = CatBoostRegressor(**settings).fit(X, y, init_model=first)
    assert_exact(model, X, unseen().assign(ignored=0.0)[X.columns])
    with pytest.raises(onnxctx.InputError, match="fuller sample"):
        onnxctx.to_onnx(model, X[X["wood"] != "oak"], verify=False)


def test_a_column_met_only_in_large_combinations_is_checked_too(monkeypatch):
    monkeypatch.setattr(statistics, "_MOST_LISTED", 8)
    choices = [np.array([0, 1000, 2000]), np.arange(0, 500, 100), np.arange(4)]
    assert statistics._are_all_sums(np.array([2403, 0, 1102]), choices)
    assert not statistics._are_all_sums(np.array([2403, 1104]), choices)
    monkeypatch.setattr(statistics, "_MOST_LOOK_UPS", 8)
    with pytest.raises(onnxctx.UnsupportedError, match="max_ctr_complexity=1"):
        statistics._are_all_sums(np.array([2403, 0, 1102]), choices)


def test_columns_are_found_by_name():
    X, y = table()
    model = CatBoostRegressor(**TEXT).fit(X, y)
    order = ["count", "grade", "width", "wood"]
    assert_exact(model, X[order], unseen()[order])


def test_an_object_array():
    X, y = table()
    model = CatBoostRegressor(**TEXT | {"cat_features": [1, 3]}).fit(X.to_numpy(), y)
    assert_exact(model, X.to_numpy(), unseen().to_numpy())


def test_names_that_an_earlier_step_writes():
    X, y = table()
    X.loc[::5, "wood"], test = np.nan, unseen()
    test.loc[::4, "wood"] = np.nan
    fill = make_column_transformer(
        (SimpleImputer(strategy="constant", fill_value="other"), ["wood"]),
        remainder="passthrough",
        verbose_feature_names_out=False,
    )
    model = make_pipeline(fill.set_output(transform="pandas"), CatBoostRegressor(**TEXT)).fit(X, y + X["wood"].isna())
    assert "TreeEnsemble" in operators(assert_exact(model, X, test))


def test_names_that_spell_a_gap_or_share_a_hash():
    names = np.array(["n196089", "n272159", "nan", "None", "", "mélèze"], dtype=object)
    assert len(set(hashes_of(list(names)))) == len(names) - 1
    X = pd.DataFrame({"name": np.resize(names, 120)})
    model = CatBoostRegressor(cat_features=["name"], **SMALL).fit(X, np.resize([9, 9, 1, 5, 3, 7], 120))
    assert_exact(model, X, pd.DataFrame({"name": [*names, "new"]}))


class Squares:
    def calc_ders_range(self, guesses, truths, weights):
        return [(truths[row] - guesses[row], -1) for row in range(len(truths))]  # numba compiles it, if installed

    def calc_ders_multi(self, guesses, truth, weight):
        return [(truth == place) - guess for place, guess in enumerate(guesses)], (-np.eye(len(guesses))).tolist()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("kind", "metric", "count"),
    [(CatBoostRegressor, "RMSE", 3), (CatBoostClassifier, "Logloss", 2), (CatBoostClassifier, "MultiClass", 3)],
)
def test_a_custom_objective(kind, metric, count):
    X, y = matrix()
    model = kind(loss_function=Squares(), eval_metric=metric, **SMALL).fit(X, classes(y, count))
    assert_exact(model, X[:5], on_edges(model, X))


@pytest.mark.parametrize("loss", ["Logloss", "MultiClass", "MultiClassOneVsAll"])
def test_a_sum_of_models_from_its_file(loss, tmp_path):
    X, y = matrix()
    labels = classes(y, 2 if loss == "Logloss" else 3)
    parts = [CatBoostClassifier(loss_function=loss, random_seed=seed, **SMALL).fit(X, labels) for seed in (0, 1)]
    sum_models(parts, weights=[0.3, 0.7]).save_model(path := str(tmp_path / "m.cbm"))
    for kind in (CatBoost, CatBoostClassifier):
        assert_exact(kind().load_model(path), X[:5], on_edges(parts[0], X))


def test_numbered_columns_are_found_by_name():
    X, y = matrix()
    X = pd.DataFrame(X)
    assert_exact(CatBoostRegressor(**SMALL).fit(X, y), X.iloc[:5, ::-1], X)


@pytest.mark.parametrize("column", ["wood", "grade"])
def test_a_missing_category_fails_the_run(column):
    X, y = table()
    X = X.astype({"grade": "Int64"}).astype({"grade": "category"})
    model = CatBoostRegressor(**TEXT).fit(X, y)
    exported, rows = onnxctx.load(onnxctx.to_onnx(model, X)), X[:3].copy()
    rows.loc[1, column] = None
    with pytest.raises(Exception, match=r"cat_features must be|NaN|NoneType"):
        model.predict(rows)
    with pytest.raises(onnxctx.InputError, match=column):
        exported.predict(rows)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"text_features": ["wood"]}, r"text features \['wood'\]"),
        ({"embedding_features": ["wood"]}, r"embedding features \['wood'\]"),
    ],
)
def test_refusals(settings, message):
    X, y = table()
    if "text_features" in settings:
        X["wood"] += " plank " + X["wood"][::-1].to_numpy()
    else:
        X["wood"] = list(np.stack([y, -y], axis=1)) if "embedding_features" in settings else 0
    with pytest.raises(onnxctx.UnsupportedError, match=message):
        onnxctx.to_onnx(CatBoostRegressor(**SMALL | settings).fit(X, y), X, verify=False)


def test_a_sample_that_catboost_would_reject():
    X, y = table()
    model = CatBoostRegressor(**TEXT).fit(X, y)
    for sample, message in ((X.astype({"grade": float}), "holds floats"), (X.replace({"oak": None}), "allows no gaps")):
        with pytest.raises(onnxctx.InputError, match=message):
            onnxctx.to_onnx(model, sample, verify=False)


def test_an_unfitted_model():
    with pytest.raises(onnxctx.InputError, match="not fitted"):
        onnxctx.to_onnx(CatBoostRegressor(), matrix()[0])


def test_categories_from_a_list_of_dicts():
    numbers = np.random.default_rng(0).integers(0, 6, (200, 2))
    rows = [{"shop": shop, "size": size} for shop, size in numbers.tolist()]
    model = make_pipeline(DictVectorizer(dtype=np.int64, sparse=False), CatBoostRegressor(cat_features=[0], **SMALL))
    model.fit(rows[:150], numbers[:150, 0] % 2 + numbers[:150, 1])
    test = [*rows[150:], {"shop": 9, "size": 2}, {"size": 1}]
    assert_same(onnxctx.load(onnxctx.to_onnx(model, rows[:150])).predict(test), model.predict(test))
