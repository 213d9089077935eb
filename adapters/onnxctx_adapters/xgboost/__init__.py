"""Exporters for XGBoost: its bare ``Booster``, and its scikit-learn estimators."""

from onnxctx.extend import compiled
from onnxctx_adapters.xgboost import booster, estimators  # noqa: F401  (they register what they hold)

compiled("xgboost")
