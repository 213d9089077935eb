"""Decides what runs when traced code calls something.

Users' functions run as rewritten copies, and so do those of libraries that the tracer knows nothing about. A function
of a known library runs as it is on real values. Given a stand-in, it runs only if it has a replacement, or is known
to reach its arguments through protocols that the stand-ins follow.
"""

from __future__ import annotations

import builtins
import inspect
import logging
import sys
import types
import warnings
from collections import deque
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any, Protocol

import numpy as np

from onnxctx.export import registry
from onnxctx.tracing.engine import paths
from onnxctx.tracing.engine.clock import require_repeatable
from onnxctx.tracing.engine.loops import append, drained, gathered, loops_over_a_stand_in
from onnxctx.tracing.engine.replacements import method_replacement_of, replacement_of
from onnxctx.tracing.engine.symbolic import Message, Traced, holds_traced, refuse, traced_in

_LIBRARIES = sys.stdlib_module_names | {"numpy", "pandas", "polars", "scipy", "sklearn", "onnxctx", "pyarrow"}
_LIBRARIES |= {"joblib", "dateutil", "pytz", "narwhals"}
# These look at the frame of their caller, so nothing may come between.
_NEED_THEIR_CALLER = {id(getattr(builtins, name)) for name in ("locals", "globals", "super", "__build_class__")}
_BY_PROTOCOL = {"abs", "divmod", "pow", "round", "sum", "any", "all", "sorted", "reversed", "tuple", "dict", "set"}
_BY_PROTOCOL |= {"iter", "next", "slice", "range", "filter", "hash", "frozenset", "callable"}
_MODULES_BY_PROTOCOL = {"_operator", "operator", "functools", "_functools", "copy", "collections", "typing", "types"}
_MODULES_BY_PROTOCOL |= {"itertools", "_bisect"}
_NOT_BY_PROTOCOL = ("is_", "is_not", "attrgetter", "methodcaller")
_FORMATTING = ("str", "repr", "format", "join", "__mod__")
CONTAINERS = (list, dict, set, deque)
_CHANGING = {"append", "appendleft", "extend", "insert", "add", "update", "setdefault", "pop", "popleft", "popitem"}
_CHANGING |= {"remove", "discard", "clear", "sort", "reverse", "fill", "put", "__setitem__", "__delitem__"}
_ABOUT_THE_COLUMNS = ("enable_categorical", "cat_features", "nthread", "thread_count")
_REFITTING = ("fit", "partial_fit", "set_")
# What these return may have existed before the call.
_FETCHING = {"get", "setdefault", "pop", "popleft", "getattr", "next", "min", "max", "getitem", "asarray", "vars"}


class WorkspaceProtocol(Protocol):
    """What the hooks need of the traced call that is running."""

    def twin(self, function: Any) -> Any: ...
    def real(self, item: Any) -> Any: ...
    def attribute(self, owner: Any, name: str) -> Any: ...
    def set_attribute(self, owner: Any, name: str, value: Any) -> None: ...
    def writing(self, item: Any) -> None: ...
    def caught(self, error: BaseException) -> None: ...


WORKSPACE: ContextVar[WorkspaceProtocol] = ContextVar("workspace")


def package(item: Any) -> str:
    """The top-level package that defines a function or a class."""
    is_function = isinstance(item, types.FunctionType)
    module = item.__globals__.get("__name__", "__main__") if is_function else getattr(item, "__module__", None)
    return module.partition(".")[0] if isinstance(module, str) else "builtins"


def is_users(item: Any) -> bool:
    """The class of a compiled function is in a module of Cython's own."""
    name = package(item)
    return name not in _LIBRARIES and not name.startswith("_cython") and not registry.is_compiled(name)


def writing(item: Any) -> Any:
    """Note that the code is about to change an object. Code that handles one row may change only its own."""
    for tree in paths.outwards():
        tree.written_at = tree.at
        if id(item) in tree.created:
            break
        if tree.by_row:
            paths.refuse_shared_write()
    WORKSPACE.get().writing(item)
    return item


def without_wrappers(function: Any) -> Any:
    """The function inside a cache, or inside scikit-learn's decorators, whose work the exporters do."""
    function = getattr(function, "fn", function) if package(type(function)) == "sklearn" else function
    while hasattr(function, "__wrapped__") and (package(function) == "sklearn" or hasattr(function, "cache_info")):
        function = function.__wrapped__
    return function


def callee(function: Any) -> Any:
    """What to call in place of a function that traced code calls, or hands to a stand-in."""
    if isinstance(function, Traced) or not callable(function) or id(function) in _NEED_THEIR_CALLER:
        return function
    kind = type(function)
    if kind is partial:
        ours = package(function.func) == "onnxctx"
        return function if ours else partial(callee(function.func), *function.args, **function.keywords)
    inner = function.__func__ if kind is types.MethodType else function
    if package(inner if isinstance(inner, types.FunctionType) else kind) == "onnxctx":
        return function if getattr(function, "needs_its_caller", False) else partial(_call_ours, function)
    if isinstance(function, type) and not is_users(function) and registry.is_container(function):
        return partial(_contained, function)
    if package(kind) == "numba" and hasattr(function, "py_func"):  # the code that numba has compiled
        return callee(function.py_func)
    if is_users(kind) and not isinstance(function, type):
        return callee(function.__call__)
    if kind is types.FunctionType and package(function) == "functools" and hasattr(function, "dispatch"):
        return partial(_dispatched, function)
    # pl.col has every attribute, and np.vectorize has those of the function that it wraps.
    if (hasattr(kind, "__getattr__") and not isinstance(function, type)) or method_replacement_of(kind, "__call__"):
        return partial(_call_theirs, function.__call__)
    inner = without_wrappers(inner)
    if isinstance(inner, types.FunctionType) and is_users(inner) and not _has_substitute(function):
        twin = WORKSPACE.get().twin(inner)
        return types.MethodType(twin, function.__self__) if kind is types.MethodType else twin
    if isinstance(function, type) and is_users(function) and not issubclass(function, BaseException | tuple):
        return partial(_constructed, function)
    return partial(_call_theirs, function)


def _contained(cls: Any, /, *args: Any, **options: Any) -> Any:
    """A library's own input class, such as ``DMatrix``. Its exporters take the rows as they are."""
    if not holds_traced([args, options]):
        return cls(*args, **options)
    rows, *others = *args, *(value for name, value in options.items() if name not in _ABOUT_THE_COLUMNS)
    return gathered(rows) if not others else refuse(f"{cls.__name__} with more than the rows")


def _has_substitute(function: Any) -> bool:
    registry.load_packages({package(function)})
    return replacement_of(function) is not None


def _dispatched(function: Any, first: Any, /, *args: Any, **options: Any) -> Any:
    """Call a function that ``functools.singledispatch`` has made."""
    first = gathered(first)
    cls = first.imitates() if isinstance(first, Traced) else type(first)
    return callee(function.dispatch(cls))(first, *args, **options)


def _constructed(cls: Any, /, *args: Any, **options: Any) -> Any:
    if cls.__new__ is not object.__new__ or type(cls).__call__ is not type.__call__:
        return _call_theirs(cls, *args, **options)
    made = paths.created(object.__new__(cls))
    callee(made.__init__)(*args, **options)
    return made


def _call_ours(function: Any, /, *args: Any, **options: Any) -> Any:
    """Call a stand-in's method. An argument that it lacks is a refusal, not the TypeError that the code might catch."""
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    if isinstance(owner, Traced) and owner.mutable and (options.get("inplace") or name in ("pop", "insert")):
        writing(owner)
    args, options = _prepared(args, options, drain=True)
    result = _with_known_arguments(function, name.lstrip("_"), args, options)
    return result if result is owner else paths.created(result)


def _with_known_arguments(function: Any, name: str, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    try:
        return function(*args, **options)
    except TypeError:
        signature = inspect.signature(function)
        try:
            signature.bind(*args, **options)
        except TypeError:
            unknown = ", ".join(f"{key}=" for key in options if key not in signature.parameters) or "these arguments"
            refuse(f"`{name}` with {unknown}")
        raise


def _prepared(args: tuple[Any, ...], options: dict[str, Any], *, drain: bool) -> tuple[tuple[Any, ...], dict[str, Any]]:
    def prepare(item: Any) -> Any:
        if type(item) in (list, tuple) and holds_traced(item) and any(gathered(part) is not part for part in item):
            return type(item)(map(gathered, item))
        return gathered(drained(item) if drain and isinstance(item, types.GeneratorType) else item)

    return tuple(map(prepare, args)), {key: prepare(value) for key, value in options.items()}


def _call_theirs(function: Any, /, *args: Any, **options: Any) -> Any:
    name, owner = getattr(function, "__name__", type(function).__name__), getattr(function, "__self__", None)
    owner = None if isinstance(owner, types.ModuleType) else owner
    if function is print or function is warnings.warn or _is_logging(function, owner, name):
        return None
    if function is eval or function is exec:
        refuse(f"Python's {name}")
    require_repeatable(function, args, options)
    if type(owner) is list and name == "append" and append(owner, *args):
        return None
    changes = name in _CHANGING and isinstance(owner, (*CONTAINERS, np.ndarray))
    if changes or options.get("inplace") is True or (name.startswith(_REFITTING) and hasattr(owner, "fit")):
        writing(owner)
    unbound = getattr(function, "__objclass__", None)  # as in str.lower(text)
    if unbound and args and isinstance(args[0], Traced) and args[0]._is_instance(unbound):
        return callee(args[0]._attribute(name))(*args[1:], **options)
    if package(function) == "sklearn" and (base := sys.modules.get("sklearn.base")):
        registry.find_convention(base.BaseEstimator)  # which loads the adapter, and so its replacements
    replacement = replacement_of(function)
    if owner is not None and (method := method_replacement_of(owner if isinstance(owner, type) else type(owner), name)):
        replacement = partial(method, owner)
    elif method := method_replacement_of(type(function), "__call__"):
        replacement = partial(method, function)
    # any and all stop early, so they take a whole generator only if that loops over a stand-in.
    stops_early = (function is any or function is all) and not any(map(loops_over_a_stand_in, args))
    args, options = _prepared(args, options, drain=replacement is not None and not stops_early)
    if getattr(replacement, "always", False) or holds_traced([args, options]):
        formats = name in _FORMATTING and (isinstance(owner, str) or package(function) == "builtins")
        if formats and any(isinstance(item, Message) for item in _described(name, args, options)):
            return Message()
        if replacement is not None:
            result = _with_known_arguments(replacement, name, args, options)
            return result if name in _FETCHING or any(result is item for item in args) else paths.created(result)
        if not _follows_protocols(function, owner, name):
            return _inside_a_library(function, owner, name)(*args, **options)
    if not isinstance(owner, CONTAINERS) and not isinstance(function, type):
        args, options = tuple(map(_callback, args)), {key: _callback(value) for key, value in options.items()}
    result = function(*args, **options)
    return result if name in _FETCHING else paths.created(result)


def _described(name: str, args: tuple[Any, ...], options: dict[str, Any]) -> list[Any]:
    """The stand-ins that are being formatted, with a Message for each that is not one row's value."""
    joins_one_rows_texts = (
        name == "join" and isinstance(args[0], Traced) and (args[0].is_scalar or hasattr(type(args[0]), "_fields"))
    )
    return [] if joins_one_rows_texts else [v if v.is_scalar else Message() for v in traced_in([args, options])]


def _callback(item: Any) -> Any:
    """A user's function that a library is about to call must be traced too, since it may hold stand-ins."""
    return callee(item) if isinstance(item, types.FunctionType) and is_users(item) else item


def _inside_a_library(function: Any, owner: Any, name: str) -> Callable[..., Any]:
    """scikit-learn's helpers are plain numpy and pandas code, which can be traced like the user's own."""
    inner = without_wrappers(getattr(function, "__func__", function))
    # The array API code that scikit-learn bundles gets an argument from its wrappers, so it cannot run without them.
    is_its_own = package(inner) == "sklearn" and not getattr(inner, "__module__", "").startswith("sklearn.externals.")
    if isinstance(inner, types.FunctionType) and is_its_own and not name.startswith(_REFITTING):
        twin: Callable[..., Any] = WORKSPACE.get().twin(inner)
        return twin if owner is None else partial(twin, owner)
    source = (owner if isinstance(owner, type) else type(owner)).__name__ if owner is not None else package(function)
    advice = "Fit in `fit`, and only apply what was learned here." if name.startswith(_REFITTING) else ""
    refuse(f"calling {name if source == 'builtins' else f'{source}.{name}'} with the rows", advice)


def _is_logging(function: Any, owner: Any, name: str) -> bool:
    is_logger = isinstance(owner, logging.Logger | logging.LoggerAdapter) or package(function) == "logging"
    return is_logger and name in ("debug", "info", "warning", "error", "exception", "critical", "log")


def _follows_protocols(function: Any, owner: Any, name: str) -> bool:
    if isinstance(function, np.ufunc | type(np.sum)) or isinstance(owner, (np.ufunc, tuple, *CONTAINERS)):
        return True
    if isinstance(function, type) and issubclass(function, BaseException | tuple):
        return True
    if owner is None and package(function) == "builtins":
        return name in _BY_PROTOCOL
    known = package(function) in _MODULES_BY_PROTOCOL and type(function).__name__ not in _NOT_BY_PROTOCOL
    return owner is None and known and name not in _NOT_BY_PROTOCOL
