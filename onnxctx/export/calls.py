"""``call``: how one estimator's exporter reaches another's."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from onnxctx.array import Symbolic, Value
from onnxctx.array.checks import guarded, has_pending_checks
from onnxctx.errors import UnsupportedError
from onnxctx.export import components, registry
from onnxctx.export.blocks.dense import Dense
from onnxctx.export.frame import Frame
from onnxctx.export.overrides import overridden_helpers
from onnxctx.export.state import Call, Export
from onnxctx.graph.context import OnnxContext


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
    on_its_own = not export.in_a_step and not export.ties_checks
    x = export.answers.setdefault((Frame, x.name), Frame.of(x)) if isinstance(x, Value) else x
    key = id(estimator), method, id(x)
    if key not in export.answers:
        with export.step(estimator, step), export.noting_requests() as export.requests[key]:
            result = export.answers[key] = _conventionally(estimator, method, x, partial(_export, estimator, method))
            export.calls.append(Call(" > ".join(export.path), estimator, method, x, result))
        if on_its_own and has_pending_checks(x.ctx):
            export.answers[key] = _with_checks(x.ctx, result)
    export.note_requests({key[:2]} | {other for other in export.requests[key] if other[0] == key[0]})
    return export.answers[key]


def _with_checks(ctx: OnnxContext, answer: Any) -> Any:
    """The answer of a call in the user's own graph, where no export will tie the checks to the outputs."""
    if isinstance(answer, Frame):
        blocks = tuple(map(Dense, guarded(ctx, [block.dense() for block in answer.blocks])))
        return replace(answer, blocks=blocks)
    return guarded(ctx, answer) if isinstance(answer, list) else guarded(ctx, [answer])[0]


def inherited(estimator: Any, method: str, x: Frame, above: type) -> Any:
    """Export a base class's version of a method, as ``super()`` reaches it; or None if no exporter serves."""
    key = registry.find_key(type(estimator), method, after=above)
    if key is None:
        return None
    result = _registered(estimator, key, x)
    return None if result is None else _conventionally(estimator, method, x, lambda _: result)


def _registered(estimator: Any, key: tuple[type, str], x: Frame) -> Any:
    """The exporter's answer; or None if it wrote out the library's formula for a helper that a subclass replaced."""
    if validate := registry.find_validation(key[0]):
        validate(estimator, key[1], x)
    with x.export.noting_requests() as requests:
        result = registry.EXPORTERS[key](estimator, x)
    x.export.note_requests(requests)
    if all((id(estimator), helper) in requests for helper in overridden_helpers(type(estimator), *key)):
        return as_answer(key[1], result)
    return None


def _conventionally(estimator: Any, method: str, x: Frame, proceed: Callable[[Frame], Any]) -> Any:
    around = registry.find_convention(type(estimator))
    return around(estimator, method, x, proceed) if around else proceed(x)


def _export(estimator: Any, method: str, x: Frame) -> Any:
    key = None if method in getattr(estimator, "__dict__", ()) else registry.find_key(type(estimator), method)
    if hasattr(estimator, "save_as_onnx"):
        return as_answer(method, components.answer(estimator, method, x))
    if key is not None and (result := _registered(estimator, key, x)) is not None:
        return result
    if not hasattr(estimator, method):
        raise UnsupportedError(f"it has no {method} method.")
    return as_answer(method, registry.fallback(estimator, method, x))


def as_answer(method: str, result: Any) -> Any:
    if method == "transform":
        return Frame.of(result)
    if isinstance(result, list | tuple):
        return [as_answer(method, item) for item in result]
    return result if isinstance(result, Value) else Frame.of(result).value()
