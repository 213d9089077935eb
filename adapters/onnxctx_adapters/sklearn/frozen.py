"""Exporters for ``FrozenEstimator``."""

from sklearn.frozen import FrozenEstimator

from onnxctx.extend import METHODS
from onnxctx_adapters.sklearn.delegation import delegates

delegates(FrozenEstimator, lambda frozen: frozen.estimator, (*METHODS, "inverse_transform"))
