"""Stand-ins for pandas' Series and DataFrame. ``tables`` defines the classes, and the other modules add methods."""

from onnxctx.tracing.frames import (  # noqa: F401  (they register operations)
    applying,
    elementwise,
    expressions,
    flagged_labels,
    functions,
    labels,
    merging,
    picks,
    reductions,
)
