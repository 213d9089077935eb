"""Measures verification: it must catch each planted fault that changes an answer, and pass each good pipeline."""

import numpy as np
import onnx
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMRegressor
from onnx import numpy_helper
from sklearn.base import clone, is_regressor
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    Binarizer,
    KBinsDiscretizer,
    MinMaxScaler,
    Normalizer,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    PowerTransformer,
    QuantileTransformer,
    RobustScaler,
    SplineTransformer,
    StandardScaler,
    TargetEncoder,
)
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBClassifier

import onnxctx
from agreement import run

pytestmark = pytest.mark.filterwarnings("ignore")

NUMBERS, TEXTS = ["a", "b", "c"], ["town", "tier"]


def table(count, seed, gaps=0.0, words=3):
    """Rounded numbers, so that new rows often fall exactly on a threshold."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(count, 3)).round(1), columns=NUMBERS)
    X = X.assign(**{name: rng.choice(list("pqrst")[:words], count) for name in TEXTS})
    return X.mask(rng.random(X.shape) < gaps)


TRAIN, NEW = table(300, 0, gaps=0.1), table(3000, 1, gaps=0.2, words=5)
TARGET = TRAIN[NUMBERS].fillna(2).to_numpy() @ [1, -1, 0.5] + (TRAIN["town"] == "p") - TRAIN["tier"].isna()
SAMPLE = TRAIN.dropna()[:40]  # it has no missing value and no unseen category, so only probes can show those faults
ORDINAL = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
ONE_HOT = OneHotEncoder(handle_unknown="ignore", sparse_output=False)


def fitted(numbers, texts, *rest):
    columns = make_column_transformer((make_pipeline(*numbers), NUMBERS), (texts, TEXTS))
    steps = clone(make_pipeline(columns, *rest))
    return steps.fit(TRAIN, TARGET if is_regressor(steps) else (TARGET > 0) * 1)


PIPELINES = {
    "linear": ([SimpleImputer(add_indicator=True), StandardScaler()], ONE_HOT, LogisticRegression()),
    "bins": ([SimpleImputer(), KBinsDiscretizer(4, strategy="uniform")], ONE_HOT, LogisticRegression()),
    "flags": ([SimpleImputer(), Binarizer(threshold=0.5)], ORDINAL, SimpleImputer(), GaussianNB()),
    "tree": ([SimpleImputer(strategy="median")], ORDINAL, DecisionTreeRegressor(max_depth=4, random_state=0)),
    "forest": (["passthrough"], ORDINAL, RandomForestClassifier(3, max_depth=3, random_state=0)),
    "lightgbm": (["passthrough"], ORDINAL, LGBMRegressor(n_estimators=3, num_leaves=6, verbose=-1, n_jobs=1)),
    "xgboost": (["passthrough"], ONE_HOT, XGBClassifier(n_estimators=3, max_depth=3, n_jobs=1)),
}
FLIPPED = {"Less": "LessOrEqual", "LessOrEqual": "Less", "Greater": "GreaterOrEqual", "GreaterOrEqual": "Greater"}


def changed_item(node, name, rng, change):
    """Changes one item of a list or tensor attribute."""
    for attribute in (own for own in node.attribute if own.name == name):
        if attribute.ints:
            place = rng.integers(len(attribute.ints))
            attribute.ints[place] = change(attribute.ints[place])
        else:
            items = numpy_helper.to_array(attribute.t).copy()
            place = rng.integers(items.size)
            items.flat[place] = change(items.flat[place])
            attribute.t.CopyFrom(numpy_helper.from_array(items))


def flip_a_comparison(node, graph, rng):
    node.op_type = FLIPPED.get(node.op_type, node.op_type)
    changed_item(node, "nodes_modes", rng, lambda mode: mode ^ 1 if mode < 4 else mode)


def change_a_default(node, graph, rng):
    for attribute in node.attribute:
        if attribute.name == "default_int64":
            attribute.i = 0
    changed_item(node, "default_tensor", rng, lambda value: np.nan_to_num(value) + 1)
    for tensor in graph.initializer if node.op_type == "Where" else ():
        if tensor.name in node.input[1:] and tensor.data_type == onnx.TensorProto.DOUBLE:
            items = numpy_helper.to_array(tensor).copy()
            items.flat[rng.integers(items.size)] += 0.5
            tensor.CopyFrom(numpy_helper.from_array(items, tensor.name))


def swap_columns(node, graph, rng):
    if node.op_type == "Concat" and len(node.input) > 1:
        first, second = rng.choice(len(node.input), 2, replace=False)
        node.input[first], node.input[second] = node.input[second], node.input[first]
    changed_item(node, "nodes_featureids", rng, lambda column: abs(column - 1))


def drop_a_nan_route(node, graph, rng):
    node.op_type = "IsInf" if node.op_type == "IsNaN" else node.op_type
    changed_item(node, "nodes_missing_value_tracks_true", rng, lambda flag: 1 - flag)
    if node.op_type == "TreeEnsemble" and not any("missing" in attribute.name for attribute in node.attribute):
        count = len(next(own for own in node.attribute if own.name == "nodes_featureids").ints)
        flags = np.arange(count) == rng.integers(count)
        node.attribute.append(onnx.helper.make_attribute("nodes_missing_value_tracks_true", flags.astype(int).tolist()))


def answers(model):
    try:
        return run(model, NEW)
    except Exception:  # a model that cannot run at all says nothing about verification
        return None


def harmful_mutants(model, seed, most):
    """Copies with one fault each that change an answer on new rows."""
    rng, right, seen = np.random.default_rng(seed), answers(model), {model.SerializeToString()}
    for fault in (flip_a_comparison, change_a_default, swap_columns, drop_a_nan_route):
        found = 0
        for position in rng.permutation(4 * len(model.graph.node)) % len(model.graph.node):
            (mutant := onnx.ModelProto()).CopyFrom(model)
            fault(mutant.graph.node[position], mutant.graph, rng)
            if found < most and mutant.SerializeToString() not in seen:
                seen.add(mutant.SerializeToString())
                got = answers(mutant)
                if got and any(not np.allclose(got[name], right[name], 0, 1e-4, equal_nan=True) for name in right):
                    found += 1
                    yield f"{fault.__name__} at {mutant.graph.node[position].name}", mutant


def missed_faults(seed, most):
    planted, missed = 0, []
    for name, parts in PIPELINES.items():
        pipeline = fitted(*parts)
        for label, mutant in harmful_mutants(onnxctx.to_onnx(pipeline, SAMPLE), seed, most):
            planted += 1
            try:
                onnxctx.verify(mutant, pipeline, SAMPLE)
                missed.append(f"{name}: {label}")
            except onnxctx.VerificationError:
                continue
    return planted, missed


def test_every_planted_fault_is_caught():
    planted, missed = missed_faults(seed=0, most=5)
    assert planted >= 50
    assert not missed


IMPUTERS = [SimpleImputer(), SimpleImputer(strategy="constant", add_indicator=True)]
SCALERS = [
    *(StandardScaler(), MinMaxScaler(clip=True), RobustScaler(), Normalizer(), PowerTransformer(), Binarizer()),
    *(QuantileTransformer(n_quantiles=20), PolynomialFeatures(), SplineTransformer(), PCA(2)),
    KBinsDiscretizer(4, encode="onehot-dense"),
]
MIDDLES = ["passthrough", StandardScaler(), PCA(3), SelectKBest(k=3)]
LASTS = [
    *(LogisticRegression(), Ridge(), SVC(), GaussianNB(), KNeighborsClassifier(), KMeans(3, random_state=0)),
    *(MLPClassifier((8,), max_iter=5, random_state=0), HistGradientBoostingClassifier(max_iter=3)),
    *(RandomForestClassifier(3, random_state=0), XGBClassifier(n_estimators=3, n_jobs=1)),
]
RANDOM_PIPELINES = st.tuples(
    *map(st.sampled_from, (IMPUTERS, SCALERS, [ONE_HOT, TargetEncoder(target_type="continuous")], MIDDLES, LASTS))
)


@given(RANDOM_PIPELINES)
def test_good_pipelines_pass(parts):
    imputer, scaler, *rest = parts
    pipeline = fitted([imputer, scaler], *rest)
    model = onnxctx.to_onnx(pipeline, TRAIN[:100])
    assert np.allclose(run(model, TRAIN)["predict"], pipeline.predict(TRAIN))
