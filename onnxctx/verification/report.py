"""What verification found."""

from __future__ import annotations

import html
from dataclasses import astuple, dataclass

_HEADINGS = ("output", "rows tried", "count", "largest error", "within noise", "rejected")


@dataclass(frozen=True)
class ReportRow:
    """One output on one kind of rows."""

    method: str
    rows: str
    count: int
    error: float  # the largest, noise included, relative to the column's largest answer
    within_noise: int  # rows that passed only because the estimator's own rounding moves them as far
    rejected: int  # further rows that both sides rejected


@dataclass(frozen=True, repr=False)
class Report:
    """The checks that a model passed. It prints as a table, and displays as one in a notebook."""

    estimator: str
    tolerance: float
    checks: tuple[ReportRow, ...]

    @property
    def rows(self) -> int:
        """How many rows were compared."""
        return sum(check.count for check in self.checks if check.method == self.checks[0].method)

    @property
    def largest_error(self) -> float:
        return max(check.error for check in self.checks)

    def _title(self) -> str:
        return f"The model agrees with {self.estimator} on {self.rows} rows (tolerance {self.tolerance:g})."

    def _cells(self) -> list[tuple[str, ...]]:
        return [
            tuple(f"{cell:.1e}" if isinstance(cell, float) else str(cell) for cell in astuple(c)) for c in self.checks
        ]

    def __str__(self) -> str:
        table = [_HEADINGS, *self._cells()]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = (
            "  ".join(f"{cell:{align}{n}}" for cell, align, n in zip(row, "<<>>>>", widths, strict=True))
            for row in table
        )
        return "\n".join([self._title(), *lines])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        def row(tag: str, cells: tuple[str, ...]) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        body = "".join(row("td", cells) for cells in self._cells())
        return f"<table><caption>{html.escape(self._title())}</caption>{row('th', _HEADINGS)}{body}</table>"
