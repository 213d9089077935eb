"""A mypy plug-in which knows that a numpy function returns a Value if it is given one.

numpy's stubs say that such a result is an array. Switch this on with ``plugins = ["onnxctx.mypy_plugin"]``.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from mypy.nodes import Expression, ListComprehension, ListExpr, StarExpr, TupleExpr
from mypy.plugin import FunctionContext, MethodContext, Plugin
from mypy.types import AnyType, Instance, Type, flatten_nested_unions, get_proper_type


def _item_types(call: FunctionContext | MethodContext, argument: Expression, found: Type) -> list[Type]:
    """The types of the items of a list. mypy has widened those of a literal list to what numpy accepts."""
    if isinstance(argument, ListExpr | TupleExpr):
        return [call.api.get_expression_type(item) for item in argument.items if not isinstance(item, StarExpr)]
    kind = get_proper_type(call.api.get_expression_type(argument) if isinstance(argument, ListComprehension) else found)
    return list(kind.args) if isinstance(kind, Instance) and kind.type.has_base("typing.Sequence") else []


def _result(name: str, call: FunctionContext | MethodContext) -> Type:
    declared = get_proper_type(call.default_return_type)
    is_array = isinstance(declared, Instance) and any(map(declared.type.has_base, ("numpy.ndarray", "numpy.generic")))
    if not is_array and not isinstance(declared, AnyType):
        return declared
    arguments, types = sum(call.args, []), sum(call.arg_types, [])  # noqa: RUF017
    items = [item for pair in zip(arguments, types, strict=True) for item in _item_types(call, *pair)]
    for found in map(get_proper_type, flatten_nested_unions([*types, *items])):
        if isinstance(found, Instance) and found.type.fullname == "onnxctx.array.value.Value":
            return found
    untyped = [item for item in items if isinstance(get_proper_type(item), AnyType)]
    return untyped[0] if untyped and name.endswith(("concatenate", "stack")) else declared  # they may be Values


class _NumpyOnValues(Plugin):
    def get_function_hook(self, fullname: str) -> Callable[[FunctionContext | MethodContext], Type] | None:
        return partial(_result, fullname) if fullname.startswith("numpy.") else None

    get_method_hook = get_function_hook


def plugin(version: str) -> type[Plugin]:
    return _NumpyOnValues
