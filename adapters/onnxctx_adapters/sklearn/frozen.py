"""Exporters for ``FrozenEstimator``."""

from sklearn.frozen import FrozenEstimator

from onnxctx.export.registry import METHODS
from onnxctx_adapters.sklearn.delegation import delegates

delegates(FrozenEstimator, lambda frozen: frozen.estimator, (*METHODS, "inverse_transform"))
