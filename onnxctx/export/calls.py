"""``call``: how one estimator's exporter reaches another's."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from onnxctx.array import Symbolic, Value
from onnxctx.errors import UnsupportedError
from onnxctx.export import components, registry
from onnxctx.export.frame import Frame
from onnxctx.export.overrides import overridden_helpers
from onnxctx.export.state import Call, Export


def call(estimator: Any, method: str, x: Frame | Symbolic, *, step: str | None = None) -> Any:
    """Export ``estimator.method(x)``, once however often it is asked for. ``step`` names it in errors and nodes.

    ``transform`` gives a Frame, and other methods a Value or a list of them.

    >>> import onnxctx
    >>> class Twice:
    ...     def __init__(self, inner):
    ...         self.inner = inner
    >>> @onnxctx.exports(Twice, "predict")
    ... def _(twice, x):
    ...     return 2 * onnxctx.call(twice.inner, "predict", x)
    """
    export = Export.of(x.ctx if isinstance(x, Value) else Frame.of(x).ctx)
    x = export.answers.setdefault((Frame, x.name), Frame.of(x)) if isinstance(x, Value) else x
    key = id(estimator), method, id(x)
    if key not in export.answers:
        with export.step(estimator, step):
            result = export.answers[key] = _conventionally(estimator, method, x, partial(_export, estimator, method))
            export.calls.append(Call(" > ".join(export.path), estimator, method, x, result))
    return export.answers[key]


def inherited(estimator: Any, method: str, x: Frame, above: type) -> Any:
    """Export a base class's version of a method, as ``super()`` reaches it; or None if no exporter serves."""
    key = registry.find_key(type(estimator), method, after=above)
    if key is None:
        return None
    exporter = registry.EXPORTERS[key]
    result = _conventionally(estimator, method, x, lambda given: as_answer(method, exporter(estimator, given)))
    return None if _passes_over_an_override(estimator, key, x.export) else result


def _conventionally(estimator: Any, method: str, x: Frame, proceed: Callable[[Frame], Any]) -> Any:
    around = registry.find_convention(type(estimator))
    return around(estimator, method, x, proceed) if around else proceed(x)


def _export(estimator: Any, method: str, x: Frame) -> Any:
    from onnxctx.export import tracing  # tracing calls back into this module

    key = None if method in getattr(estimator, "__dict__", ()) else registry.find_key(type(estimator), method)
    if hasattr(estimator, "save_as_onnx"):
        result = components.answer(estimator, method, x)
    elif key is not None:
        result = registry.EXPORTERS[key](estimator, x)
        if _passes_over_an_override(estimator, key, x.export):
            result = tracing.trace_method(estimator, method, x)
    elif hasattr(estimator, method):
        result = tracing.trace_method(estimator, method, x)
    else:
        raise UnsupportedError(f"it has no {method} method.")
    return as_answer(method, result)


def _passes_over_an_override(estimator: Any, key: tuple[type, str], export: Export) -> bool:
    """Whether the exporter wrote out the library's formula for a helper that this subclass has replaced."""
    helpers = set(overridden_helpers(type(estimator), *key))
    return bool(helpers and helpers - {done.method for done in export.calls if done.estimator is estimator})


def as_answer(method: str, result: Any) -> Any:
    if method == "transform":
        return Frame.of(result)
    if isinstance(result, list | tuple):
        return [as_answer(method, item) for item in result]
    return result if isinstance(result, Value) else Frame.of(result).value()
