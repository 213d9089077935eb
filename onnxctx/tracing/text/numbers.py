"""Text to numbers and back: ``astype``, ``pd.to_numeric``, ``int``, ``float``, ``str`` and ``format``."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from onnxctx.array import Value
from onnxctx.export.spellings import GAP
from onnxctx.text import formatting, parsing
from onnxctx.text.strings import matches
from onnxctx.tracing.engine.exceptions import asking_the_library
from onnxctx.tracing.engine.paths import any_chosen_row, raise_where, reject
from onnxctx.tracing.engine.symbolic import pandas, refuse
from onnxctx.tracing.values.columns import OBJECT, Column, converts

_EXACT_INTEGERS = 2**53
_TOO_LARGE = "a text spells an integer that is too large"


def float_of(texts: Value, given: Any = np.True_) -> Value:
    """``float(text)``, which raises for the ``given`` texts that are no numbers."""
    raise_where(~parsing.is_float(texts) & given, ValueError("could not convert string to float"))
    return parsing.to_float(texts)


def integer_of(texts: Value, given: Any = np.True_) -> Value:
    """``int(text)``, which raises for the ``given`` texts that are no integers."""
    raise_where(~parsing.is_integer(texts) & given, ValueError("invalid literal for int() with base 10"))
    values, fits = parsing.to_integer(texts)
    reject(~fits & given, _TOO_LARGE)
    return values


def formatted(values: Value, specification: str) -> Value:
    texts, within = formatting.formatted(values, specification)
    if within is not None:
        reject(~within, "a number is too large to be written with a fixed count of decimals")
    return texts


def _converted_gap(column: Column, dtype: Any) -> Any:
    """What ``astype`` makes of a missing value. If it raises, the rows with one do."""
    gaps = pandas().Series([column.gap_value()], dtype=column.dtype)
    try:
        return gaps.astype(dtype).iloc[0]
    except (TypeError, ValueError) as error:
        raise_where(column.gaps(), error.with_traceback(None))
        return 0


@converts("text", "number")
def _parsed(column: Column, dtype: Any) -> Column:
    texts, gaps = column.matrix, column.gaps()
    if not isinstance(dtype, np.dtype):
        return _parsed_as_nullable(column, dtype)
    if dtype.kind == "b":
        return Column.of(np.where(gaps, bool(_converted_gap(column, dtype)), texts != ""))
    if dtype.kind == "f":
        if column.gap_values()[0] is pandas().NA:
            _converted_gap(column, dtype)
        return Column.of(float_of(texts, ~gaps).astype(dtype))  # which is NaN for a missing text
    raise_where(gaps, ValueError("cannot convert a missing value to an integer"))
    return Column.of(_narrowed(integer_of(texts), dtype, np.True_).astype(dtype))


def _narrowed(values: Value, dtype: Any, given: Any) -> Value:
    limits = np.iinfo(dtype)
    if dtype != np.int64:
        reject(((values < limits.min) | (values > min(limits.max, 2**63 - 1))) & given, _TOO_LARGE)
    return values


def _parsed_as_nullable(column: Column, dtype: Any) -> Column:
    """Each of pandas' text dtypes has its own parser for these. They agree on plain digits."""
    if dtype.kind == "b":
        refuse(f"astype({dtype}) on text", "Compare the text with ==, or use map.")
    texts, given = column.matrix, ~column.gaps()
    values = float_of(texts, given)
    plain = r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]{1,2})?" if dtype.kind == "f" else "-?[0-9]{1,15}"
    reject(~matches(texts, plain) & given, f"a text that becomes {dtype} is not written in plain digits")
    values = values.astype(dtype.numpy_dtype) if dtype.kind == "f" else _narrowed(values, dtype.numpy_dtype, given)
    return Column.of(values, dtype)


def with_text(column: Column, texts: Value, dtype: Any) -> Column:
    """The result of ``astype`` to a text dtype. Before pandas 3, ``astype(str)`` spells a missing value out."""
    with asking_the_library():
        examples = column.example().reset_index(drop=True).reindex([0, 1]).astype(dtype)
    gap = examples[1] if isinstance(examples[1], str) else None
    gap = _converted_gap(column, dtype) if gap and column.dtype == object else gap
    if texts is column.matrix and gap is None:
        return Column(column.x, examples.dtype)
    return Column.of(np.where(column.gaps(), gap or GAP, texts), examples.dtype)


@converts("text", "text")
def _as_other_text(column: Column, dtype: Any) -> Column:
    # Later steps take the kind of a missing value from the sample's column, which is wrong once it has been converted.
    same_gaps = list(map(str, column.gap_values())) == [str(getattr(dtype, "na_value", np.nan))]
    result = with_text(column, column.matrix, dtype)
    return result if same_gaps or result.sources is None else replace(result, x=Column.of(result.matrix).x)


@converts("number", "text")
def _spelled(column: Column, dtype: Any) -> Column:
    if column.dtype.kind == "b" and column.widens is not None:
        reject(column.widens & ~column.gaps(), "a number among booleans becomes text")
        column = replace(column, number_dtype=column.dtype)
    column = column.settled()
    own = column.dtype.categories.dtype if column.dtype.name == "category" else column.dtype
    values = column.matrix
    if own == OBJECT and values.dtype.kind == "f" and not column.blank:
        own = column.number_dtype
        if own is None:
            refuse(
                "spelling objects that may be integers or floats",
                "Convert them with astype(int) or astype(float) first.",
            )
    if own.kind in "iub" and values.dtype.kind == "f":
        values = np.where(column.gaps(), 0, values).astype(bool if own.kind == "b" else np.int64)
    texts = formatting.to_text(values)
    return with_text(column, texts, dtype)


def to_number(column: Column, errors: str) -> Column:
    """``pd.to_numeric``. The result holds integers only if every text of the batch spells one."""
    texts, gaps = column.matrix, column.gaps()
    numeric, values = parsing.is_plain_number(texts), parsing.to_float(texts)
    if pandas().to_numeric(pandas().Series(["1e999"]), errors="coerce").isna().all():  # before pandas 3
        numeric = numeric & ~(np.isinf(values) & matches(texts, "(?s).*[0-9].*"))
    if errors == "raise":
        raise_where(~numeric & ~gaps & (texts != ""), ValueError("Unable to parse a string as a number"))
    whole = matches(texts, r"[ \t-\r]*[+-]?[0-9]+[ \t-\r]*")
    reject(whole & (abs(values) >= _EXACT_INTEGERS), _TOO_LARGE)
    values = values * np.where(numeric, 1.0, np.nan)  # the runtime's Where turns -0.0 into 0.0
    nullable = getattr(column.dtype, "na_value", None) is pandas().NA
    if any_chosen_row(~(whole | gaps) if nullable else ~whole):
        return Column.of(values, pandas().Float64Dtype() if nullable else None)
    if nullable:
        return Column.of(values, pandas().Int64Dtype())
    return Column.of(np.where(whole, values, 0).astype(np.int64))
