"""Times in traced code: ``Series.dt``, one row's time, their operators, and conversions to and from text."""

from onnxctx.tracing.dates import accessor, functions  # noqa: F401
