"""The ``math`` module on one row's numbers. It raises an error where numpy gives NaN or infinity."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from onnxctx.array.value import UFUNCS
from onnxctx.tracing.engine import paths
from onnxctx.tracing.engine.exceptions import asking_the_library, genuine
from onnxctx.tracing.engine.replacements import REPLACEMENTS, replaces
from onnxctx.tracing.engine.symbolic import Traced, refuse
from onnxctx.tracing.values.numbers import Number, both, number
from onnxctx.tracing.values.scalars import Scalar

_SAME_NAME = {"exp", "exp2", "expm1", "log2", "log10", "log1p", "sqrt", "cbrt", "sin", "cos", "tan", "sinh", "cosh"}
_SAME_NAME |= {"tanh", "fabs", "degrees", "radians", "copysign", "fmod", "hypot"}
_UFUNCS = {name: getattr(np, name) for name in _SAME_NAME} | {"pow": np.power}
_UFUNCS |= {f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")}
_OVERFLOWING = (np.exp, np.exp2, np.expm1, np.sinh, np.cosh, np.power)
_NEVER_RAISING = (np.fabs, np.degrees, np.radians, np.copysign, np.hypot, np.arctan, np.arctan2, np.tanh, np.cbrt)


def _real(item: Any) -> Any:
    if isinstance(item, Number):
        return item.matrix.astype(float)
    if isinstance(item, Scalar):
        raise genuine(TypeError(f"must be real number, not {item.imitates().__name__}"))
    if isinstance(item, Traced):
        refuse(f"a function of the math module on a {item.noun}", "Use numpy's function.")
    with asking_the_library():
        return np.float64(math.copysign(item, item))


def _checked(ufunc: np.ufunc, *operands: Any) -> Number:
    values = [_real(item) for item in operands]
    result = ufunc(*values)
    if ufunc is np.power:
        result = np.where(both(values[1] == 0.5, np.isinf(values[0])), np.inf, result)
    if ufunc not in _NEVER_RAISING:
        infinite = both(np.isinf(result), *map(np.isfinite, values))
        undefined = both(np.isnan(result), *(value == value for value in values))
        at_a_pole = both(infinite, values[0] == 0) if ufunc in _OVERFLOWING else infinite
        paths.raise_where(undefined | at_a_pole, ValueError("math domain error"))
        if ufunc in _OVERFLOWING:
            paths.raise_where(infinite, OverflowError("math range error"))
    return number(result)


@replaces("math.log")
def _log(x: Any, base: Any = None, /) -> Any:
    def natural(item: Any) -> Any:
        if isinstance(item, Traced):
            return _checked(np.log, item)
        with asking_the_library():
            return math.log(item)

    return natural(x) if base is None else natural(x) / natural(base)


def _to_integer(rounding: Callable[[Any], Any], x: Any, /) -> Any:
    values = _real(x)
    return x._whole(rounding(values)) if x.matrix.dtype.kind == "f" else x._as_number(int)


@replaces("math.isclose")
def _is_close(a: Any, b: Any, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> Number:
    a, b = _real(a), _real(b)
    near = abs(a - b) <= np.maximum(rel_tol * np.maximum(abs(a), abs(b)), abs_tol)
    return number((a == b) | (near & np.isfinite(a) & np.isfinite(b)))


@replaces("math.erf")
def _erf(x: Any, /) -> Number:
    return number(UFUNCS["erf"](np.fabs, _real(x)))  # the ufunc only settles the dtype


for _name, _ufunc in _UFUNCS.items():
    REPLACEMENTS[f"math.{_name}"] = partial(_checked, _ufunc)
for _name in ("floor", "ceil", "trunc"):
    REPLACEMENTS[f"math.{_name}"] = partial(_to_integer, getattr(np, _name))
for _name in ("isnan", "isinf", "isfinite"):
    REPLACEMENTS[f"math.{_name}"] = partial(lambda test, x, /: number(test(_real(x))), getattr(np, _name))
