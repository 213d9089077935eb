"""Run-time checks, which fail the run for a row that the estimator rejects.

A check is only recorded when an exporter asks for it. Once a graph's answers are known, :func:`guarded` writes all of
its checks behind one ``If``. The condition is a cheap test that nothing can be wrong. The other branch tests each
check exactly, and fails at a ``Reshape`` to an impossible shape, which every provider refuses. That node is named
after the cause. Each answer is broadcast to the ``If``'s result, the shape ``[1]``, so pruning cannot drop it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import Any, cast

import numpy as np

from onnxctx.array import rewrites
from onnxctx.array.kernels import add_at_once, depending_on
from onnxctx.array.ops import constant, emit, op
from onnxctx.array.screens import finite_witnesses, needed_by
from onnxctx.array.value import Value
from onnxctx.errors import UnsupportedError
from onnxctx.graph.context import OnnxContext

_ONE = np.ones(1, np.int64)

# The flags of the elements that fail a check, its cause, and whether it is a limit of the model.
Failure = tuple[Value, str, bool]


@dataclass(frozen=True)
class _Check:
    node_name: str
    cause: str
    limit: bool
    value: Value  # flags that must all be true, codes that must be below a count, or floats that must be finite
    allow_nan: bool = False
    then: Callable[[Value], Any] | None = None
    count: int | None = None


def _pending(ctx: OnnxContext) -> defaultdict[OnnxContext, dict[Any, _Check]]:
    """The checks of each graph that no answer depends on yet."""
    return cast("defaultdict[OnnxContext, dict[Any, _Check]]", ctx.attachments.setdefault(_Check, defaultdict(dict)))


def _record(value: Value, cause: str, limit: bool = False, **test: Any) -> None:
    checks, key = _pending(value.ctx)[value.ctx], (value.name, *test.items())
    if key not in checks:  # a slash would read as the end of a step's name
        node_name = value.ctx.get_node_name(f"{'limit' if limit else 'check'}: {cause}.".replace("/", "∕"))
        checks[key] = _Check(node_name, cause, limit, value, **test)


def require_all(condition: Value, cause: str, *, limit: bool = False) -> None:
    """Reject each row for which the condition is false anywhere. ``cause`` becomes the error's text.

    ``limit`` says that the estimator would answer such a row, and that the model cannot give the same answer.
    """
    _record(condition, cause, limit)


def require_below(codes: Value, count: int, cause: str, *, limit: bool = False) -> Value:
    """Reject each row with a code of ``count`` or more. Returns safe indices, provided that no code is negative."""
    known = codes < count
    if codes.dtype == np.int64 and codes.shape[1:] == (1,):  # such columns are screened together
        _record(codes, cause, limit, count=count)
    else:
        require_all(known, cause, limit=limit)
    return op.Where(known, codes, 0)


def is_required_below(codes: Value, count: int) -> bool:
    """Whether the graph computes these codes in any case, to check them."""
    return (codes.name, ("count", count)) in _pending(codes.ctx)[codes.ctx]


def require_finite(
    values: Value, cause: str, *, allow_nan: bool = False, then: Callable[[Value], Any] | None = None
) -> None:
    """Reject each row that holds an infinity or, unless it is allowed, NaN.

    With ``then``, a scaling, the check is on ``then(values)``, which is computed only when the values look suspect.
    """
    if values.dtype.kind == "f":
        _record(values, cause, allow_nan=allow_nan, then=then)


class _Diverted(list[OnnxContext]):
    """The graphs that are inside a :func:`diverted` block."""


@contextmanager
def diverted(ctx: OnnxContext) -> Iterator[list[Failure]]:
    """Keep the checks that are recorded inside the block from rejecting rows. The list is filled with them instead."""
    pending, failures = _pending(ctx), list[Failure]()
    before, graphs = pending.pop(ctx, {}), ctx.attachments.setdefault(_Diverted, _Diverted())
    graphs.append(ctx)
    try:
        yield failures
        failures += [(_failures(check, check.value), check.cause, check.limit) for check in pending[ctx].values()]
    finally:
        pending[ctx] = before
        graphs.pop()


def is_diverted(ctx: OnnxContext) -> bool:
    return ctx in ctx.attachments.get(_Diverted, ())


def has_pending_checks(ctx: OnnxContext) -> bool:
    return bool(_pending(ctx).get(ctx))


def require_none_pending(ctx: OnnxContext) -> None:
    """Refuse a model in which a check was recorded inside a subgraph whose outputs were never guarded."""
    for checks in _pending(ctx).values():
        for check in checks.values():
            raise UnsupportedError(
                f"the check {check.node_name!r} is inside a subgraph, where no answer depends on it. "
                "Write the subgraph with branch, loop or by_row_chunks, or check outside it."
            )


def guarded(ctx: OnnxContext, answers: Sequence[Value]) -> list[Value]:
    """The same answers, made to depend on every check that was recorded in this graph."""
    checks = list(_pending(ctx).pop(ctx, {}).values())
    all_clear = _all_clear(ctx, checks, answers) if checks else None
    if all_clear is None:
        return list(answers)
    passing, testing = ctx.subgraph("passing"), ctx.subgraph("testing")
    passing.add_output_variable(op.Constant(ctx=passing, value=_ONE).name)
    needed, passed = needed_by(ctx, [*answers, all_clear]), constant(testing, _ONE)
    for check in checks:
        passed = _tested(passed, check, _read_in(testing, check.value, needed))
    testing.add_output_variable(passed.name)
    one = op.If(all_clear, ctx=ctx, then_branch=passing, else_branch=testing, types=[(np.int64, [1])], check=False)
    return [depending_on(one, answer) for answer in answers]


def _all_clear(ctx: OnnxContext, checks: list[_Check], answers: Sequence[Value]) -> Value | None:
    """A cheap test that is true only if every check passes, and nearly always then. None if no check can fail."""
    numbers = [check for check in checks if check.value.dtype.kind == "f"]
    finite = [check.value for check in numbers if not check.allow_nan]
    witnesses, others = finite_witnesses(ctx, finite, [check.value for check in numbers if check.allow_nan], answers)
    # Squares overflow early, so a value that a later scaling would take out of range is suspect too.
    tests = [op.Less(op.ReduceSumSquare(witness, keepdims=0), np.inf) for witness in witnesses]
    failures = [_inverted(flags) for flags in _stacked([c.value for c in checks if c.value.dtype == bool])]
    failures += [op.IsInf(values) for values in _stacked(others)]
    failures += _codes_too_large([check for check in checks if check.count is not None])
    tests += [op.Less(_count(_stacked(failures)), 0.5)] if failures else []
    return reduce(op.And, tests) if tests else None


def _stacked(values: list[Value]) -> list[Value]:
    """The same elements in fewer values. Those that can be are joined along the first axis."""
    groups = defaultdict(list)
    for value in values:
        joinable = value.ndim and all(isinstance(size, int) for size in value.shape[1:])
        groups[(value.dtype, value.shape[1:]) if joinable else value.name].append(value)
    return [_joined(group, 0) for group in groups.values()]


def _codes_too_large(checks: list[_Check]) -> list[Value]:
    """One comparison for all the columns of codes that have the same rows."""
    groups = defaultdict(list)
    for check in checks:
        groups[check.value.shape[0] or check.value.name].append(check)
    return [
        op.GreaterOrEqual(_joined([check.value for check in group], 1), np.array([[check.count for check in group]]))
        for group in groups.values()
    ]


def _joined(values: list[Value], axis: int) -> Value:
    return op.Concat(*values, axis=axis) if len(values) > 1 else values[0]


def _inverted(flags: Value) -> Value:
    original = rewrites.before_inverting(flags)
    return op.Not(flags) if original is None else original


def _count(flags: list[Value]) -> Value:
    return add_at_once([op.ReduceSum(op.Cast(own, to=np.float32), keepdims=0) for own in flags])


def _failures(check: _Check, value: Value) -> Value:
    """Flags for the elements of the check's value that fail it."""
    if value.dtype == bool:
        return op.Not(value)
    if check.count is not None:
        return value >= check.count
    value = check.then(value) if check.then else value
    return op.IsInf(value) if check.allow_nan else op.IsNaN(op.Sub(value, value))


def _read_in(body: OnnxContext, value: Value, needed: set[str]) -> Value:
    """A value, for the branch that tests it. If nothing else needs it, it is put together there, and so seldom."""
    node = value.node
    if value.name in needed or node is None or node.op_type not in ("Cast", "Concat", "Not"):
        return Value(body, value.name)
    operands = (_read_in(body, Value(value.ctx, name), needed) for name in node.inputs)
    return emit(node.op_type, *operands, **node.attributes)


def _tested(one: Value, check: _Check, value: Value) -> Value:
    """The vector ``[1]`` again, from a node that fails if the check does. Passing it on keeps the checks in order."""
    body = one.ctx
    size = op.Where(op.Cast(_count([_failures(check, value)]), to=bool), 2 * _ONE, one)
    passed = body.add_intermediate_variable("passed", np.int64, [1])
    body.create_node("Reshape", [constant(body, _ONE).name, size.name], passed, check.node_name)
    return Value(body, passed)
