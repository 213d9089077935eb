import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import onnxctx
from agreement import assert_exact
from loans import BAD, GRADE, LOSS, assert_answers, assert_both_reject, loans

COUNTS, LINKS = np.round(LOSS * 2), sm.families.links
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize(
    ("cls", "y", "options"),
    [
        (sm.OLS, LOSS, {}),
        (sm.WLS, LOSS, {"weights": 1 + BAD}),
        (sm.QuantReg, LOSS, {}),
        (sm.RLM, LOSS, {}),
        (sm.Logit, BAD, {}),
        (sm.Probit, BAD, {}),
        (sm.MNLogit, GRADE, {}),
        (sm.Poisson, COUNTS, {}),
        (sm.NegativeBinomial, COUNTS, {}),
        (sm.GLM, LOSS, {"family": sm.families.Gamma()}),
        (sm.GLM, LOSS, {"family": sm.families.Tweedie(var_power=1.5)}),
        (sm.GLM, BAD, {"family": sm.families.Binomial(LINKS.CLogLog())}),
        (sm.GLM, BAD, {"family": sm.families.Binomial(LINKS.Probit())}),
    ],
)
def test_results_of_a_matrix(cls, y, options):
    X, new = map(sm.add_constant, loans("numbers"))
    assert_exact(cls(y, X, **options).fit(), X, new)


@pytest.mark.parametrize(
    "terms",
    [
        "np.log(amount) + age + C(job)",
        "0 + job * home + ratio:job + I(age ** 2)",
        "C(job, Sum) * center(age) + standardize(ratio) + Q('the amount')",
        "C(job, Treatment('nurse')) + C(age // 30) + I(ratio > 0)",
        "cr(age, df=4) + job",
        "bs(age, df=5, lower_bound=0, upper_bound=100):home + amount",
    ],
)
def test_formulas(terms):
    X, new = (rows.assign(**{"the amount": rows.amount}) for rows in loans("dirty"))
    results = smf.ols(f"y ~ {terms}", X.assign(y=LOSS)).fit()
    assert_exact(results, X, new[new.job != "poet"])


def test_an_unseen_level_is_rejected():
    X, new = loans("dirty")
    results = smf.logit("y ~ age + job", X.assign(y=BAD)).fit(disp=0)
    assert_both_reject(results.predict, assert_exact(results, X, new[new.job != "poet"]), new)


def test_exposure_and_the_linear_predictor():
    X, new = loans()
    results = smf.glm("y ~ age + job", X.assign(y=COUNTS), exposure=X.amount, family=sm.families.Poisson()).fit()
    assert_answers(
        results,
        X,
        new,
        claims=lambda results, X: results.predict(X, exposure=X["amount"]),
        linear=lambda results, X: results.predict(X, which="linear"),
    )


def test_a_formula_needs_a_data_frame():
    X, _ = loans("numbers")
    with pytest.raises(onnxctx.InputError, match="must be a pandas DataFrame"):
        onnxctx.to_onnx(smf.ols("ratio ~ age", X).fit(), X.to_numpy())


@pytest.mark.parametrize("kind", ["numbers", "array"])
def test_a_constant_that_is_added_to_each_batch(kind):
    X, new = loans(kind)
    results = sm.OLS(LOSS, sm.add_constant(X)).fit()
    assert_answers(results, X, new, mean=lambda results, X: results.predict(sm.add_constant(X, has_constant="add")))
    with pytest.raises(onnxctx.UnsupportedError, match='Pass has_constant="add"'):
        onnxctx.to_onnx(results, X, methods={"mean": lambda results, X: results.predict(sm.add_constant(X))})


@pytest.mark.parametrize("factor", ["job", "C(job)"])
def test_a_category_column(factor):
    X, new = (rows.astype({"job": "category"}) for rows in loans())
    assert_exact(smf.ols(f"age ~ {factor}", X).fit(), X, new)
