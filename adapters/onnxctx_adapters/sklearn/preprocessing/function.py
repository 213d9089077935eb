"""The exporter for ``FunctionTransformer``."""

from typing import Any

from sklearn.preprocessing import FunctionTransformer

from onnxctx import Frame, exports
from onnxctx.extend import trace_function
from onnxctx_adapters.sklearn.base import as_numbers


@exports(FunctionTransformer, "transform")
def _apply(transformer: FunctionTransformer, x: Frame) -> Frame:
    if transformer.validate:
        x = x.floats() if x.dtype.kind == "O" else x.as_array()
    if transformer.func is not None:
        x = Frame.of(trace_function(transformer.func, x, **(transformer.kw_args or {})))
    if x.is_table and not x.flat and transformer.feature_names_out is not None:
        return x.as_table(x.container, list(transformer.get_feature_names_out()))
    return x


@exports(FunctionTransformer, "inverse_transform")
def _undo(transformer: FunctionTransformer, x: Frame) -> Any:
    inverse, x = transformer.inverse_func, as_numbers(x) if transformer.validate else x
    return x if inverse is None else trace_function(inverse, x, **(transformer.inv_kw_args or {}))
