"""What trees answer besides predictions: leaves, paths, margins, a range of iterations, and SHAP values."""

import itertools
import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pytest
import scipy.sparse
from catboost import CatBoostClassifier, CatBoostRegressor, Pool
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble, tree
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import DMatrix, XGBClassifier, XGBRegressor

import onnxctx
from agreement import assert_same, dense, feed, head, run, session_of
from onnxctx.extend.trees import Trees, shap_values
from onnxctx.extend.trees.shap import MAX_SHAP_DEPTH
from trees.edges import categorical, classes, matrix, random_trees, table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
LIGHT = {"n_estimators": 8, "min_child_samples": 3, "min_data_per_group": 2, "n_jobs": 1, "verbose": -1}
XGB = {"n_estimators": 8, "n_jobs": 1, "enable_categorical": True}
CAT = {"iterations": 12, "depth": 4, "silent": True, "allow_writing_files": False, "thread_count": 1}


def asking(method, **options):
    return lambda model, X: getattr(model, method)(X, **options)


def assert_answers(model, sample, test, *questions):
    """Each question gives the library's values, shape and dtype: on all rows, on one row and on none."""
    methods = {f"answer{number}": question for number, question in enumerate(questions)}
    session = session_of(onnxctx.to_onnx(model, sample, methods=methods))
    inputs = feed(session, test)
    whole, one, none = (session.run(list(methods), {k: v[:n] for k, v in inputs.items()}) for n in (None, 1, 0))
    for question, got, first, empty in zip(questions, whole, one, none, strict=True):
        want = dense(question(model, test))
        assert got.dtype == want.dtype
        assert_same(got, want)
        assert_same(np.concatenate([first, got[1:]]), want)
        assert empty.shape == (0, *got.shape[1:])


def data(kind, count):
    """Rows to fit on, a target with this many classes (0 for numbers), and new rows."""
    make = table if kind in ("text", "categories") else partial(matrix, gaps=kind == "gaps")
    (X, y), (test, _) = make(), make(rows=300, seed=1)
    convert = {"categories": categorical, "sparse": scipy.sparse.csr_matrix}.get(kind, lambda rows: rows)
    return convert(X), classes(y, count) if count else y, convert(test)


@pytest.mark.parametrize(
    ("kind", "count", "options"),
    [
        ("gaps", 2, {}),
        ("gaps", 3, {"zero_as_missing": True}),
        ("categories", 0, {"objective": "poisson"}),
        ("gaps", 0, {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1}),
        ("sparse", 0, {"boosting_type": "dart"}),
        ("gaps", 2, {"min_split_gain": 1e9}),
    ],
)
def test_lightgbm(kind, count, options):
    X, y, test = data(kind, count)
    model = (LGBMClassifier if count else LGBMRegressor)(**LIGHT | options).fit(X, abs(y))
    ranges = [{}] if "min_split_gain" in options else [{}, {"start_iteration": 2, "num_iteration": 3}]
    kinds = [{}, {"raw_score": True}, {"pred_leaf": True}, {"pred_contrib": True}]
    assert_answers(model, head(X, 20), test, *(asking("predict", **a, **b) for a in ranges for b in kinds))


def test_lightgbm_from_an_iteration_on_goes_past_the_best_one():
    X, y, test = data("gaps", 0)
    booster = LGBMRegressor(**LIGHT).fit(X, y).booster_
    booster.best_iteration = 4
    questions = asking("predict"), asking("predict", start_iteration=2), asking("predict", num_iteration=6)
    assert_answers(booster, X[:5], test, *questions)


def from_booster(**options):
    return lambda model, X: model.get_booster().predict(DMatrix(X, enable_categorical=True), **options)


@pytest.mark.parametrize(
    ("kind", "count", "options"),
    [
        ("gaps", 2, {}),
        ("categories", 3, {}),
        ("gaps", 3, {"num_parallel_tree": 2, "subsample": 0.7}),
        ("sparse", 0, {"booster": "dart", "rate_drop": 0.5}),
    ],
)
def test_xgboost(kind, count, options):
    X, y, test = data(kind, count)
    model = (XGBClassifier if count else XGBRegressor)(**XGB | options).fit(X, y)
    questions = [
        asking("predict", output_margin=True),
        asking("predict_proba" if count else "predict", iteration_range=(2, 5)),
        asking("apply"),
        from_booster(pred_leaf=True, iteration_range=(0, 3)),
        from_booster(pred_contribs=True),
        from_booster(pred_contribs=True, iteration_range=(0, 3)),
    ]
    assert_answers(model, head(X, 20), test, *questions)


def test_xgboosts_rounding_in_deep_trees_does_not_fail_verification():
    X = np.random.default_rng(0).normal(size=(2000, 12))
    model = XGBRegressor(**XGB | {"n_estimators": 3, "max_depth": 18}).fit(X, X[:, 0] * X[:, 1] + X[::-1, 2])
    question = from_booster(pred_contribs=True)
    got, want = run(onnxctx.to_onnx(model, X[:50], methods={"a": question}), X[:50])["a"], question(model, X[:50])
    assert abs(got - want).max() < 1e-5 * abs(want).max()
    # The exported values are the more exact ones: they add up to the margin.
    np.testing.assert_allclose(got.sum(axis=1), model.predict(X[:50]), atol=2e-6)


@pytest.mark.parametrize("count", [2, 3])
def test_a_linear_xgboost_booster(count):
    X, y, test = data("gaps", count)
    model = XGBClassifier(booster="gblinear", n_estimators=5, n_jobs=1).fit(X, y)
    assert_answers(model, X[:20], test, from_booster(pred_contribs=True), asking("predict", output_margin=True))


def test_a_base_margin_from_a_column():
    X, y, test = data("plain", 0)
    claims = XGBRegressor(objective="count:poisson", **XGB).fit(X[:, :3], abs(y), base_margin=np.log1p(X[:, 3]))
    assert_answers(claims, X[:20], test, lambda model, X: model.predict(X[:, :3], base_margin=np.log1p(X[:, 3])))
    kinds = XGBClassifier(**XGB).fit(X, classes(y, 3))
    assert_answers(kinds, X[:20], test, lambda model, X: model.predict_proba(X, base_margin=X[:, [0, 2, 3]]))


@pytest.mark.parametrize(
    ("kind", "count", "options"),
    [
        ("gaps", 0, {}),
        ("gaps", 3, {"depth": 6}),
        ("gaps", 2, {"grow_policy": "Lossguide", "max_leaves": 9, "depth": 6}),
        ("text", 2, {"cat_features": ["wood", "grade"], "one_hot_max_size": 5, "iterations": 250, "depth": 3}),
    ],
)
def test_catboost(kind, count, options):
    X, y, test = data(kind, count)
    model = (CatBoostClassifier if count else CatBoostRegressor)(**CAT | options).fit(X, y)
    model.set_scale_and_bias(1, [0.25] * 3 if count == 3 else 0.25)
    columns = options.get("cat_features")
    questions = [
        asking("predict", prediction_type="RawFormulaVal"),
        asking("predict_proba" if count else "predict", ntree_start=2, ntree_end=7),
        asking("predict", prediction_type="LogProbability" if count else "Exponent", ntree_end=3),
        asking("calc_leaf_indexes"),
        asking("calc_leaf_indexes", ntree_start=3, ntree_end=5),
        lambda model, X: model.get_feature_importance(Pool(X, cat_features=columns), type="ShapValues"),
    ]
    assert_answers(model, X, test, *questions[: -1 if "grow_policy" in options else None])


@pytest.mark.parametrize(
    ("model", "count"),
    [
        (tree.DecisionTreeClassifier(random_state=0), 3),
        (tree.ExtraTreeRegressor(min_impurity_decrease=1e9), 0),
        (ensemble.RandomForestClassifier(4, max_leaf_nodes=9, random_state=0), 2),
        (ensemble.RandomTreesEmbedding(3, random_state=0), 0),
        (ensemble.GradientBoostingClassifier(n_estimators=3), 3),
        (ensemble.GradientBoostingRegressor(n_estimators=3), 0),
    ],
)
def test_scikit_learn(model, count):
    X, y, test = data("plain", count)
    questions = [asking("apply")]
    if hasattr(model, "decision_path"):
        is_forest = hasattr(model, "n_estimators")
        questions.append(
            (lambda model, X: model.decision_path(X)[0].toarray()) if is_forest else asking("decision_path")
        )
    assert_answers(model.fit(X, y), X[:20], test, *questions)


def test_reasons_through_a_pipeline():
    X, y, test = data("gaps", 2)
    pipeline = make_pipeline(StandardScaler(), LGBMClassifier(**LIGHT)).fit(X, y)
    assert_answers(pipeline, X[:20], test, asking("predict", pred_contrib=True))


@pytest.mark.parametrize(
    ("model", "question", "message"),
    [
        (LGBMRegressor(**LIGHT, linear_tree=True), asking("predict", pred_contrib=True), "linear trees"),
        (XGBRegressor(**XGB), from_booster(pred_interactions=True), "pred_interactions"),
        (XGBRegressor(**XGB), asking("predict", iteration_range=(0, 9)), "8 iterations"),
        (XGBRegressor(**XGB), asking("predict", base_margin=np.zeros(5)), "computed from the rows"),
        (
            CatBoostRegressor(**CAT, grow_policy="Depthwise"),
            lambda m, X: m.get_feature_importance(Pool(X), type="ShapValues"),
            "not symmetric",
        ),
        (CatBoostRegressor(**CAT), asking("predict", ntree_end=13), "12 trees"),
        (CatBoostRegressor(**CAT), lambda m, X: m.get_feature_importance(Pool(X), type="Interaction"), "ShapValues"),
    ],
)
def test_refusals_name_their_cause(model, question, message):
    X, y, _ = data("plain", 0)
    with pytest.raises(onnxctx.OnnxCtxError, match=message):
        onnxctx.to_onnx(model.fit(X, y), X[:5], methods={"answer": question}, verify=False)


@dataclass
class Explainer:
    """Shapley's definition, over all subsets of the features."""

    trees: Trees

    def predict(self, X):
        count = X.shape[1]
        values = np.zeros((len(X), self.trees.target.max() + 1, count + 1))
        subsets = [own for size in range(count + 1) for own in itertools.combinations(range(count), size)]
        worth = {frozenset(known): self.expected(X, known) for known in subsets}
        for known, feature in itertools.product(worth, range(count)):
            if feature not in known:
                gain = worth[known | {feature}] - worth[known]
                values[:, :, feature] += gain / count / math.comb(count - 1, len(known))
        values[:, :, -1] = worth[frozenset()]
        return values

    def expected(self, X, known):
        trees, first = self.trees, np.append(0, np.cumsum(self.trees.sizes))

        def below(number, node):
            if node < 0:
                return trees.values[first[number] + number + ~node, 0]
            split = first[number] + node
            left, right = trees.cover[:, split] / max(trees.cover[:, split].sum(), 1)
            if trees.feature[split] in known:
                value = X[:, trees.feature[split]]
                left = np.where(np.isnan(value), trees.nan_left[split], value <= trees.threshold[split])
                right = ~left
            return left * below(number, trees.left[split]) + right * below(number, trees.right[split])

        sums = np.zeros((len(X), trees.target.max() + 1))
        for number, size in enumerate(trees.sizes):
            sums[:, trees.target[number]] += below(number, 0 if size else ~0)
        return sums


onnxctx.exports(Explainer, "predict")(lambda explainer, x: shap_values(explainer.trees, x))


@given(st.integers(0, 999), st.integers(1, 2))
def test_shap_values_are_shapleys(seed, outputs):
    rng = np.random.default_rng(seed)
    trees = random_trees(rng, rng.choice([0, 1, 3, 25], outputs * 2), outputs, np.float64, np.float64, 0.5)
    explainer = Explainer(replace(trees, feature=rng.integers(4, size=len(trees.feature))))
    X = rng.choice([*trees.threshold, *rng.normal(size=9), np.nan], (300, 4))
    got = run(onnxctx.to_onnx(explainer, X[:2], verify=False), X)["predict"]
    np.testing.assert_allclose(got, explainer.predict(X), rtol=0, atol=1e-11)


class Adder(Explainer):
    """Gives only the sum of the SHAP values, since a deep tree has too many subsets of features."""

    def predict(self, X):
        return self.expected(X, range(X.shape[1]))


onnxctx.exports(Adder, "predict")(lambda adder, x: shap_values(adder.trees, x).sum(axis=2))


def chain(depth):
    """Each split reads a column of its own."""
    step, values = np.arange(depth), np.random.default_rng(0).normal(size=(depth + 1, 1))
    splits = step, np.zeros(depth), np.zeros(depth, bool), ~step, np.append(step[1:], ~depth)
    cover = np.stack([np.ones(depth), depth - step])
    return Adder(Trees(np.array([depth]), *splits, values, np.float64, np.zeros(1, int), cover=cover))


def test_the_limit_on_depth():
    X, deepest = np.random.default_rng(0).normal(2, size=(50, MAX_SHAP_DEPTH + 1)), chain(MAX_SHAP_DEPTH)
    got = run(onnxctx.to_onnx(deepest, X, verify=False), X)["predict"]
    np.testing.assert_allclose(got, deepest.predict(X), rtol=0, atol=1e-11)
    with pytest.raises(onnxctx.UnsupportedError, match=f"at most {MAX_SHAP_DEPTH} levels"):
        onnxctx.to_onnx(chain(MAX_SHAP_DEPTH + 1), X, verify=False)
