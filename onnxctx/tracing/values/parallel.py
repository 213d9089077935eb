"""joblib's ``Parallel`` and ``delayed``, and scikit-learn's. The calls are traced one after another."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Self

from onnxctx.tracing.engine.calling import callee
from onnxctx.tracing.engine.replacements import always, replaces


class _InTurn:
    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: Any) -> None:
        pass

    def __call__(self, calls: Iterable[Any]) -> list[Any]:
        return [callee(function)(*args, **options) for function, args, options in calls]


@replaces("joblib.Parallel", "sklearn.utils.parallel.Parallel")
@always
def _parallel(*settings: Any, **options: Any) -> _InTurn:
    return _InTurn()


@replaces("joblib.delayed", "sklearn.utils.parallel.delayed")
@always
def _delayed(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **options: (function, args, options)
