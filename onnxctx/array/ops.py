"""``op``: any operator as a function of Values. Equal constants and equal nodes are written once."""

from __future__ import annotations

import hashlib
from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from onnxctx.array.catalog import Catalog
from onnxctx.array.outputs import COUNTED, count_outputs
from onnxctx.array.value import Symbolic, Value
from onnxctx.errors import GraphError
from onnxctx.graph.constants import as_array
from onnxctx.graph.context import OnnxContext
from onnxctx.graph.operators import Operator
from onnxctx.graph.types import STRING, Shape

if TYPE_CHECKING:
    from onnxctx.array.signatures import Operators

_NO_CONTEXT = "no operand is a Value, so there is no context to write to. Pass ctx=."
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
        raise GraphError(_NO_CONTEXT)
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


def emit(op_type: str, /, *operands: Any, **keywords: Any) -> Symbolic:
    """Write one node, as ``op`` does, and return its output or a tuple of them."""
    return _write(op_type, operands, keywords)


def _write(op_type: str, operands: tuple[Any, ...], attributes: dict[str, Any]) -> Symbolic:
    options = _DEFAULTS if _OPTIONS.isdisjoint(attributes) else _take_options(op_type, attributes)
    ctx = _context(operands, attributes, options.ctx)
    checkpoint = ctx.checkpoint()
    try:
        return _write_to(ctx, op_type, list(operands), attributes, options)
    except GraphError:
        ctx.roll_back(checkpoint)  # its literals have become constants
        raise


def _write_to(
    ctx: OnnxContext, op_type: str, inputs: list[Any], attributes: dict[str, Any], options: _Options
) -> Symbolic:
    operator = ctx.operator(op_type, options.domain)
    recipe: Hashable = None if op_type.startswith(_RANDOM) else ()
    count = options.outputs
    if op_type in COUNTED and operator.schema:
        count = count_outputs(operator, inputs, attributes, count)
    if attributes:
        if not attributes.keys() <= operator.attribute_kinds.keys():
            _move_to_inputs(operator, attributes, inputs)
        recipe = recipe if recipe is None else _hashable([*attributes, *attributes.values()])
    names = [v.name if isinstance(v, Value) else _literal(ctx, operator, inputs, i) for i, v in enumerate(inputs)]
    count = count or operator.fewest_outputs
    key = operator, recipe, count, options.name, *names
    values = ctx.reusable.get(key)
    undeclared = options.types
    if values is None:
        known, undeclared = ((), options.types) if options.check else (options.types, ())
        made = ctx.create_typed_node(op_type, names, count, options.name, options.domain, attributes, known)
        values = tuple(Value(ctx, variable) for variable in made)
        if recipe is not None:
            ctx.reusable[key] = values
    for value, (dtype, shape) in zip(values, undeclared, strict=False):
        ctx.declare(value.name, dtype, shape)
    return values[0] if count == 1 and op_type != "Split" else values


class _Options(NamedTuple):
    """The keywords that every operator takes besides its own attributes."""

    ctx: OnnxContext | None = None
    domain: str | None = None
    name: str | None = None
    outputs: int | None = None
    types: Sequence[tuple[Any, Shape | None]] = ()
    check: bool = True


_DEFAULTS, _OPTIONS = _Options(), frozenset(_Options._fields)


def _take_options(op_type: str, keywords: dict[str, Any]) -> _Options:
    """Remove the options from the keywords, which leaves the attributes."""
    options = _Options(**{name: keywords.pop(name) for name in _OPTIONS.intersection(keywords)})
    count, types = options.outputs, options.types
    if not isinstance(options.ctx, OnnxContext | None):
        problem = f"ctx must be an OnnxContext, not {options.ctx!r}"
    elif not isinstance(options.domain, str | None) or not isinstance(options.name, str | None):
        problem = "name and domain must be text"
    elif count is not None and (not isinstance(count, int | np.integer) or count < 1):
        problem = f"outputs is the number of outputs, which is 1 or more, not {count!r}"
    elif not isinstance(types, list | tuple) or not all(isinstance(t, list | tuple) and len(t) == 2 for t in types):
        problem = "types is a list with a dtype and a shape for each output, such as [(np.float32, [None, 3])]"
    elif types and count not in (None, len(types)):
        problem = f"types describes {len(types)} outputs, and outputs asks for {count}"
    elif not options.check and not types:
        problem = "check=False skips inference, so it needs types"
    else:
        return options._replace(outputs=count or len(types) or None)
    raise GraphError(f"op.{op_type}: {problem}.")


def _context(operands: tuple[Any, ...], attributes: dict[str, Any], asked: OnnxContext | None) -> OnnxContext:
    """The context to write to: the one asked for, or else the innermost among the operands and around the subgraphs."""
    found = asked
    for item in (*operands, *attributes.values()):
        own = item.ctx if isinstance(item, Value) else item.parent if isinstance(item, OnnxContext) else None
        if own is not None and own is not found:
            found = own if found is None else _inner(found, own)
    if asked is not None and found is not asked:
        raise GraphError("an operand belongs to a subgraph of the context given as ctx=, which cannot read it.")
    if found is None:
        _refuse_nested_values(operands)
        raise GraphError(_NO_CONTEXT)
    return found


def _refuse_nested_values(operands: Iterable[Any]) -> None:
    if any(isinstance(item, Value) for items in operands if isinstance(items, list | tuple) for item in items):
        raise GraphError("an operand is a list that holds Values. Pass each on its own, or join them with np.stack.")


def _move_to_inputs(operator: Operator, attributes: dict[str, Any], inputs: list[Any]) -> None:
    """Inputs may be given by name. That also spans the opsets in which ``axes`` went from attribute to input."""
    for position, formal in enumerate(operator.inputs):
        if formal.name in attributes and formal.name not in operator.attribute_kinds:
            if position < len(inputs) and inputs[position] is not None:
                raise GraphError(f"op.{operator.op_type}: its input {formal.name} is given twice.")
            inputs += [None] * (position + 1 - len(inputs))
            inputs[position] = attributes.pop(formal.name)


def _literal(ctx: OnnxContext, operator: Operator, inputs: list[Any], position: int) -> str:
    literal, formals = inputs[position], operator.inputs
    if literal is None:
        return ""
    _refuse_nested_values([literal])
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
    return isinstance(operand, Value) and (operand.ctx.peek_type(operand.name).shape or ())[1:] == (1,)


def _hashable(value: Any) -> Hashable:
    """A key for an attribute, or None for one that is too large to compare."""
    if isinstance(value, (str, int, bytes, np.dtype, type)):
        return value
    if isinstance(value, np.ndarray):
        return (value.dtype, value.shape, repr(value.tolist())) if value.size <= 64 else None
    if isinstance(value, float | np.generic):
        return (repr(value),)
    if isinstance(value, list | tuple) and len(value) <= 64:
        keys = tuple(map(_hashable, value))
        return None if any(key is None for key in keys) else keys  # not `in`, since float64 equals None
    return None


# Type checkers read the operators from a stub, so that they catch a misspelt one.
op: Operators = cast("Operators", Catalog(_write))
