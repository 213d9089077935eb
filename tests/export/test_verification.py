import pickle
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import Binarizer, OneHotEncoder, OrdinalEncoder, StandardScaler

import onnxctx
from onnxctx import Frame, GraphError, InputError, OnnxCtxError, UnsupportedError, VerificationError, to_onnx, verify
from onnxctx.export.state import MAX_DEPTH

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
    assert [check.rows for check in report.checks] == ["sample", "one row", "missing numbers"]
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
        return np.array([sorted(row) for row in np.asarray(X)])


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


def test_an_estimator_whose_answers_depend_on_the_batch_is_asked_about_the_sample_alone():
    class Centred(StandardScaler):
        def transform(self, X):
            return X + (len(X) > len(TABLE))

    def unchanged(_, x):
        x.note_thresholds([0], 5.0)
        return x

    onnxctx.exports(Centred, "transform")(unchanged)
    report = verify(to_onnx(step := Centred().fit(X), X), step, X)
    assert {"sample": len(X), "thresholds": 5}.items() <= {check.rows: check.count for check in report.checks}.items()


def test_the_values_around_a_threshold_are_tried_once_and_on_one_row():
    seen = []

    class Watched(Binarizer):
        def transform(self, X):
            seen.append(X.copy())
            return super().transform(X)

    @onnxctx.exports(Watched, "transform")
    def _(_, x):
        x.note_thresholds([1, 1, 1], [0.5, 0.5, 0.25])
        return x.map(lambda values: (values > 0.5).astype(x.dtype))

    rows = X.astype(np.float32)
    to_onnx(Watched(threshold=0.5).fit(rows), rows)
    probes = seen[0][len(rows) :]
    np.testing.assert_array_equal(probes[:, 0], rows[[0, 0, 0, -1, -1, -1], 0])
    around = [np.nextafter(np.float32(edge), np.float32([0, edge, 1])) for edge in (0.5, 0.25)]
    np.testing.assert_array_equal(probes[:, 1], np.ravel(around))


def test_a_batch_dependent_step_is_asked_again_after_gaps_are_rejected():
    class Shifted(StandardScaler):
        def transform(self, X):
            return X + (len(X) > len(TABLE))

    onnxctx.exports(Shifted, "transform")(lambda _, x: x)
    steps = make_pipeline(Shifted(), LogisticRegression()).fit(X, y)
    assert verify(to_onnx(steps, X), steps, X).largest_error < 1e-12


def test_gaps_that_one_column_takes_are_probed_though_another_rejects_them():
    columns = ColumnTransformer([("filled", SimpleImputer(), [0]), ("plain", "passthrough", [1])])
    steps = make_pipeline(columns, LogisticRegression()).fit(X, y)
    assert {check.count for check in verify(to_onnx(steps, X), steps, X).checks if "missing" in check.rows} == {1}


def test_a_mismatch_in_a_long_sample_names_the_user_s_own_row():
    rows = np.random.default_rng(1).normal(size=(400, 2))
    rows[123, 1] = 0.3
    with pytest.raises(VerificationError, match=r"row 123 of the sample.*1 of 400"):
        to_onnx(exported_as(Binarizer, at_or_above, threshold=0.3).fit(rows), rows)
