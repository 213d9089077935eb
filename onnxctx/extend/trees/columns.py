"""What the libraries do to their columns before any tree sees them."""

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
    """The integer codes that a column of floats was made from. The code ``size`` became NaN."""

    code: Value
    size: int


def check_width(x: Frame, fitted: int) -> None:
    if x.width != fitted:
        raise InputError(f"it was fitted on {fitted} columns, and is given {x.width}. Use a sample like those.")


def check_order(given: Sequence[str], fitted: Sequence[str]) -> None:
    """Refuse a table with fitted columns in other places, where the library would read each as its neighbour."""
    known = set(fitted)
    if any(name != own and name in known for name, own in zip(given, fitted, strict=True)):
        raise InputError(
            f"it was fitted on the columns {list(fitted)}, in that order, and reads them by position. "
            "Put the sample's columns in the same order."
        )


def _is_sample_matrix(x: Frame) -> bool:
    """Whether the sample is a matrix and reaches this step untouched, as a data frame in its place would."""
    untouched = len(x.blocks) == 1 and isinstance(x.blocks[0], Dense) and x.blocks[0].value is x.like
    return untouched and not x.export.column_names and len(x.sources) == x.width


def note_fitted_names(x: Frame, names: Sequence[str] | None) -> None:
    """Have ``load`` find a data frame's columns by these names, although the sample is a matrix."""
    if names and len(names) == x.width and _is_sample_matrix(x):
        x.export.for_load.fitted_names = list(names)


def note_reads_codes(x: Frame, *, fitted_on_categories: bool) -> None:
    """Have ``load`` keep category columns and plain numbers apart, since the library reads the codes of the former."""
    if _is_sample_matrix(x):
        x.note_category_codes()
        if fitted_on_categories:  # the matrix holds codes, and a data frame's columns hold the categories themselves
            x.export.for_load.refused_forms["frames"] |= x.sources
    for column in x.columns() if x.is_table else ():
        if column.table_dtype is not None:
            column.note_category_codes()


def own_categories(column: Frame, highest_code: int) -> Array | None:
    """The categories of a column whose names the model does not keep, so that it reads the codes of any table."""
    if column.categories is not None and highest_code >= len(column.categories):
        raise InputError(
            f"it keeps no names for the categories of {column.describe()}, only their positions. It was fitted with at "
            f"least {highest_code + 1}, and the sample's dtype lists {len(column.categories)}. Give the column its "
            "category dtype from fitting."
        )
    column.note_listed_categories()
    return column.categories


def numbered(code: Value, count: int, dtype: Any) -> Value:
    """Codes of categories as floats, with NaN for the code ``count``. Splits by sets read the codes themselves."""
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
