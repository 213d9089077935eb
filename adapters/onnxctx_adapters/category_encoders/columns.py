"""What every encoder does around its columns, and how to ask one about a single column."""

import copy
from collections.abc import Callable, Hashable
from typing import Any

import pandas as pd

from onnxctx import Frame, InputError
from onnxctx.extend import Array
from onnxctx_adapters.fitting import check_fitted


def as_table(encoder: Any, x: Frame) -> Frame:
    """The data frame that the encoder makes of its input."""
    fitted: Any = getattr(encoder, "feature_names_in_", None)
    check_fitted(fitted is not None)
    if x.container == "polars":
        raise InputError("category_encoders takes no polars data. Use a pandas data frame as the sample.")
    if x.names is None:
        x.check_width(len(fitted))
    return x.as_table("pandas", fitted if x.names is None else [0 if name is None else name for name in x.names])


def as_result(encoder: Any, parts: list[Frame]) -> Frame:
    """The parts side by side, less the columns that were constant at fitting."""
    result = Frame.concat(parts, "pandas")
    dropped = set(getattr(encoder, "invariant_cols", ()))
    result = result.select([name not in dropped for name in result.names or ()])
    return result if encoder.return_df else result.as_array()


def replace_columns(encoder: Any, x: Frame, encode: Callable[[Any, Hashable, Frame], Frame]) -> list[Frame]:
    """Each column in turn, or its encoding if the encoder has one."""
    encoded = set(x.positions(encoder.cols))
    columns = zip(x.names or (), x.columns(), strict=True)
    return [encode(encoder, name, own) if position in encoded else own for position, (name, own) in enumerate(columns)]


def answer_for(encoder: Any, name: Hashable, column: Frame) -> Callable[[Array], Any]:
    """The encoder's own ``transform``, on a vector of one column's values."""
    narrow = _narrowed(encoder, name)

    def answer(values: Array) -> Any:
        series = pd.Series(values, dtype=values.dtype)
        if column.time_zone:
            series = series.dt.tz_localize("UTC").dt.tz_convert(column.time_zone)
        return narrow.transform((series if column.categories is None else series.astype("category")).to_frame(name))

    return answer


def _narrowed(encoder: Any, name: Hashable) -> Any:
    """A copy that knows only this column, so that asking about each column in turn takes linear time."""
    narrow = copy.copy(encoder)
    narrow.cols, narrow._dim, narrow.return_df, narrow.drop_invariant = [name], 1, True, False
    narrow.composite_members_, narrow._sklearn_output_config = {}, {"transform": "default"}
    for attribute in ("mapping", "min_group_lumping_"):
        own = getattr(encoder, attribute, None)
        if isinstance(own, dict):
            setattr(narrow, attribute, {name: own[name]} if name in own else {})
        elif own is not None:
            setattr(narrow, attribute, [item for item in own if item["col"] == name])
    if getattr(encoder, "ordinal_encoder", None) is not None:
        narrow.ordinal_encoder = _narrowed(encoder.ordinal_encoder, name)
    return narrow


def pooled_categories(encoder: Any, name: Hashable) -> list[Any]:
    """The rare categories that ``min_group_size`` has merged into one."""
    pools = getattr(encoder, "min_group_lumping_", {}), getattr(encoder, "_min_group_categories", {})
    return [category for pool in pools for category in pool.get(name, ())]
