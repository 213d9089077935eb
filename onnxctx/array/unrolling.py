"""Loops and branches for a portable model, which has no subgraphs: every step runs, and Where keeps what counts."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from onnxctx.array.checks import diverted, require_all
from onnxctx.array.ops import constant
from onnxctx.array.value import Value
from onnxctx.errors import UnsupportedError
from onnxctx.graph.context import OnnxContext

MOST_UNROLLED = 10_000  # variables, which is about as many nodes


class NeedsLoopError(UnsupportedError):
    """A loop cannot be written out."""

    def __init__(self, reason: str) -> None:
        super().__init__(f'it needs a loop, which a portable model cannot have: {reason} leave out target="portable".')


@contextmanager
def _checked_only_if(ctx: OnnxContext, condition: Any) -> Iterator[None]:
    """The checks that are recorded inside the block reject a row only if the condition holds."""
    with diverted(ctx) as failures:
        yield
    for flags, cause, limit in failures:
        require_all(~(flags & condition), cause, limit=limit)


def unrolled(ctx: OnnxContext, count: Value | int, state: Sequence[Value], step: Callable[..., Any]) -> list[Value]:
    """``control.loop``, with its steps written one after another."""
    if isinstance(count, Value):
        raise NeedsLoopError("the number of its steps depends on the rows. Choose another estimator, or")
    going: Any = True
    current, start = list(state), ctx.checkpoint()
    for index in range(count):
        with _checked_only_if(ctx, going):
            goes_on, after = step(constant(ctx, np.int64(index)), *current)
        pairs = zip(after, current, strict=True)
        current = list(after) if going is True else [np.where(going, new, old) for new, old in pairs]
        going = goes_on if going is True else going & goes_on
        if index and (ctx.checkpoint() - start) * count > MOST_UNROLLED * (index + 1):
            raise NeedsLoopError(f"its {count:,} steps would take over {MOST_UNROLLED:,} nodes. Allow it fewer, or")
    return current


def both_ways(
    condition: Value, then: Callable[..., Any], otherwise: Callable[..., Any], arrays: Sequence[Value]
) -> Any:
    """``control.branch``, for two functions whose results have the same shapes."""
    holds = condition.reshape(())
    with _checked_only_if(holds.ctx, holds):
        first = then(*arrays)
    with _checked_only_if(holds.ctx, ~holds):
        second = otherwise(*arrays)
    if isinstance(first, tuple):
        return tuple(np.where(holds, a, b) for a, b in zip(first, second, strict=True))
    return np.where(holds, first, second)


def for_all_rows(result: Value, sure: Value, function: Callable[..., Any], arrays: Sequence[Value]) -> Value:
    """``control.amend_rows``. If the function needs a loop, the rows that would need the function are rejected."""
    try:
        with diverted(result.ctx) as failures:
            amended: Value = function(*arrays)
    except NeedsLoopError:
        require_all(sure, "the row is on a tie, or too near one for float32", limit=True)
        return result
    for flags, cause, limit in failures:
        require_all(~flags, cause, limit=limit)
    return amended.declared(result.shape)
