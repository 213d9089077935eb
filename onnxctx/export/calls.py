"""``call``: how one estimator's exporter reaches another's."""

import inspect
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import Any, Literal, overload

from onnxctx.array import Value
from onnxctx.array.checks import guarded, has_pending_checks
from onnxctx.array.value import Result
from onnxctx.errors import UnsupportedError
from onnxctx.export import components, registry
from onnxctx.export.authors import as_an_authors_code
from onnxctx.export.blocks.dense import Dense
from onnxctx.export.edits import Edits
from onnxctx.export.frame import Frame
from onnxctx.export.history import StepCall
from onnxctx.export.overrides import replaced_methods
from onnxctx.export.rejected import reject_non_finite_as_it_does
from onnxctx.export.state import Export
from onnxctx.graph.context import OnnxContext


@overload
def call(estimator: Any, method: Literal["transform"], x: Frame | Value, **options: Any) -> Frame: ...
@overload
def call(estimator: Any, method: str, x: Frame | Value, **options: Any) -> Result: ...
def call(estimator: Any, method: str, x: Frame | Value, *, step: str | None = None, **options: Any) -> Any:
    """Export ``estimator.method(x)``, once however often it is asked for. ``step`` names it in errors and nodes.

    ``transform`` gives a Frame, and other methods a Value or a list of them. ``options`` are further arguments of the
    method, which an exporter declares as keyword-only parameters.

    >>> import onnxctx
    >>> class Twice:
    ...     def __init__(self, inner):
    ...         self.inner = inner
    >>> @onnxctx.exports(Twice, "predict")
    ... def _(twice, x):
    ...     return 2 * onnxctx.call(twice.inner, "predict", x)
    """
    export = Export.of(x.ctx if isinstance(x, Value) else Frame.of(x).ctx)
    on_its_own = not export.nesting and not export.ties_checks
    history, results = export.history, export.history.results
    x = results.setdefault((Frame, x.name), Frame.of(x)) if isinstance(x, Value) else x
    options = _without_defaults(estimator, method, options)
    given, edits = x, Edits.of(x)
    x = x if export.nesting.in_parallel else edits.current(x)
    key = id(estimator), method, id(x), *((name, _identity(value)) for name, value in options.items())
    with edits.answering(key, given, x):
        if key not in results:
            with export.step(estimator, step), history.noting_requests() as history.requests[key]:
                results[key] = _conventionally(estimator, method, x, partial(_export, estimator, method, options))
                history.calls.append(
                    StepCall(" > ".join(export.nesting.path), estimator, method, x, results[key], options)
                )
            if on_its_own and has_pending_checks(x.ctx):
                results[key] = _with_checks(x.ctx, results[key])
    history.note_requests({(id(estimator), method), *(own for own in history.requests[key] if own[0] == id(estimator))})
    return results[key]


def _without_defaults(estimator: Any, method: str, options: dict[str, Any]) -> dict[str, Any]:
    parameters = (
        inspect.signature(getattr(estimator, method)).parameters if options and hasattr(estimator, method) else {}
    )
    defaults = {name: _identity(parameter.default) for name, parameter in parameters.items()}
    return {name: value for name, value in options.items() if defaults.get(name) != _identity(value)}


def _identity(value: Any) -> Hashable:
    if isinstance(value, tuple):
        return tuple(map(_identity, value))
    return repr(value) if isinstance(value, str | int | float | Value | None) else id(value)


def _with_checks(ctx: OnnxContext, answer: Any) -> Any:
    """Make an answer depend on the pending checks. A call in the user's own graph has no export to do that later."""
    if isinstance(answer, Frame):
        blocks = tuple(map(Dense, guarded(ctx, [block.dense() for block in answer.blocks])))
        return replace(answer, blocks=blocks)
    return type(answer)(guarded(ctx, answer)) if isinstance(answer, list | tuple) else guarded(ctx, [answer])[0]


def inherited(estimator: Any, method: str, x: Frame, above: type, **options: Any) -> Any:
    """Export the version of a method that ``super()`` would reach. Returns None if it has no exporter."""
    key = registry.find_key(type(estimator), method, after=above)
    result = key and _registered(estimator, key, x, _without_defaults(estimator, method, options))
    return None if result is None else _conventionally(estimator, method, x, lambda _: result)


def _registered(estimator: Any, key: tuple[type, str], x: Frame, options: dict[str, Any]) -> Any:
    """Run a registered exporter. Returns None if a subclass or a patch has replaced code that it stands for."""
    exporter, built_in, method = registry.EXPORTERS[key], registry.is_built_in(key), key[1]
    replaced = replaced_methods(estimator, *key, patches=built_in)
    if method in replaced:
        return None
    if options:
        try:
            inspect.signature(exporter).bind(estimator, x, **options)
        except TypeError:
            raise UnsupportedError(f"its {method} cannot be exported with these arguments: {list(options)}.") from None
    if not built_in:
        reject_non_finite_as_it_does(estimator, method, x)
    elif validate := registry.find_validation(key[0]):
        validate(estimator, method, x)
    with x.export.history.noting_requests() as requests, as_an_authors_code(exporter):
        result = as_answer(method, exporter(estimator, x, **options))
    x.export.history.note_requests(requests)
    return result if all((id(estimator), name) in requests for name in replaced) else None


def _conventionally(estimator: Any, method: str, x: Frame, proceed: Callable[[Frame], Any]) -> Any:
    around = registry.find_convention(type(estimator))
    return around(estimator, method, x, proceed) if around else proceed(x)


def _export(estimator: Any, method: str, options: dict[str, Any], x: Frame) -> Any:
    key = None if method in getattr(estimator, "__dict__", ()) else registry.find_key(type(estimator), method)
    if hasattr(estimator, "save_as_onnx") and not options:
        reject_non_finite_as_it_does(estimator, method, x)
        return as_answer(method, components.answer(estimator, method, x))
    if key is not None and (result := _registered(estimator, key, x, options)) is not None:
        return result
    if not hasattr(estimator, method):
        raise UnsupportedError(f"it has no {method} method.")
    return as_answer(method, registry.fallback(estimator, method, x, **options))


def as_answer(method: str, result: Any) -> Any:
    if method == "transform" or (method == "decision_path" and isinstance(result, Frame)):  # It stays sparse.
        return Frame.of(result)
    if isinstance(result, list | tuple):
        return type(result)(as_answer(method, item) for item in result)
    return result if isinstance(result, Value) else Frame.of(result).value()
