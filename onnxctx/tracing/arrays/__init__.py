"""Stand-ins for numpy's arrays and scipy's sparse matrices, and the library functions that take them."""

from onnxctx.tracing.arrays import distributions, functions, power_transforms, scientific, validation, vectors  # noqa: F401  (they fill tables)
