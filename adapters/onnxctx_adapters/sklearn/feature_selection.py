"""Exporters for ``sklearn.feature_selection``."""

import numpy as np
from sklearn.feature_selection import RFE, SelectorMixin

from onnxctx import Frame, UnsupportedError, Value, call, exports
from onnxctx.extend.links import among_all_columns
from onnxctx_adapters.sklearn.base import output_container, require_width
from onnxctx_adapters.sklearn.delegation import delegates


@exports(SelectorMixin, "transform")
def _select(selector: SelectorMixin, x: Frame) -> Frame:
    support = selector.get_support()
    x.check_width(len(support))
    if x.container == "pandas" and output_container(selector):
        return x.select(support)
    if x.dtype.kind == "O":
        return x.as_array().select(support)
    return x.select(support).astype(x.dtype)  # Selecting before the cast leaves dropped columns unread.


@exports(SelectorMixin, "inverse_transform")
def _with_zeros(selector: SelectorMixin, x: Frame) -> Value:
    """The columns in their old places, and zeros in place of those that were dropped."""
    support = selector.get_support()
    require_width(x, support.sum())
    if x.dtype.kind == "O" and not support.all():
        raise UnsupportedError(
            "it would put zeros among text, which one ONNX tensor cannot hold. Encode the text first."
        )
    return among_all_columns(x.dense(), np.flatnonzero(support), len(support), 0)


def _for_its_estimator(selector: RFE, x: Frame) -> Frame:
    """The input of RFE's inner estimator. From scikit-learn 1.10 on, a data frame stays a data frame."""
    keeps_tables = x.is_table and hasattr(selector, "_transform_for_estimator")
    return x.select(selector.get_support()) if keeps_tables else call(selector, "transform", x)


delegates(RFE, "estimator_", prepare=_for_its_estimator)
