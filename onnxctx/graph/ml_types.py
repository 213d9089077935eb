"""The output types of the ai.onnx.ml operators for which onnx has no inference."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TypeAlias

from onnx import AttributeProto, TensorProto

from onnxctx.graph.types import Dim, VariableType, tensor_type

_Attributes: TypeAlias = Mapping[str, AttributeProto]


def _floats_like(x: VariableType, attributes: _Attributes) -> VariableType:
    return tensor_type(TensorProto.FLOAT, x.shape)


def _floats_for_each_row(x: VariableType, width: Dim) -> VariableType:
    """These operators take an input with one axis for a single row."""
    rows = None if x.shape is None else x.shape[0] if len(x.shape) > 1 else 1
    return tensor_type(TensorProto.FLOAT, (rows, width))


def _linear_regressor(x: VariableType, attributes: _Attributes) -> VariableType:
    return _floats_for_each_row(x, attributes["targets"].i if "targets" in attributes else 1)


def _feature_vectorizer(x: VariableType, attributes: _Attributes) -> VariableType:
    return _floats_for_each_row(x, sum(attributes["inputdimensions"].ints) if "inputdimensions" in attributes else None)


# Each takes the type of the first input and the node's attributes.
ML_TYPES: dict[str, Callable[[VariableType, _Attributes], VariableType]] = {
    "FeatureVectorizer": _feature_vectorizer,
    "Imputer": lambda x, attributes: x,
    "LinearRegressor": _linear_regressor,
    "Normalizer": _floats_like,
    "SVMRegressor": lambda x, attributes: _floats_for_each_row(x, 1),
    "Scaler": _floats_like,
}
