"""Exporters for ``sklearn.compose``."""

import numpy as np
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor

from onnxctx import Frame, InputError, Value, call, exports
from onnxctx_adapters.sklearn.base import check_columns, has_names
from onnxctx_adapters.sklearn.pipeline import joined_branches


@exports(ColumnTransformer, "transform")
def _by_column(columns: ColumnTransformer, x: Frame) -> Frame:
    by_name = hasattr(columns, "feature_names_in_") and has_names(x)
    if not by_name:
        check_columns(columns, x)
    branches = []
    for name, transformer, key in columns.transformers_:
        positions = columns._transformer_to_input_indices[name]
        if transformer != "drop" and len(positions):
            if not x.is_table and not isinstance(key, slice) and isinstance(np.ravel(key)[0], str):
                raise InputError("it picks columns by name, and is given an array. Pass a data frame as the sample.")
            positions = x.positions(columns.feature_names_in_[positions]) if by_name else positions
            branches.append((name, transformer, x.column(positions[0]) if np.isscalar(key) else x.select(positions)))
    sparse = getattr(columns, "sparse_output_", False)  # A fit that keeps no column does not set it.
    return joined_branches(columns, x, branches, sparse)


@exports(TransformedTargetRegressor, "predict")
def _on_the_original_scale(model: TransformedTargetRegressor, x: Frame) -> Value:
    raw = call(model.regressor_, "predict", x, step="regressor")
    target = call(model.transformer_, "inverse_transform", raw[:, None] if raw.ndim == 1 else raw, step="transformer")
    return target[:, 0] if model._training_dim == 1 and target.shape[1:] == (1,) else target
