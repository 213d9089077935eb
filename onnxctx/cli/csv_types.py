"""A CSV holds only text, so the fitted estimator decides each column's type.

The values suggest a type, and a trial export corrects it wherever a step was fitted on another.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from onnxctx.cli.given_types import GivenTypes
from onnxctx.errors import ColumnTypeError, InputError, OnnxCtxError, require
from onnxctx.export.state import Export

Trial: TypeAlias = Callable[[Any], Export]  # exports the estimator with these rows as its sample

# Each is a gap unless the estimator learned it as a category, as it may "NA" among country codes.
_GAPS = {"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "None", "<NA>", "NULL", "null"}
_FLAGS = {"true": 1.0, "false": 0.0}
_ADVICE = {
    "numbers": "Write numbers plainly, as in 1234.5, with no decimal comma, thousands separator or unit.",
    "datetimes": "Write dates as in 2031-12-24 or 2031-12-24 18:30:00.",
}


def with_fitted_types(path: Path, table: Any, trial: Trial, in_form: Callable[[Any], Any], given: GivenTypes) -> Any:
    """The rows of a table of text, typed and in the form that the estimator takes."""
    columns = [_Column(path, cells) for _, cells in table.items()]
    for column in columns:
        if kind := given.kind_of(column.cells.name):
            column.demand(kind)

    def rows() -> Any:
        return in_form(require("pandas", "cli").concat([column.typed for column in columns], axis=1))

    while True:
        try:
            export = trial(rows())
        except ColumnTypeError as error:
            if error.source < 0 or not columns[error.source].demand(error.wanted):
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


class _Column:
    def __init__(self, path: Path, cells: Any) -> None:
        self.path, self.cells, self.gaps = path, cells, _GAPS
        self.tried: set[str] = set()
        looks_numeric = self._unread(self._numbers()).empty and not cells.str.match(r"0\d").any()
        self.typed = self._numbers() if looks_numeric else self._text()

    def _text(self) -> Any:
        return self.cells.mask(self.cells.isin(self.gaps))

    def _numbers(self) -> Any:
        """Always floats, since whole numbers in a sample do not show that a column holds no others."""
        text = self._text().str.strip()
        numbers = require("pandas", "cli").to_numeric(text, errors="coerce")
        if numbers.dtype.kind == "i" and numbers.abs().max() > 2**53:
            return numbers
        # to_numeric can be a digit off in the last place, and float is not.
        return text.where(numbers.notna()).astype(object).astype(float).fillna(text.str.lower().map(_FLAGS))

    def _datetimes(self) -> Any:
        text = self._text().str.strip()
        offsets = text.dropna().str.extract(r"[T ][\d:.]+\s*(Z|[+-][\d:]+)$")[0].fillna("")
        spellings = offsets.str.replace(":", "").replace("Z", "+").str.ljust(5, "0").mask(offsets == "", "")
        if len(firsts := spellings.drop_duplicates().index) > 1:
            held = " and ".join(f"{self.cells[row]!r} in data row {row + 1}" for row in firsts[:2])
            raise InputError(
                f"{self.path}: column {self.cells.name!r} mixes UTC offsets, as in {held}, and a CSV does not "
                "name their time zone. Use a Parquet file, which does. If it was fitted in UTC, write them all in UTC."
            )
        return require("pandas", "cli").to_datetime(text, format="ISO8601", errors="coerce")

    def _unread(self, typed: Any) -> Any:
        return self.cells[typed.isna() & ~self.cells.str.strip().isin(self.gaps)]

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
            self.typed = self._checked(self._datetimes(), kind)
        elif kind != "categories":
            self.typed = self._checked(self._numbers(), "numbers")
        if categorical:
            self.typed = as_category(self.typed)
        elif kind == "integers" and self.typed.dtype.kind == "f" and (self.typed % 1 == 0).all():
            self.typed = self.typed.astype(np.int64)
        return True

    def _checked(self, typed: Any, kind: str) -> Any:
        unread = self._unread(typed)
        if len(unread):
            held = f"{unread.iloc[0]!r} in data row {unread.index[0] + 1}"
            column = f"column {self.cells.name!r} was fitted as {kind}"
            raise InputError(f"{self.path}: {column}, and holds {held}. {_ADVICE[kind]}")
        return typed

    def learn_from(self, export: Export, source: int) -> bool:
        """Follow what a trial export found out about this column. True if that changes it."""
        if source in export.met_text:
            return self.demand("text")
        known = export.categories.get(source, np.zeros(0))
        if learned := self.gaps.intersection(known.tolist()):
            self.gaps = self.gaps - learned
            self.tried.discard("text")
            return self.demand("text")
        return known.dtype.kind in "iu" and self.demand("integers")
