"""One column, with pandas' rules for missing values and dtypes. Series, DataFrames and single values share it."""

from __future__ import annotations

import datetime
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, reduce
from typing import Any, TypeVar

import numpy as np

from onnxctx import tables
from onnxctx.array import Value, filled, size_of
from onnxctx.array.value import F, registers
from onnxctx.errors import ColumnTypeError, UnsupportedError
from onnxctx.export.blocks.dense import Dense
from onnxctx.export.frame import Frame
from onnxctx.export.inputs import Sample
from onnxctx.export.spellings import GAP, UNKNOWN_SOURCE
from onnxctx.graph.types import STRING
from onnxctx.tables import is_missing
from onnxctx.tables.objects import NOT_A_TIME
from onnxctx.tracing.engine import paths
from onnxctx.tracing.engine.exceptions import genuine
from onnxctx.tracing.engine.symbolic import pandas, refuse, with_batch

T = TypeVar("T")
OBJECT, FLOAT64, INT64, BOOL = np.dtype(object), np.dtype(np.float64), np.dtype(np.int64), np.dtype(bool)
EITHER_GAP: Any = object()  # a column of objects may hold None or NaN

OPERATIONS: dict[str, Callable[..., Column]] = {}
CONVERSIONS: dict[tuple[str, str], Callable[[Column, Any], Column]] = {}
CONSTANTS: dict[str, Callable[[Any, Column], Any]] = {}


def operates(kind: str) -> Callable[[F], F]:
    """Register ``function(ufunc, operands)`` as the element-wise operations on columns of this kind."""
    return registers(OPERATIONS, kind)


def converts(source: str, target: str) -> Callable[[F], F]:
    """Register ``function(column, dtype)`` as ``astype`` from one kind of column to another."""
    return registers(CONVERSIONS, (source, target))


def constants(kind: str) -> Callable[[F], F]:
    """Register ``function(value, like)``, which gives a constant or a column as ``like`` holds its values."""
    return registers(CONSTANTS, kind)


@dataclass(frozen=True, eq=False)
class Column:
    """A flat Frame, and the dtype that pandas would report.

    A missing value is NaN, ``GAP`` or ``NOT_A_TIME``. Nullable integers and booleans are held as float64.

    Often pandas' dtype depends on the batch: integers become floats, and booleans become objects, as soon as one row
    needs it. Then ``dtype`` is the narrow one, the values are float64, and ``widens`` flags the rows that need more.
    """

    x: Frame
    dtype: Any
    listed: bool = False  # the code itself gave the categories of `dtype`
    widens: Value | None = None
    absent: Value | None = None  # the missing values, where a NaN need not be one
    gap: Any = EITHER_GAP  # what the missing values are, in a column of objects
    gaps_from: Column | None = None  # the column whose None or NaN an operation has passed on as it was
    number_dtype: Any = None  # what the numbers are, in a column of objects, if they are all alike
    nones: Value | None = None  # the rows for which code returned None. pandas keeps them if there is no other value.
    earlier_nones: Value | None = None  # The `nones` that it was made from. A batch of only those still holds objects.
    # Pairs of flags and a column: what pandas has in place of these objects in a batch where no row has the flag.
    narrower: tuple[tuple[Value, Column], ...] = ()
    blank: bool = False  # it is a missing value in every row, and so can take values of any kind
    maybe_categorical: bool = False  # pandas has made categories of it, if the batch's own map one to one
    complete: bool = False  # its missing texts have all been filled

    @staticmethod
    def of(value: Value, dtype: Any = None, **details: Any) -> Column:
        """From a vector or a one-column matrix. ``details`` are fields of a dense block."""
        x = Frame((Dense(value.reshape(-1, 1), **details),), value, flat=True)
        return Column(x, dtype_of(x) if dtype is None else dtype)

    @staticmethod
    def with_gaps(values: Value, gaps: Value, dtype: Any) -> Column:
        """Numbers of this dtype, which become floats or objects in a batch that has one of these gaps."""
        dtype = np.dtype(dtype) if isinstance(dtype, type) else dtype
        column = Column.of(np.where(gaps, np.nan, values.astype(held_dtype(dtype, True))), dtype)
        narrow = isinstance(dtype, np.dtype) and dtype.kind in "iub"
        return replace(column, widens=paths.among_chosen_rows(gaps), gap=np.nan) if narrow else column

    @staticmethod
    def constant(like: Value, value: Any) -> Column:
        """What pandas makes of a scalar that is assigned to a column."""
        if isinstance(value, Value):
            return Column.of(filled(like, [size_of(with_batch(like)), 1], value))
        if isinstance(value, str | int | float | np.number | np.bool_):
            return replace(Column.of(in_every_row(like, value)), blank=value != value)
        dtype = pandas().Series([value]).dtype
        if dtype.kind in "Mm":
            empty = Column.of(in_every_row(like, NOT_A_TIME), dtype, **time_details(dtype))
            return empty.with_values(in_every_row(like, empty.held(value)))
        if not is_missing(value):
            refuse(f"a column that holds a {type(value).__name__}")
        return replace(Column.of(in_every_row(like, np.nan), OBJECT), gap=value, blank=True)

    def with_values(self, values: Value) -> Column:
        """A column of the same dtype with other values."""
        block = self.x.blocks[0]
        kept = ("known_sources", "categories", "time_dtype", "time_zone") if isinstance(block, Dense) else ()
        x = Column.of(values, self.dtype, **{name: getattr(block, name) for name in kept}).x
        return replace(self, x=x, blank=False, nones=None, narrower=(), complete=False)

    # What it holds

    @cached_property
    def matrix(self) -> Value:
        """The values as ``[N, 1]``, the shape in which columns enter and are joined."""
        return with_batch(self.x.dense())

    @property
    def kind(self) -> str:
        if self.x.lists is not None:
            return "list"
        return "time" if self.x.time_dtype else "text" if self.x.dtype == STRING else "number"

    @property
    def nullable(self) -> bool:
        return is_nullable(self.dtype)

    @property
    def categorical(self) -> bool:
        return getattr(self.dtype, "name", "") == "category"

    @property
    def sources(self) -> Any:
        block = self.x.blocks[0]
        return block.known_sources if isinstance(block, Dense) else None

    def example(self, wide: bool = False) -> Any:
        """A real Series of one row, on which pandas shows the dtype of a result, or its error."""
        return example_of(self.wide_dtype if wide else self.dtype, self.kind).copy()

    def require_datetimes(self, use: str) -> None:
        if self.x.time_dtype is None:
            problem = f"{self.x.export.describe(self.x.source)} holds {self.dtype}, and {use} needs datetimes"
            raise ColumnTypeError.of(self.x.source, "datetimes", problem)

    # A dtype that depends on the batch

    @property
    def wide_dtype(self) -> Any:
        return self.dtype if self.widens is None else OBJECT if self.dtype.kind == "b" else FLOAT64

    def settled(self) -> Column:
        """The column with the dtype that it has in this batch."""
        if self.widens is None:
            return self.narrowed().settled() if self.narrower else self
        if paths.decide_any(self.widens):
            return replace(self, dtype=self.wide_dtype, widens=None)
        return replace(self.with_values(self.matrix.astype(self.dtype)), widens=None, absent=None)

    def narrowed(self) -> Column:
        """Booleans beside other numbers are objects, but only in a batch that has both."""
        for flags, column in self.narrower:
            if not paths.decide_any(flags):
                return column.narrowed()
        return replace(self, narrower=()) if self.narrower else self

    def passes_objects_on(self) -> bool:
        """Whether these are numbers that ``.str`` has made of objects, which stay objects if all are missing."""
        return self.gaps_from is not None and self.dtype.kind in "if" and not paths.decide_any(~self.gaps())

    def mixes_booleans(self) -> bool:
        """Whether it holds both booleans and other numbers in this batch."""
        if self.dtype.kind == "b" and self.widens is not None:
            return paths.decide_any(self.widens & ~self.gaps())
        return bool(self.narrower) and all(paths.decide_any(flags) for flags, _ in self.narrower)

    def inferred(self) -> Column:
        """The column as pandas has it in this batch: None in every row, if that is all that the code returned."""
        return Column.constant(self.x.like, None) if self._holds_only_none() else self.narrowed()

    def fail_on_none_as(self, operation: Callable[[Any], Any]) -> None:
        """If the real operation fails on a Series of None, raise its error in a batch where the column is one."""
        if self.nones is None and not (self.blank and self.gap is None):
            return
        try:
            operation(pandas().Series([None]))
        except (TypeError, AttributeError) as error:
            if self.blank or self._holds_only_none():
                raise genuine(error) from None

    def reject_among_objects(self, rows: Any) -> None:
        """Reject these rows in a batch that had only None, for an operation that tells objects from floats."""
        if self.earlier_nones is not None and not paths.decide_any(~self.earlier_nones):
            paths.reject(rows, "a batch has only None in a column, so pandas goes on with objects")

    def _holds_only_none(self) -> bool:
        return self.nones is not None and not paths.decide_any(~self.nones)

    def with_categories_of(self, dtype: Any) -> Column:
        """The column as a categorical one, if this is such a dtype. A batch may have other categories."""
        if dtype.name != "category" or self.kind not in ("number", "text"):
            return self
        return Column.of(self.matrix, dtype, known_sources=self.sources, categories=dtype.categories.to_numpy())

    def about_dtype(self, question: Callable[[Any], T]) -> T:
        """``question(dtype)``, which forks on the batch only if the answer depends on it."""
        answer = question(self.dtype)
        return answer if self.widens is None or answer == question(self.wide_dtype) else question(self.settled().dtype)

    # Missing values

    @property
    def may_have_gaps(self) -> bool:
        return not self.complete and (self.kind != "number" or self.x.dtype.kind == "f")

    def gaps(self) -> Value:
        if self.absent is not None:
            return self.absent
        if self.kind == "list":
            return in_every_row(self.x.like, False)
        return np.isnan(self.matrix) if self.kind == "number" else self.matrix == self.held(None)

    def gap_values(self) -> list[Any]:
        """The real objects that this column's missing values may be, with the sample's first."""
        if self.kind == "time":
            return [pandas().NaT]
        if self.earlier_nones is not None:
            return [np.nan, None]
        if self.dtype != OBJECT and not (self.widens is not None and self.dtype.kind == "b"):
            return [getattr(self.dtype, "na_value", np.nan)]
        if self.gap is not EITHER_GAP:
            return [self.gap]
        if self.gaps_from is not None:
            return self.gaps_from.gap_values()
        export, source = self.x.export, self.x.source
        fixed = export.gap_markers.get(source) or export.for_load.gap_kinds.get(source)
        if fixed:
            return [None if fixed == "None" else np.nan if fixed == "nan" else pandas().NA]
        return [None, np.nan] if _sample_gaps(self.x) == {"None"} else [np.nan, None]

    def gap_value(self) -> Any:
        """The real object that this column's missing values are. ``load`` then refuses the other kinds."""
        first, *others = self.gap_values()
        if others and self.gaps_from is not None:
            return self.gaps_from.gap_value()
        if others and self.x.source == UNKNOWN_SOURCE:
            raise UnsupportedError(
                "the code treats None and NaN differently in a computed column, and the model has one way to say "
                "that a value is missing. Test with pd.isna, or call fillna first."
            )
        if others:
            self.x.export.for_load.gap_kinds[self.x.source] = str(first)
            self.x.ctx.keep(self.matrix.name)  # it must stay an input, even if the answer no longer depends on it
        return first

    def held(self, value: Any) -> Any:
        """A real constant, or another column of this kind, in the form in which this column holds its values."""
        if isinstance(value, Value):
            return value
        if not isinstance(value, Column) and is_missing(value):
            return {"time": NOT_A_TIME, "text": GAP}.get(self.kind, np.nan)
        if self.kind == "time":
            return CONSTANTS["time"](value, self)
        if isinstance(value, str):
            self.x.export.spellings.learn(self.x.source, [value])
        return value.matrix if isinstance(value, Column) else python_scalar(value)

    def blank_like(self) -> Column:
        """A column of this kind in which every value is missing."""
        values = in_every_row(self.x.like, self.held(None))
        narrow = isinstance(self.dtype, np.dtype) and self.dtype.kind in "iub"
        dtype = (OBJECT if self.dtype.kind == "b" else FLOAT64) if narrow else self.dtype
        values = values.astype(self.x.dtype) if self.x.dtype.kind == "f" else values
        return Column(self.with_values(values).x, dtype, self.listed, gap=np.nan, blank=True)


def _sample_gaps(x: Frame) -> set[str]:
    """The kinds of missing value in the sample's column that this one comes from."""
    sample = x.ctx.attachments.get(Sample)
    if sample is None or x.source == UNKNOWN_SOURCE or sample.layout == "records":
        return set()
    data = tables.column_reader(sample.rows)(x.source)
    return tables.reader_of(data).gap_kinds(data)


def in_every_row(like: Value, values: Any) -> Value:
    """``[N, 1]`` values, from those or from a constant."""
    if isinstance(values, Value):
        return values
    return filled(like, [size_of(with_batch(like)), 1], np.array(values, object) if isinstance(values, str) else values)


def is_nullable(dtype: Any) -> bool:
    """Whether this is one of pandas' numeric dtypes that can hold ``pd.NA``."""
    return not isinstance(dtype, np.dtype) and dtype.kind in "iufb"


def held_dtype(dtype: Any, gaps: bool = False) -> Any:
    """The dtype in which the graph holds numbers of this pandas dtype."""
    plain = getattr(dtype, "numpy_dtype", dtype)
    return plain if plain.kind == "f" or (plain.kind in "iub" and not gaps and not is_nullable(dtype)) else FLOAT64


def kind_of(dtype: Any) -> str:
    """The kind of column that has this dtype. Objects are taken to be text."""
    dtype = dtype.categories.dtype if getattr(dtype, "categories", None) is not None else dtype
    return "number" if dtype.kind in "iufb" else "time" if dtype.kind in "Mm" else "text"


def time_details(dtype: Any) -> dict[str, Any]:
    """The fields of a dense block that describe a datetime or duration dtype."""
    zone = getattr(dtype, "tz", None)
    return {"time_dtype": dtype if zone is None else dtype.base, "time_zone": None if zone is None else str(zone)}


def dtype_of(x: Frame) -> Any:
    """The dtype that pandas gives a column with these values."""
    if x.categories is not None:
        return pandas().CategoricalDtype(x.categories)
    if x.time_dtype and x.time_zone:
        return pandas().DatetimeTZDtype(np.datetime_data(x.time_dtype)[0], x.time_zone)
    if x.dtype == STRING and x.lists is None and "pandas" in sys.modules:
        return pandas().api.types.pandas_dtype("str") if infers_text() else OBJECT
    return x.time_dtype or x.dtype


def infers_text() -> bool:
    """Whether pandas gives text a dtype of its own, as it does from version 3 on."""
    return bool(pandas().get_option("future.infer_string"))


@lru_cache(maxsize=256)
def example_of(dtype: Any, kind: str) -> Any:
    if getattr(dtype, "categories", None) is not None:
        return pandas().Series(pandas().Categorical.from_codes([0 if len(dtype.categories) else -1], dtype=dtype))
    if kind == "time" and dtype == OBJECT:
        return pandas().Series([datetime.date(1970, 1, 2)])
    return pandas().Series([{"text": "1", "list": ["1"]}.get(kind, 1)]).astype(dtype)


def python_scalar(operand: Any) -> Any:
    """pandas treats numpy's scalars as Python's, which leave a float32 column as it is."""
    return operand.item() if isinstance(operand, np.number | np.bool_) else operand


def any_of(*flags: Any) -> Value | None:
    """The union of the flags that are not None."""
    given = {getattr(item, "name", id(item)): item for item in flags if item is not None}
    return reduce(np.logical_or, given.values()) if given else None


def require_certain_dtype(use: str, *operands: Any) -> None:
    """Refuse an operation that treats categories differently, on a column that is categorical only in some batches."""
    if any(isinstance(item, Column) and item.maybe_categorical for item in operands):
        refuse(f"{use} on a result that pandas may keep as categories", "Convert it with astype first.")


def elementwise(ufunc: np.ufunc, operands: list[Any], **options: Any) -> Column:
    """A ufunc on columns, real constants and Values of one number."""
    kinds = {item.kind for item in operands if isinstance(item, Column)}
    if "list" in kinds:
        refuse(f"{ufunc.__name__} on a column of lists")
    if ufunc not in (np.equal, np.not_equal):
        require_certain_dtype(ufunc.__name__, *operands)
    categorical = any(isinstance(item, Column) and item.categorical for item in operands)
    kind = next((kind for kind in ("time", "text") if kind in kinds), "number")
    result = OPERATIONS["category" if categorical else kind](ufunc, operands, **options)
    columns = [item for item in operands if isinstance(item, Column) and item.may_have_gaps]
    nones = [flags for column in columns for flags in (column.nones, column.earlier_nones) if flags is not None]
    return replace(result, earlier_nones=nones[0]) if nones and result.wide_dtype == FLOAT64 else result
