"""Users' own code, traced: the same answers as numpy and pandas give, or a refusal with the file and line."""

import copy
import datetime
import functools
import pickle
import random
import time
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.special
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from numpy import asarray
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.compose import TransformedTargetRegressor, make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, OneHotEncoder, RobustScaler, StandardScaler
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

import onnxctx
from agreement import assert_exact, run

MATRIX = np.random.default_rng(0).normal(size=(60, 4))


def function_of(source):
    """A function of X from statements, the last of which is its result."""
    *steps, result = source.split("; ")
    scope = {"np": np, "pd": pd, "scipy": scipy, "copy": copy, "defaultdict": defaultdict, "__name__": "theirs"}
    scope |= {"random": random, "time": time, "datetime": datetime}
    exec("def theirs(X):\n" + "".join(f"    {line}\n" for line in [*steps, f"return {result}"]), scope)
    return scope["theirs"]


def agrees(source, X, test=None):
    transformer = FunctionTransformer(function_of(source)).fit(X)
    model = onnxctx.to_onnx(transformer, X[:7])
    test = X[7:] if test is None else test
    got, want = run(model, test)["transform"], np.asarray(transformer.transform(test.copy()))
    if got.dtype == object:
        np.testing.assert_array_equal(got, np.where(pd.isna(want), "nan", want.astype(object)))
    else:
        want = np.where(pd.isna(want), np.nan, want).astype(float)
        np.testing.assert_allclose(got, want, rtol=1e-5 if got.dtype == np.float32 else 1e-12, atol=1e-12, strict=False)
        assert got.shape == want.shape
    return model


NUMPY = [
    "np.hstack(np.split(X, [1, 3], axis=1)[::-1])",
    "np.log1p(abs(np.asarray(X))) * 2",
    "np.array(X, dtype=np.float32) ** 2",
    "np.c_[X, X[:, 0] / X[:, 1]]",
    "np.column_stack([np.ones(len(X)), X])",
    "np.hstack([X, np.zeros((X.shape[0], 2))])",
    "np.array([X[:, 0] + 1, X[:, 3]]).T",
    "a, b, c, d = X.T; np.stack([a * b, c - d], axis=1)",
    "Y = X.copy(); Y[:, 1] = Y[:, 0] * 2; Y",
    "Y = X.copy(); Y[:, [3, 0]] = [1, 2]; Y[:, 1:3] += 0.5; Y",
    "Y = X.copy(); Y[Y < 0] = 0; Y",
    "Y = X.copy(); m = Y > 0; Y[m] = np.log(Y[m]); Y[~m] *= 2; Y",
    "Y = X.copy(); Y[Y[:, 0] > 0, 2] = -1; Y[Y[:, 1] > 0] = 7; Y",
    "Y = X.copy(); c = Y[:, 2]; c[c > 0] = 0; c -= 1; Y",
    "Y = X.copy(); c = Y[:, 2]; Y *= 3; np.c_[c]",
    "Y = X.copy(); c = Y[:, [2]]; Y *= 3; c",
    "Y = X.astype(int); Y[:, 0] = X[:, 1] * 3; Y",
    "Y = np.empty((len(X), 2)); Y[:, 0] = X.max(axis=1); Y[:, 1] = X.argmin(1); Y",
    "np.divide(X, X.round(), out=np.zeros_like(X), where=X.round() != 0)",
    "Y = copy.deepcopy(X); np.clip(Y, -1, 1, out=Y); Y",
    "X / np.linalg.norm(X, axis=1, keepdims=True)",
    "X.reshape(len(X), -1)[:, ::2].reshape(X.shape[0], 2, 1).sum(axis=2)",
    "np.array([5.0, 6, 7])[np.digitize(X, [-1, 1])]",
    "X[np.arange(len(X)), X.argmax(axis=1)][:, None]",
    "scipy.special.softmax(X, axis=1) + scipy.special.expit(X) - scipy.special.logsumexp(X, axis=1)[:, None]",
    "X @ np.arange(8.0).reshape(4, 2)",
    "import numpy; from numpy import array; numpy.tanh(array(X))",
    "X if isinstance(X, np.ndarray) and type(X) is np.ndarray and not hasattr(X, 'columns') else -X",
    "pd.DataFrame(X, columns=list('abcd')).assign(e=lambda t: t.a * t.b)",
]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("source", NUMPY)
def test_numpy(source, dtype):
    model = agrees(source, MATRIX.astype(dtype))
    assert not onnxctx.load(model).interface.whole_batch
    assert len(run(model, MATRIX[:0])["transform"]) == 0


@pytest.mark.parametrize(
    "source",
    [
        "X - X.mean(axis=0)",
        "X / len(X)",
        "np.cumsum(X, axis=0)",
        "X[::-1]",
        "X - X[X > 0].min()",
        "X if X.max() > 1 else -X",
        "X * float(X[0, 0])",
    ],
)
def test_answers_that_depend_on_the_batch_follow_it(source):
    runner = onnxctx.load(agrees(source, MATRIX), batch_rows=4)
    np.testing.assert_allclose(runner.transform(MATRIX), function_of(source)(MATRIX))


def people(rows=60):
    rng = np.random.default_rng(0)
    when = pd.Series(pd.to_datetime(rng.integers(-3e9, 5e9, rows), unit="s"))
    return pd.DataFrame(
        {
            "a": np.where(rng.random(rows) < 0.2, np.nan, rng.normal(size=rows)),
            "b": rng.normal(size=rows).astype(np.float32),
            "n": rng.integers(0, 5, rows),
            "k": pd.array(np.where(rng.random(rows) < 0.2, None, rng.integers(0, 3, rows)), dtype="Int64"),
            "s": rng.choice(np.array(["x", "y", "None", np.nan], dtype=object), rows),
            "t": rng.choice(["x", "z"], rows),
            "when": when.mask(rng.random(rows) < 0.1),
            "since": when.astype("datetime64[ms]").sample(frac=1, random_state=0).to_numpy(),
        }
    )


PANDAS = [
    "pd.get_dummies(X[['b', 's', 't']]).reindex(columns=['s_x', 's_None', 's_q', 't_z', 'b'], fill_value=0)",
    "pd.DataFrame({'c': pd.Categorical(X.s, ['y', 'x', 'None']).codes, 'd': pd.cut(X.b, [-1, 0, 1]).cat.codes})",
    "pd.concat([X.s.str.contains('on|y', na=False), X.t.str.startswith(('z', '.'), na=True)], axis=1)",
    "(X.t + '.é').str.endswith('x.é', na=False)",
    "pd.concat([(X.when - X.since).dt.total_seconds(), (X.when - X.since) / pd.Timedelta(days=7)], axis=1)",
    "X[['a', 'n']].map(lambda v: v * 2).transform(np.abs).set_axis(['p', 'q'], axis=1).count(axis=1)",
    "import math; X[['n']].squeeze(axis=1).apply(lambda v: math.log(v + 1)) + X.a.combine_first(X.n)",
    "X.assign(c=X.a * X['b'], d=lambda t: t.c + 1)[['c', 'd', 'n']]",
    "X = X.copy(); X['r'] = X['a'] / X['n']; X['one'] = 1; X.drop(columns=['s', 't', 'when', 'since'])",
    "X = X[['a', 'b']].copy(); X.rename(columns={'a': 'q'}, inplace=True); X.q += 1; X",
    "X[['a', 'k']].fillna({'a': -1, 'k': 9})",
    "X[['s']].fillna('gap')",
    "X[['a', 'b', 'n']].fillna(X[['a', 'b', 'n']].median())",
    "X[['a', 's', 'k', 'when']].isna()",
    "X[['a', 'b', 'n']].clip(lower=-0.5, upper=2.5)",
    "X[['a', 'n']].clip(upper=pd.Series({'n': 2, 'a': 0}), axis=1)",
    "X[['a', 'n']].where(X[['a', 'n']] > 0.5, -1)",
    "X['n'].mask(X['a'] > 0).to_frame()",
    "X['s'].map({'x': 1, 'None': 2}).to_frame()",
    "X['s'].map({'x': 'ex', np.nan: 'gap'}).to_frame()",
    "X['n'].map(defaultdict(lambda: -1, {1: 0.5})).to_frame()",
    "X[['s', 't']].replace({'x': 'y', 'y': 'x', 'z': np.nan})",
    "X[['t']].replace({'x': 1, 'z': 0}).astype(float)",
    "(1 / X[['n', 'a']]).replace([np.inf, -np.inf], np.nan)",
    "X[['n', 'b']].replace({'n': {0: 10}})",
    "pd.concat([X.s.isin(['x', 'q']), X.n.isin([1, 2]), X.a.isin([np.nan])], axis=1)",
    "pd.DataFrame({'p': X.s == 'x', 'q': X.s != 'None', 'r': X.s == X.t, 'u': X.k > 0}, index=X.index)",
    "(X.s + '_' + X.t + X.n.astype(str)).to_frame()",
    "X[['n', 'b']].astype({'n': 'float32', 'b': int})",
    "pd.cut(X.a, [-1, 0, 0.5, 1], labels=False).to_frame()",
    "pd.cut(X.n, [0, 1, 3], labels=['low', 'high'], include_lowest=True).to_frame()",
    "pd.cut(X.n, [0, 1, 4], right=False, labels=[5, 7]).astype(float).to_frame()",
    "X[['a', 'b']].to_numpy() + X[['n']].values",
    "np.log1p(X[['a', 'n']].abs())",
    "X.select_dtypes('number').sub(X.n, axis=0).round(1)",
    "pd.DataFrame({f: getattr(X[['a', 'b', 'n']], f)(axis=1) for f in ('sum', 'mean', 'max', 'std', 'median')})",
    "X[['a', 'n']] - pd.Series({'n': 1, 'a': 2})",
    "pd.DataFrame({'q': X.n // X.n.clip(0, 2), 'r': X.n % 2, 'w': np.where(X.t == 'x', X.a, 0)})",
    "X = X[['a', 'n']].copy(); X.loc[X.n > 2, 'a'] = 0; X.loc[X.a < 0, 'a'] *= -1; X.loc[X.n == 1, 'new'] = 5; X",
    "X.iloc[:, :3].loc[:, 'b':'n']",
    "X.apply(lambda row: row['a'] * row.n, axis=1).to_frame()",
    "X.a.apply(lambda v: v**2 + 1).between(1, 2).to_frame()",
    "X[['a', 'n']].apply(lambda column: column * 2)",
    "pd.DataFrame({'d': (X.when - X.since).dt.days, 'late': X.when > pd.Timestamp('2000-01-01')})",
    "(X.since.dt.month.astype(str) + X.t).to_frame()",
    "X[['n', 'a']] if isinstance(X, pd.DataFrame) and 'n' in X.columns else None",
]


@pytest.mark.parametrize("source", PANDAS)
def test_pandas(source):
    agrees(source, people())


FIELDS = ["year", "quarter", "month", "day", "day_of_week", "day_of_year", "hour", "minute", "second"]
CALENDAR = f"pd.DataFrame({{f: getattr(X.when.dt, f) for f in {FIELDS}}})"


@given(
    st.lists(st.datetimes(datetime.datetime(1700, 1, 1), datetime.datetime(2250, 1, 1)) | st.none(), min_size=1),
    st.sampled_from(["s", "ms", "us", "ns"]),
)
def test_the_calendar(moments, unit):
    leap_days = [
        "1900-02-28",
        "1900-03-01",
        "2000-02-29",
        "2024-12-31",
        "1969-12-31T23:59:59",
        "2100-03-01",
        "1970-01-01",
    ]
    X = pd.DataFrame({"when": pd.Series([*map(pd.Timestamp, leap_days), *moments]).astype(f"datetime64[{unit}]")})
    agrees(CALENDAR, X, X)


STEPS = [
    "X + 1.5",
    "X * X",
    "X.clip(-1, 2)",
    "X.fillna(0)",
    "X.where(X > 0)",
    "X.abs()",
    "-X",
    "X.round()",
    "X // 2",
    "X.assign(a=X.b - X.n)",
    "X.replace(0, 3)",
    "X.astype(float)",
]


@given(st.lists(st.sampled_from(STEPS), min_size=1, max_size=4))
def test_chains_of_pandas_steps(steps):
    agrees("; ".join([*(f"X = {step}" for step in steps), "X"]), people()[["a", "b", "n"]].astype({"b": float}))


def test_names_and_dtypes_reach_the_next_column_transformer():
    engineer = function_of(
        "X.assign(month=X.when.dt.month, band=pd.cut(X.n, [-1, 1, 9]), both=X.s.fillna('?') + X.t, a=X.a.fillna(0))"
        ".drop(columns=['when', 'since', 'k'])"
    )
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["month", "band", "both", "s"]),
        (StandardScaler(), make_column_selector("^[abn]$")),
    )
    X = people(120)
    assert_exact(make_pipeline(FunctionTransformer(engineer), columns, Ridge()).fit(X[:80], X.n[:80]), X[:9], X[80:])


@pytest.mark.parametrize("source", ["X.toarray() + 1", "np.asarray(X.todense())", "np.log1p(X) * 2", "X[:, [0, 2]]"])
def test_sparse_input(source):
    X = people()[["t", "n"]]
    assert_exact(
        make_pipeline(OneHotEncoder(), FunctionTransformer(function_of(source)), Ridge()).fit(X, X.n), X[:5], X
    )


def doubled(function):
    @functools.wraps(function)
    def wrapper(*args):
        return 2 * np.asarray(function(*args))

    return wrapper


class Winsorizer(TransformerMixin, BaseEstimator):
    calls = 0

    def fit(self, X, y=None):
        self.bounds_ = np.quantile(validate_data(self, X), [0.1, 0.9], axis=0)
        return self

    @property
    def low(self):
        return self.bounds_[0]

    @staticmethod
    def _shrink(X):
        return asarray(X) / 3

    @doubled
    def _clip(self, X):
        return np.clip(check_array(X), self.low, self.bounds_[1])

    def transform(self, X, y=None):
        check_is_fitted(self)
        self.calls += 1
        return self._shrink(self._clip(validate_data(self, X, reset=False, dtype=[np.float64, np.float32])))


class Shifted(Winsorizer):
    def transform(self, X):
        return super().transform(X) + Winsorizer.transform(self, X) + 1


class ClippedScaler(StandardScaler):
    def transform(self, X):
        return np.clip(super().transform(X), -1, 1)


class Cautious(LogisticRegression):
    def predict(self, X):
        return self.classes_[(self.predict_proba(X)[:, 1] > 0.8).astype(int)]


class Committee(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.members_ = [make_pipeline(Winsorizer(), LogisticRegression(C=c)).fit(X, y) for c in (0.1, 10)]
        self.classes_ = self.members_[0].classes_
        return self

    def predict_proba(self, X):
        first = self.members_[0]
        return np.mean([first[-1].predict_proba(first[:-1].transform(X)), self.members_[1].predict_proba(X)], axis=0)

    def predict(self, X):
        return self.classes_.take(np.argmax(self.predict_proba(X), axis=1))


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("cls", [Winsorizer, Shifted, ClippedScaler, Cautious, Committee])
def test_classes_export_and_stay_unchanged(cls, named):
    X = pd.DataFrame(MATRIX, columns=list("abcd")) if named else MATRIX
    estimator = cls().fit(X[:40], np.where(MATRIX[:40, 0] > 0, "yes", "no"))
    before = pickle.dumps(estimator)
    onnxctx.to_onnx(estimator, X[:5])
    assert pickle.dumps(estimator) == before
    assert_exact(estimator, X[:5], X[40:])


@pytest.mark.parametrize(
    "options",
    [
        {"func": np.log1p, "inverse_func": np.expm1},
        {"func": np.sqrt, "inverse_func": lambda y: y**2},
        {"transformer": make_pipeline(RobustScaler(), MinMaxScaler(), StandardScaler())},
        {},
    ],
)
@pytest.mark.parametrize("targets", [0, [0], [0, 1]])
def test_transformed_targets(options, targets):
    model = TransformedTargetRegressor(Ridge(), **options).fit(MATRIX[:40], np.exp(MATRIX[:40, targets]))
    assert_exact(model, MATRIX[:5], MATRIX[40:])


REFUSED = {
    "X if X.max() > 1 else X[:, :2]": "depend on the values in the batch",
    "X + np.random.normal(size=4)": "random",
    "X + np.random.default_rng().random()": "random",
    "from numpy.random import rand; X + rand()": "random",
    "X * random.random()": "random",
    "X + scipy.stats.norm.rvs()": "random",
    "X + time.time()": "clock",
    "X + datetime.date.today().year": "clock",
    "X + pd.Timestamp('now').year": "clock",
    "np.array([X[i] for i in range(len(X))])": "Python number",
    "np.hstack([X, np.ones((7, 1))])": "batch size",
    "X + np.ones((7, 4))": "batch size",
    "X.reshape(7, 4)": "number of rows",
    "np.fft.fft(X).real": "fft",
    "scipy.stats.rankdata(X)": "rankdata",
    "np.ones((7, 4))": "does not come from the rows",
    "pd.DataFrame(X).dropna()": "dropna",
    "pd.cut(X[:, 0], 3)": "edges",
}


@pytest.mark.parametrize(("source", "reason"), REFUSED.items())
def test_refusals_hold_without_verification(source, reason):
    with pytest.raises(onnxctx.UnsupportedError, match=rf"(?s)FunctionTransformer: cannot trace <string>:\d.*{reason}"):
        onnxctx.to_onnx(FunctionTransformer(function_of(source)), MATRIX[:7], verify=False)


def swallowing(X):
    try:
        if np.fft.fft(X).any():  # the line that is reported
            return -X
    except Exception:
        pass
    return X


def test_a_refusal_that_the_code_catches_still_counts():
    with pytest.raises(onnxctx.UnsupportedError, match=r"test_tracing\.py:\d+ \(`if .*the line that is reported"):
        onnxctx.to_onnx(FunctionTransformer(swallowing), MATRIX, verify=False)


def test_a_generator_kept_on_the_estimator_is_refused_and_left_alone():
    class Jitter:
        rng = np.random.default_rng(0)

        def transform(self, X):
            return X + self.rng.normal()

    with pytest.raises(onnxctx.UnsupportedError, match="random"):
        onnxctx.to_onnx(Jitter(), MATRIX, verify=False)
    assert Jitter.rng.normal() == np.random.default_rng(0).normal()


def test_an_unfitted_class_is_named():
    with pytest.raises(onnxctx.InputError, match="not to be fitted"):
        onnxctx.to_onnx(Winsorizer(), MATRIX)


@pytest.mark.parametrize(
    "source",
    [
        "pd.get_dummies(X[['s']])",
        "pd.get_dummies(X[['s']], drop_first=True).reindex(columns=['s_y'], fill_value=0)",
        "pd.get_dummies(X[['s']]).reindex(columns=['s_y'])",
        "X.s.astype('category').cat.codes",
        "pd.Categorical(X.s).codes",
        "X[['a']].squeeze()",
    ],
)
def test_pandas_whose_meaning_changes_with_the_batch_is_refused(source):
    with pytest.raises(onnxctx.UnsupportedError, match="cannot trace"):
        onnxctx.to_onnx(FunctionTransformer(function_of(source)), people(), verify=False)


def test_results_for_masked_rows_go_back_to_those_rows():
    assert agrees("m = X[:, 0] > 0; y = np.zeros(len(X)); y[m] = X[m].sum(axis=1); y[~m] = X[~m][:, 1]; y", MATRIX)
