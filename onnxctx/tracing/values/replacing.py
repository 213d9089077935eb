"""Putting other values into some rows of a column: ``where``, ``fillna``, ``clip``, ``replace`` and assignment."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from onnxctx.array import Value
from onnxctx.array.kernels import cast
from onnxctx.array.lookup import replace as replace_text
from onnxctx.errors import ColumnTypeError
from onnxctx.export.spellings import GAP
from onnxctx.tables import is_missing
from onnxctx.tracing.engine import paths
from onnxctx.tracing.engine.exceptions import Limit, genuine
from onnxctx.tracing.engine.symbolic import is_pandas_3, pandas, refuse
from onnxctx.tracing.values.casting import astype, without_categories
from onnxctx.tracing.values.columns import (
    BOOL,
    EITHER_GAP,
    FLOAT64,
    OBJECT,
    Column,
    any_of,
    example_of,
    held_dtype,
    is_nullable,
    python_scalar,
    require_certain_dtype,
)
from onnxctx.tracing.values.lookups import asked, candidates, differ, from_table, is_in, items_at, positions, tabulated


def truth(condition: Any, *, allows_gaps: bool = False) -> Any:
    """The flags of a column that is used as a mask. A nullable or categorical one is false where it is missing."""
    if not isinstance(condition, Column):
        return condition
    if condition.categorical and condition.dtype.categories.dtype == BOOL:
        return condition.matrix == 1
    if condition.dtype.kind != "b" and condition.dtype != OBJECT:
        if condition.blank:
            raise genuine(TypeError(f"a mask of {condition.dtype} holds no booleans"))
        refuse(f"a mask of {condition.dtype}")
    if condition.x.dtype == BOOL:
        return condition.matrix
    if not condition.nullable and not allows_gaps:
        error = Limit if condition.maybe_categorical else ValueError
        paths.raise_where(condition.gaps(), error("a mask holds a missing value"))
    return condition.matrix == 1


def put(column: Column, rows: Value, other: Any, *, assigning: bool = False) -> Column:
    """The column with ``other`` in the flagged rows. ``.loc`` is ``assigning``, and pandas 3 keeps its dtype."""
    other = Column.constant(column.x.like, other) if isinstance(other, Value) else python_scalar(other)
    varying = isinstance(other, Column)
    if varying and other.blank:
        other, varying = other.gap_values()[0], False
    if column.blank and (other.kind != "number" if varying else not isinstance(other, int | float | None)):
        blank = (other if varying else Column.constant(column.x.like, other)).blank_like()
        stays_objects = column.dtype == OBJECT and blank.kind == "text" and not blank.categorical
        column = replace(blank, dtype=OBJECT, gap=column.gap) if stays_objects else blank
    if column.categorical:
        return _put_category(column, rows, other, assigning)
    if varying or not is_missing(other):
        require_certain_dtype("replacing values", column, other)
    gives_booleans = other.dtype.kind == "b" if varying else isinstance(other, bool)
    column = column.inferred() if assigning and gives_booleans else column.narrowed()  # objects take booleans
    if varying and column.kind == other.kind == "number" and column.dtype != OBJECT:
        if column.nullable and other.mixes_booleans():
            paths.reject(rows, "booleans beside other numbers are put into a nullable column")
        other = other.narrowed()
        column = _ready_for(column, rows, other, assigning)
    other = without_categories(other) if varying else other
    kind = other.kind if varying else column.kind if is_missing(other) else _kind_of_constant(other, column)
    if kind != column.kind or kind == "list":
        wanted, held = ("text", "numbers") if column.kind == "number" else ("numbers", column.kind)
        shown = f"a column of {other.dtype}" if varying else repr(other)
        raise ColumnTypeError.of(column.x.source, wanted, f"{column.x.describe()} holds {held}, and is given {shown}")
    column = column if column.nones is None else replace(column, earlier_nones=column.nones)
    if column.gaps_from is not None and column.dtype.kind in "if":
        column = replace(column, earlier_nones=column.gaps_from.gaps(), gaps_from=None)
    if kind == "number":
        return _put_numbers(column, rows, other, assigning)
    result = column.with_values(np.where(rows, column.held(other), column.matrix))
    gaps = other.gap_values() if varying else [other] if is_missing(other) else None
    if gaps is not None and column.dtype == OBJECT and list(map(str, gaps)) != [str(column.gap)]:
        return replace(Column.of(result.matrix, OBJECT), gap=EITHER_GAP, maybe_categorical=column.maybe_categorical)
    return result


def _kind_of_constant(value: Any, column: Column) -> str:
    if isinstance(value, str):
        return "time" if column.kind == "time" else "text"
    return "number" if isinstance(value, int | float) else "time"


def _put_category(column: Column, rows: Value, other: Any, assigning: bool) -> Column:
    error = TypeError("Cannot setitem on a Categorical with a new category")
    if isinstance(other, Column):
        if not column.listed:
            refuse("putting a column's values into categories that the code does not list")
        if other.categorical and other.dtype != column.dtype:
            paths.raise_where(rows, TypeError("Cannot set a Categorical with another, without identical categories"))
        unknown = ~is_in(other, column.dtype.categories).matrix & ~other.gaps()
        if assigning or paths.any_chosen_row(rows):  # `where` checks the values of all rows, unless it changes none
            paths.raise_where(rows & unknown if assigning else unknown, error)
    elif not is_missing(other) and len(column.dtype.categories) and other not in column.dtype.categories:
        refuse(f"putting {other!r} into a column that lacks that category", "Call astype(object) first.")
    elif not is_missing(other) and not len(column.dtype.categories):
        refuse("putting a value into categories that depend on the batch", "Do that before converting to categories.")
    return column.with_values(np.where(rows, column.held(other), column.matrix))


@lru_cache(maxsize=256)
def _outcome(dtype: Any, given: Any, assigning: bool, missing: bool) -> str:
    """What becomes of a column that is given a value of another: "error", a new dtype's name, or "plain"."""
    series, value = example_of(dtype, "number").repeat(2).set_axis([0, 1]), example_of(given, "number")
    values, first = value.reindex([1, 1] if missing else [0, 0]).set_axis([0, 1]), series.index == 0
    try:
        if assigning:
            series.loc[first] = values
        result = series.dtype if assigning else series.mask(first, values).dtype
    except (TypeError, ValueError, AssertionError):
        return "error"
    return result.name if (is_nullable(result) or given == result == OBJECT) and result != dtype else "plain"


def _ready_for(column: Column, rows: Value, other: Column, assigning: bool) -> Column:
    """The column before it takes another's numbers. pandas may reject them, or turn to their kind of dtype."""

    def outcome(own: Any, given: Any) -> str:
        found = _outcome(own, given, assigning, False)
        if other.may_have_gaps and (given == OBJECT or not isinstance(given, np.dtype)):
            with_gap = _outcome(own, given, assigning, True)
            if with_gap != found and paths.any_chosen_row(other.gaps() & rows if assigning else other.gaps()):
                return with_gap
        return found

    found = column.about_dtype(lambda own: other.about_dtype(lambda given: outcome(own, given)))
    if found == "error":
        paths.raise_where(rows, TypeError(f"Invalid value for dtype {column.dtype}"))
    elif found != "plain" and paths.any_chosen_row(rows):
        return astype(column, found)
    return column


def _put_numbers(column: Column, rows: Value, other: Any, assigning: bool) -> Column:
    varying = isinstance(other, Column)
    dtype = column.dtype
    new, rows_here = column.held(other), paths.among_chosen_rows(rows)
    is_bool = other.dtype.kind == "b" if varying else isinstance(other, bool)
    converted = varying and column.nullable and is_bool  # nullable numbers take a column of booleans as 0 and 1
    if dtype != OBJECT and (dtype.kind == "b") != is_bool and (varying or not is_missing(other)) and not converted:
        return _put_among_objects(column, rows, other, assigning)
    held, lossy = column.x.dtype, None
    if dtype.kind in "iub":
        lossy = _does_not_fit(new, getattr(dtype, "numpy_dtype", dtype), column.nullable)
    if lossy is not None:
        if column.nullable or (assigning and is_pandas_3()):
            column = column.settled()
            if column.dtype.kind in "iub":
                lossy = _does_not_fit(new, getattr(dtype, "numpy_dtype", dtype), dtype.kind != "b" or column.nullable)
                paths.raise_where(
                    np.False_ if lossy is None else rows & lossy, TypeError(f"Invalid value for dtype {dtype}")
                )
            takes_nan = (
                column.dtype.kind in "iu" and not column.nullable and (new.dtype.kind == "f" if varying else new != new)
            )
            held, lossy = (FLOAT64, rows_here & np.isnan(new)) if takes_nan else (column.x.dtype, None)
        elif varying and is_pandas_3():  # `where` looks at the other column's values in all rows
            held, lossy = FLOAT64, rows_here & np.any(paths.among_chosen_rows(lossy))
        else:
            held, lossy = FLOAT64, rows_here & lossy
    elif varying and dtype.kind == "f" and not column.nullable:
        held = np.result_type(held, new.dtype) if new.dtype.kind == "f" else held
        column = replace(column, dtype=held)
    held = FLOAT64 if dtype == OBJECT else held
    result = column.with_values(np.where(rows, cast(new, held), cast(column.matrix, held)))
    absent = None
    if column.absent is not None or (varying and other.absent is not None and column.nullable):
        absent = np.where(rows, other.gaps() if varying else is_missing(other), column.gaps())
    if dtype == OBJECT and (varying or not is_missing(other)):
        result = replace(result, number_dtype=column.number_dtype if _is_alike(other, column.number_dtype) else None)
    return replace(
        result, widens=any_of(column.widens, lossy), absent=absent, gap=np.nan if lossy is not None else column.gap
    )


def _is_alike(other: Any, dtype: Any) -> bool:
    """Whether a number, or each number of a column, is of this dtype's kind."""
    if isinstance(other, Column):
        own = other.number_dtype if other.dtype == OBJECT else other.dtype if other.widens is None else None
    else:
        own = np.asarray(other).dtype
    return own is not None and dtype is not None and bool(own.kind == dtype.kind)


def _does_not_fit(new: Any, dtype: Any, nullable: bool) -> Value | None:
    """Flags for the values that integers or booleans of this dtype cannot hold, or None if there can be none."""
    if isinstance(new, Value) and np.can_cast(new.dtype, dtype):
        return None
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    floats = cast(new, FLOAT64)
    flags = (floats != np.rint(floats)) | (floats < float(low)) | (floats > float(high))
    flags = flags & ~np.isnan(floats) if nullable else flags
    return flags if isinstance(flags, Value) or flags else None


def _put_among_objects(column: Column, rows: Value, other: Any, assigning: bool) -> Column:
    """Booleans beside other numbers make a column of objects."""
    if column.nullable or (assigning and is_pandas_3()):
        column = column.settled()
        if column.dtype != OBJECT:
            paths.raise_where(rows, TypeError(f"Invalid value for dtype {column.dtype}"))
            return column
    values = np.where(rows, cast(column.held(other), FLOAT64), cast(column.matrix, FLOAT64))
    if column.dtype.kind == "b":
        widens = any_of(column.widens, paths.among_chosen_rows(rows))
        return replace(
            Column.of(values, BOOL),
            widens=widens,
            gap=column.gap if column.may_have_gaps else np.nan,
            gaps_from=column.gaps_from,
        )
    return replace(Column.of(values, OBJECT), gap=np.nan, narrower=((paths.among_chosen_rows(rows), column),))


def ready_for_constant(column: Column, value: Any) -> Column:
    """``.loc`` rejects a number that the dtype cannot hold, or widens the dtype, even if it chooses no row."""

    def dtype_after(dtype: Any) -> Any:
        series = example_of(dtype, "number").copy()
        try:
            series.loc[[False]] = value
        except TypeError:
            return "error"
        return series.dtype.name

    if column.kind != "number" or column.categorical or column.blank or not isinstance(value, int | float | np.generic):
        return column
    column = column.narrowed()
    found = {dtype_after(column.dtype), dtype_after(column.wide_dtype)}
    if "error" in found and column.about_dtype(dtype_after) == "error":
        raise genuine(TypeError(f"Invalid value {value!r} for dtype {column.dtype}"))
    return astype(column, FLOAT64) if found == {"float64"} and column.dtype != FLOAT64 else column


def fill(column: Column, value: Any) -> Column:
    """``Series.fillna``."""
    if not column.may_have_gaps or (not isinstance(value, Column | Value) and is_missing(value)):
        return column
    if column.kind == "text" and isinstance(value, str) and not (column.categorical or column.maybe_categorical):
        column.held(value)
        return replace(column.with_values(replace_text(column.matrix, {GAP: value})), complete=True)
    if column.kind == "text" and isinstance(value, int | float) and not column.categorical:
        problem = f"filling {column.x.describe()}, which holds text, with the number {value!r}"
        refuse(problem, "Fill it with a text, or fill only the columns of numbers.")
    result = put(column, column.gaps(), value)
    if result.earlier_nones is not None and isinstance(value, int | float):  # Objects spell an int without ".0".
        return replace(result, complete=True, earlier_nones=None if isinstance(value, float) else result.earlier_nones)
    if result.widens is not None and result.dtype.kind == "b" and isinstance(value, bool) and _fill_narrows_objects():
        return Column.of(result.matrix.astype(bool))
    return result


def _fill_narrows_objects() -> bool:
    """Before version 3, pandas gave a column of objects the dtype of its values after filling it."""
    return bool(pandas().Series([True, np.nan]).fillna(False).dtype == BOOL)


def _differs(old: Any, new: Any) -> bool:
    """True equals 1, but does not add or invert as 1 does."""
    return is_missing(new) or old != new or isinstance(old, bool | np.bool_) != isinstance(new, bool | np.bool_)


def _fails(operation: Callable[[Any], Any], series: Any) -> bool:
    try:
        operation(series)
    except TypeError:
        return True
    return False


def substitute(column: Column, keys: Iterable[Any], operation: Callable[[Any], Any]) -> Column:
    """``operation(series)``, for one that changes only values among the keys, as ``Series.replace`` does."""
    keys = list(keys)
    if column.listed:
        return tabulated(column, keys, operation)
    if column.categorical:
        if not len(column.dtype.categories):
            refuse("replace on categories that depend on the batch", "Do that before converting to categories.")
        dtype = column.dtype
        try:
            dtype = operation(pandas().Series(dtype.categories, dtype=dtype)).dtype
        except TypeError as error:  # pandas 3 puts no value into a row that is not a category yet
            failing = [level for level in dtype.categories if _fails(operation, pandas().Series([level], dtype=dtype))]
            paths.raise_where(is_in(column, failing).matrix, error.with_traceback(None))
        return substitute(without_categories(column), keys, operation).with_categories_of(dtype)
    require_certain_dtype("replace", column)
    column = without_categories(column).narrowed()
    if column.dtype.kind == "b" and column.widens is not None:  # Among objects, True equals 1.
        return tabulated(column, keys, operation)
    known = candidates(column, keys)
    gaps = column.gap_values() if column.may_have_gaps else []
    after = asked(operation, known, column.wide_dtype if column.dtype.kind != "b" else column.dtype)
    for_gaps = [asked(operation, [gap], column.wide_dtype).iloc[0] for gap in gaps]
    if differ(for_gaps):
        column.gap_value()
    news = after.astype(object).tolist()
    pairs = [(old, new) for old, new in zip(known, news, strict=True) if _differs(old, new)]
    filled = [answer for answer in for_gaps[:1] if not is_missing(answer)]
    if not pairs and not filled:
        return column
    written, nones = [new for _, new in pairs if not is_missing(new)] + filled, None if filled else column.nones
    if column.kind == "text" and all(isinstance(new, str) for new in written):
        column.x.export.spellings.learn(column.x.source, [*known, *written])
        table = {old: column.held(new) for old, new in pairs} | dict.fromkeys([GAP] * len(filled), *filled)
        return replace(column.with_values(replace_text(column.matrix, table)), nones=nones)
    olds, items = [old for old, _ in pairs], [new for _, new in pairs]
    code = positions(column, olds)
    changed = items_at(code, np.array([True] * len(olds) + [False, bool(filled)]))
    items += [np.nan, *(filled or [np.nan])]
    if column.kind == "text" or any(isinstance(new, str) for new in written):
        cause = f"{column.x.describe()} holds a value that replace leaves as it is, among values of another type"
        paths.reject(~changed & ~column.gaps(), cause)
        return from_table(items, code, pandas().Series(written).dtype if after.dtype != OBJECT else OBJECT)
    if column.kind == "number" and column.dtype.kind == "b":
        return from_table([*news, np.nan, items[-1]], positions(column, known), after.dtype)
    items = [
        item if position != len(olds) and (filled or position < len(olds)) else items[0]
        for position, item in enumerate(items)
    ]
    dtype = column.dtype if column.kind == "time" else held_dtype(pandas().Series(items).infer_objects().dtype)
    with paths.only(changed):  # The other rows' items are only placeholders.
        result = put(column, changed, items[0] if len(set(map(str, items))) == 1 else from_table(items, code, dtype))
    return replace(result, nones=nones, earlier_nones=None) if nones is not None else result
