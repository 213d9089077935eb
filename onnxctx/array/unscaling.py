"""Comparisons with thresholds that come out the same in float32, in any runtime.

A portable model cannot repeat a scaler's arithmetic to the last bit: it has no float64, and OpenVINO and tract turn
``x / c`` into ``x * (1 / c)``. So it compares the numbers from before the scaling. Scaling keeps their order, and a
search over all float32 numbers finds the largest one that the estimator's own arithmetic keeps below each threshold.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from onnxctx.array.folding import MOVES
from onnxctx.array.kernels import cast
from onnxctx.array.ops import emit, op
from onnxctx.array.value import Value
from onnxctx.errors import UnsupportedError
from onnxctx.graph.names import step_of
from onnxctx.graph.types import Array

Scaling: TypeAlias = Callable[[Array], Any]

_SCALINGS = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide}
_MIRRORED = {"Less": "Greater", "Greater": "Less", "LessOrEqual": "GreaterOrEqual", "GreaterOrEqual": "LessOrEqual"}
# These choose among numbers or change their sign, so their results are as exact as their operands.
CHOOSING = {*MOVES, "Abs", "Cast", "Expand", "GatherElements", "Max", "Min", "Neg", "Pad", "Transpose", "Where"}
_BITS_OF_INFINITY = 0x7F800000
_TINY = np.finfo(np.float32).tiny
_MOST_STEPS = 32


@dataclass(frozen=True, eq=False)
class Unscaled:
    """An array as it was before it was scaled. Its cells are the positions within one row, counted in flat order."""

    values: Value  # in float32
    scaling_at: Callable[[Array], Scaling]  # the estimator's arithmetic for a vector with a number for each given cell
    origins: tuple[Value, ...]  # the variables that the values are taken from

    def thresholds(self, cells: Any, limits: Any, *, strict: bool = False) -> Array:
        """For each cell and limit, the largest value that scales to at most the limit or, if strict, to less."""
        cells, limits = np.broadcast_arrays(cells, limits)
        scaling, is_below = self.scaling_at(cells.ravel()), np.less if strict else np.less_equal
        low, high = np.full(cells.size, -_BITS_OF_INFINITY - 1), np.full(cells.size, _BITS_OF_INFINITY + 1)
        with np.errstate(all="ignore"):
            for _ in range(32):
                middle = (low + high) // 2
                below = is_below(scaling(_float32_at(middle)), limits.ravel())
                low, high = np.where(below, middle, low), np.where(below, high, middle)
            found = _float32_at(low).reshape(cells.shape)  # NaN where no value is below the limit
            # OpenVINO reads a subnormal constant as 0, which would move 0 itself to the other side.
            return np.where((found < 0) & (found > -_TINY), -_TINY, found)

    @property
    def cells(self) -> Array:
        """Each cell's number, in the shape of one row."""
        shape = [size if isinstance(size, int) else 1 for size in self.values.shape]
        return np.arange(math.prod(shape)).reshape(shape)


def _float32_at(ranks: Array) -> Array:
    """The float32 numbers at these places in their order, where 0 is at 0."""
    return np.asarray((np.abs(ranks) | (ranks < 0) << 31).astype(np.uint32).view(np.float32))


def unscaled(x: Value, *, through_imputers: bool = False, steps: int = _MOST_STEPS) -> Unscaled:
    """Looks back from ``x`` through casts, scalings and choices of columns.

    With ``through_imputers``, the values may be NaN where ``x`` was filled in, and the scaling of NaN is the filling.
    """

    def earlier(operand: Value) -> Unscaled:
        return unscaled(operand, through_imputers=through_imputers, steps=steps - 1)

    plain = Unscaled(cast(x, np.float32), lambda cells: lambda numbers: numbers.astype(x.dtype), (x,))
    if (node := x.node) is None or not steps or x.ctx.is_constant(x):
        return plain
    operands: list[Any] = [_operand(x, name) for name in node.inputs]
    given = [operand for operand in operands if isinstance(operand, Value)]
    found = None
    if node.op_type == "Cast" and given and given[0].dtype.kind == "f":
        found = _followed_by(earlier(given[0]), lambda numbers, _: numbers.astype(x.dtype), 0)
    elif node.op_type in _SCALINGS and len(given) == 1 and given[0] is operands[0] and given[0].shape == x.shape:
        found = _scaled(earlier(given[0]), _SCALINGS[node.op_type], operands[1])
    elif node.op_type == "Where" and through_imputers and _fills_missing(*operands):
        found = _followed_by(earlier(operands[2]), lambda own, fill: np.where(np.isnan(own), fill, own), operands[1])
    elif node.op_type in MOVES:
        count = len(operands) if node.op_type == "Concat" else 1
        if len(given) == count and all(isinstance(part, Value) and _same_rows(part, x) for part in operands[:count]):
            found = _moved(x, [earlier(part) for part in given], operands[count:])
    return plain if found is None else found


def _operand(reader: Value, name: str) -> Any:
    if not name:
        return None
    return reader.ctx.get_initializer(name) if reader.ctx.is_constant(name) else Value(reader.ctx, name)


def _same_rows(a: Value, b: Value) -> bool:
    """Whether both have one row for each row of the batch, with a fixed shape."""
    return all([isinstance(size, int) for size in x.shape] == [False, *[True] * (x.ndim - 1)] for x in (a, b))


def _fills_missing(condition: Any, filling: Any, x: Any) -> bool:
    test = condition.node if isinstance(condition, Value) and isinstance(x, Value) else None
    return test is not None and (test.op_type, test.inputs) == ("IsNaN", (x.name,)) and not isinstance(filling, Value)


def _followed_by(before: Unscaled, function: Callable[[Array, Array], Any], constant: Any) -> Unscaled:
    def scaling_at(cells: Array) -> Scaling:
        scaling, own = before.scaling_at(cells), np.broadcast_to(constant, before.cells.shape).ravel()[cells]
        return lambda numbers: function(scaling(numbers), own)

    return replace(before, scaling_at=scaling_at)


def _scaled(before: Unscaled, function: np.ufunc, constant: Array) -> Unscaled | None:
    multiplies = function in (np.multiply, np.divide)
    if not np.isfinite(constant).all() or (multiplies and not constant.all()):
        return None
    if multiplies and (constant < 0).any():  # a negative factor reverses the order, and an exact negation restores it
        signs, unsigned = np.sign(constant).astype(np.float32), before

        def scaling_at(cells: Array) -> Scaling:
            scaling, own = unsigned.scaling_at(cells), np.broadcast_to(signs, unsigned.cells.shape).ravel()[cells]
            return lambda numbers: scaling(numbers * own)

        before = replace(before, values=op.Mul(before.values, signs), scaling_at=scaling_at)
    return _followed_by(before, function, constant)


def _moved(x: Value, parts: list[Unscaled], others: list[Any]) -> Unscaled:
    """``x``, whose node takes its cells from these parts. The node's ``others`` are its further inputs."""
    node: Any = x.node
    starts = np.cumsum([0, *(part.cells.size for part in parts)])
    numbered = [part.cells + start for part, start in zip(parts, starts, strict=False)]
    sources = MOVES[node.op_type](*numbered, *others, **node.attributes).ravel()

    def scaling_at(cells: Array) -> Scaling:
        owners = np.searchsorted(starts, sources[cells], "right") - 1
        places = {owner: np.flatnonzero(owners == owner) for owner in np.unique(owners)}
        scalings = {k: parts[k].scaling_at(sources[cells[own]] - starts[k]) for k, own in places.items()}

        def scaling(numbers: Array) -> Array:
            scaled = np.empty(len(numbers), x.dtype)
            for owner, own in places.items():
                scaled[own] = scalings[owner](numbers[own])
            return scaled

        return scaling

    values = emit(node.op_type, *(part.values for part in parts), *others, **node.attributes).declared(x.shape)
    return Unscaled(values, scaling_at, tuple(origin for part in parts for origin in part.origins))


def compare(op_type: str, a: Any, b: Any) -> Value:
    """Less, Greater, LessOrEqual or GreaterOrEqual. In a portable model, a fixed side is restated for float32."""
    x, limits, test = (a, b, op_type) if isinstance(a, Value) else (b, a, _MIRRORED[op_type])
    if x.ctx.target != "portable" or x.dtype.kind != "f" or isinstance(limits, Value) or not (limits > -np.inf).all():
        return emit(op_type, a, b)
    before = unscaled(x)
    thresholds = before.thresholds(before.cells, limits, strict=test in ("Less", "GreaterOrEqual"))
    thresholds = thresholds.flat[0] if limits.size == 1 and (thresholds == thresholds.flat[0]).all() else thresholds
    return emit("LessOrEqual" if test.startswith("Less") else "Greater", before.values, thresholds)


def require_exact_in_float32(x: Value) -> None:
    """Refuse a portable model in which ``x`` meets thresholds, if it has lost last bits that float64 would keep."""
    if x.ctx.target != "portable" or x.dtype.kind != "f":
        return
    pending, seen = [origin.name for origin in unscaled(x, through_imputers=True).origins], set()
    while pending:
        node, dtype = x.ctx.get_producer(name := pending.pop()), x.ctx.retrieve_dtype(name)
        if name in seen or node is None or x.ctx.is_constant(name) or dtype is None or dtype.kind != "f":
            continue
        seen.add(name)
        if dtype == np.float64 and node.op_type not in CHOOSING:
            raise UnsupportedError(
                f"it has thresholds on numbers that {step_of(node.name)} computes in "
                "float64. A portable model computes in float32, so some rows would take another branch. "
                'Fit and export with float32 rows, or leave out target="portable".'
            )
        pending += node.reads
