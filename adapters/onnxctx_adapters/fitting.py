"""Refuses an estimator that has not been fitted."""

from typing import Any

from onnxctx import InputError

NOT_FITTED = "it is not fitted. Call fit before exporting."


def check_fitted(is_fitted: bool) -> None:
    if not is_fitted:
        raise InputError(NOT_FITTED)


def fitted(estimator: Any, attribute: str) -> Any:
    """An attribute that ``fit`` sets."""
    check_fitted(hasattr(estimator, attribute))
    return getattr(estimator, attribute)
