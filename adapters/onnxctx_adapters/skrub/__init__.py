"""Exporters for skrub. Its steps that have none here are plain data frame code, which is traced."""

from onnxctx_adapters.skrub import applying, columns, dates, joins, strings  # noqa: F401  (they register what they hold)
