"""Turns a user's rows into a model's inputs, and names any column that does not fit."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from onnxctx.errors import GraphError, InputError
from onnxctx.graph.constants import as_array
from onnxctx.graph.types import STRING, Array, VariableType
from onnxctx.runner import tables
from onnxctx.runner.interface import Interface


def feed(X: Any, inputs: Mapping[str, VariableType], interface: Interface) -> dict[str, Array]:
    """An array for each input."""
    data = _split(X, inputs, interface)
    return {name: _shaped(name, conform(name, data[name], kind, interface), kind) for name, kind in inputs.items()}


def _split(X: Any, inputs: Mapping[str, VariableType], interface: Interface) -> dict[str, Any]:
    if interface.layout == "records":
        if tables.container_of(X) != "records" and tables.row_count(X):
            raise InputError(f"this model takes a list of dicts, not {type(X).__name__}.")
        absent = {name: None if kind.dtype == STRING else 0 for name, kind in inputs.items()}
        return {name: np.fromiter((row.get(name, gap) for row in X), object, len(X)) for name, gap in absent.items()}
    if tables.is_frame(X):
        labels = tables.column_labels(X)
        if interface.layout == "columns" or (
            not interface.layout and (len(inputs) > 1 or labels.keys() >= inputs.keys())
        ):
            return _columns(X, labels, list(inputs))
        if interface.feature_names:  # the estimator was fitted on named columns, and exported with an array
            X = X[[column.name for column in _columns(X, labels, interface.feature_names).values()]]
    elif interface.layout == "columns" or len(inputs) > 1:
        names = interface.feature_names or list(inputs)
        if X.shape[1:] != (len(names),):
            raise InputError(
                f"this model takes a data frame, or an array with the columns {names}, not shape {X.shape}."
            )
        X = X.toarray() if tables.container_of(X) == "sparse" else X
        return {name: X[:, position] for position, name in enumerate(names)}
    return dict.fromkeys(inputs, X)


def _columns(frame: Any, labels: Mapping[str, Any], names: list[str]) -> dict[str, Any]:
    if missing := [name for name in names if name not in labels]:
        raise InputError(f"the model reads the columns {missing}, which the data lacks. Add or rename them.")
    return {name: frame[labels[name]] for name in names}


def conform(name: str, data: Any, kind: VariableType, interface: Interface) -> Array:
    """The data in the input's dtype. Nothing but a float's last digits may be lost on the way."""
    values = tables.values_of(data)
    if values.dtype.kind in "Of" and (kind.dtype == STRING or values.dtype == STRING):
        gaps = np.equal(values, None) if values.dtype == STRING else np.isnan(values)  # type: ignore[call-overload]
        if gaps.all():  # a column of nothing but gaps has no type of its own
            values = np.full(values.shape, None if kind.dtype == STRING else np.nan)
        if kind.dtype == STRING and values.dtype == STRING:
            return _text(name, values, gaps, interface)
    if unit := interface.datetime_units.get(name):
        if values.dtype.kind not in "Mm":
            raise InputError(f"column {name!r} must hold datetimes without a time zone, not {_held(values)}.")
        return values.astype(f"{values.dtype.kind}8[{unit}]").view(np.int64)
    if kind.dtype == STRING or values.dtype.kind not in "fiub":
        wanted = "text" if kind.dtype == STRING else "numbers"
        raise InputError(f"column {name!r} must hold {wanted}, not {_held(values)}. Convert it as it was for fitting.")
    try:
        return values if values.dtype == kind.dtype else as_array(values, kind.dtype)
    except GraphError as error:
        raise InputError(
            f"column {name!r} is {kind.dtype} in the model, and {str(error).partition('. ')[0]}. "
            "To allow such values, export with a sample in which it is float64."
        ) from None


def _text(name: str, values: Array, gaps: Array, interface: Interface) -> Array:
    if interface.numbers_as_text and values.ndim == 2:
        values, numeric = values.copy(), [i for i in interface.numbers_as_text if i < values.shape[1]]
        numbers = tables.values_of(values[:, numeric])
        if numbers.dtype == STRING and tables.foreign_types(numbers):
            raise InputError(f"the columns {numeric} of {name!r} must hold numbers, not text.")
        values[:, numeric], gaps[:, numeric] = numbers.astype(float).astype(str), False
    if tables.foreign_types(values):
        raise InputError(f"column {name!r} must hold text, not {_held(values)}. Convert it as it was for fitting.")
    return np.where(gaps, np.array(interface.missing_string, dtype=object), values) if gaps.any() else values


def _held(values: Array) -> str:
    return str(values.dtype) if values.dtype != STRING else ", ".join(tables.foreign_types(values)) or "text"


def _shaped(name: str, values: Array, kind: VariableType) -> Array:
    shape = kind.shape or ()
    if values.ndim == 1 and len(shape) == 2 and (shape[1] == 1 or not len(values)):
        return values.reshape(len(values), shape[1] if isinstance(shape[1], int) else 0)
    if values.shape[1:] == (1,) and len(shape) == 1:
        return values[:, 0]
    sizes = zip(shape[1:], values.shape[1:], strict=False)
    if values.ndim != len(shape) or any(isinstance(wanted, int) and wanted != size for wanted, size in sizes):
        raise InputError(f"input {name!r} has shape {list(shape)}, and the data has {list(values.shape)}.")
    return values
