"""Which engine reads a pattern that is given to ``.str``: Python's, or pyarrow's for columns that pyarrow holds."""

from __future__ import annotations

import re
from typing import Literal

from onnxctx.text.arrow import ARROW, ArrowRegex
from onnxctx.text.dialects import PYTHON, Dialect
from onnxctx.text.editing import contains
from onnxctx.text.programs import Regex
from onnxctx.text.structure import has_empty_matches_that_matter, looks_back, nodes
from onnxctx.tracing.engine.paths import any_chosen_row
from onnxctx.tracing.engine.symbolic import pandas, refuse
from onnxctx.tracing.values.columns import Column

_ADVICE = "Call astype(object) first, so that pandas uses Python's re."


def dialect_of(column: Column) -> Dialect:
    """Categories are handled by Python, whatever holds them."""
    if isinstance(column.dtype, pandas().ArrowDtype):
        refuse(f"`.str` on a column of {column.dtype}", 'Convert it with astype("string").')
    return ARROW if str(getattr(column.dtype, "storage", "")).startswith("pyarrow") else PYTHON


def pattern_of(pattern: str | re.Pattern[str], flags: int = 0, case: bool | None = True) -> re.Pattern[str]:
    flags |= getattr(pattern, "flags", 0) | (re.IGNORECASE if case is False else 0)
    return re.compile(getattr(pattern, "pattern", pattern), flags)


def _python_reads(column: Column, pattern: re.Pattern[str], text: str) -> bool:
    """Whether pandas turns to Python for this pattern in a batch with this text. Version 3.1 looks at the batch."""
    if dialect_of(column) is PYTHON:
        return True
    array = pandas().array([text], dtype=column.dtype)
    if hasattr(array, "_needs_python_regex"):
        return bool(array._needs_python_regex(pattern.pattern))
    return any(name in ("ASSERT", "ASSERT_NOT") for name, _ in nodes(Regex(pattern).parsed()))


def regex_for(column: Column, pattern: re.Pattern[str], method: Literal["search", "match", "fullmatch"]) -> Regex:
    """The pattern as the engine that pandas picks reads it. On ASCII without a newline, the two engines agree."""
    if _python_reads(column, pattern, "a"):
        return Regex(pattern, method)
    arrow = ArrowRegex(pattern, method)
    source, parsed = pattern.pattern, Regex(pattern).parsed()
    if method == "fullmatch" and source.startswith("^") and source.endswith("$") and str(parsed[0][0]) == "BRANCH":
        refuse(f"fullmatch with {source!r}, where pyarrow and Python differ,", "Leave out ^ and $.")
    if _python_reads(column, pattern, "é"):
        return Regex(pattern, method)
    if _python_reads(column, pattern, "\n"):
        alike = not any(name == "SUBPATTERN" and operand[1] & re.IGNORECASE for name, operand in nodes(parsed))
        if (alike and not pattern.flags & re.IGNORECASE) or any_chosen_row(contains(column.matrix, "\n")):
            return Regex(pattern, method)
    return arrow


def regex_for_all(column: Column, pattern: re.Pattern[str], replacement: str | None, limit: int = -1) -> Regex:
    """The same for ``replace``, or for ``count``, where pyarrow has its own ways of going on after a match."""
    if not _python_reads(column, pattern, "a"):
        # When it counts, pyarrow searches the rest of the text as if that were all of it.
        counts = replacement is None or limit >= 0
        odd_escape = re.search(r"\\(?![1-9](?![0-9]))", (replacement or "").replace("\\\\", ""))
        if counts:
            differs = Regex(pattern).parsed().getwidth()[0] == 0 or looks_back(
                pattern, replacing=replacement is not None
            )
        else:
            differs = has_empty_matches_that_matter(pattern, inserts=bool(replacement))
        if differs or odd_escape or limit == 0:
            refuse(f"this use of the pattern {pattern.pattern!r}, where pyarrow and Python differ,", _ADVICE)
    return regex_for(column, pattern, "search")
