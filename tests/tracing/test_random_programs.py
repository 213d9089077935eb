"""Random programs are exact, rejected on both sides, or refused. ``tests/traced_programs.py`` runs a long search."""

import numpy as np
import pandas as pd
import pytest

import onnxctx
import traced_programs as programs


@pytest.mark.parametrize(
    ("strategy", "judge", "count"),
    [(programs.programs(), programs.check, 200), (programs.polars_programs(), programs.check_polars, 80)],
    ids=["pandas", "polars"],
)
def test_no_program_is_wrong_and_few_are_refused(strategy, judge, count):
    verdicts = programs.search(count, 0, strategy, judge)
    assert not verdicts["wrong"]
    assert verdicts["exact"] > 0.8 * count


@pytest.mark.parametrize(
    ("rows", "source"),
    [
        (68, "X[['f', 'i']].apply(lambda r: 1 / (r.f % r.i), axis=1)"),
        (173, "X.s.apply(lambda s: RATES.get(s)).astype(bool)"),
        (55, "pd.cut(X.j / 2, [-1, 0, 9], labels=['x', 'y']).apply(lambda s: s.lower())"),
        (181, "assigned(X.f, X.k.apply(lambda v: v < 1), -2.5)"),
        (3, "X.k >= X.f ** 2"),
        (102, "assigned(X.s.apply(lambda s: None), X.b, 'x').map(lambda s: s or 'new')"),
        (53, "X.s.apply(lambda s: None if pd.isna(s) else 2).replace({0: np.nan, 1: 7}).astype(bool)"),
        (0, "pd.cut(X.i, [-1, 0, 9], labels=['x', 'y']).apply(lambda s: CODES.get(s, -1)).astype(float)"),
        (0, "pd.cut(X.i, [-1, 0, 9], labels=['x', 'y']).map(lambda s: str(s) + '!').isin(['nan!'])"),
        (0, "pd.cut(X.i, [-1, 0, 9], labels=['x', 'y']).map({'x': 1, 'y': 2, np.nan: 0.5}).astype(float)"),
        (0, "X.c.map(lambda s: CODES.get(s, -1)).astype(float)"),
        (0, "X.c.map({'x': 'a', 'y': 'b', np.nan: 'c'}).map({'a': 1, 'b': 2, 'c': 3}).astype(float)"),
        (6, "X.j.replace({5: 0.5, 2: 7}).astype(str)"),
        (6, "assigned(X.j.clip(lower=X.s.map(CODES)), X.b, X.g)"),
        (6, "X.j.mask(X.b, X.f.where(X.b, 0.5).round().where(X.b, 0.5).fillna(1)).astype(str)"),
        (135, "pd.cut(X.f, [-1, 0, 9], labels=['x', 'y']).apply(lambda s: None).isin(['y', np.nan])"),
        (180, "X.s.str.len().clip(lower=(X.k - X.s.map(CODES).max()))"),
        (57, "X.select(pl.when(col('s') == 'x').then(col('s').replace_strict(CODES)))"),
    ],
)
def test_programs_that_a_search_found_wrong(rows, source):
    assert (programs.check_polars if "col(" in source else programs.check)(source, rows) == "exact"


@pytest.mark.parametrize(
    ("rows", "source"),
    [
        # A value that the dtype cannot hold
        (0, "assigned(X.i, X.i > 9, 0.5)"),
        (0, "assigned(X.k, X.i > 9, 0.5)"),
        (0, "assigned(X.d.dt.month, X.b, X.k)"),
        (0, "assigned(X.d.dt.month, X.b, X.i)"),
        (163, "assigned(X.f, X.k.isna(), pd.Series([v for v in X.k], X.index))"),
        (1, "X.k.add(X.k, fill_value=-2.5)"),
        (90, "X.k.fillna(X.f.apply(lambda v: v > 1))"),
        (54, "X.j.mask(X.k.between(0, 1), X.c.map(CODES))"),
        (121, "X.f != X.s.map(CODES).mask(X.s == 'x', X.k / 2)"),
        (41, "pd.cut(X.d.dt.month.fillna(X.k), [-1, 0, 9], labels=['x', 'y']).mask(X.b, X.s)"),
        (30, "X.c.where(X.s == 'x', 'x').replace('y', '')"),
        # Nullable numbers
        (21, "(X.k / X.j).astype('Int64')"),
        (139, "(X.i + X.k).fillna(1).map({0: 5, 1: 6, 2.5: 7}).astype(str)"),
        (9, "assigned(X.k, X.k.apply(lambda v: v > 0), 1)"),
        (74, "np.where(X.k.apply(lambda v: v > 0), X.i, -1)"),
        (132, "(X.k / X.j).map(lambda v: (v <= 3) + pd.isna(v), na_action='ignore')"),
        (160, "pd.concat([X.i, X.k / X.j], axis=1).sum(axis=1)"),
        (98, "X.i != X.apply(lambda r: r.k, axis=1)"),
        (173, "pd.Series([v for v in X.k], X.index).to_numpy(float)"),
        (1, "X.apply(lambda r: max(r.k, r.f), axis=1)"),
        # A dtype that pandas infers from what the code returns
        (0, "X.i.apply(lambda v: True if v > 0 else 0) // X.j"),
        (0, "-X.i.apply(lambda v: True if v > 0 else 0)"),
        (131, "X.apply(lambda r: max(r.f, r.b), axis=1).map({0: 5, 1: 6, 2.5: 7})"),
        (101, "pd.cut(X.apply(lambda r: max(r.g, r.b), axis=1), [-1, 0, 9], labels=False)"),
        (171, "X.j.apply(lambda v: None if v < 3 else v).abs()"),
        (132, "X.i.apply(lambda v: None if v < 3 else v).where(X.i == 3, 3).astype(str)"),
        (132, "X.i.apply(lambda v: None if v < 3 else v).fillna(3).astype(str)"),
        (132, "X.i.apply(lambda v: None if v < 3 else v).where(X.i < 9, 3).astype(bool)"),
        (125, "X.b.where(X.i > 0).fillna(1).replace({0: np.nan, 1: 7})"),
        (84, "X.i.apply(lambda v: None if v < 3 else v) < X.s.apply(lambda s: RATES.get(s))"),
        (4, "X.b.where(X.i > 0) < X.s.apply(lambda s: RATES.get(s))"),
        (46, "np.maximum(doubled_under(X.i.apply(lambda v: None if v < 3 else v), X.f.isna()), X.j)"),
        (162, "pd.cut(doubled_under(X.i.apply(lambda v: None if v < 3 else v), X.f.isna()), [0, 9], labels=False)"),
        (53, "X.s.str.len() / X.g"),
        (4, "(X.i + X.s.apply(lambda s: RATES.get(s))) / 0"),
        (119, "np.floor(X.s.apply(lambda s: RATES.get(s)) / 2)"),
        (33, "pd.cut(X.i.apply(lambda v: None if v < 3 else v).where(X.f.isna(), 2) ** 2, [-1, 0, 9], labels=False)"),
        (0, "np.maximum(X.o.str.len().where(X.b), X.f)"),
        (167, "X.o.str.len().where(X.f.isna()).astype(bool)"),
        (0, "X.i.apply(lambda v: None if v < 3 else v).clip(0, 4).apply(lambda v: v > 3)"),
        (46, "X.join(TABLE, on='o').region.map(lambda s: RATES.get(s)).clip(lower=X.j)"),
        (138, "as_integers(X.s.apply(lambda s: RATES.get(s)))"),
        (189, "X.s.apply(lambda s: None if s else s).isin(['y', np.nan])"),
        (178, "np.maximum(X.s.str.len(), X.f)"),
        (197, "np.floor(X.o.str.len())"),
        (178, "np.ceil(X.s.str.count('a'))"),
        (63, "(X.f > 1).where(X.i > 0).map({0: 5, 1: 6})"),
        (179, "X.f.clip(lower=X.o.apply(lambda s: RATES.get(s)))"),
        (122, "X.i.apply(lambda v: None if v < 9 else v).add(X.g, fill_value=1)"),
        (83, "X.k.fillna(X.f.apply(lambda v: v or v > 1))"),
        (145, "X.apply(lambda r: r.k, axis=1) / 0"),
        (0, "(X.i - X.k.max()).astype(str)"),
        (0, "(X.i - X.i.where(X.i < 9).max()).astype(str)"),
        (157, "X.o.str.len().astype(bool)"),
        (54, "(X.k / X.j).clip(-2.5, 2)"),
        (82, "(10 // X.k).clip(lower=X.f)"),
        # Categories
        (107, "pd.cut(X.f, [-1, 0, 9], labels=['x', 'y']).mask(X.f.isna(), X.c)"),
        (1, "np.select([X.c.apply(lambda s: s == 'x'), X.b], [1, 2], 3)"),
        (1, "X.f.where(X.c.apply(lambda s: s == 'x'))"),
        (1, "assigned(X.f, X.s.astype('category').apply(lambda s: s == 'x'), 1)"),
        (188, "np.floor(X.c.apply(lambda s: RATES.get(s)))"),
        (157, "X.c.map(CODES).astype(str)"),
        (132, "X.s.astype('category').map({'x': 'y', 'None': 'z'}).str.upper()"),
        (128, "pd.cut(X.k, [-1, 0, 9], labels=['x', 'y']).map(lambda s: 1 if s == 'x' else 10).astype(int).abs()"),
        (106, "X.s.astype('category').map(RATES).apply(lambda v: 'new' if pd.isna(v) else 'old')"),
        (71, "X.s.astype('category').apply(lambda s: CODES.get(s, -1)).astype(bool)"),
        (107, "np.select([X.s.astype('category').map(lambda s: s).apply(lambda s: s == 'x')], [1], 3)"),
        (90, "X.c.map(lambda s: str(s)).astype(object).replace('y', '')"),
        # Booleans
        (0, "1 % X.b"),
        (165, "X.b.clip(lower=X.d.dt.month).isin([0, 1])"),
        (0, "[[4, 5, 6][v > 0] for v in X.i.values]"),
        (0, "[round(v > 0) for v in X.i.values]"),
    ],
)
def test_the_dtype_that_pandas_picks_decides_between_an_answer_and_an_error(rows, source):
    assert programs.check(source, rows) != "refused"


@pytest.mark.parametrize("method", ["apply(lambda s: str(s) + 'new')", "map({'x': 'a', 'y': 'b'})"])
def test_arithmetic_on_what_may_be_categories_is_refused_until_they_are_converted(method):
    mapped = f"X.o.astype('category').{method}"
    assert programs.check(f"{mapped} + X.s", 125) == "refused"
    assert programs.check("X.s.astype('category').map(CODES).astype(str)", 1) == "refused"
    assert programs.check(f"{mapped}.fillna('z')", 125) == "refused"
    assert programs.check(f"assigned({mapped}, X.b, 'y')", 125) == "refused"
    assert programs.check(f"{mapped}.astype(object) + X.o", 125) == "exact"
    assert programs.check("X.o.astype('category').apply(lambda s: s == 'x').astype(float) + 1", 125) == "exact"


@pytest.mark.parametrize("source", ["{}.round()", "X.g.fillna({})", "pd.concat([X.g, {}], axis=1).sum(axis=1)"])
def test_numbers_that_may_be_categories_are_refused_until_they_are_converted(source):
    mapped = "X.s.astype('category').map(RATES)"
    assert programs.check(source.format(mapped), 3) == "refused"
    assert programs.check(source.format(f"{mapped}.astype(float)"), 3) == "exact"


@pytest.mark.parametrize(
    "after",
    ["fillna(3).astype(int).astype(str)", "clip(0, 4).apply(lambda v: pd.isna(v))", "add(1).div(2).fillna(0.5)"],
)
def test_a_lone_none_from_apply_gets_its_answer(after):
    step, rows = programs.Step(f"X.i.apply(lambda v: None if v < 3 else v).{after}"), pd.DataFrame({"i": [1, 3, 5]})
    model = onnxctx.load(onnxctx.to_onnx(step, rows))
    assert not model.interface.whole_batch
    programs.assert_same(model.transform(rows[:1]), step.transform(rows[:1]))


def test_code_that_tells_none_from_nan_is_refused_where_the_batch_decides_which_it_gets():
    source = "X.i.apply(lambda v: None if v < 3 else v).mask(X.b, 1).apply(lambda v: v is None)"
    assert programs.check(source, 194) == "refused"


def test_the_length_of_a_missing_object_is_nan_or_refused():
    step = programs.Step("X.o.str.len().apply(lambda v: 1 if v else 0)")
    with_nan, with_none = (pd.DataFrame({"o": pd.Series(["a", "", gap], dtype=object)}) for gap in (np.nan, None))
    model = onnxctx.load(onnxctx.to_onnx(step, with_nan, verify=False))
    assert model.transform(with_nan).ravel().tolist() == [1, 0, 1]
    with pytest.raises(onnxctx.InputError, match="None"):
        model.transform(with_none[2:])
    with pytest.raises(onnxctx.UnsupportedError, match="telling None from NaN"):
        onnxctx.to_onnx(step, with_none, verify=False)
    step = programs.Step("X.o.str.len().apply(lambda v: 1 if v > 0 else 0)")
    assert onnxctx.load(onnxctx.to_onnx(step, with_none, verify=False)).transform(with_none).ravel().tolist() == [
        1,
        0,
        0,
    ]


def test_text_methods_are_refused_on_a_map_that_gives_only_none():
    assert programs.check("pd.cut(X.j, [-1, 0, 9], labels=['x', 'y']).map(lambda s: None).str.len()", 128) == "refused"


def test_a_column_stays_an_input_if_only_its_kind_of_missing_value_matters():
    sample = pd.DataFrame({"amount": [1.0, 2.0], "note": pd.Series(["a", np.nan], dtype=object)})
    model = onnxctx.load(onnxctx.to_onnx(programs.Step("X.amount + X.note.apply(lambda s: s is None)"), sample))
    assert model.transform(sample).ravel().tolist() == [1.0, 2.0]
    with pytest.raises(onnxctx.InputError, match="None"):
        model.transform(sample.assign(note=pd.Series(["a", None], dtype=object)))


def test_the_judge_notices_a_wrong_model():
    class TwoFaced:
        def transform(self, X):
            return X["f"] + 1

        def save_as_onnx(self, ctx):
            ctx.create_node("Abs", ctx.get_variable_name("f"), ctx.add_intermediate_variable("Features"))

    with pytest.raises(AssertionError):
        programs.verdict(TwoFaced(), programs.frame(0)[["f"]], programs.frame(1)[["f"]])


@pytest.mark.parametrize("zero", ["-n", "n * -2", "n * X.i", "n // -3", "n % -3", "n // X.i", "n % X.i"])
@pytest.mark.parametrize("texts", [["", "ab"], ["", np.nan]])
def test_a_zero_has_a_sign_only_in_a_batch_of_floats(zero, texts):
    step = programs.Step(f"(lambda n: 1 / ({zero}))(X.s.str.len())")
    sample, rows = (pd.DataFrame({"s": own, "i": [-1, -2]}) for own in (["a", "abc"], texts))
    programs.assert_same(onnxctx.load(onnxctx.to_onnx(step, sample)).transform(rows), step.transform(rows))


NULLABLE = pd.DataFrame({"k": pd.array([1, None, 3], "Int64"), "m": pd.array([1, 2, 3], "Int64"), "f": [1.0, 2, 3]})


@pytest.mark.parametrize("summary", ["max()", "mean()", "quantile(0.5)", "min(skipna=False)"])
@pytest.mark.parametrize("use", ["(X.m > {}).fillna(True)", "(X.m / 2 - {}).fillna(7)", "X.f if {} > 0 else -X.f"])
def test_a_batch_whose_summary_is_pd_na_is_rejected(summary, use):
    step, complete = programs.Step(use.format(f"X.k.{summary}")), NULLABLE[::2]
    model = onnxctx.load(onnxctx.to_onnx(step, complete))
    programs.assert_same(model.transform(complete), step.transform(complete))
    with pytest.raises(onnxctx.InputError, match=r"summary of a nullable column is pd\.NA"):
        model.transform(NULLABLE[1:2])


@pytest.mark.parametrize("source", ["X.k.fillna(X.k.median())", "X.fillna(X.max())", "X.fillna({'k': X.k.mean()})"])
def test_filling_with_a_summary_that_is_pd_na_keeps_the_gaps(source):
    step = programs.Step(source)
    model = onnxctx.load(onnxctx.to_onnx(step, NULLABLE))
    for rows in (NULLABLE, NULLABLE[1:2]):
        programs.assert_same(model.transform(rows), step.transform(rows))
