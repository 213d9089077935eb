"""Exporters for ``DictVectorizer`` and ``FeatureHasher``."""

from sklearn.feature_extraction import DictVectorizer, FeatureHasher

from onnxctx import Frame, exports, refuses
from onnxctx.extend.text import counted_records, hashed_records


@exports(DictVectorizer, "transform")
def _by_key(vectorizer: DictVectorizer, x: Frame) -> Frame:
    return counted_records(x, vectorizer.vocabulary_, vectorizer.separator, vectorizer.dtype, sparse=vectorizer.sparse)


@exports(FeatureHasher, "transform")
def _hashed_features(hasher: FeatureHasher, x: Frame) -> Frame:
    return hashed_records(x, hasher.input_type, hasher.n_features, hasher.dtype, signed=hasher.alternate_sign)


refuses(
    DictVectorizer,
    "inverse_transform",
    because="it gives each row a dict of its own size, which a tensor cannot hold. Export the matrix.",
)
