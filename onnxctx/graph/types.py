"""The types of variables, and their numpy spelling."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, TypeProto, helper

from onnxctx.errors import GraphError
from onnxctx.graph.names import checked_name

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Dim: TypeAlias = int | str | None
Shape: TypeAlias = Sequence[Dim]

STRING: DType = np.dtype(object)
DTYPES: dict[int, DType] = {code: helper.tensor_dtype_to_np_dtype(code) for code in helper.get_all_tensor_dtypes()}
ELEMENT_TYPES: dict[DType, int] = {dtype: code for code, dtype in DTYPES.items()}

# ML.NET's names for the constants that are given none.
_SCALAR_NAMES = {"float32": "float", "float64": "double", "object": "string", "uint32": "uint64"}
_SCALAR_NAMES |= dict.fromkeys(("int8", "int16", "uint8", "uint16"), "int32")
_NAMES = {code: _SCALAR_NAMES.get(dtype.name, dtype.name) for dtype, code in ELEMENT_TYPES.items()}
_PLURALS = {code: "uints" if name == "uint64" else f"{name}s" for code, name in _NAMES.items()}


def as_dtype(spec: Any) -> DType:
    """Read a numpy dtype, a Python type, a dtype's name or a ``TensorProto`` code. Text is ``object``."""
    if isinstance(spec, np.dtype) and spec in ELEMENT_TYPES:
        return spec
    try:
        if spec is None:
            raise TypeError
        dtype: DType = DTYPES[spec] if type(spec) is int else np.dtype(str if spec == "string" else spec)
        if dtype.kind in "OSUT":
            return STRING
        return DTYPES[ELEMENT_TYPES[dtype if dtype.isnative else dtype.newbyteorder("=")]]
    except (TypeError, KeyError, ValueError):
        raise GraphError(f"ONNX has no element type for {spec!r}. Use a numpy dtype such as np.float32.") from None


class VariableType:
    """A variable's type. Equal types are nearly always one object, so that identity serves as a quick key."""

    __slots__ = ("constant_name", "dtype", "element", "is_tensor", "proto", "shape")

    def __init__(self, proto: TypeProto) -> None:
        tensor = proto.tensor_type
        self.proto = proto
        self.is_tensor = proto.HasField("tensor_type")
        self.element: int = tensor.elem_type
        self.dtype: DType | None = DTYPES.get(self.element)
        self.shape: tuple[Dim, ...] | None = None
        if tensor.HasField("shape"):
            self.shape = tuple(
                dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or None
                for dim in tensor.shape.dim
            )
        self.constant_name = (_PLURALS if self.shape else _NAMES).get(self.element, "constant")

    @property
    def dims(self) -> tuple[int, ...]:
        """The sizes that are fixed. For a constant that is all of them."""
        return tuple(size for size in self.shape or () if isinstance(size, int))

    def __reduce__(self) -> tuple[Any, ...]:
        return _interned, (self.proto.SerializeToString(),)

    def __str__(self) -> str:
        if not self.is_tensor:
            return str(self.proto.WhichOneof("value") or "unknown").removesuffix("_type")
        element = "any" if self.dtype is None else "string" if self.dtype == STRING else self.dtype.name
        return element if self.shape is None else f"{element}{list(self.shape)}"


UNKNOWN = VariableType(TypeProto())


@lru_cache(maxsize=4096)
def _interned(serialized: bytes) -> VariableType:
    proto = TypeProto.FromString(serialized)
    return VariableType(proto) if proto.WhichOneof("value") else UNKNOWN


def type_from_proto(proto: TypeProto) -> VariableType:
    return _interned(proto.SerializeToString())


@lru_cache(maxsize=4096)
def tensor_type(element: int, shape: tuple[Dim, ...] | None) -> VariableType:
    return type_from_proto(helper.make_tensor_type_proto(element, shape))


def declared_type(dtype: Any, shape: Shape | None) -> VariableType:
    """The type that a caller spelled out. Either half may be missing."""
    if type(shape) is list or type(shape) is tuple:
        try:
            return _remembered_type(dtype, *shape)
        except TypeError:  # something cannot be hashed, and the checks below say what
            pass
    if isinstance(dtype, TypeProto):
        if shape is not None:
            raise GraphError("a TypeProto holds its own shape. Pass None as the shape.")
        return type_from_proto(dtype)
    if shape is None:
        return UNKNOWN if dtype is None else tensor_type(ELEMENT_TYPES[as_dtype(dtype)], None)
    if isinstance(shape, str | bytes) or not isinstance(shape, Sequence | np.ndarray) or not np.iterable(shape):
        raise GraphError(f"a shape is a list such as [None, 3], not {shape!r}.")
    return _type_with_sizes(dtype, *shape)


def _type_with_sizes(dtype: Any, *sizes: object) -> VariableType:
    element = TensorProto.UNDEFINED if dtype is None else ELEMENT_TYPES[as_dtype(dtype)]
    return tensor_type(element, tuple(map(checked_dimension, sizes)))


_remembered_type = lru_cache(maxsize=1024, typed=True)(_type_with_sizes)


def with_sizes(kind: VariableType, sizes: Mapping[Any, Dim]) -> VariableType:
    """The type with some of its named sizes replaced."""
    if kind.shape is None:
        return kind
    return tensor_type(kind.element, tuple(sizes.get(size, size) for size in kind.shape))


def checked_dimension(size: object) -> Dim:
    if size is None:
        return None
    if isinstance(size, str):
        return checked_name(size)
    if isinstance(size, int | np.integer) and not isinstance(size, bool) and 0 <= size < 2**63:
        return int(size)
    raise GraphError(f"{size!r} is not a dimension. Use a size of 0 or more, a name, or None for any size.")


def merged(declared: VariableType, inferred: VariableType, where: str) -> VariableType:
    """All that a declaration and an inferred type say together."""
    if inferred is UNKNOWN or declared is inferred:
        return declared
    if declared is UNKNOWN:
        return inferred
    if not _agree(declared.proto, inferred.proto):
        raise GraphError(f"{where} is declared as {declared} but is {inferred}. Correct or drop the declaration.")
    if not declared.is_tensor:
        return declared
    shape = inferred.shape if declared.shape is None else declared.shape
    if declared.shape is not None and inferred.shape is not None:
        pairs = zip(declared.shape, inferred.shape, strict=True)
        shape = tuple(found if said is None or isinstance(found, int) else said for said, found in pairs)
    return tensor_type(declared.element or inferred.element, shape)


def _agree(first: TypeProto, second: TypeProto) -> bool:
    kind = first.WhichOneof("value")
    if kind != second.WhichOneof("value"):
        return kind is None or second.WhichOneof("value") is None
    if kind in ("sequence_type", "optional_type"):
        return _agree(getattr(first, kind).elem_type, getattr(second, kind).elem_type)
    a, b = type_from_proto(first), type_from_proto(second)
    if a.dtype is not None and b.dtype is not None and a.dtype != b.dtype:
        return False
    if a.shape is None or b.shape is None:
        return True
    return len(a.shape) == len(b.shape) and not any(
        isinstance(m, int) and isinstance(n, int) and m != n for m, n in zip(a.shape, b.shape, strict=True)
    )
