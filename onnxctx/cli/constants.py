"""A model's constants as the shell sees them: the scalar ones listed, and ``name=value`` applied."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np
from onnx import GraphProto, TensorProto, helper, numpy_helper

from onnxctx.errors import InputError
from onnxctx.graph.context import OnnxContext
from onnxctx.graph.types import STRING, Array, DType

_FLAGS = {"true": True, "false": False}


def assign(ctx: OnnxContext, assignment: str) -> tuple[str, Any]:
    """Apply ``name=value``, and return the two. The constant keeps its dtype and its shape."""
    splits = [(assignment[:place], assignment[place + 1 :]) for place, mark in enumerate(assignment) if mark == "="]
    if not splits:
        raise InputError(f"{assignment!r} gives no value. Write it as name=value.")
    constants = [(name, text) for name, text in splits if ctx.is_variable_defined(name) and ctx.is_constant(name)]
    if not constants:
        raise InputError(f"the model has no constant {splits[0][0]!r}. `onnxctx inspect` lists the scalar ones.")
    name, text = constants[0]
    kind = ctx.retrieve_type(name)
    shape = [size for size in kind.shape or () if isinstance(size, int)]
    single = math.prod(shape) == 1
    value = text if single and kind.dtype == STRING else _parsed(name, text, kind.dtype)
    fills = single and not isinstance(value, list)
    ctx.set_initializer(name, np.full(shape, value, object).tolist() if fills else value)
    return name, value


def _parsed(name: str, text: str, dtype: DType | None) -> Any:
    def number(digits: str) -> float:
        """A whole number keeps all its digits where the constant holds integers."""
        rounded, exact = float(digits), Decimal(digits)
        if math.isinf(rounded) and exact.is_finite():
            raise OverflowError
        is_whole = exact.is_finite() and exact == exact.to_integral_value()
        return int(exact) if is_whole and dtype is not None and dtype.kind in "iu" else rounded

    if text.lower() in _FLAGS:
        return _FLAGS[text.lower()]
    for parse in (int, number, partial(json.loads, parse_float=number)):
        try:
            return parse(text)
        except OverflowError:
            raise InputError(f"{text} is too large for {name!r}.") from None
        except ValueError:
            continue
    raise InputError(
        f"{text!r} is no value for {name!r}. Write a number, true or false, or a JSON list such as [1, 2]."
    )


def scalars_of(graph: GraphProto) -> dict[str, Any]:
    """The constants that hold one number or text, whatever their rank. No large tensor is read."""
    return {name: plain(values) for name, values in _small_constants(graph) if values.size == 1}


def _small_constants(graph: GraphProto) -> Iterator[tuple[str, Array]]:
    nodes = (node for node in graph.node if node.op_type == "Constant" and not node.domain and node.attribute)
    held: dict[str, Any] = {tensor.name: tensor for tensor in graph.initializer}
    held |= {node.output[0]: helper.get_attribute_value(node.attribute[0]) for node in nodes}
    for name, value in held.items():
        if isinstance(value, TensorProto):
            if set(value.dims) <= {1} and value.data_location != TensorProto.EXTERNAL:
                yield name, numpy_helper.to_array(value)
        elif isinstance(value, float | int | bytes | list):
            array = np.array(value)
            yield name, array.astype(np.float32) if array.dtype.kind == "f" else array


def plain(values: Array) -> Any:
    """One element as JSON holds it. A float32 is written with its own few digits, as 0.1 and not 0.10000000149."""
    item = values.ravel()[0]
    if isinstance(item, bytes | str):
        return item.decode(errors="backslashreplace") if isinstance(item, bytes) else str(item)
    if values.dtype.kind == "c":
        return str(item)
    return item.item() if values.dtype.kind in "biu" else float(str(item))
