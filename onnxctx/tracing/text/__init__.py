"""Text in traced code: ``Series.str``, one row's ``str``, ``re``, and conversions to and from numbers."""

from onnxctx.tracing.text import accessor, expressions, functions, replacing, templates  # noqa: F401
