"""The rows that scikit-learn's own methods reject: those with infinity and, for most estimators, with NaN."""

from typing import Any

import numpy as np
import scipy.sparse
from sklearn import ensemble, feature_selection, impute, manifold, multioutput, neighbors, preprocessing
from sklearn.decomposition import NMF, LatentDirichletAllocation, MiniBatchNMF
from sklearn.utils import get_tags

from onnxctx import Frame
from onnxctx.extend import raises, require_all, validation
from onnxctx_adapters.sklearn.base import HAND_ON, output_container
from onnxctx_adapters.sklearn.tree import are_plain_trees

# The estimators of these modules do not check values themselves. The estimators inside them, if any, do.
_UNCHECKED = (
    *HAND_ON,
    "sklearn.compose",
    "sklearn.dummy",
    "sklearn.ensemble._bagging",
    "sklearn.ensemble._iforest",
    "sklearn.feature_extraction._dict_vectorizer",
    "sklearn.feature_extraction._hash",
    "sklearn.linear_model._ransac",
    "sklearn.semi_supervised._self_training",
)
# These round their input to float32 first, which turns a huge number into infinity.
_TREES = ("sklearn.tree", "sklearn.ensemble._forest", "sklearn.ensemble._gb")
_ENCODERS = (preprocessing.OneHotEncoder, preprocessing.OrdinalEncoder, preprocessing.TargetEncoder)
_HISTOGRAM_BOOSTING = (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor)


@validation("sklearn")
def _reject_as_it_does(estimator: Any, method: str, x: Frame) -> None:
    module = next(base.__module__ for base in type(estimator).__mro__ if base.__module__.startswith("sklearn."))
    if method == "inverse_transform":
        return _reject_as_its_inverse_does(estimator, module, x)
    if module in ("sklearn.ensemble._bagging", "sklearn.ensemble._weight_boosting") and are_plain_trees(estimator):
        # Their members are exported together, so none of them checks its own columns.
        seen = np.unique(getattr(estimator, "estimators_features_", np.arange(x.width)))
        _reject_as_it_does(estimator.estimators_[0], method, x.select(seen))
    if isinstance(estimator, _HISTOGRAM_BOOSTING):
        encoded = [] if estimator.is_categorical_ is None else estimator.is_categorical_
        _floats(x.select(encoded)).require_finite(allow_nan=True)
    elif isinstance(estimator, neighbors.RadiusNeighborsClassifier) or vars(estimator).get("handle_missing") == "zeros":
        # With some settings these skip the check and give a meaningless answer. The model rejects such rows.
        values = _floats(x).map(lambda values: np.isinf(values) if _allows_nan(estimator) else ~np.isfinite(values))
        if values.width:
            require_all(values.row_sums() == 0, "a value is missing or infinite", limit=True)
    elif module == "sklearn.ensemble._gb" and method == "apply":  # It leaves the check to its first tree.
        _reject_as_it_does(estimator.estimators_[0, 0], method, x)
    elif module.startswith(_TREES):
        _floats(x).astype(np.float32).require_finite(allow_nan=_allows_nan(estimator) and not x.sparse)
    elif isinstance(estimator, _ENCODERS) and x.is_table:  # They check each column in its own dtype.
        typed = x.select([str(column.table_dtype) != "object" for column in x.columns()])
        _floats(typed).require_finite(allow_nan=True)
    elif _checks_values(estimator, module, x):
        _floats(x).require_finite(allow_nan=_allows_nan(estimator))
        if isinstance(estimator, preprocessing.LabelBinarizer | feature_selection.SelectorMixin):
            x.select(x.kinds == "O").require_present()
    if method == "transform":
        _reject_by_sign(estimator, x)


def _reject_as_its_inverse_does(estimator: Any, module: str, x: Frame) -> None:
    """Which inverses check their input varies by class and by version, so the estimator is asked."""

    def rejects(value: float) -> bool:
        row = np.full((1, x.width), value)
        return raises(estimator.inverse_transform, scipy.sparse.csr_array(row) if x.sparse else row)

    if isinstance(estimator, preprocessing.FunctionTransformer):
        _floats(x if estimator.validate else x.select([])).require_finite()
    elif module.startswith(_UNCHECKED) or isinstance(estimator, impute.SimpleImputer | preprocessing.LabelBinarizer):
        return
    elif rejects(np.inf):
        _floats(x).require_finite(allow_nan=isinstance(estimator, preprocessing.OrdinalEncoder) or not rejects(np.nan))


def _reject_by_sign(estimator: Any, x: Frame) -> None:
    if isinstance(estimator, NMF | MiniBatchNMF | LatentDirichletAllocation):
        # MiniBatchNMF forgets this check, and its updates then never settle on an answer.
        _require_none_negative(x, limit=isinstance(estimator, MiniBatchNMF))
    if isinstance(estimator, NMF) and estimator._beta_loss <= 0:
        require_all(x.dense() != 0, "a value is 0, for which this beta_loss has no answer")
    if isinstance(estimator, preprocessing.QuantileTransformer) and x.sparse and not estimator.ignore_implicit_zeros:
        _require_none_negative(x.fill_missing(0))


def _floats(x: Frame) -> Frame:
    return x if (x.kinds == "f").all() else x.select(x.kinds == "f")


def _require_none_negative(x: Frame, *, limit: bool = False) -> None:
    require_all(x.map(lambda values: np.minimum(values, 0)).row_sums() >= 0, "a value is negative", limit=limit)


def _allows_nan(estimator: Any) -> bool:
    if isinstance(estimator, impute.MissingIndicator):
        return isinstance(estimator.missing_values, float) and bool(np.isnan(estimator.missing_values))
    if isinstance(estimator, neighbors.LocalOutlierFactor):  # It checks the rows itself, whatever its metric.
        return False
    if isinstance(estimator, manifold.Isomap):
        return bool(estimator.metric == "nan_euclidean")
    return bool(get_tags(estimator).input_tags.allow_nan)


def _checks_values(estimator: Any, module: str, x: Frame) -> bool:
    """Whether the estimator checks for infinity at all. In an object array, scikit-learn never does."""
    if isinstance(estimator, feature_selection.SelectorMixin):
        return not _allows_nan(estimator) and not (x.container == "pandas" and output_container(estimator))
    if isinstance(estimator, preprocessing.FunctionTransformer):
        return bool(estimator.validate)
    if isinstance(estimator, (*_ENCODERS, impute.MissingIndicator)):
        return x.dtype.kind != "O"
    if isinstance(estimator, impute.SimpleImputer) and estimator.strategy in ("most_frequent", "constant"):
        return "O" not in (x.dtype.kind, estimator._fit_dtype.kind)
    if isinstance(estimator, preprocessing.LabelEncoder | preprocessing.MultiLabelBinarizer):
        return False
    is_chain = isinstance(estimator, multioutput.ClassifierChain | multioutput.RegressorChain)
    return is_chain or not module.startswith(_UNCHECKED)
