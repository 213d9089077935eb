"""Exporters for the multi-output wrappers and the chains."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier, MultiOutputRegressor, RegressorChain

from onnxctx import Frame, Value, call, exports
from onnxctx.extend import once
from onnxctx_adapters.sklearn.base import as_numbers, check_columns
from onnxctx_adapters.sklearn.delegation import response
from onnxctx_adapters.sklearn.derived import log_probabilities


@exports((MultiOutputClassifier, MultiOutputRegressor), "predict")
def _each_target(model: Any, x: Frame) -> Value:
    return np.column_stack([call(member, "predict", x) for member in model.estimators_])


@exports(MultiOutputClassifier, "predict_proba")
def _each_targets_probabilities(model: MultiOutputClassifier, x: Frame) -> list[Value]:
    answers = [call(member, "predict_proba", x) for member in model.estimators_]
    dtype = np.result_type(*(answer.dtype for answer in answers))
    return [answer.astype(dtype) for answer in answers]


def _links(chain: Any, x: Frame) -> list[tuple[Any, Frame]]:
    """Pair each member with its input, which is the columns and then the answers of the members before it."""

    def inputs() -> list[Frame]:
        check_columns(chain, x)
        given = [as_numbers(x).astype(np.float64)]
        for member in chain.estimators_[:-1]:
            answer = response(member, getattr(chain, "chain_method_", "predict"), given[-1])
            given.append(Frame.concat([given[-1], answer]))
        return given

    return list(zip(chain.estimators_, once(x, (_links, id(chain), x), inputs), strict=True))


def _along_chain(method: str, chain: Any, x: Frame) -> Value:
    answers = [response(member, method, given).astype(np.float64) for member, given in _links(chain, x)]
    return np.column_stack([answers[position] for position in map(int, np.argsort(chain.order_))])


exports(RegressorChain, "predict")(partial(_along_chain, "predict"))
for _method in ("predict", "predict_proba", "decision_function"):
    exports(ClassifierChain, _method)(partial(_along_chain, _method))
exports(ClassifierChain, "predict_log_proba")(log_probabilities)
