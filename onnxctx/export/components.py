"""Objects that save themselves, alone or as steps of a pipeline."""

from contextlib import suppress
from typing import Any

import numpy as np

from onnxctx.array import Value
from onnxctx.errors import OnnxCtxError, UnsupportedError
from onnxctx.export.authors import as_an_authors_code
from onnxctx.export.frame import Frame
from onnxctx.graph.context import OnnxContext

FEATURES = "Features"
METHOD_COLUMNS = {"predict_proba": "Probability", "decision_function": "Score", "score_samples": "Score"}


def save_component(component: Any, ctx: OnnxContext) -> None:
    """Have a component save itself, and raise if it says in any way that it did not."""
    if isinstance(component, type):
        raise UnsupportedError(f"{component.__name__} is a class. Pass an instance of it.")
    if not hasattr(component, "save_as_onnx"):
        raise UnsupportedError("it has no save_as_onnx method, and is not an estimator. Give it that method.")
    if hasattr(component, "can_save_onnx") and not component.can_save_onnx(ctx):
        raise UnsupportedError("its can_save_onnx says that it cannot be saved. Remove it, or change its settings.")
    with as_an_authors_code(component.save_as_onnx):
        result = component.save_as_onnx(ctx)
    if isinstance(result, bool | np.bool_) and not result:
        raise UnsupportedError(
            "its save_as_onnx returned False, so it was not saved. Remove it, or change its settings."
        )
    if isinstance(result, Value) and result.name not in ctx.columns.values():
        raise UnsupportedError("its save_as_onnx returned a Value that no column holds. Pass it to ctx.bind_column.")


def answer(component: Any, method: str, x: Frame) -> Any:
    """Export one method of a component that is a step. It saves itself only once, in a scope of its own columns."""
    key = FEATURES, id(component), id(x)
    if key not in x.export.history.results:
        before = _columns_of(x)
        with x.ctx.column_scope(before):
            save_component(component, x.ctx)
            x.export.history.results[key] = x, before, x.ctx.columns
        x.export.has_components = True
    _, before, after = x.export.history.results[key]
    if method == "transform":
        return _transformed(x, before, after)
    if method == "predict_log_proba":
        return np.log(answer(component, "predict_proba", x))
    column = METHOD_COLUMNS.get(method) or (
        "PredictedLabel" if "PredictedLabel" in after or hasattr(component, "classes_") else "Score"
    )
    if column not in after or after[column] == before.get(column):
        raise UnsupportedError(f"for {method}, its save_as_onnx must bind the column {column!r}.")
    value = Value(x.ctx, after[column])
    value = value[:, 0] if value.shape[1:] == (1,) else value
    # ML.NET gives a binary classifier one probability.
    return np.stack([1 - value, value], axis=1) if column == "Probability" and value.ndim == 1 else value


def _by_name(x: Frame) -> dict[str, Frame]:
    return dict(zip(map(str, x.names), x.columns(), strict=True)) if x.names else {}


def _columns_of(x: Frame) -> dict[str, str]:
    columns = {}
    for name, part in {FEATURES: x, **_by_name(x)}.items():
        with suppress(OnnxCtxError):  # Text and numbers do not fit in one matrix, and some columns cannot be read.
            columns[name] = x.export.spellings.written(part.dense()).name
    return columns


def _frame_of(x: Frame, variable: str) -> Frame:
    return Frame.of(x.export.spellings.read_back(Value(x.ctx, variable)))


def _transformed(x: Frame, before: dict[str, str], after: dict[str, str]) -> Frame:
    named_features = FEATURES in (x.names or ())
    if FEATURES in after and after[FEATURES] != before.get(FEATURES) and not named_features:
        return _frame_of(x, after[FEATURES])
    names = [name for name in after if name != FEATURES or named_features]
    if x.names is None and after == before:
        return x
    if not names:
        raise UnsupportedError(f"its save_as_onnx must rebind {FEATURES!r} or leave named columns.")
    kept = _by_name(x)
    parts = [kept[name] if after[name] == before.get(name) else _frame_of(x, after[name]) for name in names]
    if any(part.width != 1 for part in parts) or not x.is_table:
        return Frame.concat(parts)
    return Frame.concat(parts, x.container).as_table(x.container, names)
