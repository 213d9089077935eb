"""Missing values and categories in blocks. ONNX has no null string, so a reserved text stands for one."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from onnxctx.array import Value, lookup
from onnxctx.array.lookup import replace
from onnxctx.errors import ColumnTypeError, UnsupportedError
from onnxctx.export.blocks.base import Block
from onnxctx.export.blocks.dense import Dense
from onnxctx.export.spellings import GAP, UNKNOWN_SOURCE
from onnxctx.export.state import Export
from onnxctx.graph.types import STRING, Array
from onnxctx.tables import is_missing
from onnxctx.tables.objects import NOT_A_TIME


class _AnyGap(float):
    def __repr__(self) -> str:
        return "<NA>"  # To scikit-learn too, this marker means every kind of missing value.


# Stands for NaN, None and pd.NA alike. A step that tells them apart, as scikit-learn's do, names the one it means.
ANY_GAP = _AnyGap("nan")


def _text_columns(block: Block) -> list[Dense]:
    whole = block if isinstance(block, Dense) else Dense(block.dense())
    return [whole.select(np.array([position])) for position in range(whole.width)]


def _spellings(export: Export, column: Dense, marker: Any) -> list[str]:
    """The texts that equal ``marker`` in this column."""
    source = int(column.sources.columns[0])
    if not is_missing(marker):
        export.spellings.learn(source, [marker])
        return [marker] if isinstance(marker, str) else []
    return [GAP] if str(marker) == "<NA>" or _follows(export, source, str(marker)) else []


def _follows(export: Export, source: int, kind: str) -> bool:
    """Whether the column's missing values are of this kind. The first step that tells the kinds apart decides."""
    if source == UNKNOWN_SOURCE:
        return True
    return export.for_load.gap_kinds.setdefault(source, export.gap_markers.get(source, kind)) == kind


def _equals(values: Any, marker: Any) -> Any:
    if is_missing(marker):
        return np.isnan(values)
    return np.zeros_like(values, dtype=bool) if isinstance(marker, str) else values == marker


def flagged(export: Export, block: Block, marker: Any) -> Iterator[Block]:
    if isinstance(block, Dense) and block.time_dtype:
        yield Dense(block.value == NOT_A_TIME)
    elif block.dtype != STRING:
        yield block.map(lambda values: _equals(values, marker), [])
    else:
        for column in _text_columns(block):
            yield Dense(np.isin(column.value, _spellings(export, column, marker)))


def with_fills(export: Export, block: Block, fills: Array, marker: Any) -> Iterator[Block]:
    for column, fill in zip(_text_columns(block), fills, strict=True) if block.dtype == STRING else ():
        source = int(column.sources.columns[0])
        if not isinstance(fill, str):
            problem = f"{export.describe(source)} holds text, and is filled with {fill!r}"
            raise ColumnTypeError.of(source, "numbers", problem)
        export.spellings.learn(source, [fill])
        fill_of = dict.fromkeys(_spellings(export, column, marker), fill)
        yield Dense(replace(column.value, fill_of), column.known_sources, imputed=column.imputed or GAP in fill_of)
    if block.dtype == STRING:
        return
    if words := [position for position, fill in enumerate(fills) if isinstance(fill, str)]:
        source = int(block.sources.columns[words[0]]) if isinstance(block, Dense) else -1
        problem = f"{export.describe(source)} holds numbers, and is filled with the text {fills[words[0]]!r}"
        raise ColumnTypeError.of(source, "text", problem)
    if is_missing(marker) and block.dtype.kind != "f":
        yield block
    else:
        own = fills.astype(block.dtype if fills.dtype != STRING or block.dtype.kind == "f" else float)
        yield block.map(lambda values, fill: np.where(_equals(values, marker), fill, values), [own])


def as_key(category: Any) -> Any:
    """A category as the graph holds it. A bin from ``pd.cut`` is text, spelled alike for int and float edges."""
    if type(category).__name__ != "Interval":
        return category
    return str(type(category)(float(category.left), float(category.right), category.closed))


def encoded(export: Export, column: Dense, categories: Any, values: Array, default: Any, by_kind: bool) -> Value:
    source, text = int(column.sources.columns[0]), column.dtype == STRING
    where = export.describe(source)
    if column.time_dtype:
        return lookup(column.value, np.asarray(categories).astype(column.time_dtype).view(np.int64), values, default)
    keys = np.array(categories, dtype=None if isinstance(categories, np.ndarray) else object)
    gaps = np.array(list(map(is_missing, keys)), dtype=bool) if keys.dtype == STRING else keys != keys
    known = list(map(as_key, keys[~gaps].tolist()))
    if any(isinstance(key, str) != text for key in known):
        learned = next(key for key in known if isinstance(key, str) != text)
        problem = f"{where} holds {'text' if text else 'numbers'}, and was fitted with categories such as {learned!r}"
        raise ColumnTypeError.of(source, "numbers" if text else "text", problem)
    export.hints.categories.setdefault(source, keys[~gaps])
    spelled: list[Any] = []
    if gaps.any():
        export.hints.learned_gaps.add(source)
        spelled = _gap_keys(export, column, keys[gaps] if by_kind else [ANY_GAP], values[gaps])
    if text:
        export.spellings.learn(source, known)
    elif column.dtype.kind == "f":
        export.for_load.jumps.append((column.value.name, False))
        if rounded := [key for key in known if isinstance(key, int) and float(key) != key]:
            problem = f"{where} is {column.dtype} in the sample, which cannot hold its category {rounded[0]}"
            raise ColumnTypeError.of(source, "integers", problem)
    items = np.append(values[~gaps], values[gaps][:1].repeat(len(spelled)))
    return lookup(column.value, [*known, *spelled], items, default)


def _gap_keys(export: Export, column: Dense, gaps: Any, values: Array) -> list[Any]:
    """The key under which the column's missing values match those that were learned as categories, if they do."""
    source, kinds = int(column.sources.columns[0]), set(map(str, gaps))
    if len(np.unique(values)) > 1 or ("None" in kinds and column.imputed):
        raise UnsupportedError(
            f"{export.describe(source)} treats None and NaN differently, and ONNX has one way to say missing. "
            "Replace None with np.nan, and fit again."
        )
    if column.dtype != STRING:
        return [np.nan] if column.dtype.kind == "f" else []
    return [GAP] if len(kinds) > 1 or "<NA>" in kinds or _follows(export, source, kinds.pop()) else []
