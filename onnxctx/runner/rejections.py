"""Explains a failed run: which row it was, which column, and which value."""

from __future__ import annotations

import bisect
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from onnxctx.errors import InputError
from onnxctx.graph.types import STRING, Array
from onnxctx.runner.interface import ESCAPE, Interface
from onnxctx.tables.objects import NOT_A_TIME

Inputs: TypeAlias = Mapping[str, Array]
Cell: TypeAlias = tuple[str, int]  # an input, and a position in one of its rows

_LONGEST_QUOTE = 200


@dataclass(frozen=True)
class Rejection:
    """Why a run failed."""

    cause: str
    path: str = ""
    kind: str = ""  # "check" if the estimator rejects the row too, "limit" if only the model does

    @staticmethod
    def of(error: Exception) -> Rejection:
        if node := re.search(r"Reshape node. Name:'(?:(.*)/)?(check|limit): (.*?)\.\d*' Status", str(error)):
            return Rejection(node[3], (node[1] or "").replace("/", " > "), node[2])
        return Rejection(f"the model failed: {error}")

    def as_error(self, place: str = "") -> InputError:
        remark = " The estimator rejects such rows too." if self.kind == "check" else ""
        return InputError(f"{self.cause.rstrip('.')}.{place}{remark}", path=self.path)


def explained(
    failure: Rejection, run: Callable[[Inputs], Any], inputs: Inputs, first_row: int, interface: Interface
) -> InputError | None:
    """The error for the first row of ``inputs`` that fails alone, or None if only the batch as a whole does."""

    def rejection(rows: Inputs) -> Rejection | None:
        try:
            run(rows)
        except Exception as error:
            return Rejection.of(error)
        return None

    def between(start: int, stop: int) -> dict[str, Array]:
        return {name: values[start:stop] for name, values in inputs.items()}

    def holds_the_row(rows: Inputs) -> bool:
        """Past a limit, the later checks may not be the estimator's for this batch. So the limit's row is sought."""
        own = rejection(rows)
        return own is not None and (own.kind == "limit" or failure.kind != "limit")

    start, stop = 0, len(next(iter(inputs.values())))
    while stop - start > 1:
        middle = (start + stop) // 2
        start, stop = (start, middle) if holds_the_row(between(start, middle)) else (middle, stop)
    row = between(start, stop)
    found = rejection(row)
    if found is None or start == stop:
        return None
    # Where rows depend on each other, a good row can fail for being alone, as when it is divided by its own spread.
    if interface.whole_batch and (found != failure or rejection(between(0, 1) if start else between(1, 2))):
        return None
    cells = [(name, i) for name, values in row.items() for i in range(values.size)]
    # A row before the first that fails is a good one. Without it, the row is compared with repaired copies of itself.
    references = [between(0, 1)] * bool(start) + list(_repaired(row, interface))
    named = [cell for cell in cells if re.search(rf"{re.escape(_column(cell, interface))}(?!\d)", found.cause)]
    culprits = named or _culprits(lambda rows: rejection(rows) == found, row, references, cells) or cells
    quoted = ", ".join(f"{_column(cell, interface)} is {_value(row, cell, interface)}" for cell in culprits[:20])
    return found.as_error(f" In row {first_row + start}, {quoted}{', …' * (len(culprits) > 20)}.")


def _culprits(fails: Callable[[Inputs], bool], row: Inputs, references: list[Any], cells: list[Cell]) -> list[Cell]:
    """The cell that makes a reference row fail, as the row's cells are copied into it one after another."""
    reference = next((own for own in references if not fails(own)), None)
    if reference is None:
        return []

    def fails_up_to(last: int) -> bool:
        mixed = {name: values.copy() for name, values in reference.items()}
        for name, position in cells[: last + 1]:
            mixed[name].flat[position] = row[name].flat[position]
        return fails(mixed)

    position = bisect.bisect_left(range(len(cells)), True, key=fails_up_to)
    return cells[position : position + 1]


def _repaired(row: Inputs, interface: Interface) -> Iterator[Inputs]:
    """The row without its missing and extreme values, and then with 1 in place of every number."""

    def tame(values: Array) -> Array:
        if values.dtype == STRING:
            return np.where(np.isin(values, [interface.missing_string, "NaN", "inf", "-inf"]), "1", values)
        return np.where(np.abs(values.astype(float)) < 1e18, values, 1).astype(values.dtype)

    yield {name: tame(values) for name, values in row.items()}
    yield {name: tame(values) if values.dtype == STRING else np.ones_like(values) for name, values in row.items()}


def _in_the_table(cell: Cell, interface: Interface) -> Cell:
    columns = interface.matrix_columns.get(cell[0])
    return (columns[cell[1]], 0) if columns else cell


def _column(cell: Cell, interface: Interface) -> str:
    name, position = _in_the_table(cell, interface)
    if interface.layout != "array":
        return f"column {name!r}"
    return f"column {interface.feature_names[position]!r}" if interface.feature_names else f"column {position}"


def _value(row: Inputs, cell: Cell, interface: Interface) -> str:
    value = row[cell[0]].ravel()[cell[1] : cell[1] + 1].tolist()[0]
    if unit := interface.datetime_units.get(_in_the_table(cell, interface)[0]):
        return "missing" if value == NOT_A_TIME else str(np.array(value).astype(f"M8[{unit}]"))
    if not isinstance(value, str) or (interface.layout == "array" and cell[1] in interface.numbers_as_text):
        return str(value)
    if value == interface.missing_string:
        return "missing"
    return repr(value.removeprefix(ESCAPE)[:_LONGEST_QUOTE]) + "…" * (len(value) > _LONGEST_QUOTE)
