"""polars' operations on numbers and flags, its choices between values, and its look-ups."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from onnxctx.array import Value, size_of
from onnxctx.array.kernels import cast
from onnxctx.array.value import F, registers
from onnxctx.dates import calendar
from onnxctx.export.spellings import GAP, UNKNOWN_SOURCE
from onnxctx.export.state import Export
from onnxctx.tables.objects import object_vector
from onnxctx.tracing.engine import paths
from onnxctx.tracing.engine.symbolic import refuse, with_batch
from onnxctx.tracing.polars.cells import Cells, numpy_dtype, polars
from onnxctx.tracing.polars.expressions import OPERATIONS, Evaluation, asking_polars
from onnxctx.tracing.values.arithmetic import integer_power
from onnxctx.tracing.values.columns import OBJECT, any_of, elementwise, in_every_row
from onnxctx.tracing.values.lookups import candidates, items_at, positions


def operation(*names: str) -> Callable[[F], F]:
    return registers(OPERATIONS, *names)


def nulls_of(*operands: Cells) -> Any:
    return any_of(*(operand.nulls for operand in operands))


def invalid(message: str) -> Exception:
    return polars().exceptions.InvalidOperationError(message)  # type: ignore[no-any-return]


def _common_dtype(operands: list[Cells]) -> Any:
    """The dtype in which polars compares these."""
    pl = polars()
    frame = pl.DataFrame(schema={str(i): own.dtype for i, own in enumerate(operands)})
    parts = [
        pl.lit(own.values) if own.is_constant and own.dtype.is_numeric() else pl.col(str(i))
        for i, own in enumerate(operands)
    ]
    return frame.select(pl.coalesce(parts)).dtypes[0]


def _on_columns(run: Evaluation, ufunc: np.ufunc, operands: list[Cells], dtype: Any) -> Cells:
    """Text and times are joined, compared and subtracted as in pandas."""
    if any(own.values is None for own in operands):
        return Cells(None, dtype, np.True_)
    column = elementwise(ufunc, [own.values if own.is_constant else own.column(run.like) for own in operands])
    unit = column.x.time_dtype
    values = column.matrix if unit is None else calendar.converted(column.matrix, unit, numpy_dtype(dtype))
    return Cells(values, dtype, nulls_of(*operands))


def _are_numbers(operands: list[Cells]) -> bool:
    return all(own.values is None or numpy_dtype(own.dtype).kind in "iufb" for own in operands)


# Arithmetic


def _arithmetic(ufunc: np.ufunc, run: Evaluation, operands: list[Cells], options: Any, dtype: Any) -> Cells:
    if not _are_numbers(operands):
        return _on_columns(run, ufunc, operands, dtype)
    (a, b), nulls = (own.as_dtype(dtype) for own in operands), nulls_of(*operands)
    if ufunc in (np.floor_divide, np.remainder) and dtype.is_integer():
        return Cells(ufunc(a, b), dtype).with_nulls(any_of(nulls, b == 0))
    if ufunc in (np.floor_divide, np.remainder, np.divide):
        quotient = a / b if isinstance(b, Value) else a * (1 / b)  # polars multiplies by a constant's reciprocal
        values = quotient if ufunc is np.divide else np.floor(quotient)
        return Cells(a - b * values if ufunc is np.remainder else values, dtype, nulls)
    return Cells(ufunc(a, b), dtype, nulls)


_ARITHMETIC: dict[str, np.ufunc] = {"Plus": np.add, "Minus": np.subtract, "Multiply": np.multiply}
_ARITHMETIC |= {"TrueDivide": np.divide, "FloorDivide": np.floor_divide, "Modulus": np.remainder}
for _name, _ufunc in _ARITHMETIC.items():
    OPERATIONS[_name] = partial(_arithmetic, _ufunc)


def _formula(function: Callable[..., Any], run: Evaluation, operands: list[Cells], options: Any, dtype: Any) -> Cells:
    if not _are_numbers(operands):
        refuse("this polars function on anything but numbers")
    return Cells(function(*(own.as_dtype(dtype) for own in operands)), dtype, nulls_of(*operands))


def _logarithm(x: Any, base: Any) -> Any:
    return np.log(x) if not isinstance(base, Value) and base == math.e else np.log(x) / np.log(base)


_FORMULAS: dict[str, Any] = {
    **{"Abs": np.absolute, "Negate": np.negative, "Sign": np.sign, "Floor": np.floor, "Ceil": np.ceil},
    **{"Log": _logarithm, "Log1p": np.log1p, "Exp": np.exp, "Pow.Sqrt": np.sqrt, "Pow.Cbrt": np.cbrt},
    **{"Atan2": np.arctan2, "Xor": np.bitwise_xor, "Boolean.Not": np.invert},
}
for _name, _function in _FORMULAS.items():
    OPERATIONS[_name] = partial(_formula, _function)


@operation("Trigonometry")
def _trigonometry(run: Evaluation, operands: list[Cells], name: str, dtype: Any) -> Cells:
    return _formula(getattr(np, name.lower(), None) or refuse(f"polars' {name.lower()}"), run, operands, None, dtype)


@operation("Pow.Generic")
def _power(run: Evaluation, operands: list[Cells], options: Any, dtype: Any) -> Cells:
    if dtype.is_float():
        return _formula(np.power, run, operands, options, dtype)
    base, exponent = (cast(own.as_dtype(own.dtype), np.int64) for own in operands)
    paths.raise_where((exponent < 0) & ~operands[1].null_flags, invalid("an integer is raised to a negative power"))
    return Cells(integer_power(base, exponent).astype(numpy_dtype(dtype)), dtype, nulls_of(*operands))


@operation("Round")
def _round(run: Evaluation, operands: list[Cells], options: Any, dtype: Any) -> Cells:
    def rounded(x: Value) -> Value:
        scale = 10.0 ** options["decimals"]
        scaled = x.astype(float) * scale
        whole = np.rint(scaled)
        if options["mode"] == "HalfAwayFromZero":
            whole = np.where(abs(scaled - np.trunc(scaled)) == 0.5, scaled + 0.5 * np.sign(scaled), whole)
        return np.where(np.isfinite(whole), whole / scale, x).astype(x.dtype)

    if options["mode"] not in ("HalfToEven", "HalfAwayFromZero"):
        refuse("this mode of rounding")
    return _formula(rounded if dtype.is_float() else np.positive, run, operands, None, dtype)


@operation("Clip")
def _clip(run: Evaluation, operands: list[Cells], options: Any, dtype: Any) -> Cells:
    x, *bounds = operands
    values = x.as_dtype(dtype)
    for beyond, bound in zip([np.less] * options["has_min"] + [np.greater] * options["has_max"], bounds, strict=True):
        outside = beyond(x.as_dtype(dtype), bound.as_dtype(dtype)) & ~bound.null_flags
        values = np.where(outside & (values == x.as_dtype(dtype)), bound.as_dtype(dtype), values)
    return Cells(values, dtype, x.nulls)


@operation("Cast")
def _cast(run: Evaluation, operands: list[Cells], options: str, dtype: Any) -> Cells:
    (x,), target = operands, numpy_dtype(dtype)
    source = numpy_dtype(x.dtype)
    if x.dtype == dtype:
        return x
    if source.kind in "Mm" and target.kind in "iu":
        return Cells(cast(x.values, target), dtype, x.nulls)
    if source.kind in "Mm" and target.kind == source.kind and not getattr(x.dtype, "time_zone", None):
        return Cells(calendar.converted(x.values, source, target), dtype, x.nulls)
    if source == OBJECT or target == OBJECT:
        values, valid = OPERATIONS["Cast.Text"](run, x, dtype)  # type: ignore[misc]
    elif source.kind in "Mm" or target.kind in "Mm":
        refuse(f"casting {x.dtype} to {dtype}")
    else:
        values, valid = cast(x.values, target), None
    if target.kind in "iu" and source != OBJECT and not np.can_cast(source, target):
        floats, limits = cast(x.values, float), np.iinfo(target)
        valid = (floats > limits.min - 1.0) & (floats < limits.max + 1.0)
    if valid is not None and options == "Strict":
        paths.raise_where(~valid & ~x.null_flags, invalid(f"conversion from {x.dtype} to {dtype} failed"))
    return Cells(values, dtype, x.nulls if valid is None or options == "Strict" else any_of(x.nulls, ~valid))


# Comparisons and logic


def _compared(run: Evaluation, ufunc: np.ufunc, a: Cells, b: Cells) -> Cells:
    """To polars, NaN equals itself and is above every number."""
    if not _are_numbers([a, b]) or a.values is None or b.values is None:
        return _on_columns(run, ufunc, [a, b], polars().Boolean)
    dtype = _common_dtype([a, b])
    x, y = a.as_dtype(dtype), b.as_dtype(dtype)
    result = ufunc(x, y)
    if dtype.is_float():
        gaps = [cast(np.isnan(value), np.int32) for value in (x, y)]
        result = np.where(np.isnan(x) | np.isnan(y), ufunc(*gaps), result)
    return Cells(result, polars().Boolean, nulls_of(a, b))


_COMPARISONS = {"Eq": np.equal, "NotEq": np.not_equal, "Lt": np.less, "LtEq": np.less_equal, "Gt": np.greater}
for _name, _ufunc in (_COMPARISONS | {"GtEq": np.greater_equal}).items():
    OPERATIONS[_name] = partial(lambda ufunc, run, operands, *_: _compared(run, ufunc, *operands), _ufunc)


def _equal_or_both_null(negated: bool, run: Evaluation, operands: list[Cells], options: Any, dtype: Any) -> Cells:
    (a, b), equal = operands, _compared(run, np.equal, *operands)
    return Cells(((a.null_flags & b.null_flags) | is_true(equal)) ^ negated, dtype)


OPERATIONS["EqValidity"], OPERATIONS["NotEqValidity"] = (partial(_equal_or_both_null, own) for own in (False, True))


def is_true(flags: Cells) -> Any:
    return flags.as_dtype(polars().Boolean) & ~flags.null_flags if flags.nulls is not None else flags.values


def _logic(deciding: bool, run: Evaluation, operands: list[Cells], options: Any, dtype: Any) -> Cells:
    """``or`` if one true operand decides, and otherwise ``and``. A null matters only where none decides."""
    if dtype != polars().Boolean:
        return _formula(np.bitwise_or if deciding else np.bitwise_and, run, operands, options, dtype)
    decided = reduce(np.logical_or, [(own.as_dtype(dtype) ^ (not deciding)) & ~own.null_flags for own in operands])
    nulls = nulls_of(*operands)
    return Cells(decided if deciding else ~decided, dtype, None if nulls is None else nulls & ~decided)


operation("Or", "LogicalOr", "Boolean.AnyHorizontal")(partial(_logic, True))
operation("And", "LogicalAnd", "Boolean.AllHorizontal")(partial(_logic, False))


@operation("Boolean.IsBetween")
def _is_between(run: Evaluation, operands: list[Cells], options: Any, dtype: Any) -> Cells:
    x, low, high = operands
    above = _compared(run, np.greater_equal if options["closed"] in ("Both", "Left") else np.greater, x, low)
    below = _compared(run, np.less_equal if options["closed"] in ("Both", "Right") else np.less, x, high)
    return _logic(False, run, [above, below], None, dtype)


OPERATIONS["Boolean.IsNull"] = lambda run, operands, options, dtype: Cells(operands[0].null_flags, dtype)
OPERATIONS["Boolean.IsNotNull"] = lambda run, operands, options, dtype: Cells(~operands[0].null_flags, dtype)
for _name, _test in {"Nan": np.isnan, "NotNan": lambda x: x == x, "Finite": np.isfinite, "Infinite": np.isinf}.items():
    OPERATIONS[f"Boolean.Is{_name}"] = partial(
        lambda test, run, operands, options, dtype: Cells(test(operands[0].values), dtype, operands[0].nulls), _test
    )


# Choices


def chosen(run: Evaluation, flags: Any, yes: Cells, no: Cells, dtype: Any) -> Cells:
    flags = in_every_row(run.like, flags)
    values = np.where(flags, yes.as_dtype(dtype), no.as_dtype(dtype))
    if paths.same(yes.null_flags, no.null_flags):
        return Cells(values, dtype, yes.nulls)
    return Cells(values, dtype, paths.choose(flags, yes.null_flags, no.null_flags))


@operation("Ternary")
def _when(run: Evaluation, operands: list[Cells], options: Any, dtype: Any) -> Cells:
    return chosen(run, is_true(operands[0]), operands[1], operands[2], dtype)


@operation("FillNull", "Coalesce")
def _first_that_is_not_null(run: Evaluation, operands: list[Cells], options: Any, dtype: Any) -> Cells:
    return reduce(lambda first, second: _either(run, first.null_flags, second, first, dtype), operands)


def _either(run: Evaluation, flags: Any, yes: Cells, no: Cells, dtype: Any) -> Cells:
    """A choice that takes a null only where both are null."""
    result = chosen(run, flags, yes, no, dtype)
    return result.with_nulls(None if no.nulls is None or yes.nulls is None else no.nulls & yes.nulls)


def _extreme(better: np.ufunc, run: Evaluation, operands: list[Cells], options: Any, dtype: Any) -> Cells:
    """NaN is the answer only where there is no number."""

    def of_two(best: Cells, other: Cells) -> Cells:
        a, b = best.as_dtype(dtype), other.as_dtype(dtype)
        wins = (better(b, a) | (a != a) | best.null_flags) & ~other.null_flags
        return _either(run, wins, other, best, dtype)

    return reduce(of_two, operands) if numpy_dtype(dtype) != OBJECT else refuse("the extreme of texts")


OPERATIONS["MaxHorizontal"], OPERATIONS["MinHorizontal"] = partial(_extreme, np.greater), partial(_extreme, np.less)


def _total(mean: bool, run: Evaluation, operands: list[Cells], options: Any, dtype: Any) -> Cells:
    if not _are_numbers(operands):
        refuse("a horizontal sum of anything but numbers")
    total = reduce(
        np.add, [np.where(own.null_flags, cast(0, numpy_dtype(dtype)), own.as_dtype(dtype)) for own in operands]
    )
    nulls = None if options["ignore_nulls"] else nulls_of(*operands)
    if not mean:
        return Cells(total, dtype, nulls)
    count = reduce(np.add, [cast(~own.null_flags, numpy_dtype(dtype)) for own in operands])
    return Cells(total / count, dtype).with_nulls(any_of(nulls, count == 0))


OPERATIONS["SumHorizontal"], OPERATIONS["MeanHorizontal"] = partial(_total, False), partial(_total, True)


# Look-ups, for which polars is asked about each key


def from_series(table: Any, code: Value) -> Cells:
    """``table[code]``, for a real Series."""
    held, nulls = numpy_dtype(table.dtype), table.is_null().to_numpy()
    if held == OBJECT:
        if table.dtype.is_nested():
            refuse(f"a fixed column of {table.dtype}")
        items = object_vector(GAP if item is None else item for item in table.to_list())
        Export.of(code.ctx).spellings.learn(UNKNOWN_SOURCE, items)
    else:
        items = table.to_physical().fill_null(False if held.kind == "b" else 0).to_numpy()
        items = items.astype(np.int64 if held.kind in "Mm" else held)
    return Cells(items_at(code, items), table.dtype, items_at(code, nulls) if nulls.any() else None)


def code_among(run: Evaluation, x: Cells, keys: list[Any]) -> tuple[list[Any], Value]:
    """Examples of the column's values that differ in a look-up of these keys, and each row's place among them."""
    held = numpy_dtype(x.dtype)
    if held.kind in "Mm" or x.dtype.is_nested():
        refuse(f"looking up values of {x.dtype}", "Cast them to integers first.")
    column = (x if held == OBJECT else x.with_nulls(None)).column(run.like)
    known = candidates(type(column)(column.x, held), keys)
    if x.dtype == polars().Enum:
        known = x.dtype.categories.to_list()
    code = positions(column, known)
    if held == OBJECT:
        return [*known, None if x.dtype == polars().Enum else GAP, None], code
    unseen = False if held.kind == "b" else next(n for n in range(len(known) + 1) if n not in known)
    examples = [*known, unseen, np.nan if held.kind == "f" else None, None]
    return examples, code if x.nulls is None else np.where(x.nulls, len(known) + 2, code)


def _fixed_list(operand: Cells) -> list[Any]:
    if not operand.is_constant:
        refuse("a look-up whose table comes from the rows")
    return list(operand.values) if isinstance(operand.values, list) else [operand.values]


@operation("Boolean.IsIn", "Replace", "ReplaceStrict")
def _looked_up(run: Evaluation, operands: list[Cells], options: Any, dtype: Any) -> Cells:
    x, keys, *others = operands
    if not all(own.is_constant for own in others):
        refuse("replacing values by others from the rows", "Use when/then.")
    examples, code = code_among(run, x, _fixed_list(keys))
    function = str(run.tree["Function"]["function"])
    listed = np.array([example in _fixed_list(keys) or example is None for example in examples])
    if "Strict" in function and len(others) == 1:  # it has no default
        paths.raise_where(items_at(code, ~listed), invalid("incomplete mapping specified for `replace_strict`"))
        examples = [example if ok else None for example, ok in zip(examples, listed, strict=True)]
    with asking_polars():
        result = from_series(run.on_examples(examples, x.dtype), code)
    return chosen(run, items_at(code, listed), result, x, dtype) if function == "Replace" else result


@operation("Cut")
def _cut(run: Evaluation, operands: list[Cells], options: Any, dtype: Any) -> Cells:
    (x,), edges = operands, np.sort(options["breaks"])
    if options["include_breaks"]:
        refuse("cut with include_breaks")
    inside = [*(edges if not options["left_closed"] else np.nextafter(edges, -np.inf)), np.nextafter(edges[-1], np.inf)]
    values = cast(x.values, float)
    code: Any = np.searchsorted(edges, values, "right" if options["left_closed"] else "left")
    code = np.where(np.isnan(values) | x.null_flags, len(inside), code)
    return from_series(run.on_examples([*inside, None], polars().Float64), code)


# The whole batch


def _over_the_batch(name: str, run: Evaluation, operands: list[Cells], options: Any, dtype: Any) -> Cells:
    (x,), spread = operands, {"ddof": options[0]} if name in ("std", "var") else {}
    if not _are_numbers(operands):
        refuse(f"the {name} of anything but numbers")
    values = np.where(x.null_flags, np.nan, cast(x.values, float))
    paths.reject(np.isnan(values) & ~x.null_flags, f"the {name} of a batch that holds NaN")
    Export.of(run.like.ctx).whole_batch = True
    result, everywhere = getattr(np, f"nan{name}")(values, **spread), in_every_row(run.like, 0.0)
    return Cells(cast(everywhere + result, numpy_dtype(dtype)), dtype, np.isnan(everywhere + result))


for _name in ("sum", "mean", "median", "min", "max", "std", "var"):
    OPERATIONS[f"Agg.{_name.title()}"] = partial(_over_the_batch, _name)


@operation("Len")
def _length(run: Evaluation, operands: list[Cells], options: Any, dtype: Any) -> Cells:
    Export.of(run.like.ctx).whole_batch = True
    return Cells(cast(in_every_row(run.like, 0) + size_of(with_batch(run.like)), numpy_dtype(dtype)), dtype)
