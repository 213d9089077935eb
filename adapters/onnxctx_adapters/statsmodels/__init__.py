"""The exporter for statsmodels' results. A formula is written out here, and the model's own ``predict`` is traced."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from statsmodels.base.wrapper import ResultsWrapper

from onnxctx import Frame, UnsupportedError, call, exports
from onnxctx.extend import substitutes
from onnxctx_adapters.statsmodels.formulas import design_matrix


@exports(ResultsWrapper, "predict")
def _predict(wrapper: Any, x: Frame, *, transform: bool = True, **options: Any) -> Any:
    model = wrapper.model
    if transform and hasattr(model, "formula"):
        x = design_matrix(getattr(model, "model_spec", None) or model.data.model_spec, x)
    return call(wrapper._results, "predict", x.as_array(), transform=False, **options)


@substitutes("statsmodels.tools.tools.add_constant", traced=True)
def _with_constant(data: Any, prepend: bool = True, has_constant: str = "skip") -> Any:
    if has_constant != "add":
        raise UnsupportedError(
            "add_constant leaves out the constant if a column of the batch is constant, as in any single row. "
            'Pass has_constant="add".'
        )
    if not isinstance(data, pd.DataFrame | pd.Series):
        return np.column_stack([np.ones(len(data)), data][:: 1 if prepend else -1])
    table = data.to_frame() if isinstance(data, pd.Series) else data.copy()
    table.insert(0 if prepend else table.shape[1], "const", 1.0)
    return table
