import numpy as np
import pandas as pd
import pytest
from feature_engine import (
    creation,
    datetime,
    discretisation,
    encoding,
    imputation,
    outliers,
    preprocessing,
    selection,
    transformation,
)
from feature_engine.pipeline import Pipeline
from feature_engine.scaling import MeanNormalizationScaler
from feature_engine.text import TextFeatures
from feature_engine.timeseries import forecasting
from feature_engine.wrappers import SklearnTransformerWrapper
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import onnxctx
from agreement import assert_exact, assert_same
from odd_rows import NUMBERS, TEXTS, applications, assert_same_on_odd_rows, before_a_tree, with_gaps

pytestmark = pytest.mark.filterwarnings("ignore")

ALL, y = applications()
NUMERIC, MIXED = ALL[[*NUMBERS, "branch"]], ALL[["age", "job", "amount", "home", "branch"]]
ODD_NUMBERS = [("age", np.nan), ("age", 0.0), ("amount", -1.0), ("amount", np.inf), ("age", 40.0), ("branch", 0)]
ODD_TEXTS = [("job", "astronaut"), ("job", np.nan), ("home", ""), ("job", "poet"), ("branch", 101)]
SMALL_TREES = {"cv": 2, "param_grid": {"max_depth": [2]}}


def name_of(step):
    return type(step).__name__


def check(estimator, X, odd, y=y):
    steps = [step for _, step in getattr(estimator, "steps", [(None, estimator)])]
    estimator.fit(X, y + X.index % 3 if getattr(steps[0], "regression", False) else y)
    model = assert_exact(estimator, X[:20], X)
    assert not onnxctx.load(model).interface.whole_batch
    assert_same_on_odd_rows(estimator, model, X, odd)


def with_one_hot(step):
    """For a step that leaves text in its result."""
    texts = OneHotEncoder(handle_unknown="ignore", sparse_output=False), make_column_selector(dtype_exclude="number")
    return before_a_tree(step, make_column_transformer(texts, remainder="passthrough"))


def tree():
    return DecisionTreeClassifier(max_depth=2, random_state=0)


@pytest.mark.parametrize(
    "step",
    [
        creation.CyclicalFeatures(drop_original=True),
        creation.DecisionTreeFeatures(variables=NUMBERS, precision=2, **SMALL_TREES),
        creation.DecisionTreeFeatures(variables=NUMBERS, regression=False, scoring="roc_auc", **SMALL_TREES),
        creation.MathFeatures(
            NUMBERS, ["sum", "prod", "mean", "median", "std", "var", "min", "max"], missing_values="ignore"
        ),
        creation.MathFeatures(NUMBERS, [np.sum, np.mean, np.std]),
        creation.MathFeatures(NUMBERS, "max", new_variables_names=["most"], drop_original=True),
        creation.RelativeFeatures(["amount"], ["age", "branch"], ["add", "sub", "mul", "div", "floordiv", "mod"]),
        creation.RelativeFeatures(["amount"], ["age"], ["truediv", "pow"], fill_value=-1, missing_values="ignore"),
        discretisation.ArbitraryDiscretiser({"age": [10, 40, 90], "amount": [0, 500, np.inf]}),
        discretisation.ArbitraryDiscretiser({"age": [10, 40, 90], "amount": [0, 500, np.inf]}, errors="raise"),
        discretisation.DecisionTreeDiscretiser(precision=3, **SMALL_TREES),
        discretisation.DecisionTreeDiscretiser(regression=False, scoring="roc_auc", **SMALL_TREES),
        discretisation.DecisionTreeDiscretiser(bin_output="bin_number", **SMALL_TREES),
        discretisation.EqualFrequencyDiscretiser(),
        discretisation.EqualWidthDiscretiser(return_object=True),
        discretisation.GeometricWidthDiscretiser(),
        outliers.ArbitraryOutlierCapper({"age": 60}, {"amount": 100}, missing_values="ignore"),
        outliers.Winsorizer(),
        outliers.Winsorizer(capping_method="quantiles", tail="both", add_indicators=True, missing_values="ignore"),
        MeanNormalizationScaler(),
        transformation.ArcSinhTransformer(loc=3, scale=2),
        transformation.BoxCoxTransformer(),
        transformation.LogTransformer(base="10"),
        transformation.LogCpTransformer(),
        transformation.PowerTransformer(),
        transformation.ReciprocalTransformer(),
        transformation.YeoJohnsonTransformer(),
        SklearnTransformerWrapper(StandardScaler()),
        SklearnTransformerWrapper(PolynomialFeatures(), variables=NUMBERS),
        preprocessing.MatchVariables(match_dtypes=True, verbose=False),
    ],
    ids=name_of,
)
def test_numbers(step):
    check(step, NUMERIC, ODD_NUMBERS)


def test_fractions_and_coordinates():
    check(transformation.ArcsinTransformer(["age"]), NUMERIC.assign(age=NUMERIC["age"] / 100), ODD_NUMBERS)
    places = pd.DataFrame(np.random.default_rng(0).uniform(-80, 80, (len(y), 4)), columns=list("abcd"))
    for method in ("haversine", "euclidean", "manhattan"):
        check(creation.GeoDistanceFeatures(*"abcd", method=method), places, [("a", np.nan), ("b", 200.0)])


@pytest.mark.parametrize(
    "step",
    [
        selection.DropFeatures(["age"]),
        selection.DropConstantFeatures(tol=0.3),
        selection.DropDuplicateFeatures(),
        selection.DropCorrelatedFeatures(),
        selection.DropHighPSIFeatures(),
        selection.SmartCorrelatedSelection(),
        selection.SelectByTargetMeanPerformance(cv=2),
        selection.SelectByInformationValue(bins=2, variables=NUMBERS),
        selection.MRMR(method="FCQ", max_features=2),
        selection.SelectByShuffling(tree(), cv=2, random_state=0),
        selection.SelectBySingleFeaturePerformance(tree(), cv=2),
        selection.RecursiveFeatureAddition(tree(), cv=2),
        selection.RecursiveFeatureElimination(tree(), cv=2),
        selection.ProbeFeatureSelection(tree(), cv=2),
    ],
    ids=name_of,
)
def test_selectors(step):
    check(step, NUMERIC.assign(again=NUMERIC["age"], one=np.arange(len(y)) % 2 * 1.0 + np.arange(len(y)) / 1e3), [])


@pytest.mark.parametrize(
    "step",
    [
        imputation.MeanMedianImputer(),
        imputation.ArbitraryNumberImputer(imputer_dict={"age": -1}),
        imputation.EndTailImputer(imputation_method="iqr"),
        imputation.AddMissingIndicator(),
        imputation.CategoricalImputer(),
        imputation.CategoricalImputer(imputation_method="frequent", variables=["job"]),
        imputation.CategoricalImputer(variables=["age"], fill_value=0, ignore_format=True),
    ],
    ids=name_of,
)
@pytest.mark.parametrize("dtype", ["str", "category"])
def test_imputers(step, dtype):
    X = with_gaps(MIXED, "age", "job").astype(dict.fromkeys(TEXTS, dtype))
    check(with_one_hot(step), X, [("amount", np.nan), *ODD_TEXTS])


@pytest.mark.parametrize(
    "step",
    [
        encoding.CountFrequencyEncoder(),
        encoding.CountFrequencyEncoder("frequency", unseen="encode", missing_values="ignore"),
        encoding.DecisionTreeEncoder(unseen="encode", fill_value=-1, **SMALL_TREES),
        encoding.MeanEncoder(unseen="raise", smoothing="auto"),
        encoding.MeanEncoder(variables=[*TEXTS, "branch"], ignore_format=True, unseen="encode"),
        encoding.OneHotEncoder(drop_last=True),
        encoding.OneHotEncoder(top_categories=2, variables=[*TEXTS, "branch"], ignore_format=True),
        encoding.OrdinalEncoder(missing_values="ignore"),
        encoding.OrdinalEncoder("arbitrary", unseen="encode"),
        encoding.StringSimilarityEncoder(),
        encoding.StringSimilarityEncoder(
            top_categories=2, missing_values="ignore", variables=[*TEXTS, "branch"], ignore_format=True
        ),
        encoding.StringSimilarityEncoder(missing_values="raise", keywords={"job": ["ñurse", ""]}),
        encoding.WoEEncoder(fill_value=0.01),
    ],
    ids=name_of,
)
@pytest.mark.parametrize("dtype", ["str", "category"])
def test_encoders_ahead_of_a_tree(step, dtype):
    X = with_gaps(MIXED, "home") if getattr(step, "missing_values", "raise") != "raise" else MIXED
    check(before_a_tree(step), X.astype(dict.fromkeys(TEXTS, dtype)), ODD_TEXTS)


@pytest.mark.parametrize(
    "step",
    [
        encoding.RareLabelEncoder(tol=0.1, n_categories=2),
        encoding.RareLabelEncoder(n_categories=2, max_n_categories=2, missing_values="ignore"),
        encoding.RareLabelEncoder(0.4, 2, replace_with=-1, variables=["branch"], ignore_format=True),
        preprocessing.MatchCategories(),
        preprocessing.MatchCategories(missing_values="ignore"),
        discretisation.EqualWidthDiscretiser(bins=4, return_boundaries=True),
        discretisation.DecisionTreeDiscretiser(bin_output="boundaries", precision=2, **SMALL_TREES),
        SklearnTransformerWrapper(OneHotEncoder(sparse_output=False, handle_unknown="ignore"), variables=["job"]),
    ],
    ids=name_of,
)
@pytest.mark.parametrize("dtype", ["str", "category"])
def test_steps_that_give_text(step, dtype):
    check(with_one_hot(step), MIXED.astype(dict.fromkeys(TEXTS, dtype)), ODD_TEXTS)


@pytest.mark.parametrize(
    "step",
    [
        datetime.DatetimeFeatures(features_to_extract="all"),
        datetime.DatetimeFeatures(missing_values="ignore", utc=True),
        datetime.DatetimeOrdinal(start_date="2020-02-03"),
        datetime.DatetimeOrdinal(missing_values="ignore"),
        datetime.DatetimeSubtraction("closed", "opened", drop_original=True),
        datetime.DatetimeSubtraction("closed", "opened", output_unit="M", missing_values="raise", drop_original=True),
    ],
    ids=name_of,
)
@pytest.mark.parametrize("dtype", ["datetime64[us]", "str"])
def test_dates(step, dtype):
    X = pd.DataFrame({"opened": ALL["opened"], "closed": ALL["opened"].to_numpy()[::-1]}).astype(dtype)
    runner = onnxctx.load(onnxctx.to_onnx(step.fit(X), X[:20]))
    assert_same(np.asarray(runner.transform(X), float), np.asarray(step.transform(X), float))


@pytest.mark.parametrize("missing_values", ["ignore", "raise"])
def test_text_features(missing_values):
    X = pd.DataFrame({"note": ["Paid late. Twice!", "no no NO 12", " ", "", "Ünïcode  text\t?"] * 2})
    check(TextFeatures(["note"], missing_values=missing_values, drop_original=True), X, [("note", np.nan)], y=None)


def test_a_whole_pipeline():
    steps = [
        imputation.MeanMedianImputer(),
        imputation.CategoricalImputer(),
        encoding.RareLabelEncoder(n_categories=2),
        discretisation.EqualFrequencyDiscretiser(["amount"], q=3, return_object=True),
        encoding.WoEEncoder(fill_value=0.01),
        LogisticRegression(),
    ]
    check(Pipeline([(name_of(step), step) for step in steps]), with_gaps(MIXED, "age", "job"), ODD_TEXTS + ODD_NUMBERS)


def test_many_category_columns():
    X = pd.concat([MIXED[TEXTS].add_suffix(str(copy)) for copy in range(8)], axis=1).astype("category")
    check(
        before_a_tree(encoding.RareLabelEncoder(n_categories=2), encoding.OrdinalEncoder()), X, [("job3", "astronaut")]
    )


def test_arrays():
    pipeline = make_pipeline(StandardScaler(), outliers.Winsorizer(), transformation.YeoJohnsonTransformer())
    assert_exact(pipeline.fit(NUMERIC.to_numpy()), NUMERIC.to_numpy()[:20], NUMERIC.to_numpy())


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (imputation.DropMissingData(), "drops rows"),
        (outliers.OutlierTrimmer(), "drops rows"),
        (imputation.RandomSampleImputer(), "random numbers"),
        (forecasting.LagFeatures(), "earlier rows"),
        (forecasting.WindowFeatures(), "earlier rows"),
        (forecasting.ExpandingWindowFeatures(), "earlier rows"),
    ],
)
def test_refusals(step, reason):
    with pytest.raises(onnxctx.UnsupportedError, match=f"{name_of(step)}: .*{reason}"):
        onnxctx.to_onnx(step.fit(NUMERIC), NUMERIC)
