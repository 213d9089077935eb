"""Exporters for the classifiers and regressors of ``sklearn.neighbors``."""

from typing import Any

import numpy as np
from sklearn.metrics._pairwise_distances_reduction import RadiusNeighborsClassMode
from sklearn.neighbors import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
)

from onnxctx import Frame, UnsupportedError, Value, call, exports, op
from onnxctx.extend import Array, affine, filled, quietly, require_all, size_of, take, take_label, trace_function
from onnxctx_adapters.sklearn.metrics.formulas import ratio
from onnxctx_adapters.sklearn.neighbors.search import Search

# Up to this product of neighbours and classes, votes are looked up in a table, which takes fewer nodes than scattering.
_FEW_VOTES = 64


def neighbour_weights(distances: Value, rule: Any) -> Value | None:
    """Each neighbour's weight, or None if they are equal. With "distance", those at distance 0 get all the weight."""
    if rule in (None, "uniform"):
        return None
    if callable(rule):
        return Frame.of(trace_function(rule, Frame.of(distances))).astype(np.float64).dense()
    touching = (distances == 0).astype(np.float64)
    return np.where(touching.sum(axis=1, keepdims=True) > 0, touching, 1 / distances)


def _outputs(model: Any) -> list[tuple[Array, Array]]:
    """The classes of each output, and each fitted row's position among them."""
    return list(zip(model.classes_, model._y.T, strict=True)) if model.outputs_2d_ else [(model.classes_, model._y)]


def _joined(model: Any, labels: list[Value]) -> Value:
    return np.stack(labels, axis=1) if model.outputs_2d_ else labels[0]


def _votes(model: KNeighborsClassifier, x: Frame) -> list[Value]:
    distances, positions = Search(model, x).nearest(model.n_neighbors)
    weights = neighbour_weights(distances, model.weights)
    if weights is not None and callable(model.weights):
        require_all((weights != 0).any(axis=1), "all of a row's neighbours have the weight 0")
    return [_tally(codes, positions, weights, len(classes)) for classes, codes in _outputs(model)]


def _tally(labels: Array, positions: Value, weights: Value | None, count: int) -> Value:
    if count == 2 and weights is None:
        seconds = op.Gather(labels.astype(np.float64), positions)
        return affine(seconds, np.tile([-1.0, 1.0], (positions.width, 1)), [positions.width, 0])
    if positions.width * count <= _FEW_VOTES:
        ballots = take(np.eye(count)[labels], positions, axis=0)
        return (ballots if weights is None else ballots * weights[:, :, None]).sum(axis=1)
    codes = take(labels.astype(np.int64), positions)
    weights = np.ones_like(codes, np.float64) if weights is None else weights
    return op.ScatterElements(filled(codes, [size_of(codes), count], 0.0), codes, weights, axis=1, reduction="add")


@exports(KNeighborsClassifier, "predict")
def _majority(model: KNeighborsClassifier, x: Frame) -> Value:
    pairs = zip(_outputs(model), _votes(model, x), strict=True)
    return _joined(model, [take_label(classes, votes) for (classes, _), votes in pairs])


@exports(KNeighborsClassifier, "predict_proba")
def _shares(model: KNeighborsClassifier, x: Frame) -> Any:
    uniform = model.weights in (None, "uniform")
    shares = [v / (model.n_neighbors if uniform else v.sum(axis=1, keepdims=True)) for v in _votes(model, x)]
    return shares if model.outputs_2d_ else shares[0]


@exports(KNeighborsRegressor, "predict")
def _mean(model: KNeighborsRegressor, x: Frame) -> Value:
    distances, positions = Search(model, x).nearest(model.n_neighbors)
    weights, targets = neighbour_weights(distances, model.weights), take(_targets(model), positions, axis=0)
    if weights is None:
        return targets.mean(axis=1)
    weights = weights if targets.ndim == 2 else weights[:, :, None]
    return (targets * weights).sum(axis=1) / weights.sum(axis=1)


def _targets(model: Any) -> Array:
    return np.asarray(model._y, np.float32 if model._y.dtype == np.float32 else np.float64)


def _radius_sums(model: Any, x: Frame, table: Array) -> tuple[Value, Value]:
    """The weighted sum of the table's rows for the neighbours, and the sum of the weights."""
    if callable(model.weights):
        raise UnsupportedError("weights given as a function get ragged arrays here. Use 'uniform' or 'distance'.")

    def sums(inside: Value, distances: Value) -> tuple[Value, Value]:
        weights = neighbour_weights(np.where(inside, distances, np.inf), model.weights)
        weights = inside.astype(np.float64) if weights is None else weights
        return affine(weights, table), weights.sum(axis=1, keepdims=True)

    return Search(model, x).within(sums)


@exports(RadiusNeighborsRegressor, "predict")
def _radius_mean(model: RadiusNeighborsRegressor, x: Frame) -> Value:
    targets = _targets(model).reshape(len(model._y), -1)
    sums, total = _radius_sums(model, x, targets)
    with np.errstate(invalid="ignore"):  # With integer targets, scikit-learn casts its NaN to an integer too.
        nobody = float(np.full_like(model._y.ravel()[:1], np.nan)[0])
    mean = np.where(total == 0, nobody, sums / total).astype(float if model.weights == "distance" else targets.dtype)
    return mean[:, 0] if model._y.ndim == 1 else mean


@exports(RadiusNeighborsClassifier, "predict_proba")
def _radius_shares(model: RadiusNeighborsClassifier, x: Frame) -> Any:
    outputs = _outputs(model)
    ballots = np.hstack([codes[:, None] == np.arange(len(classes)) for classes, codes in outputs])
    sums, total = _radius_sums(model, x, ballots.astype(float))
    if model.outlier_label_ is None:
        require_all(total > 0, "a row has no neighbour within the radius, and there is no outlier_label")
    else:
        sums = sums + (total == 0) * _outlier_shares(model, x)
    ends = np.cumsum([len(classes) for classes, _ in outputs])
    votes = [sums[:, end - len(classes) : end] for (classes, _), end in zip(outputs, ends, strict=True)]
    shares = [ratio(each, each.sum(axis=1, keepdims=True)) for each in votes]
    return shares if model.outputs_2d_ else shares[0]


def _outlier_shares(model: RadiusNeighborsClassifier, x: Frame) -> Array:
    plain = model.weights == "uniform" and not model.outputs_2d_ and not x.is_table
    if plain and Search(model, x).serves(RadiusNeighborsClassMode):
        # The class that this compiled routine gives an outlier varies by version, so we fit a tiny model and ask it.
        twin = RadiusNeighborsClassifier(algorithm="brute", p=1, outlier_label=model.outlier_label)
        with quietly():
            twin.fit(np.zeros((len(model.classes_), 1)), model.classes_)
            return np.asarray(twin.predict_proba(np.array([[2.0]]))[0])
    pairs = zip(_outputs(model), model.outlier_label_, strict=True)
    return np.asarray(np.concatenate([classes == label for (classes, _), label in pairs]), float)


@exports(RadiusNeighborsClassifier, "predict")
def _radius_majority(model: RadiusNeighborsClassifier, x: Frame) -> Value:
    answer, labels = call(model, "predict_proba", x), []
    for output, (classes, _) in enumerate(_outputs(model)):
        shares = answer[output] if model.outputs_2d_ else answer
        if model.outlier_label_ is not None:  # An added first column of zeros wins only if all are 0.
            classes, shares = np.insert(classes, 0, model.outlier_label_[output]), op.Pad(shares, [0, 1, 0, 0])
        labels.append(take_label(classes, shares))
    return _joined(model, labels)
