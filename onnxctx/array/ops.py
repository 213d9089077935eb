"""``op``: any operator as a function of Values. Equal constants and equal nodes are written once."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import lru_cache, partial, wraps
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from onnxctx.array.catalog import Catalog
from onnxctx.array.outputs import COUNTED, count_outputs, state_dtype
from onnxctx.array.value import F, Value, new_value
from onnxctx.errors import GraphError
from onnxctx.graph.constants import constant_array
from onnxctx.graph.context import OnnxContext
from onnxctx.graph.operators import Operator
from onnxctx.graph.types import Array, Shape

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
LITERAL_FORMS: dict[str, Callable[[Array, Sequence[Any]], Array]] = {}
_FIXED_DTYPES = {"tensor(int64)": np.int64, "tensor(float)": np.float32, "tensor(int32)": np.int32}
_NDARRAY = np.ndarray  # numpy's attributes are slow to look up
_SIMPLE = {int, float, str, np.ndarray}
_FLOATS = {np.dtype(np.float32), np.dtype(np.float64)}
LITERAL = "literal", ()  # in place of the call that made a constant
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
    if outer not in outwards(inner):
        raise GraphError("the operands belong to different contexts.")
    return inner


def outwards(ctx: OnnxContext) -> list[OnnxContext]:
    return [ctx] if ctx.parent is None else [ctx, *outwards(ctx.parent)]


def constant(ctx: OnnxContext, value: Any, dtype: Any = None) -> Value:
    """``value`` as a Value of this context."""
    if isinstance(value, Value):
        return value
    array = _as_literal(value, dtype)
    return new_value(_home(ctx, array), _constant_name(ctx, array))


def _as_literal(value: Any, dtype: Any) -> Array:
    """The array to store. The usual cases need none of the range checks of ``constant_array``."""
    if type(value) is _NDARRAY and dtype is None and value.dtype.kind in "fib":
        return value
    if type(value) is float and dtype in _FLOATS and abs(value) < 1e38:
        return np.asarray(value, dtype)
    return constant_array(value, dtype)


def _home(ctx: OnnxContext, array: Array) -> OnnxContext:
    """The context that stores a constant of this size."""
    while ctx.parent and array.size > _LARGEST_LOCAL and not ctx.holds_tables:
        ctx = ctx.parent
    return ctx


def _constant_name(ctx: OnnxContext, array: Array) -> str:
    dtype = array.dtype
    if dtype.hasobject:
        content: Hashable = tuple(array.flat)
    else:
        content = hashlib.sha256(array.tobytes()).digest() if array.nbytes > _LARGEST_KEY else array.tobytes()
    ctx = _home(ctx, array) if ctx.parent else ctx
    written, key = ctx.reusable, (dtype, array.shape, content)
    name: str | None = written.get(key)
    if name is None:
        name = written[key] = ctx.add_initializer(array)
        written[name] = LITERAL
    return name


def emit(op_type: str, /, *operands: Any, **keywords: Any) -> Value:
    """Write one node, as ``op`` does, and return its output or a tuple of them."""
    result: Value = _write(op_type, operands, keywords)
    return result


def _write(op_type: str, operands: Sequence[Any], attributes: dict[str, Any]) -> Any:
    asked, domain, label, count, types, check = (
        _DEFAULTS if _OPTIONS.isdisjoint(attributes) else _take_options(op_type, attributes)
    )
    ctx = _context(operands, attributes, asked)
    operator = ctx.operator(op_type, domain)
    if op_type in COUNTED and operator.schema:
        count = count_outputs(operator, operands, attributes, count)
    recipe: Hashable = ()  # the attributes as a key, or None if the node must not be shared
    if attributes:
        if not attributes.keys() <= operator.attribute_kinds.keys():
            operands = _with_named_inputs(operator, attributes, operands)
        recipe = _hashable_attributes(attributes)
    count = count or operator.fewest_outputs
    checkpoint = ctx.checkpoint() if types else None  # needed only once something may have to be taken back
    try:
        names: tuple[str, ...] = ()
        for operand in operands:
            if isinstance(operand, Value):
                names += (operand.name,)
            else:
                checkpoint = ctx.checkpoint() if checkpoint is None else checkpoint
                names += (_literal(ctx, operator, operands, attributes, len(names)),)
        written, call = ctx.reusable, (op_type, names, operator.domain, recipe, count, label)
        made = written.get(call)
        if made is None:
            made = ctx.create_typed_node(op_type, names, count, label, domain, attributes, () if check else types)
            types = types if check else ()
            written[made[0]] = call  # for the rules in rewrites.py
            if recipe is not None and op_type not in _RANDOM:
                written[call] = made
        if types:
            for name, (dtype, shape) in zip(made, types, strict=False):
                ctx.declare(name, dtype, shape)
    except GraphError:
        if checkpoint is not None:
            ctx.roll_back(checkpoint)  # its literals have become constants
        raise
    return new_value(ctx, made[0]) if count == 1 and op_type != "Split" else tuple(map(partial(new_value, ctx), made))


class _Options(NamedTuple):
    """The keywords that every operator takes besides its own attributes."""

    ctx: OnnxContext | None = None
    domain: str | None = None
    name: str | None = None
    outputs: int | None = None
    types: Sequence[tuple[Any, Shape | None]] = ()
    check: bool = True


_DEFAULTS: tuple[Any, ...] = tuple(_Options())  # a plain tuple is quicker to unpack
_OPTIONS = frozenset(_Options._fields)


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
        if type(item) in _SIMPLE:
            continue
        own = item.ctx if isinstance(item, Value) else item.parent if isinstance(item, OnnxContext) else None
        if own is not found and own is not None:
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


def _literal(
    ctx: OnnxContext, operator: Operator, operands: Sequence[Any], attributes: dict[str, Any], position: int
) -> str:
    """An operand that is not a Value, as a constant. Without a dtype of its own, it takes that of its fellows."""
    literal, dtype = operands[position], None
    if literal is None:
        return ""
    if not hasattr(literal, "dtype"):
        if type(literal) not in _SIMPLE:
            _refuse_nested_values([literal])
        fellows, dtype = _of_the_same_type(operator, position, len(operands))
        for fellow in fellows:
            if (found := getattr(operands[fellow], "dtype", None)) is not None:
                dtype = found
                break
        if operator.may_have_body:
            stated = state_dtype(operator.op_type, attributes, position)
            dtype = dtype if stated is None else stated
    array = _as_literal(literal, dtype)
    form = LITERAL_FORMS.get(operator.op_type)
    return _constant_name(ctx, form(array, operands) if form else array)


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


def remembered(function: F) -> F:
    """Have a function of Values write its nodes once for equal arguments, also where those include loops."""

    @wraps(function)
    def run(*args: Any, **options: Any) -> Any:
        given = (*args, *options.values())
        value = next((item for item in given if isinstance(item, Value)), None)
        try:
            key = function, *options, *(_argument_key(item) for item in given)
            hash(key)
        except TypeError:
            value = None
        if value is None:
            return function(*args, **options)
        if key not in value.ctx.reusable:
            value.ctx.reusable[key] = function(*args, **options)
        return value.ctx.reusable[key]

    return run  # type: ignore[return-value]


def _argument_key(item: Any) -> Any:
    if isinstance(item, np.ndarray):
        return item.dtype, item.shape, tuple(map(_argument_key, item.flat)) if item.dtype == object else item.tobytes()
    if isinstance(item, list | tuple):
        return tuple(map(_argument_key, item))
    return (Value, item.name) if isinstance(item, Value) else (type(item), item if item == item else None)


# Type checkers read the operators from a stub, so that they catch a misspelt one.
op: Operators = cast("Operators", Catalog(_write))
