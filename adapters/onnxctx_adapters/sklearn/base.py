"""What scikit-learn does around every method: it checks the fit and the columns, and applies ``set_output``."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.utils._set_output import _auto_wrap_is_configured, _get_output_config
from sklearn.utils.validation import check_is_fitted

from onnxctx import Frame, InputError, convention
from onnxctx.extend import quietly, sample_at
from onnxctx_adapters.fitting import NOT_FITTED

# These pass the columns on without reading them, so the estimators inside them check the columns instead.
HAND_ON = (
    "sklearn.calibration",
    "sklearn.ensemble._stacking",
    "sklearn.ensemble._voting",
    "sklearn.frozen",
    "sklearn.model_selection",
    "sklearn.multiclass",
    "sklearn.multioutput",
    "sklearn.pipeline",
)
_CHECK_THEIR_OWN = ("sklearn.compose", "sklearn.preprocessing._function_transformer", "lightgbm", "xgboost")


@convention(BaseEstimator)
def _around(estimator: BaseEstimator, method: str, x: Frame, proceed: Callable[[Frame], Any]) -> Any:
    # Users' own classes need not follow the conventions, so we check only estimators that a library fitted.
    fitter = getattr(getattr(type(estimator), "fit", None), "__module__", "")
    if fitter.startswith(("sklearn.", "lightgbm.", "xgboost.")) and fitter != "sklearn.pipeline":
        require_fitted(estimator)
        # The class tells whose method it is, since a wrapper takes on the module of the function that it wraps.
        owner = next((base.__module__ for base in type(estimator).__mro__ if method in vars(base)), "")
        own = owner.startswith("sklearn.") and method != "inverse_transform"
        if own and not fitter.startswith(HAND_ON + _CHECK_THEIR_OWN):
            check_columns(estimator, x)
            x = _in_its_precision(estimator, x) if method == "transform" else x
    result = proceed(x)
    container = output_container(estimator) if method == "transform" else None
    return _wrapped(estimator, result, container) if container else result


def _in_its_precision(transformer: Any, x: Frame) -> Frame:
    """Most transformers do not recognise polars' Float32, and read it as float64. The real result shows which do."""
    rows = sample_at(transformer, "transform", x, most=1) if x.container == "polars" and x.dtype == np.float32 else None
    if rows is None or x.flat:
        return x
    with quietly():
        result = transformer.transform(rows)
    dtype = result.dtype if hasattr(result, "dtype") else np.asarray(result).dtype
    return x.astype(np.float64).as_table("polars", x.names or ()) if dtype == np.float64 else x


def require_fitted(estimator: Any) -> None:
    # These work without being fitted themselves, if the model inside them is.
    if isinstance(estimator, FixedThresholdClassifier) or (isinstance(estimator, SelectFromModel) and estimator.prefit):
        estimator = getattr(estimator, "estimator_", estimator.estimator)
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        raise InputError(NOT_FITTED) from None


def check_columns(estimator: Any, x: Frame) -> None:
    """Require the column names from fitting, in their order. Without names, require the same number of columns."""
    fitted, count = getattr(estimator, "feature_names_in_", None), getattr(estimator, "n_features_in_", None)
    if fitted is not None and has_names(x) and list(fitted) != list(x.names or ()):
        x.positions(list(fitted))
        extra = [name for name in x.names or () if name not in set(fitted)]
        problem = f"the columns {extra} were not there at fitting" if extra else "the columns are in another order"
        raise InputError(f"{problem}. Pass X[estimator.feature_names_in_] as the sample.")
    if count is not None and x.container != "records":
        x.check_width(count)


def require_width(x: Frame, count: int) -> None:
    """Refuse an input of ``inverse_transform`` that is not as wide as the result of ``transform``."""
    if x.width != count:
        raise InputError(f"its inverse_transform takes {count} columns, and is given {x.width}.")


def as_numbers(x: Frame) -> Frame:
    """Convert as scikit-learn's default validation does: numbers keep their dtype, and objects become floats."""
    return x.floats() if x.dtype.kind == "O" else x.astype(x.dtype)


def has_names(x: Frame) -> bool:
    """Whether the input has feature names. To scikit-learn, only strings are names."""
    return x.names is not None and not x.flat and all(isinstance(name, str) for name in x.names)


def output_container(transformer: Any) -> Any:
    """``"pandas"`` or ``"polars"`` where ``set_output`` asks for a data frame, else None."""
    container = _get_output_config("transform", transformer)["dense"]
    return container if container != "default" and _auto_wrap_is_configured(transformer) else None


def _wrapped(transformer: Any, result: Frame, container: Any) -> Frame:
    try:
        names = list(transformer.get_feature_names_out())
    except Exception:  # scikit-learn too falls back on the names that the result has
        names = list(result.names or range(result.width))
    return result.as_table(container, names)
