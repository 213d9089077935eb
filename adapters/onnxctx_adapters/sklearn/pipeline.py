"""Exporters for ``sklearn.pipeline``."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from sklearn.pipeline import FeatureUnion, Pipeline

from onnxctx import Frame, call, exports
from onnxctx.extend import METHODS
from onnxctx_adapters.sklearn.base import output_container


def _through(method: str, pipeline: Pipeline, x: Frame, **options: Any) -> Any:
    """The options go to the last step, as they do without metadata routing."""
    answer: Any = x
    for position, (name, step) in enumerate(pipeline.steps, 1):
        if step is not None and not isinstance(step, str):
            is_last = position == len(pipeline.steps)
            answer = call(step, method if is_last else "transform", answer, step=name, **(options if is_last else {}))
    return answer


for _method in METHODS:
    exports(Pipeline, _method)(partial(_through, _method))


@exports(Pipeline, "inverse_transform")
def _backwards(pipeline: Pipeline, x: Frame) -> Any:
    answer: Any = x
    for name, step in reversed(pipeline.steps):
        if step is not None and not isinstance(step, str):
            answer = call(step, "inverse_transform", answer, step=name)
    return answer


@exports(FeatureUnion, "transform")
def _union(union: FeatureUnion, x: Frame) -> Frame:
    return side_by_side(union, x, [(name, transformer, x) for name, transformer in union.transformer_list])


def side_by_side(owner: Any, x: Frame, branches: Sequence[tuple[str, Any, Frame]], sparse: bool | None = None) -> Frame:
    """Each transformer's result on its own input, weighted and joined."""
    parts = []
    for name, transformer, given in branches:
        if transformer != "drop":
            part = given if transformer == "passthrough" else call(transformer, "transform", given, step=name)
            weight = (owner.transformer_weights or {}).get(name)
            parts.append(part if weight is None else _weighted(part, weight))
    if not parts:
        return x.select([]).as_array(sparse=False)
    table = output_container(owner) if all(part.is_table for part in parts) else None
    return Frame.concat(parts, table or (None if sparse is None else "sparse" if sparse else "array"))


def _weighted(x: Frame, weight: Any) -> Frame:
    weighted = (x if x.is_table else x.astype(x.dtype if x.dtype.kind != "O" else float)).map(
        lambda values: values * weight
    )
    return weighted.as_table(x.container, x.names or ()) if x.is_table else weighted
