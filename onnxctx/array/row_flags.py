"""Turns checks into one flag for each row, so that a rejected row need not fail the run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import reduce

import numpy as np

from onnxctx.array.checks import Failure, diverted, is_diverted, require_all
from onnxctx.array.ops import op
from onnxctx.array.shapes import filled, size_of
from onnxctx.array.value import Value
from onnxctx.graph.context import OnnxContext


def passing_rows(failures: Sequence[Failure], like: Value) -> Value:
    """Combine the checks that test each row of ``like``. Any other is recorded again, so that it fails the run."""
    matrices, vectors = [], []
    for flags, cause, limit in failures:
        if not flags.ndim or isinstance(flags.shape[0], int):
            require_all(~flags, cause, limit=limit)
            continue
        has_same_rows = flags.shape[0] is not None and flags.shape[0] == like.shape[0]
        if has_same_rows and flags.ndim == 2 and isinstance(flags.shape[1], int):
            matrices.append(flags)
        else:
            by_row = flags.any(axis=tuple(range(1, flags.ndim))) if flags.ndim > 1 else flags
            vectors.append(by_row if has_same_rows else _if_one_for_each_row(by_row, like, cause, limit))
    vectors += [np.concatenate(matrices, axis=1).any(axis=1)] if matrices else []
    valid: Value = ~reduce(op.Or, vectors) if vectors else filled(like, [size_of(like)], True)
    return valid.declared([like.shape[0]])


def _if_one_for_each_row(flags: Value, like: Value, cause: str, limit: bool) -> Value:
    """Use flags whose length is known only at run time. Unless there is one for each row, a set flag fails the run."""
    count = op.Slice(op.Shape(like), [0], [1])
    require_all(~flags | op.Equal(op.Shape(flags), count), cause, limit=limit)
    return op.Slice(op.Concat(flags, op.Expand(False, count), axis=0), [0], count).declared([like.shape[0]])


@contextmanager
def failures_in(body: OnnxContext, like: Value | None) -> Iterator[list[Failure]]:
    """Divert a subgraph's checks, if those of the graph around it are diverted and ``like`` has the batch's rows."""
    has_rows = like is not None and like.ndim > 0 and not isinstance(like.shape[0], int)
    hands_on = has_rows and body.parent is not None and is_diverted(body.parent)
    with diverted(body) if hands_on else nullcontext(list[Failure]()) as failures:
        yield failures


def require_passing(passing: Value, failures: Sequence[Failure]) -> None:
    """Record one check, outside a subgraph, that stands for those inside it."""
    causes = dict.fromkeys(cause for _, cause, _ in failures)
    require_all(passing, ", or ".join(causes), limit=any(limit for _, _, limit in failures))
