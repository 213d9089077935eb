"""Exporters for the preparation of FLAML's columns. The rest of ``AutoML`` is traced, down to the chosen model."""

from __future__ import annotations

import copy
from typing import Any

import pandas as pd
from flaml.automl.data import DataTransformer
from flaml.automl.model import SGDEstimator, SKLearnEstimator

from onnxctx import Frame, UnsupportedError, exports
from onnxctx.extend import trace_function

_OTHER = "__NAN__"


@exports(DataTransformer, "transform")
def _prepared(transformer: Any, x: Frame) -> Frame:
    """Missing and unseen categories share one. The library's code names the unseen ones in a warning, row by row."""
    if transformer._task.is_nlp() or transformer._task.is_ts_forecast():
        raise UnsupportedError("only its classification, regression and ranking tasks answer one row with one row.")
    if x.container != "pandas":
        return x
    columns, numeric = transformer._cat_columns, copy.copy(transformer)
    numeric._cat_columns, own_code = [], DataTransformer.transform
    learned = map(list, transformer._ordinal_encoder.categories_) if columns else []
    categories = [own if _OTHER in own else [*own, _OTHER] for own in learned]
    for name, known in zip(columns, categories, strict=True):
        if not all(isinstance(category, str) for category in known):
            raise UnsupportedError(
                f"it adds the text {_OTHER!r} to the numbers in the categories of column {name!r}, and one ONNX "
                "tensor cannot hold both. Convert that column to text, and fit again."
            )

    def prepare(X: Any) -> Any:
        result = own_code(numeric, X)
        for place, (name, known) in enumerate(zip(columns, categories, strict=True)):
            values = X[name].astype(object)
            result.insert(place, name, pd.Categorical(values.where(values.isin(known), _OTHER), known))
        return result

    return Frame.of(trace_function(prepare, x))


@exports(SGDEstimator, "_preprocess")
def _normalized(learner: Any, x: Frame) -> Any:
    """The library fits its Normalizer on each batch anew, and a Normalizer learns nothing."""
    return trace_function(lambda X: learner.normalizer.transform(SKLearnEstimator._preprocess(learner, X)), x)
