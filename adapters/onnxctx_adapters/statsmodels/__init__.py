"""The exporter for statsmodels' results. A formula is written out here, and the model's own ``predict`` is traced."""

from __future__ import annotations

from typing import Any

from statsmodels.base.wrapper import ResultsWrapper

from onnxctx import Frame, call, exports
from onnxctx_adapters.statsmodels.formulas import design_matrix


@exports(ResultsWrapper, "predict")
def _predict(wrapper: Any, x: Frame, *, transform: bool = True, **options: Any) -> Any:
    model = wrapper.model
    if transform and hasattr(model, "formula"):
        x = design_matrix(getattr(model, "model_spec", None) or model.data.model_spec, x)
    return call(wrapper._results, "predict", x.as_array(), transform=False, **options)
