"""The values that code sees when it handles one row: in ``apply``, in ``map`` and in loops over the rows."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from onnxctx.array import Value
from onnxctx.array.kernels import cast
from onnxctx.array.value import F, registers
from onnxctx.export.spellings import GAP, UNKNOWN_SOURCE
from onnxctx.export.state import Export
from onnxctx.tables import is_missing
from onnxctx.tracing.engine import paths
from onnxctx.tracing.engine.exceptions import asking_the_library, genuine
from onnxctx.tracing.engine.rejoining import RejoinedPaths
from onnxctx.tracing.engine.symbolic import BINARY, Traced, pandas, refuse
from onnxctx.tracing.values.casting import without_categories
from onnxctx.tracing.values.columns import (
    BOOL,
    EITHER_GAP,
    FLOAT64,
    INT64,
    OBJECT,
    Column,
    any_of,
    elementwise,
    in_every_row,
)
from onnxctx.tracing.values.lookups import positions

Results = Callable[[paths.Node], Any]  # what each path has given
# Up to so many paths are followed to their ends. Joining them early turns fixed values into ones that vary by row.
_FEW_PATHS = 128
SCALARS: dict[str, Callable[[Column], Any]] = {}
JOINS: dict[str, Callable[[paths.Paths, Results], Column]] = {}


def scalar_for(kind: str) -> Callable[[F], F]:
    """Register the class, or the function, that makes one row's value of a column of this kind."""
    return registers(SCALARS, kind)


def joins(kind: str) -> Callable[[F], F]:
    """Register ``function(tree, results)``, which makes a column of what the paths give, if that is of this kind."""
    return registers(JOINS, kind)


class Scalar(Traced):
    """One row's value of a column. It is not missing, since a missing value takes a path of its own."""

    noun = "single value"
    is_scalar = True

    def __init__(self, column: Column) -> None:
        self.column = column

    @property
    def matrix(self) -> Value:
        return self.column.matrix

    def _operate(self, name: str, other: Any, reflected: bool) -> Any:
        if name in ("eq", "ne") and not isinstance(other, Traced) and is_missing(other):
            return other if type(other).__name__ == "NAType" else name == "ne"
        if isinstance(other, Scalar) and name in ("eq", "ne") and other.column.kind != self.column.kind:
            return name == "ne"
        if name not in BINARY or (isinstance(other, Traced) and not isinstance(other, Scalar)):
            refuse(f"this operation between a {self.noun} and a {getattr(other, 'noun', type(other).__name__)}")
        operands = [self.column, other.column if isinstance(other, Scalar) else other]
        return scalar(elementwise(BINARY[name], operands[::-1] if reflected else operands))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """numpy's scalars hand their operators over as ufuncs."""
        name = next((name for name, own in BINARY.items() if own is ufunc), None)
        if name is None or method != "__call__" or options:
            refuse(f"{ufunc.__name__} on a {self.noun}")
        other = inputs[inputs[0] is self]
        other = other[()] if isinstance(other, np.ndarray) and other.ndim == 0 else other
        return self._operate(name, other, inputs[0] is not self)

    def _as_number(self, cls: type) -> Any:
        refuse(f"{cls.__name__}() of a {self.noun}")

    def _as_text(self, spec: str | None = None) -> Any:
        refuse(f"turning a {self.noun} into text")

    def _repr(self) -> Any:
        refuse(f"repr() of a {self.noun}")

    def __copy__(self) -> Any:
        return self

    def __deepcopy__(self, memo: Any) -> Any:
        return self


def matrix_of(item: Any) -> Any:
    """The values behind one row's value. A constant stays as it is."""
    return item.matrix if isinstance(item, Scalar) else item


def scalar(column: Column) -> Any:
    """One row's value of a column that has no missing values on this path."""
    if column.kind not in SCALARS:
        refuse(f"handling the values of a column of {column.dtype} one by one")
    return SCALARS[column.kind](column)


def element(column: Column) -> Any:
    """The current row's value, as pandas hands it to ``apply``. A missing one is the real None, NaN or NaT."""
    if column.listed and column.dtype.categories.dtype.name == "interval":
        code = positions(column, column.dtype.categories)
        found = (level for place, level in enumerate(column.dtype.categories) if paths.decide(code == place))
        return next(found, np.nan)
    column = without_categories(column) if not column.categorical or column.kind != "number" else _levels(column)
    from_objects = column.gaps_from is not None and column.dtype.kind in "if"
    if column.may_have_gaps and (from_objects or column.earlier_nones is not None):
        return _nan_or_none(column) if paths.decide(column.gaps()) else scalar(column)
    plain_numbers = column.kind == "number" and column.dtype.kind in "iuf" and not column.nullable
    nan_is_a_number = plain_numbers and column.gap is not None
    forks = column.may_have_gaps and not nan_is_a_number and (column.kind != "list" or column.absent is not None)
    if forks and paths.decide(column.gaps()):
        first, last = column.gap_values()[0], column.gap_values()[-1]
        uncertain = column.dtype == OBJECT and column.gap is EITHER_GAP
        if not uncertain or paths.current().fork_unseen(f"gap of {column.gaps().name}", column.gap_value):
            return first
        return last
    return scalar(column)


def _nan_or_none(column: Column) -> Any:
    """A missing value that is NaN, but may be None in a batch that has no other. The code must treat both alike."""

    def require_nan() -> None:
        if column.gaps_from is None or column.gaps_from.gap_value() is None:
            refuse("telling None from NaN, where the batch decides which a column holds,", "Test with pd.isna.")

    is_nan = paths.current().fork_unseen(f"gap of {column.gaps().name}", require_nan, second_may_fail=True)
    return np.nan if is_nan else None


def _levels(column: Column) -> Column:
    """Integer categories stay integers beside a missing value, as nullable ones do."""
    whole = column.dtype.categories.dtype.kind in "iub"
    plain = without_categories(column)
    return replace(plain, dtype=_Exactly(plain.dtype), widens=None) if whole and plain.widens is not None else plain


class _Exactly:
    """A nullable integer or boolean dtype whose missing value is NaN."""

    na_value = np.nan

    def __init__(self, dtype: Any) -> None:
        self.kind = dtype.kind


def for_each_row(like: Value, code: Callable[[], Any]) -> paths.Paths:
    """Run code that handles one row along all its paths. What they raise is raised here, for their rows."""
    tree = paths.Paths(like, by_row=True, outer=paths.current(), budget=_FEW_PATHS)
    try:
        tree.explore(code)
    except paths.TooManyPaths:
        tree = RejoinedPaths(like, by_row=True, outer=paths.current())
        tree.type_of, tree.join = _joinable_type, _joined_variable
        tree.explore(code)
    tree.pass_on_errors()
    return tree


def _joinable_type(value: Any) -> Any:
    """The type of a number or a text, whether it is fixed or comes from the row."""
    if isinstance(value, Scalar):
        plain = value.column.kind == "number" and value.column.dtype == value.matrix.dtype
        return value.imitates() if plain or value.column.kind == "text" else None
    fits = type(value) in (bool, float, str, np.bool_, np.float64, np.int64) or (
        type(value) is int and abs(value) < 2**63
    )
    return type(value) if fits else None


def _joined_variable(tree: paths.Paths, cls: Any, values: dict[paths.Node, Any]) -> Any:
    def held(node: paths.Node) -> Any:
        value = values.get(node)
        if isinstance(value, str):
            Export.of(tree.like.ctx).spellings.learn(UNKNOWN_SOURCE, [value])
        return np.array(value)[()] if isinstance(value, int | float) else matrix_of(value)

    value = scalar(Column.of(in_every_row(tree.like, tree.select(held))))
    return value.astype(cls) if issubclass(cls, np.generic) else value


def kind_of_result(result: Any) -> str | None:
    """None for a missing value."""
    if isinstance(result, Scalar):
        return result.column.kind
    if isinstance(result, Traced | dict | set):
        refuse(f"a {getattr(result, 'noun', type(result).__name__)} as one row's value")
    if isinstance(result, list | tuple | np.ndarray):
        return "list"
    if is_missing(result):
        return None
    if isinstance(result, str):
        return "text"
    if isinstance(result, int | float | np.number | np.bool_) and not isinstance(result, np.timedelta64):
        return "number"
    return "time"


def joined(tree: paths.Paths, results: Results = operator.attrgetter("result")) -> Column:
    """The column that pandas makes of what the paths give."""

    def plain(node: paths.Node) -> Any:
        result = results(node)
        return result[()] if isinstance(result, np.ndarray) and result.ndim == 0 else result

    given = [plain(node) for node in tree.results]
    kinds = {kind_of_result(result) for result in given} - {None}
    if len(kinds) > 1:
        refuse(f"a column that holds {' and '.join(sorted(map(str, kinds)))} values", "Return one type on every path.")
    if not kinds:
        return Column.constant(tree.like, given[0])
    kind = str(kinds.pop())
    if kind not in JOINS:
        refuse(f"a {kind} as one row's value")
    column = JOINS[kind](tree, plain)
    gaps = {str(result): result for result in given if kind_of_result(result) is None}
    if kind != "list":
        return replace(column, gap=next(iter(gaps.values()), np.nan) if len(gaps) < 2 else EITHER_GAP)
    return column


@joins("text")
def _joined_texts(tree: paths.Paths, results: Results) -> Column:
    def text(node: paths.Node) -> Any:
        result = results(node)
        if isinstance(result, str):
            Export.of(tree.like.ctx).spellings.learn(UNKNOWN_SOURCE, [result])
        return result.matrix if isinstance(result, Scalar) else str.__str__(result) if isinstance(result, str) else GAP

    return Column.of(in_every_row(tree.like, tree.select(text)))


@joins("time")
def _joined_times(tree: paths.Paths, results: Results) -> Column:
    given = [results(node) for node in tree.results if kind_of_result(results(node))]
    columns = [item.column if isinstance(item, Scalar) else Column.constant(tree.like, item) for item in given]
    with asking_the_library():
        dtype = pandas().concat([column.example() for column in columns]).dtype
    like = next((column for column in columns if column.dtype == dtype), None)
    if like is None:
        refuse("a column that holds times of different types")

    def ticks(node: paths.Node) -> Any:
        result = results(node)
        return cast(like.held(result.column if isinstance(result, Scalar) else result), INT64)

    return like.with_values(in_every_row(tree.like, tree.select(ticks)))


@joins("number")
def _joined_numbers(tree: paths.Paths, results: Results) -> Column:
    def dtype_of(node: paths.Node) -> Any:
        result = results(node)
        if isinstance(result, Scalar):
            return FLOAT64 if result.column.dtype == OBJECT else result.column.dtype
        if isinstance(result, int) and not -(2**63) <= result < 2**63:
            raise genuine(OverflowError("an integer is too large for a column"))
        return FLOAT64 if is_missing(result) else np.asarray(result).dtype

    def without(booleans: bool) -> tuple[Value, Column]:
        """Flags for the rows that give booleans, or other numbers, and the column of a batch that has no such row."""
        present = [node for node in tree.results if kind_of_result(results(node))]
        left_out = {node for node in present if (dtype_of(node) == BOOL) == booleans}
        kept = next(node for node in present if node not in left_out)
        flags = in_every_row(tree.like, tree.select(lambda node: np.bool_(node in left_out)))
        return paths.among_chosen_rows(flags), joined(tree, lambda node: results(kept if node in left_out else node))

    given = [results(node) for node in tree.results]
    dtypes = {dtype_of(node) for node in tree.results}
    widens = any_of(*(result.column.widens for result in given if isinstance(result, Scalar)))
    narrow = [dtype for dtype in dtypes if dtype.kind != "f"]
    mixed = len({dtype.kind for dtype in dtypes}) > 1 and bool(narrow)
    held = FLOAT64 if mixed or widens is not None else np.result_type(*dtypes)

    def values(node: paths.Node) -> Any:
        result = results(node)
        value = cast(matrix_of(result) if kind_of_result(result) else np.nan, held)
        return value if isinstance(value, Value) else value[()]

    column = Column.of(in_every_row(tree.like, tree.select(values)))
    inexact = any(isinstance(result, Scalar) and result.column.dtype == OBJECT for result in given)
    has_bools = BOOL in dtypes and any(kind_of_result(results(n)) and dtype_of(n) != BOOL for n in tree.results)
    has_na = any(type(result).__name__ == "NAType" for result in given)
    if has_na and not has_bools and not inexact:  # pd.NA makes objects of the column only in a batch that has one
        has_na = paths.any_chosen_row(tree.select(lambda node: np.bool_(type(results(node)).__name__ == "NAType")))
    if has_bools and not inexact:
        return replace(column, dtype=OBJECT, narrower=(without(booleans=True), without(booleans=False)))
    if inexact or has_na:
        return replace(column, dtype=OBJECT)
    if not narrow or held != FLOAT64:
        return column
    wider = tree.select(lambda node: np.bool_(dtype_of(node).kind == "f")) if mixed else None
    flags = any_of(widens, paths.among_chosen_rows(wider) if isinstance(wider, Value) else None)
    return column if flags is None else replace(column, dtype=np.result_type(*narrow), widens=flags)
