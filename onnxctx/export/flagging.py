"""``on_invalid="flag"``: marks the rejected rows, where the checks would otherwise fail the whole run."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from onnxctx.array import Value, filled, op, require_all, size_of
from onnxctx.array.checks import Failure, diverted

VALID = "valid"
SPOILS_ITS_BATCH = "a row's answer depends on the other rows in its batch, so a bad row would spoil the good ones."


def valid_rows(failures: Sequence[Failure], like: Value) -> Value:
    """For each row, whether it passes every check.

    A check on the batch as a whole still fails the run. A portable model cannot fail, and flags all the rows instead.
    """
    if like.ctx.target != "portable":
        return _passing_own_checks(failures, like)
    with diverted(like.ctx) as of_the_batch:
        valid = _passing_own_checks(failures, like)
    return reduce(op.And, (~flags.any() for flags, _, _ in of_the_batch), valid)


def _passing_own_checks(failures: Sequence[Failure], like: Value) -> Value:
    matrices, vectors = [], []
    for flags, cause, limit in failures:
        if flags.ndim == 2 and flags.shape[0] == like.shape[0] and isinstance(flags.shape[1], int):
            matrices.append(flags)
        elif flags.ndim and not isinstance(flags.shape[0], int):
            by_row = flags.any(axis=tuple(range(1, flags.ndim))) if flags.ndim > 1 else flags
            vectors.append(
                by_row if flags.shape[0] == like.shape[0] else _if_one_for_each_row(by_row, like, cause, limit)
            )
        else:
            require_all(~flags, cause, limit=limit)
    vectors += [np.concatenate(matrices, axis=1).any(axis=1)] if matrices else []
    valid: Value = ~reduce(op.Or, vectors) if vectors else filled(like, [size_of(like)], True)
    return valid.declared([like.shape[0]])


def _if_one_for_each_row(flags: Value, like: Value, cause: str, limit: bool) -> Value:
    """The flags, if at run time there is one for each row. If there are fewer, any that is set fails the run."""
    count = op.Slice(op.Shape(like), [0], [1])
    require_all(~flags | op.Equal(op.Shape(flags), count), cause, limit=limit)
    padded: Value = op.Slice(op.Concat(flags, op.Expand(False, count), axis=0), [0], count)
    return padded.declared([like.shape[0]])


def blanked(answer: Any, valid: Value) -> Any:
    """An answer with NaN in the rows that are not valid. Labels and other whole numbers cannot show that."""
    if isinstance(answer, list):
        return [blanked(part, valid) for part in answer]
    if answer.dtype.kind != "f" or not answer.ndim:
        return answer
    return op.Where(valid.reshape(-1, *[1] * (answer.ndim - 1)), answer, np.nan).declared(answer.shape)
