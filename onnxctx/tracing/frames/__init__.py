"""Stand-ins for pandas' Series and DataFrame. ``tables`` defines the classes, and the other modules add methods."""

from onnxctx.tracing.frames import (  # noqa: F401
    applying,
    elementwise,
    flagged_labels,
    functions,
    labels,
    merging,
    picks,
    reductions,
)
