"""Exporters for LightGBM: its bare ``Booster``, and its scikit-learn estimators."""

from onnxctx.extend import compiled
from onnxctx_adapters.lightgbm import booster, estimators  # noqa: F401  (they register what they hold)

compiled("lightgbm")
