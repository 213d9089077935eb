"""``to_onnx``: a fitted estimator and a sample in, a verified model out."""

from __future__ import annotations

from typing import Any, Literal

from onnx import ModelProto

from onnxctx.errors import require
from onnxctx.export.conversion import Methods, convert
from onnxctx.graph.operators import Target
from onnxctx.verification.checking import verify_export


def to_onnx(
    estimator: Any,
    X: Any,
    *,
    methods: Methods = None,
    layout: Literal["columns", "matrix"] = "columns",
    input_dtype: Any = None,
    batch_size: int | None = None,
    on_invalid: Literal["raise", "flag"] = "raise",
    target: Target = "onnxruntime",
    verify: bool = True,
    **context_options: Any,
) -> ModelProto:
    """Export a fitted estimator so that it gives the estimator's own answers, or raise and say why it cannot.

    ``X`` is a sample of its input, which sets the inputs' names and types and is never stored.

    - ``methods`` chooses the outputs: names of methods, or a dict from each output's name to the name of a method or
      to a ``function(estimator, X)``.
    - ``layout="matrix"`` gives a data frame one input for each dtype, in place of one for each column.
    - ``input_dtype`` is the dtype in which all numbers enter. The model still computes as the estimator does on ``X``.
    - ``batch_size`` fixes the number of rows, and picks the graph that is quickest for it.
    - ``on_invalid="flag"`` adds an output ``valid``, which is false for a rejected row, in place of failing the run.
    - ``target="portable"`` writes a float32 model of plain operators, which OpenVINO and tract run too.
    - The other options are those of :class:`OnnxContext`.

    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y = [[0.0], [1.0], [2.0], [3.0]], ["low", "low", "high", "high"]
    >>> [output.name for output in to_onnx(LogisticRegression().fit(X, y), X).graph.output]
    ['predict', 'predict_proba']
    """
    if verify:
        require("onnxruntime", "runtime")
    options = {"layout": layout, "input_dtype": input_dtype, "batch_size": batch_size, "on_invalid": on_invalid}
    conversion = convert(estimator, X, methods, options | {"target": target} | context_options)
    if verify:
        verify_export(conversion, estimator)
    return conversion.model
