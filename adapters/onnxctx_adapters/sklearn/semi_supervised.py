"""Exporters for ``sklearn.semi_supervised``."""

from typing import Any

from sklearn.semi_supervised import LabelPropagation, LabelSpreading, SelfTrainingClassifier

from onnxctx import Frame, Value, exports
from onnxctx.extend import take
from onnxctx_adapters.sklearn.base import as_numbers
from onnxctx_adapters.sklearn.delegation import delegates
from onnxctx_adapters.sklearn.derived import likeliest
from onnxctx_adapters.sklearn.metrics.kernels import matrix_kernel
from onnxctx_adapters.sklearn.metrics.pairwise import result_dtype
from onnxctx_adapters.sklearn.neighbors.search import Search

delegates(SelfTrainingClassifier, "estimator_", prepare=lambda _, x: as_numbers(x))
exports((LabelPropagation, LabelSpreading), "predict")(likeliest)


@exports((LabelPropagation, LabelSpreading), "predict_proba")
def _probabilities(model: Any, x: Frame) -> Value:
    x.note_weights(model.X_, model.label_distributions_)
    if model.kernel == "knn":
        _, positions = Search(model.nn_fit, x).nearest(model.nn_fit.n_neighbors)
        sums = take(model.label_distributions_, positions, axis=0).sum(axis=1)
    else:
        # The weights keep the estimator's dtype, since it answers NaN for a row in which all of them underflow.
        dtype = result_dtype(x, model.X_)
        kernel = matrix_kernel(model.X_, model.kernel, gamma=model.gamma).then(lambda weights: weights.astype(dtype))
        sums = kernel.dot(model.label_distributions_)(x)
    return sums / sums.sum(axis=1, keepdims=True)
