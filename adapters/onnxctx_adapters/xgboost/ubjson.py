"""Reads the Universal Binary JSON that XGBoost writes. It is several times quicker than XGBoost's JSON text."""

from __future__ import annotations

import struct
from typing import Any

import numpy as np

_FORMATS = {"i": ">b", "U": ">B", "I": ">h", "l": ">i", "L": ">q", "d": ">f", "D": ">d"}
_NUMBERS = {ord(mark): struct.Struct(code) for mark, code in _FORMATS.items()}
_DTYPES = {ord(mark): np.dtype(code) for mark, code in _FORMATS.items()}
_CONSTANTS = {ord("T"): True, ord("F"): False, ord("Z"): None}
_OBJECT, _END, _ARRAY, _TEXT = b"{}[S"
# XGBoost writes every length as an int64 after its one-byte mark.
_length = struct.Struct(">xq").unpack_from
_LENGTH_BYTES = 9
# A typed array starts with "[$", its items' mark, "#" and a length.
_TYPED_ARRAY, _typed_header, _TYPED_HEADER_BYTES = b"[$", struct.Struct(">2xB2xq").unpack_from, 13


def loads(data: bytes) -> Any:
    """The document, with typed arrays as views of ``data``."""
    return _value(data, 0)[0]


def _value(data: bytes, at: int) -> tuple[Any, int]:
    """The value that starts here, and where it ends."""
    mark, at = data[at], at + 1
    if mark == _ARRAY:
        return _array(data, at)
    if mark == _OBJECT:
        return _object(data, at)
    if mark == _TEXT:
        return _text(data, at)
    if mark in _CONSTANTS:
        return _CONSTANTS[mark], at
    return _NUMBERS[mark].unpack_from(data, at)[0], at + _NUMBERS[mark].size


def _text(data: bytes, at: int) -> tuple[str, int]:
    start = at + _LENGTH_BYTES
    end = start + _length(data, at)[0]
    return data[start:end].decode(), end


def _object(data: bytes, at: int) -> tuple[dict[str, Any], int]:
    """Nearly all of a model is typed arrays in objects, so those are read here without further calls."""
    fields: dict[str, Any] = {}
    while data[at] != _END:
        start = at + _LENGTH_BYTES
        at = start + _length(data, at)[0]
        key = data[start:at].decode()
        if data.startswith(_TYPED_ARRAY, at):
            mark, count = _typed_header(data, at)
            fields[key] = array = np.frombuffer(data, _DTYPES[mark], count, at + _TYPED_HEADER_BYTES)
            at += _TYPED_HEADER_BYTES + array.nbytes
        else:
            fields[key], at = _value(data, at)
    return fields, at + 1


def _array(data: bytes, at: int) -> tuple[list[Any], int]:
    items, (count,), at = [], _length(data, at + 1), at + 1 + _LENGTH_BYTES
    for _ in range(count):
        item, at = _value(data, at)
        items.append(item)
    return items, at
