"""Exporters for ``FrozenEstimator``."""

from sklearn.frozen import FrozenEstimator

from onnxctx.extend import METHODS
from onnxctx_adapters.sklearn.delegation import delegates

_OTHER_METHODS = ("inverse_transform", "kneighbors", "apply", "mahalanobis", "predict_joint_log_proba")

delegates(FrozenEstimator, "estimator", (*METHODS, *_OTHER_METHODS))
