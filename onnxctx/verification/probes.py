"""Values that a sample rarely holds: missing, extreme and unseen ones, and those on a threshold."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from onnxctx import tables
from onnxctx.export.state import Export
from onnxctx.graph.context import OnnxContext
from onnxctx.graph.types import STRING, Array, DType
from onnxctx.tables.objects import object_vector
from onnxctx.tables.records import RecordRows
from onnxctx.verification.cut_points import cut_points

MISSING_NUMBERS, MISSING_TEXT, INFINITIES = "missing numbers", "missing text", "infinities"
ZEROS, NEGATIVES, FAR, THRESHOLDS = "zeros", "negatives", "far values", "thresholds"
UNSEEN, KNOWN, EMPTY, DATES = "unseen categories", "known categories", "empty text", "other dates"
ALL_MISSING = "all values missing"

_UNSEEN_TEXT = "✓ unseen category"  # new even when it is cut to the width of a fixed-size string
# Before 1970, a leap day, a century without one, a week that belongs to the next year, and a change of clocks.
_DATES = ("1969-12-31T23:59:59", "2000-02-29", "2100-03-01T12:00", "2024-12-30T00:30", "2021-03-28T01:30", "NaT")
_DURATIONS = (0, -90_061, 400 * 86_400, "NaT")  # in seconds
_MOST_GROUPS, _MOST_CATEGORIES, _MOST_THRESHOLDS = 64, 256, 128


class Probe(NamedTuple):
    """A value to put into some columns, given by position (or by key, in a dict), of a row of the sample."""

    columns: Array
    value: Any


@dataclass(frozen=True)
class _ColumnKind:
    """What values a column can hold."""

    dtype: DType  # `object` for text
    takes_gaps: bool
    is_category: bool = False

    def holds(self, value: Any) -> bool:
        if self.dtype.kind in "iub":
            low, high = (0, 1) if self.dtype.kind == "b" else (np.iinfo(self.dtype).min, np.iinfo(self.dtype).max)
            return not isinstance(value, str) and low <= value <= high and value == int(value)
        if self.dtype.kind == "f":
            return not isinstance(value, str) and (math.isinf(value) or abs(value) <= float(np.finfo(self.dtype).max))
        return self.dtype == STRING and isinstance(value, str)


def spread(count: int, most: int) -> Array:
    """At most ``most`` positions, evenly spread over ``count``."""
    return np.arange(count) if count <= most else np.linspace(0, count - 1, most).astype(np.int64)


def probes_for(rows: Any, export: Export) -> dict[str, list[Probe]]:
    """The probes of each kind for a sample. An export adds the categories and thresholds that its steps know."""
    columns, largest = _describe(rows)
    found, names = defaultdict(list), np.arange(len(largest))
    if tables.container_of(rows) == "records":
        names, export = object_vector(RecordRows().labels(rows)), Export(OnnxContext())  # Its hints count inputs.
    for group in _groups(columns, export):
        gap = None if export.for_load.gap_kinds.get(group[0]) == "None" else np.nan
        for kind, value in _values(columns[group[0]], float(largest[group].max()), gap):
            if kind != UNSEEN or group[0] not in export.for_load.listed_categories:  # `load` takes no other list
                found[kind].append(Probe(names[group], value))
    for kind in (MISSING_NUMBERS, MISSING_TEXT):
        if len(gaps := [probe.columns for probe in found.get(kind, ()) if probe.value is not None]) > 1:
            found[ALL_MISSING].append(Probe(np.concatenate(gaps), np.nan))
    for kind, position, value in (*_categories(export), *_thresholds(columns, export)):
        if (column := columns.get(position)) and column.holds(value):
            found[kind].append(Probe(np.array([position]), int(value) if column.dtype.kind in "iu" else value))
    return dict(found)


def _describe(rows: Any) -> tuple[dict[int, _ColumnKind], Array]:
    """The columns that a model could read, by position, and the largest finite magnitude in each."""
    if not tables.is_frame(rows) and len(getattr(rows, "shape", ())) == 2 and rows.dtype.kind in "fiub":
        column = _ColumnKind(rows.dtype.newbyteorder("="), rows.dtype.kind == "f")
        return dict.fromkeys(range(rows.shape[1]), column), _largest(tables.values_of(rows))
    columns, read = {}, tables.column_reader(rows)
    largest = np.zeros(tables.column_count(rows))
    for position in range(len(largest)):
        data = read(position)
        reader, values = tables.reader_of(data), tables.values_of(data)
        categories = reader.categories(data)
        if values.dtype.kind in "fiub":
            dtype = reader.number_dtype(data) if categories is None else categories.dtype
            columns[position] = _ColumnKind(dtype, values.dtype.kind == "f", categories is not None)
            largest[position] = _largest(values)
        elif values.dtype.kind in "Mm" or (values.dtype == STRING and not tables.foreign_types(values)):
            columns[position] = _ColumnKind(values.dtype, True, categories is not None)
    return columns, largest


def _largest(values: Array) -> Any:
    return np.nan_to_num(np.abs(values.astype(float)), posinf=0).max(axis=0, initial=0)


def _groups(columns: dict[int, _ColumnKind], export: Export) -> list[Array]:
    """Each column on its own or, in a wide sample, with others that hold the same and reach the same steps."""
    if len(columns) <= _MOST_GROUPS:
        return [np.array([position]) for position in columns]
    routes = np.zeros(max(columns) + 1, np.int64)
    for sources in (export.hints.learned_gaps, *(frame.sources for frame in {c.x for c in export.history.calls})):
        reached = np.isin(np.arange(len(routes)), list(sources))
        split = np.unique(2 * routes + reached, return_inverse=True)[1]
        routes = split if split.max() < _MOST_GROUPS else routes
    alike = defaultdict(list)
    for position, column in columns.items():
        alike[column, routes[position]].append(position)
    shares = (max(1, len(own) * _MOST_GROUPS // len(columns)) for own in alike.values())
    return [group for own, share in zip(alike.values(), shares, strict=True) for group in np.array_split(own, share)]


def _values(column: _ColumnKind, largest: float, gap: Any) -> Iterator[tuple[str, Any]]:
    kind = column.dtype.kind
    if kind == "O":
        yield from ((MISSING_TEXT, gap), (UNSEEN, _UNSEEN_TEXT), (UNSEEN, "None"), (EMPTY, ""))
    elif kind in "Mm" and not column.is_category:
        moments = np.array(_DATES, "M8[s]") if kind == "M" else np.array(_DURATIONS, object).astype("m8[s]")
        yield from ((DATES, moment) for moment in moments.astype(column.dtype))
    elif kind in "fiub":
        beyond = largest + 1 if kind == "f" else int(largest) + 1
        values = [(ZEROS, 0), (NEGATIVES, -beyond), (FAR, 10**6 * beyond), (FAR, -(10**6) * beyond)]
        values += [(INFINITIES, np.inf), (INFINITIES, -np.inf)] if kind == "f" else []
        values = [(UNSEEN, beyond)] if column.is_category else values
        yield from ((name, column.dtype.type(value).item()) for name, value in values if column.holds(value))
        yield from [(MISSING_NUMBERS, np.nan)] if column.takes_gaps else []


def _categories(export: Export) -> Iterator[tuple[str, int, Any]]:
    learned = [(position, keys) for position, keys in export.hints.categories.items() if len(keys)]
    for position, keys in (learned[i] for i in spread(len(learned), _MOST_CATEGORIES)):
        chosen = keys[spread(len(keys), max(1, _MOST_CATEGORIES // len(learned)))].tolist()
        yield from ((KNOWN, position, key) for key in chosen if isinstance(key, str | int | float))
        if isinstance(chosen[0], int | float) and len(learned) <= _MOST_GROUPS:
            yield UNSEEN, position, max(keys.tolist()) + 1


def _thresholds(columns: dict[int, _ColumnKind], export: Export) -> Iterator[tuple[str, int, Any]]:
    noted = [pair for pair in export.hints.thresholds if len(pair[0])]
    each = max(1, _MOST_THRESHOLDS // max(len(noted), 1))
    chosen, compared = (noted[i] for i in spread(len(noted), _MOST_THRESHOLDS)), cut_points(export)
    pairs = [pair for own, values in chosen for pair in zip(own[:each].tolist(), values[:each].tolist(), strict=True)]
    for position, value in dict.fromkeys([*pairs, *(compared[i] for i in spread(len(compared), _MOST_THRESHOLDS))]):
        column = columns.get(position)
        # Nullable integers are held as floats, and the ends of int64 are only where the graph checks their range.
        if column and not column.is_category and abs(value) < (1e38 if column.dtype.kind == "f" else 2.0**63):
            yield from ((THRESHOLDS, position, near) for near in _around(value, column.dtype))


def _around(value: float, dtype: DType) -> list[Any]:
    """A threshold and the numbers on either side of it, both in ``dtype`` and in float32."""
    if dtype.kind != "f":
        return [math.floor(value), math.floor(value) + 1] if dtype.kind in "iu" else []
    with np.errstate(over="ignore"):
        centres = [own.type(value) for own in (dtype, np.dtype(np.float32))]
        near = [np.nextafter(centre, type(centre)(side)) for centre in centres for side in (-np.inf, np.inf)]
        return sorted({float(dtype.type(number)) for number in (*centres, *near)})
