"""Exporters of the methods that many estimators derive, in the same way, from another of their methods."""

from typing import Any

import numpy as np

from onnxctx import Frame, Value, call
from onnxctx.extend import take_label


def likeliest(model: Any, x: Frame) -> Value:
    """The class with the highest probability, for each output."""
    shares = call(model, "predict_proba", x)
    if not isinstance(shares, list):
        return take_label(model.classes_, shares)
    dtype = model.classes_[0].dtype
    return np.stack([take_label(c.astype(dtype), own) for c, own in zip(model.classes_, shares, strict=True)], axis=1)


def log_probabilities(model: Any, x: Frame) -> Value | list[Value]:
    shares = call(model, "predict_proba", x)
    return [np.log(own) for own in shares] if isinstance(shares, list) else np.log(shares)


def scores_less_offset(detector: Any, x: Frame) -> Value:
    """An outlier detector's ``decision_function``."""
    offset: float = detector.offset_
    return call(detector, "score_samples", x) - offset


def decisions_plus_offset(detector: Any, x: Frame) -> Value:
    """A one-class machine's ``score_samples``."""
    offset: float = detector.offset_
    return call(detector, "decision_function", x) + offset
