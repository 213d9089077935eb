"""Mathematical functions for which ONNX has no float64 operator, computed to full precision from those that it has."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from onnxctx.array.kernels import is_negative
from onnxctx.array.ops import op
from onnxctx.array.ufuncs import as_values, define, ufunc
from onnxctx.array.value import Value, implements
from onnxctx.graph.types import Array

_PIECES, _DEGREE = 32, 9
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)


def horner(x: Value, coefficients: Sequence[Any]) -> Value:
    """The polynomial with these coefficients, lowest power first."""
    total: Value = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


@cache
def _pieces(function: Callable[[float], float], end: float) -> Array:
    """Polynomials that interpolate a smooth function on equal parts of [0, end]."""

    def fit(piece: int) -> Array:
        middle = function((piece + 0.5) * end / _PIECES)  # left out of the fit, which makes its error smaller
        change = np.vectorize(lambda u: function((piece + (u + 1) / 2) * end / _PIECES) - middle)
        coefficients = (Chebyshev.interpolate(change, _DEGREE).convert(kind=Polynomial) + middle).coef
        return np.pad(coefficients, (0, _DEGREE + 1 - len(coefficients)))

    return np.array([fit(piece) for piece in range(_PIECES)]).T


def _tabulated(function: Callable[[float], float], end: float, x: Value) -> Value:
    position = np.minimum(x, end) * (_PIECES / end)
    piece = np.minimum(np.floor(np.where(position > 0, position, 0)), _PIECES - 1)
    index = piece.astype(np.int64)
    return horner(2 * (position - piece) - 1, [op.Gather(row, index) for row in _pieces(function, end)])


def _exact_at_powers(base: float) -> Callable[[Any], Any]:
    """A logarithm that is exact at powers of the base. ``log(1000) / log(10)`` is just below 3."""

    def logarithm(x: Value) -> Value:
        rough = np.log(x) / math.log(base)
        nearest = np.rint(rough)
        return np.where(base**nearest == x, nearest, rough)

    return logarithm


@ufunc("log1p", in_float64=True)
def _log1p(x: Value) -> Value:
    rounded = 1 + x
    lost = ((rounded - 1) - x) / rounded
    return np.log(rounded) - np.where(np.isnan(lost), 0, lost)


@ufunc("expm1", in_float64=True)
def _expm1(x: Value) -> Value:
    grown = np.exp(x)
    return np.where(grown == 1, x, (grown - 1) * np.where(abs(x) < 1, x / np.log(grown), 1))


def softplus(x: Value) -> Value:
    """``log(1 + exp(x))``."""
    return np.maximum(x, 0) + np.log1p(np.exp(-abs(x)))


@ufunc("arctan", in_float64=True)
def _arctan(x: Value) -> Value:
    far = abs(x) > 1
    small = np.where(far, 1 / x, x)
    halved = small / (1 + np.sqrt(1 + small * small))
    halved = halved / (1 + np.sqrt(1 + halved * halved))
    angle = 4 * halved * horner(halved * halved, [(-1) ** k / (2 * k + 1) for k in range(12)])
    return np.where(far, np.sign(x) * (math.pi / 2) - angle, angle)


@ufunc("arctan2", in_float64=True)
def _arctan2(y: Value, x: Value) -> Value:
    y, x = as_values(y, x)
    slope = np.where(abs(y) == abs(x), (y != 0).astype(float), abs(y / x))
    angle = np.arctan(slope)
    return np.copysign(np.where(is_negative(x), math.pi - angle, angle), y)


@ufunc("arcsinh", in_float64=True)
def _arcsinh(x: Value) -> Value:
    size = abs(x)
    near = np.log1p(size + size * size / (1 + np.sqrt(1 + size * size)))
    return np.sign(x) * np.where(size > 1e9, np.log(size) + math.log(2), near)


@ufunc("arccosh", in_float64=True)
def _arccosh(x: Value) -> Value:
    return np.where(x > 1e9, np.log(x) + math.log(2), np.log1p((x - 1) + np.sqrt(x - 1) * np.sqrt(x + 1)))


@ufunc("cbrt", in_float64=True)
def _cbrt(x: Value) -> Value:
    root = np.sign(x) * abs(x) ** (1 / 3)
    step = (root - x / (root * root)) / 3
    return root - np.where(np.isnan(step), 0, step)


def _scaled_tail(t: float) -> float:
    """``exp(x**2) * erfc(x) / t`` at ``t = 2 / (2 + x)``, which is smooth all the way to infinity."""
    x = 2 / t - 2
    if x < 1:
        return math.exp(x * x) * math.erfc(x) / t
    fraction = x
    for k in range(400, 0, -1):
        fraction = x + k / 2 / fraction
    return 1 / (math.sqrt(math.pi) * fraction * t)


@ufunc("erfc", in_float64=True)
def erfc(x: Value) -> Value:
    size = np.minimum(abs(x), 40)
    t, coarse = 2 / (2 + size), np.floor(size * 4096) / 4096  # the square of coarse is exact
    tail = t * _tabulated(_scaled_tail, 1, t) * np.exp(-coarse * coarse) * np.exp((coarse - size) * (coarse + size))
    return np.where(x < 0, 2 - tail, tail)


@ufunc("erf", in_float64=True)
def erf(x: Value) -> Value:
    series = [2 / math.sqrt(math.pi) * (-1) ** k / (math.factorial(k) * (2 * k + 1)) for k in range(13)]
    return np.where(abs(x) < 0.5, x * horner(x * x, series), 1 - erfc(x))


@ufunc("ndtr", in_float64=True)
def ndtr(x: Value) -> Value:
    """The standard normal distribution function."""
    return erfc(x * -math.sqrt(0.5)) / 2


def _quantile_slope(v: float) -> float:
    """``ndtri(p) / (p - 1/2)`` at ``v = log(1 - log(4 p (1 - p)))``."""
    w = math.expm1(v)
    p = math.exp(-w) / (2 + 2 * math.sqrt(-math.expm1(-w)))
    return statistics.NormalDist().inv_cdf(p) / (p - 0.5)


def _quantile(centred: Value, spread: Value) -> Value:
    slope = _tabulated(_quantile_slope, 6.57, np.log(1 - np.log(spread)))
    return centred * np.where(spread == 0, np.inf, slope)


@ufunc("ndtri", in_float64=True)
def ndtri(p: Value) -> Value:
    """The standard normal quantile."""
    return _quantile(p - 0.5, 4 * p * (1 - p))


@ufunc("gammaln", in_float64=True)
def gammaln(x: Value) -> Value:
    """``log|gamma(x)|`` from Stirling's series at ``x + 10``, and from the reflection formula below zero."""
    positive = np.where(x < 0, 1 - x, x)
    z = positive + 10
    series = horner(1 / (z * z), [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)]) / z
    steps = sum(np.log(positive + k) for k in range(10))
    upper = (z - 0.5) * np.log(z) - z + math.log(2 * math.pi) / 2 + series - steps
    upper = np.where((positive == 1) | (positive == 2), 0, upper)
    reflected = math.log(math.pi) - np.log(abs(np.sin(math.pi * (x - np.rint(x))))) - upper
    return np.where(np.isinf(x), x, np.where(x < 0, reflected, upper))


@ufunc("psi", in_float64=True)
def digamma(x: Value) -> Value:
    positive = np.where(x < 0, 1 - x, x)
    z = positive + 10
    series = horner(1 / (z * z), [0, *(b / (2 * k) for k, b in enumerate(_BERNOULLI, 1))])
    upper = np.log(z) - 0.5 / z - series - sum(1 / (positive + k) for k in range(10))
    reflected = upper - math.pi / np.tan(math.pi * (x - np.rint(x)))
    return np.where(x < 0, np.where(x == np.rint(x), np.nan, reflected), upper)


@implements("scipy.special.softmax")
def softmax(x: Value, axis: int | None = None) -> Value:
    if axis is None or x.ctx.get_opset_version() < 13:  # until then, the operator flattened its input
        powers = np.exp(x - x.max(axis, keepdims=True))
        return powers / powers.sum(axis, keepdims=True)
    return op.Softmax(x + 0.0 if x.dtype.kind != "f" else x, axis=axis)


@implements("scipy.special.logsumexp")
def logsumexp(a: Value, axis: Any = None, *, keepdims: bool = False) -> Value:
    top = a.max(axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0)
    total = np.log(np.exp(a - top).sum(axis, keepdims=True)) + top
    return total if keepdims else total.squeeze(axis if axis is not None else tuple(range(a.ndim)))


@implements("scipy.special.log_softmax")
def log_softmax(x: Value, axis: int | None = None) -> Value:
    return x - logsumexp(x, axis, keepdims=True)


def _box_cox(logarithm: Value, power: Any) -> Value:
    flat = abs(power) < 1e-19  # scipy's cut-off
    return np.where(flat, logarithm, np.expm1(power * logarithm) / np.where(flat, 1, power))


def _box_cox_logarithm(y: Value, power: Value) -> Value:
    return np.where(power == 0, y, np.log1p(power * y) / np.where(power == 0, 1, power))


_FORMULAS: dict[str, Callable[..., Any]] = {
    "log2": _exact_at_powers(2.0),
    "log10": _exact_at_powers(10.0),
    "exp10": lambda x: 10.0**x,
    "logaddexp": lambda a, b: np.where(a == b, a + math.log(2), np.maximum(a, b) + np.log1p(np.exp(-abs(a - b)))),
    "tan": lambda x: np.sin(x) / np.cos(x),
    "arcsin": lambda x: np.arctan(x / np.sqrt((1 - x) * (1 + x))),
    "arccos": lambda x: 2 * np.arctan(np.sqrt((1 - x) / (1 + x))),
    "sinh": lambda x: (np.expm1(x) - np.expm1(-x)) / 2,
    "cosh": lambda x: (np.exp(x) + np.exp(-x)) / 2,
    "arctanh": lambda x: (np.log1p(x) - np.log1p(-x)) / 2,
    "erfinv": lambda y: _quantile(y / 2, (1 - y) * (1 + y)) * math.sqrt(0.5),
    "logit": lambda p: np.where(p < 0.25, np.log(p / (1 - p)), np.log1p((2 * p - 1) / (1 - p))),
    "log_expit": lambda x: -softplus(-x),
    "xlogy": lambda x, y: np.where((x == 0) & ~np.isnan(y), 0, x * np.log(y)),
    "xlog1py": lambda x, y: np.where((x == 0) & ~np.isnan(y), 0, x * np.log1p(y)),
    "entr": lambda x: np.where(x == 0, 0, np.where(x < 0, -np.inf, -x * np.log(x))),
    "boxcox": lambda x, power: _box_cox(np.log(x), power),
    "boxcox1p": lambda x, power: _box_cox(np.log1p(x), power),
    "inv_boxcox": lambda y, power: np.exp(_box_cox_logarithm(y, power)),
    "inv_boxcox1p": lambda y, power: np.expm1(_box_cox_logarithm(y, power)),
}
for _name, _formula in _FORMULAS.items():
    define(_name, _formula, in_float64=True)
