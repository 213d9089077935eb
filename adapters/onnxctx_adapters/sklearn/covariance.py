"""Exporters for ``sklearn.covariance``."""

import numpy as np
from sklearn.covariance import EllipticEnvelope, EmpiricalCovariance

from onnxctx import Frame, Value, call, exports
from onnxctx.extend.links import inlier_labels
from onnxctx_adapters.sklearn.derived import scores_less_offset

exports(EllipticEnvelope, "decision_function")(scores_less_offset)


@exports(EmpiricalCovariance, "mahalanobis")
def _squared_distance(model: EmpiricalCovariance, x: Frame) -> Value:
    centred, precision = x.astype(np.float64).dense() - np.asarray(model.location_), np.asarray(model.get_precision())
    x.note_weights(precision)
    return ((centred @ precision) * centred).sum(axis=1)


@exports(EllipticEnvelope, "score_samples")
def _score(envelope: EllipticEnvelope, x: Frame) -> Value:
    return -call(envelope, "mahalanobis", x)


@exports(EllipticEnvelope, "predict")
def _inlier(envelope: EllipticEnvelope, x: Frame) -> Value:
    return inlier_labels(call(envelope, "decision_function", x) >= 0)
