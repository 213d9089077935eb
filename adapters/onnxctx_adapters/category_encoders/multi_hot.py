"""``MultiHotEncoder``: a column for each item that the texts list between delimiters."""

from collections.abc import Hashable
from typing import Any

import category_encoders as ce
import numpy as np

from onnxctx import Frame, exports
from onnxctx.extend import require_all, trace_function
from onnxctx.extend.text import listed_items
from onnxctx_adapters.category_encoders.columns import as_result, as_table, replace_columns


def _multi_hot(encoder: Any, x: Frame) -> Frame:
    return as_result(encoder, replace_columns(encoder, as_table(encoder, x), _encoded))


def _encoded(encoder: Any, name: Hashable, column: Frame) -> Frame:
    own = next(item for item in encoder.mapping if item["col"] == name)
    width, missing = len(own["columns"]), column.is_missing().dense()
    text = column if column.dtype.kind == "O" else Frame.of(trace_function(lambda series: series.astype(str), column))
    listed = listed_items(text, encoder.delimiter, own["item_pos"], width)
    hits, unseen, slots = listed[:, :width], listed[:, width:] & ~missing, np.arange(width)
    if encoder.handle_missing == "error":
        column.require_present()
    if encoder.handle_unknown == "error":
        require_all(~unseen, f"unknown item in {column.describe()}")
    if own["unknown_pos"] is not None:
        hits = hits | (unseen & (slots == own["unknown_pos"]))
    result = ((hits & ~missing) | (missing & np.isin(slots, [own["nan_value_pos"], own["missing_pos"]]))).astype(int)
    for option, rows in ((encoder.handle_missing, missing), (encoder.handle_unknown, unseen)):
        if option == "return_nan":
            result = np.where(rows, np.nan, result)
    return Frame.of(result).as_table("pandas", own["columns"])


if hasattr(ce, "MultiHotEncoder"):
    exports(ce.MultiHotEncoder, "transform")(_multi_hot)
