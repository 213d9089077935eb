"""What changed between the versions of each operator, where the schemas alone do not tell.

Most new versions only add element types, or an attribute whose default keeps the old meaning. Those need no rule.
A rule is registered under the version that made the change, and serves both directions. Where onnxruntime departs
from the specification, a rule keeps onnxruntime's answers.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from onnxctx.graph.operators import ML
from onnxctx.graph.opsets.step import NodeChange, NoEquivalent
from onnxctx.graph.opsets.variables import constant_value
from onnxctx.graph.types import STRING

Rule: TypeAlias = Callable[[NodeChange], None]

# The newest opsets whose changes this module covers. An operator that changed after these is not converted.
NEWEST_KNOWN = {"": 29, ML: 5}
RULES: defaultdict[tuple[str, int], list[Rule]] = defaultdict(list)
# Operators that were withdrawn in favour of another one, which takes the same inputs and attributes.
SUCCESSORS = {"Scatter": "ScatterElements", "Upsample": "Resize"}

_REDUCTIONS = "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSumSquare"
_SOFTMAXES = "Softmax LogSoftmax Hardmax"


def rule(version: int, op_types: str) -> Callable[[Rule], Rule]:
    """Register a rule for these operators. The rules for one change run in the order in which they are written."""

    def register(function: Rule) -> Rule:
        for op_type in op_types.split():
            RULES[op_type, version].append(function)
        return function

    return register


def _require(condition: Any, otherwise: str) -> None:
    if not condition:
        raise NoEquivalent(otherwise)


@rule(6, "Tile")
@rule(7, "PRelu RNN GRU LSTM")
@rule(9, "Scan")
@rule(21, "GroupNormalization")
@rule(29, "MeanVarianceNormalization")
def _redefined(step: NodeChange) -> None:
    raise NoEquivalent("the operator is defined differently there")


# Attributes that became inputs


@rule(13, "ReduceSum")
@rule(18, _REDUCTIONS)
def _reduction_without_axes(step: NodeChange) -> None:
    if step.upward or not step.input(1):
        return
    if step.value(1).size:
        step.drop("noop_with_empty_axes")
    else:
        step.pop_input(1)


@rule(10, "Slice")
def _slice_steps(step: NodeChange) -> None:
    steps = None if step.upward else step.pop_input(4)
    _require(steps is None or (steps == 1).all(), "it takes steps other than 1")


@rule(12, "Dropout")
def _dropout_in_training(step: NodeChange) -> None:
    if not step.upward:
        _require(not step.pop_input(2), "it runs in training mode")
        step.variables.inlined.add(step.input(1))
        step.set_input(1, "")
    step.drop("ratio", "seed")  # they have no effect outside training


@rule(20, "DFT")
def _transform_axis(step: NodeChange) -> None:
    if step.upward:
        step.set_input(2, step.constant(step.pop("axis"), np.int64))
    else:
        axis = step.pop_input(2)
        step.set("axis", (-2 if axis is None else axis.item()) % len(step.shape()))


def _became_inputs(**positions: int) -> Rule:
    """Integer attributes that became one-dimensional inputs at these positions."""

    def move(step: NodeChange) -> None:
        for name, position in positions.items():
            if step.upward and step.has(name):
                step.set_input(position, step.constant(np.ravel(step.pop(name)), np.int64))
            elif not step.upward and (value := step.pop_input(position)) is not None:
                _require(value.size, f"its input {name} is empty")
                step.set(name, value.item() if name == "k" else value.ravel().tolist())

    return move


rule(5, "Reshape")(_became_inputs(shape=1))
rule(10, "Slice")(_became_inputs(starts=1, ends=2, axes=3))
rule(10, "TopK")(_became_inputs(k=1))
rule(11, "Pad")(_became_inputs(pads=1))
rule(13, "Split")(_became_inputs(split=1))
rule(13, "Squeeze Unsqueeze ReduceSum")(_became_inputs(axes=1))
rule(18, _REDUCTIONS)(_became_inputs(axes=1))


@rule(11, "Clip Pad")
def _scalar_operands(step: NodeChange) -> None:
    """A float attribute holds 32 bits, and the input that replaced it has the data's own dtype."""
    is_clip = step.node.op_type == "Clip"
    for name, position in ({"min": 1, "max": 2} if is_clip else {"value": 2}).items():
        if step.upward:
            if step.has(name) or (is_clip and step.dtype() == np.float64):  # Clip's old defaults are float32's limits
                step.set_input(position, step.constant(step.pop(name), step.dtype()))
        elif (value := step.pop_input(position)) is not None:
            with np.errstate(over="ignore"):
                fits = value.dtype.kind == "f" and np.array_equal(value.astype(np.float32), value, equal_nan=True)
            _require(fits, f"its {name} does not fit a float32 attribute")
            step.set(name, value.item())
        elif is_clip and step.dtype() == np.float64:
            step.set(name, math.inf if name == "max" else -math.inf)


@rule(9, "Upsample")
def _upsampling_scales(step: NodeChange) -> None:
    step.set_input(1, step.constant(step.pop("scales"), np.float32))


# Changes of meaning


@rule(13, _SOFTMAXES)
def _softmax_axis(step: NodeChange) -> None:
    """The old versions work on all axes from ``axis`` on as if they were one, and the new ones on that axis alone."""
    axis, data = step.get("axis"), step.input(0)
    shape = None if axis == -1 else step.shape_or_none()
    if axis == -1 or (shape is not None and axis == len(shape) - 1):
        step.set("axis", axis)
        return
    step.set("axis", -1)
    if step.upward:
        step.set_input(0, step.prepend("Flatten", [data], 13, axis=axis))
        sizes = step.prepend("Shape", [data], 13)
        if step.final_opset >= 14:
            step.append("Reshape", [sizes], 14, allowzero=1)
        else:
            step.append("Reshape", [sizes], 13)
    else:
        order = list(range(len(step.shape())))
        _require(-len(order) <= axis < len(order), f"its input has no axis {axis}")
        order[axis], order[-1] = order[-1], order[axis]
        step.set("axis", len(order) - 1)
        step.set_input(0, step.prepend("Transpose", [data], 12, perm=order))
        step.append("Transpose", [], 12, perm=order)


@rule(11, f"{_REDUCTIONS} {_SOFTMAXES} ReduceSum ArgMax ArgMin Compress Concat Flatten Split Squeeze Unsqueeze")
def _negative_axes(step: NodeChange) -> None:
    """Before opset 11, axes count only from the front."""
    name = "axes" if "axes" in step.source.attributes else "axis"
    if step.upward or not step.has(name) or np.min(step.get(name), initial=0) >= 0:
        return
    axes = np.array(step.get(name))
    rank = len(step.shape()) + (axes.size if step.node.op_type == "Unsqueeze" else 0)
    step.set(name, np.where(axes < 0, axes + rank, axes).tolist())


@rule(11, "Slice")
def _negative_slice_axes(step: NodeChange) -> None:
    if not step.upward and step.input(3) and (step.value(3) < 0).any():
        axes = step.value(3)
        step.pop_input(3)
        step.set_input(3, step.constant(axes % len(step.shape()), axes.dtype))


@rule(11, "Scan")
def _negative_scan_axes(step: NodeChange) -> None:
    axes = [*(step.get("scan_input_axes") or ()), *(step.get("scan_output_axes") or ())]
    _require(step.upward or min(axes, default=0) >= 0, "it counts axes from the back")


@rule(18, "Split")
def _split_count(step: NodeChange) -> None:
    """From opset 18, the last of ``num_outputs`` parts may be shorter than the others."""
    if step.upward and not step.input(1):
        step.set("num_outputs", len(step.node.output))
    elif not step.upward and step.has("num_outputs"):
        count, size = step.pop("num_outputs"), step.shape()[step.get("axis")]
        if not isinstance(size, int):
            raise NoEquivalent("the size of the axis that it splits is not fixed")
        part = math.ceil(size / count)
        step.set_input(1, step.constant([part] * (count - 1) + [size - part * (count - 1)], np.int64))


@rule(11, "Resize")
def _resize_coordinates(step: NodeChange) -> None:
    """Version 10 maps coordinates asymmetrically. It rounds them down to enlarge an axis, and up to shrink one."""
    scales = 1 if step.upward else 2
    _require(step.get("mode") != "cubic" and (step.upward or not step.input(3)), "it uses cubic mode or sizes")
    wanted = {"coordinate_transformation_mode": "asymmetric"}
    if step.get("mode") == "nearest":
        factors = step.value(scales)
        _require((factors >= 1).all() or (factors <= 1).all(), "it enlarges some axes and shrinks others")
        wanted["nearest_mode"] = "floor" if (factors >= 1).all() else "ceil"
    for name, value in wanted.items():
        if step.upward:
            step.set(name, value)
        else:
            _require(step.pop(name) == value, f"only {name}={value!r} exists there")
    if step.upward:
        step.node.input.insert(1, step.constant([], np.float32))
    else:
        step.drop("nearest_mode")
        step.variables.inlined.add(step.node.input.pop(1))


@rule(13, "Resize")
def _resize_optional_inputs(step: NodeChange) -> None:
    """Version 11 takes an empty tensor for an input that is not used."""
    if step.upward:
        _require(step.get("coordinate_transformation_mode") != "tf_half_pixel_for_nn", "its coordinate mode is gone")
        if step.input(3) and step.variables.value_of(step.input(2)) is not None:
            step.pop_input(2)
        return
    for position in (1, 2):
        step.set_input(position, step.input(position) or step.constant([], np.float32))


@rule(16, "RoiAlign")
def _roi_coordinates(step: NodeChange) -> None:
    name = "coordinate_transformation_mode"
    if step.upward:
        step.set(name, "output_half_pixel")
    else:
        _require(step.pop(name) == "output_half_pixel", f"only {name}='output_half_pixel' exists there")


@rule(20, "GridSample")
def _grid_sample_modes(step: NodeChange) -> None:
    _require(step.upward or len(step.shape()) == 4, "it takes only two spatial axes there")
    mode = step.get("mode").removeprefix("bi")
    step.set("mode", mode if step.upward or mode == "nearest" else f"bi{mode}")


@rule(29, "HammingWindow")
def _hamming_coefficients(step: NodeChange) -> None:
    for name, old in (("alpha", 25 / 46), ("beta", 21 / 46)):
        if step.upward:
            step.set(name, old)
        else:
            _require(np.float32(step.pop(name)) == np.float32(old), f"its {name} is fixed at {old:.6f} there")


@rule(11, "ConvTranspose")
def _implicit_padding(step: NodeChange) -> None:
    implicit = step.has("output_shape") or step.get("auto_pad").startswith("SAME")
    _require(not implicit, "implicit padding is placed differently there")


@rule(19, "AveragePool")
def _partial_windows(step: NodeChange) -> None:
    _require(not (step.get("ceil_mode") and step.get("count_include_pad")), "a partial window is averaged differently")


@rule(22, "AveragePool LpPool MaxPool")
def _windows_in_padding(step: NodeChange) -> None:
    """From opset 22, ceil_mode leaves out a last window that would start in the padding."""
    if not step.get("ceil_mode"):
        return
    kernel = np.array(step.get("kernel_shape"))
    reach = (kernel - 1) * (step.get("dilations") or 1) + 1
    end_pads = np.array(step.get("pads") or [0, 0] * len(kernel))[len(kernel) :]
    _require((end_pads + (step.get("strides") or 1) <= reach).all(), "its last window may start in the padding")


@rule(24, "Cast CastLike")
def _saturated_infinity(step: NodeChange) -> None:
    like = step.variables.type_of(step.input(1)).proto.tensor_type.elem_type if step.input(1) else step.get("to")
    changed = like in (TensorProto.FLOAT8E4M3FNUZ, TensorProto.FLOAT8E5M2FNUZ) and step.get("saturate")
    _require(not changed, "infinity is cast to this dtype differently there")


@rule(24, "Attention")
def _short_mask(step: NodeChange) -> None:
    if not step.upward and step.input(3):
        keys, mask = step.shape(1)[-2], step.shape(3)[-1]
        past = step.shape(4)[-2] if step.input(4) else 0
        total = keys + past if isinstance(keys, int) and isinstance(past, int) else None if past != 0 else keys
        _require(mask is not None and mask == total, "its mask may be shorter than its keys")


@rule(10, "Dropout")
@rule(12, "Dropout")
@rule(14, "BatchNormalization")
def _training_outputs(step: NodeChange) -> None:
    """Dropout's mask changed its dtype and then its values, and BatchNormalization's other outputs mean training."""
    others = [name for name in step.node.output[1:] if name]
    unused = step.node.op_type == "Dropout" and step.variables.read.isdisjoint(others)
    _require(unused or not others, "its outputs for training are different there")
    del step.node.output[1:]


@rule(7, "BatchNormalization Dropout")
def _test_mode(step: NodeChange) -> None:
    _require(step.pop("is_test"), "it runs in training mode")


@rule(7, "Add Sub Mul Div Pow And Or Xor Equal Greater Less Gemm")
def _explicit_broadcast(step: NodeChange) -> None:
    step.drop("broadcast")
    if step.has("axis"):
        _require(step.pop("axis") + len(step.shape(1)) == len(step.shape(0)), "it broadcasts along an inner axis")


# Features that an older version lacks


def _new_choices(name: str, *choices: str) -> Rule:
    def check(step: NodeChange) -> None:
        _require(step.upward or step.get(name) not in choices, f"{name}={step.get(name)!r} does not exist there")

    return check


rule(18, "ScatterElements ScatterND")(_new_choices("reduction", "max", "min"))
rule(29, "ScatterElements ScatterND")(_new_choices("reduction", "mean"))
rule(19, "Pad")(_new_choices("mode", "wrap"))
rule(19, "Resize")(_new_choices("coordinate_transformation_mode", "half_pixel_symmetric"))


@rule(10, "MaxPool")
@rule(18, "LpPool")
@rule(19, "AveragePool")
def _no_dilation(step: NodeChange) -> None:
    if step.has("dilations") and set(step.get("dilations")) == {1}:
        step.drop("dilations")


@rule(11, "Gemm")
def _required_bias(step: NodeChange) -> None:
    if not step.upward and not step.input(2):
        step.set_input(2, step.constant([0], step.dtype()))
        step.drop("beta")


@rule(29, "Gemm")
def _matrices_only(step: NodeChange) -> None:
    _require(step.upward or len(step.shape()) == 2, "its first input must be a matrix there")


@rule(12, "Constant")
def _constant_as_tensor(step: NodeChange) -> None:
    if not step.upward and not step.has("value") and (value := constant_value(step.node)) is not None:
        del step.node.attribute[:]
        step.set("value", numpy_helper.from_array(value))


@rule(13, "QuantizeLinear DequantizeLinear")
def _one_scale(step: NodeChange) -> None:
    _require(step.upward or step.shape(1) in ((), (1,)), "it has a scale for each position along an axis")
    step.drop("axis")


@rule(14, "Reshape")
def _literal_zeros(step: NodeChange) -> None:
    if step.get("allowzero") and step.value(1).all():
        step.drop("allowzero")


@rule(15, "Shape")
def _part_of_shape(step: NodeChange) -> None:
    start, end = step.pop("start"), step.pop("end")
    if start or end is not None:
        bounds = [step.constant([bound], np.int64) for bound in (start, 2**62 if end is None else end)]
        step.append("Slice", bounds, 13)


@rule(28, "Mod")
def _floored_floats(step: NodeChange) -> None:
    _require(step.upward or step.get("fmod") or step.dtype().kind in "iu", "floats need fmod=1 there")


# ai.onnx.ml


@rule(2, "LabelEncoder")
def _classes_as_keys(step: NodeChange) -> None:
    """Version 1 maps each of its classes to its position, or the reverse, depending on the input's dtype."""
    _require(step.upward, "it maps only between classes and their positions there")
    classes = step.pop("classes_strings") or []
    sides = ("keys", "values") if step.dtype() == STRING else ("values", "keys")
    step.set(f"{sides[0]}_strings", classes)
    step.set(f"{sides[1]}_int64s", list(range(len(classes))))


@rule(4, "LabelEncoder")
def _tables_as_lists(step: NodeChange) -> None:
    suffixes = {TensorProto.FLOAT: "float", TensorProto.INT64: "int64", TensorProto.STRING: "string"}
    for part in ("keys", "values", "default"):
        if step.has(f"{part}_tensor"):
            tensor = step.pop(f"{part}_tensor")
            dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type)
            _require(tensor.data_type in suffixes, f"its {part} cannot be {dtype} there")
            items = list(tensor.string_data) or numpy_helper.to_array(tensor).ravel().tolist()
            name = f"{part}_{suffixes[tensor.data_type]}"
            step.set(*((name, items[0]) if part == "default" else (f"{name}s", items)))


@rule(4, "LabelEncoder")
def _nan_keys(step: NodeChange) -> None:
    """In onnxruntime, a NaN key matches from version 4 on, and never before."""
    is_number = ~np.isnan(step.get("keys_floats") or [])
    if is_number.all():
        return
    _require(step.upward and is_number.any(), "NaN is looked up differently there")
    for name in filter(step.has, ("keys_floats", "values_floats", "values_int64s", "values_strings")):
        step.set(name, [item for item, kept in zip(step.get(name), is_number, strict=True) if kept])
