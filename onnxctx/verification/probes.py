"""Rows that a sample rarely holds: gaps, unseen and rare categories, and values on split thresholds."""

from __future__ import annotations

import math
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from onnxctx import tables
from onnxctx.export.state import UNKNOWN_SOURCE, Export
from onnxctx.graph.types import STRING, Array, DType

THRESHOLDS = "thresholds"
MISSING_NUMBERS = "missing numbers"  # the kind that estimators most often reject
_UNSEEN = "✓ unseen category"  # new even when it is cut to the width of a fixed-size string
_MOST_COLUMNS, _MOST_CATEGORIES, _MOST_THRESHOLDS = 64, 256, 64
_MANY_ROWS = 256
_THRESHOLD_ROWS = 16  # many thresholds share about this many sample rows, as trees are quicker on rows alike


class Probe(NamedTuple):
    """A sample row with one column, given by its position, changed to a value."""

    column: int
    value: Any
    same_row: bool = False  # whether it starts from the sample row that the probe before it did


def spread(count: int, most: int) -> Array:
    """At most ``most`` positions, evenly spread over ``count``."""
    return np.arange(count) if count <= most else np.linspace(0, count - 1, most).astype(np.int64)


def alike_together(rows: Any, positions: Array, export: Export | None) -> Array:
    """The positions in an array's rows, sorted by their sides of the first thresholds, so that trees run quicker."""
    plain = type(rows) is np.ndarray and rows.ndim == 2 and rows.dtype.kind == "f"
    if not (plain and export and export.thresholds) or export.whole_batch or len(positions) < _MANY_ROWS:
        return positions
    columns, values = export.thresholds[0]
    first = np.sort(np.unique(columns, return_index=True)[1])[:8]
    above = rows[positions[:, None], columns[first]] > values[first]
    return positions[np.argsort(above @ (128 >> np.arange(len(first), dtype=np.uint8)), kind="stable")]


def _neighbours(values: Array, dtype: DType) -> Any:
    """For each value, a list of it and the floats on either side, both in ``dtype`` and in float32."""
    with np.errstate(over="ignore"):
        centres = [values.astype(own) for own in (dtype, np.float32)]
        near = [np.nextafter(own, own.dtype.type(side)) for own in centres for side in (-np.inf, np.inf)]
        return np.column_stack([*centres, *near]).astype(dtype).tolist()


class Prober:
    """Chooses probes for a sample, and builds them in the sample's own container and dtypes."""

    def __init__(self, rows: Any, export: Export | None, read: Sequence[str]) -> None:
        self.rows, self.export, self.container = rows, export, tables.container_of(rows)
        self._dtypes: dict[int, DType] = {}
        self._read = tables.column_reader(rows) if tables.is_frame(rows) else lambda _: rows
        if tables.is_frame(rows):
            inputs = set(read)
            self.columns = [i for i, name in enumerate(rows.columns) if str(name) in inputs]
        elif self.container == "records":
            self.columns = []
        else:
            self.columns = list(range(rows.shape[1] if len(rows.shape) == 2 else 1))

    def _dtype(self, column: int) -> DType:
        if column not in self._dtypes:
            data = self._read(column)
            plain = isinstance(data.dtype, np.dtype) and data.dtype.kind not in "OUT"
            self._dtypes[column] = (
                data.dtype if plain else tables.values_of(data[:, column] if len(data.shape) == 2 else data).dtype
            )
        return self._dtypes[column]

    def groups(self) -> Iterator[tuple[str, list[Probe]]]:
        """Each kind of probe, by the name that the report gives it."""
        some = [self.columns[i] for i in spread(len(self.columns), _MOST_COLUMNS)]
        kinds = {column: self._dtype(column).kind for column in some}
        text = [column for column in some if kinds[column] == "O"]
        uses_none = {i for i, kind in self.export.gap_kinds.items() if kind == "None"} if self.export else set()
        yield MISSING_NUMBERS, [Probe(column, np.nan) for column in some if kinds[column] == "f"]
        yield "missing text", [Probe(i, None if {i, UNKNOWN_SOURCE} & uses_none else np.nan) for i in text]
        learned = self.export.categories if self.export else {}
        categories = {column: learned[column] for column in some if len(learned.get(column, ()))}
        unseen = [Probe(column, _UNSEEN) for column in text]
        unseen += [Probe(column, max(keys) + 1) for column, keys in categories.items() if column not in text]
        strict = self.export.rejects_unseen | set(self.export.listed_categories) if self.export else set()
        yield "unseen categories", self._fitting([own for own in unseen if not {own.column, UNKNOWN_SOURCE} & strict])
        each = max(1, _MOST_CATEGORIES // max(len(categories), 1))
        known = [Probe(column, key) for column, keys in categories.items() for key in keys[spread(len(keys), each)]]
        yield "known categories", self._fitting(known)
        yield THRESHOLDS, self._around_thresholds()

    def by_route(self, probes: list[Probe]) -> list[list[Probe]]:
        """The probes, grouped by the steps that their columns reach. A step accepts most columns or none."""
        routes: dict[int, list[int]] = {probe.column: [] for probe in probes}
        for number, sources in enumerate(self._reached):
            for column in sources & routes.keys():
                routes[column].append(number)
        groups = defaultdict(list)
        for probe in probes:
            groups[tuple(routes[probe.column])].append(probe)
        return list(groups.values())

    @cached_property
    def _reached(self) -> list[set[int]]:
        if self.export is None:
            return [{column} for column in self.columns]
        frames = {id(call.x): call.x for call in self.export.calls}
        return [self.export.learned_gaps, *(frame.sources for frame in frames.values())]

    def _around_thresholds(self) -> list[Probe]:
        probes: list[Probe] = []
        noted = [pair for pair in (self.export.thresholds if self.export and self.columns else []) if len(pair[0])]
        each, read = max(1, _MOST_THRESHOLDS // max(len(noted), 1)), set(self.columns)
        for position in spread(len(noted), _MOST_THRESHOLDS):
            splits = dict.fromkeys(zip(*(part[:each].tolist() for part in noted[position]), strict=True))
            values = np.array([value for _, value in splits])
            dtypes = {column: self._dtype(column) for column, _ in splits if column in read}
            floats = {dtype: _neighbours(values, dtype) for dtype in set(dtypes.values()) if dtype.kind == "f"}
            for row, (column, value) in enumerate(splits):
                dtype, shares = dtypes.get(column, STRING), row % (len(splits) // _THRESHOLD_ROWS or 1)
                if dtype.kind in "iu":
                    near = [math.floor(value), math.floor(value) + 1]
                else:
                    near = sorted(set(floats[dtype][row])) if dtype.kind == "f" and abs(value) < 1e38 else []
                own = [Probe(column, item, bool(i or shares)) for i, item in enumerate(near)]
                probes += own if dtype.kind == "f" else self._fitting(own)
        return probes

    def _fitting(self, probes: list[Probe]) -> list[Probe]:
        """Those whose values the column's dtype can hold."""

        def fits(column: int, value: Any) -> bool:
            dtype = self._dtype(column)
            if dtype.kind in "iub":
                low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
                return not isinstance(value, str) and low <= value <= high and value == int(value)
            return dtype.kind in "fO" and isinstance(value, str) == (dtype == STRING)

        return [probe for probe in probes if fits(probe.column, probe.value)]

    @property
    def is_dense(self) -> bool:
        return self.container in ("array", "pandas", "polars")

    def build(self, probes: Sequence[Probe], *, after_the_sample: bool = False) -> Any:
        """One row for each probe."""
        count = tables.row_count(self.rows)
        first = count if after_the_sample else 0
        bases = np.cumsum([0, *(not probe.same_row for probe in probes[1:])])
        starts = spread(count, int(bases[-1]) + 1)
        X = tables.take_rows(self.rows, np.append(np.arange(first), starts[bases % len(starts)]))
        if self.container in ("array", "sparse"):
            array = X.toarray() if self.container == "sparse" else X.astype(object if X.dtype.kind in "UT" else X.dtype)
            for row, (column, value, _) in enumerate(probes, first):
                array[(row, column)[: array.ndim]] = value
            return type(X)(array) if self.container == "sparse" else array
        changes: defaultdict[int, dict[int, Any]] = defaultdict(dict)
        for row, (column, value, _) in enumerate(probes, first):
            changes[column][row] = value
        changed = _changed_pandas if self.container == "pandas" else _changed_polars
        if len(X.shape) == 1:
            return changed(X, changes[0])
        if self.container == "polars":
            return X.with_columns(changed(X[X.columns[column]], values) for column, values in changes.items())
        X = X.reset_index(drop=True)
        read = tables.column_reader(X)
        for column, values in changes.items():
            plain = type(items := read(column)) is np.ndarray and items.dtype.kind in "fiub"
            X.isetitem(column, _changed_array(items.copy(), values) if plain else changed(X.iloc[:, column], values))
        return X.copy()  # which joins the columns' blocks again


def _changed_array(items: Array, values: dict[int, Any]) -> Array:
    items[list(values)] = np.array(list(values.values()), dtype=items.dtype)
    return items


def _changed_pandas(series: Any, values: dict[int, Any]) -> Any:
    pandas, dtype = sys.modules["pandas"], series.dtype
    items = _changed_array(series.to_numpy(dtype=dtype if isinstance(dtype, np.dtype) else object, copy=True), values)
    if dtype.name == "category":
        new = [v for v in dict.fromkeys(values.values()) if not tables.is_missing(v) and v not in dtype.categories]
        added = dtype.categories.append(pandas.Index(new, dtype=dtype.categories.dtype))
        dtype = pandas.CategoricalDtype(added, dtype.ordered) if new else dtype
    return pandas.Series(items, series.index, dtype, series.name)


def _changed_polars(series: Any, values: dict[int, Any]) -> Any:
    items = series.to_list()
    for row, value in values.items():
        items[row] = None if tables.is_missing(value) else value.item() if isinstance(value, np.generic) else value
    return sys.modules["polars"].Series(series.name, items, series.dtype, strict=False)
