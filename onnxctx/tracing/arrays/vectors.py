"""One row of an array, as a loop over the array or ``np.apply_along_axis`` hands it out."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

from onnxctx.array import Value
from onnxctx.array.value import apply
from onnxctx.export.inputs import BATCH
from onnxctx.graph.types import STRING
from onnxctx.tracing.arrays.array import TracedArray, to_array
from onnxctx.tracing.arrays.protocols import ARRAY_FUNCTIONS
from onnxctx.tracing.engine import paths
from onnxctx.tracing.engine.calling import callee
from onnxctx.tracing.engine.replacements import always, replaces, replaces_method
from onnxctx.tracing.engine.symbolic import Traced, holds_traced, provides, refuse, traced_in
from onnxctx.tracing.values.columns import OBJECT, Column, in_every_row
from onnxctx.tracing.values.lists import RowList
from onnxctx.tracing.values.numbers import ELEMENTWISE, Number, as_numpy
from onnxctx.tracing.values.scalars import Scalar, element, for_each_row

REDUCTIONS = {"sum", "prod", "mean", "median", "std", "var", "min", "max", "argmin", "argmax", "any", "all", "ptp"}
REDUCTIONS |= {"nansum", "nanmean", "nanmedian", "nanstd", "nanvar", "nanmin", "nanmax", "count_nonzero", "average"}
REDUCTIONS |= {"percentile", "quantile"}
_ALONG_THE_ROW = {*REDUCTIONS, "linalg.norm", "amin", "amax", "sort", "argsort", "cumsum", "diff"}


def holds_scalars(item: Any) -> bool:
    return any(isinstance(found, Scalar | RowVector) for found in traced_in(item))


class RowVector(Traced):
    """The numbers of one row. It cannot be changed."""

    noun = "single row of an array"
    real_class = "numpy:ndarray"
    ndim = 1

    def __init__(self, matrix: Value) -> None:
        self.matrix = matrix

    @staticmethod
    def of(items: Any) -> Any:
        """What ``np.array`` makes of a list of one row's numbers."""
        if isinstance(items, RowVector):
            return items
        if not isinstance(items, list | tuple) or not all(
            isinstance(v, Number | int | float | np.number) for v in items
        ):
            refuse("an array that is made of anything but a list of one row's numbers")
        like = next(item.matrix for item in items if isinstance(item, Number))
        return RowVector(np.concatenate([in_every_row(like, getattr(v, "matrix", v)) for v in items], axis=1))

    @property
    def shape(self) -> tuple[int]:
        return (self.matrix.width,)

    @property
    def size(self) -> int:
        return self.shape[0]

    def __len__(self) -> int:
        return self.size

    def _fields(self) -> dict[Hashable, Any]:
        return dict(enumerate(self))

    def __iter__(self) -> Iterator[Any]:
        return iter([self[position] for position in range(self.size)])

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, Traced | tuple):
            refuse("indexing one row by anything but fixed positions")
        return _of_one_row(self.matrix[:, key])

    def astype(self, dtype: Any, copy: bool = True) -> RowVector:
        return RowVector(self.matrix.astype(dtype))

    def copy(self, order: str = "C") -> RowVector:
        return self

    def tolist(self) -> list[Any]:
        return [item.item() for item in self]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc is np.matmul:
            return np.dot(*inputs)
        if method != "__call__" or options or any(np.ndim(v) > 1 for v in inputs if not isinstance(v, Traced)):
            refuse(f"this use of {ufunc.__name__} on one row")
        return _of_one_row(ufunc(*map(_matrix, inputs)))

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
        values = [_matrix(item) for item in args]
        if name == "dot" and all(isinstance(value, Value) for value in values):
            return _of_one_row((values[0] * values[1]).sum(axis=1))
        if name == "dot":
            return _of_one_row(
                values[0] @ values[1] if isinstance(values[0], Value) else values[1] @ np.transpose(values[0])
            )
        if name == "bincount":
            return _Counts(*values, **options)
        if name in ELEMENTWISE:
            return _of_one_row(apply(name, *values, **options))
        if name not in _ALONG_THE_ROW or "axis" in options or len(args) > 1 + name.endswith("tile"):
            refuse(f"this use of numpy's {name} on one row")
        result = apply(name, *values, axis=1, **options)
        return _of_one_row(result if result.shape[0] == BATCH else result.T)


for _name in vars(TracedArray).keys() & {*REDUCTIONS, "dot", "clip", "round"}:  # those that are methods too
    setattr(RowVector, _name, getattr(TracedArray, _name))


class _Counts(Traced):
    """``np.bincount`` of one row. Its length varies by row, so only the commonest value can be asked for."""

    noun = "result of np.bincount"
    real_class = "numpy:ndarray"
    ndim = 1

    def __init__(self, votes: Value, weights: Any = None, minlength: int = 0) -> None:
        self._weights = np.ones(votes.width) if weights is None else weights
        if votes.dtype.kind not in "iub" or holds_traced(weights) or min(self._weights) < 0 or not any(self._weights):
            refuse("np.bincount of anything but integers, with fixed weights that are not negative,")
        self._votes = votes.astype(np.int64)
        paths.raise_where(self._votes.min(axis=1, keepdims=True) < 0, ValueError("np.bincount of a negative number"))

    def argmax(self) -> Any:
        votes = self._votes
        totals = sum(np.where(votes == votes[:, [k]], float(weight), 0.0) for k, weight in enumerate(self._weights))
        best = np.where(totals == np.max(totals, axis=1, keepdims=True), votes, votes.max(axis=1, keepdims=True))
        return _of_one_row(best.min(axis=1))

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function is np.argmax and len(args) == 1 and not options:
            return self.argmax()
        return super().__array_function__(function, types, args, options)


def _matrix(item: Any) -> Any:
    if isinstance(item, Traced) and not isinstance(item, Number | RowVector):
        refuse(f"pairing one row with a {item.noun}")
    return item.matrix if isinstance(item, Number | RowVector) else item


def _of_one_row(values: Value) -> Any:
    return RowVector(values) if values.ndim == 2 else Number(Column.of(values), of_numpy=True)


@provides(TracedArray, "_loop")
def _rows_of_array(array: TracedArray) -> tuple[Value, Callable[[], Any]] | None:
    if isinstance(array.shape[0], int):
        return None
    x = array.frame()
    if x.flat:
        column = array.as_column()
        return x.like, lambda: as_numpy(element(column), OBJECT if array.real_dtype is OBJECT else column.dtype)
    if x.dtype != STRING:
        matrix = array.value
        return x.like, lambda: RowVector(matrix)
    return x.like, lambda: tuple(
        element(Column(part, OBJECT if part.dtype == STRING else part.dtype)) for part in x.columns()
    )


@provides(TracedArray, "tolist")
def _to_list(array: TracedArray) -> RowList:
    if array.ndim == 1:
        return RowList(array.as_column())
    return RowList({i: array[:, i].as_column() for i in range(array.shape[1])}, list)


@provides(RowList, "_array")
def _list_as_array(rows: RowList) -> TracedArray:
    if rows.holds is dict:
        refuse("an array of dicts")
    return TracedArray.of(rows.column) if rows.holds is None else TracedArray(rows.frame())


@replaces("numpy.apply_along_axis")
@always
def _apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    array = to_array(arr)
    if not isinstance(array, Traced):  # the function may still read the rows
        lanes = np.moveaxis(np.asarray(array), axis, -1)
        if lanes.ndim == 2 and len(lanes):
            results = [callee(func1d)(lane, *args, **kwargs) for lane in lanes]
            if holds_traced(results):
                return np.stack([to_array(result) for result in results], axis=-1 if axis in (0, -2) else 0)
        return np.apply_along_axis(callee(func1d), axis, array, *args, **kwargs)
    if array.ndim != 2:
        refuse("np.apply_along_axis on anything but a matrix")
    if axis in (0, -2):
        return np.stack([callee(func1d)(array[:, i], *args, **kwargs) for i in range(array.shape[1])], axis=-1)
    like, row = array._loop()
    tree = for_each_row(like, lambda: callee(func1d)(row(), *args, **kwargs))
    return _typed_by_first_row(RowList.of(tree, lambda node: node.result), "np.apply_along_axis")


def _typed_by_first_row(rows: RowList, name: str) -> TracedArray:
    if any(column.widens is not None or column.kind != "number" for column in rows.columns.values()):
        refuse(
            f"{name} with results of several types, of which the first row's decides,", "Return floats on every path."
        )
    return _list_as_array(rows)


@replaces_method("numpy.vectorize", "__call__")
def _vectorized(function: Any, *args: Any) -> Any:
    arrays = [to_array(item) for item in args]
    shapes = {item.shape[1:] for item in arrays if isinstance(item, Traced)}
    if (
        function.signature
        or function.excluded
        or len(shapes) > 1
        or any(np.ndim(v) for v in args if not isinstance(v, Traced))
    ):
        refuse("this use of np.vectorize")
    if shape := shapes.pop():
        return np.stack(
            [
                _vectorized(function, *(v[:, i] if isinstance(v, Traced) else v for v in arrays))
                for i in range(shape[0])
            ],
            1,
        )
    columns = [item.as_column() if isinstance(item, Traced) else item for item in arrays]
    like = next(column.x.like for column in columns if isinstance(column, Column))
    tree = for_each_row(
        like, lambda: callee(function.pyfunc)(*(element(v) if isinstance(v, Column) else v for v in columns))
    )
    rows = RowList.of(tree, lambda node: node.result)
    if function.otypes:
        return _list_as_array(rows).astype(function.otypes[0])
    return _list_as_array(rows) if rows.column.kind == "text" else _typed_by_first_row(rows, "np.vectorize")


ARRAY_FUNCTIONS["apply_along_axis"] = _apply_along_axis
