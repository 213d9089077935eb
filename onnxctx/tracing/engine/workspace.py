"""One traced call's own copies of users' functions and objects.

A function's code is run with globals and closure cells of its own, and an estimator is copied before the code sees it.
So nothing shared is patched, and nothing that the code assigns reaches the real objects.
"""

from __future__ import annotations

import contextlib
import copy
import enum
import functools
import inspect
import types
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any

import numpy as np

from onnxctx.errors import UnsupportedError
from onnxctx.export import registry
from onnxctx.export.oracle import keeps_state_in_dict
from onnxctx.tracing.engine import paths
from onnxctx.tracing.engine.bytecode import is_rewritten
from onnxctx.tracing.engine.calling import CONTAINERS, callee, is_users, package, without_wrappers
from onnxctx.tracing.engine.exceptions import is_genuine
from onnxctx.tracing.engine.hooks import rewritten
from onnxctx.tracing.engine.symbolic import Opaque, Traced, holds_traced

# The methods that reach an estimator's exporter when traced code calls them.
ANSWERS = (*registry.METHODS, "inverse_transform")
_NAMESPACES = (type, types.ModuleType, types.FunctionType)
_UNCHANGING = (str, bytes, int, float, complex, type(None), np.generic, np.dtype, enum.Enum, BaseException, Traced)
_LARGEST_SEARCHED = 1000  # items; a larger container is data, and is copied without looking inside
_ABSENT: Any = object()
_COMPUTE_IN_FIT = "Compute that value in fit."

# (estimator, method, rows, class to look above or None, other arguments) -> stand-in, or None if the method must be run
Reach = Callable[[Any, str, Any, type | None, dict[str, Any]], Any]


class Earlier(Opaque):
    """What an earlier call has stored. It may be counted up and stored again, but must not reach the answer."""

    def __init__(self, name: Any) -> None:
        super().__init__(f"`{name}` as an earlier call left it")
        self._problem = f"the code reads {self.noun}, and a model keeps no state between calls. {_COMPUTE_IN_FIT}"

    def _operate(self, name: str, other: Any, reflected: bool) -> Any:
        return self

    __array__ = Opaque._refuse


class Workspace:
    """Makes the copies for one traced call, and notes what the code changes in them."""

    def __init__(self, reach: Reach) -> None:
        self.reach = reach
        self.swallowed: list[BaseException] = []  # errors that only a stand-in causes, which the code has caught
        self._copies: dict[int, tuple[Any, Any]] = {}  # by the original's id: the original, and its copy
        self._originals: dict[int, Any] = {}  # by the copy's id
        self._twins: dict[int, tuple[Any, Any]] = {}
        self._globals: dict[int, _Globals] = {}
        # Attributes that the code has set on modules, classes and objects that cannot be copied, by the owner's id.
        self._overlays: dict[int, tuple[Any, dict[str, Any]]] = {}
        self._written: dict[int, Any] = {}

    # Copies

    def view(self, item: Any, share_arrays: bool = False) -> Any:
        """What traced code sees in place of an object that exists outside it."""
        if isinstance(item, (*_UNCHANGING, *_NAMESPACES)) or id(item) in self._originals:
            return item
        if id(item) not in self._copies:
            self._note(item, self._copied(item, share_arrays))
        return self._copies[id(item)][1]

    def _note(self, item: Any, copied: Any) -> Any:
        self._copies[id(item)], self._originals[id(copied)] = (item, copied), item
        return copied

    def real(self, item: Any) -> Any:
        return self._originals.get(id(item), item)

    def _copied(self, item: Any, share_arrays: bool) -> Any:
        kind, view = type(item), functools.partial(self.view, share_arrays=share_arrays)
        if isinstance(item, np.ndarray):
            return item if share_arrays else item.copy(order="K")
        if isinstance(item, CONTAINERS):
            copied = self._note(item, copy.copy(item))
            if len(item) <= _LARGEST_SEARCHED and isinstance(item, dict):
                copied.clear()
                for key, value in item.items():
                    copied[view(key)] = view(value)
            elif len(item) <= _LARGEST_SEARCHED and isinstance(item, list):
                copied[:] = map(view, item)
            return copied
        if kind is tuple:
            return tuple(map(view, item)) if len(item) <= _LARGEST_SEARCHED else item
        if kind is functools.partial:
            return functools.partial(view(item.func), *view(item.args), **view(item.keywords))
        if kind is types.MethodType:
            owner = view(item.__self__)
            return self.attribute(owner, item.__name__) if item.__name__ in ANSWERS else kind(item.__func__, owner)
        if package(kind) == "pandas" and hasattr(item, "iloc"):
            return item.copy()
        if kind is types.SimpleNamespace or ((is_users(kind) or _is_estimator(kind)) and keeps_state_in_dict(kind)):
            copied = self._note(
                item, types.SimpleNamespace() if kind is types.SimpleNamespace else object.__new__(kind)
            )
            vars(copied).update({key: self.view(value, not is_users(kind)) for key, value in vars(item).items()})
            return copied
        return item

    def twin(self, function: Any) -> Any:
        """The function's own code, with the hooks in it, and with copies of its globals and of its closure."""
        if is_rewritten(function.__code__):
            return function
        if id(function) not in self._twins:
            if id(function.__globals__) not in self._globals:
                self._globals[id(function.__globals__)] = _Globals(function.__globals__, self)
            scope, cells = self._globals[id(function.__globals__)], tuple(map(self._cell, function.__closure__ or ()))
            twin = types.FunctionType(rewritten(function.__code__), scope, function.__name__, None, cells)
            twin.__defaults__, twin.__kwdefaults__ = (
                self.view(function.__defaults__),
                self.view(function.__kwdefaults__),
            )
            self._twins[id(function)] = function, twin
        return self._twins[id(function)][1]

    def _cell(self, original: types.CellType) -> Any:
        if id(original) not in self._copies:
            cell = self._note(original, types.CellType())
            with contextlib.suppress(ValueError):  # an empty cell
                cell.cell_contents = self.view(original.cell_contents)
        return self._copies[id(original)][1]

    # Attributes

    def attribute(self, owner: Any, name: str) -> Any:
        """``owner.name``, for anything but a stand-in."""
        above, target = (owner.__thisclass__, owner.__self__) if issubclass(type(owner), super) else (None, owner)
        is_class = isinstance(target, type)
        bases = (target if is_class else type(target)).__mro__
        own = above is None and not is_class and name in getattr(target, "__dict__", ())
        for holder in (target, *(() if own else bases)) if self._overlays else ():
            if name in self._overlays.get(id(holder), (None, ()))[1]:
                return self._overlays[id(holder)][1][name]
        if not own and _is_answer(bases[0], name) and hasattr(owner, name):
            if is_class:  # Parent.transform(self, X)
                return lambda estimator, *args, **options: self._answer(
                    estimator, name, _class_below(estimator, target), *args, **options
                )
            return functools.partial(self._answer, target, name, above)
        found = _ABSENT if own else _class_attribute(bases, name, above)
        if isinstance(found, property | functools.cached_property) and not is_class:
            getter = found.fget if isinstance(found, property) else found.func
            if is_users(getter):
                return callee(getter)(target)
        value = getattr(owner, name)
        in_users_module = isinstance(target, types.ModuleType) and is_users(
            types.SimpleNamespace(__module__=target.__name__)
        )
        shared = in_users_module or (value is found and is_users(bases[0])) or isinstance(target, types.FunctionType)
        return self.view(value) if shared else value

    def set_attribute(self, owner: Any, name: str, value: Any) -> None:
        found = _class_attribute(type(owner).__mro__, name, None)
        if isinstance(owner, _NAMESPACES) or self._originals.get(id(owner)) is owner:
            self._overlays.setdefault(id(owner), (owner, {}))[1][name] = value
        elif isinstance(found, property) and is_users(found.fset):
            callee(found.fset)(owner, value)
        else:
            setattr(owner, name, value)

    # Estimators

    def _answer(self, estimator: Any, name: str, above: type | None, /, *args: Any, **options: Any) -> Any:
        """An estimator's method, called from traced code: through its exporter if it has one."""
        if not holds_traced([args, options]):
            return callee(getattr(super(above, estimator) if above else estimator, name))(*args, **options)
        rows, others = _rows_and_options(getattr(super(above, estimator) if above else estimator, name), args, options)
        if holds_traced(rows) and (above or id(estimator) not in self._written or not is_users(type(estimator))):
            answer = self.reach(estimator if self._written else self.real(estimator), name, rows, above, others)
            if answer is not None:
                return paths.created(answer)
        return self.method(estimator, name, above)(*args, **options)

    def method(self, estimator: Any, name: str, above: type | None = None) -> Callable[..., Any]:
        """The Python code behind an estimator's method, whoever wrote it."""
        found = _class_attribute(type(estimator).__mro__, name, above)
        function = without_wrappers(found)
        if isinstance(function, types.FunctionType):
            return functools.partial(self.twin(function), estimator)
        bound = getattr(super(above, estimator) if above else estimator, name)
        if found is _ABSENT or isinstance(found, staticmethod | classmethod | property) or is_users(type(found)):
            traced: Callable[..., Any] = callee(self.view(bound))
            return traced
        raise UnsupportedError(f"it has no exporter, and its {name} is not Python code.")

    # State

    def writing(self, item: Any) -> None:
        """``item`` is None for a global variable or one of a closure."""
        if item is None or id(item) in self._originals or isinstance(item, _NAMESPACES):
            self._written[id(item)] = item

    def caught(self, error: BaseException) -> None:
        if isinstance(error, Exception) and not is_genuine(error):
            self.swallowed.append(error)

    @property
    def keeps_state(self) -> bool:
        """Whether the code has changed something that outlives the call."""
        return bool(self._written)

    def forget(self) -> None:
        """Make what the call has stored unreadable, if it depends on the rows or on the number of calls."""
        for now, before in self._stores():
            for key, value in list(now.items()):
                if _varies_by_call(value, before.get(key)):
                    now[key] = Earlier(key)
        for item in self._written.values():
            if isinstance(item, list):
                item[:] = [Earlier("a list's item") if holds_traced(value) else value for value in item]
        for original, cell in self._copies.values() if id(None) in self._written else ():
            with contextlib.suppress(ValueError):
                if type(cell) is types.CellType and _varies_by_call(cell.cell_contents, original.cell_contents):
                    cell.cell_contents = Earlier("a nonlocal variable")

    def _stores(self) -> Iterator[tuple[MutableMapping[Any, Any], Any]]:
        """Each mapping that the code may have written to, and what it held before."""
        yield from ((scope, scope.originals) for scope in self._globals.values())
        yield from ((names, getattr(owner, "__dict__", {})) for owner, names in self._overlays.values())
        for item in self._written.values():
            if isinstance(item, dict):
                yield item, self.real(item)
            elif hasattr(item, "__dict__") and self.real(item) is not item:
                yield vars(item), {**vars(type(item)), **vars(self.real(item))}


def _varies_by_call(now: Any, before: Any) -> bool:
    counted = isinstance(now, int | float) and isinstance(before, int | float) and not isinstance(now, bool)
    return (counted and now != before and now == now) or (holds_traced(now) and not isinstance(before, CONTAINERS))


def _is_estimator(cls: type) -> bool:
    return package(cls) not in ("pandas", "polars", "builtins") and any(hasattr(cls, name) for name in ANSWERS)


def _is_answer(cls: type, name: str) -> bool:
    """Whether the method may have an exporter."""
    registry.find_convention(cls)  # which loads its library's exporters
    compiled = not hasattr(cls, "fit") and not is_users(cls)  # as scikit-learn's Tree is
    usual = name in ANSWERS and _is_estimator(cls) and not compiled
    return usual or any((base, name) in registry.EXPORTERS for base in cls.__mro__)


def _rows_and_options(method: Any, args: tuple[Any, ...], options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """A call's first argument, and the others by name. The first is None if they cannot all be named."""
    if len(args) == 1 and not options:
        return args[0], {}
    bound = inspect.signature(method).bind(*args, **options)
    named: dict[str, Any] = {}
    for name, value in bound.arguments.items():
        kind = bound.signature.parameters[name].kind
        if kind is inspect.Parameter.VAR_POSITIONAL:
            return None, {}
        named |= value if kind is inspect.Parameter.VAR_KEYWORD else {name: value}
    rows = named.pop(next(iter(named)))
    return rows, {name: value for name, value in named.items() if value is not None or name != "y"}


def _class_attribute(bases: tuple[type, ...], name: str, above: type | None) -> Any:
    searched = bases[bases.index(above) + 1 :] if above else bases
    return next((vars(base)[name] for base in searched if name in vars(base)), _ABSENT)


def _class_below(estimator: Any, cls: type) -> type | None:
    """The class from which ``super()`` would reach ``cls``."""
    position = type(estimator).__mro__.index(cls)
    return type(estimator).__mro__[position - 1] if position else None


class _Globals(dict[str, Any]):
    def __init__(self, originals: dict[str, Any], workspace: Workspace) -> None:
        kept = ("__name__", "__package__", "__spec__", "__file__", "__builtins__")
        super().__init__({key: originals[key] for key in kept if key in originals})
        self.originals, self._workspace = originals, workspace

    def __missing__(self, name: str) -> Any:
        return self._workspace.view(self.originals[name])
