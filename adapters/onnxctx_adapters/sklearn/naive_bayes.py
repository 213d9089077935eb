"""Exporters for ``sklearn.naive_bayes``."""

from typing import Any

import numpy as np
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MultinomialNB, _BaseNB

from onnxctx import Frame, UnsupportedError, Value, call, exports
from onnxctx.extend import Array, Chunked, require_all, take, take_label
from onnxctx.extend.links import log_shares, logsumexp, softmax
from onnxctx_adapters.sklearn.metrics.pairwise import result_dtype
from onnxctx_adapters.sklearn.metrics.quadratic import diagonal_forms
from onnxctx_adapters.sklearn.preprocessing.scalers import binarize


@exports(_BaseNB, "predict_joint_log_proba")
def _joint(model: Any, x: Frame) -> Value:
    return call(model, "_joint_log_likelihood", x)


def _scores(model: Any, x: Frame) -> Value:
    """The joint log-likelihoods, possibly less a term that is the same for all classes of a row."""
    if type(model)._joint_log_likelihood is not GaussianNB._joint_log_likelihood:
        return _joint(model, x)
    return _gaussian(model, x, relative=True)


@exports(_BaseNB, "predict")
def _label(model: Any, x: Frame) -> Value:
    return take_label(model.classes_, _scores(model, x))


@exports(_BaseNB, "predict_proba")
def _probabilities(model: Any, x: Frame) -> Value:
    return np.exp(_log_probabilities(model, x)) if _has_a_spike(model) else softmax(_scores(model, x), axis=1)


@exports(_BaseNB, "predict_log_proba")
def _log_probabilities(model: Any, x: Frame) -> Value:
    if not _has_a_spike(model):
        return log_shares(_scores(model, x))
    joint = _joint(model, x)
    return joint - logsumexp(joint, axis=1, keepdims=True)


def _has_a_spike(model: Any) -> bool:
    """Whether a class had a constant feature. Its log-likelihoods then reach -1e9, and their rounding matters."""
    return isinstance(model, GaussianNB) and bool((model.var_ <= 2 * model.epsilon_).any())


@exports(GaussianNB, "_joint_log_likelihood")
def _gaussian(model: GaussianNB, x: Frame, relative: bool = False) -> Value:
    variances = model.var_.astype(float)
    if not variances.all():
        raise UnsupportedError("a variance is 0, so every answer is NaN. Fit it with var_smoothing above 0.")
    x.note_weights(model.var_)
    if _has_a_spike(model) or x.dtype == np.float32:  # scikit-learn rounds each log-likelihood first.
        x.note_cancellation()
    # The logarithms of the variances are rounded in their own dtype, as in scikit-learn.
    with np.errstate(divide="ignore"):
        bias = np.log(model.class_prior_).astype(float) - 0.5 * np.log(2 * np.pi * model.var_).sum(axis=1)
    dtype = result_dtype(x, model.theta_, model.class_prior_)
    return diagonal_forms(x, model.theta_, -0.5 / variances, bias, dtype, relative=relative)


def _linear(x: Frame, weights: Array, bias: Any) -> Value:
    if not np.isfinite(weights).all():
        raise UnsupportedError("a feature has a probability of 0 or 1, whose logarithm is infinite. Use alpha above 0.")
    return x.dot(weights.T, bias)


@exports(MultinomialNB, "_joint_log_likelihood")
def _multinomial(model: MultinomialNB, x: Frame) -> Value:
    return _linear(x, model.feature_log_prob_, model.class_log_prior_)


@exports(ComplementNB, "_joint_log_likelihood")
def _complement(model: ComplementNB, x: Frame) -> Value:
    return _linear(x, model.feature_log_prob_, model.class_log_prior_ if len(model.classes_) == 1 else 0.0)


@exports(BernoulliNB, "_joint_log_likelihood")
def _bernoulli(model: BernoulliNB, x: Frame) -> Value:
    x = x if model.binarize is None else binarize(x, model.binarize)
    with np.errstate(divide="ignore"):
        absent = np.log(1 - np.exp(model.feature_log_prob_))
    return _linear(x, model.feature_log_prob_ - absent, model.class_log_prior_ + absent.sum(axis=1))


@exports(CategoricalNB, "_joint_log_likelihood")
def _categorical(model: CategoricalNB, x: Frame) -> Value:
    counts = np.array([table.shape[1] for table in model.feature_log_prob_])
    table = np.hstack(model.feature_log_prob_).T.copy()
    codes = (x.floats() if x.dtype.kind == "O" else x).astype(np.int64).dense()
    known = (codes >= 0) & (codes < counts)
    require_all(known, "a category that CategoricalNB was not fitted on")
    sums = Chunked(lambda rows: take(table, rows, axis=0).sum(axis=1), x.width * len(model.classes_))
    result: Value = sums(np.where(known, codes, 0) + (counts.cumsum() - counts)) + model.class_log_prior_
    return result
