"""The inverses of the encoders, from codes and indicators back to categories and labels."""

import operator
from functools import reduce
from typing import Any

import numpy as np
from sklearn.preprocessing import LabelBinarizer, LabelEncoder, MultiLabelBinarizer, OneHotEncoder, OrdinalEncoder

from onnxctx import Frame, InputError, UnsupportedError, Value, exports, refuses
from onnxctx.extend import filled, is_missing, labels_at, require_all, size_of
from onnxctx_adapters.sklearn.base import as_numbers, require_width

refuses(
    MultiLabelBinarizer,
    "inverse_transform",
    because="it gives each row a set of its own size, which a tensor cannot hold. Export the indicators.",
)


def as_index(codes: Value, count: int, exempt: Any = False) -> Value:
    """Numbers as numpy reads them as positions: fractions are cut off, and negative ones count from the end."""
    codes = codes.astype(np.float64)
    inside = (codes > -count - 1) & (codes < count)
    require_all(inside | exempt, "a code that stands for no category or bin")
    return np.where(inside, codes, 0).astype(np.int64) % count


def _categories_at(categories: list[list[Any]], positions: list[Value]) -> Value:
    """A column for each feature, with its category at each row's position. None is a missing value."""
    are_text = {isinstance(item, str) for own in categories for item in own if not is_missing(item)}
    if len(are_text) > 1:
        raise UnsupportedError(
            "its inverse mixes text and numbers, which one ONNX tensor cannot hold. Use an encoder for each kind, "
            "and none that groups infrequent numbers."
        )
    return np.hstack([Frame.of(index).decode(own) for own, index in zip(categories, positions, strict=True)])


@exports(OneHotEncoder, "inverse_transform")
def _hottest(encoder: OneHotEncoder, x: Frame) -> Value:
    require_width(x, sum(encoder._n_features_outs))
    x, drops, categories, positions = as_numbers(x), encoder._drop_idx_after_grouping, [], []
    for feature, columns in enumerate(np.split(np.arange(x.width), np.cumsum(encoder._n_features_outs)[:-1])):
        own, hits = encoder._compute_transformed_categories(feature).tolist(), x.select(columns).dense()
        pooled = encoder._infrequent_enabled and encoder.infrequent_categories_[feature] is not None
        ignores = encoder.handle_unknown == "ignore" or (encoder.handle_unknown != "error" and not pooled)
        if drops is not None and drops[feature] is not None:
            grouped = encoder._compute_transformed_categories(feature, remove_dropped=False)
            otherwise = (encoder.categories_[feature] if ignores or not own else grouped).tolist()[drops[feature]]
        elif ignores:
            otherwise = None
        else:
            require_all(hits.sum(axis=1) != 0, "a row of zeros stands for no category")
            otherwise = own[0]
        categories.append([*own, otherwise])
        only = filled(x.like, [size_of(x.like)], 0)  # A feature whose only category was dropped has no column.
        positions.append(np.where(hits.sum(axis=1) == 0, len(own), hits.argmax(axis=1)) if own else only)
    return _categories_at(categories, positions)


@exports(OrdinalEncoder, "inverse_transform")
def _by_code(encoder: OrdinalEncoder, x: Frame) -> Value:
    require_width(x, len(encoder.categories_))
    matrix, categories, positions = as_numbers(x).dense(), [], []
    for feature, learned in enumerate(encoder.categories_):
        codes, own = matrix[:, feature], learned.tolist()
        if feature in encoder._missing_indices:
            codes = np.where(_equal(codes, encoder.encoded_missing_value), encoder._missing_indices[feature], codes)
        special: dict[str | None, Value] = {}  # The rows that get no learned category, by what they get instead.
        if encoder.handle_unknown == "use_encoded_value":
            special[None] = _equal(codes, encoder.unknown_value)
        if encoder._infrequent_enabled and encoder._infrequent_indices[feature] is not None:
            own = np.delete(learned, encoder._infrequent_indices[feature]).tolist()
            special["infrequent_sklearn"] = codes == len(own)
        position = as_index(codes, len(own), reduce(operator.or_, special.values(), False))
        for place, rows in enumerate(special.values(), len(own)):
            position = np.where(rows, place, position)
        categories.append([*own, *special])
        positions.append(position)
    return _categories_at(categories, positions)


def _equal(codes: Value, marker: Any) -> Value:
    return np.isnan(codes) if is_missing(marker) else codes == marker


@exports(LabelEncoder, "inverse_transform")
def _label_of_code(encoder: LabelEncoder, x: Frame) -> Value:
    require_width(x, 1)
    if x.dtype.kind not in "iub":
        raise InputError(f"its inverse_transform takes integers, and is given {x.dtype}. Cast them first.")
    codes = x.dense()[:, 0].astype(np.int64)
    require_all(codes >= 0, "a code that stands for no category or bin")
    return labels_at(encoder.classes_, as_index(codes, len(encoder.classes_)))


@exports(LabelBinarizer, "inverse_transform")
def _label_of_scores(binarizer: LabelBinarizer, x: Frame, *, threshold: float | None = None) -> Value:
    scores, classes = as_numbers(x).dense(), binarizer.classes_
    if binarizer.y_type_ == "multiclass":
        return labels_at(classes, np.minimum(scores.argmax(axis=1), len(classes) - 1))
    require_width(x, min(x.width, 2) if binarizer.y_type_ == "binary" else len(classes))
    threshold = (binarizer.pos_label + binarizer.neg_label) / 2 if threshold is None else threshold
    above = (x.floats().dense() > threshold).astype(x.dtype if x.dtype.kind == "i" else np.int64)
    return labels_at(classes[[0, -1]], above[:, -1].astype(np.int64)) if binarizer.y_type_ == "binary" else above
