"""Exporters for ``sklearn.impute``."""

from onnxctx_adapters.sklearn.impute.simple import with_indicator

__all__ = ["with_indicator"]
