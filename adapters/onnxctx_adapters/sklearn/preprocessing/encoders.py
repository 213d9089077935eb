"""Exporters for ``OneHotEncoder``, ``OrdinalEncoder`` and ``TargetEncoder``."""

from typing import Any

import numpy as np
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder

from onnxctx import Frame, Value, exports
from onnxctx.extend import Array, is_missing, require_below, require_finite, take


def _groups(encoder: Any, feature: int) -> Array:
    """The code of each category. All infrequent categories share the last code."""
    count = len(encoder.categories_[feature])
    mapping = encoder._default_to_infrequent_mappings[feature] if encoder._infrequent_enabled else None
    return np.arange(count) if mapping is None else np.append(mapping, np.arange(len(mapping), count))


def _encode(column: Frame, categories: Any, values: Any, default: Any) -> Value:
    """Look up each row's category. scikit-learn's encoders treat None and NaN as two categories."""
    return column.encode(categories, values, default, by_kind=True)


def known_codes(column: Frame, categories: Any, codes: Array) -> Value:
    """Look up each row's code, and reject a row with an unknown category, as the estimator does."""
    count = int(codes.max(initial=0)) + 1
    return require_below(_encode(column, categories, codes, count), count, f"unknown category in {column.describe()}")


@exports(OneHotEncoder, "transform")
def _one_hot(encoder: OneHotEncoder, x: Frame) -> Frame:
    parts, drops = [], encoder._drop_idx_after_grouping
    for feature, (column, categories) in enumerate(zip(x.columns(), encoder.categories_, strict=True)):
        groups = _groups(encoder, feature)
        count = int(groups.max()) + 1
        if encoder.handle_unknown == "error":
            code = _encode(column, categories, groups, count)
            require_below(code, count, f"unknown category in {column.describe()}")
        else:
            pooled = encoder._infrequent_enabled and encoder.infrequent_categories_[feature] is not None
            code = _encode(column, categories, groups, count - (pooled and encoder.handle_unknown != "ignore"))
        levels = np.delete(np.arange(count), [] if drops is None or drops[feature] is None else int(drops[feature]))
        parts.append(Frame.one_hot(code, count + 1, levels, encoder.dtype))
    return Frame.concat(parts, "sparse" if encoder.sparse_output else "array")


@exports(OrdinalEncoder, "transform")
def _ordinal(encoder: OrdinalEncoder, x: Frame) -> Frame:
    parts = []
    for feature, (column, categories) in enumerate(zip(x.columns(), encoder.categories_, strict=True)):
        values = _groups(encoder, feature).astype(encoder.dtype)
        if categories[-1] is not None and is_missing(categories[-1]):
            values[-1] = encoder.encoded_missing_value
        if encoder.handle_unknown == "error" and values.dtype in (np.float32, np.float64):
            parts.append(_encode(column, categories, values, values.dtype.type(np.inf)))
            require_finite(parts[-1], f"unknown category in {column.describe()}", allow_nan=True)
        elif encoder.handle_unknown == "error":
            parts.append(take(values, known_codes(column, categories, np.arange(len(values)))))
        else:
            parts.append(_encode(column, categories, values, np.array(encoder.unknown_value).astype(encoder.dtype)[()]))
    return Frame.concat(parts)


@exports(TargetEncoder, "transform")
def _target_means(encoder: TargetEncoder, x: Frame) -> Frame:
    parts, overall = [], np.atleast_1d(encoder.target_mean_).astype(float)
    for feature, (column, categories) in enumerate(zip(x.columns(), encoder.categories_, strict=True)):
        means = np.column_stack(encoder.encodings_[feature * len(overall) : (feature + 1) * len(overall)]).astype(float)
        if len(overall) == 1:
            parts.append(_encode(column, categories, means[:, 0], overall[0]))
        else:
            code = _encode(column, categories, np.arange(len(means)), len(means))
            parts.append(take(np.vstack([means, overall]), code[:, 0], axis=0))
    return Frame.concat(parts)
