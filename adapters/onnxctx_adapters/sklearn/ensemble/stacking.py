"""Exporters for ``StackingClassifier`` and ``StackingRegressor``."""

from typing import Any

import numpy as np
from sklearn.ensemble import StackingClassifier, StackingRegressor

from onnxctx import Frame, Value, call, exports
from onnxctx.extend import labels_at
from onnxctx_adapters.sklearn.delegation import named_members


@exports((StackingClassifier, StackingRegressor), "transform")
def _members_answers(stack: Any, x: Frame) -> Frame:
    parts = []
    for (name, member), method in zip(named_members(stack), stack.stack_method_, strict=True):
        answer = call(member, method, x, step=name)
        if isinstance(answer, list):
            parts += [probabilities[:, 1:] for probabilities in answer]
        elif method == "predict_proba" and len(stack.classes_) == 2:
            parts.append(answer[:, 1:])
        else:
            parts.append(answer)
    return Frame.concat([np.column_stack(parts), x]) if stack.passthrough else Frame.of(np.column_stack(parts))


def _final(stack: Any, method: str, x: Frame, **options: Any) -> Value:
    return call(stack.final_estimator_, method, call(stack, "transform", x), step="final_estimator", **options)


@exports(StackingRegressor, "predict")
def _prediction(stack: StackingRegressor, x: Frame, **options: Any) -> Any:
    return _final(stack, "predict", x, **options)


@exports(StackingClassifier, "predict")
def _label(stack: StackingClassifier, x: Frame) -> Value:
    codes = _final(stack, "predict", x).astype(np.int64)
    if isinstance(stack.classes_, list):
        return np.column_stack([labels_at(classes, codes[:, target]) for target, classes in enumerate(stack.classes_)])
    return labels_at(stack.classes_, codes)


@exports(StackingClassifier, "predict_proba")
def _probabilities(stack: StackingClassifier, x: Frame) -> Value:
    answer = _final(stack, "predict_proba", x)
    return np.column_stack([target[:, 0] for target in answer]) if isinstance(answer, list) else answer


@exports(StackingClassifier, "decision_function")
def _scores(stack: StackingClassifier, x: Frame) -> Value:
    return _final(stack, "decision_function", x)
