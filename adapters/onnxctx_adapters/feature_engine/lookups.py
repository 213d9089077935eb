"""The encoders that give each category one number. They are asked for their tables.

Their code tests the type of every value in a category column, so tracing it would double the paths with each column.
"""

import copy
from collections.abc import Hashable
from typing import Any

import pandas as pd
from feature_engine import encoding

from onnxctx import Frame, exports
from onnxctx.extend import ask_categories, trace_function

_ENCODERS = encoding.CountFrequencyEncoder, encoding.MeanEncoder, encoding.OrdinalEncoder, encoding.WoEEncoder


def as_fitted(encoder: Any, x: Frame) -> Any:
    """The input as the encoder reads it: a data frame with the columns from fitting, in their order."""
    return trace_function(lambda X: encoder._check_transform_input_and_state(X), x)


@exports((*_ENCODERS, encoding.DecisionTreeEncoder), "transform")
def _look_up(encoder: Any, x: Frame) -> Frame:
    x = as_fitted(encoder, x)
    columns = zip(x.names or (), x.columns(), strict=True)
    parts = [_encoded(encoder, name, own) if name in encoder.variables_ else own for name, own in columns]
    return Frame.concat(parts, "pandas")


def _encoded(encoder: Any, name: Hashable, column: Frame) -> Frame:
    narrow, table = copy.copy(encoder), encoder.encoder_dict_[name]
    narrow.variables_, narrow.feature_names_in_, narrow.n_features_in_ = [name], [name], 1
    narrow.encoder_dict_, narrow._sklearn_output_config = {name: table}, {"transform": "default"}
    return ask_categories(
        lambda values: narrow.transform(pd.Series(values, dtype=values.dtype).to_frame(name)), column, table
    )
