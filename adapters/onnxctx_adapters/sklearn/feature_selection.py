"""Exporters for ``sklearn.feature_selection``."""

from sklearn.feature_selection import RFE, SelectorMixin

from onnxctx import Frame, InputError, call, exports
from onnxctx_adapters.sklearn.base import output_container
from onnxctx_adapters.sklearn.delegation import delegates


@exports(SelectorMixin, "transform")
def _select(selector: SelectorMixin, x: Frame) -> Frame:
    support = selector.get_support()
    if len(support) != x.width:
        raise InputError(f"it chooses among {len(support)} columns, and is given {x.width}.")
    if x.container == "pandas" and output_container(selector):
        return x.select(support)
    if x.dtype.kind == "O":
        return x.as_array().select(support)
    return x.select(support).astype(x.dtype)  # selecting first spares the model the inputs that it drops


def _for_its_estimator(selector: RFE, x: Frame) -> Frame:
    """From scikit-learn 1.10 it hands a data frame on as one."""
    keeps_tables = x.is_table and hasattr(selector, "_transform_for_estimator")
    chosen: Frame = x.select(selector.get_support()) if keeps_tables else call(selector, "transform", x)
    return chosen


delegates(RFE, lambda selector: selector.estimator_, prepare=_for_its_estimator)
