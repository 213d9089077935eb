"""Records which function exports each method of each class, and imports a library's adapter when it is first needed."""

import contextlib
import sys
from collections.abc import Callable
from functools import cache, partial
from importlib import metadata
from typing import Any, TypeAlias, TypeVar

from onnxctx.array.value import registers
from onnxctx.errors import OnnxCtxError, UnsupportedError

Exporter: TypeAlias = Callable[..., Any]
# A convention is called as (estimator, method, x, proceed), where proceed(x) exports the method.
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
# This exports what has no exporter, by tracing. It is called as (estimator, method or function, x, **options).
# The tracer sets it on import. This package cannot import the tracer, which builds on it.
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
        for key in keys:
            _load_adapters(key[0], wait=False)  # If the adapter were imported later, it would replace this exporter.
            EXPORTERS[key] = exporter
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
    """Register a function ``(estimator, method, x, proceed)`` that wraps the export of each method of ``base``.

    It suits what a library does in all its methods, such as checking the columns. ``proceed(x)`` exports the method.

    If the library's methods take only its own input class, give that class, or a function that makes one, as
    ``container``. Verification then passes them ``container(X)``. For that alone, no function needs to be decorated.
    """
    if container is not None:
        _CONTAINERS[base] = container
    return registers(_CONVENTIONS, base)


def _inherited(registered: dict[type, E], cls: type) -> E | None:
    """What is registered for this class or, failing that, for its nearest base."""
    _load_adapters(cls)
    return next((registered[base] for base in cls.__mro__ if base in registered), None)


find_container, find_convention = partial(_inherited, _CONTAINERS), partial(_inherited, _CONVENTIONS)


def is_container(cls: Any) -> bool:
    """Whether this is a library's own input class, which traced code may wrap its rows in."""
    if isinstance(cls, type):
        _load_adapters(cls)
    return any(cls is getattr(own, "func", own) for own in _CONTAINERS.values())


def compiled(package: str) -> None:
    """Declare that a package only wraps compiled code. Tracing then uses its exporters, and never runs its code."""
    _COMPILED.add(package)


def is_compiled(package: str) -> bool:
    load_packages({package})
    return package in _COMPILED


def validation(package: str) -> Callable[[Validation], Validation]:
    """Register a function ``(estimator, method, x)`` that rejects the rows which a package's own methods reject.

    It runs before each exporter of one of the package's classes, and not for a method that a subclass replaces.
    """
    return registers(_VALIDATIONS, package)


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


def find_key(cls: type, method: str, *, after: type | None = None) -> tuple[type, str] | None:
    """The class and method under which the exporter of ``cls.method`` is registered, or None if there is none.

    Base classes are searched up to the one that defines the method, since a base's exporter is wrong for an override.
    """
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
    """Import the adapters of the packages that the class and its bases come from."""
    load_packages({base.__module__.partition(".")[0] for base in cls.__mro__}, wait=wait)


def load_packages(packages: set[str], *, wait: bool = True) -> None:
    """Import the entry points with these names. Without ``wait``, skip one whose import has already begun."""
    for entry in _entry_points():
        if entry.name in packages and entry not in _loaded and (wait or entry.module not in sys.modules):
            _load(entry)


def _load_unmatched() -> None:
    """Import the other plug-ins, in case one is not named after its library. Those that fail to import are skipped."""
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
