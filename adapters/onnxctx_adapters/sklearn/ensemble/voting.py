"""Exporters for ``VotingClassifier`` and ``VotingRegressor``."""

from typing import Any

import numpy as np
from sklearn.ensemble import VotingClassifier, VotingRegressor

from onnxctx import Frame, UnsupportedError, Value, call, exports
from onnxctx.extend import add_up, take_label
from onnxctx_adapters.sklearn.delegation import named_members


def _answers(vote: Any, method: str, x: Frame) -> list[Value]:
    return [call(member, method, x, step=name) for name, member in named_members(vote)]


def _weighted_sum(vote: Any, answers: list[Value]) -> Value:
    """Add the members' answers in their order, since rounding decides a tied vote."""
    if vote.weights is not None:
        answers = [answer * weight for answer, weight in zip(answers, np.asarray(vote._weights_not_none), strict=True)]
    return add_up(answers)


def _average(vote: Any, answers: list[Value]) -> Value:
    dtype = np.result_type(*(answer.dtype for answer in answers))
    total = _weighted_sum(vote, [answer.astype(dtype) for answer in answers])
    return total / (len(answers) if vote.weights is None else np.sum(vote._weights_not_none))


@exports(VotingClassifier, "predict")
def _winner(vote: VotingClassifier, x: Frame) -> Value:
    if vote.voting == "soft":
        return take_label(vote.classes_, call(vote, "predict_proba", x))
    ballots = [label[:, None] == np.arange(len(vote.classes_)) for label in _answers(vote, "predict", x)]
    return take_label(vote.classes_, _weighted_sum(vote, [ballot.astype(float) for ballot in ballots]))


@exports(VotingClassifier, "predict_proba")
def _mean_probabilities(vote: VotingClassifier, x: Frame) -> Value:
    return _average(vote, _answers(vote, "predict_proba", x))


@exports(VotingRegressor, "predict")
def _mean_prediction(vote: VotingRegressor, x: Frame) -> Value:
    return _average(vote, _answers(vote, "predict", x))


@exports((VotingClassifier, VotingRegressor), "transform")
def _each_answer(vote: Any, x: Frame) -> Value:
    soft = getattr(vote, "voting", None) == "soft"
    if soft and not vote.flatten_transform:
        raise UnsupportedError(
            "with flatten_transform=False its result has a matrix for each member, not a row for each input row. "
            "Set flatten_transform=True, which needs no new fit."
        )
    return np.column_stack(_answers(vote, "predict_proba" if soft else "predict", x))
