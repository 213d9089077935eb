"""How numpy's ufuncs and functions reach a traced array, and which of them relate its rows to each other."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from onnxctx.array import Value
from onnxctx.array.value import UFUNCS, apply
from onnxctx.export.frame import Frame
from onnxctx.export.inputs import BATCH
from onnxctx.export.state import Export
from onnxctx.graph.types import STRING
from onnxctx.tracing.arrays.array import Selection, TracedArray, store_in, to_array, wrapped
from onnxctx.tracing.engine import paths
from onnxctx.tracing.engine.symbolic import (
    Traced,
    provides,
    refuse,
    traced_in,
    unwrapped,
    varies,
)
from onnxctx.tracing.values import objects
from onnxctx.tracing.values.columns import OBJECT, Column, any_of, elementwise
from onnxctx.tracing.values.counts import BatchNumber

# These keep their operand's shape, so only the axis shows that rows meet. Each has the axis that it defaults to.
_ALONG_AN_AXIS = {"cumsum": None, "cumprod": None, "sort": -1, "argsort": -1}
_ALONG_AN_AXIS |= {"scipy.special.softmax": None, "scipy.special.log_softmax": None}
# These give integers for integers.
_KEEPING_INTEGERS = {
    *("where", "select", "clip", "add", "subtract", "multiply", "negative", "absolute", "minimum", "maximum"),
    *("floor_divide", "remainder", "power", "square", "sign", "nan_to_num", "round", "sum", "max", "min"),
    *("concatenate", "stack", "hstack", "column_stack", "sort", "index", "take", "cumsum", "diff"),
}


def computed(name: str, function: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """``function`` on the arguments' Values, noting whether a row's answer now depends on other rows."""
    given = [to_array(item) for item in traced_in([args, options])]
    operands = [item.value for item in given]
    result = function(*unwrapped(args), **unwrapped(options))
    if not isinstance(result, Value):
        return wrapped(result)
    export = Export.of(result.ctx)
    elementwise = name in ("where", "clip", "select") or name in UFUNCS.keys() - {"matmul"}
    if elementwise and any(map(varies, operands)) and not varies(result):
        refuse("pairing the rows with a fixed number of values, which would fix the batch size,")
    if name in _ALONG_AN_AXIS:
        axis = options.get("axis", args[1] if len(args) > 1 else _ALONG_AN_AXIS[name])
        export.whole_batch |= axis is None or not isinstance(operands[0].shape[axis], int)
    if name in ("take", "take_along_axis") and isinstance(args[0], Traced):
        axis = options.get("axis", args[2] if len(args) > 2 else None)
        export.whole_batch |= axis is None or not isinstance(operands[0].shape[axis], int)
    if name in ("matmul", "dot", "einsum"):
        export.hints.weights += [operand for operand in args if isinstance(operand, np.ndarray)]
        export.whole_batch |= sum(map(varies, operands)) > 1 and not _pairs_rows(name, args, operands, result)
    export.whole_batch |= any(map(varies, operands)) and result.shape.count(BATCH) != 1
    array = wrapped(result)
    widens = any_of(*(getattr(item, "widens", None) for item in given if isinstance(item, TracedArray)))
    if widens is not None and name in _KEEPING_INTEGERS and result.dtype.kind == "f" and result.ndim:
        array.widens = None if _holds_floats([args, options]) else widens
    return array


def _holds_floats(item: Any) -> bool:
    if isinstance(item, list | tuple | dict):
        return any(map(_holds_floats, item.values() if isinstance(item, dict) else item))
    if isinstance(item, Traced):
        return to_array(item).value.dtype.kind == "f" and getattr(to_array(item), "widens", None) is None
    return np.asarray(item).dtype.kind == "f"


def _pairs_rows(name: str, args: tuple[Any, ...], operands: list[Value], result: Value) -> bool:
    """Whether a product of several arrays with rows multiplies each row only with itself."""
    if name != "einsum":
        return all(operand.ndim > 2 for operand in operands if varies(operand))
    terms = zip(args[0].replace(" ", "").partition("->")[0].split(","), args[1:], strict=True)
    return len({term[0] for term, item in terms if isinstance(item, Traced)}) == 1 and all(
        v.shape[0] == BATCH for v in operands
    )


def apply_ufunc(ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    out, mask = options.pop("out", None), options.pop("where", True)
    inputs, operation = tuple(map(to_array, inputs)), getattr(ufunc, method)
    arrays = [item for item in inputs if isinstance(item, TracedArray)]
    selections = [item for item in arrays if isinstance(item, Selection) and item.lazy]
    if selections and method == "__call__" and all(selections[0].pairs_with(item) for item in inputs):
        whole = operation(*(item.whole if isinstance(item, Selection) else item for item in inputs), **options)
        result: Any = Selection(whole, selections[0].mask)
    elif method == "__call__" and any(item._times or item._peek().dtype == STRING for item in arrays):
        result = _column_by_column(ufunc, inputs)
    elif method == "__call__" and ufunc in objects.ARITHMETIC and any(item.real_dtype is OBJECT for item in arrays):
        result = computed(ufunc.__name__, partial(objects.in_python, ufunc), mask, *inputs).holding(OBJECT)
    else:
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        result = computed(name, operation, *_weakened(inputs), **options)
    if mask is not True:
        result = np.where(mask, result, out[0]) if out else refuse("where= without out=")
    return store_in(out[0], result) if out else result


@provides(TracedArray, "__array_ufunc__")
def _ufunc_on_arrays(self: TracedArray, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    if any(isinstance(item, Traced) and hasattr(type(item), "_each") for item in inputs):
        return NotImplemented  # a pandas table decides
    return apply_ufunc(ufunc, method, *inputs, **options)


@provides(BatchNumber, "_computed")
def _ufunc_on_numbers(self: BatchNumber, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    return apply_ufunc(ufunc, method, *inputs, **options)


@provides(TracedArray, "__array_function__")
@provides(BatchNumber, "__array_function__")
def _function(self: Traced, function: Any, types: Any, args: Any, options: Any) -> Any:
    return apply_function(function, args, options)


def _column_by_column(ufunc: np.ufunc, inputs: tuple[Any, ...]) -> TracedArray:
    """A ufunc on text or datetimes, whose missing values follow the rules for columns."""
    arrays = [item for item in inputs if isinstance(item, Traced)]
    if len({item.ndim for item in arrays}) > 1 or any(np.ndim(item) for item in inputs if not isinstance(item, Traced)):
        refuse(f"{ufunc.__name__} on arrays of text or datetimes whose shapes differ")
    columns = [
        [TracedArray(x).as_column() for x in item.frame().columns()] if isinstance(item, Traced) else None
        for item in inputs
    ]
    results = []
    for position in range(max(len(own) for own in columns if own)):
        operands = [own[position % len(own)] if own else item for own, item in zip(columns, inputs, strict=True)]
        if ufunc is np.isnat:
            results.append(Column.of(operands[0].gaps()))
            continue
        texts = [item for item in operands if isinstance(item, Column) and item.kind == "text"]
        if texts and ufunc not in (np.equal, np.not_equal):
            paths.raise_where(any_of(*(item.gaps() for item in texts)), TypeError("a value among text is missing"))
        results.append(elementwise(ufunc, operands))
    return TracedArray(replace(Frame.concat([column.x for column in results]), flat=arrays[0].ndim == 1))


# What numpy's functions do to stand-ins, where that is more than what they do to Values.
ARRAY_FUNCTIONS: dict[str, Callable[..., Any]] = {}


def apply_function(function: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    name, out = f"{function.__module__}.{function.__name__}".removeprefix("numpy."), options.pop("out", None)
    result = ARRAY_FUNCTIONS[name](*args, **options) if name in ARRAY_FUNCTIONS else on_values(name, *args, **options)
    return result if out is None else store_in(out, result)


def on_values(name: str, *args: Any, **options: Any) -> Any:
    return computed(name, lambda *a, **k: apply(name, *a, **k), *args, **options)


def _weakened(inputs: tuple[Any, ...]) -> list[Any]:
    """The operands, with each Python number in the dtype that it would take beside the others."""
    weak = [isinstance(item, BatchNumber) and not item.of_numpy for item in inputs]
    dtypes = [
        item.value.dtype if isinstance(item, Traced) else item.dtype
        for item, own in zip(inputs, weak, strict=True)
        if hasattr(type(item), "dtype") and not own
    ]
    if not dtypes:
        return list(inputs)
    return [
        v.astype(np.result_type(*dtypes, v.imitates()(0))) if own else v for v, own in zip(inputs, weak, strict=True)
    ]
