"""Chooses the operators for a computation, where the obvious one is missing, wrong or slow in onnxruntime.

Each function names the input or the release that shows the need.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, overload

import numpy as np
from onnx import TensorProto

from onnxctx.array import rewrites
from onnxctx.array.ops import LITERAL_FORMS, constant, context_of, emit, op
from onnxctx.array.value import Value
from onnxctx.errors import UnsupportedError
from onnxctx.graph.types import STRING, Array, DType, as_dtype

_LARGEST_FLOAT16 = 65504
_ARRAYS = Value, np.ndarray
_FLOAT64 = np.dtype(np.float64)
_FLOAT32_DOUBT = 2.0**-21
_LONG_ROW = 16
_MOST_CLASSIFIER_WEIGHTS = 4096
_MOST_PORTABLE_RANKS = 4096


def working_dtype(dtype: DType) -> DType:
    """The dtype to compute in. Narrow dtypes lack many kernels, such as Where for int16 and Add for uint32."""
    if dtype.kind in "iu" and dtype.itemsize < 8:
        return np.dtype(np.int64)
    return np.dtype(np.float32) if dtype == np.float16 else dtype


@overload
def cast(x: Value, dtype: Any) -> Value: ...
@overload
def cast(x: Any, dtype: Any) -> Any: ...
def cast(x: Any, dtype: Any) -> Any:
    """A Value or a constant in another dtype. Casts that would differ from Python's for text are refused."""
    if type(x) in _ARRAYS and x.dtype is dtype:
        return x
    target = as_dtype(dtype)
    if not isinstance(x, Value):
        if type(x) is float and abs(x) < _LARGEST_FLOAT16:
            return np.asarray(x, target)  # it cannot overflow, so skip the slow errstate
        with np.errstate(over="ignore"):
            return np.asarray(x, dtype=target)
    source = x.dtype
    if source == target:
        return x
    if target == STRING and source.kind not in "iu":  # Cast writes 1.0 as "1" and keeps 8 digits
        raise UnsupportedError(f"ONNX does not spell {source} values as Python does, so they cannot become text.")
    if source == STRING:  # Cast reads "1_000" and "1.5kg" without complaint
        raise UnsupportedError("ONNX does not parse text as Python does, so it cannot become a number.")
    narrows = source.kind == target.kind and target.itemsize < source.itemsize
    if narrows and (node := x.node) and node.op_type == "Cast":
        # The optimiser removes a cast there and back, and overlooks that a subgraph reads its result.
        original = Value(x.ctx, node.inputs[0])
        if original.dtype == target:
            return original
        if original.dtype.kind == "f" != source.kind:  # It would also merge these, so that 2.0**33 + 5 did not wrap.
            x = op.Sub(op.Add(x, x), x)
    return op.Cast(x, to=target)


def arithmetic(op_type: str, a: Any, b: Any) -> Value:
    """Add, Sub, Mul or Div.

    The optimiser rounds a scalar to float32 before it asks whether that is 1 or 0, so it would delete
    ``x * (1 + 1e-10)`` and ``x + 1e-60``.
    """
    if op_type in ("Add", "Mul") and not isinstance(a, Value):
        a, b = b, a
    if not isinstance(b, Value) and b.dtype == _FLOAT64 and b.size == 1 and abs(b.item()) < 2:
        neutral = 0 if op_type in ("Add", "Sub") else 1
        if np.float32(b.item()) == neutral and b.item() != neutral:
            if neutral == 0:
                return op.Sum(a, b if op_type == "Add" else -b)
            return emit(op_type, emit(op_type, a, b * 2), np.float64(0.5))
    if op_type == "Div" and not isinstance(a, Value) and a.ndim == 0 and a == 1:
        return op.Reciprocal(b)  # (1 / x) * y would be rewritten as y / x, which rounds differently
    return emit(op_type, a, b)


def add_at_once(terms: Sequence[Any]) -> Value:
    """The sum of the terms, in one node. The optimiser would fuse an Add into a product, which rounds differently."""
    return op.Sum(*terms) if len(terms) > 1 else constant(context_of(terms), terms[0])


def sum_in_order(terms: Value, axis: int) -> Value:
    """The sum over the first or the second of three axes, with the terms added from first to last.

    ReduceSum keeps that order, unless its result is one number or it adds more than 128 terms along the second axis.
    """
    size = np.shape(terms)[axis]
    keeps_order = size <= 128 if axis else size == 1 or terms.width > 1
    return terms.sum(axis) if keeps_order else terms.cumsum(axis).take(-1, axis)


def scatter(totals: Value, rows: Value, terms: Value, reduction: str = "add") -> Value:
    """``totals``, with each item or row of ``terms`` added to the one at its position in the vector ``rows``.

    ScatterND would be shorter, but with several threads it loses some of the terms that share a position.
    """
    places = rows if terms.ndim == 1 else op.Expand(rows[:, None], op.Shape(terms))
    return op.ScatterElements(totals, places, terms, reduction=reduction)


def depending_on(one: Value, x: Value) -> Value:
    """``x`` again, from a node that also reads the vector ``[1]``. The optimiser would merge a Reshape away."""
    return op.Expand(x, one if x.ndim else one[:0], ctx=one.ctx, types=[(x.dtype, x.shape)], check=False)


def where(condition: Any, a: Any, b: Any) -> Value:
    """Where, for operands of one dtype. It has no kernel for bool, uint64 or the narrow integers."""
    ctx = context_of((condition, a, b))
    condition, dtype = constant(ctx, condition), as_dtype(a.dtype)
    if dtype.kind == "b":
        return op.Or(op.And(condition, a), op.And(op.Not(condition), b))
    work = np.dtype(np.int64) if dtype == np.uint64 else working_dtype(dtype)
    return cast(op.Where(condition, cast(a, work), cast(b, work)), dtype)


def is_negative(x: Value) -> Value:
    """Whether a number is negative or -0.0, which no operator tells. The sign of a NaN cannot be read."""
    return (x < 0) | (1 / x < 0) if x.dtype.kind == "f" else x < 0


def with_sign_of(a: Value, b: Value) -> Value:
    """``np.copysign``. The sign is multiplied in, because Where turns -0.0 into 0.0."""
    return abs(a) * np.where(is_negative(b), -1, 1).astype(a.dtype)


def negated(x: Value) -> Value:
    original = rewrites.before_negating(x)
    return op.Neg(x) if original is None else original


def rounded_exp(x: Value) -> Value:
    """``np.exp``, rounded as C rounds it. In float32, the last bit of Exp is often off."""
    return np.exp(x.astype(np.float64)).astype(x.dtype)


def expit(x: Value) -> Value:
    """The logistic function. Sigmoid has a relative error of 1e-3 at -30, and returns 0 at -37 (in float32, at -18)."""
    return op.Reciprocal(op.Add(op.Exp(negated(x)), 1))


def integer_sum(x: Value, axes: list[int], keepdims: bool) -> Value:
    """ReduceSum adds int64 as doubles, so 2**53 + 1 loses its last bit. CumSum does not."""
    if x.ctx.target == "portable":  # its integers have 32 bits
        return op.ReduceSum(x, axes=axes, keepdims=int(keepdims))
    for axis in axes:
        pads = [0] * (2 * x.ndim)
        pads[axis] = 1
        x = op.Slice(op.CumSum(op.Pad(x, pads=pads), np.int64(axis)), [-1], [2**62], [axis])
    return x if keepdims else op.Squeeze(x, axes=axes)


def integer_product(x: Value, axes: list[int], keepdims: bool) -> Value:
    """From onnxruntime 1.27 on, ReduceProd multiplies int64 as doubles. A Loop multiplies one factor at a time."""
    if x.ctx.target == "portable":
        return op.ReduceProd(x, axes=axes, keepdims=int(keepdims))
    for axis in axes:
        body, ones = x.ctx.subgraph(), op.ReduceProd(np.ones_like(x), axes=[axis], keepdims=1)
        kinds: list[Any] = [("step", np.int64, []), ("going", bool, []), ("product", np.int64, ones.shape)]
        step, going, product = (Value(body, body.add_input_variable(*kind)) for kind in kinds)
        body.add_output_variable(going.name)
        body.add_output_variable((product * op.Gather(x, step.reshape(1), axis=axis)).name)
        x = op.Loop(np.shape(x)[axis], np.True_, ones, body=body, types=[(np.int64, ones.shape)], check=False)
    return x if keepdims else x.squeeze(tuple(axes))


def integer_power(base: Value, exponent: int) -> Value:
    """Pow computes in doubles, in which ``3**39`` is not exact. Repeated squaring is."""
    if exponent < 2:
        return base if exponent else base * 0 + 1
    return integer_power(base * base, exponent // 2) * (base if exponent % 2 else 1)


def extreme(op_type: str, a: Any, b: Any) -> Value:
    """Max or Min. For batches of int64, onnxruntime 1.21 to 1.31 say that ``max(3_000_000_000, 0)`` is 0."""
    if a.dtype != np.int64:
        return emit(op_type, a, b)
    return op.Where(emit("Greater" if op_type == "Max" else "Less", a, b), a, b)


def integer_extreme(op_type: str, x: Value, axes: list[int], keepdims: bool) -> Value:
    """ReduceMax or ReduceMin of int64, which have the fault of Max and Min.

    The upper and the lower 32 bits are each exact in float64. The lower ones decide among equal upper ones.
    """
    if x.ctx.target == "portable":
        return emit(op_type, x, axes=axes, keepdims=int(keepdims))
    lower = op.Mod(x, 2**32)
    upper = cast(op.Div(op.Sub(x, lower), 2**32), np.float64)
    best_upper = emit(op_type, upper, axes=axes, keepdims=1)
    losing = -1.0 if op_type == "ReduceMax" else 2.0**32
    candidates = op.Where(op.Equal(upper, best_upper), cast(lower, np.float64), losing)
    best_lower = emit(op_type, candidates, axes=axes, keepdims=1)
    result = op.Add(op.Mul(cast(best_upper, np.int64), 2**32), cast(best_lower, np.int64))
    return result if keepdims else op.Squeeze(result, axes=axes)


def halves(x: Any) -> tuple[Any, Any]:
    """Two floats that add up to ``x``, each with half of its digits, so that products of them are exact (Dekker)."""
    spread = x * (2.0 ** (np.finfo(x.dtype).nmant // 2 + 1) + 1)
    upper = spread - (spread - x)
    return upper, x - upper


def exact_product(a: Any, b: Any) -> tuple[Value, Value]:
    """The rounded product and its error, by Dekker's method."""
    (a_high, a_low), (b_high, b_low), product = halves(a), halves(b), a * b
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def clearly_above(a: Value, b: Value, size: Value) -> Value:
    """``a > b``, and in a portable model by more than float32 can lose in adding up terms of this total ``size``."""
    return op.Greater(a, b + size * _FLOAT32_DOUBT if a.ctx.target == "portable" else b)


def portable_order(keys: Value, axis: int) -> Value:
    """The positions of the keys, from the lowest on. OpenVINO's TopK shuffles equal keys.

    So we number each run of equal keys, and sort again by run and position, which float32 has to hold in one number.
    """
    size = keys.shape[axis]
    if not isinstance(size, int) or size > _MOST_PORTABLE_RANKS:
        limit = f"a portable model ranks at most {_MOST_PORTABLE_RANKS:,} columns, and no rows"
        raise UnsupportedError(f'{limit}. Leave out target="portable".')
    ordered, order = op.TopK(keys, [size], axis=axis, largest=0)
    runs = (ordered != np.take(ordered, np.maximum(np.arange(size) - 1, 0), axis)).astype(np.float32).cumsum(axis)
    again = op.TopK(runs * size + order.astype(np.float32), [size], axis=axis, largest=0)[1]
    return op.GatherElements(order, again, axis=axis)


def integer_mod(a: Any, b: Any) -> Value:
    """Mod for integers. The kernel can fail on a divisor of 0 or -1, where numpy gives 0."""
    return op.Mod(a, np.where((b == 0) | (b == -1), 1, b))


def gemm(x: Value, weights: Array, bias: Any) -> Value:
    """``x @ weights + bias`` in one dtype. For one float32 output, Gemm is up to four times quicker transposed."""
    if isinstance(bias, Value):
        return op.Gemm(x, weights, bias)
    is_one_long_sum = weights.shape[1] == 1 and len(weights) >= _LONG_ROW and x.ndim == 2
    if x.dtype == np.float32 and is_one_long_sum and x.ctx.target != "portable":
        return op.Gemm(weights.T, x, bias.reshape(1), transB=1).reshape(-1, 1)
    if bias.any():
        return op.Gemm(x, weights, np.broadcast_to(bias, weights.shape[1:]))
    return op.Gemm(x, weights) if x.ndim == 2 and x.ctx.get_opset_version() >= 11 else matmul(x, weights)


def suits_linear_classifier(weights: TensorProto) -> bool:
    """Whether LinearClassifier is quicker than Gemm and ArgMax. It computes only in float32."""
    inputs, classes = weights.dims
    return weights.data_type == TensorProto.FLOAT and classes > 1 and inputs * classes <= _MOST_CLASSIFIER_WEIGHTS


def matmul(a: Any, b: Any) -> Value:
    """MatMul, in a form that the optimiser does not fuse with its neighbours if it is in float64.

    onnxruntime 1.26 to 1.31 round the 0.1 of ``(a @ b) * 0.1`` to float32, and earlier releases cannot load
    ``a.T @ b``. Neither happens to Gemm, nor across a change of shape.
    """
    if b.ndim == 1 and a.ndim > 1:  # the kernel gets an empty batch times a vector wrong
        return matmul(a, b[:, None])[..., 0]
    if a.ndim <= 2 < b.ndim:  # before 1.32, one matrix on the left does not broadcast against an empty stack
        order = (*range(b.ndim - 2), b.ndim - 1, b.ndim - 2)
        product = matmul(b.transpose(order), a.T)
        return product if a.ndim == 1 else product.transpose(order)
    ctx = context_of((a, b))
    if a.dtype != np.float64 or ctx.target == "portable":
        return op.MatMul(a, b)
    if a.ndim == b.ndim == 2:
        return op.Gemm(a, b) if ctx.get_opset_version() >= 11 else op.Gemm(a, b, np.zeros(1))
    # A vector becomes a row on the left and a column on the right, and both sides gain a leading axis.
    left = op.Unsqueeze(constant(ctx, a), axes=[0, 1] if a.ndim == 1 else [0])
    right = op.Unsqueeze(constant(ctx, b), axes=[0, 2] if b.ndim == 1 else [0])
    rank = max(left.ndim, right.ndim)
    return op.Squeeze(op.MatMul(left, right), axes=[0, *[rank - 2] * (a.ndim == 1), *[rank - 1] * (b.ndim == 1)])


def cos(x: Value) -> Value:
    """onnxruntime 1.21 has no Cos for float64."""
    if x.dtype != np.float64 or x.ctx.target == "portable":
        return op.Cos(x)
    half = op.Sin(op.Mul(x, 0.5))
    return op.Sub(1, op.Mul(op.Mul(half, half), 2))


def gather(a: Any, indices: Any, axis: int) -> Value:
    """Gather. Where it would copy single numbers from a vector, GatherElements is seven times quicker.

    For text, onnxruntime 1.32 copies only the first string of each slice. So positions are gathered, and then strings.
    """
    if a.dtype.kind in "OU" and axis < a.ndim - 1 and set(a.shape[axis + 1 :]) != {1}:
        a = constant(context_of((a, indices)), a)
        positions = op.Reshape(op.Range(np.int64(0), op.Size(a), np.int64(1)), op.Shape(a), allowzero=1)
        return op.Gather(a.ravel(), op.Gather(positions.declared(a.shape), indices, axis=axis))
    is_batch = isinstance(indices, Value) and sum(not isinstance(size, int) for size in indices.shape) == 1
    is_batch = is_batch and indices.ctx.target != "portable"
    if not is_batch or a.ndim != 1 or a.dtype == STRING or 0 in indices.shape or indices.ctx.get_opset_version() < 11:
        return op.Gather(a, indices, axis=axis)
    picked = op.GatherElements(a, indices.ravel())
    return picked.reshape([size if isinstance(size, int) else -1 for size in indices.shape]).declared(indices.shape)


def pick_columns(x: Value, columns: Array) -> Value:
    """``x[:, columns]`` for fixed columns of any shape. GatherElements is several times quicker than Gather here."""
    if x.ctx.target == "portable":
        return op.Gather(x, columns, axis=1)
    shape: Any = np.shape(x)[0], columns.size
    indices = np.broadcast_to(constant(x.ctx, columns.ravel()), shape)
    return op.GatherElements(x, indices, axis=1).reshape(-1, *columns.shape)


def tree_ensemble(matrix: Value, count: int, **nodes: Any) -> Value:
    """TreeEnsemble with these attributes and ``count`` targets.

    onnxruntime 1.21 takes a root for a leaf if its children have the same id, although one is a split and one a leaf.
    So such a leaf is replaced by a copy, which has another id. Three more faults decide how trees are described:
    BRANCH_MEMBER gives wrong answers, 1.21 merges chains of BRANCH_EQ whatever their leaves' targets, and a split whose
    branches share a leaf answers with another tree's leaf. So the attributes must use none of those.
    """
    roots = nodes["tree_roots"]
    clashes = roots[nodes["nodes_truenodeids"][roots] == nodes["nodes_falsenodeids"][roots]]
    for side in ("true", "false"):
        ids, moved = nodes[f"nodes_{side}nodeids"], clashes[nodes[f"nodes_{side}leafs"][clashes] > 0]
        copies, ids[moved] = ids[moved], len(nodes["leaf_weights"]) + np.arange(len(moved))
        nodes |= {name: np.append(nodes[name], nodes[name][copies]) for name in ("leaf_targetids", "leaf_weights")}
    return op.TreeEnsemble(
        matrix, types=[(matrix.dtype, [matrix.shape[0], count])], check=False, n_targets=count, **nodes
    )


def _beside_a_column(literal: Array, operands: Sequence[Any]) -> Array:
    """Broadcasting a scalar against ``[N, 1]`` is 15 times slower than broadcasting a ``[1, 1]`` constant."""
    for operand in operands if literal.size == 1 and literal.ndim < 2 else ():
        if isinstance(operand, Value) and (operand.ctx.peek_type(operand.name).shape or ())[1:] == (1,):
            return literal.reshape(1, 1)
    return literal


_BROADCASTING = "Add Div Max Min Mod Mul Pow Sub Sum Where Equal Greater GreaterOrEqual Less LessOrEqual"
LITERAL_FORMS.update(dict.fromkeys(_BROADCASTING.split(), _beside_a_column))


def with_a_spare_row(function: Callable[..., Value], *operands: Any) -> Value:
    """Call ``function`` with a row of zeros added along each axis that varies, and drop that row from the result.

    On an empty batch, TopK and Einsum crash the process.
    """

    def varying(x: Any) -> list[int]:
        return [axis for axis, size in enumerate(x.shape) if not isinstance(size, int)]

    def padded(x: Any) -> Any:
        pads = [0] * x.ndim + [int(axis in varying(x)) for axis in range(x.ndim)]
        return op.Pad(x, pads=pads) if any(pads) else x

    sizes = {x.shape[axis] for x in operands for axis in varying(x)}
    result = function(*map(padded, operands))
    axes = varying(result)
    if not axes:
        return result
    rows = sizes.pop() if len(sizes) == 1 else None
    shape = [rows if axis in axes else size for axis, size in enumerate(result.shape)]
    return op.Slice(result, [0] * len(axes), [-1] * len(axes), axes).declared(shape)
