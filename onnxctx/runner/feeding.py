"""Finds the data for each of a model's inputs in a user's rows."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any, TypeVar

import numpy as np

from onnxctx import tables
from onnxctx.errors import InputError
from onnxctx.graph.types import STRING, Array, VariableType, declared_type
from onnxctx.runner.columns import InputColumn
from onnxctx.runner.interface import Interface
from onnxctx.runner.quick import QuickRecords
from onnxctx.runner.records import RecordFeeder
from onnxctx.tables.objects import LARGEST_EXACT_INTEGER, object_vector

T = TypeVar("T")


class Feeder:
    """Makes an array for each of a model's inputs."""

    def __init__(self, inputs: Mapping[str, VariableType], interface: Interface) -> None:
        self._interface, self._inputs = interface, []
        self._matrices = {name: own for name, own in interface.matrix_columns.items() if name in inputs}
        for name, kind in inputs.items():
            if name in self._matrices:
                single = declared_type(kind.dtype, [None, 1])
                self._inputs += [InputColumn(column, single, interface, name) for column in self._matrices[name]]
            else:
                self._inputs.append(InputColumn(name, kind, interface))
        self._names = [column.name for column in self._inputs]
        self._by_column = interface.layout in ("columns", "matrix") or len(inputs) > 1
        self._are_vectors = bool(inputs) and all(len(kind.shape or ()) == 1 for kind in inputs.values())
        self._quick = QuickRecords(self._inputs, interface) if interface.layout in ("columns", "matrix") else None
        # The dtype and width of an array that the model's only input takes as it is, if there is such an array.
        takes_arrays = [*self._matrices.values()] == [interface.feature_names] and all(c.plain for c in self._inputs)
        self._plain_matrix = (self._inputs[0].dtype, (len(self._inputs),)) if takes_arrays else None
        self.width = sum(math.prod(n for n in kind.shape or () if isinstance(n, int)) for kind in inputs.values())
        self.records = (
            RecordFeeder(interface.record_fields, interface.missing_string) if interface.record_fields else None
        )

    def rows(self, X: Any) -> Any:
        """``X`` in a form whose rows can be picked."""
        if self.records is not None:
            if tables.is_frame(X) or isinstance(X, str) or not isinstance(X, Iterable):
                raise InputError(f"this model takes a dict, or a list of dicts or of lists, not {type(X).__name__}.")
            return [X] if isinstance(X, Mapping) else list(X)
        if isinstance(X, Mapping):
            return self._from_records([X]) if self._is_one_record(X) else self._from_columns(X)
        is_list_of_arrays = isinstance(X, list | tuple) and all(isinstance(item, np.ndarray) for item in X[:1])
        if not self._interface.layout and self._by_column and is_list_of_arrays and len(X) == len(self._names):
            raise InputError(f"these arrays could be rows or inputs. Pass a dict with the keys {self._names}.")
        X = tables.as_rows(X)
        return self._from_records(X) if tables.container_of(X) == "records" else X

    # Dicts

    @property
    def _keys(self) -> list[str]:
        """The names that a record or a dict of columns must have."""
        return self._names if self._interface.layout != "array" else self._interface.feature_names or self._names

    def _names_the_input(self, X: Mapping[Any, Any]) -> bool:
        """Whether a dict holds the only input itself, and not its columns, one of which may have the input's name."""
        if not self._names or self._names[0] not in X:
            return False
        return self._names[0] not in (self._interface.feature_names or ()) or np.ndim(X[self._names[0]]) == 2

    def _is_one_record(self, X: Mapping[Any, Any]) -> bool:
        if not self._interface.layout or not self._inputs:  # nothing says that this model's inputs are columns
            return bool(self._are_vectors and all(map(np.isscalar, _values_at(X, self._names))))
        if not self._by_column and self._interface.feature_names and self._names_the_input(X):
            return False
        (value,) = _values_at(X, self._keys[:1])
        if self._inputs[0].holds_lists:
            return all(isinstance(item, str) for item in value) if isinstance(value, Iterable) else True
        return isinstance(value, str) or not isinstance(value, Iterable)

    def _from_records(self, records: Sequence[Any]) -> tables.Columns:
        if not all(isinstance(record, Mapping) for record in records):
            raise InputError("the rows are lists of unequal length, or are not all dicts. This model takes a table.")
        keys = self._keys
        columns = zip(*(_values_at(record, keys) for record in records), strict=True)
        return tables.Columns(dict(zip(keys, (object_vector(list(c)) for c in columns), strict=True)), len(records))

    def _from_columns(self, X: Mapping[Any, Any]) -> tables.Columns:
        keys = self._names if not self._by_column and self._names_the_input(X) else self._keys
        is_table = bool(self._interface.layout) and (self._by_column or keys != self._names)
        columns, given = {}, dict(zip(keys, _values_at(X, keys), strict=True))
        for key, data in (_in_one_order(given) if is_table else given).items():
            if is_table and (isinstance(data, str) or not isinstance(data, Iterable)):
                raise InputError(f"{key!r} is a single value, and {keys[0]!r} a column. Pass one record, or columns.")
            plain = is_table and tables.reader_of(data).container == "array" and not isinstance(data, np.ndarray)
            columns[key] = object_vector(list(data)) if plain else data if hasattr(data, "shape") else np.asarray(data)
        counts = {key: tables.row_count(data) for key, data in columns.items() if data.shape}
        if is_table and len(set(counts.values())) > 1:
            raise InputError(f"the columns differ in length: {counts}.")
        return tables.Columns(columns, next(iter(counts.values()), 1))

    # Inputs

    def feed(self, X: Any) -> dict[str, Array]:
        if self.records is not None:
            fields = self.records.feed(X)
            return {own.name: own.from_field(fields[own.name]) for own in self._inputs}
        if type(X) is np.ndarray and (X.dtype, X.shape[1:]) == self._plain_matrix:
            return dict.fromkeys(self._matrices, X)
        self._check_form(X)
        from_dicts, inputs = isinstance(X, tables.Columns), {}
        # The columns of one array cannot have dtypes of their own, and neither have those that come from records.
        minds_dtypes = self._interface.refused_dtypes and (tables.is_frame(X) or not self._by_column)
        for column, data in zip(self._inputs, self._split(X), strict=True):
            if minds_dtypes and not (from_dicts and getattr(data, "dtype", 0) == STRING):
                column.check_dtype(data)
            if column.plain and type(data) is np.ndarray and data.dtype == column.dtype and data.ndim == 1:
                inputs[column.name] = data[:, None]
            else:
                inputs[column.name] = column.feed(data, loose=from_dicts and getattr(data, "dtype", 0) == STRING)
        return self._joined(inputs)

    def feed_records(self, X: Any) -> dict[str, Array] | None:
        """The inputs for a record, or a list of them, that holds only plain values. None for any other rows."""
        records = [X] if type(X) is dict else X if type(X) is list and X and type(X[0]) is dict else None
        if self._quick is None or records is None or not (len(records) == 1 or set(map(type, records)) == {dict}):
            return None
        groups, count = self._quick.by_dtype(records), len(records)
        if groups is None or (self._quick.others and type(X) is dict and not self._is_one_record(X)):
            return None
        if self._matrices and not self._quick.others:  # the matrices were declared in the order of their dtypes
            return {name: own.reshape(count, -1) for name, (_, own) in zip(self._matrices, groups, strict=True)}
        inputs: dict[str, Array] = {}
        for names, values in groups:
            by_column = values[:, None, None] if count == 1 else values.reshape(count, -1, 1).swapaxes(0, 1).copy()
            inputs.update(zip(names, by_column, strict=False))
        for column in self._quick.others:
            values = object_vector([_values_at(record, [column.name])[0] for record in records])
            inputs[column.name] = column.feed(values, loose=True)
        return self._joined(inputs)

    def _joined(self, columns: dict[str, Array]) -> dict[str, Array]:
        """The inputs, with the columns of each matrix side by side."""
        if not self._matrices:
            return columns
        matrices = {name: np.concatenate([columns.pop(n) for n in own], axis=1) for name, own in self._matrices.items()}
        return columns | matrices

    def _check_form(self, X: Any) -> None:
        refused = self._interface.refused_forms
        if not refused:
            return
        if "index" in refused and not tables.has_default_index(X):
            raise InputError(
                "the rows' index is not 0, 1, 2..., and the estimator's code pairs it with one that is, so the "
                "estimator would mix the rows up. Pass X.reset_index(drop=True)."
            )
        form = "sparse" if tables.reader_of(X).container == "sparse" else "dense"
        if form in refused:
            other = "dense" if form == "sparse" else "sparse"
            raise InputError(
                f"the rows are {form} and the sample was {other}, and the estimator answers the two differently. "
                f"Export with a {form} sample."
            )
        if form == "sparse" and "stored zeros" in refused and not X.data.all():
            raise InputError(
                "the sparse matrix stores zeros, which the estimator tells from absent entries and the model cannot. "
                "Call X.eliminate_zeros() if they mean absent, or fit and export with dense rows."
            )

    def _split(self, X: Any) -> Iterable[Any]:
        """The data for each input."""
        interface, inputs = self._interface, self._names
        if tables.is_frame(X):
            places, read = dict(zip(tables.column_labels(X), itertools.count())), tables.column_reader(X)
            whole = not interface.layout or (isinstance(X, tables.Columns) and list(places) == inputs)
            if self._by_column or (whole and places.keys() >= set(inputs)):
                return map(read, _picked(places, inputs))
            # The model was exported with an array. If it was fitted on named columns, they may come in any order.
            # LightGBM stores those names with underscores in place of spaces.
            names = interface.feature_names or list(places)
            places = {name.replace(" ", "_"): place for name, place in places.items()} | places
            return [self._matrix(X, [read(position) for position in _picked(places, names)]) for _ in inputs]
        if not self._by_column:
            return [X] * len(inputs)
        names = interface.feature_names or inputs
        if X.shape[1:] != (len(names),):
            raise InputError(
                f"this model takes a data frame, or an array with the columns {names}, not shape {X.shape}."
            )
        columns = tables.reader_of(X).as_numpy(X).T
        return map(columns.__getitem__, _picked(dict(zip(names, itertools.count())), inputs))

    def _matrix(self, X: Any, columns: list[Any]) -> Array:
        """A frame's columns side by side, as an estimator would join them."""
        target = self._inputs[0]
        if "frames" in target.refused:
            raise InputError(
                "the sample was a matrix with the codes of categories, so the model cannot read named columns. "
                "Pass such a matrix, or export with a data frame like the training data."
            )
        for data in columns if "categories" in target.refused else ():
            target.check_categories(data)
        parts = [tables.values_of(data) for data in columns]
        if parts and all(part.dtype.kind in "fiub" for part in parts) and not isinstance(X, tables.Columns):
            matrix = np.column_stack(parts)
            if matrix.dtype.kind != "f" or not (np.abs(matrix) >= LARGEST_EXACT_INTEGER).any():
                return matrix
        objects = np.empty((tables.row_count(X), len(columns)), object)
        for position, data in enumerate(columns):
            objects[:, position] = object_vector(tables.reader_of(data).items(data))
        return objects


def _in_one_order(columns: dict[str, Any]) -> dict[str, Any]:
    """The columns, such that a position is the same row in each.

    A dict, as ``DataFrame.to_dict`` gives for each column, and a pandas series have labels for their rows.
    """
    labelled: dict[str, Any] = {}
    for key, data in columns.items():
        if isinstance(data, Set):
            raise InputError(f"column {key!r} is a set, whose values have no order. Pass a list.")
        if isinstance(data, Mapping):
            labelled[key] = list(data)
        elif tables.reader_of(data).container == "pandas" and hasattr(data, "index"):
            labelled[key] = data.index
    for (key, labels), (other, others) in itertools.pairwise(labelled.items()):
        if not (labels.equals(others) if type(labels) is type(others) is not list else list(labels) == list(others)):
            raise InputError(
                f"the columns {key!r} and {other!r} label their rows differently. Align them in a data frame first."
            )
    return {key: list(data.values()) if isinstance(data, Mapping) else data for key, data in columns.items()}


def _values_at(record: Mapping[Any, Any], keys: list[str]) -> list[Any]:
    try:
        return [record[key] for key in keys]
    except KeyError:  # an input has the name of its column, which may be labelled by a number
        return _picked({str(key): value for key, value in record.items()}, keys)


def _picked(places: Mapping[str, T], names: list[str]) -> list[T]:
    try:
        return list(map(places.__getitem__, names))
    except KeyError:
        missing = [name for name in names if name not in places]
        listed = f"{missing[:20]}{f' and {len(missing) - 20} more' * (len(missing) > 20)}"
        raise InputError(f"the model reads the columns {listed}, which the data lacks. Add or rename them.") from None
