"""``.dt``, ``.str`` and ``.cat`` of a Series."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

import numpy as np

from onnxctx.array import op
from onnxctx.tracing.columns import Column, in_units
from onnxctx.tracing.symbolic import refuse

if TYPE_CHECKING:
    from onnxctx.tracing.tables import Series


class _Accessor:
    title = ""

    def __init__(self, series: Series) -> None:
        self._series = series

    def __getattr__(self, name: str) -> Any:
        refuse(f".{self.title}.{name}")


class Calendar(_Accessor):
    def __getattr__(self, name: str) -> Any:
        return self._series._each(lambda column: column.field(name))

    def total_seconds(self) -> Any:
        return self._series._each(lambda column: in_units(column, np.timedelta64(1, "s")))


class Categories(_Accessor):
    title = "cat"

    @property
    def codes(self) -> Any:
        """Only where the code itself lists the categories. Otherwise each batch numbers its own."""
        column = self._series._only
        if not column.listed:
            refuse(".cat.codes, unless the code itself lists the categories,")
        levels = column.dtype.categories.to_numpy()
        codes = column.x.encode(levels, np.arange(len(levels), dtype=np.min_scalar_type(-len(levels) - 2)), -1)
        return self._series._each(lambda _: Column.of(codes)).rename(None)


class Strings(_Accessor):
    """Searches for fixed text."""

    title = "str"

    def contains(self, pat: str, *, na: Any = None, regex: bool = True) -> Any:
        if regex and re.search(r"[][\\.^$*+?{}()]", pat):
            refuse(".str.contains with a pattern other than words and |")
        return self._matches(".*{}.*", pat.split("|") if regex else [pat], na)

    def startswith(self, pat: str | tuple[str, ...], na: Any = None) -> Any:
        return self._matches("{}.*", [pat] if isinstance(pat, str) else pat, na)

    def endswith(self, pat: str | tuple[str, ...], na: Any = None) -> Any:
        return self._matches(".*{}", [pat] if isinstance(pat, str) else pat, na)

    def _matches(self, form: str, texts: Any, na: Any) -> Any:
        column = self._series._only
        if not column.text or not texts or not (isinstance(na, bool) or (na is None and column.dtype.name == "str")):
            refuse(f"searching a column of {column.dtype} without na=True or na=False")
        spelled = ("".join(f"\\x{{{ord(character):x}}}" for character in text) for text in texts)
        found = op.RegexFullMatch(column.matrix, pattern="(?s)" + form.format(f"(?:{'|'.join(spelled)})"))
        return self._series._each(lambda _: Column.of(np.where(column.gaps(), bool(na), found)))
