"""One pandas column's operations, with pandas' rules for gaps and dtypes. Series and DataFrame share them."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from onnxctx.array import Symbolic, Value, filled, labels_at, lookup, require_all, size_of
from onnxctx.array.lookup import replace as replace_text
from onnxctx.array.ufuncs import is_text
from onnxctx.errors import ColumnTypeError
from onnxctx.export.blocks.dense import Dense
from onnxctx.export.categorical import as_key
from onnxctx.export.frame import Frame
from onnxctx.graph.types import STRING, DType
from onnxctx.tables import is_missing
from onnxctx.tracing.arrays import with_batch
from onnxctx.tracing.dates import FIELDS, NOT_A_TIME, tick_of
from onnxctx.tracing.symbolic import COMPARISONS, refuse


@dataclass(frozen=True, eq=False)
class Column:
    """A flat Frame, and the dtype that pandas would report.

    Where pandas turns integers into floats only if a batch has gaps, the values are floats and the dtype is integer.
    """

    x: Frame
    dtype: Any
    listed: bool = False  # the code itself gave the categories of `dtype`

    @staticmethod
    def of(value: Symbolic, dtype: Any = None, **details: Any) -> Column:
        """From a vector or a one-column matrix."""
        x = Frame((Dense(value.reshape(-1, 1), **details),), value, flat=True)
        return Column(x, dtype_of(x) if dtype is None else dtype)

    @property
    def matrix(self) -> Symbolic:
        """The values as ``[N, 1]``, the shape in which columns enter and are joined."""
        return with_batch(self.x.dense())

    @property
    def text(self) -> bool:
        return bool(self.x.dtype == STRING)

    @property
    def nullable(self) -> bool:
        return not isinstance(self.dtype, np.dtype) and self.dtype.kind in "iufb"

    def gaps(self) -> Symbolic:
        return self.x.is_missing(sys.modules["pandas"].NA).dense()

    def gap(self) -> Any:
        return self.x.export.spellings.gap() if self.text else np.nan

    def fill(self, value: Any) -> Column:
        if self.x.time_dtype or isinstance(value, Column | Value):
            return self.keep(~self.gaps(), value)
        return self if is_missing(value) else Column(self.x.fill_missing([value], sys.modules["pandas"].NA), self.dtype)

    def keep(self, condition: Symbolic, other: Any) -> Column:
        """``Series.where``."""
        if self.x.time_dtype:
            return replace_values(self, np.where(condition, self.matrix, _ticks(other, self.x.time_dtype)))
        if isinstance(other, Column):
            other = other.matrix
        elif not isinstance(other, Value) and is_missing(other):
            other = self.gap()
        if isinstance(other, str):
            self.x.export.spellings.learn(self.x.source, [other] if other != self.gap() else [])
        return replace_values(self, np.where(condition, self.matrix, _scalar(other)))

    def _note_text(self, keys: Any) -> None:
        if not self.text and {isinstance(key, str) for key in keys if not is_missing(key)} == {True}:
            self.x.export.met_text.add(self.x.source)

    def require_datetimes(self, use: str) -> None:
        if self.x.time_dtype is None:
            problem = f"{self.x.export.describe(self.x.source)} holds {self.dtype}, and {use} needs datetimes"
            raise ColumnTypeError.of(self.x.source, "datetimes", problem)

    def isin(self, members: Any) -> Symbolic:
        self._note_text(members)
        keys = [key for key in members if is_missing(key) or isinstance(key, str) == self.text or self.x.time_dtype]
        return self.x.encode(_objects(keys), np.ones(len(keys), dtype=bool), False)

    def map(self, table: Mapping[Any, Any], default: Any = np.nan) -> Column:
        self._note_text(table)
        table = {key: value for key, value in table.items() if is_missing(key) or isinstance(key, str) == self.text}
        values = [*table.values(), default]
        known = [value for value in values if not is_missing(value)]
        if any(isinstance(value, str) for value in known):
            if not all(isinstance(value, str) for value in known):
                refuse("a mapping to both text and numbers")
            self.x.export.spellings.learn(-1, known)
            *outputs, default = (self.x.export.spellings.gap() if is_missing(value) else value for value in values)
            return Column.of(self.x.encode(_objects(table), _objects(outputs), default))
        *numbers, default = (np.nan if is_missing(value) else float(value) for value in values)
        whole = np.array(known).dtype if known and not any(map(is_missing, table.values())) else None
        return Column.of(self.x.encode(_objects(table), np.array(numbers, dtype=float), default), whole)

    def substitute(self, table: Mapping[Any, Any]) -> Column:
        """``Series.replace``."""
        table = {key: value for key, value in table.items() if is_missing(key) or isinstance(key, str) == self.text}
        if not table:
            return self
        if self.x.time_dtype:
            refuse("replace on datetimes")
        if self.text and all(isinstance(value, str) or is_missing(value) for value in table.values()):
            spellings, source = self.x.export.spellings, self.x.source
            spellings.learn(source, [*table, *table.values()])
            pairs = [
                (old, new)
                for key, new in table.items()
                for old in (spellings.missing(source) if is_missing(key) else [key])
            ]
            return replace_values(
                self, replace_text(self.matrix, {k: self.gap() if is_missing(v) else v for k, v in pairs})
            )
        mapped, listed = self.map(table), self.isin(table)
        if mapped.text:
            refuse("replacing some numbers with text")
        if self.text:  # what is left stays text, which no later step reads as a number
            require_all(listed | self.gaps(), f"unknown category in {self.x.describe()}")
            return mapped
        exact = all(np.array(value).astype(self.x.dtype) == value for value in table.values() if not is_missing(value))
        narrow = exact and (self.x.dtype.kind == "f" or not any(map(is_missing, table.values())))
        return self.keep(~listed, Column.of(mapped.matrix.astype(self.x.dtype)) if narrow else mapped)

    def astype(self, dtype: Any) -> Column:
        pandas = sys.modules["pandas"]
        target = pandas.api.types.pandas_dtype(dtype)
        if target.name == "category":
            levels = np.array([]) if target.categories is None else target.categories.to_numpy()
            column = self if target.categories is None else self.keep(self.isin(levels), np.nan)
            x = Column.of(column.matrix, target, known_sources=self._sources, categories=levels).x
            return Column(x, target, listed=target.categories is not None)
        if str(getattr(self.dtype, "categories", None)).startswith("Interval") and target != np.dtype(object):
            refuse("spelling out the bins of a cut without labels")
        if self.x.time_dtype:
            if target == np.int64:
                return Column.of(self.matrix)
            return self if target == self.dtype else refuse(f"astype({target}) on datetimes")
        if target == np.dtype(object) or (self.text and pandas.api.types.is_string_dtype(target)):
            literal = target.kind == "U"  # before pandas 3, astype(str) spells a gap out
            return self.fill("nan") if literal else Column.of(self.matrix, target, known_sources=self._sources)
        if pandas.api.types.is_string_dtype(target):
            return Column.of(self._spelled())
        nullable = not isinstance(target, np.dtype)
        values = self.matrix.astype(
            float if nullable and target.kind != "f" else getattr(target, "numpy_dtype", target)
        )
        return Column.of(values, target, known_sources=self._sources)

    def _spelled(self) -> Symbolic:
        levels = getattr(self.dtype, "categories", None)
        whole = self.dtype if levels is None else levels.dtype
        values = self.matrix
        if whole.kind in "iub" and values.dtype.kind == "f":
            require_all(~np.isnan(values), f"a gap in {self.x.describe()}, which changes how pandas spells its numbers")
            values = values.astype(np.int64)
        return lookup(values, [1], ["True"], "False") if whole.kind == "b" else values.astype(str)

    @property
    def _sources(self) -> Any:
        block = self.x.blocks[0]
        return block.known_sources if isinstance(block, Dense) else None

    def field(self, name: str) -> Column:
        """``Series.dt.year`` and the like."""
        self.require_datetimes(".dt")
        dtype = self.x.time_dtype
        if dtype is None or name not in FIELDS[dtype.kind]:
            refuse(f".dt.{name} on a column of {self.dtype}")
        return Column.of(
            np.where(self.gaps(), np.nan, FIELDS[dtype.kind][name](self.matrix, dtype)), np.dtype(np.int32)
        )

    def cut(self, edges: Any, labels: Any, right: bool, include_lowest: bool) -> Column:
        """``pd.cut``. ``labels`` is False for the bins' numbers."""
        edges, values = np.asarray(edges), self.x.astype(self.x.dtype).dense()
        self.x.note_thresholds(0, edges)
        place = np.searchsorted(edges, values, "left" if right else "right")
        place = np.where(values == edges[0], 1, place) if include_lowest else place
        if labels is False:
            return Column.of(labels_at(np.array([np.nan, *range(len(edges) - 1), np.nan]), place), np.dtype(np.int64))
        named = Column.of(place).map({position: as_key(label) for position, label in enumerate(labels, 1)})
        dtype = sys.modules["pandas"].CategoricalDtype(list(dict.fromkeys(labels)))
        x = Column.of(named.matrix, dtype, categories=dtype.categories.to_numpy()).x
        return Column(x, dtype, listed=len(dtype.categories) == len(labels))


def dtype_of(x: Frame) -> Any:
    pandas = sys.modules["pandas"]
    if x.categories is not None:
        return pandas.CategoricalDtype(x.categories)
    return x.time_dtype or (pandas.Series([""]).dtype if x.dtype == STRING else x.dtype)


def replace_values(column: Column, values: Symbolic) -> Column:
    """A column of the same kind with other values."""
    same = values.dtype == column.x.dtype
    details = {"known_sources": column._sources, "categories": column.x.categories, "time_dtype": column.x.time_dtype}
    return Column.of(values, column.dtype if same else None, **details)


def constant_column(like: Value, value: Any) -> Column:
    return Column.of(filled(like, [size_of(with_batch(like)), 1], np.nan if is_missing(value) else value))


def _objects(items: Any) -> Any:
    return np.array(list(items), dtype=object)


def _scalar(operand: Any) -> Any:
    """pandas treats numpy's scalars as Python's, which leave a float32 column as it is."""
    return operand.item() if isinstance(operand, np.number) else operand


def _ticks(operand: Any, dtype: DType) -> Any:
    if isinstance(operand, Column):
        ratio = tick_of(operand.x.time_dtype) // tick_of(dtype)
        return operand.matrix if ratio == 1 else np.where(operand.gaps(), NOT_A_TIME, operand.matrix * int(ratio))
    return np.array(_time(operand)).astype(f"{_time(operand).dtype.kind}8[{np.datetime_data(dtype)[0]}]").view(np.int64)


def _time(constant: Any) -> Any:
    moment = np.datetime64(constant) if isinstance(constant, str) else constant
    return sys.modules["pandas"].Series([moment]).to_numpy()[0]


def in_units(column: Column, unit: Any) -> Column:
    """Durations as so many of ``unit``."""
    dtype, unit = column.x.time_dtype, np.asarray(_time(unit))
    if dtype is None or dtype.kind != "m" or unit.dtype.kind != "m":
        refuse("dividing anything but durations by a duration")
    return Column.of(np.where(column.gaps(), np.nan, column.matrix / float(unit / tick_of(dtype))))


def _on_times(ufunc: np.ufunc, operands: list[Any]) -> Column:
    if ufunc is np.divide and not isinstance(operands[1], Column | Value):
        return in_units(*operands)
    dtypes = [
        item.x.time_dtype if isinstance(item, Column) else getattr(_time(item), "dtype", None) for item in operands
    ]
    if ufunc not in (np.add, np.subtract, *COMPARISONS.values()) or not all(
        d is not None and d.kind in "Mm" for d in dtypes
    ):
        refuse(f"{ufunc.__name__} on datetimes")
    unit, *_, result = ufunc.resolve_dtypes((*dtypes, None))
    a, b = (_ticks(item, unit) for item in operands)
    gaps = (a == NOT_A_TIME) | (b == NOT_A_TIME)
    if result.kind == "b":
        return Column.of(np.where(gaps, ufunc is np.not_equal, ufunc(a, b)))
    return Column.of(np.where(gaps, NOT_A_TIME, ufunc(a, b)), time_dtype=result)


def _on_text(ufunc: np.ufunc, operands: list[Any]) -> Column:
    columns = [item for item in operands if isinstance(item, Column)]
    other = next((item for item in operands if not isinstance(item, Column)), None)
    if ufunc in (np.equal, np.not_equal) and len(columns) == 1:
        equal = columns[0].isin([] if is_missing(other) else [other])
        return Column.of(equal if ufunc is np.equal else ~equal)
    with_numbers = not all(v.text if isinstance(v, Column) else isinstance(v, str) for v in operands)
    if with_numbers and not isinstance(other, str):
        for column in columns:
            column.x.floats()  # names the column that is not numbers
    values = ufunc(*(item.matrix if isinstance(item, Column) else item for item in operands))
    gaps = np.logical_or(columns[0].gaps(), columns[-1].gaps())
    return Column.of(np.where(gaps, columns[0].gap() if is_text(values) else ufunc is np.not_equal, values))


def _without_rows(operand: Any) -> Any:
    """A real operand of the same dtype, on which pandas shows the dtype of a result."""
    if isinstance(operand, Column):
        return sys.modules["pandas"].Series([], dtype=operand.dtype)
    return np.zeros(0, operand.dtype) if isinstance(operand, Value) else _scalar(operand)


def elementwise(ufunc: np.ufunc, operands: list[Any], **options: Any) -> Column:
    """A ufunc on columns, scalars and scalar Values."""
    columns = [item for item in operands if isinstance(item, Column)]
    if any(column.x.time_dtype for column in columns):
        return _on_times(ufunc, operands)
    if any(column.text for column in columns) or any(isinstance(item, str) for item in operands):
        return _on_text(ufunc, operands)
    if ufunc not in (np.equal, np.not_equal) and any(column.dtype.name == "category" for column in columns):
        refuse(f"{ufunc.__name__} on categories")
    values = [item.matrix if isinstance(item, Column) else _scalar(item) for item in operands]
    if ufunc in (np.floor_divide, np.remainder) and (isinstance(values[1], Value) or values[1] == 0):
        values[0] = values[0] + 0.0  # pandas divides integers by 0 as it does floats
    result = ufunc(*values, **options)
    if result.dtype.kind == "b" and (nullable := [column for column in columns if column.nullable]):
        gaps = np.logical_or(nullable[0].gaps(), nullable[-1].gaps())
        return Column.of(np.where(gaps, np.nan, result), sys.modules["pandas"].BooleanDtype())
    with np.errstate(all="ignore"):
        empty = map(_without_rows, operands)
        reported = ufunc(*empty, **options).dtype if all(c.dtype.name != "category" for c in columns) else result.dtype
    return Column.of(result, reported)
