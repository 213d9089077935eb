"""A model's constants as the shell sees them: the scalar ones listed, and ``name=value`` applied."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import GraphProto, TensorProto, helper, numpy_helper

from onnxctx.graph.types import Array

_FLAGS = {"true": True, "false": False}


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
