"""Columns, and the single values that code sees when it handles one row at a time."""

from onnxctx.tracing.values import arithmetic, builtins, casting, fitted, mathematics, parallel  # noqa: F401  (they fill tables)
