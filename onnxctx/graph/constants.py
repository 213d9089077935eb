"""Python and numpy values as ONNX tensors, with range checks."""

from __future__ import annotations

import copy
import math
import operator
import struct
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from onnx import SparseTensorProto, TensorProto, checker, helper, numpy_helper

from onnxctx.errors import GraphError
from onnxctx.graph.names import text_or_bytes, utf8
from onnxctx.graph.types import ELEMENT_TYPES, STRING, Array, DType, VariableType, as_dtype, tensor_type

# A message's fields, as its constructor takes them.
Fields: TypeAlias = dict[str, Any]
# A stored constant: its type, and its raw data or, where raw data cannot hold it, a proto that nobody changes.
Tensor: TypeAlias = tuple[VariableType, bytes | TensorProto | SparseTensorProto]
# The type of a constant, and the function that turns its numbers into raw data.
_Packer: TypeAlias = tuple[VariableType, Callable[..., bytes]]

# Dtypes whose bytes in memory are already ONNX's raw data.
_RAW = {d: code for d, code in ELEMENT_TYPES.items() if d.type.__module__ == "numpy" and d != STRING}
if sys.byteorder == "big":
    _RAW.clear()

_NDARRAY = np.ndarray  # numpy's attributes are slow to look up
_STRUCT_CODES = {"bool": "?", "float16": "e", "float32": "f", "float64": "d"}
_STRUCT_CODES |= {"int8": "b", "int16": "h", "int32": "i", "int64": "q"}
_STRUCT_CODES |= {"uint8": "B", "uint16": "H", "uint32": "I", "uint64": "Q"}


@lru_cache(maxsize=1024, typed=True)
def _packer(item_type: type, dtype: Any, count: int, *dims: Any) -> _Packer | None:
    """How to store ``count`` numbers of one type without numpy, if that is possible. ``struct`` checks their range."""
    if item_type not in (bool, int, float) and not issubclass(item_type, np.number | np.bool_):
        return None
    source = as_dtype(item_type)
    target = source if dtype is None else as_dtype(dtype)
    fits = (
        source == target or (item_type is int and target.kind in "iuf") or (item_type is float and target.kind == "f")
    )
    if not fits or target.name not in _STRUCT_CODES or math.prod(sizes := _checked_dims(dims)) != count:
        return None
    return tensor_type(ELEMENT_TYPES[target], sizes), struct.Struct(f"<{count}{_STRUCT_CODES[target.name]}").pack


# `_packer` for single numbers, by the number's type, the type of the dtype argument, and that argument. Going down
# three dicts takes half the time of calling the cached function.
_SCALAR_PACKERS: dict[type, dict[type, dict[Any, _Packer | None]]] = {}


def tensor_of(value: Any, dtype: Any = None, dims: Iterable[int] | None = None) -> Tensor:
    """A copy of ``value``, with ``dtype`` and ``dims`` if they are given."""
    value_type: Any = type(value)
    try:
        if value_type is _NDARRAY:
            if dtype is None and dims is None:
                return tensor_type(_RAW[value.dtype], value.shape), value.tobytes()
        elif value_type is not list:
            if dims is None:
                try:
                    packer = _SCALAR_PACKERS[value_type][type(dtype)][dtype]
                except KeyError:
                    packer = _packer(value_type, dtype, 1)
                    _SCALAR_PACKERS.setdefault(value_type, {}).setdefault(type(dtype), {})[dtype] = packer
                if packer:
                    return packer[0], packer[1](value)
        elif dims is None or type(dims) is list:
            (item_type,) = set(map(type, value))
            if packer := _packer(item_type, dtype, len(value), *([len(value)] if dims is None else dims)):
                return packer[0], packer[1](*value)
    except (KeyError, TypeError, ValueError, OverflowError, struct.error):
        pass  # numpy takes over, and says what is wrong if anything is
    return _through_numpy(value, dtype, None if dims is None else _checked_dims(dims))


def _through_numpy(value: Any, dtype: Any, sizes: tuple[int, ...] | None) -> Tensor:
    if isinstance(value, TensorProto | SparseTensorProto) and dtype is None and sizes is None:
        return tensor_from_proto(_checked(value))
    if hasattr(value, "tocoo"):
        return _sparse(value, dtype, sizes)
    value = constant_array(value, dtype)
    if sizes is not None:
        value = _reshaped(value, sizes)
    if element := _RAW.get(value.dtype):
        return tensor_type(element, value.shape), value.tobytes()
    if value.dtype == STRING:
        texts = TensorProto(data_type=TensorProto.STRING, dims=value.shape, string_data=list(map(utf8, value.flat)))
        return tensor_type(TensorProto.STRING, value.shape), texts
    return tensor_from_proto(numpy_helper.from_array(value))


def _checked_dims(dims: Any) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, dims))
    except TypeError:
        raise GraphError(f"dims is a list of sizes such as [2, 3], not {dims!r}.") from None
    if sizes and min(sizes) < 0:
        raise GraphError(f"dims {list(sizes)} has a negative size.")
    return sizes


def _reshaped(array: Any, sizes: tuple[int, ...]) -> Any:
    if math.prod(sizes) != math.prod(array.shape):
        raise GraphError(f"{math.prod(array.shape)} values do not fill dims {list(sizes)}.")
    return array.reshape(sizes)


def _checked(proto: TensorProto | SparseTensorProto) -> TensorProto | SparseTensorProto:
    if isinstance(proto, SparseTensorProto):
        named = copy.deepcopy(proto)
        named.values.name = "values"
        try:
            checker.check_sparse_tensor(named)
        except checker.ValidationError as error:
            raise GraphError(f"the sparse tensor is not valid: {error}") from None
    elif proto.data_location == TensorProto.EXTERNAL:
        raise GraphError("the tensor has external data that is not loaded. Load it with its model.")
    return proto


def _sparse(matrix: Any, dtype: Any, sizes: tuple[int, ...] | None) -> Tensor:
    """A scipy sparse matrix or array. ONNX wants each entry once, in the order of the rows."""
    entries = matrix.tocoo(copy=True)
    entries.sum_duplicates()
    entries = entries if sizes is None else _reshaped(entries, sizes)
    positions = np.ravel_multi_index(entries.coords, entries.shape).astype(np.int64)
    order = np.argsort(positions)
    values, indices = map(numpy_helper.from_array, (constant_array(entries.data[order], dtype), positions[order]))
    return tensor_from_proto(helper.make_sparse_tensor(values, indices, entries.shape))


def tensor_from_proto(proto: TensorProto | SparseTensorProto) -> Tensor:
    """A copy of a tensor that is already in ONNX's form."""
    if isinstance(proto, SparseTensorProto):
        return tensor_type(proto.values.data_type, tuple(proto.dims)), copy.deepcopy(proto)
    kind, fields = tensor_type(proto.data_type, tuple(proto.dims)), {f.name: value for f, value in proto.ListFields()}
    if fields.keys() - {"name", "dims"} == {"data_type", "raw_data"}:
        return kind, fields["raw_data"]
    del fields  # it may hold a copy of the data
    return kind, copy.deepcopy(proto)


def copy_into(target: TensorProto, tensor: Tensor) -> TensorProto:
    """Fill an empty proto with a tensor. A sparse one becomes dense."""
    kind, data = tensor
    if isinstance(data, bytes):
        target.data_type, target.raw_data = kind.element, data
        target.dims.extend(kind.dims)
    else:
        target.CopyFrom(data if isinstance(data, TensorProto) else numpy_helper.from_array(array_of(tensor)))
    return target


def array_of(tensor: Tensor) -> Array:
    """A tensor's values, as a new dense array."""
    kind, data = tensor
    if isinstance(data, TensorProto) and kind.dtype == STRING:  # onnx's own reader drops a trailing NUL
        return np.array(list(map(text_or_bytes, data.string_data)), STRING).reshape(kind.dims)
    if not isinstance(data, SparseTensorProto):
        return np.array(numpy_helper.to_array(copy_into(TensorProto(), tensor)))
    values, indices = numpy_helper.to_array(data.values), numpy_helper.to_array(data.indices)
    dense = np.full(kind.dims, "" if values.dtype == STRING else 0, values.dtype)
    dense.flat[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), kind.dims)] = values
    return dense


def tensor_to_fill(
    kind: VariableType, value: Any, where: str, dtype: Any = None, dims: Iterable[int] | None = None
) -> Tensor:
    """``value`` for a variable of this type. Python values take its dtype, and one number fills a shape such as [1]."""
    if dtype is None and not hasattr(value, "dtype") and not isinstance(value, TensorProto | SparseTensorProto):
        dtype = kind.dtype
    if dims is None and np.isscalar(value) and set(kind.shape or ()) == {1}:
        dims = kind.dims
    try:
        return tensor_of(value, dtype, dims)
    except GraphError as error:
        raise GraphError(f"{where}: {error}") from None


def fields_of(tensor: TensorProto) -> Fields:
    """The fields of an existing tensor, less its name."""
    fields = {f.name: v if isinstance(v, int | str | bytes) else list(v) for f, v in tensor.ListFields()}
    fields.pop("name", None)
    return {**fields, "dims": tuple(tensor.dims)}


def constant_array(value: Any, dtype: Any = None) -> Array:
    """``value`` as an array of ``dtype``, or of its natural type. What does not fit is an error."""
    source, natural = _read(value)
    target = natural if dtype is None else as_dtype(dtype)
    if source.size and (natural == STRING) != (target == STRING):
        raise GraphError(f"{_first(source)!r} cannot be stored as {'string' if target == STRING else target}.")
    return source if source.dtype == target else _fitted(source, target)


def _read(value: Any) -> tuple[Array, DType]:
    """The value without any loss, and the dtype that it takes by default."""
    if isinstance(value, TensorProto | SparseTensorProto):
        value = array_of(tensor_from_proto(_checked(value)))
    elif hasattr(value, "tocoo"):
        value = value.toarray()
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
        if any(map(is_ordered_iterable, items.flat)):  # numpy takes a generator, for one, as a single object
            return _read(_unrolled(items.tolist()))
        names = ", ".join(sorted(k.__name__ for k in kinds))
        raise GraphError(f"a constant holds only numbers or only text, and this one holds {names}.")
    natural = np.result_type(*kinds)
    if natural.kind == "f" and not any(issubclass(k, float | np.floating) for k in kinds):
        return items, np.dtype(np.uint64)  # numpy would round a mix of uint64 and signed integers
    return items, natural


def is_ordered_iterable(value: object) -> bool:
    """Whether the value can stand for a list. Text is one item, and neither a set nor a dict is a sequence of items."""
    return not isinstance(value, str | bytes | set | frozenset | Mapping) and bool(np.iterable(value))


def _unrolled(value: Any) -> Any:
    return [_unrolled(item) for item in value] if is_ordered_iterable(value) else value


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
