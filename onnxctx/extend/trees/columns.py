"""Prepares a tree model's input as its library does: checks the columns' order, and turns categories into codes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from onnxctx.array import Value, take
from onnxctx.errors import InputError
from onnxctx.export.blocks.dense import Dense
from onnxctx.export.frame import Frame
from onnxctx.graph.types import Array
from onnxctx.tables import is_missing


class Codes(NamedTuple):
    """The integer codes that :func:`numbered` turned into a column of floats. The code ``size`` became NaN."""

    code: Value
    size: int


def check_order(given: Sequence[str], fitted: Sequence[str]) -> None:
    """Refuse a data frame whose columns are in another order than at fitting, for a library that reads by position."""
    known = set(fitted)
    if any(name != own and name in known for name, own in zip(given, fitted, strict=True)):
        raise InputError(
            f"it was fitted on the columns {list(fitted)}, in that order, and reads them by position. "
            "Put the sample's columns in the same order."
        )


def _is_sample_matrix(x: Frame) -> bool:
    """Whether the sample is a matrix that no earlier step changes, so that a data frame would reach this step too."""
    untouched = len(x.blocks) == 1 and isinstance(x.blocks[0], Dense) and x.blocks[0].value is x.like
    return untouched and not x.export.column_names and len(x.sources) == x.width


def note_fitted_names(x: Frame, names: Sequence[str] | None) -> None:
    """Have ``load`` find a data frame's columns by these names, although the sample is a matrix."""
    if names and len(names) == x.width and _is_sample_matrix(x):
        x.export.for_load.fitted_names = list(names)


def note_reads_codes(x: Frame, *, fitted_on_categories: bool) -> None:
    """Tell ``load`` that the library reads a category column's codes, so plain numbers cannot take its place."""
    if _is_sample_matrix(x):
        x.note_category_codes()
        if fitted_on_categories:  # the matrix holds codes, and a data frame's columns hold the categories themselves
            x.export.for_load.refused_forms["frames"] |= x.sources
    for column in x.columns() if x.is_table else ():
        if column.table_dtype is not None:
            column.note_category_codes()


def own_categories(column: Frame, highest_code: int) -> Array | None:
    """The sample's categories for a column, where the model stores only their codes and not their names."""
    if column.categories is not None and highest_code >= len(column.categories):
        raise InputError(
            f"it keeps no names for the categories of {column.describe()}, only their positions. It was fitted with at "
            f"least {highest_code + 1}, and the sample's dtype lists {len(column.categories)}. Give the column its "
            "category dtype from fitting."
        )
    column.note_listed_categories()
    return column.categories


def numbered(code: Value, count: int, dtype: Any) -> Value:
    """Convert category codes to floats, with NaN for the code ``count``. Categorical splits still read the integers."""
    result = take(np.append(np.arange(count), np.nan).astype(dtype), code)
    result.ctx.reusable[Codes, result.name] = Codes(code, count)
    return result


def category_codes(column: Frame, categories: Any) -> Value:
    """Each row's position among the fitted categories, as a float. It is NaN for a missing or an unseen value."""
    count = len(categories) - int(len(categories) and categories[-1] is not None and is_missing(categories[-1]))
    return numbered(column.encode(categories, np.arange(len(categories)), count), count, np.float64)


def with_columns(x: Frame, columns: Mapping[int, Value]) -> Frame:
    """A copy of ``x`` in which the columns at these positions are replaced, for instance by their codes."""
    if not columns:
        return x
    return Frame.concat([columns.get(position, own) for position, own in enumerate(x.columns())], "pandas")
