"""``replace(regex=True)`` on a Series or a DataFrame, which Python's ``re`` computes for every dtype."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from onnxctx.export.spellings import GAP
from onnxctx.tables import is_missing
from onnxctx.text.programs import Regex
from onnxctx.text.searching import has_match
from onnxctx.tracing.engine.symbolic import provides, refuse
from onnxctx.tracing.frames.tables import Table
from onnxctx.tracing.text.expressions import replaced_in
from onnxctx.tracing.values.columns import Column


@provides(Table, "_replace_patterns")
def _replace_patterns(self: Table, to_replace: Any, *value: Any) -> Any:
    if isinstance(to_replace, Mapping):
        pairs = [] if value else list(to_replace.items())
    else:
        patterns = to_replace if isinstance(to_replace, list) else [to_replace]
        news = value[0] if value and isinstance(value[0], list) else value * len(patterns)
        pairs = list(zip(patterns, news, strict=True))
    plain = all(isinstance(old, str | re.Pattern) and old and np.ndim(new) == 0 for old, new in pairs)
    if not pairs or not plain or not all(isinstance(new, str) or is_missing(new) for _, new in pairs):
        refuse("this replace with regex=True", "Replace patterns with text or with NaN, one Series at a time.")

    def replaced(column: Column) -> Column:
        if column.categorical:
            refuse("replace with regex=True on categories", "Convert them with astype(str) first.")
        if column.kind != "text":
            return column
        texts = column.matrix
        for old, new in pairs:  # each pattern applies to the rows in which it found something at the start
            regex = Regex(re.compile(old))
            rows = has_match(column.matrix, regex) & has_match(texts, regex) & (texts != GAP)
            texts = np.where(rows, replaced_in(texts, regex, new, None) if isinstance(new, str) else GAP, texts)
        return Column.of(texts, column.dtype)

    return self._each(replaced)
