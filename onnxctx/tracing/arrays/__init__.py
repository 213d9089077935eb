"""Stand-ins for numpy's arrays and scipy's sparse matrices, and the library functions that take them."""

from onnxctx.tracing.arrays import (  # noqa: F401  (they register operations)
    distributions,
    filters,
    functions,
    masked,
    power_transforms,
    protocols,
    scientific,
    validation,
    vectors,
)
