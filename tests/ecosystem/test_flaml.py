import numpy as np
import pandas as pd
import pytest
from flaml import AutoML, default

import onnxctx
from agreement import assert_exact
from loans import BAD, GRADE, LOSS, loans

pytestmark = pytest.mark.filterwarnings("ignore")


def searched(X, y, learner):
    automl, task = AutoML(), "regression" if y is LOSS else "classification"
    options = {"max_iter": 2, "n_jobs": 1, "verbose": 0, "seed": 0, "mlflow_logging": False, "eval_method": "holdout"}
    automl.fit(X, y, task=task, estimator_list=[learner], **options)
    return automl


@pytest.mark.parametrize(
    ("learner", "y"),
    [("lgbm", GRADE), ("xgboost", BAD), ("rf", BAD), ("extra_tree", LOSS), ("lrl1", BAD), ("sgd", LOSS)],
)
def test_each_learner_with_missing_and_unseen_categories(learner, y):
    X, new = loans("dirty")
    assert_exact(searched(X, y, learner), X, new, methods=["predict"] if y is LOSS else ["predict", "predict_proba"])


def test_dates_and_a_category_column():
    X, new = (
        rows.assign(opened=pd.Timestamp("2020-01-01") + pd.to_timedelta(np.round(rows.amount * 1000), "h"))
        for rows in loans()
    )
    X, new = X.astype({"job": "category"}), new.astype({"job": "category"})
    assert_exact(searched(X, LOSS, "rf"), X, new, methods=["predict"])


def test_categories_of_numbers_are_refused():
    X = loans()[0].astype({"age": int}).astype({"age": "category"})
    with pytest.raises(onnxctx.UnsupportedError, match=r"column 'age'.*Convert that column to text"):
        onnxctx.to_onnx(searched(X, LOSS, "rf"), X)


def test_an_array():
    X, new = loans("array")
    assert_exact(searched(X, LOSS, "lgbm"), X, new, methods=["predict"])


@pytest.mark.parametrize(("cls", "y"), [(default.LGBMClassifier, GRADE), (default.RandomForestRegressor, LOSS)])
def test_zero_shot_estimators(cls, y):
    X, new = loans("dirty")
    model = cls(n_estimators=5, n_jobs=1).fit(X, y)
    assert_exact(model, X, new, methods=["predict"] if y is LOSS else ["predict", "predict_proba"])
