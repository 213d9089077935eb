"""Exporters for ``sklearn.neural_network``."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.neural_network import BernoulliRBM, MLPClassifier, MLPRegressor

from onnxctx import Frame, Value, call, exports, op, refuses
from onnxctx.extend import Chunked, affine, take_label
from onnxctx.extend.links import both_classes, expit, softmax, softmax_for_log, vector_if_single

# Larger networks are quicker on chunks of rows that stay in the processor's cache.
_FEW_UNITS, _CHUNK_ROWS = 128, 1024
_ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "identity": lambda x: x,
    "relu": op.Relu,
    "tanh": np.tanh,
    "logistic": expit,
    "exp": np.exp,
    "softmax": lambda x: softmax(x, axis=1),
}


def _last_layer(network: Any, x: Frame, sign: int = 1) -> Value:
    x.note_weights(*network.coefs_)
    *hidden, (weights, bias) = zip(network.coefs_, network.intercepts_, strict=True)
    first, *later = *hidden, (sign * weights, sign * bias)

    def onwards(signal: Value) -> Value:
        for layer in later:
            signal = affine(_ACTIVATIONS[network.activation](signal), *layer)
        return signal

    units = sum(map(len, network.intercepts_))
    if x.sparse or units <= _FEW_UNITS:
        return onwards(x.dot(*first))
    return Chunked(lambda rows: onwards(affine(rows, *first)), units, _CHUNK_ROWS)(x)


@exports((MLPClassifier, MLPRegressor), "_forward_pass_fast")
def _forward(network: Any, x: Frame) -> Value:
    if network.out_activation_ == "logistic":  # The logistic function negates its input, so negate the weights.
        return expit(-_last_layer(network, x, -1))
    return _ACTIVATIONS[network.out_activation_](_last_layer(network, x))


@exports(MLPRegressor, "predict")
def _value(network: MLPRegressor, x: Frame) -> Value:
    return vector_if_single(call(network, "_forward_pass_fast", x))


@exports(MLPClassifier, "predict_proba")
def _probabilities(network: MLPClassifier, x: Frame) -> Value:
    outputs = call(network, "_forward_pass_fast", x)
    return both_classes(outputs[:, 0]) if outputs.width == 1 else outputs


@exports(MLPClassifier, "predict_log_proba")
def _log_probabilities(network: MLPClassifier, x: Frame) -> Value:
    if network.out_activation_ != "softmax":
        return np.log(call(network, "predict_proba", x))
    return np.log(softmax_for_log(_last_layer(network, x)))


@exports(MLPClassifier, "predict")
def _label(network: MLPClassifier, x: Frame) -> Value:
    outputs, kind = call(network, "_forward_pass_fast", x), network._label_binarizer.y_type_
    if kind == "multiclass":
        return take_label(network.classes_, outputs)
    if kind == "binary":  # The second of [1 - p, p] is the larger exactly if p > 0.5.
        return take_label(network.classes_[[0, -1]], both_classes(outputs[:, 0]))
    return (outputs > 0.5).astype(np.int64)


@exports(BernoulliRBM, "transform")
def _hidden_means(machine: BernoulliRBM, x: Frame) -> Value:
    return expit(x.floats().project(machine.components_.T, machine.intercept_hidden_).dense())


refuses(
    BernoulliRBM,
    "score_samples",
    because="its pseudo-likelihood flips a column of each row, drawn from numpy's random generator. Export transform.",
)
