"""Random programs are exact, rejected on both sides, or refused. ``tests/traced_programs.py`` runs a long search."""

import pytest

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
        (57, "X.select(pl.when(col('s') == 'x').then(col('s').replace_strict(CODES)))"),
    ],
)
def test_programs_that_a_search_found_wrong(rows, source):
    assert (programs.check_polars if "col(" in source else programs.check)(source, rows) == "exact"


def test_the_judge_notices_a_wrong_model():
    class TwoFaced:
        def transform(self, X):
            return X["f"] + 1

        def save_as_onnx(self, ctx):
            ctx.create_node("Abs", ctx.get_variable_name("f"), ctx.add_intermediate_variable("Features"))

    with pytest.raises(AssertionError):
        programs.verdict(TwoFaced(), programs.frame(0)[["f"]], programs.frame(1)[["f"]])
