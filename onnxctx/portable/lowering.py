"""Copies a graph node by node, with float32 for every float and int32 for every integer.

Only sizes stay int64. OpenVINO narrows all integers to 32 bits anyway, and tract takes a cast to int64 for a symbolic
size, which it can neither add up nor return.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto

from onnxctx.array import Value, constant
from onnxctx.array.folding import INTEGER_ARITHMETIC, MOVES
from onnxctx.array.kernels import cast
from onnxctx.array.unscaling import CHOOSING
from onnxctx.errors import UnsupportedError
from onnxctx.graph.context import OnnxContext
from onnxctx.graph.names import step_of
from onnxctx.graph.types import STRING, Array, Dim, DType
from onnxctx.portable.operators import PortableWriter, rounded_quotient
from onnxctx.portable.requirements import unportable_operator

_ADVICE = 'Leave out target="portable", or do this step outside the model.'
_NARROW = {"f": np.dtype(np.float32), "i": np.dtype(np.int32), "u": np.dtype(np.int32), "b": np.dtype(bool)}
_STEPPED = {"Ceil", "Equal", "Floor", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Mod", "Round"}
_PLAIN = {*CHOOSING, "Add", "Div", "Mul", "Sub"}
_ON_SIZES = MOVES | INTEGER_ARITHMETIC


def lower(
    model: ModelProto, source: OnnxContext, target: OnnxContext, *, sizes: dict[Dim, int], finite: Collection[str]
) -> list[Value]:
    """Write ``model``, which ``source`` made, into the empty ``target``, and return the values of its outputs.

    ``sizes`` are the named sizes to fix. The variables in ``finite`` are finite in every row whose answer counts.
    """
    lowering = _Lowering(source, target, sizes, finite, _meeting_thresholds(model, source), PortableWriter(target))
    with _refusing(model.graph.name):
        for info in model.graph.input:
            lowering.add_input(info.name)
    for node in model.graph.node:
        with _refusing(step_of(node.name)), target.name_scope(node.name.rpartition("/")[0] or model.graph.name):
            lowering.add_node(node)
    with _refusing(model.graph.name):
        return [constant(target, _as_data(lowering.operand(info.name))) for info in model.graph.output]


@contextmanager
def _refusing(step: str) -> Iterator[None]:
    """Turns a bare reason, raised inside the block, into a refusal with the step and advice."""
    try:
        yield
    except UnsupportedError as reason:
        raise UnsupportedError(f"it has no portable form, because {reason}. {_ADVICE}", path=step) from None


def _meeting_thresholds(model: ModelProto, ctx: OnnxContext) -> set[str]:
    """The variables whose last bit can decide a comparison or a rounding, by way of plain arithmetic alone."""
    found: set[str] = set()
    for node in reversed(model.graph.node):
        truncates = node.op_type == "Cast" and (ctx.retrieve_dtype(node.output[0]) or STRING).kind in "iu"
        if truncates or node.op_type in _STEPPED or (node.op_type in _PLAIN and node.output[0] in found):
            found.update(node.input)
    return found


@dataclass
class _Lowering:
    """What each variable of the source has become: a Value of the target or, while it is constant, an array."""

    _source: OnnxContext
    _target: OnnxContext
    _sizes: dict[Dim, int]
    _finite: Collection[str]
    _decisive: set[str]
    _writer: PortableWriter
    _operands: dict[str, Any] = field(default_factory=lambda: {"": None})

    def operand(self, name: str) -> Any:
        return self._operands[name] if name in self._operands else self._source.get_initializer(name)

    def add_input(self, name: str) -> None:
        self._target.add_input_variable(name, self._dtype(name), self._shape(name))
        if self._source.is_constant(name):
            self._target.add_initializer(_as_data(self.operand(name)), name, make_unique_name=False)
        self._bind(name, Value(self._target, name))

    def add_node(self, node: NodeProto) -> None:
        if reason := unportable_operator(node):
            raise UnsupportedError(reason)
        if node.op_type == "Constant":
            return
        dtypes = [self._dtype(name) for name in node.output if name]
        producer: Any = self._source.get_producer(node.output[0])
        result = self._result(node, [self.operand(name) for name in node.input], dict(producer.attributes), dtypes[0])
        for name, own in zip(node.output, result if isinstance(result, tuple) else [result], strict=True):
            self._bind(name, own)

    def _result(self, node: NodeProto, operands: list[Any], attributes: dict[str, Any], dtype: DType) -> Any:
        op_type, values = node.op_type, [operand for operand in operands if isinstance(operand, Value)]
        if op_type in ("Shape", "Size"):
            shape = operands[0].shape[attributes.get("start") : attributes.get("end")]
            if all(isinstance(size, int) for size in shape):
                return np.array(shape if op_type == "Shape" else math.prod(shape), np.int64)
            return self._writer.write(op_type, operands, attributes)
        if op_type in ("Cast", "CastLike"):
            if dtype.kind == "i" and operands[0].dtype == np.int64:
                return operands[0]
            return self._writer.cast(operands[0], dtype) if isinstance(operands[0], Value) else cast(operands[0], dtype)
        if op_type in _ON_SIZES and dtype.kind == "i" and all(value.dtype == np.int64 for value in values):
            if not values:
                return np.asarray(_ON_SIZES[op_type](*operands, **attributes))
            return self._writer.write(op_type, [_as_size(operand) for operand in operands], attributes)
        operator = self._target.operator(op_type)
        for position, operand in enumerate(operands):
            formal = operator.inputs[min(position, len(operator.inputs) - 1)]
            is_size = position in operator.shape_inputs or formal.type_str == "tensor(int64)"
            if position in operator.shape_inputs and isinstance(operand, Value) and operand.dtype != np.int64:
                raise UnsupportedError(f"the size of {op_type}'s result depends on the values")
            operands[position] = _as_size(operand) if is_size else _as_data(operand)
        result = self._writer.write(op_type, operands, attributes, len(node.output))
        if op_type == "Div" and dtype.kind == "f" and node.output[0] in self._decisive:
            return rounded_quotient(operands[0], operands[1], result)
        return tuple(map(_as_data, result)) if isinstance(result, tuple) else _as_data(result)

    def _bind(self, name: str, result: Any) -> None:
        self._operands[name] = result if name else None
        if name and isinstance(result, Value):
            self._target.declare(result, None, self._shape(name))
            if name in self._finite:
                self._writer.note_finite(result)

    def _dtype(self, name: str) -> DType:
        kind = self._source.peek_type(name)
        if not kind.is_tensor:
            raise UnsupportedError("its result is not a single tensor")
        return _narrowed(kind.dtype)

    def _shape(self, name: str) -> list[Dim] | None:
        shape = self._source.peek_type(name).shape
        if shape is None:
            return None
        # Once the batch is fixed, inference finds every other size that varied with it.
        return [size if isinstance(size, int) or not self._sizes else self._sizes.get(size) for size in shape]


def _narrowed(dtype: DType | None) -> DType:
    if dtype is None or dtype.kind not in _NARROW:
        raise UnsupportedError(f"it works on {'text' if dtype == STRING else dtype or 'values of an unknown type'}")
    return _NARROW[dtype.kind]


def _as_size(operand: Any) -> Any:
    return operand if operand is None or operand.dtype.kind == "f" else cast(operand, np.int64)


def _as_data(operand: Any) -> Any:
    if operand is None:
        return None
    narrow: Array = cast(operand, _narrowed(operand.dtype))
    if not isinstance(operand, Value) and narrow.dtype.kind == "i" and not np.array_equal(narrow, operand):
        raise UnsupportedError("it needs integers of more than 32 bits")
    return narrow
