"""Objects that save themselves, alone or as steps of a pipeline."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto

from onnxctx.array import Value
from onnxctx.errors import GraphError, OnnxCtxError, UnsupportedError
from onnxctx.export.frame import Frame
from onnxctx.export.outputs import add_outputs, name_outputs
from onnxctx.export.state import Export
from onnxctx.graph.context import OnnxContext
from onnxctx.graph.types import Shape

FEATURES = "Features"
_COLUMNS = {"predict_proba": "Probability", "decision_function": "Score", "score_samples": "Score"}


def export_components(
    components: Iterable[Any],
    inputs: Mapping[str, tuple[Any, Shape]],
    outputs: Sequence[str],
    **context_options: Any,
) -> ModelProto:
    """Save components in order, as ML.NET's ``ConvertToOnnx`` does, and return the columns named in ``outputs``.

    >>> class Cap:
    ...     def save_as_onnx(self, ctx):
    ...         age, cap = ctx.get_variable_name("Age"), ctx.add_initializer(90.0)
    ...         ctx.create_node("Min", [age, cap], ctx.add_intermediate_variable("Age"))
    >>> model = export_components([Cap()], inputs={"Age": (np.float64, [None, 1])}, outputs=["Age"])
    >>> model.graph.output[0].name
    'Age.output'
    """
    ctx = OnnxContext(**context_options)
    outputs = [outputs] if isinstance(outputs, str) else outputs
    if not outputs or len(set(outputs)) < len(outputs):
        raise GraphError(f"outputs must name one or more columns, each once, not {list(outputs)}.")
    for name, description in inputs.items():
        if not isinstance(description, tuple | list) or len(description) != 2:
            raise GraphError(f"input {name!r} needs a dtype and a shape, such as (np.float64, [None, 1]).")
        ctx.add_input_variable(name, *description)
    for component in components:
        with Export.of(ctx).step(component, None):
            _save(component, ctx)
    variables = add_outputs(ctx, {column: ctx.get_variable_name(column) for column in outputs}, inputs)
    for name in inputs:
        if ctx.is_variable_defined(name) and not ctx.is_variable_read(name):
            ctx.remove_variable(name)
    model = ctx.make_model()
    name_outputs(model, variables, inputs)
    return model


def _save(component: Any, ctx: OnnxContext) -> None:
    if not hasattr(component, "save_as_onnx"):
        raise UnsupportedError("it has no save_as_onnx method. Give it one, or export estimators with to_onnx.")
    if hasattr(component, "can_save_onnx") and not component.can_save_onnx(ctx):
        raise UnsupportedError("its can_save_onnx says that it cannot be saved. Remove it, or change its settings.")
    component.save_as_onnx(ctx)


def answer(component: Any, method: str, x: Frame) -> Any:
    """One method's answer from a component that is a step. It saves itself once, among columns of its own."""
    key = FEATURES, id(component), id(x)
    if key not in x.export.answers:
        before = _columns_of(x)
        with x.ctx.column_scope(before):
            _save(component, x.ctx)
            x.export.answers[key] = x, before, x.ctx.columns
        x.export.has_components = True
    _, before, after = x.export.answers[key]
    if method == "transform":
        return _transformed(component, x, before, after)
    if method == "predict_log_proba":
        return np.log(answer(component, "predict_proba", x))
    column = _COLUMNS.get(method) or (
        "PredictedLabel" if "PredictedLabel" in after or hasattr(component, "classes_") else "Score"
    )
    if column not in after or after[column] == before.get(column):
        raise UnsupportedError(f"for {method}, its save_as_onnx must bind the column {column!r}.")
    value = Value(x.ctx, after[column])
    value = value[:, 0] if value.shape[1:] == (1,) else value
    # ML.NET gives a binary classifier one probability.
    return np.stack([1 - value, value], axis=1) if column == "Probability" and value.ndim == 1 else value


def _columns_of(x: Frame) -> dict[str, str]:
    parts = {FEATURES: x, **(dict(zip(map(str, x.names), x.columns(), strict=True)) if x.names else {})}
    columns = {}
    for name, part in parts.items():
        try:
            columns[name] = part.dense().name
        except OnnxCtxError:  # text and numbers make no one matrix, and some columns are unreadable
            continue
    return columns


def _transformed(component: Any, x: Frame, before: dict[str, str], after: dict[str, str]) -> Frame:
    named_features = FEATURES in (x.names or ())
    if FEATURES in after and after[FEATURES] != before.get(FEATURES) and not named_features:
        return Frame.of(Value(x.ctx, after[FEATURES]))
    names = [name for name in after if name != FEATURES or named_features]
    if x.names is None and after == before:
        return x
    if not names:
        raise UnsupportedError(f"its save_as_onnx must rebind {FEATURES!r} or leave named columns.")
    kept = dict(zip(map(str, x.names), x.columns(), strict=True)) if x.names else {}
    parts = [kept[name] if after[name] == before.get(name) else Frame.of(Value(x.ctx, after[name])) for name in names]
    if any(part.width != 1 for part in parts) or not x.is_table:
        return Frame.concat(parts)
    return Frame.concat(parts, x.container).as_table(x.container, names)
