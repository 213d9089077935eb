"""Copies of users' functions and objects that see tracing's stand-ins for the libraries they call.

A function's code is run with globals, builtins and closure cells of its own, so nothing shared is patched, and
nothing that the code assigns reaches the real estimator.
"""

from __future__ import annotations

import builtins
import contextlib
import copy
import enum
import functools
import inspect
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from onnxctx.tracing.arrays import Fitted
from onnxctx.tracing.library import REPLACEMENTS, Stacker
from onnxctx.tracing.proxies import (
    GENERATORS,
    METHODS,
    Above,
    Computed,
    Proxy,
    Replaced,
    draw,
    is_users,
    package,
    read_clock,
    real,
)
from onnxctx.tracing.symbolic import Traced

_RANDOM_MODULES = ("numpy.random", "random", "_random", "secrets", "uuid")
_RANDOM_FUNCTIONS = {"urandom", "check_random_state", "shuffle", "resample", "rvs", "random", "random_array", "rand"}
_CLOCKS = {"time", "time_ns", "monotonic", "perf_counter", "localtime", "gmtime", "strftime", "now", "today", "utcnow"}
_PLAIN = (str, bytes, int, float, complex, type(None), np.generic, np.dtype, np.ufunc, enum.Enum, BaseException)
_PLAIN_OR_OURS = (*_PLAIN, Traced, Proxy, Replaced)
_LARGEST_SEARCHED = 1000  # items; a larger container is data, and is copied without looking inside

# (estimator, method, stand-in, class to look above or None) -> stand-in
Reach = Callable[[Any, str, Traced, type | None], Any]


class Rebinder:
    """Makes the copies for one traced call."""

    def __init__(self, reach: Reach) -> None:
        self.reach = reach
        self.codes: set[types.CodeType] = set()
        self._made: dict[int, tuple[Any, Any]] = {}
        self._globals: dict[int, _Globals] = {}
        self._builtins = vars(builtins) | {
            "len": _len,
            "isinstance": _isinstance,
            "issubclass": lambda cls, classes: issubclass(real(cls), real(classes)),
            "type": Replaced(type, lambda item: self.view(item.imitates())),
            "print": lambda *args, **options: None,
            "super": self._super,
            "__import__": lambda *args, **options: self.view(__import__(*args, **options)),
        }
        self._replacements: dict[int, Callable[..., Any]] = {}
        self._modules_seen = 0

    def view(self, item: Any) -> Any:
        """What traced code sees in place of ``item``."""
        if isinstance(item, _PLAIN_OR_OURS):
            return item
        if id(item) not in self._made:
            self._made[id(item)] = item, self._view(item)
        return self._made[id(item)][1]

    def proxy(self, estimator: Any) -> Proxy:
        proxy = Proxy(estimator, self)
        self._made[id(estimator)] = estimator, proxy
        return proxy

    def _view(self, item: Any) -> Any:
        kind, name = type(item), getattr(item, "__name__", "")
        if kind is np.ndarray:
            return item.copy().view(Fitted)
        if item is np.c_:
            return Stacker()
        if replacement := self._replacement(item):
            return Replaced(item, replacement)
        if kind in (list, tuple, dict) and len(item) <= _LARGEST_SEARCHED:
            if kind is dict:
                return {key: self.view(value) for key, value in item.items()}
            return kind(map(self.view, item))
        if kind is functools.partial:
            return functools.partial(self.view(item.func), *self.view(item.args), **self.view(item.keywords))
        if isinstance(item, (types.ModuleType, *GENERATORS)):
            return Proxy(item, self)
        owner = getattr(item, "__self__", None) if inspect.isroutine(item) else None
        if owner is not None and not isinstance(owner, types.ModuleType) and isinstance(self.view(owner), Proxy):
            return getattr(self.view(owner), name)
        if callable(item) and not is_users(item):
            if str(getattr(item, "__module__", "")).startswith(_RANDOM_MODULES) or name in _RANDOM_FUNCTIONS:
                return Replaced(item, draw, always=True)
            if name in _CLOCKS and package(item) == "time":
                return read_clock
        if kind is types.FunctionType:
            return self.rebound(item) if is_users(item) else item
        if isinstance(item, type):
            watched = is_users(item) or any(hasattr(item, method) for method in (*METHODS, "now", "today"))
            exempt = issubclass(item, BaseException | enum.Enum) or package(item) == "numpy"
            return Proxy(item, self) if watched and not exempt else item
        if hasattr(item, "__wrapped__") and is_users(item.__wrapped__):  # functools.cache and its kind
            return self.view(item.__wrapped__)
        if package(kind) in ("pandas", "builtins", "collections") and hasattr(item, "copy"):
            return item.copy()
        if is_users(kind) or any(hasattr(kind, method) for method in (*METHODS, "rvs")):
            return item if isinstance(item, tuple | np.ndarray) else Proxy(item, self)
        if kind.__name__ == "Bunch":
            return kind(**self.view(dict(item)))
        return copy.copy(item) if kind is types.SimpleNamespace else item

    def _replacement(self, item: Any) -> Callable[..., Any] | None:
        if self._modules_seen != len(sys.modules):  # the code may import more as it runs
            self._modules_seen = len(sys.modules)
            for path, replacement in REPLACEMENTS.items():
                module, _, name = path.rpartition(".")
                if module in sys.modules and hasattr(sys.modules[module], name):
                    self._replacements[id(getattr(sys.modules[module], name))] = replacement
        return self._replacements.get(id(item))

    def rebound(self, function: Any) -> Any:
        """The function's own code, with its names looked up through this rebinder."""
        scope = self._globals.setdefault(id(function.__globals__), _Globals(function.__globals__, self))
        scope["__builtins__"] = self._builtins
        cells = tuple(types.CellType() for _ in function.__closure__ or ())
        twin = types.FunctionType(function.__code__, scope, function.__name__, None, cells)
        self._made[id(function)] = function, twin  # before its cells, which may hold the function itself
        self._note(function.__code__)
        twin.__defaults__, twin.__kwdefaults__ = self.view(function.__defaults__), self.view(function.__kwdefaults__)
        for cell, original in zip(cells, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # an empty cell
                cell.cell_contents = self.view(original.cell_contents)
        return twin

    def _note(self, code: types.CodeType) -> None:
        self.codes.add(code)
        for inner in code.co_consts:
            if isinstance(inner, types.CodeType):
                self._note(inner)

    def _super(self, *args: Any) -> Any:
        if not args:
            caller = sys._getframe(1)
            args = caller.f_locals["__class__"], caller.f_locals[caller.f_code.co_varnames[0]]
        return Above(real(args[0]), args[1]) if isinstance(args[1], Proxy) else super(real(args[0]), args[1])

    def method(self, proxy: Proxy, name: str, above: type | None = None) -> Any:
        """The attribute that the object's class gives it, with users' code rebound; or None for a library's."""
        target = real(proxy)
        bases = (target if isinstance(target, type) else type(target)).__mro__
        searched = bases[bases.index(above) + 1 :] if above else bases
        found = next((vars(base)[name] for base in searched if name in vars(base)), None)
        found = getattr(found, "fn", found)  # scikit-learn's available_if
        while isinstance(found, types.FunctionType) and not is_users(found) and hasattr(found, "__wrapped__"):
            found = found.__wrapped__  # its set_output wrapper, whose work the convention does
        function = next((getattr(found, slot) for slot in ("fget", "func", "__func__") if hasattr(found, slot)), found)
        if not isinstance(function, types.FunctionType) or not (is_users(function) or name in METHODS):
            return None
        twin = self.view(function) if is_users(function) else self.rebound(function)
        if isinstance(found, staticmethod) or (isinstance(target, type) and found is function):
            return twin
        if isinstance(found, classmethod):
            return functools.partial(twin, self.view(bases[0]))
        return functools.partial(twin, proxy) if found is function else Computed(twin, proxy)


class _Globals(dict[str, Any]):
    def __init__(self, originals: dict[str, Any], rebinder: Rebinder) -> None:
        super().__init__(
            {key: originals[key] for key in ("__name__", "__package__", "__spec__", "__file__") if key in originals}
        )
        self._originals, self._rebinder = originals, rebinder

    def __missing__(self, name: str) -> Any:
        return self._rebinder.view(self._originals[name])


def _isinstance(item: Any, classes: Any) -> bool:
    if isinstance(item, Traced):
        return issubclass(item.imitates(), real(classes))
    return isinstance(real(item), real(classes))


def _len(item: Any) -> Any:
    return item.shape[0] if isinstance(item, Traced) else len(item)
