"""Every way in which code can observe a stand-in is followed or refused. Verification is off throughout."""

import functools
import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.ndimage
import scipy.signal
from sklearn.feature_extraction import DictVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.metrics import pairwise
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, MultiLabelBinarizer, StandardScaler

import onnxctx
from agreement import assert_exact, operators
from traced_programs import SCOPE, Step, frame, verdict

MATRIX = np.random.default_rng(0).normal(size=(12, 9))
EXTRAS = {"scipy": scipy, "pairwise": pairwise, "SPOTS": MATRIX[:3], "pl": pl, "col": pl.col}
EXTRAS["BINS"] = pd.Series([0.5, -1.0], pd.IntervalIndex.from_breaks([-1.0, 0.0, 2.5]))
EXTRAS["KEYED"] = pl.DataFrame({"s": ["x", "y", "x"], "i": [0, 1, 1], "n": [4, 5, None], "w": ["p", None, "q"]})
pytestmark = pytest.mark.filterwarnings("ignore")


def exported(function, sample):
    step = function if hasattr(function, "transform") else FunctionTransformer(function)
    return onnxctx.load(onnxctx.to_onnx(step, sample, verify=False))


def is_exact(step, make=frame):
    return "exact" in {verdict(step, make(0), make(number)) for number in (1, 2)} - {"rejected"}


def ratio(X):
    def one(row):
        try:
            return row["f"] / row["i"]
        except ZeroDivisionError:
            return 0.0 if row.s == "x" else -1

    return X.apply(one, axis=1)


def matching(X):
    def one(value):
        match value:
            case None | float():
                return 0
            case "x" | "y":
                return 1
            case str(text):
                return len(text)

    return X.o.apply(one)


def looping(X):
    out = []
    for (_, row), flag in zip(X.iterrows(), X.b, strict=True):
        if flag:
            out.append(row.f)
            continue
        out.append(math.hypot(row.i, row.j))
    return pd.DataFrame({"p": out, "q": [t.i * 2 for t in X.itertuples()]}, index=X.index)


def scorecard(X):
    """Its 20 conditions make a million paths, unless they are joined as they end."""

    def points(row):
        total, band = 0, "low"
        for edge in np.arange(-4, 5).tolist():
            if row.f > edge / 2:
                total += 10
            if row.i == edge or row.g < edge:
                total -= 0.5
        if total > 30:
            band = "high"
        if row.s == "x":
            total = total / row.j
        return total if band == "low" else -total

    return X.apply(points, axis=1)


def filling_an_empty_frame(X):
    out = pd.DataFrame()
    out["p"] = X.f * 2
    out["q"] = out.p + X.i
    return pd.concat([out, X.g], axis=1)


def on_chosen_rows(X):
    X, known = X.copy(), X.f.notna() & (X.i != 0)
    X.loc[known, "new"] = X.loc[known, "f"].astype(int) + X[known].apply(lambda row: 1 / row.i, axis=1)
    return X[["new", "g"]]


def through_views(X):
    values = X[["f", "g"]].to_numpy().copy()
    left, right = np.split(values, 2, axis=1)
    left[left < 0] = 9
    np.transpose(right)[0] += 1
    return values


def chained(X):
    """pandas 2 changes X here, and pandas 3 does not."""
    X = X.copy()
    X["f"].fillna(7, inplace=True)
    X["g"][X.i > 0] = 5
    return X[["f", "g"]]


@functools.singledispatch
def dispatched(X):
    return X.f


dispatched.register(pd.DataFrame, lambda X: X.g)


def expanding(X):
    return X.apply(lambda row: pd.Series({"p": row.i + 1, "q": row.f or 2}), axis=1)


@pytest.mark.parametrize(
    "function",
    [
        ratio,
        matching,
        looping,
        scorecard,
        filling_an_empty_frame,
        on_chosen_rows,
        through_views,
        chained,
        dispatched,
        expanding,
    ],
)
def test_functions(function):
    assert is_exact(FunctionTransformer(function))


@pytest.mark.parametrize(
    "source",
    [
        "X.f.apply(lambda v: (v > 0) + (v > 1))",
        "X.f.fillna(0).apply(lambda v: round(v + 0.175, 2))",
        "X.d.apply(lambda when: 0 if when is pd.NaT else 1)",
        "X.d.values < np.datetime64('2021-01-01')",
        "X.k // X.j.astype('Int64')",
        "X.d.dt.month.fillna(0).astype(str)",
        "X.apply(lambda r: {('x', 1): 5, ('y', 0): 6}.get((r.s, r.j), -1), axis=1)",
        "X.s.apply(lambda s: TABLE.loc[s, 'rate'] if s in TABLE.index else 0.0)",
        "X.merge(PAIRS, how='left', on=['s', 'i'])['count_'].values",
        "TABLE.rate.reindex(X.s).to_numpy()",
        "X.f.map(BINS)",
        "X.f.case_when([(X.b, 1.0), (lambda f: f > 0, X.g)])",
        "pd.cut(X.f, [-1.0, 0.0, 2.5]).map(BINS).astype(float)",
        "pd.get_dummies(pd.cut(X.f, [-1, 0, 3], labels=['p', 'q']), prefix='f', dummy_na=True)",
        "X[['f', 'i', 'j']].idxmin(axis=1)",
        "X.rename(columns={'f': 'f f'}).eval('z = (`f f` > 0 & i < 2 | s == \"x\") * abs(g)').z",
        "X.f if hasattr(RATES, 'absent') or getattr(math, 'absent', None) else X.g",
        "np.vectorize(lambda v: 1.0 if v > 0 else v * 2)(X.f)",
    ],
)
def test_expressions(source):
    assert is_exact(Step(source, SCOPE | EXTRAS))


@pytest.mark.parametrize(
    "source",
    [
        "np.percentile(X, [25, 90], axis=1).T",
        "np.argsort(-X, axis=1)[:, :3]",
        "np.cumprod(X, axis=1)",
        "scipy.signal.savgol_filter(X, 5, 2, deriv=1, axis=1)",
        "scipy.ndimage.gaussian_filter1d(X, 1.0)",
        "np.array([np.convolve(row, [1, 2, 1], 'valid') for row in X])",
        "np.apply_along_axis(lambda row: row.max() - row[0] if row[1] > 0 else 0.0, 1, X)",
        "pairwise.rbf_kernel(X, SPOTS, gamma=0.1)",
        "pairwise.pairwise_distances(X, SPOTS, metric='manhattan')",
        "pairwise.cosine_similarity(X, SPOTS)",
    ],
)
def test_numbers(source):
    with_a_gap = np.where(np.arange(108).reshape(12, 9) == 13, np.nan, MATRIX)
    assert is_exact(Step(source, SCOPE | EXTRAS), lambda number: with_a_gap if number == 2 else MATRIX + number)


@pytest.mark.parametrize(
    "source",
    [
        "X.join(KEYED, on=['s', 'i'], how='left', maintain_order='left').select('n')",
        "X.lazy().with_columns(col('f', 'g').fill_null(0).name.suffix('_')).select('^._$').collect()",
        'X.drop("k").select(pl.selectors.numeric()).fill_null(1).to_numpy()',
        "(X['f'].fill_null(X['g'].mean()) * np.sqrt(X['j'])).to_frame()",
        "X['s'].map_elements(lambda s: len(s) if s != 'x' else None, return_dtype=pl.Int64)",
        "X.select(col('d').dt.strftime('%Y-%m-%d').str.to_date('%Y-%m-%d').dt.weekday())",
        "X.select((col('d') - col('d').dt.month_start()).dt.total_days())",
    ],
)
def test_polars(source):
    assert is_exact(Step(source, SCOPE | EXTRAS), lambda number: pl.from_pandas(frame(number + 5)))


def test_polars_nan_is_refused_where_the_code_treats_it_unlike_null():
    model = exported(lambda X: X.fill_null(0.0), pl.DataFrame({"a": [1.0, None]}))
    with pytest.raises(onnxctx.InputError, match="NaN"):
        model.transform(pl.DataFrame({"a": [np.nan]}))


def test_a_guard_rejects_rows_and_does_not_tie_them_together():
    def guarded(X):
        if X.empty or len(X) != X.shape[0]:
            raise ValueError("no rows")
        if X[["f"]].isna().sum().sum() > 0:
            raise ValueError(f"missing values in {X.index[X.f.isna()]}")
        return X[["f"]]

    model = exported(guarded, frame(0))
    assert not model.interface.whole_batch
    with pytest.raises(onnxctx.InputError, match="guarded raises an error"):
        model.transform(frame(0).assign(f=np.nan))


def test_an_inner_steps_checks_hold_only_on_its_path():
    imputer, ridge = SimpleImputer().fit(MATRIX), Ridge().fit(MATRIX, MATRIX[:, :2])

    def predict(X):
        try:
            return ridge.predict(X)
        except ValueError:
            return ridge.predict(imputer.transform(X)) + 1

    gaps = np.where(MATRIX > 1, np.nan, MATRIX)
    model = exported(predict, MATRIX)
    assert model.interface.whole_batch
    for rows in (MATRIX, gaps):
        np.testing.assert_allclose(model.transform(rows), predict(rows))


def test_an_edit_in_place_reaches_the_later_steps_of_a_union():
    def capped(X):
        X.loc[X["a"] > 0, "a"] = 0
        return X[["a"]]

    X = pd.DataFrame(MATRIX[:, :2], columns=["a", "b"])
    union = make_union(StandardScaler(), FunctionTransformer(capped), StandardScaler()).fit(X.copy())
    assert_exact(union, X, X * 3, verify=False)


def test_code_that_pairs_the_index_with_a_new_one_needs_rows_from_zero():
    def pairing(X):
        return X[["f"]].assign(p=pd.Series(X.g.values))

    with pytest.raises(onnxctx.UnsupportedError, match=r"index=X\.index"):
        exported(pairing, frame(1))
    with pytest.raises(onnxctx.InputError, match="reset_index"):
        exported(pairing, frame(0)).transform(frame(1))


class Remembering:
    def __init__(self, remember):
        self.remember, self.top, self.calls, self.seen, self.cache = remember, 1.0, 0, [], {}

    def transform(self, X):
        return self.remember(self, X)


def running_top(self, X):
    self.top = np.maximum(self.top, X.max())
    return X / self.top


def counting(self, X):
    self.calls += 1
    return X * (self.calls > 5)


def listing(self, X):
    self.seen.append(1)
    return X * len(self.seen)


def caching(self, X):
    return X - self.cache.setdefault("mean", X.mean())


@pytest.mark.parametrize("remember", [running_top, counting, listing, caching])
def test_state_between_calls_is_refused(remember):
    step = Remembering(remember)
    with pytest.raises(onnxctx.UnsupportedError, match="keeps no state"):
        exported(step, MATRIX)
    assert (step.top, step.calls, step.seen, step.cache) == (1.0, 0, [], {})


def carrying(X):
    total, out = 0, []
    for value in X.f:
        total += value
        out.append(total)
    return out


def swallowing(X):
    def look_up(value):
        try:
            return hash(value)
        except Exception:
            return 0

    return X.f.apply(look_up)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (carrying, "keeps `total`"),
        (swallowing, "key of a dict"),
        (lambda X: (pd.to_datetime("today") - X.d).dt.days, "clock"),
        (lambda X: X[X.f > 0], "some of the rows"),
        (lambda X: X.merge(pd.DataFrame({"i": [1, 1], "v": [2, 3]}), how="left").v, "key twice"),
        (lambda X: X.f.fillna(0, limit=1), "limit="),
        (lambda X: X.apply(lambda row: row.k if row.b else -2.5, axis=1).round(), "may be objects"),
        (lambda X: X.groupby("s").f.transform("mean"), "groupby.*Learn a table in fit"),
    ],
)
def test_refusals_name_the_construct(function, reason):
    with pytest.raises(onnxctx.UnsupportedError, match=rf"test_paths\.py:\d+.*{reason}"):
        exported(function, frame(0))


def test_rows_as_dicts_and_as_lists_reach_their_encoders():
    X = frame(1, 30)[["i", "s", "j"]].fillna("gap")
    records = make_pipeline(FunctionTransformer(lambda X: X.to_dict("records")), DictVectorizer()).fit(X[:6])
    assert_exact(records, X[:6], X[6:])
    tags = pd.DataFrame({"tags": [["a", "b"], [], ["c", "a", "a"], ["new"]]})
    binarizer = MultiLabelBinarizer().fit(tags.tags[:3])
    model = exported(lambda X: binarizer.transform(X["tags"]), tags[:3])
    np.testing.assert_array_equal(model.transform(tags), binarizer.transform(tags.tags))


def test_a_loop_over_the_columns_joins_them_once():
    def by_column(X):
        X = X.copy()
        for column in range(X.shape[1]):
            X[:, column] = np.clip(X[:, column], -1, column)
        return X

    assert operators(assert_exact(FunctionTransformer(by_column).fit(MATRIX), MATRIX, MATRIX)).count("Concat") == 1
