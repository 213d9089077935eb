"""The object ``op``: a function for each operator, made on first use and documented from onnx's schema."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

from onnx import defs, helper

from onnxctx.graph.names import checked_name
from onnxctx.graph.operators import DEFAULT_OPSETS

# Writes a node, given the operator's name, the positional arguments and the keywords.
Writer: TypeAlias = Callable[[str, tuple[Any, ...], dict[str, Any]], Any]


class Catalog:
    """Every operator as a function of Values. A literal becomes a constant of the operands' dtype.

    Inputs go by position or by name, and None skips an optional one. Attributes are keywords. An operator with
    several outputs gives a tuple. `op["Name"]` reaches an operator of another domain. Each function also takes:

    - `outputs`: how many outputs to write, where the operator has optional ones.
    - `name`, `domain` and `doc_string`: those of the node.
    - `ctx`: the context to write to, where no operand is a Value.
    - `types`: a dtype and a shape for each output, where inference cannot tell. `check=False` then skips inference.

    >>> ctx = OnnxContext()
    >>> x = Value(ctx, ctx.add_input_variable("x", np.float64, [None, 3]))
    >>> op.Softmax(op.Mul(x, 2), axis=1).shape
    (None, 3)
    """

    def __init__(self, write: Writer) -> None:
        self._write = write

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        if op_type.startswith("_"):
            raise AttributeError(op_type)
        function = self[op_type]
        setattr(self, op_type, function)
        return function

    def __getitem__(self, op_type: str) -> Callable[..., Any]:
        write = self._write

        def function(*operands: Any, **keywords: Any) -> Any:
            return write(op_type, operands, keywords)

        function.__name__ = function.__qualname__ = checked_name(op_type)
        function.__module__ = "onnxctx.op"
        if schema := _schema(op_type):
            function.__doc__ = _description(schema)
            vars(function)["__signature__"] = _signature(schema)
        return function

    def __dir__(self) -> list[str]:
        return sorted({schema.name for schema in defs.get_all_schemas() if schema.domain in DEFAULT_OPSETS})


def _schema(op_type: str) -> defs.OpSchema | None:
    """The operator at the default opset or, if it does not exist there, at the nearest one where it does."""
    for domain, default in DEFAULT_OPSETS.items():
        if defs.has(op_type, domain):
            newest = defs.get_schema(op_type, domain).since_version
            for version in (*range(default, 0, -1), *range(default, newest + 1)):
                if defs.has(op_type, version, domain) and not defs.get_schema(op_type, version, domain).deprecated:
                    return defs.get_schema(op_type, version, domain)
    return None


def _default(attribute: defs.OpSchema.Attribute) -> Any:
    value = helper.get_attribute_value(attribute.default_value) if attribute.default_value.type else None
    if isinstance(value, float):
        return float(f"{value:.7g}")
    return value.decode() if isinstance(value, bytes) else value


def _signature(schema: defs.OpSchema) -> inspect.Signature:
    Parameter, option = inspect.Parameter, defs.OpSchema.FormalParameterOption
    parameters: list[inspect.Parameter] = []
    default: Any = Parameter.empty
    for formal in schema.inputs:
        if formal.option == option.Variadic:
            parameters.append(Parameter(formal.name, Parameter.VAR_POSITIONAL))
        else:
            default = None if formal.option == option.Optional else default
            parameters.append(Parameter(formal.name, Parameter.POSITIONAL_OR_KEYWORD, default=default))
    for name, attribute in sorted(schema.attributes.items()):
        default = Parameter.empty if attribute.required else _default(attribute)
        parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=default))
    return inspect.Signature([*parameters, Parameter("options", Parameter.VAR_KEYWORD)])


def _description(schema: defs.OpSchema) -> str:
    sections = {
        "Inputs": {formal.name: formal.description for formal in schema.inputs},
        "Attributes": {name: attribute.description for name, attribute in sorted(schema.attributes.items())},
        "Outputs": {formal.name: formal.description for formal in schema.outputs},
    }
    parts = [
        f"{schema.name}, as opset {schema.since_version} of {schema.domain or 'ai.onnx'} defines it.",
        inspect.cleandoc(schema.doc or ""),
    ]
    for title, items in sections.items():
        if items:
            lines = (f"    {name}: {' '.join(text.split())}" for name, text in items.items())
            parts.append("\n".join([f"{title}:", *lines]))
    return "\n\n".join([*parts, "For the options that every operator takes, see help(op)."])
