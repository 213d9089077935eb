"""Writes nodes and constants into a GraphProto.

protobuf parses a message in an eighth of the time that setting its fields from Python takes. So the plain ones are
spelled as it stores them: a tag, a length and the bytes for each field. As Latin-1 text they are quickest to join.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any

from onnx import AttributeProto, GraphProto, NodeProto, TensorProto

from onnxctx.graph.constants import Fields
from onnxctx.graph.rows import Node, Row


def _headers(field: int, lengths: int = 0x80) -> list[str]:
    """What goes before a field of each length. Below 128 bytes that is ASCII."""
    tag = chr(field << 3 | 2)
    return [tag + (chr(n) if n < 0x80 else chr(n & 0x7F | 0x80) + chr(n >> 7)) for n in range(lengths)]


_NODE, _CONSTANT = _headers(GraphProto.NODE_FIELD_NUMBER, 512), _headers(GraphProto.INITIALIZER_FIELD_NUMBER, 512)
_INPUT, _OUTPUT = _headers(NodeProto.INPUT_FIELD_NUMBER), _headers(NodeProto.OUTPUT_FIELD_NUMBER)
_NODE_NAME, _TENSOR_NAME = _headers(NodeProto.NAME_FIELD_NUMBER), _headers(TensorProto.NAME_FIELD_NUMBER)
_DATA = _headers(TensorProto.RAW_DATA_FIELD_NUMBER, 256)
_AT_A_TIME = 512  # so that their text stays in the cache


def write_nodes(graph: GraphProto, rows: Iterable[Row], finish: Callable[[Fields], Fields]) -> None:
    """``finish`` is given the fields of each node that is not plain."""
    pending: list[str] = []
    for row in rows:
        form, name, a, b, y = row
        if tail := form.encoded:
            try:
                if y is None:
                    text = _spelled(_NODE_NAME, [name]) + _spelled(_INPUT, a) + _spelled(_OUTPUT, b)
                elif b is None:
                    text = f"{_NODE_NAME[len(name)]}{name}{_INPUT[len(a)]}{a}{_OUTPUT[len(y)]}{y}"
                else:
                    text = f"{_NODE_NAME[len(name)]}{name}{_INPUT[len(a)]}{a}{_INPUT[len(b)]}{b}{_OUTPUT[len(y)]}{y}"
                if text.isascii():
                    pending.append(f"{_NODE[len(text) + len(tail)]}{text}{tail}")
                    if len(pending) > _AT_A_TIME:
                        _flush(graph, pending)
                    continue
            except IndexError:  # too long to be plain
                pass
        _flush(graph, pending)
        _add_node(graph, **finish(Node.of(row).fields()))
    _flush(graph, pending)


def _spelled(headers: list[str], items: Iterable[str]) -> str:
    return "".join([f"{headers[len(item)]}{item}" for item in items])


def _add_node(graph: GraphProto, attribute: Iterable[Fields | AttributeProto], **fields: Any) -> None:
    """``CopyFrom`` copies a message's memory, where a constructor would serialise and parse it."""
    add = graph.node.add(**fields).attribute.add
    for item in attribute:
        if not isinstance(item, dict):
            add().CopyFrom(item)
        elif "g" in item:
            add(name=item["name"], type=item["type"]).g.CopyFrom(item["g"])
        else:
            add(**item)


def write_constants(graph: GraphProto, constants: Mapping[str, Fields]) -> None:
    pending: list[str] = []
    for name, tensor in constants.items():
        data = tensor.get("raw_data")
        if data is not None and len(tensor) == 3 and name.isascii():
            try:
                text = f"{_TENSOR_NAME[len(name)]}{name}{_DATA[len(data)]}{data.decode('latin-1')}"
                kind = _kind(tensor["data_type"], tensor["dims"])
                pending.append(f"{_CONSTANT[len(text) + len(kind)]}{text}{kind}")
                if len(pending) > _AT_A_TIME:
                    _flush(graph, pending)
                continue
            except LookupError:
                pass
        _flush(graph, pending)
        graph.initializer.add(**tensor).name = name
    _flush(graph, pending)


@lru_cache(maxsize=256)
def _kind(element: int, dims: tuple[int, ...]) -> str:
    return str(TensorProto(data_type=element, dims=dims).SerializeToString(), "latin-1")


def _flush(graph: GraphProto, pending: list[str]) -> None:
    if pending:
        graph.MergeFromString("".join(pending).encode("latin-1"))
        pending.clear()
