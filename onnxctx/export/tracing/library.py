"""Library functions that numpy's protocols do not reach, as they act on stand-ins.

Users' code sees these in place of the originals, through its own copy of its globals. No module is patched.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from onnxctx.array import filled, op, take
from onnxctx.array.shapes import as_shape
from onnxctx.array.value import F, apply
from onnxctx.export.frame import Frame
from onnxctx.export.tracing.arrays import Array, Count, RowNumbers, as_array, computed
from onnxctx.export.tracing.containers import SparseMatrix
from onnxctx.export.tracing.symbolic import Traced, refuse, traced_in, unwrapped
from onnxctx.export.tracing.tables import DataFrame, RowIndex, Series, Table, as_column, joined, new_table
from onnxctx.graph.types import STRING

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
    size, origin = stop.value, stop.value.origin
    return RowNumbers(op.Range(0, size, 1).declared([origin[1].shape[origin[2]] if origin else None]))


def _over_a_list(name: str, a: Any, *args: Any, **options: Any) -> Any:
    """numpy does not look inside a list, as in ``np.mean([p, q], axis=0)``."""
    return getattr(np, name)(a if isinstance(a, Traced) else as_array(a), *args, **options)


for _name in ("sum", "prod", "mean", "average", "median", "std", "var", "min", "max", "argmin", "argmax", "any", "all"):
    REPLACEMENTS[f"numpy.{_name}"] = partial(_over_a_list, _name)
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


def _own_index(index: Any) -> None:
    if index is not None and not isinstance(index, RowIndex):
        refuse("an index other than the rows' own")


@replaces("pandas.DataFrame")
def _data_frame(data: Any = None, index: Any = None, columns: Any = None, dtype: Any = None, copy: Any = None) -> Any:
    _own_index(index)
    if data is None or isinstance(data, dict):
        like = next(item.like if isinstance(item, RowIndex) else item.frame().like for item in traced_in([index, data]))
        table = DataFrame({label: as_column(item, like) for label, item in (data or {}).items()}, like)
        table = table if columns is None else table.reindex(columns=columns)
    else:
        table = new_table(data if isinstance(data, Traced) else as_array(data), columns)
        table = table.to_frame() if isinstance(table, Series) else table
    return table if dtype is None else table.astype(dtype)


@replaces("pandas.Series")
def _series(data: Any, index: Any = None, dtype: Any = None, name: Any = None) -> Any:
    _own_index(index)
    like = data.frame().like if isinstance(data, Traced) and data.ndim else index.like
    series = Series({getattr(data, "name", None) if name is None else name: as_column(data, like)}, like)
    return series if dtype is None else series.astype(dtype)


@replaces("pandas.concat")
def _concat(objs: Any, *, axis: Any = 0, sort: bool = False) -> Any:
    return joined(list(objs)) if axis in (1, "columns") else refuse("concat along the rows")


@replaces("pandas.cut")
def _cut(
    x: Any, bins: Any, right: bool = True, labels: Any = None, *, include_lowest: bool = False, **naming: Any
) -> Any:
    if isinstance(bins, Traced) or np.ndim(bins) != 1 or naming.get("retbins"):
        refuse("cut with edges that depend on the rows")
    # pandas itself checks the edges and names the bins.
    named, edges = sys.modules["pandas"].cut([], bins, right, labels, True, include_lowest=include_lowest, **naming)
    labels = named.categories if labels is None else labels
    result = new_table(x)._each(lambda column: column.cut(edges, labels, right, include_lowest))
    return result if isinstance(x, Table) or labels is not False else as_array(result)


@replaces("pandas.isna", "pandas.isnull")
def _isna(obj: Any) -> Any:
    return obj.isna() if isinstance(obj, Table) else as_array(new_table(obj).isna())


REPLACEMENTS["pandas.notna"] = REPLACEMENTS["pandas.notnull"] = lambda obj: ~_isna(obj)


@replaces("pandas.to_datetime")
def _to_datetime(arg: Any, errors: str = "raise") -> Any:
    if not isinstance(arg, Series):
        refuse("parsing dates")
    arg._only.require_datetimes("pd.to_datetime")
    return arg


@replaces("pandas.to_numeric")
def _to_numeric(arg: Any, errors: str = "raise") -> Any:
    return arg if arg.dtype.kind in "fiub" else refuse("parsing numbers")


for _name in ("numeric", "float", "integer", "bool", "object", "string", "datetime64_any"):
    _test = f"is_{_name}_dtype"
    REPLACEMENTS[f"pandas.api.types.{_test}"] = partial(
        lambda test, x: getattr(sys.modules["pandas"].api.types, test)(x.dtype), _test
    )


class Stacker:
    """``np.c_``."""

    def __getitem__(self, parts: Any) -> Any:
        parts = parts if isinstance(parts, tuple) else (parts,)
        return np.column_stack(parts) if any(isinstance(part, Traced) for part in parts) else np.c_[parts]
