"""Implements ``on_invalid="flag"``: a row that fails a check is marked in an output, and does not fail the run."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from functools import reduce
from typing import Any

import numpy as np

from onnxctx.array import Value, filled, op, require_all, size_of
from onnxctx.array.checks import Failure, diverted
from onnxctx.errors import UnsupportedError
from onnxctx.export.inputs import Sample
from onnxctx.export.state import Export

VALID = "valid"
SPOILS_ITS_BATCH = "a row's answer depends on the other rows in its batch, so a bad row would spoil the good ones."


def with_valid_output(
    export: Export, sample: Sample, outputs: dict[str, Any], failures: list[Failure]
) -> dict[str, Any]:
    """Add the output ``valid``, which is true for each row that passes every check, and put NaN in the other rows.

    A check on the batch as a whole still fails the run. A portable model cannot fail, so it marks all the rows instead.
    """
    if export.whole_batch:
        raise UnsupportedError(f"{SPOILS_ITS_BATCH} {sample.options.without_flags}")
    like = list(sample.inputs.values())[-1 if sample.layout == "records" else 0]
    with diverted(like.ctx) if sample.options.portable else nullcontext(list[Failure]()) as of_the_batch:
        valid = _passing_rows(failures, like)
    valid = reduce(op.And, (~flags.any() for flags, _, _ in of_the_batch), valid)
    return {name: _with_nan(value, valid) for name, value in outputs.items()} | {VALID: valid}


def _passing_rows(failures: Sequence[Failure], like: Value) -> Value:
    """Combine the checks that test each row. Any other check is recorded again, so that it fails the run."""
    matrices, vectors = [], []
    for flags, cause, limit in failures:
        if flags.ndim == 2 and flags.shape[0] == like.shape[0] and isinstance(flags.shape[1], int):
            matrices.append(flags)
        elif flags.ndim and not isinstance(flags.shape[0], int):
            by_row = flags.any(axis=tuple(range(1, flags.ndim))) if flags.ndim > 1 else flags
            is_by_row = flags.shape[0] == like.shape[0]
            vectors.append(by_row if is_by_row else _if_one_for_each_row(by_row, like, cause, limit))
        else:
            require_all(~flags, cause, limit=limit)
    vectors += [np.concatenate(matrices, axis=1).any(axis=1)] if matrices else []
    valid: Value = ~reduce(op.Or, vectors) if vectors else filled(like, [size_of(like)], True)
    return valid.declared([like.shape[0]])


def _if_one_for_each_row(flags: Value, like: Value, cause: str, limit: bool) -> Value:
    """Use flags whose length is known only at run time. Unless there is one for each row, a set flag fails the run."""
    count = op.Slice(op.Shape(like), [0], [1])
    require_all(~flags | op.Equal(op.Shape(flags), count), cause, limit=limit)
    return op.Slice(op.Concat(flags, op.Expand(False, count), axis=0), [0], count).declared([like.shape[0]])


def _with_nan(answer: Any, valid: Value) -> Any:
    """Put NaN in the rows that are not valid. An output of labels or integers cannot hold NaN, and stays as it is."""
    if isinstance(answer, list):
        return [_with_nan(part, valid) for part in answer]
    if answer.dtype.kind != "f" or not answer.ndim:
        return answer
    return op.Where(valid.reshape(-1, *[1] * (answer.ndim - 1)), answer, np.nan).declared(answer.shape)
