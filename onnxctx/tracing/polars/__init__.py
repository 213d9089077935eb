"""Stand-ins for polars' frames and series, on the same columns as pandas'."""

from onnxctx.tracing.polars import namespaces, operations  # noqa: F401  (they fill the table of operations)
