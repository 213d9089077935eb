"""Exporters for the encoders of targets."""

import numpy as np
from sklearn.preprocessing import LabelBinarizer, LabelEncoder, MultiLabelBinarizer

from onnxctx import Frame, UnsupportedError, Value, exports, op
from onnxctx.extend import filled, lookup, require_all, size_of
from onnxctx_adapters.sklearn.preprocessing.encoders import known_codes


@exports(LabelEncoder, "transform")
def _codes(encoder: LabelEncoder, x: Frame) -> Value:
    if encoder.classes_.dtype.kind in "biuf" and x.dtype.kind != "O":
        x = x.astype(encoder.classes_.dtype)
    return known_codes(x, encoder.classes_, np.arange(len(encoder.classes_)))[:, 0]


@exports(LabelBinarizer, "transform")
def _indicators(binarizer: LabelBinarizer, x: Frame) -> Frame:
    count, on, off = len(binarizer.classes_), binarizer.pos_label, binarizer.neg_label
    dtype = x.dtype if x.dtype.kind == "i" and not binarizer.sparse_output else np.int64
    if x.width > 1:  # The input is already a matrix of indicators, whose values stay unless pos_label replaces them.
        require_all(np.isin(x.dense(), [0, 1]), "an indicator is neither 0 nor 1", limit=True)
        marks = x.astype(dtype).map(lambda values: np.where(values == 0, off, values if on == 1 else on))
    else:
        levels = np.arange(count) if count > 2 else [1]
        code = x.encode(binarizer.classes_, np.arange(count), max(count, 2))
        if count <= 2:  # With an unknown label, scikit-learn's answer depends on the other labels in the batch.
            require_all(code < count, f"unknown label in {x.describe()}", limit=True)
        if x.dtype.kind == "f":
            require_all(x.dense() % 1 == 0, "a label is a fraction")
        marks = Frame.one_hot(code, max(count, 2) + 1, levels, dtype).map(lambda hits: off + hits * (on - off))
    return marks.astype(dtype).as_array(sparse=binarizer.sparse_output)


@exports(MultiLabelBinarizer, "transform")
def _label_sets(binarizer: MultiLabelBinarizer, x: Frame) -> Frame:
    classes, count = binarizer.classes_, len(binarizer.classes_)
    if x.flat and x.lists is not None:
        texts = [position for position, label in enumerate(classes) if isinstance(label, str)]
        x.note_texts(classes)
        codes = lookup(x.lists, classes[texts], np.array(texts, np.int64), count)
    elif not x.flat and x.container == "array":
        codes = np.hstack([column.encode(classes, np.arange(count), count) for column in x.columns()])
    else:
        raise UnsupportedError("it takes a column of lists of text, or an array with a row of labels for each set.")
    marks = op.ScatterElements(filled(codes, [size_of(codes), count + 1], 0), codes, np.ones_like(codes), axis=1)
    return Frame.of(marks[:, :count], sparse=binarizer.sparse_output)
