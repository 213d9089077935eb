import io
import pickle
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestClassifier
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import DotProduct
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import Binarizer, FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.utils import check_array

import onnxctx
from onnxctx import Frame, GraphError, InputError, OnnxCtxError, UnsupportedError, VerificationError, to_onnx, verify
from onnxctx.array import require_all
from onnxctx.export.nesting import MAX_DEPTH
from onnxctx.verification import progress

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"size m²": RNG.normal(5, size=60), "a.b": RNG.normal(size=60), "町": RNG.choice(["p", "q"], 60)})
X, y = TABLE.iloc[:, :2].to_numpy(), TABLE["a.b"].to_numpy() > 0


def pipeline(scaler=None, last=None):
    columns = [("numbers", scaler or StandardScaler(), ["size m²", "a.b"]), ("text", OneHotEncoder(), ["町"])]
    return Pipeline([("prep", ColumnTransformer(columns)), ("model", last or LogisticRegression())]).fit(TABLE, y)


def exported_as(base, exporter, **options):
    cls = type("Faulty", (base,), {})
    onnxctx.exports(cls, "transform")(exporter)
    return cls(**options)


def test_a_mismatch_names_the_first_step_the_row_and_both_values():
    faulty = pipeline(exported_as(StandardScaler, lambda s, x: x.shift(-s.mean_).divide(s.scale_ * (1 + 1e-6))))
    with pytest.raises(
        VerificationError, match=r"row \d+ of the sample: the model gives .* and the estimator"
    ) as caught:
        to_onnx(faulty, TABLE)
    assert caught.value.path == "prep > numbers > Faulty"
    assert to_onnx(faulty, TABLE, verify=False).graph.node


def at_or_above(binarizer, x):
    x.note_thresholds([0, 1], binarizer.threshold)
    return x.map(lambda values: (values >= binarizer.threshold).astype(float))


@pytest.mark.parametrize(
    ("step", "rows", "probe"),
    [
        (exported_as(Binarizer, at_or_above, threshold=0.3), X, "thresholds"),
        (exported_as(StandardScaler, lambda s, x: x.fill_missing(0).shift(-s.mean_).divide(s.scale_)), X, "missing"),
        (
            exported_as(
                OrdinalEncoder,
                lambda e, x: x.encode(e.categories_[0], [0.0, 1.0], 0.0),
                handle_unknown="use_encoded_value",
                unknown_value=-1,
            ),
            TABLE[["町"]],
            "missing text|unseen",
        ),
    ],
)
def test_probes_find_what_the_sample_lacks(step, rows, probe):
    with pytest.raises(VerificationError, match=f"a probe row \\(({probe})"):
        to_onnx(step.fit(rows), rows)


def test_a_wrong_shape_is_found():
    with pytest.raises(VerificationError, match=r"shape \(60, 1\) in the model and \(60, 2\)"):
        to_onnx(exported_as(StandardScaler, lambda s, x: x.select([0])).fit(X), X)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("make", [Ridge, LogisticRegression, lambda: RandomForestClassifier(5, random_state=0)])
def test_another_fit_does_not_pass(make, dtype):
    rows, labels = X.astype(dtype), RNG.random(60) > 0.5
    with pytest.raises(VerificationError):
        verify(to_onnx(make().fit(rows, labels), rows), make().fit(rows[1:], labels[1:]), rows)


@pytest.mark.parametrize(("dtype", "fault"), [(np.float64, 1e-7), (np.float32, 1e-3)])
@pytest.mark.parametrize(
    ("make", "weights"),
    [
        (Ridge, "coef_"),
        (GaussianNB, "theta_"),
        (lambda: KNeighborsRegressor(weights="distance", algorithm="brute"), "_y"),
    ],
)
def test_the_allowance_for_noise_hides_no_small_fault(make, weights, dtype, fault):
    rows, target = X.astype(dtype), y if weights == "theta_" else X[:, 0].astype(dtype)
    estimator = make().fit(rows[:40], target[:40].copy())
    model = to_onnx(estimator, rows)
    getattr(estimator, weights)[...] *= 1 + fault
    with pytest.raises(VerificationError):
        verify(model, estimator, rows)


def test_the_report_prints_and_escapes_names():
    scaler = type("<b>&", (StandardScaler,), {})().fit(X)
    report = verify(to_onnx(scaler, X), scaler, X)
    assert [check.rows for check in report.checks][:3] == ["sample", "one row", "zeros"]
    assert repr(report).splitlines()[2].split()[:3] == ["transform", "sample", "60"]
    assert "&lt;b&gt;&amp;" in report._repr_html_()
    assert "<b>" not in report._repr_html_()


def test_verification_is_never_skipped_silently(monkeypatch):
    with pytest.raises(InputError, match="no rows"):
        to_onnx(pipeline(), TABLE[:0])
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(OnnxCtxError, match=r'pip install "onnxctx\[runtime\]"'):
        to_onnx(pipeline(), TABLE)


class Opaque(StandardScaler):
    def transform(self, X):
        return np.fft.fft(X).real


@pytest.mark.parametrize(
    ("estimator", "rows", "options", "error", "message"),
    [
        (make_pipeline(StandardScaler(), Ridge()), X, {}, InputError, "standardscaler > StandardScaler: .* not fitted"),
        (Ridge, X, {}, InputError, "is a class"),
        (object(), X, {}, UnsupportedError, "no method to export"),
        (pipeline(), TABLE.drop(columns="町"), {}, InputError, r"prep > ColumnTransformer: .*\['町'\]"),
        (pipeline(), pd.concat([TABLE, TABLE["a.b"]], axis=1), {}, InputError, r"\['a.b'\] appear more than once"),
        (pipeline(), TABLE.astype({"a.b": str}), {}, InputError, "prep > numbers > StandardScaler: column 'a.b'"),
        (pipeline(), TABLE.assign(町=1), {}, InputError, "prep > text > OneHotEncoder: column '町' holds numbers"),
        (pipeline(), TABLE.to_numpy(), {}, InputError, "Pass a data frame"),
        (pipeline(), None, {}, InputError, "not NoneType"),
        (Ridge().fit(X, y), X[:, :1], {}, InputError, "fitted on 2 columns"),
        (pipeline(Opaque()), TABLE, {}, UnsupportedError, r"prep > numbers > Opaque: .*test_verification.py:\d+"),
        (pipeline(OneHotEncoder(max_categories=2)), TABLE, {"opset": {"ai.onnx.ml": 3}}, GraphError, "prep > .*opset="),
        (pipeline(), TABLE, {"methods": ["transform"]}, UnsupportedError, "no transform"),
        (pipeline(), TABLE, {"metadata": {"onnxctx.classes": ""}}, GraphError, "onnxctx's own"),
    ],
)
def test_bad_input_names_the_step_and_the_cause(estimator, rows, options, error, message):
    with pytest.raises(error, match=message):
        to_onnx(estimator, rows, **options)


class Wrapper:
    def __init__(self, steps):
        self.inner = steps[0][1]

    def transform(self, X):
        return self.inner.transform(X)


def test_estimators_nest_up_to_the_limit():
    def nested(kind, depth):
        return kind([("in", nested(kind, depth - 1))]) if depth > 1 else StandardScaler().fit(X)

    assert to_onnx(nested(Wrapper, MAX_DEPTH), X).graph.node
    for kind in (Wrapper, Pipeline):
        with pytest.raises(UnsupportedError, match="nest at most 64"):
            to_onnx(nested(kind, MAX_DEPTH + 1), X)


def test_names_are_kept_and_nodes_carry_their_step():
    model = to_onnx(pipeline(), TABLE, verify=False)
    assert [info.name for info in model.graph.input] == list(TABLE)
    assert {node.name.rpartition("/")[0] for node in model.graph.node} >= {
        "prep/text/OneHotEncoder",
        "model/LogisticRegression",
    }


def test_a_column_may_have_a_method_s_name():
    rows = pd.DataFrame(X, columns=["predict", "predict.output"])
    ridge = Ridge().fit(rows, y)
    np.testing.assert_allclose(onnxctx.load(to_onnx(ridge, rows)).predict(rows), ridge.predict(rows))


def test_the_sample_is_not_stored():
    fitted = pipeline()
    assert to_onnx(fitted, TABLE[:5]) == to_onnx(fitted, TABLE[5:])


def test_export_changes_nothing_and_is_safe_from_threads():
    fitted, rows = pipeline(StandardScaler(copy=False)), TABLE.copy()
    alone = to_onnx(fitted, rows)
    before = pickle.dumps(fitted), list(warnings.filters), np.geterr(), np.random.get_state()[1].tolist()
    with ThreadPoolExecutor(4) as pool:
        assert all(model == alone for model in pool.map(lambda _: to_onnx(fitted, rows), range(8)))
    assert before == (pickle.dumps(fitted), list(warnings.filters), np.geterr(), np.random.get_state()[1].tolist())
    pd.testing.assert_frame_equal(rows, TABLE)


def test_call_writes_each_answer_once():
    ctx = onnxctx.OnnxContext()
    x = Frame.of(onnxctx.Value(ctx, ctx.add_input_variable("x", np.float64, [None, 2])))
    ridge = Ridge().fit(X, y)
    assert onnxctx.call(ridge, "predict", x) is onnxctx.call(ridge, "predict", x)


def test_a_step_that_writes_into_its_input_spoils_no_shared_answer():
    steps = make_pipeline(StandardScaler(copy=False), StandardScaler(copy=False, with_std=False), GaussianNB())
    steps.fit(X.copy(), y)
    report = verify(to_onnx(steps, X, methods=["predict", "predict_proba", "predict_log_proba"]), steps, X)
    assert report.largest_error < 1e-12


def step_with(own, exported):
    """A fitted transformer that computes `own`, and whose exporter writes `exported`."""
    cls = type("Faulty", (), {"transform": lambda _, X: own(np.asarray(X)), "fit": lambda self, X, y=None: self})
    onnxctx.exports(cls, "transform")(lambda _, x: exported(x.dense()))
    return cls()


@pytest.mark.parametrize("last", [[], [LogisticRegression()]], ids=["alone", "before a step that rejects gaps"])
def test_an_answer_that_depends_on_the_size_of_the_batch_is_found(last):
    shifted = step_with(lambda X: X + (len(X) > len(TABLE)), lambda x: x + 0)
    with pytest.raises(VerificationError, match="Faulty: transform differs"):
        to_onnx(make_pipeline(shifted, *last).fit(X, y) if last else shifted, X)


def test_a_model_whose_rows_depend_on_their_batch_is_marked_and_never_split():
    centring = step_with(lambda X: X - X.mean(axis=0), lambda x: x - x.mean(axis=0))
    runner = onnxctx.load(to_onnx(centring, X), batch_rows=7)
    assert runner.interface.whole_batch
    np.testing.assert_allclose(runner.transform(X), centring.transform(X), atol=1e-12)
    with pytest.raises(VerificationError, match="not marked whole_batch"):
        verify(to_onnx(centring, X, verify=False), centring, X)


POSITIVE = RNG.uniform(1, 2, (40, 3))


@pytest.mark.parametrize(
    ("own", "kind"),
    [
        (np.abs, "negatives"),
        (lambda X: np.where(X == 0, 3.0, X), "zeros"),
        (lambda X: np.minimum(X, 1e5), "far values"),
        (lambda X: np.where(np.isinf(X), 0.0, X), "infinities"),
    ],
)
def test_each_kind_of_number_is_probed(own, kind):
    with pytest.raises(VerificationError, match=f"a probe row \\({kind}"):
        to_onnx(step_with(own, lambda x: x + 0), POSITIVE)


def test_every_column_of_a_wide_sample_is_probed():
    rows = RNG.uniform(1, 2, (3, 1000))
    wrong_in_one = step_with(lambda X: np.where((X < 0) & (np.arange(1000) == 617), 0, X), lambda x: x + 0)
    with pytest.raises(VerificationError, match=r"column 617 on a probe row .* in the columns"):
        to_onnx(wrong_in_one, rows)


def test_other_dates_are_probed():
    class Year:
        def transform(self, X):
            return X["day"].dt.year.to_numpy(float)[:, None]

    onnxctx.exports(Year, "transform")(lambda _, x: np.floor(x.dense() / (365.25 * 86400)) + 1970)
    with pytest.raises(VerificationError, match="other dates"):
        to_onnx(Year(), pd.DataFrame({"day": np.array(["2020-06-01", "2023-07-01"], "M8[s]")}))


def test_every_row_of_a_long_sample_is_tried():
    rows = RNG.uniform(1, 2, (20_000, 1))
    rows[17_003] = 1.5
    with pytest.raises(VerificationError, match="row 17003 of the sample"):
        to_onnx(step_with(lambda X: X * (X != 1.5), lambda x: x + 0), rows)


def test_a_later_step_hides_no_fault():
    steps = make_pipeline(step_with(np.abs, lambda x: x + 0), DummyRegressor()).fit(POSITIVE, POSITIVE[:, 0])
    with pytest.raises(VerificationError, match="negatives") as caught:
        to_onnx(steps, POSITIVE)
    assert caught.value.path == "faulty > Faulty"


def test_float32_nodes_that_the_answer_does_not_need_loosen_nothing():
    step = step_with(lambda X: X * 2, lambda x: (np.exp(x.astype(np.float32)), x * (2 + 1e-6))[1])
    with pytest.raises(VerificationError):
        to_onnx(step, POSITIVE)


def test_a_row_that_only_one_side_rejects_is_a_difference():
    def no_negatives(X):
        if (X < 0).any():
            raise ValueError("negative")
        return X

    def checked(x):
        require_all(~(x < 0), "negative")
        return x + 0

    with pytest.raises(VerificationError, match=r"the model answers .* the estimator rejects with ValueError"):
        to_onnx(step_with(no_negatives, lambda x: x + 0), POSITIVE)
    with pytest.raises(VerificationError, match=r"the model fails on a probe row .* accepts: negative"):
        to_onnx(step_with(lambda X: X, checked), POSITIVE)
    step = step_with(no_negatives, checked)
    assert {c.rejected for c in verify(to_onnx(step, POSITIVE), step, POSITIVE).checks if c.rows == "negatives"} == {3}


def test_an_exporter_of_one_s_own_rejects_the_nan_that_its_step_rejects():
    step = step_with(lambda X: np.column_stack([check_array(X[:, :1]), X[:, 1:]]), lambda x: x + 0)
    runner = onnxctx.load(to_onnx(step, POSITIVE, verify=False))
    assert np.isnan(runner.transform([[1.0, np.nan, 1.0]])[0, 1])
    with pytest.raises(InputError, match="In row 1, column 0 is nan"):
        runner.transform([[1.0, 1.0, 1.0], [np.nan, 1.0, 1.0]])


def test_the_largest_error_includes_noise():
    rows = RNG.normal(size=(30, 2)).astype(np.float32)
    process = GaussianProcessRegressor(DotProduct(), alpha=1e-3, optimizer=None).fit(rows, rows[:, 0] ** 2)
    model, want = to_onnx(process, rows), process.predict(rows)
    seen = np.abs(onnxctx.load(model).predict(rows) - want).max() / np.abs(want).max()
    assert verify(model, process, rows).largest_error >= seen * 0.999 > 0


def test_a_long_run_shows_progress_on_a_terminal_only(monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    for is_terminal in (False, True):
        monkeypatch.setattr(sys, "stderr", stream := io.StringIO())
        stream.isatty = lambda answer=is_terminal: answer
        to_onnx(StandardScaler().fit(X), X)
        assert ("Verifying: row 0 of 60" in stream.getvalue()) == is_terminal


@pytest.mark.parametrize(
    ("function", "wrong"),
    [
        (lambda a, b: (a + b, a * b), lambda a, b: (a + b, a - b)),
        (lambda X: {"product": X["a"] * X["b"]}, lambda X: {"product": X["a"] * 2}),
        (lambda b, a: a + b, lambda b, a: a),
    ],
)
def test_any_model_against_a_function(function, wrong):
    ctx = onnxctx.OnnxContext()
    a, b = (onnxctx.Value(ctx, ctx.add_input_variable(name, np.float64, ["N", 2, 2])) for name in "ab")
    ctx.add_output_variable((a + b).name, name="sum")
    ctx.add_output_variable((a * b).name, name="product")
    inputs = dict(zip("ab", RNG.normal(size=(2, 5, 2, 2)), strict=True))
    assert verify(ctx.make_model(), function, inputs).rows == 5
    with pytest.raises(VerificationError, match="differs"):
        verify(ctx.make_model(), wrong, inputs)


def test_export_leaves_the_estimator_s_data_frames_alone():
    class Noting:
        table = None

        def transform(self, X):
            self.table["seen"] = True
            return X

    onnxctx.exports(Noting, "transform")(lambda _, x: x)
    (step := Noting()).table = pd.DataFrame({"a": [1.0]})
    to_onnx(step, X)
    assert list(step.table) == ["a"]


def test_gaps_that_one_column_takes_are_probed_though_another_rejects_them():
    columns = ColumnTransformer([("filled", SimpleImputer(), [0]), ("plain", "passthrough", [1])])
    steps = make_pipeline(columns, LogisticRegression()).fit(X, y)
    check = next(check for check in verify(to_onnx(steps, X), steps, X).checks if "missing" in check.rows)
    assert (check.count, check.rejected) == (1, 1)


def test_a_mismatch_in_a_long_sample_names_the_user_s_own_row():
    rows = np.random.default_rng(1).normal(size=(400, 2))
    rows[123, 1] = 0.3
    with pytest.raises(VerificationError, match=r"row 123 of the sample.*1 of 400"):
        to_onnx(exported_as(Binarizer, at_or_above, threshold=0.3).fit(rows), rows)


def last_part(X):
    return X["mail"].str.split("@").str[-1].str.len().to_frame()


@pytest.mark.skipif(pd.__version__ < "3", reason="before version 3, pandas answers the row on its own too")
def test_a_row_that_fails_only_on_its_own_is_compared_in_a_batch():
    rows = pd.DataFrame({"mail": ["a@b", "c@de", None]})
    with pytest.raises(AttributeError, match="str accessor"):
        last_part(rows[2:])
    model = onnxctx.to_onnx(FunctionTransformer(last_part).fit(rows), rows[:2])
    np.testing.assert_array_equal(onnxctx.load(model).transform(rows), last_part(rows))
