"""Conversions between opsets keep a model's answers, or are refused."""

from collections import Counter

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agreement import session_of
from onnxctx import GraphError
from onnxctx.graph.opsets import convert, opsets_of
from operator_models import is_valid, operator_cases

NEWEST = onnx.defs.onnx_opset_version()
ML = "ai.onnx.ml"
RANDOM = ("bernoulli", "random", "training_dropout")


def as_data(item):
    return onnx.numpy_helper.to_array(item) if isinstance(item, onnx.TensorProto) else item


def answers(model, feeds):
    """onnxruntime's answers, or None if it cannot run the model."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    copy.ir_version = min(model.ir_version, 10)
    try:
        session = session_of(copy)
        return session.run(None, {spec.name: feeds[spec.name] for spec in session.get_inputs()})
    except Exception:
        return None


def agree(got, wanted):
    if isinstance(wanted, list | tuple):
        return len(got) == len(wanted) and all(map(agree, got, wanted))
    got, wanted = np.asarray(got), np.asarray(wanted)
    if "float8" in wanted.dtype.name:  # onnxruntime returns the bytes of these
        wanted = wanted.view(got.dtype)
    if got.shape != wanted.shape or got.dtype.kind != "f":
        return np.array_equal(got, wanted)
    return np.allclose(got, wanted, rtol=1e-2 if got.itemsize == 2 else 1e-3, atol=1e-5, equal_nan=True)


def with_constant_inputs(model, feeds):
    """The model with all inputs but the first as constants, as axes and bounds are in real models."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    later = [info.name for info in model.graph.input[1:]]
    if not later or not all(isinstance(feeds[name], np.ndarray) for name in later):
        return None
    copy.graph.initializer.extend(onnx.numpy_helper.from_array(feeds[name], name) for name in later)
    del copy.graph.input[1:]
    copy.ir_version = max(copy.ir_version, 4)
    return copy


def sweep(cases, opsets):
    """Take each model to each opset, and from the lowest one reached up again. Returns the outcomes, and the faults."""
    outcomes, faults = Counter(), []
    for case in cases:
        if any(word in case.name for word in RANDOM):
            continue
        inputs, wanted = ([as_data(item) for item in items] for items in case.data_sets[0])
        feeds = {
            info.name: np.asarray(item) if isinstance(item, np.generic) else item
            for info, item in zip(case.model.graph.input, inputs, strict=False)
        }
        for model in filter(None, (case.model, with_constant_inputs(case.model, feeds))):
            own = answers(model, feeds)
            if "" not in opsets_of(model) or not is_valid(model) or (own is not None and not agree(own, wanted)):
                continue
            trips, seen = [(model, opset) for opset in opsets], set()
            for source, opset in trips:
                try:
                    converted = convert(source, {"": opset})
                except GraphError:
                    outcomes["refused"] += 1
                    continue
                if len(trips) == len(opsets):
                    trips += [(converted, higher) for higher in opsets if higher > opset] or [(converted, opset)]
                nodes = converted.graph.node
                versions = [onnx.defs.get_schema(n.op_type, opset).since_version for n in nodes if not n.domain]
                key = tuple(versions), tuple(node.SerializeToString() for node in nodes)
                if key in seen:
                    outcomes["the same as at another opset"] += 1
                    continue
                got = answers(converted, feeds)
                if not is_valid(converted) or (got is not None and not agree(got, wanted)):
                    faults.append((case.name, opsets_of(source)[""], opset))
                outcomes["valid, but onnxruntime cannot run it" if got is None else "kept its answers"] += 1
                seen.add(key)
    return outcomes, faults


@pytest.mark.elsewhere
def test_every_operator_model_at_every_opset():
    outcomes, faults = sweep(operator_cases(), range(9, NEWEST + 1))
    print(dict(outcomes))
    assert faults == []
    assert outcomes["kept its answers"] > 5000


def test_operator_models_at_a_few_opsets():
    cases = [case for case in operator_cases() if "expanded" not in case.name and "attention" not in case.name]
    outcomes, faults = sweep(cases[::3], [10, 12, 17, 21])
    assert faults == []
    assert outcomes["kept its answers"] > 600


def parsed(opset, body, inputs="float[N,2,3,4] x", outputs="float[?,?,?,?] y", more=""):
    imports = f'"": {opset}' if isinstance(opset, int) else ", ".join(f'"{d}": {v}' for d, v in opset.items())
    return onnx.parser.parse_model(
        f"<ir_version: 8, opset_import: [{imports}]> g ({inputs}) => ({outputs}) {body}{more}"
    )


def assert_same(model, opsets, **feeds):
    feeds = feeds or {"x": np.random.default_rng(0).normal(size=(2, 2, 3, 4)).astype(np.float32)}
    before = model.SerializeToString()
    converted = convert(model, opsets)
    onnx.checker.check_model(converted, full_check=True)
    assert model.SerializeToString() == before
    assert opsets.items() <= opsets_of(converted).items()
    for got, wanted in zip(*(session_of(m).run(None, feeds) for m in (converted, model)), strict=True):
        assert agree(got, wanted), (got, wanted)
    return converted


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.sampled_from(["Softmax", "LogSoftmax", "Hardmax"]),
    st.sampled_from(["", *(f"<axis={axis}>" for axis in range(-4, 4))]),
    st.sampled_from([11, 13, 21]),
    st.sampled_from([9, 12, 13, 21]),
)
def test_a_softmax_keeps_its_axes(kind, axis, source, target):
    assert_same(parsed(source, f"{{ y = {kind}{axis}(x) }}"), {"": target})


@pytest.mark.parametrize("target", [9, 10, 11, 13, 18, 21])
@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (9, "{ y = Clip<min=-0.5>(x) }"),
        (9, "{ y = Pad<pads=[0,0,1,0,0,0,0,2], value=1.5>(x) }"),
        (9, "{ y = Slice<starts=[1], ends=[-1], axes=[3]>(x) }"),
        (9, "{ y, i = TopK<k=2, axis=2>(x) }"),
        (9, "{ y, mask = Dropout<ratio=0.3>(x) }"),
        (9, "{ s = ReduceSum<axes=[1], keepdims=0>(x) y = Unsqueeze<axes=[0]>(s) }"),
        (9, "{ a, y = Split<axis=3, split=[1,3]>(x) }"),
        (9, "{ a, y = Split<axis=3>(x) }"),
        (9, "{ i = ArgMax<axis=3>(x) u = ReduceMin<axes=[3]>(x) y = Scatter<axis=3>(x, i, u) }"),
        (9, '<float[4] s = {1,1,1.7,2.5}> { y = Upsample<mode="nearest">(x, s) }'),
        (7, '{ y = Upsample<mode="linear", scales=[1.0,1.0,2.0,1.5]>(x) }'),
        (21, "<int64[1] a = {-2}> { s = ReduceMean<keepdims=0>(x, a) y = Unsqueeze(s, a) }"),
        (21, "{ b = Constant<value_float=0.25>() y = Clip(x, , b) }"),
    ],
)
def test_older_and_newer_spellings_convert(opset, body, target):
    assert_same(parsed(opset, body), {"": target})


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("scales", ["1,1,1.7,2.5", "1,1,0.7,0.6"])
def test_resize_keeps_its_coordinates(mode, scales):
    model = parsed(10, f'<float[4] s = {{{scales}}}> {{ y = Resize<mode="{mode}">(x, s) }}')
    assert_same(assert_same(model, {"": 21}), {"": 10})


def test_subgraphs_and_functions_are_converted():
    body = """<int64[1] axes = {1}> {
        flag = Constant<value = bool {1}>()
        y = If(flag) <
            then_branch = a () => (float[?,?,?,?] p) { t = local.Shares(x) p = ReduceSum(t, axes) },
            else_branch = b () => (float[?,?,?,?] q) { q = Softmax<axis=2>(x) }
        >
    }"""
    function = '<domain: "local", opset_import: ["": 13]> Shares (a) => (b) { b = Softmax(a) }'
    lowered = assert_same(parsed({"": 13, "local": 1}, body, more=function), {"": 11})
    assert list(lowered.graph.initializer) == []
    assert_same(lowered, {"": 21})


@pytest.mark.parametrize(
    ("version", "attributes", "x", "result"),
    [
        (1, 'classes_strings=["a","b"], default_int64=7', np.array(["b", "z"], object), "int64"),
        (1, 'classes_strings=["a","b"]', np.array([1, 5]), "string"),
        (2, "keys_floats=[1.0,nan], values_int64s=[4,5]", np.float32([1, np.nan]), "int64"),
    ],
)
def test_a_label_encoder_keeps_its_table(version, attributes, x, result):
    kind = {"O": "string", "i": "int64", "f": "float"}[x.dtype.kind]
    body = f"{{ y = ai.onnx.ml.LabelEncoder<{attributes}>(x) }}"
    assert_same(parsed({"": 13, ML: version}, body, f"{kind}[N] x", f"{result}[N] y"), {ML: 5}, x=x)


@pytest.mark.parametrize(
    ("model", "target", "message"),
    [
        (parsed(21, "{ y = Gelu(x) }"), 13, r"'y' \(Gelu\).*first appears in opset 20.*opset=21"),
        (parsed(21, "<int64[1] a = {1}> { y = ReduceMax(x, a) }", "float[N,2,3,4] x, int64[1] a"), 13, "be a constant"),
        (parsed(21, "{ y = Relu(x) }", "int32[1,1,1,1] x", "int32[1,1,1,1] y"), 13, "unsupported type"),
        (parsed(21, "<double b = {0.1}> { y = Clip(x, b) }", "double[1] x", "double[1] y"), 9, "does not fit"),
        (parsed(21, "{ a, y = Split<num_outputs=2>(x) }"), 13, "not fixed"),
        (parsed(10, "<float[4] s = {1,1,2,0.5}> { y = Resize(x, s) }"), 11, "shrinks others"),
        (parsed(13, "{ t = Reshape(x, s) y = Softmax<axis=1>(t) }", "float[N] x, int64[K] s", "float[] y"), 11, "rank"),
    ],
)
def test_what_has_no_equivalent_is_refused(model, target, message):
    with pytest.raises(GraphError, match=message):
        convert(model, {"": target})
