"""The input types of an existing model, which a sample must take on before the model is verified with it.

A CSV's whole numbers are read as floats. Probing an int64 input with fractions would find a difference that no caller
can meet.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto

from onnxctx.cli import csv_files
from onnxctx.errors import InputError
from onnxctx.graph.types import STRING, DType, type_from_proto
from onnxctx.runner.interface import Interface


@dataclass(frozen=True)
class GivenTypes:
    """Without a model, as for an export, it knows no type and changes nothing."""

    dtypes: dict[str, DType] = field(default_factory=dict)  # by input, or by column of a matrix
    interface: Interface = field(default_factory=Interface)

    @staticmethod
    def of(model: ModelProto) -> GivenTypes:
        types = {info.name: type_from_proto(info.type) for info in model.graph.input}
        dtypes = {name: kind.dtype for name, kind in types.items() if kind.is_tensor and kind.dtype is not None}
        interface = Interface.of(model)
        dtypes = {own: dtype for name, dtype in dtypes.items() for own in interface.matrix_columns.get(name, [name])}
        if interface.input_dtype:  # the inputs then say nothing about the dtypes of the sample's numbers
            dtypes = {name: dtype for name, dtype in dtypes.items() if dtype.kind != "f"}
        return GivenTypes(dtypes, interface)

    def _dtype_of(self, label: Hashable) -> DType | None:
        """The dtype of the input that a column goes to: its own, or the one matrix that takes them all."""
        has_columns = self.interface.layout in ("columns", "matrix") or self.interface.numbers_as_text
        if len(self.dtypes) == 1 and not has_columns:
            return next(iter(self.dtypes.values()))
        return self.dtypes.get(str(label))

    def kind_of(self, label: Hashable) -> str | None:
        """Whether a column must be read as "text" or as "datetimes"."""
        if str(label) in self.interface.datetime_units:
            return "datetimes"
        dtype = self._dtype_of(label)
        return "text" if dtype is not None and dtype == STRING else None

    def applied(self, path: Path, rows: Any) -> Any:
        """The rows, with floats in the dtype of their input."""
        if not self.dtypes:
            return rows
        if hasattr(rows, "columns"):
            rows = rows.copy()
            for position, label in enumerate(rows.columns):
                rows.isetitem(position, self._cast(path, rows.iloc[:, position], label))
            return rows
        return self._cast(path, rows, getattr(rows, "name", None))

    def _cast(self, path: Path, values: Any, label: Hashable) -> Any:
        dtype = self._dtype_of(label)
        if dtype is None or dtype == STRING or self.kind_of(label) or values.dtype.kind != "f":
            return values
        if dtype.kind == "f":  # the other formats state their own precision
            return values.astype(dtype) if path.suffix.lower() in csv_files.SUFFIXES else values
        numbers = np.asarray(values, dtype=float)
        with np.errstate(invalid="ignore"):
            unfit = np.argwhere(numbers.astype(dtype) != numbers)
        if len(unfit):
            where = "the model's input" if label is None else f"the model's input for column {label!r}"
            raise InputError(
                f"{path}: {where} is {dtype}, and data row {unfit[0][0] + 1} holds {numbers[tuple(unfit[0])]}. "
                "Leave such rows out, or export the model again with this sample."
            )
        return values.astype(dtype)
