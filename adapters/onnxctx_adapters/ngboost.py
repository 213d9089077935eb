"""The exporter for NGBoost's parameters. The distribution that they describe is traced."""

from __future__ import annotations

from typing import Any

import numpy as np
from ngboost import NGBoost

from onnxctx import Frame, Value, call, exports
from onnxctx.extend import add_up, filled, size_of
from onnxctx.extend.trees import sum_leaves
from onnxctx_adapters.fitting import check_fitted
from onnxctx_adapters.sklearn.tree import are_plain_trees, read


@exports(NGBoost, "pred_param")
def _parameters(boost: Any, x: Frame, *, max_iter: int | None = None) -> Value:
    check_fitted(boost.init_params is not None)
    stages, columns = boost.base_models[:max_iter], boost.col_idxs[:max_iter]
    rates = [-boost.learning_rate * scaling for scaling in boost.scalings[:max_iter]]
    if not stages:
        return filled(x.like, [size_of(x.like), len(boost.init_params)], boost.init_params)
    totals = []
    for models in zip(*stages, strict=True):  # each stage has one model for each parameter
        if are_plain_trees(models):
            x.select(np.unique(np.concatenate(columns))).astype(np.float32).require_finite(allow_nan=not x.sparse)
            steps = [rate * tree.tree_.value for rate, tree in zip(rates, models, strict=True)]
            totals.append(sum_leaves(read(models, steps, columns), x)[:, 0])
        else:
            parts = zip(rates, models, columns, strict=True)
            totals.append(add_up((rate * call(m, "predict", x.select(own)) for rate, m, own in parts)))
    return np.stack(totals, axis=1) + np.asarray(boost.init_params)
