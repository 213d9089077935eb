"""feature-engine's transformers are plain pandas code, which is traced. This package holds the exceptions."""

from onnxctx_adapters.feature_engine import lookups, refusals, similarity  # noqa: F401  (they register what they hold)
