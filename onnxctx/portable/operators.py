"""Chooses the operators for a node, where OpenVINO, tract or a quantiser would mishandle the obvious one.

Each function names the input that shows the need, in OpenVINO 2026.5 and tract 0.23.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from onnxctx.array import Value, constant, filled, op, size_of
from onnxctx.array.folding import MOVES
from onnxctx.array.integers import LARGEST_PORTABLE_QUOTIENT
from onnxctx.array.kernels import cast, expit, halves, with_a_spare_row
from onnxctx.array.ops import emit
from onnxctx.graph.context import OnnxContext
from onnxctx.graph.types import Array, DType

# One runtime or both answer NaN with a number: Max and Relu give 0, Exp gives infinity, and Tanh gives -1.
_DROPPING_NAN = {"Clip", "Exp", "Max", "Min", "Relu", "Sigmoid", "Tanh"}
# These make no NaN from finite numbers, unless those overflow.
_KEEPING_NUMBERS = {
    *MOVES,
    *_DROPPING_NAN,
    *("Abs", "Add", "Expand", "GatherElements", "Gemm", "MatMul", "Mul", "Neg", "Pad", "ReduceMax", "ReduceMin"),
    *("ReduceSum", "ReduceSumSquare", "Softmax", "Split", "Sub", "Sum", "Transpose", "Where"),
}


class PortableWriter:
    """Writes nodes, and keeps track of the variables that cannot be NaN, which need no nodes to carry NaN along."""

    def __init__(self, ctx: OnnxContext) -> None:
        self._ctx = ctx
        self._without_nan: set[str] = set()

    def note_finite(self, x: Value) -> None:
        self._without_nan.add(x.name)

    def cast(self, x: Value, dtype: DType) -> Value:
        """OpenVINO casts NaN to false."""
        if dtype.kind == "b" and x.dtype.kind == "f":
            return op.Not(op.Equal(x, 0.0))
        if not self._may_be_nan(x):
            self.note_finite(cast(x, dtype))
        return cast(x, dtype)

    def write(self, op_type: str, operands: Sequence[Any], attributes: dict[str, Any], outputs: int = 1) -> Any:
        doubtful = [operand for operand in operands if self._may_be_nan(operand)]
        if not any(isinstance(operand, Value) for operand in operands):
            operands = [constant(self._ctx, operands[0]), *operands[1:]]
        form = partial(_reduction, op_type) if op_type.startswith("Reduce") else _FORMS.get(op_type)
        result = form(*operands, **attributes) if form else None
        if result is None:
            result = emit(op_type, *operands, outputs=outputs, **attributes)
        if doubtful and op_type in _DROPPING_NAN:
            missing = reduce(op.Or, (_is_nan(constant(self._ctx, operand)) for operand in doubtful))
            return op.Where(missing, np.nan, result)
        if doubtful and op_type in ("LogSoftmax", "Softmax"):
            return op.Where(_without_shares(operands[0], **attributes), np.nan, result)
        by_a_constant = op_type == "Div" and not isinstance(operands[1], Value) and operands[1].all()
        if not doubtful and (op_type in _KEEPING_NUMBERS or by_a_constant):
            self._without_nan.update(own.name for own in (result if isinstance(result, tuple) else [result]))
        if op_type == "Where" and len(doubtful) == 1 and _replaces_nan_of(operands[0], doubtful[0], operands[2]):
            self.note_finite(result)
        return result

    def _may_be_nan(self, operand: Any) -> bool:
        if operand is None or operand.dtype.kind != "f":
            return False
        return operand.name not in self._without_nan if isinstance(operand, Value) else bool(np.isnan(operand).any())


def _replaces_nan_of(condition: Any, x: Any, otherwise: Any) -> bool:
    """Whether these are the operands of ``where(isnan(x), ..., x)``. Equal nodes are written once, so names tell."""
    are_values = isinstance(condition, Value) and isinstance(x, Value)
    return are_values and x is otherwise and _is_nan(x).name == condition.name


def _gemm(a: Any, b: Any, c: Any = None, *, alpha: float = 1, beta: float = 1, transA: int = 0, transB: int = 0) -> Any:
    """Quantisers look for a MatMul with its weights on the right."""
    a, b = a.T if transA else a, b.T if transB else b
    product = _matmul(a, b)
    product = product if alpha == 1 else op.Mul(product, alpha)
    return product if c is None else op.Add(product, c if beta == 1 else c * beta)


def _constant_of_shape(shape: Value, value: Array | None = None) -> Value:
    """The attribute's dtype has to be narrowed too, and tract reads its default as float64."""
    filling = np.zeros(()) if value is None else value.reshape(())
    return op.Expand(filling.astype({"f": np.float32, "b": bool}.get(filling.dtype.kind, np.int32)), shape)


def _equal(a: Any, b: Any) -> Value | None:
    """tract has no Equal for bool."""
    return op.Not(op.Xor(a, b)) if a.dtype.kind == "b" else None


def _gather_elements(data: Any, indices: Any, axis: int = 0) -> Value | None:
    """OpenVINO drops a Slice from 0 that feeds GatherElements, and then fails on the sizes. A Neg hides it."""
    if not isinstance(data, Value) or not data.node or data.node.op_type != "Slice" or data.dtype.kind == "b":
        return None
    return op.Neg(op.GatherElements(op.Neg(data), indices, axis=axis))


def _mirrored(op_type: str, a: Any, b: Any) -> Value:
    """On x86 processors, OpenVINO's Greater and GreaterOrEqual are true for NaN. Less and LessOrEqual are not."""
    return emit(op_type, b, a)


def _is_nan(x: Value) -> Value:
    """With static shapes, OpenVINO's IsNaN and IsInf overwrite their input, so ``where(isnan(y), 3, y)`` gives 0."""
    return op.Not(op.Equal(x, x))


def _is_inf(x: Value, detect_negative: int = 1, detect_positive: int = 1) -> Value:
    """It has the fault of IsNaN."""
    largest = np.finfo(np.float32).max
    low, high = -largest if detect_negative else -np.inf, largest if detect_positive else np.inf
    return op.Or(op.Less(x, low), op.Less(high, x))


def _log_softmax(x: Value, axis: int = -1) -> Value:
    """tract takes the logarithm of Softmax, which gives -87.5 for -100 and -inf for less."""
    shifted = op.Sub(x, op.ReduceMax(x, axes=[axis]))
    return op.Sub(shifted, op.Log(op.ReduceSum(op.Exp(shifted), axes=[axis])))


def _without_shares(x: Value, axis: int = -1) -> Value:
    """The rows whose softmax is NaN, because they hold NaN or their largest is infinite. OpenVINO gives them 0."""
    undefined = op.Cast(_is_nan(op.Sub(x, op.ReduceMax(x, axes=[axis]))), to=np.float32)
    return op.Less(0, op.ReduceSum(undefined, axes=[axis]))


def _mod(a: Any, b: Any, fmod: int = 0) -> Value | None:
    """OpenVINO subtracts a rounded multiple of the divisor, so ``7 % 0.1`` is 0 and ``1 % inf`` is NaN.

    This is long division in two exact steps, each of which finds half of the quotient's bits.
    """
    if a.dtype.kind != "f":
        return None
    rest: Any = abs(a)
    with np.errstate(all="ignore"):
        for divisor in (abs(b) * np.float32(LARGEST_PORTABLE_QUOTIENT**0.5), abs(b)):
            left = _exact_remainder(rest, divisor, op.Round(op.Div(rest, divisor)))
            rest = op.Where(op.Less(rest, divisor), rest, op.Where(op.Less(left, 0), op.Add(left, divisor), left))
    return op.Where(op.Less(constant(rest.ctx, a), 0), op.Neg(rest), rest)


def _matmul(a: Any, b: Any) -> Value:
    """tract cannot load the product of a matrix with a constant that was expanded to the batch."""
    node = a.node if isinstance(a, Value) and not isinstance(b, Value) and a.ndim == b.ndim == 2 else None
    if node is None or node.op_type != "Expand" or not a.ctx.is_constant(node.inputs[0]):
        return op.MatMul(a, b)
    rows = np.atleast_2d(a.ctx.get_initializer(node.inputs[0]))
    product = np.broadcast_to(rows, (len(rows), len(b))) @ b
    return filled(a, [size_of(a), b.shape[1]], product)


def _reduction(op_type: str, x: Value, axes: Any = None, *, keepdims: int = 1, **attributes: Any) -> Value | None:
    """If a reduction of [N, 3, 6] drops its axis, OpenVINO adds a vector to the result along the wrong axis."""
    if keepdims or axes is None or not len(axes) or x.ndim < 3:
        return None
    return op.Squeeze(emit(op_type, x, axes=axes, **attributes), axes)


def _top_k(x: Value, k: Any, axis: int = -1, **attributes: Any) -> tuple[Value, ...] | None:
    """onnxruntime 1.21 crashes on an empty batch, and a portable model has no Loop to skip one."""
    if not isinstance(x.shape[axis], int):
        return None
    return tuple(with_a_spare_row(lambda x, i=i: op.TopK(x, k, axis=axis, **attributes)[i], x) for i in range(2))


def rounded_quotient(a: Any, b: Any, rough: Value) -> Value:
    """``a / b`` to the last bit. Both runtimes compute ``a * (1 / b)``, so that 49 / 7 is a little above 7."""
    correction = op.Div(_exact_remainder(a, b, rough), b)
    return op.Where(op.Less(op.Abs(correction), op.Abs(rough)), op.Add(rough, correction), rough)


def _exact_remainder(a: Any, b: Any, quotient: Value) -> Any:
    """``a - quotient * b`` by Dekker's product, which multiplies halves whose products are exact."""
    with np.errstate(all="ignore"):
        (q_upper, q_lower), (b_upper, b_lower) = halves(quotient), halves(b)
    return a - q_upper * b_upper - q_upper * b_lower - q_lower * b_upper - q_lower * b_lower


# Each takes the operator's inputs in order and its attributes by name. None leaves the node as it is.
_FORMS: dict[str, Callable[..., Any]] = {
    "ConstantOfShape": _constant_of_shape,
    "Equal": _equal,
    "GatherElements": _gather_elements,
    "Gemm": _gemm,
    "Greater": partial(_mirrored, "Less"),
    "GreaterOrEqual": partial(_mirrored, "LessOrEqual"),
    "IsInf": _is_inf,
    "IsNaN": _is_nan,
    "LogSoftmax": _log_softmax,
    "MatMul": _matmul,
    "Mod": _mod,
    "Sigmoid": expit,  # tract's never falls below 4.8e-7.
    "TopK": _top_k,
}
