"""A CSV holds only text, so the fitted estimator decides each column's type.

The values suggest a type, and a trial export corrects it wherever a step was fitted on another.
"""

from __future__ import annotations

import contextlib
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from onnxctx.cli.given_types import GivenTypes
from onnxctx.cli.notation import Notation, first_cell
from onnxctx.errors import ColumnTypeError, InputError, OnnxCtxError, require
from onnxctx.export.state import Export

TrialExport: TypeAlias = Callable[[Any], Export]  # exports the estimator with these rows as its sample

# Each is a gap unless the estimator learned it as a category, as it may "NA" among country codes.
_GAPS = {"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "None", "<NA>", "NULL", "null"}
_PLAIN_WHOLE = r"(?i)-?\d+(?:[.,]0*)?|true|false"
_ADVICE = {
    "numbers": "Write numbers as in 1234.5 or 1234,5, the same way in every row and without a unit.",
    "datetimes": "Write dates as in 2031-12-24 or 2031-12-24 18:30:00.",
}


def with_fitted_types(
    path: Path, table: Any, trial: TrialExport, in_form: Callable[[Any], Any], given: GivenTypes
) -> Any:
    """The rows of a table of text, typed and in the form that the estimator takes."""
    notation = Notation.of(_stripped(cells, _GAPS) for _, cells in table.items())
    columns = [_CsvColumn(path, cells, notation) for _, cells in table.items()]
    for column in columns:
        column.zone = given.interface.datetime_zones.get(str(column.cells.name))
        if kind := given.kind_of(column.cells.name):
            column.demand(kind)

    def rows() -> Any:
        return in_form(require("pandas", "cli").concat([column.typed for column in columns], axis=1))

    while True:
        try:
            export = trial(rows())
        except ColumnTypeError as error:
            # A computed column does not say which one is at fault, so try each that only its leading zeros made text.
            suspects = [columns[error.source]] if error.source >= 0 else (own for own in columns if own.may_be_numbers)
            if not any(column.correct(error.wanted) for column in suspects):
                return rows()
        except OnnxCtxError:  # no type is at fault, and the command will meet it again
            return rows()
        else:
            changed = [column.learn_from(export, source) for source, column in enumerate(columns)]
            if not any(changed):
                return rows()


def as_category(column: Any) -> Any:
    """A column with the category dtype. Whole numbers become integer categories, even where gaps made them floats."""
    column = column.astype("category")
    listed = column.cat.categories
    whole = listed.dtype.kind in "iuf" and np.all(listed % 1 == 0)
    return column.cat.rename_categories(listed.astype(np.int64)) if whole else column


def _stripped(cells: Any, gaps: set[str]) -> Any:
    text = cells.str.strip()
    return text.mask(text.isin(gaps))


class _CsvColumn:
    def __init__(self, path: Path, cells: Any, notation: Notation) -> None:
        self.path, self.cells, self.notation, self.gaps = path, cells, notation, _GAPS
        self.zone: str | None = None  # that of the model which is being verified
        self.tried: set[str] = set()
        self.typed = self._text()
        if not cells.str.match(r"\s*0\d").any():  # leading zeros mark a code
            with contextlib.suppress(InputError):
                self.typed = self._read_as("numbers")

    @property
    def may_be_numbers(self) -> bool:
        cells = _stripped(self.cells, self.gaps).dropna()
        return not self.tried and self.typed.dtype.kind == "O" and bool(cells.str.fullmatch(_PLAIN_WHOLE).all())

    def _text(self) -> Any:
        return self.cells.mask(self.cells.isin(self.gaps))

    def _read_as(self, kind: str) -> Any:
        text, column = _stripped(self.cells, self.gaps), f"{self.path}: column {self.cells.name!r}"
        try:
            typed = self.notation.numbers(text) if kind == "numbers" else self.notation.datetimes(text, self.zone)
        except InputError as error:
            raise InputError(f"{column} {error}") from None
        if len(unread := self.cells[typed.isna() & text.notna()]):
            raise InputError(f"{column} was fitted as {kind}, and holds {first_cell(unread)}. {_ADVICE[kind]}")
        return typed

    def correct(self, kind: str) -> bool:
        """Meet a step's complaint. One that asks for integers takes text too, so "1,5" and "1 000" stay as written."""
        if kind == "integers" and not _stripped(self.cells, self.gaps).dropna().str.fullmatch(_PLAIN_WHOLE).all():
            kind = "text"
        return self.demand(kind)

    def demand(self, kind: str) -> bool:
        """Give the column a type that a step asks for. False if that was tried before."""
        if kind in self.tried:
            return False
        self.tried.add(kind)
        categorical = "categories" in self.tried
        self.gaps = {""} if kind == "names" else self.gaps
        if kind in ("text", "names"):
            self.typed = self._text()
        elif kind == "datetimes":
            self.typed = self._read_as(kind)
        elif kind != "categories":
            self.typed = self._read_as("numbers")
        if categorical:
            self.typed = as_category(self.typed)
        elif kind == "integers" and self.typed.dtype.kind == "f" and (self.typed % 1 == 0).all():
            self.typed = self.typed.astype(np.int64)
        return True

    def learn_from(self, export: Export, source: int) -> bool:
        """Follow what a trial export found out about this column. True if that changes it."""
        if source in export.hints.met_text:
            return self.demand("text")
        known = export.hints.categories.get(source, np.zeros(0))
        if learned := self.gaps.intersection(known.tolist()):
            self.gaps = self.gaps - learned
            self.tried.discard("text")
            return self.demand("text")
        return self.demand("integers") if known.dtype.kind in "iu" else self._respell(known.tolist())

    def _respell(self, categories: list[Any]) -> bool:
        """Give a cell the spelling of the fitted category that it differs from only invisibly. True if one does."""
        known = {category for category in categories if isinstance(category, str)}
        spellings = {_visible(category): category for category in sorted(known)}
        unknown = set(self.cells) - known - self.gaps
        found = {cell: spellings[_visible(cell)] for cell in unknown if _visible(cell) in spellings}
        if not found:
            return False
        self.cells = self.cells.replace(found)
        self.tried.discard("text")
        return self.demand("text")


def _visible(text: str) -> str:
    """Without outer spaces, and with each accent joined to its letter."""
    return unicodedata.normalize("NFC", text.strip())
