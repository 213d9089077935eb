"""Exporters for ``sklearn.pipeline``."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from sklearn import get_config
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils.metadata_routing import process_routing

from onnxctx import Frame, call, exports
from onnxctx.extend import METHODS
from onnxctx_adapters.sklearn.base import as_numbers, output_container


def _through(method: str, pipeline: Pipeline, x: Frame, /, **options: Any) -> Any:
    """Options go to the last step or, with metadata routing, to each step that has requested them."""
    routed = process_routing(pipeline, method, **options) if options and get_config()["enable_metadata_routing"] else {}
    steps = pipeline.steps[::-1] if method == "inverse_transform" else pipeline.steps
    active = {name for _, name, _ in pipeline._iter()}  # It leaves out "passthrough", and imbalanced-learn's samplers.
    answer: Any = x
    for position, (name, step) in enumerate(steps, 1):
        if name in active:
            is_last = position == len(steps)
            own = method if is_last or method == "inverse_transform" else "transform"
            answer = call(step, own, answer, step=name, **(routed[name][own] if routed else options if is_last else {}))
    return answer


def exports_pipelines(cls: type) -> None:
    for method in (*METHODS, "inverse_transform"):
        exports(cls, method)(partial(_through, method))


exports_pipelines(Pipeline)


@exports(FeatureUnion, "transform")
def _union(union: FeatureUnion, x: Frame) -> Frame:
    return joined_branches(union, x, [(name, transformer, x) for name, transformer in union.transformer_list])


def joined_branches(
    owner: Any, x: Frame, branches: Sequence[tuple[str, Any, Frame]], sparse: bool | None = None
) -> Frame:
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
    weighted = (x if x.is_table else as_numbers(x)).map(lambda values: values * weight)
    return weighted.as_table(x.container, x.names or ()) if x.is_table else weighted
