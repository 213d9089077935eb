"""scipy.stats' distributions, where the parameters or the points depend on the rows."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from onnxctx.tracing.arrays.array import to_array
from onnxctx.tracing.engine.replacements import REPLACEMENTS, replaces_method
from onnxctx.tracing.engine.symbolic import Traced, holds_traced, refuse


def _special() -> Any:
    return importlib.import_module("scipy.special")


def _gamma(x: Any) -> Any:
    return np.exp(_special().gammaln(x))


# Formulas at location 0 and scale 1. Each takes the point or the probability, if any, and then the shape parameters.
_STANDARD: dict[str, dict[str, Callable[..., Any]]] = {
    "norm": {
        "cdf": lambda z: _special().ndtr(z),
        "sf": lambda z: _special().ndtr(-z),
        "pdf": lambda z: np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi),
        "ppf": lambda q: _special().ndtri(q),
    },
    "logistic": {
        "cdf": lambda z: _special().expit(z),
        "sf": lambda z: _special().expit(-z),
        "ppf": lambda q: _special().logit(q),
    },
    "cauchy": {"cdf": lambda z: np.arctan2(1, -z) / np.pi},
    "laplace": {"cdf": lambda z: np.where(z > 0, 1 - np.exp(-z) / 2, np.exp(z) / 2)},
    "expon": {"cdf": lambda z: -np.expm1(-np.maximum(z, 0)), "sf": lambda z: np.exp(-np.maximum(z, 0))},
    "halfnorm": {},
    "lognorm": {
        "mean": lambda s: np.sqrt(np.exp(s * s)),
        "var": lambda s: np.exp(s * s) * (np.exp(s * s) - 1),
        "cdf": lambda z, s: _special().ndtr(np.log(np.maximum(z, 0)) / s),
        "sf": lambda z, s: _special().ndtr(-np.log(np.maximum(z, 0)) / s),
        "ppf": lambda q, s: np.exp(s * _special().ndtri(q)),
    },
    "gamma": {"mean": lambda a: a, "var": lambda a: a},
    "poisson": {"mean": lambda mu: mu, "var": lambda mu: mu},
    "t": {
        "mean": lambda df: np.where(df > 1, 0.0, np.inf),
        "var": lambda df: np.where(df > 2, 1 / (1 - 2 / df), np.where(df > 1, np.inf, np.nan)),
    },
    "weibull_min": {
        "mean": lambda c: _gamma(1 + 1 / c),
        "ppf": lambda q, c: np.where(q >= 0, (-np.log1p(-q)) ** (1 / c), np.nan),
        "sf": lambda z, c: np.exp(-(np.maximum(z, 0) ** c)),
    },
}


class Distribution(Traced):
    """A frozen distribution. Parameters that are not valid give NaN."""

    noun = "scipy.stats distribution"

    def __init__(self, family: Any, /, *args: Any, **options: Any) -> None:
        if family.name not in _STANDARD:
            refuse(f"scipy.stats.{family.name} on the rows")
        args, options = tuple(map(to_array, args)), {name: to_array(value) for name, value in options.items()}
        self._family, (self._shapes, self._loc, self._scale) = family, family._parse_args(*args, **options)

    def imitates(self) -> type:
        return type(self._family(*[1] * self._family.numargs))

    def _standard(self, method: str, *points: Any) -> Any:
        if not holds_traced([points, self._shapes]):
            return getattr(self._family, method)(*points, *self._shapes)
        if method not in _STANDARD[self._family.name]:
            refuse(f"scipy.stats.{self._family.name}.{method} with these arguments")
        return _STANDARD[self._family.name][method](*points, *self._shapes)

    def _where_valid(self, result: Any) -> Any:
        valid = (self._scale > 0) & (self._loc == self._loc)
        for shape in self._shapes:
            valid = valid & (shape >= 0 if self._family.name == "poisson" else shape > 0)
        return result if not holds_traced(valid) and np.all(valid) else np.where(valid, result, np.nan)

    def _at(self, method: str, x: Any) -> Any:
        return self._where_valid(self._standard(method, (to_array(x) - self._loc) / self._scale).astype(np.float64))

    def mean(self) -> Any:
        return self._where_valid(self._standard("mean") * self._scale + self._loc)

    def var(self) -> Any:
        return self._where_valid(self._standard("var") * self._scale * self._scale)

    def std(self) -> Any:
        return np.sqrt(self.var())

    def cdf(self, x: Any) -> Any:
        return self._at("cdf", x)

    def sf(self, x: Any) -> Any:
        return self._at("sf", x)

    def pdf(self, x: Any) -> Any:
        return self._at("pdf", x) / self._scale

    def ppf(self, q: Any) -> Any:
        return self._where_valid(self._standard("ppf", to_array(q)) * self._scale + self._loc)

    def median(self) -> Any:
        return self.ppf(0.5)

    def interval(self, confidence: Any) -> tuple[Any, Any]:
        return self.ppf((1 - confidence) / 2), self.ppf((1 + confidence) / 2)


def _unfrozen(method: str, family: Any, point: Any, /, *args: Any, **options: Any) -> Any:
    """As in ``norm.cdf(x, loc, scale)``."""
    return getattr(Distribution(family, *args, **options), method)(point)


def _frozen(method: str, frozen: Any, point: Any, /) -> Any:
    """As in ``norm(0, 2).cdf(x)``."""
    return _unfrozen(method, frozen.dist, point, *frozen.args, **frozen.kwds)


def _freeze(name: str, /, *args: Any, **options: Any) -> Distribution:
    return Distribution(getattr(sys.modules["scipy.stats"], name), *args, **options)


for _name in _STANDARD:
    REPLACEMENTS[f"scipy.stats.{_name}"] = partial(_freeze, _name)
for _name in ("cdf", "sf", "pdf", "ppf"):
    replaces_method("scipy.stats.rv_continuous", _name)(partial(_unfrozen, _name))
    replaces_method("scipy.stats._distn_infrastructure.rv_frozen", _name)(partial(_frozen, _name))
replaces_method("scipy.stats._distn_infrastructure.rv_continuous_frozen", "pdf")(partial(_frozen, "pdf"))
replaces_method("scipy.stats._continuous_distns.norm_gen", "_cdf")(partial(_unfrozen, "cdf"))  # statsmodels' probit
