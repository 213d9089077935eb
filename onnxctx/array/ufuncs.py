"""numpy's ufuncs on Values, with numpy's own type promotion."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from onnxctx.array import kernels
from onnxctx.array.integers import require_small_integers, require_small_quotient
from onnxctx.array.kernels import arithmetic, cast, working_dtype
from onnxctx.array.lookup import lookup
from onnxctx.array.ops import constant, context_of, emit, op
from onnxctx.array.unscaling import compare
from onnxctx.array.value import UFUNCS, F, Value
from onnxctx.errors import UnsupportedError
from onnxctx.graph.types import STRING, DType, as_dtype

_FLOAT64, _INT64 = np.dtype(np.float64), np.dtype(np.int64)
_PYTHON_NUMBERS = {int, float}


@dataclass(frozen=True, slots=True)
class _Promotion:
    """How to compute a ufunc on operands of certain dtypes."""

    casts: list[tuple[int, DType]]  # in order: an operand's position, and a dtype to cast it to
    result: DType
    is_logical: bool
    gives_integers: bool


@lru_cache(maxsize=1024, typed=True)  # typed, since float == np.dtype(float) and the two promote differently
def _promotion(ufunc: np.ufunc, in_float64: bool, dtype: Any, *given: Any) -> _Promotion | None:
    """Cast each operand as numpy would, and then to a dtype that has kernels. Returns None for text."""
    if any(isinstance(held, np.dtype) and held.kind in "OSUT" for held in given):
        return None
    try:
        options: Any = {} if dtype is None else {"signature": (*[None] * len(given), np.dtype(dtype))}
        *loop, result = ufunc.resolve_dtypes((*given, None), **options)
    except TypeError as error:
        raise UnsupportedError(f"numpy refuses {ufunc.__name__} on these types: {error}") from None
    casts = []
    for position, (held, wanted) in enumerate(zip(given, loop, strict=True)):
        work = _FLOAT64 if in_float64 else _INT64 if wanted.kind == "b" else working_dtype(wanted)
        if not (held is wanted or (held is int and wanted.kind in "iu")):
            casts.append((position, held := wanted))
        if held is not work:
            casts.append((position, work))
    return _Promotion(casts, result, loop[0].kind == "b", result.kind in "iu")


def define(name: str, formula: Callable[..., Any], *, in_float64: bool = False, on_bool: str | None = None) -> None:
    """Register a ufunc. ``formula`` gets its operands, Values or arrays, in the dtype that numpy would use."""

    def run(ufunc: np.ufunc, *arguments: Any, dtype: Any = None) -> Any:
        operands: list[Any] = []
        given: list[Any] = []
        for operand in arguments:
            if type(operand) in _PYTHON_NUMBERS:
                given.append(type(operand))
            else:
                operand = operand if type(operand) is Value else as_operand(operand)
                given.append(operand.dtype)
            operands.append(operand)
        promotion = _promotion(ufunc, in_float64, dtype, *given)
        if promotion is None:
            return _on_text(name, *operands)
        if promotion.is_logical and on_bool:
            return emit(on_bool, *(cast(v, bool) for v in operands))
        for position, target in promotion.casts:
            operands[position] = cast(operands[position], target)
        if promotion.gives_integers:
            require_small_integers(ufunc, operands)
        return cast(formula(*operands), promotion.result)

    UFUNCS[name] = run


def ufunc(*names: str, in_float64: bool = False) -> Callable[[F], F]:
    def register(formula: F) -> F:
        for name in names:
            define(name, formula, in_float64=in_float64)
        return formula

    return register


def as_operand(value: Any) -> Any:
    """An operand as a Value or an array. A Python number stays one, since it takes the other operand's dtype."""
    if type(value) in _PYTHON_NUMBERS or isinstance(value, Value):
        return value
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise UnsupportedError("an ONNX tensor cannot have masked values. Fill them first.")
    array = np.array(value, dtype=object) if isinstance(value, str) else np.asarray(value)
    numbers = array.dtype == object and all(isinstance(item, int | float | np.number) for item in array.flat)
    return np.array(array.tolist()) if numbers else array


def is_text(operand: Any) -> bool:
    return type(operand) not in (int, float) and as_dtype(operand.dtype) == STRING


def _on_text(name: str, *operands: Any) -> Value:
    if name not in ("add", "equal", "not_equal") or not all(map(is_text, operands)):
        raise UnsupportedError(f"{name} has no ONNX form on text. Text can be compared with text, and joined by +.")
    if name == "add":
        return op.StringConcat(*operands)
    a, b = operands if isinstance(operands[0], Value) else operands[::-1]
    equal = lookup(a, [b.item()], [True], False) if not isinstance(b, Value) and b.ndim == 0 else op.Equal(a, b)
    return equal if name == "equal" else ~equal


def _logical(op_type: str) -> Callable[..., Any]:
    return lambda _, *operands: emit(op_type, *(cast(v, bool) for v in operands))


def _floats_only(op_type: str, otherwise: Callable[[Any], Any] = lambda x: x) -> Callable[[Any], Any]:
    return lambda x: emit(op_type, x) if x.dtype.kind == "f" else otherwise(x)


for _name, _op_type in {
    **{"absolute": "Abs", "fabs": "Abs", "exp": "Exp", "log": "Log", "sqrt": "Sqrt"},
    **{"sin": "Sin", "tanh": "Tanh", "rint": "Round", "equal": "Equal"},
}.items():
    define(_name, partial(emit, _op_type))
for _name in ("less", "greater"):
    define(_name, partial(compare, _name.title()))
    define(f"{_name}_equal", partial(compare, f"{_name.title()}OrEqual"))
for _name, _op_type in {"and": "And", "or": "Or", "xor": "Xor"}.items():
    UFUNCS[f"logical_{_name}"] = _logical(_op_type)
    define(f"bitwise_{_name}", partial(emit, f"Bitwise{_op_type}"), on_bool=_op_type)
UFUNCS["logical_not"] = _logical("Not")

define("add", partial(arithmetic, "Add"), on_bool="Or")
define("subtract", partial(arithmetic, "Sub"))
define("multiply", partial(arithmetic, "Mul"), on_bool="And")
define("divide", partial(arithmetic, "Div"))
define("maximum", partial(kernels.extreme, "Max"), on_bool="Or")
define("minimum", partial(kernels.extreme, "Min"), on_bool="And")
define("invert", lambda x: -1 - x, on_bool="Not")
define("not_equal", lambda a, b: ~op.Equal(a, b))
define("negative", kernels.negated)
define("positive", lambda x: x)
define("square", lambda x: x * x)
define("reciprocal", lambda x: 1 / x)
define("floor", _floats_only("Floor"))
define("ceil", _floats_only("Ceil"))
define("trunc", lambda x: np.where(x < 0, np.ceil(x), np.floor(x)))
define("isnan", _floats_only("IsNaN", lambda x: x < x))
define("isinf", lambda x: abs(x) == np.inf if x.dtype.kind == "f" else x < x)
define("isfinite", lambda x: abs(x) < np.inf if x.dtype.kind == "f" else op.Equal(x, x))
define("sign", lambda x: np.where(x > 0, 1, np.where(x < 0, -1, x)))
define("fmax", lambda a, b: np.where(np.isnan(a) | (b > a), b, a))
define("fmin", lambda a, b: np.where(np.isnan(a) | (b < a), b, a))
define("heaviside", lambda x, at_zero: np.where(x == 0, at_zero, np.where(x < 0, 0, np.sign(x))))
define("copysign", kernels.with_sign_of, in_float64=True)
define("exp2", lambda x: 2.0**x)
define("deg2rad", lambda x: x * (math.pi / 180))
define("radians", lambda x: x * (math.pi / 180))
define("rad2deg", lambda x: x * (180 / math.pi))
define("degrees", lambda x: x * (180 / math.pi))
define("cos", kernels.cos)
define("matmul", kernels.matmul)
define("expit", kernels.expit)


@ufunc("power", "float_power")
def _power(base: Any, exponent: Any) -> Value:
    fixed = exponent.item() if not isinstance(exponent, Value) and exponent.ndim == 0 else None
    if base.dtype.kind != "f":
        if fixed is None or fixed < 0:
            raise UnsupportedError("an integer can be raised only to a fixed power of 0 or more. Cast it to float.")
        return kernels.integer_power(base, fixed)
    shortcuts: dict[Any, Any] = {1: np.positive, 2: np.square, 0.5: np.sqrt, -1: np.reciprocal}
    return shortcuts[fixed](base) if fixed in shortcuts else op.Pow(base, exponent)


@ufunc("fmod")
def _fmod(a: Any, b: Any) -> Value:
    require_small_quotient(a, b)
    return op.Mod(a, b, fmod=1) if a.dtype.kind == "f" else np.sign(a) * _remainder(abs(a), abs(b))


@ufunc("remainder")
def _remainder(a: Any, b: Any) -> Value:
    if a.dtype.kind != "f":
        return kernels.integer_mod(a, b)
    rest = _fmod(a, b)
    rest = np.where((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest)
    return abs(rest) * np.where(b < 0, -1, 1).astype(rest.dtype)  # a zero too has the divisor's sign


@ufunc("floor_divide")
def _floor_divide(a: Value, b: Value) -> Value:
    if a.dtype.kind != "f":
        plain = (b != 0) & (b != -1)
        divisor = np.where(plain, b, 1)
        quotient = op.Div(a, divisor)  # which rounds towards zero. Subtracting the remainder first could overflow.
        rest = a - quotient * divisor
        quotient = quotient - ((rest * np.sign(divisor)) < 0).astype(quotient.dtype)
        return quotient if not isinstance(plain, Value) and np.all(plain) else np.where(plain, quotient, a * b)
    rest = _fmod(a, b)
    quotient = (a - rest) / b - ((rest != 0) & ((rest < 0) != (b < 0)))
    return kernels.with_sign_of(np.where(b == 0, a / b, np.rint(quotient)), a / b)


@ufunc("hypot", in_float64=True)
def _hypot(a: Value, b: Value) -> Value:
    large, small = np.maximum(abs(a), abs(b)), np.minimum(abs(a), abs(b))
    length = large * np.sqrt(1 + (small / np.where(large == 0, 1, large)) ** 2)
    return np.where(np.isinf(a) | np.isinf(b), np.inf, length)


def as_values(*operands: Any) -> list[Value]:
    """The operands, with each constant among them turned into a Value."""
    ctx = context_of(operands)
    return [constant(ctx, operand) for operand in operands]
