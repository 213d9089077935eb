"""The encoders that look each value up. Each is asked for its own table, whatever formula it was fitted with."""

import functools
from collections.abc import Hashable
from typing import Any

import category_encoders as ce
import numpy as np
import pandas as pd
from category_encoders import utils, wrapper

from onnxctx import Frame, call, exports
from onnxctx.extend import ask_categories, trace_function
from onnxctx_adapters.category_encoders.columns import (
    answer_for,
    as_result,
    as_table,
    pooled_categories,
    replace_columns,
)
from onnxctx_adapters.sklearn.delegation import delegates

# Named one by one, since a class that a later release adds need not be a look-up.
_LOOKUPS = """BackwardDifference BaseN Binary CatBoost Count CountTarget GLMM Gray Helmert JamesStein LeaveOneOut
    MEstimate OneHot Ordinal Polynomial Quantile RankHot Sum Target WOE"""


@exports(tuple(getattr(ce, f"{n}Encoder") for n in _LOOKUPS.split() if hasattr(ce, f"{n}Encoder")), "transform")
def _look_up(encoder: utils.BaseEncoder, x: Frame) -> Frame:
    x, composites = as_table(encoder, x), getattr(encoder, "composite_members_", {})
    joined = [trace_function(_joined, x.select(x.positions(own)), name=name) for name, own in composites.items()]
    x = Frame.concat([x, *joined], "pandas")
    members = {name for own in composites.values() for name in own if not encoder.keep_components}
    result = Frame.concat(replace_columns(encoder, x, _encoded), "pandas")
    return as_result(encoder, [result.select([name not in members for name in result.names or ()])])


def _joined(X: Any, name: str) -> Any:
    """A composite column: the texts of its members, or a missing value if any of them is."""
    texts = [X[member].astype(str) for member in X.columns]
    return functools.reduce(lambda a, b: a + "|" + b, texts).mask(X.isna().any(axis=1)).to_frame(name)


def _encoded(encoder: Any, name: Hashable, column: Frame) -> Frame:
    categories = [*_categories(encoder, name), *pooled_categories(encoder, name)]
    if isinstance(encoder, ce.OrdinalEncoder) and callable(encoder.handle_unknown):
        return _with_own_code_for_unseen(encoder, name, column, categories)
    return ask_categories(answer_for(encoder, name, column), column, categories)


def _categories(encoder: Any, name: Hashable) -> list[Any]:
    """Most encoders number the categories with an ordinal encoder first. The others index a table by them."""
    numbering = None if isinstance(encoder, ce.CountEncoder) else getattr(encoder, "ordinal_encoder", None)
    table = _mapping(numbering or encoder, name)
    return list(table.index if isinstance(table, pd.DataFrame) else table.keys())


def _mapping(encoder: Any, name: Hashable) -> Any:
    if isinstance(encoder.mapping, dict):
        return encoder.mapping[name]
    return next((item["mapping"] for item in encoder.mapping if item["col"] == name), {})


def _with_own_code_for_unseen(encoder: Any, name: Hashable, column: Frame, categories: list[Any]) -> Frame:
    """``handle_unknown=function`` is handed each unseen value, so no table holds its answers, and it is traced."""
    mapping, function, answer = _mapping(encoder, name), encoder.handle_unknown, answer_for(encoder, name, column)
    known = {category for category in categories if not pd.isna(category)}

    def for_known(values: Any) -> Any:
        asked = pd.Series(values).isin(known).to_numpy() | pd.isna(values)
        codes = np.zeros(len(values))
        codes[asked] = answer(values[asked]).iloc[:, 0]
        return np.column_stack([asked, codes])

    def for_unseen(series: Any) -> Any:
        return series.map(lambda value: 0 if pd.isna(value) or value in known else function(value, mapping))

    table = ask_categories(for_known, column, categories).dense()
    codes = np.where(table[:, :1] > 0, table[:, 1:], Frame.of(trace_function(for_unseen, column)).dense())
    return Frame.of(codes).as_table("pandas", [name])


@exports(ce.SummaryEncoder, "transform")
def _quantiles(summary: ce.SummaryEncoder, x: Frame) -> Frame:
    x = as_table(summary, x)
    columns = dict(zip(x.names or (), x.columns(), strict=True))
    for encoder in summary.encoder_list:
        encoded = call(encoder, "transform", x)
        for name, column in zip(encoded.names or (), encoded.columns(), strict=True):
            if name in summary.cols:
                label = summary._get_col_name(name, encoder.quantile)
                columns[label] = column.as_table("pandas", [label])
    return as_result(summary, [columns[name] for name in summary.get_feature_names_out() if name in columns])


delegates(wrapper.NestedCVWrapper, "feature_encoder", ["transform"])


@exports(wrapper.PolynomialWrapper, "transform")
def _one_for_each_class(polynomial: wrapper.PolynomialWrapper, x: Frame) -> Frame:
    parts = []
    for label, encoder in polynomial.feature_encoders.items():
        encoded = call(encoder, "transform", x)
        own = encoded.select(encoded.positions(encoder.cols))
        parts.append(own.as_table("pandas", [f"{name}_{label}" for name in encoder.cols]))
    return Frame.concat([encoded.select([name not in encoder.cols for name in encoded.names or ()]), *parts], "pandas")
