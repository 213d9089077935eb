"""Reads numbers and dates as different countries write them, and refuses those that could mean two things.

Each function takes a column of stripped text with NaN for its gaps, and gives NaN or NaT for what it cannot read.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from onnxctx.errors import InputError, require

_FLAGS = {"true": 1.0, "false": 0.0}
# What may stand between the thousands, for each decimal mark.
_GROUPING = {".": "[, '’\u00a0\u202f]", ",": "[. '’\u00a0\u202f]"}
_YEAR_LAST = r"^(\d\d?)[./-](\d\d?)[./-](\d{4}|\d\d)\b"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
# The parser would take any part that is left out from today's date.
_WHOLE_DATE = rf"\d{{4}}[./-]\d\d?[./-]\d|\d\d?/\d\d?/\d\d|\b(?:{_DAY}[ ./-]*{_MONTH}|{_MONTH}[ /-]*{_DAY})[ ,/-]+\d\d"


@dataclass(frozen=True)
class Notation:
    """What a file's unambiguous columns show of how it is written. That settles its other columns."""

    decimal_marks: set[str]
    day_first: set[bool]

    @staticmethod
    def of(columns: Iterable[Any]) -> Notation:
        shown = Notation(set(), set())
        for text in columns:
            if len(marks := _decimal_marks(text)) == 1:
                shown.decimal_marks.update(marks)
            if len(orders := _date_orders(text)) == 1:
                shown.day_first.update(orders)
        return shown

    def numbers(self, text: Any) -> Any:
        """Always floats, since whole numbers in a sample do not show that a column holds no others."""
        marks = _decimal_marks(text)
        if len(marks) == 2 and len(self.decimal_marks) == 1:
            marks = self.decimal_marks
        elif len(marks) == 2 and (unclear := text[text.str.contains(",", na=False)]).size:
            raise InputError(
                f"holds {first_cell(unclear)}, whose comma may mark decimals or thousands. "
                "Save it without thousands separators, and with a decimal point."
            )
        # With no mark that fits every cell, the file's own decides which cells are at fault.
        mark = "," if (marks or self.decimal_marks) == {","} else "."
        plain = _plain(text, mark)
        numbers = require("pandas", "cli").to_numeric(plain, errors="coerce")
        if numbers.dtype.kind == "i" and numbers.abs().max() > 2**53:
            return numbers
        # to_numeric can be a digit off in the last place, and float is not.
        return plain.where(numbers.notna()).astype(object).astype(float).fillna(text.str.lower().map(_FLAGS))

    def datetimes(self, text: Any, zone: str | None = None) -> Any:
        """Times that have UTC offsets move to ``zone``. Without one, they must all have the same offset."""
        offsets = _offsets(text)
        moved = zone is not None and "" not in offsets.to_numpy()
        if len(offsets) > 1 and not moved:
            raise InputError(
                f"mixes UTC offsets, as in {' and '.join(first_cell(text[[row]]) for row in offsets.index[:2])}, and a "
                "CSV does not name their time zone. Use a Parquet file, which does. If it was fitted in UTC, write "
                "them all in UTC."
            )
        parse = partial(require("pandas", "cli").to_datetime, errors="coerce", utc=moved)
        times = parse(text, format="ISO8601")
        if times.count() < text.count():
            text = text.str.replace(_YEAR_LAST, r"\2/\1/\3" if self._is_day_first(text) else r"\1/\2/\3", regex=True)
            times = parse(text.where(text.str.contains(_WHOLE_DATE, case=False, na=False)), format="mixed")
        return times.dt.tz_convert(zone) if moved else times

    def _is_day_first(self, text: Any) -> bool:
        dates = _year_last(text)
        if (dates["first"] == dates["second"]).all():
            return False
        orders = _date_orders(text)
        if not orders:
            cells = (first_cell(text[dates.index[dates[place] > 12]]) for place in ("first", "second"))
            raise InputError(f"has the day in both places, as in {' and '.join(cells)}. Write dates as in 2031-12-24.")
        if len(orders) == 2 and len(self.day_first) != 1:
            unclear = text[dates.index[dates["first"] != dates["second"]]]
            raise InputError(
                f"holds {first_cell(unclear)}, and no date shows whether the day or the month comes first. "
                "Write dates as in 2031-12-24."
            )
        return (orders if len(orders) == 1 else self.day_first) == {True}


def first_cell(cells: Any) -> str:
    """The first of some cells, and its place, for a message."""
    return f"{cells.iloc[0]!r} in data row {cells.index[0] + 1}"


def _plain(text: Any, mark: str) -> Any:
    """Numbers that have this decimal mark as Python writes them. A cell that has the other one becomes NaN."""
    grouped = text.str.fullmatch(rf"[+-]?[1-9]\d{{0,2}}(?:{_GROUPING[mark]}\d{{3}})+(?:[{mark}]\d*)?", na=False)
    text = text.mask(grouped, text[grouped].str.replace(_GROUPING[mark], "", regex=True))
    return text if mark == "." else text.mask(text.str.contains(".", regex=False, na=False)).str.replace(",", ".")


def _decimal_marks(text: Any) -> set[str]:
    """The marks with which every cell that has a point or a comma is a number."""
    marked, to_numeric = text[text.str.contains("[.,]", na=False)], require("pandas", "cli").to_numeric
    return {mark for mark in _GROUPING if to_numeric(_plain(marked, mark), errors="coerce").notna().all()}


def _year_last(text: Any) -> Any:
    """The two numbers ahead of the year, for each date that has them."""
    parts = text[text.str.match(_YEAR_LAST, na=False)].str.extract(_YEAR_LAST)
    return parts[[0, 1]].astype(int).set_axis(["first", "second"], axis=1)


def _date_orders(text: Any) -> set[bool]:
    """The values of "the day comes first" with which no month is above 12."""
    dates = _year_last(text)
    return {day_first for day_first, month in ((True, "second"), (False, "first")) if (dates[month] <= 12).all()}


def _offsets(text: Any) -> Any:
    """The distinct UTC offsets, each at its first row. A time without one has ""."""
    offsets = text.dropna().str.extract(r"[T ]\d[\d:.]*\s*(Z|[+-][\d:]+)$")[0].fillna("")
    spellings = offsets.str.replace(":", "").replace("Z", "+").str.ljust(5, "0").mask(offsets == "", "")
    return spellings.drop_duplicates()
