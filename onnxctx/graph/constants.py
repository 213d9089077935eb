"""Python and numpy values as ONNX tensors, with range checks."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from onnx import TensorProto, numpy_helper

from onnxctx.errors import GraphError
from onnxctx.graph.names import utf8
from onnxctx.graph.types import ELEMENT_TYPES, STRING, Array, DType, VariableType, as_dtype, tensor_type

# A message's fields, as its constructor takes them. Protos are written once, straight into the finished model.
Fields: TypeAlias = dict[str, Any]

# Dtypes whose bytes in memory are already ONNX's raw data.
_RAW = {d: code for d, code in ELEMENT_TYPES.items() if d.type.__module__ == "numpy" and d != STRING}
if sys.byteorder == "big":
    _RAW.clear()

_SCALAR_NAMES = {"float32": "float", "float64": "double", "object": "string", "uint32": "uint64"}
_SCALAR_NAMES |= dict.fromkeys(("int8", "int16", "uint8", "uint16"), "int32")
_NAMES = {code: _SCALAR_NAMES.get(dtype.name, dtype.name) for dtype, code in ELEMENT_TYPES.items()}
_PLURALS = {code: "uints" if name == "uint64" else f"{name}s" for code, name in _NAMES.items()}


@lru_cache(maxsize=4096)
def described(element: int, dims: tuple[int, ...]) -> tuple[VariableType, tuple[int, ...], str]:
    """A constant's type, its dims as a tuple that all such share, and ML.NET's name for one that was given none."""
    return tensor_type(element, dims), dims, (_PLURALS if dims else _NAMES).get(element, "constant")


def tensor_fields(value: Any, dtype: Any = None, dims: Sequence[int] | None = None) -> Fields:
    """A copy of ``value`` as the fields of a ``TensorProto``."""
    if dtype is None and dims is None:
        if type(value) is np.ndarray and (code := _RAW.get(value.dtype)):
            return {"data_type": code, "dims": value.shape, "raw_data": value.tobytes()}
        if isinstance(value, TensorProto):
            return fields_of(value)
    array = as_array(value, dtype)
    if dims is not None:
        if not all(isinstance(d, int | np.integer) and d >= 0 for d in dims) or math.prod(dims) != array.size:
            raise GraphError(f"{array.size} values do not fill dims {list(dims)}.")
        array = array.reshape(dims)
    if array.dtype in _RAW:
        return tensor_fields(array)
    if array.dtype == STRING:
        return {"data_type": TensorProto.STRING, "dims": array.shape, "string_data": list(map(utf8, array.flat))}
    return fields_of(numpy_helper.from_array(array))


def fields_of(tensor: TensorProto) -> Fields:
    """The fields of an existing tensor, less its name."""
    fields = {f.name: v if isinstance(v, int | str | bytes) else list(v) for f, v in tensor.ListFields()}
    fields.pop("name", None)
    return {**fields, "dims": tuple(tensor.dims)}


def as_array(value: Any, dtype: Any = None) -> Array:
    """``value`` as an array of ``dtype``, or of its natural type. What does not fit is an error."""
    source, natural = _read(value)
    target = natural if dtype is None else as_dtype(dtype)
    if source.size and (natural == STRING) != (target == STRING):
        raise GraphError(f"{_first(source)!r} cannot be stored as {'string' if target == STRING else target}.")
    return source if source.dtype == target else _fitted(source, target)


def _read(value: Any) -> tuple[Array, DType]:
    """The value without any loss, and the dtype that it takes by default."""
    if isinstance(value, TensorProto):
        value = numpy_helper.to_array(value)
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise GraphError("a constant cannot have masked values. Fill them first.")
    try:
        array = np.asarray(value)
    except ValueError:
        raise GraphError("a constant must be rectangular: its rows differ in length.") from None
    kind = array.dtype.kind
    # From Python values, numpy turns numbers among text into text, drops a trailing NUL and rounds large integers.
    lossy = kind in "SU" or (array.dtype in (np.float64, np.uint64) and bool((np.abs(array) >= 2**53).any()))
    if kind != "O" and (hasattr(value, "dtype") or not lossy):
        return array, as_dtype(array.dtype)
    items = np.array(value, dtype=object)
    kinds = set(map(type, items.flat))
    if all(issubclass(k, str | bytes) for k in kinds):
        return items, STRING
    if not all(issubclass(k, int | float | complex | np.number | np.bool_) for k in kinds):
        names = ", ".join(sorted(k.__name__ for k in kinds))
        raise GraphError(f"a constant holds only numbers or only text, and this one holds {names}.")
    return items, np.result_type(*kinds)


def _fitted(source: Array, target: DType) -> Array:
    if target == STRING or not source.size:
        return source.astype(target)
    if source.dtype.kind == "c" and target.kind != "c":
        _refuse_any(source.imag != 0, source, target)
        source = source.real
    with np.errstate(all="ignore"):
        try:
            # The extension dtypes cast only from numpy's own numbers.
            result = (source if source.dtype != STRING or target in _RAW else source.astype(float)).astype(target)
        except (OverflowError, ValueError, TypeError):
            raise GraphError(f"{max(source.flat, key=abs)!r} does not fit {target}. Choose a wider dtype.") from None
        if "int" in target.name or target.kind == "b":
            exact = source.dtype.kind in "iub" and target.kind in "iub"
            _refuse_any(result != source if exact else result.astype(object) != source.astype(object), source, target)
        else:
            wide = source.astype(complex) if source.dtype == STRING else source
            _refuse_any(np.isfinite(wide) != np.isfinite(result), source, target)
            if target.itemsize == 1:  # the smallest floats saturate
                _refuse_any(np.abs(wide) > 2 * np.abs(result.astype(float)) + 1, source, target)
    return result


def _refuse_any(misfits: Any, source: Array, target: DType) -> None:
    if np.any(misfits):
        raise GraphError(f"{_first(source[misfits])!r} does not fit {target}. Choose another dtype.")


def _first(array: Array) -> Any:
    return array.ravel()[:1].tolist()[0]
