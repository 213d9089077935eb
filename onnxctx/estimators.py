"""``to_onnx``: a fitted estimator and a sample in, a verified model out."""

from __future__ import annotations

from typing import Any

from onnx import ModelProto

from onnxctx.errors import require
from onnxctx.export.conversion import Methods, convert
from onnxctx.verification.checking import verify_export


def to_onnx(
    estimator: Any, X: Any, *, methods: Methods = None, verify: bool = True, **context_options: Any
) -> ModelProto:
    """Export a fitted estimator so that it gives the estimator's own answers, or raise and say why it cannot.

    ``X`` is a sample of its input, which sets the inputs' names and types and is never stored. ``methods`` chooses the
    outputs, and the other options are those of :class:`OnnxContext`.

    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y = [[0.0], [1.0], [2.0], [3.0]], ["low", "low", "high", "high"]
    >>> [output.name for output in to_onnx(LogisticRegression().fit(X, y), X).graph.output]
    ['predict', 'predict_proba']
    """
    if verify:
        require("onnxruntime", "runtime")
    conversion = convert(estimator, X, methods, context_options)
    if verify:
        verify_export(conversion, estimator)
    return conversion.model
