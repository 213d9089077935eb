"""Exporters for ``sklearn.cluster``."""

from typing import Any

import numpy as np
from sklearn.cluster import (
    AffinityPropagation,
    Birch,
    BisectingKMeans,
    FeatureAgglomeration,
    KMeans,
    MeanShift,
    MiniBatchKMeans,
)

from onnxctx import Frame, UnsupportedError, Value, exports
from onnxctx.extend import Array, Chunked, affine, filled, labels_at, loop, size_of, take, trace_function
from onnxctx_adapters.sklearn.metrics.distances import distances
from onnxctx_adapters.sklearn.metrics.pairwise import result_dtype
from onnxctx_adapters.sklearn.metrics.quadratic import centre_scores, nearest_centre


@exports((KMeans, MiniBatchKMeans), "predict")
def _nearest_mean(model: Any, x: Frame) -> Value:
    return nearest_centre(x, model.cluster_centers_, model.cluster_centers_.dtype).astype(np.int32)


@exports((MeanShift, AffinityPropagation), "predict")
def _nearest_mode(model: Any, x: Frame) -> Value:
    if not hasattr(model, "cluster_centers_"):
        raise UnsupportedError("affinity='precomputed' has no predict. Fit it on the rows themselves.")
    centres = model.cluster_centers_
    if not centres.shape[0]:
        return filled(x.like, [size_of(x.like)], -1)
    return nearest_centre(x, centres.toarray() if hasattr(centres, "toarray") else centres)


@exports(Birch, "predict")
def _nearest_subcluster(birch: Birch, x: Frame) -> Value:
    return labels_at(birch.subcluster_labels_, nearest_centre(x, birch.subcluster_centers_))


@exports((KMeans, MiniBatchKMeans, BisectingKMeans, Birch), "transform")
def _distances(model: Any, x: Frame) -> Value:
    centres = model.subcluster_centers_ if isinstance(model, Birch) else model.cluster_centers_
    x.note_weights(centres)
    x.note_cancellation()
    return distances(centres)(x).astype(result_dtype(x, centres))


@exports(BisectingKMeans, "predict")
def _descend(model: BisectingKMeans, x: Frame) -> Value:
    weights, bias, successors, labels, depth = _bisections(model)
    x.note_weights(model.cluster_centers_)

    def formula(rows: Value) -> Value:
        rightwards = (affine(rows, weights, bias) > 0).astype(np.int64)

        def step(_: Value, node: Value) -> tuple[bool, list[Value]]:
            return True, [take(successors, 2 * node + np.take_along_axis(rightwards, node, axis=1))]

        return take(labels, loop(depth, [filled(rows, [size_of(rows), 1], 0)], step, shapes=[[None, 1]])[0][:, 0])

    return Chunked(formula, len(labels))(x)


def _bisections(model: BisectingKMeans) -> tuple[Array, Array, Array, Array, int]:
    """Flatten the tree of bisections into arrays, and also return its depth.

    Each node has the weights and the bias of the plane between its children, the numbers of those two children, and a
    label. A leaf is its own child.
    """
    nodes, planes, successors, depths = [model._bisecting_tree], [], [], [0]
    for number, node in enumerate(nodes):  # The list grows during the loop.
        if node.left is None:
            planes.append(np.zeros(model.n_features_in_ + 1))
            successors += [number, number]
            continue
        centres = np.vstack([node.left.center, node.right.center]) + vars(model).get("_X_mean", 0)
        scores = np.vstack(centre_scores(centres))
        planes.append(scores[:, 0] - scores[:, 1])
        successors += [len(nodes), len(nodes) + 1]
        nodes += [node.left, node.right]
        depths += [depths[number] + 1] * 2
    labels = np.array([node.label if node.left is None else -1 for node in nodes], np.int32)
    return np.array(planes).T[:-1], np.array(planes).T[-1], np.array(successors), labels, depths[-1]


@exports(FeatureAgglomeration, "transform")
def _pool(model: FeatureAgglomeration, x: Frame) -> Frame:
    members = model.labels_[:, None] == np.unique(model.labels_)
    if model.pooling_func is np.mean:
        return x.astype(np.float64).project(members.astype(float)).divide(members.sum(axis=0))
    x = x.floats() if x.dtype.kind == "O" else x.as_array()
    return Frame.concat([trace_function(model.pooling_func, x.select(group), axis=1) for group in members.T])


@exports(FeatureAgglomeration, "inverse_transform")
def _unpool(model: FeatureAgglomeration, x: Frame) -> Frame:
    return x.select(np.unique(model.labels_, return_inverse=True)[1])
