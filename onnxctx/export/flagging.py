"""Implements ``on_invalid="flag"``: a row that fails a check is marked in an output, and does not fail the run."""

from __future__ import annotations

from contextlib import nullcontext
from functools import reduce
from typing import Any

import numpy as np

from onnxctx.array import Value, op
from onnxctx.array.checks import Failure, diverted
from onnxctx.array.row_flags import passing_rows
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
        valid = passing_rows(failures, like)
    valid = reduce(op.And, (~flags.any() for flags, _, _ in of_the_batch), valid)
    return {name: _with_nan(value, valid) for name, value in outputs.items()} | {VALID: valid}


def _with_nan(answer: Any, valid: Value) -> Any:
    """Put NaN in the rows that are not valid. An output of labels or integers cannot hold NaN, and stays as it is."""
    if isinstance(answer, list):
        return [_with_nan(part, valid) for part in answer]
    if answer.dtype.kind != "f" or not answer.ndim:
        return answer
    return op.Where(valid.reshape(-1, *[1] * (answer.ndim - 1)), answer, np.nan).declared(answer.shape)
