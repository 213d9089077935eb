"""Exporters for ``NearestCentroid``. Its scores become probabilities as in discriminant analysis."""

import numpy as np
from sklearn.neighbors import NearestCentroid

from onnxctx import Frame, Value, exports
from onnxctx.extend import labels_at
from onnxctx_adapters.sklearn.discriminant_analysis import best_class
from onnxctx_adapters.sklearn.metrics.distances import distances
from onnxctx_adapters.sklearn.metrics.quadratic import first_smallest, nearest_centre


@exports(NearestCentroid, "predict")
def _label(model: NearestCentroid, x: Frame) -> Value:
    x.note_cancellation()
    if not np.isclose(model.class_prior_, 1 / len(model.classes_)).all():
        return best_class(model, x)
    if model.metric == "euclidean":
        return labels_at(model.classes_, nearest_centre(x, model.centroids_))
    return labels_at(model.classes_, distances(model.centroids_, model.metric).then(first_smallest)(x))


@exports(NearestCentroid, "_decision_function")
def _scores(model: NearestCentroid, x: Frame) -> Value:
    x.note_weights(model.centroids_)
    x.note_cancellation()
    spread = np.where(model.within_class_std_dev_ == 0, 1, model.within_class_std_dev_)
    lengths = distances(model.centroids_ / spread, model.metric)(x.astype(np.float64).divide(spread))
    with np.errstate(divide="ignore"):
        result: Value = 2 * np.log(model.class_prior_) - lengths * lengths
        return result
