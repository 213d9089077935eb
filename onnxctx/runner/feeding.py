"""Turns a user's rows into a model's inputs, and names any column that does not fit."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from onnxctx import tables
from onnxctx.errors import GraphError, InputError
from onnxctx.graph.constants import as_array
from onnxctx.graph.types import STRING, Array, DType, VariableType
from onnxctx.runner.interface import Interface
from onnxctx.runner.records import Records

_WIDENED = np.typecodes["AllInteger"] + "?ef"  # what float64 holds


class Feeder:
    """Makes an array for each of a model's inputs. Columns that already fit skip the conversions."""

    def __init__(self, inputs: Mapping[str, VariableType], interface: Interface) -> None:
        self._inputs, self._interface = inputs, interface
        self._names = list(inputs)
        # For each input that is one column of numbers or text, its dtype.
        self._plain = {
            name: kind.dtype
            for name, kind in inputs.items()
            if (kind.shape or ())[1:] == (1,) and name not in interface.datetime_units and not interface.numbers_as_text
        }
        self.width = sum(math.prod(n for n in kind.shape or () if isinstance(n, int)) for kind in inputs.values())
        self.records = Records(interface.record_fields, interface.missing_string) if interface.record_fields else None

    def rows(self, X: Any) -> Any:
        """``X`` in a form whose rows can be picked."""
        if self.records is None:
            return tables.as_rows(X)
        if tables.is_frame(X) or isinstance(X, str | Mapping) or not isinstance(X, Iterable):
            raise InputError(f"this model takes a list of dicts or of lists, not {type(X).__name__}.")
        return list(X)

    def feed(self, X: Any) -> dict[str, Array]:
        if self.records is not None:
            fields = self.records.feed(X)
            return {name: fields[name] for name in self._names}
        inputs, plain, missing = {}, self._plain, self._interface.missing_string
        for name, data in zip(self._names, self._split(X), strict=True):
            values = _quickly(data, plain[name], missing) if name in plain else None
            if values is None:
                kind = self._inputs[name]
                values = _shaped(name, conform(name, data, kind, self._interface), kind)
            inputs[name] = values
        return inputs

    def _split(self, X: Any) -> Iterable[Any]:
        """The data for each input."""
        interface, inputs = self._interface, self._names
        if tables.is_frame(X):
            places = dict(zip(tables.column_labels(X), itertools.count()))
            if interface.layout == "columns" or (
                not interface.layout and (len(inputs) > 1 or places.keys() >= set(inputs))
            ):
                return map(tables.column_reader(X), _positions(places, inputs))
            if interface.feature_names and interface.feature_names != list(places):
                # The estimator was fitted on named columns, and exported with an array.
                positions = _positions(places, interface.feature_names)
                X = X.iloc[:, positions] if tables.container_of(X) == "pandas" else X[:, positions]
        elif tables.container_of(X) == "records":
            raise InputError("the rows are dicts, or lists of unequal length. This model takes a table.")
        elif interface.layout == "columns" or len(inputs) > 1:
            names = interface.feature_names or inputs
            if X.shape[1:] != (len(names),):
                raise InputError(
                    f"this model takes a data frame, or an array with the columns {names}, not shape {X.shape}."
                )
            columns = (X.toarray() if tables.container_of(X) == "sparse" else X).T
            return map(columns.__getitem__, _positions(dict(zip(names, itertools.count())), inputs))
        return [X] * len(inputs)


def _positions(places: Mapping[str, int], names: list[str]) -> list[int]:
    try:
        return list(map(places.__getitem__, names))
    except KeyError:
        missing = [name for name in names if name not in places]
        raise InputError(f"the model reads the columns {missing}, which the data lacks. Add or rename them.") from None


def _quickly(data: Any, dtype: DType | None, missing: str) -> Array | None:
    """One column as ``[N, 1]``, where nothing can be wrong with it or lost in conversion."""
    if type(data) is not np.ndarray:
        text = tables.text_of(data, missing) if dtype == STRING else None
        if text is not None:
            return text[:, None]
        data = tables.values_of(data)
    if data.ndim != 1:
        return None
    if data.dtype == dtype:
        return None if data.dtype.hasobject and set(map(type, data.tolist())) != {str} else data[:, None]
    return data.astype(np.float64)[:, None] if dtype == np.float64 and data.dtype.char in _WIDENED else None


def conform(name: str, data: Any, kind: VariableType, interface: Interface) -> Array:
    """The data in the input's dtype. Nothing but a float's last digits may be lost on the way."""
    values = tables.values_of(data)
    if values.dtype.kind in "Of" and (kind.dtype == STRING or values.dtype == STRING):
        gaps = np.equal(values, None) if values.dtype == STRING else np.isnan(values)  # type: ignore[call-overload,unused-ignore]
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
    if values.dtype.kind == "f" and kind.dtype == np.int64 and (np.abs(values) < 2**53).all():
        whole = values.astype(np.int64)
        values = whole if (whole == values).all() else values  # the check below goes through Python objects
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
