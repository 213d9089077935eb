"""Finds where a method is no longer the library's own: a subclass replaced a helper, or something was patched."""

import dis
import inspect
import itertools
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

# The wrappers of these packages only pass a call on. MLflow's autologging patches every predict in this way.
_TRANSPARENT = {"contextlib", "functools", "mlflow"}


def replaced_methods(estimator: Any, registered: type, method: str, *, patches: bool) -> list[str]:
    """The methods that ``registered.method`` hands data to, and that the estimator takes from elsewhere.

    With ``patches``, that includes functions that were assigned to the library's classes, ``method`` itself too.
    """
    cls, own = type(estimator), {_package(base.__module__) for base in registered.__mro__} | _TRANSPARENT
    foreign = {base for base in cls.__mro__ if _package(base.__module__) != _package(registered.__module__)}
    foreign -= set(registered.__mro__)
    found, names = [], [method]
    for name in names:
        owners = [base for base in cls.__mro__ if _functions(vars(base).get(name))]
        if name != method and owners and (owners[0] in foreign or name in getattr(estimator, "__dict__", ())):
            found += [name] if _takes_data(owners[0], name) else []
            continue
        for base in (base for base in owners if base not in foreign):
            functions = _functions(vars(base)[name])
            is_patch = patches and any(_package(f.__globals__.get("__name__", "")) not in own for f in functions)
            found += [name] if is_patch and _takes_data(base, name) else []
            names += sorted(_reached(functions[-1].__code__) - set(names))
    return found


def _package(module: str) -> str:
    return module.partition(".")[0].lstrip("_")


def _functions(attribute: Any) -> list[FunctionType]:
    """The function behind a class's attribute, after each wrapper around it."""
    function, found = getattr(attribute, "fn", None) or getattr(attribute, "__func__", attribute), []
    while isinstance(function, FunctionType) and function not in found:
        found.append(function)
        function = getattr(function, "__wrapped__", None)
    return found


def _takes_data(cls: type, name: str) -> bool:
    """Whether a method has a required argument. One without describes the fit, and exporters call it themselves."""
    parameters = inspect.signature(_functions(vars(cls)[name])[-1]).parameters.values()
    return any(p.name not in ("self", "cls") and p.default is p.empty and p.kind != p.VAR_KEYWORD for p in parameters)


@lru_cache(maxsize=1024)
def _reached(code: CodeType) -> frozenset[str]:
    """The attributes that this code reads from ``self``."""
    names = set()
    for before, after in itertools.pairwise(dis.get_instructions(code)):
        loaded = before.argval[-1:] if isinstance(before.argval, tuple) else (before.argval,)
        if before.opname.startswith("LOAD") and loaded == ("self",) and after.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            names.add(after.argval)
    return frozenset(names.union(*(_reached(inner) for inner in code.co_consts if isinstance(inner, CodeType))))
