"""Exporters for ``StackingClassifier`` and ``StackingRegressor``."""

from typing import Any

import numpy as np
from sklearn.ensemble import StackingClassifier, StackingRegressor

from onnxctx import Frame, Value, call, exports
from onnxctx.extend import labels_at
from onnxctx_adapters.sklearn.delegation import delegates, named_members


@exports((StackingClassifier, StackingRegressor), "transform")
def _members_answers(stack: Any, x: Frame) -> Frame:
    parts = []
    for (name, member), method in zip(named_members(stack), stack.stack_method_, strict=True):
        answer = call(member, method, x, step=name)
        if isinstance(answer, list):
            parts += [probabilities[:, 1:] for probabilities in answer]
        else:
            parts.append(answer[:, 1:] if method == "predict_proba" and len(stack.classes_) == 2 else answer)
    return Frame.concat([np.column_stack(parts), x]) if stack.passthrough else Frame.of(np.column_stack(parts))


def _stacked(stack: Any, x: Frame) -> Frame:
    return call(stack, "transform", x)


delegates(StackingRegressor, "final_estimator_", ["predict"], prepare=_stacked, step="final_estimator")
delegates(StackingClassifier, "final_estimator_", ["decision_function"], prepare=_stacked, step="final_estimator")


@exports(StackingClassifier, "predict")
def _label(stack: StackingClassifier, x: Frame) -> Value:
    codes = call(stack.final_estimator_, "predict", _stacked(stack, x), step="final_estimator").astype(np.int64)
    if isinstance(stack.classes_, list):
        return np.column_stack([labels_at(classes, codes[:, target]) for target, classes in enumerate(stack.classes_)])
    return labels_at(stack.classes_, codes)


@exports(StackingClassifier, "predict_proba")
def _probabilities(stack: StackingClassifier, x: Frame) -> Value:
    answer = call(stack.final_estimator_, "predict_proba", _stacked(stack, x), step="final_estimator")
    return np.column_stack([target[:, 0] for target in answer]) if isinstance(answer, list) else answer
