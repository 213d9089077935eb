"""Value against numpy itself: the same dtype, shape and numbers."""

import numpy as np
import onnx
import pytest
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from agreement import operators, run
from array_agreement import check, model_of
from onnxctx import GraphError, OnnxContext, UnsupportedError, Value, op
from onnxctx.array import by_row_chunks, lookup, loop
from onnxctx.array.value import UFUNCS

ALL = {name: getattr(np, name, None) or getattr(scipy.special, name) for name in UFUNCS if name != "matmul"}
EDGES = [0.0, 1.0, -1.0, 0.5, -0.5, 2.0, 2.5, 8.0, 1000.0, 1e-20, -1e-9, 37.5, -37.5, 0.999999, np.nan, np.inf, -np.inf]
# These pass through zero away from the origin, where only the absolute error can be small.
ABSOLUTE = dict.fromkeys(["sin", "cos", "gammaln", "psi", "logaddexp"], 256)
# These magnify the last bit of an inner logarithm or square by up to its size.
MAGNIFYING = dict.fromkeys(["tan", "ndtr", "boxcox", "boxcox1p", "inv_boxcox", "inv_boxcox1p"], 2048)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", [name for name in ALL if not name.startswith(("bitwise", "invert"))])
def test_ufuncs_on_floats(name, dtype):
    rng = np.random.default_rng(0)
    edges = [e for e in EDGES if abs(e) < 9] if "boxcox" in name else EDGES
    x = np.concatenate([np.repeat(edges, len(edges)), rng.normal(size=300) * 4, rng.random(300)]).astype(dtype)
    y = np.concatenate([np.tile(edges, len(edges)), rng.normal(size=600)]).astype(dtype)
    check(ALL[name], *(x, y)[: ALL[name].nin], atol=ABSOLUTE.get(name, 0), ulps=MAGNIFYING.get(name, 64))


def test_the_tails_of_the_normal_distribution():
    check(scipy.special.ndtri, 10.0 ** -np.arange(1, 300.0))
    check(scipy.special.erfc, np.arange(0, 26, 0.125))


DTYPES = st.sampled_from([np.bool_, np.int8, np.uint8, np.int32, np.uint32, np.int64, np.float32, np.float64])
BINARY = [
    "add",
    "subtract",
    "multiply",
    "divide",
    "floor_divide",
    "remainder",
    "maximum",
    "minimum",
    "less",
    "equal",
    "bitwise_and",
    "logical_or",
]


def small(dtype, shape):
    elements = st.floats(-64, 64, width=16) if np.dtype(dtype).kind == "f" else None
    return arrays.arrays(dtype, shape, elements=elements)


@settings(max_examples=300)
@given(
    st.sampled_from(BINARY), DTYPES, DTYPES, st.sampled_from(["value", "array", 3, 2.5, True]), st.booleans(), st.data()
)
def test_type_promotion(name, first, second, other, flipped, data):
    a, b = data.draw(small(first, (3, 2))), data.draw(small(second, (3, 2)))

    def function(x, y):
        pair = x, y if other == "value" else b[0] if other == "array" else other
        return getattr(np, name)(*(pair[::-1] if flipped else pair))

    try:
        with np.errstate(all="ignore"):
            function(a, b)
    except TypeError:
        with pytest.raises(UnsupportedError):
            model_of(function, a, b)
    else:
        check(function, a, b)


REDUCTIONS = (
    "sum prod mean var std min max argmin argmax any all count_nonzero nansum nanmean nanmin nanmax nanstd median"
)
EXPRESSIONS = [
    *(f"np.{name}(x, axis=1)" for name in REDUCTIONS.split()),
    *("x.sum(1, keepdims=True)", "np.cumsum(x, axis=1)", "np.sort(x)", "np.diff(x)", "np.nanmedian(x, axis=1)"),
    *(
        "np.linalg.norm(x, axis=1)",
        "np.linalg.norm(x, 1, 1)",
        "np.linalg.norm(x, np.inf, 1)",
        "np.average(x, 1, [1, 2, 3, 4])",
    ),
    *("x[:, 0]", "x[:, -1]", "x[:, 1:3]", "x[:, ::-2]", "x[:, [3, 0, 0]]", "x[:, [True, False, True, False]]"),
    *("x[..., None]", "x[:, None, 2]", "x.T.T", "x.reshape(-1, 2, 2)[:, 1]", "x.ravel()", "x[:, 0].reshape(-1, 1)"),
    *("x[x[:, 0] > 0]", "np.column_stack([x[:, 0], x, x[:, 1] > 0])", "np.vstack([x[:, 0], x[:, 1]]).T"),
    *("np.stack([x, x], axis=2)", "np.hstack([x, x * 0.5])", "np.delete(x, 1, axis=1)", "np.repeat(x, 2, axis=1)"),
    *(
        "np.where(x > 0, x, 0)",
        "np.where(x > 0, 1.5, x)",
        "np.where(x > 0, x > 2, x < -2)",
        "np.clip(x, -1, [1, 2, 3, 4])",
    ),
    *("np.select([x > 2, x > 0], [x, 1], -1)", "np.round(x, 1)", "np.round(x, -1)", "np.nan_to_num(x, nan=-1)"),
    *(
        "np.digitize(x, [-1, 0, 2])",
        "np.digitize(x, np.arange(-5, 6), right=True)",
        "np.digitize(x, np.arange(5, -4, -1))",
    ),
    *("np.interp(x, [-2, 0, 1, 3, 4, 9], [1, 5, 2, 2, 0, 7])", "np.interp(x, [0, 1], [3, 4], left=-1, right=9)"),
    *("np.isin(x, [0, 2, 0.5])", "np.isclose(x, 1)", "x @ np.arange(4.0)", "x @ np.eye(4)[:, :2]", "x**2", "x**3"),
    *("np.einsum('ij,ij->i', x, x)", "np.ones_like(x)", "np.full_like(x, 3, dtype=float)", "np.tile(x, 2)"),
    *(
        "x * (1 + 1e-10) * 3",
        "(x + 1e-60) * 3",
        "np.maximum(x, 0).clip(0, 1)",
        "x.astype(bool)",
        "np.polyval([1, 0, 2], x)",
    ),
    *("x[x > 0]", "x.reshape(-1, 2, 2)[x[:, :2] > 0]", "x.reshape(-1, 2, 2)[:, np.eye(2, dtype=bool)]", "x[:, []]"),
    *("np.stack([x, -x], 1)[:, np.arange(8).reshape(2, 4) > 2, None]", "np.stack([x, -x])[..., x > 0]"),
    *("np.sort(x, axis=None)", "np.concatenate([x, x[:, 0]], None)", "np.append(x, x)", "x.swapaxes(0, -1)"),
    *("np.flip(x)", "np.flip(x, 1)", "np.roll(x.reshape(-1, 2, 2), (1, -1), (1, 2))", "x.cumprod(1)"),
    *("np.quantile(x, [0.1, 0.5], axis=1)", "np.quantile(x, 0.3, axis=1)", "np.percentile(x, 40, 1, method='lower')"),
    *("np.hstack(np.array_split(x, 3, axis=1)[::-1])", "np.hsplit(x, [1, 3])[1]"),
]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("expression", EXPRESSIONS)
@settings(max_examples=8)
@given(st.sampled_from([np.int64, np.float32, np.float64]), st.sampled_from([0, 1, 6]), st.data())
def test_functions(expression, dtype, rows, data):
    whole = st.integers(-9, 9)
    elements = whole if dtype == np.int64 else whole.map(lambda n: n / 2) | st.just(np.nan)
    x = data.draw(arrays.arrays(dtype, (rows, 4), elements=elements, fill=st.nothing()))
    check(lambda x: eval(expression, {"np": np, "x": x}), x, atol=16 * ("std" in expression or "var" in expression))


@pytest.mark.parametrize(
    "expression",
    [
        *(f"np.{name}(x, keepdims=True)" for name in ("argmax", "argmin", "median", "nanmedian")),
        *("np.median(x, axis=(1, 2))", "np.median(x, (2, 1), keepdims=True)"),
        *("np.median(x, (0, 2))", "np.quantile(x, [0.25], (2, 0), keepdims=True)", "np.quantile(x, 0.5)"),
        *("np.argsort(x, axis=None, kind='stable')", "x[:, x[0] > 5]", "x.prod(2)", "np.einsum('ijk,ijk->i', x, x)"),
    ],
)
@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
def test_functions_of_several_axes(expression, dtype):
    x = np.random.default_rng(0).integers(0, 12, (5, 3, 4)).astype(dtype)
    check(lambda x: eval(expression, {"np": np, "x": x}), x)


@pytest.mark.parametrize(
    ("expression", "error"),
    [
        *(("x[:, 1.5]", IndexError), ("x[:, [1.5]]", IndexError), ("x[:, x[0]]", IndexError)),
        *(("x[:, 0.5:2]", TypeError), ("x[..., ...]", IndexError), ("x[:, x[0, :3] > 0]", UnsupportedError)),
        *(("x[None, 0, ..., [1, 2]]", UnsupportedError), ("x.reshape(-1, order='F')", UnsupportedError)),
        ("np.nan_to_num(x, copy=False)", UnsupportedError),
        ("x * np.ma.masked_equal([1, 2, 3, 4], 2)", UnsupportedError),
    ],
)
def test_what_would_differ_from_numpy_is_an_error(expression, error):
    with pytest.raises(error):
        model_of(lambda x: eval(expression, {"np": np, "x": x}), np.zeros((3, 4)))


def test_scalars_that_the_optimiser_would_drop():
    x = np.array([1.0, 0.0])
    for function in (lambda x: -(x * (1 + 1e-10)), lambda x: -(x / (1 + 1e-10)), lambda x: -(x - 1e-60)):
        check(function, x, ulps=0)


def test_large_integers_keep_every_bit():
    x = np.array([[2**53, 1], [3, 2**62]])
    check(lambda x: x.sum(axis=1), x)
    check(lambda x: x[:, 0] ** 39, x)


@pytest.mark.parametrize(
    "use", [bool, np.asarray, float, list, np.unique, lambda x: x.reshape(2, 3), lambda x: x.astype(str)]
)
def test_what_needs_the_data_is_refused(use):
    with pytest.raises(UnsupportedError):
        model_of(use, np.ones((2, 3)))


def test_op_types_its_literals_and_writes_equal_nodes_once():
    model = model_of(lambda x: op.Add(op.Mul(x, 2), op.Mul(x, 2)), np.ones(2, np.float32))
    assert operators(model) == ["Mul", "Add", "Identity"]
    assert [tensor.data_type for tensor in model.graph.initializer] == [onnx.TensorProto.FLOAT]


@pytest.mark.parametrize("opset", [11, 13, 18, 21])
def test_axes_reach_the_operator_in_every_opset(opset):
    x = np.arange(6.0).reshape(2, 3)
    model = model_of(lambda x: op.ReduceSum(x, axes=[1], keepdims=0), x, opset=opset)
    assert run(model, {"x0": x})["y"].tolist() == [3, 12]


def test_a_failed_op_adds_no_node():
    ctx = OnnxContext()
    x = Value(ctx, ctx.add_input_variable("x", np.float32, [2]))
    with pytest.raises(GraphError, match="Add"):
        op.Add(x, np.ones(2))
    assert not ctx.make_model().graph.node


def test_lookup_of_text_and_nan():
    words = np.array(["a", "b", "é"], dtype=object)
    assert run(model_of(lambda x: lookup(x, ["é", "a"], [1.5, 2.5], -1), words), {"x0": words})["y"].tolist() == [
        2.5,
        -1,
        1.5,
    ]
    x = np.array([np.nan, 1, 2], np.float32)
    assert run(model_of(lambda x: lookup(x, [np.nan, 2], ["gap", "two"], "?"), x), {"x0": x})["y"].tolist() == [
        "gap",
        "?",
        "two",
    ]


def test_loop_stops_on_its_condition():
    def doubled(x):
        return loop(100, [x], lambda _, y: (y.max() < 20, [y * 2]))[0]

    assert run(model_of(doubled, np.ones(2)), {"x0": np.array([1.0, 3.0])})["y"].tolist() == [16, 48]


@pytest.mark.parametrize("rows", [0, 1, 4, 11])
def test_row_chunks_join_in_order(rows):
    x, weights = np.arange(rows * 3.0).reshape(rows, 3), np.arange(30.0).reshape(3, 10)
    model = model_of(lambda x: by_row_chunks(lambda part: part @ weights, x, rows=4), x)
    np.testing.assert_array_equal(run(model, {"x0": x})["y"], x @ weights)


@pytest.mark.parametrize("function", [lambda x: np.einsum("nij,nkj->nik", x, x), np.sort, np.cos])
def test_no_rows(function):
    ctx = OnnxContext()
    ctx.add_output_variable(function(Value(ctx, ctx.add_input_variable("x", np.float64, ["N", 2, 3]))).name, name="y")
    for X in (np.zeros((0, 2, 3)), -np.arange(12.0).reshape(2, 2, 3)):
        np.testing.assert_allclose(run(ctx.make_model(), {"x": X})["y"], function(X), strict=True)


def test_a_cast_to_float64_is_written_once():
    ctx = OnnxContext()
    x = Value(ctx, ctx.add_input_variable("x", np.float32, [None]))
    assert x.astype(np.float64).name == x.astype(np.float64).name


def test_a_number_beside_a_column_takes_its_rank():
    ctx = OnnxContext()
    x = Value(ctx, ctx.add_input_variable("x", np.float64, ["N", 1]))
    ctx.add_output_variable(np.where(x > 1, 2.0, x * 3).name, name="y")
    model, column = ctx.make_model(), np.array([[0.5], [1.0], [1.5]])
    assert [list(tensor.dims) for tensor in model.graph.initializer] == [[1, 1]] * 3
    np.testing.assert_array_equal(run(model, {"x": column})["y"], [[1.5], [3.0], [2.0]])


@pytest.mark.parametrize(
    "expression",
    ["x[0]", "x[[1, 0]]", "x[np.argsort(x[:, 0] == 'a', kind='stable')]", "np.stack([x, x[:, ::-1]], 1)[:, [1, 0, 0]]"],
)
def test_rows_of_text_are_taken_whole(expression):
    check(lambda x: eval(expression, {"np": np, "x": x}), np.array([["a", "b"], ["c", "d"], ["e", "f"]], object))
