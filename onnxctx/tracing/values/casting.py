"""``astype`` on a column."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from onnxctx.export.spellings import GAP
from onnxctx.tracing.engine import paths
from onnxctx.tracing.engine.exceptions import asking_the_library
from onnxctx.tracing.engine.symbolic import pandas, refuse
from onnxctx.tracing.values.columns import (
    CONVERSIONS,
    EITHER_GAP,
    FLOAT64,
    OBJECT,
    Column,
    converts,
    dtype_of,
    held_dtype,
    is_nullable,
    kind_of,
    require_certain_dtype,
)
from onnxctx.tracing.values.lookups import (
    candidates,
    from_table,
    is_time_label,
    positions,
    tabulated,
)


def astype(column: Column, dtype: Any) -> Column:
    with asking_the_library():
        target = pandas().api.types.pandas_dtype(dtype)
    if target.kind in "bUO" or (target.kind in "iu" and paths.can_catch(None)):  # None and NaN raise different errors
        column = column.inferred()
    if target.kind in "bU" and column.passes_objects_on():
        column = replace(column, dtype=OBJECT, widens=None, gap=EITHER_GAP, number_dtype=column.dtype)
    if target.name == "category":
        return _as_categories(column, target)
    if (column.categorical or column.maybe_categorical) and target.kind == "b" and column.may_have_gaps:
        paths.reject(column.gaps(), "a missing category is converted to bool")
    if kind_of(target) == "text" and target != OBJECT and column.widens is not None:
        require_certain_dtype("astype(str)", column)  # Beside a gap, a category is spelled "2" and a float "2.0".
    if column.earlier_nones is not None and target != OBJECT:
        if kind_of(target) != "number" or target.kind == "b":  # These tell None from NaN, and 3 from 3.0.
            column.reject_among_objects(True if target.kind != "b" and column.kind == "number" else column.gaps())
        column = replace(column, earlier_nones=None)
    if column.listed and target != OBJECT:
        if kind_of(target) == "number" and not is_nullable(target) and target.kind != "f":
            return astype(astype(column, FLOAT64), target)
        return tabulated(column, (), lambda series: series.astype(dtype))
    if column.categorical and kind_of(target) == "text" and target != OBJECT and _spells_categories(target):
        whole = column.dtype.categories.dtype
        if isinstance(whole, np.dtype) and whole.kind in "iu":
            column = replace(Column.of(column.matrix.astype(float), OBJECT), gap=np.nan, number_dtype=whole)
    column = replace(without_categories(column), maybe_categorical=False)
    if target == OBJECT:
        if column.kind == "time":
            refuse("datetimes as objects")
        # Numbers among objects may be integers or floats in any case, so the batch need not decide which they are.
        gaps = column.gap_values()
        own = column.number_dtype if column.dtype == OBJECT else column.dtype if column.widens is None else None
        gap = gaps[0] if len(gaps) == 1 else column.gap
        return replace(column, dtype=OBJECT, widens=None, gap=gap, number_dtype=own)
    if column.blank and kind_of(target) == "text" and target.kind != "U":
        return Column.constant(column.x.like, GAP)
    return converted(column, target)


def _spells_categories(dtype: Any) -> bool:
    """Whether integer categories stay integers on their way to this text dtype, even beside a missing value."""
    return bool(pandas().Series([1, None], dtype=pandas().CategoricalDtype([1])).astype(dtype)[0] == "1")


def converted(column: Column, target: Any) -> Column:
    """A column without categories in another dtype, which is not ``object``."""
    if (column.kind, kind_of(target)) not in CONVERSIONS:
        refuse(f"converting {column.dtype} to {target}")
    return CONVERSIONS[column.kind, kind_of(target)](column, target)


def without_categories(column: Column) -> Column:
    """The values of a categorical column, as ``np.asarray`` gives them."""
    if not column.categorical:
        return column
    dtype, plain = column.dtype.categories.dtype, Column.of(column.matrix, known_sources=column.sources)
    if dtype.kind in "iub" and isinstance(dtype, np.dtype) and column.may_have_gaps:
        return replace(plain, dtype=dtype, widens=paths.among_chosen_rows(column.gaps()), gap=np.nan)
    return replace(plain, dtype=dtype if dtype.name != "interval" else dtype_of(plain.x), gap=np.nan)


def _as_categories(column: Column, target: Any) -> Column:
    if column.kind not in ("number", "text"):
        refuse(f"categories of {column.dtype}")
    if target.categories is not None:
        if any(map(is_time_label, target.categories)):
            refuse(f"categories of {target.categories.dtype}", "List the categories as text or as numbers.")
        known = candidates(column, target.categories)
        items = [value if value in target.categories else np.nan for value in known]
        return from_table([*items, np.nan, np.nan], positions(column, known), target)
    if column.categorical:
        return column
    # Each batch has categories of its own, so only their dtype is known.
    levels = pandas().Index([], dtype=column.dtype)
    x = Column.of(column.matrix, target, known_sources=column.sources, categories=np.array([])).x
    return Column(x, pandas().CategoricalDtype(levels, bool(target.ordered)))


@converts("number", "number")
def _between_numbers(column: Column, target: Any) -> Column:
    values, plain = column.matrix, getattr(target, "numpy_dtype", target)
    floats = values.dtype.kind == "f"
    if floats and column.wide_dtype == OBJECT and not is_nullable(target):
        gaps = set(map(str, column.gap_values()))
        if gaps == {"<NA>"} or (gaps == {"None"} and plain.kind in "iu"):
            paths.raise_where(column.gaps(), TypeError(f"a missing value cannot be converted to {target}"))
    if column.nullable and column.dtype.kind == "f" and plain.kind in "iu":  # pandas casts these without a check
        limits, values = np.iinfo(plain), np.trunc(values)
        fits = (values >= float(limits.min)) & (values < limits.max + 1.0)
        paths.reject(~fits & ~column.gaps(), f"a number does not fit {target}")
    if is_nullable(target) and plain.kind != "f":
        low, high = (0, 1) if plain.kind == "b" else (np.iinfo(plain).min, np.iinfo(plain).max)
        if floats:
            lossy = ((values != np.rint(values)) | (values < low) | (values >= high + 1.0)) & ~np.isnan(values)
            paths.raise_where(lossy, TypeError(f"cannot safely cast {column.x.describe()} to {target}"))
        elif not np.can_cast(values.dtype, plain):
            paths.reject((values < low) | (values > min(high, 2**53)), f"{column.x.describe()} does not fit {target}")
    elif plain.kind in "iu" and floats:
        error = pandas().errors.IntCastingNaNError if column.dtype.kind != "O" and not column.nullable else ValueError
        paths.raise_where(~np.isfinite(values), error(f"a missing or infinite value cannot be converted to {target}"))
        if plain.kind == "u" and not column.nullable:
            paths.raise_where(values < 0, ValueError(f"a negative number cannot be converted to {target}"))
        limits = np.iinfo(plain)
        paths.reject((values < float(limits.min)) | (values >= limits.max + 1.0), f"a number does not fit {target}")
    elif plain.kind == "b" and column.nullable:
        paths.raise_where(column.gaps(), ValueError("a missing value cannot be converted to bool"))
    elif plain.kind == "b" and floats and column.wide_dtype == OBJECT and column.gap_value() is None:
        values = np.where(column.gaps(), 0.0, values)
    result = Column.of(values.astype(held_dtype(target)), target, known_sources=column.sources)
    return replace(result, absent=column.absent) if is_nullable(target) and plain.kind == "f" else result
