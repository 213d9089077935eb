"""The exporter for ``FunctionTransformer``."""

from __future__ import annotations

from sklearn.preprocessing import FunctionTransformer

from onnxctx import Frame, exports


@exports(FunctionTransformer, "transform")
def _apply(transformer: FunctionTransformer, x: Frame) -> Frame:
    if transformer.func is not None:
        raise NotImplementedError
    return x
