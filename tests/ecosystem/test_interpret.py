import numpy as np
import pytest
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor
from interpret.privacy import DPExplainableBoostingClassifier, DPExplainableBoostingRegressor

import onnxctx
from agreement import assert_exact
from loans import BAD, GRADE, LOSS, assert_answers, loans

QUICK = {"outer_bags": 2, "max_rounds": 10, "smoothing_rounds": 2, "interaction_smoothing_rounds": 2, "n_jobs": 1}
PAIRS = [(0, 1), (1, 3), (3, 4), (0, 2, 3)]


@pytest.mark.parametrize("y", [BAD, GRADE], ids=["two classes", "three classes"])
def test_classifier_with_pairs_and_each_terms_contribution(y):
    X, new = loans("dirty")
    ebm = ExplainableBoostingClassifier(interactions=PAIRS, **QUICK).fit(X, y)
    new.iloc[:20, 1] = ebm.bins_[1][0][:20]
    assert_exact(ebm, X, new)
    assert_answers(ebm, X, new, eval_terms=lambda ebm, X: ebm.eval_terms(X))


@pytest.mark.parametrize("objective", ["rmse", "gamma_deviance"])
def test_regressor(objective):
    X, new = loans("dirty")
    ebm = ExplainableBoostingRegressor(objective=objective, interactions=2, **QUICK).fit(X, LOSS)
    assert_answers(
        ebm,
        X,
        new,
        predict="predict",
        eval_terms="eval_terms",
        spread="predict_with_uncertainty",
        offset=lambda ebm, X: ebm.predict(X, init_score=X["ratio"].to_numpy()),
    )


@pytest.mark.parametrize("dtype", [float, np.float32, int, bool, "category"])
def test_numbers_as_categories(dtype):
    X, new = (rows.assign(age=(rows.age // 20 - 1).astype(dtype)) for rows in loans())
    types = ["nominal", "continuous", "continuous", "nominal", "nominal"]
    assert_exact(ExplainableBoostingRegressor(feature_types=types, interactions=0, **QUICK).fit(X, LOSS), X, new)


def test_columns_are_found_by_name_or_else_by_position():
    X, new = loans("numbers")
    ebm = ExplainableBoostingRegressor(interactions=0, **QUICK).fit(X, LOSS)
    assert_exact(ebm, X.iloc[:, ::-1].assign(extra=1), new.iloc[:, ::-1].assign(extra=1))
    assert_exact(ebm, X.to_numpy(), new.to_numpy())
    with pytest.raises(onnxctx.InputError, match="fitted on 3 columns"):
        onnxctx.to_onnx(ebm, X.to_numpy()[:, :2])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("cls", "y"), [(DPExplainableBoostingClassifier, BAD), (DPExplainableBoostingRegressor, LOSS)])
def test_private_models(cls, y):
    X, new = loans()
    assert_exact(cls(max_rounds=5, n_jobs=1, random_state=0).fit(X, y), X, new)


def test_an_unfitted_model_says_so():
    with pytest.raises(onnxctx.InputError, match="not fitted"):
        onnxctx.to_onnx(ExplainableBoostingRegressor(), loans()[0])
