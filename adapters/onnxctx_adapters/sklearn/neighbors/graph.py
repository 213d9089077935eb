"""Exporters for ``kneighbors`` and for the transformers of ``sklearn.neighbors``."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.neighbors import KNeighborsTransformer, RadiusNeighborsTransformer
from sklearn.neighbors._base import KNeighborsMixin

from onnxctx import Frame, InputError, Value, exports, op
from onnxctx_adapters.sklearn.metrics.pairwise import result_dtype
from onnxctx_adapters.sklearn.neighbors.search import Search


@exports(KNeighborsMixin, "kneighbors")
def _neighbours(model: Any, x: Frame, *, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
    if n_neighbors is not None and not (isinstance(n_neighbors, Integral) and n_neighbors > 0):
        raise InputError(f"n_neighbors must be a whole number above 0, not {n_neighbors!r}.")
    search = Search(model, x)
    distances, positions = search.nearest(int(n_neighbors or model.n_neighbors), in_order=True)
    dtype = np.float64 if search.uses_heap else result_dtype(x, *[model._fit_X] * (search.metric != "precomputed"))
    return (distances.astype(dtype), positions) if return_distance else positions


@exports(KNeighborsTransformer, "transform")
def _nearest_graph(model: KNeighborsTransformer, x: Frame) -> Frame:
    distances, positions = Search(model, x).nearest(model.n_neighbors + (model.mode == "distance"))
    return _graph(model, x, positions >= 0, positions, distances)


@exports(RadiusNeighborsTransformer, "transform")
def _radius_graph(model: RadiusNeighborsTransformer, x: Frame) -> Frame:
    """A first pass finds the largest number of neighbours of any row, and a second lists that many for each."""
    search = Search(model, x)
    most = longest_list(search.within(lambda inside, _: inside.sum(axis=1)))

    def listed(inside: Value, distances: Value) -> tuple[Value, ...]:
        flags, positions = (part.declared([None, None]) for part in op.TopK(inside.astype(np.float32), most))
        return flags > 0, positions, np.take_along_axis(distances, positions, axis=1)

    return _graph(model, x, *search.within(listed))


def longest_list(counts: Value) -> Value:
    """The largest count in the form that TopK takes: with shape ``[1]``, and at least 1."""
    return op.Pad(counts, [1, 0], 1).max(keepdims=True)


def _graph(model: KNeighborsTransformer, x: Frame, real: Value, positions: Value, distances: Value) -> Frame:
    cells = op.NonZero(real).declared([2, None])
    columns, values = (op.GatherND(part, cells.T).declared([None]) for part in (positions, distances))
    if model.mode != "distance":
        values = np.ones_like(columns, np.float64)
    return Frame.from_entries(cells[0], columns, values, model.n_samples_fit_, x.like)
