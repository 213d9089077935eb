"""scikit-learn's checks of an estimator's input."""

from __future__ import annotations

from typing import Any

import numpy as np

from onnxctx.graph.types import STRING
from onnxctx.tracing.arrays.array import TracedArray, to_array
from onnxctx.tracing.arrays.sparse import SparseMatrix
from onnxctx.tracing.engine import paths
from onnxctx.tracing.engine.exceptions import genuine
from onnxctx.tracing.engine.replacements import replaces
from onnxctx.tracing.engine.symbolic import Traced, refuse


@replaces("sklearn.utils.check_array")
def check_array(
    array: Any,
    accept_sparse: Any = False,
    *,
    dtype: Any = "numeric",
    copy: bool = False,
    ensure_all_finite: Any = True,
    ensure_non_negative: bool = False,
    ensure_2d: bool = True,
    **checks: Any,
) -> Any:
    """Its other checks are about the shape, which the sample has passed."""
    x = (array if isinstance(array, SparseMatrix) else to_array(array)).frame()
    if (ensure_2d and x.flat) or (x.sparse and not accept_sparse):
        raise genuine(ValueError("Expected a dense 2D array"))
    if isinstance(dtype, str) and dtype == "numeric":
        dtype = np.float64 if x.dtype == STRING else None
    elif isinstance(dtype, list | tuple):
        dtype = None if x.dtype in dtype else dtype[0]
    same = dtype is None or np.dtype(dtype) in (STRING, x.dtype)
    x = x.as_array() if same else x.astype(dtype)
    finite = checks.get("force_all_finite", ensure_all_finite)
    if finite and x.dtype.kind == "f":
        with paths.checks_on_this_path(x.ctx):
            x.require_finite(allow_nan=finite == "allow-nan")
    elif finite is True and x.dtype == STRING:
        paths.raise_where(x.is_missing(np.nan).dense(), ValueError("Input contains NaN"))
    if ensure_non_negative:
        paths.raise_where(x.dense() < 0, ValueError("Negative values in data"))
    if x.sparse:
        return SparseMatrix(x)
    return to_array(array) if same and not copy else TracedArray(x)


@replaces("sklearn.utils.validation.validate_data")
def _validate_data(
    estimator: Any,
    /,
    X: Any,
    y: Any = "no_validation",
    reset: bool = True,
    skip_check_array: bool = False,
    **checks: Any,
) -> Any:
    if isinstance(y, Traced) or y not in ("no_validation", None):
        refuse("validate_data with a target")
    return X if skip_check_array else check_array(X, **checks)


@replaces("numpy.testing.assert_allclose")
def _assert_close(
    actual: Any, desired: Any, rtol: float = 1e-7, atol: float = 0, equal_nan: bool = True, err_msg: str = ""
) -> None:
    close = np.isclose(to_array(actual), to_array(desired), rtol, atol, equal_nan)
    paths.raise_where(~close.value, AssertionError(err_msg or "two arrays are not equal to the tolerance"))


@replaces("sklearn.utils.column_or_1d")
def _column_or_1d(y: Any, *, warn: bool = False) -> Any:
    return to_array(y).ravel()


@replaces("sklearn.utils.validation._num_samples")
def _num_samples(x: Any) -> Any:
    return x._length()


@replaces("sklearn.utils.validation.check_is_fitted")
def _check_is_fitted(estimator: Any, attributes: Any = None) -> None:
    refuse("check_is_fitted on the rows")
