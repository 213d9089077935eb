"""Python values as node attributes, coerced by the operator's schema."""

from __future__ import annotations

import contextlib
import copy
import difflib
import math
import struct
from collections.abc import Callable, Hashable
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np
from onnx import AttributeProto, GraphProto, NodeProto, SparseTensorProto, TensorProto, TypeProto, helper

from onnxctx.errors import GraphError
from onnxctx.graph import walking, wire
from onnxctx.graph.assembly import subgraph_attribute
from onnxctx.graph.constants import constant_array, copy_into, is_ordered_iterable, tensor_of
from onnxctx.graph.names import checked_name, text_or_bytes, utf8
from onnxctx.graph.operators import Operator
from onnxctx.graph.records import MAX_NESTING, Attribute, NodeRecord, Subgraphs
from onnxctx.graph.scope import Scope
from onnxctx.graph.types import ELEMENT_TYPES, Array, as_dtype, declared_type

_A = AttributeProto
_FLOAT, _GRAPH = _A.FLOAT, _A.GRAPH  # looking them up on the class is slow
_pack_float = struct.Struct("<f").pack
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
    if (type(value) is float or type(value) is int) and abs(value) <= _FLOAT32_MAX:
        return value
    return float(_scalar(value, np.float32))


def _scalar(value: Any, dtype: type) -> Any:
    array = constant_array(value, dtype)
    if array.ndim:
        raise GraphError("expected one number, not a list.")
    return array


def _tensor(value: Any) -> TensorProto:
    return copy_into(TensorProto(), tensor_of(value))


def _graph(value: Any) -> GraphProto:
    graph = value.make_graph() if hasattr(value, "make_graph") else value
    if not isinstance(graph, GraphProto):
        raise GraphError(f"expected a subgraph or a GraphProto, not {value!r}.")
    return graph


def _sparse_tensor(value: Any) -> SparseTensorProto:
    _, data = tensor_of(value)
    if not isinstance(data, SparseTensorProto):
        raise GraphError(f"expected a scipy sparse array or a SparseTensorProto, not {value!r}.")
    data.values.name = data.values.name or "values"  # onnx's checker asks for a name
    return data


def _type(value: Any) -> TypeProto:
    return value if isinstance(value, TypeProto) else declared_type(as_dtype(value), None).proto


# For each kind of attribute: its field, the kind and field of a list of them, and how to read one value.
_KINDS: tuple[tuple[int, str, int, str, Callable[[Any], Any]], ...] = (
    (_A.INT, "i", _A.INTS, "ints", _integer),
    (_A.FLOAT, "f", _A.FLOATS, "floats", _real),
    (_A.STRING, "s", _A.STRINGS, "strings", utf8),
    (_A.TENSOR, "t", _A.TENSORS, "tensors", _tensor),
    (_A.GRAPH, "g", _A.GRAPHS, "graphs", _graph),
    (_A.SPARSE_TENSOR, "sparse_tensor", _A.SPARSE_TENSORS, "sparse_tensors", _sparse_tensor),
    (_A.TYPE_PROTO, "tp", _A.TYPE_PROTOS, "type_protos", _type),
)
_SINGLE = {kind: (field, read) for kind, field, _, _, read in _KINDS}
_LISTS = {kind: (field, read) for _, _, kind, field, read in _KINDS}
_LIST_OF = {single: many for single, _, many, _, _ in _KINDS}
_NUMBER_LISTS: dict[int, type] = {_A.INTS: np.int64, _A.FLOATS: np.float32}


def make_attribute(scope: Scope, node: NodeRecord, name: str, value: Any) -> Attribute:
    """An attribute for this node, of the kind that the operator's schema gives it."""
    try:
        kind = node.operator.attribute_kinds.get(name)
        if kind == _FLOAT:
            if type(value) is not float or not -_FLOAT32_MAX <= value <= _FLOAT32_MAX:
                value = _real(value)
            return _float_attribute(name, value) if value else _float_attribute.__wrapped__(name, value)  # 0.0 == -0.0
        if kind is None:
            is_list = is_ordered_iterable(value) and not isinstance(value, np.ndarray) and not hasattr(value, "tocoo")
            value = list(value) if is_list else value
            kind = _kind_without_schema(node.operator, name, value)
        if type(value) in (int, bool, str):
            return _remembered(name, kind, value)
        attribute = None
        if kind == _GRAPH and isinstance(body := getattr(value, "_scope", None), Scope):
            attribute = subgraph_attribute(name, body, scope)
        return checked_captures(scope, node, attribute or _from_value(name, kind, value))
    except GraphError as error:
        raise GraphError(f"{node}, attribute {name!r}: {error}") from None


def checked_captures(scope: Scope, node: NodeRecord, attribute: Attribute) -> Attribute:
    """Check that the attribute's subgraphs read only what has a value before the node runs."""
    if attribute.subgraphs:
        if attribute.subgraphs.depth > MAX_NESTING:
            raise GraphError(f"subgraphs nest at most {MAX_NESTING} deep. Flatten some of them.")
        for variable in attribute.subgraphs.captured:
            scope.check_readable(variable, "the subgraph", before=node.position)
    return attribute


@lru_cache(maxsize=256)
def _float_attribute(name: str, value: float) -> Attribute:
    """Its key is only its name, since no operator's types depend on the value of a float."""
    return Attribute(name, name, _before_float(name) + _pack_float(value).decode("latin-1"))


@lru_cache(maxsize=1024)
def _before_float(name: str) -> str:
    """A float attribute in the wire format, up to the four bytes of its value."""
    start = wire.encode(AttributeProto(name=name, type=_A.FLOAT)) + wire.encode(AttributeProto(f=0))
    return wire.field(NodeProto.ATTRIBUTE_FIELD_NUMBER, start)[:-4]


def _from_value(name: str, kind: Any, value: Any) -> Attribute:
    if kind in _LISTS:
        return from_proto(_list_proto(name, kind, value))
    field, read = _SINGLE[kind]
    if kind == _A.TENSOR:  # filled in place, since the data may be large
        proto = AttributeProto(name=name, type=kind)
        copy_into(proto.t, tensor_of(value))
    elif kind == _A.GRAPH:  # CopyFrom copies memory, where the constructor would serialise and parse
        proto = AttributeProto(name=name, type=kind)
        proto.g.CopyFrom(read(value))
    else:
        proto = AttributeProto(name=name, type=kind, **{field: read(value)})
    return from_proto(proto)


_remembered = lru_cache(maxsize=1024, typed=True)(_from_value)


def _list_proto(name: str, kind: Any, value: Any) -> AttributeProto:
    field, read = _LISTS[kind]
    if not is_ordered_iterable(value):
        raise GraphError(f"expected a list of {field}, not {value!r}.")
    value = value if isinstance(value, list | np.ndarray) else list(value)
    items: dict[str, Any] = {}
    if kind == _A.STRINGS and len(value) > _LONG_LIST:
        with contextlib.suppress(TypeError, UnicodeEncodeError):  # `read` takes bytes too, and says what is wrong
            return AttributeProto(name=name, type=kind, strings=list(map(str.encode, value)))
    if kind in _NUMBER_LISTS and (len(value) > _LONG_LIST or isinstance(value, np.ndarray)):
        numbers = constant_array(value, _NUMBER_LISTS[kind])
        if numbers.ndim != 1:
            raise GraphError(f"expected a list of {field}, not a list of lists.")
        if kind == _A.INTS and len(numbers) > _LONG_LIST and (packed := _packed(name, numbers)):
            return packed
        items[field] = numbers.tolist()
    else:
        items[field] = [read(item) for item in value]
    return AttributeProto(name=name, type=kind, **items)


def from_proto(proto: AttributeProto) -> Attribute:
    """An attribute that is already in ONNX's form. It may keep the proto, so nobody else may change that."""
    if graphs := list(walking.graphs_in([proto])):
        captured, depths = zip(*map(walking.outer_names_and_nesting, graphs), strict=True)
        operators = {(node.domain, node.op_type) for graph in graphs for node in walking.all_nodes(graph.node)}
        subgraphs = Subgraphs(tuple(chain(*captured)), operators, max(depths), checked=False)
        return Attribute(proto.name, None, "", proto, subgraphs)
    key: Hashable = None
    if proto.type == _A.TENSOR:  # only its type can affect other types
        key, count = (proto.name, proto.t.data_type, *proto.t.dims), math.prod(proto.t.dims)
    else:
        count = len(proto.ints) + len(proto.floats) + len(proto.strings)
    if count > _LONG_LIST or proto.type in (_A.TENSORS, _A.SPARSE_TENSOR, _A.SPARSE_TENSORS):
        return Attribute(proto.name, key, "", proto)
    encoded = wire.field(NodeProto.ATTRIBUTE_FIELD_NUMBER, wire.encode(proto))
    return Attribute(proto.name, key or (proto.name if proto.type == _A.FLOAT else encoded), encoded)


def python_value(attribute: Attribute) -> Any:
    """The attribute's value, in a form that ``make_attribute`` takes: numbers, text, arrays and copies of protos."""

    def plain(item: Any) -> Any:
        if isinstance(item, bytes):
            return text_or_bytes(item)
        return constant_array(item) if isinstance(item, TensorProto) else copy.deepcopy(item)

    proto = attribute.proto()
    value = helper.get_attribute_value(proto)
    return value if proto.type in _NUMBER_LISTS else list(map(plain, value)) if proto.type in _LISTS else plain(value)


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


def _kind_without_schema(operator: Operator, name: str, value: Any) -> int:
    if operator.schema is not None:
        known = sorted(operator.attribute_kinds)
        close = difflib.get_close_matches(str(name), known, 1)
        advice = f"Did you mean {close[0]!r}?" if close else f"It takes: {', '.join(known) or 'none'}."
        raise GraphError(f"{operator.op_type} has no such attribute. {advice}")
    checked_name(name)
    if not isinstance(value, list):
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
    if hasattr(value, "tocoo"):
        return _A.SPARSE_TENSOR
    raise GraphError(f"{value!r} cannot be an attribute. Use a number, text, dtype, array, graph or a list of them.")
