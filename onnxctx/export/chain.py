"""``export_components``: a chain of components and fitted estimators, saved in order as ML.NET saves its transforms."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from onnx import ModelProto

from onnxctx.array import Value
from onnxctx.array.fusion import fuse_linear_classifiers
from onnxctx.errors import GraphError
from onnxctx.export.components import save_component
from onnxctx.export.fitted import FittedSteps, as_fitted_step
from onnxctx.export.outputs import add_outputs, name_outputs
from onnxctx.export.state import Export
from onnxctx.graph.context import OnnxContext
from onnxctx.graph.types import Shape


def export_components(
    components: Iterable[Any],
    inputs: Mapping[str, tuple[Any, Shape]],
    outputs: Sequence[str] | None = None,
    *,
    slot_names: Mapping[str, Sequence[str]] | None = None,
    **context_options: Any,
) -> ModelProto:
    """Save components and fitted estimators in order, as ML.NET's ``ConvertToOnnx`` does.

    ``inputs`` gives each input column a dtype and a shape, and ``slot_names`` names the slots of those that have
    several. The model returns the columns named in ``outputs``, or else all columns. An estimator may come as
    ``(estimator, input_columns, output_column)``. The other options are those of :class:`OnnxContext`.

    >>> class Cap:
    ...     def save_as_onnx(self, ctx):
    ...         age, cap = ctx.get_variable_name("Age"), ctx.add_initializer(90.0)
    ...         ctx.create_node("Min", [age, cap], ctx.add_intermediate_variable("Age"))
    >>> model = export_components([Cap()], inputs={"Age": (np.float64, [None, 1])})
    >>> model.graph.output[0].name
    'Age.output'
    """
    if not isinstance(components, Iterable) or isinstance(components, str):
        raise GraphError("components must be a list. Put a single component in brackets.")
    if not isinstance(inputs, Mapping) or not isinstance(slot_names or {}, Mapping):
        raise GraphError("inputs and slot_names must be dicts by column, such as {'Age': (np.float64, [None, 1])}.")
    steps = list(components)
    for export in Export.attempts(**context_options):
        ctx = export.ctx
        _add_inputs(ctx, inputs, slot_names or {})
        has_estimators = _save_steps(ctx, steps)
    columns = _output_columns(ctx, outputs)
    variables = add_outputs(ctx, {column: Value(ctx, ctx.get_variable_name(column)) for column in columns}, inputs)
    for column in columns:
        _write_slot_names(ctx, column)
    for name in inputs:
        if ctx.is_variable_defined(name) and not ctx.is_variable_read(name):
            ctx.remove_variable(name)
    model = ctx.make_model(prune=has_estimators)  # their exporters write nodes that may turn out not to be needed
    fuse_linear_classifiers(model, ctx)
    name_outputs(model, variables, inputs)
    return model


def _add_inputs(ctx: OnnxContext, inputs: Mapping[str, Any], slot_names: Mapping[str, Sequence[str]]) -> None:
    for name, description in inputs.items():
        if not isinstance(description, tuple | list) or len(description) != 2:
            raise GraphError(f"input {name!r} needs a dtype and a shape, such as (np.float64, [None, 1]).")
        ctx.add_input_variable(name, *description)
    for name, names in slot_names.items():
        ctx.set_slot_names(name, names)


def _save_steps(ctx: OnnxContext, steps: list[Any]) -> bool:
    """Save each step, and return whether any was an estimator."""
    estimators = {position: found for position, step in enumerate(steps) if (found := as_fitted_step(step))}
    fitted, last = FittedSteps(ctx), max(estimators, default=None)
    for position, step in enumerate(steps):
        own = estimators.get(position)
        with Export.of(ctx).step(own.estimator if own else step):
            if own:
                fitted.save(own, is_last=position == last)
            else:
                save_component(step, ctx)
        if estimators:
            fitted.note_bindings()
    return bool(estimators)


def _output_columns(ctx: OnnxContext, outputs: Sequence[str] | None) -> list[str]:
    if outputs is None:
        columns = list(ctx.columns)
    else:
        columns = list(outputs) if isinstance(outputs, Iterable) and not isinstance(outputs, str) else [outputs]
    if not columns or not all(isinstance(column, str) for column in columns) or len(set(columns)) < len(columns):
        raise GraphError(f"outputs must name one or more columns, each once, not {columns}.")
    return columns


def _write_slot_names(ctx: OnnxContext, column: str) -> None:
    """ML.NET finds a column's slot names in the keys of a LabelEncoder that has this name and does nothing."""
    names = ctx.get_slot_names(column)
    if names:
        with ctx.column_scope({}):
            unused = ctx.add_intermediate_variable(f"mlnet.{column}.unusedOutput")
        key = ctx.add_initializer([names[0]], f"mlnet.{column}.unusedInput")
        table = {"keys_strings": names, "values_int64s": list(range(len(names)))}
        ctx.create_node("LabelEncoder", key, unused, f"mlnet.{column}.SlotNames", None, **table)
        ctx.keep(unused)
