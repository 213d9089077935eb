"""Finds where a subclass changes an inherited method from within, by replacing another that it calls."""

from __future__ import annotations

import dis
import inspect
import itertools
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any


def overridden_helpers(cls: type, registered: type, method: str) -> list[str]:
    """The methods that ``registered.method`` hands data to, and that ``cls`` takes from another package."""
    package = registered.__module__.partition(".")[0]
    foreign = {base for base in cls.__mro__ if base.__module__.partition(".")[0] != package} - set(registered.__mro__)
    if not foreign:
        return []
    found, names = [], [method]
    for name in names:
        owners = [base for base in cls.__mro__ if _function(vars(base).get(name))]
        if name != method and owners and owners[0] in foreign:
            found += [name] if _takes_data(cls, name) else []
            continue
        for owner in (base for base in owners if base not in foreign):
            names += sorted(_reached(_function(vars(owner)[name]).__code__) - set(names))
    return found


def _function(attribute: Any) -> Any:
    function = inspect.unwrap(getattr(attribute, "fn", None) or getattr(attribute, "__func__", attribute))
    return function if isinstance(function, FunctionType) else None


def _takes_data(cls: type, name: str) -> bool:
    """One that takes no argument describes the fit, as a selector's mask does, and exporters call it too."""
    parameters = list(inspect.signature(getattr(cls, name)).parameters.values())
    return any(p.name != "self" and p.default is p.empty and p.kind != p.VAR_KEYWORD for p in parameters)


@lru_cache(maxsize=1024)
def _reached(code: CodeType) -> frozenset[str]:
    """The attributes that this code reads from ``self``."""
    names = set()
    for before, after in itertools.pairwise(dis.get_instructions(code)):
        loaded = before.argval[-1:] if isinstance(before.argval, tuple) else (before.argval,)
        if before.opname.startswith("LOAD") and loaded == ("self",) and after.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            names.add(after.argval)
    return frozenset(names.union(*(_reached(inner) for inner in code.co_consts if isinstance(inner, CodeType))))
