"""The first step: which rows to try."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from onnxctx import tables
from onnxctx.export.state import Export
from onnxctx.graph.types import Array, DType
from onnxctx.verification.probes import FAR, INFINITIES, THRESHOLDS, Probe, probes_for, spread

SAMPLE, ALONE, MIXED, AMONG_BAD = "sample", "one row", "probes", "among bad rows"
UNROUNDED = "sample before rounding"
_MOST_ROWS, _MOST_CELLS = 8192, 1 << 23  # of one batch; a hashed row alone has a million cells
_BASE_ROWS = 512  # of the sample, into which probes are put
_PARTS, _VARIED_ROWS = 8, 256
_UNCHANGED = Probe(np.zeros(0, np.int64), 0)


@dataclass(frozen=True)
class Case:
    """A batch of rows to give to both sides."""

    kind: str
    rows: Any
    origins: Array  # the row of the sample that each row is, or was made from
    probes: Sequence[Probe] = ()  # the change that made each row; empty for rows of the sample
    repeated: bool = False  # whether each probe appears in several rows

    def __len__(self) -> int:
        return len(self.origins)

    @property
    def label(self) -> str:
        return f"{self.kind}, repeated" if self.repeated else self.kind

    def part(self, rows: slice) -> Case:
        return Case(self.kind, tables.take_rows(self.rows, rows), self.origins[rows], self.probes[rows], self.repeated)

    def parts(self) -> Iterator[Case]:
        size = -(-len(self) // _PARTS)
        return (self.part(slice(start, start + size)) for start in range(0, len(self), size))


class Plan:
    """The cases for a sample. ``width`` is the most numbers that either side holds for one row."""

    def __init__(
        self, rows: Any, export: Export, width: int, input_dtype: DType | None = None, portable: bool = False
    ) -> None:
        self._input_dtype, self._export, self._portable = input_dtype, export, portable
        self._rows = self._as_they_enter(rows)
        self._batch_rows = int(np.clip(_MOST_CELLS // max(width, 1), 8, _MOST_ROWS))
        self._bases = spread(tables.row_count(rows), min(_BASE_ROWS, self._batch_rows))

    def sample(self) -> Iterator[Case]:
        """Every row of the sample."""
        positions = np.arange(tables.row_count(self._rows))
        for start in range(0, len(positions), self._batch_rows):
            rows = slice(start, start + self._batch_rows)
            yield Case(SAMPLE, tables.take_rows(self._rows, rows), positions[rows])

    def probes(self) -> Iterator[Case]:
        """Each probe once, in a batch with the others of its kind."""
        for kind, probes in probes_for(tables.take_rows(self._rows, self._bases), self._export).items():
            for start in range(0, len(probes), self._batch_rows):
                yield self._case(kind, probes[start : start + self._batch_rows])

    def repeats(self, accepted: Mapping[str, Sequence[Probe]]) -> Iterator[Case]:
        """The probes that both sides answered, in many rows of the sample.

        That takes them down more branches of a tree, and through the path that a graph keeps for large batches.
        """
        large, special = self._export.hints.batch_rows, (THRESHOLDS, FAR, INFINITIES)
        ordinary = [probe for kind, own in accepted.items() if kind not in special for probe in own]
        extreme = [*accepted.get(FAR, ()), *accepted.get(INFINITIES, ())] if large else []
        for kind, probes in ((MIXED, ordinary), (THRESHOLDS, accepted.get(THRESHOLDS, ())), (FAR, extreme)):
            if probes:
                wanted = max(len(probes), min(_BASE_ROWS, len(probes) * len(self._bases)))
                count = max(large, min(wanted, self._batch_rows))
                yield replace(self._case(kind, [probes[i % len(probes)] for i in range(count)]), repeated=True)
        if large > min(tables.row_count(self._rows), self._batch_rows):
            origins = np.resize(self._bases, large)
            yield Case(SAMPLE, tables.take_rows(self._rows, origins), origins, repeated=True)

    def among_good_rows(self, rejected: Sequence[Probe]) -> tuple[Case, Case]:
        """Rejected probes in every second row, between unchanged rows of the sample; and those rows alone.

        The latter are taken from the sample again, since a probe adds its unseen category to the whole column's dtype.
        """
        chosen = (rejected[position] for position in spread(len(rejected), self._batch_rows // 2))
        mixed = self._case(AMONG_BAD, [own for probe in chosen for own in (_UNCHANGED, probe)])
        good = mixed.part(slice(0, None, 2))
        return mixed, replace(good, rows=tables.take_rows(self._rows, good.origins))

    def varied(self, accepted: Mapping[str, Sequence[Probe]]) -> Case:
        """Rows of the sample, every second one with a probe that both sides answered and that is not extreme."""
        probes = [probe for kind, own in accepted.items() if kind not in (FAR, INFINITIES) for probe in own]
        count = min(_VARIED_ROWS, self._batch_rows) // 2
        chosen = [probes[position] for position in np.resize(spread(len(probes), count), count)] if probes else []
        return self._case(MIXED, [own for probe in chosen or [_UNCHANGED] * count for own in (_UNCHANGED, probe)])

    def in_company(self, lone: Case) -> Case:
        """A probe's row, followed by a few unchanged rows of the sample."""
        others = self._bases[spread(len(self._bases), _PARTS - 1)]
        return self._case(lone.kind, [*lone.probes, *[_UNCHANGED] * len(others)], np.append(lone.origins, others))

    def _as_they_enter(self, rows: Any) -> Any:
        """The rows in their own dtypes, with only the digits that the model's inputs can hold."""

        def entered(values: Array) -> Array:
            rounded = values.astype(self._input_dtype)
            if values.dtype.kind != "f":  # rounding may take an integer out of its dtype's range
                fits = np.abs(rounded.astype(np.float64)) < np.iinfo(values.dtype).max
                return np.where(fits, np.where(fits, rounded, 0).astype(values.dtype), values)
            if self._portable:  # other runtimes may read a subnormal number as 0
                rounded[np.abs(rounded) < np.finfo(np.float32).tiny] = 0
            return rounded.astype(values.dtype)

        with np.errstate(over="ignore"):
            kinds = "f" if self._portable else "fiu"
            return rows if self._input_dtype is None else tables.with_numbers(rows, entered, kinds)

    def _case(self, kind: str, probes: Sequence[Probe], origins: Array | None = None) -> Case:
        if origins is None:
            count = len(probes)
            origins = np.random.default_rng(count).choice(self._bases, count, count > len(self._bases))
        rows = tables.with_cells(tables.take_rows(self._rows, origins), probes)
        return Case(kind, self._as_they_enter(rows), origins, probes)
