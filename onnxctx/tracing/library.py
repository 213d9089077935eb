"""Library functions that numpy's protocols do not reach, as they act on stand-ins.

Users' code sees these in place of the originals, through its own copy of its globals. No module is patched.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from onnxctx.array import filled, op, take
from onnxctx.array.shapes import as_dim, as_shape
from onnxctx.array.value import F, apply
from onnxctx.export.frame import Frame
from onnxctx.graph.types import STRING
from onnxctx.tracing.arrays import Array, Count, RowNumbers, as_array, computed
from onnxctx.tracing.containers import SparseMatrix
from onnxctx.tracing.symbolic import Traced, refuse, traced_in, unwrapped

# By the name that users import each from.
REPLACEMENTS: dict[str, Callable[..., Any]] = {}


def replaces(*names: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        REPLACEMENTS.update(dict.fromkeys(names, function))
        return function

    return register


@replaces("numpy.asarray", "numpy.asanyarray", "numpy.ascontiguousarray")
def _asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> Any:
    if type(a) is SparseMatrix:
        refuse("np.asarray on a sparse matrix")
    array = as_array(a) if dtype is None else as_array(a).astype(dtype, copy=False)
    return array.copy() if copy else array


@replaces("numpy.array")
def _array(object: Any, dtype: Any = None, *, copy: Any = True, order: Any = None) -> Any:
    return _asarray(object, dtype, copy=copy)


@replaces("numpy.full")
def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    like, fill = next(traced_in([shape, fill_value])).value, unwrapped(fill_value)
    fill = fill if isinstance(fill_value, Traced) else np.array(fill, dtype=object if isinstance(fill, str) else None)
    return Array(filled(like, unwrapped(as_shape(shape)), fill if dtype is None else fill.astype(dtype)))


for _name, _fill in {"zeros": 0, "ones": 1, "empty": 0}.items():
    REPLACEMENTS[f"numpy.{_name}"] = partial(lambda fill, shape, dtype=float: _full(shape, fill, dtype), _fill)


@replaces("numpy.arange")
def _arange(stop: Any) -> Any:
    if not isinstance(stop, Count) or stop.dtype.kind != "i":
        refuse("np.arange up to anything but the number of rows")
    return RowNumbers(op.Range(0, stop.value, 1).declared([as_dim(stop.value)]))


def _over_a_list(name: str, a: Any, *args: Any, **options: Any) -> Any:
    """numpy does not look inside a list, as in ``np.mean([p, q], axis=0)``."""
    return getattr(np, name)(a if isinstance(a, Traced) else as_array(a), *args, **options)


for _name in ("sum", "prod", "mean", "average", "median", "std", "var", "min", "max", "argmin", "argmax", "any", "all"):
    REPLACEMENTS[f"numpy.{_name}"] = partial(_over_a_list, _name)
for _name in ("exp", "log", "log1p", "log2", "log10", "sqrt", "sin", "cos", "tanh", "fabs", "isnan"):
    REPLACEMENTS[f"math.{_name}"] = partial(lambda ufunc, x: ufunc(x), getattr(np, _name))
REPLACEMENTS["numpy.transpose"] = partial(_over_a_list, "transpose")
REPLACEMENTS["numpy.take"] = partial(computed, "take", take)
for _name in ("scipy.special.softmax", "scipy.special.log_softmax", "scipy.special.logsumexp"):
    REPLACEMENTS[_name] = partial(computed, _name, partial(apply, _name))
REPLACEMENTS["scipy.sparse.issparse"] = lambda x: type(x) is SparseMatrix
REPLACEMENTS["scipy.sparse.hstack"] = lambda blocks, format=None: SparseMatrix(
    Frame.concat([b.frame() for b in blocks], "sparse")
)
for _name in ("csr_matrix", "csr_array"):
    REPLACEMENTS[f"scipy.sparse.{_name}"] = lambda x: SparseMatrix(x.frame().as_array(sparse=True))


@replaces("sklearn.utils.check_array", "sklearn.utils.validation.check_array")
def check_array(array: Any, accept_sparse: Any = False, *, dtype: Any = "numeric", **checks: Any) -> Any:
    """Its checks reject rows, and change none, so only the conversion is left."""
    x = (array if isinstance(array, Traced) else as_array(array)).frame()
    if isinstance(dtype, str) and dtype == "numeric":
        dtype = np.float64 if x.dtype == STRING else None
    elif isinstance(dtype, list | tuple):
        dtype = None if x.dtype in dtype else dtype[0]
    if isinstance(array, Array) and not checks.get("copy") and (dtype is None or x.dtype == dtype):
        return array
    x = x.as_array() if dtype is None or np.dtype(dtype) == STRING else x.astype(dtype)
    return SparseMatrix(x) if x.sparse else Array(x)


@replaces("sklearn.utils.validation.validate_data")
def _validate_data(
    estimator: Any, /, X: Any, *, reset: bool = True, skip_check_array: bool = False, **checks: Any
) -> Any:
    return X if skip_check_array else check_array(X, **checks)


@replaces("sklearn.utils.validation.column_or_1d", "sklearn.utils.column_or_1d")
def _column_or_1d(y: Any, *, warn: bool = False) -> Any:
    return as_array(y).ravel()


# With no rows among its arguments it runs as it is, on the real estimator.
REPLACEMENTS["sklearn.utils.validation.check_is_fitted"] = lambda *args: refuse("check_is_fitted on the rows")


class Stacker:
    """``np.c_``."""

    def __getitem__(self, parts: Any) -> Any:
        parts = parts if isinstance(parts, tuple) else (parts,)
        return np.column_stack(parts) if any(isinstance(part, Traced) for part in parts) else np.c_[parts]
