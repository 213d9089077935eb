"""``op``: any operator as a function of Values. Equal constants and equal nodes are written once."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from onnxctx.array.catalog import Catalog
from onnxctx.array.outputs import COUNTED, count_outputs
from onnxctx.array.value import Value, new_value
from onnxctx.errors import GraphError
from onnxctx.graph.constants import as_array
from onnxctx.graph.context import OnnxContext
from onnxctx.graph.operators import Operator
from onnxctx.graph.types import Shape

if TYPE_CHECKING:
    from onnxctx.array.signatures import Operators

_NO_CONTEXT = "no operand is a Value, so there is no context to write to. Pass ctx=."
_RANDOM = {
    "Bernoulli",
    "Dropout",
    "Multinomial",
    *(f"Random{kind}{like}" for kind in ("Normal", "Uniform") for like in ("", "Like")),
}
# The operators whose literal operands need another shape to run quickly, and what gives it. See kernels.py.
LITERAL_FORMS: dict[str, Callable[[Any, Sequence[Any]], Any]] = {}
_FIXED_DTYPES = {"tensor(int64)": np.int64, "tensor(float)": np.float32, "tensor(int32)": np.int32}
_PLAIN = {np.ndarray, np.float32, np.float64, np.int64}  # types of constant that need no conversion
_SIMPLE = {int, float, str, *_PLAIN}
_FLOATS: dict[Any, Any] = {np.dtype(np.float32): np.float32, np.dtype(np.float64): np.float64}
_LITERAL = "Constant", ()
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
    if dtype is not None or type(value) not in _PLAIN or value.dtype.kind not in "fib":
        value = as_array(value, dtype)
    while value.size > _LARGEST_LOCAL and ctx.parent and not ctx.holds_tables:
        ctx = ctx.parent
    content: Hashable
    if value.dtype.hasobject:
        content = tuple(value.flat)
    else:
        content = hashlib.sha256(value.tobytes()).digest() if value.nbytes > _LARGEST_KEY else value.tobytes()
    key = value.dtype, value.shape, content
    written = ctx.reusable
    found: Value | None = written.get(key)
    if found is None:
        found = written[key] = new_value(ctx, name := ctx.add_initializer(value))
        written[name] = _LITERAL
    return found


def emit(op_type: str, /, *operands: Any, **keywords: Any) -> Value:
    """Write one node, as ``op`` does, and return its output or a tuple of them."""
    return _write(op_type, operands, keywords)


def _write(op_type: str, operands: Sequence[Any], attributes: dict[str, Any]) -> Any:
    options = _DEFAULTS if _OPTIONS.isdisjoint(attributes) else _take_options(op_type, attributes)
    ctx = _context(operands, attributes, options.ctx)
    operator, count = ctx.operator(op_type, options.domain), options.outputs
    if op_type in COUNTED and operator.schema:
        count = count_outputs(operator, operands, attributes, count)
    recipe: Hashable = ()  # the attributes as a key, or None if the node must not be shared
    if attributes:
        if not attributes.keys() <= operator.attribute_kinds.keys():
            operands = _with_named_inputs(operator, attributes, operands)
        recipe = _hashable_attributes(attributes)
    count, checkpoint = count or operator.fewest_outputs, ctx.checkpoint()
    try:
        inputs: list[Value | None] = []
        names: list[str] = []
        for operand in operands:
            if not isinstance(operand, Value):
                operand = _literal(ctx, operator, operands, len(names))
            inputs.append(operand)
            names.append("" if operand is None else operand.name)
        written, key = ctx.reusable, (operator, recipe, count, options.name, *names)
        values, types = written.get(key), options.types
        if values is None:
            known, types = ((), types) if options.check else (types, ())
            values, call = (), (op_type, tuple(inputs))
            for name in ctx.create_typed_node(op_type, names, count, options.name, options.domain, attributes, known):
                values += (new_value(ctx, name),)
                written[name] = call  # for the rules in rewrites.py
            if recipe is not None and op_type not in _RANDOM:
                written[key] = values
        if types:
            for value, (dtype, shape) in zip(values, types, strict=False):
                ctx.declare(value.name, dtype, shape)
    except GraphError:
        ctx.roll_back(checkpoint)  # its literals have become constants
        raise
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


def _context(operands: Sequence[Any], attributes: dict[str, Any], asked: OnnxContext | None) -> OnnxContext:
    """The context to write to: the one asked for, or else the innermost among the operands and around the subgraphs."""
    found = asked
    for item in (*operands, *attributes.values()) if attributes else operands:
        own = (
            item.ctx
            if isinstance(item, Value)
            else item.parent
            if type(item) not in _SIMPLE and isinstance(item, OnnxContext)
            else None
        )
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


def _with_named_inputs(operator: Operator, attributes: dict[str, Any], operands: Sequence[Any]) -> list[Any]:
    """Move the inputs that were given by name out of the attributes. So ``axes=`` works whichever of the two it is."""
    inputs = list(operands)
    for position, formal in enumerate(operator.inputs):
        if formal.name in attributes and formal.name not in operator.attribute_kinds:
            if position < len(inputs) and inputs[position] is not None:
                raise GraphError(f"op.{operator.op_type}: its input {formal.name} is given twice.")
            inputs += [None] * (position + 1 - len(inputs))
            inputs[position] = attributes.pop(formal.name)
    return inputs


def _literal(ctx: OnnxContext, operator: Operator, operands: Sequence[Any], position: int) -> Value | None:
    """An operand that is not a Value, as a constant. Without a dtype of its own, it takes that of its fellows."""
    literal, dtype = operands[position], None
    if literal is None:
        return None
    if not hasattr(literal, "dtype"):
        if type(literal) not in _SIMPLE:
            _refuse_nested_values([literal])
        fellows, dtype = _of_the_same_type(operator, position, len(operands))
        for fellow in fellows:
            if (found := getattr(operands[fellow], "dtype", None)) is not None:
                dtype = found
                break
        if type(literal) is float and dtype in _FLOATS and abs(literal) < 1e38:  # it fits, so skip the range checks
            literal, dtype = _FLOATS[dtype](literal), None
    if form := LITERAL_FORMS.get(operator.op_type):
        literal = form(literal, operands)
    return constant(ctx, literal, dtype)


@lru_cache(maxsize=1024)
def _of_the_same_type(operator: Operator, position: int, count: int) -> tuple[list[int], Any]:
    """The other inputs that must have the dtype of this one, and that dtype if the schema fixes it."""
    if not (formals := operator.inputs):
        return [], None
    kinds = [formals[min(i, len(formals) - 1)].type_str for i in range(count)]
    fellows = [i for i, kind in enumerate(kinds) if kind == kinds[position] and i != position]
    return fellows, _FIXED_DTYPES.get(kinds[position])


def _hashable_attributes(attributes: dict[str, Any]) -> Hashable:
    keys: tuple[Hashable, ...] = tuple(attributes)
    for value in attributes.values():
        if (key := _hashable(value)) is None:
            return None
        keys += (key,)
    return keys


def _hashable(value: Any) -> Hashable:
    """A key for an attribute, or None for one that is too large to compare."""
    if type(value) is float and value:  # 0.0 would equal -0.0
        return float, value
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
