"""One polars column. Unlike pandas, polars tells null from NaN, and a null never changes a dtype."""

from __future__ import annotations

import sys
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from onnxctx import tables
from onnxctx.array import Value
from onnxctx.array.kernels import cast
from onnxctx.export.inputs import Sample
from onnxctx.export.spellings import GAP, UNKNOWN_SOURCE
from onnxctx.export.state import Export
from onnxctx.tables.objects import NOT_A_TIME
from onnxctx.tracing.engine.symbolic import refuse
from onnxctx.tracing.values.columns import OBJECT, Column, in_every_row


def polars() -> Any:
    return sys.modules["polars"]


def numpy_dtype(dtype: Any) -> Any:
    """The dtype in which the graph holds the values that are not null."""
    if dtype.is_numeric() or dtype == polars().Boolean or dtype.is_temporal():
        return polars().Series([], dtype=dtype).to_numpy().dtype
    return OBJECT


@dataclass(frozen=True, eq=False)
class Cells:
    """``[N, 1]`` values, or one constant, and flags for the nulls. The value under a null means nothing."""

    values: Any
    dtype: Any
    nulls: Any = None  # flags, one constant flag, or None if there can be no null
    origin: Column | None = None  # for times and lists, and for a column that the code has not changed
    # The sample's columns of floats whose NaN the model takes for a null, or for NaN. Only some operations care.
    doubtful: frozenset[int] = frozenset()

    @staticmethod
    def of_column(column: Column, dtype: Any) -> Cells:
        if column.kind == "list":
            return Cells(None, dtype, column.absent, column)
        nulls, values = column.gaps() if column.may_have_gaps else None, column.matrix
        if column.kind == "number" and values.dtype != numpy_dtype(dtype):
            values = (values if nulls is None else np.where(nulls, 0, values)).astype(numpy_dtype(dtype))
        if not dtype.is_float() or column.x.table_dtype is None:
            return Cells(values, dtype, nulls, column)
        nulls = None if _holds_nan(values, column.x.source) else nulls
        return Cells(values, dtype, nulls, column, frozenset({column.x.source}))

    @staticmethod
    def of_series(series: Any, like: Value) -> Cells:
        """From a real Series of one value."""
        value, dtype = series[0] if series.dtype != polars().List else series.to_list()[0], series.dtype
        if isinstance(value, str):
            Export.of(like.ctx).spellings.learn(UNKNOWN_SOURCE, [value])
        if dtype.is_temporal() and value is not None:
            return Cells(series.to_numpy()[0], dtype)
        return Cells(value, dtype, np.True_ if value is None else None)

    @property
    def is_constant(self) -> bool:
        return not isinstance(self.values, Value) and self.origin is None

    @cached_property
    def null_flags(self) -> Any:
        return np.False_ if self.nulls is None else self.nulls

    def as_dtype(self, dtype: Any) -> Any:
        """The values in another dtype of the same kind."""
        held = numpy_dtype(dtype)
        if held == OBJECT:
            if numpy_dtype(self.dtype) != OBJECT and self.values is not None:
                refuse("mixing text and numbers in one polars expression", "Cast the numbers first.")
            return GAP if self.values is None else self.values
        if held.kind in "Mm":
            if isinstance(self.values, Value) and self.dtype != dtype:
                refuse("mixing times of different dtypes in one polars expression", "Cast them first.")
            return self.values if isinstance(self.values, Value) else np.array(self.values, held).view(np.int64)
        return cast(0 if self.values is None else self.values, held)

    def settle_doubts(self, like: Value) -> None:
        """The answer differs between null and NaN, so have ``load`` refuse the one that the model does not follow."""
        export = Export.of(like.ctx)
        for source in self.doubtful:
            export.for_load.gap_kinds[source] = "nan" if _holds_nan(like, source) else "None"

    def column(self, like: Value) -> Column:
        """The column as the rest of the export holds it."""
        if self.origin is not None:
            return self.origin
        held, values = numpy_dtype(self.dtype), self.as_dtype(self.dtype)
        values = in_every_row(like, values[()] if isinstance(values, np.ndarray) else values)
        if self.nulls is not None:
            gap = GAP if held == OBJECT else NOT_A_TIME if held.kind in "Mm" else np.nan
            values = np.where(self.nulls, gap, values.astype(float) if held.kind in "iub" else values)
        details: dict[str, Any] = {"time_dtype": held, "time_zone": getattr(self.dtype, "time_zone", None)}
        if self.dtype in (polars().Categorical, polars().Enum):
            listed = self.dtype.categories.to_list() if self.dtype == polars().Enum else []
            return Column.of(values, OBJECT, categories=np.array(listed, dtype=object))
        return Column.of(values, **details) if held.kind in "Mm" else Column.of(values, values.dtype)

    def with_nulls(self, nulls: Any) -> Cells:
        return replace(self, nulls=nulls if isinstance(nulls, Value) or nulls else None, origin=None)


def _holds_nan(like: Value, source: int) -> bool:
    """Whether the sample's column has NaN. The model then takes its missing values for that, and not for nulls."""
    sample = like.ctx.attachments.get(Sample)
    return sample is not None and bool(tables.column_reader(sample.rows)(source).is_nan().any())
