"""Exporters for category_encoders."""

from onnxctx_adapters.category_encoders import hashing, lookups, multi_hot  # noqa: F401  (they register what they hold)
