"""Reads the Universal Binary JSON that XGBoost writes. It is several times quicker than XGBoost's JSON text."""

from __future__ import annotations

import re
import struct
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from onnxctx.extend import Array

_FORMATS = {"i": ">b", "U": ">B", "I": ">h", "l": ">i", "L": ">q", "d": ">f", "D": ">d"}
_NUMBERS = {ord(mark): struct.Struct(code) for mark, code in _FORMATS.items()}
_SIZES = np.array([_NUMBERS[mark].size if mark in _NUMBERS else 0 for mark in range(256)])
_CONSTANTS = {ord("T"): True, ord("F"): False, ord("Z"): None}
_OBJECT, _END, _ARRAY, _TEXT, _TYPED = b"{}[S$"
# XGBoost writes every length as an int64 after its one-byte mark.
_length = struct.Struct(">xq").unpack_from
_LENGTH_BYTES = 9
# A typed array starts with "[$", its items' mark, "#" and a length.
_TYPED_HEADER_BYTES = 4 + _LENGTH_BYTES


@dataclass(frozen=True)
class PackedArrays:
    """The typed arrays, or the texts, that objects have under one key."""

    data: bytes
    dtype: np.dtype[Any]
    starts: Array
    counts: Array

    def joined(self, first: int) -> Array:
        """Those of the first so many objects, one after another."""
        starts = self.starts[:first]
        bounds = zip(starts.tolist(), (starts + self.counts[:first] * self.dtype.itemsize).tolist(), strict=True)
        return np.frombuffer(b"".join([self.data[start:end] for start, end in bounds if start < end]), self.dtype)


def loads(data: bytes) -> Any:
    """The document. The list of trees, which is nearly all of it, comes as one object of PackedArrays."""
    return _value(data, 0)[0]


def _value(data: bytes, at: int) -> tuple[Any, int]:
    """The value that starts here, and where it ends."""
    mark, at = data[at], at + 1
    if mark == _ARRAY and data[at] == _TYPED:
        start = at - 1 + _TYPED_HEADER_BYTES
        array = np.frombuffer(data, _NUMBERS[data[at + 1]].format, _length(data, start - _LENGTH_BYTES)[0], start)
        return array, start + array.nbytes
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
    fields: dict[str, Any] = {}
    while data[at] != _END:
        key, at = _text(data, at)
        fields[key], at = _trees(data, at) if key == "trees" else _value(data, at)
    return fields, at + 1


def _array(data: bytes, at: int) -> tuple[list[Any], int]:
    items, (count,), at = [], _length(data, at + 1), at + 1 + _LENGTH_BYTES
    for _ in range(count):
        item, at = _value(data, at)
        items.append(item)
    return items, at


def _trees(data: bytes, at: int) -> tuple[Any, int]:
    """All trees have the same keys, so they are found by the first, and read side by side."""
    (count,), at = _length(data, at + 2), at + 2 + _LENGTH_BYTES
    if not count:
        return {}, at
    opening = re.compile(re.escape(data[at : _text(data, at + 1)[1]]))
    starts = np.array([found.start() for found in opening.finditer(data, at)])
    columns, ends = _alike(data, sliding_window_view(np.frombuffer(data, np.uint8), 8), starts)
    if len(starts) != count or (ends[:-1] != starts[1:]).any():
        raise ValueError("XGBoost wrote its trees in an unknown layout")
    return columns, int(ends[-1])


def _alike(data: bytes, windows: Array, at: Array) -> tuple[Any, Array]:
    """Values of one layout that start at these places, and where they end. Single numbers are passed over."""
    mark = data[at[0]]
    if mark in (_ARRAY, _TEXT):
        dtype = np.dtype(_NUMBERS[data[at[0] + 2]].format if mark == _ARRAY else np.uint8)
        starts = at + (_TYPED_HEADER_BYTES if mark == _ARRAY else 1 + _LENGTH_BYTES)
        counts = windows[starts - 8].view(">i8")[:, 0].astype(np.int64)
        return PackedArrays(data, dtype, starts, counts), starts + counts * dtype.itemsize
    if mark != _OBJECT:
        return None, at + 1 + _SIZES[windows[at, 0]]
    fields, at = {}, at + 1
    while data[at[0]] != _END:
        key, end = _text(data, int(at[0]))
        fields[key], at = _alike(data, windows, at + (end - at[0]))
    return fields, at + 1
