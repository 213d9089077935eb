import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn import ensemble, tree
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import onnxctx
from agreement import assert_exact, operators
from trees.edges import ANYTHING, GAPS, OLDER, ZEROS, around, categorical, classes, matrix, table

FEW = {"n_estimators": 4, "random_state": 0}
ROUNDS = {"max_iter": 4, "min_samples_leaf": 5, "random_state": 0}


def splits_of(model):
    if hasattr(model, "_predictors"):
        nodes = np.concatenate([predictor.nodes for stage in model._predictors for predictor in stage])
        return nodes["feature_idx"], nodes["num_threshold"]
    members = [model] if hasattr(model, "tree_") else np.array(model.estimators_, dtype=object).ravel()
    if not isinstance(members[0], tree.BaseDecisionTree):
        members = list(model.estimators_)
    return [np.concatenate([getattr(member.tree_, name) for member in members]) for name in ("feature", "threshold")]


def target_for(model, y, count=3):
    return np.array(["low", "mid", "top"])[classes(y, count)] if is_classifier(model) else y


WITH_GAPS = [
    tree.DecisionTreeRegressor(random_state=0),
    tree.DecisionTreeClassifier(max_depth=1),
    tree.DecisionTreeClassifier(min_samples_leaf=4, class_weight="balanced", random_state=0),
    tree.ExtraTreeRegressor(max_leaf_nodes=30, random_state=0),
    ensemble.RandomForestClassifier(**FEW),
    ensemble.RandomForestClassifier(min_samples_leaf=3, **FEW),
    ensemble.ExtraTreesRegressor(max_depth=5, **FEW),
    ensemble.BaggingClassifier(max_samples=6, **FEW),
    ensemble.IsolationForest(contamination=0.2, max_samples=40, **FEW),
    ensemble.RandomTreesEmbedding(max_depth=3, **FEW),
    ensemble.HistGradientBoostingClassifier(**ROUNDS),
    ensemble.HistGradientBoostingRegressor(**ROUNDS),
]


@pytest.mark.parametrize(("dtype", "gaps", "options"), [("f8", True, {}), ("f4", False, {}), ("f8", False, OLDER)])
@pytest.mark.parametrize("model", WITH_GAPS, ids=lambda model: type(model).__name__)
def test_every_threshold_and_gap(model, dtype, gaps, options):
    X, y = matrix(dtype, gaps=gaps)
    model = clone(model).fit(X, target_for(model, y))
    specials = ANYTHING if hasattr(model, "_predictors") else GAPS
    assert_exact(model, X[:5], around(X, *splits_of(model), specials), single=False, verify=False, **options)


def boosted(kind, **options):
    return kind(**(ROUNDS if "Hist" in kind.__name__ else FEW), **options)


OPTIONS = [
    *(
        (boosted(ensemble.GradientBoostingRegressor, loss=loss), 0)
        for loss in ("squared_error", "absolute_error", "huber", "quantile")
    ),
    (boosted(ensemble.GradientBoostingRegressor, init="zero"), 0),
    (boosted(ensemble.GradientBoostingRegressor, init=tree.DecisionTreeRegressor(max_depth=2)), 0),
    (boosted(ensemble.GradientBoostingClassifier), 2),
    (boosted(ensemble.GradientBoostingClassifier, loss="exponential"), 2),
    (boosted(ensemble.GradientBoostingClassifier, init=DummyClassifier(strategy="uniform")), 3),
    (boosted(ensemble.GradientBoostingClassifier, init=tree.DecisionTreeClassifier(max_depth=2)), 3),
    (boosted(ensemble.GradientBoostingClassifier, loss="exponential", init=tree.DecisionTreeClassifier()), 2),
    *(
        (boosted(ensemble.HistGradientBoostingRegressor, loss=loss, quantile=0.8), 0)
        for loss in ("absolute_error", "gamma", "poisson", "quantile")
    ),
    (boosted(ensemble.HistGradientBoostingClassifier), 2),
    (boosted(ensemble.AdaBoostClassifier), 2),
    (boosted(ensemble.AdaBoostClassifier, estimator=tree.DecisionTreeClassifier(max_depth=3)), 3),
    (boosted(ensemble.AdaBoostClassifier, estimator=tree.DecisionTreeClassifier()), 2),
    (boosted(ensemble.AdaBoostRegressor, loss="square"), 0),
    (boosted(ensemble.BaggingRegressor, max_features=3, bootstrap_features=True), 0),
    (boosted(ensemble.IsolationForest, max_features=2), 0),
    (boosted(ensemble.IsolationForest, max_samples=1), 0),
]


@pytest.mark.parametrize(("model", "count"), OPTIONS, ids=lambda item: type(item).__name__)
def test_losses_and_options(model, count):
    X, y = matrix()
    model.fit(X, target_for(model, y, count) if count else np.exp(y / 3))
    assert_exact(model, X[:5], around(X, *splits_of(model)), single=False)


@pytest.mark.parametrize(
    "model",
    [
        ensemble.AdaBoostClassifier(LogisticRegression(), **FEW),
        ensemble.AdaBoostRegressor(Ridge(), **FEW),
        ensemble.BaggingClassifier(LogisticRegression(), max_features=3, **FEW),
        ensemble.BaggingClassifier(RidgeClassifier(), **FEW),
        ensemble.BaggingClassifier(make_pipeline(StandardScaler(), RidgeClassifier()), **FEW),
        ensemble.BaggingClassifier(ensemble.RandomForestClassifier(2), max_samples=5, **FEW),
        ensemble.BaggingRegressor(make_pipeline(StandardScaler(), Ridge()), max_features=2, **FEW),
        ensemble.GradientBoostingRegressor(init=Ridge(), **FEW),
        make_pipeline(ensemble.RandomTreesEmbedding(**FEW), LogisticRegression()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_other_estimators_as_members(model):
    X, y = matrix()
    X[:, 1] /= 1000
    assert_exact(model.fit(X[:160], target_for(model, y)[:160]), X[:20], X[160:], single=hasattr(model, "init_"))


@pytest.mark.parametrize(
    "model",
    [
        tree.DecisionTreeClassifier(max_depth=4),
        tree.DecisionTreeRegressor(max_depth=4),
        ensemble.RandomForestClassifier(max_depth=4, **FEW),
        ensemble.ExtraTreesClassifier(**FEW),
        ensemble.RandomForestRegressor(**FEW),
    ],
    ids=lambda model: type(model).__name__,
)
def test_several_outputs(model):
    X, y = matrix(gaps=True)
    model.fit(X, np.stack([classes(y, 2) * 7, classes(y, 4), classes(-y, 3)], axis=1))
    assert_exact(model, X[:5], around(X, *splits_of(model), GAPS))


@pytest.mark.parametrize("options", [{}, OLDER])
@pytest.mark.parametrize(
    "model",
    [
        tree.DecisionTreeRegressor(),
        ensemble.RandomForestClassifier(**FEW),
        ensemble.HistGradientBoostingRegressor(max_iter=2),
        ensemble.AdaBoostClassifier(**FEW),
        ensemble.RandomTreesEmbedding(min_samples_split=500, **FEW),
    ],
    ids=lambda model: type(model).__name__,
)
def test_trees_of_one_leaf(model, options):
    X, _ = matrix()
    assert_exact(model.fit(X, np.full(len(X), 3)), X[:5], X[5:], **options)


def test_a_forest_in_which_only_some_trees_split():
    X, y = np.arange(6.0)[:, None], [0.1, 0.1, 0.1, 0.1, 0.1, 2.5]
    forest = ensemble.RandomForestRegressor(12, random_state=0).fit(X, y)
    assert len({member.tree_.node_count for member in forest}) > 1
    assert_exact(forest, X, X + 0.5)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
def test_a_scaler_ahead_of_the_tree(dtype):
    rng = np.random.default_rng(0)
    X = (2 * rng.integers(0, 40, size=(200, 2)) + 1000).astype(dtype)
    model = make_pipeline(StandardScaler(), tree.DecisionTreeRegressor()).fit(X, rng.normal(size=200))
    assert_exact(model, X[:5], X + 1, single=False)


def test_large_integers_are_rounded_once():
    X = 2**60 + 2**37 * np.arange(0, 40, 2)[:, None]
    model = tree.DecisionTreeRegressor().fit(X, np.arange(20.0))
    assert_exact(model, X, np.concatenate([X + 2**36 * k + d for k in range(4) for d in (-1, 0, 1)]))


def test_sparse_input():
    X, y = matrix()
    model = ensemble.RandomForestRegressor(**FEW).fit(scipy.sparse.csr_matrix(X), y)
    assert_exact(model, scipy.sparse.csr_matrix(X), scipy.sparse.csr_matrix(around(X, *splits_of(model), ZEROS)))


@pytest.mark.parametrize("options", [{}, OLDER])
@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("last", [ensemble.RandomForestClassifier(**FEW), ensemble.ExtraTreesRegressor(**FEW)])
def test_one_hot_columns_are_never_built(last, scaled, options):
    X, y = table()
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = make_column_transformer(
        (make_pipeline(encoder, StandardScaler()) if scaled else encoder, ["wood", "grade"]), remainder="passthrough"
    )
    model = make_pipeline(columns, last).fit(X, target_for(last, y))
    test = table(seed=1)[0].replace({"wood": {"oak": "alder"}, "grade": {15: 16}})
    exported = assert_exact(model, X[:5], test, **options)
    assert "Equal" not in operators(exported)
    assert all(tensor.dims[:2] != [9, 8] for tensor in exported.graph.initializer)


@pytest.mark.parametrize("options", [{}, OLDER])
@pytest.mark.parametrize("kind", [ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor])
def test_native_categories_in_a_data_frame(kind, options):
    X, y = table()
    X.loc[::9, "wood"] = None
    model = kind(**ROUNDS).fit(categorical(X), target_for(kind(), y))
    test = table(seed=1)[0].replace({"wood": {"oak": "alder", "elm": None}, "grade": {15: 16}})
    assert_exact(model, categorical(X)[:5], categorical(test), **options)


def test_none_and_nan_as_different_categories_are_refused():
    X, y = table()
    wood = X["wood"].to_numpy(dtype=object, copy=True)
    wood[::5], wood[1::5] = None, np.nan
    X["wood"] = pd.Series(wood, dtype=object)
    model = ensemble.HistGradientBoostingRegressor(categorical_features=["wood"], **ROUNDS).fit(X, y)
    with pytest.raises(onnxctx.UnsupportedError, match="None and NaN"):
        onnxctx.to_onnx(model, X, verify=False)


def test_native_categories_by_code():
    X, y = matrix(gaps=True)
    model = ensemble.HistGradientBoostingRegressor(categorical_features=[3], **ROUNDS).fit(X, y)
    test = matrix(gaps=True, seed=1)[0]
    test[::3, 3] = np.resize([-1, 3.9, 7, 1e9, -0.0], 80)
    assert_exact(model, X[:5], test)


def test_tied_shares_give_the_forests_own_label():
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame(rng.integers(0, 6, (150, 3))), rng.integers(0, 2, 150)
    forest = ensemble.RandomForestClassifier(6, random_state=0).fit(X, y)
    grid = pd.DataFrame(np.indices((6, 6, 6)).reshape(3, -1).T)
    assert (np.abs(forest.predict_proba(grid)[:, 0] - 0.5) < 1e-12).any()
    assert_exact(forest, X[:5], grid)


@pytest.mark.skipif("categorical_features" not in tree.DecisionTreeRegressor().get_params(), reason="new in 1.10")
@pytest.mark.parametrize(
    "make",
    [
        tree.DecisionTreeClassifier,
        tree.DecisionTreeRegressor,
        tree.ExtraTreeRegressor,
        ensemble.RandomForestClassifier,
        ensemble.ExtraTreesClassifier,
        ensemble.ExtraTreesRegressor,
        lambda **options: ensemble.BaggingRegressor(tree.DecisionTreeRegressor(**options)),
    ],
)
@pytest.mark.parametrize("named", [True, False])
def test_native_categories_in_trees_and_forests(make, named):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=400), rng.integers(0, 40, 400) * 3, rng.integers(0, 4, 400)])
    X[rng.random(X.shape) < 0.05] = np.nan
    X[-9:, 1] = 1
    y, model = np.nan_to_num(X[:, 1]) % 7 + (X[:, 0] > 0) > 3, make(categorical_features=[1, 2], random_state=0)
    if named and not isinstance(model, ensemble.BaggingRegressor):
        X = pd.DataFrame(X, columns=list("abc"))
        X["c"] = X["c"].map(dict(enumerate(["ash", "elm", "oak", "yew"])))
    assert_exact(model.fit(X[:300], y[:300]), X[:5], X[300:], verify=False)
