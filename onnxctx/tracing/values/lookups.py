"""Look-ups that are not imitated: the real operation is run on each value that matters, and the graph holds a table."""

from __future__ import annotations

import contextlib
import datetime
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from onnxctx.array import Value, lookup, take
from onnxctx.array.lookup import by_code
from onnxctx.array.ops import remembered
from onnxctx.export.categorical import as_key
from onnxctx.export.spellings import GAP, UNKNOWN_SOURCE
from onnxctx.export.state import Export
from onnxctx.graph.types import Array
from onnxctx.tables import is_missing
from onnxctx.tables.objects import object_vector
from onnxctx.tracing.engine import paths
from onnxctx.tracing.engine.exceptions import asking_the_library
from onnxctx.tracing.engine.symbolic import pandas, refuse
from onnxctx.tracing.values.columns import BOOL, FLOAT64, OBJECT, Column, held_dtype, kind_of, time_details

MIXED_BOOLEANS = "a column holds booleans beside other numbers"
_NUMBERS = (int, float, np.number, np.bool_)


def candidates(column: Column, keys: Iterable[Any]) -> list[Any]:
    """The distinct values that the column can hold and that may equal one of the keys."""
    keys = [key for key in keys if not is_missing(key)]
    if column.listed:
        return list(column.dtype.categories)
    if column.kind == "text":
        return list(dict.fromkeys(str.__str__(key) for key in keys if isinstance(key, str)))
    if column.kind == "time":
        return list(dict.fromkeys(found for key in keys for found in _as_time(key, column.dtype)))
    if column.kind != "number":
        refuse("looking up a list")
    if keys and all(isinstance(key, str) for key in keys):
        column.x.export.hints.met_text.add(column.x.source)
    dtype = _value_dtype(column)
    if dtype.kind == "b":
        return [False, True]
    numbers = [key for key in keys if isinstance(key, _NUMBERS)]
    if dtype.kind in "iu":
        limits = np.iinfo(getattr(dtype, "numpy_dtype", dtype))
        return list(dict.fromkeys(int(key) for key in numbers if limits.min <= key <= limits.max and key == int(key)))
    return list(dict.fromkeys(np.array(numbers, dtype=column.x.dtype).tolist()))


def _value_dtype(column: Column) -> Any:
    """A dtype that can hold each value of the column, and any new one."""
    dtype = column.dtype.categories.dtype if column.categorical else column.dtype
    return FLOAT64 if column.widens is not None and dtype.kind != "b" else dtype


def _as_time(key: Any, dtype: Any) -> list[Any]:
    if isinstance(key, _NUMBERS) and not isinstance(key, np.timedelta64):
        return []
    with contextlib.suppress(TypeError, ValueError):
        return [pandas().Timestamp(key).date()] if dtype == OBJECT else pandas().Series([key]).astype(dtype).tolist()
    return []


def is_time_label(key: Any) -> bool:
    """Whether this is a date, a datetime, a duration or a period."""
    kinds = datetime.date | datetime.timedelta | np.datetime64 | np.timedelta64
    return (isinstance(key, kinds) or type(key).__name__ == "Period") and not is_missing(key)


def refuse_text_among_times() -> NoReturn:
    refuse(
        "looking text up among dates, durations or periods, for which pandas parses it in many formats,",
        "Convert the text with pd.to_datetime, or the table's keys with astype(str).",
    )


def _unseen(column: Column, known: list[Any]) -> list[Any]:
    """A value that is not among the known ones, unless the column can hold no other."""
    if column.listed or _value_dtype(column).kind == "b":
        return []
    if column.kind == "text":
        return [GAP]
    taken = set(known)
    if column.kind == "time":
        first, day = column.example().iloc[0], pandas().Timedelta(days=1)
        return [next(moment for n in range(len(taken) + 1) if (moment := first + n * day) not in taken)]
    return [next(number for number in range(101, 102 + len(taken)) if number not in taken)]


def positions(column: Column, known: Sequence[Any]) -> Value:
    """Each row's position among the known values; their count for any other, and one more for a missing value."""
    keys, export, source = [as_key(key) for key in known], column.x.export, column.x.source
    if column.kind == "time":
        keys = [int(column.held(key)) for key in keys]
    else:
        export.hints.categories.setdefault(source, object_vector(keys))
    if column.kind == "text":
        export.spellings.learn(source, keys)
    elif column.x.dtype.kind == "f":
        export.for_load.jumps.append((column.matrix.name, False))
    gaps = [column.held(None)] if column.may_have_gaps and column.absent is None else []
    codes = np.array([*range(len(keys)), *[len(keys) + 1] * len(gaps)], dtype=np.int64)
    found = lookup_once(column.matrix, [*keys, *gaps], codes, len(keys))
    return found if column.absent is None else np.where(column.absent, len(keys) + 1, found)


lookup_once = remembered(lookup)


@remembered
def items_at(code: Value, table: Array) -> Value:
    """``table[code]``. The code is within the table."""
    return by_code(table, code, lambda code: take(table, code))


def asked(operation: Callable[[Any], Any], values: list[Any], dtype: Any) -> Any:
    """The real operation's answer for a Series of these values."""
    series = pandas().Series(values, dtype=dtype)
    try:
        return operation(series)
    except (TypeError, ValueError) as error:
        with asking_the_library():
            operation(series[:0])
        refuse(f"a look-up that raises {type(error).__name__} for some values only ({error})")


def tabulated(column: Column, keys: Iterable[Any], operation: Callable[[Any], Any]) -> Column:
    """``operation(series)``, for one that treats each row alone, and all values alike that are not among the keys."""
    column = column.narrowed()
    if column.nones is not None and _tells_none_apart(column, operation):
        column = column.inferred()
    if column.dtype.kind == "b" and column.widens is not None:
        paths.reject(~column.gaps() & (column.matrix != 0) & (column.matrix != 1), MIXED_BOOLEANS)
        operation = _as_in_this_batch(column.widens, operation)
    keys = list(keys)
    known = candidates(column, keys)
    dtype = column.dtype if column.listed else _value_dtype(column)
    unseen = _unseen(column, known)
    gap = column.gap_values() if column.may_have_gaps else []
    holds_gaps = not isinstance(dtype, np.dtype) or dtype.kind not in "iub"
    gap_dtype = dtype if holds_gaps else OBJECT if dtype.kind == "b" else FLOAT64
    spelled = [str(key) for key in keys if is_time_label(key)] if column.kind == "text" and unseen else []
    if spelled and (new := set(spelled) - set(known)) and _tells_apart(operation, [*new, *unseen], dtype):
        refuse_text_among_times()
    if column.listed and gap:
        operation = _beside_a_gap_if_any(column, operation)
    answers = asked(operation, [*known, *unseen], dtype)
    narrow = asked(operation, list(itertools.compress([*known, *unseen], answers.notna())), dtype)
    for_gaps = [asked(operation, [value], gap_dtype).iloc[0] for value in gap]
    if differ(for_gaps):
        column.gap_value()
    items = answers.astype(object).tolist()
    items += items[-1:] * (1 - len(unseen)) or [np.nan] * (1 - len(unseen))
    items += for_gaps[:1] or items[-1:]
    result_dtype = narrow.dtype if len(narrow) else answers.dtype
    if result_dtype.name == "category" != (plain := asked(operation, [*known, *gap], gap_dtype).dtype).name:
        # A missing value has an answer of its own, and then pandas keeps the categories only in a batch without one.
        return replace(from_table(items, positions(column, known), plain), maybe_categorical=True)
    result = from_table(items, positions(column, known), result_dtype)
    if result.nullable and answers.dtype.kind == "f" and result.dtype.kind != "f":
        # A value that is not found makes floats of nullable integers.
        result = replace(result, dtype=answers.dtype) if paths.any_chosen_row(result.gaps()) else result
    if column.categorical and not column.listed and len(column.dtype.categories):
        return with_mapped_categories(result, column, operation)
    if column.maybe_categorical or (column.categorical and not column.listed):
        kept = (asked(operation, [key], "category").dtype.name == "category" for key in [*known, *unseen])
        return replace(result, maybe_categorical=any(kept))
    return result


def with_mapped_categories(result: Column, source: Column, operation: Callable[[Any], Any]) -> Column:
    """A map that is one to one keeps the categories, unless the batch has a missing value that gets an answer."""
    levels = list(source.dtype.categories)
    kept, beside_a_gap = (asked(operation, own, source.dtype).dtype for own in (levels, [*levels, np.nan]))
    if kept.name == "category" != beside_a_gap.name:
        return replace(result, maybe_categorical=True)
    return result.with_categories_of(kept)


def _tells_none_apart(column: Column, operation: Callable[[Any], Any]) -> bool:
    """Whether the answer for None among objects differs from that for the column's own missing value."""
    return differ(asked(operation, [None], dtype).iloc[0] for dtype in (OBJECT, column.wide_dtype))


def _tells_apart(operation: Callable[[Any], Any], values: list[Any], dtype: Any) -> bool:
    """Whether the operation neither gives all these values one answer, nor leaves them all as they are."""
    answers = [*asked(operation, values[:-1], dtype), *asked(operation, values[-1:], dtype)]
    return differ(answers) and any(map(differ, zip(answers, values, strict=True)))


def _beside_a_gap_if_any(column: Column, operation: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """The operation on categories. Beside a gap, pandas may make floats of an interval's whole ends, and of None."""

    def beside_a_gap(series: Any) -> Any:
        return operation(pandas().Series([*series, np.nan], dtype=column.dtype))[:-1]

    answers = [asked(own, list(column.dtype.categories), column.dtype) for own in (operation, beside_a_gap)]
    changes = any(differ([a, b]) or (a is None) != (b is None) for a, b in zip(*answers, strict=True))
    return beside_a_gap if changes and paths.any_chosen_row(column.gaps()) else operation


def differ(answers: Iterable[Any]) -> bool:
    return len({None if is_missing(answer) else answer for answer in answers}) > 1


def _as_in_this_batch(widens: Value, operation: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """The operation on booleans. Beside a missing value they are objects, which may equal the keys 0 and 1."""

    def among_objects(series: Any) -> Any:
        return operation(pandas().Series([*series, np.nan], dtype=OBJECT))[:-1].infer_objects()

    answers = [asked(own, [False, True], BOOL) for own in (operation, among_objects)]
    return among_objects if any(map(differ, zip(*answers, strict=True))) and paths.decide_any(widens) else operation


def by_edges(column: Column, edges: Any, operation: Callable[[Any], Any]) -> Column:
    """``operation(series)``, for one that treats all numbers between two edges alike."""
    if column.kind != "number":
        if column.kind == "text":
            column.x.floats()  # names the column that is not numbers
        refuse(f"putting a column of {column.dtype} into bins")
    column.fail_on_none_as(operation)
    column.reject_among_objects(column.gaps())
    column = column.narrowed()
    if (column.dtype == OBJECT or column.dtype.kind == "b") and column.may_have_gaps:
        # pandas fails, or puts the next row into the wrong bin.
        paths.reject(column.gaps(), "a missing value among objects or booleans is put into a bin")
    edges = np.unique(np.asarray(edges, dtype=float))
    below = np.nextafter(edges, -np.inf)
    points = pandas().Series([*np.column_stack([below, edges]).ravel(), np.nextafter(edges[-1], np.inf), np.nan])
    with asking_the_library():
        answers = operation(points)
        dtype = operation(points[answers.notna()]).dtype
    items, values = answers.astype(object).tolist(), column.matrix.astype(float)
    column.x.note_thresholds(0, edges)
    spelled = [None if is_missing(item) else item for item in items]
    side: Any = next(
        (side for side, start in (("left", 0), ("right", 2)) if spelled[1:-1:2] == spelled[start:-1:2][: len(edges)]),
        None,
    )
    if side is None:  # some edges belong to the bin on their left, and others to that on their right
        code = np.searchsorted(edges, values, "left") + np.searchsorted(edges, values, "right")
    else:
        code, items = np.searchsorted(edges, values, side), [*items[:-1:2], items[-1]]
    if column.may_have_gaps and spelled[-1] != spelled[-2]:  # NaN sorts last
        code = np.where(column.gaps(), len(items) - 1, code)
    return from_table(items, code, dtype)


def from_table(items: Sequence[Any], code: Value, dtype: Any) -> Column:
    """The column of ``items[code]``. ``dtype`` is what pandas gives it in a batch with no missing item."""
    gaps = np.array([is_missing(item) for item in items], dtype=bool)
    present = [item for item, gap in zip(items, gaps, strict=True) if not gap]
    gap = next((item for item, gap in zip(items, gaps, strict=True) if gap), np.nan)
    if dtype == OBJECT and all(item is None for item in items):
        return Column.constant(code, None)
    categories = getattr(dtype, "categories", None)
    details = {} if categories is None else {"categories": categories.to_numpy()}
    kind = kind_of(dtype)
    if kind == "text" and present and all(isinstance(item, _NUMBERS) for item in present):
        kind, dtype = (
            "number",
            BOOL if all(isinstance(item, bool | np.bool_) for item in present) and gaps.any() else dtype,
        )
    if kind == "time":
        plain = dtype if categories is None else categories.dtype
        ticks = pandas().Series(list(items), dtype=plain).array.asi8
        return Column.of(items_at(code, ticks), plain, **time_details(plain))
    if kind == "text":
        texts = [GAP if gap else as_key(item) for item, gap in zip(items, gaps, strict=True)]
        if not all(isinstance(text, str) for text in texts):
            kinds = sorted({type(item).__name__ for item in present})
            refuse(f"a column that holds values of type {' and '.join(kinds)}", "Make them all text, or all numbers.")
        Export.of(code.ctx).spellings.learn(UNKNOWN_SOURCE, texts)
        column = Column.of(items_at(code, object_vector(map(str.__str__, texts))), dtype, **details)
        return replace(column, gap=gap, listed=categories is not None)
    plain = isinstance(dtype, np.dtype) and dtype.kind in "iub"
    fractions = plain and dtype.kind != "b" and any(isinstance(item, float | np.floating) for item in present)
    held = held_dtype(dtype, bool(gaps.any()) or fractions) if categories is None else FLOAT64
    table = np.array([np.nan if gap else item for item, gap in zip(items, gaps, strict=True)], dtype=held)
    column = replace(Column.of(items_at(code, table), dtype, **details), gap=gap, listed=categories is not None)
    if dtype == OBJECT and len({np.asarray(item).dtype.kind for item in present}) == 1:
        return replace(column, number_dtype=np.asarray(present[0]).dtype)
    if plain and held != dtype:
        return replace(column, widens=paths.among_chosen_rows(items_at(code, table != np.rint(table))))
    return column


def is_in(column: Column, members: Iterable[Any]) -> Column:
    """``Series.isin``."""
    members = members if hasattr(members, "dtype") else list(members)  # pandas minds an array's dtype
    return tabulated(column, members, lambda series: series.isin(members))
