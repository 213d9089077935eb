"""The inputs on which some release of onnxruntime goes wrong. `make test-runtimes` runs them on each release."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from agreement import run
from array_agreement import check, model_of
from onnxctx import OnnxContext, Value

# The faulty comparison reads the lower 32 bits as signed, where the upper ones are equal.
LARGE = [0, 1, -1, 2**31, 3 * 10**9, -3 * 10**9, 2**32 + 5, 2**40, 2**40 + 2**31, 2**53, 2**53 + 1, 2**63 - 1, -(2**63)]
INTEGER_EXPRESSIONS = [
    *("np.maximum(x, 0)", "np.minimum(5, x)", "np.maximum(x, x[:, ::-1])", "np.clip(x, 1, 2**32 + 1)", "np.sign(x)"),
    *("x.max(axis=1)", "x.min(axis=1, keepdims=True)", "x.max(axis=0)", "x.min()", "x.argmax(axis=1)", "np.sort(x)"),
    *("np.maximum(x.astype(np.uint32), 7)", "x.astype(np.uint32).max(axis=1)", "x.prod(axis=1)", "(x | 1).prod()"),
]


@pytest.mark.parametrize("expression", INTEGER_EXPRESSIONS)
@given(arrays.arrays(np.int64, (4, 9), elements=st.sampled_from(LARGE), fill=st.nothing()))
def test_large_integers(expression, x):
    check(lambda x: eval(expression, {"np": np, "x": x}), x)


PRODUCTS = [
    *("(x @ w) * 0.1", "(x * 0.1) @ w", "(x @ w) / 0.3", "(x @ w[:, :1]) * 0.1", "(x @ w[0]) * 0.1", "(x.T * 0.1) @ x"),
    *("x.T @ x", "(x @ w + 0) * 0.1", "(x.reshape(-1, 2, 2) @ w[:2]) * 0.1", "(w[0] @ (x * 0.1).T) * 0.1"),
    *("(x[:, 0] * 0.1) @ x[:, 1] * 0.1", "(x[:, None] * 0.1) @ x[:, :, None] * 0.1", "(w @ x[:, :, None])[None] * 0.1"),
    "w[0] @ x[:, :, None] * 0.1",
    "x.reshape(-1, 2, 2).transpose(0, 2, 1) @ (x.reshape(-1, 2, 2) / 0.3)",
]


@pytest.mark.parametrize("rows", [0, 1, 7])
@pytest.mark.parametrize("expression", PRODUCTS)
def test_a_number_beside_a_product_keeps_its_digits(expression, rows):
    rng = np.random.default_rng(0)
    x, w = rng.random((rows, 4)), rng.random((4, 4))
    check(lambda x: eval(expression, {"x": x, "w": w}), x)


def test_a_product_in_the_oldest_opset():
    x, w = np.arange(6.0).reshape(2, 3), np.arange(6.0).reshape(3, 2)
    np.testing.assert_array_equal(run(model_of(lambda x: x @ w, x, opset=9), {"x0": x})["y"], x @ w)


def test_a_cast_by_way_of_int64_wraps():
    ctx, rows = OnnxContext(), np.array([2.0**33 + 5, -3.0])
    ctx.add_output_variable(
        Value(ctx, ctx.add_input_variable("x", float, [2])).astype(np.int64).astype(np.int32), name="y"
    )
    assert run(ctx.make_model(), {"x": rows})["y"].tolist() == [5, -3]


@pytest.mark.parametrize("function", [np.floor_divide, np.copysign])
def test_a_zero_keeps_its_sign(function):
    ctx, a, b = OnnxContext(), np.array([0.0, -0.0, 0.0, -0.0, -1.0, 1.0]), np.array([2.5, 2.5, -2.5, -2.5, -2.5, -2.5])
    inputs = (Value(ctx, ctx.add_input_variable(name, float, [6])) for name in "ab")
    ctx.add_output_variable(function(*inputs), name="y")
    assert run(ctx.make_model(), {"a": a, "b": b})["y"].tobytes() == function(a, b).tobytes()
