"""Finds, by asking the estimator, the dtypes in which traced code answers differently than in the sample's.

``X["zip"].astype(str)`` gives "75001.0" for floats and "75001" for integers, and a product of int32 may overflow. The
graph computes as for the sample, so ``load`` must not convert such rows.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import partial
from typing import Any

import numpy as np

from onnxctx import tables
from onnxctx.export.oracle import Oracle, quietly
from onnxctx.export.state import Export
from onnxctx.graph.types import STRING, Array
from onnxctx.runner.interface import WITH_GAPS, DtypeLimit
from onnxctx.verification.asking import RejectedError, TrialRunner
from onnxctx.verification.comparison import rows_far_apart

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (64, 32, 16, 8)]
_FOR_NUMBERS = [*_INTEGERS, "bool", "float", "nullable", "not nullable", "object"]
_FOR_TEXT = ["object", "str", "string", "category"]
_FOR_TIMES = ["s", "ms", "us", "ns"]
_MOST_TRIALS = 32  # for each dtype, in search of the columns at fault. After that, their neighbours are refused too.
_MARGIN = 4  # between the smallest magnitude that was seen to matter, and the one from which rows are refused


def changing_dtypes(
    oracle: Oracle, runner: TrialRunner, export: Export, rows: Any, inputs: Collection[str]
) -> dict[str, dict[str, DtypeLimit]]:
    """For each dtype, the inputs that must not be given it, and when. ``rows`` hold ordinary values and gaps."""
    if tables.container_of(rows) not in ("pandas", "polars", "array"):
        return {}
    by_column, read = tables.is_frame(rows), tables.column_reader(rows)
    traced = (place for place in sorted(export.for_load.traced_columns) if export.column_names[place] in inputs)
    columns = {place: read(place) for place in traced} if by_column else {0: rows}
    trials = defaultdict(list)
    for place, data in columns.items():
        for dtype in filter(tables.reader_of(rows).has_dtype, _other_dtypes(data)):
            trials[dtype].append(place)
    found: defaultdict[str, dict[str, DtypeLimit]] = defaultdict(dict)
    for dtype, own in trials.items():
        values = {place: tables.values_of(columns[place]) for place in own}
        for place, limit in _Comparison(oracle, runner, rows, dtype, values).limits().items():
            found[dtype][export.column_names[place] if by_column else "X"] = limit
    return dict(found)


def _other_dtypes(data: Any) -> list[str]:
    reader, values = tables.reader_of(data), tables.values_of(data)
    is_text = values.dtype == STRING and not tables.foreign_types(values)
    kind = values.dtype.kind
    usual = _FOR_TEXT if is_text else _FOR_NUMBERS if kind in "biuf" else _FOR_TIMES if kind in "Mm" else []
    return [dtype for dtype in usual if dtype not in reader.dtype_names(data)]


class _Comparison:
    """The estimator's answers for the same values, in the sample's dtypes and with some columns in another."""

    def __init__(self, oracle: Oracle, runner: TrialRunner, rows: Any, dtype: str, values: dict[int, Array]) -> None:
        self._oracle, self._dtype, reader = oracle, dtype, tables.reader_of(rows)
        if dtype in (*_INTEGERS, "bool") or dtype in _FOR_TIMES:
            values = {place: _within(dtype, rows, place, own) for place, own in values.items()}
            rows = reader.with_columns(rows, {n: partial(reader.holding, values=own) for n, own in values.items()})
        kept = np.array(list(_accepted(runner, rows, np.arange(tables.row_count(rows)))), np.int64)
        self._rows, self._values = tables.take_rows(rows, kept), {place: own[kept] for place, own in values.items()}
        with quietly():
            self._converted = reader.with_columns(self._rows, dict.fromkeys(values, partial(reader.cast, dtype=dtype)))
        self._wanted, self._trials_left = self._answer(self._rows), _MOST_TRIALS

    def limits(self) -> dict[int, DtypeLimit]:
        """Each column whose dtype matters, and the rows for which it does."""
        return {} if self._wanted is None else self._among(list(self._values))

    def _among(self, places: list[int]) -> dict[int, DtypeLimit]:
        """Halve the columns until those at fault are found."""
        wrong = self._wrong_rows(places, [])
        if wrong is not None and not wrong.any():
            return {}
        found: dict[int, DtypeLimit] = {}
        if len(places) > 1 and self._trials_left > 0:
            found = self._among(places[: len(places) // 2]) | self._among(places[len(places) // 2 :])
            # Others may matter only together, as the factors of a product do.
            places = [place for place in places if place not in found]
            wrong = self._wrong_rows(places, []) if found and places else wrong
        if wrong is None or not wrong.any() or not places:
            return found
        needed = places
        for place in places if 2 < len(places) <= self._trials_left else ():
            # Always compare with all of them, or small differences that add up would each be let through.
            others = [other for other in needed if other != place]
            if others and (changed := self._wrong_rows(others, places)) is not None and not changed.any():
                needed = others
        return found | dict.fromkeys(needed, self._limit(needed, wrong))

    def _wrong_rows(self, places: list[int], others: list[int]) -> Array | None:
        """Where converting these columns gives other answers than converting the others. None if either fails."""
        self._trials_left -= 1
        both = [tables.with_columns_of(self._rows, self._converted, own) for own in (places, others)]
        answers, wanted = self._answer(both[0]), self._answer(both[1]) if others else self._wanted
        if answers is not None and wanted is not None:
            return rows_far_apart(answers, wanted, extremes=True)
        complete = ~self._gaps(places)  # it may fail only on the missing values
        if complete.all():
            return None
        answers, wanted = (self._answer(tables.take_rows(own, np.flatnonzero(complete))) for own in both)
        if answers is None or wanted is None:
            return None
        complete[complete] = rows_far_apart(answers, wanted, extremes=True)
        return complete

    def _answer(self, rows: Any) -> dict[str, Any] | None:
        try:
            return self._oracle.answer(rows) if tables.row_count(rows) else None
        except Exception:  # converting a dtype that the estimator does not take harms nobody
            return None

    def _gaps(self, places: list[int]) -> Array:
        return np.asarray(np.any([tables.rows_with_gaps(self._values[place]) for place in places], axis=0))

    def _limit(self, places: list[int], wrong: Array) -> DtypeLimit:
        if self._gaps(places)[wrong].all():
            return WITH_GAPS
        if self._dtype not in _INTEGERS:
            return 0
        sizes = np.abs(np.column_stack([self._values[place][wrong] for place in places]).astype(float))
        return int(sizes.max(axis=1).min()) // _MARGIN


def _within(dtype: str, rows: Any, place: int, values: Array) -> Array:
    """Values like these that both dtypes can hold. In half of the rows, some integers are of any size that fits."""
    if dtype in _FOR_TIMES:
        seconds = values.astype(f"{values.dtype.kind}8[s]")
        fits = np.abs(seconds.view(np.int64)) < 2**63 // 10**9
        return np.where(fits, seconds, np.array("NaT", seconds.dtype)).astype(values.dtype)
    data = tables.column_reader(rows)(place) if tables.is_frame(rows) else rows
    ranges = [_whole_range(np.dtype(dtype)), _whole_range(tables.reader_of(data).number_dtype(data))]
    low, high = max(low for low, _ in ranges), min(high for _, high in ranges)
    numbers = values.astype(float)
    present = numbers[np.isfinite(numbers)]
    numbers = np.where(np.isfinite(numbers), numbers, present[0] if len(present) else 0)
    if not dtype.endswith("64") and tables.reader_of(data).categories(data) is None:
        # A row has one magnitude in all columns, so that their products are tried at each size.
        sizes = np.geomspace(high, 1, len(numbers)).reshape(-1, *[1] * (numbers.ndim - 1))
        chosen = np.random.default_rng(place).random(numbers.shape) < 0.7
        chosen[np.arange(len(chosen)) % 4 > 1] = False
        numbers = np.where(chosen, sizes, numbers)
    return np.asarray(np.clip(np.rint(numbers), low, high), values.dtype)


def _whole_range(dtype: np.dtype[Any]) -> tuple[int, int]:
    """The whole numbers that a dtype holds, as far as float64 holds them too."""
    if dtype.kind == "b":
        return 0, 1
    exact = 2 ** (np.finfo(dtype if dtype.kind == "f" else float).nmant + 1) - 1
    if dtype.kind not in "iu":
        return -exact, exact
    return max(-exact, np.iinfo(dtype).min), min(exact, np.iinfo(dtype).max)


def _accepted(runner: TrialRunner, rows: Any, positions: Array) -> Iterator[int]:
    """The positions of the rows that the model answers."""
    try:
        runner.answer(tables.take_rows(rows, positions))
    except RejectedError:
        for half in np.array_split(positions, 2) if len(positions) > 1 else ():
            yield from _accepted(runner, rows, half)
    else:
        yield from positions.tolist()
