"""``HashingEncoder``: how many of a row's values have their MD5 digest in each bucket."""

from collections.abc import Hashable
from typing import Any

import category_encoders as ce
import numpy as np
import pandas as pd

from onnxctx import Frame, UnsupportedError, Value, exports
from onnxctx.extend import Array, ask_categories, trace_function
from onnxctx.extend.text import md5
from onnxctx_adapters.category_encoders.columns import answer_for, as_result, as_table, pooled_categories


@exports(ce.HashingEncoder, "transform")
def _hash(encoder: ce.HashingEncoder, x: Frame) -> Frame:
    x, count = as_table(encoder, x), encoder.n_components
    if not encoder.cols:
        return as_result(encoder, [x])
    if encoder.hash_method != "md5":
        raise UnsupportedError(f'hash_method={encoder.hash_method!r} has no ONNX form here. Use the default, "md5".')
    chosen = x.select(x.positions(encoder.cols))
    # The encoder spells the values of one array, in which integers beside floats have become floats.
    chosen = chosen if chosen.dtype.kind == "O" or "b" in chosen.kinds else chosen.astype(chosen.dtype)
    columns = list(chosen.columns())
    digests = md5(np.concatenate([_spelled(column) for column in columns], axis=1))
    buckets = (digests * np.array([pow(256, 15 - place, count) for place in range(16)])).sum(axis=-1) % count
    asked = np.concatenate([_asked(encoder, *pair) for pair in zip(encoder.cols, columns, strict=True)], axis=1)
    counts = (np.where(asked < 0, buckets, asked)[:, :, None] == np.arange(count)).sum(axis=1)
    hashed = Frame.of(counts).as_table("pandas", [f"col_{bucket}" for bucket in range(count)])
    return as_result(encoder, [hashed, x.select([name not in encoder.cols for name in x.names or ()])])


def _spelled(column: Frame) -> Value:
    if column.dtype.kind == "O":
        return column.dense()
    return Frame.of(trace_function(lambda values: pd.Series(values).map(str), column)).dense()


def _asked(encoder: Any, name: Hashable, column: Frame) -> Value:
    """The bucket of a missing value or a pooled category, ``n_components`` for no bucket, and -1 for other values."""
    answer, pooled = answer_for(encoder, name, column), pooled_categories(encoder, name)

    def bucket(values: Array) -> Array:
        hits = answer(values).to_numpy()
        found = np.where(hits.any(axis=1), hits.argmax(axis=1), encoder.n_components)
        return np.where(pd.isna(values) | pd.Series(values).isin(pooled), found, -1)

    return ask_categories(bucket, column, pooled).dense()
