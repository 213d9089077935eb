"""Random programs over the traced subset, and the judge that compares each with the real library.

A program is exact, rejected on both sides, or refused. Run this file for a long search:

    python tests/traced_programs.py 10000 --seed 1
"""

import argparse
import collections
import contextlib
import functools
import math
import re
import warnings

import numpy as np
import pandas as pd
import polars as pl
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

import onnxctx

# Each {x} is filled from the rules of that name. The first list of a name ends the recursion.
RULES = {
    "k": (["0", "1", "2", "-1", "3", "0.5", "-2.5", "10"], []),
    "op": (["+", "-", "*", "/", "//", "%"], []),
    "cmp": (["<", "<=", ">", ">=", "==", "!="], []),
    "word": (["'x'", "'y'", "'None'", "''", "'é ü'", "'new'"], []),
    "reduce": (["sum", "mean", "min", "max", "median", "count", "prod"], []),
    # Series of numbers, of flags and of text
    "n": (
        [
            "X.f",
            "X.g",
            "X.i",
            "X.j",
            "X.k",
            "X.i",
            "X.f",
            "X.d.dt.month",
            "X.s.map(CODES)",
            "X.c.map(RATES).astype(float)",
        ],
        [
            *["({n} {op} {n})", "({n} {op} {k})", "({k} {op} {n})", "({n} ** 2)", "(-{n})", "{n}.abs()", "{n}.round()"],
            *["{n}.fillna({k})", "{n}.fillna({n})", "{n}.clip({k}, {k})", "{n}.clip(lower={n})", "{n}.where({b})"],
            *["{n}.where({b}, {k})", "{n}.mask({b}, {n})", "{n}.astype(float)", "{n}.astype(int)", "{b}.astype(int)"],
            *["{n}.astype('Int64')", "{n}.replace({k}, {k})", "{n}.replace([np.inf, -np.inf], np.nan)", "({b} * {k})"],
            *["{n}.replace(<0: np.nan, 1: 7>)", "{n}.map(<0: 5, 1: 6, 2.5: 7>)", "{t}.map(CODES)", "{t}.map(RATES)"],
            *[
                "{n}.apply(lambda v: {v})",
                "{n}.map(lambda v: {v}, na_action='ignore')",
                "{n}.apply(guarded(lambda v: {v}))",
            ],
            *[
                "{t}.apply(lambda s: {w})",
                "{t}.map(lambda s: {w})",
                "X.apply(lambda r: {r}, axis=1)",
                "X[['f', 'i', 'j']].apply(lambda r: {q}, axis=1)",
            ],
            *[
                "X.apply(guarded(lambda r: {r}), axis=1)",
                "pd.Series([{v} for v in {n}], X.index)",
                "np.maximum({n}, {n})",
            ],
            *[
                "pd.Series(np.where({b}, {n}, {k}), X.index)",
                "pd.Series({a}, X.index)",
                "pd.Series({a})",
                "np.floor({n})",
            ],
            *[
                "pd.concat([{n}, {n}], axis=1, keys=['p', 'q']).{reduce}(axis=1)",
                "pd.cut({n}, [-1, 0, 2, 9], labels=False)",
            ],
            *["pd.cut({n}, [-np.inf, 0, 2], right=False).cat.codes", "{n}.add({n}, fill_value={k})", "{t}.str.len()"],
            *["X.join(TABLE, on='s').rate", "X.merge(PAIRS, how='left', on=['s', 'i']).count_.set_axis(X.index)"],
            *[
                "assigned({n}, {b}, {k})",
                "assigned({n}, {b}, {n})",
                "doubled_under({n}, {b})",
                "{n}[{b}].reindex(X.index)",
            ],
            *[
                "({n} - {n}.max())",
                "({n} / len(X))",
                "({n} if {b}.any() else {n})",
                "checked({n}, {b})",
                "as_integers({n})",
            ],
            *[
                "X.eval('f * i - j')",
                "X[['f', 'g', 'i']].quantile(0.25, axis=1)",
                "X[['f', 'g', 'j']].cumsum(axis=1).j",
            ],
        ],
    ),
    "b": (
        ["X.b", "X.f.isna()", "(X.i > 0)", "(X.s == 'x')"],
        [
            *[
                "({n} {cmp} {n})",
                "({n} {cmp} {k})",
                "({b} & {b})",
                "({b} | {b})",
                "({b} ^ {b})",
                "(~{b})",
                "{n}.isna()",
            ],
            *["{t}.notna()", "({t} == {word})", "({t} != {t})", "{n}.isin([{k}, {k}])", "{t}.isin([{word}, np.nan])"],
            *["{n}.between({k}, {k})", "{n}.apply(lambda v: {c})", "{t}.apply(lambda s: {e})", "{n}.astype(bool)"],
            *["{b}.fillna(False).astype(bool)", "pd.concat([{b}, {b}], axis=1, keys=['p', 'q']).any(axis=1)"],
        ],
    ),
    "t": (
        ["X.s", "X.o", "X.c", "X.s"],
        [
            *[
                "{t}.fillna({word})",
                "{t}.where({b}, {word})",
                "{t}.mask({b}, {t})",
                "({t} + {t})",
                "{t}.astype(object)",
            ],
            *[
                "{t}.replace({word}, {word})",
                "{t}.map(<'x': 'y', 'None': 'z'>)",
                "{t}.apply(lambda s: {u})",
                "{t}.map(lambda s: {u})",
                "{t}.str.upper()",
            ],
            *["{n}.astype(str)", "{n}.apply(lambda v: {word} if {c} else {word})", "assigned({t}, {b}, {word})"],
            *[
                "pd.cut({n}, [-1, 0, 9], labels=['x', 'y'])",
                "pd.Series(np.select([{b}, {b}], ['x', 'y'], 'z'), X.index)",
            ],
            *["X[['f', 'g', 'i']].idxmax(axis=1)", "X.join(TABLE, on='o').region", "{t}.astype('category')"],
        ],
    ),
    # numpy vectors
    "a": (
        ["X.f.to_numpy()", "X.i.values", "np.asarray(X.g)"],
        [
            *[
                "({a} {op} {a})",
                "({a} {op} {k})",
                "np.where({a} {cmp} {k}, {a}, {a})",
                "np.nan_to_num({a}, posinf=9, neginf=-9)",
            ],
            *["np.clip({a}, -1, 2)", "np.column_stack([{a}, {a}]).max(axis=1)", "written({a}, {a} {cmp} {k}, {k})"],
            *[
                "np.array([{v} for v in {a}], float)",
                "np.array([5.0, 6, 7])[X.j.values]",
                "np.digitize({a}, [0, 1, 2])",
            ],
            *["np.percentile(np.c_[{a}, {a}, {a}], 25, axis=1)", "np.sort(np.c_[{a}, {a}], axis=1)[:, 0]"],
            *["np.argsort(np.c_[{a}, {a}, {a}], axis=1, kind='stable')[:, 1]", "{n}.to_numpy(float)"],
        ],
    ),
    # One number `v`, and conditions on it
    "v": (
        ["v", "v", "{k}"],
        [
            *[
                "({v} {op} {v})",
                "(v {op} {k})",
                "({v} if {c} else {v})",
                "min({v}, {v})",
                "max({v}, {k})",
                "abs({v})",
                "int({v})",
            ],
            *[
                "float({v})",
                "round({v})",
                "round({v} / 3, 1)",
                "math.floor({v})",
                "({c} + {c})",
                "({v} or {v})",
                "({v} and {k})",
            ],
            *[
                "(math.sqrt({v}) > 1.1)",
                "(math.log({v}) > 0.1)",
                "<0: 5, 1: 0.5>.get({v}, {k})",
                "<0: 5, 1: 6, 2: 7>[{v}]",
            ],
            *[
                "[4, 5, 6][{v}]",
                "({v} ** 2)",
                "(None if {c} else {v})",
                "np.minimum({v}, {k})",
                "(v / np.float64({k}))",
            ],
        ],
    ),
    "c": (
        ["(v {cmp} {k})", "pd.isna(v)"],
        [
            *[
                "({v} {cmp} {v})",
                "({k} < {v} <= {k})",
                "({c} and {c})",
                "({c} or {c})",
                "(not {c})",
                "({v} in (0, 1, 2.5))",
            ],
            *["isinstance({v}, int)", "isinstance({v}, float)", "({v} is None)", "bool({v})", "math.isnan({v})"],
            *["({v} in range(3))", "({c} is True)", "(v != v)"],
        ],
    ),
    # One text `s`: numbers, conditions and texts
    "w": (["len(s)", "CODES.get(s, -1)", "CODES[s]", "RATES.get(s)"], ["({w} if {e} else {k})", "({w} {op} {w})"]),
    "e": (
        [
            "isinstance(s, str)",
            "(s == {word})",
            "(s in CODES)",
            "pd.isna(s)",
            "(s is None)",
            "bool(s)",
            "(s in ['x', 'é ü'])",
        ],
        ["({e} and {e})", "({e} or {e})", "(not {e})", "({w} {cmp} {k})"],
    ),
    "u": (["s", "{word}", "s.lower()", "str(s)", "None"], ["({u} if {e} else {u})", "({u} + {u})", "({u} or {word})"]),
    # A row `r` of objects, or of numbers
    "r": (
        ["r.f", "r['i']", "r.j", "r.k", "r.b", "r.g", "RATES.get(r.s, 0)"],
        [
            "({r} {op} {r})",
            "({r} if {r} {cmp} {r} else {r})",
            "({r} if r.s == {word} else {k})",
            "max({r}, {r})",
            "int({r})",
        ],
    ),
    "q": (["r.f", "r['i']", "r.j", "r.sum()", "r.iloc[1]"], ["({q} {op} {q})", "({q} if {q} {cmp} {k} else {k})"]),
}


POLARS_RULES = {name: RULES[name] for name in ("k", "op", "cmp", "word")} | {
    "start": (
        ["X.select({n})", "X.select({b})", "X.select({t})", "X.with_columns(p={n})['p']", "(X['f'] {op} X['i'])"],
        [],
    ),
    "n": (
        ["col('f')", "col('g')", "col('i')", "col('j')", "col('k')", "col('d').dt.month().cast(pl.Int64)"],
        [
            *["({n} {op} {n})", "({n} {op} {k})", "({k} {op} {n})", "({n} ** 2)", "(-{n})", "{n}.abs()", "{n}.round()"],
            *[
                "{n}.fill_null({k})",
                "{n}.fill_null({n})",
                "{n}.cast(float).fill_nan({k})",
                "{n}.clip(-1, 2)",
                "{n}.sign()",
            ],
            *[
                "pl.when({b}).then({n}).otherwise({n})",
                "pl.when({b}).then({n})",
                "{n}.cast(pl.Int64)",
                "{b}.cast(pl.Int64)",
            ],
            *[
                "{n}.cast(pl.Int64, strict=False)",
                "pl.sum_horizontal({n}, {n})",
                "pl.max_horizontal({n}, {n})",
                "{n}.floor()",
            ],
            *[
                "pl.min_horizontal({n}, {k})",
                "pl.mean_horizontal({n}, {n})",
                "pl.coalesce({n}, {n}, {k})",
                "{n}.replace(0, 7)",
            ],
            *[
                "{t}.replace_strict(CODES, default={k})",
                "{t}.replace_strict(CODES)",
                "{t}.str.len_chars().cast(pl.Int64)",
            ],
            *["({n} - {n}.max())", "({n} / pl.len())", "pl.sum_horizontal(col('f', 'i') * 2)"],
        ],
    ),
    "b": (
        ["col('b')", "col('f').is_null()", "(col('i') > 0)", "(col('s') == 'x')"],
        [
            *[
                "({n} {cmp} {n})",
                "({n} {cmp} {k})",
                "({b} & {b})",
                "({b} | {b})",
                "({b} ^ {b})",
                "(~{b})",
                "{n}.is_null()",
            ],
            *[
                "{n}.cast(float).is_nan()",
                "{t}.is_not_null()",
                "({t} == {t})",
                "{t}.is_in([{word}, {word}])",
                "{n}.eq_missing({n})",
            ],
            *[
                "{n}.is_between({k}, {k})",
                "{b}.fill_null(True)",
                "pl.any_horizontal({b}, {b})",
                "{t}.str.contains('x|ü')",
            ],
            *["{n}.cast(float).is_in([0.0, 2.5])", "{t}.str.starts_with('x')"],
        ],
    ),
    "t": (
        ["col('s')", "col('o')"],
        [
            *[
                "{t}.fill_null({word})",
                "({t} + {t})",
                "{t}.replace({word}, {word})",
                "{t}.str.to_uppercase()",
                "{t}.str.slice(1, 2)",
            ],
            *["pl.when({b}).then(pl.lit({word})).otherwise({t})", "pl.concat_str({t}, col('i'), separator='-')"],
            *[
                "{t}.str.strip_chars()",
                "{t}.str.replace_all('[xo]', '_')",
                "{t}.str.split(' ').list.get(1, null_on_oob=True)",
            ],
        ],
    ),
}


def guarded(function):
    def run(value):
        try:
            return function(value)
        except ZeroDivisionError:
            return -7
        except (ValueError, KeyError):
            return -8.5

    return run


def assigned(series, mask, value):
    frame = pd.DataFrame({"p": series})
    frame.loc[mask, "p"] = value
    return frame["p"]


def doubled_under(series, mask):
    series = series.copy()
    series[mask] = series[mask] * 2
    return series


def checked(series, mask):
    if mask.any():
        raise ValueError("a row is not allowed")
    return series


def as_integers(series):
    try:
        return series.astype(int)
    except ValueError:
        return series.fillna(-1)


def written(array, mask, value):
    array = array.copy()
    array[mask] = value
    return array


SCOPE = {"np": np, "pd": pd, "math": math, "CODES": {"x": 1, "y": 2, "None": 3}, "__name__": "theirs"}
SCOPE |= {f.__name__: f for f in (guarded, assigned, doubled_under, checked, as_integers, written)}
SCOPE["RATES"] = pd.Series({"x": 0.5, "é ü": -2.0, "": 4.0})
SCOPE["TABLE"] = pd.DataFrame({"rate": [1.5, 2.0, np.nan], "region": ["x", "north", "y"]}, index=["x", "y", ""])
SCOPE["PAIRS"] = pd.DataFrame({"s": ["x", "x", "y", np.nan], "i": [0, 1, 1, 2], "count_": [4, 5, 6, 7]})


@st.composite
def programs(draw, rules=RULES, starts="nnnbta"):
    """The source of an expression in ``X``."""

    def expand(name, depth):
        leaves, branches = rules[name]
        deeper = branches and depth and (depth >= top - (len(starts) == 1) or draw(st.integers(0, 3)))
        rule = draw(st.sampled_from(branches if deeper else leaves))
        rule = re.sub(r"<([^ =][^<>]*: [^<>]*)>", r"⟦\1⟧", rule)
        return re.sub(r"\{(\w+)\}", lambda found: expand(found[1], max(depth - 1, 0)), rule)

    top = draw(st.integers(2, 4))
    return expand(draw(st.sampled_from(starts)), top).replace("⟦", "{").replace("⟧", "}")


@functools.cache
def frame(number, rows=8):
    """Rows with gaps, zeros, negatives and odd text, under a shuffled index. One frame in four has no gaps."""
    rng = np.random.default_rng(number)

    def some(values, gap):
        return rng.choice(np.array([*values, *[gap] * (number % 4 > 0)], dtype=object), rows)

    texts = ["x", "y", "None", "", "é ü", " X\n"]
    return pd.DataFrame(
        {
            "f": some([0.0, 1.0, -1.0, 2.5, -0.75, 4.0], np.nan).astype(float),
            "g": some([0.0, 2.0, 3.0, -8.0, 0.5], np.nan).astype(float),
            "i": rng.integers(-2, 4, rows),
            "j": rng.integers(number % 2, 3, rows),
            "k": pd.array(some([0, 1, 2, -3], None), dtype="Int64"),
            "b": rng.random(rows) < 0.4,
            "s": pd.Series(list(some(texts, np.nan))),
            "o": pd.Series(some(texts, None if number % 2 else np.nan), dtype=object),
            "c": pd.Categorical(some(texts[:3], np.nan), texts[:3]),
            "d": pd.to_datetime(some(["2020-01-31", "1969-12-31", "2024-02-29"], None)),
        }
    ).set_axis(rng.permutation(rows) if number % 3 else range(rows))


class Step:
    def __init__(self, source, scope=SCOPE):
        self.function = eval(f"lambda X: {source}", dict(scope))

    def transform(self, X):
        return self.function(X)


def answer_or_error(method, X):
    try:
        return method(X.clone() if hasattr(X, "clone") else X.copy())
    except Exception as error:
        return error


def assert_same(got, want):
    got, want = (np.array(v.to_list() if hasattr(v, "to_list") else v, dtype=object).ravel() for v in (got, want))
    assert list(pd.isna(got)) == list(pd.isna(want)), f"{got} for {want}"
    for ours, theirs in zip(got[~pd.isna(got)], want[~pd.isna(want)], strict=True):
        same = (
            ours == theirs
            if isinstance(ours, str) or isinstance(theirs, str)
            else np.isclose(float(ours), float(theirs), 1e-9)
        )
        assert same, f"{got} for {want}"


REFUSALS = collections.Counter()


def verdict(step, sample, rows):
    """Raises AssertionError if the model and the code disagree."""
    try:
        model = onnxctx.load(onnxctx.to_onnx(step, sample, verify=False), threads=1)
    except onnxctx.OnnxCtxError as error:
        if "for any rows" not in str(error):
            REFUSALS[
                re.sub(r".*?:\d+( \(`.*`\))?: ", "", str(error))[:100]
                + repr(error.__cause__)[:90] * ("this use of the rows" in str(error))
            ] += 1
            return "refused"
        assert isinstance(answer_or_error(step.transform, rows), Exception), f"the code answers, and yet: {error}"
        return "rejected"
    is_pandas = isinstance(rows, pd.DataFrame)
    renumber = is_pandas and "index" in model.interface.refused_forms
    outcome = "rejected"
    for part in (rows, rows[:1], rows[1:2], rows[2:4]):
        part = part.reset_index(drop=True) if renumber else part
        got, want = answer_or_error(model.transform, part), answer_or_error(step.transform, part)
        if isinstance(got, Exception) and not isinstance(want, Exception):
            assert isinstance(got, onnxctx.InputError), repr(got)
            assert not re.search("rejects such rows too|ONNXRuntime", str(got)), f"{got}, for {want}"
            outcome = "past a limit" if outcome == "rejected" else outcome
        elif isinstance(want, Exception):
            # In a batch whose values are all missing, pandas infers another dtype, and fails on that.
            assert isinstance(got, Exception) or (len(part) < len(rows) and is_about_dtypes(want)), (
                f"{got} for {want!r}"
            )
        else:
            assert_same(got, want)
            if len(part) == len(rows) and not model.interface.whole_batch:
                assert_same(model.transform(part[:3]), np.asarray(got)[:3])
            outcome = "exact"
    return outcome


def is_about_dtypes(error):
    return isinstance(error, TypeError | AttributeError)


def check(source, number):
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        return verdict(Step(source), frame(number + 12), frame(number))


def check_polars(source, number):
    sample, rows = (pl.from_pandas(frame(own)) for own in (number + 12, number))
    with warnings.catch_warnings(action="ignore"):
        return verdict(Step(source, SCOPE | {"pl": pl, "col": pl.col}), sample, rows)


def polars_programs():
    return programs(POLARS_RULES, ["start"])


def search(count, number, strategy, judge):
    """Judge so many distinct programs. Returns the count of each verdict."""
    verdicts, seen = collections.Counter(), set()

    @seed(number)
    @settings(
        max_examples=3 * count,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(strategy, st.integers(0, 200))
    def run(source, rows):
        if source not in seen and len(seen) < count:
            seen.add(source)
            try:
                verdicts[judge(source, rows)] += 1
            except Exception as error:
                verdicts["wrong"] += 1
                print(f"WRONG {rows} {source}\n    {' '.join(repr(error).split())[:300]}", flush=True)
        if len(seen) == count:
            raise KeyboardInterrupt

    with contextlib.suppress(KeyboardInterrupt):
        run()
    return verdicts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--polars", action="store_true")
    arguments = parser.parse_args()
    kind = (polars_programs(), check_polars) if arguments.polars else (programs(), check)
    print(f"pandas {pd.__version__}: {dict(search(arguments.count, arguments.seed, *kind))}")
    for reason, times in REFUSALS.most_common(15):
        print(f"{times:6} refused: {reason}")
