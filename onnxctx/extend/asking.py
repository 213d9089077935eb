"""Asks a step for its own table of answers, where the step is known to look each value of a column up.

The exporter gives the categories or the edges of the bins, and a function that runs the real step on a vector of the
column's values. Nothing else about the step is imitated, so its options and its later releases need no code here.
"""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from onnxctx import tables
from onnxctx.array import Value, require_all, take
from onnxctx.errors import UnsupportedError
from onnxctx.export.frame import Frame
from onnxctx.export.inputs import Sample
from onnxctx.export.oracle import quietly
from onnxctx.export.spellings import GAP
from onnxctx.graph.types import STRING, Array
from onnxctx.tables.objects import object_vector

# From a vector of a column's values to the step's result for them: a vector, a matrix or a data frame.
Answer: TypeAlias = Callable[[Array], Any]

_MOST_FAILURES = 256  # Each failure costs a run of the step, so we stop asking one that rejects everything.
_UNSEEN_TEXTS = ("unseen", "Another text, 42")


def ask_categories(answer: Answer, column: Frame, categories: Iterable[Any]) -> Frame:
    """Export a step whose result for a single column depends only on which category a value is, if any.

    ``answer`` is run on each category, on unseen values and on missing ones. Where it raises, the row is rejected.

    >>> from onnxctx import OnnxContext
    >>> ctx = OnnxContext()
    >>> colour = Frame.of(Value(ctx, ctx.add_input_variable("colour", object, ["N"])))
    >>> ask_categories(lambda values: [2.5 if value == "red" else 0.0 for value in values], colour, ["red"]).width
    1
    """
    known = _as_values(column, categories)
    unseen, gaps = _unseen(column, known), _gaps(column)
    table = _AnswerTable.of(answer, [known, unseen, gaps])
    first_unseen, first_gap = len(known), len(known) + len(unseen)
    if not table.has_equal_rows(first_unseen, first_gap):
        raise UnsupportedError(
            f"its answer for an unseen category in {column.describe()} depends on the category, so no table holds it."
        )
    keys = np.concatenate([known, gaps[:1]])
    rows = np.append(np.arange(len(known)), first_gap)[: len(keys)]
    by_kind = not table.has_equal_rows(first_gap, first_gap + len(gaps))

    def by_row(items: Array) -> Value:
        return column.encode(keys, items[rows], items[first_unseen if len(unseen) else 0], by_kind=by_kind)

    causes = dict.fromkeys(range(first_unseen, first_gap), f"unknown category in {column.describe()}")
    causes |= dict.fromkeys(range(first_gap, first_gap + len(gaps)), f"a value is missing in {column.describe()}")
    return table.export(by_row, causes, column)


def ask_bins(answer: Answer, column: Frame, edges: Iterable[float]) -> Frame:
    """Export a step whose result for a single numeric column changes only at these edges.

    ``answer`` is run on each edge and its two neighbours, so a bin may be closed on either side, or be a single value.
    It is also run on the infinities and on NaN. Where it raises, the model rejects the row.

    >>> from onnxctx import OnnxContext
    >>> ctx = OnnxContext()
    >>> age = Frame.of(Value(ctx, ctx.add_input_variable("age", np.float64, ["N"])))
    >>> ask_bins(lambda values: np.digitize(values, [18, 65]), age, [18, 65]).dtype
    dtype('int64')
    """
    x = column.astype(column.dtype if column.dtype.kind in "fiu" else np.int64).dense()
    edges = np.array([edge for edge in edges if np.isfinite(edge)], dtype=float)
    points, is_float = _around(edges, x.dtype), x.dtype.kind == "f"
    parts = [points[:1], points[1:-1], points[-1:], np.array([np.nan], x.dtype)] if is_float else [points]
    table = _AnswerTable.of(answer, parts)
    starts = np.flatnonzero(table.changes()[: len(points) - 1]) + 1
    # The largest value of each bin but the last. Only beside an infinity may the step's answer change between points.
    limits = np.nextafter(points[starts], x.dtype.type(-np.inf)) if is_float else points[starts] - 1
    limits = np.where(np.isinf(points[starts - 1]), points[starts - 1], limits)
    if ((limits != points[starts - 1]) & np.isfinite(points[starts])).any():
        raise UnsupportedError(f"its answer changes within a bin of {column.describe()}, so no table holds it.")
    column.note_thresholds(0, edges)
    code = np.searchsorted(limits, x)
    code = np.where(np.isnan(x), len(starts) + 1, code) if is_float else code
    rows = np.array([0, *starts, *[len(points)] * is_float])
    causes = {len(points): f"a value is missing in {column.describe()}"}
    return table.export(lambda items: take(items[rows], code), causes, column)


@dataclass(frozen=True)
class _AnswerTable:
    """A step's answers, with a row for each value that it was asked about."""

    columns: list[Array]
    names: tuple[Hashable, ...] | None
    accepted: Array

    @staticmethod
    def of(answer: Answer, parts: list[Array]) -> _AnswerTable:
        """``parts`` holds the values, in vectors that the step is likely to accept or reject as a whole."""
        results = list(_results(answer, [part for part in parts if len(part)]))
        accepted = np.concatenate([np.full(count, result is not None) for count, result in results])
        answered = [result for _, result in results if result is not None]
        read = [tables.column_reader(result) for result in answered]
        columns = [_joined([own(position) for own in read]) for position in range(tables.column_count(answered[0]))]
        # A rejected value gets another's answer, which is never returned.
        nearest = np.maximum(np.cumsum(accepted) - 1, 0)
        names = tuple(tables.column_labels(answered[0]).values()) if tables.is_frame(answered[0]) else None
        return _AnswerTable([column[nearest] for column in columns], names, accepted)

    def changes(self, rows: slice = slice(None)) -> Array:
        """Whether each row after the first differs from the one before it."""
        changed: Array = np.diff(self.accepted[rows])
        for column in self.columns:
            before, after = column[rows][:-1], column[rows][1:]
            changed |= (before != after) & ((before == before) | (after == after))
        return changed

    def has_equal_rows(self, start: int, stop: int) -> bool:
        return not self.changes(slice(start, stop)).any()

    def export(self, by_row: Callable[[Array], Value], causes: dict[int, str], column: Frame) -> Frame:
        """The answers in the graph. ``by_row(items)`` picks, for each input row, the item of its row of the table."""
        if len(self.columns) == 1 and self.accepted.all():
            return self._named([Frame.of(by_row(self.columns[0]))], column)
        other = f"{column.describe()} holds a value that the step rejects"
        rejected = {row: causes.get(row, other) for row in np.flatnonzero(~self.accepted).tolist()}
        runs = [np.column_stack(list(run)) for _, run in itertools.groupby(self.columns, lambda own: own.dtype)]
        one_hot = len(runs) == 1 and _is_one_hot(runs[0])
        if one_hot:  # a later step then reads the position of the 1, and the matrix is never made
            count = len(self.columns) + 1
            codes = np.where(runs[0].any(axis=1), runs[0].argmax(axis=1), count - 1)
        else:
            count, codes = len(self.accepted), np.arange(len(self.accepted))
        distinct = list(dict.fromkeys(rejected.values()))
        codes[list(rejected)] = [count + distinct.index(cause) for cause in rejected.values()]
        code = by_row(codes)
        for number, cause in enumerate(distinct, count):
            require_all(code != number, cause)
        if one_hot:
            matrix = Frame.one_hot(code, count + len(distinct), np.arange(count - 1), runs[0].dtype)
            return self._named([matrix], column)
        padded = (np.concatenate([run, run[:1].repeat(len(distinct), axis=0)]) for run in runs)
        return self._named([Frame.of(take(run, code[:, 0], axis=0)) for run in padded], column)

    def _named(self, parts: list[Frame], column: Frame) -> Frame:
        result = Frame(tuple(block for part in parts for block in part.blocks), column.like)
        return result.as_array() if self.names is None else replace(result, container="pandas", names=self.names)


def _results(answer: Answer, parts: list[Array]) -> Iterator[tuple[int, Any]]:
    """For stretches of the values in their order: how many they are, and the result, or None if the step raises."""
    pending, errors, answered = [parts], [], False
    while pending:
        group = pending.pop()
        values = np.concatenate(group)
        try:
            with quietly():
                result = answer(values)
        except Exception as error:
            errors.append(error)
            if len(errors) > _MOST_FAILURES or not (answered or pending or len(values) > 1):
                raise UnsupportedError(f"it fails on the values that it was fitted with: {errors[0]!r}") from error
            if len(values) == 1:
                yield 1, None
            else:
                pending += [[part] for part in reversed(group if len(group) > 1 else np.array_split(values, 2))]
        else:
            answered = True
            yield len(values), tables.as_rows(result)


def _joined(parts: list[Any]) -> Array:
    """One column of the answers. Beside text, a stretch of only missing values is text too."""
    columns = [tables.values_of(part) for part in parts]
    column = np.concatenate(columns)
    if column.dtype != STRING:
        return column
    missing = np.array([tables.is_missing(item) for item in column])
    if missing.all() or tables.values_of(column).dtype != STRING:
        return np.where(missing, np.nan, column).astype(float)
    if tables.foreign_types(column[~missing]):
        raise UnsupportedError("a column of its result mixes text with other values, which one ONNX tensor cannot.")
    return np.where(missing, np.array(GAP, object), column)


def _is_one_hot(matrix: Array) -> bool:
    if matrix.dtype == STRING or matrix.shape[1] < 2:
        return False
    ones = matrix == 1
    return bool((ones | (matrix == 0)).all() and ones.sum(axis=1).max() <= 1)


def _as_values(column: Frame, categories: Iterable[Any]) -> Array:
    """The distinct categories that the column can hold, in its dtype, and without missing values."""
    present = [own for own in dict.fromkeys(categories) if not tables.is_missing(own)]
    if column.time_dtype:
        return np.array([getattr(own, "asm8", own) for own in present]).astype(column.time_dtype)
    alike = [own for own in present if isinstance(own, str) == (column.dtype == STRING)]
    if present and not alike:
        column.encode(present, np.zeros(len(present)), 0)  # This raises the error about the column's dtype.
    if column.dtype == STRING:
        return object_vector(alike)
    if column.dtype.kind == "b":
        return np.array([False, True])
    if column.dtype.kind in "iu":
        limits = np.iinfo(column.dtype)
        alike = [int(own) for own in alike if limits.min <= own <= limits.max and own == int(own)]
    return np.unique(np.array(alike, column.dtype))


def _unseen(column: Frame, known: Array) -> Array:
    """Two values that are not categories. If the step answers them differently, it is not a look-up."""
    candidates: Iterable[Any]
    if column.dtype == STRING:
        candidates = (text + "?" * count for count in itertools.count() for text in _UNSEEN_TEXTS)
    elif column.dtype.kind in "iu":
        limits = np.iinfo(column.dtype)
        candidates = itertools.chain(range(100, limits.max + 1), range(limits.min, 100))
    else:
        candidates = itertools.count(100) if column.dtype.kind == "f" else ()
    taken = set((known.view(np.int64) if column.time_dtype else known).tolist())
    found = list(itertools.islice((own for own in candidates if own not in taken), 2))
    return np.array(found, column.time_dtype or column.dtype)


def _gaps(column: Frame) -> Array:
    """The kinds of missing value that the column can hold. The model follows the first, which is the sample's."""
    if column.dtype != STRING:
        dtype = column.time_dtype or column.dtype
        return np.array([None] * (dtype.kind in "fMm"), dtype)
    export, source, sample = column.export, column.source, column.ctx.attachments.get(Sample)
    kinds = {"nan": np.nan, "None": None, "<NA>": getattr(sys.modules.get("pandas"), "NA", np.nan)}
    if fixed := export.gap_markers.get(source):
        return object_vector([kinds[fixed]])
    data = tables.column_reader(sample.rows)(source) if sample and source >= 0 else np.array([])
    followed = export.for_load.gap_kinds.get(source) or max(tables.reader_of(data).gap_kinds(data), default="nan")
    return object_vector([kinds.get(kind, np.nan) for kind in dict.fromkeys([followed, "nan", "None"])])


def _around(edges: Array, dtype: np.dtype[Any]) -> Array:
    """The values of this dtype at and on either side of each edge, and any infinities, in ascending order."""
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            centres = np.append(edges, 0).astype(dtype)
            sides = np.array([-np.inf, np.inf], dtype)
            return np.unique(np.concatenate([centres, *(np.nextafter(centres, side) for side in sides), sides]))
    limits = np.iinfo(dtype)
    near = {int(np.floor(edge)) + step for edge in [*edges, 0] for step in (-1, 0, 1)}
    return np.array(sorted({min(max(value, limits.min), limits.max) for value in near}), dtype)
