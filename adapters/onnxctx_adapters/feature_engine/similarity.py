"""``StringSimilarityEncoder``: the share of characters that a text has in common with each category."""

from typing import Any

import numpy as np
from feature_engine.encoding import StringSimilarityEncoder

from onnxctx import Frame, Value, exports
from onnxctx.extend import trace_function
from onnxctx.extend.text import character_counts, shared_counts
from onnxctx_adapters.feature_engine.lookups import as_fitted


@exports(StringSimilarityEncoder, "transform")
def _similarities(encoder: StringSimilarityEncoder, x: Frame) -> Frame:
    x, parts = as_fitted(encoder, x), []
    for name in encoder.variables_:
        column = x.column(x.positions([name])[0])
        if encoder.missing_values == "raise":
            column.require_present()
        text = trace_function(lambda series: series.astype(str).mask(series.isna(), ""), column).value()
        ratios = _quick_ratios(text, list(map(str, encoder.encoder_dict_[name])))
        if encoder.missing_values == "ignore":
            ratios = np.where(column.is_missing().dense(), np.nan, ratios)
        parts.append(ratios)
    created = Frame.concat(parts).as_table("pandas", encoder._get_new_features_name())
    return Frame.concat([x.select([name not in encoder.variables_ for name in x.names]), created], "pandas")


def _quick_ratios(texts: Value, categories: list[str]) -> Any:
    """``difflib.SequenceMatcher.quick_ratio`` of each text and each category."""
    alphabet = sorted(set("".join(categories)))
    counts = character_counts(texts, alphabet)
    own = np.array([[category.count(character) for category in categories] for character in alphabet])
    shared = shared_counts(Frame.of(counts[:, :-1]), own.reshape(len(alphabet), len(categories)))
    lengths = counts.sum(axis=1, keepdims=True) + np.array(list(map(len, categories)))
    return np.where(lengths > 0, 2 * shared / lengths, 1.0)
