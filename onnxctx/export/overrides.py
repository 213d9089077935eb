"""Finds where a method is no longer the library's own: a subclass replaced a helper, or something was patched."""

import dis
import inspect
import itertools
from functools import cache, lru_cache
from types import CodeType, FunctionType
from typing import Any

# The wrappers of these packages only pass a call on. MLflow's autologging patches every predict in this way.
_TRANSPARENT = {"contextlib", "functools", "mlflow"}


def replaced_methods(estimator: Any, registered: type, method: str, *, patches: bool) -> list[str]:
    """The methods that ``registered.method`` hands data to, and that the estimator takes from elsewhere.

    With ``patches``, that includes functions that were assigned to the library's classes, ``method`` itself too.
    Classes are read anew on each call, since they can be patched at any time.
    """
    library, bases = _package(registered.__module__), {base: vars(base) for base in type(estimator).__mro__}
    own = {_package(base.__module__) for base in registered.__mro__} | _TRANSPARENT
    foreign = {base for base in bases if _package(base.__module__) != library} - set(registered.__mro__)
    found, names = [], [method]
    for name in names:
        owners = [(base, stack) for base, held in bases.items() if name in held and (stack := _functions(held[name]))]
        if name != method and owners and (owners[0][0] in foreign or name in getattr(estimator, "__dict__", ())):
            found += [name] if _takes_data(owners[0][1][-1]) else []
            continue
        for base, functions in owners:
            if base not in foreign:
                is_patch = patches and any(_package(f.__globals__.get("__name__", "")) not in own for f in functions)
                found += [name] if is_patch and _takes_data(functions[-1]) else []
                names += [reached for reached in _reached(functions[-1].__code__) if reached not in names]
    return found


@cache
def _package(module: str) -> str:
    return module.partition(".")[0].lstrip("_")


def _functions(attribute: Any) -> list[FunctionType]:
    """The function behind a class's attribute, after each wrapper around it."""
    function, found = getattr(attribute, "fn", None) or getattr(attribute, "__func__", attribute), []
    while isinstance(function, FunctionType) and function not in found:
        found.append(function)
        function = getattr(function, "__wrapped__", None)
    return found


def _takes_data(function: FunctionType) -> bool:
    """Whether a method has a required argument. One without describes the fit, and exporters call it themselves."""
    parameters = inspect.signature(function).parameters.values()
    return any(p.name not in ("self", "cls") and p.default is p.empty and p.kind != p.VAR_KEYWORD for p in parameters)


@lru_cache(maxsize=1024)
def _reached(code: CodeType) -> list[str]:
    """The attributes that this code reads from ``self``."""
    names = set()
    for before, after in itertools.pairwise(dis.get_instructions(code)):
        loaded = before.argval[-1:] if isinstance(before.argval, tuple) else (before.argval,)
        if before.opname.startswith("LOAD") and loaded == ("self",) and after.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            names.add(after.argval)
    return sorted(names.union(*(_reached(inner) for inner in code.co_consts if isinstance(inner, CodeType))))
