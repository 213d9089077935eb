"""Exporters for imbalanced-learn's ``Pipeline``. Its ensembles answer as their scikit-learn base classes do."""

from __future__ import annotations

from functools import partial
from typing import Any

from imblearn.pipeline import Pipeline

from onnxctx import Frame, call, exports


def _answering_steps(pipeline: Pipeline) -> list[tuple[str, Any]]:
    """A sampler acts only during fit."""
    return [(name, step) for _, name, step in pipeline._iter()]


def _through(method: str, pipeline: Pipeline, x: Frame, **options: Any) -> Any:
    for name, step in _answering_steps(pipeline):
        if name == pipeline.steps[-1][0]:
            return call(step, method, x, step=name, **options)
        x = call(step, "transform", x, step=name)
    return x


for _method in ("predict", "predict_proba", "predict_log_proba", "decision_function", "transform", "score_samples"):
    exports(Pipeline, _method)(partial(_through, _method))


@exports(Pipeline, "inverse_transform")
def _backwards(pipeline: Pipeline, x: Frame) -> Frame:
    for name, step in reversed(_answering_steps(pipeline)):
        x = Frame.of(call(step, "inverse_transform", x, step=name))
    return x
