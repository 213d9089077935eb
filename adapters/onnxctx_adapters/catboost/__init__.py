"""Exporters for CatBoost's models."""

from onnxctx_adapters.catboost import estimators  # noqa: F401  (it registers what it holds)
