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
import random
import sys
import types
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from onnxctx.errors import UnsupportedError
from onnxctx.export import registry
from onnxctx.export.tracing.arrays import Fitted
from onnxctx.export.tracing.library import REPLACEMENTS, Stacker
from onnxctx.export.tracing.symbolic import Traced, holds_traced
from onnxctx.export.verification.oracle import stand_in

METHODS = (*registry.METHODS, "inverse_transform")
_LIBRARIES = sys.stdlib_module_names | {"numpy", "pandas", "polars", "scipy", "sklearn", "onnxctx", "pyarrow"}
_LIBRARIES |= {"lightgbm", "xgboost", "catboost", "joblib"}
_RANDOM_MODULES = ("numpy.random", "random", "_random", "secrets", "uuid")
_RANDOM_FUNCTIONS = {"urandom", "check_random_state", "shuffle", "resample", "rvs", "random", "random_array", "rand"}
_CLOCKS = {"time", "time_ns", "monotonic", "perf_counter", "localtime", "gmtime", "strftime", "now", "today", "utcnow"}
_PLAIN = (str, bytes, int, float, complex, type(None), np.generic, np.dtype, np.ufunc, enum.Enum, Traced, BaseException)
_LARGEST_SEARCHED = 1000  # items; a larger container is data, and is copied without looking inside

# (estimator, method, stand-in, class to look above or None) -> stand-in
Reach = Callable[[Any, str, Traced, type | None], Any]


def _package(item: Any) -> str:
    module = (
        item.__globals__.get("__name__") if isinstance(item, types.FunctionType) else getattr(item, "__module__", None)
    )
    return module.partition(".")[0] if isinstance(module, str) else "builtins"


def _is_users(item: Any) -> bool:
    return _package(item) not in _LIBRARIES


def _unrepeatable(what: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **options: Any) -> NoReturn:
        raise UnsupportedError(f"the code {what}, and a graph would freeze one result.")

    return refuse


_draw, _read_clock = _unrepeatable("draws random numbers"), _unrepeatable("reads the clock")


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
            "type": _Replaced(type, lambda item: self.view(item.imitates())),
            "print": lambda *args, **options: None,
            "super": self._super,
            "__import__": lambda *args, **options: self.view(__import__(*args, **options)),
        }
        self._replacements: dict[int, Callable[..., Any]] = {}
        self._modules_seen = 0

    def view(self, item: Any) -> Any:
        """What traced code sees in place of ``item``."""
        if isinstance(item, _Proxy | _Replaced) or isinstance(item, _PLAIN):
            return item
        if id(item) not in self._made:
            self._made[id(item)] = item, self._view(item)
        return self._made[id(item)][1]

    def proxy(self, estimator: Any) -> _Proxy:
        proxy = _Proxy(estimator, self)
        self._made[id(estimator)] = estimator, proxy
        return proxy

    def _view(self, item: Any) -> Any:
        kind, name = type(item), getattr(item, "__name__", "")
        if kind is np.ndarray:
            return item.copy().view(Fitted)
        if item is np.c_:
            return Stacker()
        if replacement := self._replacement(item):
            return _Replaced(item, replacement)
        if kind in (list, tuple, dict) and len(item) <= _LARGEST_SEARCHED:
            return (
                {key: self.view(value) for key, value in item.items()} if kind is dict else kind(map(self.view, item))
            )
        if kind is functools.partial:
            return functools.partial(self.view(item.func), *self.view(item.args), **self.view(item.keywords))
        if isinstance(item, types.ModuleType | np.random.RandomState | np.random.Generator | random.Random):
            return _Proxy(item, self)
        owner = getattr(item, "__self__", None) if inspect.isroutine(item) else None
        if owner is not None and not isinstance(owner, types.ModuleType) and isinstance(self.view(owner), _Proxy):
            return getattr(self.view(owner), name)
        if callable(item) and not _is_users(item):
            if str(getattr(item, "__module__", "")).startswith(_RANDOM_MODULES) or name in _RANDOM_FUNCTIONS:
                return _Replaced(item, _draw, always=True)
            if name in _CLOCKS and _package(item) == "time":
                return _read_clock
        if kind is types.FunctionType:
            return self.rebound(item) if _is_users(item) else item
        if isinstance(item, type):
            watched = _is_users(item) or any(hasattr(item, method) for method in (*METHODS, "now", "today"))
            return (
                _Proxy(item, self)
                if watched and not issubclass(item, BaseException | enum.Enum) and _package(item) != "numpy"
                else item
            )
        if hasattr(item, "__wrapped__") and _is_users(item.__wrapped__):  # functools.cache and its kind
            return self.view(item.__wrapped__)
        if _package(kind) in ("pandas", "builtins", "collections") and hasattr(item, "copy"):
            return item.copy()
        if _is_users(kind) or any(hasattr(kind, method) for method in (*METHODS, "rvs")):
            return item if isinstance(item, tuple | np.ndarray) else _Proxy(item, self)
        return (
            self.view(dict(item))
            if kind.__name__ == "Bunch"
            else copy.copy(item)
            if kind is types.SimpleNamespace
            else item
        )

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
        return _Above(real(args[0]), args[1]) if isinstance(args[1], _Proxy) else super(real(args[0]), args[1])

    def method(self, proxy: _Proxy, name: str, above: type | None = None) -> Any:
        """The attribute that the object's class gives it, with users' code rebound; or None for a library's."""
        target = real(proxy)
        bases = (target if isinstance(target, type) else type(target)).__mro__
        found = next(
            (vars(base)[name] for base in bases[bases.index(above) + 1 if above else 0 :] if name in vars(base)), None
        )
        found = getattr(found, "fn", found)  # scikit-learn's available_if
        while isinstance(found, types.FunctionType) and not _is_users(found) and hasattr(found, "__wrapped__"):
            found = found.__wrapped__  # its set_output wrapper, whose work the convention does
        function = next((getattr(found, slot) for slot in ("fget", "func", "__func__") if hasattr(found, slot)), found)
        if not isinstance(function, types.FunctionType) or not (_is_users(function) or name in METHODS):
            return None
        twin = self.view(function) if _is_users(function) else self.rebound(function)
        if isinstance(found, staticmethod) or (isinstance(target, type) and found is function):
            return twin
        if isinstance(found, classmethod):
            return functools.partial(twin, self.view(bases[0]))
        return functools.partial(twin, proxy) if found is function else _Computed(twin, proxy)


class _Computed:
    """A property's value, which may itself be None."""

    def __init__(self, getter: Callable[..., Any], proxy: _Proxy) -> None:
        self.value = getter(proxy)


class _Globals(dict[str, Any]):
    def __init__(self, originals: dict[str, Any], rebinder: Rebinder) -> None:
        super().__init__(
            {key: originals[key] for key in ("__name__", "__package__", "__spec__", "__file__") if key in originals}
        )
        self._originals, self._rebinder = originals, rebinder

    def __missing__(self, name: str) -> Any:
        return self._rebinder.view(self._originals[name])


class _Replaced:
    """A library's function or class, with another meaning when it is given stand-ins."""

    def __init__(self, original: Any, replacement: Callable[..., Any], always: bool = False) -> None:
        self._target, self._replacement, self._always = original, replacement, always

    def __call__(self, *args: Any, **options: Any) -> Any:
        if self._always or holds_traced([args, options]):
            return self._replacement(*args, **options)
        if self._target is type and len(args) == 1:
            return type(real(args[0]))
        result = self._target(*real(args), **options)
        return result.view(Fitted) if type(result) is np.ndarray else result

    def __getattr__(self, name: str) -> Any:
        return getattr(self._target, name)

    def __or__(self, other: Any) -> Any:
        return self._target | real(other)

    __ror__ = __or__


class _Proxy:
    """A module, a class or an object, whose attributes are seen through the rebinder and set only on the proxy."""

    def __init__(self, target: Any, rebinder: Rebinder) -> None:
        self._target_, self._rebinder_ = target, rebinder

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._target_) if not isinstance(self._target_, type | types.ModuleType) else _Proxy

    def __getattr__(self, name: str) -> Any:
        target, rebinder = self._target_, self._rebinder_
        value = self._special(name)
        own = not isinstance(target, type) and name in getattr(target, "__dict__", ())
        if value is None and not own and not isinstance(target, types.ModuleType):
            value = rebinder.method(self, name)
        if isinstance(value, _Computed):
            return value.value
        if value is None:
            value = getattr(target, name)
            bound = (
                inspect.isroutine(value)
                and getattr(value, "__self__", None) is target
                and not isinstance(target, types.ModuleType)
            )
            value = _on_a_copy(target, name, rebinder) if bound else rebinder.view(value)
        return value

    def _special(self, name: str) -> Any:
        target = self._target_
        if isinstance(target, np.random.RandomState | np.random.Generator | random.Random) or (
            name == "rvs" and hasattr(target, name)
        ):
            return _draw
        if name in ("now", "today", "utcnow") and isinstance(target, type) and not _is_users(target):
            return _read_clock
        if name not in METHODS or isinstance(target, types.ModuleType) or not hasattr(target, name):
            return None
        if isinstance(target, type):  # Parent.transform(self, X)
            return lambda proxy, *args, **options: _answer(proxy, name, target, True, *args, **options)
        return functools.partial(_answer, self, name, None, False)

    def __call__(self, *args: Any, **options: Any) -> Any:
        target, rebinder = self._target_, self._rebinder_
        if not isinstance(target, type):
            return self.__getattr__("__call__")(*args, **options)
        if args and isinstance(args[0], str) and args[0] in ("now", "today") and hasattr(target, "now"):
            _read_clock()
        if (
            _is_users(target)
            and target.__new__ is object.__new__
            and isinstance(vars(target).get("__init__"), types.FunctionType)
            and not hasattr(target, "fit")
        ):
            made = rebinder.view(object.__new__(target))
            rebinder.method(made, "__init__")(*args, **options)
            return made
        return rebinder.view(target(*real(args), **{key: real(value) for key, value in options.items()}))

    def __getitem__(self, key: Any) -> Any:
        return self.__getattr__("__getitem__")(key)

    def __iter__(self) -> Any:
        return map(self._rebinder_.view, self._target_)

    def __len__(self) -> int:
        return len(self._target_)

    def __bool__(self) -> bool:
        return bool(self._target_)

    def __eq__(self, other: object) -> bool:
        return bool(self._target_ == real(other))

    def __hash__(self) -> int:
        return hash(self._target_)


class _Above:
    """What ``super()`` gives."""

    def __init__(self, cls: type, proxy: _Proxy) -> None:
        self._cls, self._proxy = cls, proxy

    def __getattribute__(self, name: str) -> Any:
        cls, proxy = (object.__getattribute__(self, slot) for slot in ("_cls", "_proxy"))
        if name in METHODS:
            return functools.partial(_answer, proxy, name, cls, False)
        found = proxy._rebinder_.method(proxy, name, cls)
        return (
            found.value if isinstance(found, _Computed) else found or getattr(super(cls, stand_in(real(proxy))), name)
        )


def _answer(proxy: _Proxy, name: str, above: type | None, inclusive: bool, *args: Any, **options: Any) -> Any:
    """An estimator's method, called from traced code: through its exporter if it has one."""
    rebinder, target = proxy._rebinder_, real(proxy)
    if inclusive and above is not None:
        position = type(target).__mro__.index(above)
        above = type(target).__mro__[position - 1] if position else None
    if not holds_traced([args, options]):
        owner = stand_in(target)
        return rebinder.view(getattr(super(above, owner) if above else owner, name)(*args, **options))
    given = [item for item in (*args, *options.values()) if item is not None]
    changed = vars(proxy).keys() - {"_target_", "_rebinder_"}
    answer = rebinder.reach(target, name, given[0], above) if len(given) == 1 and (above or not changed) else None
    if answer is not None:
        return answer
    return rebinder.method(proxy, name, above)(*args, **options)


def _on_a_copy(target: Any, name: str, rebinder: Rebinder) -> Callable[..., Any]:
    """A library's method, which may fit or otherwise change its object."""

    def run(*args: Any, **options: Any) -> Any:
        if holds_traced([args, options]):
            raise UnsupportedError(f"{type(target).__name__}.{name} is outside the traced subset.")
        result = getattr(target if isinstance(target, type) or name == "__getitem__" else stand_in(target), name)(
            *args, **options
        )
        return rebinder.view(result)

    return run


def real(item: Any) -> Any:
    if type(item) is tuple:
        return tuple(map(real, item))
    return item._target_ if type(item) is _Proxy else item._target if type(item) is _Replaced else item


def _isinstance(item: Any, classes: Any) -> bool:
    return (
        issubclass(item.imitates(), real(classes))
        if isinstance(item, Traced)
        else isinstance(real(item), real(classes))
    )


def _len(item: Any) -> Any:
    return item.shape[0] if isinstance(item, Traced) else len(item)
