"""What traced code holds in place of modules, classes and objects, so that it cannot change the real ones."""

from __future__ import annotations

import functools
import inspect
import random
import sys
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from onnxctx.errors import UnsupportedError
from onnxctx.export import registry
from onnxctx.export.oracle import private_copy
from onnxctx.tracing.arrays import Fitted
from onnxctx.tracing.symbolic import holds_traced

if TYPE_CHECKING:
    from onnxctx.tracing.rebinding import Rebinder

METHODS = (*registry.METHODS, "inverse_transform")
_LIBRARIES = sys.stdlib_module_names | {"numpy", "pandas", "polars", "scipy", "sklearn", "onnxctx", "pyarrow"}
_LIBRARIES |= {"lightgbm", "xgboost", "catboost", "joblib"}
GENERATORS = (np.random.RandomState, np.random.Generator, random.Random)


def package(item: Any) -> str:
    module = (
        item.__globals__.get("__name__") if isinstance(item, types.FunctionType) else getattr(item, "__module__", None)
    )
    return module.partition(".")[0] if isinstance(module, str) else "builtins"


def is_users(item: Any) -> bool:
    return package(item) not in _LIBRARIES


def _unrepeatable(what: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **options: Any) -> NoReturn:
        raise UnsupportedError(f"the code {what}, and a graph would freeze one result.")

    return refuse


draw, read_clock = _unrepeatable("draws random numbers"), _unrepeatable("reads the clock")


class Computed:
    """A property's value, which may itself be None."""

    def __init__(self, getter: Callable[..., Any], proxy: Proxy) -> None:
        self.value = getter(proxy)


class Replaced:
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


class Proxy:
    """A module, a class or an object, whose attributes are seen through the rebinder and set only on the proxy."""

    def __init__(self, target: Any, rebinder: Rebinder) -> None:
        self._target_, self._rebinder_ = target, rebinder

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._target_) if not isinstance(self._target_, type | types.ModuleType) else Proxy

    def __getattr__(self, name: str) -> Any:
        target, rebinder = self._target_, self._rebinder_
        value = self._special(name)
        own = not isinstance(target, type) and name in getattr(target, "__dict__", ())
        if value is None and not own and not isinstance(target, types.ModuleType):
            value = rebinder.method(self, name)
        if isinstance(value, Computed):
            return value.value
        if value is None:
            value = getattr(target, name)
            bound = inspect.isroutine(value) and getattr(value, "__self__", None) is target
            method = bound and not isinstance(target, types.ModuleType)
            value = _on_a_copy(target, name, rebinder) if method else rebinder.view(value)
        return value

    def _special(self, name: str) -> Any:
        target = self._target_
        if isinstance(target, GENERATORS) or (name == "rvs" and hasattr(target, name)):
            return draw
        if name in ("now", "today", "utcnow") and isinstance(target, type) and not is_users(target):
            return read_clock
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
            read_clock()
        plain = "__init__" in vars(target) and not any("__new__" in vars(base) for base in target.__mro__[:-1])
        if plain and is_users(target) and not hasattr(target, "fit"):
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


class Above:
    """What ``super()`` gives."""

    def __init__(self, cls: type, proxy: Proxy) -> None:
        self._cls, self._proxy = cls, proxy

    def __getattribute__(self, name: str) -> Any:
        cls, proxy = (object.__getattribute__(self, slot) for slot in ("_cls", "_proxy"))
        if name in METHODS:
            return functools.partial(_answer, proxy, name, cls, False)
        found = proxy._rebinder_.method(proxy, name, cls)
        if isinstance(found, Computed):
            return found.value
        return found or getattr(super(cls, private_copy(real(proxy))), name)


def _answer(proxy: Proxy, name: str, above: type | None, inclusive: bool, *args: Any, **options: Any) -> Any:
    """An estimator's method, called from traced code: through its exporter if it has one."""
    rebinder, target = proxy._rebinder_, real(proxy)
    if inclusive and above is not None:
        position = type(target).__mro__.index(above)
        above = type(target).__mro__[position - 1] if position else None
    if not holds_traced([args, options]):
        owner = private_copy(target)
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
        owner = target if isinstance(target, type) or name == "__getitem__" else private_copy(target)
        return rebinder.view(getattr(owner, name)(*args, **options))

    return run


def real(item: Any) -> Any:
    if type(item) is tuple:
        return tuple(map(real, item))
    return item._target_ if type(item) is Proxy else item._target if type(item) is Replaced else item
