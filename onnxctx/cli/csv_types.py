"""A CSV holds only text, so the fitted estimator decides each column's type.

The values suggest a type, and a trial export corrects it wherever a step was fitted on another.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from onnxctx.errors import ColumnTypeError, InputError, OnnxCtxError, require
from onnxctx.export.conversion import convert
from onnxctx.export.state import Export

# Each is a gap unless the estimator learned it as a category, as it may "NA" among country codes.
_GAPS = {"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "None", "<NA>", "NULL", "null"}
_FLAGS = {"true": 1.0, "false": 0.0}
_ADVICE = {
    "numbers": "Write numbers plainly, as in 1234.5, with no decimal comma, thousands separator or unit.",
    "datetimes": "Write dates as in 2031-12-24 or 2031-12-24 18:30:00.",
}


def with_fitted_types(path: Path, table: Any, estimator: Any, in_form: Callable[[Any], Any]) -> Any:
    """The rows of a table of text, typed and in the form that the estimator takes."""
    columns = [_Column(path, cells) for _, cells in table.items()]

    def rows() -> Any:
        return in_form(require("pandas", "cli").concat([column.typed for column in columns], axis=1))

    while True:
        try:
            export = convert(estimator, rows(), None, {}).export
        except ColumnTypeError as error:
            if error.source < 0 or not columns[error.source].demand(error.wanted):
                return rows()
        except OnnxCtxError:  # no type is at fault, and the command will meet it again
            return rows()
        else:
            changed = [column.learn_from(export, source) for source, column in enumerate(columns)]
            if not any(changed):
                return rows()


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
            parsed = require("pandas", "cli").to_datetime(self._text(), format="ISO8601", errors="coerce")
            self.typed = self._checked(parsed, kind)
        elif kind != "categories":
            self.typed = self._checked(self._numbers(), "numbers")
        if (categorical or kind == "integers") and self.typed.dtype.kind == "f":
            present = self.typed.dropna()
            if (present % 1 == 0).all() and (categorical or len(present) == len(self.typed)):
                self.typed = self.typed.astype("Int64" if len(present) < len(self.typed) else np.int64)
        self.typed = self.typed.astype("category") if categorical else self.typed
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
