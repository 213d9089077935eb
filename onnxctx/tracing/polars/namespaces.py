"""``.str``, ``.list`` and ``.dt`` in polars expressions: from the names in their JSON to the methods."""

from __future__ import annotations

from functools import partial, reduce
from typing import Any

import numpy as np

from onnxctx.array.kernels import cast
from onnxctx.dates import calendar
from onnxctx.text.formatting import to_text
from onnxctx.text.lists import RaggedLists
from onnxctx.tracing.dates.polars_methods import TimeMethods, parsed_times
from onnxctx.tracing.dates.times import Times
from onnxctx.tracing.engine import paths
from onnxctx.tracing.engine.symbolic import refuse
from onnxctx.tracing.polars.cells import Cells, numpy_dtype, polars
from onnxctx.tracing.polars.expressions import OPERATIONS, Evaluation
from onnxctx.tracing.polars.operations import invalid, nulls_of, operation
from onnxctx.tracing.text.items import list_column, lists_of
from onnxctx.tracing.text.polars_methods import ListMethods, StringMethods, parsed_number
from onnxctx.tracing.values.columns import OBJECT, Column, any_of

# Where a node's name is not the method's in camel case.
_RENAMED = {"to_lowercase": "Lowercase", "to_uppercase": "Uppercase", "to_titlecase": "Titlecase", "zfill": "ZFill"}
_RENAMED |= {"weekday": "WeekDay", "len": "Length", "timestamp": "TimeStamp"}
# The keyword for an option that the JSON gives without a name. None is for one that must be false.
_OPTIONS = {"CountMatches": "literal", "Extract": "group_index", "Get": "null_on_oob", "Split": None}
_OPTIONS |= {"ToString": "format", "ConvertTimeZone": "time_zone", "TimeStamp": "time_unit"}
_UNITS = {"Nanoseconds": "ns", "Microseconds": "us", "Milliseconds": "ms"}


def _keywords(name: str, options: Any) -> dict[str, Any]:
    if isinstance(options, dict) and name != "ConvertTimeZone" and "nulls_equal" not in options:
        if options.pop("fractional", False):
            refuse("a total with fractional=True")
        return dict(options)
    if name not in _OPTIONS:
        return {}
    if _OPTIONS[name] is None:
        return refuse(f"polars' {name.lower()} with these options") if options else {}
    value = options["inner"] if isinstance(options, dict) else options
    return {str(_OPTIONS[name]): _UNITS.get(value, value) if name == "TimeStamp" else value}


def _cells(result: Any, x: Cells, dtype: Any) -> Cells:
    """What a method gives, as a column that is null where its input is."""
    if isinstance(result, RaggedLists):
        return Cells(None, dtype, x.nulls, list_column(result, x.nulls))
    if isinstance(result, Column):
        return Cells(calendar.converted(result.matrix, Times(result).unit, numpy_dtype(dtype)), dtype, x.nulls)
    values, present = result if isinstance(result, tuple) else (result, None)
    return Cells(cast(values, numpy_dtype(dtype)), dtype, any_of(x.nulls, None if present is None else ~present))


def _node_for(method: str) -> str:
    return _RENAMED.get(method) or method.title().replace("_", "")


def _method(group: str, name: str, run: Evaluation, operands: list[Cells], options: Any, dtype: Any) -> Cells:
    x, *arguments = operands
    if not all(own.is_constant for own in arguments):
        refuse("a polars method whose argument comes from the rows")
    if group == "StringExpr":
        methods: Any = StringMethods(x.values)
    elif group == "ListExpr":
        methods = ListMethods(lists_of(x.column(run.like)), ~x.null_flags)
    else:
        methods = TimeMethods(x.column(run.like))
    result = getattr(methods, name)(*(own.values for own in arguments), **_keywords(_node_for(name), options))
    return _cells(result, x, dtype)


for _group, _cls in {"StringExpr": StringMethods, "ListExpr": ListMethods, "TemporalExpr": TimeMethods}.items():
    _names = (name for name in vars(_cls) if not name.startswith("_"))
    OPERATIONS.update({f"{_group}.{_node_for(name)}": partial(_method, _group, name) for name in _names})


@operation("StringExpr.Strptime")
def _parsed(run: Evaluation, operands: list[Cells], options: Any, dtype: Any) -> Cells:
    x, how = operands[0], options[1]
    if not how["exact"] or dtype not in (polars().Date, polars().Datetime) or getattr(dtype, "time_zone", None):
        refuse("parsing times with exact=False, or with a time zone,")
    column = parsed_times(x.values, ~x.null_flags, how["format"], numpy_dtype(dtype), dtype == polars().Date)
    if how["strict"]:
        paths.raise_where(column.gaps() & ~x.null_flags, invalid(f"conversion from text to {dtype} failed"))
    return _cells(column, x, dtype).with_nulls(any_of(x.nulls, column.gaps()))


@operation("Cast.Text")
def _cast_with_text(run: Evaluation, x: Cells, dtype: Any) -> Any:
    """The values in the new dtype, and flags for those that fit it, or None if all do."""
    source, target = numpy_dtype(x.dtype), numpy_dtype(dtype)
    if source == target == OBJECT and not dtype.is_nested() and not x.dtype.is_nested():
        return x.values, np.isin(x.values, dtype.categories.to_list()) if dtype == polars().Enum else None
    if x.dtype == polars().String and target.kind in "if":
        values, valid = parsed_number(x.values, target.kind == "i")
        if target.kind == "i":
            valid = valid & (values >= np.iinfo(target).min) & (values <= np.iinfo(target).max)
        return cast(values, target), valid
    if dtype == polars().String and source.kind in "ib":
        return np.where(x.values, "true", "false") if source.kind == "b" else to_text(x.values), None
    refuse(f"casting {x.dtype} to {dtype}")


@operation("StringExpr.ConcatHorizontal")
def _joined(run: Evaluation, operands: list[Cells], options: Any, dtype: Any) -> Cells:
    def text(x: Cells) -> Any:
        if x.is_constant:
            return polars().Series([x.values]).cast(dtype)[0] or ""
        return x.values if x.dtype == dtype else _cast_with_text(run, x, dtype)[0]

    if options["ignore_nulls"]:
        refuse("concat_str with ignore_nulls", "Call fill_null first.")
    values = reduce(lambda joined, part: joined + options["delimiter"] + part, map(text, operands))
    return Cells(values, dtype, nulls_of(*operands))
