"""Fitted estimators among components: the columns that each one reads, and those that it binds."""

from __future__ import annotations

import contextlib
import itertools
from dataclasses import dataclass, replace
from typing import Any

from onnxctx.array import Value, op
from onnxctx.errors import GraphError, UnsupportedError
from onnxctx.export.calls import call
from onnxctx.export.components import FEATURES, METHOD_COLUMNS
from onnxctx.export.conversion import default_methods, names_in, names_out
from onnxctx.export.frame import Frame
from onnxctx.export.inputs import BATCH
from onnxctx.export.nesting import check_depth
from onnxctx.export.outputs import one_tensor
from onnxctx.export.spellings import UNKNOWN_SOURCE
from onnxctx.export.state import Export
from onnxctx.graph.context import OnnxContext
from onnxctx.graph.types import STRING

_SIGNS_OF_LABELS = ("classes_", "labels_", "cluster_centers_", "predict_proba")


@dataclass(frozen=True)
class FittedStep:
    """An estimator, with the columns that it reads and binds if the caller named them."""

    estimator: Any
    inputs: list[str] | None = None
    output: str | None = None


def as_fitted_step(step: Any) -> FittedStep | None:
    """The step as an estimator, or None if it is a component or nothing that can be saved."""
    if isinstance(step, tuple) and not hasattr(step, "save_as_onnx"):
        estimator, inputs, output = (*step, None, None, None)[:3]
        columns: list[Any] = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
        named = columns and all(isinstance(name, str) for name in columns) and isinstance(output, str | None)
        if len(step) > 3 or not named or not default_methods(estimator):
            raise GraphError("a step in a tuple is (estimator, input columns) or (estimator, input columns, output).")
        return FittedStep(estimator, columns, output)
    is_estimator = not hasattr(step, "save_as_onnx") and not isinstance(step, type) and default_methods(step)
    return FittedStep(step) if is_estimator else None


class FittedSteps:
    """Saves estimators into a context that they share with components."""

    def __init__(self, ctx: OnnxContext) -> None:
        self.ctx, self.spellings = ctx, Export.of(ctx).spellings
        self._frames: dict[str, Frame] = {}  # transformers' results by variable, so that a sparse one stays sparse
        self._steps_done = 0
        self._bound_at: dict[tuple[str, str], int] = {}  # the step that bound each column to each of its variables
        self.note_bindings()

    def note_bindings(self) -> None:
        """Call this after each step."""
        for binding in self.ctx.columns.items():
            self._bound_at.setdefault(binding, self._steps_done)
        self._steps_done += 1

    def save(self, step: FittedStep, *, is_last: bool) -> None:
        """Save one estimator. As in a Pipeline, one that can both transform and predict predicts only if it is last."""
        estimator = step.estimator
        check_depth(estimator)
        columns = step.inputs or self._default_inputs(estimator)
        x, methods = self._read(estimator, columns), default_methods(estimator)
        if methods == ["transform"] or (hasattr(estimator, "transform") and not is_last):
            self._bind_transformed(step, columns, call(estimator, "transform", x))
            return
        gives_labels = len(methods) > 1 or any(hasattr(estimator, name) for name in _SIGNS_OF_LABELS)
        for method in methods:
            column = METHOD_COLUMNS.get(method) or ("PredictedLabel" if gives_labels else "Score")
            self._bind_answer(estimator, method, x, step.output if step.output and method == methods[0] else column)
        if "predict_proba" in methods and hasattr(estimator, "decision_function"):
            with contextlib.suppress(UnsupportedError):  # That column is left out, and the others are still bound.
                self._bind_answer(estimator, "decision_function", x, "Score")

    # Reading

    def _default_inputs(self, estimator: Any) -> list[str]:
        """The columns that the estimator was fitted on, if all exist and "Features" is not a later version of them."""
        ctx, names = self.ctx, names_in(estimator)
        if not names or not all(map(ctx.contains_column, names)):
            if names and not ctx.contains_column(FEATURES):
                missing = [name for name in names if not ctx.contains_column(name)]
                raise GraphError(f"it was fitted on the columns {missing}, which are missing. Add them to inputs.")
            return [FEATURES]
        if not ctx.contains_column(FEATURES) or self._age(FEATURES) <= max(map(self._age, names)):
            return names
        slots = ctx.get_slot_names(FEATURES)
        if slots is None and (ctx.retrieve_shape_or_none(ctx.get_variable_name(FEATURES)) or [])[1:] == [len(names)]:
            raise GraphError(
                f"it could read {FEATURES!r} or the columns {names}. Give it as (estimator, input columns)."
            )
        return [FEATURES] if slots == names else names

    def _age(self, column: str) -> int:
        return self._bound_at[column, self.ctx.get_variable_name(column)]

    def _read(self, estimator: Any, columns: list[str]) -> Frame:
        parts, fitted_names = [self._frame_of(column) for column in columns], names_in(estimator)
        if fitted_names is None:
            x = Frame.concat(parts)
            is_text = x.width == 1 and x.dtype == STRING and not hasattr(estimator, "n_features_in_")
            return x.column(0) if is_text else x  # A vectorizer takes a list of texts.
        names: list[Any] = []
        for column, part in zip(columns, parts, strict=True):
            is_own = part.width == 1 and column in fitted_names
            slots = [column] if is_own else self.ctx.get_slot_names(column)
            names.extend(slots or itertools.repeat(None, part.width))
        if len(names) == len(fitted_names):  # Slots without a name are matched by position.
            names = [own if own in fitted_names else name for own, name in zip(names, fitted_names, strict=True)]
        elif None in names:
            raise GraphError(f"it was fitted on {len(fitted_names)} columns, and {columns} hold {len(names)}.")
        return Frame.concat(parts, "pandas").as_table("pandas", names)

    def _frame_of(self, column: str) -> Frame:
        variable = self.ctx.get_variable_name(column)
        if variable not in self._frames:
            value = Value(self.ctx, variable)
            if value.ndim not in (1, 2) or not all(isinstance(size, int) for size in value.shape[1:]):
                raise GraphError(f"column {column!r} has shape {list(value.shape)}, and it needs [rows, fixed width].")
            if value.shape[0] != BATCH:  # Exporters recognize the batch axis by this name.
                value = op.Identity(value, types=[(value.dtype, [BATCH, *value.shape[1:]])], check=False)
            self._frames[variable] = Frame.of(self.spellings.read(UNKNOWN_SOURCE, value))
        return self._frames[variable]

    # Binding

    def _bind_transformed(self, step: FittedStep, read: list[str], result: Frame) -> None:
        names = names_out(step.estimator, result)
        names = names if names is not None and len(names) == result.width else None
        is_mixed = len({block.dtype == STRING for block in result.blocks}) > 1
        if step.output is None and names is not None:
            for position, name in enumerate(names):
                if is_mixed or name in read:
                    self._bind(name, result.select([position]), None)
            if is_mixed:  # One tensor cannot hold them, and the column's old variable is out of date.
                if self.ctx.contains_column(FEATURES) and FEATURES not in names:
                    self.ctx.remove_column(FEATURES)
                return
        self._bind(step.output or FEATURES, result, names)

    def _bind_answer(self, estimator: Any, method: str, x: Frame, column: str) -> None:
        answer = call(estimator, method, x)
        if isinstance(answer, list):  # one matrix for each target
            self.ctx.bind_column(column, op.SequenceConstruct(*answer).name)
            return
        result, classes = Frame.of(answer), getattr(estimator, "classes_", ())
        by_class = method != "predict" and len(classes) == result.width
        by_pair = method == "decision_function" and getattr(estimator, "decision_function_shape", "") == "ovo"
        self._bind(column, result, list(map(str, classes)) if by_class and not by_pair else None)

    def _bind(self, column: str, result: Frame, slot_names: list[str] | None) -> None:
        value = one_tensor(replace(result, flat=False))
        variable = self.spellings.written(value).name
        self._frames[variable] = result
        self.ctx.bind_column(column, variable)
        if slot_names is not None:
            self.ctx.set_slot_names(column, slot_names)
