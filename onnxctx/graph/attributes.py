"""Python values as node attributes, coerced by the operator's schema."""

from __future__ import annotations

import contextlib
import difflib
import math
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from onnx import AttributeProto, GraphProto, SparseTensorProto, TensorProto, TypeProto

from onnxctx.errors import GraphError
from onnxctx.graph.constants import Fields, as_array, tensor_fields
from onnxctx.graph.names import checked_name, utf8
from onnxctx.graph.operators import Operator
from onnxctx.graph.types import ELEMENT_TYPES, Array, as_dtype, declared_type

_A = AttributeProto
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_LONG_LIST = 64
_PACKED_INTS = bytes([_A.INTS_FIELD_NUMBER << 3 | 2])


def _integer(value: Any) -> int:
    if type(value) is int and -(2**63) <= value < 2**63:
        return value
    if isinstance(value, type | np.dtype):
        return ELEMENT_TYPES[as_dtype(value)]
    return int(_scalar(value, np.int64))


def _real(value: Any) -> float:
    return value if type(value) is float and math.fabs(value) <= _FLOAT32_MAX else float(_scalar(value, np.float32))


def _scalar(value: Any, dtype: type) -> Any:
    if np.ndim(value):
        raise GraphError("expected one number, not a list.")
    return as_array(value, dtype)


def _copy_of(kind: Any) -> Callable[[Any], Any]:
    def copy(value: Any) -> Any:
        if kind is TypeProto and not isinstance(value, kind):
            value = declared_type(value, None).proto
        elif kind is GraphProto and hasattr(value, "make_graph"):
            return value.make_graph()
        if not isinstance(value, kind):
            raise GraphError(f"expected a {kind.__name__}, not {value!r}.")
        result = kind()
        result.CopyFrom(value)
        return result

    return copy


# One row for each kind: its field, its list form and that one's field, and how to read a value.
_KINDS: tuple[tuple[int, str, int, str, Callable[[Any], Any]], ...] = (
    (_A.INT, "i", _A.INTS, "ints", _integer),
    (_A.FLOAT, "f", _A.FLOATS, "floats", _real),
    (_A.STRING, "s", _A.STRINGS, "strings", utf8),
    (_A.TENSOR, "t", _A.TENSORS, "tensors", tensor_fields),
    (_A.GRAPH, "g", _A.GRAPHS, "graphs", _copy_of(GraphProto)),
    (_A.SPARSE_TENSOR, "sparse_tensor", _A.SPARSE_TENSORS, "sparse_tensors", _copy_of(SparseTensorProto)),
    (_A.TYPE_PROTO, "tp", _A.TYPE_PROTOS, "type_protos", _copy_of(TypeProto)),
)
_SINGLE = {kind: (field, read) for kind, field, _, _, read in _KINDS}
_LISTS = {kind: (field, read) for _, _, kind, field, read in _KINDS}
_LIST_OF = {single: many for single, _, many, _, _ in _KINDS}
_NUMBER_LISTS: dict[int, type] = {_A.INTS: np.int64, _A.FLOATS: np.float32}


def coerce(operator: Operator, name: str, value: Any) -> tuple[Fields | AttributeProto, Hashable]:
    """The attribute, and a key to all of it that can affect types: ``None`` if there is no small one."""
    kind = operator.attribute_kinds.get(name) or _kind_without_schema(operator, name, value)
    if kind in _SINGLE:
        field, read = _SINGLE[kind]
        item = read(value)
        key = item if kind in (_A.INT, _A.STRING) else kind if kind == _A.FLOAT else None
        if kind == _A.TENSOR:
            key = item["data_type"], item["dims"]
        return {"name": name, "type": kind, field: item}, key
    field, read = _LISTS[kind]
    if isinstance(value, str | bytes | dict | set) or not hasattr(value, "__len__") or getattr(value, "ndim", 1) != 1:
        raise GraphError(f"expected a list of {field}, not {value!r}.")
    if kind == _A.INTS and len(value) > _LONG_LIST and (packed := _packed(name, as_array(value, np.int64))):
        return packed, None
    if kind == _A.STRINGS and len(value) > _LONG_LIST:
        with contextlib.suppress(TypeError, UnicodeEncodeError):  # `read` takes bytes too, and says what is wrong
            return AttributeProto(name=name, type=_A.STRINGS, strings=list(map(str.encode, value))), None
    if kind in _NUMBER_LISTS and (len(value) > _LONG_LIST or isinstance(value, np.ndarray)):
        items = as_array(value, _NUMBER_LISTS[kind]).tolist()
    else:
        items = [read(item) for item in value]
    fields = {"name": name, "type": kind, field: items}
    if len(items) > _LONG_LIST:
        return AttributeProto(**fields), None  # a proto holds a long list in far less memory
    return fields, tuple(items) if kind in (_A.INTS, _A.FLOATS, _A.STRINGS) else None


def _packed(name: str, values: Array) -> AttributeProto | None:
    """protobuf takes numbers one Python object at a time, or four times quicker as varints that are all of one size."""
    largest = values.max()
    if values.min() < 0 or max(largest, 4 * len(values)) >= 1 << 28:
        return None
    varints = _varints(values, 1 if largest < 1 << 7 else 2 if largest < 1 << 14 else 4)
    attribute = AttributeProto(name=name, type=_A.INTS)
    attribute.MergeFromString(_PACKED_INTS + _varints(np.array([len(varints)]), 4) + varints)
    return attribute


def _varints(values: Array, size: int) -> bytes:
    """Seven bits in each byte, whose eighth says that another follows."""
    spread = values.astype(f"<u{size}")
    for place in range(1, size):
        spread += (spread >> 8 * place - 1 << 8 * place - 1) + (1 << 8 * place - 1)
    return spread.tobytes()


def is_simple(operator: Operator, name: str, value: Any) -> bool:
    """Whether every value that equals this one makes the same attribute, which 0.0 and -0.0 do not."""
    kind = operator.attribute_kinds.get(name)
    return type(value) in (int, float, bool, str) and kind is not None and (kind != _A.FLOAT or value != 0)


def _kind_without_schema(operator: Operator, name: str, value: Any) -> int:
    if operator.schema is not None:
        known = sorted(operator.attribute_kinds)
        close = difflib.get_close_matches(str(name), known, 1)
        advice = f"Did you mean {close[0]!r}?" if close else f"It takes: {', '.join(known) or 'none'}."
        raise GraphError(f"{operator.op_type} has no such attribute. {advice}")
    checked_name(name)
    if not isinstance(value, list | tuple):
        return _kind_of(value)
    kinds = {_kind_of(item) for item in value} or {_A.INT}
    if len(kinds) > 1 and kinds != {_A.INT, _A.FLOAT}:
        raise GraphError("the items of a list must be of one kind.")
    return _LIST_OF[kinds.pop() if len(kinds) == 1 else _A.FLOAT]


def _kind_of(value: Any) -> int:
    for types, kind in (
        (int | np.integer | np.bool_ | type | np.dtype, _A.INT),
        (float | np.floating, _A.FLOAT),
        (str | bytes, _A.STRING),
        (np.ndarray | TensorProto, _A.TENSOR),
        (SparseTensorProto, _A.SPARSE_TENSOR),
        (TypeProto, _A.TYPE_PROTO),
    ):
        if isinstance(value, types):
            return kind
    if isinstance(value, GraphProto) or hasattr(value, "make_graph"):
        return _A.GRAPH
    raise GraphError(f"{value!r} cannot be an attribute. Use a number, text, dtype, array, graph or a list of them.")
