"""Portable models give the estimator's answers in OpenVINO and in tract."""

import importlib

import numpy as np
import pytest
from sklearn.preprocessing import FunctionTransformer

import onnxctx
from portable_models import MODELS, assert_answers, exported, feeds

pytestmark = pytest.mark.elsewhere


def in_openvino(path, inputs):
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    return list(importlib.import_module("openvino").Core().compile_model(path, "CPU", settings)(inputs).values())


def in_tract(path, inputs):
    runnable = importlib.import_module("tract").onnx().load(path).into_model().into_runnable()
    return [value.to_numpy() for value in runnable.run(inputs)]


@pytest.fixture(params=[in_openvino, in_tract])
def run(request, tmp_path):
    def outputs(model, rows):
        onnxctx.save(model, tmp_path / "m.onnx")
        return request.param(str(tmp_path / "m.onnx"), feeds(model, rows))

    return outputs


@pytest.mark.parametrize("name", MODELS)
def test_any_number_of_rows(run, name):
    estimator, model, rows = exported(name)
    assert_answers(estimator, model, run(model, rows), rows)


@pytest.mark.parametrize("name", MODELS)
def test_a_fixed_batch(run, name):
    estimator, model, rows = exported(name, batch_size=64)
    assert_answers(estimator, model, run(model, rows[-64:]), rows[-64:])


@pytest.mark.parametrize("name", ["logistic", "network", "neighbours", "categorical Bayes", "boosting", "scaled bins"])
def test_rejected_rows_are_flagged_and_spoil_no_others(run, name):
    estimator, model, rows = exported(name)
    spoiled = rows[:40].astype(np.float32)
    spoiled[:3, 1] = np.nan, np.inf, -np.inf
    outputs = run(model, spoiled)
    assert not outputs[-1][:3].any()
    assert all(np.isnan(output[:3]).all() for output in outputs if output.dtype.kind == "f")
    assert_answers(estimator, model, [output[3:] for output in outputs], rows[3:40])


def test_a_remainder_is_exact_to_the_last_bit_or_flagged(run):
    rng = np.random.default_rng(0)
    divisors = rng.normal(size=20_000) * 10.0 ** rng.uniform(-8, 25, 20_000)
    quotients = np.rint(2 ** rng.uniform(-2, 44, 20_000)) + rng.choice([0, 0.5, 0.123], 20_000)
    rows = np.c_[divisors * quotients * rng.choice([-1, 1], 20_000), divisors].astype(np.float32)
    step = FunctionTransformer(lambda X: np.fmod(X[:, :1], X[:, 1:]))
    remainders, valid = run(onnxctx.to_onnx(step, np.float32([[7, 2], [1, 3]]), target="portable"), rows)
    assert valid[(quotients < 2**39) & (abs(rows[:, 0]) < 1e30)].all()
    np.testing.assert_array_equal(remainders[valid], step.transform(rows)[valid])
