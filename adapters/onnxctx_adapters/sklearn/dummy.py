"""Exporters for ``sklearn.dummy``."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor

from onnxctx import Frame, UnsupportedError, Value, exports
from onnxctx.extend import filled, size_of


def _repeated(method: str, dummy: Any, x: Frame) -> Any:
    """Ask the estimator about one row, whose values it ignores, and repeat its answer for every input row."""
    if dummy.strategy == "stratified" or (dummy.strategy == "uniform" and method == "predict"):
        raise UnsupportedError(
            f"strategy={dummy.strategy!r} draws its {method} from numpy's random generator, which ONNX does not have. "
            "Use 'prior', 'most_frequent' or 'constant'."
        )
    with np.errstate(divide="ignore"):
        base = DummyClassifier if isinstance(dummy, DummyClassifier) else DummyRegressor
        answer = getattr(base, method)(dummy, np.zeros((1, 1)))

    def repeat(rows: Any) -> Value:
        row = (rows.toarray() if hasattr(rows, "toarray") else rows)[0]
        return filled(x.like, [size_of(x.like), *np.shape(row)], row)

    return list(map(repeat, answer)) if isinstance(answer, list) else repeat(answer)


@exports(DummyRegressor, "predict")
def _constant_target(dummy: DummyRegressor, x: Frame, *, return_std: bool = False) -> Any:
    constant = _repeated("predict", dummy, x)
    return (constant, np.zeros_like(constant, np.float64)) if return_std else constant


for _method in ("predict", "predict_proba", "predict_log_proba"):
    exports(DummyClassifier, _method)(partial(_repeated, _method))
