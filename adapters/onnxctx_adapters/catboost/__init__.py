"""Exporters for CatBoost's models."""

from onnxctx.extend import compiled
from onnxctx_adapters.catboost import estimators  # noqa: F401  (it registers what it holds)

compiled("catboost")
