"""pandas' own functions and constructors, as they act on stand-ins."""

from __future__ import annotations

import itertools
import sys
from functools import partial
from typing import Any

import numpy as np

from onnxctx.export.frame import Frame
from onnxctx.tracing.arrays import as_array
from onnxctx.tracing.library import REPLACEMENTS, replaces
from onnxctx.tracing.symbolic import Traced, refuse, traced_in
from onnxctx.tracing.tables import DataFrame, RowIndex, Series, Table, as_column, joined, new_table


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


@replaces("pandas.Categorical")
class _Categorical(Traced):
    title = "pandas Categorical"
    ndim = 1

    def __init__(self, values: Any, categories: Any = None, ordered: bool = False) -> None:
        self._series: Series = new_table(values).astype(sys.modules["pandas"].CategoricalDtype(categories, ordered))

    def imitates(self) -> type:
        return sys.modules["pandas"].Categorical  # type: ignore[no-any-return]

    def frame(self) -> Frame:
        return self._series.frame()

    @property
    def codes(self) -> Any:
        return as_array(self._series.cat.codes)


@replaces("pandas.get_dummies")
class _Dummies(Traced):
    """Its columns depend on the batch, until ``reindex`` names them."""

    title = "result of get_dummies (fix its columns with reindex)"

    def __init__(self, data: Any, *, prefix_sep: str = "_", columns: Any = None, dtype: Any = bool) -> None:
        if not isinstance(data, DataFrame):
            refuse("get_dummies on anything but a DataFrame")
        kinds = {label: column.dtype.kind for label, column in data._columns.items()}
        self._encoded = [label for label, kind in kinds.items() if kind == "O"] if columns is None else list(columns)
        if not all(data[label]._only.text for label in self._encoded):
            refuse("get_dummies on numbers, whose spelling depends on the batch,")
        self._data, self._separator, self._dtype = data.copy(), prefix_sep, dtype

    def imitates(self) -> type:
        return sys.modules["pandas"].DataFrame  # type: ignore[no-any-return]

    def frame(self) -> Frame:
        refuse(f"a {self.title}")

    def reindex(self, *, columns: Any, fill_value: Any = np.nan) -> Any:
        if fill_value != 0:
            refuse("get_dummies with a fill_value other than 0, which depends on the batch,")
        result = self._data.drop(columns=self._encoded)
        for label, name in itertools.product(self._encoded, columns):
            prefix = f"{label}{self._separator}"
            if isinstance(name, str) and name.startswith(prefix) and name not in self._data:
                hits = self._data[label] == name.removeprefix(prefix)
                result[name] = (hits | result[name].astype(bool) if name in result else hits).astype(self._dtype)
        return result.reindex(columns=columns, fill_value=0)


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
