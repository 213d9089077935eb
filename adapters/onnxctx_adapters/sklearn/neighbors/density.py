"""Exporters for ``LocalOutlierFactor`` and ``KernelDensity``."""

from collections.abc import Callable

import numpy as np
from sklearn.base import clone
from sklearn.neighbors import KernelDensity, LocalOutlierFactor
from sklearn.neighbors._kd_tree import kernel_norm

from onnxctx import Frame, UnsupportedError, Value, call, exports, op
from onnxctx.extend import Array, affine, take
from onnxctx.extend.links import inlier_labels
from onnxctx_adapters.sklearn.derived import scores_less_offset
from onnxctx_adapters.sklearn.metrics.distances import distances
from onnxctx_adapters.sklearn.metrics.pairwise import result_dtype
from onnxctx_adapters.sklearn.neighbors.search import Search

_TRIAL_ROWS, _LARGEST_RESIDUE = 64, 1e-9
# These take a distance divided by the bandwidth. A kernel with bounded support gives its height, and the others give
# the negative logarithm of theirs.
_HEIGHTS: dict[str, Callable[[Value], Value | float]] = {
    "tophat": lambda _: 1.0,
    "epanechnikov": lambda reach: 1 - reach * reach,
    "linear": lambda reach: 1 - reach,
    "cosine": lambda reach: np.cos(np.pi / 2 * reach),
}
_DECAYS: dict[str, Callable[[Value], Value]] = {
    "gaussian": lambda reach: reach * reach / 2,
    "exponential": lambda reach: reach,
}

exports(LocalOutlierFactor, "decision_function")(scores_less_offset)


@exports(LocalOutlierFactor, "score_samples")
def _factor(detector: LocalOutlierFactor, x: Frame) -> Value:
    lengths, positions = Search(detector, x).nearest(detector.n_neighbors_)
    reach = np.maximum(lengths, take(detector._distances_fit_X_[:, detector.n_neighbors_ - 1], positions))
    factor = take(detector._lrd.astype(float), positions).mean(axis=1) * (reach.mean(axis=1) + 1e-10)
    return (-factor).astype(result_dtype(x, detector._lrd))


@exports(LocalOutlierFactor, "predict")
def _inlier(detector: LocalOutlierFactor, x: Frame) -> Value:
    return inlier_labels(~(call(detector, "decision_function", x) < 0))


@exports(KernelDensity, "score_samples")
def _log_density(model: KernelDensity, x: Frame) -> Value:
    _require_plain_sum(model)
    rows, _, _, _ = model.tree_.get_arrays()
    x.note_weights(rows)
    x.note_precise_twin(model, _in_one_leaf(model))  # Its tree subtracts bounds from running totals.
    weights = np.ones(len(rows)) if model.tree_.sample_weight is None else np.asarray(model.tree_.sample_weight)
    rows, weights = rows[weights > 0], weights[weights > 0] / weights.sum()

    def log_mean(lengths: Value) -> Value:
        reach = lengths / model.bandwidth_
        if model.kernel in _HEIGHTS:
            inside: Value = lengths < model.bandwidth_
            return np.log(affine(np.where(inside, _HEIGHTS[model.kernel](reach), 0.0), weights))
        decay = _DECAYS[model.kernel](reach)
        least = op.ReduceMin(decay, axes=[1])
        return np.log(affine(np.exp(least - decay), weights)) - least[:, 0]

    metric = distances(rows, model.metric, exactly=model.kernel == "tophat", **model.metric_params or {})
    return metric.then(log_mean)(x) + float(kernel_norm(model.bandwidth_, x.width, model.kernel, return_log=True))


def _require_plain_sum(model: KernelDensity) -> None:
    """Refuse a model whose tree search does not give the plain sum of kernels, since only the search could match it."""
    if model.atol or model.rtol:
        raise UnsupportedError("with atol or rtol, its answer is its tree's approximation. Fit it with both at 0.")
    rows, _, nodes, _ = model.tree_.get_arrays()
    if len(nodes) > 1 and (model.kernel in _HEIGHTS or _loses_its_tails(model, rows)):
        raise UnsupportedError(
            "where the density is 0 or nearly so, its tree answers with rounding residue, which no formula gives. "
            f"Fit it with leaf_size={len(rows)}, which leaves none, or with a wider 'gaussian' or 'exponential' kernel."
        )


def _in_one_leaf(model: KernelDensity) -> KernelDensity:
    """The same density as a plain sum over all fitted rows."""
    rows, weights = model.tree_.get_arrays()[0], model.tree_.sample_weight
    plain = clone(model).set_params(leaf_size=len(rows))
    return plain.fit(rows, sample_weight=None if weights is None else np.asarray(weights))


def _loses_its_tails(model: KernelDensity, rows: Array) -> bool:
    """Whether the tree's answer differs from the plain sum on trial rows: fitted ones, moved by a typical distance."""
    some = rows[:: len(rows) // _TRIAL_ROWS + 1]
    gaps = some - rows[model.tree_.query(some, k=2, return_distance=False)[:, 1]]
    trials = some + np.roll(gaps, 1, axis=0)
    plain = _in_one_leaf(model).score_samples(trials)
    return bool(abs(model.score_samples(trials) - plain).max() > _LARGEST_RESIDUE * abs(plain).max())
