"""Which function exports which method of which class."""

import contextlib
import sys
from collections.abc import Callable
from functools import cache
from importlib import metadata
from typing import Any, TypeAlias, TypeVar

from onnxctx.errors import OnnxCtxError, UnsupportedError

Exporter: TypeAlias = Callable[..., Any]
# (estimator, method, x, proceed), where proceed(x) exports the method.
Convention: TypeAlias = Callable[[Any, str, Any, Callable[[Any], Any]], Any]
Validation: TypeAlias = Callable[[Any, str, Any], None]
E = TypeVar("E", bound=Exporter)
C = TypeVar("C", bound=Convention)

METHODS = ("predict", "predict_proba", "predict_log_proba", "decision_function", "transform", "score_samples")

EXPORTERS: dict[tuple[type, str], Exporter] = {}
REFUSALS: dict[tuple[type, str], str] = {}
_CONVENTIONS: dict[type, Convention] = {}
_CONTAINERS: dict[type, Callable[[Any], Any]] = {}
_VALIDATIONS: dict[str, Validation] = {}
_COMPILED: set[str] = set()
_loaded: set[metadata.EntryPoint] = set()
# Exports a method that has no exporter, or a function of an estimator and its rows: (estimator, method, x, **options).
# The tracer sets it, since the tracer itself builds on this package.
fallback: Callable[..., Any]


def exports(classes: type | tuple[type, ...], *methods: str) -> Callable[[E], E]:
    """Register a function ``(estimator, x: Frame)`` as the exporter of these methods.

    >>> class Halver:
    ...     def transform(self, X):
    ...         return X / 2
    >>> @exports(Halver, "transform")
    ... def _(halver, x):
    ...     return x.divide(2)
    """
    keys = _keys(classes, methods)

    def register(exporter: E) -> E:
        for cls, _ in keys:  # a later load must not replace this one
            _load_adapters(cls, wait=False)
        EXPORTERS.update(dict.fromkeys(keys, exporter))
        for key in keys:
            REFUSALS.pop(key, None)
        return exporter

    return register


def refuses(classes: type | tuple[type, ...], *methods: str, because: str) -> None:
    """Record why these methods cannot be exported. The reason is the error's text, and appears in the docs."""

    def refuse(estimator: Any, x: Any) -> None:
        raise UnsupportedError(because)

    exports(classes, *methods)(refuse)
    REFUSALS.update(dict.fromkeys(_keys(classes, methods), because))


def convention(base: type, *, container: Callable[[Any], Any] | None = None) -> Callable[[C], C]:
    """Register what surrounds every method of a library's estimators, such as its checks of the input.

    ``container`` is the library's own input class, or a function that makes one, where its methods take nothing else.
    Verification then passes them ``container(X)``. With that alone, there is no need to decorate a function.
    """
    if container is not None:
        _CONTAINERS[base] = container

    def register(function: C) -> C:
        _CONVENTIONS[base] = function
        return function

    return register


def find_container(cls: type) -> Callable[[Any], Any] | None:
    _load_adapters(cls)
    return next((_CONTAINERS[base] for base in cls.__mro__ if base in _CONTAINERS), None)


def is_container(cls: Any) -> bool:
    """Whether this is a library's own input class, which traced code may wrap its rows in."""
    if isinstance(cls, type):
        _load_adapters(cls)
    return any(cls is getattr(own, "func", own) for own in _CONTAINERS.values())


def compiled(package: str) -> None:
    """Say that a package only wraps compiled code, so that tracing uses its exporters and never follows its code."""
    _COMPILED.add(package)


def is_compiled(package: str) -> bool:
    load_packages({package})
    return package in _COMPILED


def validation(package: str) -> Callable[[Validation], Validation]:
    """Register a function ``(estimator, method, x)`` that rejects the rows which a package's own methods reject.

    It runs before each exporter of one of the package's classes, and not for a method that a subclass replaces.
    """

    def register(function: Validation) -> Validation:
        _VALIDATIONS[package] = function
        return function

    return register


def find_validation(cls: type) -> Validation | None:
    return _VALIDATIONS.get(cls.__module__.partition(".")[0])


def _keys(classes: type | tuple[type, ...], methods: tuple[str, ...]) -> list[tuple[type, str]]:
    group = classes if isinstance(classes, tuple) else (classes,)
    if not methods or not all(isinstance(cls, type) for cls in group) or not all(isinstance(m, str) for m in methods):
        raise OnnxCtxError('exports takes a class and the names of methods, as in @exports(MyScaler, "transform").')
    return [(cls, method) for cls in group for method in methods]


def is_built_in(key: tuple[type, str]) -> bool:
    """Whether the exporter is one of onnxctx's own."""
    exporter = EXPORTERS[key]
    return getattr(exporter, "func", exporter).__module__.startswith(("onnxctx_adapters.", "onnxctx."))


def find_convention(cls: type) -> Convention | None:
    _load_adapters(cls)
    return next((_CONVENTIONS[base] for base in cls.__mro__ if base in _CONVENTIONS), None)


def find_key(cls: type, method: str, *, after: type | None = None) -> tuple[type, str] | None:
    """The registration that serves ``cls.method``. The search ends at the class that defines the method."""
    _load_adapters(cls)
    bases = cls.__mro__[cls.__mro__.index(after) + 1 :] if after else cls.__mro__
    for last_try in (False, True):
        for base in bases:
            if (base, method) in EXPORTERS:
                return base, method
            if method in vars(base):
                break
        if not last_try:
            _load_unmatched()
    return None


@cache
def _entry_points() -> list[metadata.EntryPoint]:
    return list(metadata.entry_points(group="onnxctx.adapters"))


def _load_adapters(cls: type, *, wait: bool = True) -> None:
    """Load each entry point that is named after a package which the class, or a base of it, comes from."""
    load_packages({base.__module__.partition(".")[0] for base in cls.__mro__}, wait=wait)


def load_packages(packages: set[str], *, wait: bool = True) -> None:
    for entry in _entry_points():
        if entry.name in packages and entry not in _loaded and (wait or entry.module not in sys.modules):
            _load(entry)


def _load_unmatched() -> None:
    """Before giving up, try the plug-ins whose entry points have other names. Their libraries may be absent."""
    for entry in _entry_points():
        if entry not in _loaded and not entry.module.startswith("onnxctx_adapters."):
            with contextlib.suppress(OnnxCtxError):
                _load(entry)


def _load(entry: metadata.EntryPoint) -> None:
    try:
        entry.load()
    except Exception as error:
        raise OnnxCtxError(
            f"the adapter {entry.value} failed to load: {error!r}. Upgrade it or its library."
        ) from error
    _loaded.add(entry)
