"""Compares a function of Values with the same function of arrays."""

import numpy as np
import onnx

from agreement import run
from onnxctx import OnnxContext, Value


def model_of(function, *samples, **options):
    ctx = OnnxContext(**options)
    values = [Value(ctx, ctx.add_input_variable(f"x{i}", a.dtype, ["N", *a.shape[1:]])) for i, a in enumerate(samples)]
    ctx.add_output_variable(function(*values).name, name="y")
    model = ctx.make_model()
    onnx.checker.check_model(model, full_check=True)
    return model


def check(function, *samples, atol=0.0, ulps=64):
    with np.errstate(all="ignore"):
        want = np.asarray(function(*samples))
        got = run(model_of(function, *samples), {f"x{i}": a for i, a in enumerate(samples)})["y"]
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if want.dtype.kind == "f":
        limits = np.finfo(want.dtype)
        np.testing.assert_allclose(got, want, rtol=ulps * limits.eps, atol=max(atol * limits.eps, 4 * limits.tiny))
    else:
        np.testing.assert_array_equal(got, want)
