import numpy as np
import optbinning
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline

import onnxctx
from agreement import assert_exact, assert_same, run
from loans import BAD, GRADE, LOSS, NUMERIC, assert_answers, loans

X, NEW = loans("dirty")
X.loc[::9, "age"], NEW.loc[::9, "age"] = -1, -1


def process(**options):
    return optbinning.BinningProcess(list(X), max_n_prebins=6, categorical_variables=["job", "home"], **options)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"special_codes": [-1, 30], "selection_criteria": {"iv": {"strategy": "highest", "top": 4}}},
        {
            "binning_fit_params": {
                "job": {"cat_cutoff": 0.23, "cat_unknown": 1.5},
                "age": {"special_codes": {"a": -1}},
            },
            "binning_transform_params": {"age": {"metric": "indices"}, "amount": {"metric_missing": "empirical"}},
        },
    ],
    ids=["defaults", "special codes and selection", "options for each column"],
)
def test_binning_ahead_of_trees(options):
    pipeline = make_pipeline(process(**options), RandomForestClassifier(5, random_state=0)).fit(X, BAD)
    assert_exact(pipeline, X, NEW)
    assert_exact(pipeline[0], X, NEW)


@pytest.mark.parametrize("metric", ["event_rate", "indices", "bins"])
def test_metrics(metric):
    assert_answers(process().fit(X, BAD), X, NEW, binned=lambda own, X: own.transform(X, metric=metric))


@pytest.mark.parametrize("y", [LOSS, np.unique(GRADE, return_inverse=True)[1]], ids=["continuous", "multiclass"])
def test_other_targets_on_an_array(y):
    rows, new = X[NUMERIC].to_numpy(), NEW[NUMERIC].to_numpy()
    assert_exact(optbinning.BinningProcess(NUMERIC, max_n_prebins=4).fit(rows, y), rows, new)


def test_any_value_of_one_column():
    binning = optbinning.OptimalBinning(special_codes=[-1], max_n_prebins=6).fit(X.age, BAD)
    model = onnxctx.to_onnx(binning, X.age.to_numpy())

    @given(st.lists(st.floats() | st.sampled_from([-1, *binning.splits]), min_size=1))
    def check(values):
        values = np.array(values, float)
        assert_same(run(model, values)["transform"], binning.transform(values))

    check()


@pytest.mark.parametrize(
    ("estimator", "y", "options"),
    [
        (LogisticRegression(), BAD, {"rounding": True}),
        (LogisticRegression(), BAD, {"intercept_based": True, "reverse_scorecard": True}),
        (LinearRegression(), LOSS, {}),
    ],
)
def test_scorecard_and_its_points(estimator, y, options):
    scaling = {"scaling_method": "min_max", "scaling_method_params": {"min": 300, "max": 850}}
    card = optbinning.Scorecard(process(special_codes=[-1]), estimator, **scaling, **options)
    card.fit(X, y, metric_missing="empirical")
    methods = ["score", "transform", "predict", *["predict_proba", "decision_function"] * (y is BAD)]
    assert_exact(card, X, NEW, methods=methods)


def test_an_unfitted_binning_says_so():
    with pytest.raises(onnxctx.InputError, match="not fitted"):
        onnxctx.to_onnx(process(), X)


def test_piecewise_binning_is_traced():
    binning = optbinning.OptimalPWBinning(max_n_prebins=4).fit(X.amount.to_numpy(), BAD)
    assert_exact(binning, X.amount.to_numpy(), NEW.amount.to_numpy())


def test_binning_of_two_vectors_is_refused():
    binning = optbinning.OptimalBinning2D(max_n_prebins_x=2, max_n_prebins_y=2).fit(X.age, X.ratio, BAD)
    with pytest.raises(onnxctx.UnsupportedError, match="two separate vectors"):
        onnxctx.to_onnx(binning, X[["age", "ratio"]])
