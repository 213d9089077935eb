import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from onnxctx import GraphError, OnnxContext

BFLOAT16 = helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16)


def stored(value, **options):
    ctx = OnnxContext()
    ctx.add_initializer(value, **options)
    return ctx.make_model().graph.initializer[0]


@pytest.mark.parametrize(
    ("value", "dtype", "name", "kept_as"),
    [
        (True, None, "bool", bool),
        (3, None, "int64", np.int64),
        (0.1, None, "double", np.float64),
        ("é", None, "string", object),
        (0.5, np.float32, "float", np.float32),
        (2**32 - 1, np.uint32, "uint64", np.uint32),
        (2**64 - 1, np.uint64, "uint64", np.uint64),
        (-128, np.int8, "int32", np.int8),
        (2.0, np.int64, "int64", np.int64),
        (np.float16(1.5), None, "float16", np.float16),
        (1.5, BFLOAT16, "bfloat16", BFLOAT16),
        (1 + 2j, None, "complex128", np.complex128),
        ([1.5, 2], np.float32, "floats", np.float32),
        ([[2**62 + 1], [2]], None, "int64s", np.int64),
        ([2**63 + 1, 1], np.uint64, "uints", np.uint64),
        (["a", ""], None, "strings", object),
        ([], np.int64, "int64s", np.int64),
        (np.array([1.5], ">f8"), None, "doubles", np.float64),
    ],
)
def test_types_names_and_values(value, dtype, name, kept_as):
    tensor = stored(value, dtype=dtype)
    array = numpy_helper.to_array(tensor)
    assert (tensor.name, array.dtype, array.shape) == (name, kept_as, np.shape(value))
    assert array.tolist() == np.array(value, dtype=object).tolist()


@pytest.mark.parametrize(
    ("value", "options"),
    [
        (300, {"dtype": np.int8}),
        (np.array([300]), {"dtype": np.int8}),
        (-1, {"dtype": np.uint64}),
        (np.uint64(2**63), {"dtype": np.int64}),
        (2**63, {}),
        (1.5, {"dtype": np.int64}),
        (np.nan, {"dtype": np.int64}),
        (1e300, {"dtype": np.float32}),
        (1e5, {"dtype": np.float16}),
        (2, {"dtype": bool}),
        (1j, {"dtype": np.float64}),
        ("1", {"dtype": np.int64}),
        (1, {"dtype": str}),
        ([1, "a"], {}),
        (None, {}),
        ([[1], [1, 2]], {}),
        ("\ud800", {}),
        (np.ma.masked_array([1], [True]), {}),
        ([1, 2, 3], {"dims": [2, 2]}),
    ],
)
def test_what_does_not_fit_is_an_error(value, options):
    with pytest.raises(GraphError, match="constant"):
        stored(value, **options)


@given(
    st.integers(-(2**65), 2**65) | st.integers(-300, 300), arrays.integer_dtypes() | arrays.unsigned_integer_dtypes()
)
def test_an_integer_is_kept_or_refused(value, dtype):
    if np.iinfo(dtype).min <= value <= np.iinfo(dtype).max:
        assert numpy_helper.to_array(stored(value, dtype=dtype)).item() == value
    else:
        with pytest.raises(GraphError, match="does not fit"):
            stored(value, dtype=dtype)


@given(arrays.arrays(arrays.floating_dtypes(), arrays.array_shapes(min_dims=0, min_side=0)))
def test_floats_keep_their_bits_in_any_layout(array):
    assert numpy_helper.to_array(stored(array.T)).astype(array.dtype).tobytes() == array.T.tobytes()


def test_a_trailing_nul_is_kept_and_dims_reshape():
    tensor = stored(["a\0", "b"], dims=[2, 1])
    assert (tensor.string_data, tensor.dims) == ([b"a\0", b"b"], [2, 1])


def test_the_value_is_copied():
    ctx, value = OnnxContext(), np.ones(2)
    ctx.add_initializer(value)
    value[:] = 0
    assert numpy_helper.to_array(ctx.make_model().graph.initializer[0]).tolist() == [1, 1]


def attribute(op_type, domain=None, **attributes):
    ctx = OnnxContext()
    ctx.create_node(op_type, ctx.add_input_variable("x", np.float32, [2, 2]), "y", domain=domain, **attributes)
    return ctx.make_model().graph.node[0].attribute[0]


@pytest.mark.parametrize(
    ("op_type", "name", "value", "kind", "held"),
    [
        ("Elu", "alpha", 1, "FLOAT", 1.0),
        ("ArgMax", "keepdims", np.False_, "INT", 0),
        ("Cast", "to", np.int32, "INT", TensorProto.INT32),
        ("Transpose", "perm", np.array([1, 0]), "INTS", [1, 0]),
        ("Scaler", "scale", [], "FLOATS", []),
        ("Scaler", "scale", range(100), "FLOATS", list(range(100))),
        ("Gelu", "approximate", "tanh", "STRING", b"tanh"),
        ("Mine", "a", [1, 2.5], "FLOATS", [1, 2.5]),
        ("Mine", "a", ["é", b"\xff"], "STRINGS", ["é".encode(), b"\xff"]),
        ("Mine", "a", np.ones(2), "TENSOR", numpy_helper.from_array(np.ones(2))),
        ("Mine", "a", [np.ones(2)], "TENSORS", [numpy_helper.from_array(np.ones(2))]),
        ("Mine", "a", helper.make_tensor_type_proto(1, [2]), "TYPE_PROTO", helper.make_tensor_type_proto(1, [2])),
    ],
)
def test_attribute_kinds(op_type, name, value, kind, held):
    made = attribute(op_type, "my.ops" if op_type == "Mine" else None, **{name: value})
    assert (AttributeProto.AttributeType.Name(made.type), helper.get_attribute_value(made)) == (kind, held)


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        ("Elu", {"alpha": 1e300}),
        ("Elu", {"alpha": "1"}),
        ("Elu", {"alpha": None}),
        ("ArgMax", {"axis": 0.5}),
        ("ArgMax", {"axis": 2**63}),
        ("ArgMax", {"axis": [1]}),
        ("Transpose", {"perm": 1}),
        ("Transpose", {"perm": {0, 1}}),
    ],
)
def test_bad_attributes(op_type, attributes):
    with pytest.raises(GraphError, match=f"{op_type}.*attribute '{next(iter(attributes))}'"):
        attribute(op_type, **attributes)


def test_an_attribute_is_set_once():
    ctx = OnnxContext()
    node = ctx.create_node("Elu", ctx.add_input_variable("x", np.float32, [1]), "y", alpha=1)
    with pytest.raises(GraphError, match="already set"):
        node.add_attribute("alpha", 2)


@given(st.lists(st.integers(0, 2**28), min_size=65, max_size=70), st.booleans())
def test_long_lists_of_integers_keep_their_values(values, negative):
    values[0] *= -1 if negative else 1
    assert list(attribute("Mine", "my.ops", a=values).ints) == values
