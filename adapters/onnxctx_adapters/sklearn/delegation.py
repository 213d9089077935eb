"""How meta-estimators get answers from the estimators inside them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from onnxctx import Frame, Value, call, exports

SCORES = ("predict_proba", "predict_log_proba", "decision_function")


def delegates(
    cls: type,
    inner: str | Callable[[Any], Any],
    methods: Sequence[str] = ("predict", *SCORES),
    *,
    prepare: Callable[[Any, Frame], Frame] = lambda _, x: x,
    step: str | None = None,
) -> None:
    """Register methods that only call the same method of an inner estimator, on ``prepare(estimator, x)``.

    ``inner`` is the attribute that holds that estimator, or a function that returns it.
    """

    def forward(method: str, outer: Any, x: Frame, /, **options: Any) -> Any:
        x = prepare(outer, x)
        return call(getattr(outer, inner) if isinstance(inner, str) else inner(outer), method, x, step=step, **options)

    for method in methods:
        exports(cls, method)(partial(forward, method))


def first_offered(estimator: Any, *methods: str) -> str:
    """The first of these methods that the estimator has. If it has none, the last, so that ``call`` reports it."""
    return next((method for method in methods if hasattr(estimator, method)), methods[-1])


def response(estimator: Any, method: str, x: Frame, positive: Any = None) -> Value:
    """Call a method as meta-estimators do. With two classes they keep only the score of the positive one."""
    answer = call(estimator, method, x)
    if isinstance(answer, list):
        lasts: list[Value] = [probabilities[:, -1] for probabilities in answer]
        return np.column_stack(lasts)
    if method == "predict" or not is_classifier(estimator) or len(estimator.classes_) > 2:
        return answer
    flipped = positive is not None and positive == estimator.classes_[0]
    if method == "decision_function":
        return -answer if flipped else answer
    return answer[:, 0 if flipped else -1]


def named_members(ensemble: Any) -> list[tuple[str, Any]]:
    """The fitted members of a vote or a stack, under the names that the user gave them."""
    names = [name for name, member in ensemble.estimators if member != "drop"]
    return list(zip(names, ensemble.estimators_, strict=True))
