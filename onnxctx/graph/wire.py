"""Writes nodes, constants and types in protobuf's wire format.

protobuf parses a message in an eighth of the time that setting its fields from Python takes. So we write each field
as protobuf stores it: a tag, a length and the content. The bytes are held as Latin-1 text, which is quickest to join.
Large data is left out here, and assembly.py copies it straight into the parsed message.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache, partial
from typing import Any

from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto

from onnxctx.graph.constants import Tensor
from onnxctx.graph.records import NodeRecord
from onnxctx.graph.types import UNKNOWN, VariableType

LARGEST_DATA = 256  # bytes; a larger constant or attribute is quicker to copy than to encode


@lru_cache(maxsize=4096)
def _header(number: int, length: int) -> str:
    """A field's tag and length. Each byte of the length holds seven bits, and its eighth says that another follows."""
    header = chr(number << 3 | 2)
    while length > 0x7F:
        header += chr(length & 0x7F | 0x80)
        length >>= 7
    return header + chr(length)


# By field number and length. The headers of names are ASCII, so one test on a whole node finds any name that is not.
_SHORT = [[_header(number, length) for length in range(0x80)] for number in range(16)]


def field(number: int, content: str) -> str:
    """A field that holds a message or bytes."""
    length = len(content)
    return (_SHORT[number][length] if length < 0x80 else _header(number, length)) + content


def text_field(number: int, text: str) -> str:
    content = text if text.isascii() else text.encode().decode("latin-1")
    return _SHORT[number][len(content)] + content if len(content) < 0x80 else field(number, content)


def encode(message: Any) -> str:
    return str(message.SerializeToString(), "latin-1")


_INPUT, _OUTPUT, _NAME = NodeProto.INPUT_FIELD_NUMBER, NodeProto.OUTPUT_FIELD_NUMBER, NodeProto.NAME_FIELD_NUMBER
_NODE, _CONSTANT = GraphProto.NODE_FIELD_NUMBER, GraphProto.INITIALIZER_FIELD_NUMBER
_DATA = TensorProto.RAW_DATA_FIELD_NUMBER
_TENSOR_NAME, _VARIABLE_NAME = TensorProto.NAME_FIELD_NUMBER, ValueInfoProto.NAME_FIELD_NUMBER


def encode_nodes(nodes: Iterable[NodeRecord], start: int, left_out: list[tuple[int, NodeRecord]]) -> str:
    """A graph's nodes from ``start`` on. One with a large attribute is written bare, and noted with its index."""
    inputs, outputs, names, headers = _SHORT[_INPUT], _SHORT[_OUTPUT], _SHORT[_NAME], _SHORT[_NODE]
    parts: list[str] = []
    for node in nodes:
        try:
            text = names[len(node.name)] + node.name
            for name in node.inputs:
                text = f"{text}{inputs[len(name)]}{name}"
            for name in node.outputs:
                text = f"{text}{outputs[len(name)]}{name}"
            if not text.isascii():
                text = _encode_any_names(node)
        except IndexError:
            text = _encode_any_names(node)
        rest = node.operator.encoded
        if node.attributes or node.extras:
            rest = bare = rest + node.extras
            for attribute in node.attributes:
                if not attribute.encoded:
                    left_out.append((start + len(parts), node))
                    rest = bare
                    break
                rest += attribute.encoded
        length = len(text) + len(rest)
        parts.append(f"{headers[length] if length < 0x80 else _header(_NODE, length)}{text}{rest}")
    return "".join(parts)


def _header_bytes(number: int, length: int) -> bytes:
    return _header(number, length).encode("latin-1")


_name_header, _input_header, _output_header = (cache(partial(_header_bytes, n)) for n in (_NAME, _INPUT, _OUTPUT))


def _encode_any_names(node: NodeRecord) -> str:
    """Names may be long, and their length counts in bytes of UTF-8."""
    data = _name_header(len(name := node.name.encode())) + name
    for variable in node.inputs:
        data += _input_header(len(name := variable.encode())) + name
    for variable in node.outputs:
        data += _output_header(len(name := variable.encode())) + name
    return data.decode("latin-1")


def encode_constants(constants: Mapping[str, Tensor], left_out: list[tuple[int, str]]) -> str:
    """A graph's dense constants. One that is not a few raw bytes is written empty, and noted with its index."""
    # Constants of one type, with names of one length, differ only in the name and the data themselves.
    layouts: defaultdict[VariableType, dict[int, tuple[bytes, bytes]]] = defaultdict(dict)
    buffer, large = bytearray(), set()
    for variable, (kind, data) in constants.items():
        if type(data) is not bytes or len(data) > LARGEST_DATA:
            large.add(variable)
            buffer += _header_bytes(_CONSTANT, 0)
            continue
        name = variable.encode()
        try:
            before_name, before_data = layouts[kind][len(name)]
        except KeyError:
            before_name, before_data = layouts[kind][len(name)] = _layout(kind, len(name), len(data))
        buffer += before_name
        buffer += name
        buffer += before_data
        buffer += data
    if large:
        left_out += [(index, variable) for index, variable in enumerate(constants) if variable in large]
    return buffer.decode("latin-1")


@lru_cache(maxsize=1024)
def _layout(kind: VariableType, name_length: int, data_length: int) -> tuple[bytes, bytes]:
    """The bytes of a constant that come before its name, and those between its name and its data."""
    before_name = _header_bytes(_TENSOR_NAME, name_length)
    before_data = TensorProto(data_type=kind.element, dims=kind.dims).SerializeToString()
    before_data += _header_bytes(_DATA, data_length)
    length = len(before_name) + name_length + len(before_data) + data_length
    return _header_bytes(_CONSTANT, length) + before_name, before_data


def encode_variable(number: int, name: str, kind: VariableType, extras: str) -> str:
    """A graph's input, output or value_info."""
    return field(number, f"{text_field(_VARIABLE_NAME, name)}{_type_field(kind)}{extras}")


@lru_cache(maxsize=1024)
def _type_field(kind: VariableType) -> str:
    return "" if kind is UNKNOWN else field(ValueInfoProto.TYPE_FIELD_NUMBER, encode(kind.proto))
