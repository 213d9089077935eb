"""``op``: any operator as a function of Values. Equal constants and equal nodes are written once."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from onnxctx.array.value import Symbolic, Value
from onnxctx.errors import GraphError
from onnxctx.graph.constants import as_array
from onnxctx.graph.context import OnnxContext
from onnxctx.graph.operators import Operator
from onnxctx.graph.types import STRING, Shape

_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")
_BROADCASTING = {
    *("Add", "Div", "Max", "Min", "Mod", "Mul", "Pow", "Sub", "Sum", "Where"),
    *("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"),
}
_FIXED_DTYPES = {"tensor(int64)": np.int64, "tensor(float)": np.float32, "tensor(int32)": np.int32}
_LARGEST_KEY = 1 << 22  # bytes; a larger constant is known by its digest, so that it is not held twice
_LARGEST_LOCAL = 256  # elements; larger constants go to the outermost graph, to be shared and stored externally


def context_of(operands: Iterable[Any]) -> OnnxContext:
    """The innermost context among the operands."""
    found = None
    for operand in operands:
        if isinstance(operand, Value) and operand.ctx is not found:
            found = operand.ctx if found is None else _inner(found, operand.ctx)
    if found is None:
        raise GraphError("no operand is a Value, so there is no context to write to. Pass ctx=.")
    return found


def _inner(first: OnnxContext, second: OnnxContext) -> OnnxContext:
    outer, inner = (first, second) if first.depth < second.depth else (second, first)
    if outer not in _outwards(inner):
        raise GraphError("the operands belong to different contexts.")
    return inner


def _outwards(ctx: OnnxContext) -> list[OnnxContext]:
    return [ctx] if ctx.parent is None else [ctx, *_outwards(ctx.parent)]


def constant(ctx: OnnxContext, value: Any, dtype: Any = None) -> Value:
    """``value`` as a Value of this context."""
    if isinstance(value, Value):
        return value
    plain = dtype is None and type(value) is np.ndarray and value.dtype.kind in "fib"
    array = value if plain else as_array(value, dtype)
    while array.size > _LARGEST_LOCAL and ctx.parent and not ctx.holds_tables:
        ctx = ctx.parent
    if array.dtype == STRING:
        content: Hashable = tuple(array.flat)
    else:
        content = hashlib.sha256(array.tobytes()).digest() if array.nbytes > _LARGEST_KEY else array.tobytes()
    key = array.dtype, array.shape, content
    found: Value | None = ctx.reusable.get(key)
    if found is None:
        found = ctx.reusable[key] = Value(ctx, ctx.add_initializer(array))
    return found


def emit(
    op_type: str,
    *operands: Any,
    ctx: OnnxContext | None = None,
    domain: str | None = None,
    name: str | None = None,
    outputs: int | None = None,
    types: Sequence[tuple[Any, Shape | None]] = (),
    check: bool = True,
    **attributes: Any,
) -> Symbolic:
    """Write one node, and return its output or a tuple of them."""
    ctx = ctx or context_of([*operands, *attributes.values()] if attributes else operands)
    operator = ctx.operator(op_type, domain)
    inputs = list(operands)
    recipe: Hashable = None if op_type.startswith(_RANDOM) else ()
    if attributes:
        if not attributes.keys() <= operator.attribute_kinds.keys():
            _move_to_inputs(operator, attributes, inputs)
        recipe = recipe if recipe is None else _hashable([*attributes, *attributes.values()])
    names = [v.name if isinstance(v, Value) else _literal(ctx, operator, inputs, i) for i, v in enumerate(inputs)]
    count = outputs or len(types) or operator.fewest_outputs
    key = operator, recipe, count, name, *names
    values = ctx.reusable.get(key)
    if values is None:
        made = ctx.create_typed_node(op_type, names, count, name, domain, attributes, () if check else types)
        for variable, (dtype, shape) in zip(made, types, strict=False) if types and check else ():
            ctx.declare(variable, dtype, shape)
        values = Value(ctx, made[0]) if count == 1 else tuple(Value(ctx, variable) for variable in made)
        if recipe is not None:
            ctx.reusable[key] = values
    return values


def _move_to_inputs(operator: Operator, attributes: dict[str, Any], inputs: list[Any]) -> None:
    """Inputs may be given by name. That also spans the opsets in which ``axes`` went from attribute to input."""
    for position, formal in enumerate(operator.inputs):
        if formal.name in attributes and formal.name not in operator.attribute_kinds and position >= len(inputs):
            inputs += [None] * (position - len(inputs)) + [attributes.pop(formal.name)]


def _literal(ctx: OnnxContext, operator: Operator, inputs: list[Any], position: int) -> str:
    literal, formals = inputs[position], operator.inputs
    if literal is None:
        return ""
    dtype = None
    if formals and not hasattr(literal, "dtype"):
        kinds = [formals[min(i, len(formals) - 1)].type_str for i in range(len(inputs))]
        peers = (v for v, kind in zip(inputs, kinds, strict=True) if kind == kinds[position] and hasattr(v, "dtype"))
        dtype = next((peer.dtype for peer in peers), _FIXED_DTYPES.get(kinds[position]))
    if operator.op_type in _BROADCASTING and any(map(_is_column, inputs)):
        array = as_array(literal, dtype)  # onnxruntime takes a column row by row, 15x slower, unless the ranks agree
        return constant(ctx, array.reshape(1, 1) if array.shape in ((), (1,)) else array).name
    return constant(ctx, literal, dtype).name


def _is_column(operand: Any) -> bool:
    return isinstance(operand, Value) and (operand.ctx.retrieve_type(operand.name).shape or ())[1:] == (1,)


def _hashable(value: Any) -> Hashable:
    """A key for an attribute, or None for one that is too large to compare."""
    if isinstance(value, (str, int, bytes, np.dtype, type)):
        return value
    if isinstance(value, np.ndarray):
        return (value.dtype, value.shape, repr(value.tolist())) if value.size <= 64 else None
    if isinstance(value, float | np.generic):
        return repr(value)
    if isinstance(value, list | tuple) and len(value) <= 64:
        keys = tuple(map(_hashable, value))
        return None if any(key is None for key in keys) else keys  # not `in`, since float64 equals None
    return None


class _Operators:
    """Any operator by its name. Literals become constants of the operand's dtype, and None skips an input.

    Besides attributes it takes ``outputs=`` (how many), ``domain=``, ``name=``, ``ctx=`` (where no operand is a Value)
    and ``types=`` (a dtype and shape for each output, where inference cannot tell; ``check=False`` then skips it).

    >>> ctx = OnnxContext()
    >>> x = Value(ctx, ctx.add_input_variable("x", np.float64, [None, 3]))
    >>> op.Softmax(op.Mul(x, 2), axis=1).shape
    (None, 3)
    """

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        if op_type.startswith("_"):
            raise AttributeError(op_type)
        setattr(self, op_type, function := partial(emit, op_type))
        return function


op = _Operators()
