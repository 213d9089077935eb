"""The tests' own judge. It shares no code with onnxctx's verification: the estimator is the oracle, and
onnxruntime is fed as a client would feed it, from the model file alone."""

import warnings

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import scipy.sparse
from sklearn.base import is_classifier

import onnxctx

METHODS = ("predict", "predict_proba", "predict_log_proba", "decision_function", "transform", "score_samples")
_DTYPES = {"float": "float32", "double": "float64"}


def session_of(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def dense(value):
    return value.toarray() if scipy.sparse.issparse(value) else value


def feed(session, X):
    missing = session.get_modelmeta().custom_metadata_map.get("onnxctx.missing_string", "nan")
    X = X.to_pandas() if hasattr(X, "to_pandas") else X
    columns = {str(label): label for label in X.columns} if isinstance(X, pd.DataFrame) else {}
    inputs = {}
    for spec in session.get_inputs():
        data = X[columns[spec.name]] if spec.name in columns else dense(X)
        kind = spec.type.removeprefix("tensor(").removesuffix(")")
        if kind == "string":
            array = np.array(data, dtype=object)
            array[pd.isna(array)] = missing
        elif isinstance(data, pd.Series) and kind in _DTYPES:
            array = data.to_numpy(dtype=_DTYPES[kind], na_value=np.nan)
        else:
            array = np.asarray(data).astype(_DTYPES.get(kind, kind))
        inputs[spec.name] = array[:, None] if array.ndim < len(spec.shape) else array
    return inputs


def run(model, X):
    """The model's outputs by name. X is the rows, or a dict of inputs."""
    session = session_of(model)
    outputs = session.run(None, X if isinstance(X, dict) else feed(session, X))
    return {spec.name: value for spec, value in zip(session.get_outputs(), outputs, strict=True)}


def assert_same(got, want, *, single=False, labels=False):
    """Labels are equal, and numbers within 1e-9 of their column's largest (1e-5 in float32)."""
    if isinstance(want, list):
        for ours, theirs in zip(got, want, strict=True):
            assert_same(ours, theirs, single=single, labels=labels)
        return
    want = np.asarray(dense(want))
    assert got.shape == want.shape
    if want.dtype == object and got.dtype != object:
        want = want.astype(float)
    if labels or want.dtype.kind != "f":
        np.testing.assert_array_equal(got.astype(object), want.astype(object))
        return
    finite = np.isfinite(want)
    np.testing.assert_array_equal(got[~finite], want[~finite])
    size = np.where(finite, np.abs(want), 0).astype(float)
    scale = np.maximum(size.max(axis=0, initial=0), 1e-3 * min(size.max(initial=0), 1.0)) + 1e-300
    error = np.abs(np.where(finite, got, 0).astype(float) - np.where(finite, want, 0)) / scale
    assert error.max(initial=0) <= (1e-5 if single or want.dtype != np.float64 else 1e-9)


def head(X, count):
    return X.iloc[:count] if hasattr(X, "iloc") else X[:count]


def assert_exact(estimator, sample, test, *, methods=None, single=None, **options):
    """Export every answer that the estimator offers, and compare on all of `test`, on one row and on none."""
    methods = methods or [method for method in METHODS if hasattr(estimator, method)]
    model = onnxctx.to_onnx(estimator, sample, methods=methods, **options)
    onnx.checker.check_model(model, full_check=True)
    session = session_of(model)
    inputs = feed(session, test)
    single = any(array.dtype == np.float32 for array in inputs.values()) if single is None else single
    whole, one, none = (session.run(None, {k: v[:n] for k, v in inputs.items()}) for n in (None, 1, 0))
    for method, got, first, empty in zip(methods, whole, one, none, strict=True):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            want = getattr(estimator, method)(test.copy() if hasattr(test, "copy") else test)
        labels = method == "predict" and hasattr(estimator, "__sklearn_tags__") and is_classifier(estimator)
        assert_same(got, want, single=single, labels=labels)
        if not isinstance(got, list):
            assert_same(np.concatenate([first, got[1:]]), want, single=single, labels=labels)
            assert empty.shape == (0, *got.shape[1:])
    return model


def operators(model):
    return [node.op_type for node in model.graph.node]
