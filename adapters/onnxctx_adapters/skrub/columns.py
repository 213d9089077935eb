"""The cleaners and scalers whose traced code would be slow, or would branch on the whole batch."""

from typing import Any

import numpy as np
import pandas as pd
import skrub
from skrub._clean_categories import CleanCategories
from skrub._clean_null_strings import CleanNullStrings, _trim_whitespace_only
from skrub._dataframe import null_value_for, replace, to_float32
from skrub._to_float import _str_replace

from onnxctx import Frame, Value, exports
from onnxctx.extend import trace_function
from onnxctx.extend.text import is_plain_number, to_float
from onnxctx_adapters.fitting import fitted

_SPACES = [chr(code) for code in range(0x3001) if chr(code).isspace()]


@exports(CleanNullStrings, "transform")
def _null_strings(cleaner: CleanNullStrings, x: Frame) -> Any:
    def cleaned(column: Any) -> Any:
        if isinstance(column, pd.Series):
            # Matching a whole text is far quicker than replacing within it. The dtype decides what counts as a space.
            spaces = pd.Series(_SPACES, dtype=column.dtype)
            blank = f"[{''.join(spaces[_trim_whitespace_only(spaces) == ''])}]*"
            column = column.mask(column.str.fullmatch(blank, na=False), "")
        else:
            column = _trim_whitespace_only(column)
        return replace(column, cleaner.null_strings_, null_value_for(column))

    return trace_function(cleaned, x.column(0)) if x.dtype.kind == "O" and x.categories is None else x


@exports(CleanCategories, "transform")
def _text_categories(cleaner: CleanCategories, x: Frame) -> Any:
    if x.container == "polars" or (x.dtype.kind == "O" and x.categories is not None):
        return x
    # Integer categories are spelled as integers, even beside a missing value.
    kind = (x if x.categories is None else x.categories).dtype.kind
    nullable = {"i": "Int64", "u": "Int64", "b": "boolean"}.get(kind)

    def spelled(column: Any) -> Any:
        return (column.astype(nullable) if nullable else column).astype(str).mask(column.isna()).astype("category")

    return trace_function(spelled, x.column(0))


@exports(skrub.ToFloat, "transform")
def _in_float32(converter: skrub.ToFloat, x: Frame) -> Any:
    numbers = x.column(0)
    if fitted(converter, "_needs_str_replace"):
        spelling = converter.decimal, converter._thousand, converter.parentheses
        numbers = trace_function(lambda column: _str_replace(column, *spelling), numbers)
    if numbers.dtype.kind == "O" and x.container == "polars":
        numbers = trace_function(lambda column: to_float32(column, strict=False), numbers)
    elif numbers.dtype.kind == "O":
        numbers = Frame.of(np.where(is_plain_number(numbers.dense()), to_float(numbers.dense()), np.nan))
    return numbers.astype(np.float32).as_table(x.container, x.names or ()).column(0)


@exports(skrub.SquashingScaler, "transform")
def _squash(scaler: skrub.SquashingScaler, x: Frame) -> Frame:
    x, limit = x.floats(), scaler.max_absolute_value
    centre, divisor, factor = np.zeros(x.width), np.ones(x.width), np.where(fitted(scaler, "zero_cols_"), 0.0, 1.0)
    if robust := scaler.robust_scaler_:
        centre[scaler.robust_cols_], divisor[scaler.robust_cols_] = robust.center_, robust.scale_
    if by_range := scaler.minmax_scaler_:
        centre[scaler.minmax_cols_], factor[scaler.minmax_cols_] = by_range.median_, by_range.scale_

    def squashed(values: Value, centre: Any, divisor: Any, factor: Any) -> Any:
        dtype = values.dtype
        scaled = ((values - centre).astype(dtype) / divisor).astype(dtype) * factor.astype(dtype)
        return np.where(np.isinf(values), np.sign(values) * limit, scaled / np.sqrt(1 + (scaled / limit) ** 2))

    return x.map(squashed, centre, divisor, factor)
